//! What the view `sort_keys` is written with: how a key is grouped, and perf's spelling of raw values.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Int64Type, UInt64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{ColumnarValue, Documentation, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature};

use crate::scalar::{AS_GIVEN, Declaration, DeclaredFunction, Scalar, TEXT};

pub(crate) fn functions() -> Vec<Scalar> {
    let function = |syntax, takes, description, example, run| Scalar {
        declaration: Declaration::new(syntax, &[takes], TEXT, description, example),
        run,
    };
    vec![
        function(
            "hex_address(addr)",
            DataType::UInt64,
            "An address as perf prints it: 0x and 16 digits.",
            "SELECT hex_address(ip), count(*) FROM samples GROUP BY 1",
            |arguments| words(arguments, |address| format!("{address:#018x}")),
        ),
        function(
            "transaction_flags(transaction)",
            DataType::UInt64,
            "Why a memory transaction aborted, such as TX SYNC, and then the abort code after a colon.",
            "SELECT transaction_flags(transaction), count(*) FROM samples GROUP BY 1",
            |arguments| words(arguments, transaction_flags),
        ),
        function(
            "page_size(bytes)",
            DataType::Int64,
            "A page size as 4K, 2M or 1G. NULL for 0, which the kernel gives when it does not know.",
            "SELECT page_size(data_page_size), count(*) FROM samples GROUP BY 1",
            |arguments| {
                let sizes = arguments[0].as_primitive::<Int64Type>().iter();
                Ok(Arc::new(sizes.map(|bytes| page_size(bytes?)).collect::<StringViewArray>()))
            },
        ),
    ]
}

fn words(arguments: &[ArrayRef], spell: fn(u64) -> String) -> Result<ArrayRef> {
    Ok(Arc::new(
        arguments[0].as_primitive::<UInt64Type>().iter().map(|word| word.map(spell)).collect::<StringViewArray>(),
    ))
}

/// The bits are the kernel's `PERF_TXN_*`.
fn transaction_flags(word: u64) -> String {
    const FLAGS: [&str; 8] = ["EL", "TX", "SYNC", "ASYNC", "RETRY", "CON", "CAP-WRITE", "CAP-READ"];
    const SYNC_OR_ASYNC: u64 = 0b1100;
    let set = FLAGS.iter().zip(0..).filter(|(_, bit)| word >> bit & 1 == 1);
    let mut names: Vec<String> = set.map(|(name, _)| name.to_string()).collect();
    names.extend((word != 0 && word & SYNC_OR_ASYNC == 0).then(|| "NEITHER".into()));
    names.extend((word >> 32 != 0).then(|| format!(":{:x}", word >> 32)));
    names.join(" ")
}

fn page_size(bytes: i64) -> Option<String> {
    let (shift, unit) =
        [(30, 'G'), (20, 'M'), (10, 'K'), (0, 'B')].into_iter().find(|(shift, _)| bytes >> shift > 0)?;
    Some(format!("{}{unit}", bytes >> shift))
}

#[derive(Debug)]
pub(crate) struct FirstArgument;

pub(crate) fn grouped_by() -> DeclaredFunction<FirstArgument> {
    let declaration = Declaration::new(
        "grouped_by(value, part, ...)",
        &[],
        AS_GIVEN,
        "The value. In sort_keys it tells a report to group and sort by the parts, and to work the value out once for each row. That keeps two functions of one name apart, and is faster than grouping by text.",
        "SELECT grouped_by(concat(tid, ':', comm), tid, comm) AS thread FROM samples",
    );
    DeclaredFunction { declaration, run: FirstArgument }
}

impl ScalarUDFImpl for DeclaredFunction<FirstArgument> {
    fn name(&self) -> &str {
        self.declaration.name
    }

    fn signature(&self) -> &Signature {
        &self.declaration.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        if given.len() < 2 {
            return plan_err!("call it as {}", self.declaration.documentation.syntax_example);
        }
        Ok(given.to_vec())
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(given[0].clone())
    }

    fn simplify(&self, mut arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(ExprSimplifyResult::Simplified(arguments.swap_remove(0)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.declaration.documentation)
    }
}
