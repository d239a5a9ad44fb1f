//! The records of `perf stat record`.

use crate::header::preamble::read_cpu_map;
use crate::record::{Record, RecordKind};

/// A counter's totals so far. Its CPU and thread are positions in the maps that came before.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub id: u64,
    pub cpu_position: u32,
    pub thread_position: u32,
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
}

pub enum StatRecord {
    Cpus(Vec<u32>),
    /// -1 stands for any.
    Threads(Vec<i64>),
    Count(Count),
    /// Ends the counts of one reading. Holds the nanoseconds since the start.
    Round(u64),
}

impl StatRecord {
    /// `None` for a record of another kind, and for one that is too short.
    pub fn read(record: &Record) -> Option<StatRecord> {
        let mut reader = record.reader();
        Some(match record.kind {
            RecordKind::CPU_MAP => StatRecord::Cpus(read_cpu_map(reader)?),
            RecordKind::THREAD_MAP => {
                let count = reader.u64()?;
                let tid = |_| reader.words(3)?.get(0).map(|tid| i64::from(tid as i32));
                StatRecord::Threads((0..count).map(tid).collect::<Option<_>>()?)
            }
            RecordKind::STAT => StatRecord::Count(Count {
                id: reader.u64()?,
                cpu_position: reader.u32()?,
                thread_position: reader.u32()?,
                value: reader.u64()?,
                enabled: reader.u64()?,
                running: reader.u64()?,
            }),
            RecordKind::STAT_ROUND => StatRecord::Round(reader.words(2)?.get(1)?),
            _ => return None,
        })
    }
}
