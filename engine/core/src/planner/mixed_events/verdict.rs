//! The run-time check of a group's minimum and maximum event id, and its error message.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::exec_err;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use itertools::Itertools;
use perfql_udfs::{CLOCKS, id_of_event};

use crate::profile::ProfileHandle;

/// A UDF that returns true or fails. The two clocks may mix, unless one profile has both and counts time twice.
pub(super) fn same_unit(profiles: Arc<[Arc<ProfileHandle>]>) -> ScalarUDF {
    let (clocks, any_has_both_clocks) = (CLOCKS.map(id_of_event), OnceLock::new());
    let test = move |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let [least, greatest] = [0, 1].map(|number| arrays[number].as_primitive::<Int64Type>());
        for ids in least.iter().zip(greatest).filter_map(|(least, greatest)| Some([least?, greatest?])) {
            let has_both = |names: Vec<String>| CLOCKS.iter().all(|clock| names.iter().any(|name| name == clock));
            if ids[0] == ids[1] || ids == clocks && !any_has_both_clocks.get_or_init(|| events(&profiles).any(has_both))
            {
                continue;
            }
            let named = events(&profiles).flatten().filter(|name| ids.contains(&id_of_event(name)));
            let names = named.unique().take(ids.len()).collect_vec();
            let example = names.first().map_or(CLOCKS[0], String::as_str);
            let fault = if ids == clocks { "which count the same time twice" } else { "whose units differ" };
            return exec_err!(
                "this query adds up periods or latencies of different events ({}), {fault}\n\
                 hint: add event_name to GROUP BY or PARTITION BY, or keep one event: WHERE event_name = '{example}'",
                names.join(", ")
            );
        }
        Ok(ColumnarValue::Scalar(true.into()))
    };
    create_udf("_same_unit", vec![DataType::Int64; 2], DataType::Boolean, Volatility::Immutable, Arc::new(test))
}

/// Each profile's values of `event_name`.
fn events(profiles: &[Arc<ProfileHandle>]) -> impl Iterator<Item = Vec<String>> {
    let summaries = profiles.iter().filter_map(|handle| handle.summary().ok());
    summaries.map(|summary| summary.events.iter().map(|(_, meaning)| meaning.clone()).collect())
}
