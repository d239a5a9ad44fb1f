//! `_symbol_flags()`: what a suggested command needs, to find the names that this session finds.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use perfql_symbols::SymbolOptions;

/// The function gives text for a shell, with a space before each flag.
pub(crate) fn symbol_flags_function(options: &SymbolOptions) -> ScalarUDF {
    let given = [("symfs", &options.symfs), ("kallsyms", &options.kallsyms), ("vmlinux", &options.vmlinux)];
    let flags = String::from_iter(given.into_iter().filter_map(|(flag, path)| {
        Some(format!(" --{flag} {}", shlex::try_quote(&path.as_ref()?.to_string_lossy()).ok()?))
    }));
    let text = move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(flags.as_str().into()));
    create_udf("_symbol_flags", vec![], DataType::Utf8, Volatility::Stable, Arc::new(text))
}
