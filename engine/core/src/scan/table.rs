//! The trait that each table over profiles implements.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Result;

use super::columns::Heading;
use super::sink::Emit;
use super::{ColumnDoc, Columns, Facets, Rows, Scan, Sink};

/// A table, for the reference and the shell's help.
#[derive(Clone, Debug)]
pub struct TableDoc {
    pub name: String,
    pub description: String,
    pub columns: Vec<ColumnDoc>,
}

/// How much of a profile a table reads: its header, its index or its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Only the header, never the data section.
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
    /// About how many rows a profile gives.
    const ROWS: Rows = match Self::REACH {
        Reach::Header => Rows::Fixed(1),
        Reach::Index => Rows::OF_INDEX,
        Reach::Records => Rows::OF_RECORDS,
    };
    /// The columns whose pushed-down [`Filters`] `rows` must apply exactly.
    const FILTERED: &'static [&'static str] = &[];
    /// The columns that each profile's rows are sorted by.
    const ORDER: &'static [&'static str] = &[];

    type Row<'a>: 'a;

    fn columns<'a>(columns: &mut Columns<'a, Self::Row<'a>>);

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Self::Row<'a>>) -> Result<()>;
}

/// A [`Table`] without its row type.
pub(crate) struct AnyTable {
    name: &'static str,
    description: &'static str,
    pub reach: Reach,
    pub(super) rows: Rows,
    pub filtered: &'static [&'static str],
    pub order: &'static [&'static str],
    describe: fn() -> Vec<Heading>,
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
        rows: T::ROWS,
        filtered: T::FILTERED,
        order: T::ORDER,
        describe: Typed::<T>::describe,
        shape: OnceLock::new(),
        scan: Typed::<T>::scan,
    }
}

struct Typed<T>(PhantomData<T>);

impl<T: Table> Typed<T> {
    fn describe() -> Vec<Heading> {
        Columns::of(None, T::columns).list.into_iter().map(|column| column.heading).collect()
    }

    fn scan<'a>(scan: &'a Scan<'a>, emit: Emit) -> Result<()> {
        let mut sink = Sink::new(scan, Columns::of(Some(scan), T::columns), emit);
        T::rows(scan, &mut sink)?;
        sink.flush()
    }
}

impl AnyTable {
    pub fn name(&self) -> &'static str {
        self.name
    }

    fn shape(&self) -> &Shape {
        self.shape.get_or_init(|| {
            let profile = Heading::new("profile", "The profile's name.", DataType::Utf8View, false, Facets::default());
            let headings = std::iter::once(profile).chain((self.describe)());
            let (fields, descriptions, facets): (Vec<_>, _, _) =
                headings.map(|it| (it.field, it.description, it.facets)).collect();
            Shape { schema: Arc::new(Schema::new(fields)), descriptions, facets }
        })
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
