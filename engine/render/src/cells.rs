//! Values as text.

use anyhow::Result;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, UInt64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// A column of a batch as text, with `None` for NULL.
pub fn texts(batch: &RecordBatch, column: usize) -> Result<Vec<Option<String>>> {
    plain(batch.column(column))
}

/// A column of a batch as numbers, with `None` for NULL.
pub fn numbers(batch: &RecordBatch, column: usize) -> Result<Vec<Option<f64>>> {
    floats(batch.column(column))
}

/// The columns of a result as a table shows them, with `None` for NULL.
pub fn readable_texts(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
    readable(batch, &hex_columns(batch))
}

fn floats(column: &dyn Array) -> Result<Vec<Option<f64>>> {
    Ok(cast(column, &DataType::Float64)?.as_primitive::<Float64Type>().iter().collect())
}

fn plain(column: &dyn Array) -> Result<Vec<Option<String>>> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?;
    let nulls = column.logical_nulls();
    let cell =
        |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| formatter.value(row).try_to_string());
    Ok((0..column.len()).map(|row| cell(row).transpose()).collect::<Result<_, _>>()?)
}

/// For each column of a result's first rows, whether it holds addresses or bit words.
///
/// Addresses and bit words are a profile's only unsigned columns, but SQL's own `row_number()` and `cardinality()` are unsigned too.
/// Where an alias hides which it is, size tells: nothing is mapped in the first 64 KiB.
pub(super) fn hex_columns(batch: &RecordBatch) -> Vec<bool> {
    const HEX: [&str; 9] = ["ip", "addr", "address", "offset", "config", "flags", "type", "src", "cacheline"];
    const COUNTS: [&str; 6] = ["count", "rank", "row", "number", "distinct", "cardinality"];
    let is_hex = |(field, column): (&FieldRef, &ArrayRef)| {
        let Some(words) = column.as_primitive_opt::<UInt64Type>() else { return false };
        let is_named =
            |names: &[&str]| field.name().split(|c: char| !c.is_alphanumeric()).any(|word| names.contains(&word));
        !is_named(&COUNTS) && (is_named(&HEX) || words.iter().flatten().any(|word| word >= 1 << 16))
    };
    batch.schema_ref().fields().iter().zip(batch.columns()).map(is_hex).collect()
}

/// Whether a column holds percentages, going by its name.
pub(super) fn is_share(field: &Field) -> bool {
    let name = field.name();
    field.data_type().is_floating() && (name.ends_with("percent") || name.ends_with("overhead") || name == "share")
}

/// A batch's columns for people: addresses in hex, and fractions rounded alike so that their points line up.
pub(super) fn readable(batch: &RecordBatch, hex_columns: &[bool]) -> Result<Vec<Vec<Option<String>>>> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).zip(hex_columns);
    columns.map(|((field, column), is_hex)| readable_column(field, column, *is_hex)).collect()
}

fn readable_column(field: &Field, column: &dyn Array, is_hex: bool) -> Result<Vec<Option<String>>> {
    if is_hex {
        return Ok(column
            .as_primitive::<UInt64Type>()
            .iter()
            .map(|word| word.map(|word| format!("{word:#x}")))
            .collect());
    }
    if !field.data_type().is_floating() {
        return plain(column);
    }
    let values = floats(column)?;
    let decimals =
        if is_share(field) { 2 } else { values.iter().flatten().map(|value| decimals(*value)).max().unwrap_or(0) };
    let spell = |value: f64| match value.abs() {
        size if size >= 1e18 || (size > 0.0 && size < 1e-6 && !is_share(field)) => format!("{value:.3e}"),
        _ => format!("{value:.decimals$}"),
    };
    Ok(values.into_iter().map(|value| value.map(spell)).collect())
}

/// Three decimals, or three digits of a small number, less any zeros at the end.
fn decimals(value: f64) -> usize {
    if !value.is_finite() || value.abs() < 1e-6 {
        return 0;
    }
    let most = (2 - value.abs().log10().floor() as i32).max(3) as usize;
    let spelled = format!("{value:.most$}");
    most - (spelled.len() - spelled.trim_end_matches('0').len())
}
