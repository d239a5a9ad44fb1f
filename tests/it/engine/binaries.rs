//! Finding the right file for each mapping, and no other.

use std::fs;
use std::path::{Path, PathBuf};

use perfql_engine::{SessionOptions, SymbolOptions};
use perfql_tests::synthetic::{KERNEL_START, Mapping};
use perfql_tests::{Db, Event, Profile, Program, Run, Scratch, fixtures};

use super::{assert_diagnostic, open};
use crate::perfql;

const SYMBOLS: &str = "SELECT symbol FROM samples ORDER BY time";
const FUNCTIONS: [&str; 3] = ["hash", "walk", "main"];

/// A sample in the last byte of each of [`FUNCTIONS`].
fn sampled(program: &Program) -> Profile {
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(1, program);
    for (time, function) in (1..).zip(FUNCTIONS) {
        profile.sample(time, 1).ip(program.range(function).end - 1);
    }
    profile
}

fn assert_resolves(flags: &[&str]) {
    let scratch = Scratch::new();
    let program = Program::c(&scratch, "app", fixtures::APP, flags);
    let lines = open(&sampled(&program), &scratch).lines("SELECT symbol, srcline FROM samples ORDER BY time");
    assert_eq!(lines, ["hash app.c:1", "walk app.c:4", "main app.c:6"], "{flags:?}");
}

fn open_with(symbols: SymbolOptions, path: &Path) -> Db {
    Db::with(SessionOptions { symbols, ..SessionOptions::default() }, [path])
}

fn moved(from: &Path, to: PathBuf) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::rename(from, to).unwrap();
}

#[test]
fn segments_may_lie_anywhere_in_the_file() {
    assert_resolves(&["-fPIE", "-pie"]);
    assert_resolves(&["-no-pie"]);
    assert_resolves(&["-fPIE", "-pie", "-Wl,--section-start=.text=0x123450"]);
}

#[test]
#[ignore = "needs lld and mold"]
fn other_linkers_give_the_same_symbols() {
    for (linker, placement) in itertools::iproduct!(["-fuse-ld=lld", "-fuse-ld=mold"], ["-pie", "-no-pie"]) {
        assert_resolves(&[linker, "-fPIE", placement]);
    }
}

#[test]
fn a_short_build_id_matches_also_when_padded() {
    assert_resolves(&["-Wl,--build-id=md5"]);
    let scratch = Scratch::new();
    let mut program = Program::c(&scratch, "app", fixtures::APP, &["-Wl,--build-id=md5"]);
    program.build_id.as_mut().unwrap().resize(20, 0);
    assert_eq!(open(&sampled(&program), &scratch).lines(SYMBOLS), FUNCTIONS);
}

#[test]
fn a_deleted_binary_resolves_through_the_build_id_cache() {
    let scratch = Scratch::new();
    let mut program = fixtures::app(&scratch);
    let id: String = program.build_id.iter().flatten().map(|byte| format!("{byte:02x}")).collect();
    moved(&program.path, scratch.join(format!(".debug/.build-id/{}/{}/elf", &id[..2], &id[2..])));
    program.path = scratch.join("app (deleted)");
    let run = perfql().env("HOME", &*scratch).arg(sampled(&program).write(scratch.join("a.data")));
    let rows = run.query("SELECT dso, dso_path, build_id, symbol FROM samples ORDER BY time LIMIT 1");
    assert_eq!(rows.lines(), [format!("app {} {id} hash", scratch.join("app").display())]);
}

#[test]
fn a_rebuilt_binary_gives_no_names_until_symfs_holds_the_right_one() {
    let scratch = Scratch::new();
    let program = fixtures::app(&scratch);
    let path = sampled(&program).write(scratch.join("a.data"));
    moved(&program.path, scratch.join("root").join(program.path.strip_prefix("/").unwrap()));
    Program::c(&scratch, "app", &fixtures::APP.replace("hash", "mash"), &["-no-pie"]);

    let db = Db::open([&path]);
    assert_eq!(db.lines("SELECT DISTINCT dso, symbol, srcline FROM samples"), ["app NULL NULL"]);
    assert_diagnostic(&db, &["mismatched_binary 3 ", program.path.to_str().unwrap(), "--symfs"]);
    assert_eq!(perfql().arg(&path).arg("--symfs").arg(scratch.join("root")).query(SYMBOLS).lines(), FUNCTIONS);
}

#[test]
fn a_stripped_binary_resolves_through_its_debug_link() {
    let scratch = Scratch::new();
    let program = fixtures::app(&scratch);
    Run::tool("objcopy").dir(&scratch).words("--only-keep-debug app app.debug").succeeds();
    Run::tool("objcopy").dir(&scratch).words("--strip-all --add-gnu-debuglink=app.debug app").succeeds();
    let path = sampled(&program).write(scratch.join("a.data"));
    assert_eq!(Db::open([&path]).lines("SELECT symbol, srcline FROM samples WHERE time = 1"), ["hash app.c:1"]);

    fs::remove_file(scratch.join("app.debug")).unwrap();
    assert_diagnostic(&Db::open([&path]), &["stripped_binary 3 ", program.path.to_str().unwrap()]);
}

