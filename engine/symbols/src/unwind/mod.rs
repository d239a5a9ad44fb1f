//! Call frame information: the rule for each address, and how it leads to the caller's registers.

mod arch;
mod epilogue;
mod rule;
mod tables;

pub(crate) use self::arch::{Arch, RESUME};
pub(crate) use self::epilogue::rule_from_epilogue;
pub(crate) use self::rule::{Cfa, Registers, Rule, Saved, Stack, Step};
pub(crate) use self::tables::UnwindTables;
