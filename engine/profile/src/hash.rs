//! The hash behind stack ids. It is ours so that ids are the same on every run and machine.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StableHash(u64);

impl StableHash {
    pub const EMPTY: StableHash = StableHash(0x243f_6a88_85a3_08d3);

    #[inline]
    pub fn word(self, word: u64) -> StableHash {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        StableHash((product >> 64) as u64 ^ product as u64)
    }

    /// Two chains of multiplications overlap in the CPU, so this is about twice as fast as a fold of [`StableHash::word`].
    #[inline]
    pub fn words(self, words: impl Iterator<Item = u64>) -> StableHash {
        let (even, odd) = words.fold((self, StableHash::EMPTY), |(this, next), word| (next, this.word(word)));
        even.and(odd)
    }

    pub fn text(self, text: &str) -> StableHash {
        text.bytes().fold(self.word(text.len() as u64), |hash, byte| hash.word(byte.into()))
    }

    #[inline]
    pub fn and(self, other: StableHash) -> StableHash {
        self.word(other.0.rotate_left(29))
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }

    /// 63 bits, so that it is a positive BIGINT.
    pub fn id(self) -> i64 {
        (self.word(0).0 >> 1) as i64
    }
}
