//! A table for people. On a terminal it is cut to fit, and says so.

use std::io::Write;

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::cells::{hex_columns, is_share, numbers, readable, texts};
use super::{Encoder, RenderOptions};
use crate::printable::{printable, printable_lines};

const TERMINAL_ROWS: usize = 40;
/// A longer table is streamed, with the widths of this many first rows.
const MEASURED_ROWS: usize = 10_000;
/// Text is not squeezed below this; columns are left out instead.
const NARROWEST_TEXT: usize = 20;
/// One huge value must not pad every row.
const WIDEST_PADDING: usize = 200;
const BAR_WIDTH: usize = 10;
const LABELS: [&str; 3] = ["profile", "event", "event_name"];
const GAP: &str = "  ";

pub(super) struct Table {
    schema: SchemaRef,
    terminal_width: Option<usize>,
    colors: bool,
    max_rows: usize,
    rows: usize,
    held: Vec<RecordBatch>,
    hex_columns: Vec<bool>,
    /// Set once the heading has been printed.
    layout: Option<Layout>,
}

struct Layout {
    /// Of the columns that are shown, which are the first ones.
    widths: Vec<usize>,
    /// The column of percentages that has a bar beside it.
    bar: Option<usize>,
}

type Cells = Vec<Option<String>>;

impl Table {
    pub fn new(schema: SchemaRef, options: &RenderOptions) -> Self {
        let RenderOptions { terminal_width, colors, max_rows, .. } = *options;
        let max_rows =
            max_rows.or(terminal_width.map(|_| TERMINAL_ROWS)).filter(|rows| *rows > 0).unwrap_or(usize::MAX);
        Self {
            schema,
            terminal_width,
            colors,
            max_rows,
            rows: 0,
            held: Vec::new(),
            hex_columns: Vec::new(),
            layout: None,
        }
    }

    fn style(&self, style: Style) -> Style {
        if self.colors { style } else { Style::new() }
    }

    fn is_number(&self, column: usize) -> bool {
        self.schema.field(column).data_type().is_numeric()
    }

    fn cells(&self, batch: &RecordBatch) -> Result<Vec<Cells>> {
        let safe =
            |cells: Cells| cells.into_iter().map(|cell| cell.map(|text| printable(&text).into_owned())).collect();
        Ok(readable(batch, &self.hex_columns)?.into_iter().map(safe).collect())
    }

    fn lay_out(&self, names: &[String], columns: &[Cells]) -> Layout {
        let values: Vec<usize> = columns.iter().map(widest).collect();
        let mut widths: Vec<usize> = names.iter().zip(&values).map(|(name, value)| name.width().max(*value)).collect();
        let Some(room) = self.terminal_width else {
            return Layout { widths: widths.into_iter().map(|width| width.min(WIDEST_PADDING)).collect(), bar: None };
        };
        // A number is never cut.
        let narrowest =
            |column: usize| NARROWEST_TEXT.min(room).max(if self.is_number(column) { values[column] } else { 0 });
        let squeezed = |widths: &[usize], most: usize| -> Vec<usize> {
            widths.iter().enumerate().map(|(column, width)| most.max(narrowest(column)).min(*width)).collect()
        };
        let total = |widths: &[usize]| widths.iter().sum::<usize>() + GAP.len() * widths.len().saturating_sub(1);
        while widths.len() > 1 && total(&squeezed(&widths, 0)) > room {
            widths.pop();
        }
        let most = (0..=room).rev().find(|most| total(&squeezed(&widths, *most)) <= room).unwrap_or(0);
        let widths = squeezed(&widths, most);
        let has_room = total(&widths) + 1 + BAR_WIDTH <= room;
        Layout { bar: (0..widths.len()).find(|column| has_room && is_share(self.schema.field(*column))), widths }
    }

