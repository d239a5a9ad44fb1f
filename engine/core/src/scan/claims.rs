//! Work stealing: lets a partition that finishes early take work that another has not started.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const NOBODY: usize = usize::MAX;

/// Which partition owns each block of a profile, or each profile of a fleet.
///
/// A claim is permanent, because DataFusion may run one partition again on its own and must get the same rows.
#[derive(Default)]
pub(super) struct Claims(OnceLock<Box<[AtomicUsize]>>);

impl Claims {
    /// Claims item `number` of `count` if it is free. Returns whether `partition` owns it.
    pub fn take(&self, number: usize, count: usize, partition: usize) -> bool {
        let owners = self.0.get_or_init(|| (0..count).map(|_| AtomicUsize::new(NOBODY)).collect());
        owners[number]
            .compare_exchange(NOBODY, partition, Relaxed, Relaxed)
            .err()
            .is_none_or(|owner| owner == partition)
    }
}
