//! `in_time_ranges()`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{ColumnarValue, Documentation, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature, lit};

use crate::scalar::{Declaration, DeclaredFunction, LastParsed, TEXT, invoke};
use crate::times::{TimeRange, TimeRanges};

#[derive(Debug)]
pub(crate) struct InTimeRanges;

pub(crate) fn function() -> DeclaredFunction<InTimeRanges> {
    let declaration = Declaration::new(
        "in_time_ranges(time, ranges, first, last)",
        &[DataType::Int64, TEXT, DataType::Int64, DataType::Int64],
        DataType::Boolean,
        "Whether a time is in the ranges of perf's --time: seconds such as '12.5,13', or percentages such as '10%/2' or '0%-10%,30%-40%'. Percentages are of the span from first to last.",
        "SELECT count(*) FROM samples JOIN runs USING (profile) WHERE in_time_ranges(time, '10%/2', first_sample_time, last_sample_time)",
    );
    DeclaredFunction { declaration, run: InTimeRanges }
}

fn parse(text: &str) -> Result<TimeRanges> {
    text.parse().map_err(|problem| exec_datafusion_err!("{problem}"))
}

fn bounds((start, end): TimeRange) -> (i64, i64) {
    (start.unwrap_or(0) as i64, end.map_or(i64::MAX, |end| end as i64))
}

fn in_time_ranges(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let [times, firsts, lasts] = [0, 2, 3].map(|index| arguments[index].as_primitive::<Int64Type>());
    let mut parsed = LastParsed::new();
    let mut resolved = (None, Vec::new());
    let rows = times.iter().zip(arguments[1].as_string_view()).zip(firsts.iter().zip(lasts));
    let verdicts = rows.map(|((time, text), (first, last))| {
        let Some(text) = text else { return Ok(None) };
        let ranges = parsed.get(text, parse)?;
        let span = if matches!(ranges, TimeRanges::Absolute(_)) { Some((0, 0)) } else { first.zip(last) };
        let Some((time, (first, last))) = time.zip(span) else { return Ok(None) };
        if resolved.0 != Some((text, first, last)) {
            resolved = (Some((text, first, last)), ranges.resolve((first.max(0) as u64, last.max(0) as u64)));
        }
        Ok(Some(resolved.1.iter().copied().map(bounds).any(|(start, end)| (start..=end).contains(&time))))
    });
    Ok(Arc::new(verdicts.collect::<Result<BooleanArray>>()?))
}

impl ScalarUDFImpl for DeclaredFunction<InTimeRanges> {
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
        Ok(DataType::Boolean)
    }

    /// Seconds become comparisons, by which a scan skips blocks.
    fn simplify(&self, arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        /// More comparisons than this would nest too deeply for the optimizer.
        const MOST_RANGES: usize = 32;
        if let Expr::Literal(text, _) = &arguments[1]
            && let Some(Ok(TimeRanges::Absolute(ranges))) = text.try_as_str().flatten().map(str::parse)
            && ranges.len() <= MOST_RANGES
        {
            let test = |(start, end): (i64, i64)| arguments[0].clone().between(lit(start), lit(end));
            let tests = ranges.into_iter().map(bounds).map(test);
            return Ok(ExprSimplifyResult::Simplified(tests.reduce(Expr::or).unwrap_or(lit(false))));
        }
        Ok(ExprSimplifyResult::Original(arguments))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(in_time_ranges, &call.args)
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.declaration.documentation)
    }
}
