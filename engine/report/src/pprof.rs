//! A flame graph's stacks as a pprof profile, with files, lines, inlined frames and tags.

use std::io::Write;

use anyhow::Result;
use datafusion::arrow::array::{AsArray, RecordBatch};
use perfql_formats::pprof::{proto, value_type_of};
use perfql_render::printable;
use rustc_hash::FxHashMap;

use crate::inquiry::Inquiry;
use crate::sql::query;
use crate::stacks::read_stacks;
use crate::values::{Floats, Integers, Numbering, Row, Texts, number, number_of, rows_of};

/// What a pprof export is made from.
pub(crate) struct Weights {
    /// A query whose rows have `stack_id`, `weight`, a `base_N` for each of `keys`, and perhaps `samples`, `leaf` and tags.
    pub sql: String,
    pub keys: Vec<String>,
    pub name: String,
    pub unit: Option<String>,
    pub inlined: bool,
    pub own_frames: bool,
    pub hide_unresolved: bool,
}

#[derive(Default)]
struct Tables {
    strings: Numbering<String>,
    /// Each is its object's path and build id.
    mappings: Numbering<[i64; 2]>,
    /// Each is a name, a file and a start line.
    functions: Numbering<[i64; 3]>,
    /// Each is a mapping's id, an address and lines.
    locations: Numbering<(u64, u64, Vec<proto::Line>)>,
}

/// A row of `locations`.
#[derive(Clone, Copy)]
struct Frame {
    mapping_id: u64,
    /// `None` if it has no name.
    line: Option<proto::Line>,
    address: u64,
    is_inlined: bool,
}

impl Tables {
    fn string(&mut self, text: &str) -> i64 {
        number_of(&mut self.strings, &*printable(text)).into()
    }

    fn line(&mut self, name: &str, file: &str, line: i64, start_line: i64) -> proto::Line {
        let function = [self.string(name), self.string(file), start_line];
        proto::Line { function_id: u64::from(number(&mut self.functions, function)) + 1, line }
    }

    fn frame(&mut self, row: Row) -> Frame {
        let text = |column| row.text(column).unwrap_or_default();
        let mapping = [self.string(text("dso_path")), self.string(text("build_id"))];
        let file = text("full_srcline").rsplit_once(':').map_or("", |(file, _)| file);
        let [line, start_line] = ["line", "function_line"].map(|column| row.integer(column).unwrap_or(0));
        let line = row.text("symbol").map(|name| self.line(name, file, line, start_line));
        Frame {
            mapping_id: u64::from(number(&mut self.mappings, mapping)) + 1,
            line,
            address: row.address("address").filter(|_| line.is_none()).unwrap_or(0),
            is_inlined: row.is("inlined"),
        }
    }

    /// `call` holds inlined frames, and then a real one.
    fn location(&mut self, call: &[Frame]) -> u64 {
        let Frame { mapping_id, address, line, .. } = call[call.len() - 1];
        let lines = call.iter().filter(|_| line.is_some()).filter_map(|frame| frame.line).collect();
        u64::from(number(&mut self.locations, (mapping_id, address, lines))) + 1
    }

    fn finish(self, sample_types: Vec<proto::ValueType>, samples: Vec<proto::Sample>) -> proto::Profile {
        // An address is a file offset. The flags keep pprof from looking for binaries.
        let mapping = |(id, [file_name, build_id]): (u64, [i64; 2])| proto::Mapping {
            id,
            memory_limit: u64::MAX,
            file_name,
            build_id,
            has_functions: true,
            has_file_names: true,
            has_line_numbers: true,
            has_inline_frames: true,
            ..Default::default()
        };
        let function = |(id, [name, file_name, start_line]): (u64, [i64; 3])| proto::Function {
            id,
            name,
            system_name: name,
            file_name,
            start_line,
        };
        let location = |(id, (mapping_id, address, lines))| proto::Location { id, mapping_id, address, lines };
        proto::Profile {
            period_type: sample_types.last().copied(),
            sample_types,
            samples,
            mappings: (1..).zip(self.mappings).map(mapping).collect(),
            locations: (1..).zip(self.locations).map(location).collect(),
            functions: (1..).zip(self.functions).map(function).collect(),
            strings: self.strings.into_iter().map(String::into_bytes).collect(),
            ..Default::default()
        }
    }
}

