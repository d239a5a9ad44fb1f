//! perf's layout of a sample.

use std::fmt::Write;
use std::ops::Range;

use datafusion::arrow::array::RecordBatch;
use perfql_render::printable;

use super::ScriptOptions;
use super::fields::{Field, Fields};
use crate::stacks::Stacks;
use crate::values::Values;

/// What a row of samples or of locations begins with.
pub(super) const CODE_COLUMNS: [&str; 7] =
    ["ip", "signature", "symbol_offset", "dso", "dso_path", "dso_offset", "srcline"];
const AFTER_CODE: usize = CODE_COLUMNS.len();

pub(super) struct EventLook {
    pub name: String,
    pub fields: Fields,
    pub has_chain: bool,
}

pub(super) struct Writer {
    events: Vec<EventLook>,
    name_width: usize,
    frames: Vec<String>,
    stacks: Stacks,
    max_stack: usize,
    is_in_nanoseconds: bool,
}

/// A row of locations, as a line of a call chain.
pub(super) fn frame(row: Values, fields: Fields) -> String {
    let mut line = String::from("\t");
    _ = write_code(&mut line, row, fields, row.is(AFTER_CODE));
    line + "\n"
}

fn write_code(out: &mut String, row: Values, fields: Fields, is_inlined: bool) -> std::fmt::Result {
    let (symbol, offset) = (row.text(1).map(printable), row.address(5));
    // The kernel's recorded path has the name of a symbol after it.
    let object = row.text(3).filter(|name| name.starts_with("[kernel.kallsyms]")).or(row.text(4)).map(printable);
    write!(out, "{:16x}", row.address(0).unwrap_or(0))?;
    if fields.has(Field::Sym) {
        write!(out, " {}", symbol.as_deref().unwrap_or("[unknown]"))?;
        if let Some(offset) = row.integer(2).filter(|_| fields.has(Field::Symoff)) {
            write!(out, "+{offset:#x}")?;
        }
    }
    if !is_inlined && (fields.has(Field::Dso) || fields.has(Field::Dsoff)) {
        write!(out, " ({}", object.as_deref().unwrap_or("[unknown]"))?;
        if let Some(offset) = offset.filter(|offset| fields.has(Field::Dsoff) && Some(*offset) != row.address(0)) {
            write!(out, "+{offset:#x}")?;
        }
        out.push(')');
    }
    match (row.text(6), row.text(3).zip(offset)) {
        _ if !fields.has(Field::Srcline) => {}
        (Some(line), _) => write!(out, "\n  {}", printable(line))?,
        (None, Some((dso, offset))) => write!(out, "\n  {}[{offset:x}]", printable(dso))?,
        (None, None) => {}
    }
    out.write_str(if is_inlined { " (inlined)" } else { "" })
}

/// Writes `text` at the right of so many columns, and then `end`. With `write!`, this took a quarter of all the time.
fn put(out: &mut String, fill: char, width: usize, text: &str, end: &str) {
    out.extend(std::iter::repeat_n(fill, width.saturating_sub(text.chars().count())));
    out.push_str(text);
    out.push_str(end);
}

fn put_number(out: &mut String, fill: char, width: usize, number: impl itoa::Integer, end: &str) {
    put(out, fill, width, itoa::Buffer::new().format(number), end);
}

impl Writer {
    pub fn new(events: Vec<EventLook>, frames: Vec<String>, stacks: Stacks, options: &ScriptOptions) -> Writer {
        let name_width = events.iter().map(|event| event.name.len()).max().unwrap_or(0);
        let max_stack = options.max_stack.map_or(usize::MAX, usize::from);
        Writer { events, name_width, frames, stacks, max_stack, is_in_nanoseconds: options.ns }
    }

    /// Whether any sample shows its own address, and not a chain.
    pub fn needs_code(&self) -> bool {
        self.events
            .iter()
            .any(|event| event.fields.has(Field::Ip) && !event.has_chain && !event.name.starts_with("dummy"))
    }

    pub fn text(&self, batch: &RecordBatch, rows: Range<usize>) -> String {
        let mut text = String::with_capacity(rows.len() * if self.frames.is_empty() { 128 } else { 1024 });
        rows.for_each(|row| _ = self.write_sample(&mut text, Values::at(batch, row)));
        text
    }

    fn write_sample(&self, out: &mut String, row: Values) -> std::fmt::Result {
        let [stack, comm, pid, tid, cpu, time, period, event, trace] = std::array::from_fn(|at| AFTER_CODE + at);
        let name = row.text(event).unwrap_or_default();
        let Some(&EventLook { fields, has_chain, .. }) = self.events.iter().find(|event| event.name == name) else {
            return Ok(());
        };
        let shown = |field, column| row.integer(column).filter(|_| fields.has(field));
        if fields.has(Field::Comm) {
            put(out, ' ', if has_chain { 0 } else { 16 }, &printable(row.text(comm).unwrap_or_default()), " ");
        }
        match [(Field::Pid, pid), (Field::Tid, tid)]
            .map(|(field, column)| fields.has(field).then(|| row.integer(column).unwrap_or(-1)))
        {
            [Some(pid), Some(tid)] => write!(out, "{pid:7}/{tid:<7} ")?,
            [Some(id), None] | [None, Some(id)] => put_number(out, ' ', 7, id, " "),
            [None, None] => {}
        }
        if let Some(cpu) = shown(Field::Cpu, cpu) {
            out.push('[');
            put_number(out, '0', 3, cpu, "] ");
        }
        if let Some(time) = shown(Field::Time, time) {
            let (digits, unit) = if self.is_in_nanoseconds { (9, 1) } else { (6, 1000) };
            put_number(out, ' ', 5, time / 1_000_000_000, ".");
            put_number(out, '0', digits, time % 1_000_000_000 / unit, ": ");
        }
        if let Some(period) = shown(Field::Period, period) {
            put_number(out, ' ', 10, period as u64, " ");
        }
        if fields.has(Field::Event) {
            put(out, ' ', self.name_width, &printable(name), ": ");
        }
        if let Some(trace) = row.text(trace).filter(|_| fields.has(Field::Trace)) {
            out.push_str(&printable(trace));
        }
        if has_chain {
            out.push('\n');
            let frames = self.stacks.of(row.integer(stack)).iter().take(self.max_stack);
            frames.for_each(|&frame| out.push_str(&self.frames[frame as usize]));
        } else if fields.has(Field::Ip) {
            out.push(' ');
            write_code(out, row, fields, false)?;
        }
        out.write_char('\n')
    }
}
