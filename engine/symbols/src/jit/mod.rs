//! Names and lines of code that a runtime generated.

mod jitdump;
mod perf_map;

use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use perf_map::method_first;

use crate::binary::require_local;
use crate::bytes;
use crate::container;
use crate::evidence::Evidence;
use crate::host::Recorded;
use crate::margin::Margin;
use crate::overlaps::Overlaps;
use crate::problem::{Problem, ProblemKind};
use crate::source::SourceLine;
use crate::sources::Sources;
use crate::spec::Origin;
use crate::table::SymbolId;
use crate::unwind::UnwindTables;

const SUPPLY_MAP: &str = "have the runtime write the file (node --perf-basic-prof; python -X perf, from 3.12; \
    java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or `jcmd PID Compiler.perfmap` while it runs), \
    or pass `--symfs DIR,flat` with a folder that holds it";
const FINISH_FILE: &str = "record again, and let the runtime exit normally, so that it finishes the file";

pub(crate) fn no_lines() -> Problem {
    Problem::new(
        ProblemKind::NoDebugInfo,
        "JIT code has lines only if a jitdump gives them",
        "have the runtime write a jitdump (node --perf-prof), or for Java open a file of -XX:StartFlightRecording",
    )
}

#[derive(Clone, Default)]
struct JitFunction {
    start: u64,
    end: u64,
    /// When it was loaded, or 0 if that is unknown.
    time: u64,
    name: Range<u32>,
    lines: Range<u32>,
    /// Both are in `JitCode::bytes`, and empty if the runtime did not give them.
    code: Range<usize>,
    eh_frame: Range<usize>,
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
    functions: Vec<JitFunction>,
    names: String,
    lines: Vec<Line>,
    bytes: Vec<u8>,
    overlaps: Overlaps,
    /// Whether its functions have times on the monotonic clock.
    has_times: bool,
    /// ELF's number for the instruction set, or 0.
    machine: u16,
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

    fn reuses_addresses(&self) -> bool {
        let mut ranges: Vec<_> = self.functions.iter().map(|function| (function.start, function.end)).collect();
        ranges.sort_unstable();
        ranges.windows(2).any(|pair| pair[1].0 < pair[0].1)
    }

    /// `None` once names no longer fit their 32-bit offsets.
    fn add_name(&mut self, name: &[u8]) -> Option<Range<u32>> {
        let start = self.names.len().try_into().ok()?;
        self.names.push_str(&String::from_utf8_lossy(name));
        Some(start..self.names.len().try_into().ok()?)
    }

    fn add_bytes(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    fn indexed(mut self) -> Self {
        self.functions.sort_by_key(|function| function.time);
        self.overlaps = Overlaps::new(self.functions.iter().map(|function| function.start..function.end));
        self
    }
}

/// Everything known about one process. Ids count through the dump, the map and then what is inherited.
pub(crate) struct Jit {
    dump: JitCode,
    map: JitCode,
    /// The dumps and maps of the processes that it was forked from.
    inherited: Vec<JitCode>,
    /// Whether nothing says which of the dump's functions at one address a sample was in.
    is_unordered: bool,
}

impl Jit {
    pub fn load(
        sources: &Sources,
        origin: &Origin,
        evidence: &Evidence,
        pid: u32,
        jitdump: Option<&Path>,
    ) -> (Self, Option<Problem>) {
        let recorded_by = evidence.recorded_by.filter(|_| origin.recorded() == Recorded::Here);
        let own_pid = recorded_by.and_then(|time| container::own_pid(pid, time));
        // A runtime in a container names its files by the pid that it has there.
        let read = |path: &Path, own_path: Option<&Path>, parse: fn(&[u8]) -> JitCode| {
            let own = own_path.map(|path| match sources.options.symfs {
                Some(_) => sources.options.local_path(path),
                None => container::path_in(pid, path),
            });
            let local = own.filter(|path| path.exists()).unwrap_or_else(|| sources.options.local_path(path));
            let data = require_local(sources, origin, path).and_then(|()| {
                bytes::read_snapshot(&local)
                    .map_err(|error| Problem::unreadable(&local, &error).supplied_by(SUPPLY_MAP))
            });
            match data.map(|data| parse(&data)) {
                Ok(code) => {
                    let problem =
                        code.damage().map(|what| Problem { fix: FINISH_FILE.into(), ..Problem::corrupt(&local, what) });
                    (code, problem)
                }
                Err(problem) => (JitCode::default(), Some(problem)),
            }
        };
        let (dump, dump_problem) =
            jitdump.map(|path| read(path, own_pid.and(jitdump), JitCode::from_jitdump)).unwrap_or_default();
        let map_of = |pid: u32| PathBuf::from(format!("/tmp/perf-{pid}.map"));
        let (map, map_problem) = read(&map_of(pid), own_pid.map(map_of).as_deref(), JitCode::from_perf_map);
        // A runtime that writes a dump need not write a map.
        let map_problem = map_problem.filter(|_| jitdump.is_none() || map.damage.is_some());
        let is_unordered = (evidence.has_foreign_clock || !dump.has_times) && dump.reuses_addresses();
        let clock_problem = is_unordered.then(|| {
            Problem::new(
                ProblemKind::Unverified,
                "the runtime put several functions at one address, and its jitdump's clock is not the samples'",
                "record with `perfql record` or `perf record -k mono`, and unset JITDUMP_USE_ARCH_TIMESTAMP",
            )
        });
        let inherited = evidence.ancestors.iter().flat_map(|(pid, jitdump)| {
            let evidence = Evidence { ancestors: Vec::new(), ..evidence.clone() };
            let (Self { dump, map, .. }, _) = Self::load(sources, origin, &evidence, *pid, jitdump.as_deref());
            [dump, map]
        });
        (
            Self { dump, map, inherited: inherited.collect(), is_unordered },
            dump_problem.or(map_problem).or(clock_problem),
        )
    }

