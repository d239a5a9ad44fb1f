//! The names of a stripped Go program, from the table that its runtime prints stack traces with.

use std::ops::Range;

use gobin::GoBinary;

use crate::elf::Elf;

/// `None` unless it is a Go program whose table can be read.
pub(crate) fn functions(file: &Elf) -> Option<Vec<(Range<u64>, Vec<u8>)>> {
    file.section(".go.buildinfo").or(file.section(".gopclntab"))?;
    let program = GoBinary::parse(&file.data)?;
    let table = program.pclntab()?;
    let entry = |(_, position)| {
        let function = table.parse_func(position)?;
        Some((program.entry_va(&function)?, table.func_name(function.name_off.try_into().ok()?)?))
    };
    let entries: Vec<(u64, &str)> = table.func_entries().map(entry).collect::<Option<_>>()?;
    let ends = entries.iter().skip(1).map(|(start, _)| *start).chain(program.etext_va());
    Some(entries.iter().zip(ends).map(|(&(start, name), end)| (start..end, name.into())).collect())
}
