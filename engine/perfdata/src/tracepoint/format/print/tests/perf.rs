//! Compares with `perf script`, and with the formats of the running kernel.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::tracepoint::Format;
use crate::{Endian, PerfFile, RecordKind};

const SHARED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared");

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

fn perf() -> Command {
    Command::new(run(Command::new(format!("{SHARED}/tools/install-peer")).arg("perf")).trim())
}

/// Each sample in the words of `perf script -F time,event,trace --ns`.
fn our_lines(path: &Path) -> Vec<String> {
    let file = PerfFile::open(path).unwrap();
    let header = file.header();
    let mut lines = Vec::new();
    for segment in file.segments().unwrap() {
        for record in segment.records(0..segment.len()).filter(|record| record.kind == RecordKind::SAMPLE) {
            let (event, sample) = header.event_index.sample(&record).unwrap();
            let format = header.tracing.as_ref().unwrap().format(header.events[event].attr.config).unwrap();
            let (time, text) = (sample.time().unwrap(), format.print(sample.tail().unwrap().raw.unwrap()));
            let (seconds, nanoseconds) = (time / 1_000_000_000, time % 1_000_000_000);
            lines.push(format!("{seconds}.{nanoseconds:09}: {}:{}: {text}", format.system, format.name));
        }
    }
    lines
}

fn assert_equals_perf(path: &Path, least_samples: usize) {
    // Without kernel symbols, perf too leaves code addresses in hex.
    let script =
        run(perf().args(["script", "--kallsyms=/dev/null", "--ns", "-F", "trace:time,event,trace", "-i"]).arg(path));
    let unpadded =
        |line: &str| line.split_once(':').map(|(time, rest)| format!("{}: {}", time.trim(), rest.trim_start()));
    let (mut theirs, mut ours) = (script.lines().filter_map(unpadded).collect::<Vec<_>>(), our_lines(path));
    theirs.sort();
    ours.sort();
    assert!(ours.len() >= least_samples, "{} samples", ours.len());
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(&theirs) {
        // perf computes these from a kernel variable that it takes to be 0.
        let unknown = |word| ["page=", "age="].into_iter().find(|name| str::starts_with(word, name));
        let words = theirs.split(' ').map(|word| unknown(word).map_or(word.into(), |name| format!("{name}?")));
        assert_eq!(*ours, words.collect::<Vec<String>>().join(" "));
    }
}

#[test]
#[ignore = "needs perf and ../shared"]
fn the_corpus_prints_as_in_perf_script() {
    assert_equals_perf(format!("{SHARED}/corpus/linux-tracepoints/perf.data").as_ref(), 100);
}

#[test]
#[ignore = "needs perf, root and tracefs"]
fn a_fresh_recording_prints_as_in_perf_script() {
    let folder = tempfile::tempdir().unwrap();
    // Not timer_start: perf gives it the flags D|P|I whatever they were.
    let events = "sched:*,signal:*,task:*,kmem:*,timer:hrtimer_*,filemap:*,raw_syscalls:*,irq:*,rcu:rcu_utilization";
    let work = "ls -R /etc >/dev/null; sleep 0.01";
    run(perf().current_dir(&folder).args(["record", "-N", "-o", "perf.data", "-e", events, "sh", "-c", work]));
    assert_equals_perf(&folder.path().join("perf.data"), 1000);
}

#[test]
#[ignore = "needs perf, root and tracefs"]
fn most_formats_of_this_kernel_are_understood() {
    // perf mounts tracefs where nothing else has.
    run(perf().args(["list", "tracepoint"]));
    let children = |folder: &Path| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let texts = children("/sys/kernel/tracing/events".as_ref())
        .flat_map(|system| children(&system))
        .filter_map(|event| fs::read_to_string(event.join("format")).ok());
    let formats: Vec<_> = texts.map(|text| Format::parse("", &text, Endian::NATIVE).unwrap()).collect();
    let prints = |format: &&Format| format.template().and_then(|template| template.print(format, &[0; 8192])).is_some();
    let others: Vec<_> = formats.iter().filter(|format| !prints(format)).map(|format| &format.name).collect();
    println!("{} of {} formats print as pairs: {others:?}", others.len(), formats.len());
    assert!(others.len() * 20 < formats.len());
}
