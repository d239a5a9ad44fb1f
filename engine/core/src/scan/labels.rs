//! The `label()` UDF. Filters on labels are pushed down as calls to it, and prune the files to scan.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, col,
};
use perfql_sql::rewrite::Rewrite;

use crate::profile::ProfileSet;

const NAME: &str = "label";

pub(crate) fn label_function(profiles: &Arc<ProfileSet>) -> ScalarUDF {
    let section = DocSection { include: true, label: "perfql", description: None };
    let description = "A label of a profile, as in profiles.labels, or NULL. A filter on it skips the other files.";
    let documentation = Documentation::builder(section, description, "label(profile, key)")
        .with_sql_example("SELECT label(profile, 'version'), sum(period) FROM samples GROUP BY 1")
        .build();
    let signature = Signature::exact(vec![DataType::Utf8View; 2], Volatility::Stable);
    ScalarUDF::from(Label { profiles: profiles.clone(), signature, documentation })
}

/// Turns `labels['key']` into `label(profile, 'key')`.
pub(super) fn as_calls(filter: &Expr, profiles: &Arc<ProfileSet>) -> Result<Expr> {
    let rewritten = filter.clone().rewrite_up(&mut |expr| match &expr {
        Expr::ScalarFunction(call)
            if let ("get_field", [Expr::Column(column), Expr::Literal(key, _)]) = (call.name(), &call.args[..])
                && column.name == "labels" =>
        {
            let key = Expr::Literal(key.cast_to(&DataType::Utf8View)?, None);
            Ok(Transformed::yes(label_function(profiles).call(vec![col("profile"), key])))
        }
        _ => Ok(Transformed::no(expr)),
    });
    Ok(rewritten?.data)
}

/// The label keys that a filter reads.
pub(crate) fn keys_in(filter: &Expr) -> Vec<String> {
    let mut keys = Vec::new();
    let _cannot_fail = filter.apply(|expr| {
        if let Expr::ScalarFunction(call) = expr
            && let (NAME, [_, Expr::Literal(key, _)]) = (call.name(), &call.args[..])
        {
            keys.push(key.to_string());
        }
        Ok(TreeNodeRecursion::Continue)
    });
    keys
}

struct Label {
    profiles: Arc<ProfileSet>,
    signature: Signature,
    documentation: Documentation,
}

impl ScalarUDFImpl for Label {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        let (mut values, mut last) = (StringBuilder::new(), ((None, None), None));
        // A scan's batch comes from one profile, so cache the last lookup.
        for asked in arguments[0].as_string_view().iter().zip(arguments[1].as_string_view()) {
            if asked != last.0 {
                let label = |(profile, key)| self.profiles.named(profile)?.label(key).transpose();
                last = (asked, asked.0.zip(asked.1).and_then(label).transpose()?);
            }
            values.append_option(last.1.as_ref());
        }
        Ok(ColumnarValue::Array(Arc::new(values.finish())))
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.profiles, &other.profiles)
    }
}

impl Eq for Label {}

impl Hash for Label {
    fn hash<H: Hasher>(&self, state: &mut H) {
        NAME.hash(state);
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(NAME)
    }
}
