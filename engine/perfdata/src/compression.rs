//! `perf record -z`. All the chunks of a file form one zstd frame that never ends, and a record
//! can straddle chunks, so they are expanded in one pass.

use std::io::Write;
use std::sync::Arc;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::bytes::Endian;
use crate::error::{Error, Flaw, FlawKind};
use crate::record::{Record, RecordKind, Records, is_unsteppable};
use crate::segment::Segment;
use crate::storage::{MEMORY_LIMIT, Spool};

/// Recordings of nearly empty copied stacks reach a few hundred.
const MAX_RATIO: usize = 4096;
/// Holds a record cut short and a zstd block, and stays in the cache.
const BUFFER_SIZE: usize = 256 << 10;

/// Kernel records are either all compressed or none, so the first sample decides.
pub(crate) fn is_compressed(segment: &Segment) -> bool {
    let mut kinds = segment.records(0..segment.len()).map(|record| record.kind);
    kinds.find(|kind| kind.is_compressed() || *kind == RecordKind::SAMPLE).is_some_and(RecordKind::is_compressed)
}

/// The same records, with each compressed chunk replaced by the records that end in it.
pub(crate) fn expand(segment: &Segment) -> Result<Segment, Error> {
    let spill = Error::spill(&segment.path);
    let mut expander = Expander {
        decoder: Decoder::new().map_err(&spill)?,
        pending: Vec::with_capacity(BUFFER_SIZE),
        spool: Spool::new(MEMORY_LIMIT).map_err(&spill)?,
        allowance: segment.len().saturating_mul(MAX_RATIO),
        endian: segment.endian,
    };
    let mut records = segment.records(0..segment.len());
    let mut damage = None;
    for record in records.by_ref() {
        if !record.kind.is_compressed() {
            expander.spool.write_all(&segment.bytes()[record.offset..][..record.size()]).map_err(&spill)?;
        } else if let Err(what) = expander.chunk(&record).map_err(&spill)? {
            damage = Some((segment.range.start + record.offset, what));
            break;
        }
    }
    let file = segment.path.display();
    let flaws = match damage {
        Some((at, what)) => vec![Flaw {
            kind: FlawKind::Damaged,
            message: format!(
                "{file} is damaged in the compressed record at byte {at} ({what}): all later records are left out; copy the file again or record a new one"
            ),
        }],
        None if !expander.pending.is_empty() && !segment.is_cut_short => vec![Flaw {
            kind: FlawKind::Truncated,
            message: format!(
                "{file} is truncated: its compressed data ends inside a record, which is left out; copy the file again if it was cut short"
            ),
        }],
        None => segment.flaws(records.offset()),
    };
    let storage = Arc::new(expander.spool.finish().map_err(&spill)?);
    Ok(Segment { range: 0..storage.len(), storage, flaws, ..segment.clone() })
}

struct Expander {
    decoder: Decoder<'static>,
    /// Output that is not yet a whole record.
    pending: Vec<u8>,
    spool: Spool,
    allowance: usize,
    endian: Endian,
}

impl Expander {
    /// The outer error is ours, in keeping the output. The inner one is damage in the input.
    fn chunk(&mut self, record: &Record) -> std::io::Result<Result<(), String>> {
        let Some(payload) = payload(record) else {
            return Ok(Err("its data is longer than the record".into()));
        };
        let mut input = InBuffer::around(payload);
        loop {
            let carried = self.pending.len();
            let outcome = self.decoder.run(&mut input, &mut OutBuffer::around_pos(&mut self.pending, carried));
            let is_full = self.pending.len() == self.pending.capacity();
            let mut records = Records::new(&self.pending, 0..self.pending.len(), self.endian);
            records.by_ref().for_each(drop);
            let whole = records.offset();
            let Some(allowance) = self.allowance.checked_sub(whole) else {
                return Ok(Err(format!("it expands more than {MAX_RATIO} times")));
            };
            self.allowance = allowance;
            self.spool.write_all(&self.pending[..whole])?;
            self.pending.drain(..whole);
            if let Err(cause) = outcome {
                return Ok(Err(format!("zstd: {cause}")));
            }
            if is_unsteppable(&self.pending, 0, self.endian) || is_full && whole == 0 {
                return Ok(Err("it holds a record of impossible size".into()));
            }
            if input.pos() == payload.len() && !is_full {
                return Ok(Ok(()));
            }
        }
    }
}

fn payload<'a>(record: &Record<'a>) -> Option<&'a [u8]> {
    let mut reader = record.reader();
    if record.kind == RecordKind::COMPRESSED {
        return Some(record.body);
    }
    let size = reader.u64()?;
    reader.items(size, 1)
}
