//! An answer as text.

use std::fmt::Debug;
use std::str::FromStr;

/// NULL is `NULL`, and so is an empty field of CSV.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub warnings: Vec<String>,
}

impl Rows {
    pub fn from_csv(text: &str) -> Rows {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let columns = reader.headers().unwrap().iter().map(String::from).collect();
        let cell = |field: &str| if field.is_empty() { "NULL" } else { field }.to_string();
        let rows = reader.records().map(|record| record.unwrap().iter().map(cell).collect()).collect();
        Rows { columns, rows, warnings: Vec::new() }
    }

    /// Each row, with a space between its cells.
    pub fn lines(&self) -> Vec<String> {
        self.rows.iter().map(|row| row.join(" ")).collect()
    }

    #[track_caller]
    pub fn column<T: FromStr<Err: Debug>>(&self, name: &str) -> Vec<T> {
        let index = self.columns.iter().position(|column| column == name);
        let index = index.unwrap_or_else(|| panic!("no column {name} in {:?}", self.columns));
        self.rows.iter().map(|row| row[index].parse().expect(&row[index])).collect()
    }

    /// The only cell.
    #[track_caller]
    pub fn value<T: FromStr<Err: Debug>>(&self) -> T {
        assert_eq!((self.columns.len(), self.rows.len()), (1, 1), "not one value: {self:?}");
        self.rows[0][0].parse().expect(&self.rows[0][0])
    }

    pub fn warns_of(&self, text: &str) -> bool {
        self.warnings.iter().any(|warning| warning.contains(text))
    }
}
