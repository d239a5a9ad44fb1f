//! Different code that shares a path, an inode, a build id or an address gets the right name or none.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use perfql_engine::{SessionOptions, SymbolOptions};
use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::features::{BuildId, ToEnd};
use perfql_perfdata::{Encoder, Endian, Mode, RecordKind, misc};
use perfql_tests::synthetic::{KERNEL_START, Mapping};
use perfql_tests::{Db, Event, Profile, Program, Run, Scratch, fixtures};

const SYMBOLS: &str = "SELECT symbol FROM samples ORDER BY time";
const ARENA: u64 = 0x7000_0000;

/// A profile that names no machine, so that this one's files are trusted.
fn local_profile() -> Profile {
    let mut profile = Profile::new([Event::cpu_clock().callchains()]);
    (profile.features.hostname, profile.features.os_release) = (None, None);
    profile
}

fn under_symfs(scratch: &Scratch, profiles: impl IntoIterator<Item: AsRef<Path>>) -> Db {
    let symbols = SymbolOptions { symfs: Some(scratch.to_path_buf()), ..SymbolOptions::default() };
    Db::with(SessionOptions { symbols, ..SessionOptions::default() }, profiles)
}

/// Maps the code of `program` as `path`, by the device and inode that its file has now, and samples `function`.
fn run_by_inode(profile: &mut Profile, pid: i32, program: &Program, path: &Path, function: &str) {
    let (file, path) = (program.path.metadata().unwrap(), path.to_str().unwrap().to_owned());
    let Mapping { range, pgoff, .. } = program.mappings().into_iter().find(|mapping| mapping.executable).unwrap();
    let write = move |out: &mut Encoder| {
        out.i32(pid).i32(pid).words(&[range.start, range.end - range.start, pgoff]);
        out.u32(rustix::fs::major(file.dev())).u32(rustix::fs::minor(file.dev())).words(&[file.ino(), 0]);
        out.u32(5).u32(2).cstr8(path.as_bytes());
    };
    profile.record(0, pid, RecordKind::MMAP2, write).misc(misc::USER);
    profile.sample(pid as u64, pid).stack([program.address(function)]);
}

fn named(scratch: &Scratch, name: &str, flags: &[&str]) -> Program {
    Program::c(scratch, name, &format!("void {name}(void) {{}} int main(void) {{}}"), flags)
}

#[test]
fn a_build_id_in_the_header_is_not_taken_for_each_of_two_files_at_one_path() {
    let scratch = Scratch::new();
    let ([red, blue], mut profile) = (["red", "blue"].map(|name| named(&scratch, name, &[])), local_profile());
    run_by_inode(&mut profile, 1, &red, &blue.path, "red");
    run_by_inode(&mut profile, 2, &blue, &blue.path, "blue");
    let entry = BuildId { mode: Mode::User, pid: -1, id: blue.build_id.unwrap(), path: blue.path };
    profile.features.build_ids = Some(ToEnd(vec![entry]));
    let db = Db::open([profile.write(scratch.join("a.data"))]);
    let rows = db.query("SELECT symbol, array_has(stack, 'blue') FROM samples ORDER BY time");
    assert!(rows.lines() == ["NULL false", "blue true"] && rows.warns_of("one of several files"), "{rows:?}");
}

#[test]
fn a_file_without_a_build_id_that_was_overwritten_since_gives_no_names() {
    let scratch = Scratch::new();
    let (app, mut profile) = (named(&scratch, "ran", &["-Wl,--build-id=none"]), local_profile());
    run_by_inode(&mut profile, 1, &app, &app.path, "ran");
    let path = profile.write(scratch.join("a.data"));
    assert_eq!(Db::open([&path]).lines(SYMBOLS), ["ran"]);
    fs::write(&app.path, fs::read(named(&scratch, "never_ran", &["-Wl,--build-id=none"]).path).unwrap()).unwrap();
    File::open(&app.path).unwrap().set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    let rows = Db::open([&path]).query(SYMBOLS);
    assert!(rows.lines() == ["NULL"] && rows.warns_of("has changed since"), "{rows:?}");
}

#[test]
fn a_copy_with_the_same_build_id_and_its_code_elsewhere_gives_no_names() {
    let scratch = Scratch::new();
    let build = |name, padding: usize| {
        let source = format!(
            "__asm__(\".section .note.pad,\\\"a\\\",@note\\n.long 0, {padding}, 0\\n.skip {padding}\\n.text\");
             void {name}(void) {{}} int main(void) {{}}"
        );
        Program::c(&scratch, name, &source, &["-Wl,--build-id=0x0123456789abcdef,-z,separate-code"])
    };
    let (ran, moved) = (build("ran", 0x20000), build("moved", 0x40000));
    let mut profile = local_profile();
    profile.launch(1, &ran);
    profile.sample(1, 1).ip(ran.address("ran"));
    let path = profile.write(scratch.join("a.data"));
    assert_eq!(Db::open([&path]).lines(SYMBOLS), ["ran"]);
    fs::rename(moved.path, &ran.path).unwrap();
    let rows = Db::open([&path]).query(SYMBOLS);
    assert!(rows.lines() == ["NULL"] && rows.warns_of("at other offsets"), "{rows:?}");
}

