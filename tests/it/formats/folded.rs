//! Folded stacks, as people save and edit them.

use std::io::Write;

use perfql_tests::{Db, Scratch};

use super::{assert_has, folded_stacks, in_folder};

const CLEAN: &str = "main;parse;lex 3\nmain;draw 5\nmain;parse;lex 2\n";

#[test]
fn a_sample_without_a_stack_lends_nothing_to_others() {
    let scratch = Scratch::new();
    let lines = ["thread (1): T 4\n", "thread (1): T;main;a 6\n", "thread (1): T;main;b 5\n"];
    for first in 0..3 {
        let db =
            Db::open([scratch.write(format!("{first}.folded"), [&lines[first..], &lines[..first]].concat().concat())]);
        for keys in ["symbol", "symbol, srcline", "symbol, stack_id"] {
            let totals = db.sorted_lines(&format!("SELECT symbol, sum(period) FROM samples GROUP BY {keys}"));
            assert_eq!(totals, ["NULL 4", "a 6", "b 5"], "{first} {keys}");
        }
        let children =
            "SELECT f.symbol, sum(period) FROM samples JOIN frames f USING (stack_id) GROUP BY 1 HAVING f.symbol < 'z'";
        assert_eq!(db.sorted_lines(children), ["a 6", "b 5", "main 11"]);
    }
}

#[test]
fn every_way_to_save_a_file_gives_the_same_stacks() {
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(to_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let saved: [Vec<u8>; 10] = [
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace(' ', "\t").into(),
        CLEAN.replace(' ', "   ").replace('\n', "  \n\n").into(),
        format!("\u{feff}# from run 7\n{CLEAN}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip.finish().unwrap(),
        zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(),
    ];
    let scratch = Scratch::new();
    for bytes in saved {
        assert_eq!(folded_stacks(&scratch.write("stacks", &bytes)), ["main;draw 5", "main;parse;lex 5"], "{bytes:?}");
    }
}

#[test]
fn names_give_threads_lines_and_kinds_of_frames() {
    let text = "process 7:\"python a.py\";thread (8): Main;<module> (a.py:9);run (lib/b.py:4) 2\n\
                [pool-1 tid=9];A.go_[j];B.small_[i];write;ksys_write_[k] 3\n\
                [pool-1 tid=9];A.go_[j];B.small_[i] 1\n";
    let scratch = Scratch::new();
    let db = Db::open([scratch.write("stacks", text)]);
    assert_eq!(
        db.sorted_lines("SELECT pid, tid, comm, mode, dso, symbol, srcline, period FROM samples"),
        [
            "7 8 Main user b.py run b.py:4 2",
            "NULL 9 pool-1 kernel NULL ksys_write NULL 3",
            "NULL 9 pool-1 user NULL A.go NULL 1"
        ]
    );
    assert_eq!(db.sorted_lines("SELECT DISTINCT symbol FROM frames WHERE inlined"), ["B.small"]);
}

#[test]
fn what_the_format_lacks_is_null_and_reports_say_so() {
    let scratch = Scratch::new();
    let db = Db::open([scratch.write("a.folded", CLEAN)]);
    let lacking =
        "coalesce(time, tid, pid, cpu, sample_count, symbol_size), comm, command, dso, ip, dso_offset, latency";
    assert_eq!(db.lines(&format!("SELECT DISTINCT {lacking} FROM samples")), [["NULL"; 7].join(" ")]);
    assert_eq!(db.lines("SELECT format, unit FROM profiles JOIN events USING (profile)"), ["folded NULL"]);
    for command in ["report --latency", "report --time 1,2", "flamegraph --weight wall", "report -C 0"] {
        assert_has(&in_folder(&scratch, command).arg("a.folded").exits_with(1).stderr, "it is a folded profile");
    }
    assert_has(&in_folder(&scratch, "a.folded -f wall_time").succeeds().stderr, "the folded format has none");
    assert_has(
        &in_folder(&scratch, "flamegraph a.folded --weight samples").exits_with(1).stderr,
        "does not say how many",
    );
}

#[test]
fn no_verdict_rests_on_weights_that_may_not_be_counts() {
    let scratch = Scratch::new();
    scratch.write("old.folded", "main;parse 1\nmain;draw 1\n".repeat(500));
    scratch.write("new.folded", "main;parse 9\nmain;draw 1\n".repeat(500));
    let diff = in_folder(&scratch, "diff old.folded new.folded").succeeds();
    assert_has(&diff.stdout, "+40.00%");
    assert!(!diff.stdout.contains("regression"), "{}", diff.stdout);
    assert_has(&diff.stderr, "weight gets no verdicts");
    let gate = in_folder(&scratch, "old=old.folded new=new.folded -f regression_gate").exits_with(4);
    assert_has(&gate.stderr, "how many samples");
}

#[test]
fn odd_weights_are_read_or_named() {
    let scratch = Scratch::new();
    let read = |text: &str| {
        Db::open([scratch.write("a.folded", text)]).query("SELECT event, symbol, period FROM samples ORDER BY 1, 2")
    };
    assert_eq!(read("a;b 0.25\na;c 2\n").lines(), ["weight b 250000", "weight c 2000000"]);
    assert_eq!(read("a;Worker 7 3\na;c 2\n").lines(), ["weight Worker 7 3", "weight c 2"]);
    let pair = read("a;b 1 4\n");
    assert_eq!(pair.lines(), ["new b 4", "old b 1"]);
    assert!(pair.warns_of("two numbers"));
    assert!(read("a;b 1\na;c 1,200\n").warns_of("1 of its lines, the first of them line 2"));
    scratch.write("a.folded", "a;b 1\na;c -2\n");
    assert_has(&in_folder(&scratch, "report a.folded").exits_with(1).stderr, "at line 2, it holds a negative weight");
}

#[test]
fn a_folder_takes_no_other_text_for_stacks() {
    let scratch = Scratch::new();
    scratch.write("runs/a.txt", CLEAN);
    scratch.write("runs/README.md", "# Runs\n\nTaken on day 3; see ticket 12\nThey are slow.\n");
    scratch.write("runs/VERSION", "app 1.2\n");
    scratch.write("runs/costs.csv", "name;cost\nmain;3\n");
    scratch.write("runs/package.json", r#"{"name": "app"}"#);
    let rows = in_folder(&scratch, "runs").query("SELECT profile FROM profiles");
    assert_eq!((rows.lines(), rows.warnings.len()), (vec!["runs/a.txt".to_owned()], 4));
}
