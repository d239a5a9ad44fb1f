//! The frames of all stacks. A frame is a number for its *kind*, which is whatever the reader tells
//! apart, and stacks of the same kinds are kept once.

use std::ops::Range;

use anyhow::Result;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use rustc_hash::FxHashMap;

use crate::inquiry::Inquiry;
use crate::query::MaxStack;
use crate::values::integers;

#[derive(Clone, Copy)]
pub(crate) struct Location {
    /// `None` if a filter leaves it out.
    pub kind: Option<u32>,
    pub is_inlined: bool,
}

/// How the locations of a stack become its frames.
pub(crate) struct Reading {
    pub locations: FxHashMap<i64, Location>,
    pub max_stack: Option<MaxStack>,
    pub starts_at_caller: bool,
}

#[derive(Default)]
pub(crate) struct Stacks {
    /// The kinds of the frames, each stack in the order that was asked for.
    pub frames: Vec<u32>,
    pub by_id: FxHashMap<i64, Range<u32>>,
    starts: FxHashMap<Box<[u32]>, u32>,
}

impl Reading {
    /// Of whole stacks, innermost first. The first column of `locations` is their ids.
    pub fn of_kinds(locations: &RecordBatch, kinds: impl Iterator<Item = u32>) -> Reading {
        let described = kinds.map(|kind| Location { kind: Some(kind), is_inlined: false });
        Reading {
            locations: integers(locations, 0).iter().copied().zip(described).collect(),
            max_stack: None,
            starts_at_caller: false,
        }
    }

    /// `table` is `_stack_locations`, for one profile.
    pub async fn fetch(self, inquiry: &Inquiry, table: &str, with_inlined: bool) -> Result<Stacks> {
        let sql = format!("SELECT stack_id, {} FROM {table}", if with_inlined { "frames" } else { "calls" });
        let add = move |stacks: &mut Stacks, batch: RecordBatch| {
            stacks.add(&batch, &self);
            Ok(())
        };
        Ok(Stacks { starts: FxHashMap::default(), ..inquiry.fold(&sql, Stacks::default(), add).await?.1 })
    }

    fn frames(&self, ids: &[i64], frames: &mut Vec<u32>) {
        let locations = ids.iter().map(|id| self.locations[id]);
        let calls = self.max_stack.map_or(0, |_| locations.clone().filter(|it| !it.is_inlined).count() as u32);
        let mut call_depth = 0;
        frames.clear();
        for Location { kind, is_inlined } in locations {
            frames.extend(kind.filter(|_| self.max_stack.is_none_or(|most| most.keeps(call_depth, calls))));
            call_depth += u32::from(!is_inlined);
        }
        if self.starts_at_caller {
            frames.reverse();
        }
    }
}

impl Stacks {
    /// Empty for a NULL id.
    pub fn of(&self, id: Option<i64>) -> &[u32] {
        id.and_then(|id| self.by_id.get(&id))
            .map_or(&[], |range| &self.frames[range.start as usize..range.end as usize])
    }

    /// The columns of `batch` are a stack's id, and the ids of its locations.
    fn add(&mut self, batch: &RecordBatch, reading: &Reading) {
        let lists = batch.column(1).as_list::<i32>();
        let (locations, mut stack) = (lists.values().as_primitive::<Int64Type>().values(), Vec::new());
        for (&id, ends) in integers(batch, 0).iter().zip(lists.offsets().windows(2)) {
            reading.frames(&locations[ends[0] as usize..ends[1] as usize], &mut stack);
            if stack.is_empty() {
                continue;
            }
            let start = self.starts.get(stack.as_slice()).copied().unwrap_or_else(|| {
                let start = self.frames.len() as u32;
                self.starts.insert(stack.as_slice().into(), start);
                self.frames.extend_from_slice(&stack);
                start
            });
            self.by_id.insert(id, start..start + stack.len() as u32);
        }
    }
}
