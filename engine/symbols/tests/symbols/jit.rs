//! Perf maps and jitdumps.

use std::fmt::Write;

use perfql_symbols::{JitCode, ObjectSpec, ProblemKind, SymbolOptions, Symbolizer};
use proptest::prelude::*;

use crate::support::*;

fn name_in(code: &JitCode, address: u64, time: Option<u64>) -> Option<&str> {
    code.symbol_at(address, time).map(|symbol| code.name(symbol))
}

struct Dump {
    bytes: Vec<u8>,
    big_endian: bool,
}

impl Dump {
    fn new(big_endian: bool) -> Self {
        let mut dump = Self { bytes: Vec::new(), big_endian };
        dump.bytes = [dump.numbers(4, &[0x4a69_5444, 1, 40, 62, 0, 7]), vec![0; 16]].concat();
        dump
    }

    fn numbers(&self, width: usize, values: &[u64]) -> Vec<u8> {
        let encode = |value: &u64| match self.big_endian {
            true => value.to_be_bytes()[8 - width..].to_vec(),
            false => value.to_le_bytes()[..width].to_vec(),
        };
        values.iter().flat_map(encode).collect()
    }

    fn record(&mut self, kind: u64, time: u64, fields: &[u64], tail: &[u8]) {
        let size = (16 + 8 * fields.len() + tail.len()) as u64;
        let record = [self.numbers(4, &[kind, size]), self.numbers(8, &[time]), self.numbers(8, fields), tail.to_vec()];
        self.bytes.extend(record.concat());
    }

    fn load(&mut self, time: u64, start: u64, size: u64, name: &str) {
        self.record(0, time, &[0, start, start, size, time], format!("{name}\0").as_bytes());
    }

    fn example(big_endian: bool) -> Vec<u8> {
        let mut dump = Self::new(big_endian);
        let line =
            |address, line, path: &[u8]| [&dump.numbers(8, &[address]), &dump.numbers(4, &[line, 0]), path].concat();
        let lines = [line(0x1000, 3, b"/src/a.js\0"), line(0x1010, 4, b"\xff\0")].concat();
        dump.record(2, 10, &[0x1000, 2], &lines);
        dump.load(10, 0x1000, 0x20, "old");
        dump.record(99, 15, &[], b"unknown kind");
        dump.record(1, 20, &[0, 0x2000, 0x1000, 0x2000, 0x20, 10], b"");
        dump.load(30, 0x1000, 0x20, "new");
        dump.bytes
    }
}

#[test]
fn perf_maps_read_the_same_however_they_were_saved() {
    for text in
        ["1000 10 JS:*f a.js:1\n1010 8 g\n", "\u{feff}0x1000\t0x10  JS:*f a.js:1 \r\n\r\n 0000000000001010 08 g"]
    {
        let code = JitCode::from_perf_map(text.as_bytes());
        let names = [0xfff, 0x1000, 0x1017, 0x1018].map(|address| name_in(&code, address, None));
        assert_eq!((names, code.damage()), ([None, Some("JS:*f a.js:1"), Some("g"), None], None));
    }
}

#[test]
fn a_bad_line_costs_only_itself() {
    let code = JitCode::from_perf_map(b"1000 10 f\nnonsense\nffffffffffffffff 2 wraps\n2000 10 g\xff\n3000 1");
    assert_eq!([0x1000, 0x2000].map(|address| name_in(&code, address, None)), [Some("f"), Some("g\u{fffd}")]);
    assert_eq!(code.damage(), Some("3 lines are not `START SIZE NAME`, first line 2"));
}

#[test]
fn a_million_nested_lines_load() {
    let mut text = String::new();
    for index in 0..1_000_000 {
        writeln!(text, "{:x} {:x} f{index}", index % 1000, 2 * (1000 - index % 1000)).unwrap();
    }
    let code = JitCode::from_perf_map(text.as_bytes());
    assert_eq!(
        [0, 1000, 1999].map(|address| name_in(&code, address, None)),
        [Some("f999000"), Some("f999999"), Some("f999000")]
    );
}

