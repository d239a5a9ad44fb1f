//! A column such as `1.9, 1.10` may hold prices or versions. When it is read as numbers, its metadata keeps the
//! original spellings for comparisons with text.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Float64Type};
use itertools::Itertools;

/// The field metadata key whose value lists, comma-separated, the cells that a cast to text would spell differently.
pub(crate) const SPELLINGS: &str = "perfql.spellings";
/// A column with more distinct values than this is taken to hold measurements, not versions.
const MOST_SPELLINGS: usize = 1000;

/// Chooses between `cells` as text and their parsed `values`. They stay text if they are clearly versions: the column's
/// name says so, or two different cells would become the same number.
pub(super) fn column(name: String, cells: StringArray, values: ArrayRef) -> (Field, ArrayRef) {
    let field = Field::new(&name, values.data_type().clone(), true);
    let (Some(numbers), Ok(usual)) = (values.as_primitive_opt::<Float64Type>(), cast(&values, &DataType::Utf8)) else {
        return (field, values);
    };
    let rows = numbers.iter().zip(&cells).zip(usual.as_string::<i32>());
    let rows = rows.filter_map(|((number, cell), usual)| Some((number?.to_bits(), cell?, usual?)));
    let distinct = rows.unique_by(|(_, cell, _)| *cell).take(MOST_SPELLINGS + 1).collect_vec();
    let is_dotted = |cell: &str| cell.chars().all(|letter| letter.is_ascii_digit() || letter == '.');
    if distinct.len() > MOST_SPELLINGS || !distinct.iter().all(|(_, cell, _)| is_dotted(cell)) {
        return (field, values);
    }
    let is_named_so =
        ["version", "release"].iter().any(|word| name.to_lowercase().split([' ', '_', '-']).contains(word));
    if is_named_so || !distinct.iter().map(|(number, ..)| number).all_unique() {
        return (field.with_data_type(DataType::Utf8), Arc::new(cells));
    }
    let unusual = distinct.iter().filter(|(_, cell, usual)| cell != usual).map(|(_, cell, _)| cell).join(",");
    (field.with_metadata(HashMap::from([(SPELLINGS.into(), unusual)])), values)
}
