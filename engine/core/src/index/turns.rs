//! The records that parallelism follows from, as the walk finds them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Block, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TurnKind {
    In,
    Out,
    Exit,
    /// One that may find its lane idle, since no sample of the same thread and CPU comes just before it.
    Sample,
}

/// Small, because there can be millions. They sort in event order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub time: u64,
    seq_and_kind: u64,
}

impl Turn {
    #[inline]
    pub(super) fn new(moment: Moment, kind: TurnKind) -> Turn {
        Turn { time: moment.time(), seq_and_kind: moment.seq() << 2 | kind as u64 }
    }

    #[inline]
    pub fn seq(self) -> u64 {
        self.seq_and_kind >> 2
    }

    #[inline]
    pub fn kind(self) -> TurnKind {
        [TurnKind::In, TurnKind::Out, TurnKind::Exit, TurnKind::Sample][self.seq_and_kind as usize % 4]
    }
}

/// Visits the turns of all blocks in event order, a stretch from one block at a time.
pub(crate) fn merge_turns<E>(blocks: &[Block], mut visit: impl FnMut(&[Turn]) -> Result<(), E>) -> Result<(), E> {
    // Blocks share no turn, so slices order by their first.
    let runs = blocks.iter().map(|block| &*block.turns).filter(|turns| !turns.is_empty());
    let mut runs: BinaryHeap<_> = runs.map(Reverse).collect();
    while let Some(Reverse(run)) = runs.pop() {
        let length = match runs.peek() {
            Some(Reverse(next)) => run.iter().take_while(|&&turn| turn < next[0]).count(),
            None => run.len(),
        };
        visit(&run[..length])?;
        if length < run.len() {
            runs.push(Reverse(&run[length..]));
        }
    }
    Ok(())
}
