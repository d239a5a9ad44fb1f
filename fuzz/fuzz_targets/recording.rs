//! A whole perf.data: header, attrs, decompression, records and every field of a sample.

#![no_main]

use std::hint::black_box;

use perfql_perfdata::features::BuildId;
use perfql_perfdata::{Header, PerfFile, Record, RecordKind, Sample, Segment, body, event_name, misc};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = read(bytes) {
        assert!(error.to_string().contains("input.data"), "the error does not name the file: {error}");
    }
});

fn read(bytes: &[u8]) -> Result<(), perfql_perfdata::Error> {
    let file = PerfFile::from_reader(bytes, "input.data".as_ref())?;
    let header = file.header();
    assert!(!header.events.is_empty());
    for event in &header.events {
        black_box((event_name::from_attr(&event.attr), event_name::meaning(&event.name, &event.attr)));
    }
    for &(feature, _) in &header.feature_sizes {
        black_box(header.features.values(feature));
    }
    for segment in file.segments()? {
        let mut records = segment.records(0..segment.len());
        for record in records.by_ref() {
            assert_eq!(segment.record_at(record.offset).map(|again| again.size()), Some(record.size()));
            read_record(header, &record);
        }
        black_box(segment.flaws(records.offset()));
        compare_alike(header, &segment);
    }
    Ok(())
}

/// What the short cuts take must be what the iterator would have given.
fn compare_alike(header: &Header, segment: &Segment) {
    let (events, mut records) = (&header.event_index, segment.records(0..segment.len()));
    while let Some(first) = records.next() {
        let mut plain = records.clone();
        if matches!(first.kind, RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE) {
            records.take_alike_switches(&first, events, |alike| {
                let record = plain.next().unwrap();
                let who = events.trailer(&record).unwrap().1;
                assert_eq!((record.kind, record.offset), (first.kind, alike.offset));
                assert_eq!(record.misc & misc::SWITCH_OUT != 0, alike.is_out);
                assert_eq!((who.pid, who.tid, who.time), (Some(alike.pid), Some(alike.tid), Some(alike.time)));
            });
        } else if let Some((event, model)) = events.sample(&first).filter(|_| first.kind == RecordKind::SAMPLE) {
            records.take_alike_samples(&first, &model, u64::MAX, |alike| {
                let record = plain.next().unwrap();
                let (own_event, sample) = events.sample(&record).unwrap();
                assert_eq!((record.kind, record.misc, own_event), (first.kind, first.misc, event));
                assert_eq!(sample.origin(), model.origin());
                assert_eq!(
                    (sample.ip(), sample.time(), sample.period()),
                    (Some(alike.ip), Some(alike.time), alike.period)
                );
            });
        }
        assert_eq!(records.offset(), plain.offset());
    }
}

fn read_record(header: &Header, record: &Record) {
    black_box((record.mode().name(), record.kind.name(), header.event_index.sample_id(record)));
    match record.kind {
        RecordKind::SAMPLE => keep(header.event_index.sample(record).map(|(event, sample)| {
            let raw = read_sample(&sample)?;
            black_box(body::OffCpu::read(raw, record.endian));
            Some(header.tracing.as_ref()?.format(header.events[event].attr.config)?.print(raw))
        })),
        RecordKind::MMAP | RecordKind::MMAP2 => keep(body::Mmap::read(record)),
        RecordKind::COMM => keep(body::Comm::read(record)),
        RecordKind::FORK | RecordKind::EXIT => keep(body::Task::read(record)),
        RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE => keep(body::Switch::read(record)),
        RecordKind::LOST | RecordKind::LOST_SAMPLES => keep(body::lost_count(record)),
        RecordKind::KSYMBOL => keep(body::Ksymbol::read(record)),
        RecordKind::CGROUP => keep(body::Cgroup::read(record)),
        RecordKind::NAMESPACES => keep(body::Namespaces::read(record)),
        RecordKind::CALLCHAIN_DEFERRED => keep(body::DeferredChain::read(record)),
        RecordKind::ID_INDEX => keep(body::id_cpus(record).map(Vec::from_iter)),
        RecordKind::HEADER_BUILD_ID => keep(BuildId::from_record(record)),
        _ => {}
    }
}

/// Gives the raw payload.
fn read_sample<'a>(sample: &Sample<'a>) -> Option<&'a [u8]> {
    keep((sample.ip(), sample.pid(), sample.tid(), sample.time(), sample.addr(), sample.id()));
    keep((sample.stream_id(), sample.cpu(), sample.period(), sample.counters().map(Vec::from_iter)));
    let callchain = sample.callchain();
    let tail = sample.tail()?;
    assert!(callchain.unwrap().iter().eq(tail.callchain.iter()));
    for registers in [tail.user_registers, tail.interrupt_registers].iter().flatten() {
        (0..=64).for_each(|number| keep((registers.is_64_bit(), registers.get(number))));
    }
    if let Some(branches) = tail.branches {
        for (depth, branch) in branches.iter().enumerate() {
            keep((branches.counters(depth), branch.mispredicted(), branch.in_transaction(), branch.aborted()));
            keep((branch.cycles(), branch.kind(), branch.speculation(), branch.privilege()));
        }
    }
    tail.raw
}

fn keep<T>(value: T) {
    black_box(value);
}
