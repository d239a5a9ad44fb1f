//! A report in the layout of `perf report --stdio`.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use perfql_render::{cut, printable};
use rayon::prelude::*;
use unicode_width::UnicodeWidthStr;

use crate::columns::Column;
use crate::fields::Style;
use crate::graph::Graphs;
use crate::mode::Mode;
use crate::rows::Rows;

const HIERARCHY_INDENT: usize = 3;

/// A report whose queries have all run.
pub struct Text {
    /// Comment lines for the top.
    pub(crate) notes: Vec<String>,
    pub(crate) events: Vec<String>,
    /// For each of `events`: what follows its total, and what that is divided by.
    pub(crate) units: Vec<(String, i64)>,
    /// One set of rows or, for a hierarchy, one for each of its levels.
    pub(crate) levels: Vec<Rows>,
    pub(crate) is_hierarchy: bool,
    /// The call graphs under the rows of the last level.
    pub(crate) graphs: Option<Graphs>,
    /// The names of columns that were computed but are not to be printed.
    pub(crate) left_out: Vec<&'static str>,
    pub(crate) separator: Option<String>,
    /// `--column-widths`, from left to right. 0 means as wide as needed.
    pub(crate) widths: Vec<u16>,
    pub(crate) is_quiet: bool,
}

/// How one column is printed.
struct Slot<'a> {
    column: usize,
    header: &'a str,
    width: usize,
    is_key: bool,
    is_right_aligned: bool,
}

