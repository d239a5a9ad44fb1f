//! Counts each dropped record exactly once, in the output file (piece) that it is missing from.
//!
//! The kernel writes a LOST record only once a full buffer has room again, which may be in the next piece or never. So
//! each piece ends with what the counters say was dropped during it, and later LOST records are reduced by as much.

use std::collections::BTreeMap;

use perfql_perfdata::body::lost_count;
use perfql_perfdata::{Endian, RecordKind, Records};

/// The offset of a LOST record's count, after its header and an id.
const COUNT_AT: usize = 16;

#[derive(Default)]
pub(super) struct LossLedger {
    /// Each counter's drops in the finished pieces, by counter id.
    counted: BTreeMap<u64, u64>,
    /// Drops in the finished pieces whose LOST records are still to come.
    unreported: u64,
}

impl LossLedger {
    /// Turns each counter's `(event, id, drops since the start)` into its drops during the piece that is ending.
    /// `reported` is the sum of that piece's LOST records.
    pub fn close_piece(&mut self, totals: Vec<(usize, u64, u64)>, reported: u64) -> Vec<(usize, u64, u64)> {
        let since_last = |(event, id, total)| (event, id, total - self.counted.insert(id, total).unwrap_or(0));
        let drops = Vec::from_iter(totals.into_iter().map(since_last).filter(|(_, _, count)| *count > 0));
        self.unreported += drops.iter().map(|(_, _, count)| count).sum::<u64>().saturating_sub(reported);
        drops
    }

    /// Subtracts from LOST records the drops that an earlier piece has already counted.
    pub fn discount(&mut self, records: &mut [u8]) {
        if self.unreported == 0 {
            return;
        }
        let lost = Records::new(records, 0..records.len(), Endian::NATIVE).filter(|it| it.kind == RecordKind::LOST);
        for (offset, count) in Vec::from_iter(lost.filter_map(|record| Some((record.offset, lost_count(&record)?)))) {
            let counted = count.min(self.unreported);
            self.unreported -= counted;
            records[offset + COUNT_AT..][..8].copy_from_slice(&(count - counted).to_ne_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use perfql_perfdata::Encoder;

    use super::*;

    #[test]
    fn a_drop_counts_in_its_own_piece_and_once() {
        let lost = |count| {
            let mut record = Encoder::new(Endian::NATIVE);
            record.record(RecordKind::LOST, 0, |body| _ = body.words(&[7, count]));
            record.into_bytes()
        };
        let mut ledger = LossLedger::default();
        assert_eq!(ledger.close_piece(vec![(0, 7, 100)], 30), [(0, 7, 100)]);
        let mut next_piece = [lost(75), lost(9)].concat();
        ledger.discount(&mut next_piece);
        assert_eq!(next_piece, [lost(5), lost(9)].concat());
        assert_eq!(ledger.close_piece(vec![(0, 7, 114)], 14), [(0, 7, 14)]);
        assert_eq!(ledger.close_piece(vec![(0, 7, 114)], 0), []);
    }
}
