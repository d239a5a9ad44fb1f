//! The places that a list of entries passes through, and what makes two of them the same.

use std::hash::{Hash, Hasher};
use std::str::FromStr;

use datafusion::arrow::array::{Array, AsArray, Int64Array, StringViewArray, StructArray};
use datafusion::arrow::datatypes::UInt32Type;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use rustc_hash::FxHasher;

use crate::stable_names::stable_name;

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
    /// Each entry's row in the columns below, if entries share rows.
    rows: Option<&'a [u32]>,
    dso: &'a StringViewArray,
    symbol: &'a StringViewArray,
    srcline: &'a StringViewArray,
    place: &'a StringViewArray,
    line_offset: &'a Int64Array,
}

impl<'a> Places<'a> {
    pub fn of(entries: &'a StructArray, prefix: &str) -> Result<Places<'a>> {
        if let Some(packed) = entries.column_by_name(&format!("{prefix}location")) {
            let packed = packed.as_dictionary_opt::<UInt32Type>().filter(|packed| packed.null_count() == 0);
            let (rows, locations) = packed
                .and_then(|packed| Some((packed.keys().values(), packed.values().as_struct_opt()?)))
                .ok_or_else(not_entries)?;
            return Ok(Places { rows: Some(rows), ..Places::of(locations, "")? });
        }
        let column = |name: &str| entries.column_by_name(&format!("{prefix}{name}"));
        let text = |name| column(name)?.as_string_view_opt();
        let places = || {
            Some(Places {
                rows: None,
                dso: text("dso")?,
                symbol: text("symbol")?,
                srcline: text("srcline")?,
                place: text("place")?,
                line_offset: column("line_offset")?.as_primitive_opt()?,
            })
        };
        places().ok_or_else(not_entries)
    }

    pub fn shares_rows(&self) -> bool {
        self.rows.is_some()
    }

    /// What the other methods know an entry by.
    #[inline]
    pub fn row(&self, entry: usize) -> usize {
        self.rows.map_or(entry, |rows| rows[entry] as usize)
    }

    /// Hardware fills the unused part of a branch stack with zeros.
    pub fn is_address_zero(&self, row: usize) -> bool {
        self.dso.is_null(row) && self.place.value(row) == "0x0"
    }

    pub fn has_line(&self, row: usize) -> bool {
        self.srcline.is_valid(row)
    }

    /// A line of text for each inline level.
    pub fn label(&self, row: usize, key: Key) -> &'a str {
        if key == Key::Function && self.symbol.is_valid(row) { self.symbol } else { self.place }.value(row)
    }

    /// The objects named in `aliases` count as one.
    pub fn hash(&self, row: usize, key: Key, aliases: &[&str], hasher: &mut FxHasher) {
        let dso = stable_name(if self.dso.is_valid(row) { self.dso.value(row) } else { "" });
        let dso = if aliases.contains(&&*dso) { aliases[0] } else { &dso };
        let label = self.label(row, key);
        let label = &*if key == Key::Function { stable_name(label) } else { label.into() };
        hasher.write(dso.as_bytes());
        if key == Key::Relative && self.line_offset.is_valid(row) {
            label.lines().for_each(|level| level.rsplit_once(':').map_or(level, |(before, _)| before).hash(hasher));
            hasher.write_i64(self.line_offset.value(row));
        } else if self.has_line(row) || self.symbol.is_valid(row) {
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
