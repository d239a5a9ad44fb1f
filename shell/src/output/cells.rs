//! Values as text.

use anyhow::Result;
use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, UInt64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// A column of a batch as text, with `None` for NULL.
pub fn texts(batch: &RecordBatch, column: usize) -> Result<Vec<Option<String>>> {
    plain(batch.column(column))
}

/// A column of a batch as numbers, with `None` for NULL.
pub fn numbers(batch: &RecordBatch, column: usize) -> Result<Vec<Option<f64>>> {
    floats(batch.column(column))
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

/// SQL's own functions count in unsigned integers, which in a profile are addresses and bit words.
fn is_count(field: &Field) -> bool {
    const COUNTING: [&str; 13] = [
        "count",
        "rank",
        "row_number",
        "ntile",
        "length",
        "cardinality",
        "position",
        "approx_distinct",
        "ndims",
        "size",
        "depth",
        "index",
        "frames",
    ];
    let name = field.name().to_lowercase();
    ["n", "rn", "row", "len", "pos"].contains(&name.as_str()) || COUNTING.iter().any(|word| name.contains(word))
}

/// Whether a column holds percentages, going by its name.
pub(super) fn is_share(field: &Field) -> bool {
    let name = field.name();
    field.data_type().is_floating() && (name.ends_with("percent") || name.ends_with("overhead") || name == "share")
}

/// A column for people: addresses in hex, and fractions rounded alike so that their points line up.
pub(super) fn readable(field: &Field, column: &dyn Array) -> Result<Vec<Option<String>>> {
    if let Some(words) = column.as_primitive_opt::<UInt64Type>() {
        // An alias hides where a column came from, but no address lies in the first page.
        let is_small = words.iter().flatten().all(|word| word < 4096);
        if !(is_small || is_count(field))
            || ["ip", "addr", "offset", "0x", "Int64("].iter().any(|word| field.name().contains(word))
        {
            return Ok(words.iter().map(|word| word.map(|word| format!("{word:#x}"))).collect());
        }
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
