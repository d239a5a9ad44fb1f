//! Folding away the frames of runtimes.

use perfql_tests::{Db, Scratch};

use super::{assert_has, in_folder};

const STACKS: &str = "java.lang.Thread.run;Shop.serve;java.util.HashMap.get;Key.hashCode 1\n\
                      java.lang.Thread.run;Shop.serve;java.util.HashMap.get;java.util.HashMap.hash 6\n\
                      runtime.gcBgMarkWorker;runtime.scanobject 3\n";

#[test]
fn each_runtime_is_known_and_programs_are_not() {
    let runtimes = [
        "runtime.mallocgc",
        "internal/poll.(*FD).Read",
        "java/lang/Thread.run",
        "Interpreter",
        "Builtins_JSEntry",
        "<alloc::vec::Vec<T> as core::ops::Drop>::drop",
        "<T as core::any::Any>::type_id",
        "std::vector<int>::push_back",
        "__libc_start_main",
        "_bootstrap (threading.py:995)",
        "vfs_read_[k]",
        "Shop$$Lambda.run",
    ];
    let programs = [
        "main.runtime",
        "runtimes.Load",
        "javac.Main.run",
        "<app::Key as core::hash::Hash>::hash",
        "standard::go",
        "run (app.py:3)",
        "<Tree as core::ops::Drop>::drop",
    ];
    let scratch = Scratch::new();
    for (names, expected) in [(&runtimes[..], "true"), (&programs, "false")] {
        let db =
            Db::open([scratch.write("a.folded", names.iter().map(|name| format!("{name} 1\n")).collect::<String>())]);
        assert_eq!(db.lines(&format!("SELECT name FROM frames WHERE is_runtime <> {expected}")), [""; 0]);
        assert_eq!(db.count("SELECT count(*) FROM frames"), names.len() as i64);
    }
}

#[test]
fn a_runtimes_cost_counts_for_the_function_that_called_it() {
    let scratch = Scratch::new();
    scratch.write("a.folded", STACKS);
    let report = in_folder(&scratch, "report a.folded --own-frames").csv();
    assert_eq!(
        report.lines(),
        ["weight 70.0 60.0 Shop.serve", "weight 30.0 30.0 [runtime]", "weight 10.0 10.0 Key.hashCode"]
    );
    let text = in_folder(&scratch, "report a.folded --own-frames").succeeds().stdout;
    assert!(text.contains("--Key.hashCode") && !text.contains("java."), "{text}");
    for flags in ["", "--no-inline"] {
        let folded =
            in_folder(&scratch, "flamegraph a.folded --own-frames --format folded").words(flags).succeeds().stdout;
        assert_eq!(folded, "Shop.serve 6\nShop.serve;Key.hashCode 1\n[runtime] 3\n");
    }
    let diff = in_folder(&scratch, "diff a.folded a.folded --own-frames -s symbol").csv();
    assert_eq!(diff.column::<String>("symbol").into_iter().max().unwrap(), "[runtime]");
    let tree = in_folder(&scratch, "a.folded").query("SELECT name, self FROM call_tree(own_frames => true)");
    assert_eq!(tree.lines(), ["Shop.serve 6", "Key.hashCode 1", "[runtime] 3"]);
    assert_eq!(
        in_folder(&scratch, "report a.folded --own-frames --no-children -S Shop.serve").csv().lines(),
        ["weight 60.0 Shop.serve"]
    );
}

#[test]
fn the_rules_are_a_view_that_can_be_replaced() {
    let scratch = Scratch::new();
    let db = Db::open([scratch.write("a.folded", STACKS)]);
    let leaves = "SELECT symbol, sum(period) FROM own_samples GROUP BY 1";
    assert_eq!(db.sorted_lines(leaves), ["Key.hashCode 1", "Shop.serve 6", "[runtime] 3"]);
    db.query("CREATE OR REPLACE VIEW runtime_rules AS SELECT * FROM runtime_rules UNION ALL SELECT 'ours', NULL, NULL, '^Key'");
    assert_eq!(db.sorted_lines(leaves), ["Shop.serve 7", "[runtime] 3"]);
    db.query("CREATE OR REPLACE VIEW runtime_rules AS SELECT NULL AS mode, NULL AS dso_path, '(' AS symbol");
    assert_has(&db.error(leaves), "runtime_rules has a faulty pattern");
    db.query("CREATE OR REPLACE VIEW runtime_rules AS SELECT mode, dso_path, symbol FROM frames WHERE is_runtime");
    assert_has(&db.error(leaves), "cannot read frames");
}
