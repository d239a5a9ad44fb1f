//! `report()`, `filtered_samples` and `sort_keys`, and the commands that are built on them.

use perfql_report::{Inquiry, Report, ReportOptions};
use perfql_tests::{Db, Run, Scratch, block_on, fixtures};

use super::report;
use crate::perfql;

fn open(fixture_names: &[&str], scratch: &Scratch) -> Db {
    let db = Db::open(fixture_names.iter().map(|name| fixtures::write(name, scratch)));
    perfql_report::install(&db.session);
    db
}

#[test]
fn the_function_gives_the_rows_of_the_command() {
    let scratch = Scratch::new();
    let cases = [
        ("timeline", "", ""),
        (
            "timeline",
            "-s comm,dso --no-children --parallelism 1-4",
            "sort => 'comm,dso', children => false, parallelism => '1-4'",
        ),
        (
            "timeline",
            "-s sym,time --time-quantum 2us --ns",
            "sort => ['sym', 'time'], time_quantum => '2us', ns => true",
        ),
        (
            "timeline",
            "--tid 10,11 --time 50%/2 --latency",
            "tid => [10, 11], time => '50%/2', latency => true, cpu => NULL",
        ),
        (
            "calls",
            "--percent-limit 25 -n -p serve",
            "percent_limit => 20 + 5, show_nr_samples => true, parent => 'serve'",
        ),
        ("jumps", "-s symbol_to --symbol-filter ars", "sort => 'symbol_to', symbol_filter => 'ars'"),
        ("memory", "--mem-mode -F overhead,cache", "mem_mode => true, fields => 'overhead,cache'"),
    ];
    for (fixture, flags, arguments) in cases {
        let path = fixtures::write(fixture, &scratch);
        let (expected, sql) = (report(&path, flags).csv(), format!("SELECT * FROM report({arguments})"));
        assert!(!expected.rows.is_empty(), "{flags}");
        let rows = perfql().arg(&path).query(&sql);
        assert_eq!((rows.columns, rows.rows), (expected.columns, expected.rows), "{arguments}");
    }
}

#[test]
fn a_report_is_of_the_one_profile_that_is_named() {
    let scratch = Scratch::new();
    let db = open(&["timeline", "calls"], &scratch);
    // Both have stacks of the same program, whose frames have the same ids.
    for arguments in ["sort => 'sym'", "sort => 'srcline', max_stack => 2", "sort => 'sym', comms => 'app'"] {
        let alone = open(&["calls"], &scratch).query(&format!("SELECT * FROM report({arguments})"));
        assert_eq!(db.query(&format!("SELECT * FROM report(input => 'calls', {arguments})")).rows, alone.rows);
    }
    assert!(db.error("SELECT * FROM report()").contains("input => 'timeline'"));
    assert!(db.error("SELECT * FROM report(input => 'cals')").contains("did you mean calls?"));
}

#[test]
fn the_function_can_stand_anywhere_in_a_query() {
    let scratch = Scratch::new();
    let db = open(&["calls"], &scratch);
    db.query("CREATE FUNCTION by_key(key TEXT) RETURNS TABLE AS SELECT * FROM report(sort => $key, children => false)");
    // The report's own query has WITH tables of these names too.
    let sql = "WITH own AS (SELECT * FROM by_key('sym')), shares AS (SELECT * FROM report(sort => 'sym'))
               SELECT symbol, own.overhead, overhead_children FROM own JOIN shares USING (symbol) WHERE symbol = 'parse'";
    assert_eq!(db.lines(sql), ["parse 10.0 50.0"]);
}

#[test]
fn bad_arguments_are_named() {
    let scratch = Scratch::new();
    let (db, secret) = (open(&["calls"], &scratch), scratch.write("secret", "hash"));
    for (call, message) in [
        ("report(srot => 'sym')".into(), "no argument srot; did you mean sort?"),
        ("report('sym')".into(), "name => value"),
        ("report".into(), "report()"),
        ("report(sort => 'sym', sort => 'dso')".into(), "sort is given twice"),
        ("report(sort => 'colour')".into(), "no sort key or field is named 'colour'"),
        ("report(children => 'perhaps')".into(), "true or false"),
        ("report(latency => true)".into(), "--switch-events"),
        (format!("report(symbols => 'file://{}')", secret.display()), "only the command line"),
        ("filtered_samples(percentage => 'half')".into(), "'absolute' or 'relative', not 'half'"),
        ("filtered_samples(time => '5')".into(), "not a range of time"),
        ("filtered_samples(comms => 'a,,b')".into(), "empty item"),
        ("filtered_samples(cpu => '3-1')".into(), "3-1"),
    ] {
        let error = db.error(&format!("SELECT * FROM {call}"));
        assert!(error.contains(message), "{call}: {error}");
    }
}

