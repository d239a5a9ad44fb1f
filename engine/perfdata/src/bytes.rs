//! Integers and strings in a recording's byte order, with no assumption of alignment.

use std::borrow::Cow;

/// The byte order of the machine that made a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endian {
    Little,
    Big,
}

macro_rules! integers {
    ($($int:ident)*) => {
        impl Endian {$(
            /// The integer at `offset`, if it lies inside `bytes`.
            #[inline]
            pub fn $int(self, bytes: &[u8], offset: usize) -> Option<$int> {
                let raw = *bytes.get(offset..)?.first_chunk()?;
                Some(match self {
                    Endian::Little => $int::from_le_bytes(raw),
                    Endian::Big => $int::from_be_bytes(raw),
                })
            }
        )*}

        impl Reader<'_> {$(
            #[inline]
            pub fn $int(&mut self) -> Option<$int> {
                self.endian.$int(self.bytes(size_of::<$int>())?, 0)
            }
        )*}

        impl Encoder {$(
            pub fn $int(&mut self, value: $int) -> &mut Self {
                self.bytes(&match self.endian {
                    Endian::Little => value.to_le_bytes(),
                    Endian::Big => value.to_be_bytes(),
                })
            }
        )*}
    };
}
integers!(u8 u16 u32 u64 i32);

impl Endian {
    pub const NATIVE: Endian = if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };

    /// Moves C bit fields of the given `(position, width)` between this order's layout and the
    /// little-endian one. Fields that are not listed are one bit wide.
    pub(crate) fn bit_fields(self, word: u64, wide: &[(u32, u32)], to_little: bool) -> u64 {
        if self == Endian::Little {
            return word;
        }
        wide.iter().fold(word.reverse_bits(), |moved, &(little, width)| {
            let big = 64 - little - width;
            let (from, to) = if to_little { (big, little) } else { (little, big) };
            let mask = (1 << width) - 1;
            moved & !(mask << to) | (word >> from & mask) << to
        })
    }
}

/// The bytes before the first NUL.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// The text before the first NUL.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(until_nul(bytes))
}

/// Reads fields one after another. Every method gives `None` past the end.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
    endian: Endian,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Reader { rest: bytes, endian }
    }

    pub fn endian(&self) -> Endian {
        self.endian
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    /// `count` items of `size` bytes, where the count comes from the file.
    #[inline]
    pub fn items(&mut self, count: u64, size: usize) -> Option<&'a [u8]> {
        self.bytes(usize::try_from(count).ok()?.checked_mul(size)?)
    }

    #[inline]
    pub fn words(&mut self, count: u64) -> Option<Words<'a>> {
        Some(Words { bytes: self.items(count, 8)?, endian: self.endian })
    }

    /// All the whole words that remain.
    pub fn remaining_words(&mut self) -> Words<'a> {
        Words { bytes: std::mem::take(&mut self.rest), endian: self.endian }
    }

    /// Bytes up to a NUL, which is consumed, or up to the end.
    pub fn cstr(&mut self) -> &'a [u8] {
        let name = until_nul(self.rest);
        self.rest = self.rest.get(name.len() + 1..).unwrap_or_default();
        name
    }
}

/// An array of u64 in place.
#[derive(Clone, Copy, Debug)]
pub struct Words<'a> {
    bytes: &'a [u8],
    endian: Endian,
}

impl<'a> Words<'a> {
    pub const EMPTY: Words<'static> = Words { bytes: &[], endian: Endian::Little };

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() / 8
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.endian.u64(self.bytes, index.checked_mul(8)?)
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + use<'a> {
        let swap = self.endian != Endian::NATIVE;
        let words = self.bytes.as_chunks().0.iter().map(|&raw| u64::from_ne_bytes(raw));
        words.map(move |word| if swap { word.swap_bytes() } else { word })
    }
}

/// Appends fields: the inverse of [`Reader`].
#[derive(Clone, Debug)]
pub struct Encoder {
    bytes: Vec<u8>,
    endian: Endian,
}

impl Encoder {
    pub fn new(endian: Endian) -> Self {
        Encoder { bytes: Vec::new(), endian }
    }

    pub fn endian(&self) -> Endian {
        self.endian
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    /// `bytes`, cut or filled with zeros to `size`.
    pub fn padded(&mut self, bytes: &[u8], size: usize) -> &mut Self {
        let end = self.bytes.len() + size;
        self.bytes(bytes).bytes.resize(end, 0);
        self
    }

    /// A NUL-terminated name, padded to a multiple of 8.
    pub fn cstr8(&mut self, name: &[u8]) -> &mut Self {
        self.padded(name, (name.len() + 1).next_multiple_of(8))
    }

    pub fn words(&mut self, words: &[u64]) -> &mut Self {
        words.iter().fold(self, |out, &word| out.u64(word))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
