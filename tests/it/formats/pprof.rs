//! pprof files that are built here, for what Go does not write.

use std::path::PathBuf;

use perfql_formats::pprof::proto::{Function, Label, Line, Location, Profile, Sample, ValueType};
use perfql_tests::{Db, Scratch};
use prost::Message;

use super::{assert_has, folded_stacks, in_folder};

fn string(profile: &mut Profile, text: &str) -> i64 {
    profile.strings.push(text.into());
    profile.strings.len() as i64 - 1
}

/// A profile with the locations 30 (`inner`, inlined in `middle`), 7 (`outer`) and 900 (`other`), all at address 0.
pub fn profile(types: &[(&str, &str)]) -> Profile {
    let mut profile = Profile { strings: vec![Vec::new()], ..Profile::default() };
    for (name, unit) in types {
        let (name, unit) = (string(&mut profile, name), string(&mut profile, unit));
        profile.sample_types.push(ValueType { name, unit });
    }
    for (id, name) in [(4, "inner"), (2, "middle"), (9, "outer"), (5, "other")] {
        let (name, file_name) = (string(&mut profile, name), string(&mut profile, "src/app.go"));
        profile.functions.push(Function { id, name, file_name, start_line: 10 * id as i64, ..Function::default() });
    }
    for (id, functions) in [(30, &[4, 2][..]), (7, &[9]), (900, &[5])] {
        let lines = functions.iter().map(|&function_id| Line { function_id, line: 10 * function_id as i64 + 1 });
        profile.locations.push(Location { id, lines: lines.collect(), ..Location::default() });
    }
    profile
}

pub fn add(profile: &mut Profile, locations: &[u64], values: &[i64], tags: &[(&str, &str)]) {
    let label = |(key, text): &(&str, &str)| Label {
        key: string(profile, key),
        text: string(profile, text),
        ..Label::default()
    };
    let labels = tags.iter().map(label).collect();
    profile.samples.push(Sample { location_ids: locations.into(), values: values.into(), labels });
}

fn write(scratch: &Scratch, name: &str, profile: &Profile) -> PathBuf {
    scratch.write(name, profile.encode_to_vec())
}

/// With so many samples of 10 ms in `middle`, under the tag `/cart`, and 1,000 in `other`.
pub fn cpu(samples: i64) -> Profile {
    let mut profile = profile(&[("samples", "count"), ("cpu", "nanoseconds")]);
    add(&mut profile, &[30, 7], &[samples, samples * 10_000_000], &[("endpoint", "/cart")]);
    add(&mut profile, &[900, 7], &[1000, 10_000_000_000], &[("endpoint", "/home"), ("user", "a"), ("user", "b")]);
    profile
}

fn heap(bytes: i64) -> Profile {
    let mut profile = profile(&[("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_space", "bytes")]);
    add(&mut profile, &[30, 7], &[900, 9_000_000, bytes], &[]);
    add(&mut profile, &[900], &[5, 50, 0], &[]);
    profile
}

#[test]
fn a_count_and_a_time_are_one_event_with_lines_inlines_and_tags() {
    let scratch = Scratch::new();
    let path = write(&scratch, "cpu", &cpu(3));
    assert_eq!(folded_stacks(&path), ["outer;middle;inner 30000000", "outer;other 10000000000"]);
    let db = Db::open([&path]);
    assert_eq!(db.lines("SELECT event, unit, role FROM events"), ["cpu ns time"]);
    assert_eq!(
        db.sorted_lines("SELECT symbol, srcline, sample_count, tags['endpoint'], tags['user'] FROM samples"),
        ["middle app.go:41 3 /cart NULL", "other app.go:51 1000 /home a,b"]
    );
    assert_eq!(db.lines("SELECT sum(sample_count), count(*) FROM samples"), ["1003 2"]);
    let hottest = in_folder(&scratch, "cpu -f hot_lines --set top=1").csv();
    assert_eq!(
        [hottest.column::<String>("samples"), hottest.column("srcline"), hottest.column("amount")],
        [["1000"], ["app.go:51"], ["10 s"]]
    );
}

#[test]
fn samples_may_come_before_all_else() {
    let (scratch, samples) = (Scratch::new(), Profile { samples: cpu(3).samples, ..Profile::default() });
    let path = scratch.write("cpu", [samples.encode_to_vec().repeat(9), cpu(3).encode_to_vec()].concat());
    assert_eq!(Db::open([path]).count("SELECT sum(sample_count) FROM samples"), 10_030);
}

