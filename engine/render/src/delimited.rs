//! CSV, which quotes, and TSV, which escapes so that a line is always a row.

use std::borrow::Cow;

use anyhow::Result;
use csv::{QuoteStyle, Writer, WriterBuilder};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use super::Encoder;

pub(super) struct Delimited {
    delimiter: u8,
    spreadsheet_safe: bool,
}

/// Appends the text of one row of a column.
type Speller<'a> = Box<dyn FnMut(usize, &mut String) -> Result<()> + 'a>;

impl Delimited {
    pub fn new(schema: &Schema, delimiter: u8, spreadsheet_safe: bool, out: &mut Vec<u8>) -> Result<Self> {
        let this = Self { delimiter, spreadsheet_safe };
        let mut writer = this.writer(out);
        writer.write_record(schema.fields().iter().map(|field| this.text(field.name()).into_owned()))?;
        writer.flush()?;
        Ok(this)
    }

    fn writer<'a>(&self, out: &'a mut Vec<u8>) -> Writer<&'a mut Vec<u8>> {
        let quotes = if self.delimiter == b'\t' { QuoteStyle::Never } else { QuoteStyle::Necessary };
        WriterBuilder::new().delimiter(self.delimiter).quote_style(quotes).from_writer(out)
    }

    fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        if self.spreadsheet_safe && is_formula(&text) {
            text = format!("'{text}").into();
        }
        if self.delimiter == b'\t' && text.contains(['\\', '\t', '\n', '\r']) {
            text = text.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r").into();
        }
        text
    }
}

fn is_formula(text: &str) -> bool {
    // A spreadsheet takes the quotes off a field of TSV before it looks for a formula.
    let bare = text.trim_start_matches([' ', '"']);
    bare.starts_with(['=', '+', '-', '@', '\t', '\r', '\n', '＝', '＋', '－', '＠'])
        && !bare.parse::<f64>().is_ok_and(f64::is_finite)
}

impl Encoder for Delimited {
    fn rows(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let (plain, json) = (FormatOptions::new(), EncoderOptions::default().with_explicit_nulls(true));
        let mut columns: Vec<(Speller, bool)> = Vec::new();
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let speller: Speller = if field.data_type().is_nested() {
                let mut encoder = make_encoder(field, column, &json)?;
                Box::new(move |row, cell| {
                    let mut bytes = Vec::new();
                    if !encoder.is_null(row) {
                        encoder.encode(row, &mut bytes);
                    }
                    cell.push_str(str::from_utf8(&bytes)?);
                    Ok(())
                })
            } else {
                let formatter = ArrayFormatter::try_new(column, &plain)?;
                Box::new(move |row, cell| Ok(formatter.value(row).write(cell)?))
            };
            columns.push((speller, field.data_type().is_numeric()));
        }
        let mut writer = self.writer(out);
        let mut cell = String::new();
        for row in 0..batch.num_rows() {
            for (spell, is_number) in &mut columns {
                cell.clear();
                spell(row, &mut cell)?;
                writer.write_field(if *is_number { Cow::from(&cell) } else { self.text(&cell) }.as_bytes())?;
            }
            if self.delimiter == b'\t' && batch.num_columns() == 1 && cell.is_empty() {
                // The writer would quote a lone empty field, and TSV has no quotes.
                drop(writer);
                out.push(b'\n');
                writer = self.writer(out);
            } else {
                writer.write_record(None::<&[u8]>)?;
            }
        }
        Ok(writer.flush()?)
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}
