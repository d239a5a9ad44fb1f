//! Names and lines of code that a runtime generated.

mod jitdump;
mod perf_map;

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::binary::require_local;
use crate::bytes;
use crate::margin::Margin;
use crate::overlaps::Overlaps;
use crate::problem::{Problem, ProblemKind};
use crate::source::SourceLine;
use crate::sources::Sources;
use crate::spec::Origin;
use crate::table::SymbolId;

const SUPPLY_MAP: &str = "have the runtime write the file (node --perf-basic-prof, python -X perf, \
    java -XX:+DumpPerfMapAtExit), or pass --symfs with a folder that holds it";

pub(crate) fn no_lines() -> Problem {
    Problem::new(
        ProblemKind::NoDebugInfo,
        "JIT code has lines only if a jitdump gives them",
        "have the runtime write a jitdump (node --perf-prof), and record with -k mono",
    )
}

struct Function {
    start: u64,
    end: u64,
    /// When it was loaded, or 0 if that is unknown.
    time: u64,
    name: Range<u32>,
    lines: Range<u32>,
}

/// The line that starts at an offset into a function.
struct Line {
    offset: u64,
    source: SourceLine,
}

/// The functions in one perf map or jitdump. Its methods panic on an id from elsewhere.
#[derive(Default)]
pub struct JitCode {
    /// Oldest first.
    functions: Vec<Function>,
    names: String,
    lines: Vec<Line>,
    overlaps: Overlaps,
    damage: Option<String>,
    garbled_line_records: usize,
}

impl JitCode {
    /// Parses lines of `START SIZE NAME`. Where they overlap, the later line wins.
    pub fn from_perf_map(text: &[u8]) -> Self {
        perf_map::parse(text).indexed()
    }

    /// Parses a jitdump, up to the first damaged record.
    pub fn from_jitdump(data: &[u8]) -> Self {
        jitdump::parse(data).indexed()
    }

    /// What could not be parsed, and where.
    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }

    /// How many functions have no lines because the runtime wrote them wrongly.
    pub fn garbled_line_records(&self) -> usize {
        self.garbled_line_records
    }

    /// The function that was loaded at `address` last, up to `time` if that is given.
    pub fn symbol_at(&self, address: u64, time: Option<u64>) -> Option<SymbolId> {
        self.symbol_around(address, time, &mut { Margin::ANY })
    }

    fn symbol_around(&self, address: u64, time: Option<u64>, margin: &mut Margin) -> Option<SymbolId> {
        let all = self.functions.len();
        let loaded = time.map_or(all, |time| self.functions.partition_point(|function| function.time <= time));
        // If only one function was ever there, clocks that disagree do not matter.
        self.overlaps.last_at(address, loaded, margin).or_else(|| self.overlaps.only_at(address, margin)).map(SymbolId)
    }

    pub fn name(&self, symbol: SymbolId) -> &str {
        let name = &self.functions[symbol.0 as usize].name;
        &self.names[name.start as usize..name.end as usize]
    }

    pub fn range(&self, symbol: SymbolId) -> Range<u64> {
        let function = &self.functions[symbol.0 as usize];
        function.start..function.end
    }

    pub fn line_at(&self, address: u64, time: Option<u64>) -> Option<SourceLine> {
        let function = &self.functions[self.symbol_at(address, time)?.0 as usize];
        let lines = &self.lines[function.lines.start as usize..function.lines.end as usize];
        let after = lines.partition_point(|line| line.offset <= address - function.start);
        Some(lines[..after].last()?.source.clone()).filter(|source| source.line != 0)
    }

    /// `None` once names no longer fit their 32-bit offsets.
    fn add_name(&mut self, name: &[u8]) -> Option<Range<u32>> {
        let start = self.names.len().try_into().ok()?;
        self.names.push_str(&String::from_utf8_lossy(name));
        Some(start..self.names.len().try_into().ok()?)
    }

    fn indexed(mut self) -> Self {
        self.functions.sort_by_key(|function| function.time);
        self.overlaps = Overlaps::new(self.functions.iter().map(|function| function.start..function.end));
        self
    }
}

/// Everything known about one process. The ids of the map follow those of the dump.
pub(crate) struct Jit {
    dump: JitCode,
    map: JitCode,
}

impl Jit {
    pub fn load(sources: &Sources, origin: &Origin, pid: u32, jitdump: Option<&Path>) -> (Self, Option<Problem>) {
        let read = |path: &Path, parse: fn(&[u8]) -> JitCode| {
            let local = sources.options.local_path(path);
            let data = require_local(sources, origin, path).and_then(|()| {
                bytes::read_snapshot(&local)
                    .map_err(|error| Problem::unreadable(&local, &error).supplied_by(SUPPLY_MAP))
            });
            match data.map(|data| parse(&data)) {
                Ok(code) => {
                    let problem = code.damage().map(|what| Problem::corrupt(&local, what));
                    (code, problem)
                }
                Err(problem) => (JitCode::default(), Some(problem)),
            }
        };
        let (dump, dump_problem) = jitdump.map(|path| read(path, JitCode::from_jitdump)).unwrap_or_default();
        let (map, map_problem) = read(&PathBuf::from(format!("/tmp/perf-{pid}.map")), JitCode::from_perf_map);
        // A runtime that writes a dump need not write a map.
        let map_problem = map_problem.filter(|_| jitdump.is_none() || map.damage.is_some());
        (Self { dump, map }, dump_problem.or(map_problem))
    }

    fn first_map_id(&self) -> u32 {
        self.dump.functions.len() as u32
    }

    fn owner(&self, symbol: SymbolId) -> (&JitCode, SymbolId) {
        symbol.0.checked_sub(self.first_map_id()).map_or((&self.dump, symbol), |id| (&self.map, SymbolId(id)))
    }

    pub fn symbol_around(&self, address: u64, time: Option<u64>, margin: &mut Margin) -> Option<SymbolId> {
        let dumped = self.dump.symbol_around(address, time, margin);
        dumped.or_else(|| Some(SymbolId(self.map.symbol_around(address, None, margin)?.0 + self.first_map_id())))
    }

    pub fn name(&self, symbol: SymbolId) -> &str {
        let (code, symbol) = self.owner(symbol);
        code.name(symbol)
    }

    pub fn range(&self, symbol: SymbolId) -> Range<u64> {
        let (code, symbol) = self.owner(symbol);
        code.range(symbol)
    }

    pub fn line_at(&self, address: u64, time: Option<u64>) -> Option<SourceLine> {
        self.dump.line_at(address, time)
    }

    pub fn line_problem(&self) -> Option<Problem> {
        match self.dump.garbled_line_records {
            0 if !self.dump.lines.is_empty() => None,
            0 => Some(no_lines()),
            count => Some(Problem::new(
                ProblemKind::Corrupt,
                format!("the jitdump's lines are garbled for {count} functions"),
                "try another version of the runtime",
            )),
        }
    }
}