/// The graph's sort keys become tags, beside the samples' own.
pub(crate) async fn write(inquiry: &Inquiry, weights: &Weights, out: impl Write) -> Result<()> {
    let frames = query(
        "_pprof_frames",
        &[
            ("inlined", &weights.inlined),
            ("own_frames", &weights.own_frames),
            ("hide_unresolved", &weights.hide_unresolved),
        ],
    );
    let (rows, locations) = futures::try_join!(inquiry.rows(&weights.sql), inquiry.rows(&frames))?;
    let stacks = read_stacks(inquiry, None, weights.inlined, &locations, 0..).await?;
    let mut tables = Tables::default();
    tables.string("");
    let frames = Vec::from_iter(rows_of(&locations).map(|row| tables.frame(row)));

    let (ids, values) = (Integers::of(&rows, "stack_id"), Floats::of(&rows, "weight"));
    let (counts, leaves) = (Integers::if_any(&rows, "samples"), Texts::if_any(&rows, "leaf"));
    let is_counted =
        weights.unit.as_deref() != Some("samples") && (0..rows.num_rows()).all(|row| counts.get(row).is_some());
    let bases = Vec::from_iter((1..=weights.keys.len()).map(|number| Texts::of(&rows, &format!("base_{number}"))));
    let (mut samples, mut by_node) = (Vec::new(), FxHashMap::default());
    for row in 0..rows.num_rows() {
        let node = stacks.node(ids.get(row));
        let calls: &Vec<u64> = by_node.entry(node).or_insert_with(|| {
            let path = Vec::from_iter(stacks.tree.path(node).map(|frame| frames[frame as usize]));
            path.split_inclusive(|frame| !frame.is_inlined).map(|call| tables.location(call)).collect()
        });
        let leaf = leaves.get(row).map(|leaf| {
            let line = Some(tables.line(leaf, "", 0, 0));
            tables.location(&[Frame { mapping_id: 0, line, address: 0, is_inlined: false }])
        });
        let own = tags_of(&rows, row);
        let keyed = weights.keys.iter().zip(&bases).filter_map(|(key, values)| Some((key.as_str(), values.get(row)?)));
        let tags = own.iter().copied().chain(keyed.filter(|(key, _)| own.iter().all(|(known, _)| known != key)));
        let label =
            |(key, value)| proto::Label { key: tables.string(key), text: tables.string(value), ..Default::default() };
        samples.push(proto::Sample {
            location_ids: leaf.iter().chain(calls).copied().collect(),
            values: counts
                .get(row)
                .filter(|_| is_counted)
                .into_iter()
                .chain([values.get(row).unwrap_or(0.0).round() as i64])
                .collect(),
            labels: tags.map(label).collect(),
        });
    }
    samples.sort_by(|a, b| (&a.location_ids, &a.values).cmp(&(&b.location_ids, &b.values)));
    let types = [("samples", "count"), value_type_of(&weights.name, weights.unit.as_deref())];
    let types = types[usize::from(!is_counted)..].iter();
    let types =
        types.map(|(name, unit)| proto::ValueType { name: tables.string(name), unit: tables.string(unit) }).collect();
    Ok(tables.finish(types, samples).write(out)?)
}

fn tags_of(rows: &RecordBatch, row: usize) -> Vec<(&str, &str)> {
    let list = |column: &str| {
        let lists = rows.column_by_name(column)?.as_list_opt::<i32>()?;
        let texts = lists.values().as_string_opt::<i32>()?;
        Some((lists.offsets()[row]..lists.offsets()[row + 1]).map(move |at| texts.value(at as usize)))
    };
    list("tag_keys").zip(list("tag_values")).map(|(keys, values)| keys.zip(values).collect()).unwrap_or_default()
}
