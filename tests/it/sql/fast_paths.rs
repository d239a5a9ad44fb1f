//! Each of perfql's operators and rewrites, against the plan that DataFusion would run without it.

use std::time::Duration;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use itertools::{Itertools, iproduct};
use perfql_engine::SessionOptions;
use perfql_engine::sql::{Parameters, parse};
use perfql_tests::{Db, Scratch, block_on, every_setting};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::engine::frame_totals::write_tangled;

fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect_vec();
    (0..batch.num_rows()).map(|row| columns.iter().map(|it| it.value(row)).join(" ")).collect()
}

/// The same logical plan, without perfql's planner and operators.
fn the_slow_way(db: &Db, sql: &str) -> Vec<String> {
    let state = db.session.context().state();
    let rules = state.physical_optimizers().iter().filter(|rule| rule.name() != "fast_operators").cloned().collect();
    let state = SessionStateBuilder::new_from_existing(state).with_physical_optimizer_rules(rules).build();
    block_on(async {
        let plan = db.session.plan(&parse(sql, None).unwrap()[0], &Parameters::default()).await.unwrap();
        let planner = DefaultPhysicalPlanner::default();
        let plan = planner.create_physical_plan(&state.optimize(&plan).unwrap(), &state).await.unwrap();
        let batches = datafusion::physical_plan::collect(plan, state.task_ctx()).await;
        batches.unwrap_or_else(|error| panic!("{sql}: {error}")).iter().flat_map(lines).collect()
    })
}

/// Each query's plan must have `mark`. One that ends in an ORDER BY must also give its rows in the same order.
#[track_caller]
fn assert_ways_agree(dbs: &[Db], mark: &str, queries: impl IntoIterator<Item: AsRef<str>>) {
    let mut rows = 0;
    for (sql, db) in queries.into_iter().zip(dbs.iter().cycle()) {
        let sql = sql.as_ref();
        let plan = db.query(&format!("EXPLAIN {sql}")).rows.pop().unwrap().concat();
        assert!(plan.contains(mark), "{sql}\n{plan}");
        let (mut fast, mut slow) = (db.lines(sql), the_slow_way(&dbs[0], sql));
        if sql.rsplit_once(" ORDER BY ").is_none_or(|(_, keys)| keys.contains(')')) {
            fast.sort();
            slow.sort();
        }
        assert_eq!(fast, slow, "{sql}\n{plan}");
        rows += fast.len();
    }
    assert!(rows > 0);
}

/// The same tables `a` and `b` at each setting. They have repeats, NULLs, and intervals both short and long.
fn random_tables() -> Vec<Db> {
    let mut random = StdRng::seed_from_u64(28);
    let mut rows = |count: usize| {
        let row = |id| {
            let mut cell = |most: i64, text: fn(i64) -> String| match random.random_range(0..12) {
                0 => "NULL".to_owned(),
                _ => text(random.random_range(0..most)),
            };
            let (key, time) = (cell(4, |n| n.to_string()), cell(300, |n| (n - 100).to_string()));
            let length = cell(40, |n| if n > 36 { n * 9 } else { n / 3 }.to_string());
            let (number, name) =
                (cell(30, |n| format!("{n}.25")), cell(9, |n| format!("'{}'", "name".repeat(n as usize))));
            format!("({id}, {key}, {time}, {length}, {number}, {name})")
        };
        (0..count).map(row).join(", ")
    };
    let tables = [("a", rows(230)), ("b", rows(130))];
    let create = |options| {
        let db = Db::with(options, [""; 0]);
        for (name, rows) in &tables {
            db.query(&format!("CREATE TABLE {name} AS SELECT * FROM (VALUES {rows}) v(id, k, t, d, x, s)"));
        }
        db
    };
    every_setting().map(create).collect()
}

const CONDITIONS: [&str; 13] = [
    "a.t >= b.t AND a.t < b.t + b.d",
    "b.t BETWEEN a.t AND a.t + a.d AND a.k = b.k",
    "a.t < b.t + b.d AND b.t < a.t + a.d",
    "a.s = b.s AND a.k = b.k AND a.t > b.t",
    "a.t - b.t BETWEEN 0 AND b.d",
    "abs(a.t - b.t) < 3",
    "a.t - b.t < 2.5 AND b.t - a.t <= 1e1",
    "a.x > b.x AND a.x <= b.x + 1.5",
    "a.k = b.k AND a.t <> b.t",
    "a.s < b.s AND a.t = b.t",
    "a.t = b.t OR a.d > 300 AND b.d > 300",
    "a.k = b.k AND a.t > b.t + 1000",
    "(a.k IS NOT DISTINCT FROM b.k) AND a.t <= b.t AND a.id % 7 = b.id % 5",
];

