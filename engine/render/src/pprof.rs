//! Any query's stacks as a pprof profile. They have only names.

use anyhow::Result;
use perfql_formats::pprof::proto::{Function, Line, Location, Mapping, Profile, Sample, ValueType};

use super::folded::{Folded, split_unit};
use crate::printable::printable;

pub(super) fn write(folded: &Folded, out: &mut Vec<u8>) -> Result<()> {
    // String 0 is empty by rule, so frame `i` has the string, function and location `i + 1`.
    let mut strings = vec![Vec::new()];
    let mut add = |text: &str| {
        strings.push(printable(text).as_bytes().to_vec());
        strings.len() as i64 - 1
    };
    let function = |(id, name): (u64, &String)| Function { id, name: add(name), ..Function::default() };
    let functions = Vec::from_iter((1..).zip(&folded.frames).map(function));
    let scales = Vec::from_iter((0..folded.weight_names.len()).map(|weight| folded.scale(weight..weight + 1)));
    let sample_types = folded.weight_names.iter().zip(&scales).map(|(whole, &scale)| {
        let (name, unit) = match split_unit(whole) {
            _ if scale != 1.0 => (whole.as_str(), "millionths"),
            (name, Some("ns")) => (name, "nanoseconds"),
            (name, unit) => (name, unit.unwrap_or("count")),
        };
        ValueType { name: add(name), unit: add(unit) }
    });
    let samples = folded.stacks().into_iter().map(|stack| Sample {
        location_ids: folded.tree.path(stack).map(|frame| u64::from(frame) + 1).collect(),
        values: (folded.weights.iter().zip(&scales))
            .map(|(own, scale)| (own[stack as usize] * scale).round() as i64)
            .collect(),
        labels: Vec::new(),
    });
    let location = |&Function { id, .. }| Location {
        id,
        mapping_id: 1,
        address: 0,
        lines: vec![Line { function_id: id, line: 0 }],
    };
    let profile = Profile {
        sample_types: sample_types.collect(),
        samples: samples.collect(),
        mappings: vec![Mapping { id: 1, has_functions: true, ..Mapping::default() }],
        locations: functions.iter().map(location).collect(),
        functions,
        strings,
        ..Profile::default()
    };
    Ok(profile.write(out)?)
}
