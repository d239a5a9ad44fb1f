//! Instructions and source: beside objdump and perf, and on programs whose lines are known.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perfql_engine::SourceAccess;
use perfql_tests::{Db, Event, Profile, Program, Run, Scratch, perf};

use super::assert_has;
use crate::perfql;

const SOURCE: &str = "#include \"include/c++/library.h\"
__attribute__((noinline)) int other(int n) { return n + 1; }
int work(int n) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    sum += twice(other(i));
  return sum;
}
int main(int argc, char **argv) { volatile int sum = 0; for (int i = 0; i < 300; i++) sum += work(argc * 200000); }
";

/// `work` has a period of 300 in the inlined `twice`, and 100 at its start.
fn write_sampled(scratch: &Scratch) -> (Program, PathBuf) {
    fs::create_dir_all(scratch.join("include/c++")).unwrap();
    scratch.write(
        "include/c++/library.h",
        "static inline __attribute__((always_inline)) int twice(int n) {\n  return n * 2;\n}\n",
    );
    let app = Program::c(scratch, "app", SOURCE, &[]);
    let addresses = Vec::from_iter(app.range("work"));
    let inlined = app.addr2line(&addresses).iter().position(|frames| frames[0] == "twice library.h:2").unwrap();
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(10, &app);
    profile.sample(1000, 10).ip(addresses[inlined]).period(300);
    profile.sample(2000, 10).ip(addresses[0]).period(100);
    profile.write(scratch.join("perf.data"));
    (app, scratch.join("perf.data"))
}

fn annotate(scratch: &Scratch, flags: &str) -> Run {
    perfql().arg("annotate").words(flags).dir(scratch)
}

fn squeezed(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn inlined_cost_rolls_up_to_the_users_line() {
    let scratch = Scratch::new();
    write_sampled(&scratch);
    let output = annotate(&scratch, "--all").succeeds();
    let text = squeezed(&output.stdout);
    assert_has(&text, "work in app: 100.00% of cpu-clock, 2 samples");
    assert_has(
        &text,
        "75.00 app.c:6 sum += twice(other(i));\n75.00 library.h:2 in twice return n * 2;\n25.00 app.c:3 int work(int n) {\n",
    );
    assert_has(&text, " <other>\n");
    assert_has(&text, "(%rbp),%eax\n");
    assert_eq!(output.stderr, "");
    assert_eq!(annotate(&scratch, "--all WOR").succeeds().stdout, output.stdout);
    assert_has(&annotate(&scratch, "wrok").exits_with(1).stderr, "no compiled function named wrok");
    let hot = perfql().words("-f hot_lines --set symbol=work").dir(&scratch).csv();
    assert_eq!(hot.column::<String>("srcline"), ["app.c:6", "app.c:3"]);
    assert_eq!(hot.column::<String>("inlined")[0], "library.h:2 75.0%");
}

#[test]
fn a_cold_stretch_is_folded() {
    let scratch = Scratch::new();
    let (app, path) = write_sampled(&scratch);
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(10, &app);
    profile.sample(1000, 10).ip(app.range("work").start).period(100);
    profile.write(path);
    let [folded, whole] = ["", "--all"].map(|flags| annotate(&scratch, flags).succeeds().stdout);
    assert_has(&folded, "instructions without samples");
    assert!(whole.contains("<other>") && !folded.contains("<other>"), "{folded}");
}

#[test]
fn missing_and_newer_source_get_a_word() {
    let (scratch, moved) = (Scratch::new(), Scratch::new());
    write_sampled(&scratch);
    fs::rename(scratch.join("app.c"), moved.join("app.c")).unwrap();
    assert_has(&annotate(&scratch, "").succeeds().stderr, "app.c is not found; give --source-dir");
    let found = || annotate(&scratch, "--source-dir").arg(&*moved).succeeds();
    assert_has(&found().stdout, "sum += twice");
    File::open(moved.join("app.c")).unwrap().set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    assert_has(&found().stderr, "is newer than the binary");
}

#[test]
fn a_session_reads_no_source_outside_its_folder() {
    let (scratch, folder) = (Scratch::new(), Scratch::new());
    let (profile, sql) =
        (write_sampled(&scratch).1, "SELECT line, text FROM source_lines WHERE srcpath LIKE '%app.c' ORDER BY 1");
    let without = Db::open([&profile]).query(sql);
    assert!(without.rows.is_empty() && without.warns_of("--source-dir"));
    let source = SourceAccess { folder: Some(folder.to_path_buf()), reads_recorded_paths: false };
    let db = Db::with(perfql_engine::SessionOptions { source, ..Default::default() }, [&profile]);
    let lines = || db.query(sql);
    std::os::unix::fs::symlink(scratch.join("app.c"), folder.join("app.c")).unwrap();
    assert!(lines().rows.is_empty());
    fs::remove_file(folder.join("app.c")).unwrap();
    folder.write("app.c", b"\xef\xbb\xbfone\r\ntw\xf6");
    assert_eq!(lines().lines(), ["1 one", "2 tw\u{fffd}"]);
}

#[test]
fn a_packed_profile_is_annotated_without_its_binary() {
    let scratch = Scratch::new();
    let (app, _) = write_sampled(&scratch);
    let before = annotate(&scratch, "--all").succeeds().stdout;
    assert_has(&before, "app.c:7  return sum;");
    perfql().words("pack -i perf.data").dir(&scratch).succeeds();
    assert_eq!(annotate(&scratch, "--all -i perf.packed.data").succeeds().stdout, before);
    fs::remove_file(app.path).unwrap();
    assert_eq!(annotate(&scratch, "--all -i perf.packed.data").succeeds().stdout, before);
}

/// The names that the instructions of `work` refer to, with and then without the binary.
fn references(compiler: &str, arch: &str, flags: &[&str]) -> Vec<String> {
    let source = "int puts(const char *); long counts[4]; char text[8];
        __attribute__((noinline)) void work(void) { counts[1]++; puts(text); __asm__(\"\"); } int main(void) { work(); }";
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock()]));
    let app = Program::compile(compiler, scratch.write("app.c", source), flags);
    profile.features.arch = Some(arch.into());
    profile.launch(10, &app);
    profile.sample(1000, 10).ip(app.address("work"));
    let sql = "SELECT DISTINCT concat(flow, ':', target_symbol, operand_symbol) FROM instructions
        WHERE coalesce(target_symbol, operand_symbol) IS NOT NULL ORDER BY 1";
    let names = Db::open([profile.write(scratch.join("perf.data"))]).lines(sql);
    perfql().words("pack -i perf.data").dir(&scratch).succeeds();
    fs::remove_file(app.path).unwrap();
    assert_eq!(Db::open([scratch.join("perf.packed.data")]).lines(sql), names);
    let text = annotate(&scratch, "--all -i perf.packed.data").succeeds().stdout;
    names.iter().for_each(|name| assert_has(&text, &format!(" <{}>\n", name.split_once(':').unwrap().1)));
    names
}

