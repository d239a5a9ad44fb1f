//! The rows of `--format`, against truth known by construction.

use perfql_tests::{Event, Profile, Scratch, fixtures};

use super::report;
use crate::perfql;

/// Also runs the query of `--show-sql`, which must give the same rows.
fn check(fixture: &str, cases: &[(&str, &[&str])]) {
    let scratch = Scratch::new();
    let path = fixtures::write(fixture, &scratch);
    for (flags, expected) in cases {
        let rows = report(&path, flags).csv();
        let rounded = |cell: &String| {
            cell.parse::<f64>().map_or(cell.clone(), |number| ((number * 100.0).round() / 100.0).to_string())
        };
        let lines: Vec<String> =
            rows.rows.iter().map(|row| row[1..].iter().map(rounded).collect::<Vec<_>>().join(" ")).collect();
        assert_eq!([&[rows.columns[1..].join(" ")], lines.as_slice()].concat(), *expected, "{flags}");
        let sql = report(&path, flags).arg("--show-sql").succeeds().stdout;
        assert_eq!(perfql().arg(&path).query(&sql).rows, rows.rows, "{sql}");
    }
}

#[test]
fn hidden_samples_stay_in_the_total_and_dropped_ones_leave_it() {
    check(
        "timeline",
        &[
            ("-F overhead,sample,sym --comms worker", &["overhead sample symbol", "33.33 3 render"]),
            ("-F overhead,sym --comms worker --percentage relative", &["overhead symbol", "100 render"]),
            (
                "-F overhead,latency -s sym --parallelism 1",
                &["overhead latency symbol", "44.44 57.14 parse", "11.11 14.29 render"],
            ),
            ("-F overhead,pid --tid 11", &["overhead pid", "33.33 11:worker"]),
            ("-F overhead,sym --symbol-filter ars", &["overhead symbol", "44.44 parse"]),
            ("-F overhead,sym --cpu 1", &["overhead symbol", "100 render"]),
            ("-F overhead,sym --time 0.000003,0.000005", &["overhead symbol", "50 parse", "50 render"]),
            ("-F sample,sym --time 50%/2", &["sample symbol", "3 render", "1 parse"]),
            ("-F overhead,sym --percent-limit 50", &["overhead symbol", "55.56 render"]),
        ],
    );
}

#[test]
fn latency_follows_overhead_unless_the_profile_is_serial() {
    check(
        "timeline",
        &[
            (
                "--no-children -s sym --disable-order",
                &["overhead latency symbol", "55.56 42.86 render", "44.44 57.14 parse"],
            ),
            ("--no-children -s sym --latency", &["latency overhead symbol", "57.14 44.44 parse", "42.86 55.56 render"]),
            ("--no-children -s sym --time ,0.000003", &["overhead symbol", "100 parse"]),
            (
                "--no-children -s par,parallelism -p ^serve -n",
                &["overhead latency sample parent parallelism", "55.56 71.43 5 serve 1", "44.44 28.57 4 serve 2"],
            ),
        ],
    );
}

#[test]
fn children_count_once_for_each_row_whatever_the_keys() {
    let by_symbol =
        ["overhead_children overhead symbol", "100 0 main", "100 0 serve", "89.47 89.47 hash", "52.63 10.53 parse"];
    check(
        "calls",
        &[
            ("-s sym -U --percent-limit 50", &by_symbol),
            ("-s dso", &["overhead_children overhead dso", "100 95 app", "5 5 [kernel.kallsyms]"]),
            // perf counts walk three times here.
            ("-s sym,time --symbol-filter walk", &["overhead_children overhead symbol time", "20 0 walk 0"]),
            (
                "-s sym --max-stack 2 -g callee --symbol-filter serve",
                &["overhead_children overhead symbol", "15 0 serve"],
            ),
            (
                "-s srcline --percent-limit 80",
                &["overhead_children overhead srcline", "100 0 app.c:5", "100 0 app.c:6", "85 85 app.c:1"],
            ),
            ("--no-children -s sym -p ^walk -x", &["overhead symbol parent", "20 hash walk"]),
        ],
    );
}

#[test]
fn branch_mode_counts_entries() {
    check(
        "jumps",
        &[
            (
                "-s symbol_from,symbol_to",
                &["overhead symbol_from symbol_to", "40 parse hash", "40 serve parse", "20 serve render"],
            ),
            (
                "-s srcline_to,cycles,mis,in_tx,abort --percent-limit 30",
                &["overhead srcline_to cycles mispredict in_tx abort", "40 app.c:2 5 N . ."],
            ),
            (
                "-s addr_from,addr_to,dso_to -S render",
                &["overhead addr_from addr_to dso_to", "20 serve+0x4 render app"],
            ),
            (
                "-s symbol_from,callchain_branch_predicted,callchain_branch_abort,callchain_branch_cycles",
                &[
                    "overhead symbol_from callchain_branch_predicted callchain_branch_abort callchain_branch_cycles",
                    "60 serve 100 0 5",
                    "40 parse 100 0 11",
                ],
            ),
            ("--no-branch-stack -s sym", &["overhead symbol", "60 hash", "40 render"]),
        ],
    );
}

#[test]
fn memory_mode_weighs_by_cost() {
    check(
        "memory",
        &[
            (
                "--mem-mode -s local_weight,mem,symbol_daddr,dso_daddr,snoop,tlb,locked",
                &[
                    "overhead local_weight mem symbol_daddr dso_daddr snoop tlb locked",
                    "89.29 250 L3 miss 0x000000001000007f [heap] HitM Walker miss Yes",
                    "10.71 30 L1 hit table+0x48 app None L1 hit No",
                ],
            ),
            (
                "--mem-mode -s dcacheline,data_page_size,cgroup -F overhead,weight2,snoop",
                &[
                    "overhead weight2 snoop_hit snoop_hitm snoop_miss snoop_other dcacheline data_page_size cgroup",
                    "89.29 0 0 89.29 0 0 0x0000000010000040 2097152 /jobs/ab",
                    "10.71 7 0 0 0 10.71 table 4096 /jobs/a",
                ],
            ),
        ],
    );
}

#[test]
fn names_in_filters_stay_values() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    let names = ["it's", "100%", "1000", "a\\", "x' OR ''='", "$a --", "a\nb"];
    for (pid, name) in (1..).zip(names) {
        profile.comm(0, pid, name);
        profile.sample(pid as u64, pid);
    }
    let path = profile.write(scratch.join("names.data"));
    for name in names {
        assert_eq!(report(&path, "-F comm").arg(format!("--comms={name}")).csv().column::<String>("comm"), [name]);
    }
    let list = scratch.write("list", "\u{feff}it's\r\n\r\n100% \r\n");
    assert_eq!(
        report(&path, &format!("-F comm --comms file://{}", list.display())).csv().column::<String>("comm"),
        ["100%", "it's"]
    );
    let piped = report(&path, "--comms file:///dev/stdin").stdin("it's\n").succeeds();
    assert!(piped.stdout.contains("# comm: it's"), "{}", piped.stdout);
}

#[test]
fn with_no_input_it_reads_perf_data() {
    let scratch = Scratch::new();
    std::fs::rename(fixtures::write("two_events", &scratch), scratch.join("perf.data")).unwrap();
    let rows = perfql().dir(&scratch).words("report -F period,sym").csv();
    assert_eq!(rows.lines(), ["cpu-clock 3000 parse", "cpu-clock 1000 render", "page-faults 7 render"]);
    assert_eq!(rows.warnings, [""; 0]);
}
