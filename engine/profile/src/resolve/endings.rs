//! Whether a stack reaches the start of its thread.
//!
//! A chain of frame pointers can stop anywhere without a sign, so only the code of its outermost frame tells. That needs
//! symbols, and is therefore asked apart from interning.

use perfql_perfdata::Mode;
use rustc_hash::FxHashMap;

use super::{CodeLookup, Location};
use crate::index::Index;

/// The beginnings of the names of the kernel's entries from user code, on x86 and AArch64.
const USER_ENTRIES: [&str; 5] = ["entry_SYS", "entry_INT80", "asm_exc_", "asm_sysvec_", "el0"];

pub struct Endings<'a> {
    index: &'a Index,
    has_stacks: bool,
    /// By the numbers of the two outermost locations.
    reaches_start: FxHashMap<(u32, Option<u32>), Option<bool>>,
}

impl<'a> Endings<'a> {
    pub fn new(index: &'a Index) -> Self {
        let has_stacks = index.header().events.iter().any(|event| event.attr.has_stacks());
        Endings { index, has_stacks, reaches_start: FxHashMap::default() }
    }

    /// `stack` holds positions in `locations`, and `was_cut` says that reading it met a limit or a broken frame.
    /// `None` if stacks were not recorded, or if the binary that would tell is not available.
    pub fn is_truncated(&mut self, locations: &[Location], stack: &[u32], was_cut: bool) -> Option<bool> {
        let (&last, inner) = stack.split_last().filter(|_| self.has_stacks)?;
        let (outermost, callee) = (&locations[last as usize], inner.last().map(|&it| &locations[it as usize]));
        let index = self.index;
        if index.header().conversion().is_some() {
            return Some(was_cut);
        }
        let known = self.reaches_start.entry((last, inner.last().copied()));
        match *known.or_insert_with(|| reaches_start(index, outermost, callee)) {
            // What a frame pointer leads to above the start means nothing.
            Some(true) if outermost.mode == Mode::User => Some(false),
            _ if was_cut => Some(true),
            reaches => reaches.map(|reaches| !reaches),
        }
    }
}

pub(super) fn code_at<'a>(index: &'a Index, location: &Location) -> Option<CodeLookup<'a>> {
    let mapped = location.mapped?;
    let code = CodeLookup::new(&index.objects, mapped.object, mapped.offset, location.time)?;
    Some(if location.is_return { code.call_site() } else { code })
}

fn reaches_start(index: &Index, outermost: &Location, callee: Option<&Location>) -> Option<bool> {
    let name = |location| Some(code_at(index, location)?.symbol()?.name());
    if outermost.mode != Mode::User {
        return Some(!name(outermost).is_some_and(|name| USER_ENTRIES.iter().any(|entry| name.starts_with(entry))));
    }
    let is_data = outermost
        .mapped
        .map(|it| index.objects.get(it.object))
        .is_some_and(|it| !it.has_symbols() || it.is_data_file());
    let verdict = if is_data { Some(false) } else { code_at(index, outermost).and_then(CodeLookup::starts_thread) };
    match callee.filter(|callee| callee.mode == Mode::User) {
        Some(callee) if name(callee) == Some("main") => Some(true),
        Some(_) => verdict,
        // Hardly any sample is in the entry point itself.
        None => verdict.or(Some(false)),
    }
}
