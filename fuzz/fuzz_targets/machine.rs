//! What describes a machine, as the first byte chooses: header features, CPU lists, sysfs files and events.

#![no_main]

use std::fs;
use std::hint::black_box;

use perfql_host::event::{self, syntax};
use perfql_host::pmu::{Format, name};
use perfql_host::{PmuTree, Scan, Sysfs};
use perfql_perfdata::features::Feature;
use perfql_perfdata::tracepoint::TracingData;
use perfql_perfdata::{CpuList, Endian, Features, Reader};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&parser, rest)) = bytes.split_first() else { return };
    let text = || String::from_utf8_lossy(rest);
    match parser {
        0..64 => feature(Feature(parser.into()), rest, Endian::Little),
        64..128 => feature(Feature(u32::from(parser) - 64), rest, Endian::Big),
        128 => cpu_list(&text()),
        129 => pmu_format(&text()),
        130 => event_syntax(&text()),
        131 => sysfs(rest).unwrap(),
        _ => {}
    }
});

fn feature(feature: Feature, section: &[u8], endian: Endian) {
    if feature == Feature::TRACING_DATA {
        black_box(TracingData::parse(section));
    }
    let mut features = Features::default();
    // Some layouts depend on the number of CPUs, which an earlier section gives.
    features.read_section(Feature::NRCPUS, Reader::new(&[2, 0, 0, 0, 2, 0, 0, 0], Endian::Little)).unwrap();
    let _fault = features.read_section(feature, Reader::new(section, endian));
    black_box((features.values(feature), features.sections(endian)));
}

fn cpu_list(text: &str) {
    if let Ok(list) = text.parse::<CpuList>() {
        assert!(list.iter().take(64).all(|cpu| list.contains(cpu)));
        assert_eq!(list.to_string().parse(), Ok(list));
    }
}

fn pmu_format(text: &str) {
    black_box(name::sort_key(text));
    if let Ok(format) = text.parse::<Format>() {
        assert_eq!(format.scatter(format.max_value()), Some(format.mask()));
    }
}

fn event_syntax(list: &str) {
    for text in syntax::split_list(list) {
        match syntax::parse_event(text) {
            Ok(spec) => spec.terms.iter().flatten().for_each(|term| drop(black_box(term.number()))),
            Err(problem) => drop(black_box(problem.to_string())),
        }
    }
}

/// The first line is a list of events, and each later one fills a file of a made-up sysfs.
fn sysfs(bytes: &[u8]) -> std::io::Result<()> {
    const FILES: [&str; 9] = [
        "bus/event_source/devices/cpu/type",
        "bus/event_source/devices/cpu/format/event",
        "bus/event_source/devices/cpu/events/work",
        "bus/event_source/devices/cpu/events/work.scale",
        "bus/event_source/devices/uncore_imc_1/type",
        "bus/event_source/devices/uncore_imc_1/cpumask",
        "bus/event_source/devices/cpu_atom/type",
        "bus/event_source/devices/cpu_atom/cpus",
        "kernel/tracing/events/sched/sched_switch/id",
    ];
    let root = tempfile::tempdir()?;
    // Without this folder, the real tracefs would be mounted in its place.
    fs::create_dir_all(root.path().join("kernel/tracing/events"))?;
    let mut lines = bytes.split(|&byte| byte == b'\n');
    let list = String::from_utf8_lossy(lines.next().unwrap_or_default());
    for (file, content) in FILES.iter().zip(lines) {
        let path = root.path().join(file);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, content)?;
    }
    let Ok(tree) = PmuTree::open(&Sysfs::at(root.path())) else { return Ok(()) };
    for pmu in tree.scan(&Scan::Full) {
        black_box((pmu.cpus(), pmu.format("event"), pmu.event_scale("work")));
    }
    drop(black_box(event::encode(&tree, &list).map_err(|error| error.to_string())));
    Ok(())
}