#[test]
#[cfg(target_arch = "x86_64")]
fn globals_and_calls_through_the_got_are_named() {
    let names = |flags: &[&str]| references("cc", "x86_64", flags);
    assert_eq!(names(&["-fno-plt", "-fpie", "-pie"]), [":counts+0x8", ":text", "call:puts"]);
    assert_eq!(names(&["-fPIC", "-shared"]), [":counts@got", ":text@got", "call:puts@plt"]);
}

#[test]
#[ignore = "needs gcc-aarch64-linux-gnu"]
fn globals_are_named_on_aarch64() {
    let names = |flags: &[&str]| references("aarch64-linux-gnu-gcc", "aarch64", flags);
    assert_eq!(names(&["-fno-pie", "-no-pie"]), [":counts", ":text", "call:puts@plt"]);
    assert_eq!(names(&["-fPIC", "-shared"]), [":counts@got", ":text@got", "call:puts@plt"]);
}

#[test]
fn either_of_two_namesakes_can_be_asked_for() {
    let scratch = Scratch::new();
    let unit = |name: &str| format!("static void step(void) {{}}\nvoid {name}(void) {{ step(); }}\n");
    let cool = scratch.write("cool.c", unit("cool"));
    let app = Program::c(&scratch, "hot", &unit("main"), &[cool.to_str().unwrap()]);
    let size = app.range("step").end - app.range("step").start;
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(10, &app);
    profile.sample(1000, 10).ip(app.address("main") - size).period(300);
    profile.sample(2000, 10).ip(app.address("cool") - size).period(100);
    profile.write(scratch.join("perf.data"));
    let hottest = annotate(&scratch, "step").succeeds();
    assert_has(&hottest.stdout, "hot.c:1");
    assert_has(&hottest.stderr, "give step@cool.c\n");
    let other = annotate(&scratch, "step@cool.c").succeeds();
    assert!(other.stdout.contains("25.00%") && other.stdout.contains("cool.c:1") && other.stderr.is_empty());
    assert_has(&annotate(&scratch, "step@warm.c").exits_with(1).stderr, "step@hot.c, step@cool.c");

    Run::tool("strip").arg("--strip-debug").arg(&app.path).succeeds();
    let note = annotate(&scratch, "step --no-source").succeeds().stderr;
    let selector = note.split_whitespace().find(|word| word.starts_with("step@0x")).unwrap();
    assert_has(&annotate(&scratch, selector).succeeds().stdout, "25.00%");
}

