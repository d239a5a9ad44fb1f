//! Writes query results: the options that choose a format, and the destination of the bytes.

mod destination;
mod draft;
mod guard;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;

pub use destination::{Destination, terminal_width};
pub use draft::Draft;
pub use guard::Guard;

use perfql_engine::usage::UsageError;
use perfql_render::{Encoder, Format, RenderOptions, printable_lines};

#[derive(Clone, Debug, Default, Args)]
pub struct OutputOptions {
    /// How to write rows [default: by the extension of -o, or table]
    #[arg(long, global = true, ignore_case = true, help_heading = "Output")]
    pub format: Option<Format>,

    /// Write to this file. It is replaced only if everything succeeds
    #[arg(id = "output", short = 'o', long = "output", global = true, value_name = "FILE", help_heading = "Output")]
    pub path: Option<PathBuf>,

    /// Cut a table after this many rows; 0 shows all [default: 40 on a terminal, or all]
    #[arg(long, global = true, value_name = "N", help_heading = "Output")]
    pub max_rows: Option<usize>,

    /// In CSV and TSV, put ' before text that a spreadsheet would run as a formula [default: true]
    #[arg(long, global = true, value_name = "BOOL", help_heading = "Output")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub spreadsheet_safe: Option<bool>,

    /// The heading of a picture
    #[arg(long, global = true, value_name = "TEXT", help_heading = "Output")]
    pub title: Option<String>,

    #[arg(skip)]
    pub guard: Guard,
}

/// File extensions that mean a command's plain text: a table, a report, SQL, or the lines of `perf script`.
const TEXT_ENDINGS: [&str; 9] = ["txt", "text", "log", "out", "sql", "diff", "perf", "script", "stacks"];

impl OutputOptions {
    /// The format given by `--format`, or else by the extension of `-o`.
    pub fn chosen_format(&self) -> Option<Format> {
        self.format.or_else(|| Format::of_file(self.path.as_deref()?))
    }

    /// Rejects an output file whose extension names an unsupported format, such as `.html` or `.xlsx`.
    pub fn check_ending(&self) -> Result<()> {
        let file = self.path.as_deref().filter(|path| path.metadata().ok().is_none_or(|existing| existing.is_file()));
        let Some(ending) = file.and_then(Path::extension).map(|it| it.to_string_lossy().to_lowercase()) else {
            return Ok(());
        };
        // An extension that starts with a digit, such as a date, is just part of the name.
        let names_format = ending.starts_with(char::is_alphabetic) && !TEXT_ENDINGS.contains(&ending.as_str());
        if names_format && self.chosen_format().is_none() {
            return Err(UsageError::of(format!(
                "no format has the ending .{ending}; use .txt, .csv, .tsv, .json, .md, .parquet, .arrow, .svg, .folded or .pprof, or choose one with --format"
            )));
        }
        Ok(())
    }
}

/// Receives query results. Each is a `begin`, its batches and, unless the query fails, an `end`.
pub trait Sink: Send {
    fn begin(&mut self, schema: SchemaRef) -> Result<()>;
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;
    fn end(&mut self) -> Result<()>;
}

/// Writes results in a format to a [`Destination`].
pub struct Output {
    options: OutputOptions,
    format: Format,
    destination: Destination,
    encoder: Option<Box<dyn Encoder>>,
    /// Encoded bytes, buffered until the first rows or the end, so that a query that fails at once prints nothing.
    pending: Vec<u8>,
    results: usize,
}

impl Output {
    pub fn open(options: &OutputOptions) -> Result<Self> {
        let format = options.chosen_format().unwrap_or(Format::Table);
        let destination = Destination::open(options)?;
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

    /// Fails if `queries` more results would not fit, as some formats hold only one.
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

    /// Commits the output file. Without this call, or without a result, the existing file is unchanged.
    pub fn commit(self) -> Result<()> {
        if self.has_results() { self.destination.commit() } else { Ok(()) }
    }

    pub(crate) fn has_results(&self) -> bool {
        self.results > 0
    }

    fn send(&mut self) -> Result<()> {
        // Tables are already made printable cell by cell, and doing it again would break their color codes.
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
        let options = RenderOptions {
            terminal_width: self.destination.width(),
            colors: self.destination.wants_color(),
            max_rows: self.options.max_rows,
            spreadsheet_safe: self.options.spreadsheet_safe.unwrap_or(true),
            title: self.options.title.clone(),
        };
        self.encoder = Some(perfql_render::encoder(self.format, schema, &options, &mut self.pending)?);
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
