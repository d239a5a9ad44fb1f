//! Stacks from call chains and from the branch stack.

use std::path::Path;

use itertools::Itertools;
use perfql_perfdata::attr::{self, flag};
use perfql_perfdata::context;
use perfql_tests::synthetic::{KERNEL_START, Mapping};
use perfql_tests::{Db, Event, Profile, Program, Run, Scratch, branch, fixtures, perf};

use super::{assert_same_lines, open};

const STACKS: &str = "SELECT stack FROM samples ORDER BY time";

#[test]
fn an_unresolved_frame_is_named_by_its_place() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::new([Event::cpu_clock().callchains(), Event::page_faults()]);
    profile.launch(1, &app);
    profile.map(0, 1, Mapping::code("/absent/lib.so", 0x7000_0000..0x7001_0000));
    profile.sample(1, 1).stack([0xdead_0000, 0x7000_0123, app.return_address("main", "serve")]);
    profile.sample(2, 1).ip(app.address("hash"));
    profile.sample(3, 1).ip(app.address("parse")).event(1);
    let db = open(&profile, &scratch);
    assert_eq!(db.lines(STACKS), ["[0xdead0000, lib.so+0x123, main]", "[hash]", "[parse]"]);
    assert_eq!(db.count("SELECT count(*) FROM frames WHERE symbol IS NULL"), 2);
}

#[test]
fn equal_addresses_in_different_programs_are_different_stacks() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let other = Program::c(&scratch, "other", &fixtures::APP.replace("serve", "offer"), &["-no-pie"]);
    let mut profile = Profile::new([Event::cpu_clock().callchains()]);
    let frames = fixtures::stack(&app, &["parse", "serve"]);
    profile.launch(1, &app);
    profile.launch(2, &other);
    profile.sample(1, 1).stack(frames.clone());
    profile.sample(2, 2).stack(frames.clone());
    profile.exec(3, 1, &other);
    profile.sample(4, 1).stack(frames);
    assert_eq!(open(&profile, &scratch).lines(STACKS), ["[parse, serve]", "[parse, offer]", "[parse, offer]"]);
}

#[test]
fn deferred_user_frames_join_the_samples_that_wait_for_them() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::new([Event::cpu_clock().callchains().with(|attr| attr.flags |= flag::DEFER_CALLCHAIN)]);
    profile.launch(1, &app);
    profile.ksymbol(0, "in_kernel", KERNEL_START..KERNEL_START + 0x100, true);
    for (time, tid, cookie) in [(10, 1, 7), (20, 1, 7), (25, 2, 7), (40, 1, 8)] {
        let chain = vec![context::KERNEL, KERNEL_START, context::USER_DEFERRED, cookie];
        profile.sample(time, (1, tid)).ip(KERNEL_START).fields(|it| it.callchain = chain);
    }
    profile.deferred_chain(30, 1, 7, fixtures::stack(&app, &["serve", "main"]));
    profile.deferred_chain(50, 1, 9, fixtures::stack(&app, &["parse", "serve"]));
    let joined = "[in_kernel, serve, main]";
    assert_eq!(open(&profile, &scratch).lines(STACKS), [joined, joined, "[in_kernel]", "[in_kernel]"]);
}

#[test]
fn an_lbr_call_stack_gives_the_user_frames() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let lbr =
        |attr: &mut perfql_perfdata::Attr| attr.branch_sample_type = attr::branch::USER | attr::branch::CALL_STACK;
    let mut profile = Profile::new([Event::cycles().callchains().branches().with(lbr)]);
    profile.launch(1, &app);
    let call = |caller, callee| branch(app.return_address(caller, callee) - 4, app.address(callee), 0);
    let calls = [call("parse", "hash"), call("serve", "parse"), call("main", "serve")];
    profile.sample(1, 1).stack([app.address("hash") + 1]).branches(calls);
    assert_eq!(open(&profile, &scratch).lines(STACKS), ["[hash, parse, serve, main]"]);
}

#[test]
fn an_lbr_call_stack_counts_as_a_stack_without_a_call_chain() {
    let scratch = Scratch::new();
    let profile =
        Profile::new([Event::cycles().branches().with(|it| it.branch_sample_type = attr::branch::CALL_STACK)]);
    for table in ["profiles", "events"] {
        let sql = format!("SELECT count(*) FROM {table} WHERE has_stacks AND NOT has_branches");
        assert_eq!(open(&profile, &scratch).lines(&sql), ["1"], "{table}");
    }
}

const C: &str = "#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#define NOINLINE __attribute__((noinline))
volatile long sink;
NOINLINE static int compare(const void *a, const void *b) { sink++; return *(int *)a - *(int *)b; }
NOINLINE void sort_some(void) { int v[200]; for (int i = 0; i < 200; i++) v[i] = rand(); qsort(v, 200, 4, compare); sink++; }
NOINLINE void descend(int n) { if (n) descend(n - 1); else for (int i = 0; i < 20000; i++) sink += i; sink++; }
int main(void) { while (clock() < CLOCKS_PER_SEC * 2 / 5) { sort_some(); descend(sink % 9); } }";

const CPP: &str = "#include <ctime>
#include <map>
#include <string>
namespace shop {
template <class Key> struct Stock {
    std::map<Key, long> items;
    __attribute__((noinline)) void add(const Key &key) { items[key]++; }
};
__attribute__((noinline)) long count(int n) { Stock<int> s; while (n--) s.add(n * 7 % 501); return s.items.size(); }
__attribute__((noinline)) long count(double n) { Stock<std::string> s; while (n-- > 0) s.add(std::to_string(n)); return s.items.size(); }
}
int main() { long sum = 0; while (std::clock() < CLOCKS_PER_SEC * 2 / 5) sum += shop::count(3000) + shop::count(300.0); return !sum; }";

