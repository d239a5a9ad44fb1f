//! Each output format, and the file that takes it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use datafusion::arrow::ipc::reader::FileReader;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use perfql_tests::{Run, Scratch, fixtures};

use super::{HOSTILE_NAMES, assert_has, on, on_terminal, write_hostile};
use crate::perfql;

const ROWS: &str = r#"SELECT * FROM (VALUES (0xffffffff81000000, 'a,"b"', 1.5, ['x', 'y'], map(['k'], [1])),
                                            (0x1000, 'c|<d>' || chr(9), NULL, NULL, NULL)) v(ip, name, ms, stack, fields)"#;

fn printed(format: &str, sql: &str) -> String {
    perfql().args(["--format", format, "-c", sql]).succeeds().stdout
}

#[test]
fn text_for_programs_has_decimal_addresses_and_json_lists() {
    let csv = "ip,name,ms,stack,fields\n18446744071578845184,\"a,\"\"b\"\"\",1.5,\"[\"\"x\"\",\"\"y\"\"]\",\"{\"\"k\"\":1}\"\n4096,c|<d>\t,,,\n";
    assert_eq!(printed("csv", ROWS), csv);
    let tsv = "ip\tname\tms\tstack\tfields\n18446744071578845184\ta,\"b\"\t1.5\t[\"x\",\"y\"]\t{\"k\":1}\n4096\tc|<d>\\t\t\t\t\n";
    assert_eq!(printed("tsv", ROWS), tsv);
    let first = r#"{"ip":18446744071578845184,"name":"a,\"b\"","ms":1.5,"stack":["x","y"],"fields":{"k":1}}"#;
    let second = r#"{"ip":4096,"name":"c|<d>\t","ms":null,"stack":null,"fields":null}"#;
    assert_eq!(printed("ndjson", ROWS), format!("{first}\n{second}\n"));
    assert_eq!(printed("json", ROWS), format!("[\n{first},\n{second}\n]\n"));
}

#[test]
fn empty_results_and_lone_nulls_keep_their_shape() {
    let none = "SELECT 1 AS n WHERE false";
    assert_eq!(["csv", "tsv", "json", "ndjson"].map(|format| printed(format, none)), ["n\n", "n\n", "[]\n", ""]);
    assert_eq!(printed("tsv", "VALUES (NULL), (1)"), "column1\n\n1\n");
    assert_eq!(printed("ndjson", "SELECT * FROM (SELECT 1 AS k) a, (SELECT 2 AS k) b"), "{\"k\":1,\"k_2\":2}\n");
}

#[test]
fn text_for_people_aligns_numbers_and_has_hex_addresses() {
    let table = r#"                ip  name       ms  stack   fields
──────────────────  ───────  ────  ──────  ──────
0xffffffff81000000  a,"b"     1.5  [x, y]  {k: 1}
            0x1000  c|<d>\t  NULL  NULL    NULL
"#;
    assert_eq!(printed("table", ROWS), table);
    let markdown = r#"| ip | name | ms | stack | fields |
| ---: | --- | ---: | --- | --- |
| 0xffffffff81000000 | a,"b" | 1.5 | \[x, y\] | {k: 1} |
| 0x1000 | c\|&lt;d&gt;\\t |  |  |  |
"#;
    assert_eq!(printed("markdown", ROWS), markdown);
    // Counts are unsigned too, but they are not addresses.
    assert!(
        printed("table", "SELECT row_number() OVER () AS place, cardinality([1]) AS zip").ends_with("    1    1\n")
    );
}

#[test]
fn a_terminal_gets_a_table_that_fits_and_is_told_what_was_cut() {
    let show = |sql, columns| on_terminal(&["-c", sql], columns, &Scratch::new()).end().1;
    let screen = show(
        "SELECT value, repeat('界', 90) AS wide, 1000000000000000000 AS a, 2000000000000000000 AS b FROM range(100)",
        60,
    );
    assert_has(&screen, "(40 of 100 rows");
    assert_has(&screen, "no room for 1 of 4 columns: b");
    assert_has(&screen, "界…");
    assert!(screen.lines().all(|line| line.chars().count() + line.matches('界').count() <= 60), "{screen}");
    assert!(!screen.contains('\x1b'), "NO_COLOR is set");
    assert_has(&show("SELECT 25.0 AS percent, 'f' AS symbol", 60), "25.00 ██▌         f");
    assert_has(&show("SELECT repeat('a', 30) AS first, repeat('b', 30) AS second", 36), "\nsecond  bbbbb");
    assert_has(&show("SELECT 50.0 AS percent, repeat('p', 20) AS profile", 32), "█████\n(profile ppp");
    assert_eq!(printed("table", "SELECT * FROM range(20000)").lines().count(), 20_002);
}