#[test]
fn filters_hide_or_drop() {
    let scratch = Scratch::new();
    let db = open(&["timeline"], &scratch);
    for (arguments, kept_and_shown) in [
        ("", "9 9"),
        ("comms => 'worker, absent'", "9 3"),
        ("comms => ['worker'], percentage => 'relative'", "3 3"),
        ("tid => 11", "9 3"),
        ("pid => '10,12', symbols => 'parse'", "9 4"),
        ("dsos => 'libc.so.6'", "9 0"),
        ("parallelism => 2", "9 4"),
        ("symbol_filter => 'end'", "9 5"),
        ("parent => '^parse', exclude_other => true", "9 4"),
        ("cpu => '1'", "3 3"),
        ("time => '0.000002,0.000003 0.00001,'", "3 3"),
        ("time => '50%/2', comms => 'app'", "4 2"),
    ] {
        let sql = format!("SELECT count(*), count(*) FILTER (WHERE is_shown) FROM filtered_samples({arguments})");
        assert_eq!(db.lines(&sql), [kept_and_shown], "{arguments}");
    }
    let both = open(&["timeline", "calls"], &scratch);
    let halves = "SELECT profile, min(time) FROM filtered_samples(time => '50%/2') GROUP BY 1";
    assert_eq!(both.sorted_lines(halves), ["calls 3000", "timeline 6000"]);
}

#[test]
fn the_view_has_the_values_of_every_key_of_the_report() {
    let scratch = Scratch::new();
    for (fixture, view, mode) in [
        ("memory", "sort_keys", "mem_mode => true"),
        ("timeline", "sort_keys", "mem_mode => true"),
        ("jumps", "branch_keys", "branch_stack => true"),
    ] {
        let db = open(&[fixture], &scratch);
        let keys = db.query(&format!("SELECT * FROM {view} LIMIT 0")).columns.split_off(5);
        // A report multiplies these by a row's samples.
        let is_total = |key: &str| ["weight", "ins_lat", "p_stage_cyc", "retire_lat"].contains(&key);
        let keys: Vec<_> =
            keys.into_iter().filter(|key| !is_total(key) && (key != "parallelism" || fixture == "timeline")).collect();
        let (sort, columns) = (keys.join(","), format!("\"{}\"", keys.join("\", \"")));
        let from_report = format!(
            "SELECT {columns}, sum(sample) FROM report({mode}, fields => 'sample', sort => '{sort}') GROUP BY ALL"
        );
        assert_eq!(
            db.sorted_lines(&from_report),
            db.sorted_lines(&format!("SELECT {columns}, count(*) FROM {view} GROUP BY ALL"))
        );
    }
}

fn with_library(scratch: &Scratch, sql: &str) -> impl Fn(&str) -> Run + use<> {
    std::fs::create_dir_all(scratch.join("library")).unwrap();
    scratch.write("library/own.sql", sql);
    let folder = scratch.to_path_buf();
    move |words| perfql().dir(&folder).words("--library library").words(words)
}

#[test]
fn one_line_of_sql_is_a_key_of_report_diff_and_flamegraph() {
    let scratch = Scratch::new();
    for fixture in ["calls", "jumps"] {
        fixtures::write(fixture, &scratch);
    }
    let line = "CASE WHEN symbol IN ('parse', 'render') THEN 'it''s work' ELSE 'other' END AS layer";
    let extended = format!("CREATE OR REPLACE VIEW sort_keys AS SELECT *, {line} FROM sort_keys");
    let copied =
        perfql().words("reference sort_keys --sql").succeeds().stdout.replace("CREATE VIEW", "CREATE OR REPLACE VIEW");
    for view in [extended, copied.replace("\n  srcfile,\n", &format!("\n  srcfile,\n  {line},\n"))] {
        let run = with_library(&scratch, &view);
        let cells = |words: &str, columns: &[usize]| {
            let rows = run(words).csv().rows;
            rows.iter()
                .map(|row| columns.iter().map(|at| row[*at].as_str()).collect::<Vec<_>>().join(" "))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            cells("report calls.data --no-children -F period -s layer", &[1, 2]),
            ["900 other", "100 it's work"]
        );
        // A key of code describes each caller: parse and render are above 400 + 250 + 100.
        assert_eq!(cells("report calls.data -s lay", &[1, 2, 3]), ["100.0 90.0 other", "75.0 10.0 it's work"]);
        assert_eq!(cells("report jumps.data -F sample -s layer", &[1, 2]), ["3 it's work", "2 other"]);
        assert!(run("report calls.data -s layer -g none").succeeds().stdout.contains("10.00%  it's work"));
        let mut compared = cells("diff calls.data calls.data -s layer", &[1, 2]);
        compared.sort();
        assert_eq!(compared, ["it's work 10.0", "other 90.0"]);
        let folded = run("flamegraph calls.data -s layer,comm --format folded").succeeds().stdout;
        assert!(folded.contains("it's work;app;main;serve;parse 100\n"), "{folded}");
    }
}

