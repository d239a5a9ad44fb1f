//! `pooled_profile()`: the name that a profile's rows count under.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit, when,
};

use crate::scalar::{Declaration, DeclaredFunction, TEXT};

/// The call is planned as a CASE, so that a constant `pooled` costs nothing and filters on the result reach the scans.
#[derive(Debug)]
struct AsCase;

pub(crate) fn function() -> ScalarUDF {
    let declaration = Declaration::new(
        "pooled_profile(profile, pooled)",
        &[TEXT, DataType::Boolean],
        TEXT,
        "'(pooled)' if pooled is true, and else the profile's name. Reports group by it.",
        "SELECT pooled_profile(profile, true), count(*) FROM samples GROUP BY 1",
    );
    DeclaredFunction { declaration, run: AsCase }.into()
}

impl ScalarUDFImpl for DeclaredFunction<AsCase> {
    fn name(&self) -> &str {
        self.declaration.name
    }

    fn signature(&self) -> &Signature {
        &self.declaration.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.declaration.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(TEXT)
    }

    fn simplify(&self, arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let pool = lit(ScalarValue::Utf8View(Some("(pooled)".into())));
        Ok(ExprSimplifyResult::Simplified(when(arguments[1].clone(), pool).otherwise(arguments[0].clone())?))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("pooled_profile() was not simplified")
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.declaration.documentation)
    }
}
