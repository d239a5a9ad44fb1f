//! Whether so many stacks lack their callers that sums over them mislead, and what would help.

use std::collections::BTreeMap;

use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::{Attr, Mode};

use super::chains::{ChainReader, depth_limit};
use super::endings::code_at;
use super::locations::{Grain, Locations};
use super::{CodeLookup, Endings, Location, SampleRow, probe};
use crate::diagnostic::Diagnostic;
use crate::index::Index;

const SAMPLES_CHECKED: usize = 512;
const FEWEST_SAMPLES: u64 = 20;
const LARGEST_COPY: u32 = 65528;
/// One wait can be most of a run, so a few broken stacks of this event matter.
const WAITS: &str = "sched:sched_switch";
/// Only the innermost frames of a waker are recorded.
const WAKEUPS: &str = "sched:sched_waking";

/// Why a stack is incomplete.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    NoFramePointer,
    DepthLimit,
    JitCode,
    SmallCopy,
    NotUnwindable,
    MissingBinary,
    ThirtyTwoBits,
}

impl Cause {
    fn of(index: &Index, row: &SampleRow, outermost: &Location, depth: usize) -> Cause {
        let events = &index.header().events;
        let event = &events[row.sampled_event];
        // The recorder unwinds the stacks of waits itself, from copies as large as those of the other events.
        let copying = if event.name == WAITS { &events[..] } else { std::slice::from_ref(event) };
        let copies = copying.iter().filter(|event| event.attr.samples(field::STACK_USER));
        let copy_size = copies.map(|event| event.attr.sample_stack_user).max();
        let (tail, code) = (row.sample.tail(), code_at(index, outermost));
        let is_32_bit = tail.as_ref().and_then(|tail| tail.user_registers).is_some_and(|it| !it.is_64_bit());
        // A packed profile no longer holds the copy.
        let copied = tail.and_then(|tail| tail.user_stack).map(<[u8]>::len).filter(|bytes| *bytes > 0);
        // Go's runtime switches stacks, which only frame pointers follow.
        let is_go = code.and_then(CodeLookup::symbol).is_some_and(|symbol| symbol.name().starts_with("runtime."));
        let is_jit = outermost.mapped.is_some_and(|mapped| index.objects.get(mapped.object).is_jit());
        match copy_size {
            None if depth >= depth_limit(&event.attr) => Cause::DepthLimit,
            _ if is_jit => Cause::JitCode,
            None => Cause::NoFramePointer,
            Some(_) if is_32_bit => Cause::ThirtyTwoBits,
            Some(_) if code.and_then(CodeLookup::starts_thread).is_none() => Cause::MissingBinary,
            Some(size) if is_go || copied.is_some_and(|bytes| bytes < size as usize) => Cause::NotUnwindable,
            Some(size) if size < LARGEST_COPY => Cause::SmallCopy,
            Some(_) => Cause::NotUnwindable,
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Cause::NoFramePointer => "record with --call-graph dwarf, or build with -fno-omit-frame-pointer",
            Cause::DepthLimit => "they reach the limit on depth, so raise kernel.perf_event_max_stack and record again",
            Cause::JitCode => {
                "they end in JIT code, so have the runtime keep frame pointers (java -XX:+PreserveFramePointer), and \
                 record with -g"
            }
            Cause::SmallCopy => "copy more of each stack, with --call-graph dwarf,65528",
            Cause::NotUnwindable => {
                "a larger copy would not help, so record with -g, and build C or C++ with -fno-omit-frame-pointer"
            }
            Cause::MissingBinary => {
                "they end in a binary that is not available, so pass `--symfs DIR,flat` with a folder that holds it"
            }
            Cause::ThirtyTwoBits => {
                "32-bit stacks are not unwound, so build with -fno-omit-frame-pointer and record with -g"
            }
        }
    }
}

#[derive(Default)]
struct Tally {
    checked: u64,
    broken: BTreeMap<Cause, u64>,
}

impl Tally {
    fn add(&mut self, cause: Option<Cause>) {
        self.checked += 1;
        if let Some(cause) = cause {
            *self.broken.entry(cause).or_default() += 1;
        }
    }

    fn warning(&self, what: &str, fewest: u64) -> Option<Diagnostic> {
        let (broken, checked) = (self.broken.values().sum::<u64>(), self.checked);
        if broken < fewest || 4 * broken <= checked {
            return None;
        }
        let advice = self.broken.iter().max_by_key(|(_, count)| **count)?.0.advice();
        let message = format!(
            "{broken} of {checked} {what} that were checked are incomplete, so callers' totals are too low; {advice}"
        );
        Some(Diagnostic::warning("broken_stacks", broken, message))
    }
}

fn has_user_stacks(attr: &Attr) -> bool {
    attr.has_stacks() && (attr.samples(field::STACK_USER) || !attr.has(flag::EXCLUDE_CALLCHAIN_USER))
}

pub(crate) fn breakage(index: &Index) -> Option<Diagnostic> {
    let events = &index.header().events;
    events.iter().find(|event| has_user_stacks(&event.attr) && index.header().conversion().is_none())?;
    let (mut chains, mut locations) = (ChainReader::new(index), Locations::new(index, Grain::Address));
    let (mut endings, mut stack) = (Endings::new(index), Vec::new());
    let (mut samples, mut waits) = (Tally::default(), Tally::default());
    probe(index, &Vec::from_iter(index.blocks.iter().filter(|block| block.samples > 0)), SAMPLES_CHECKED, |row| {
        let event = &events[row.sampled_event];
        if !row.is_first_of_record || !has_user_stacks(&event.attr) || event.name == WAKEUPS {
            return;
        }
        stack.clear();
        let was_cut = chains.read(row, &mut locations, &mut stack).is_truncated;
        let outermost = stack.last().map(|&number| &locations.all[number as usize]);
        let Some(outermost) = outermost.filter(|it| it.mode == Mode::User && it.mapped.is_some()) else { return };
        let is_broken = endings.is_truncated(&locations.all, &stack, was_cut) == Some(true);
        let tally = if event.name == WAITS { &mut waits } else { &mut samples };
        tally.add(is_broken.then(|| Cause::of(index, row, outermost, stack.len())));
    });
    samples.warning("user stacks", FEWEST_SAMPLES).or_else(|| waits.warning("stacks of waits", 1))
}