#[test]
fn names_cannot_steer_a_terminal() {
    let scratch = Scratch::new();
    write_hostile(&scratch);
    let mut runs = vec![
        vec!["timeline", "hostile.data"],
        vec!["hostile.data", "-c", "SELECT assert(false, min(comm)) FROM samples"],
    ];
    for format in ["table", "csv", "tsv", "json", "markdown", "folded"] {
        runs.push(vec!["hostile.data", "--format", format, "-c", "SELECT comm, period FROM samples"]);
    }
    for args in runs {
        let (_, screen) = on_terminal(&args, 200, &scratch).end();
        assert_has(&screen, "u001b");
        assert!(!screen.contains(['\x07', '\u{9b}']) && !screen.contains("\x1b]"), "{args:?}: {screen:?}");
    }
}

#[test]
fn csv_is_safe_for_spreadsheets_unless_that_is_turned_off() {
    let scratch = Scratch::new();
    write_hostile(&scratch);
    let sql = "SELECT comm, -1 AS \"-n\" FROM samples ORDER BY time";
    assert_eq!(
        perfql().dir(&scratch).words("hostile.data --spreadsheet-safe=false").query(sql).column::<String>("comm"),
        HOSTILE_NAMES
    );
    let safe = perfql().dir(&scratch).words("hostile.data").query(sql);
    assert_eq!((&*safe.columns[1], &*safe.lines()[2]), ("'-n", "'=1+1 -1"));
}

#[test]
fn the_format_follows_the_file_name() {
    let scratch = Scratch::new();
    let write = |name: &str| {
        assert_eq!(on("calls", &scratch).args(["-o", name, "-c", "SELECT * FROM samples"]).succeeds().stdout, "");
        scratch.join(name)
    };
    for (name, start) in [
        ("a.CSV", "profile,"),
        ("a.tsv", "profile\t"),
        ("a.json", "["),
        ("a.jsonl", "{"),
        ("a.md", "| "),
        ("a.txt", "profile  "),
    ] {
        assert!(fs::read_to_string(write(name)).unwrap().starts_with(start), "{name}");
    }
    let parquet = ParquetRecordBatchReader::try_new(File::open(write("a.parquet")).unwrap(), 100).unwrap();
    let arrow = FileReader::try_new(File::open(write("a.arrow")).unwrap(), None).unwrap();
    assert_eq!(parquet.chain(arrow).map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 10);
}

#[test]
fn parquet_has_an_interval_as_text() {
    let scratch = Scratch::new();
    let sql = "SELECT INTERVAL '-1 day 2 nanoseconds' AS gap, [INTERVAL '1 month'] AS gaps";
    perfql().dir(&scratch).args(["-o", "gaps.parquet", "-c", sql]).succeeds();
    assert_eq!(
        perfql().dir(&scratch).arg("--spreadsheet-safe=false").query("SELECT gap, gaps[1] FROM 'gaps.parquet'").lines(),
        ["-1 days 0.000000002 secs 1 mons"]
    );
}

#[test]
fn only_success_replaces_a_file() {
    let scratch = Scratch::new();
    let file = scratch.write("out/kept.csv", "precious");
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("out/kept.csv", scratch.join("link.csv")).unwrap();
    let run = |sql| perfql().dir(&scratch).args(["-o", "link.csv", "-c", sql]);
    run("SELECT nope").exits_with(1);
    run("SELECT 1 / (50000 - value) FROM range(60000)").exits_with(1);
    run("SELECT 1; SELECT assert(false, 'no')").exits_with(3);
    run("SELECT 1; SELECT 2").words("--format parquet").exits_with(2);
    assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
    run("SELECT 1 AS n").succeeds();
    assert_eq!(fs::read_to_string(&file).unwrap(), "n\n1\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(scratch.join("out")).unwrap().count(), 1);

    fixtures::write("calls", &scratch);
    assert_has(
        &perfql().dir(&scratch).args(["--format", "csv", "-o", "calls.data", "-c", "SELECT 1"]).exits_with(1).stderr,
        "is a profile",
    );
}

#[test]
#[ignore = "needs python3 with pyarrow"]
fn pyarrow_reads_parquet_and_arrow() {
    let scratch = Scratch::new();
    for name in ["a.parquet", "a.arrow", "a.arrows"] {
        on("calls", &scratch)
            .args(["--batch-size=2", "-o", name, "-c", "SELECT * FROM samples ORDER BY time"])
            .succeeds();
    }
    let script = "
import pyarrow.ipc, pyarrow.parquet
for table in pyarrow.parquet.read_table('a.parquet'), pyarrow.ipc.open_file('a.arrow').read_all(), pyarrow.ipc.open_stream('a.arrows').read_all():
    table.validate(full=True)
    rows = table.to_pylist()
    print([row['period'] for row in rows], rows[0]['stack'], rows[4]['symbol'], table['ip'].type, table['comm'].type)";
    let output = Run::tool("python3").dir(&scratch).args(["-c", script]).succeeds();
    assert_eq!(
        output.stdout,
        "[400, 250, 200, 100, 50] ['hash', 'parse', 'serve', 'main'] None uint64 string\n".repeat(3)
    );
}
