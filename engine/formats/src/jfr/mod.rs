//! Java Flight Recorder files, from the JDK and async-profiler. The file's own metadata says how each event is laid out.

mod chunk;
mod cursor;
mod events;
mod metadata;
mod names;
mod stacks;

use chunk::Chunk;
use events::{BUFFER_ALLOCATIONS, Recorder, SAMPLED_ALLOCATIONS, is_sample};
use metadata::Field;
use stacks::Resolved;

use crate::error::Error;
use crate::model::{Format, Profile, Role, Sample, WarningKind, unit};

/// A recording that begins within this time of the JVM's start was asked for on its command line.
const START_UP_MILLISECONDS: i64 = 5000;

/// The fields that are read of every sample.
const COMMON_FIELDS: [&str; 5] = ["startTime", "duration", "stackTrace", "sampledThread", "eventThread"];

pub(crate) fn read(bytes: &[u8]) -> Result<Profile, Error> {
    let (mut profile, mut recorder, mut at) = (Profile::new(Format::Jfr), Recorder::default(), 0);
    while at < bytes.len() {
        let before = profile.samples.len();
        let chunk = Chunk::read(&bytes[at..]).map_err(|(offset, what)| Error::at(offset, what));
        match chunk.and_then(|chunk| add_chunk(&chunk, &mut recorder, &mut profile).map(|()| chunk.bytes.len())) {
            Ok(size) => at += size,
            Err(Error::Damaged { offset, what }) if at > 0 => {
                profile.samples.truncate(before);
                let (offset, left) = (at.saturating_add(offset.unwrap_or(0)), bytes.len() - at);
                let message = format!(
                    "it is damaged at byte {offset}, where {what}: its last {left} bytes are left out; copy the file again if it was cut short"
                );
                profile.warn(WarningKind::Damaged, 1, message);
                break;
            }
            Err(error) => return Err(error),
        }
    }
    let delay =
        recorder.jvm_start.zip(profile.epoch).map(|(jvm, epoch)| ((epoch / 1_000_000) as i64).saturating_sub(jvm));
    profile.is_whole_run = match delay {
        Some(delay) if delay > START_UP_MILLISECONDS => Some(false),
        _ => recorder.has_shutdown.then_some(true),
    };
    choose_events(&mut profile);
    warn_of_cut_stacks(&mut profile);
    Ok(profile)
}

fn add_chunk(chunk: &Chunk, recorder: &mut Recorder, profile: &mut Profile) -> Result<(), Error> {
    recorder.note(chunk);
    let start = chunk.start as i64 - *profile.epoch.get_or_insert(chunk.start) as i64;
    let end = start.saturating_add(chunk.duration as i64).max(1) as u64;
    profile.span = Some((1, profile.span.map_or(end, |(_, last)| last.max(end))));
    let slots = Vec::from_iter(chunk.metadata.classes.iter().map(|class| {
        let slot = |field: &Field| COMMON_FIELDS.iter().position(|name| *name == field.name && !field.is_array);
        is_sample(&class.name).then(|| Vec::from_iter(class.fields.iter().map(slot)))
    }));
    let (mut resolved, first_allocations) = (Resolved::default(), recorder.first_allocations(chunk));
    for (offset, event) in chunk.events() {
        let Some(slots) = &slots[event.class] else { continue };
        if first_allocations.contains(&offset) {
            continue;
        }
        let Some((weight, [began, duration, stack, sampled_thread, thread])) =
            recorder.weigh(chunk, event).zip(event.integers(slots))
        else {
            return Err(Error::at(offset, "an event lacks some of its fields"));
        };
        let thread = sampled_thread.map(|key| ("sampledThread", key)).or(thread.map(|key| ("eventThread", key)));
        // A wait counts when it ends, since it may have begun before the recording.
        let ticks = began.unwrap_or(0).wrapping_add(duration.unwrap_or(0));
        let sample = Sample {
            time: start.saturating_add(chunk.time_of(ticks)).max(1) as u64,
            period: weight.period.max(0) as u64,
            count: weight.count.try_into().unwrap_or(0),
            stack: stack.map_or(Ok(0), |key| resolved.stack(event, key, profile))?,
            thread: thread.map_or(0, |keyed| resolved.thread(event, keyed, recorder.pid, profile)),
            tags: weight.class_field.map_or(0, |field| resolved.tags(event, field, profile)),
            event: profile.add_event(weight.event.0, Some(weight.event.1), weight.event.2),
        };
        profile.add_sample(sample)?;
    }
    if chunk.is_exhausted() { Err(Error::at(0, "its values refer to one another without end")) } else { Ok(()) }
}

fn choose_events(profile: &mut Profile) {
    if profile.events.is_empty() {
        profile.add_event("cpu-samples", Some(unit::SAMPLES), Role::Time);
    }
    let position = |profile: &Profile, name: &str| profile.events.iter().position(|event| event.name == name);
    if let (None, Some(buffers)) = (position(profile, SAMPLED_ALLOCATIONS), position(profile, BUFFER_ALLOCATIONS)) {
        profile.events[buffers].name = SAMPLED_ALLOCATIONS.into();
    }
    // Only one event may say where time went.
    if let (Some(_), Some(samples)) = (position(profile, "cpu"), position(profile, "cpu-samples")) {
        profile.events[samples].role = Role::Count;
    }
    let preferred = ["cpu", "cpu-samples", "wall", "wall-samples", "event-samples", SAMPLED_ALLOCATIONS, "lock"];
    profile.default_event = preferred.iter().find_map(|name| position(profile, name)).unwrap_or(0);
}

fn warn_of_cut_stacks(profile: &mut Profile) {
    let (cut, all) =
        (profile.samples.iter().filter(|it| profile.stacks.is_cut(it.stack)).count(), profile.samples.len());
    if 10 * cut > all {
        let message = format!(
            "{cut} of {all} stacks are incomplete, so callers' totals are too low; record with -XX:FlightRecorderOptions:stackdepth=1024"
        );
        profile.warn(WarningKind::BrokenStacks, cut as u64, message);
    }
}
