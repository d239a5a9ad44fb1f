//! A Markdown table, as GitHub reads it.

use std::io::Write;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;

use super::Encoder;
use super::cells::{hex_columns, readable};
use crate::printable::printable;

pub(super) struct Markdown {
    hex_columns: Option<Vec<bool>>,
}

impl Markdown {
    pub fn new(schema: &Schema, out: &mut Vec<u8>) -> Result<Self> {
        write_row(schema.fields().iter().map(|field| field.name().as_str()), out)?;
        write_row(
            schema.fields().iter().map(|field| if field.data_type().is_numeric() { "---:" } else { "---" }),
            out,
        )?;
        Ok(Self { hex_columns: None })
    }
}

impl Encoder for Markdown {
    fn rows(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let columns = readable(batch, self.hex_columns.get_or_insert_with(|| hex_columns(batch)))?;
        (0..batch.num_rows())
            .try_for_each(|row| write_row(columns.iter().map(|cells| cells[row].as_deref().unwrap_or("")), out))
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

fn write_row<'a>(cells: impl Iterator<Item = &'a str>, out: &mut Vec<u8>) -> Result<()> {
    for cell in cells {
        write!(out, "| {} ", escaped(cell))?;
    }
    Ok(writeln!(out, "|")?)
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    let mut previous = ' ';
    for c in printable(text).chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // Inside a word, an underscore cannot start emphasis.
            '_' if previous.is_alphanumeric() => escaped.push(c),
            '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
        previous = c;
    }
    escaped
}
