//! Looks rules up in `.eh_frame` and `.debug_frame`.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    LittleEndian, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

use super::arch::{Arch, RESUME};
use super::rule::{Cfa, Rule, Saved};
use crate::bytes::Bytes;
use crate::elf::Elf;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

pub(crate) struct UnwindTables {
    bases: BaseAddresses,
    /// The linker's sorted index of `eh_frame`.
    header: Option<Bytes>,
    eh_frame: Option<Frames>,
    /// Loaded only if `eh_frame` has no answer, because `.debug_frame` may be in a separate file.
    debug_frame: OnceLock<Option<Frames>>,
}

impl UnwindTables {
    pub fn new(elf: &Elf) -> Self {
        let mut bases = BaseAddresses::default();
        let header = elf.eh_frame_hdr.and_then(|(address, size)| {
            bases = bases.clone().set_eh_frame_hdr(address);
            elf.bytes_from(address)?.part(0, size)
        });
        let by_section = || Some((elf.section(".eh_frame")?.address, elf.contents(".eh_frame").ok()??));
        let by_header = || {
            let header = EhFrameHdr::new(header.as_ref()?, LittleEndian).parse(&bases, 8).ok()?;
            let address = header.eh_frame_ptr().direct().ok()?;
            Some((address, elf.bytes_from(address)?))
        };
        let found = by_section().or_else(by_header);
        let eh_frame = found.map(|(address, bytes)| {
            bases = bases.clone().set_eh_frame(address);
            Frames::new(bytes)
        });
        Self { bases, header, eh_frame, debug_frame: OnceLock::new() }
    }

    /// For a section that is in no file, and that would be loaded at `address`.
    pub fn of_eh_frame(bytes: Bytes, address: u64) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(address);
        Self { bases, header: None, eh_frame: Some(Frames::new(bytes)), debug_frame: OnceLock::new() }
    }

    pub(crate) fn rule(
        &self,
        arch: Arch,
        address: u64,
        context: &mut UnwindContext<usize>,
        debug_frame: impl FnOnce() -> Option<Bytes>,
    ) -> Option<Rule> {
        self.eh_frame_rule(arch, address, context).or_else(|| {
            let frames = self.debug_frame.get_or_init(|| debug_frame().map(Frames::new)).as_ref()?;
            let mut section = DebugFrame::new(&frames.bytes, LittleEndian);
            section.set_address_size(8);
            section.set_vendor(arch.vendor());
            let entry = frames.entry_at(&section, &self.bases, address)?;
            rule_in(arch, &section, &self.bases, &entry, address, context)
        })
    }

    /// The addresses of the function that `.eh_frame` describes at `address`.
    pub(crate) fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let frames = self.eh_frame.as_ref()?;
        let mut section = EhFrame::new(&frames.bytes, LittleEndian);
        section.set_address_size(8);
        let entry = frames.entry_at(&section, &self.bases, address)?;
        Some(entry.initial_address()..entry.end_address()).filter(|function| function.contains(&address))
    }

    /// The start of the first function that `.eh_frame` describes above `address`.
    pub(crate) fn next_function(&self, address: u64) -> Option<u64> {
        let frames = self.eh_frame.as_ref()?;
        let mut section = EhFrame::new(&frames.bytes, LittleEndian);
        section.set_address_size(8);
        let index = frames.index(&section, &self.bases);
        index.get(index.partition_point(|&(start, _)| start <= address)).map(|next| next.0)
    }

    pub fn eh_frame_rule(&self, arch: Arch, address: u64, context: &mut UnwindContext<usize>) -> Option<Rule> {
        let frames = self.eh_frame.as_ref()?;
        let mut section = EhFrame::new(&frames.bytes, LittleEndian);
        section.set_address_size(8);
        section.set_vendor(arch.vendor());
        let header =
            self.header.as_ref().and_then(|header| EhFrameHdr::new(header, LittleEndian).parse(&self.bases, 8).ok());
        let entry = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                let found = table.lookup(address, &self.bases).ok()?.direct().ok()?;
                let offset = usize::try_from(found.checked_sub(self.bases.eh_frame.section?)?).ok()?;
                section.fde_from_offset(&self.bases, offset.into(), EhFrame::cie_from_offset).ok()?
            }
            None => frames.entry_at(&section, &self.bases, address)?,
        };
        rule_in(arch, &section, &self.bases, &entry, address, context)
    }
}

/// A section of frame descriptions, with an index for when the linker made none.
struct Frames {
    bytes: Bytes,
    /// Each description's first address and its offset in the section, sorted.
    index: OnceLock<Vec<(u64, usize)>>,
}

impl Frames {
    fn new(bytes: Bytes) -> Self {
        Self { bytes, index: OnceLock::new() }
    }

    fn index<'a, S: UnwindSection<Reader<'a>>>(&self, section: &S, bases: &BaseAddresses) -> &[(u64, usize)] {
        self.index.get_or_init(|| {
            let mut index = Vec::new();
            let mut entries = section.entries(bases);
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(entry) = partial.parse(S::cie_from_offset)
                {
                    index.push((entry.initial_address(), entry.offset()));
                }
            }
            index.sort_unstable();
            index
        })
    }

    /// The last description that starts at or before `address`.
    fn entry_at<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        bases: &BaseAddresses,
        address: u64,
    ) -> Option<FrameDescriptionEntry<Reader<'a>>> {
        let index = self.index(section, bases);
        let &(_, offset) = index[..index.partition_point(|&(start, _)| start <= address)].last()?;
        section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()
    }
}

fn rule_in<'a>(
    arch: Arch,
    section: &impl UnwindSection<Reader<'a>>,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Reader<'a>>,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    let row = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    let code = |expression: &UnwindExpression<usize>| Some(expression.get(section).ok()?.0.slice().into());
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => Cfa::Register(register.0, *offset),
        CfaRule::Expression(expression) => Cfa::Expression(code(expression)?),
    };
    let place = |number: u16, rule: &RegisterRule<usize>| {
        Some(match rule {
            RegisterRule::SameValue => Saved::InRegister(number),
            RegisterRule::Offset(offset) => Saved::At(*offset),
            RegisterRule::ValOffset(offset) => Saved::Is(*offset),
            RegisterRule::Register(other) => Saved::InRegister(other.0),
            RegisterRule::Expression(expression) => Saved::AtExpression(code(expression)?),
            RegisterRule::ValExpression(expression) => Saved::IsExpression(code(expression)?),
            _ => Saved::Nowhere,
        })
    };
    let return_column = entry.cie().return_address_register();
    let resume = match row.register(return_column) {
        Some(rule) => place(return_column.0, &rule)?,
        None => arch.link_register().map_or(Saved::Nowhere, Saved::InRegister),
    };
    let mut saved = vec![(RESUME, resume)];
    for (register, rule) in row.registers().filter(|(register, _)| usize::from(register.0) < arch.perf_numbers().len())
    {
        saved.push((register.0, place(register.0, rule)?));
    }
    Some(Rule::new(cfa, saved).of_signal_frame(entry.is_signal_trampoline()))
}
