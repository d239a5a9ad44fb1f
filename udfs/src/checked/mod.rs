//! Integer arithmetic that fails on overflow, where DataFusion's wraps.

mod sum;

use datafusion::arrow::array::{ArrayRef, Datum};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;
pub(crate) use sum::CheckedSum;

pub(crate) const OPERATORS: [Operator; 3] = [Operator::Plus, Operator::Minus, Operator::Multiply];

/// The error for an overflow in `what`.
pub fn overflow(what: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!(
        "an integer overflowed in {what}\nhint: widen it first, with CAST(x AS DOUBLE) or, to keep every digit, CAST(x AS DECIMAL(38, 0))"
    )
}

/// The function for `+`, `-` or `*` on two integers of one type.
pub fn checked_operator(operator: Operator) -> Option<ScalarUDF> {
    let signature = Signature::numeric(2, Volatility::Immutable);
    OPERATORS.contains(&operator).then(|| CheckedOperator { operator, signature }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedOperator {
    operator: Operator,
    signature: Signature,
}

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

impl CheckedOperator {
    fn name_and_kernel(&self) -> (&'static str, Kernel) {
        match self.operator {
            Operator::Plus => ("_add", numeric::add),
            Operator::Minus => ("_subtract", numeric::sub),
            _ => ("_multiply", numeric::mul),
        }
    }
}

impl ScalarUDFImpl for CheckedOperator {
    fn name(&self) -> &str {
        self.name_and_kernel().0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Field::new(self.name(), call.arg_fields[0].data_type().clone(), is_nullable).into())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        apply(&call.args[0], &call.args[1], self.name_and_kernel().1).map_err(|error| match &error {
            DataFusionError::ArrowError(cause, _) if let ArrowError::ArithmeticOverflow(message) = &**cause => {
                overflow(message.trim_start_matches("Overflow happened on: "))
            }
            _ => error,
        })
    }
}
