//! The functions that choose among a session's profiles: `in_profiles()` and `_listed_profiles()`.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, create_udf, lit,
};
use datafusion::prelude::SessionContext;

use crate::profile::ProfileSet;
use crate::scan::label_function;

/// A longer list of `key=value` items is taken as profile paths with folders such as `host=a`, not as labels.
const MAX_LABELS: usize = 8;

pub(crate) fn install(context: &SessionContext, profiles: &Arc<ProfileSet>) -> Result<()> {
    let section = DocSection { include: true, label: "perfql", description: None };
    let description = "Whether names includes the profile. It is a name, a folder, a glob, or a comma-separated list of those; or a constant such as 'version=2,host=a', whose labels must all match.";
    let documentation = Documentation::builder(section, description, "in_profiles(profile, names)")
        .with_sql_example("SELECT count(*) FROM samples WHERE in_profiles(profile, 'old/*')")
        .build();
    let signature = Signature::exact(vec![DataType::Utf8View; 2], Volatility::Stable);
    let (is_named, label) = (context.udf("_is_named")?, label_function(profiles));
    context.register_udf(ScalarUDF::from(InProfiles { is_named, label, signature, documentation }));

    // Unlike the `profiles` table, `_listed_profiles()` includes skipped files.
    let profiles = profiles.clone();
    let list = move |_: &[ColumnarValue]| {
        let names = Vec::from_iter(profiles.handles().iter().map(|handle| ScalarValue::from(handle.name())));
        Ok(ColumnarValue::Scalar(ScalarValue::List(ScalarValue::new_list_nullable(&names, &DataType::Utf8))))
    };
    let names = DataType::new_list(DataType::Utf8, true);
    context.register_udf(create_udf("_listed_profiles", vec![], names, Volatility::Stable, Arc::new(list)));
    Ok(())
}

/// The `in_profiles` UDF. It simplifies to tests of the name and of labels, which pushdown uses to prune files.
#[derive(Debug, PartialEq, Eq, Hash)]
struct InProfiles {
    is_named: Arc<ScalarUDF>,
    label: ScalarUDF,
    signature: Signature,
    documentation: Documentation,
}

impl ScalarUDFImpl for InProfiles {
    fn name(&self) -> &str {
        "in_profiles"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.is_named.invoke_with_args(call)
    }

    fn simplify(&self, arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let Some(names) = arguments[1].as_literal().and_then(|it| it.try_as_str()?) else {
            return Ok(ExprSimplifyResult::Original(arguments));
        };
        let has_label = |item: &str| {
            let (key, value) = item.split_once('=').filter(|(key, _)| !key.contains('/'))?;
            let key = lit(ScalarValue::Utf8View(Some(key.trim().into())));
            Some(self.label.call(vec![arguments[0].clone(), key]).eq(lit(value.trim())).is_true())
        };
        let tests =
            names.split(',').map(has_label).collect::<Option<Vec<_>>>().filter(|tests| tests.len() <= MAX_LABELS);
        let is_named = self.is_named.call(arguments.clone());
        Ok(ExprSimplifyResult::Simplified(match tests {
            // Skip the name test, which would treat the commas as OR. Labels must all match.
            Some(tests) if tests.len() > 1 && !names.contains('/') => tests.into_iter().fold(lit(true), Expr::and),
            Some(tests) => is_named.or(tests.into_iter().fold(lit(true), Expr::and)),
            None => is_named,
        }))
    }
}
