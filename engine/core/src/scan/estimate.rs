//! Row count estimates, which let a hash join build on its smaller side.
//!
//! Estimates use file sizes alone, so planning reads no records and a plan does not depend on which profiles happen to
//! be indexed. Only the relative order of the tables matters.

use std::sync::Arc;

use crate::profile::ProfileHandle;

/// At most this many files of a fleet are measured, and the rest extrapolated.
const MEASURED_FILES: usize = 8;

/// How a table's row count grows with a profile's size.
#[derive(Clone, Copy)]
pub(crate) enum Rows {
    /// A constant number of rows.
    Fixed(u64),
    /// One row per this many bytes of the file.
    OnePer(u64),
}

impl Rows {
    /// One row per record, assuming that all are samples without stacks.
    pub const OF_RECORDS: Rows = Rows::OnePer(64);
    /// For tables of threads, mappings and the like.
    pub const OF_INDEX: Rows = Rows::OnePer(16 << 10);

    pub(super) fn estimate(self, profiles: &[Arc<ProfileHandle>]) -> usize {
        let measured = profiles.iter().step_by(profiles.len().div_ceil(MEASURED_FILES).max(1));
        let count = measured.len().max(1);
        let rows = measured.map(|profile| match self {
            Rows::Fixed(rows) => rows,
            Rows::OnePer(bytes) => 1 + profile.bytes() / bytes,
        });
        (rows.sum::<u64>() as usize / count).saturating_mul(profiles.len())
    }
}
