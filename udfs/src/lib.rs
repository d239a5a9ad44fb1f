//! perfql's SQL functions. They know columns, never files, and no result depends on an earlier call.

mod assert;
mod checked;
mod count_distinct;
mod cpu_list;
mod event_ids;
mod hex;
mod lists;
mod memory;
mod numbers;
mod paths;
mod percentile;
mod pooling;
mod runs;
mod scalar;
mod sort_keys;
mod stable_names;
mod stacks;
mod streams;
mod time_filter;
pub mod times;
mod windows;
mod wording;

pub use assert::{AssertionFailed, Inconclusive};
pub use checked::{checked_operator, overflow};
pub use count_distinct::count_distinct;
use datafusion::common::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
pub use event_ids::{CLOCKS, event_id, id_of_event};
pub use lists::split_names;
pub use memory::mem_classes;
pub use numbers::whole_quotient;
pub use windows::Looks;
pub use wording::{command_file, format_amount};

pub fn scalar_functions() -> Vec<ScalarUDF> {
    let groups = [
        assert::functions(),
        cpu_list::functions(),
        hex::functions(),
        lists::functions(),
        memory::functions(),
        numbers::functions(),
        paths::functions(),
        runs::functions(),
        sort_keys::functions(),
        stable_names::functions(),
        stacks::functions(),
        streams::functions(),
        wording::functions(),
    ];
    let simplified = [sort_keys::grouped_by().into(), time_filter::function().into(), event_id(), pooling::function()];
    groups.into_iter().flatten().map(ScalarUDF::from).chain(simplified).collect()
}

pub fn window_functions() -> Vec<WindowUDF> {
    windows::functions().into_iter().map(WindowUDF::from).collect()
}

/// Adds every function to a session, and replaces DataFusion's `sum` and `percentile_cont`.
pub fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    for function in scalar_functions().into_iter().chain(checked::OPERATORS.into_iter().filter_map(checked_operator)) {
        registry.register_udf(function.into())?;
    }
    if let Ok(length) = registry.udf("length") {
        registry.register_udf(length.as_ref().clone().with_aliases(["len"]).into())?;
    }
    registry.register_udaf(AggregateUDF::from(checked::CheckedSum::default()).into())?;
    registry.register_udaf(AggregateUDF::from(percentile::ExactPercentile::new()).into())?;
    registry.register_udaf(count_distinct().into())?;
    for function in window_functions() {
        registry.register_udwf(function.into())?;
    }
    Ok(())
}
