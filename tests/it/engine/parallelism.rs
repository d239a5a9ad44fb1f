//! The counter rule.

use perfql_perfdata::RecordKind;
use perfql_perfdata::attr::field;
use perfql_perfdata::misc;
use perfql_tests::{Db, Event, Layout, Profile, Scratch, fixtures};

use super::{assert_levels_equal_perfs, assert_same_lines, open};

/// `time tid level` of each sample, from walking the records in order.
fn true_levels(profile: &Profile, cpus: i64) -> Vec<(u64, i32, i64)> {
    let (mut running, mut levels) = (1, Vec::new());
    for entry in &profile.entries {
        match entry.kind {
            RecordKind::SWITCH if entry.misc & misc::SWITCH_OUT == 0 => running += 1,
            RecordKind::SWITCH | RecordKind::EXIT => running -= 1,
            RecordKind::SAMPLE => levels.push((entry.time, entry.task.tid, running.clamp(1, cpus))),
            _ => {}
        }
    }
    levels
}

#[test]
fn levels_on_many_cpus_are_true_whatever_the_where_clause() {
    let scratch = Scratch::new();
    let profile = fixtures::busy(&fixtures::app(&scratch), 96, 60_000);
    let db = Db::open([profile.write_as(scratch.join("busy.data"), Layout::OUT_OF_ORDER)]);
    let truth = true_levels(&profile, 96);
    assert!(truth.iter().any(|&(_, _, level)| level > 90));
    type Keeps = fn(&(u64, i32, i64)) -> bool;
    let filters: [(&str, Keeps); 7] = [
        ("true", |_| true),
        ("time > 40000000", |it| it.0 > 40_000_000),
        ("time BETWEEN 20000000 AND 20500000", |it| (20_000_000..=20_500_000).contains(&it.0)),
        ("tid = 107", |it| it.1 == 107),
        ("cpu = 9 AND event = 'cpu-clock' AND profile = 'busy'", |it| it.1 == 109),
        ("parallelism = 40", |it| it.2 == 40),
        ("in_cpu_list(parallelism, '1-4,8')", |it| matches!(it.2, 1..=4 | 8)),
    ];
    for (filter, keeps) in filters {
        let expected: Vec<_> =
            truth.iter().copied().filter(keeps).map(|(time, _, level)| format!("{time} {level}")).collect();
        let sql = format!("SELECT time, parallelism FROM samples WHERE {filter} ORDER BY time");
        assert_same_lines(&db.lines(&sql), &expected, filter);
    }
    let steps = "SELECT count(*) FROM samples s JOIN parallelism p ON s.step_id = p.step_id
                 WHERE s.parallelism = p.level AND s.time BETWEEN p.time AND p.time + p.duration";
    assert_eq!(db.count(steps), truth.len() as i64);
}

#[test]
#[ignore = "needs perf"]
fn levels_on_many_cpus_equal_perfs() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    for cpus in [64, 200] {
        let path =
            fixtures::busy(&app, cpus, 60_000).write_as(scratch.join(format!("{cpus}.data")), Layout::OUT_OF_ORDER);
        let db = Db::open([&path]);
        assert_levels_equal_perfs(&db, &path, "");
        let ours = db.sorted_lines("SELECT sum(period), '[.] ' || symbol FROM samples GROUP BY symbol");
        assert_same_lines(&ours, &perfql_tests::perf::report_lines(&path, "--no-children -F period,sym"), cpus);
    }
}

/// The counter runs 1, 4, 3, 0, -1, 2 at the samples, on a machine of three CPUs whose records name none.
fn beyond_both_ends() -> Profile {
    let mut profile = Profile::new([Event::cpu_clock().switches().without(field::CPU)]).cpus(3);
    profile.features.cpu_counts.as_mut().unwrap().online = 2;
    profile.sample(10, 1).period(1);
    (11..14).for_each(|time| _ = profile.switch_in(time, 2));
    profile.sample(20, 1).period(1);
    profile.exit(21, 999);
    profile.sample(30, 1).period(1000);
    (31..34).for_each(|time| _ = profile.switch_out(time, 2).preempted());
    profile.sample(40, 1).period(1);
    profile.switch_out(41, 2);
    profile.sample(50, 1).period(1);
    (51..54).for_each(|time| _ = profile.switch_in(time, 2));
    profile.sample(60, 1).period(1);
    profile
}

