//! The page in Chromium, from the server and from a file, against the command line's numbers.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use perfql_tests::browser::drive;
use perfql_tests::{Daemon, Scratch};
use prost::Message;
use serde_json::{Value, json};

use super::{pipeline, ui};
use crate::formats::pprof::cpu;
use crate::perfql;

/// The URLs of the served page and of the exported one.
fn both_pages(scratch: &Scratch, arguments: &[impl AsRef<OsStr>]) -> (Daemon, [String; 2]) {
    let (server, file) = (ui(arguments), scratch.join("page.html"));
    perfql().arg("export").args(arguments).arg("-o").arg(&file).succeeds();
    let urls = [server.url.clone(), format!("file://{}", file.display())];
    (server, urls)
}

/// The values of the steps that read something.
#[track_caller]
fn seen<const N: usize>(steps: Value) -> [Value; N] {
    let is_read =
        |step: &Value| ["text", "table", "url", "color", "selection", "download"].iter().any(|it| step[0] == *it);
    let results = drive(steps.clone()).into_iter().zip(steps.as_array().unwrap());
    Vec::from_iter(results.filter(|(_, step)| is_read(step)).map(|(result, _)| result["value"].clone()))
        .try_into()
        .unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Self and total in percent, by function.
type Shares = BTreeMap<String, [String; 2]>;

fn shares_in(table: &Value) -> Shares {
    let rows = table.as_array().unwrap().iter().map(|row| row.as_array().unwrap());
    rows.map(|row| (text(row.last().unwrap()).into(), [0, 1].map(|at| text(&row[at]).into()))).collect()
}

/// From the folded stacks of `perfql flamegraph`, whose first frame is the thread's name.
fn shares_of_folded(flags: &str) -> Shares {
    let folded = perfql().words("flamegraph --format folded").args(pipeline()).words(flags).succeeds().stdout;
    let (mut sums, mut whole) = (BTreeMap::<&str, [f64; 2]>::new(), 0.0);
    for (stack, weight) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let (names, weight) = (Vec::from_iter(stack.split(';').skip(1)), weight.parse::<f64>().unwrap());
        whole += weight;
        sums.entry(names.last().unwrap()).or_default()[0] += weight;
        std::collections::BTreeSet::from_iter(names)
            .into_iter()
            .for_each(|name| sums.entry(name).or_default()[1] += weight);
    }
    let percent = |sum: f64| if sum > 0.0 { format!("{:.2}%", 100.0 * sum / whole) } else { String::new() };
    sums.into_iter().map(|(name, sums)| (name.into(), sums.map(percent))).collect()
}

