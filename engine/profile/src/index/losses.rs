//! Lost records, counted once.
//!
//! The kernel reports a full buffer in LOST records. At the end perf may add a LOST_SAMPLES total for
//! each event, with no time, that covers the same drops and any that were never reported.

use perfql_perfdata::{RecordKind, SampleId, body, misc};

use super::Data;
use crate::diagnostic::Diagnostic;

#[derive(Clone, Debug)]
pub struct Loss {
    pub seq: u64,
    pub who: SampleId,
    pub event: Option<usize>,
    pub kind: &'static str,
    /// The number in the record.
    pub reported: u64,
    /// The part of `reported` that no other record counts.
    pub count: u64,
}

impl Loss {
    const BUFFER: &str = "buffer";
    const TOTAL: &str = "total";
    const FILTERED: &str = "filtered";

    pub fn is_of_buffer(&self) -> bool {
        self.kind == Loss::BUFFER
    }
}

pub(super) fn read(data: &Data, records: &[u64]) -> Vec<Loss> {
    let read_one = |&seq: &u64| {
        let record = data.record(seq)?;
        let (who, reported) = (data.who(&record), body::lost_count(&record)?);
        let kind = match record.kind {
            RecordKind::LOST => Loss::BUFFER,
            _ if record.misc & misc::LOST_BY_FILTER != 0 => Loss::FILTERED,
            _ if who.time.is_none() => Loss::TOTAL,
            _ => "hardware",
        };
        Some(Loss {
            seq,
            who,
            event: data.events.trailer(&record).map(|(event, _)| event),
            kind,
            reported,
            count: reported,
        })
    };
    let mut losses: Vec<Loss> = records.iter().filter_map(read_one).collect();
    losses.sort_by_key(|loss| loss.seq);
    let mut already_told = total(losses.iter().filter(|loss| loss.is_of_buffer()));
    for loss in losses.iter_mut().filter(|loss| loss.kind == Loss::TOTAL) {
        loss.count = loss.reported.saturating_sub(already_told);
        already_told -= loss.reported - loss.count;
    }
    losses
}

fn total<'a>(losses: impl Iterator<Item = &'a Loss>) -> u64 {
    losses.fold(0, |sum, loss| sum.saturating_add(loss.count))
}

/// Leaves out what a filter dropped on purpose.
pub fn lost_count(losses: &[Loss]) -> u64 {
    total(losses.iter().filter(|loss| loss.kind != Loss::FILTERED))
}

pub(super) fn diagnostic(losses: &[Loss]) -> Option<Diagnostic> {
    let count = lost_count(losses);
    let message = format!(
        "{count} records were lost while recording, so totals are too low; record with a larger buffer (-m) or a lower rate"
    );
    (count > 0).then(|| Diagnostic::warning("lost", count, message))
}
