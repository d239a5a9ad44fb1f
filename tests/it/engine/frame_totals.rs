//! When one scan does the join of `samples` to `frames`, and that the answer is then that of the join.

use std::path::PathBuf;

use perfql_engine::SessionOptions;
use perfql_tests::synthetic::Mapping;
use perfql_tests::{Db, Event, Layout, Profile, Program, Scratch, fixtures};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::assert_same_lines;
use super::totals_plan::{ONE_BY_ONE, SUMS};

/// `mix` is both inlined and called, and `walk` recurses.
const SOURCE: &str = "
volatile int sink;
static inline __attribute__((always_inline)) int mix(int x) { sink = x * 7; sink = x ^ 5; return sink; }
int (*volatile real_mix)(int) = mix;
__attribute__((noinline)) int walk(int x) { return x ? mix(walk(x - 1)) + real_mix(x) : 0; }
__attribute__((noinline)) int serve(int x) { return mix(walk(x)) + mix(x); }
int main(int count, char **words) { return serve(count); }
";

/// Two processes and two events, with stacks of any addresses in the program, in a missing library or in nothing.
pub(super) fn tangled(scratch: &Scratch) -> Db {
    Db::with(SessionOptions { partitions: Some(3), ..SessionOptions::default() }, [write_tangled(scratch)])
}

pub(crate) fn write_tangled(scratch: &Scratch) -> PathBuf {
    let app = Program::c(scratch, "app", SOURCE, &["-O1", "-no-pie"]);
    let events = [Event::cpu_clock().callchains().switches(), Event::page_faults().callchains()];
    let (mut profile, random) = (Profile::new(events), &mut StdRng::seed_from_u64(5));
    for (pid, library) in [(10, 0x9000_0000), (20, 0x9800_0000)] {
        profile.launch(pid, &app);
        profile.map(0, pid, Mapping::code("/missing.so", library..library + 8));
    }
    let code = ["mix", "walk", "serve", "main"].map(|name| app.range(name));
    let code = [&code[..], &code[..], &[0x9000_0000..0x9000_0008, 0x9800_0000..0x9800_0008]].concat();
    for time in 1..600 {
        let task = [(10, 10), (10, 11), (20, 20)][random.random_range(0..3)];
        match random.random_range(0..8) {
            0 => _ = profile.switch_in(time, task),
            1 => _ = profile.switch_out(time, task),
            depth => {
                let mut address = |_| {
                    let function = code[random.random_range(0..code.len())].clone();
                    random.random_range(function)
                };
                let stack = Vec::from_iter((1..depth).map(&mut address));
                profile.sample(time, task).event(time as usize % 2).period(1000 + time).stack(stack);
            }
        }
    }
    profile.write_as(scratch.join("tangled.data"), Layout::OUT_OF_ORDER)
}

fn joins_in_the_scan(db: &Db, sql: &str) -> bool {
    db.query(&format!("EXPLAIN {sql}")).rows.pop().unwrap().concat().contains("table=frame_totals")
}

/// `sql` reads `{samples}`.
#[track_caller]
fn assert_ways_agree(db: &Db, sql: &str) {
    let [in_scan, joined] = ["samples", ONE_BY_ONE].map(|samples| sql.replace("{samples}", samples));
    assert!(joins_in_the_scan(db, &in_scan) && !joins_in_the_scan(db, &joined), "{sql}");
    assert_same_lines(&db.sorted_lines(&in_scan), &db.sorted_lines(&joined), sql);
}

#[test]
fn every_column_of_a_frame_gives_the_totals_of_the_join() {
    let scratch = Scratch::new();
    let db = tangled(&scratch);
    assert_eq!(db.lines("SELECT DISTINCT inlined FROM frames WHERE symbol = 'mix' ORDER BY 1"), ["false", "true"]);
    let locations = db.session.tables().into_iter().find(|table| table.name == "locations").unwrap();
    let filters = ["true", "is_first", "is_first_copy", "is_first AND NOT inlined", "is_first AND inlined"];
    for (number, column) in locations.columns.iter().filter(|it| it.name != "is_runtime").enumerate() {
        for filter in [filters[number % 5], filters[(number + 2) % 5]] {
            let from = "{samples} s JOIN frames f USING (stack_id)";
            assert_ways_agree(
                &db,
                &format!("SELECT event, f.{}, {SUMS} FROM {from} WHERE {filter} GROUP BY ALL", column.name),
            );
        }
    }
}

#[test]
fn the_samples_may_be_filtered_grouped_and_added_up_first() {
    let scratch = Scratch::new();
    let db = tangled(&scratch);
    for sql in [
        "SELECT tid, s.symbol, f.symbol, count(*) FROM {samples} s JOIN frames f USING (profile, stack_id) GROUP BY ALL",
        "SELECT s.ip, s.dso_size, name, count(*) FROM frames f JOIN {samples} s USING (stack_id) WHERE is_first GROUP BY ALL",
        "SELECT parallelism, upper(name), count(f.symbol), min(tid) FROM {samples} s JOIN frames f ON s.stack_id = f.stack_id
         WHERE time > 100 AND event_name = 'cpu-clock' AND pid = 10 AND f.dso = 'app' AND is_first_copy GROUP BY ALL",
        "SELECT name, count(*) FROM {samples} s JOIN frames f ON s.stack_id = f.stack_id AND s.symbol <> f.symbol GROUP BY 1",
        "SELECT name, count(*) FROM {samples} s JOIN frames f ON s.stack_id = f.stack_id AND s.symbol = f.symbol GROUP BY 1",
        "WITH t AS (SELECT event, stack_id, count(*) AS n, sum(period) AS p, sum(latency) AS l FROM {samples} GROUP BY 1, 2)
         SELECT event, symbol, sum(n), sum(p), round(sum(l), 3) FROM t JOIN frames USING (stack_id) WHERE is_first GROUP BY ALL",
    ] {
        assert_ways_agree(&db, sql);
    }
}

#[test]
fn other_joins_stay_joins() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("calls", &scratch)]);
    let by_stack = "(SELECT stack_id, sum(period) AS p FROM samples GROUP BY 1)";
    for sql in [
        "SELECT depth, count(*) FROM samples JOIN frames USING (stack_id) GROUP BY 1",
        "SELECT stack_id, count(*) FROM samples JOIN frames USING (stack_id) GROUP BY 1",
        "SELECT time, count(*) FROM samples JOIN frames USING (stack_id) GROUP BY 1",
        "SELECT count(*) FROM samples JOIN frames USING (stack_id) WHERE NOT is_first",
        "SELECT count(*) FROM samples JOIN frames USING (stack_id) WHERE is_first AND is_first_copy",
        "SELECT count(*) FROM samples LEFT JOIN frames USING (stack_id)",
        "SELECT count(*) FROM samples JOIN frames USING (symbol)",
        &format!("SELECT count(*) FROM {by_stack} JOIN frames USING (stack_id)"),
        &format!("SELECT max(p) FROM {by_stack} JOIN frames USING (stack_id)"),
        &format!("SELECT sum(p) FROM {by_stack} JOIN frames USING (stack_id) WHERE p > 100"),
    ] {
        assert!(!joins_in_the_scan(&db, sql), "{sql}");
    }
    perfql_report::install(&db.session);
    for sql in ["SELECT * FROM reports.children", "SELECT * FROM report(children => true, sort => 'sym')"] {
        assert!(joins_in_the_scan(&db, sql), "{sql}");
    }
}
