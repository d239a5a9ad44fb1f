//! Every way to write a file spares recordings and inputs, and is as private as what it read.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use perfql_tests::synthetic::Layout;
use perfql_tests::{Run, Scratch, fixtures};

use super::assert_has;
use crate::perfql;

/// A folder with the profile `p.data`.
fn folder() -> Scratch {
    let scratch = Scratch::new();
    fixtures::timeline(&fixtures::app(&scratch)).write(scratch.join("p.data"));
    scratch
}

/// Each way to write the file `target` from `p.data`.
fn writers(target: &str) -> Vec<Vec<String>> {
    let words = |line: &str| Vec::from_iter(line.split('|').map(|word| word.replace("TARGET", target)));
    let lines = [
        "p.data|-c|SELECT 1|--format|csv|-o|TARGET",
        "p.data|-c|COPY (SELECT 1 AS one) TO 'TARGET' STORED AS CSV",
        "p.data|-c|COPY events TO 'TARGET' STORED AS PARQUET",
        "p.data|-c|.mode csv\n.output TARGET\nSELECT 1",
        "report|p.data|--format|table|-o|TARGET",
        "flamegraph|p.data|--format|folded|-o|TARGET",
        "timeline|p.data|--format|svg|-o|TARGET",
        "export|p.data|--format|json|-o|TARGET",
        "pack|p.data|-o|TARGET",
    ];
    lines.map(words).into()
}

#[test]
fn no_writer_replaces_a_recording_a_part_of_one_or_a_program() {
    let scratch = folder();
    let profile = fixtures::calls(&fixtures::app(&scratch));
    profile.write(scratch.join("other.data"));
    for layout in Layout::all() {
        profile.write_as(scratch.join(layout.name()), layout);
    }
    let directory = Layout::all().map(|it| it.name()).find(|name| scratch.join(name).is_dir()).unwrap();
    symlink("other.data", scratch.join("link")).unwrap();
    for target in ["p.data", "other.data", "link", "app", &format!("{directory}/data.0")] {
        let before = fs::read(scratch.join(target)).unwrap();
        for arguments in writers(target) {
            assert_has(&perfql().dir(&scratch).args(&arguments).exits_with(1).stderr, "choose another name");
            assert!(fs::read(scratch.join(target)).unwrap() == before, "{arguments:?}");
        }
    }
}

#[test]
fn no_input_is_replaced_under_any_name() {
    let scratch = folder();
    let inputs = [("owners.csv", "team\ncore\n"), ("query.sql", "SELECT 1"), ("names.txt", "main\n")];
    inputs.iter().for_each(|(name, text)| _ = scratch.write(name, text));
    fs::hard_link(scratch.join("owners.csv"), scratch.join("twin.csv")).unwrap();
    for line in [
        "-c|FROM 'owners.csv'|-o|./owners.csv",
        "-c|FROM 'owners.csv'|-o|twin.csv",
        "-c|COPY (FROM 'owners.csv' LIMIT 0) TO 'owners.csv'",
        "-c|CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'owners.csv'; SELECT count(*) FROM t|-o|owners.csv",
        "-f|query.sql|-o|query.sql",
        "report|p.data|--symbols|file://names.txt|-o|names.txt",
    ] {
        assert_has(&perfql().dir(&scratch).args(line.split('|')).exits_with(1).stderr, "it is an input");
    }
    for sql in [
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'owners.csv'",
        "CREATE EXTERNAL TABLE t (a INT) STORED AS CSV LOCATION 'rows/'; INSERT INTO t VALUES (1)",
    ] {
        assert_has(&perfql().dir(&scratch).args(["-c", sql]).exits_with(1).stderr, "writes no files");
    }
    inputs.iter().for_each(|(name, text)| assert_eq!(fs::read_to_string(scratch.join(name)).unwrap(), *text));
}

#[test]
fn a_result_is_no_more_readable_than_its_profile() {
    let scratch = folder();
    let with_umask = |arguments: &[String]| {
        let shell =
            Run::new("sh").args(["-c", "umask 022; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_perfql-under-test")]);
        shell.dir(&scratch).args(arguments).succeeds();
        scratch.join("result").metadata().unwrap().permissions().mode() & 0o777
    };
    for (profile, result) in [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644)] {
        fs::set_permissions(scratch.join("p.data"), Permissions::from_mode(profile)).unwrap();
        for arguments in writers("result") {
            fs::set_permissions(scratch.write("result", "earlier"), Permissions::from_mode(0o644)).unwrap();
            assert_eq!(with_umask(&arguments), result, "{profile:o} {arguments:?}");
            fs::remove_file(scratch.join("result")).unwrap();
        }
        assert_eq!(with_umask(&writers("result")[0]), result, "a new file");
    }
}

#[test]
fn copy_writes_as_the_output_option_does() {
    let scratch = Scratch::new();
    let sql = "COPY (SELECT '=1+1' AS a, $n AS b) TO 'x.csv'; COPY (FROM 'x.csv') TO 'x.json'";
    perfql().dir(&scratch).args(["-c", sql, "--set", "n=-2"]).succeeds();
    assert_eq!(fs::read_to_string(scratch.join("x.csv")).unwrap(), "a,b\n'=1+1,-2\n");
    assert_eq!(fs::read_to_string(scratch.join("x.json")).unwrap(), "{\"a\":\"'=1+1\",\"b\":-2}\n");
}

#[test]
fn an_ending_that_no_format_has_is_refused() {
    let scratch = folder();
    for command in ["-c|SELECT 1", "report", "script", "flamegraph", "timeline", "export", "diff|p.data"] {
        for file in ["x.docx", "x.XLSX"] {
            perfql().dir(&scratch).args(command.split('|')).args(["p.data", "-o", file]).exits_with(2);
            assert!(!scratch.join(file).exists());
        }
    }
    for arguments in ["-o x.txt", "-o x", "-o x.2", "-o x.html --format table", "-o /dev/null"] {
        perfql().dir(&scratch).args(["-c", "SELECT 1"]).words(arguments).succeeds();
    }
}
