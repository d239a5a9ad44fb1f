//! `jit-PID.dump`: timed records of code being loaded and moved, with its source lines.

use std::ops::Range;
use std::sync::Arc;

use gimli::{EndianSlice, Reader as _, RunTimeEndian};
use rustc_hash::FxHashMap;

use super::{JitCode, JitFunction, Line};
use crate::source::SourceLine;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

const HEADER_SIZE: usize = 40;
const RECORD_HEADER_SIZE: usize = 16;
const RECORD_ALIGNMENT: usize = 8;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const UNWINDING: u32 = 4;
const TIMES_ARE_TSC: u64 = 1;
/// V8 fills the header's spare word with this.
const V8_MARK: u32 = 0xdead_beef;
/// V8, LLVM and others add the size of an ELF header to the address of each line, to suit the files that `perf inject`
/// once made.
const LINE_BIAS: u64 = 0x40;

#[derive(Default)]
struct Parser<'a> {
    code: JitCode,
    is_from_v8: bool,
    /// Lines by code address, until the load that they precede.
    pending_lines: FxHashMap<u64, Range<u32>>,
    /// The `.eh_frame` of the next load.
    pending_frames: Range<usize>,
    /// Positions in `code.functions` by the runtime's index.
    loaded: FxHashMap<u64, usize>,
    paths: FxHashMap<&'a [u8], Arc<str>>,
}

pub(super) fn parse(data: &[u8]) -> JitCode {
    let mut parser = Parser::default();
    parser.code.damage = parser.file(data).err();
    if parser.is_from_v8 || has_line_bias(&parser.code) {
        parser.code.lines.iter_mut().for_each(|line| line.offset = line.offset.saturating_sub(LINE_BIAS));
    }
    parser.code
}

/// No header field tells. With the bias, no line starts below it, and either a function's first line starts exactly
/// there, or a last line seems to lie beyond its function.
fn has_line_bias(code: &JitCode) -> bool {
    let overruns = |function: &JitFunction| {
        let lines = &code.lines[function.lines.start as usize..function.lines.end as usize];
        lines.last().is_some_and(|line| line.offset > function.end - function.start)
    };
    let lowest = code.lines.iter().map(|line| line.offset).min().unwrap_or(0);
    lowest == LINE_BIAS || lowest > LINE_BIAS && code.functions.iter().any(overruns)
}

impl<'a> Parser<'a> {
    fn file(&mut self, data: &'a [u8]) -> Result<(), String> {
        let endian = match data.first_chunk() {
            Some(b"DTiJ") => RunTimeEndian::Little,
            Some(b"JiTD") => RunTimeEndian::Big,
            _ => return Err("not a jitdump".into()),
        };
        let mut rest = Reader::new(data, endian);
        self.header(&mut rest).ok_or("the header is damaged")?;
        while !rest.is_empty() {
            let at = data.len() - rest.len();
            self.record(&mut rest).ok_or_else(|| format!("the record at byte {at} is damaged or cut short"))?;
        }
        Ok(())
    }

    fn header(&mut self, rest: &mut Reader<'a>) -> Option<()> {
        let [_magic, _version, size, machine, spare, _pid] = words(rest)?;
        let [_time, flags] = long_words(rest)?;
        self.code.has_times = flags & TIMES_ARE_TSC == 0;
        self.code.machine = machine as u16;
        self.is_from_v8 = spare == V8_MARK;
        rest.skip((size as usize).checked_sub(HEADER_SIZE)?).ok()
    }

    fn record(&mut self, rest: &mut Reader<'a>) -> Option<()> {
        let [kind, size] = words(rest)?;
        let time = rest.read_u64().ok()?;
        let time = if self.code.has_times { time } else { 0 };
        let body = &mut rest.split((size as usize).checked_sub(RECORD_HEADER_SIZE)?).ok()?;
        match kind {
            LOAD => {
                let [_pid_and_tid, _vma, start, size, index] = long_words(body)?;
                let name = self.code.add_name(&body.read_null_terminated_slice().ok()?)?;
                let lines = self.pending_lines.remove(&start).unwrap_or_default();
                self.loaded.insert(index, self.code.functions.len());
                let code = self.code.add_bytes(body.get(..size as usize).unwrap_or_default());
                let (end, eh_frame) = (start.checked_add(size)?, std::mem::take(&mut self.pending_frames));
                self.code.functions.push(JitFunction { start, end, time, name, lines, code, eh_frame });
            }
            UNWINDING => {
                let [size, header_size, _mapped_size] = long_words(body)?;
                let frames = size.checked_sub(header_size).and_then(|size| body.get(..size as usize));
                self.pending_frames = self.code.add_bytes(frames.unwrap_or_default());
            }
            MOVE => {
                let [_pid_and_tid, _vma, _old, start, size, index] = long_words(body)?;
                if let Some(&position) = self.loaded.get(&index) {
                    let moved = self.code.functions[position].clone();
                    self.code.functions.push(JitFunction { start, end: start.checked_add(size)?, time, ..moved });
                }
            }
            LINES => {
                let before = self.code.lines.len();
                if self.lines(body).is_none() {
                    self.code.lines.truncate(before);
                    self.code.garbled_line_records += 1;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn lines(&mut self, body: &mut Reader<'a>) -> Option<()> {
        let [start, count] = long_words(body)?;
        let first = self.code.lines.len();
        let mut path = Arc::from("");
        for _ in 0..count {
            let offset = body.read_u64().ok()?.saturating_sub(start);
            let [line, _column] = words(body)?;
            let name = body.read_null_terminated_slice().ok()?.slice();
            // This byte stands for the path of the entry before.
            if name != b"\xff" {
                path = self.paths.entry(name).or_insert_with(|| String::from_utf8_lossy(name).into()).clone();
            }
            self.code.lines.push(Line { offset, source: SourceLine { path: path.clone(), line } });
        }
        // Node 20 writes garbage with NULs in it for some paths. The entries then end early.
        if body.len() >= RECORD_ALIGNMENT {
            return None;
        }
        self.code.lines[first..].sort_by_key(|line| line.offset);
        self.pending_lines.insert(start, first as u32..self.code.lines.len() as u32);
        Some(())
    }
}

fn words<const N: usize>(reader: &mut Reader) -> Option<[u32; N]> {
    (reader.len() >= 4 * N).then(|| [(); N].map(|()| reader.read_u32().unwrap_or_default()))
}

fn long_words<const N: usize>(reader: &mut Reader) -> Option<[u64; N]> {
    (reader.len() >= 8 * N).then(|| [(); N].map(|()| reader.read_u64().unwrap_or_default()))
}
