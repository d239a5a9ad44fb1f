//! Recordings whose right answers are known by construction.

mod builder;

use std::convert::Infallible;

use builder::{Builder, CODE, FUNCTION_SIZE};
use perfql_profile::index::{Index, Moment, SchedKind, sched_rounds};
use perfql_profile::parallelism::{ParallelismRule, RuleChoice, Steps};
use perfql_profile::resolve::{AddressCache, CodeLookup, Detail, Frames, MappedAddress, SampleReader, SampleRow};
use perfql_profile::{FileErrorKind, Recording};
use perfql_symbols::Margin;

fn each_sample<'a, T>(index: &'a Index, mut describe: impl FnMut(&SampleRow<'a>) -> T) -> Vec<T> {
    let (mut reader, mut all) = (SampleReader::new(index), Vec::new());
    for block in &index.blocks {
        let Ok(()) = reader.read::<Infallible>(block, |row, _| {
            all.push(describe(row));
            Ok(())
        });
    }
    all
}

/// Each sample's thread name and object.
fn names_and_objects(builder: &Builder) -> Vec<String> {
    let recording = builder.open();
    let index = recording.index().unwrap();
    each_sample(index, |row| {
        let mapped = MappedAddress::find(index, row.task.address_space(row.mode), row.ip.unwrap());
        let name = index.threads.name(row.task.thread.unwrap()).unwrap();
        format!("{name} {}", mapped.map_or("unmapped", |mapped| &mapped.object.name))
    })
}

#[test]
fn a_sample_has_the_name_and_mapping_of_its_own_time_wherever_it_is_in_the_file() {
    let mut builder = Builder::new();
    [50, 5, 30].into_iter().for_each(|time| builder.sample(time, 7, &[0x1800]));
    builder.map(40, 7, "/new.so", 0x1800..0x3000);
    builder.comm(35, 7, "after");
    builder.map(10, 7, "/old.so", 0x1000..0x2000);
    builder.comm(1, 7, "before");
    assert_eq!(names_and_objects(&builder), ["after new.so", "before unmapped", "before old.so"]);
}

#[test]
fn a_child_inherits_only_what_was_mapped_before_its_fork() {
    let mut builder = Builder::new();
    builder.comm(1, 7, "parent");
    builder.map(2, 7, "/early.so", 0x1000..0x2000);
    builder.fork(3, 7, 8);
    builder.map(4, 7, "/late.so", 0x1000..0x3000);
    [(8, 0x1000), (8, 0x2000), (7, 0x1000)].into_iter().for_each(|(pid, ip)| builder.sample(5, pid, &[ip]));
    assert_eq!(names_and_objects(&builder), ["parent early.so", "parent unmapped", "parent late.so"]);
}

#[test]
fn samples_ranges_and_frames_give_an_address_the_same_name() {
    let mut builder = Builder::new();
    builder.functions(7, 3);
    let ips = [CODE - 1, CODE, CODE + FUNCTION_SIZE - 1, CODE + FUNCTION_SIZE, CODE + 3 * FUNCTION_SIZE];
    ips.into_iter().for_each(|ip| builder.sample(10, 7, &[ip]));
    let recording = builder.open();
    let (index, stacks) = (recording.index().unwrap(), recording.stacks().unwrap());
    let (mut cache, frames) =
        (AddressCache::new(index, true, false), Frames::build(index, &stacks.locations, Detail::Symbols));
    let names = each_sample(index, |row| {
        let (space, ip, mut margin) = (row.task.address_space(row.mode), row.ip.unwrap(), Margin::ANY);
        let code = MappedAddress::around(index, space, ip, &mut margin)
            .and_then(|mapped| CodeLookup::new(&index.objects, mapped.object.id, mapped.offset, row.time));
        let name = code.and_then(|code| code.symbol_around(&mut margin)).map(|symbol| symbol.name());
        for ip in [ip, ip - margin.below, ip.saturating_add(margin.above)] {
            assert_eq!(cache.get(space, ip, row.time).name(), name, "{ip:#x}");
        }
        let location = stacks.tree.node(stacks.of_sample(row.ordinal).unwrap()).frame;
        assert_eq!(frames.get(frames.of(location).start).name(), name);
        name
    });
    assert_eq!(names, [None, Some("f0"), Some("f0"), Some("f1"), None]);
}

