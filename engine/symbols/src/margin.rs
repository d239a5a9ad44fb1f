//! How far from an address the answer to a lookup holds.

/// A lookup narrows it, so that the same answer holds from `below` bytes before the address to `above` bytes after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Margin {
    pub below: u64,
    pub above: u64,
}

impl Margin {
    pub const ANY: Margin = Margin { below: u64::MAX, above: u64::MAX };

    /// Notes that the answer may change between `bound - 1` and `bound`.
    #[inline]
    pub fn cut(&mut self, address: u64, bound: u64) {
        self.below = self.below.min(address.wrapping_sub(bound));
        self.above = self.above.min(bound.wrapping_sub(address).wrapping_sub(1));
    }
}
