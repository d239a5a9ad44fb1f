//! Row estimates, by which a hash join builds on its smaller side.
//!
//! They come from the sizes of the files alone, so planning reads no records and a plan does not depend on which
//! profiles happen to be indexed. Only their order among tables matters.

use std::sync::Arc;

use crate::profile::ProfileHandle;

/// Of a fleet, only so many files are measured.
const MEASURED_FILES: usize = 8;

/// How a table grows with a profile.
#[derive(Clone, Copy)]
pub(crate) enum Rows {
    /// So many, whatever the size.
    Fixed(u64),
    /// One for so many bytes of the file.
    OnePer(u64),
}

impl Rows {
    /// As many as there are records, if all are samples without stacks.
    pub const OF_RECORDS: Rows = Rows::OnePer(64);
    /// Threads, mappings and the like.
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
