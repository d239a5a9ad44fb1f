//! One function at one location, inlined or real.

use std::ops::Range;

use perfql_symbols::{SourceFrame, SourceLine};

use crate::index::ObjectEntry;
use crate::resolve::address::{Symbol, srcline};
use crate::resolve::locations::Location;

pub struct Frame<'a> {
    pub location: &'a Location,
    pub object: Option<&'a ObjectEntry>,
    pub symbol: Option<Symbol<'a>>,
    pub source: Option<&'a SourceFrame>,
    pub is_inlined: bool,
}

impl<'a> Frame<'a> {
    #[inline]
    fn inlined_name(&self) -> Option<&'a str> {
        self.source.filter(|_| self.is_inlined)?.function.as_deref()
    }

    pub fn is_named(&self) -> bool {
        self.symbol.is_some() || self.inlined_name().is_some()
    }

    #[inline]
    pub fn name(&self) -> Option<&'a str> {
        self.inlined_name().or_else(|| self.symbol.map(Symbol::name))
    }

    #[inline]
    pub fn signature(&self) -> Option<&'a str> {
        self.inlined_name().or_else(|| self.symbol.map(Symbol::signature))
    }

    pub fn mangled(&self) -> Option<String> {
        self.inlined_name().map(String::from).or_else(|| Some(self.symbol?.mangled().into()))
    }

    #[inline]
    pub fn range(&self) -> Option<Range<u64>> {
        self.symbol.map(Symbol::range)
    }

    /// The start of the function's symbol. `None` if it is inlined, as the symbol is then its caller's.
    #[inline]
    pub fn own_start(&self) -> Option<u64> {
        self.range().filter(|_| !self.is_inlined).map(|range| range.start)
    }

    /// Where the function starts or, if it has no symbol, the frame's own offset or address. `None` if it is inlined.
    pub fn function_address(&self) -> Option<u64> {
        let real = self.own_start().or(self.offset()).unwrap_or(self.location.ip);
        (!self.is_inlined).then_some(if self.has_made_up_offset() { 0 } else { real })
    }

    pub fn has_made_up_offset(&self) -> bool {
        self.object.is_some_and(|object| object.has_made_up_offsets)
    }

    /// `None` where the format has no addresses.
    pub fn ip(&self) -> Option<u64> {
        self.object.is_none_or(|object| !object.is_converted).then_some(self.location.ip)
    }

    #[inline]
    pub fn line(&self) -> Option<&'a SourceLine> {
        self.source?.line.as_ref()
    }

    #[inline]
    pub fn offset(&self) -> Option<u64> {
        self.location.mapped.map(|mapped| mapped.offset)
    }

    /// What identifies the function: its object, and its signature or else its offset.
    #[inline]
    pub fn function(&self) -> (Option<&'a str>, Result<&'a str, u64>) {
        (
            self.object.map(|object| object.name.as_str()),
            self.signature().ok_or(self.offset().unwrap_or(self.location.ip)),
        )
    }

    pub fn label(&self) -> String {
        match (self.name(), self.object.zip(self.offset())) {
            (Some(name), _) => name.into(),
            (None, Some((object, offset))) if object.known_name().is_none() => format!("{offset:#x}"),
            (None, Some((object, offset))) => format!("{}+{offset:#x}", object.name),
            (None, None) => format!("{:#x}", self.location.ip),
        }
    }

    /// The label, and where in the function: by line, or else by offset.
    pub fn place(&self) -> String {
        let (label, note) = (self.label(), if self.is_inlined { " (inlined)" } else { "" });
        match (self.line(), self.symbol_offset()) {
            (Some(line), _) => format!("{label} {}{note}", srcline(line)),
            (None, Some(offset)) if !self.is_inlined => format!("{label}+{offset:#x}"),
            (None, _) => label + note,
        }
    }

    #[inline]
    pub fn symbol_offset(&self) -> Option<u64> {
        self.offset().filter(|_| !self.has_made_up_offset())?.checked_sub(self.range()?.start)
    }

    #[inline]
    pub fn function_line(&self) -> Option<u64> {
        self.source?.function_line.map(u64::from)
    }
}
