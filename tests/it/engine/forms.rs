//! How a profile is stored, and how a query is cut up, never changes an answer.

use perfql_engine::SessionOptions;
use perfql_perfdata::RecordKind;
use perfql_perfdata::attr::field;
use perfql_perfdata::features::Group;
use perfql_tests::{Compression, Db, Event, Layout, Profile, Scratch, fixtures};

use super::{assert_same_lines, open};
use crate::perfql;

const SAMPLES: &str = "SELECT time, cpu, tid, comm, period, ip, dso, symbol, srcline, stack, parallelism, latency FROM samples ORDER BY time";

#[test]
fn every_layout_gives_the_same_rows() {
    let scratch = Scratch::new();
    let profile = fixtures::busy(&fixtures::app(&scratch), 8, 600);
    let samples = profile.entries.iter().filter(|entry| entry.kind == RecordKind::SAMPLE);
    let truth: Vec<_> = samples.map(|it| format!("{} {} {} app", it.time, it.cpu, it.task.tid)).collect();
    let plain = open(&profile, &scratch);
    assert_same_lines(&plain.lines("SELECT time, cpu, tid, comm FROM samples ORDER BY time"), &truth, "plain");
    let expected = plain.query(SAMPLES);
    for layout in Layout::all() {
        let rows = Db::open([profile.write_as(scratch.join(layout.name()), layout)]).query(SAMPLES);
        assert_same_lines(&rows.lines(), &expected.lines(), layout);
        assert_eq!(rows.warnings.len(), expected.warnings.len(), "{layout:?}");
    }
}

#[test]
fn partitions_and_batch_sizes_change_nothing() {
    let scratch = Scratch::new();
    // Several megabytes, so that the scan has several blocks.
    let path =
        fixtures::busy(&fixtures::app(&scratch), 16, 120_000).write_as(scratch.join("a.data"), Layout::OUT_OF_ORDER);
    let queries = [
        "SELECT parallelism, symbol, tid, count(*), sum(period), sum(round(latency * 1000)), sum(seq), sum(step_id), min(stack_id)
         FROM samples GROUP BY 1, 2, 3",
        "SELECT level, count(*), sum(duration), sum(step_id) FROM parallelism GROUP BY 1",
        "SELECT tid, is_out, count(*), sum(time) FROM switches GROUP BY 1, 2",
        "SELECT kind, count(*), sum(size) FROM records GROUP BY 1",
        "SELECT stack_id, depth, symbol FROM frames",
    ];
    let answers = |db: Db| queries.map(|sql| db.sorted_lines(sql)).concat();
    let expected = answers(Db::open([&path]));
    // The smallest batches are left to the .slt files, whose profiles are small.
    for (partitions, batch_size) in [(1, 8192), (3, 1000), (16, 333)] {
        let options =
            SessionOptions { partitions: Some(partitions), batch_size: Some(batch_size), ..Default::default() };
        assert_same_lines(&answers(Db::with(options, [&path])), &expected, (partitions, batch_size));
    }
}

#[test]
fn a_pipe_is_read_from_stdin() {
    let scratch = Scratch::new();
    let profile = fixtures::timeline(&fixtures::app(&scratch));
    for layout in [Layout::PIPE, Layout { compression: Compression::Compressed2, ..Layout::PIPE }, Layout::FILE] {
        let run = perfql().arg("-").stdin(profile.to_bytes(layout));
        let rows = run.query("SELECT symbol, parallelism, count(*) FROM samples GROUP BY 1, 2 ORDER BY 1, 2");
        assert_eq!(rows.lines(), ["parse 1 4", "render 1 1", "render 2 4"], "{layout:?}");
    }
}

#[test]
fn large_samples_straddle_compressed_chunks() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::page_faults().sampling(field::STACK_USER | field::WEIGHT)]);
    for number in 1..=40u64 {
        let stack = (0..30_000).map(|byte| (byte * number % 251) as u8).collect();
        profile.sample(number, 1).fields(|it| (it.user_stack, it.weight) = (stack, number));
    }
    for compression in [Compression::Compressed, Compression::Compressed2] {
        let layout = Layout { compression, ..Layout::FILE };
        let db = Db::open([profile.write_as(scratch.join(layout.name()), layout)]);
        assert_eq!(db.count("SELECT count(*) FROM samples WHERE weight = time"), 40);
    }
}

