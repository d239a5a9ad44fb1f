//! The frames of all stacks, gathered from rows that come in no particular order.

use std::ops::Range;

use datafusion::arrow::array::RecordBatch;
use rustc_hash::FxHashMap;

use super::integers;

/// There are millions of frames, so each is cut down to two small numbers as its batch arrives.
#[derive(Default)]
pub(super) struct Arrivals {
    /// Each frame's depth, and the number of its location.
    frames: Vec<(u32, u32)>,
    /// A stack's id, and some of its frames. Only a stack that spans batches has more than one.
    pieces: Vec<(i64, Range<u32>)>,
}

pub(super) struct Stacks {
    /// The numbers of locations, each stack in the order that it is drawn.
    pub frames: Vec<u32>,
    pub by_id: FxHashMap<i64, Range<u32>>,
}

impl Arrivals {
    /// The columns of `batch` are stack_id, location_id and depth.
    pub fn add(&mut self, batch: &RecordBatch, locations: &FxHashMap<i64, u32>) {
        let mut end = self.frames.len() as u32;
        for piece in integers(batch, 0).chunk_by(i64::eq) {
            self.pieces.push((piece[0], end..end + piece.len() as u32));
            end += piece.len() as u32;
        }
        let frames = integers(batch, 2).iter().zip(integers(batch, 1));
        self.frames.extend(frames.map(|(&depth, location)| (depth as u32, locations[location])));
    }

    pub fn into_stacks(mut self, starts_at_caller: bool) -> Stacks {
        let mut stacks = Stacks { frames: Vec::with_capacity(self.frames.len()), by_id: FxHashMap::default() };
        let mut stack = Vec::new();
        self.pieces.sort_unstable_by_key(|(id, _)| *id);
        for pieces in self.pieces.chunk_by(|a, b| a.0 == b.0) {
            for (_, piece) in pieces {
                stack.extend_from_slice(&self.frames[piece.start as usize..piece.end as usize]);
            }
            stack.sort_unstable_by_key(|(depth, _)| *depth);
            if starts_at_caller {
                stack.reverse();
            }
            let start = stacks.frames.len() as u32;
            stacks.frames.extend(stack.drain(..).map(|(_, location)| location));
            stacks.by_id.insert(pieces[0].0, start..stacks.frames.len() as u32);
        }
        stacks
    }
}
