//! Looks one partition of a join's right input up in the index, and makes the output rows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::JoinType::{
    Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
};
use datafusion::common::{JoinSide, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr_common::datum::apply_cmp;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::TryStreamExt;
use itertools::Itertools;

use super::Spec;
use super::index::{Built, Coordinates, GreatestEnds};

/// A right row whose candidates have not all been tested.
struct Cursor {
    row: u32,
    positions: Range<u32>,
    /// How many to propose at its next turn. A row that needs only one match starts at 1, and doubles it.
    quota: usize,
}

/// One batch of the right input.
struct Probing {
    rows: RecordBatch,
    coordinates: Coordinates,
    cursors: VecDeque<Cursor>,
    is_matched: Vec<bool>,
    /// An outer join has given all that it will for the rows before this one.
    first_unsettled: u32,
}

/// Positions in the index, beside right rows.
#[derive(Default)]
struct Pairs {
    positions: Vec<u32>,
    right: Vec<u32>,
}

enum Stage {
    Reading,
    Probing(Box<Probing>),
    /// The left rows that are still to be looked at, once all partitions have probed.
    Closing(Range<usize>),
}

pub(super) struct Prober {
    spec: Arc<Spec>,
    built: Arc<Built>,
    /// Becomes a copy of its own when a left row that needs only one match is taken out.
    ends: Arc<GreatestEnds>,
    input: SendableRecordBatchStream,
    schema: SchemaRef,
    batch_size: usize,
    stage: Stage,
    metrics: BaselineMetrics,
}

impl Prober {
    pub fn new(
        spec: Arc<Spec>,
        built: Arc<Built>,
        input: SendableRecordBatchStream,
        schema: SchemaRef,
        batch_size: usize,
        metrics: BaselineMetrics,
    ) -> Prober {
        Prober { spec, ends: built.ends.clone(), built, input, schema, batch_size, stage: Stage::Reading, metrics }
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let output = match std::mem::replace(&mut self.stage, Stage::Reading) {
                Stage::Reading => {
                    self.stage = self.read().await?;
                    continue;
                }
                Stage::Probing(mut probing) => {
                    let _timer = self.metrics.elapsed_compute().clone();
                    let _timer = _timer.timer();
                    let output = self.probe(&mut probing)?;
                    if !probing.cursors.is_empty() {
                        self.stage = Stage::Probing(probing);
                    }
                    output
                }
                Stage::Closing(rows) if rows.is_empty() => return Ok(None),
                Stage::Closing(rows) => {
                    let middle = rows.end.min(rows.start + self.batch_size);
                    self.stage = Stage::Closing(middle..rows.end);
                    Some(self.left_rows(rows.start..middle)?)
                }
            };
            tokio::task::yield_now().await;
            if let Some(batch) = output.filter(|batch| batch.num_rows() > 0) {
                self.metrics.record_output(batch.num_rows());
                return Ok(Some(batch));
            }
        }
    }

    async fn read(&mut self) -> Result<Stage> {
        let needs_right =
            !self.built.by_hash.is_empty() || matches!(self.spec.join_type, Right | Full | RightAnti | RightMark);
        if needs_right && let Some(rows) = self.input.try_next().await? {
            return Ok(Stage::Probing(Box::new(self.start(rows)?)));
        }
        let is_last = self.built.unfinished_partitions.fetch_sub(1, AcqRel) == 1;
        let gives_left = matches!(self.spec.join_type, Left | Full | LeftSemi | LeftAnti | LeftMark);
        Ok(Stage::Closing(0..if is_last && gives_left { self.built.rows.num_rows() } else { 0 }))
    }

    fn needs_one_match(&self) -> bool {
        matches!(self.spec.join_type, RightSemi | RightAnti | RightMark)
    }

    fn start(&self, rows: RecordBatch) -> Result<Probing> {
        let coordinates = Coordinates::of(&rows, &self.spec, 1)?;
        let quota = if self.needs_one_match() { 1 } else { usize::MAX };
        // Right rows mostly come in order of time, and then one's search goes on where the last one's began.
        let (mut last, mut positions) = ((None, u64::MAX), 0..0);
        let cursor = |row: usize| {
            let (hash, least) = (coordinates.hashes[row], coordinates.least_end(row));
            if last.0 != Some(hash) || least < last.1 {
                positions = self.built.by_hash.get(&hash).cloned().unwrap_or_default();
            }
            last = (Some(hash), least);
            positions.start = self.ends.find(positions.clone(), least).unwrap_or(positions.end);
            let has_candidate =
                !positions.is_empty() && self.built.starts[positions.start as usize] <= coordinates.most_start(row);
            has_candidate.then(|| Cursor { row: row as u32, positions: positions.clone(), quota })
        };
        let mut cursors: VecDeque<_> =
            (0..rows.num_rows()).filter(|&row| coordinates.can_match[row]).filter_map(cursor).collect();
        // A left row is taken out only after its pairs are tested, and neighbouring right rows would all propose it first.
        if matches!(self.spec.join_type, LeftSemi | LeftAnti | LeftMark) {
            cursors.make_contiguous().sort_unstable_by_key(|cursor| cursor.row.reverse_bits());
        }
        Ok(Probing { is_matched: vec![false; rows.num_rows()], rows, coordinates, cursors, first_unsettled: 0 })
    }

    /// At most a batch of pairs that may match.
    fn propose(&self, probing: &mut Probing) -> Pairs {
        let mut pairs = Pairs::default();
        for _ in 0..probing.cursors.len() {
            let Some(mut cursor) = probing.cursors.pop_front() else { break };
            let row = cursor.row as usize;
            if self.needs_one_match() && probing.is_matched[row] {
                continue;
            }
            let (least, most) = (probing.coordinates.least_end(row), probing.coordinates.most_start(row));
            let room = cursor.quota.min(self.batch_size - pairs.right.len());
            let candidates = std::iter::from_fn(|| {
                let found = self.ends.find(cursor.positions.clone(), least);
                let position = found.filter(|&position| self.built.starts[position as usize] <= most);
                cursor.positions.start = position.map_or(cursor.positions.end, |position| position + 1);
                position
            });
            pairs.positions.extend(candidates.take(room));
            pairs.right.resize(pairs.positions.len(), cursor.row);
            if !cursor.positions.is_empty() {
                cursor.quota = cursor.quota.saturating_mul(2);
                // Pairs must come in the order of the right rows. Rows that need one match give no pairs.
                if self.needs_one_match() {
                    probing.cursors.push_back(cursor)
                } else {
                    probing.cursors.push_front(cursor)
                }
            }
            if pairs.right.len() == self.batch_size {
                break;
            }
        }
        pairs
    }

    fn left_of(&self, pairs: &Pairs) -> Vec<u32> {
        pairs.positions.iter().map(|&position| self.built.row_numbers[position as usize]).collect()
    }

    /// Keeps the pairs for which `test`, given their left and right rows, is true.
    fn retain(
        &self,
        pairs: &mut Pairs,
        test: impl FnOnce(&UInt32Array, &UInt32Array) -> Result<ColumnarValue>,
    ) -> Result<()> {
        if pairs.right.is_empty() {
            return Ok(());
        }
        let verdicts = test(&self.left_of(pairs).into(), &pairs.right.clone().into())?.into_array(pairs.right.len())?;
        let verdicts = datafusion::arrow::compute::cast(&verdicts, &datafusion::arrow::datatypes::DataType::Boolean)?;
        if verdicts.as_boolean().true_count() < pairs.right.len() {
            let passing = verdicts.as_boolean().iter().positions(|verdict| verdict == Some(true));
            (pairs.positions, pairs.right) = passing.map(|at| (pairs.positions[at], pairs.right[at])).unzip();
        }
        Ok(())
    }

    /// Tests the next pairs. Gives the output that they settle.
    fn probe(&mut self, probing: &mut Probing) -> Result<Option<RecordBatch>> {
        let mut pairs = self.propose(probing);
        let equality = if self.spec.nulls_match { Operator::IsNotDistinctFrom } else { Operator::Eq };
        for (left_key, right_key) in self.built.keys.iter().zip(&probing.coordinates.keys) {
            self.retain(&mut pairs, |left, right| {
                apply_cmp(equality, &take(left_key, left, None)?.into(), &take(right_key, right, None)?.into())
            })?;
        }
        if let Some(filter) = &self.spec.filter {
            self.retain(&mut pairs, |left, right| {
                let sides = [Some((&self.built.rows, left)), Some((&probing.rows, right))];
                filter.expression().evaluate(&gather(filter.schema(), filter.column_indices(), sides, None)?)
            })?;
        }
        let left = self.left_of(&pairs);
        pairs.right.iter().for_each(|&row| probing.is_matched[row as usize] = true);
        if matches!(self.spec.join_type, Left | Full | LeftSemi | LeftAnti | LeftMark) {
            left.iter().for_each(|&row| self.built.is_matched[row as usize].store(true, Relaxed));
        }
        let (left, right): (UInt32Array, _) = match self.spec.join_type {
            Inner | Left => (left.into(), pairs.right),
            Right | Full => with_unmatched_right(probing, left, pairs.right),
            LeftSemi | LeftAnti | LeftMark => {
                pairs.positions.iter().for_each(|&position| Arc::make_mut(&mut self.ends).remove(position));
                return Ok(None);
            }
            RightSemi | RightAnti | RightMark if !probing.cursors.is_empty() => return Ok(None),
            RightSemi | RightAnti | RightMark => {
                let (rows, marks) =
                    self.picked(0..probing.rows.num_rows(), |row| probing.is_matched[row], RightSemi, RightMark);
                return gather(&self.schema, &self.spec.output, [None, Some((&probing.rows, &rows))], Some(marks))
                    .map(Some);
            }
        };
        let right = right.into();
        gather(&self.schema, &self.spec.output, [Some((&self.built.rows, &left)), Some((&probing.rows, &right))], None)
            .map(Some)
    }

    /// The matched rows for a `semi` join, all for a `mark` join, and else the unmatched. Beside them, which are matched.
    fn picked(
        &self,
        rows: Range<usize>,
        is_matched: impl Fn(usize) -> bool,
        semi: datafusion::common::JoinType,
        mark: datafusion::common::JoinType,
    ) -> (UInt32Array, BooleanArray) {
        let is_picked = |row: &usize| self.spec.join_type == mark || is_matched(*row) == (self.spec.join_type == semi);
        let (rows, marks): (Vec<_>, Vec<_>) = rows.filter(is_picked).map(|row| (row as u32, is_matched(row))).unzip();
        (rows.into(), marks.into())
    }

    fn left_rows(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let (rows, marks) = self.picked(rows, |row| self.built.is_matched[row].load(Relaxed), LeftSemi, LeftMark);
        gather(&self.schema, &self.spec.output, [Some((&self.built.rows, &rows)), None], Some(marks))
    }
}

