//! What the entries of the global offset table point to.

use object::read::elf::FileHeader;
use object::{Endianness, elf};
use rustc_hash::FxHashMap;

use super::{Elf, by_class};

#[derive(Clone)]
pub(crate) enum GotTarget {
    /// The mangled name of a symbol that the loader looks up.
    Named(Vec<u8>),
    /// An address in the file itself.
    Local(u64),
    /// Such as the offset of a thread-local variable.
    Other,
}

impl Elf {
    /// The entries that the loader fills in, by address.
    pub fn relocated_got_entries(&self) -> FxHashMap<u64, GotTarget> {
        by_class!(self.got_entries_of_class())
    }

    pub fn is_in_got(&self, address: u64) -> bool {
        [".got", ".got.plt"].iter().filter_map(|name| self.section(name)).any(|section| section.covers(address))
    }

    /// The target of an entry that the linker filled in.
    pub fn stored_got_entry(&self, address: u64) -> Option<GotTarget> {
        let bytes = self.bytes_from(address).filter(|_| self.is_64)?;
        Some(GotTarget::Local(u64::from_le_bytes(*bytes.first_chunk()?)))
    }

    fn got_entries_of_class<H: FileHeader<Endian = Endianness>>(&self) -> FxHashMap<u64, GotTarget> {
        let got = [".got", ".got.plt"].map(|name| self.section(name));
        let tables = [".rela.dyn", ".rela.plt"].into_iter().filter_map(|name| self.section(name));
        let relocations = tables.flat_map(|table| {
            self.relocations::<H>(table, |relocation| got.iter().flatten().any(|got| got.covers(relocation.place)))
        });
        FxHashMap::from_iter(relocations.map(|relocation| {
            let target = match (self.machine, relocation.kind) {
                (elf::EM_X86_64, elf::R_X86_64_RELATIVE | elf::R_X86_64_IRELATIVE)
                | (elf::EM_AARCH64, elf::R_AARCH64_RELATIVE | elf::R_AARCH64_IRELATIVE) => {
                    GotTarget::Local(relocation.addend)
                }
                _ => self.dynamic_name::<H>(relocation.symbol).map_or(GotTarget::Other, GotTarget::Named),
            };
            (relocation.place, target)
        }))
    }
}