#[test]
fn tags_sort_filter_and_compare() {
    let scratch = Scratch::new();
    write(&scratch, "old", &cpu(1000));
    write(&scratch, "new", &cpu(2000));
    let report = |flags: &str| in_folder(&scratch, "report new --no-children -F sample").words(flags).csv().lines();
    assert_eq!(report("-s endpoint"), ["cpu 2000 /cart", "cpu 1000 /home"]);
    assert_eq!(report("-s sym --tag endpoint=/home --tag endpoint=/none"), ["cpu 1000 other"]);
    assert_eq!(report("-s sym --tag endpoint=/cart --tag user=a,b"), [""; 0]);
    assert_has(&in_folder(&scratch, "report new --tag path=/").exits_with(1).stderr, "only endpoint, user");
    for (folder, samples) in [("fleet/v=1/cpu", 1000), ("fleet/v=2/cpu", 2000)] {
        write(&scratch, folder, &cpu(samples));
    }
    let filtered = in_folder(&scratch, "diff fleet --old v=1 --new v=2 --tag endpoint=/home").succeeds().stdout;
    assert_has(&filtered, "The times are of whole runs, without the filters.\n# CPU time:");
    let diff = in_folder(&scratch, "diff old new -s endpoint").csv();
    assert_eq!(
        (diff.column::<String>("endpoint")[0].as_str(), diff.column::<String>("verdict")[0].as_str()),
        ("/cart", "regression")
    );
    assert_has(
        &in_folder(&scratch, "flamegraph new -s endpoint --format folded").succeeds().stdout,
        "/home;outer;other 10000000000",
    );
}

#[test]
fn noise_follows_the_count_and_not_the_rows() {
    let scratch = Scratch::new();
    let noise = |samples: i64, is_split: bool| -> f64 {
        let mut side = cpu(if is_split { 1 } else { samples });
        (1..if is_split { samples } else { 1 }).for_each(|_| add(&mut side, &[30, 7], &[1, 10_000_000], &[]));
        let db = Db::open([write(&scratch, "a", &side), write(&scratch, "b", &side)]);
        db.query("SELECT max(noise) FROM profile_diff('a', 'b')").value()
    };
    assert!((noise(1000, false) - noise(1000, true)).abs() < 1e-6);
    // Half of 2,000 samples has a standard error of 1.1 points, and a difference of two such 1.6.
    assert!((4.0..8.0).contains(&noise(1000, false)));
}

#[test]
fn the_default_is_the_named_type_or_else_the_last() {
    let scratch = Scratch::new();
    let events = |profile: &Profile| {
        Db::open([write(&scratch, "heap", profile)]).lines("SELECT event, unit, role FROM events ORDER BY position")
    };
    let mut profile = heap(2_500_000);
    assert_eq!(
        events(&profile),
        ["inuse_space bytes snapshot", "alloc_objects objects snapshot", "alloc_space bytes snapshot"]
    );
    assert_has(&in_folder(&scratch, "flamegraph heap").succeeds().stdout, "Total: 2.5 MB");
    assert_has(&in_folder(&scratch, "report heap").succeeds().stdout, "(approx.): 2500000 bytes");
    (profile.default_sample_type, profile.duration_nanos) = (profile.sample_types[1].name, 1);
    assert_eq!(events(&profile)[0], "alloc_space bytes count");
}

#[test]
fn snapshots_are_not_added_up_across_files() {
    let scratch = Scratch::new();
    [("fleet/a", 1_000_000), ("fleet/b", 2_000_000), ("fleet/c", 6_000_000)]
        .iter()
        .for_each(|(name, bytes)| _ = write(&scratch, name, &heap(*bytes)));
    let text = |args: &str| in_folder(&scratch, args).succeeds().stdout;
    assert_eq!(text("flamegraph fleet --format folded"), "outer;middle;inner 3000000\n");
    assert_has(&text("report --pooled fleet"), "3000000 bytes, the mean of 3 snapshots");
    assert_eq!(
        in_folder(&scratch, "fleet -f hot_functions --set pooled=true").csv().column::<String>("amount")[0],
        "3.0 MB"
    );
    assert_has(&text("fleet -f summary"), "inuse_space (3.0 MB)");
    assert_eq!(
        in_folder(&scratch, "fleet").query("SELECT max(total) FROM call_tree(pooled => true)").lines(),
        ["3000000"]
    );
}

#[test]
fn drop_frames_removes_a_frame_and_its_callees() {
    let scratch = Scratch::new();
    let mut profile = cpu(1);
    profile.drop_frames = string(&mut profile, "inner|oth|outer");
    assert_eq!(folded_stacks(&write(&scratch, "a", &profile)), ["outer;middle 10000000", "outer;other 10000000000"]);
    (profile.drop_frames, profile.keep_frames) = (string(&mut profile, "middle|other"), string(&mut profile, "oth.*"));
    assert_eq!(folded_stacks(&write(&scratch, "a", &profile)), ["outer 10000000", "outer;other 10000000000"]);
}

#[test]
fn a_packed_copy_answers_alike_and_counts_once() {
    let scratch = Scratch::new();
    write(&scratch, "runs/cpu.pprof", &cpu(3));
    in_folder(&scratch, "pack runs/cpu.pprof").succeeds();
    let sql = "SELECT format, event, stack, srcline, sample_count, period, tags FROM samples JOIN profiles USING (profile) ORDER BY period";
    let rows = |source: &str| in_folder(&scratch, source).query(sql).lines();
    assert_eq!(rows("runs/cpu.pprof.packed.data"), rows("runs/cpu.pprof"));
    assert_eq!(rows("runs").len(), 2);
    let piped = in_folder(&scratch, "-").stdin(cpu(3).encode_to_vec()).query(sql);
    assert_eq!(piped.lines(), rows("runs"));
}
