//! A number for each `event_name`, which is cheaper to compare in every group of a sum than the name.

use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;
use rustc_hash::FxBuildHasher;

use crate::scalar::{Declaration, Scalar, TEXT};

/// The events whose periods are nanoseconds on a CPU.
pub const CLOCKS: [&str; 2] = ["cpu-clock", "task-clock"];

/// The same in every process. The clocks have the two least ids, so no other event lies between them.
pub fn id_of_event(event_name: &str) -> i64 {
    match CLOCKS.iter().position(|clock| *clock == event_name) {
        Some(clock) => i64::MIN + clock as i64,
        None => (FxBuildHasher.hash_one(event_name) >> 1) as i64,
    }
}

pub fn event_id() -> ScalarUDF {
    let description = "A number that stands for an event_name.";
    let declaration =
        Declaration::new("_event_id(event_name)", &[TEXT], DataType::Int64, description, "SELECT _event_id('cycles')");
    let run = |arguments: &[ArrayRef]| {
        let names = arguments[0].as_string_view();
        let (mut ids, mut last) = (Vec::with_capacity(names.views().len()), None);
        for (row, &view) in names.views().iter().enumerate() {
            let known = last.filter(|(last_view, _)| *last_view == view);
            ids.push(last.insert(known.unwrap_or_else(|| (view, id_of_event(names.value(row))))).1);
        }
        Ok(Arc::new(Int64Array::new(ids.into(), arguments[0].nulls().cloned())) as ArrayRef)
    };
    Scalar { declaration, run }.into()
}
