//! speedscope's JSON: shared frames, and profiles that either list stacks or open and close frames.

use std::borrow::Cow;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::error::Error;
use crate::json::{self, entry};
use crate::model::{Format, Frame, Profile, Role, Sample, period_of, time_of, unit};
use crate::stacks::ancestors;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(borrow)]
    shared: Shared<'a>,
    profiles: Vec<Part>,
    active_profile_index: Option<usize>,
}

#[derive(Deserialize)]
struct Shared<'a> {
    #[serde(borrow)]
    frames: Vec<SharedFrame<'a>>,
}

#[derive(Deserialize)]
struct SharedFrame<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    file: Option<Cow<'a, str>>,
    line: Option<i64>,
}

/// One of the file's profiles, which is mostly a thread.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    #[serde(default)]
    name: String,
    unit: String,
    end_value: Option<f64>,
    /// Outermost first.
    #[serde(default)]
    samples: Vec<Box<[u32]>>,
    #[serde(default)]
    weights: Vec<f64>,
    #[serde(default)]
    events: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    #[serde(rename = "type")]
    kind: ChangeKind,
    at: f64,
    frame: u32,
}

#[derive(Deserialize, PartialEq)]
enum ChangeKind {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

pub(crate) fn read(text: &str) -> Result<Profile, Error> {
    let file: File = json::parse(text)?;
    let mut profile = Profile::new(Format::Speedscope);
    let locations = Vec::from_iter(file.shared.frames.iter().map(|frame| {
        let (path, line) = (frame.file.as_deref().unwrap_or_default(), frame.line.and_then(|it| it.try_into().ok()));
        let named = Frame::of(profile.add_text(&frame.name));
        let frame = Frame { file: profile.add_some_text(path), line: line.filter(|line| *line > 0), ..named };
        let object = profile.add_named_object(path, false);
        profile.add_frame(object, frame)
    }));
    let bare = file.profiles.iter().filter(|part| part.unit == "none");
    let mut numbers = bare.flat_map(|part| part.weights.iter().copied().chain(part.events.iter().map(|it| it.at)));
    let has_fractions = numbers.any(|number| number.fract() != 0.0);
    for (index, part) in file.profiles.into_iter().enumerate() {
        let time = |scale: f64| ("time", Some(unit::NANOSECONDS), Role::Time, scale);
        let (name, unit, role, scale) = match part.unit.as_str() {
            "nanoseconds" => time(1.0),
            "microseconds" => time(1e3),
            "milliseconds" => time(1e6),
            "seconds" => time(1e9),
            "bytes" => ("bytes", Some(unit::BYTES), Role::Count, 1.0),
            "none" if has_fractions => ("weight", Some(unit::MILLIONTHS), Role::Count, 1e6),
            "none" => ("weight", None, Role::Count, 1.0),
            other => return Err(Error::damaged(format!("profile {index} has the unknown unit '{other}'"))),
        };
        let (event, thread) = (profile.add_event(name, unit, role), thread_of(&part.name, &mut profile));
        if Some(index) == file.active_profile_index {
            profile.default_event = event.into();
        }
        let common = Sample { event, thread, ..Sample::default() };
        let mut reader = PartReader { profile: &mut profile, locations: &locations, common, scale, index };
        reader.add_samples(&part)?;
        reader.add_changes(&part, role == Role::Time)?;
    }
    Ok(profile)
}

/// py-spy names a profile like `Process 7 Thread 8 "worker"`.
fn thread_of(name: &str, profile: &mut Profile) -> u32 {
    let id_after = |word: &str| name.split(' ').skip_while(|it| *it != word).nth(1)?.parse().ok();
    let (pid, tid) = (id_after("Process"), id_after("Thread"));
    let quoted = name.split_once('"').and_then(|(_, rest)| rest.strip_suffix('"')).filter(|_| tid.is_some());
    profile.add_thread(pid, tid, quoted.unwrap_or(name))
}

struct PartReader<'a> {
    profile: &'a mut Profile,
    /// By shared frame.
    locations: &'a [u32],
    common: Sample,
    scale: f64,
    index: usize,
}

impl PartReader<'_> {
    fn add_samples(&mut self, part: &Part) -> Result<(), Error> {
        let (index, [stacks, weights]) = (self.index, [part.samples.len(), part.weights.len()]);
        if stacks != weights {
            return Err(Error::damaged(format!("profile {index} has {stacks} samples, but {weights} weights")));
        }
        // Rows of one weight are single samples. Others may be totals.
        let count = u32::from(part.weights.iter().all_equal());
        let mut known = FxHashMap::default();
        for (frames, weight) in part.samples.iter().zip(&part.weights) {
            let stack = match known.get(frames) {
                Some(stack) => *stack,
                None => {
                    let locations = frames.iter().rev().map(|frame| self.location(*frame));
                    let locations: Vec<u32> = locations.try_collect()?;
                    *known.entry(frames).or_insert(self.profile.stacks.add(&locations, false)?)
                }
            };
            self.profile.add_sample(Sample { stack, count, period: period_of(weight * self.scale)?, ..self.common })?;
        }
        Ok(())
    }

    fn location(&self, frame: u32) -> Result<u32, Error> {
        entry(self.locations, frame as usize, "shared.frames").copied()
    }

    /// Each gap between two events is a row. Frames that are never closed end with the profile.
    fn add_changes(&mut self, part: &Part, is_time: bool) -> Result<(), Error> {
        let (mut nodes, mut children, mut open) = (Vec::<Node>::new(), FxHashMap::default(), None::<usize>);
        for (number, change) in part.events.iter().enumerate() {
            let damaged = |what: &str| Error::damaged(format!("event {number} of profile {} {what}", self.index));
            open = match change.kind {
                ChangeKind::Open => Some(*children.entry((open, change.frame)).or_insert_with(|| {
                    nodes.push(Node { parent: open, frame: change.frame, stack: None });
                    nodes.len() - 1
                })),
                ChangeKind::Close => match open.filter(|node| nodes[*node].frame == change.frame) {
                    Some(node) => nodes[node].parent,
                    None => return Err(damaged("closes another frame than the one that is open")),
                },
            };
            let last = part.end_value.unwrap_or(change.at).max(change.at);
            let end = part.events.get(number + 1).map_or(last, |next| next.at);
            if end < change.at {
                return Err(damaged("is later than the next"));
            }
            let Some(node) = open.filter(|_| end > change.at) else { continue };
            if nodes[node].stack.is_none() {
                let path = ancestors(node, |node| nodes[node].parent).map(|node| self.location(nodes[node].frame));
                let locations: Vec<u32> = path.try_collect()?;
                nodes[node].stack = Some(self.profile.stacks.add(&locations, false)?);
            }
            let time = if is_time { time_of(change.at * self.scale) } else { 0 };
            let (period, stack) = (period_of((end - change.at) * self.scale)?, nodes[node].stack.unwrap_or(0));
            self.profile.add_sample(Sample { time, period, stack, ..self.common })?;
        }
        Ok(())
    }
}

struct Node {
    parent: Option<usize>,
    frame: u32,
    stack: Option<u32>,
}
