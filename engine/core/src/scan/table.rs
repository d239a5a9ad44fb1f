//! What a table over profiles has to say about itself.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, exec_err};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};

use super::sink::Emit;
use super::{ColumnDoc, Columns, Facets, Filters, Sink};
use crate::diagnostic::{Diagnostic, Severity};
use crate::index::{Block, Index};
use crate::profile::Profile;
use crate::warning;

/// A table, for the reference and the shell's help.
#[derive(Clone, Debug)]
pub struct TableDoc {
    pub name: String,
    pub description: String,
    pub columns: Vec<ColumnDoc>,
}

/// How much of a profile a table reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Never the data section.
    Header,
    /// The index. One partition gives all of a profile's rows.
    Index,
    /// The records. Each partition gives its [`Scan::share`] of a profile's rows.
    Records,
}

pub(crate) trait Table: 'static {
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    const REACH: Reach;
    /// The columns whose [`Filters`] `rows` applies itself, exactly.
    const FILTERED: &'static [&'static str] = &[];
    /// The columns that each profile's rows are sorted by.
    const ORDER: &'static [&'static str] = &[];

    type Row<'a>: 'a;

    fn columns<'a>(columns: &mut Columns<'a, Self::Row<'a>>);

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Self::Row<'a>>) -> Result<()>;
}

/// One partition's reading of one profile.
pub(crate) struct Scan<'a> {
    pub profile: &'a Arc<Profile>,
    pub filters: &'a Filters,
    /// Of the projected columns.
    pub facets: Facets,
    pub(super) projection: &'a [usize],
    pub(super) schema: &'a SchemaRef,
    pub(super) batch_size: usize,
    /// This is part `.0` of `.1`.
    pub(super) part: (usize, usize),
    pub(super) sum: Option<usize>,
    pub(super) metrics: &'a ExecutionPlanMetricsSet,
    pub(super) is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Scan<'a> {
    pub fn index(&self) -> Result<&'a Index> {
        Ok(self.profile.index()?)
    }

    pub fn projects(&self, column: &str) -> bool {
        self.schema.column_with_name(column).is_some()
    }

    /// This partition's part of `count` things.
    pub fn share(&self, count: usize) -> Range<usize> {
        let (part, parts) = self.part;
        count * part / parts..count * (part + 1) / parts
    }

    /// The blocks that `is_wanted` picks and the filter on `time` allows, of all partitions.
    pub fn blocks(&self, is_wanted: impl Fn(&Block) -> bool) -> Result<Vec<&'a Block>> {
        let times = self.filters.range("time");
        let is_in_time = |block: &Block| times.as_ref().is_none_or(|times| block.overlaps(times));
        Ok(self.index()?.blocks.iter().filter(|block| is_wanted(block) && is_in_time(block)).collect())
    }

    /// Visits this partition's share of [`Scan::blocks`].
    pub fn for_each_block(
        &self,
        is_wanted: impl Fn(&Block) -> bool,
        mut visit: impl FnMut(&'a Block) -> Result<()>,
    ) -> Result<()> {
        let (all, blocks) = (&self.index()?.blocks, self.blocks(is_wanted)?);
        self.count("blocks_skipped", self.share(all.len() - blocks.len()).len());
        self.count("blocks_read", self.share(blocks.len()).len());
        for block in &blocks[self.share(blocks.len())] {
            if (self.is_cancelled)() {
                return exec_err!("the query was cancelled");
            }
            visit(block)?;
        }
        Ok(())
    }

    /// Adds to a figure that `EXPLAIN ANALYZE` shows.
    pub fn count(&self, name: &'static str, amount: usize) {
        MetricBuilder::new(self.metrics).global_counter(name).add(amount);
    }

    /// Makes warnings of the diagnostics that are that severe.
    pub fn warn(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        for diagnostic in diagnostics.into_iter().filter(|diagnostic| diagnostic.severity == Severity::Warning) {
            warning::record(self.metrics, &self.profile.name, diagnostic.kind, &diagnostic.message);
        }
    }

    /// Tells that rows of an event were given, in case the query adds up different ones.
    pub fn note_event(&self, event: usize) {
        if let Some(sum) = self.sum {
            warning::record_summed_event(self.metrics, sum, &self.profile.machine.events[event].meaning);
        }
    }
}

/// A [`Table`] without its row type.
pub(crate) struct AnyTable {
    name: &'static str,
    description: &'static str,
    pub reach: Reach,
    pub filtered: &'static [&'static str],
    pub order: &'static [&'static str],
    describe: fn() -> Shape,
    shape: OnceLock<Shape>,
    pub(super) scan: for<'a> fn(&'a Scan<'a>, Emit) -> Result<()>,
}

struct Shape {
    schema: SchemaRef,
    descriptions: Vec<String>,
    facets: Vec<Facets>,
}

pub(crate) const fn erase<T: Table>() -> AnyTable {
    AnyTable {
        name: T::NAME,
        description: T::DESCRIPTION,
        reach: T::REACH,
        filtered: T::FILTERED,
        order: T::ORDER,
        describe: Typed::<T>::describe,
        shape: OnceLock::new(),
        scan: Typed::<T>::scan,
    }
}

struct Typed<T>(PhantomData<T>);

impl<T: Table> Typed<T> {
    fn columns<'a>(scan: Option<&'a Scan<'a>>) -> Columns<'a, T::Row<'a>> {
        let mut columns = Columns::new();
        columns.scan = scan;
        T::columns(&mut columns);
        columns
    }

    fn describe() -> Shape {
        let profile =
            (Field::new("profile", DataType::Utf8View, false), "The profile's name.".into(), Facets::default());
        let others =
            Self::columns(None).list.into_iter().map(|column| (column.field, column.description, column.facets));
        let (fields, descriptions, facets): (Vec<_>, _, _) = std::iter::once(profile).chain(others).collect();
        Shape { schema: Arc::new(Schema::new(fields)), descriptions, facets }
    }

    fn scan<'a>(scan: &'a Scan<'a>, emit: Emit) -> Result<()> {
        let mut sink = Sink::new(scan, Self::columns(Some(scan)), emit);
        T::rows(scan, &mut sink)?;
        sink.flush()
    }
}

impl AnyTable {
    pub fn name(&self) -> &'static str {
        self.name
    }

    fn shape(&self) -> &Shape {
        self.shape.get_or_init(self.describe)
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.shape().schema
    }

    pub fn facets(&self, projection: &[usize]) -> Facets {
        projection.iter().fold(Facets::default(), |facets, &column| facets | self.shape().facets[column])
    }

    pub fn doc(&self) -> TableDoc {
        let columns =
            self.schema().fields().iter().zip(&self.shape().descriptions).map(|(field, description)| ColumnDoc {
                name: field.name().clone(),
                data_type: field.data_type().clone(),
                description: description.clone(),
            });
        TableDoc { name: self.name.into(), description: self.description.into(), columns: columns.collect() }
    }
}