#[test]
fn range_joins_of_every_kind() {
    let joins = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
        .map(|join| format!("SELECT a.id, b.id, a.s FROM a {join} b ON {{}}"));
    let tests = ["EXISTS", "NOT EXISTS", "id % 3 = 0 OR EXISTS"].into_iter().flat_map(|test| {
        [["a", "b"], ["b", "a"]]
            .map(|[outer, inner]| format!("SELECT id FROM {outer} WHERE {test} (SELECT 1 FROM {inner} WHERE {{}})"))
    });
    let forms = joins.into_iter().chain(tests).collect_vec();
    let queries = iproduct!(forms, CONDITIONS).map(|(form, condition)| form.replace("{}", condition));
    assert_ways_agree(&random_tables(), "RangeJoinExec", queries);
}

#[test]
fn the_index_serves_each_way_to_write_a_range() {
    let db = random_tables().swap_remove(0);
    for condition in &CONDITIONS[..8] {
        let plan = db.lines(&format!("EXPLAIN SELECT count(*) FROM a JOIN b ON {condition}")).concat();
        assert!(plan.contains(if condition.starts_with("a.s") { "bounds=1" } else { "bounds=2" }), "{plan}");
    }
}

#[test]
fn subqueries_lose_their_repeats() {
    let tests = ["k IN (SELECT k FROM b)", "k NOT IN (SELECT k FROM b)", "t NOT IN (SELECT t FROM b WHERE t > 0)"]
        .into_iter()
        .chain(["EXISTS (SELECT 1 FROM b WHERE b.s = a.s AND b.t + 1 = a.t)", "d = 1 OR t IN (SELECT t FROM b)"]);
    let queries = tests.map(|test| format!("SELECT id FROM a WHERE {test}"));
    assert_ways_agree(&random_tables(), "AggregateExec", queries);
}

#[test]
fn distinct_counts_of_text_and_lists() {
    let counts = ["s", "x", "[k, d]"].map(|value| {
        format!(
            "count(DISTINCT {value}), count(DISTINCT {value}) FILTER (WHERE t > 0), count(*), count(DISTINCT upper(s))"
        )
    });
    let groups = [
        "FROM a",
        "FROM a WHERE id < 0",
        "FROM a GROUP BY d",
        "FROM (SELECT * FROM a ORDER BY k, id LIMIT 200) GROUP BY k",
    ];
    let queries = iproduct!(counts, groups, 0..3).map(|(counts, rest, _)| format!("SELECT {counts} {rest}"));
    assert_ways_agree(&random_tables(), "_count_distinct", queries);
}

#[test]
fn windows_over_every_kind_of_frame() {
    let functions = ["count(*)", "count(DISTINCT s)", "sum(t)", "sum(t) FILTER (WHERE d > 3)", "avg(x)", "sum(x)"]
        .into_iter()
        .chain(["min(s)", "max(t)", "median(x)", "percentile_cont(x, 0.25)"]);
    let windows = [
        "ORDER BY t",
        "PARTITION BY k",
        "PARTITION BY k ORDER BY t DESC, id ROWS BETWEEN 3 PRECEDING AND 1 FOLLOWING",
        "ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
        "PARTITION BY s ORDER BY id ROWS BETWEEN 2 FOLLOWING AND 5 FOLLOWING",
        "PARTITION BY k ORDER BY t RANGE BETWEEN 20 PRECEDING AND CURRENT ROW",
        "ORDER BY t DESC NULLS FIRST RANGE BETWEEN 9 PRECEDING AND 4 FOLLOWING",
    ];
    let aggregates = iproduct!(functions, windows).map(|(call, window)| format!("{call} OVER ({window})"));
    let others = ["row_number() OVER (PARTITION BY k ORDER BY t, id)", "rank() OVER (PARTITION BY k ORDER BY d)"]
        .into_iter()
        .chain(["dense_rank() OVER (PARTITION BY s ORDER BY d DESC)", "lag(s, 2) OVER (PARTITION BY k ORDER BY id)"])
        .chain(["sum(d) OVER (ORDER BY t GROUPS 2 PRECEDING)", "bit_xor(t) FILTER (WHERE d > 3) OVER (ORDER BY id)"]);
    let queries = aggregates.chain(others.map(String::from)).map(|call| format!("SELECT id, {call} FROM a"));
    // At the first setting all rows are one batch, which is left to DataFusion.
    let mut dbs = random_tables();
    dbs.swap(0, 3);
    dbs.pop();
    let reference = random_tables().swap_remove(0);
    for (number, sql) in queries.enumerate() {
        let db = &dbs[number % dbs.len()];
        assert!(db.lines(&format!("EXPLAIN {sql}")).concat().contains("OnePassWindowExec"), "{sql}");
        assert_eq!(db.sorted_lines(&sql), the_slow_way(&reference, &sql).into_iter().sorted().collect_vec(), "{sql}");
    }
}

