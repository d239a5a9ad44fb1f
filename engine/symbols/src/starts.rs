//! Narrows a search among sorted addresses to a few, since each step of it would wait for memory.

use std::ops::Range;

/// Cuts the addresses from the first to the last into equal buckets.
#[derive(Default)]
pub(crate) struct Starts {
    lowest: u64,
    bucket_bits: u32,
    /// For each bucket, and once more at the end: how many addresses lie before it.
    before: Vec<u32>,
}

impl Starts {
    pub fn new(sorted: impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone) -> Starts {
        let Some((lowest, highest)) = sorted.clone().next().zip(sorted.clone().next_back()) else {
            return Starts::default();
        };
        let count = sorted.len();
        let bucket_bits = (((highest - lowest) / count as u64).max(1).ilog2() + 1).min(u64::BITS - 1);
        let mut before = Vec::with_capacity(count + 2);
        for (address, number) in sorted.zip(0..) {
            before.resize(((address - lowest) >> bucket_bits) as usize + 1, number);
        }
        before.push(count as u32);
        Starts { lowest, bucket_bits, before }
    }

    /// Positions before which all addresses are lower than `address`, and after which all are higher.
    #[inline]
    pub fn near(&self, address: u64) -> Range<usize> {
        let Some(last) = self.before.len().checked_sub(2) else { return 0..0 };
        let bucket = (address.saturating_sub(self.lowest) >> self.bucket_bits).min(last as u64) as usize;
        self.before[bucket] as usize..self.before[bucket + 1] as usize
    }
}