    fn print_held(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let batch = concat_batches(&self.schema, &std::mem::take(&mut self.held))?;
        let names: Vec<String> =
            self.schema.fields().iter().map(|field| printable(field.name()).into_owned()).collect();
        if names == ["plan_type", "plan"] {
            return print_plans(&batch, out);
        }
        self.hex_columns = hex_columns(&batch);
        let columns = self.cells(&batch)?;
        if let Some(room) = self.terminal_width.filter(|_| names == ["item", "value"] && !self.is_number(1)) {
            return self.print_prose(&columns, room, out);
        }
        let layout = self.lay_out(&names, &columns);
        if self.rows == 1 && layout.widths.len() < names.len() {
            return self.print_upright(&names, &columns, out);
        }
        let bold = self.style(Style::new().bold());
        self.print_line(&layout, |column| (&names[column], bold), None, out)?;
        let rules: Vec<String> = layout.widths.iter().map(|width| "─".repeat(*width)).collect();
        self.print_line(&layout, |column| (&rules[column], self.style(Style::new().dimmed())), None, out)?;
        self.print_rows(&layout, &batch, &columns, out)?;
        self.layout = Some(layout);
        Ok(())
    }

    fn print_rows(&self, layout: &Layout, batch: &RecordBatch, columns: &[Cells], out: &mut Vec<u8>) -> Result<()> {
        let shares = layout.bar.map(|column| numbers(batch, column)).transpose()?;
        let null = ("NULL", self.style(Style::new().dimmed()));
        (0..batch.num_rows()).try_for_each(|row| {
            let cell = |column: usize| columns[column][row].as_deref().map_or(null, |text| (text, Style::new()));
            self.print_line(layout, cell, shares.as_ref().and_then(|shares| shares[row]), out)
        })
    }

    fn print_line<'a>(
        &self,
        layout: &Layout,
        cell: impl Fn(usize) -> (&'a str, Style),
        share: Option<f64>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut line = String::new();
        for (column, width) in layout.widths.iter().enumerate() {
            let (text, style) = cell(column);
            let may_cut = self.terminal_width.is_some() && !(self.is_number(column) && self.layout.is_some());
            let text = if may_cut { cut(text, *width) } else { text.into() };
            let padding = " ".repeat(width.saturating_sub(text.width()));
            let (before, after) = if self.is_number(column) { (&*padding, "") } else { ("", &*padding) };
            line += &format!("{before}{style}{text}{style:#}{after}");
            if layout.bar == Some(column) {
                let style = self.style(AnsiColor::Cyan.on_default());
                line += &format!(" {style}{:BAR_WIDTH$}{style:#}", bar(share.unwrap_or(0.0) / 100.0, BAR_WIDTH));
            }
            line += GAP;
        }
        Ok(writeln!(out, "{}", line.trim_end())?)
    }

    /// Where a whole result is short of room, takes off last columns that only repeat one profile or event.
    /// Returns a note with the values of those columns.
    fn drop_repeated_labels(&mut self) -> Result<Option<String>> {
        let Some(room) = self.terminal_width else { return Ok(None) };
        let batch = concat_batches(&self.schema, &self.held)?;
        let columns = readable(&batch, &hex_columns(&batch))?;
        let fields = self.schema.fields();
        let width: usize =
            fields.iter().zip(&columns).map(|(field, cells)| widest(cells).max(field.name().width()) + GAP.len()).sum();
        let bar = if fields.iter().any(|field| is_share(field)) { 1 + BAR_WIDTH } else { 0 };
        let is_repeated = |column: &usize| {
            LABELS.contains(&fields[*column].name().as_str())
                && columns[*column].iter().all(|cell| *cell == columns[*column][0])
        };
        let kept = fields.len() - (1..fields.len()).rev().take_while(is_repeated).count();
        if self.rows == 0 || kept == fields.len() || width + bar <= room + GAP.len() {
            return Ok(None);
        }
        let label = |column: usize| {
            format!("{} {}", fields[column].name(), printable(columns[column][0].as_deref().unwrap_or("NULL")))
        };
        let note = (kept..fields.len()).map(label).collect::<Vec<_>>().join(", ");
        let batch = batch.project(&Vec::from_iter(0..kept))?;
        (self.schema, self.held) = (batch.schema(), vec![batch]);
        Ok(Some(note))
    }

