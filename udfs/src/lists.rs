//! The lists that perf's filters take, such as `--comms a,b`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, ListBuilder, StringViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::{Result, exec_err};

use crate::scalar::{AS_GIVEN, Declaration, Scalar, TEXT, list_of};

pub(crate) fn functions() -> Vec<Scalar> {
    let names = Declaration::new(
        "name_list(names)",
        &[AS_GIVEN],
        list_of(TEXT),
        "A text such as 'a, b' as a list. A comma inside brackets, as in a C++ signature, is part of its name. A list stays as it is.",
        "SELECT count(*) FROM samples WHERE array_has(name_list('main, f(int, int)'), signature)",
    );
    let addresses = Declaration::new(
        "_hex_items(names)",
        &[list_of(TEXT)],
        list_of(DataType::UInt64),
        "Those of the names that read as hex addresses.",
        "SELECT _hex_items(['main', '0xdead'])",
    );
    let tags = Declaration::new(
        "_has_tags(keys, values, wanted)",
        &[list_of(TEXT), list_of(TEXT), list_of(TEXT)],
        DataType::Boolean,
        "Whether, for each key among the wanted key=value, one of those with that key is there.",
        "SELECT _has_tags(['a'], ['1'], ['a=1', 'a=2'])",
    );
    vec![
        Scalar { declaration: names, run: name_list },
        Scalar { declaration: addresses, run: hex_items },
        Scalar { declaration: tags, run: has_tags },
    ]
}

fn has_tags(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let [keys, values, wanted] = [0, 1, 2].map(|at| arguments[at].as_list::<i32>());
    let has = |row: usize| {
        let lists = [keys, values, wanted].map(|lists| lists.value(row));
        let [keys, values, wanted] = lists.each_ref().map(|list| list.as_string_view().iter().flatten());
        let (own, wanted) =
            (Vec::from_iter(keys.zip(values)), Vec::from_iter(wanted.filter_map(|tag| tag.split_once('='))));
        wanted.iter().all(|(key, _)| own.iter().any(|tag| tag.0 == *key && wanted.contains(tag)))
    };
    Ok(Arc::new(BooleanArray::from_iter((0..keys.len()).map(|row| Some(has(row))))))
}

/// The items of a list with commas between them, trimmed. A C++ signature holds commas of its own.
pub fn split_names(list: &str) -> Vec<&str> {
    let nesting = |letter: char| i32::from("(<".contains(letter)) - i32::from(")>".contains(letter));
    let is_balanced = list.chars().map(nesting).sum::<i32>() == 0;
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += nesting(letter);
        letter == ',' && (depth <= 0 || !is_balanced)
    };
    list.split(is_separator).map(str::trim).collect()
}

fn name_list(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    if arguments[0].data_type().is_nested() {
        return Ok(cast(&arguments[0], &list_of(TEXT))?);
    }
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    for list in cast(&arguments[0], &TEXT)?.as_string_view() {
        let names = list.map(split_names);
        if names.as_ref().is_some_and(|names| names.contains(&"")) {
            return exec_err!("the list '{}' has an empty item; write it like 'one,two'", list.unwrap_or_default());
        }
        lists.append_option(names.map(|names| names.into_iter().map(Some)));
    }
    Ok(Arc::new(lists.finish()))
}

fn hex_items(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let addresses = |names: ArrayRef| -> Vec<Option<u64>> {
        let address = |name: &str| u64::from_str_radix(name.trim_start_matches("0x"), 16).ok();
        names.as_string_view().iter().flatten().filter_map(address).map(Some).collect()
    };
    let lists = arguments[0].as_list::<i32>().iter().map(|names| names.map(addresses));
    Ok(Arc::new(ListArray::from_iter_primitive::<UInt64Type, _, _>(lists)))
}
