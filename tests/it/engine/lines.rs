//! Source lines and inlined frames, against addr2line.

use perfql_tests::{Event, Profile, Program, Scratch};

use super::{assert_same_lines, open};

const SOURCE: &str = "\
volatile long sink;
static inline __attribute__((always_inline)) long mix(long x) {
    sink = x;
    return x * 31 + sink;
}
static inline __attribute__((always_inline)) long fold(long x, int n) {
    for (int i = 0; i < n; i++)
        x = mix(x) ^ i;
    return x;
}
__attribute__((noinline)) long work(long x, int n) {
    if (n > 100)
        x = fold(x, n);
    return mix(x + 1);
}
static inline __attribute__((always_inline)) void relay(int n) {
    work(1, n);
}
int main(int argc, char **argv) {
    relay(argc);
    return sink;
}
";

/// Samples every byte of both functions. The reference is a build without `hiding`, whose code is the same.
fn assert_equals_addr2line(flags: &[&str], hiding: &[&str]) {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    let program = Program::c(&scratch, "app", SOURCE, &[flags, hiding].concat());
    let addresses: Vec<u64> = program.range("work").chain(program.range("main")).collect();
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(1, &program);
    (1..).zip(&addresses).for_each(|(time, &ip)| _ = profile.sample(time, 1).ip(ip));
    let db = open(&profile, &scratch);

    let reference = Program::c(&other, "app", SOURCE, flags).addr2line(&addresses);
    assert!(reference.iter().any(|frames| frames.len() == 3));
    let frames =
        "SELECT f.symbol, f.srcline FROM samples s JOIN frames f ON s.stack_id = f.stack_id ORDER BY time, depth";
    assert_same_lines(&db.lines(frames), &reference.concat(), (flags, hiding));
    // A sample's symbol is the real function, and its line the innermost one.
    let part = |frame: &String, index| frame.split(' ').nth(index).unwrap().to_string();
    let leaves: Vec<_> =
        reference.iter().map(|it| format!("{} {}", part(it.last().unwrap(), 0), part(&it[0], 1))).collect();
    assert_same_lines(&db.lines("SELECT symbol, srcline FROM samples ORDER BY time"), &leaves, (flags, hiding));
}

#[test]
fn lines_and_inlines_equal_addr2lines() {
    for (version, placement) in itertools::iproduct!(["-gdwarf-4", "-gdwarf-5"], ["-pie", "-no-pie"]) {
        assert_equals_addr2line(&["-O2", "-fPIE", version, placement], &[]);
    }
    assert_equals_addr2line(&["-O0"], &[]);
}

#[test]
fn compressed_and_split_debug_information_give_the_same() {
    assert_equals_addr2line(&["-O2"], &["-gz"]);
    assert_equals_addr2line(&["-O2", "-gdwarf-4"], &["-gsplit-dwarf"]);
    assert_equals_addr2line(&["-O2", "-gdwarf-5"], &["-gsplit-dwarf"]);
}

#[test]
fn a_caller_is_described_at_its_call_and_keeps_its_recorded_address() {
    let scratch = Scratch::new();
    let program = Program::c(&scratch, "app", SOURCE, &["-O1"]);
    let after_call = program.return_address("main", "work");
    assert_eq!(program.addr2line(&[after_call]), [["main app.c:21"]]);
    let mut profile = Profile::new([Event::cpu_clock().callchains()]);
    profile.launch(1, &program);
    profile.sample(1, 1).stack([program.address("work"), after_call]);
    let db = open(&profile, &scratch);
    assert_eq!(
        db.lines("SELECT depth, symbol, srcline, inlined, ip FROM frames WHERE depth > 0 ORDER BY depth"),
        [format!("1 relay app.c:17 true {after_call}"), format!("2 main app.c:20 false {after_call}")]
    );
    assert_eq!(db.lines("SELECT stack FROM samples"), ["[work, relay, main]"]);
}
