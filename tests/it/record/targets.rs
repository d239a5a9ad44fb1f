//! Which tasks and which times are recorded: `-p`, `-G` and `--control`.

use std::fs;
use std::path::Path;

use perfql_tests::Run;

use super::{BINARY, Bench};

/// Runs a script in which `$0` is perfql.
fn run(bench: &Bench, script: &str) {
    Run::new("bash").dir(&bench.scratch).args(["-c", script, BINARY]).succeeds();
}

#[test]
#[ignore = "needs perf_event_open"]
fn an_attach_includes_the_children_that_a_process_has_but_not_the_recorder() {
    let bench = Bench::new();
    run(&bench, r#"./phases 20000 & trap 'kill $!' EXIT; sleep .1; "$0" record -e cpu-clock -p $$ -- sleep .3; exit"#);
    assert_eq!(
        bench.lines("SELECT comm, symbol FROM samples GROUP BY ALL ORDER BY count(*) DESC LIMIT 1"),
        ["phases serial"]
    );
    assert!(bench.holds("SELECT count(*) = 0 FROM samples WHERE comm LIKE 'perfql%'"));
}

#[test]
#[ignore = "needs root and a cgroup of its own"]
fn a_cgroup_is_recorded_without_its_neighbours() {
    let (bench, name) = (Bench::new(), format!("perfql-test-{}", std::process::id()));
    let roots = ["/sys/fs/cgroup/perf_event", "/sys/fs/cgroup/unified", "/sys/fs/cgroup"].map(Path::new);
    let folder = roots.iter().find(|root| root.join("cgroup.procs").exists()).unwrap().join(&name);
    fs::create_dir(&folder).unwrap();
    let _removed = scopeguard::guard((), |()| _ = fs::remove_dir(&folder));
    let script = format!(
        r#"cp phases neighbour; ./neighbour 20000 & outside=$!; ./phases 20000 & trap 'kill $! $outside; wait' EXIT
        echo $! > {}/cgroup.procs; sleep .1; "$0" record -e cpu-clock --off-cpu -G {name} -- sleep .3; exit"#,
        folder.display()
    );
    run(&bench, &script);
    assert_eq!(
        bench.lines("SELECT comm, symbol FROM samples GROUP BY ALL ORDER BY count(*) DESC LIMIT 1"),
        ["phases serial"]
    );
    assert_eq!(bench.lines("SELECT DISTINCT comm FROM samples"), ["phases"]);
    assert_eq!(bench.lines("SELECT cmdline FROM processes WHERE cmdline IS NOT NULL"), ["./phases 20000"]);
    assert!(
        bench.record("-G no-such-group true").exits_with(1).stderr.contains("cannot open the cgroup no-such-group")
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn control_leaves_a_warm_up_out_of_samples_and_of_wall_time() {
    let bench = Bench::new();
    let job = "cp phases other; say() { echo $1 > ctl; read -r _ < ack; }; ./other 50; say enable; ./phases 50; say disable; ./other 50; true";
    run(
        &bench,
        &format!(r#"mkfifo ctl ack; "$0" record -e cpu-clock -D -1 --control fifo:ctl,ack -- bash -c '{job}'"#),
    );
    for table in ["samples", "wall_time"] {
        assert_eq!(
            bench.lines(&format!("SELECT DISTINCT comm FROM {table} WHERE comm IN ('phases', 'other')")),
            ["phases"]
        );
    }
    run(
        &bench,
        r#"exec 8<>ctl; "$0" record -e cpu-clock --control fd:8 -- sh -c 'echo stop > ctl; exec sleep 100'; [ $? = 143 ]"#,
    );
    bench.record("-D -1 true").exits_with(2);
    assert!(bench.record("--control fifo:phases true").exits_with(1).stderr.contains("mkfifo"));
}
