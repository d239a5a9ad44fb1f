//! Real binaries, for synthetic profiles to point into and for perf to record.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{Object, ObjectKind, ObjectSegment, ObjectSymbol, SegmentFlags};

use crate::synthetic::Mapping;
use crate::{Run, Scratch};

const PAGE: u64 = 4096;
const PIE_BASE: u64 = 0x5555_5555_4000;

/// An ELF file, as loaded at one place. Every address that it gives is a run-time address.
#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
    /// What loading adds to the file's addresses.
    pub bias: u64,
    symbols: HashMap<String, Range<u64>>,
    segments: Vec<Mapping>,
}

impl Program {
    /// Compiles `NAME.c` unoptimized, with debug info, frame pointers and a build id, unless `flags` say otherwise.
    #[track_caller]
    pub fn c(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) -> Program {
        Program::compile("cc", scratch.write(format!("{name}.c"), source), flags)
    }

    /// The same with another compiler that takes `cc`'s flags. The binary is the source without its extension.
    #[track_caller]
    pub fn compile(compiler: &str, source: PathBuf, flags: &[&str]) -> Program {
        let binary = source.with_extension("");
        let run = Run::tool(compiler).words("-g -O0 -fno-omit-frame-pointer -Wl,--build-id");
        run.arg(source).args(flags).arg("-o").arg(&binary).succeeds();
        Program::read(&binary)
    }

    pub fn read(path: &Path) -> Program {
        let bytes = fs::read(path).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let build_id = elf.build_id().unwrap().map(Vec::from);
        let symbols = elf.symbols().filter(ObjectSymbol::is_definition);
        let symbols = symbols.map(|it| (it.name().unwrap().into(), it.address()..it.address() + it.size())).collect();
        let segments = elf.segments().map(|segment| {
            let start = segment.address() / PAGE * PAGE;
            Mapping {
                range: start..(segment.address() + segment.size()).next_multiple_of(PAGE),
                pgoff: segment.file_range().0 / PAGE * PAGE,
                executable: matches!(segment.flags(), SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0),
                ..Mapping::default()
            }
        });
        let bias = if elf.kind() == ObjectKind::Dynamic { PIE_BASE } else { 0 };
        Program { path: path.into(), build_id, bias, symbols, segments: segments.collect() }
    }

    /// The same file, loaded elsewhere.
    pub fn loaded_at(&self, bias: u64) -> Program {
        Program { bias, ..self.clone() }
    }

    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    /// The bytes of a function or variable, by its mangled name.
    #[track_caller]
    pub fn range(&self, symbol: &str) -> Range<u64> {
        let range = self.symbols.get(symbol).unwrap_or_else(|| panic!("{} has no {symbol}", self.name()));
        range.start + self.bias..range.end + self.bias
    }

    #[track_caller]
    pub fn address(&self, symbol: &str) -> u64 {
        self.range(symbol).start
    }

    /// Where `caller` goes on after its first call of `callee`.
    #[track_caller]
    pub fn return_address(&self, caller: &str, callee: &str) -> u64 {
        let run = Run::tool("objdump").arg(format!("--disassemble={caller}")).arg("--no-show-raw-insn");
        let listing = run.arg(&self.path).succeeds().stdout;
        let mut from_call = listing.lines().skip_while(|line| !line.ends_with(&format!("<{callee}>")));
        from_call.next().unwrap_or_else(|| panic!("{caller} does not call {callee}"));
        let next = from_call.next().and_then(|line| u64::from_str_radix(line.trim().split_once(':')?.0, 16).ok());
        next.map_or(self.range(caller).end, |address| address + self.bias)
    }

    /// What binutils says of each address: `function basename:line` for each inline level, innermost first.
    pub fn addr2line(&self, addresses: &[u64]) -> Vec<Vec<String>> {
        let input: String = addresses.iter().map(|address| format!("{:#x}\n", address - self.bias)).collect();
        let text = Run::tool("addr2line").words("-a -f -i -s -C -e").arg(&self.path).stdin(input).succeeds().stdout;
        let (mut answers, mut lines) = (Vec::<Vec<String>>::new(), text.lines());
        while let Some(line) = lines.next() {
            if line.starts_with("0x") {
                answers.push(Vec::new());
            } else {
                let place = lines.next().unwrap().split(" (discriminator").next().unwrap();
                answers.last_mut().unwrap().push(format!("{line} {place}"));
            }
        }
        answers
    }

    /// The mapping of each segment, as the loader makes it.
    pub fn mappings(&self) -> Vec<Mapping> {
        let loaded = |segment: &Mapping| Mapping {
            range: segment.range.start + self.bias..segment.range.end + self.bias,
            path: self.path.clone(),
            build_id: self.build_id.clone(),
            ..segment.clone()
        };
        self.segments.iter().map(loaded).collect()
    }
}
