//! The places that a list of entries passes through, and what makes two of them the same.

use std::hash::{Hash, Hasher};
use std::str::FromStr;

use datafusion::arrow::array::{Array, AsArray, Int64Array, StringViewArray, StructArray};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use rustc_hash::FxHasher;

/// What has to be equal, besides the object, for two places to match.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    Line,
    /// The line, counted from the start of its function.
    Relative,
    Function,
}

impl FromStr for Key {
    type Err = DataFusionError;

    fn from_str(name: &str) -> Result<Key> {
        match name.trim().to_lowercase().as_str() {
            "line" => Ok(Key::Line),
            "relative" => Ok(Key::Relative),
            "function" => Ok(Key::Function),
            _ => exec_err!("there is no stream key '{name}'; use 'line', 'relative' or 'function'"),
        }
    }
}

/// The frames of call stacks, or one end of branches.
pub(super) struct Places<'a> {
    dso: &'a StringViewArray,
    symbol: &'a StringViewArray,
    srcline: &'a StringViewArray,
    place: &'a StringViewArray,
    line_offset: &'a Int64Array,
}

impl<'a> Places<'a> {
    pub fn of(entries: &'a StructArray, prefix: &str) -> Result<Places<'a>> {
        let column = |name: &str| entries.column_by_name(&format!("{prefix}{name}"));
        let text = |name| column(name)?.as_string_view_opt();
        let places = || {
            Some(Places {
                dso: text("dso")?,
                symbol: text("symbol")?,
                srcline: text("srcline")?,
                place: text("place")?,
                line_offset: column("line_offset")?.as_primitive_opt()?,
            })
        };
        places().ok_or_else(not_entries)
    }

    /// Hardware fills the unused part of a branch stack with zeros.
    pub fn is_address_zero(&self, entry: usize) -> bool {
        self.dso.is_null(entry) && self.place.value(entry) == "0x0"
    }

    pub fn has_line(&self, entry: usize) -> bool {
        self.srcline.is_valid(entry)
    }

    /// A line of text for each inline level.
    pub fn label(&self, entry: usize, key: Key) -> &'a str {
        if key == Key::Function && self.symbol.is_valid(entry) { self.symbol } else { self.place }.value(entry)
    }

    /// The objects named in `aliases` count as one.
    pub fn hash(&self, entry: usize, key: Key, aliases: &[&str], hasher: &mut FxHasher) {
        let dso = if self.dso.is_valid(entry) { self.dso.value(entry) } else { "" };
        let dso = if aliases.contains(&dso) { aliases[0] } else { dso };
        let label = self.label(entry, key);
        hasher.write(dso.as_bytes());
        if key == Key::Relative && self.line_offset.is_valid(entry) {
            label.lines().for_each(|level| level.rsplit_once(':').map_or(level, |(before, _)| before).hash(hasher));
            hasher.write_i64(self.line_offset.value(entry));
        } else if self.has_line(entry) || self.symbol.is_valid(entry) {
            hasher.write(label.as_bytes());
        } else {
            // Such a label starts with the object's name.
            hasher.write(label.rsplit('+').next().unwrap_or(label).as_bytes());
        }
    }
}

pub(super) fn not_entries() -> DataFusionError {
    exec_datafusion_err!("stream_of() takes the column entries of branch_stacks or of stacks")
}
