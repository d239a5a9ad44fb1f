//! Drops the rows that a task has already delivered when it is retried on another worker.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Result, exec_err};
use uuid::Uuid;

/// A row count, and the sum of the rows' hashes.
#[derive(Clone, Copy, Default, PartialEq)]
struct Tally(usize, u64);

impl Tally {
    fn add(&mut self, hashes: &[u64]) {
        *self = Tally(self.0 + hashes.len(), hashes.iter().fold(self.1, |sum, hash| sum.wrapping_add(*hash)));
    }
}

/// A task's input is fixed, so a retry should repeat the same rows. Hashes verify that, because workers may have
/// different binaries and a file may have been replaced.
#[derive(Default)]
pub(super) struct Replay {
    passed_on: Tally,
    of_this_attempt: Tally,
}

impl Replay {
    pub fn start_over(&mut self) {
        self.of_this_attempt = Tally::default();
    }

    /// The rows of `batch` that no earlier attempt has given.
    pub fn new_rows(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut hashes = vec![0; batch.num_rows()];
        if create_hashes(batch.columns(), &RandomState::default(), &mut hashes).is_err() {
            // Rows that cannot be hashed get a random hash, so that they never match.
            hashes.fill(Uuid::new_v4().as_u64_pair().0);
        }
        let (repeated, new) = hashes.split_at(hashes.len().min(self.passed_on.0 - self.of_this_attempt.0));
        self.of_this_attempt.add(repeated);
        if self.of_this_attempt.0 == self.passed_on.0 {
            self.check_caught_up()?;
        }
        [&mut self.passed_on, &mut self.of_this_attempt].into_iter().for_each(|tally| tally.add(new));
        Ok(batch.slice(repeated.len(), new.len()))
    }

    pub fn check_caught_up(&self) -> Result<()> {
        if self.of_this_attempt == self.passed_on {
            return Ok(());
        }
        exec_err!(
            "a worker was lost after it had sent rows, and the next gave other rows in their place; run the query again"
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::Int64Array;

    use super::*;

    fn rows(values: &[i64]) -> RecordBatch {
        RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(values.to_vec())) as _)]).unwrap()
    }

    fn after(values: &[i64]) -> Replay {
        let mut replay = Replay::default();
        assert_eq!(replay.new_rows(rows(values)).unwrap(), rows(values));
        replay.start_over();
        replay
    }

    #[test]
    fn rows_are_given_once_however_the_batches_fall() {
        let mut replay = after(&[1, 2, 3]);
        assert_eq!(replay.new_rows(rows(&[1])).unwrap(), rows(&[]));
        replay.start_over();
        assert_eq!(replay.new_rows(rows(&[2, 1])).unwrap(), rows(&[]));
        assert_eq!(replay.new_rows(rows(&[3, 4])).unwrap(), rows(&[4]));
        assert_eq!(replay.new_rows(rows(&[5])).unwrap(), rows(&[5]));
        replay.check_caught_up().unwrap();
    }

    #[test]
    fn other_rows_or_fewer_are_an_error() {
        assert!(after(&[1, 2]).new_rows(rows(&[1, 3, 2])).is_err());
        let mut replay = after(&[1, 2]);
        replay.new_rows(rows(&[1])).unwrap();
        assert!(replay.check_caught_up().is_err());
    }
}