#[test]
fn jitdumps_follow_loads_and_moves_in_either_byte_order() {
    for big_endian in [false, true] {
        let code = JitCode::from_jitdump(&Dump::example(big_endian));
        assert_eq!(code.damage(), None);
        let names = [Some(5), Some(29), Some(30), None].map(|time| name_in(&code, 0x1000, time));
        assert_eq!(names, [None, Some("old"), Some("new"), Some("new")]);
        assert_eq!(name_in(&code, 0x201f, Some(25)), Some("old"));
        let line = |address, time| code.line_at(address, Some(time)).map(|line| format!("{}:{}", line.path, line.line));
        assert_eq!(
            [line(0x100f, 10), line(0x2010, 20), line(0x1000, 30)],
            [Some("/src/a.js:3".into()), Some("/src/a.js:4".into()), None]
        );
    }
}

#[test]
fn lines_are_right_whether_or_not_the_runtime_adds_the_size_of_an_elf_header() {
    // The bias, and where the first and the last line start in 0x100 bytes of code.
    for (bias, first, last) in [(0, 0, 0x80), (0x40, 0, 0x80), (0x40, 8, 0xf0), (0, 0x48, 0x80)] {
        let mut dump = Dump::new(false);
        let line =
            |at, line| [&dump.numbers(8, &[0x1000 + bias + at]), &dump.numbers(4, &[line, 0]), &b"a.jl\0"[..]].concat();
        let lines = [line(first, 1), line(last, 2)].concat();
        dump.record(2, 1, &[0x1000, 2], &lines);
        dump.load(1, 0x1000, 0x100, "f");
        let code = JitCode::from_jitdump(&dump.bytes);
        let found = [first, last - 1, last].map(|at| code.line_at(0x1000 + at, None).map(|source| source.line));
        assert_eq!(found, [1, 1, 2].map(Some), "{bias} {first} {last}");
    }
}

#[test]
fn garbled_lines_are_dropped_and_names_kept() {
    let mut dump = Dump::new(false);
    dump.record(2, 1, &[0x1000, 1, 0x1000, 7], b"\t\0\0\0\0\0\0\0t.js\0");
    dump.load(1, 0x1000, 0x20, "f");
    let code = JitCode::from_jitdump(&dump.bytes);
    assert_eq!((name_in(&code, 0x1000, None), code.line_at(0x1000, None)), (Some("f"), None));
    assert_eq!(code.garbled_line_records(), 1);
}

#[test]
fn a_cut_jitdump_keeps_its_whole_records() {
    let dump = Dump::example(false);
    let code = JitCode::from_jitdump(&dump[..dump.len() - 1]);
    assert_eq!(name_in(&code, 0x1000, None), Some("old"));
    assert!(code.damage().unwrap().contains(&format!("byte {}", dump.len() - 60)));
}

#[test]
fn the_map_fills_in_for_the_dump_but_not_for_another_machine() {
    let scratch = Scratch::new();
    scratch.write("tmp/perf-7.map", "1000 2000 mapped\n");
    let jitdump = Some(scratch.write("jit-7.dump", Dump::example(false)));
    let object = load(&ObjectSpec::Jit { pid: 7, jitdump: Some("/jit-7.dump".into()) }, symfs(scratch.path("")));
    assert_eq!([0x1000, 0x1800].map(|address| name_at(&object, address)), [Some("new"), Some("mapped")]);
    assert!(object.problem().is_none());

    let foreign =
        Symbolizer::new(SymbolOptions::default()).object(&ObjectSpec::Jit { pid: 7, jitdump }, &another_machine());
    assert_eq!((name_at(&foreign, 0x1000), problem_kind(&foreign)), (None, Some(ProblemKind::Unverified)));
}

