//! JFR's integers and strings.

use std::borrow::Cow;

/// A position in a chunk. Each read gives `None` past the end.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

pub(super) enum JfrString<'a> {
    Null,
    Inline(Cow<'a, str>),
    /// A key in the pool of strings.
    Pooled(i64),
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Cursor { bytes, at }
    }

    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.at..self.at.checked_add(count)?)?;
        self.at += count;
        Some(taken)
    }

    /// Seven bits in each byte, low bits first, but eight in the ninth.
    #[inline]
    pub fn integer(&mut self) -> Option<i64> {
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let byte = *self.bytes.get(self.at)?;
            self.at += 1;
            value |= i64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        Some(value | i64::from(self.bytes(1)?[0]) << 56)
    }

    /// A number of items, each of which takes at least a byte.
    pub fn count(&mut self) -> Option<usize> {
        usize::try_from(self.integer()?).ok().filter(|count| *count <= self.bytes.len() - self.at)
    }

    pub fn string(&mut self) -> Option<JfrString<'a>> {
        Some(match self.bytes(1)?[0] {
            0 => JfrString::Null,
            1 => JfrString::Inline("".into()),
            2 => JfrString::Pooled(self.integer()?),
            3 => JfrString::Inline(String::from_utf8_lossy(self.counted_bytes()?)),
            4 => {
                let units: Vec<u16> =
                    (0..self.count()?).map(|_| Some(self.integer()? as u16)).collect::<Option<_>>()?;
                JfrString::Inline(String::from_utf16_lossy(&units).into())
            }
            5 => JfrString::Inline(encoding_rs::mem::decode_latin1(self.counted_bytes()?)),
            _ => return None,
        })
    }

    fn counted_bytes(&mut self) -> Option<&'a [u8]> {
        let count = self.count()?;
        self.bytes(count)
    }
}
