//! `perf record -z`. All the chunks of a file form one zstd frame that never ends, and a record
//! can straddle chunks, so they are expanded in one pass.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::bytes::Endian;
use crate::error::{Error, Flaw, FlawKind};
use crate::record::{Record, RecordKind, Records, is_unsteppable};
use crate::segment::Segment;
use crate::storage::Spool;

/// Recordings of nearly empty copied stacks reach a few hundred.
const MAX_RATIO: usize = 4096;
/// Holds a record cut short and a zstd block, and stays in the cache.
const BUFFER_SIZE: usize = 256 << 10;
const BUFFERS_UNDER_WAY: usize = 32;
/// Compressed bytes. Less is decoded in about the time that a thread takes to start.
const WORTH_A_THREAD: usize = 256 << 10;

/// Kernel records are either all compressed or none, so the first sample decides.
pub(crate) fn is_compressed(segment: &Segment) -> bool {
    let mut kinds = segment.records(0..segment.len()).map(|record| record.kind);
    kinds.find(|kind| kind.is_compressed() || *kind == RecordKind::SAMPLE).is_some_and(RecordKind::is_compressed)
}

/// The same records, with each compressed chunk replaced by the records that end in it.
pub(crate) fn expand(segment: &Segment) -> Result<Segment, Error> {
    let spill = Error::spill(&segment.path);
    let mut spool = Spool::new().map_err(&spill)?;
    let flaws = match segment.len() < WORTH_A_THREAD {
        true => decode(segment, |bytes| spool.write_all(&bytes)),
        false => decode_beside(segment, &mut spool),
    };
    let (flaws, storage) = flaws.and_then(|flaws| Ok((flaws, Arc::new(spool.finish()?)))).map_err(&spill)?;
    Ok(Segment { range: 0..storage.len(), storage, flaws, ..segment.clone() })
}

/// Writing to fresh memory takes half as long as decoding, so another thread decodes.
fn decode_beside(segment: &Segment, spool: &mut Spool) -> io::Result<Vec<Flaw>> {
    let (output, outputs) = mpsc::sync_channel::<Vec<u8>>(BUFFERS_UNDER_WAY);
    thread::scope(|scope| {
        let send = move |bytes| output.send(bytes).map_err(io::Error::other);
        let decoding = thread::Builder::new().spawn_scoped(scope, || decode(segment, send))?;
        outputs.into_iter().try_for_each(|bytes| spool.write_all(&bytes))?;
        decoding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Gives `store` whole records. It fails only if `store` does.
fn decode(segment: &Segment, mut store: impl FnMut(Vec<u8>) -> io::Result<()>) -> io::Result<Vec<Flaw>> {
    let mut failure = None;
    let expander = Expander {
        decoder: Decoder::new()?,
        pending: Vec::with_capacity(BUFFER_SIZE),
        send: &mut |records| store(records).map_err(|error| failure.insert(error).to_string()),
        allowance: segment.len().saturating_mul(MAX_RATIO),
        endian: segment.endian,
    };
    let flaws = expander.run(segment);
    failure.map_or(Ok(flaws), Err)
}

struct Expander<'a> {
    decoder: Decoder<'static>,
    /// Output that is not yet a whole record.
    pending: Vec<u8>,
    send: &'a mut dyn FnMut(Vec<u8>) -> Result<(), String>,
    allowance: usize,
    endian: Endian,
}

impl Expander<'_> {
    fn run(mut self, segment: &Segment) -> Vec<Flaw> {
        let mut records = segment.records(0..segment.len());
        let damage = records.by_ref().find_map(|record| {
            let outcome = match record.kind.is_compressed() {
                true => self.chunk(&record),
                false => (self.send)(segment.bytes()[record.offset..][..record.size()].to_vec()),
            };
            Some((segment.range.start + record.offset, outcome.err()?))
        });
        let file = segment.path.display();
        match damage {
            Some((at, what)) => vec![Flaw {
                kind: FlawKind::Damaged,
                message: format!(
                    "{file} is damaged in the compressed record at byte {at} ({what}): all later records are left out; copy the file again or record a new one"
                ),
            }],
            None if !self.pending.is_empty() && !segment.is_cut_short => vec![Flaw {
                kind: FlawKind::Truncated,
                message: format!(
                    "{file} is truncated: its compressed data ends inside a record, which is left out; copy the file again if it was cut short"
                ),
            }],
            None => segment.flaws(records.offset()),
        }
    }

    /// The error says how the input is damaged.
    fn chunk(&mut self, record: &Record) -> Result<(), String> {
        let payload = payload(record).ok_or("its data is longer than the record")?;
        let mut input = InBuffer::around(payload);
        loop {
            let carried = self.pending.len();
            let outcome = self.decoder.run(&mut input, &mut OutBuffer::around_pos(&mut self.pending, carried));
            let is_full = self.pending.len() == self.pending.capacity();
            let mut records = Records::new(&self.pending, 0..self.pending.len(), self.endian);
            records.by_ref().for_each(drop);
            let whole = records.offset();
            self.allowance =
                self.allowance.checked_sub(whole).ok_or_else(|| format!("it expands more than {MAX_RATIO} times"))?;
            if whole > 0 {
                let mut rest = Vec::with_capacity(BUFFER_SIZE);
                rest.extend_from_slice(&self.pending[whole..]);
                let mut records = std::mem::replace(&mut self.pending, rest);
                records.truncate(whole);
                (self.send)(records)?;
            }
            outcome.map_err(|cause| format!("zstd: {cause}"))?;
            if is_unsteppable(&self.pending, 0, self.endian) || is_full && whole == 0 {
                return Err("it holds a record of impossible size".into());
            }
            if input.pos() == payload.len() && !is_full {
                return Ok(());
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
