//! Rows of a stack and weights, added up: what flame graphs, folded stacks and pprof are made from.

use std::io::Write;

use anyhow::{Result, bail, ensure};
use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema};
use rustc_hash::{FxHashMap, FxHashSet};

use super::folded::{Folded, split_mark, unlike_weight};
use super::{Encoder, Format, flamegraph, numbers, pprof};
use crate::printable::printable;

const SHAPE: &str = "as in SELECT stack, sum(period) FROM samples GROUP BY 1";

pub(super) struct Stacks {
    format: Format,
    title: Option<String>,
    stack_column: usize,
    weight_columns: Vec<usize>,
    /// The position of the column `is_changed`, and the functions that it has been true for.
    changed: Option<(usize, FxHashSet<u32>)>,
    weight_names: Vec<String>,
    frame_ids: FxHashMap<String, u32>,
    inlined: FxHashSet<u32>,
    /// The frames that stand for all the unnamed code of an object. A picture has one box for a run of each.
    objects: FxHashSet<u32>,
    totals: FxHashMap<Vec<u32>, Vec<f64>>,
}

impl Stacks {
    pub fn new(schema: &Schema, format: Format, title: Option<String>) -> Result<Self> {
        let columns_that = |fit: fn(&DataType) -> bool| -> Vec<usize> {
            (0..schema.fields().len()).filter(|column| fit(schema.field(*column).data_type())).collect()
        };
        let lists = columns_that(|data_type| {
            matches!(data_type, DataType::List(_) | DataType::LargeList(_) | DataType::ListView(_))
        });
        let texts =
            columns_that(|data_type| matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View));
        let weight_columns = columns_that(DataType::is_numeric);
        let weight_names: Vec<String> =
            weight_columns.iter().map(|column| schema.field(*column).name().clone()).collect();
        let name = format.name();
        let (Some(&stack_column), false) = (lists.first().or(texts.first()), weight_columns.is_empty()) else {
            bail!("{name} needs a query with a stack and a weight, {SHAPE}");
        };
        let is_pair = matches!(weight_names.as_slice(), [old, new] if old.starts_with("old") && new.starts_with("new"));
        ensure!(
            format == Format::Pprof || weight_names.len() == 1 || is_pair,
            "{name} needs one weight, or two named old and new, but the query has {}",
            weight_names.join(", ")
        );
        Ok(Self {
            format,
            title,
            stack_column,
            weight_columns,
            changed: schema.index_of("is_changed").ok().map(|column| (column, FxHashSet::default())),
            weight_names,
            frame_ids: Default::default(),
            inlined: Default::default(),
            objects: Default::default(),
            totals: Default::default(),
        })
    }

    fn frame_id(&mut self, name: &str) -> u32 {
        let name = if name.trim().is_empty() { "[unknown]" } else { name };
        let (label, mark) = split_mark(name);
        let object =
            unnamed_object(label).filter(|_| self.format == Format::Svg).map(|object| format!("[{object}]{mark}"));
        let name = object.as_deref().unwrap_or(name);
        if let Some(id) = self.frame_ids.get(name) {
            return *id;
        }
        let id = self.frame_ids.len() as u32;
        self.frame_ids.insert(name.into(), id);
        self.inlined.extend((mark == "_[i]").then_some(id));
        self.objects.extend(object.is_some().then_some(id));
        id
    }

    /// Each row's frames, outermost first. A list has them innermost first, and a text is folded already.
    fn stacks_of(&mut self, column: &dyn Array) -> Result<Vec<Vec<u32>>> {
        if !column.data_type().is_nested() {
            let texts = cast(column, &DataType::Utf8View)?;
            let frames =
                |text: Option<&str>| text.unwrap_or_default().split(';').map(|name| self.frame_id(name)).collect();
            return Ok(texts.as_string_view().iter().map(frames).collect());
        }
        let lists = cast(column, &DataType::new_list(DataType::Utf8View, true))?;
        let frames = |list: Option<_>| match list.as_ref().map(AsArray::as_string_view) {
            Some(names) if !names.is_empty() => {
                names.iter().rev().map(|name| self.frame_id(name.unwrap_or_default())).collect()
            }
            _ => vec![self.frame_id("")],
        };
        Ok(lists.as_list::<i32>().iter().map(frames).collect())
    }

    fn fold(&mut self) -> Folded {
        let mut frames: Vec<(String, u32)> = self.frame_ids.drain().collect();
        frames.sort_unstable();
        let mut ranks = vec![0; frames.len()];
        (0..).zip(&frames).for_each(|(rank, (_, id))| ranks[*id as usize] = rank);
        let mut stacks: Vec<_> =
            self.totals.drain().filter(|(_, weights)| weights.iter().any(|weight| *weight > 0.0)).collect();
        stacks.iter_mut().flat_map(|(stack, _)| stack).for_each(|id| *id = ranks[*id as usize]);
        stacks.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Folded {
            weight_names: self.weight_names.clone(),
            frames: frames.into_iter().map(|(name, _)| name).collect(),
            stacks,
            changed: self.changed.take().map(|(_, ids)| ids.into_iter().map(|id| ranks[id as usize]).collect()),
        }
    }
}

/// The object in a label such as `libz.so.1+0x3f10`, without any brackets of its own.
fn unnamed_object(label: &str) -> Option<&str> {
    let (object, _) = label.rsplit_once("+0x").filter(|(_, offset)| u64::from_str_radix(offset, 16).is_ok())?;
    Some(object.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(object))
}

impl Encoder for Stacks {
    fn rows(&mut self, batch: &RecordBatch, _: &mut Vec<u8>) -> Result<()> {
        let weights = self.weight_columns.iter().map(|column| numbers(batch, *column)).collect::<Result<Vec<_>>>()?;
        let flags =
            self.changed.as_ref().map(|(column, _)| cast(batch.column(*column), &DataType::Boolean)).transpose()?;
        for (row, mut stack) in self.stacks_of(batch.column(self.stack_column))?.into_iter().enumerate() {
            stack.dedup_by(|a, b| a == b && self.objects.contains(a));
            if let Some(((_, changed), flags)) = self.changed.as_mut().zip(flags.as_ref()) {
                let is_changed = flags.is_valid(row) && flags.as_boolean().value(row);
                changed.extend(stack.iter().rfind(|frame| !self.inlined.contains(frame)).filter(|_| is_changed));
            }
            let totals = self.totals.entry(stack).or_insert_with(|| vec![0.0; weights.len()]);
            for (total, column) in totals.iter_mut().zip(&weights) {
                let weight = column[row].unwrap_or(0.0);
                ensure!(weight >= 0.0 && weight.is_finite(), "a stack cannot weigh {weight}");
                *total += weight;
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let folded = self.fold();
        match self.format {
            Format::Svg => flamegraph::write(&folded, self.title.as_deref(), out),
            Format::Pprof => pprof::write(&folded, out),
            _ => {
                let names: Vec<String> =
                    folded.frames.iter().map(|name| unlike_weight(printable(name).replace(';', ":"))).collect();
                let scale = folded.scale(0..folded.weight_names.len());
                folded
                    .lines(&names, |weight| (weight * scale).round() / scale)
                    .try_for_each(|line| Ok(writeln!(out, "{line}")?))
            }
        }
    }
}
