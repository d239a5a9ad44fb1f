//! perf's layout of a sample.

use std::fmt::Write;
use std::ops::Range;

use datafusion::arrow::array::RecordBatch;
use perfql_profile::call_tree::StacksById;
use perfql_render::printable;

use super::ScriptOptions;
use super::fields::{Field, Fields};
use crate::values::{Addresses, Integers, Texts, rows_of};

/// The columns that describe code, in rows of samples and of frames.
struct CodeColumns<'a> {
    ip: Addresses<'a>,
    signature: Texts<'a>,
    symbol_offset: Integers<'a>,
    dso: Texts<'a>,
    dso_path: Texts<'a>,
    dso_offset: Addresses<'a>,
    srcline: Texts<'a>,
}

impl<'a> CodeColumns<'a> {
    fn of(batch: &'a RecordBatch) -> Self {
        let [signature, dso, dso_path, srcline] =
            ["signature", "dso", "dso_path", "srcline"].map(|it| Texts::of(batch, it));
        let [ip, dso_offset] = ["ip", "dso_offset"].map(|it| Addresses::of(batch, it));
        CodeColumns {
            ip,
            signature,
            symbol_offset: Integers::of(batch, "symbol_offset"),
            dso,
            dso_path,
            dso_offset,
            srcline,
        }
    }
}

struct SampleColumns<'a> {
    code: CodeColumns<'a>,
    texts: [Texts<'a>; 3],
    numbers: [Integers<'a>; 5],
}

pub(super) struct EventLook {
    pub name: String,
    pub fields: Fields,
    pub has_chain: bool,
}

pub(super) struct Writer {
    events: Vec<EventLook>,
    name_width: usize,
    frames: Vec<String>,
    stacks: StacksById,
    max_stack: usize,
    is_in_nanoseconds: bool,
}

/// Formats each row of `_script_frames` as a line of a call chain.
pub(super) fn frames(locations: &RecordBatch, fields: Fields) -> Vec<String> {
    let code = CodeColumns::of(locations);
    Vec::from_iter(rows_of(locations).map(|row| {
        let mut line = String::from("\t");
        _ = write_code(&mut line, &code, row.number, fields, row.is("inlined"));
        line + "\n"
    }))
}

fn write_code(out: &mut String, code: &CodeColumns, row: usize, fields: Fields, is_inlined: bool) -> std::fmt::Result {
    let (symbol, offset, ip, dso) =
        (code.signature.get(row).map(printable), code.dso_offset.get(row), code.ip.get(row), code.dso.get(row));
    // The kernel's recorded path ends in a symbol, as in `[kernel.kallsyms]_text`, so print its short name.
    let object = dso.filter(|name| name.starts_with("[kernel.kallsyms]")).or(code.dso_path.get(row)).map(printable);
    write!(out, "{:16x}", ip.unwrap_or(0))?;
    if fields.has(Field::Sym) {
        write!(out, " {}", symbol.as_deref().unwrap_or("[unknown]"))?;
        if let Some(offset) = code.symbol_offset.get(row).filter(|_| fields.has(Field::Symoff)) {
            write!(out, "+{offset:#x}")?;
        }
    }
    if !is_inlined && (fields.has(Field::Dso) || fields.has(Field::Dsoff)) {
        write!(out, " ({}", object.as_deref().unwrap_or("[unknown]"))?;
        if let Some(offset) = offset.filter(|offset| fields.has(Field::Dsoff) && Some(*offset) != ip) {
            write!(out, "+{offset:#x}")?;
        }
        out.push(')');
    }
    match (code.srcline.get(row), dso.zip(offset)) {
        _ if !fields.has(Field::Srcline) => {}
        (Some(line), _) => write!(out, "\n  {}", printable(line))?,
        (None, Some((dso, offset))) => write!(out, "\n  {}[{offset:x}]", printable(dso))?,
        (None, None) => {}
    }
    out.write_str(if is_inlined { " (inlined)" } else { "" })
}

/// Appends `text` right-aligned to `width`, then `end`. Padding with `write!` costs a quarter of the run time.
fn put(out: &mut String, fill: char, width: usize, text: &str, end: &str) {
    out.extend(std::iter::repeat_n(fill, width.saturating_sub(text.chars().count())));
    out.push_str(text);
    out.push_str(end);
}

fn put_number(out: &mut String, fill: char, width: usize, number: impl itoa::Integer, end: &str) {
    put(out, fill, width, itoa::Buffer::new().format(number), end);
}

impl Writer {
    pub fn new(events: Vec<EventLook>, frames: Vec<String>, stacks: StacksById, options: &ScriptOptions) -> Writer {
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
        let columns = SampleColumns {
            code: CodeColumns::of(batch),
            texts: ["command", "event", "trace"].map(|it| Texts::of(batch, it)),
            numbers: ["pid", "tid", "cpu", "time", "period"].map(|it| Integers::of(batch, it)),
        };
        let ids = Integers::of(batch, "stack_id");
        let stacks = self.stacks.nodes(rows.len(), |row| ids.get(rows.start + row));
        // Walking each stack once beforehand lets their cache misses overlap.
        let (mut frames, mut ends) = (Vec::new(), vec![0]);
        for stack in stacks {
            frames.extend(self.stacks.tree.path(stack).take(self.max_stack));
            ends.push(frames.len());
        }
        for (row, ends) in rows.zip(ends.windows(2)) {
            _ = self.write_sample(&mut text, &columns, row, &frames[ends[0]..ends[1]]);
        }
        text
    }

    fn write_sample(&self, out: &mut String, columns: &SampleColumns, row: usize, frames: &[u32]) -> std::fmt::Result {
        let [comm, event, trace] = columns.texts.each_ref().map(|it| it.get(row));
        let [pid, tid, cpu, time, period] = columns.numbers.each_ref().map(|it| it.get(row));
        let name = event.unwrap_or_default();
        let Some(&EventLook { fields, has_chain, .. }) = self.events.iter().find(|event| event.name == name) else {
            return Ok(());
        };
        let shown = |field, value: Option<i64>| value.filter(|_| fields.has(field));
        if fields.has(Field::Comm) {
            put(out, ' ', if has_chain { 0 } else { 16 }, &printable(comm.unwrap_or_default()), " ");
        }
        match [(Field::Pid, pid), (Field::Tid, tid)].map(|(field, id)| fields.has(field).then(|| id.unwrap_or(-1))) {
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
        if let Some(trace) = trace.filter(|_| fields.has(Field::Trace)) {
            out.push_str(&printable(trace));
        }
        if has_chain {
            out.push('\n');
            frames.iter().for_each(|&frame| out.push_str(&self.frames[frame as usize]));
        } else if fields.has(Field::Ip) {
            out.push(' ');
            write_code(out, &columns.code, row, fields, false)?;
        }
        out.write_char('\n')
    }
}
