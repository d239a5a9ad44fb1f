//! Arrow rows as tables, files and pictures. It returns bytes, and prints nothing.
//!
//! ```
//! use std::sync::Arc;
//!
//! use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use perfql_render::{Format, RenderOptions, render};
//!
//! let batch = RecordBatch::try_from_iter([("pid", Arc::new(Int64Array::from(vec![7])) as ArrayRef)])?;
//! assert_eq!(render(Format::Csv, &batch, &RenderOptions::default())?, b"pid\n7\n");
//! # anyhow::Ok(())
//! ```

mod cells;
mod columnar;
mod delimited;
mod differential;
mod flamegraph;
mod folded;
mod format;
mod json;
mod markdown;
#[doc(hidden)]
pub mod palette;
mod pprof;
mod printable;
mod stacks;
mod table;
pub mod timeline;

use anyhow::Result;
pub use cells::{numbers, readable_texts, texts};
pub use columnar::{convert, map_types, portable};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
pub use format::Format;
pub use printable::{is_plain_ascii, printable, printable_lines};
pub use table::cut;

#[derive(Clone, Debug)]
pub struct RenderOptions {
    /// A table is cut to fit this many columns.
    pub terminal_width: Option<usize>,
    /// Whether a table may have ANSI colors.
    pub colors: bool,
    /// A table is cut after this many rows, or never for 0. The default is 40 with a terminal's width, or else all.
    pub max_rows: Option<usize>,
    /// In CSV and TSV, puts `'` before text that a spreadsheet would run as a formula. It is on by default.
    pub spreadsheet_safe: bool,
    /// The heading of a flame graph.
    pub title: Option<String>,
}

impl Default for RenderOptions {
    fn default() -> Self {
        RenderOptions { terminal_width: None, colors: false, max_rows: None, spreadsheet_safe: true, title: None }
    }
}

/// Turns one result into bytes, a batch at a time.
pub trait Encoder: Send {
    fn rows(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()>;
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()>;
}

/// Begins a result. What a format has before its first row goes to `out` now.
pub fn encoder(
    format: Format,
    schema: SchemaRef,
    options: &RenderOptions,
    out: &mut Vec<u8>,
) -> Result<Box<dyn Encoder>> {
    let safe = options.spreadsheet_safe;
    Ok(match format {
        Format::Table => Box::new(table::Table::new(schema, options)),
        Format::Csv => Box::new(delimited::Delimited::new(&schema, b',', safe, out)?),
        Format::Tsv => Box::new(delimited::Delimited::new(&schema, b'\t', safe, out)?),
        Format::Json => Box::new(json::Json::array(&schema)),
        Format::Ndjson => Box::new(json::Json::lines(&schema)),
        Format::Markdown => Box::new(markdown::Markdown::new(&schema, out)?),
        Format::Parquet => Box::new(columnar::Columnar::parquet(&schema)?),
        Format::Arrow => Box::new(columnar::Columnar::arrow_file(&schema)?),
        Format::ArrowStream => Box::new(columnar::Columnar::arrow_stream(&schema)?),
        Format::Svg | Format::Folded | Format::Pprof => {
            Box::new(stacks::StackEncoder::new(&schema, format, options.title.clone())?)
        }
    })
}

/// A whole result at once.
pub fn render(format: Format, rows: &RecordBatch, options: &RenderOptions) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    let mut encoder = encoder(format, rows.schema(), options, &mut out)?;
    if rows.num_rows() > 0 {
        encoder.rows(rows, &mut out)?;
    }
    encoder.finish(&mut out)?;
    Ok(out)
}