#[test]
fn a_bad_object_costs_only_its_own_names() {
    let scratch = Scratch::new();
    let program = fixtures::app(&scratch);
    let elf = fs::read(&program.path).unwrap();
    // Opening a FIFO would wait for ever, and /dev/zero never ends.
    Run::tool("mkfifo").arg(scratch.join("fifo.so")).succeeds();
    std::os::unix::fs::symlink("/dev/zero", scratch.join("device.so")).unwrap();
    scratch.write("cut.so", &elf[..200]);
    scratch.write("junk.so", [&elf[..24], &[0xee; 4000]].concat());
    let names = ["absent.so", "cut.so", "device.so", "fifo.so", "junk.so"];

    let mut profile = sampled(&program);
    for (index, name) in (1..).zip(names) {
        let start = index << 32;
        let build_id = Some(vec![index as u8; 20]);
        profile.map(0, 1, Mapping { build_id, ..Mapping::code(scratch.join(name), start..start + 0x10_000) });
        (0..index).for_each(|_| _ = profile.sample(10, 1).ip(start + 0x1110));
    }
    let path = profile.write(scratch.join("test.data"));
    let rows = perfql().arg(&path).query("SELECT count(*), count(symbol), count(srcline) FROM samples");
    assert_eq!(rows.lines(), ["18 3 3"]);
    let db = Db::open([&path]);
    for (samples, name) in (1..).zip(names) {
        assert_diagnostic(&db, &[&format!("_binary {samples} "), name]);
    }
}

#[test]
fn corrupt_debug_information_costs_only_the_lines() {
    let scratch = Scratch::new();
    let program = fixtures::app(&scratch);
    scratch.write("junk", [0xee; 300]);
    let sections = "--update-section .debug_info=junk --update-section .debug_line=junk app";
    Run::tool("objcopy").dir(&scratch).words(sections).succeeds();
    let db = open(&sampled(&program), &scratch);
    assert_eq!(db.lines("SELECT symbol, srcline FROM samples WHERE time = 1"), ["hash NULL"]);
    assert_diagnostic(&db, &["corrupt", program.path.to_str().unwrap()]);
}

#[test]
fn another_machines_kernel_has_names_only_from_its_own_kallsyms() {
    const MODULE: u64 = 0xffff_ffff_c000_0000;
    const BPF: u64 = 0xffff_ffff_c100_0000;
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.map_kernel();
    profile.map(0, -1, Mapping::code("/lib/modules/6.1.0-test/snd-hda.ko.xz", MODULE..MODULE + 0x4000));
    profile.sample(1, 1).ip(KERNEL_START + 0x1010);
    profile.sample(2, 1).ip(MODULE + 0x10);
    profile.ksymbol(3, "bpf_prog_filter", BPF..BPF + 0x100, true);
    profile.sample(4, 1).ip(BPF + 0x10);
    profile.ksymbol(5, "bpf_prog_filter", BPF..BPF + 0x100, false);
    profile.sample(6, 1).ip(BPF + 0x10);
    let path = profile.write(scratch.join("a.data"));
    let sql = "SELECT mode, dso, symbol FROM samples ORDER BY time";

    let db = Db::open([&path]);
    let bpf = ["kernel bpf_prog_filter bpf_prog_filter", "kernel NULL NULL"];
    assert_eq!(db.lines(sql), [["kernel [kernel.kallsyms] NULL", "kernel [snd_hda] NULL"], bpf].concat());
    assert_diagnostic(&db, &["--kallsyms"]);

    // The copy comes from a boot that loaded the kernel elsewhere.
    let kallsyms = scratch.write(
        "kallsyms",
        "ffffffff92000000 T _text\nffffffff92001000 T do_work\nffffffff92002000 T _etext\n\
         ffffffffc0000000 t azx_probe\t[snd_hda]\n",
    );
    let db = open_with(SymbolOptions { kallsyms: Some(kallsyms), ..SymbolOptions::default() }, &path);
    assert_eq!(db.lines(sql), [["kernel [kernel.kallsyms] do_work", "kernel [snd_hda] azx_probe"], bpf].concat());
}

#[test]
fn names_are_demangled_and_overloads_keep_their_signatures() {
    let scratch = Scratch::new();
    let mangled = [
        "_ZN2ns1fEi",
        "_ZN2ns1fEd",
        "_ZN4core3fmt5write17h0123456789abcdefE",
        "_RNvCs15kBYyAo9fc_7mycrate7example",
        "a",
    ];
    let source: String = mangled.iter().map(|name| format!("void {name}(void) {{}}\n")).collect();
    let program = Program::c(&scratch, "app", &(source + "int main(void) {}"), &[]);
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(1, &program);
    (1..).zip(mangled).for_each(|(time, name)| _ = profile.sample(time, 1).ip(program.address(name)));
    assert_eq!(
        open(&profile, &scratch).lines("SELECT symbol, signature FROM samples ORDER BY time"),
        [
            "ns::f ns::f(int)",
            "ns::f ns::f(double)",
            "core::fmt::write core::fmt::write",
            "mycrate::example mycrate::example",
            "a a"
        ]
    );
}
