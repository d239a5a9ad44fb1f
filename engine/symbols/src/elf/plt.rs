//! Names for the stubs through which calls reach other objects: `memcpy@plt`.
//!
//! Linkers lay these out differently, so where the instruction set allows it each stub is decoded
//! to the GOT entry that it jumps through, and that entry's relocation gives the name.

use std::ops::Range;

use object::read::elf::{FileHeader, Sym};
use object::{Endianness, elf};
use rustc_hash::{FxHashMap, FxHashSet};

use super::relocations::Relocation;
use super::{Elf, Section, by_class};
use crate::bytes::until_nul;
use crate::table::TableBuilder;

const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const MAX_NAME_BYTES: usize = 16 << 10;

struct Slot {
    range: Range<u64>,
    got_entry: u64,
}

impl Elf {
    pub fn is_in_plt(&self, address: u64) -> bool {
        PLT_SECTIONS.iter().filter_map(|name| self.section(name)).any(|section| section.covers(address))
    }

    /// Call this last: a slot that leads to an IFUNC takes its name from the symbols so far.
    pub fn add_plt(&self, builder: &mut TableBuilder) {
        by_class!(self.add_plt_of_class(builder));
    }

    fn add_plt_of_class<H: FileHeader<Endian = Endianness>>(&self, builder: &mut TableBuilder) {
        let mut symbols = Vec::new();
        let mut slots = Vec::new();
        for section in PLT_SECTIONS.iter().filter_map(|name| self.section(name)) {
            let (Ok(code), Some(end)) = (self.stored_bytes(section), section.address.checked_add(section.size)) else {
                continue;
            };
            let found = match self.machine {
                elf::EM_X86_64 | elf::EM_386 => self.x86_slots(section.address, &code),
                elf::EM_AARCH64 => aarch64_slots(section.address, &code),
                elf::EM_ARM => self.slots_in_order::<H>(section, 20, 12),
                elf::EM_RISCV | elf::EM_LOONGARCH => self.slots_in_order::<H>(section, 32, 16),
                elf::EM_S390 => self.slots_in_order::<H>(section, 32, 32),
                _ => Vec::new(),
            };
            if &*section.name == b".plt" {
                symbols.push((section.address..end, b".plt".to_vec()));
            }
            slots.extend(found);
        }

        let targets = self.targets::<H>(&slots);
        slots.retain(|slot| targets.contains_key(&slot.got_entry));
        // The header ends at the first slot. Static executables have none.
        if let Some((header, _)) = symbols.first_mut() {
            header.end =
                slots.iter().map(|slot| slot.range.start).find(|start| header.contains(start)).unwrap_or(header.end);
        }
        symbols.retain(|(header, _)| !header.is_empty());

        let resolvers: Vec<u64> = slots
            .iter()
            .map(|slot| &targets[&slot.got_entry])
            .filter(|target| target.symbol == 0)
            .map(|target| target.addend)
            .collect();
        let mut resolver_names = builder.names_at(&resolvers).into_iter();
        let layout = crate::layout::Layout::Segments(self.segments.clone());
        for slot in slots {
            let name = match targets[&slot.got_entry].symbol {
                0 => resolver_names.next().flatten(),
                symbol => self.dynamic_name::<H>(symbol),
            };
            let mut name = name.unwrap_or_else(|| format!("offset_{:#x}", layout.offset(slot.range.start)).into());
            name.truncate(MAX_NAME_BYTES);
            name.extend(b"@plt");
            symbols.push((slot.range, name));
        }
        builder.add_synthetic(&symbols);
    }

    /// The relocation of each slot's GOT entry.
    fn targets<H: FileHeader<Endian = Endianness>>(&self, slots: &[Slot]) -> FxHashMap<u64, Relocation> {
        let wanted: FxHashSet<u64> = slots.iter().map(|slot| slot.got_entry).collect();
        let mut targets = FxHashMap::default();
        // The general table is last, as it can be huge.
        for name in [".rela.plt", ".rel.plt", ".rela.iplt", ".rela.dyn", ".rel.dyn"] {
            if let Some(table) = self.section(name).filter(|_| targets.len() < wanted.len()) {
                let found = self.relocations::<H>(table, |relocation| wanted.contains(&relocation.place));
                targets.extend(found.into_iter().map(|relocation| (relocation.place, relocation)));
            }
        }
        targets
    }

