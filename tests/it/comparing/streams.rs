//! What makes a stream, and what makes two match.

use perfql_perfdata::Branch;
use perfql_tests::synthetic::Mapping;
use perfql_tests::{Db, Event, Profile, Program, Scratch, branch, fixtures};

use super::{diff, path, with_branches, write_pair};

/// Branches named by letter, each to a line of its own.
fn lettered(app: &Program, letters: &str) -> Vec<Branch> {
    let target = |letter| ["hash", "parse", "render", "walk", "serve"][(letter - b'a') as usize];
    letters.bytes().map(|letter| branch(app.address("main"), app.address(target(letter)), 10)).collect()
}

#[test]
fn loops_collapse_fully_whatever_their_trips() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let cases = [
        ("a".repeat(32), "a", 32),
        ("abababab".into(), "ab", 4),
        ("abcabcab".into(), "abc", 3),
        ("abca".into(), "abca", 1),
        ("dababe".into(), "dabe", 2),
        ("dababababababe".into(), "dabe", 6),
        ("daabaaabe".into(), "dabe", 5),
        (format!("{}e", "abcdbacd".repeat(3)), "abcdbacd", 3),
    ];
    let mut profile = with_branches(&app, []);
    profile.events =
        (0..cases.len()).map(|index| Event::new(&format!("e{index}"), 4, index as u64).branches()).collect();
    for (index, (letters, ..)) in cases.iter().enumerate() {
        profile.sample(1, 1).event(index).branches(lettered(&app, letters));
    }
    let db = Db::open([profile.write(scratch.join("loops.data"))]);
    let stream = |letters: &str| {
        let place = |letter: u8| {
            ["hash app.c:1", "parse app.c:2", "render app.c:3", "walk app.c:4", "serve app.c:5"]
                [(letter - b'a') as usize]
        };
        letters.bytes().map(|letter| format!("{}, main app.c:6", place(letter))).collect::<Vec<_>>().join(", ")
    };
    let expected = cases.map(|(_, letters, trips)| format!("[{}] {trips}.0 {}.0", stream(letters), 10 * letters.len()));
    assert_eq!(db.lines("SELECT stream, trips, cycles FROM streams ORDER BY event"), expected);
}

#[test]
fn branches_with_one_source_and_two_targets_are_no_loop_and_padding_is_no_branch() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let padded = [lettered(&app, "ab"), vec![branch(0, 0, 0); 30]].concat();
    let db = Db::open([with_branches(&app, [(1, padded), (1, lettered(&app, "ab"))]).write(scratch.join("a.data"))]);
    assert_eq!(db.lines("SELECT cardinality(stream), samples, hits, with_lines FROM streams"), ["4 2 100.0 100.0"]);
}

#[test]
fn keys_decide_which_edits_break_a_match() {
    let source = |above: &str, inside: &str| {
        format!("{above}void leaf(void) {{}}\nvoid work(void) {{\n{inside}leaf();\n}}\nint main(void) {{}}\n")
    };
    let scratch = Scratch::new();
    let record = |name: &str, source: String| {
        let program = Program::c(&scratch, &format!("{name}/app"), &source, &[]);
        let call = branch(program.return_address("work", "leaf") - 1, program.address("leaf"), 3);
        with_branches(&program, [(1, vec![call])]).write(scratch.join(format!("{name}.data")))
    };
    let (old, moved, edited) =
        (record("old", source("", "")), record("moved", source("\n\n", "")), record("edited", source("", "\n")));
    let db = Db::open([&old, &moved, &edited]);
    for (new, key, matches) in [
        ("moved", "line", false),
        ("moved", "relative", true),
        ("edited", "relative", false),
        ("edited", "function", true),
    ] {
        let sections = db.sorted_lines(&format!("SELECT section FROM stream_diff('old', '{new}', key => '{key}')"));
        assert_eq!(sections, if matches { &["matched"][..] } else { &["new_only", "old_only"] }, "{new} {key}");
    }
    let text = diff(&old, &moved).words("--stream --key relative").succeeds().stdout;
    assert!(text.contains(&format!("{:>35}\t{:>35}\n", "work app.c:3", "work app.c:5")), "{text}");
}