#[test]
#[ignore = "needs node"]
fn node_writes_names_and_lines_that_agree() {
    let scratch = Scratch::new();
    scratch.write("hot.js", "function hot(n) {\n let s = 0;\n for (let i = 0; i < n; i++) s += i % 7;\n return s;\n}\nfor (let i = 0; i < 3000; i++) hot(1e4);\nconsole.log(process.pid);\n");
    // Node 20 garbles the path of a script that it loads itself.
    scratch.write("run.js", "require('vm').runInThisContext(require('fs').readFileSync('hot.js', 'utf8'), 'hot.js')");
    let pid = scratch.run("node --perf-prof --perf-basic-prof run.js");
    let pid = pid.trim();
    let map = scratch.run(&format!("mv /tmp/perf-{pid}.map map; cat map"));
    let from_map = JitCode::from_perf_map(map.as_bytes());
    let from_dump = JitCode::from_jitdump(&scratch.read(&format!("jit-{pid}.dump")));
    assert_eq!((from_map.damage(), from_dump.damage()), (None, None));

    let optimized = words(map.lines().rfind(|line| line.contains("*hot ")).unwrap());
    let (start, size) = (number(optimized[0]), number(optimized[1]));
    for code in [&from_map, &from_dump] {
        assert!(name_in(code, start + size / 2, None).unwrap().contains("*hot "));
    }
    let first = from_dump.line_at(start, None).unwrap();
    assert_eq!((first.basename(), first.line), ("hot.js", 1));
    assert!((start..start + size).any(|address| from_dump.line_at(address, None).is_some_and(|line| line.line == 3)));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_latest_load_wins(ranges in prop::collection::vec((0..60u64, 0..30u64), 0..25), time in 0..25u64) {
        let mut dump = Dump::new(false);
        for (index, &(start, size)) in (0..).zip(&ranges) {
            dump.load(index, start, size, &index.to_string());
        }
        let code = JitCode::from_jitdump(&dump.bytes);
        for address in 0..100 {
            let covering: Vec<u64> = (0..).zip(&ranges).filter(|(_, (start, size))| (*start..start + size).contains(&address)).map(|(index, _)| index).collect();
            let expected = covering.iter().rfind(|&&index| index <= time || covering.len() == 1).map(u64::to_string);
            prop_assert_eq!(name_in(&code, address, Some(time)), expected.as_deref());
        }
    }

    #[test]
    fn damaged_jitdumps_never_panic(edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6)) {
        let mut dump = Dump::example(false);
        for (at, byte) in edits {
            *at.get_mut(&mut dump) = byte;
        }
        let code = JitCode::from_jitdump(&dump);
        for address in [0, 0x1000, 0x2010, u64::MAX] {
            let symbol = code.symbol_at(address, Some(25));
            prop_assert!(symbol.is_none_or(|symbol| code.range(symbol).contains(&address)));
            prop_assert!(symbol.is_some() || code.line_at(address, Some(25)).is_none());
        }
    }
}

#[test]
fn code_without_a_frame_pointer_is_unwound_by_its_jitdump_record() {
    // sub $8,%rsp; call *%rcx; add $8,%rsp; ret. The frame is 16 bytes from offset 4 to offset 10.
    let common = b"\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0";
    let own = b"\x14\0\0\0\x1c\0\0\0\xd0\xff\xff\xff\x0b\0\0\0\0\x44\x0e\x10\x46\x0e\x08\0";
    let (scratch, mut dump) = (Scratch::new(), Dump::new(false));
    dump.record(4, 1, &[48 + 20, 20, 0], &[&common[..], own, &[0; 20]].concat());
    dump.load(1, 0x1000, 11, "trampoline");
    let spec = ObjectSpec::Jit { pid: 7, jitdump: Some(scratch.write("jit-7.dump", dump.bytes)) };
    let object = load(&spec, SymbolOptions::default());
    let stack: Vec<u8> = [0xdead, 0x1006, 0xdead, 0].into_iter().flat_map(u64::to_le_bytes).collect();
    let register = |number| [(7, 0x9000), (8, 0x1004)].into_iter().find(|it| it.0 == number).map(|it| it.1);
    let (mut find, mut addresses) = (|offset| Some(perfql_symbols::Mapped { object: &object, offset }), Vec::new());
    let is_cut = perfql_symbols::Unwinder::new("x86_64").unwrap().unwind(&register, &stack, &mut find, &mut addresses);
    assert_eq!((addresses, is_cut), (vec![0x1004, 0x1006], false));
}