    pub(super) fn dynamic_name<H: FileHeader<Endian = Endianness>>(&self, index: u32) -> Option<Vec<u8>> {
        let table = self.section_of_kind(elf::SHT_DYNSYM)?;
        let symbol = self.entries::<H::Sym>(table).ok()?.get(index as usize)?;
        let strings = self.strings_of(table).ok()?;
        let name = until_nul(strings.get(symbol.st_name(self.endian) as usize..)?);
        (!name.is_empty()).then(|| name.to_vec())
    }

    fn x86_slots(&self, address: u64, code: &[u8]) -> Vec<Slot> {
        let is_bare_jump = |at: usize| matches!(code.get(at..at + 2), Some([0xff, 0x25 | 0xa3]));
        let size = if is_bare_jump(0) && (code.len() == 8 || is_bare_jump(8)) { 8 } else { 16 };
        let got = self.section(".got.plt").or(self.section(".got")).map_or(0, |got| got.address);
        let decode = |(index, stub): (usize, &[u8])| {
            let start = address + (index * size) as u64;
            // Skip `endbr`, mold's `mov $index, %r11d` and the `bnd` prefix.
            let rest = match stub {
                [0xf3, 0x0f, 0x1e, _, rest @ ..] | rest => rest,
            };
            let rest = match rest {
                [0x41, 0xbb, _, _, _, _, rest @ ..] | [0xf2, rest @ ..] | rest => rest,
            };
            let &[0xff, form, a, b, c, d, ref after @ ..] = rest else {
                return None;
            };
            let operand = i32::from_le_bytes([a, b, c, d]);
            let end = start + size as u64;
            let got_entry = match (self.machine, form) {
                (elf::EM_X86_64, 0x25) => (end - after.len() as u64).wrapping_add_signed(operand.into()),
                (elf::EM_386, 0x25) => u64::from(operand as u32),
                (elf::EM_386, 0xa3) => got.wrapping_add_signed(operand.into()),
                _ => return None,
            };
            Some(Slot { range: start..end, got_entry })
        };
        code.chunks_exact(size).enumerate().filter_map(decode).collect()
    }

    /// Pairs slots with relocations by position, if the section has exactly the expected size.
    fn slots_in_order<H: FileHeader<Endian = Endianness>>(&self, plt: &Section, header: u64, size: u64) -> Vec<Slot> {
        let table = self.section(".rela.plt").or(self.section(".rel.plt"));
        let relocations = table.map(|table| self.relocations::<H>(table, |_| true)).unwrap_or_default();
        if header + size * relocations.len() as u64 != plt.size {
            return Vec::new();
        }
        let slot = |(index, relocation): (u64, Relocation)| {
            let start = plt.address + header + index * size;
            Slot { range: start..start + size, got_entry: relocation.place }
        };
        (0..).zip(relocations).map(slot).collect()
    }
}

/// A stub is `adrp x16, page; ldr x17, [x16, offset]; ...`, perhaps after a `bti c`.
fn aarch64_slots(address: u64, code: &[u8]) -> Vec<Slot> {
    const BTI_C: u32 = 0xd503_245f;
    let words: Vec<u32> = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let mut slots: Vec<Slot> = Vec::new();
    for (index, &[adrp, ldr]) in words.array_windows().enumerate() {
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            continue;
        }
        let here = address + 4 * index as u64;
        let pages = ((adrp >> 5 << 13 | (adrp >> 29 & 3) << 11) as i32) >> 11;
        let page = (here & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        let start = if words[..index].last() == Some(&BTI_C) { here - 4 } else { here };
        if let Some(previous) = slots.last_mut() {
            previous.range.end = start;
        }
        let got_entry = page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
        slots.push(Slot { range: start..address + code.len() as u64, got_entry });
    }
    slots
}