/// Compares each instruction's place and target in `functions`, and gives the shares whose mnemonic, and whose operands
/// too, are objdump's.
fn agreement(objdump: &str, binary: &Path, arch: &str, functions: &[u64], scratch: &Scratch) -> [f64; 2] {
    let (program, mut profile) = (Program::read(binary), Profile::new([Event::cpu_clock()]));
    profile.features.arch = Some(arch.into());
    profile.launch(10, &program);
    functions.iter().for_each(|address| _ = profile.sample(1000, 10).ip(program.bias + address));
    profile.write(scratch.join("all.data"));
    let sql = "SELECT dso_offset, text, jump_target FROM instructions ORDER BY 1";
    let ours = perfql().arg(scratch.join("all.data")).query(sql).rows;
    let offset_of =
        |text: &str| text.strip_prefix("0x").map_or(text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok());
    let code = program.mappings().into_iter().find(|mapping| mapping.executable).unwrap();
    let shift = code.range.start - program.bias - code.pgoff;
    let stop = format!("--stop-address={}", offset_of(&ours.last().unwrap()[0]).unwrap() + shift + 16);
    let start = format!("--start-address={}", functions.iter().min().unwrap());
    let listing =
        Run::tool(objdump).words("-d -w -z --no-show-raw-insn").args([start, stop]).arg(binary).succeeds().stdout;
    let theirs: HashMap<u64, &str> = listing
        .lines()
        .filter_map(|line| line.trim_start().split_once(":\t"))
        .filter_map(|(at, text)| Some((u64::from_str_radix(at, 16).ok()? - shift, text)))
        .collect();
    let (mut same, mut wholly_same, mut others) = (0, 0, BTreeMap::new());
    for row in &ours {
        let theirs = theirs.get(&offset_of(&row[0]).unwrap()).unwrap_or_else(|| panic!("objdump has no {row:?}"));
        if let Some(target) = offset_of(&row[2]) {
            assert_has(theirs, &format!("{:x} <", target + shift));
        }
        // The two differ in where they spell out an operand's size.
        let [a, b] = [theirs, row[1].as_str()].map(|text| text.split_whitespace().next().unwrap());
        let operands = |text: &str| {
            let without_comment = [" # ", "//", " <"].iter().fold(text, |text, mark| text.split(mark).next().unwrap());
            let operands = without_comment.split_whitespace().skip(1).collect::<String>();
            // The two also differ in the radix of a number.
            let in_decimal = |part: &str| {
                let (word, sign) = part.split_at(part.trim_end_matches(|c: char| !c.is_alphanumeric()).len());
                offset_of(word).map_or(word.to_owned(), |number| number.to_string()) + sign
            };
            operands.split_inclusive(|c: char| !c.is_alphanumeric()).map(in_decimal).collect::<String>()
        };
        let has_mnemonic = a.trim_end_matches(['b', 'w', 'l', 'q']) == b.trim_end_matches(['b', 'w', 'l', 'q']);
        same += u32::from(has_mnemonic);
        if has_mnemonic && (offset_of(&row[2]).is_some() || operands(theirs) == operands(&row[1])) {
            wholly_same += 1;
        } else {
            others.entry(a).or_insert((0, *theirs, &row[1])).0 += 1;
        }
    }
    assert!(ours.len() > 50_000, "{}", ours.len());
    println!("{}: {same} of {} agree, {wholly_same} wholly; the others: {others:?}", binary.display(), ours.len());
    [same, wholly_same].map(|count| f64::from(count) / ours.len() as f64)
}

#[test]
#[ignore = "needs binutils and libc for AArch64"]
fn instructions_are_those_of_objdump() {
    let scratch = Scratch::new();
    let cases = [
        ("objdump", "/usr/lib/x86_64-linux-gnu/libc.so.6", "x86_64"),
        ("objdump", "/usr/lib/x86_64-linux-gnu/libstdc++.so.6", "x86_64"),
        ("aarch64-linux-gnu-objdump", "/usr/aarch64-linux-gnu/lib/libc.so.6", "aarch64"),
    ];
    for (objdump, binary, arch) in cases {
        let symbols = Run::tool(objdump).args(["-T", binary]).succeeds().stdout;
        let functions = symbols
            .lines()
            .filter(|line| line.contains(" DF .text"))
            .map(|line| u64::from_str_radix(&line[..16], 16).unwrap());
        let [mnemonics, whole] = agreement(objdump, Path::new(binary), arch, &Vec::from_iter(functions), &scratch);
        assert!(mnemonics > 0.99 && whole > 0.95, "{binary}: {mnemonics}, {whole}");
    }
}

#[test]
#[ignore = "needs perf"]
fn shares_are_those_of_perf() {
    let scratch = Scratch::new();
    let (app, _) = write_sampled(&scratch);
    let file = perf::record(scratch.join("real.data"), "-e cpu-clock:u -F 9000", [&app.path]);
    let text = perf::command().words("annotate --stdio --no-source -s work -i").arg(&file).succeeds().stdout;
    let is_instruction =
        |rest: &str| rest.trim().split_once(':').is_some_and(|(at, _)| u64::from_str_radix(at, 16).is_ok());
    let theirs = text.lines().filter_map(|line| line.split_once(':')).filter(|(_, rest)| is_instruction(rest));
    let theirs = Vec::from_iter(theirs.filter_map(|(share, _)| share.trim().parse::<f64>().ok()));
    let ours = annotate(&scratch, "work -i real.data").csv().column::<f64>("percent");
    assert!(ours.iter().filter(|share| **share > 0.0).count() > 2 && ours.len() == theirs.len(), "{ours:?}\n{text}");
    assert!(ours.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() < 0.006), "{ours:?}\n{theirs:?}");
}
