//! Lets a partition that is done early take over work that another has not begun.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const NOBODY: usize = usize::MAX;

/// Which partition has each block of a profile, or each profile of a fleet.
///
/// A claim is for good. DataFusion may run one partition again without the others, and must then get the same rows.
#[derive(Default)]
pub(super) struct Claims(OnceLock<Box<[AtomicUsize]>>);

impl Claims {
    /// Whether `partition` has, or now gets, the thing with that `number` of `count`.
    pub fn take(&self, number: usize, count: usize, partition: usize) -> bool {
        let owners = self.0.get_or_init(|| (0..count).map(|_| AtomicUsize::new(NOBODY)).collect());
        owners[number]
            .compare_exchange(NOBODY, partition, Relaxed, Relaxed)
            .err()
            .is_none_or(|owner| owner == partition)
    }
}
