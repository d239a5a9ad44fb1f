//! A table's columns: name, meaning and how to get the value from a row, all in one place.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields};

use super::{Facets, Scan};
use crate::cell::{Cell, IntoCell, text_array};

/// A column, for the reference and the shell's help.
#[derive(Clone, Debug)]
pub struct ColumnDoc {
    pub name: String,
    pub data_type: DataType,
    pub description: String,
}

type Build<'a, R> = Box<dyn Fn(&[R]) -> ArrayRef + 'a>;

pub(super) struct Column<'a, R> {
    pub heading: Heading,
    pub build: Build<'a, R>,
}

/// All of a column that does not depend on the type of its rows, and so is compiled once.
pub(super) struct Heading {
    pub field: Field,
    pub description: String,
    pub facets: Facets,
}

impl Heading {
    #[inline(never)]
    pub fn new(name: &str, description: &str, data_type: DataType, is_nullable: bool, facets: Facets) -> Heading {
        Heading { field: Field::new(name, data_type, is_nullable), description: description.into(), facets }
    }
}

/// The columns of a table whose rows are `R`. The first column, `profile`, is not among them.
pub(crate) struct Columns<'a, R> {
    pub(super) list: Vec<Column<'a, R>>,
    facets: Facets,
    /// The running scan, for values that all rows share. `None` when only the schema is being built.
    pub scan: Option<&'a Scan<'a>>,
}

impl<'a, R: 'a> Columns<'a, R> {
    pub fn new() -> Self {
        Columns { list: Vec::new(), facets: Facets::default(), scan: None }
    }

    pub(super) fn of(scan: Option<&'a Scan<'a>>, add_all: fn(&mut Self)) -> Self {
        let mut columns = Columns { scan, ..Columns::new() };
        add_all(&mut columns);
        columns
    }

    /// Sets what the columns added from now on depend on.
    pub fn needing(&mut self, facets: Facets) -> &mut Self {
        self.facets = facets;
        self
    }

    /// Adds a column whose type follows from `get`'s return type. An `Option` makes it nullable.
    pub fn add<V: IntoCell>(&mut self, name: &str, description: &str, get: impl Fn(&R) -> V + 'a) -> &mut Self {
        let build = move |rows: &[R]| V::Cell::array(rows.iter().map(|row| get(row).into_cell()));
        self.push(name, description, V::Cell::data_type(), V::IS_NULLABLE, Box::new(build))
    }

    /// Adds a text column whose values borrow from the row.
    pub fn text(&mut self, name: &str, description: &str, get: impl Fn(&R) -> Option<&str> + 'a) -> &mut Self {
        self.array(name, description, DataType::Utf8View, move |rows| text_array(rows.iter().map(&get)))
    }

    /// Adds a column that is built a batch at a time. A batch is never empty.
    pub fn array(
        &mut self,
        name: &str,
        description: &str,
        data_type: DataType,
        build: impl Fn(&[R]) -> ArrayRef + 'a,
    ) -> &mut Self {
        self.push(name, description, data_type, true, Box::new(build))
    }

    #[inline(never)]
    fn push(
        &mut self,
        name: &str,
        description: &str,
        data_type: DataType,
        is_nullable: bool,
        build: Build<'a, R>,
    ) -> &mut Self {
        self.list.push(Column { heading: Heading::new(name, description, data_type, is_nullable, self.facets), build });
        self
    }

    /// Turns these columns into a struct type and its array builder, for rows nested in a list.
    pub fn into_struct(self) -> (DataType, impl Fn(&[R]) -> ArrayRef + 'a) {
        let fields: Fields = self.list.iter().map(|column| column.heading.field.clone()).collect();
        (DataType::Struct(fields.clone()), move |rows: &[R]| -> ArrayRef {
            let arrays = self.list.iter().map(|column| (column.build)(rows)).collect();
            Arc::new(StructArray::new(fields.clone(), arrays, None))
        })
    }
}
