//! CSV as a spreadsheet saves it. The sniffer finds the delimiter and arrow-csv the types. The checks here refuse what
//! would otherwise be misread in silence.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::csv::reader::Format;
use datafusion::arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::arrow::util::display::FormatOptions;
use itertools::Itertools;
use regex::Regex;

const STRICTLY: CastOptions = CastOptions { safe: false, format_options: FormatOptions::new() };

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn line_of(row: &StringRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}

/// The number of cells, without trailing empty ones.
fn width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.is_empty()).count()
}

pub(super) fn read(text: &str) -> Result<RecordBatch> {
    ensure!(!text.trim().is_empty(), "it is empty");
    let sniffed = csv_nose::Sniffer::new().quote(csv_nose::Quote::Some(b'"')).sniff_bytes(text.as_bytes());
    // With one column there is no delimiter to find, and any other guess would cut its names apart.
    let delimiter =
        sniffed.ok().map(|found| found.dialect.delimiter).filter(|it| b",;\t|".contains(it)).unwrap_or(b',');
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    let mut rows: Vec<StringRecord> = reader.from_reader(text.as_bytes()).into_records().try_collect()?;
    rows.retain(|row| filled(row) > usize::from(row[0].starts_with("```")));
    // Skip any title rows above the header. A title fills only one cell.
    let header_at = rows.iter().position(|row| filled(row) > 1).unwrap_or(0);
    let (header, rows) = rows[header_at..].split_first().context("it is empty")?;
    if let Some(long) = rows.iter().find(|row| width(row) > header.len()) {
        bail!(
            "line {} has {} cells, but the header on line {} has {}; put a cell that holds '{}' in double quotes",
            line_of(long),
            width(long),
            line_of(header),
            header.len(),
            char::from(delimiter).escape_default()
        );
    }
    if let Some(broken) = rows.iter().find(|row| row.iter().any(|cell| cell.contains('\n')) && row.len() < header.len())
    {
        bail!("a double quote on line {} is not closed; write a quote inside a cell as two", line_of(broken));
    }
    refuse_rows_that_are_no_data(rows)?;
    let mut columns = Vec::new();
    for (position, name) in header.iter().enumerate() {
        let cells: StringArray = rows.iter().map(|row| row.get(position).filter(|cell| !cell.is_empty())).collect();
        if name.is_empty() && cells.null_count() == cells.len() {
            continue;
        }
        let name = if name.is_empty() { format!("column{position}") } else { name.split_whitespace().join(" ") };
        let values = typed(cells.clone(), delimiter).with_context(|| format!("in the column {name}"))?;
        if values.data_type().is_numeric() && name.parse::<f64>().is_ok() && position == 0 {
            bail!("line {} holds values, not the names of columns; add a header row", line_of(header));
        }
        columns.push(super::spellings::column(name, cells, values));
    }
    let (fields, arrays): (Vec<_>, _) = columns.into_iter().unzip();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

/// Cell values that mean a missing number.
const MISSING: [&str; 5] = ["n/a", "na", "#n/a", "null", "nan"];

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// A second header would make text of every number, and a row of totals would double every sum.
fn refuse_rows_that_are_no_data(rows: &[StringRecord]) -> Result<()> {
    let [first, _, .., last] = rows else { return Ok(()) };
    let number = |row: &StringRecord, at: usize| row.get(at)?.replace(',', ".").parse::<f64>().ok();
    let sum = |rows: &[StringRecord], at| rows.iter().map(|row| number(row, at)).sum::<Option<f64>>();
    let is_label = |at: usize| !first[at].is_empty() && !is_missing(&first[at]) && sum(&rows[1..], at).is_some();
    ensure!(
        !(0..first.len()).any(is_label) || (0..first.len()).any(|at| number(first, at).is_some()),
        "line {} has words above numbers, like a second header or a row of units; keep one header row",
        line_of(first)
    );
    let adds_up =
        |at| sum(&rows[..rows.len() - 1], at).zip(number(last, at)).is_some_and(|(sum, own)| (sum - own).abs() < 0.01);
    ensure!(
        !(last.iter().any(|cell| ["total", "sum", "grand total"].contains(&&*cell.to_lowercase()))
            && (0..last.len()).any(adds_up)),
        "line {} holds the totals of the rows above it; remove it",
        line_of(last)
    );
    Ok(())
}

/// The cells as the type that arrow-csv infers, or `None` if they are text.
fn inferred(cells: &StringArray) -> Option<ArrayRef> {
    // `007` and a build id such as `12e45678` only look like numbers.
    static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[-+]?0\d+$|[eE]\d{3}|\n").expect("a valid pattern"));
    if cells.iter().flatten().any(|cell| CODE.is_match(cell)) {
        return None;
    }
    let lines = cells.iter().flatten().map(|cell| cell.trim_start_matches('+')).join("\n");
    let (schema, _) = Format::default().with_delimiter(0).with_quote(0).infer_schema(lines.as_bytes(), None).ok()?;
    let data_type = match schema.fields().first()?.data_type() {
        DataType::Timestamp(..) => DataType::Timestamp(TimeUnit::Nanosecond, None),
        // A kernel address is too large for a signed integer, so it is inferred as text.
        DataType::Utf8 => DataType::UInt64,
        other => other.clone(),
    };
    cast_with_options(cells, &data_type, &STRICTLY).ok()
}

fn typed(cells: StringArray, delimiter: u8) -> Result<ArrayRef> {
    static LOCAL_NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[-+]?\d+([,. '\u{a0}\u{202f}]\d{3})*([,.]\d+)?$").expect("a valid pattern"));
    let present: StringArray = cells.iter().map(|cell| cell.filter(|cell| !is_missing(cell))).collect();
    let values = || present.iter().flatten();
    if let Some(column) = inferred(&present) {
        return Ok(column);
    }
    let Some(example) =
        values().find(|cell| cell.contains(',')).filter(|_| values().all(|cell| LOCAL_NUMBER.is_match(cell)))
    else {
        return Ok(Arc::new(cells));
    };
    // A comma is a decimal point if it is not the delimiter and cannot be a thousands separator.
    let is_plain = |cell: &str| {
        cell.matches(|c: char| !c.is_ascii_digit() && c != '-' && c != '+').all(|mark| mark == ",")
            && cell.matches(',').count() <= 1
    };
    let is_fraction = |cell: &str| cell.split_once(',').is_some_and(|(whole, part)| part.len() != 3 || whole == "0");
    ensure!(
        delimiter != b',' && values().all(is_plain) && values().any(is_fraction),
        "{example} could be read as several numbers; save numbers with a decimal point, and without thousands separators"
    );
    let with_points: StringArray = present.iter().map(|cell| cell.map(|cell| cell.replace(',', "."))).collect();
    Ok(cast_with_options(&with_points, &DataType::Float64, &STRICTLY)?)
}
