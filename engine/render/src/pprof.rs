//! pprof's gzipped protocol buffer, as far as named frames need it.

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::folded::Folded;
use crate::printable::printable;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<PprofFunction>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_ids: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    /// Tells a reader not to look for binaries.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
}

#[derive(Message)]
struct PprofFunction {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
}

pub(super) fn write(folded: &Folded, out: &mut Vec<u8>) -> Result<()> {
    // String 0 is empty by rule, so frame `i` has the string, function and location `i + 1`.
    let mut strings = vec![String::new()];
    let mut add = |text: &str| {
        strings.push(printable(text).into());
        strings.len() as i64 - 1
    };
    let functions: Vec<PprofFunction> =
        (1..).zip(&folded.frames).map(|(id, name)| PprofFunction { id, name: add(name) }).collect();
    let scales = Vec::from_iter((0..folded.weight_names.len()).map(|weight| folded.scale(weight..weight + 1)));
    let sample_types = folded.weight_names.iter().zip(&scales).map(|(name, &scale)| match name.strip_suffix("_ns") {
        _ if scale != 1.0 => ValueType { name: add(name), unit: add("millionths") },
        Some(name) => ValueType { name: add(name), unit: add("nanoseconds") },
        None => ValueType { name: add(name), unit: add("count") },
    });
    let samples = folded.stacks().into_iter().map(|stack| Sample {
        location_ids: folded.tree.path(stack).map(|frame| u64::from(frame) + 1).collect(),
        values: folded
            .weights
            .iter()
            .zip(&scales)
            .map(|(own, scale)| (own[stack as usize] * scale).round() as i64)
            .collect(),
    });
    let location = |&PprofFunction { id, .. }| Location { id, mapping_id: 1, lines: vec![Line { function_id: id }] };
    let profile = Profile {
        sample_types: sample_types.collect(),
        samples: samples.collect(),
        mappings: vec![Mapping { id: 1, has_functions: true }],
        locations: functions.iter().map(location).collect(),
        functions,
        strings,
    };
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&profile.encode_to_vec())?;
    Ok(gzip.try_finish()?)
}