    /// Each with its first id.
    fn codes(&self) -> impl Iterator<Item = (&JitCode, u32)> {
        let codes = [&self.dump, &self.map].into_iter().chain(&self.inherited);
        codes.scan(0, |next, code| Some((code, std::mem::replace(next, *next + code.functions.len() as u32))))
    }

    fn owner(&self, symbol: SymbolId) -> (&JitCode, SymbolId) {
        let (code, first) = self.codes().take_while(|(_, first)| *first <= symbol.0).last().unwrap_or((&self.dump, 0));
        (code, SymbolId(symbol.0 - first))
    }

    pub fn symbol_around(&self, address: u64, time: Option<u64>, margin: &mut Margin) -> Option<SymbolId> {
        for (position, (code, first)) in self.codes().enumerate() {
            let Some(latest) = code.symbol_around(address, time.filter(|_| position == 0), margin) else { continue };
            // An ancestor may have replaced a function before the fork or after it.
            let is_in_doubt = position > 1 || position == 0 && self.is_unordered;
            let found = if is_in_doubt { code.overlaps.only_at(address, margin)? } else { latest.0 };
            return Some(SymbolId(first + found));
        }
        None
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
        self.owner(self.symbol_around(address, time, &mut { Margin::ANY })?).0.line_at(address, time)
    }

    /// When the dump's function that is at `address` at `time` was loaded, or 0 if the answer does not depend on that.
    pub fn known_since(&self, address: u64, time: Option<u64>) -> u64 {
        let symbol = self.dump.symbol_at(address, time).filter(|_| !self.is_unordered);
        let loaded = symbol.map(|symbol| self.dump.functions[symbol.0 as usize].time);
        loaded.filter(|loaded| time.is_some_and(|time| *loaded <= time)).unwrap_or(0)
    }

    pub fn machine(&self) -> u16 {
        self.codes().map(|(code, _)| code.machine).max().unwrap_or(0)
    }

    pub fn code(&self, symbol: SymbolId) -> Option<&[u8]> {
        let (owner, symbol) = self.owner(symbol);
        Some(&owner.bytes[owner.functions[symbol.0 as usize].code.clone()]).filter(|code| !code.is_empty())
    }

    /// The frame description of the function at `address`, if no other function was ever there.
    pub fn unwind_tables(&self, address: u64) -> Option<UnwindTables> {
        let (owner, _) = self.owner(self.symbol_around(address, None, &mut { Margin::ANY })?);
        let function = &owner.functions[owner.overlaps.only_at(address, &mut { Margin::ANY })? as usize];
        // The format puts it right after the code, at a multiple of 8 bytes from the code's start.
        let section = function.start.wrapping_add((function.end - function.start).checked_next_multiple_of(8)?);
        Some(UnwindTables::of_eh_frame(owner.bytes[function.eh_frame.clone()].to_vec().into(), section))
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
