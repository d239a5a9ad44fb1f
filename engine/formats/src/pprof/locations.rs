//! pprof's locations, functions and mappings, which are found by id.

use regex::Regex;
use rustc_hash::FxHashMap;

use super::proto;
use crate::error::Error;
use crate::model::{Addressing, Frame, Location, Object, Profile, Text};

/// The profile's strings, interned.
pub(super) struct Strings(pub Vec<Text>);

impl Strings {
    pub fn get(&self, index: i64) -> Result<Text, Error> {
        let text = usize::try_from(index).ok().and_then(|index| self.0.get(index));
        text.copied().ok_or_else(|| Error::damaged(format!("there is no string {index}, but only {}", self.0.len())))
    }
}

#[derive(Clone, Copy)]
struct Entry {
    location: u32,
    /// Whether `drop_frames` matches one of its functions.
    is_dropped: bool,
    /// The frames outside the one that is dropped, if there are any.
    outer_part: Option<u32>,
}

pub(super) struct Locations {
    by_id: FxHashMap<u64, Entry>,
    drops_frames: bool,
}

impl Locations {
    pub fn new(file: &proto::Profile, strings: &Strings, profile: &mut Profile) -> Result<Locations, Error> {
        let pattern = |index: i64| {
            let pattern = profile.text(strings.get(index)?);
            let compiled = (!pattern.is_empty()).then(|| Regex::new(&format!("^(?:{pattern})$"))).transpose();
            compiled.map_err(|_| Error::damaged("drop_frames or keep_frames is no regular expression"))
        };
        let (dropped, kept) = (pattern(file.drop_frames)?, pattern(file.keep_frames)?);
        let matches = |pattern: &Option<Regex>, name: &str| pattern.as_ref().is_some_and(|it| it.is_match(name));
        let mut functions = FxHashMap::default();
        for function in &file.functions {
            let name = strings.get(if function.name == 0 { function.system_name } else { function.name })?;
            let file = (function.file_name != 0).then(|| strings.get(function.file_name)).transpose()?;
            let bare = without_parameters(profile.text(name));
            let frame = Frame { file, start_line: line_of(function.start_line), ..Frame::of(name) };
            functions.insert(function.id, (frame, matches(&dropped, bare) && !matches(&kept, bare)));
        }
        let mappings = FxHashMap::from_iter(file.mappings.iter().map(|mapping| (mapping.id, mapping)));
        let (mut by_id, mut objects) = (FxHashMap::default(), FxHashMap::default());
        for proto::Location { id, mapping_id, address, lines } in &file.locations {
            let mapping = mappings.get(mapping_id).copied();
            let key = (mapping.map(|mapping| mapping.id), lines.is_empty());
            let object = match objects.get(&key) {
                Some(object) => *object,
                None => *objects.entry(key).or_insert(add_object(mapping, !lines.is_empty(), strings, profile)?),
            };
            let (mut frames, mut outer_start) = (Vec::new(), None);
            for line in lines {
                let missing =
                    || Error::damaged(format!("location {id} is in function {}, which is missing", line.function_id));
                let (frame, is_dropped) = functions.get(&line.function_id).ok_or_else(missing)?;
                frames.push(Frame { line: line_of(line.line), ..*frame });
                outer_start = is_dropped.then_some(frames.len()).or(outer_start);
            }
            let outer = outer_start.map(|start| &frames[start..]).filter(|outer| !outer.is_empty());
            let outer_part = outer.map(|outer| profile.add_location(Location::Named { object, frames: outer.into() }));
            let location = profile.add_location(match mapping {
                _ if !frames.is_empty() => Location::Named { object, frames: frames.into() },
                Some(it) => Location::Unnamed {
                    object,
                    offset: address.wrapping_sub(it.memory_start).wrapping_add(it.file_offset),
                },
                None => Location::Unnamed { object, offset: *address },
            });
            by_id.insert(*id, Entry { location, is_dropped: outer_start.is_some(), outer_part });
        }
        Ok(Locations { by_id, drops_frames: dropped.is_some() })
    }

    /// Fills `stack` with the locations of `ids`. The error is an id that no location has.
    pub fn resolve(&self, ids: &[u64], stack: &mut Vec<u32>) -> Result<(), u64> {
        stack.clear();
        for id in ids {
            stack.push(self.by_id.get(id).ok_or(*id)?.location);
        }
        if !self.drops_frames {
            return Ok(());
        }
        // As in pprof, a dropped frame takes its callees with it, unless only dropped frames lie outside it.
        let from_outside = ids.iter().map(|id| self.by_id[id]).enumerate().rev();
        let mut past_start = from_outside.skip_while(|(_, entry)| entry.is_dropped && entry.outer_part.is_none());
        if let Some((at, entry)) = past_start.find(|(_, entry)| entry.is_dropped) {
            stack.splice(..=at, entry.outer_part);
        }
        Ok(())
    }
}

fn line_of(number: i64) -> Option<u32> {
    u32::try_from(number).ok().filter(|line| *line > 0)
}

/// Go's `main.(*T).Run` has no parameters, and neither has C++'s `operator()`.
fn without_parameters(name: &str) -> &str {
    let is_name_end = |at: &usize| *at > 0 && !name[..*at].ends_with(['.', ':']) && !name[..*at].ends_with("operator");
    &name[..name.match_indices('(').map(|(at, _)| at).find(is_name_end).unwrap_or(name.len())]
}

fn add_object(
    mapping: Option<&proto::Mapping>,
    is_named: bool,
    strings: &Strings,
    profile: &mut Profile,
) -> Result<u32, Error> {
    let [path, build_id] = mapping.map_or([0; 2], |mapping| [mapping.file_name, mapping.build_id]);
    let (path, build_id) = (strings.get(path)?, hex::decode(profile.text(strings.get(build_id)?)).ok());
    let is_kernel = profile.text(path).starts_with("[kernel") || profile.text(path).ends_with("vmlinux");
    let addressing = if is_named { Addressing::Names } else { Addressing::FileOffsets };
    Ok(profile.add_object(Object { path, build_id: build_id.filter(|id| !id.is_empty()), is_kernel, addressing }))
}
