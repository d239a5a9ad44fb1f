//! Writes a profile of another format as perf.data's records. [`ConvertedFrom`] says how.

use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use itertools::Itertools;
use perfql_formats::{Profile, Role, Sample, Thread, WarningKind};
use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::body::Comm;
use perfql_perfdata::features::{
    ClockData, ConversionWarning, ConvertedEvent, ConvertedFrom, ConvertedObject, EventDescs, SampleTime, Tag, Unpadded,
};
use perfql_perfdata::{
    Attr, Encoder, Endian, Error, Event, Features, FileWriter, PerfFile, RecordKind, SampleId, context, misc,
};
use rustc_hash::FxHashMap;

use super::code::Code;
use crate::index::EventRole;

/// No PMU has this type.
const EVENT_TYPE: u32 = u32::MAX;
const FLUSHED_BYTES: usize = 256 << 10;
/// Records take up to ten times the bytes that they were made from. Past this and the file's own size, they go to a
/// temporary file.
const KEPT_IN_MEMORY: usize = 4 << 20;

/// `size` is that of the file, unpacked.
pub(super) fn convert(profile: Profile, first_id: u64, size: usize, path: &Path) -> Result<PerfFile, Error> {
    let has = |test: fn(&Sample) -> bool, bit| if profile.samples.iter().any(test) { bit } else { 0 };
    let always = field::IDENTIFIER | field::IP | field::STREAM_ID | field::PERIOD | field::CALLCHAIN;
    let attr = Attr {
        kind: EVENT_TYPE,
        size: 128,
        sample_type: always | has(|it| it.time > 0, field::TIME) | has(|it| it.thread > 0, field::TID),
        flags: flag::SAMPLE_ID_ALL,
        sample_max_stack: u16::MAX,
        ..Attr::default()
    };
    let order = (0..profile.events.len()).sorted_by_key(|event| *event != profile.default_event).collect_vec();
    let mut ids = vec![0; order.len()];
    (first_id..).zip(&order).for_each(|(id, &event)| ids[event] = id);
    let events = Vec::from_iter(order.iter().map(|&event| Event {
        attr: attr.clone(),
        ids: vec![ids[event]],
        name: profile.events[event].name.clone(),
        ..Event::default()
    }));
    let Code { objects, addresses, names } = Code::of(&profile);
    let times = profile.samples.first().zip(profile.samples.last()).filter(|(first, _)| first.time > 0);
    let features = Features {
        event_desc: Some(EventDescs::of(&events)),
        sample_time: times.map(|(first, last)| SampleTime { first: first.time, last: last.time }),
        clock_data: profile.epoch.map(|wall| ClockData { version: 1, clockid: 0, wall, clock: 0 }),
        kept_names: Some(names),
        converted_from: Some(description(&profile, &order, objects)),
        ..Features::default()
    };
    PerfFile::written(path, KEPT_IN_MEMORY + size, move |out| {
        let mut file = FileWriter::new(BufWriter::new(out), Endian::NATIVE, &events)?;
        Records { profile: &profile, addresses, attr, ids, out: Encoder::new(Endian::NATIVE) }.write(&mut file)?;
        drop(profile);
        file.finish(&features).map(drop)
    })
}

fn description(profile: &Profile, order: &[usize], objects: Vec<ConvertedObject>) -> ConvertedFrom {
    let events = order.iter().map(|&event| &profile.events[event]).map(|event| {
        let role = match event.role {
            Role::Time => EventRole::Time,
            Role::Count => EventRole::Count,
            Role::Snapshot => EventRole::Snapshot,
        };
        ConvertedEvent { unit: event.unit.clone().unwrap_or_default(), role: role.name().into() }
    });
    let (mut tag_texts, mut numbers) = (Vec::new(), FxHashMap::default());
    let mut number = |text| {
        *numbers.entry(text).or_insert_with(|| {
            tag_texts.push(Unpadded(profile.text(text).into()));
            tag_texts.len() as u32 - 1
        })
    };
    let tags = profile.tags.iter().map(|tags| {
        let by_key = tags.iter().sorted_by_key(|(key, _)| profile.text(*key));
        by_key.map(|(key, value)| Tag { key: number(*key), value: number(*value) }).collect()
    });
    let warnings = profile.warnings.iter().map(|warning| {
        let kind = match warning.kind {
            WarningKind::Damaged => "damaged",
            WarningKind::SkippedLines => "skipped_lines",
            WarningKind::BrokenStacks => "broken_stacks",
            WarningKind::Ambiguous => "ambiguous_weights",
        };
        ConversionWarning { kind: kind.into(), count: warning.count, message: warning.message.clone() }
    });
    ConvertedFrom {
        version: 1,
        format: profile.format.name().into(),
        events: events.collect(),
        objects,
        tags: tags.collect(),
        tag_texts,
        span: profile.span.iter().map(|&(first, last)| SampleTime { first, last }).collect(),
        extent: profile.is_whole_run.map_or(0, |is_whole| if is_whole { 1 } else { 2 }),
        warnings: warnings.collect(),
    }
}

