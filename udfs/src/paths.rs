//! `in_cgroup()`.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::scalar::{Declaration, Scalar, TEXT};

pub(crate) fn functions() -> Vec<Scalar> {
    let declaration = Declaration::new(
        "in_cgroup(cgroup, path)",
        &[TEXT, TEXT],
        DataType::Boolean,
        "Whether cgroup is path or lies below it. Unlike LIKE, '/web' does not match '/web2', and _ is no wildcard.",
        "SELECT count(*) FROM samples WHERE in_cgroup(cgroup, '/system.slice')",
    );
    vec![Scalar { declaration, run: in_cgroup }]
}

fn in_cgroup(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let below_root = |path| Path::new(str::trim_start_matches(path, '/'));
    let pairs = arguments[0].as_string_view().iter().zip(arguments[1].as_string_view());
    Ok(Arc::new(
        pairs.map(|(cgroup, path)| Some(below_root(cgroup?).starts_with(below_root(path?)))).collect::<BooleanArray>(),
    ))
}