fn time_flag(url: &Value) -> String {
    let times = Vec::from_iter(
        text(url).split("range=").skip(1).map(|it| it.split('&').next().unwrap().parse::<u64>().unwrap()),
    );
    let seconds = |time: u64| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    format!("--time {},{}", seconds(times[0]), seconds(times[1] - 1))
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn one_profiles_views_have_the_command_lines_numbers() {
    let scratch = Scratch::new();
    let (_server, urls) = both_pages(&scratch, &pipeline());
    let ask = |sql: &str| perfql().args(pipeline()).query(sql).value::<String>();
    let (conclusion, gain) = (
        ask("SELECT value FROM reports.summary WHERE item = 'conclusion'"),
        ask("SELECT at_least || ' to ' || at_most || '%' FROM reports.gains WHERE symbol = 'warm_cache'"),
    );
    for url in urls {
        let functions = json!(["table", "Functions"]);
        let [
            summary,
            frame,
            zoomed,
            unzoomed,
            cpu,
            callers,
            callees,
            wall,
            own_wall,
            off_cpu,
            of_worker,
            range,
            in_range,
            reloaded,
            wait,
        ] = seen(json!([
            ["open", url],
            ["text", ".summary summary"],
            ["focus", ".flame canvas"],
            ["press", "ArrowDown"],
            ["press", "ArrowDown"],
            ["text", ".tooltip"],
            ["press", "Enter"],
            ["hover", "Flame graph", 0.99, 70],
            ["text", ".tooltip b"],
            ["back"],
            ["hover", "Flame graph", 0.99, 50],
            ["text", ".tooltip b"],
            ["press", "2"],
            functions,
            ["click", "td >> text=/^worker$/"],
            ["table", "Callers"],
            ["table", "Callees"],
            ["press", "w"],
            functions,
            ["press", "o"],
            functions,
            ["press", "o"],
            ["press", "w"],
            functions,
            ["press", "w"],
            ["choose", "Thread", "comm:worker"],
            functions,
            ["choose", "Thread", ""],
            ["drag", "Over time", 0.3, 0.8],
            ["url"],
            functions,
            ["reload"],
            functions,
            ["press", "3"],
            ["hover", "Lanes", 0.5, 32],
            ["text", ".tooltip"],
        ]));
        assert_eq!(text(&summary), conclusion);
        assert!(text(&frame).starts_with("warmer\nTotal 282 ms, 58.14%"), "{frame}");
        assert_eq!([text(&zoomed), text(&unzoomed)], ["warm_cache", "main"]);
        assert_eq!(shares_in(&cpu), shares_of_folded(""));
        assert_eq!((text(&cpu[0][3]), text(&cpu[0][4])), (&*gain, "warm_cache"));
        assert_eq!(
            (callers, callees),
            (json!([["100.00%", "109 ms", "start"]]), json!([["100.00%", "109 ms", "transform"]]))
        );
        assert_eq!(shares_in(&wall), shares_of_folded("--weight wall"));
        assert_eq!(shares_in(&own_wall), shares_of_folded("--weight wall --own-frames"));
        assert_eq!(shares_in(&off_cpu), shares_of_folded("--weight off-cpu"));
        assert_eq!(shares_in(&of_worker), shares_of_folded("--comms worker"));
        assert_eq!(shares_in(&in_range), shares_of_folded(&time_flag(&range)));
        assert!(in_range == reloaded && in_range != cpu);
        assert!(text(&wait).ends_with("Blocked for 410 ms in read < await < main\nWoken by worker 8"), "{wait}");
    }
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn the_editor_completes_points_at_faults_and_downloads() {
    let server = ui(&pipeline());
    let [lines, opened, fault, word, rows, csv, report] = seen(json!([
        ["open", format!("{}#tab=functions&function=transform", server.url)],
        ["table", "Source"],
        ["click", "[aria-label=Callers] button >> text=SQL"],
        ["click", "text=Open in the editor"],
        ["table", "Result"],
        ["focus", "summary >> text=hot_threads"],
        ["focus", "textarea"],
        ["press", "Control+a"],
        ["type", "SELECT comm,\nsymbl FROM threads"],
        ["press", "Control+Enter"],
        ["text", ".error"],
        ["selection"],
        ["press", "Control+a"],
        ["type", "SELECT '=' || comm AS name FROM threa"],
        ["press", "Tab"],
        ["type", " WHERE tid > 0 ORDER BY tid"],
        ["press", "Control+Enter"],
        ["table", "Result"],
        ["download", "text=Download .csv"],
        ["click", "summary >> text=hot_threads"],
        ["focus", "details[open] input[name=top]"],
        ["type", "1"],
        ["press", "Enter"],
        ["table", "Result"],
    ]));
    let hot =
        Vec::from_iter(lines.as_array().unwrap().iter().filter(|row| row[0] == "100.00%").map(|row| text(&row[2])));
    assert_eq!(
        hot,
        [perfql()
            .args(pipeline())
            .query("SELECT DISTINCT line_number FROM samples WHERE symbol = 'transform'")
            .value::<String>()]
    );
    assert_eq!([&opened[0][1], &opened[1][1]], ["transform", "worker"]);
    assert!(
        text(&fault).starts_with("line 2, column 1: there is no column symbl") && word == "symbl",
        "{fault} {word}"
    );
    assert_eq!(
        (rows, text(&csv)),
        (json!([["=pipeline"], ["=worker"], ["=warmer"]]), "name\n'=pipeline\n'=worker\n'=warmer\n")
    );
    assert!(report.as_array().unwrap().len() == 1 && report.to_string().contains("warmer"), "{report}");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_fleet_is_pooled_and_compared_by_label() {
    let scratch = Scratch::new();
    for (version, samples) in [(1, 1000), (2, 2000)] {
        for run in 1..=3 {
            scratch.write(format!("fleet/version={version}/{run}.pprof"), cpu(samples + run).encode_to_vec());
        }
    }
    let fleet = scratch.join("fleet").display().to_string();
    let sql = "SELECT what, of_run FROM reports.comparison(old => 'version=1', new => 'version=2') WHERE verdict = 'regression'";
    let expected = perfql().arg(format!("{fleet}/**")).args(["--spreadsheet-safe=false"]).query(sql).lines();
    assert!(expected.iter().any(|line| line.starts_with("middle +")), "{expected:?}");
    let (_server, urls) = both_pages(&scratch, &[&*fleet, "--old", "version=1", "--new", "version=2"]);
    for url in urls {
        let graph = "Differential flame graph";
        let [verdicts, grown, same, listed, pooled, timeline] = seen(json!([
            ["open", url],
            ["table", "Verdicts"],
            ["color", graph, 0.5, 50],
            ["color", graph, 0.9, 50],
            ["click", "nav >> text=Profiles"],
            ["choose", "version", "version=2"],
            ["table", "Profiles"],
            ["click", "text=Pool these 3"],
            ["press", "2"],
            ["table", "Functions"],
            ["press", "3"],
            ["text", ".lanes .message"],
        ]));
        let regressions = verdicts.as_array().unwrap().iter().filter(|row| row[0] == "▲ regression");
        assert_eq!(Vec::from_iter(regressions.map(|row| format!("{} {}", text(&row[5]), text(&row[3])))), expected);
        assert!(grown[0].as_u64() > grown[2].as_u64() && same[0] == same[2], "{grown} {same}");
        assert_eq!(listed.as_array().unwrap().len(), 3);
        assert_eq!(pooled[0], json!(["66.69%", "66.69%", "60.1 s", "inner"]));
        assert!(text(&timeline).contains("of one profile"), "{timeline}");
    }
    let server = ui(&[&fleet]);
    let [first] = seen(json!([["open", server.url], ["text", "nav [aria-current]"]]));
    assert_eq!(first, "Profiles");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn names_stay_text_and_a_format_says_what_it_lacks() {
    let (scratch, name) = (Scratch::new(), "</script><img src=x onerror=alert(1)>'\"\\");
    let path = scratch.write("<!--<script>.folded", format!("main;{name};__proto__ 3\nmain;constructor 1\n"));
    let (_server, urls) = both_pages(&scratch, &[&path]);
    for url in urls {
        let [title, frame, callees, timeline, found] = seen(json!([
            ["open", url],
            ["text", "h1"],
            ["clickAt", "Flame graph", 0.5, 50],
            ["hover", "Flame graph", 0.9, 50],
            ["text", ".tooltip b"],
            ["press", "ArrowDown"],
            ["press", "ArrowUp"],
            ["press", "f"],
            ["table", "Callees"],
            ["press", "3"],
            ["text", ".lanes .message"],
            ["press", "2"],
            ["press", "/"],
            ["type", "CONSTR"],
            ["pause", 500],
            ["table", "Functions"],
        ]));
        assert_eq!((text(&title), text(&frame)), (path.to_str().unwrap(), name));
        assert_eq!(
            (callees, found),
            (json!([["100.00%", "3", "__proto__"]]), json!([["25.00%", "25.00%", "1", "constructor"]]))
        );
        assert!(text(&timeline).contains("does not say when"), "{timeline}");
    }
}