#[test]
fn unknown_records_are_stepped_over() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    for (time, kind) in [(1, 55), (3, 99), (5, 32769)] {
        profile.record(time, 1, RecordKind(kind), |out| _ = out.words(&[9, 9, 9]));
        profile.sample(time + 1, 1);
    }
    let db = open(&profile, &scratch);
    assert_eq!(db.lines("SELECT time FROM samples ORDER BY seq"), ["2", "4", "6"]);
    assert_eq!(db.count("SELECT count(*) FROM records"), 6);
}

#[test]
fn fields_that_were_not_sampled_are_null() {
    let scratch = Scratch::new();
    let bare = Event::cpu_clock().with(|attr| (attr.sample_type, attr.period, attr.size) = (field::IP, 4000, 64));
    let mut profile = Profile::new([bare]);
    profile.sample(1, 1).ip(0x1234);
    let sql = "SELECT ip, period, time, pid, tid, comm, cpu, addr, weight, symbol, dso FROM samples";
    assert_eq!(open(&profile, &scratch).lines(sql), ["4660 4000 NULL NULL NULL NULL NULL NULL NULL NULL NULL"]);
}

#[test]
fn events_are_told_apart_by_either_id_field() {
    let scratch = Scratch::new();
    for id in [field::IDENTIFIER, field::ID] {
        let event = |event: Event| event.without(field::IDENTIFIER).sampling(id);
        let events = [Event::cpu_clock(), Event::page_faults().callchains(), Event::cpu_clock()];
        let mut profile = Profile::new(events.map(event));
        profile.comm(1, 7, "seven").event(2);
        for index in 0..3 {
            profile.sample(10 + index, 7).event(index as usize).period(index + 1);
        }
        let db = Db::open([profile.write(scratch.join(format!("{id}.data")))]);
        assert_eq!(
            db.lines("SELECT event, event_name, comm, period FROM samples ORDER BY time"),
            ["cpu-clock cpu-clock seven 1", "page-faults page-faults seven 2", "cpu-clock#2 cpu-clock seven 3"]
        );
    }
}

#[test]
fn a_group_read_gives_a_row_for_each_value_that_grew() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock().group_read(), Event::task_clock().group_read()]);
    profile.features.group_desc = Some(vec![Group { name: "pair".into(), leader: 0, members: 2 }]);
    // The second CPU's buffer comes first in the file, but differences follow time.
    profile.sample(30, 1).cpu(1).counters([450, 90]);
    profile.sample(10, 1).counters([100, 70]);
    profile.sample(20, 1).counters([250, 70]);
    let db = open(&profile, &scratch);
    assert_eq!(
        db.lines("SELECT time, event, is_leader, period FROM samples ORDER BY 1, 2"),
        [
            "10 cpu-clock true 100",
            "10 task-clock false 70",
            "20 cpu-clock true 150",
            "30 cpu-clock true 200",
            "30 task-clock false 20"
        ]
    );
    assert_eq!(db.lines("SELECT period FROM samples WHERE time = 30 AND event = 'task-clock'"), ["20"]);
    assert_eq!(db.count("SELECT count(*) FROM samples"), 5);
}

#[test]
fn a_drop_that_two_records_report_is_counted_once() {
    let scratch = Scratch::new();
    let mut profile =
        Profile::new([Event::cpu_clock().with(|attr| attr.read_format = perfql_perfdata::attr::read::LOST)]);
    profile.sample(10, 1);
    profile.lost(20, 1, 200);
    profile.lost(30, 1, 71);
    profile.sample(40, 1);
    // The recorder's total covers those drops, and those that no LOST record reported.
    profile.lost_samples(0, 492);
    let db = open(&profile, &scratch);
    assert_eq!(db.count("SELECT count(*) FROM lost"), 3);
    assert_eq!(db.count("SELECT sum(count) FROM diagnostics WHERE kind LIKE '%lost%'"), 492);
    assert!(db.query("SELECT count(*) FROM samples").warns_of("492"));
}