#[test]
fn sorts_by_every_kind_of_key() {
    let keys = [
        "t",
        "t DESC NULLS FIRST",
        "s DESC, x NULLS FIRST",
        "[k, d] DESC",
        "t > 0, -x",
        "t * 30000000000000000, d * 20000000000000000",
    ];
    let queries = iproduct!(keys, 0..4).map(|(keys, _)| format!("SELECT id, s FROM a ORDER BY {keys}, id"));
    assert_ways_agree(&random_tables(), "PackedSortExec", queries);
}

#[test]
fn a_sort_past_the_memory_limit_still_spills() {
    let db = Db::with(SessionOptions { memory_limit: Some(8 << 20), ..SessionOptions::default() }, [""; 0]);
    let sorted = "SELECT value * 7919 % 1000003 AS n FROM range(1000003) ORDER BY 1 OFFSET 1000001";
    assert_eq!(db.lines(sorted), ["1000001", "1000002"]);
}

fn profiles(scratch: &Scratch, copies: usize) -> Vec<Db> {
    let path = write_tangled(scratch);
    let paths = (0..copies).map(|number| scratch.join(format!("copy{number}.data"))).collect_vec();
    paths.iter().for_each(|copy| _ = std::fs::copy(&path, copy).unwrap());
    every_setting().map(|options| Db::with(options, &paths)).collect()
}

#[test]
fn stacks_are_compared_by_key() {
    let queries = [
        "SELECT stack, count(*) AS n FROM samples GROUP BY stack ORDER BY n DESC, stack LIMIT 10",
        "SELECT call_stack, stack, count(*) FROM samples GROUP BY ALL",
        "SELECT array_to_string(array_reverse(stack), ';'), count(*) FROM samples GROUP BY 1",
        "SELECT stack[1:2], len(stack), count(stack) FROM samples WHERE array_has(stack, 'mix') GROUP BY 1, 2",
        "SELECT count(*), count(DISTINCT stack), count(DISTINCT call_stack), count(*) FILTER (WHERE stack = call_stack) FROM samples",
        "SELECT seq FROM samples WHERE stack IN (SELECT stack FROM samples WHERE tid = 20) AND stack <> ['mix']",
        "SELECT symbol, first_value(stack ORDER BY time, profile) FROM samples GROUP BY 1",
        "SELECT seq, lag(stack) OVER (PARTITION BY profile, tid ORDER BY time), count(*) OVER (PARTITION BY stack) FROM samples",
        "SELECT seq, stack FROM samples ORDER BY stack DESC, seq",
        "SELECT a.stack, b.stack, a.seq FROM samples a LEFT JOIN samples b ON a.stack = b.call_stack AND a.time < b.time",
        "SELECT stack FROM (SELECT DISTINCT stack FROM samples) UNION ALL SELECT ['x']",
        "SELECT seq, array_has(stack, symbol) FROM samples WHERE stack IS NOT NULL AND len(stack) > (SELECT count(DISTINCT stack) / 200 FROM samples)",
    ];
    for copies in [1, 2] {
        let scratch = Scratch::new();
        assert_ways_agree(&profiles(&scratch, copies), "stack_key", queries);
    }
}

#[test]
fn a_name_is_sought_in_the_call_tree() {
    let queries = [
        "SELECT array_has(stack, 'mix'), array_has(stack, 'no such'), count(*) FROM samples GROUP BY 1, 2",
        "SELECT seq FROM samples WHERE NOT array_has(call_stack, 'mix')",
    ];
    assert_ways_agree(&profiles(&Scratch::new(), 1), "stack_has", queries);
}