#[test]
fn a_replaced_key_or_filter_reaches_the_commands() {
    let scratch = Scratch::new();
    fixtures::write("calls", &scratch);
    let run = with_library(
        &scratch,
        "CREATE OR REPLACE VIEW sort_keys AS
         SELECT * REPLACE (CASE WHEN symbol IN ('serve', 'main') THEN 'outer' ELSE 'inner' END AS symbol) FROM sort_keys;
         CREATE OR REPLACE FUNCTION filtered_samples() RETURNS TABLE AS SELECT *, time > 1000 AS is_shown FROM samples",
    );
    // Each sample counts once in a row, though two of its frames are there.
    let rows = run("report calls.data -s symbol").csv();
    assert_eq!(rows.lines(), ["cpu-clock 60.0 60.0 inner", "cpu-clock 60.0 0.0 outer"]);
    assert!(!run("flamegraph calls.data --format folded").succeeds().stdout.contains("parse;hash"));
    assert_eq!(run("diff calls.data calls.data -s comm").csv().column::<f64>("old_overhead"), [60.0]);
}

#[test]
fn a_view_that_is_more_than_keys_is_refused() {
    let scratch = Scratch::new();
    fixtures::write("calls", &scratch);
    for (query, problem) in [
        ("SELECT * FROM sort_keys WHERE comm = 'app'", "it leaves rows out"),
        ("SELECT k.*, p.hostname FROM sort_keys k JOIN profiles p USING (profile)", "it has a join"),
        ("SELECT *, (SELECT 1) AS one FROM sort_keys", "it has a subquery"),
    ] {
        let run = with_library(&scratch, &format!("CREATE OR REPLACE VIEW sort_keys AS {query}"));
        let error = run("report calls.data").exits_with(1).stderr;
        assert!(error.contains("the view sort_keys") && error.contains(problem), "{error}");
    }
}

#[test]
fn diff_takes_every_column_of_samples() {
    let scratch = Scratch::new();
    let path = fixtures::write("timeline", &scratch);
    let columns = Db::open([&path]).query("SELECT * FROM samples LIMIT 0").columns;
    let rows = perfql().arg("diff").args([&path, &path]).args(["-s", &columns.join(",")]).csv();
    assert!(columns.iter().all(|column| rows.columns.contains(column)));
    assert_eq!(rows.column::<f64>("old_period"), [1000.0; 9]);
    let mut stacks = perfql().arg("diff").args([&path, &path]).words("-s stack").csv().column::<String>("stack");
    stacks.sort();
    assert_eq!(stacks, ["[parse, serve, main]", "[render, serve, main]"]);
}

#[test]
fn an_embedder_gets_the_text_and_the_notes() {
    let scratch = Scratch::new();
    let (db, path) = (open(&["calls"], &scratch), fixtures::write("calls", &scratch));
    let text_of = |options: ReportOptions| {
        let (inquiry, mut text) = (Inquiry::new(&db.session), Vec::new());
        block_on(async { Report::new(&inquiry, None, &options).await?.text().await?.write(&mut text) }).unwrap();
        (String::from_utf8(text).unwrap(), format!("{:?}", inquiry.take_messages()))
    };
    assert_eq!(text_of(ReportOptions::default()).0, report(&path, "").succeeds().stdout);
    let mut options = ReportOptions::default();
    options.filters.comms.push("absent".into());
    assert!(text_of(options).1.contains("no samples that pass the filters"));
}
