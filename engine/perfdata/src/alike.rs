//! Most records are much like the one before. Telling that takes a few loads, and spares decoding them.

use crate::bytes::Endian;
use crate::events::EventIndex;
use crate::prefetch::{AHEAD, prefetch, prefetch_records};
use crate::record::{Record, Records, misc};
use crate::sample::Sample;

/// Holds a sample's header and fixed fields, and a word at any offset that a byte can state.
const WINDOW: usize = 256 + 8;
/// Parts of a header.
const MISC: u64 = u64::from_ne_bytes([0, 0, 0, 0, 0xff, 0xff, 0, 0]);
const SIZE: u64 = u64::from_ne_bytes([0, 0, 0, 0, 0, 0, 0xff, 0xff]);

/// What is read of a sample whose event, task, CPU and mode are those of the sample before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AlikeSample {
    pub ip: u64,
    pub time: u64,
    pub period: u64,
}

/// What a switch has of its own, when its type, size and event are as in the switch before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AlikeSwitch {
    /// As in [`Record`].
    pub offset: usize,
    pub is_out: bool,
    pub pid: i32,
    pub tid: i32,
    pub time: u64,
}

#[inline(always)]
fn word(window: &[u8; WINDOW], at: u8) -> u64 {
    Endian::NATIVE.u64(window, at.into()).unwrap_or(0)
}

#[inline(always)]
fn window_at(bytes: &[u8], offset: usize) -> Option<&[u8; WINDOW]> {
    bytes.get(offset..)?.first_chunk()
}

impl<'a> Records<'a> {
    /// The record that others are compared with, if its words can be read as they are.
    #[inline(always)]
    fn model(&self, first: &Record) -> Option<&'a [u8; WINDOW]> {
        window_at(self.bytes, first.offset).filter(|_| self.endian == Endian::NATIVE)
    }

    /// Takes the next records while they are samples with the id, task, CPU and misc bits of `first`, and their times
    /// do not fall and are less than `before`. `first` is the record that was taken last, and `sample` its fields.
    ///
    /// The run may be cut short, so the iterator can still give such samples afterwards.
    #[inline(always)]
    pub fn take_alike_samples(
        &mut self,
        first: &Record,
        sample: &Sample,
        before: u64,
        mut visit: impl FnMut(AlikeSample),
    ) {
        let bytes = self.bytes;
        let Some((word_offsets, model)) = sample.layout.word_offsets.zip(self.model(first)) else { return };
        let (header, shared) = (word(model, 0), word_offsets.shared.map(|at| word(model, at)));
        let (mut offset, mut last_time, usual_period) = (self.offset, word(model, word_offsets.time), sample.period());
        while offset < self.end
            && let Some(window) = window_at(bytes, offset)
        {
            let differs = |field: usize| word(window, word_offsets.shared[field]) ^ shared[field];
            let (size, time) =
                (usize::from(u16::from_ne_bytes([window[6], window[7]])), word(window, word_offsets.time));
            if (word(window, 0) ^ header) & !SIZE | differs(0) | differs(1) | differs(2) != 0
                || !(last_time..before).contains(&time)
                || !(word_offsets.least_size..=bytes.len() - offset).contains(&size)
            {
                break;
            }
            prefetch_records(bytes, offset);
            let period = word_offsets.period.map_or(usual_period, |at| word(window, at));
            visit(AlikeSample { ip: word(window, word_offsets.ip), time, period });
            (offset, last_time) = (offset + size, time);
        }
        self.offset = offset;
    }

    /// The word of the next record that would be its address, if it were a sample like `sample`.
    #[inline(always)]
    pub fn peek_address(&self, sample: &Sample) -> Option<u64> {
        Some(word(window_at(self.bytes, self.offset)?, sample.layout.word_offsets?.ip))
    }

    /// As [`Records::take_alike_samples`], for switches with the type, size and id of `first`, at any time.
    #[inline(always)]
    pub fn take_alike_switches(&mut self, first: &Record, events: &EventIndex, mut visit: impl FnMut(AlikeSwitch)) {
        let Some(([task, time, id], model)) = events.trailer_places(first).zip(self.model(first)) else { return };
        let kind_and_size = |window| word(window, 0) & !MISC;
        let id_of = |window| id.map(|at| word(window, at));
        let (bytes, size, mut offset) = (self.bytes, first.size(), self.offset);
        let (Some(task), Some(time), likeness) = (task, time, (kind_and_size(model), id_of(model))) else { return };
        while offset < self.end
            && let Some(window) = window_at(bytes, offset)
            && (kind_and_size(window), id_of(window)) == likeness
        {
            // Switches are short, so one line for each is enough.
            prefetch(bytes.as_ptr().wrapping_add(offset + AHEAD));
            let [pid, tid] = [0, 4].map(|skip| Endian::NATIVE.i32(window, usize::from(task) + skip).unwrap_or(0));
            let is_out = u16::from_ne_bytes([window[4], window[5]]) & misc::SWITCH_OUT != 0;
            visit(AlikeSwitch { offset, is_out, pid, tid, time: word(window, time) });
            offset += size;
        }
        self.offset = offset;
    }
}
