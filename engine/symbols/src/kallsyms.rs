//! The kernel's own list of its symbols: `ADDRESS TYPE NAME [MODULE]`.
//!
//! The kernel formats `/proc/kallsyms` as it is read, which costs far more than parsing it. So a
//! file is first read only to the end of the kernel's code, where nearly all samples fall.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use memchr::memmem;
use parking_lot::Mutex;

use crate::bytes::{self, Bytes, MAX_IN_MEMORY};
use crate::problem::{Problem, ProblemKind};
use crate::table::{Binding, Listed, PAGE, SymbolTable, TableBuilder};
use crate::text::{self, BadLines};

pub(crate) const LIVE_KALLSYMS: &str = "/proc/kallsyms";

/// The symbols of `module` (like `[snd_hda]`) or, with `None`, of the kernel itself, and a
/// description of the lines that could not be parsed.
pub fn parse_kallsyms(text: Vec<u8>, module: Option<&str>) -> (SymbolTable, Option<String>) {
    let parsed = parse(&text.into(), module);
    (parsed.table, parsed.damage)
}

struct Parsed {
    table: SymbolTable,
    first_function: u64,
    damage: Option<String>,
}

fn parse(text: &Bytes, module: Option<&str>) -> Parsed {
    const TYPICAL_LINE: usize = 40;
    let mut builder = TableBuilder::default();
    let source = builder.add_source(text.clone(), if module.is_none() { text.len() / TYPICAL_LINE } else { 0 });
    let wanted = module.unwrap_or_default().as_bytes();
    let whole: &[u8] = text;
    let mut bad = BadLines::default();
    let mut first_function = u64::MAX;
    for (number, line) in text::lines(whole).filter(|(_, line)| wanted.is_empty() || line.ends_with(wanted)) {
        let Some((start, &[kind, b' ' | b'\t', ref rest @ ..])) = text::hex_field(line) else {
            bad.add(number);
            continue;
        };
        let module_at = rest.ends_with(b"]").then(|| memchr::memrchr(b'[', rest)).flatten();
        let (name, owner) = rest.split_at(module_at.unwrap_or(rest.len()));
        let name = name.trim_ascii();
        let binding = match kind {
            b'T' | b'D' | b'B' => Binding::Global,
            b't' | b'd' | b'b' | b'w' => Binding::Local,
            b'W' => Binding::Weak,
            _ => continue,
        };
        let is_label = matches!(name, [] | [b'$', ..] | [b'.', b'L', ..] | [b'L', b'0', ..]);
        if owner == wanted && !is_label {
            if matches!(kind, b'T' | b't' | b'W' | b'w') {
                first_function = first_function.min(start);
            }
            let at = text::offset_in(whole, name);
            let (name, name_end) = (at as u32, (at + name.len()) as u32);
            builder.push(Listed { start, size: 0, name, name_end, source, typed: true, binding });
        }
    }
    Parsed { table: builder.finish(), first_function, damage: bad.describe("ADDRESS TYPE NAME") }
}

/// The first part of a file, or all of it.
pub(crate) struct Part {
    text: Bytes,
    pub table: SymbolTable,
    /// The address at which `table` stops being complete, if it does.
    pub end: Option<u64>,
    pub damage: Option<Problem>,
}

pub(crate) struct KallsymsFile {
    pub path: PathBuf,
    /// Stays open between the two reads, since seeking would make the kernel start over.
    unread: Mutex<Option<File>>,
    head: OnceLock<Result<Part, Problem>>,
    whole: OnceLock<Option<Part>>,
}

impl KallsymsFile {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), unread: Mutex::default(), head: OnceLock::new(), whole: OnceLock::new() }
    }

    pub fn head(&self) -> Result<&Part, Problem> {
        self.head.get_or_init(|| self.read_head()).as_ref().map_err(Problem::clone)
    }

    pub fn changed_file(&self) -> Option<PathBuf> {
        self.head.get()?.as_ref().ok()?.text.changed_file()
    }

    pub fn whole(&self) -> Option<&Part> {
        let head = self.head().ok()?;
        if head.end.is_none() {
            return Some(head);
        }
        let read_rest = || {
            let file = self.unread.lock().take()?;
            let mut text = head.text.to_vec();
            file.take(MAX_IN_MEMORY).read_to_end(&mut text).ok()?;
            Some(self.part(text.into(), None))
        };
        self.whole.get_or_init(read_rest).as_ref()
    }

    /// A module's symbols, if its code began in the page at `start`. It moves with every load.
    pub fn module(&self, name: &str, start: u64) -> Option<SymbolTable> {
        let parsed = parse(&self.whole()?.text, Some(name));
        (!parsed.table.is_empty() && parsed.first_function.wrapping_sub(start) < PAGE).then_some(parsed.table)
    }

    fn read_head(&self) -> Result<Part, Problem> {
        let unreadable = |error| Problem::unreadable(&self.path, &error);
        let mut file = bytes::open_regular(&self.path).map_err(unreadable)?;
        let (text, end) = read_code(&mut file, &self.path).map_err(unreadable)?;
        let part = self.part(text, end);
        let reason = |what| format!("{} {what}", self.path.display());
        if part.table.is_empty() {
            return Err(part.damage.unwrap_or_else(|| Problem::corrupt(&self.path, "lists no kernel symbols")));
        }
        if part.table.last_address() == Some(0) {
            return Err(Problem::new(
                ProblemKind::Restricted,
                reason("shows every address as zero"),
                "set kernel.kptr_restrict to 0, and either read it as root or set kernel.perf_event_paranoid to 1",
            ));
        }
        *self.unread.lock() = end.map(|_| file);
        Ok(part)
    }

    fn part(&self, text: Bytes, end: Option<u64>) -> Part {
        let decoded = encoding_rs::UTF_8.decode(&text).0;
        let text = if decoded.as_bytes() == &*text { text.clone() } else { decoded.into_owned().into_bytes().into() };
        // A first part may stop in the middle of a line.
        let lines = end.and_then(|_| text.part(0, memchr::memrchr(b'\n', &text)? as u64));
        let Parsed { table, damage, .. } = parse(lines.as_ref().unwrap_or(&text), None);
        Part { text, table, end, damage: damage.map(|what| Problem::corrupt(&self.path, what)) }
    }
}

/// Maps a saved file whole, since it need not be sorted. Reads one that the kernel generates up
/// to `_etext`, and returns that symbol's address, or just far enough to see that it is hidden.
fn read_code(file: &mut File, path: &Path) -> io::Result<(Bytes, Option<u64>)> {
    const STEP: u64 = 32 << 10;
    let size = file.metadata()?.len();
    if size > MAX_IN_MEMORY {
        return Err(bytes::too_large());
    }
    if size > 0 {
        return Ok((Bytes::map(file, path)?, None));
    }
    let mut text = Vec::with_capacity(8 << 20);
    let end_of_code = memmem::Finder::new(b" _etext\n");
    loop {
        let searched = text.len().saturating_sub(end_of_code.needle().len());
        if file.take(STEP).read_to_end(&mut text)? == 0 || text.len() as u64 > MAX_IN_MEMORY {
            return Ok((text.into(), None));
        }
        let address_at = |at: usize| {
            let line = memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
            text::hex_field(&text[line..]).map(|(address, _)| address)
        };
        let end = end_of_code.find(&text[searched..]).and_then(|at| address_at(searched + at));
        let hidden = memchr::memrchr(b'\n', &text).and_then(address_at).filter(|&last| last == 0);
        if let Some(end) = end.or(hidden) {
            return Ok((text.into(), Some(end)));
        }
    }
}
