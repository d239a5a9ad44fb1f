//! Decodes a profile's tables, and then its samples.

use itertools::Itertools;
use prost::Message;

use super::fields::{self, SAMPLE, TIME_NANOS};
use super::locations::{Locations, Strings};
use super::proto;
use super::values::add_events;
use crate::error::Error;
use crate::model::{Format, MOST_ENTRIES, MOST_EVENTS, Profile, Sample, Text};

/// A decoded entry takes up to 30 times its bytes.
const LARGEST_ENTRY: usize = 16 << 20;

pub(crate) fn read(bytes: &[u8]) -> Result<Profile, Error> {
    let mut file = tables(bytes)?;
    let mut profile = Profile::new(Format::Pprof);
    let texts = std::mem::take(&mut file.strings).into_iter();
    let strings = Strings(texts.map(|text| profile.add_text(&String::from_utf8_lossy(&text))).collect());
    if !profile.texts.first().is_some_and(|first| first.is_empty()) {
        return Err(Error::at(bytes.len(), "its table of strings is missing"));
    }
    let text = |index: i64| strings.get(index).map(|text| profile.text(text).to_owned());
    let types: Vec<_> = file.sample_types.iter().map(|it| Ok((text(it.name)?, text(it.unit)?))).try_collect()?;
    let (types, default) =
        (types.iter().map(|(name, unit)| (&**name, &**unit)).collect_vec(), text(file.default_sample_type)?);
    if types.len() > MOST_EVENTS {
        return Err(Error::too_many(MOST_EVENTS, "types of values"));
    }
    let events = add_events(&types, &default, file.duration_nanos > 0, &mut profile);
    profile.epoch = (file.time_nanos > 0).then_some(file.time_nanos as u64);
    profile.span = (file.duration_nanos > 0).then(|| (1, 1 + file.duration_nanos as u64));
    let locations = Locations::new(&file, &strings, &mut profile)?;
    drop(file);

    let (mut sample, mut stack) = (proto::Sample::default(), Vec::new());
    for field in fields::fields(bytes).flatten().filter(|field| field.number == SAMPLE) {
        let damaged = |what: String| Error::at(field.offset, what);
        sample.clear();
        sample.merge(field.content).map_err(|cause| damaged(cause.to_string()))?;
        if sample.values.len() != types.len() {
            return Err(damaged(format!("a sample has {} values for {} types", sample.values.len(), types.len())));
        }
        locations
            .resolve(&sample.location_ids, &mut stack)
            .map_err(|id| damaged(format!("there is no location {id}")))?;
        let common =
            Sample { stack: profile.stacks.add(&stack, false)?, ..labelled(&sample.labels, &strings, &mut profile)? };
        for values in &events {
            let period = u64::try_from(sample.values[values.period]).map_err(|_| Error::negative_weight())?;
            let count = values.count.and_then(|at| sample.values[at].try_into().ok()).unwrap_or(0);
            profile.add_sample(Sample {
                event: values.event,
                period: period.saturating_mul(values.scale),
                count,
                ..common
            })?;
        }
    }
    Ok(profile)
}

/// Everything but the samples.
fn tables(bytes: &[u8]) -> Result<proto::Profile, Error> {
    let (mut file, mut entries) = (proto::Profile::default(), 0);
    for field in fields::fields(bytes) {
        let field = field?;
        if field.number == TIME_NANOS && file.time_nanos != 0 {
            return Err(Error::Unsupported(format!(
                "a second profile begins before byte {}, as after `cat`; give perfql the files themselves",
                field.offset
            )));
        }
        if field.content.len() > LARGEST_ENTRY {
            return Err(Error::too_many(LARGEST_ENTRY, "bytes in one entry"));
        }
        if field.number != SAMPLE {
            file.merge(field.whole).map_err(|cause| Error::at(field.offset, cause.to_string()))?;
            entries += 1;
        }
        if entries > MOST_ENTRIES {
            return Err(Error::too_many(MOST_ENTRIES, "locations, functions and strings"));
        }
    }
    Ok(file)
}

/// The tags of a sample, and the thread and time that some profilers give as labels.
fn labelled(labels: &[proto::Label], strings: &Strings, profile: &mut Profile) -> Result<Sample, Error> {
    if labels.is_empty() {
        return Ok(Sample::default());
    }
    let (mut tags, mut time, mut ids, mut name) = (Vec::new(), 0, [None; 2], None::<Text>);
    for label in labels {
        let key = strings.get(label.key)?;
        if profile.text(key) == "end_timestamp_ns" {
            time = (label.number as u64).saturating_sub(profile.epoch.unwrap_or(0)).clamp(1, i64::MAX as u64);
            continue;
        }
        let value =
            if label.text == 0 { profile.add_text(&label.number.to_string()) } else { strings.get(label.text)? };
        match profile.text(key) {
            "pid" => ids[0] = profile.text(value).parse().ok(),
            "tid" | "thread id" | "thread_id" => ids[1] = profile.text(value).parse().ok(),
            "comm" | "thread name" | "thread_name" | "thread" => name = Some(value),
            _ => {}
        }
        tags.push((key, value));
    }
    let name = name.map(|name| profile.text(name).to_owned()).unwrap_or_default();
    let thread = profile.add_thread(ids[0], ids[1], &name);
    Ok(Sample { time, thread, tags: profile.add_tags(&mut tags), ..Sample::default() })
}
