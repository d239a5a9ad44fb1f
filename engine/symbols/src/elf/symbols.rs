//! Which entries of an ELF symbol table name code or data.

use object::read::elf::{FileHeader, Sym};
use object::{Endianness, Pod, elf};

use super::{Elf, Section, by_class};
use crate::bytes::{Bytes, until_nul};
use crate::problem::Problem;
use crate::table::{Binding, Listed, TableBuilder};

impl Elf {
    pub fn add_symtab(&self, builder: &mut TableBuilder) -> Result<(), Problem> {
        by_class!(self.add_symbols(elf::SHT_SYMTAB, builder))
    }

    pub fn add_dynsym(&self, builder: &mut TableBuilder) -> Result<(), Problem> {
        by_class!(self.add_symbols(elf::SHT_DYNSYM, builder))
    }

    /// The value of a defined symbol of any type.
    pub fn symbol_value(&self, name: &str) -> Option<u64> {
        by_class!(self.find_symbol(name))
    }

    /// A section as an array.
    pub(super) fn entries<T: Pod>(&self, section: &Section) -> Result<&[T], Problem> {
        use object::ReadRef;
        let count = usize::try_from(section.size).unwrap_or(usize::MAX) / size_of::<T>();
        (*self.data).read_slice_at(section.offset, count).map_err(|()| self.corrupt(section, "lies outside the file"))
    }

    pub(super) fn strings_of(&self, table: &Section) -> Result<Bytes, Problem> {
        let strings = self.sections.get(table.link as usize).filter(|strings| strings.kind == elf::SHT_STRTAB);
        self.stored_bytes(strings.ok_or_else(|| self.corrupt(table, "has no string table"))?)
    }

    fn find_symbol<H: FileHeader<Endian = Endianness>>(&self, name: &str) -> Option<u64> {
        let table = self.section_of_kind(elf::SHT_SYMTAB)?;
        let strings = self.strings_of(table).ok()?;
        let is_it = |symbol: &&H::Sym| {
            let rest = strings.get(symbol.st_name(self.endian) as usize..).unwrap_or_default();
            rest.starts_with(name.as_bytes())
                && until_nul(rest).len() == name.len()
                && !symbol.is_undefined(self.endian)
        };
        // Global symbols come last.
        let symbol = self.entries::<H::Sym>(table).ok()?.iter().rfind(is_it)?;
        Some(symbol.st_value(self.endian).into())
    }

    fn add_symbols<H: FileHeader<Endian = Endianness>>(
        &self,
        kind: u32,
        builder: &mut TableBuilder,
    ) -> Result<(), Problem> {
        let Some(table) = self.section_of_kind(kind) else {
            return Ok(());
        };
        let symbols = self.entries::<H::Sym>(table)?;
        let strings = self.strings_of(table)?;
        let source = builder.add_source(strings.clone(), symbols.len());
        let has_markers = matches!(self.machine, elf::EM_ARM | elf::EM_AARCH64 | elf::EM_RISCV);
        for symbol in symbols {
            let name = symbol.st_name(self.endian);
            let Some(start) = self.start_of(symbol).filter(|_| name != 0) else {
                continue;
            };
            if name as usize >= strings.len() {
                return Err(self.corrupt(table, "a name lies outside the string table"));
            }
            if has_markers && is_marker(&strings[name as usize..]) {
                continue;
            }
            builder.push(Listed {
                start,
                size: u32::try_from(symbol.st_size(self.endian).into()).unwrap_or(u32::MAX),
                name,
                name_end: u32::MAX,
                source,
                typed: symbol.st_type() != elf::STT_NOTYPE,
                binding: match symbol.st_bind() {
                    elf::STB_GLOBAL => Binding::Global,
                    elf::STB_WEAK => Binding::Weak,
                    _ => Binding::Local,
                },
            });
        }
        Ok(())
    }

    /// The symbol's address, if it is of a kind that can name a sample.
    fn start_of<S: Sym<Endian = Endianness>>(&self, symbol: &S) -> Option<u64> {
        let index = symbol.st_shndx(self.endian);
        let section = self
            .sections
            .get(usize::from(index))
            .filter(|section| index < elf::SHN_LORESERVE && section.has(elf::SHF_ALLOC))?;
        let mut value: u64 = symbol.st_value(self.endian).into();
        match symbol.st_type() {
            // The lowest bit marks Thumb code.
            elf::STT_FUNC | elf::STT_GNU_IFUNC if self.machine == elf::EM_ARM => value &= !1,
            elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT => {}
            elf::STT_NOTYPE
                if !matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL)
                    && section.name.windows(4).any(|word| word == b"text" || word == b"data") => {}
            _ => return None,
        }
        Some(if self.relocatable { value.wrapping_add(section.address) } else { value })
    }
}

/// Arm and RISC-V mark where code and data alternate with symbols such as `$x` and `$d.1`.
fn is_marker(name: &[u8]) -> bool {
    matches!(name, [b'$', b'a' | b'd' | b't', 0 | b'.', ..] | [b'$', b'x', ..])
}
