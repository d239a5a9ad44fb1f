//! Where a term's bits go in an attr: the content of a `format/` file.

use std::fmt;
use std::str::FromStr;

use perfql_perfdata::{Attr, CpuList};

/// The attr's config fields that a format can name.
pub const WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

/// A set of bits in one word, such as `config:0-7,32-35`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    word: usize,
    mask: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a word and its bits from 0 to 63, such as config:0-7,32-35")]
pub struct FormatError;

impl Format {
    /// All the bits of the word called `name`.
    pub fn whole_word(name: &str) -> Option<Format> {
        WORDS.iter().position(|word| *word == name).map(|word| Format { word, mask: u64::MAX })
    }

    pub fn word(&self) -> &'static str {
        WORDS[self.word]
    }

    pub fn mask(&self) -> u64 {
        self.mask
    }

    pub fn width(&self) -> u32 {
        self.mask.count_ones()
    }

    pub fn max_value(&self) -> u64 {
        u64::MAX >> (64 - self.width())
    }

    /// Spreads `value` over the mask's bits, lowest first. `None` if the value does not fit.
    pub fn scatter(&self, value: u64) -> Option<u64> {
        let bits = (0..64).filter(|bit| self.mask >> bit & 1 == 1);
        (value <= self.max_value()).then(|| bits.enumerate().map(|(from, to)| (value >> from & 1) << to).sum())
    }

    pub(crate) fn word_of<'a>(&self, attr: &'a mut Attr) -> &'a mut u64 {
        [&mut attr.config, &mut attr.config1, &mut attr.config2, &mut attr.config3, &mut attr.config4][self.word]
    }
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Format, FormatError> {
        let (word, ranges) = text.split_once(':').ok_or(FormatError)?;
        let word = Format::whole_word(word.trim()).ok_or(FormatError)?.word;
        let bit = |text: &str| text.trim().parse::<u32>().ok().filter(|&bit| bit < 64).ok_or(FormatError);
        let mask = ranges.split(',').try_fold(0, |mask, range| {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high) = (bit(low)?, bit(high)?);
            if low > high { Err(FormatError) } else { Ok(mask | (u64::MAX >> (63 - high) & u64::MAX << low)) }
        })?;
        Ok(Format { word, mask })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.word(), CpuList::from_iter((0..64).filter(|bit| self.mask >> bit & 1 == 1)))
    }
}