#[test]
fn in_a_stripped_file_a_symbol_without_a_size_ends_where_its_frame_description_does() {
    let scratch = Scratch::new();
    let source = r#"__asm__(".text\n.globl bare\n.type bare,%function\nbare: .cfi_startproc\nnop\nret\n.cfi_endproc");
                    static void hidden(void) {} void shown(void) { hidden(); }"#;
    let library = Program::c(&scratch, "library", source, &["-shared", "-fPIC"]);
    Run::tool("strip").arg(&library.path).succeeds();
    let mut profile = local_profile();
    profile.launch(1, &library);
    for (time, function) in (1..).zip(["bare", "hidden", "shown"]) {
        profile.sample(time, 1).ip(library.address(function) + 1);
    }
    assert_eq!(Db::open([profile.write(scratch.join("a.data"))]).lines(SYMBOLS), ["bare", "NULL", "shown"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn without_a_frame_description_it_ends_where_its_code_does() {
    let scratch = Scratch::new();
    let source =
        r#"__asm__(".text\n.globl bare\n.type bare,%function\nbare: jne 1f\nret\n1: nop\nret\nstub: syscall\nret");"#;
    let library = Program::c(&scratch, "library", source, &["-shared", "-fPIC"]);
    Run::tool("strip").arg(&library.path).succeeds();
    let mut profile = local_profile();
    profile.launch(1, &library);
    (1..).zip([0, 4, 5]).for_each(|(time, offset)| _ = profile.sample(time, 1).ip(library.address("bare") + offset));
    assert_eq!(Db::open([profile.write(scratch.join("a.data"))]).lines(SYMBOLS), ["bare", "bare", "NULL"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_binary_gives_no_names_if_the_copy_that_ran_had_its_code_a_few_pages_on() {
    let scratch = Scratch::new();
    let source = r#"void ran(void) { __asm__(".skip 0x7000"); } int main(void) {}"#;
    for flags in [&["-no-pie", "-Wl,-z,separate-code"][..], &["-no-pie", "-Wl,-z,noseparate-code"], &["-pie", "-fpie"]]
    {
        let app = Program::c(&scratch, "app", source, flags);
        for shift in [0, 0x1000, 0x3000, 0x7000] {
            let (mut code, mut profile) =
                (app.mappings().into_iter().find(|it| it.executable).unwrap(), local_profile());
            // patchelf makes room at the start of the file. A first segment grows, and the others move.
            if code.pgoff == 0 {
                code.range.start -= shift;
            } else {
                code.pgoff += shift;
            }
            profile.map(0, 1, code);
            profile.sample(1, 1).ip(app.address("ran") + 8);
            let names = Db::open([profile.write(scratch.join("a.data"))]).lines(SYMBOLS);
            assert_eq!(names, [if shift == 0 { "ran" } else { "NULL" }], "{flags:?} {shift:#x}");
        }
    }
}

#[test]
fn symfs_need_not_hold_an_installed_file_that_has_the_recorded_build_id() {
    let (scratch, empty, mut profile) = (Scratch::new(), Scratch::new(), local_profile());
    let app = fixtures::app(&scratch);
    profile.launch(1, &app);
    profile.sample(1, 1).ip(app.address("hash"));
    assert_eq!(under_symfs(&empty, [profile.write(scratch.join("a.data"))]).lines(SYMBOLS), ["hash"]);
}

#[test]
fn a_programs_code_keeps_its_names_on_huge_pages_but_an_unloaded_librarys_does_not() {
    let (scratch, mut profile) = (Scratch::new(), local_profile());
    let (app, library) = (fixtures::app(&scratch), named(&scratch, "plugin", &["-shared", "-fPIC"]));
    profile.exec(1, 1, &app);
    library.mappings().into_iter().for_each(|mapping| _ = profile.map(2, 1, mapping));
    for (time, address) in [(10, app.address("hash")), (20, library.address("plugin"))] {
        profile.map(time, 1, Mapping::code("//anon", address & !0xfff..(address | 0xfff) + 1));
        profile.sample(time + 1, 1).ip(address);
    }
    assert_eq!(Db::open([profile.write(scratch.join("a.data"))]).lines(SYMBOLS), ["hash", "NULL"]);
}

#[test]
fn a_map_that_perf_inject_gave_a_guests_mode_still_belongs_to_its_process() {
    let (scratch, mut profile) = (Scratch::new(), local_profile());
    let app = fixtures::app(&scratch);
    profile.launch(1, &app);
    profile.entries.last_mut().unwrap().mode(Mode::GuestUser);
    profile.sample(1, 1).ip(app.address("hash"));
    assert_eq!(Db::open([profile.write(scratch.join("a.data"))]).lines(SYMBOLS), ["hash"]);
}

/// Process 42, with JIT code in `memory` and a sample in each of two slots of 16 bytes.
fn jit_profile(memory: &str) -> Profile {
    let mut profile = local_profile();
    profile.map(1, 42, Mapping::code(memory, ARENA..ARENA + 0x1000));
    profile.sample(100, 42).ip(ARENA);
    profile.sample(101, 42).ip(ARENA + 0x10);
    profile
}

#[test]
fn a_later_profile_of_one_process_reads_its_map_again_also_for_code_in_a_memfd() {
    let scratch = Scratch::new();
    let profile = jit_profile("/memfd:doublemapper (deleted)");
    scratch.write("tmp/perf-42.map", "70000000 10 early\n");
    let db = under_symfs(&scratch, [profile.write(scratch.join("first.data"))]);
    assert_eq!(db.lines(SYMBOLS), ["early", "NULL"]);
    scratch.write("tmp/perf-42.map", "70000000 10 early\n70000010 10 late\n");
    let later = profile.write(scratch.join("later.data"));
    File::open(&later).unwrap().set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    db.session.open(&format!("later={}", later.display())).unwrap();
    assert_eq!(db.lines("SELECT symbol FROM samples WHERE profile = 'later' ORDER BY time"), ["early", "late"]);
}

#[test]
fn after_a_fork_each_process_has_the_names_of_its_own_code() {
    let (scratch, mut profile) = (Scratch::new(), jit_profile("//anon"));
    scratch.write("tmp/perf-42.map", "70000000 10 shared\n70000010 10 parents\n70000020 10 one\n70000020 10 other\n");
    scratch.write("tmp/perf-43.map", "70000010 10 childs\n");
    profile.fork(200, 42, 43);
    (0..3).for_each(|slot| _ = profile.sample(300 + slot, 43).stack([ARENA + 0x10 * slot]));
    profile.fork(400, 43, 44);
    profile.sample(500, 44).stack([ARENA + 0x10]);
    let db = under_symfs(&scratch, [profile.write(scratch.join("a.data"))]);
    assert_eq!(db.lines(SYMBOLS), ["shared", "parents", "shared", "childs", "NULL", "childs"]);
    assert_eq!(db.lines("SELECT stack[1] FROM samples WHERE time = 301"), ["childs"]);
    assert_eq!(db.count("SELECT count(*) FROM mappings"), 1);
}

#[test]
fn a_reused_address_has_no_name_if_the_jitdump_is_on_another_clock() {
    let (scratch, mut profile) = (Scratch::new(), jit_profile("//anon"));
    let mut dump = Encoder::new(Endian::Little);
    dump.u32(0x4a69_5444).u32(1).u32(40).u32(62).u32(0).u32(42).words(&[1, 0]);
    for (time, start, name) in [(50, ARENA, b"old\0"), (60, ARENA + 0x10, b"one\0"), (200, ARENA, b"new\0")] {
        dump.u32(0).u32(60).u64(time).u32(42).u32(42).words(&[start, start, 16, time]).bytes(name);
    }
    scratch.write("jit-42.dump", dump.as_bytes());
    profile.map(2, 42, Mapping::code("/jit-42.dump", 0x8000_0000..0x8000_1000));
    let rows = under_symfs(&scratch, [profile.write(scratch.join("a.data"))]).query(SYMBOLS);
    assert!(rows.lines() == ["NULL", "one"] && rows.warns_of("-k mono"), "{rows:?}");
}

#[test]
#[ignore = "needs a compiler for AArch64"]
fn on_aarch64_the_link_register_gives_the_caller_of_a_leaf_only() {
    let scratch = Scratch::new();
    let function = |name, body: &str| {
        format!(
            ".globl {name}\n.type {name},%function\n{name}: .cfi_startproc\n{body}\nret\n.cfi_endproc\n.size {name},.-{name}\n"
        )
    };
    let calls = |callee| format!("stp x29,x30,[sp,-16]!\n.cfi_offset 30,-8\nmov x29,sp\nbl {callee}\nnop");
    let source = function("outer", &calls("middle")) + &function("middle", &calls("leaf")) + &function("leaf", "nop");
    let flags = ["-nostdlib", "-static", "-Wl,-e,outer"];
    let app = Program::compile("aarch64-linux-gnu-gcc", scratch.write("app.s", source), &flags);
    let event = Event::cpu_clock().callchains().sampling(field::REGS_USER).with(|attr| attr.sample_regs_user = 1 << 30);
    let mut profile = Profile::new([event]);
    profile.features.arch = Some("aarch64".into());
    profile.launch(1, &app);
    let [in_outer, in_middle] = ["outer", "middle"].map(|name| app.address(name) + 12);
    for (time, ip) in [(1, app.address("leaf")), (2, in_middle)] {
        profile.sample(time, 1).stack([ip, in_outer]).fields(|it| it.user_registers = vec![in_middle]);
    }
    let db = Db::open([profile.write(scratch.join("a.data"))]);
    assert_eq!(db.lines("SELECT call_stack FROM samples ORDER BY time"), ["[leaf, middle, outer]", "[middle, outer]"]);
}

#[test]
#[ignore = "needs root"]
fn a_running_containers_binary_and_perf_map_are_found_under_its_own_root_and_pid() {
    let scratch = Scratch::new();
    let source = r#"#include <stdio.h>
        int main(void) {
            FILE *map = fopen("/tmp/perf-1.map", "w"); fputs("70000000 10 contained\n", map); fclose(map);
            int pid; fscanf(fopen("/proc/self/stat", "r"), "%d", &pid); printf("%d\n", pid); fflush(stdout); getchar();
        }"#;
    let mut app = Program::c(&scratch, "app", source, &[]);
    let script = "exec 3<app && rm app && mount -t tmpfs none /tmp && cat <&3 >/tmp/boxed && chmod +x /tmp/boxed && exec /tmp/boxed";
    let mut command = Command::new("unshare");
    command.args(["--pid", "--mount", "--fork", "sh", "-c", script]).current_dir(&*scratch);
    // It ends when its input closes, also after a panic here.
    let mut container = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let pid = BufReader::new(container.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
    app.path = "/tmp/boxed".into();
    let (mut profile, uname) = (local_profile(), rustix::system::uname());
    let text = |field: &std::ffi::CStr| Some(field.to_str().unwrap().into());
    (profile.features.hostname, profile.features.os_release) = (text(uname.nodename()), text(uname.release()));
    profile.launch(pid, &app);
    profile.map(1, pid, Mapping::code("//anon", ARENA..ARENA + 0x1000));
    profile.sample(2, pid).ip(app.address("main"));
    profile.sample(3, pid).ip(ARENA);
    let names = Db::open([profile.write(scratch.join("a.data"))]).lines(SYMBOLS);
    container.wait().unwrap();
    assert_eq!(names, ["main", "contained"]);
}

#[test]
fn the_kallsyms_that_perf_saved_beside_a_recording_names_its_kernel() {
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock()]));
    profile.features.dir_format = Some(0);
    profile.map_kernel();
    profile.sample(1, 1).ip(KERNEL_START + 0x110);
    scratch.write("run/kcore_dir/kallsyms", format!("{KERNEL_START:x} T _text\n{:x} t saved\n", KERNEL_START + 0x100));
    profile.write(scratch.join("run/data"));
    assert_eq!(Db::open([scratch.join("run")]).lines(SYMBOLS), ["saved"]);
}

#[test]
fn a_packed_profile_tells_apart_the_functions_that_were_at_one_address() {
    let (scratch, mut profile) = (Scratch::new(), jit_profile("//anon"));
    (profile.events[0].attr.clockid, profile.events[0].attr.flags) =
        (1, profile.events[0].attr.flags | flag::USE_CLOCKID);
    let mut dump = Encoder::new(Endian::Little);
    dump.u32(0x4a69_5444).u32(1).u32(40).u32(62).u32(0).u32(42).words(&[1, 0]);
    for (time, name) in [(50, b"old\0"), (150, b"not\0"), (200, b"new\0")] {
        dump.u32(0).u32(60).u64(time).u32(42).u32(42).words(&[ARENA, ARENA, 16, time]).bytes(name);
    }
    let dump = scratch.write("jit-42.dump", dump.as_bytes());
    profile.map(2, 42, Mapping::code(&dump, 0x8000_0000..0x8000_1000));
    [300, 200, 60, 10].into_iter().for_each(|time| _ = profile.sample(time, 42).ip(ARENA));
    crate::perfql().arg("pack").arg(profile.write(scratch.join("a.data"))).succeeds();
    fs::remove_file(dump).unwrap();
    assert_eq!(Db::open([scratch.join("a.packed.data")]).lines(SYMBOLS), ["NULL", "old", "old", "NULL", "new", "new"]);
}
