//! The left input of a join, in memory and indexed.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use futures::TryStreamExt;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Spec;
use crate::concat;

const INDEX_BYTES_PER_ROW: usize = 64;

/// What the index compares of each row of one input.
pub(super) struct Coordinates {
    pub keys: Vec<ArrayRef>,
    pub hashes: Vec<u64>,
    /// `None` if that bound is of no use.
    pub starts: Option<Vec<u64>>,
    pub ends: Option<Vec<u64>>,
    /// False if a NULL rules out any match.
    pub can_match: Vec<bool>,
}

impl Coordinates {
    /// `side` is 0 for the left input.
    pub fn of(rows: &RecordBatch, spec: &Spec, side: usize) -> Result<Coordinates> {
        let keys = evaluate_expressions_to_arrays(&spec.keys[side], rows)?;
        let (mut hashes, mut can_match) = (vec![0; rows.num_rows()], vec![true; rows.num_rows()]);
        create_hashes(&keys, &RandomState::default(), &mut hashes)?;
        for nulls in keys.iter().filter(|_| !spec.nulls_match).filter_map(Array::logical_nulls) {
            can_match.iter_mut().zip(&nulls).for_each(|(can_match, is_valid)| *can_match &= is_valid);
        }
        let [starts, ends] =
            [&spec.bounds.start, &spec.bounds.end].map(|bound| bound.as_ref()?[side].ordinals(rows, &mut can_match));
        Ok(Coordinates { keys, hashes, starts, ends, can_match })
    }
}

pub(super) struct Built {
    pub rows: RecordBatch,
    pub keys: Vec<ArrayRef>,
    /// The positions of the rows with each hash of the keys. Within those, starts rise.
    pub by_hash: FxHashMap<u64, Range<u32>>,
    /// These three are by position.
    pub row_numbers: Vec<u32>,
    pub starts: Vec<u64>,
    pub ends: Arc<GreatestEnds>,
    /// By row, for the joins that give left rows at the end.
    pub is_matched: Vec<AtomicBool>,
    pub unfinished_partitions: AtomicUsize,
    _reservation: MemoryReservation,
}

impl Built {
    pub async fn read(
        mut input: SendableRecordBatchStream,
        spec: Arc<Spec>,
        partitions: usize,
        context: Arc<TaskContext>,
    ) -> Result<Built> {
        let reservation = MemoryConsumer::new("RangeJoinExec").register(context.memory_pool());
        let (mut batches, mut counter) = (Vec::new(), RecordBatchMemoryCounter::new());
        while let Some(batch) = input.try_next().await? {
            reservation.try_grow(counter.count_batch(&batch) + INDEX_BYTES_PER_ROW * batch.num_rows())?;
            batches.push(batch);
        }
        let (schema, is_large) = (input.schema(), batches.len() > 1);
        let build = move || Built::new(concat::batches(schema, batches)?, &spec, partitions, reservation);
        if !is_large {
            return build();
        }
        SpawnedTask::spawn_blocking(build).await.map_err(|fault| DataFusionError::ExecutionJoin(fault.into()))?
    }

    fn new(rows: RecordBatch, spec: &Spec, partitions: usize, reservation: MemoryReservation) -> Result<Built> {
        let Ok(count) = u32::try_from(rows.num_rows()) else {
            return exec_err!("a join holds at most {} rows of its smaller side; filter or group them first", u32::MAX);
        };
        let Coordinates { keys, hashes, starts, ends, can_match } = Coordinates::of(&rows, spec, 0)?;
        let entry = |row: u32| (hashes[row as usize], starts.as_ref().map_or(0, |starts| starts[row as usize]), row);
        let mut entries = Vec::from_iter((0..count).filter(|&row| can_match[row as usize]).map(entry));
        entries.par_sort_unstable();
        let (mut by_hash, mut position) = (FxHashMap::default(), 0);
        for equal in entries.chunk_by(|a, b| a.0 == b.0) {
            by_hash.insert(equal[0].0, position..position + equal.len() as u32);
            position += equal.len() as u32;
        }
        let (starts, row_numbers): (_, Vec<u32>) = entries.into_iter().map(|(_, start, row)| (start, row)).unzip();
        let ends = row_numbers.iter().map(|&row| ends.as_ref().map_or(u64::MAX, |ends| ends[row as usize])).collect();
        Ok(Built {
            rows,
            keys,
            by_hash,
            row_numbers,
            starts,
            ends: Arc::new(GreatestEnds::new(ends)),
            is_matched: (0..count).map(|_| AtomicBool::new(false)).collect(),
            unfinished_partitions: partitions.into(),
            _reservation: reservation,
        })
    }
}

/// The ends by position, and above them levels that each hold the greatest of every [`FAN_OUT`] below.
#[derive(Clone)]
pub(super) struct GreatestEnds(Vec<Vec<u64>>);

const FAN_OUT: usize = 8;

fn greatest(ends: &[u64]) -> u64 {
    ends.iter().copied().max().unwrap_or(0)
}

impl GreatestEnds {
    fn new(ends: Vec<u64>) -> Self {
        let above = |level: &Vec<u64>| (level.len() > FAN_OUT).then(|| level.chunks(FAN_OUT).map(greatest).collect());
        GreatestEnds(std::iter::successors(Some(ends), above).collect())
    }

    /// The first of `positions` whose end is at least `least`.
    #[inline]
    pub fn find(&self, positions: Range<u32>, least: u64) -> Option<u32> {
        let (mut level, mut at) = (0, positions.start as usize);
        loop {
            if at * FAN_OUT.pow(level as u32) >= positions.end as usize {
                return None;
            }
            if self.0[level][at] < least {
                at += 1;
                if at.is_multiple_of(FAN_OUT) && level + 1 < self.0.len() {
                    (level, at) = (level + 1, at / FAN_OUT);
                }
            } else if level > 0 {
                (level, at) = (level - 1, at * FAN_OUT);
            } else {
                return Some(at as u32);
            }
        }
    }

    /// Hides a position from [`GreatestEnds::find`], whose `least` is never 0.
    pub fn remove(&mut self, position: u32) {
        let (mut at, mut value) = (position as usize, 0);
        for level in &mut self.0 {
            level[at] = value;
            at /= FAN_OUT;
            value = greatest(&level[at * FAN_OUT..level.len().min((at + 1) * FAN_OUT)]);
        }
    }
}
