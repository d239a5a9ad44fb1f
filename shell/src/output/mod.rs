//! Rows out: the formats, and where they go.

mod cells;
pub(crate) mod columnar;
mod delimited;
mod destination;
mod flamegraph;
mod json;
mod markdown;
mod pprof;
mod stacks;
mod table;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;

pub use cells::{numbers, texts};
pub use destination::{Destination, terminal_width};
pub use table::cut;

use crate::messages::{UsageError, printable_lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    Ndjson,
    Markdown,
    Parquet,
    Arrow,
    ArrowStream,
    Svg,
    Folded,
    Pprof,
}

impl Format {
    fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "md" => Some(Self::Markdown),
            "jsonl" => Some(Self::Ndjson),
            "pq" => Some(Self::Parquet),
            "feather" | "ipc" => Some(Self::Arrow),
            "arrows" => Some(Self::ArrowStream),
            "pb" => Some(Self::Pprof),
            "gz" if path.to_string_lossy().ends_with(".pb.gz") => Some(Self::Pprof),
            name => Self::from_str(name, true).ok(),
        }
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow | Self::ArrowStream | Self::Pprof)
    }

    /// Whether a file of this format has room for one result only.
    pub(crate) fn holds_one_result(self) -> bool {
        self.is_binary() || self == Self::Svg
    }
}

#[derive(Clone, Debug, Default, Args)]
pub struct OutputOptions {
    /// How to write rows [default: by the ending of -o, or table]
    #[arg(long, global = true, ignore_case = true, help_heading = "Output")]
    pub format: Option<Format>,

    /// Write to this file. It is replaced only if everything succeeds
    #[arg(id = "output", short = 'o', long = "output", global = true, value_name = "FILE", help_heading = "Output")]
    pub path: Option<PathBuf>,

    /// Cut a table after this many rows; 0 shows all [default: 40 on a terminal, or all]
    #[arg(long, global = true, value_name = "N", help_heading = "Output")]
    pub max_rows: Option<usize>,

    /// In CSV and TSV, put ' before text that a spreadsheet would run as a formula
    #[arg(long, global = true, help_heading = "Output")]
    pub spreadsheet_safe: bool,

    /// The heading of a picture
    #[arg(long, global = true, value_name = "TEXT", help_heading = "Output")]
    pub title: Option<String>,
}

impl OutputOptions {
    /// What `--format` or the ending of `-o` asks for, if either does.
    pub fn chosen_format(&self) -> Option<Format> {
        self.format.or_else(|| Format::of_file(self.path.as_deref()?))
    }
}

/// Takes results: for each a `begin`, its batches and, unless the query fails, an `end`.
pub trait Sink: Send {
    fn begin(&mut self, schema: SchemaRef) -> Result<()>;
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;
    fn end(&mut self) -> Result<()>;
}

/// Turns one result into bytes, a batch at a time.
pub(crate) trait Encoder: Send {
    fn rows(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()>;
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()>;
}

/// Writes results in a format to a [`Destination`].
pub struct Output {
    options: OutputOptions,
    format: Format,
    destination: Destination,
    encoder: Option<Box<dyn Encoder>>,
    /// Held back until there are rows or an end, so that a query that fails at once prints nothing.
    pending: Vec<u8>,
    results: usize,
}

impl Output {
    pub fn open(options: &OutputOptions) -> Result<Self> {
        let format = options.chosen_format().unwrap_or(Format::Table);
        let destination = Destination::open(options.path.as_deref())?;
        if format.holds_one_result() && destination.is_terminal() {
            return Err(UsageError::of(format!("{} is not for a terminal: name a file with -o", format.name())));
        }
        Ok(Self { options: options.clone(), format, destination, encoder: None, pending: Vec::new(), results: 0 })
    }

    /// Adds to the file instead of replacing it, if the format allows that.
    pub(crate) fn continue_file(&mut self) {
        if !self.format.holds_one_result() {
            self.destination.append();
            self.results = 1;
        }
    }

    /// Refuses more queries than the format has room for.
    pub(crate) fn expect(&self, queries: usize) -> Result<()> {
        let total = self.results + queries;
        if total > 1 && self.format.holds_one_result() {
            let format = self.format.name();
            return Err(UsageError::of(format!(
                "{format} holds one result, and there are {total} queries: run each alone"
            )));
        }
        Ok(())
    }

    /// Writes rows that did not come from a query.
    pub fn show(&mut self, batch: &RecordBatch) -> Result<()> {
        self.begin(batch.schema())?;
        self.write(batch)?;
        self.end()
    }

    /// Puts the file in its place. Without this call, or without a result, what was there stays.
    pub fn commit(self) -> Result<()> {
        if self.has_results() { self.destination.commit() } else { Ok(()) }
    }

    pub(crate) fn has_results(&self) -> bool {
        self.results > 0
    }

    fn send(&mut self) -> Result<()> {
        // A table is made printable cell by cell, and its colors must stay.
        if self.destination.is_terminal() && self.format != Format::Table {
            self.destination.write_all(printable_lines(&String::from_utf8_lossy(&self.pending)).as_bytes())?;
        } else {
            self.destination.write_all(&self.pending)?;
        }
        self.pending.clear();
        Ok(self.destination.flush()?)
    }
}

impl Sink for Output {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        self.expect(1)?;
        if self.results > 0 && !matches!(self.format, Format::Json | Format::Ndjson) {
            self.pending.push(b'\n');
        }
        self.results += 1;
        let (out, safe) = (&mut self.pending, self.options.spreadsheet_safe);
        self.encoder = Some(match self.format {
            Format::Table => Box::new(table::Table::new(schema, &self.destination, self.options.max_rows)),
            Format::Csv => Box::new(delimited::Delimited::new(&schema, b',', safe, out)?),
            Format::Tsv => Box::new(delimited::Delimited::new(&schema, b'\t', safe, out)?),
            Format::Json => Box::new(json::Json::array(&schema)),
            Format::Ndjson => Box::new(json::Json::lines(&schema)),
            Format::Markdown => Box::new(markdown::Markdown::new(&schema, out)?),
            Format::Parquet => Box::new(columnar::Columnar::parquet(&schema)?),
            Format::Arrow => Box::new(columnar::Columnar::arrow_file(&schema)?),
            Format::ArrowStream => Box::new(columnar::Columnar::arrow_stream(&schema)?),
            Format::Svg | Format::Folded | Format::Pprof => {
                Box::new(stacks::Stacks::new(&schema, self.format, self.options.title.clone())?)
            }
        });
        Ok(())
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.encoder.as_mut().expect("begun").rows(batch, &mut self.pending)?;
        self.send()
    }

    fn end(&mut self) -> Result<()> {
        self.encoder.take().expect("begun").finish(&mut self.pending)?;
        self.send()
    }
}
