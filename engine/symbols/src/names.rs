//! An object's symbols, whichever kind of source they came from.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::binary::Binary;
use crate::jit::{self, Jit};
use crate::kallsyms::KallsymsFile;
use crate::kept::KeptNames;
use crate::layout::Layout;
use crate::margin::Margin;
use crate::problem::Problem;
use crate::sources::Sources;
use crate::table::{SymbolId, SymbolTable};

/// Marks the ids of kernel symbols that lie past the part of kallsyms that is read first.
const PAST_HEAD: u32 = 1 << 31;

pub(crate) enum Table {
    Plain(SymbolTable),
    Kallsyms(Arc<KallsymsFile>),
    Jit(Box<Jit>),
    Kept(Box<KeptNames>),
    Single { name: String, size: u64 },
}

pub(crate) struct Names {
    pub table: Table,
    pub layout: Layout,
    pub problem: Option<Problem>,
}

impl Names {
    pub fn none(problem: Problem) -> Self {
        Self::unshifted(Table::Plain(SymbolTable::default()), Some(problem))
    }

    pub fn unshifted(table: Table, problem: Option<Problem>) -> Self {
        Self { table, layout: Layout::Shift(0), problem }
    }

    pub fn of_binary(binary: &Binary, sources: &Sources) -> Self {
        let (table, problem) = binary.symbols(sources);
        Self { table: Table::Plain(table), layout: binary.layout.clone(), problem }
    }

    pub fn symbol_around(&self, offset: u64, time: Option<u64>, margin: &mut Margin) -> Option<SymbolId> {
        self.layout.narrow(offset, margin);
        self.symbol_at_address(self.layout.address(offset)?, time, margin)
    }

    #[inline]
    pub fn symbol_at_address(&self, address: u64, time: Option<u64>, margin: &mut Margin) -> Option<SymbolId> {
        margin.cut(address, 0);
        match &self.table {
            Table::Plain(table) => table.symbol_around(address, margin),
            Table::Kallsyms(file) => {
                let head = file.head().ok()?;
                margin.cut(address, head.end.unwrap_or(0));
                if head.end.is_none_or(|end| address < end) {
                    return head.table.symbol_around(address, margin);
                }
                file.whole()?.table.symbol_around(address, margin).map(|id| SymbolId(id.0 | PAST_HEAD))
            }
            Table::Jit(jit) => jit.symbol_around(address, time, margin),
            Table::Kept(kept) => kept.symbol_around(address, time, margin),
            Table::Single { size, .. } => {
                margin.cut(address, *size);
                (address < *size).then_some(SymbolId(0))
            }
        }
    }

    /// The time from which the offset has had the answer that it has at `time`, or 0.
    pub fn known_since(&self, offset: u64, time: Option<u64>) -> u64 {
        match &self.table {
            Table::Jit(jit) => jit.known_since(offset, time),
            Table::Kept(kept) => kept.known_since(offset, time),
            _ => 0,
        }
    }

    pub fn name(&self, symbol: SymbolId, with_parameters: bool) -> &str {
        match (&self.table, self.in_table(symbol)) {
            (_, Some((table, symbol))) if with_parameters => table.signature(symbol),
            (_, Some((table, symbol))) => table.name(symbol),
            (Table::Jit(jit), _) => jit::method_first(jit.name(symbol), with_parameters),
            (Table::Kept(kept), _) => kept.name(symbol, with_parameters),
            (Table::Single { name, .. }, _) => name,
            _ => "",
        }
    }

    /// Kept names are only known demangled.
    pub fn mangled(&self, symbol: SymbolId) -> Cow<'_, str> {
        if let Table::Jit(jit) = &self.table {
            return jit.name(symbol).into();
        }
        self.in_table(symbol).map_or_else(|| self.name(symbol, true).into(), |(table, symbol)| table.mangled(symbol))
    }

    pub fn range(&self, symbol: SymbolId) -> Range<u64> {
        let addresses = self.addresses(symbol);
        let start = self.layout.offset(addresses.start);
        start..start.saturating_add(addresses.end - addresses.start)
    }

    #[inline]
    pub fn addresses(&self, symbol: SymbolId) -> Range<u64> {
        match (&self.table, self.in_table(symbol)) {
            (_, Some((table, symbol))) => table.range(symbol),
            (Table::Jit(jit), _) => jit.range(symbol),
            (Table::Kept(kept), _) => kept.range(symbol),
            (Table::Single { size, .. }, _) => 0..*size,
            _ => 0..0,
        }
    }

    fn in_table(&self, symbol: SymbolId) -> Option<(&SymbolTable, SymbolId)> {
        match &self.table {
            Table::Plain(table) => Some((table, symbol)),
            Table::Kallsyms(file) if symbol.0 < PAST_HEAD => Some((&file.head().ok()?.table, symbol)),
            Table::Kallsyms(file) => Some((&file.whole()?.table, SymbolId(symbol.0 - PAST_HEAD))),
            Table::Jit(_) | Table::Kept(_) | Table::Single { .. } => None,
        }
    }
}
