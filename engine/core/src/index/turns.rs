//! The records that parallelism follows from, as the walk finds them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::{Block, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TurnKind {
    In,
    Out,
    Exit,
    /// One that may find its lane idle, since no sample of the same thread and CPU comes just before it.
    Sample,
    /// Comes before all others, and has no record.
    Start,
}

impl TurnKind {
    #[inline]
    pub(super) fn of_switch(is_out: bool) -> TurnKind {
        if is_out { TurnKind::Out } else { TurnKind::In }
    }
}

/// Small, because there can be millions. They sort in event order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn(Moment);

impl Turn {
    #[inline]
    pub(super) fn new(moment: Moment, kind: TurnKind) -> Turn {
        Turn(Moment::new(moment.time(), (moment.seq() + 1) << 3 | kind as u64))
    }

    pub fn start(time: u64) -> Turn {
        Turn(Moment::new(time, TurnKind::Start as u64))
    }

    #[inline]
    pub fn time(self) -> u64 {
        self.0.time()
    }

    /// -1 for the start.
    #[inline]
    pub fn seq(self) -> i64 {
        (self.0.seq() >> 3) as i64 - 1
    }

    #[inline]
    pub fn kind(self) -> TurnKind {
        match self.0.seq() % 8 {
            0 => TurnKind::In,
            1 => TurnKind::Out,
            2 => TurnKind::Exit,
            3 => TurnKind::Sample,
            _ => TurnKind::Start,
        }
    }
}

/// Visits the wanted turns of all blocks in event order, many at a time.
pub(crate) fn merge_turns<E>(
    blocks: &[Block],
    is_wanted: impl Fn(&Turn) -> bool,
    mut visit: impl FnMut(&[Turn]) -> Result<(), E>,
) -> Result<(), E> {
    /// One round takes no more from a block, so that it stays in the cache.
    const STRETCH: usize = 2048;
    let mut waiting: BinaryHeap<_> = blocks.iter().filter_map(|block| Run::of(&block.turns)).collect();
    let (mut taken, mut merged) = (Vec::new(), Vec::new());
    while let Some(Run(_, earliest)) = waiting.peek() {
        let mut last = earliest[earliest.len().min(STRETCH) - 1];
        while let Some(next) = waiting.peek_mut().filter(|next| next.1[0] <= last) {
            let Run(_, turns) = PeekMut::pop(next);
            last = turns.get(STRETCH).map_or(last, |&turn| last.min(turn));
            taken.push(turns);
        }
        merged.clear();
        for turns in taken.drain(..) {
            let (now, later) =
                turns.split_at(turns[..turns.len().min(STRETCH + 1)].partition_point(|&turn| turn <= last));
            now.split(|turn| !is_wanted(turn)).for_each(|wanted| merged.extend_from_slice(wanted));
            waiting.extend(Run::of(later));
        }
        // A stable sort finds the ordered runs, and only merges them.
        merged.sort();
        visit(&merged)?;
    }
    Ok(())
}

/// Turns in order, behind the first of them. Blocks share no turn, so that alone orders runs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Run<'a>(Reverse<Turn>, &'a [Turn]);

impl<'a> Run<'a> {
    fn of(turns: &'a [Turn]) -> Option<Self> {
        Some(Run(Reverse(*turns.first()?), turns))
    }
}
