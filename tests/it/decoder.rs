//! The decoder on its own: every sample field and read format, and attrs of any size, in every form.

use perfql_perfdata::attr::{self, field, flag, read};
use perfql_perfdata::features::{ClockData, Group};
use perfql_perfdata::{Branch, Counter, Endian, PerfFile, RecordKind, Sample, SampleId};
use perfql_tests::synthetic::SampleFields;
use perfql_tests::{Event, Layout, Profile, Scratch};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Gives `check` the profile's only sample.
fn with_sample(profile: &Profile, layout: Layout, check: impl FnOnce(Sample)) {
    let file = PerfFile::from_reader(&profile.to_bytes(layout)[..], "test".as_ref()).unwrap();
    let segment = &file.segments().unwrap()[0];
    let record = segment.records(0..segment.len()).find(|record| record.kind == RecordKind::SAMPLE).unwrap();
    check(file.header().event_index.sample(&record).unwrap().1);
}

fn every_field() -> SampleFields {
    SampleFields {
        ip: 11,
        addr: 12,
        period: Some(13),
        counters: vec![14],
        callchain: vec![15, 16, 17],
        raw: (1..=12).collect(),
        branches: vec![
            Branch { from: 18, to: 19, flags: 0x1_a6a1_2349 },
            Branch { from: 20, to: 21, flags: 0x5950_0016 },
        ],
        hardware_index: 22,
        branch_counters: vec![23, 24],
        user_registers: vec![25, 26],
        user_stack: (1..=21).collect(),
        weight: 27 | 28 << 32 | 29 << 48,
        data_src: 30,
        transaction: 31,
        interrupt_registers: vec![32],
        phys_addr: 33,
        cgroup: 34,
        data_page_size: 35,
        code_page_size: 36,
        aux: (1..=8).collect(),
    }
}

#[test]
fn any_set_of_sample_fields_decodes_in_both_byte_orders() {
    let mut random = StdRng::seed_from_u64(3);
    let (all, truth) = ((1 << 25) - 1, every_field());
    let sets = (0..25).map(|bit| 1 << bit).chain([all]).chain((0..200).map(|_| random.random::<u64>() & all));
    for (fields, endian) in itertools::iproduct!(sets, [Endian::Little, Endian::Big]) {
        let mut profile = Profile::new([Event::cycles().with(|it| {
            (it.sample_type, it.read_format) = (fields, read::ID);
            it.branch_sample_type = attr::branch::HW_INDEX | attr::branch::COUNTERS;
            (it.sample_regs_user, it.sample_regs_intr, it.sample_stack_user) = (1 << 7 | 1 << 40, 1 << 8, 64);
        })]);
        profile.sample(5, (6, 7)).cpu(8).fields(|it| *it = truth.clone());
        with_sample(&profile, Layout { endian, ..Layout::FILE }, |sample| {
            let tail = sample.tail().unwrap();
            macro_rules! check {
                ($($bits:expr, $decoded:expr, $expected:expr;)*) => {$(
                    assert_eq!($decoded, (fields & ($bits) != 0).then_some($expected), "{fields:#x} {endian:?}");
                )*};
            }
            check! {
                field::IP, sample.ip(), 11;
                field::TID, sample.pid().zip(sample.tid()), (6, 7);
                field::TIME, sample.time(), 5;
                field::ADDR, sample.addr(), 12;
                field::ID | field::IDENTIFIER, sample.id(), Profile::id(0);
                field::STREAM_ID, sample.stream_id(), Profile::id(0);
                field::CPU, sample.cpu(), 8;
                field::PERIOD, Some(sample.period()).filter(|&period| period != 1000), 13;
                field::CALLCHAIN, tail.callchain.iter().last(), 17;
                field::RAW, tail.raw, &truth.raw[..];
                field::BRANCH_STACK, tail.branches.map(|it| it.iter().collect()), truth.branches.clone();
                field::BRANCH_STACK, tail.branches.map(|it| (it.hardware_index, it.counters(1))), (Some(22), Some(24));
                field::REGS_USER, tail.user_registers.map(|it| [7, 8, 40].map(|n| it.get(n))), [Some(25), None, Some(26)];
                field::STACK_USER, tail.user_stack, &truth.user_stack[..];
                field::WEIGHT | field::WEIGHT_STRUCT, tail.weight, truth.weight;
                field::DATA_SRC, tail.data_src, 30;
                field::TRANSACTION, tail.transaction, 31;
                field::REGS_INTR, tail.interrupt_registers.and_then(|it| it.get(8)), 32;
                field::PHYS_ADDR, tail.phys_addr, 33;
                field::CGROUP, tail.cgroup, 34;
                field::DATA_PAGE_SIZE, tail.data_page_size, 35;
                field::CODE_PAGE_SIZE, tail.code_page_size, 36;
                field::AUX, tail.aux, &truth.aux[..];
            }
        });
    }
}