#[test]
fn stacks_are_interned_alike_on_any_number_of_threads() {
    let mut builder = Builder::new();
    builder.functions(7, 100);
    let stack = |number: u64| [number % 100, number % 7].map(|function| CODE + function * FUNCTION_SIZE + 8);
    (0..60_000).for_each(|number| builder.sample(10 + number, 7, &stack(number)));
    let ids_on = |threads| {
        let (recording, pool) = (builder.open(), rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
        let stacks = pool.install(|| recording.stacks().unwrap());
        let index = recording.index().unwrap();
        assert!(index.blocks.len() > 3 && stacks.sampled.len() == 700, "{} stacks", stacks.sampled.len());
        assert_eq!(stacks.tree.node_count(), 1 + 7 + 700, "the callers are shared");
        each_sample(index, |row| {
            let node = stacks.of_sample(row.ordinal).unwrap();
            assert!(stacks.locations_of(node).map(|it| it.ip).eq(stack(row.ordinal as u64)), "sample {}", row.ordinal);
            (node, stacks.id(node))
        })
    };
    let ids = ids_on(1);
    assert!(ids.len() == 60_000 && ids == ids_on(3));
}

#[test]
fn the_switches_of_all_blocks_are_merged_in_event_order() {
    const EACH: u64 = 50_000;
    let mut builder = Builder::new();
    for pid in 0..3 {
        (0..EACH).for_each(|number| builder.switch(1 + 3 * number + pid, 7 + pid as u32, number % 2 == 1));
    }
    let recording = builder.open();
    let index = recording.index().unwrap();
    let blocks = index.blocks.iter().map(|block| &*block.sched_events);
    let merged = sched_rounds(blocks).flat_map(|round| round.merged(|event| event.kind() == SchedKind::In));
    let merged = merged.map(|event| event.time());
    assert!(index.blocks.len() > 2 && merged.eq((1..=3 * EACH).filter(|time| (time - 1) / 3 % 2 == 0)));
    assert_eq!(RuleChoice::default().rule(index), Some(ParallelismRule::Counter));
    assert_eq!(RuleChoice { only_pid: Some(7), ..RuleChoice::default() }.rule(index), Some(ParallelismRule::Lanes));
}

#[test]
fn a_moment_finds_its_step_from_any_hint() {
    let mut steps = Steps::default();
    (1..=20).for_each(|step| steps.push(step, Moment::new(10 * u64::from(step), 0), step, None));
    for (time, hint) in (0..230).flat_map(|time| (0..20).map(move |hint| (time, hint))) {
        let step = steps.find(Moment::new(time, 0), hint);
        assert_eq!(u64::from(steps.level(step)), (time / 10).clamp(1, 20), "{time} from {hint}");
        assert!(steps.span(step).contains(Moment::new(time, 0)));
    }
}

#[test]
fn a_file_cut_at_any_byte_gives_an_error_or_its_whole_samples() {
    let mut builder = Builder::new();
    builder.functions(7, 1);
    (0..5).for_each(|number| builder.sample(10 + number, 7, &[CODE, CODE + 9]));
    let (bytes, mut counts) = (builder.to_bytes(), Vec::new());
    for len in 0..=bytes.len() {
        let path = builder.write(&bytes[..len]);
        match Recording::open(&path, builder.symbolizer()) {
            Err(error) => {
                assert!(error.path == path && counts.is_empty(), "{len}: {error}");
                assert_eq!((error.kind == FileErrorKind::Empty, error.offset.is_none()), (len == 0, len == 0));
            }
            Ok(recording) => {
                let (index, stacks) = (recording.index().unwrap(), recording.stacks().unwrap());
                assert_eq!(stacks.sampled.len(), index.sample_count().min(1));
                let is_flagged = recording.header_diagnostics().count() + index.diagnostics.len() > 0;
                assert!(is_flagged || index.sample_count() == 5, "{len}");
                counts.push(index.sample_count());
            }
        }
    }
    counts.dedup();
    assert_eq!(counts, [0, 1, 2, 3, 4, 5]);
}
