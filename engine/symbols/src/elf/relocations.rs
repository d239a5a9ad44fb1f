//! Relocations: they name PLT slots, and complete a kernel module's debug information.

use object::read::elf::{FileHeader, Rel, Rela, Sym};
use object::{Endian, Endianness, elf};

use super::{Elf, Section, by_class};
use crate::bytes::Bytes;

pub(super) struct Relocation {
    pub place: u64,
    pub kind: u32,
    pub symbol: u32,
    pub addend: u64,
}

impl Elf {
    /// The relocations in `table` that `wanted` accepts; none if it is not a relocation section.
    pub(super) fn relocations<H: FileHeader<Endian = Endianness>>(
        &self,
        table: &Section,
        wanted: impl FnMut(&Relocation) -> bool,
    ) -> Vec<Relocation> {
        let endian = self.endian;
        let with_addend = |entry: &H::Rela| Relocation {
            place: entry.r_offset(endian).into(),
            kind: entry.r_type(endian, false),
            symbol: entry.r_sym(endian, false),
            addend: entry.r_addend(endian).into() as u64,
        };
        let without_addend = |entry: &H::Rel| Relocation {
            place: entry.r_offset(endian).into(),
            kind: entry.r_type(endian),
            symbol: entry.r_sym(endian),
            addend: 0,
        };
        match table.kind {
            elf::SHT_RELA => self.entries(table).unwrap_or_default().iter().map(with_addend).filter(wanted).collect(),
            elf::SHT_REL => self.entries(table).unwrap_or_default().iter().map(without_addend).filter(wanted).collect(),
            _ => Vec::new(),
        }
    }

    /// Applies the relocations of `section`. If one is of an unknown kind, the result is empty
    /// rather than misleading.
    pub(super) fn relocated(&self, section: &Section, contents: Bytes) -> Bytes {
        let is_its_table = |table: &&Section| {
            matches!(table.kind, elf::SHT_RELA | elf::SHT_REL)
                && self.sections.get(table.info as usize).is_some_and(|target| std::ptr::eq(target, section))
        };
        match self.sections.iter().find(is_its_table) {
            Some(table) => by_class!(self.apply(table, &contents)).unwrap_or_default().into(),
            None => contents,
        }
    }

    fn apply<H: FileHeader<Endian = Endianness>>(&self, table: &Section, contents: &[u8]) -> Option<Vec<u8>> {
        let symbols = self.entries::<H::Sym>(self.sections.get(table.link as usize)?).ok()?;
        let mut contents = contents.to_vec();
        for relocation in self.relocations::<H>(table, |relocation| relocation.kind != 0) {
            let symbol = symbols.get(relocation.symbol as usize)?;
            let base =
                self.sections.get(usize::from(symbol.st_shndx(self.endian))).map_or(0, |section| section.address);
            let value = base.wrapping_add(symbol.st_value(self.endian).into()).wrapping_add(relocation.addend);
            let place = contents.get_mut(usize::try_from(relocation.place).ok()?..)?;
            match (self.machine, relocation.kind) {
                (elf::EM_X86_64, elf::R_X86_64_64) | (elf::EM_AARCH64, elf::R_AARCH64_ABS64) => {
                    *place.first_chunk_mut()? = self.endian.write_u64(value);
                }
                (elf::EM_X86_64, elf::R_X86_64_32) | (elf::EM_AARCH64, elf::R_AARCH64_ABS32) => {
                    *place.first_chunk_mut()? = self.endian.write_u32(value as u32);
                }
                _ => return None,
            }
        }
        Some(contents)
    }
}
