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
    let mut waiting: BinaryHeap<_> = blocks.iter().filter_map(|block| Run::of(&block.turns)).collect();
    let mut earliest = waiting.pop();
    while let Some(Run(_, turns)) = earliest {
        let length = match waiting.peek() {
            Some(Run(Reverse(next), _)) => turns.iter().take_while(|&turn| turn < next).count(),
            None => turns.len(),
        };
        visit(&turns[..length])?;
        earliest = match Run::of(&turns[length..]) {
            Some(rest) => waiting.peek_mut().map(|mut next| std::mem::replace(&mut *next, rest)),
            None => waiting.pop(),
        };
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