impl Text {
    /// Prints the report. This makes many small writes, so `out` should be buffered.
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        for note in self.notes.iter().filter(|_| !self.is_quiet) {
            writeln!(out, "# {}\n#", printable(note))?;
        }
        let below = self.rows_below()?;
        for event in &self.events {
            let rows = self.levels[0].of_event(event);
            if rows.is_empty() {
                continue;
            }
            let slots: Vec<_> = self.levels.iter().map(|level| self.slots(level, event)).collect();
            if !self.is_quiet {
                self.write_heading(out, event, rows.start, &slots)?;
            }
            let mut pending: Vec<(usize, usize)> = rows.rev().map(|row| (0, row)).collect();
            let mut order = Vec::new();
            while let Some((level, row)) = pending.pop() {
                order.push((level, row));
                pending
                    .extend(below.get(level).iter().flat_map(|it| it[row].iter().rev()).map(|&row| (level + 1, row)));
            }
            self.write_rows(out, &order, &slots)?;
            writeln!(out, "\n")?;
        }
        Ok(())
    }

    /// Formats rows in parallel, in bounded chunks so that the whole text is never in memory.
    fn write_rows(&self, out: &mut impl Write, order: &[(usize, usize)], slots: &[Vec<Slot>]) -> Result<()> {
        let rows_of_a_task = if self.graphs.is_some() { 1 } else { 128 };
        let text_of = |rows: &[(usize, usize)]| {
            let mut text = Vec::new();
            for &(level, row) in rows {
                self.write_row(&mut text, level, row, &slots[level])?;
                let graphs = self.graphs.as_ref().filter(|_| level + 1 == self.levels.len());
                graphs.map_or(Ok(()), |graphs| graphs.write(&mut text, row))?;
            }
            Ok(text)
        };
        for wave in order.chunks(16 * rayon::current_num_threads() * rows_of_a_task) {
            let texts: Vec<Vec<u8>> = wave.par_chunks(rows_of_a_task).map(text_of).collect::<Result<_>>()?;
            texts.iter().try_for_each(|text| out.write_all(text))?;
        }
        Ok(())
    }

    /// For each level but the last, maps each row to its child rows in the next level.
    fn rows_below(&self) -> Result<Vec<Vec<Vec<usize>>>> {
        let link = |(upper, lower): (&Rows, &Rows)| {
            let parts = upper.query.parts();
            let (of_upper, of_lower) = (upper.keys(true, &parts)?, lower.keys(true, &parts)?);
            let mut by_parent: HashMap<_, _> = (0..lower.len()).into_group_map_by(|&row| of_lower.get(row));
            Ok((0..upper.len()).map(|row| by_parent.remove(of_upper.get(row)).unwrap_or_default()).collect())
        };
        self.levels.iter().tuple_windows().map(link).collect()
    }

    fn slots<'r>(&self, rows: &'r Rows, event: &str) -> Vec<Slot<'r>> {
        let columns = &rows.query.columns;
        let has_children = columns.fields().any(|field| field.needs_children());
        let own_key = columns.keys().last().filter(|_| self.is_hierarchy);
        let slots = columns
            .shown
            .iter()
            .enumerate()
            .filter(|(_, shown)| !self.left_out.contains(&shown.name()))
            .filter_map(|(column, shown)| {
                let cells = || rows.of_event(event).map(|row| rows.cell(column, row));
                let (header, least, is_right_aligned) = match shown {
                    Column::Key(key) if own_key.is_some_and(|own| own.name != key.name) => return None,
                    Column::Key(key) => (key.header.as_str(), 0, key.is_right_aligned && !self.is_hierarchy),
                    Column::Field(field)
                        if field.style == Style::Split && cells().all(|cell| cell == "0.0%") && !self.is_hierarchy =>
                    {
                        return None;
                    }
                    Column::Field(field) if field.name == "overhead" && has_children => ("Self", 8, true),
                    Column::Field(field) => {
                        (field.header.as_str(), if field.style == Style::Count { 12 } else { 8 }, true)
                    }
                };
                let widths = rows.of_event(event).map(|row| rows.width(column, row));
                let width = widths.chain([header.width(), least]).max()?;
                Some(Slot { column, header, width, is_key: shown.as_key().is_some(), is_right_aligned })
            });
        let mut slots = slots.sorted_by_key(|slot| self.is_hierarchy && slot.is_key).collect_vec();
        slots
            .iter_mut()
            .zip(&self.widths)
            .filter(|(_, width)| **width > 0)
            .for_each(|(slot, width)| slot.width = (*width).into());
        slots
    }

    fn write_heading(&self, out: &mut impl Write, event: &str, row: usize, slots: &[Vec<Slot>]) -> Result<()> {
        let rows = &self.levels[0];
        let (samples, total) = (rows.total_samples[row].unwrap_or(0.0) as u64, rows.total_period(row));
        let counted = if rows.query.mode == Mode::Branch { "Branches" } else { "Samples" };
        let total_name = if rows.query.mode == Mode::Memory { "Total weight " } else { "Event count (approx.)" };
        let total = match self.events.iter().position(|known| known == event).map(|at| &self.units[at]) {
            Some((unit, snapshots @ 2..)) => {
                let mean = total.parse().unwrap_or(0.0) / *snapshots as f64;
                format!("{mean:.0}{unit}, the mean of {snapshots} snapshots")
            }
            unit => format!("{total}{}", unit.map_or("", |(unit, _)| unit)),
        };
        let samples = if samples == 0 { "an unknown number".into() } else { rounded(samples) };
        writeln!(out, "# {counted}: {samples} of event '{}'\n# {total_name}: {total}\n#", printable(event))?;
        let path = slots.iter().flatten().filter(|slot| slot.is_key).map(|slot| slot.header.trim()).join(" / ");
        let titles =
            slots[0].iter().map(|slot| if self.is_hierarchy && slot.is_key { path.as_str() } else { slot.header });
        out.write_all(b"# ")?;
        self.write_line(out, 0, slots[0].iter().zip(titles.clone()).map(|(slot, title)| (slot, title, title.width())))?;
        if self.separator.is_none() {
            let rules = slots[0].iter().zip(titles).map(|(slot, title)| ".".repeat(slot.width.max(title.width())));
            writeln!(out, "# {}\n#", rules.format("  "))?;
        }
        Ok(())
    }

    fn write_row(&self, out: &mut impl Write, level: usize, row: usize, slots: &[Slot]) -> Result<()> {
        let rows = &self.levels[level];
        let cells = slots.iter().map(|slot| (slot, rows.cell(slot.column, row), rows.width(slot.column, row)));
        self.write_line(out, if self.separator.is_some() { 0 } else { 2 } + HIERARCHY_INDENT * level, cells)
    }

    /// Writes one line. Each item of `cells` is a slot, a text and that text's display width.
    fn write_line<'c>(
        &self,
        out: &mut impl Write,
        indent: usize,
        cells: impl Iterator<Item = (&'c Slot<'c>, &'c str, usize)>,
    ) -> Result<()> {
        if let Some(separator) = &self.separator {
            // Like perf, replace the separator inside a cell, so that a name cannot add a column.
            let cells = cells.map(|(_, cell, _)| cell.trim().replace(separator.as_str(), "."));
            return Ok(writeln!(out, "{:indent$}{}", "", cells.format(separator))?);
        }
        // The last column can be thousands of characters wide, so defer padding until text follows it.
        let mut owed = indent;
        for (slot, cell, width) in cells {
            // Only keys are truncated, never numbers.
            let short = (width > slot.width && slot.is_key && !self.widths.is_empty()).then(|| cut(cell, slot.width));
            let (cell, width) = short.as_deref().map_or((cell, width), |short| (short, short.width()));
            let text = cell.trim_ascii_end();
            let padding = slot.width.saturating_sub(width);
            let (before, after) = if slot.is_right_aligned { (padding, 0) } else { (0, padding) };
            owed += before;
            if !text.is_empty() {
                write_spaces(out, std::mem::take(&mut owed))?;
                out.write_all(text.as_bytes())?;
            }
            owed += cell.len() - text.len() + after + 2;
        }
        Ok(out.write_all(b"\n")?)
    }
}

fn write_spaces(out: &mut impl Write, count: usize) -> std::io::Result<()> {
    const SPACES: [u8; 64] = [b' '; 64];
    (0..count).step_by(SPACES.len()).try_for_each(|done| out.write_all(&SPACES[..SPACES.len().min(count - done)]))
}

/// Abbreviates a count as perf does, for example `35K`.
fn rounded(mut count: u64) -> String {
    let mut unit = " ";
    for larger in ["K", "M", "G"] {
        if count > 1000 {
            (count, unit) = (count / 1000, larger);
        }
    }
    format!("{count}{unit}")
}