#[test]
fn totals_pass_through_joins_and_unnest() {
    let queries = [
        "SELECT f, event, count(*), sum(period) FROM (SELECT unnest(stack) AS f, event, period FROM samples) GROUP BY ALL",
        "SELECT a.name, b.name, count(*) FROM samples s JOIN frames a USING (stack_id) JOIN frames b ON b.stack_id = a.stack_id AND b.depth = a.depth + 1 GROUP BY 1, 2",
        "SELECT t.tid, event, count(*), count(t.tid), sum(period) FROM samples s LEFT JOIN threads t ON t.utid = s.utid AND t.tid > 10 GROUP BY ALL",
        "SELECT t.pid, count(*) FROM threads t RIGHT JOIN samples s ON t.pid < s.tid GROUP BY 1",
        "SELECT count(*) FROM samples WHERE symbol NOT IN (SELECT symbol FROM samples WHERE tid = 20 AND symbol < 'n')",
    ];
    let scratch = Scratch::new();
    let dbs = profiles(&scratch, 1);
    assert_ways_agree(&dbs, "table=sample_totals", queries);
    // A thread without samples is a row that stands for none.
    let padded =
        "SELECT t.tid, count(*) FROM threads t LEFT JOIN samples s ON s.utid = t.utid AND s.pid = 10 GROUP BY 1";
    assert_ways_agree(&dbs, "table=samples", [padded]);
}

#[test]
fn text_keeps_few_buffers_through_several_sorts() {
    let db = Db::open([""; 0]);
    db.query("SET datafusion.execution.batch_size = 16");
    let sql = "SELECT s, [s] AS l, count(*) OVER (PARTITION BY s) AS n, rank() OVER (ORDER BY value) AS r \
               FROM (SELECT value, arrow_cast('longer than a view ' || (value % 7), 'Utf8View') AS s FROM range(500)) \
               ORDER BY s, r";
    assert_ways_agree(std::slice::from_ref(&db), "PackedSortExec", [sql]);
    let batches = block_on(async { db.session.context().sql(sql).await.unwrap().collect().await.unwrap() });
    assert_eq!(batches.iter().map(|batch| batch.column(0).as_string_view().data_buffers().len()).max(), Some(1));
}

#[test]
fn an_expression_over_a_name_is_cached() {
    let queries = [
        "SELECT seq, regexp_replace(symbol, '[aeiou]', '_') FROM samples WHERE coalesce(dso, 'none') ILIKE '%P%'",
        "SELECT length(symbol), max(time), min(upper(symbol)) FROM samples GROUP BY 1",
    ];
    let scratch = Scratch::new();
    assert_ways_agree(&profiles(&scratch, 2), "once_per_value", queries);
}

#[test]
fn a_scan_filters_by_parallelism_itself() {
    let scratch = Scratch::new();
    let db = profiles(&scratch, 1).swap_remove(2);
    for test in ["parallelism = 1", "parallelism > 1 AND runnable <= 2", "runnable >= 2"] {
        for form in ["SELECT seq FROM {} WHERE", "SELECT symbol, count(*) FROM {} WHERE"] {
            let rest = if form.contains("count") { "GROUP BY 1" } else { "" };
            let [pushed, above] = ["samples", "(SELECT * FROM samples LIMIT 9999)"]
                .map(|it| format!("{} {test} {rest}", form.replace("{}", it)));
            assert!(!db.lines(&format!("EXPLAIN {pushed}")).last().unwrap().contains("FilterExec"), "{pushed}");
            assert_eq!(db.sorted_lines(&pushed), db.sorted_lines(&above), "{pushed}");
        }
    }
    assert!(db.count("SELECT count(*) FROM samples WHERE parallelism = 1") > 0);
}

/// On one thread, a query that never yields would keep the timer from ever firing.
#[test]
fn a_join_that_gives_no_rows_can_be_cancelled() {
    let db = Db::open([""; 0]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let many = "(SELECT value AS n, value % 1 AS k FROM range(300000))";
    for sql in [
        format!(
            "SELECT count(*) FROM {many} a WHERE EXISTS (SELECT 1 FROM {many} b WHERE a.k = b.k AND a.n * b.n < 0)"
        ),
        format!("SELECT count(*) FROM {many} a JOIN {many} b ON a.n * b.n < 0"),
        format!("SELECT max(a.n + b.n) FROM {many} a JOIN {many} b USING (k)"),
        format!("SELECT max(a.n + b.n) FROM {many} a, {many} b"),
    ] {
        let ended = runtime.block_on(async { tokio::time::timeout(Duration::from_secs(1), db.try_query(&sql)).await });
        assert!(ended.is_err(), "{sql}");
    }
}
