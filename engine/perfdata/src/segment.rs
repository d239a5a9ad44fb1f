//! A run of uncompressed records.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::bytes::Endian;
use crate::error::{Flaw, FlawKind};
use crate::record::{Record, Records, is_unsteppable};
use crate::storage::Storage;

/// The records of one file of a recording. Offsets count from its first record.
#[derive(Clone, Debug)]
pub struct Segment {
    pub(crate) path: PathBuf,
    pub(crate) storage: Arc<Storage>,
    pub(crate) range: Range<usize>,
    pub(crate) endian: Endian,
    /// Set where the header has already told that the data ends early.
    pub(crate) is_cut_short: bool,
    pub(crate) flaws: Vec<Flaw>,
}

impl Segment {
    pub fn path(&self) -> &Path {
        &self.path
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.range.clone()]
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The records that start inside `starts`.
    #[inline]
    pub fn records(&self, starts: Range<usize>) -> Records<'_> {
        Records::new(self.bytes(), starts, self.endian)
    }

    #[inline]
    pub fn record_at(&self, offset: usize) -> Option<Record<'_>> {
        Record::at(self.bytes(), offset, self.endian)
    }

    /// What was left out, given where a walk over all the records stopped.
    pub fn flaws(&self, stop: usize) -> Vec<Flaw> {
        let mut flaws = self.flaws.clone();
        let (left, at, file) = (self.len() - stop, self.range.start + stop, self.path.display());
        let is_damaged = is_unsteppable(self.bytes(), stop, self.endian);
        if left == 0 || self.is_cut_short && (!is_damaged || self.bytes()[stop..].starts_with(&[0; 8])) {
            return flaws;
        }
        flaws.push(if is_damaged {
            Flaw {
                kind: FlawKind::Damaged,
                message: format!(
                    "{file} is damaged at byte {at}, where a record has an impossible size: the {left} bytes from there on are left out; copy the file again or record a new one"
                ),
            }
        } else {
            Flaw {
                kind: FlawKind::Truncated,
                message: format!(
                    "{file} is truncated or ends in other data: the last {left} bytes, from byte {at}, are not a whole record and are left out; copy the file again if it was cut short"
                ),
            }
        });
        flaws
    }
}
