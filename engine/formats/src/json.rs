//! What the three JSON formats share: telling them apart, and errors with a place.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::Error;
use crate::model::Format;

/// Keys that show a broken file to be a profile, and not some other JSON.
const TELLING_KEYS: [&str; 4] = ["\"callFrame\"", "speedscope", "\"preprocessedProfileVersion\"", "\"sampled\""];

pub(crate) fn format_of(text: &str) -> Result<Format, Error> {
    let keys: FxHashMap<String, IgnoredAny> = match parse(text) {
        Err(_) if !TELLING_KEYS.iter().any(|key| text.contains(key)) => FxHashMap::default(),
        keys => keys?,
    };
    let has = |names: &[&str]| names.iter().all(|name| keys.contains_key(*name));
    let other = match () {
        () if has(&["nodes", "startTime"]) => return Ok(Format::V8),
        () if has(&["shared", "profiles"]) => return Ok(Format::Speedscope),
        () if has(&["meta", "threads"]) => return Ok(Format::Firefox),
        () if has(&["head", "startTime"]) => "a .cpuprofile of before 2017; load it in Chrome and save it again",
        () if has(&["head", "samples"]) => "a V8 heap profile; of V8's files, only a .cpuprofile is read",
        () if has(&["snapshot", "edges"]) => "a V8 heap snapshot; of V8's files, only a .cpuprofile is read",
        () if has(&["traceEvents"]) => "a trace of events, as Chrome saves; open it in Perfetto",
        () => "JSON, but not that of V8, speedscope or the Firefox Profiler",
    };
    Err(Error::NotAProfile(format!("this is {other}")))
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|error| {
        let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        Error::at(line_start + error.column(), error.to_string())
    })
}

/// The entry of a table that another refers to.
pub(crate) fn entry<'a, T>(table: &'a [T], index: usize, name: &str) -> Result<&'a T, Error> {
    table.get(index).ok_or_else(|| Error::damaged(format!("{name} has no entry {index}, but only {}", table.len())))
}
