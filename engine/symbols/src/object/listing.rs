//! What an annotation shows beside a function's instructions: their source, and the names that they refer to.

use std::ops::Range;

use super::{Kept, Object};
use crate::demangle::demangle_name;
use crate::disassembly::{Instruction, InstructionSet, Reference, operand_addresses};
use crate::elf::{Elf, GotTarget};
use crate::margin::Margin;
use crate::names::Table;
use crate::source::Stretch;
use crate::table::SymbolId;

impl Object {
    /// The source of each of a function's instructions, by rising offset. `time` is as in [`symbol_at`](Self::symbol_at).
    pub fn stretches(&self, symbol: SymbolId, time: Option<u64>) -> Vec<Stretch> {
        let from_files = || self.live().read_stretches(&self.code(symbol)?, self.range(symbol).start, time);
        let Some(kept) = self.kept_with_names() else { return from_files().unwrap_or_default() };
        let Some(lines) = kept.lines() else { return from_files().unwrap_or_default() };
        (kept.listings().and_then(|listings| listings.stretches(symbol)))
            .or_else(|| kept.trusted_live().and_then(|_| from_files()))
            .unwrap_or_else(|| lines.sampled_stretches(symbol))
    }

    /// The functions and variables that a function's instructions refer to, by rising offset.
    pub fn references(&self, symbol: SymbolId, time: Option<u64>) -> Vec<Reference> {
        let from_files = || self.live().read_references(&self.code(symbol)?, self.range(symbol), time);
        let Some(kept) = self.kept_with_names() else { return from_files().unwrap_or_default() };
        (kept.listings().and_then(|listings| listings.references(symbol)))
            .or_else(|| kept.trusted_live().and_then(|_| from_files()))
            .unwrap_or_default()
    }

    /// The kept answers, if symbol ids are theirs.
    pub(super) fn kept_with_names(&self) -> Option<&Kept> {
        self.kept.as_deref().filter(|_| matches!(self.names().table, Table::Kept(_)))
    }

    fn decode(&self, code: &[u8], start: u64) -> Option<Vec<Instruction>> {
        let machine = match self.jit() {
            Some(jit) => jit.machine(),
            None => self.binary().ok()?.elf.machine,
        };
        Some(InstructionSet::of_machine(machine)?.decode(code, start))
    }

    fn read_stretches(&self, code: &[u8], start: u64, time: Option<u64>) -> Option<Vec<Stretch>> {
        if self.jit().is_none() && self.debug_info().is_err() {
            return None;
        }
        let stretch = |it: Instruction| Stretch { offset: it.offset, frames: self.frames_at(it.offset, time) };
        let mut stretches = Vec::from_iter(self.decode(code, start)?.into_iter().map(stretch));
        stretches.dedup_by(|later, earlier| later.frames == earlier.frames);
        Some(stretches)
    }

    fn read_references(&self, code: &[u8], offsets: Range<u64>, time: Option<u64>) -> Option<Vec<Reference>> {
        // Distances in code are between addresses, and data lies at another distance in the file.
        let start = self.names().layout.address(offsets.start)?;
        let (own, instructions) = (start..start.saturating_add(code.len() as u64), self.decode(code, start)?);
        let file = self.binary().ok().filter(|_| self.is_user_file()).map(|binary| &binary.elf);
        let operands = operand_addresses(&instructions, file.is_some_and(|file| file.has_fixed_addresses));
        let reference = |(instruction, operand): (&Instruction, Option<u64>)| {
            let address = instruction.target.or(operand).filter(|address| !own.contains(address))?;
            let (name, is_callee) = match file.filter(|file| file.is_in_got(address)) {
                Some(file) if instruction.flow.is_some() => (self.got_name(file, address)?, true),
                Some(file) => (self.got_name(file, address)? + "@got", false),
                None => match self.name_at_address(address, time)? {
                    (name, _) if instruction.target.is_some() => (name.into(), true),
                    (name, 0) => (name.into(), false),
                    (name, distance) => (format!("{name}+{distance:#x}"), false),
                },
            };
            let offset = instruction.offset.wrapping_sub(start).wrapping_add(offsets.start);
            Some(Reference { offset, name, is_callee })
        };
        Some(instructions.iter().zip(operands).filter_map(reference).collect())
    }

    /// With the distance from the symbol's start.
    fn name_at_address(&self, address: u64, time: Option<u64>) -> Option<(&str, u64)> {
        let names = self.names();
        let symbol = names.symbol_at_address(address, time, &mut { Margin::ANY })?;
        Some((self.name(symbol), address.wrapping_sub(names.addresses(symbol).start)))
    }

    fn got_name(&self, file: &Elf, entry: u64) -> Option<String> {
        let relocated = self.got.get_or_init(|| Box::new(file.relocated_got_entries()));
        match relocated.get(&entry).cloned().or_else(|| file.stored_got_entry(entry))? {
            GotTarget::Named(mangled) => Some(demangle_name(&String::from_utf8_lossy(&mangled)).into()),
            GotTarget::Local(address) => match self.name_at_address(address, None)? {
                (name, 0) => Some(name.into()),
                _ => None,
            },
            GotTarget::Other => None,
        }
    }
}