    /// Items and their values, as `summary` has them, are sentences: they are wrapped and not cut.
    fn print_prose(&self, columns: &[Cells], room: usize, out: &mut Vec<u8>) -> Result<()> {
        let (width, bold) = (widest(&columns[0]).min(room / 2), self.style(Style::new().bold()));
        let options = textwrap::Options::new(room.saturating_sub(width + GAP.len()).max(1));
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (item, value) in columns[0].iter().zip(&columns[1]) {
            let mut item = cut(item.as_deref().unwrap_or("NULL"), width);
            for line in textwrap::wrap(value.as_deref().unwrap_or("NULL"), &options) {
                writeln!(out, "{bold}{:width$}{bold:#}{GAP}{line}", std::mem::take(&mut item))?;
            }
        }
        Ok(())
    }

    /// One row that is too wide is shown with a line for each column.
    fn print_upright(&self, names: &[String], columns: &[Cells], out: &mut Vec<u8>) -> Result<()> {
        let room = self.terminal_width.unwrap_or(usize::MAX);
        let width = names.iter().map(|name| name.width()).max().unwrap_or(0).min(room / 2);
        let bold = self.style(Style::new().bold());
        for (name, cells) in names.iter().zip(columns) {
            let value = cut(cells[0].as_deref().unwrap_or("NULL"), room.saturating_sub(width + GAP.len()));
            writeln!(out, "{bold}{:>width$}{bold:#}{GAP}{value}", cut(name, width))?;
        }
        Ok(())
    }
}

impl Encoder for Table {
    fn rows(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let shown = batch.slice(0, batch.num_rows().min(self.max_rows.saturating_sub(self.rows)));
        self.rows += batch.num_rows();
        match &self.layout {
            Some(_) if shown.num_rows() == 0 => Ok(()),
            Some(layout) => self.print_rows(layout, &shown, &self.cells(&shown)?, out),
            None => {
                self.held.push(shown);
                if self.rows > self.max_rows.min(MEASURED_ROWS) { self.print_held(out) } else { Ok(()) }
            }
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let mut notes = Vec::new();
        if self.layout.is_none() {
            notes.extend(self.drop_repeated_labels()?);
            self.print_held(out)?;
        }
        if self.rows > self.max_rows {
            notes.push(format!("{} of {} rows: --max-rows 0 or .maxrows 0 shows all", self.max_rows, self.rows));
        } else if self.rows == 0 && self.terminal_width.is_some() {
            notes.push("no rows".into());
        }
        if let Some(layout) = self.layout.as_ref().filter(|layout| layout.widths.len() < self.schema.fields().len()) {
            let hidden: Vec<_> =
                self.schema.fields()[layout.widths.len()..].iter().map(|field| printable(field.name())).collect();
            notes.push(format!(
                "no room for {} of {} columns: {}",
                hidden.len(),
                self.schema.fields().len(),
                hidden.join(", ")
            ));
        }
        let dim = self.style(Style::new().dimmed());
        let room = self.terminal_width.unwrap_or(usize::MAX).saturating_sub(2);
        notes.iter().try_for_each(|note| Ok(writeln!(out, "{dim}({}){dim:#}", cut(note, room))?))
    }
}

fn widest(cells: &Cells) -> usize {
    cells.iter().map(|cell| cell.as_deref().unwrap_or("NULL").width()).max().unwrap_or(0)
}

/// `EXPLAIN` gives texts of many lines.
fn print_plans(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    for (kind, plan) in texts(batch, 0)?.into_iter().flatten().zip(texts(batch, 1)?.into_iter().flatten()) {
        writeln!(out, "{}:", printable(&kind))?;
        printable_lines(&plan).lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    Ok(())
}

/// `text` in at most `width` columns of a terminal.
pub fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn bar(fraction: f64, width: usize) -> String {
    let eighths = (fraction.clamp(0.0, 1.0) * (8 * width) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