#[test]
fn the_level_is_clamped_but_the_counter_is_not() {
    let scratch = Scratch::new();
    let db = open(&beyond_both_ends(), &scratch);
    assert_eq!(
        db.lines("SELECT cpu, parallelism, latency FROM samples ORDER BY time"),
        ["NULL 1 1.0", "NULL 3 0.333", "NULL 3 333.333", "NULL 1 1.0", "NULL 1 1.0", "NULL 2 0.5"]
    );
    assert_eq!(db.lines("SELECT count(*), count(cpu), sum(preempted::INT) FROM switches"), ["10 0 3"]);
}

#[test]
#[ignore = "needs perf"]
fn clamping_and_rounding_equal_perfs() {
    let scratch = Scratch::new();
    let path = beyond_both_ends().write(scratch.join("test.data"));
    assert_levels_equal_perfs(&Db::open([&path]), &path, "");
}

#[test]
fn records_of_one_instant_apply_in_file_order() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock().switches(), Event::page_faults()]);
    profile.sample(10, 1);
    profile.switch_in(10, 2);
    profile.sample(10, 1).event(1);
    profile.switch_in(10, 3);
    profile.sample(10, 1);
    profile.exit(10, 3);
    profile.sample(10, 1);
    assert_eq!(open(&profile, &scratch).lines("SELECT parallelism FROM samples ORDER BY seq"), ["1", "2", "3", "2"]);
}

#[test]
fn the_counter_rule_warns_where_its_assumptions_fail() {
    let scratch = Scratch::new();
    let warnings = |name: &str, event: Event, change: fn(&mut Profile)| {
        let mut profile = Profile::new([event]);
        profile.switch_in(5, 2);
        profile.sample(10, 1);
        change(&mut profile);
        let options =
            perfql_engine::SessionOptions { parallelism_rule: "counter".parse().unwrap(), ..Default::default() };
        let rows = Db::with(options, [profile.write(scratch.join(name))]).query("SELECT parallelism FROM samples");
        assert_eq!(rows.lines(), ["2"]);
        rows.warns_of("counter")
    };
    let launched = || Event::cpu_clock().switches();
    assert!(!warnings("launched", launched(), |_| {}));
    assert!(!warnings("totals", launched(), |profile| _ = profile.lost_samples(0, 5)));
    assert!(warnings("attached", launched().attached(), |_| {}));
    assert!(warnings("lossy", launched(), |profile| _ = profile.lost(20, 1, 5)));
}

#[test]
fn rare_samples_find_their_steps_among_many_switches() {
    const SWITCHES: u64 = 90_000;
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock().switches()]).cpus(8));
    // Up to seven threads come on and go off again, beside the one that is sampled. Switch n begins step n + 1.
    let level_after = |switch: u64| 1 + (switch % 14 + 1).min(13 - switch % 14);
    let mut expected = Vec::new();
    for switch in 0..SWITCHES {
        let (time, task) = (10 * switch + 10, (1, 2 + (switch % 7) as i32));
        if switch % 14 < 7 { profile.switch_in(time, task) } else { profile.switch_out(time, task) }.cpu(1);
        if switch % 997 < 2 || matches!(switch, 7997..8003) {
            profile.sample(time + 5, 1).cpu(0);
            expected.push(format!("{} {}", switch + 1, level_after(switch)));
        }
    }
    let db = Db::open([profile.write_as(scratch.join("rare.data"), Layout::OUT_OF_ORDER)]);
    assert_eq!(db.lines("SELECT step_id, parallelism FROM samples ORDER BY time"), expected);
    let steps = "SELECT count(*), sum(duration), count(*) FILTER (WHERE time <> 10 * step_id) FROM parallelism";
    assert_eq!(db.lines(steps), [format!("{} {} 1", SWITCHES + 1, 10 * SWITCHES - 10)]);
}