#[test]
fn places_without_lines_fall_back_to_offsets_and_objects_stay_apart() {
    let scratch = Scratch::new();
    let app = Program::c(&scratch, "app", fixtures::APP, &["-g0"]);
    let mut profile = with_branches(&app, [(4, path(&app, "hash parse", 1)), (3, path(&app, "hash render", 1))]);
    for (period, name, start) in [(2, "/absent/a.so", 0x1000_0000), (1, "/absent/b.so", 0x2000_0000)] {
        profile.map(0, 1, Mapping::code(name, start..start + 0x1000));
        profile.sample(9, 1).period(period).branches([branch(0xdead, start + 0x20, 1)]);
    }
    let path = profile.write(scratch.join("a.data"));
    assert_eq!(
        Db::open([&path]).lines("SELECT stream, hits, with_lines FROM streams ORDER BY rank"),
        [
            "[hash+0x0, parse+0x4] 40.0 0.0",
            "[hash+0x0, render+0x4] 30.0 0.0",
            "[a.so+0x20, 0xdead] 20.0 0.0",
            "[b.so+0x20, 0xdead] 10.0 0.0"
        ]
    );
    assert!(diff(&path, &path).arg("--stream").succeeds().stderr.contains("0.0% of items have source lines"));
}

#[test]
fn every_stream_is_matched_before_any_is_ranked() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let paths = ["ab", "ac", "ad", "ae", "ba", "bc", "bd"].map(|letters| lettered(&app, letters));
    let profile = |periods: [u64; 7]| with_branches(&app, periods.into_iter().zip(paths.clone()));
    let [old, new] = write_pair(&scratch, &profile([300, 250, 200, 150, 90, 9, 1]), &profile([1, 1, 1, 1, 1, 1, 994]));
    let rows = diff(&old, &new).words("--stream --top 2").csv();
    assert_eq!(rows.column::<String>("section"), ["matched"; 2]);
    assert_eq!((rows.column::<f64>("old_hits"), rows.column::<f64>("new_hits")), (vec![30.0, 0.1], vec![0.1, 99.4]));
    assert_eq!(diff(&old, &new).arg("--stream").csv().rows.len(), 5);
    assert_eq!(diff(&old, &new).words("--stream --top 0").csv().rows.len(), 7);
    assert_eq!(diff(&old, &new).words("--stream --depth 1").csv().column::<f64>("old_hits"), [90.0, 10.0]);
}

#[test]
fn a_hybrid_machines_cycles_pair_with_another_machines() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let events = [("cpu_core/cycles:ppp/", 4 << 32), ("cpu_atom/cycles:ppp/", 7 << 32), ("instructions", 1)];
    let mut hybrid = Profile::new(events.map(|(name, config)| Event::new(name, 0, config).branches()));
    let mut plain = Profile::new(
        [("instructions:u", 1), ("cpu-cycles", 0)].map(|(name, config)| Event::new(name, 0, config).branches()),
    );
    for profile in [&mut hybrid, &mut plain] {
        profile.launch(1, &app);
        for event in 0..profile.events.len() {
            profile.sample(1, 1).event(event).branches(path(&app, "hash parse", 2));
        }
    }
    let [old, new] = write_pair(&scratch, &hybrid, &plain);
    assert_eq!(
        Db::open([&old, &new])
            .lines("SELECT event, section, old_samples, new_samples FROM stream_diff('old', 'new') ORDER BY 1"),
        ["cycles matched 2 1", "instructions matched 1 1"]
    );
    let text = diff(&old, &new).arg("--stream").succeeds().stdout;
    let headings: Vec<_> = text.lines().filter(|line| line.starts_with('#')).collect();
    assert_eq!(
        headings,
        ["# Event 'cycles': streams from branch stacks", "# Event 'instructions': streams from branch stacks"]
    );
}

#[test]
fn call_stacks_stand_in_where_a_side_has_no_branches() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut both = Profile::new([Event::cpu_clock().callchains().branches()]);
    both.launch(1, &app);
    both.sample(1, 1).stack(fixtures::stack(&app, &["parse", "serve", "main"])).branches(path(&app, "parse serve", 9));
    let [old, new] = write_pair(&scratch, &both, &fixtures::calls(&app));
    let text = diff(&old, &new).arg("--stream").succeeds().stdout;
    assert!(text.starts_with("# Event 'cpu-clock': streams from call stacks\n"), "{text}");
    assert!(text.contains("cycles: n/a, hits: 100.00%\t          cycles: n/a, hits: 10.00%\n"), "{text}");
    assert_eq!(diff(&old, &old).arg("--stream").csv().column::<String>("kind"), ["branches"]);
    assert_eq!(diff(&old, &old).words("--stream --kind stacks").csv().column::<String>("kind"), ["stacks"]);
}
