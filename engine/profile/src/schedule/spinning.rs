//! Which samples were taken in a spin-wait, and so are no work.

use itertools::Itertools;
use perfql_perfdata::Mode;
use rayon::prelude::*;

use super::Run;
use crate::call_tree::Node;
use crate::resolve::{Frame, Frames, Stacks};

/// The instructions that tell a CPU that it spins: x86's `pause`, and AArch64's `yield`, `wfe` and `isb`.
const X86_HINTS: [&[u8]; 1] = [&[0xf3, 0x90]];
const AARCH64_HINTS: [&[u8]; 3] = [&[0x3f, 0x20, 0x03, 0xd5], &[0x5f, 0x20, 0x03, 0xd5], &[0xdf, 0x3f, 0x03, 0xd5]];
/// A spin loop ends within so many bytes of its hint.
const LOOP_BYTES: u64 = 24;
/// OpenMP's runtimes ship without the names of their wait loops, and do little else.
const SPINNING_LIBRARIES: [&str; 3] = ["libgomp", "libomp", "libiomp"];
const YIELDS: [&str; 4] = ["sched_yield", "__sched_yield", "__GI___sched_yield", "runtime.osyield"];

/// By stack.
pub struct Spinning(Vec<bool>);

impl Spinning {
    pub fn find(stacks: &Stacks, frames: &Frames, is_aarch64: bool) -> Spinning {
        let real = |location: u32| frames.get(frames.real_of(location).start);
        let locations = &stacks.locations;
        let mut spins = vec![false; locations.len()];
        let leaves = frames
            .locations()
            .filter(|it| !locations[*it as usize].is_return && locations[*it as usize].mode == Mode::User);
        let by_function = leaves.into_group_map_by(|location| {
            let frame = real(*location);
            (frame.object.map(|object| object.id), frame.range().map(|range| range.start))
        });
        let hints: &[&[u8]] = if is_aarch64 { &AARCH64_HINTS } else { &X86_HINTS };
        let in_loops = by_function.par_iter().flat_map_iter(|(_, own)| {
            let sampled = own.iter().map(|location| real(*location)).collect_vec();
            spinning_among(&sampled, hints).into_iter().map(|number| own[number])
        });
        in_loops.collect::<Vec<u32>>().into_iter().for_each(|location| spins[location as usize] = true);
        // A stack spins if its innermost frame in user code does.
        let mut by_stack = vec![false];
        for Node { parent, frame } in (1..stacks.tree.node_count() as u32).map(|node| stacks.tree.node(node)) {
            let is_user = locations[frame as usize].mode == Mode::User;
            by_stack.push(if is_user { spins[frame as usize] } else { by_stack[parent as usize] });
        }
        Spinning(by_stack)
    }

    #[inline]
    pub fn has(&self, stack: Option<u32>) -> bool {
        stack.is_some_and(|stack| self.0[stack as usize])
    }
}

impl Run<'_> {
    /// How long a thread spun, by its samples.
    pub(super) fn spinning_time(&self, utid: u32) -> u64 {
        let stamps = self.timelines.taken_in(utid, &self.schedule.times).iter();
        let spins = stamps.filter(|stamp| self.spinning.has(stamp.stack.get()) && self.windows.contains(stamp.time));
        spins.count() as u64 * self.timelines.spacing
    }
}

/// The indexes of those that spin, among the sampled addresses of one function or of an object's unnamed code.
fn spinning_among(sampled: &[Frame], hints: &[&[u8]]) -> Vec<usize> {
    let Some(symbol) = sampled[0].symbol else {
        let name = sampled[0].object.map_or("", |object| &object.name);
        let spins = SPINNING_LIBRARIES.iter().any(|library| name.starts_with(library));
        return (0..sampled.len()).filter(|_| spins).collect();
    };
    if YIELDS.contains(&symbol.name()) {
        return (0..sampled.len()).collect();
    }
    let code = symbol.code().unwrap_or_default();
    // A sampled address is the start of an instruction, so these bytes are no part of a longer one's operand.
    let is_at_hint = |offset: &u64| {
        let (before, after) = code.split_at_checked(*offset as usize).unwrap_or_default();
        hints.iter().any(|hint| before.ends_with(hint) || after.starts_with(hint))
    };
    let centres = sampled.iter().filter_map(Frame::symbol_offset).filter(is_at_hint).collect_vec();
    let is_near = |offset: u64| centres.iter().any(|centre| centre.abs_diff(offset) <= LOOP_BYTES);
    sampled.iter().positions(|frame| frame.symbol_offset().is_some_and(is_near)).collect()
}
