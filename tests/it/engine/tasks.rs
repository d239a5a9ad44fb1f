//! Threads, names and mappings, as they were at each sample's time.

use perfql_perfdata::misc;
use perfql_tests::synthetic::Mapping;
use perfql_tests::{Db, Event, Layout, Profile, Program, Scratch, fixtures};

use super::open;

const WHO: &str = "SELECT tid, comm, dso, symbol FROM samples ORDER BY time";

/// Two programs whose only functions lie at one address.
fn twins(scratch: &Scratch) -> (Program, Program, u64) {
    let build =
        |name| Program::c(scratch, name, &format!("void in_{name}(void) {{}} int main(void) {{}}"), &["-fPIE", "-pie"]);
    let (first, second) = (build("first"), build("second"));
    let address = first.address("in_first");
    assert_eq!(address, second.address("in_second"));
    (first, second, address)
}

#[test]
fn a_child_that_never_execs_has_a_copy_of_its_parents_maps() {
    let scratch = Scratch::new();
    let (first, second, address) = twins(&scratch);
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(1, &first);
    profile.fork(10, 1, 2);
    profile.fork(11, 1, (1, 3));
    profile.exec(20, 1, &second);
    profile.sample(30, 2).ip(address);
    profile.sample(40, (1, 3)).ip(address);
    assert_eq!(open(&profile, &scratch).lines(WHO), ["2 first first in_first", "3 first second in_second"]);
}

#[test]
fn the_last_of_a_long_chain_of_forks_has_the_newest_mapping_of_each_address() {
    const GENERATIONS: u64 = 700;
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock()]));
    // Each generation maps one of 300 pages, and maps another only after its child has been forked.
    let page = |number: u64| (1 + number % 300) << 12..(2 + number % 300) << 12;
    for number in 0..GENERATIONS {
        let (time, pid) = (10 * number + 1, number as i32 + 1);
        profile.map(time, pid, Mapping::code(format!("/{number}"), page(number)));
        profile.fork(time + 1, pid, pid + 1);
        profile.map(time + 2, pid, Mapping::code("/late", page(number + 7)));
    }
    (0..300).for_each(|number| _ = profile.sample(9000 + number, GENERATIONS as i32 + 1).ip(page(number).start));
    let newest = (0..300).map(|number| (number + if number < 100 { 600 } else { 300 }).to_string());
    assert_eq!(open(&profile, &scratch).lines("SELECT dso FROM samples ORDER BY time"), Vec::from_iter(newest));
}

#[test]
fn each_sample_resolves_in_the_program_of_its_time_in_any_file_order() {
    let scratch = Scratch::new();
    let (first, second, address) = twins(&scratch);
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(1, &first);
    // One CPU's buffer holds all the samples, and a later one the fork and the exec between them.
    for (time, pid) in [(20, 2), (40, 2), (50, 1)] {
        profile.sample(time, pid).cpu(1).ip(address);
    }
    profile.fork(10, 1, 2);
    profile.exec(30, 2, &second);
    for layout in [Layout::FILE].into_iter().chain(Layout::all().step_by(6)) {
        let db = Db::open([profile.write_as(scratch.join(format!("{:?}{}", layout.order, layout.name())), layout)]);
        assert_eq!(db.lines(WHO), ["2 first first in_first", "2 second second in_second", "1 first first in_first"]);
    }
}

#[test]
fn start_up_forks_neither_copy_nor_replace_maps() {
    let scratch = Scratch::new();
    let (first, second, address) = twins(&scratch);
    let mut profile = Profile::new([Event::cpu_clock().attached()]);
    profile.launch(1, &first);
    profile.fork(0, 1, 2).misc(misc::FORK_SYNTHESIZED);
    profile.launch(2, &second);
    profile.fork(0, 2, (2, 5)).misc(misc::FORK_SYNTHESIZED);
    profile.fork(0, 1, 3).misc(misc::FORK_SYNTHESIZED);
    for (time, task) in [(10, (2, 2)), (20, (2, 5)), (30, (3, 3))] {
        profile.sample(time, task).ip(address);
    }
    let expected = ["2 second second in_second", "5 second second in_second", "3 first NULL NULL"];
    assert_eq!(open(&profile, &scratch).lines(WHO), expected);
}

#[test]
fn a_new_map_splits_an_old_one() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.map(1, 1, Mapping { pgoff: 0x100_000, ..Mapping::code("/absent/wide.so", 0x10_000..0x40_000) });
    profile.sample(5, 1).ip(0x20_000);
    profile.map(10, 1, Mapping::code("/absent/narrow.so", 0x20_000..0x30_000));
    for (time, ip) in [(20, 0x1f_fff), (21, 0x20_000), (22, 0x30_000), (23, 0x40_000)] {
        profile.sample(time, 1).ip(ip);
    }
    assert_eq!(
        open(&profile, &scratch).lines("SELECT dso, to_hex(dso_offset) FROM samples ORDER BY time"),
        ["wide.so 110000", "wide.so 10ffff", "narrow.so 0", "wide.so 120000", "NULL NULL"]
    );
}

#[test]
fn a_reused_tid_is_another_thread() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.launch(1, &app);
    for (start, name) in [(10, "early"), (50, "late")] {
        profile.fork(start, 1, (1, 2));
        profile.sample(start + 1, (1, 2)).ip(app.address("hash"));
        profile.comm(start + 2, (1, 2), name);
        profile.exit(start + 3, (1, 2));
        // The kernel still runs a thread after its exit record.
        profile.sample(start + 4, (1, 2)).ip(app.address("hash"));
    }
    let db = open(&profile, &scratch);
    let sql = "SELECT s.comm, s.process, symbol, t.comm, start_time, end_time
               FROM samples s JOIN threads t ON s.utid = t.utid ORDER BY time";
    assert_eq!(
        db.lines(sql),
        [
            "app app hash early 10 13",
            "early app hash early 10 13",
            "app app hash late 50 53",
            "late app hash late 50 53"
        ]
    );
}

#[test]
fn a_name_that_is_not_utf8_gets_replacement_characters() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.comm(1, 1, b"a\xff\xd0");
    profile.sample(2, 1);
    let db = open(&profile, &scratch);
    assert_eq!(
        db.lines("SELECT comm FROM samples UNION ALL SELECT comm FROM threads WHERE tid = 1"),
        ["a\u{fffd}\u{fffd}"; 2]
    );
}

#[test]
fn a_first_name_reaches_back_and_the_idle_task_is_swapper() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock().attached()]);
    profile.sample(1, 7);
    profile.comm(2, 7, "named");
    profile.sample(3, 0);
    profile.sample(4, 8);
    assert_eq!(open(&profile, &scratch).lines("SELECT comm FROM samples ORDER BY time"), ["named", "swapper", "NULL"]);
}