impl Coordinates {
    fn least_end(&self, row: usize) -> u64 {
        self.ends.as_ref().map_or(1, |ends| ends[row])
    }

    fn most_start(&self, row: usize) -> u64 {
        self.starts.as_ref().map_or(u64::MAX, |starts| starts[row])
    }
}

/// Puts in the right rows that can no longer match, each at its place in the order and beside a NULL.
fn with_unmatched_right(probing: &mut Probing, left: Vec<u32>, right: Vec<u32>) -> (UInt32Array, Vec<u32>) {
    let settled = probing.cursors.front().map_or(probing.rows.num_rows() as u32, |cursor| cursor.row);
    let unmatched = (probing.first_unsettled..settled).filter(|&row| !probing.is_matched[row as usize]);
    probing.first_unsettled = settled;
    let all = left.into_iter().map(Some).zip(right).merge_by(unmatched.map(|row| (None, row)), |a, b| a.1 <= b.1);
    let (left, right): (Vec<_>, _) = all.unzip();
    (left.into(), right)
}

/// A batch of `columns`, from the given rows of the left and the right input. A side that is `None` gives NULLs.
fn gather(
    schema: &SchemaRef,
    columns: &[ColumnIndex],
    sides: [Option<(&RecordBatch, &UInt32Array)>; 2],
    marks: Option<BooleanArray>,
) -> Result<RecordBatch> {
    let count = sides.iter().flatten().next().map_or(0, |(_, rows)| rows.len());
    let column = |(at, source): (usize, &ColumnIndex)| -> Result<ArrayRef> {
        Ok(match (source.side, sides, &marks) {
            (JoinSide::Left, [Some((batch, rows)), _], _) | (JoinSide::Right, [_, Some((batch, rows))], _)
                if batch.num_rows() > 0 =>
            {
                take(batch.column(source.index), rows, None)?
            }
            (JoinSide::None, _, Some(marks)) => Arc::new(marks.clone()),
            _ => new_null_array(schema.field(at).data_type(), count),
        })
    };
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.iter().enumerate().map(column).try_collect()?,
        &options,
    )?)
}
