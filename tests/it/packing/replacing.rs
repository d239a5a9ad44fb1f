//! What `pack` passes on, and what it does about an earlier file.

use std::fs;

use perfql_perfdata::features::{CommandLine, CommandLines};
use perfql_tests::{Db, Scratch, fixtures};

use crate::perfql;

#[test]
fn an_earlier_packed_file_is_replaced_only_by_one_that_holds_all_of_it() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let pack = || perfql().dir(&scratch).words("pack p.data");
    let read = |ending: &str| fs::read(scratch.join(format!("p.packed.data{ending}"))).ok();
    let mut earlier = Vec::new();
    for run in [fixtures::calls, fixtures::timeline, fixtures::two_events] {
        run(&app).write(scratch.join("p.data"));
        pack().succeeds();
        pack().succeeds();
        earlier.push(read(""));
    }
    assert!([read(".old"), read(".2.old"), read("")] == earlier[..] && read(".3.old").is_none());
    fs::remove_file(&app.path).unwrap();
    assert!(pack().exits_with(1).stderr.contains("can no longer be found"));
    assert!(read("") == earlier[2]);
}

#[test]
fn arguments_that_were_kept_unasked_stay_in_their_file() {
    let scratch = Scratch::new();
    let mut profile = fixtures::timeline(&fixtures::app(&scratch));
    let pid = Db::open([profile.write(scratch.join("p.data"))]).count("SELECT min(pid) FROM samples") as u32;
    let line = CommandLine { pid, time: 1000, text: "cc -O2 --key swordfish src/parse.c".into() };
    profile.features.command_lines = Some(CommandLines { kept: None, lines: vec![line] });
    profile.features.cmdline =
        Some("perf record -e cpu-clock -F 99 job.sh -pswordfish".split(' ').map(String::from).collect());
    profile.write(scratch.join("p.data"));
    let lines = |file: &str| {
        let sql =
            "SELECT cmdline FROM profiles UNION SELECT cmdline FROM processes WHERE cmdline IS NOT NULL ORDER BY 1";
        Db::open([scratch.join(file)]).lines(sql)
    };
    assert!(lines("p.data").iter().all(|line| line.contains("swordfish")));
    perfql().dir(&scratch).words("pack p.data").succeeds();
    assert_eq!(lines("p.packed.data"), ["cc -O2 --key *** src/parse.c", "perf record -e cpu-clock -F 99 job.sh -p***"]);
    assert!(!String::from_utf8_lossy(&fs::read(scratch.join("p.packed.data")).unwrap()).contains("swordfish"));
    perfql().dir(&scratch).words("pack p.data --full-command-lines -o whole.data").succeeds();
    assert_eq!(lines("whole.data"), lines("p.data"));
    for command in ["-f summary", "-f wall_time", "timeline --lanes process --format svg", "export -o -"] {
        let shown = perfql().dir(&scratch).words(command).arg("p.data").succeeds().stdout;
        assert!(!shown.contains("swordfish") && shown.len() > 100, "{command}: {shown}");
    }
}
