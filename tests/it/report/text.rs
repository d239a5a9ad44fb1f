//! The layout of the text.

use perfql_tests::{Event, Profile, Scratch, fixtures, perf};

use super::report;

fn body(text: &str) -> String {
    let lines = text.lines().map(str::trim_end).filter(|line| !line.starts_with('#') && !line.is_empty());
    lines.map(|line| format!("{line}\n")).collect()
}

#[test]
fn a_table_has_perfs_heading_and_says_its_rule() {
    let scratch = Scratch::new();
    let text =
        report(&fixtures::write("timeline", &scratch), "--stdio --no-children -g none -n --dsos app").succeeds().stdout;
    let expected = "\
# dso: app
#
# Total Lost Samples: 0
#
# Parallelism rule: counter
#
# Samples: 9  of event 'cpu-clock'
# Event count (approx.): 9000
#
# Overhead   Latency       Samples  Command  Symbol
# ........  ........  ............  .......  ..........
#
    44.44%    57.14%             4  app      [.] parse
    33.33%    28.57%             3  worker   [.] render
    22.22%    14.29%             2  app      [.] render";
    assert_eq!(text.trim_end(), expected);
}

#[test]
fn a_hierarchy_combines_with_a_filter_on_parallelism() {
    let scratch = Scratch::new();
    let text = report(&fixtures::write("timeline", &scratch), "--hierarchy -g none -s comm,sym --parallelism 1")
        .succeeds()
        .stdout;
    let expected = "    44.44%    57.14%  app
       44.44%    57.14%  [.] parse
    11.11%    14.29%  worker
       11.11%    14.29%  [.] render
";
    assert_eq!(body(&text), expected);
}

#[test]
fn chains_are_drawn_from_either_end() {
    let scratch = Scratch::new();
    let path = fixtures::write("calls", &scratch);
    let text =
        |flags: &str| body(&report(&path, &format!("-s sym -S hash {flags}")).words("--no-children").succeeds().stdout);
    let graph = "    85.00%  [.] hash
            |
            |--40.00%--parse
            |          serve
            |          main
            |
             --25.00%--render
                       serve
                       main
";
    assert_eq!(text("-g graph,25"), graph);
    assert_eq!(
        text("-g folded,25,caller,period"),
        "    85.00%  [.] hash\n400 main;serve;parse;hash\n250 main;serve;render;hash\n"
    );
}

#[test]
fn a_name_can_neither_steer_the_terminal_nor_add_a_column() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.comm(0, 1, "a,\x1b[2J");
    profile.sample(1, 1);
    let text = report(&profile.write(scratch.join("names.data")), "-q -s comm -t ,").succeeds().stdout;
    assert_eq!(text.trim(), "100.00%,a.\\u001b[2J");
}

#[test]
fn call_graphs_do_not_depend_on_how_frames_are_cut_into_batches() {
    let scratch = Scratch::new();
    let path = fixtures::write("calls", &scratch);
    for flags in ["--children", "--no-children -g folded,0", "--max-stack 3 -g graph,0,callee"] {
        let text = |cut: &str| report(&path, flags).words(cut).succeeds().stdout;
        let whole = text("--partitions 1");
        assert!(whole.contains("parse"), "{whole}");
        assert_eq!(text("--partitions 3 --batch-size 2"), whole, "{flags}");
    }
}

#[test]
#[ignore = "needs perf"]
fn call_graphs_are_perfs() {
    let scratch = Scratch::new();
    let path = fixtures::write("calls", &scratch);
    for children in ["--children", "--no-children"] {
        for graph in ["graph,caller", "graph,callee", "folded,caller", "folded,callee,count"] {
            for keys in ["sym", "comm,sym"] {
                let flags = format!("--stdio --no-inline --time ,0.000004 {children} -s {keys} -g {graph}");
                let paragraphs = |text: &str| {
                    let squeezed = body(text)
                        .replace("[.] ", "\u{1}")
                        .lines()
                        .map(|line| match line.contains('\u{1}') {
                            true => format!("\u{2}{}\n", line.split_whitespace().collect::<Vec<_>>().join(" ")),
                            false => format!("{line}\n"),
                        })
                        .collect::<String>();
                    squeezed.split('\u{2}').map(String::from).collect::<std::collections::BTreeSet<_>>()
                };
                let theirs = perf::command().words("report -f -i").arg(&path).words(&flags).succeeds().stdout;
                assert_eq!(paragraphs(&report(&path, &flags).succeeds().stdout), paragraphs(&theirs), "{flags}");
            }
        }
    }
}

#[test]
fn text_has_its_rows_in_the_order_of_the_query() {
    let scratch = Scratch::new();
    let path = fixtures::write("busy", &scratch);
    for flags in ["-F sample,period,cpu,comm", "-F sample,comm,cpu -s cpu,comm", "-F parallelism,comm,period"] {
        let flags = format!("--no-children -g none {flags}");
        let cell = |text: &str| text.parse::<u64>().map_or(text.into(), |number| number.to_string());
        let text = body(&report(&path, &flags).succeeds().stdout);
        let rows: Vec<Vec<String>> = text.lines().map(|line| line.split_whitespace().map(cell).collect()).collect();
        let queried: Vec<_> = report(&path, &flags).csv().rows.into_iter().map(|row| row[1..].to_vec()).collect();
        assert!(queried.len() > 20, "{flags}");
        assert_eq!(rows, queried, "{flags}");
    }
}