#[test]
fn every_read_format_decodes() {
    for format in 0..32 {
        let mut profile =
            Profile::new([Event::cycles().sampling(field::READ).callchains().with(|it| it.read_format = format)]);
        let totals = if format & read::GROUP == 0 { vec![70] } else { vec![70, 80, 90] };
        profile.sample(5, 1).stack([0x1234]).counters(totals.clone());
        let counter = |(index, value)| Counter { value, id: (format & read::ID != 0).then_some(Profile::id(index)) };
        with_sample(&profile, Layout::FILE, |sample| {
            assert!(sample.counters().unwrap().eq(totals.into_iter().enumerate().map(counter)), "{format:#b}");
            assert_eq!(sample.callchain().unwrap().get(1), Some(0x1234), "{format:#b}");
        });
    }
}

#[test]
fn any_trailer_decodes() {
    let bits = [field::TID, field::TIME, field::ID, field::STREAM_ID, field::CPU, field::IDENTIFIER];
    for fields in itertools::Itertools::powerset(bits.into_iter()).map(|set| set.into_iter().sum::<u64>()) {
        let has = |bits| fields & bits != 0;
        let mut profile =
            Profile::new([Event::cycles(), Event::cpu_clock()].map(|it| it.with(|attr| attr.sample_type = fields)));
        profile.comm(5, (6, 7), "name").cpu(8).event(1);
        let file = PerfFile::from_reader(&profile.to_bytes(Layout::FILE)[..], "test".as_ref()).unwrap();
        let has_id = has(field::ID | field::IDENTIFIER);
        let expected = SampleId {
            pid: has(field::TID).then_some(6),
            tid: has(field::TID).then_some(7),
            time: has(field::TIME).then_some(5),
            id: has_id.then_some(Profile::id(1)),
            cpu: has(field::CPU).then_some(8),
        };
        let decoded = file.header().event_index.trailer(&file.segments().unwrap()[0].record_at(0).unwrap());
        assert_eq!(decoded, Some((has_id.into(), expected)), "{fields:#x}");
    }
}

#[test]
fn attrs_of_any_size_and_features_are_read_in_every_layout() {
    let scratch = Scratch::new();
    for (size, layout) in [64, 72, 96, 112, 136, 144, 176, 256].into_iter().cycle().zip(Layout::all()) {
        let precise = 2 << flag::PRECISE_IP.0;
        let events = [Event::cycles(), Event::page_faults()]
            .map(|it| it.with(|attr| (attr.size, attr.flags) = (size, attr.flags | precise)));
        let mut profile = Profile::new(events);
        profile.features.clock_data = Some(ClockData { version: 1, clockid: 1, wall: 1 << 60, clock: 9 });
        profile.features.group_desc = Some(vec![Group { name: "pair".into(), leader: 0, members: 2 }]);
        let file = PerfFile::open(&profile.write_as(scratch.join(layout.name()), layout)).unwrap();
        let header = file.header();
        assert_eq!(header.flaws, [], "{layout:?}");
        assert_eq!(
            (&header.features.hostname, &header.features.clock_data),
            (&profile.features.hostname, &profile.features.clock_data)
        );
        assert_eq!(header.events.len(), 2);
        for (read, written) in header.events.iter().zip(&profile.events) {
            assert_eq!(
                (&read.name, &read.attr, read.group_leader),
                (&written.name, &written.attr, Some(0)),
                "{layout:?}"
            );
        }
    }
}

#[test]
fn a_file_cut_anywhere_is_an_error_or_has_a_flaw() {
    let mut profile = Profile::new([Event::cpu_clock().callchains()]);
    (1..6).for_each(|time| _ = profile.sample(time, 1).stack([1, 2, time]));
    for layout in Layout::all().filter(|layout| layout.container == perfql_tests::Container::File) {
        let bytes = profile.to_bytes(layout);
        for end in (0..bytes.len()).step_by(5) {
            if let Ok(file) = PerfFile::from_reader(&bytes[..end], "test".as_ref()) {
                assert!(file.segments().is_ok() && !file.header().flaws.is_empty(), "{layout:?} cut at {end}");
            }
        }
    }
}