struct Records<'a> {
    profile: &'a Profile,
    addresses: Vec<(u64, bool)>,
    attr: Attr,
    /// By event of `profile`.
    ids: Vec<u64>,
    out: Encoder,
}

impl Records<'_> {
    fn write(mut self, file: &mut FileWriter<impl Write + Seek>) -> io::Result<()> {
        let (profile, mut chain) = (self.profile, Vec::new());
        let mut uses = vec![0u8; profile.stacks.count()];
        profile.samples.iter().for_each(|it| uses[it.stack as usize] = uses[it.stack as usize].saturating_add(1));
        let (mut is_written, mut names) = (vec![false; uses.len()], FxHashMap::default());
        for sample in &profile.samples {
            let (thread, stack) = (profile.threads[sample.thread as usize], sample.stack as usize);
            let task = task_of(thread, sample.thread);
            if let Some(name) = thread.name.filter(|name| names.insert(task.1, *name) != Some(*name)) {
                let name = profile.text(name).as_bytes();
                self.side_band(RecordKind::COMM, task, sample.time, |body| {
                    Comm { pid: task.0, tid: task.1, name }.write(body)
                });
            }
            // A stack that several samples have is written once.
            let is_shared = uses[stack] > 1 && profile.stacks.get(sample.stack).len() > 2;
            if !is_shared || !is_written[stack] {
                self.fill_chain(sample.stack, &mut chain);
            }
            if is_shared && !std::mem::replace(&mut is_written[stack], true) {
                self.side_band(RecordKind::CALLCHAIN_DEFERRED, (-1, -1), 0, |body| {
                    body.u64(stack as u64).u64(chain.len() as u64).words(&chain);
                });
            }
            let reference = [context::USER_DEFERRED, stack as u64];
            self.sample(sample, task, if is_shared { &reference } else { &chain });
            if self.out.as_bytes().len() > FLUSHED_BYTES {
                file.write_records(self.out.as_bytes())?;
                self.out.clear();
            }
        }
        file.write_records(self.out.as_bytes())
    }

    fn fill_chain(&self, stack: u32, chain: &mut Vec<u64>) {
        chain.clear();
        let mut is_in_kernel = false;
        for (address, is_kernel) in
            self.profile.stacks.get(stack).iter().map(|location| self.addresses[*location as usize])
        {
            if std::mem::replace(&mut is_in_kernel, is_kernel) != is_kernel {
                chain.push(if is_kernel { context::KERNEL } else { context::USER });
            }
            chain.push(address);
        }
        chain.extend(self.profile.stacks.is_cut(stack).then_some(context::CUT_SHORT).into_iter().flatten());
    }

    fn side_band(&mut self, kind: RecordKind, (pid, tid): (i32, i32), time: u64, write: impl FnOnce(&mut Encoder)) {
        self.out.record(kind, 0, |body| {
            write(body);
            SampleId { pid: Some(pid), tid: Some(tid), time: Some(time), ..SampleId::default() }
                .write(&self.attr, body);
        });
    }

    fn sample(&mut self, sample: &Sample, (pid, tid): (i32, i32), chain: &[u64]) {
        let innermost = self.profile.stacks.get(sample.stack).first();
        let (ip, is_kernel) = innermost.map_or((0, false), |location| self.addresses[*location as usize]);
        self.out.record(RecordKind::SAMPLE, if is_kernel { misc::KERNEL } else { misc::USER }, |body| {
            body.u64(self.ids[usize::from(sample.event)]).u64(ip);
            if self.attr.samples(field::TID) {
                body.i32(pid).i32(tid);
            }
            if self.attr.samples(field::TIME) {
                body.u64(sample.time);
            }
            let count_and_tags = u64::from(sample.count) << 32 | u64::from(sample.tags);
            body.words(&[count_and_tags, sample.period, chain.len() as u64]).words(chain);
        });
    }
}

/// A thread that has only a name gets an id below -1, which no table shows.
fn task_of(thread: Thread, index: u32) -> (i32, i32) {
    let made_up = if index == 0 { -1 } else { -1 - index as i32 };
    (thread.pid.unwrap_or(-1), thread.tid.unwrap_or(made_up))
}
