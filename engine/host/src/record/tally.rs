//! Counts and facts that are gathered from the records as they are written, for the header and the summary.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perfql_perfdata::attr::field;
use perfql_perfdata::body::{Comm, Mmap, Task, lost_count};
use perfql_perfdata::features::{BuildId, SampleTime};
use perfql_perfdata::{Attr, Endian, Mode, RecordKind, Records};

use super::build_id;
use super::synthesize::KERNEL_NAME;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    BuildId(Vec<u8>),
    Inode(u64),
}

#[derive(Debug)]
pub(super) struct Tally {
    /// The offset of the time in a sample's body, which is the same for every event of a recording.
    time_offset: usize,
    /// The sample count, without the events that `--off-cpu` and `--syscalls` add, whose ids are in `bookkeeping`.
    pub samples: u64,
    bookkeeping: BTreeSet<u64>,
    pub sample_time: SampleTime,
    /// The sum of the LOST records, which the kernel writes only once a full buffer has room again.
    pub lost_records: u64,
    /// Samples that the hardware dropped.
    pub lost_samples: u64,
    pub throttles: u64,
    /// The pids seen in FORK and COMM records. Some may have exited.
    pub processes: BTreeSet<i32>,
    binaries: BTreeMap<PathBuf, (Mode, BTreeSet<Identity>)>,
}

impl Tally {
    pub fn new(attr: &Attr, bookkeeping: BTreeSet<u64>) -> Tally {
        Tally {
            time_offset: 8 * (attr.sample_type & (field::IDENTIFIER | field::IP | field::TID)).count_ones() as usize,
            samples: 0,
            bookkeeping,
            sample_time: SampleTime::default(),
            lost_records: 0,
            lost_samples: 0,
            throttles: 0,
            processes: BTreeSet::new(),
            binaries: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, records: &[u8]) {
        for record in Records::new(records, 0..records.len(), Endian::NATIVE) {
            match record.kind {
                RecordKind::SAMPLE => {
                    let time = Endian::NATIVE.u64(record.body, self.time_offset).unwrap_or(0);
                    let first = if self.sample_time.last == 0 { time } else { time.min(self.sample_time.first) };
                    self.sample_time = SampleTime { first, last: time.max(self.sample_time.last) };
                    self.samples +=
                        u64::from(!Endian::NATIVE.u64(record.body, 0).is_some_and(|id| self.bookkeeping.contains(&id)));
                }
                RecordKind::LOST => self.lost_records += lost_count(&record).unwrap_or(0),
                RecordKind::LOST_SAMPLES => self.lost_samples += lost_count(&record).unwrap_or(0),
                RecordKind::COMM => self.processes.extend(Comm::read(&record).map(|comm| comm.pid)),
                RecordKind::FORK => self.processes.extend(Task::read(&record).map(|task| task.pid)),
                RecordKind::THROTTLE => self.throttles += 1,
                RecordKind::MMAP2 => _ = Mmap::read(&record).and_then(|map| self.add_binary(record.mode(), &map)),
                _ => {}
            }
        }
    }

    /// The records, without the samples that `keeps` rejects. `keeps` gets a sample's time and first word (its id).
    pub fn keeping_samples(&self, records: &[u8], keeps: impl Fn(u64, u64) -> bool) -> Vec<u8> {
        let kept = Records::new(records, 0..records.len(), Endian::NATIVE).filter(|record| {
            let word = |offset| Endian::NATIVE.u64(record.body, offset).unwrap_or(0);
            record.kind != RecordKind::SAMPLE || keeps(word(self.time_offset), word(0))
        });
        Vec::from_iter(kept.map(|record| &records[record.offset..][..record.size()])).concat()
    }

    fn add_binary(&mut self, mode: Mode, map: &Mmap) -> Option<()> {
        let identity = map.build_id.map(|id| Identity::BuildId(id.into())).or(map.inode.map(Identity::Inode));
        let identity = identity.filter(|_| map.is_executable())?;
        let path = if map.path.starts_with(KERNEL_NAME.as_bytes()) { KERNEL_NAME.as_bytes() } else { map.path };
        let (_, identities) = self.binaries.entry(OsStr::from_bytes(path).into()).or_insert((mode, BTreeSet::new()));
        identities.insert(identity);
        Some(())
    }

    /// One build id for each path. A path that held several binaries is left out: its MMAP2 records tell them apart.
    pub fn build_ids(&self) -> Vec<BuildId> {
        let id_of = |path: &Path, identity: &Identity| match identity {
            Identity::BuildId(id) => Some(id.clone()),
            Identity::Inode(inode) => (path.metadata().ok()?.ino() == *inode).then(|| build_id::of_file(path))?,
        };
        let entries = self.binaries.iter().filter_map(|(path, (mode, identities))| {
            let mut ids: BTreeSet<_> = identities.iter().map(|identity| id_of(path, identity)).collect();
            let id = ids.pop_first()?.filter(|_| ids.is_empty())?;
            Some(BuildId { mode: *mode, pid: -1, id, path: path.clone() })
        });
        entries.collect()
    }
}
