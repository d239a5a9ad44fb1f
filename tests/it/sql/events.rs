//! Events do not mix: their roles, and sums over several.

use perfql_perfdata::attr::flag;
use perfql_tests::{Db, Event, Profile, Scratch, fixtures};

use super::check;

/// Each sample is an event's position, a pid and a period.
fn write(scratch: &Scratch, name: &str, events: Vec<Event>, samples: &[(usize, i32, u64)]) -> std::path::PathBuf {
    let mut profile = Profile::new(events);
    for (time, &(event, pid, period)) in (1000..).zip(samples) {
        profile.sample(time, pid).ip(0x1000).period(period).event(event);
    }
    profile.write(scratch.join(name))
}

#[test]
fn the_tracepoints_that_off_cpu_adds_are_no_samples() {
    let scratch = Scratch::new();
    let recorded_by = |command: &str| {
        let mut profile = Profile::with_scheduler(Event::cpu_clock().callchains().switches());
        profile.exec(1000, 10, &fixtures::app(&scratch));
        profile.sample(2000, 10).period(1000);
        profile.sched_switch(3000, 10, [10, 0], 1);
        profile.switch_out(3000, 10);
        profile.sched_waking(8000, 0, [0, 10], 0x08);
        profile.switch_in(8000, 10);
        profile.exit(9000, 10);
        profile.features.cmdline = Some(command.split(' ').map(String::from).collect());
        Db::open([profile.write(scratch.join(format!("{}.data", command.len())))])
    };
    let waits = ("SELECT duration, cause FROM waits", "5000 interrupt");
    check(
        &recorded_by("perfql record --off-cpu -g -- app"),
        &[
            ("SELECT role FROM events ORDER BY position", "time | bookkeeping | bookkeeping"),
            ("SELECT count(*), sum(period) FROM samples", "1 1000"),
            ("SELECT event, event_role FROM samples", "cpu-clock time"),
            waits,
        ],
    );
    check(
        &recorded_by("perf record -e cpu-clock,sched:sched_switch,sched:sched_waking -- app --off-cpu"),
        &[("SELECT event_role FROM samples ORDER BY time", "time | scheduler | scheduler"), waits],
    );
}

#[test]
fn each_moment_is_measured_by_one_event() {
    let scratch = Scratch::new();
    let without = |exclusion| Event::cycles().with(move |attr| attr.flags |= exclusion);
    let cases = [
        (
            vec![Event::page_faults(), Event::cycles(), Event::task_clock(), Event::cpu_clock()],
            "count count time count",
        ),
        (vec![Event::page_faults(), Event::cycles(), Event::cycles()], "count time count"),
        (vec![without(flag::EXCLUDE_KERNEL), without(flag::EXCLUDE_USER)], "time time"),
        (vec![Event::page_faults()], "count"),
    ];
    for (number, (events, roles)) in cases.into_iter().enumerate() {
        let db = Db::open([write(&scratch, &format!("{number}.data"), events, &[])]);
        assert_eq!(db.lines("SELECT role FROM events ORDER BY position").join(" "), roles);
    }
}

#[test]
fn a_sum_of_different_units_is_an_error() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("two_events", &scratch)]);
    for sql in [
        "SELECT sum(period) FROM samples",
        "SELECT symbol, round(avg(period) / 1e6) FROM samples GROUP BY 1",
        "SELECT sum(2 * period + 1) FROM samples WHERE event_name <> 'cycles'",
        "SELECT sum(period) FROM samples GROUP BY ROLLUP (event)",
        "SELECT sum(period) FROM samples GROUP BY GROUPING SETS ((event), (comm))",
        "SELECT sum(period) OVER () FROM samples",
        "SELECT running_sum(period) OVER (ORDER BY time) FROM samples",
        "SELECT sum(period) FROM by_symbol",
        "SELECT sum(s.period) FROM samples s JOIN events USING (profile, event)",
        "SELECT name, sum(period) FROM samples JOIN frames USING (stack_id) WHERE is_first GROUP BY 1",
        "SELECT name, sum(p) FROM (SELECT event, stack_id, sum(period) AS p FROM samples GROUP BY 1, 2)
         JOIN frames USING (stack_id) GROUP BY 1",
        "SELECT sum(period) FROM (SELECT period, unnest(stack) FROM samples)",
        "SELECT sum(p) FROM (SELECT 1 AS p UNION ALL SELECT period FROM samples)",
        "SELECT sum(period) FROM (SELECT period FROM samples ORDER BY time LIMIT 3)",
        "SELECT 1 WHERE (SELECT sum(period) FROM samples) > 0",
    ] {
        let error = db.error(sql);
        assert!(error.contains("(cpu-clock, page-faults)") && error.contains("hint: add event_name"), "{sql}: {error}");
    }
}

#[test]
fn a_sum_whose_groups_each_have_one_unit_is_none() {
    let scratch = Scratch::new();
    check(
        &Db::open([fixtures::write("two_events", &scratch)]),
        &[
            ("SELECT sum(period) FROM samples WHERE symbol = 'parse'", "3000"),
            ("SELECT sum(period) FROM samples WHERE event_role = 'time'", "4000"),
            ("SELECT sum(period) FILTER (WHERE time <> 3000), count(*) FROM samples", "4000 4"),
            ("SELECT sum(CASE WHEN time = 3000 THEN period ELSE 0 END) FROM samples", "7"),
            ("SELECT sum(CASE WHEN period > 100 THEN 1 END) FROM samples", "3"),
            ("SELECT sum(period) FROM samples GROUP BY period > 100 ORDER BY 1", "7 | 4000"),
            ("SELECT sum(period) FROM samples GROUP BY event, ROLLUP (comm) ORDER BY 1", "7 | 7 | 4000 | 4000"),
            ("SELECT max(total) FROM (SELECT sum(period) OVER (PARTITION BY period) AS total FROM samples)", "3000"),
            ("SELECT sum(period) FROM (SELECT period FROM samples ORDER BY time LIMIT 2)", "3500"),
            ("SELECT sum(overhead_percent) FROM by_symbol", "200.0"),
        ],
    );
}

#[test]
fn clocks_add_up_across_profiles_but_not_within_one() {
    let scratch = Scratch::new();
    let only = |name, event| write(&scratch, name, vec![event], &[(0, 10, 100)]);
    let fleet =
        [only("a.data", Event::cpu_clock()), only("b.data", Event::task_clock()), only("c.data", Event::cycles())];
    let total = "SELECT sum(period) FROM samples";
    check(&Db::open(&fleet[..2]), &[(total, "200")]);
    check(&Db::open(&fleet), &[(&format!("{total} GROUP BY profile"), "100 | 100 | 100")]);
    assert!(Db::open(&fleet).error(total).contains("(cpu-clock, cycles), whose units differ"));
    let both = write(&scratch, "d.data", vec![Event::cpu_clock(), Event::task_clock()], &[(0, 10, 100), (1, 10, 100)]);
    assert!(Db::open([both]).error(total).contains("the same time twice"));
}

#[test]
fn the_check_leaves_totals_to_the_scan() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("two_events", &scratch)]);
    for (from, table) in [("samples", "sample_totals"), ("samples JOIN frames USING (stack_id)", "frame_totals")] {
        let plan = db.lines(&format!("EXPLAIN SELECT pid, sum(period) FROM {from} GROUP BY 1")).concat();
        assert!(plan.contains(table) && plan.contains("_same_unit"), "{plan}");
    }
}
