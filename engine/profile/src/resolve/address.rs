//! The one way from an address to a name, for samples, totals and stacks alike.
//!
//! ```text
//! address --MappedAddress::find--> object and offset --CodeLookup--> symbol, line, inlined frames
//! ```

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use perfql_perfdata::Mode;
use perfql_symbols::{Margin, Object, Reference, SourceFrame, SourceLine, Stretch, SymbolId};

use super::Task;
use crate::index::{AddressSpace, Index, Mapping, ObjectEntry, ObjectId, Objects};

/// An address, as the mapping that holds it and an offset in the mapped object.
#[derive(Clone, Copy)]
pub struct MappedAddress<'a> {
    pub mapping: &'a Mapping,
    pub object: &'a ObjectEntry,
    pub offset: u64,
}

impl<'a> MappedAddress<'a> {
    #[inline]
    pub fn find(index: &'a Index, address_space: AddressSpace, address: u64) -> Option<MappedAddress<'a>> {
        MappedAddress::around(index, address_space, address, &mut { Margin::ANY })
    }

    /// Narrows `margin` to addresses in the same mapping, or in none.
    #[inline]
    pub fn around(
        index: &'a Index,
        address_space: AddressSpace,
        address: u64,
        margin: &mut Margin,
    ) -> Option<MappedAddress<'a>> {
        let mapping = index.mappings.find(address_space, address, margin)?;
        let mut object = index.objects.get(mapping.object?);
        if object.is_jit()
            && let Some(own) = index.mappings.inherited_jit(address_space, mapping)
        {
            object = index.objects.get(own);
        }
        Some(MappedAddress { mapping, object, offset: object.offset(address, mapping.start, mapping.pgoff) })
    }

    /// For an address that comes with no mode: the process's maps, else the kernel's.
    pub fn mode_of(index: &Index, task: &Task, address: u64) -> Mode {
        let maps_it =
            |mode: &Mode| index.mappings.find(task.address_space(*mode), address, &mut { Margin::ANY }).is_some();
        [Mode::User, Mode::Kernel].into_iter().find(maps_it).unwrap_or(Mode::Unknown)
    }
}

/// A direct-mapped cache of the mappings that addresses were last found in.
pub(super) struct RecentMappings<'a> {
    index: &'a Index,
    /// Each has an address space, the addresses that it holds for, and what one of them points into.
    slots: Vec<Option<(AddressSpace, RangeInclusive<u64>, MappedAddress<'a>)>>,
}

impl<'a> RecentMappings<'a> {
    const SLOTS: usize = 128;

    pub fn new(index: &'a Index) -> Self {
        RecentMappings { index, slots: vec![None; Self::SLOTS] }
    }

    /// As [`MappedAddress::find`].
    #[inline]
    pub fn find(&mut self, address_space: AddressSpace, address: u64) -> Option<MappedAddress<'a>> {
        let slot = &mut self.slots[((address >> 20) as usize ^ address_space.bits() as usize) % Self::SLOTS];
        if let Some((_, _, known)) = slot.as_ref().filter(|it| it.0 == address_space && it.1.contains(&address)) {
            let offset = known.object.offset(address, known.mapping.start, known.mapping.pgoff);
            return Some(MappedAddress { offset, ..*known });
        }
        let mut margin = Margin::ANY;
        let found = MappedAddress::around(self.index, address_space, address, &mut margin)?;
        *slot = Some((address_space, address - margin.below..=address.saturating_add(margin.above), found));
        Some(found)
    }
}

/// An offset in an object, ready to be looked up in its symbols and debug information.
#[derive(Clone, Copy)]
pub struct CodeLookup<'a> {
    object: &'a Object,
    offset: u64,
    time: Option<u64>,
}

impl<'a> CodeLookup<'a> {
    /// `time` is the sample's. `None` for memory with no file or code behind it.
    #[inline]
    pub fn new(objects: &'a Objects, object: ObjectId, offset: u64, time: Option<u64>) -> Option<Self> {
        Some(CodeLookup { object: objects.symbols(objects.get(object))?, offset, time: objects.code_time(time) })
    }

    /// Another offset in the same object, at the same time.
    pub fn at(self, offset: u64) -> Self {
        CodeLookup { offset, ..self }
    }

    pub fn object(self) -> &'a Object {
        self.object
    }

    /// For a return address: the call before it, which may lie in another function or line.
    pub fn call_site(self) -> Self {
        CodeLookup { offset: self.object.call_site(self.offset), ..self }
    }

    #[inline]
    pub fn symbol(self) -> Option<Symbol<'a>> {
        self.symbol_around(&mut { Margin::ANY })
    }

    /// Narrows `margin` to the addresses that have the same symbol, or none.
    #[inline]
    pub fn symbol_around(self, margin: &mut Margin) -> Option<Symbol<'a>> {
        Some(Symbol { object: self.object, id: self.object.symbol_around(self.offset, self.time, margin)? })
    }

    /// The innermost line. It is cheaper than [`CodeLookup::source_frames`], as it reads only line tables.
    pub fn line(self) -> Option<SourceLine> {
        self.object.line_at(self.offset, self.time)
    }

    /// The inlined functions, innermost first, and then the real one. Empty without debug information.
    pub fn source_frames(self) -> Vec<SourceFrame> {
        self.object.frames_at(self.offset, self.time)
    }

    /// The source of all of a function's instructions.
    pub fn stretches(self, function: Symbol) -> Vec<Stretch> {
        self.object.stretches(function.id, self.time)
    }

    /// The names that a function's instructions refer to.
    pub fn references(self, function: Symbol) -> Vec<Reference> {
        self.object.references(function.id, self.time)
    }

    /// Whether a whole stack may end here. `None` if the file that would tell is not available.
    pub fn starts_thread(self) -> Option<bool> {
        self.object.starts_thread(self.offset)
    }
}

/// An entry of an object's symbol table.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub(super) object: &'a Object,
    pub id: SymbolId,
}

impl<'a> Symbol<'a> {
    #[inline]
    pub fn name(self) -> &'a str {
        self.object.name(self.id)
    }

    #[inline]
    pub fn signature(self) -> &'a str {
        self.object.signature(self.id)
    }

    pub fn mangled(self) -> Cow<'a, str> {
        self.object.mangled(self.id)
    }

    /// The symbol's machine code, if that is available.
    pub fn code(self) -> Option<Vec<u8>> {
        self.object.code(self.id)
    }

    /// The offsets that it covers in its object.
    #[inline]
    pub fn range(self) -> Range<u64> {
        self.object.range(self.id)
    }
}

/// `basename:line`.
pub fn srcline(line: &SourceLine) -> String {
    format!("{}:{}", line.basename(), line.line)
}

/// `path:line`.
pub fn full_srcline(line: &SourceLine) -> String {
    format!("{}:{}", line.path, line.line)
}