const RUST: &str = "use std::collections::BTreeMap;
#[inline(never)] fn tally<T: Ord>(items: impl Iterator<Item = T>) -> usize {
    let mut map = BTreeMap::new();
    items.for_each(|item| *map.entry(item).or_insert(0) += 1);
    map.len()
}
fn main() { for round in 0..600u64 {
    std::hint::black_box(tally((0..5000).map(|n| n * round % 997)) + tally((0..1000).map(|n| format!(\"{n}\"))));
} }";

fn programs(scratch: &Scratch, frame_pointers: bool) -> [Program; 3] {
    let flags = ["-O2", if frame_pointers { "-fno-omit-frame-pointer" } else { "-fomit-frame-pointer" }];
    // perf cannot unwind what lld has linked.
    let rustc = Run::tool("rustc")
        .words("-g -Copt-level=1 -Clink-arg=-fuse-ld=bfd")
        .arg(format!("-Cforce-frame-pointers={frame_pointers}"));
    rustc.arg(scratch.write("rust.rs", RUST)).arg("-o").arg(scratch.join("rust")).succeeds();
    let cpp = Program::compile("g++", scratch.write("cpp.cc", CPP), &flags);
    [Program::c(scratch, "c", C, &flags), cpp, Program::read(&scratch.join("rust"))]
}

/// The function's own name, without what demanglers print differently: scopes, types and parameters.
fn normalized(name: &str) -> String {
    let mut depth = 0;
    let is_outside_brackets = |&letter: &char| {
        depth += i32::from("<([{".contains(letter)) - i32::from(">)]}".contains(letter));
        depth == 0 && !">)]}".contains(letter)
    };
    let bare: String = name.split("@@").next().unwrap().chars().filter(is_outside_brackets).collect();
    let bare = bare.trim().trim_end_matches(" const").trim_end_matches(':');
    let own = bare.rsplit([':', ' ']).next().unwrap().split('.').next().unwrap();
    if matches!(own, "" | "NULL") { "?" } else { own }.into()
}

/// Each sample's real frames by name, from perfql and from perf. Two kinds of frame are `*` in both: the vDSO, which
/// perf cannot name without its cache, and a return address that perf gives to the symbol after its call.
fn stacks_of_both(path: &Path) -> (Vec<String>, Vec<String>) {
    let sql = "SELECT s.seq, f.symbol FROM samples s JOIN frames f ON s.stack_id = f.stack_id
               WHERE NOT inlined ORDER BY time, s.seq, depth";
    let rows = Db::open([path]).query(sql).rows;
    let ours =
        rows.chunk_by(|a, b| a[0] == b[0]).map(|frames| frames.iter().map(|it| normalized(&it[1])).collect_vec());
    let name = |(depth, line): (usize, &str)| {
        let (symbol, dso) = line.trim().split_once(' ').unwrap().1.rsplit_once(" (").unwrap();
        let is_moot = dso == "[vdso])" || depth > 0 && symbol.ends_with("+0x0");
        if is_moot { "*".into() } else { normalized(symbol.split("+0x").next().unwrap()) }
    };
    let script = perf::script(path, "--no-inline -F tid,ip,sym,symoff,dso");
    let theirs = script.split_terminator("\n\n").map(|sample| {
        perf::sound_frames(sample.trim().lines().skip(1)).into_iter().enumerate().map(name).collect_vec()
    });
    let join = |(ours, theirs): (Vec<String>, Vec<String>)| {
        let own = |(depth, name)| if theirs.get(depth).is_some_and(|name| name == "*") { "*".into() } else { name };
        (ours.into_iter().enumerate().map(own).join(" "), theirs.join(" "))
    };
    ours.zip_eq(theirs).map(join).unzip()
}

#[test]
#[ignore = "needs perf, root, g++ and rustc"]
fn frame_pointer_stacks_equal_perfs() {
    let scratch = Scratch::new();
    for program in programs(&scratch, true) {
        let path = perf::record(program.path.with_extension("data"), "-e cpu-clock -F 2000 -g", [&program.path]);
        let (ours, theirs) = stacks_of_both(&path);
        assert!(theirs.len() > 100 && theirs.iter().any(|stack| stack.contains(" main")));
        assert_same_lines(&ours, &theirs, program.name());
    }
}

#[test]
#[ignore = "needs perf, root, g++ and rustc"]
fn at_least_99_percent_of_unwound_stacks_equal_or_complete_perfs() {
    let scratch = Scratch::new();
    for program in programs(&scratch, false) {
        let flags = "-e cpu-clock -F 2000 -m 16M --call-graph dwarf";
        let (ours, theirs) = stacks_of_both(&perf::record(program.path.with_extension("data"), flags, [&program.path]));
        let whole = ours.iter().filter(|stack| stack.contains("main ")).count();
        assert!(whole > ours.len() * 9 / 10, "{}: {whole} of {} reach main", program.name(), ours.len());
        // Within printf, perf's unwinder stops early for about 1% of samples. The rest of the margin is sampling noise.
        let (cut_short, different): (Vec<_>, Vec<_>) = (ours.iter().zip(&theirs))
            .filter(|(ours, theirs)| ours != theirs)
            .partition(|(ours, theirs)| ours.starts_with(&format!("{theirs} ")) && ours.ends_with(" _start"));
        assert!(cut_short.len() * 40 <= ours.len(), "{}: {cut_short:#?}", program.name());
        let (name, some) = (program.name(), &different[..different.len().min(5)]);
        assert!(different.len() * 100 <= ours.len(), "{name}: {} of {} differ: {some:#?}", different.len(), ours.len());
    }
}
