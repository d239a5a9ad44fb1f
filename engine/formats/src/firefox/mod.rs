//! The Firefox Profiler's processed format, as samply and perfql write it.

mod stacks;
mod tables;

use std::ops::RangeInclusive;

use serde_json::Value;
use stacks::StackReader;
use tables::{File, Meta, SampleTable, Versioned};

use crate::error::Error;
use crate::json;
use crate::model::{Format, Profile, Role, Sample, period_of, time_of, unit};

/// Before these, libraries belong to threads. After them, frames change again.
const VERSIONS: RangeInclusive<u32> = 41..=66;

pub(crate) fn read(text: &str) -> Result<Profile, Error> {
    match json::parse::<Versioned>(text)?.meta.preprocessed_profile_version {
        Some(version) if VERSIONS.contains(&version) => {}
        version => {
            let found = version.map_or("Firefox's own, unprocessed form".into(), |it| format!("version {it}"));
            return Err(Error::Unsupported(format!(
                "this Firefox profile has {found}, and perfql reads the processed versions {} to {}; give it the file that samply wrote",
                VERSIONS.start(),
                VERSIONS.end()
            )));
        }
    }
    let mut file: File = json::parse(text)?;
    let mut profile = Profile::new(Format::Firefox);
    profile.epoch = (file.meta.start_time > 0.0).then(|| time_of(file.meta.start_time * 1e6));
    let threads = std::mem::take(&mut file.threads);
    let cpu_scale = cpu_scale(&file.meta).filter(|_| threads.iter().any(|thread| has_cpu_time(&thread.samples)));
    let mut shared = file.shared.stack_table.as_ref().map(|_| StackReader::new(&file, &file.shared)).transpose()?;
    for mut thread in threads.into_iter().filter(|thread| !thread.samples.stack.is_empty()) {
        let own_tables = thread.take_tables();
        let mut own = None;
        let mut stack_of = |row: u32, profile: &mut Profile| match &mut shared {
            Some(shared) => shared.stack(row as usize, profile),
            None => match &mut own {
                Some(own) => own,
                None => own.insert(StackReader::new(&file, &own_tables)?),
            }
            .stack(row as usize, profile),
        };
        let id = profile.add_thread(id_of(&thread.pid), id_of(&thread.tid), thread.name.as_deref().unwrap_or_default());
        let (samples, weighing) = (&thread.samples, Weighing::of(&file.meta, &thread.samples, cpu_scale, &mut profile));
        let mut now = 0.0;
        for (row, stack) in samples.stack.iter().enumerate() {
            let cell = |column: &Option<Vec<f64>>| column.as_ref()?.get(row).copied();
            now = cell(&samples.time).unwrap_or(now + cell(&samples.time_deltas).unwrap_or(0.0));
            let (stack, weight) = (stack.map_or(Ok(0), |row| stack_of(row, &mut profile))?, cell(&samples.weight));
            let weight = weight.unwrap_or(1.0);
            let count = weighing.count.unwrap_or(weight as u32);
            let sample = Sample { time: time_of(now * 1e6), stack, thread: id, count, ..Sample::default() };
            profile.add_sample(Sample {
                event: weighing.event,
                period: period_of(weight * weighing.scale)?,
                ..sample
            })?;
            if let Some((event, scale)) = weighing.cpu {
                let delta = samples.cpu_delta.as_ref().and_then(|deltas| *deltas.get(row)?).unwrap_or(0.0);
                profile.add_sample(Sample { event, period: (delta * scale).round() as u64, ..sample })?;
            }
        }
    }
    let times = profile.samples.iter().map(|sample| sample.time);
    profile.span = times.clone().min().zip(times.max());
    Ok(profile)
}

fn id_of(id: &Value) -> Option<i64> {
    id.as_i64().or_else(|| id.as_str()?.split('.').next()?.parse().ok())
}

/// The nanoseconds in a unit of `threadCPUDelta`. perfql's own are estimates, which its weights make needless.
fn cpu_scale(meta: &Meta) -> Option<f64> {
    match meta.sample_units.as_ref().filter(|_| meta.perfql_event.is_none())?.cpu_delta.as_deref()? {
        "ns" => Some(1.0),
        "µs" => Some(1e3),
        _ => None,
    }
}

fn has_cpu_time(samples: &SampleTable) -> bool {
    samples.cpu_delta.iter().flatten().flatten().any(|delta| *delta > 0.0)
}

/// How a thread's rows become samples.
struct Weighing {
    event: u8,
    /// The period of a row that weighs 1.
    scale: f64,
    /// `None` if the weight is the count.
    count: Option<u32>,
    /// A second event, with the scale of `threadCPUDelta`. samply also samples threads that sleep.
    cpu: Option<(u8, f64)>,
}

impl Weighing {
    fn of(meta: &Meta, samples: &SampleTable, cpu_scale: Option<f64>, profile: &mut Profile) -> Weighing {
        let cpu = cpu_scale.map(|scale| (profile.add_event("cpu", Some(unit::NANOSECONDS), Role::Time), scale));
        let role = if cpu.is_some() { Role::Count } else { Role::Time };
        let (name, unit, role, scale, count) = match (&meta.perfql_event, samples.weight_type.as_deref()) {
            (Some(own), _) => {
                let roles = [("time", Role::Time), ("snapshot", Role::Snapshot)];
                let role = roles.iter().find(|(name, _)| *name == own.role).map_or(Role::Count, |(_, role)| *role);
                (own.name.as_str(), own.unit.as_deref(), role, own.period, Some(own.is_counted.into()))
            }
            (None, Some("tracing-ms")) => ("time", Some(unit::NANOSECONDS), role, 1e6, Some(0)),
            (None, Some("bytes")) => ("bytes", Some(unit::BYTES), Role::Count, 1.0, Some(0)),
            (None, _) => ("samples", Some(unit::SAMPLES), role, 1.0, None),
        };
        Weighing { event: profile.add_event(name, unit, role), scale, count, cpu }
    }
}
