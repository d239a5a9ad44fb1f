//! DataFusion subtracts the rows that leave a window's frame. With DOUBLEs, a NaN or a huge value then spoils every later
//! row: a sum over `ROWS 1 PRECEDING` of 1e17, 1, 3 ends in 0. These functions only ever add the rows that are in the frame.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, Expr, ExprSchemable, LogicalPlan, ReversedUDAF, Signature, Volatility,
    WindowFunctionDefinition,
};

type Statistic = fn(Moments) -> Option<f64>;

const STATISTICS: [(&str, Statistic); 6] = [
    ("sum", |it| Some(it.sum)),
    ("avg", |it| Some(it.mean())),
    ("var", Moments::sample_variance),
    ("var_pop", |it| Some(it.squared_deviations / it.count)),
    ("stddev", |it| it.sample_variance().map(f64::sqrt)),
    ("stddev_pop", |it| Some((it.squared_deviations / it.count).sqrt())),
];

fn slides(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(call) if !call.params.distinct && !call.params.window_frame.is_ever_expanding())
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(node, LogicalPlan::Window(_)) {
        return Ok(Transformed::no(node));
    }
    let schema = merge_schema(&node.inputs());
    let is_double = |value: &Expr| value.get_type(&schema).is_ok_and(|it| it == DataType::Float64);
    super::map_exprs(node, slides, |expr| match expr {
        Expr::WindowFunction(mut call)
            if let Some(statistic) = STATISTICS.iter().position(|(name, _)| *name == call.fun.name())
                && call.params.args.iter().all(is_double) =>
        {
            let signature = Signature::exact(vec![DataType::Float64], Volatility::Immutable);
            call.fun = WindowFunctionDefinition::AggregateUDF(Arc::new(OfFrame { statistic, signature }.into()));
            Ok(Transformed::yes(Expr::WindowFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    })
}

/// Of one value or more.
#[derive(Clone, Copy, Debug)]
struct Moments {
    count: f64,
    sum: f64,
    squared_deviations: f64,
}

impl Moments {
    fn of(value: f64) -> Moments {
        Moments { count: 1.0, sum: value, squared_deviations: if value.is_finite() { 0.0 } else { f64::NAN } }
    }

    fn mean(self) -> f64 {
        self.sum / self.count
    }

    fn sample_variance(self) -> Option<f64> {
        (self.count > 1.0).then(|| self.squared_deviations / (self.count - 1.0))
    }

    /// By the formula of Chan, Golub and LeVeque.
    fn and(self, other: Option<Moments>) -> Moments {
        let Some(other) = other else { return self };
        let count = self.count + other.count;
        let between = (self.mean() - other.mean()).powi(2) * self.count * other.count / count;
        let squared_deviations = self.squared_deviations + other.squared_deviations + between;
        Moments { count, sum: self.sum + other.sum, squared_deviations }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OfFrame {
    /// An index into [`STATISTICS`].
    statistic: usize,
    signature: Signature,
}

impl AggregateUDFImpl for OfFrame {
    fn name(&self) -> &str {
        STATISTICS[self.statistic].0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let statistic = STATISTICS[self.statistic].1;
        Ok(Box::new(Frame { statistic, older: Vec::new(), newer: Vec::new(), of_newer: None }))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

/// A queue made of two stacks.
#[derive(Debug)]
struct Frame {
    statistic: Statistic,
    /// The oldest value is last. Each item covers its value and the ones below it.
    older: Vec<Moments>,
    newer: Vec<f64>,
    of_newer: Option<Moments>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for value in arguments[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.of_newer = Some(Moments::of(value).and(self.of_newer));
        }
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for _ in arguments[0].as_primitive::<Float64Type>().iter().flatten() {
            if self.older.is_empty() {
                self.of_newer = None;
                for value in self.newer.drain(..).rev() {
                    self.older.push(Moments::of(value).and(self.older.last().copied()));
                }
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let all = self.older.last().map(|older| older.and(self.of_newer)).or(self.of_newer);
        Ok(all.and_then(self.statistic).into())
    }

    fn size(&self) -> usize {
        self.older.capacity() * size_of::<Moments>() + self.newer.capacity() * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window's frame is not split between partitions")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window's frame is not split between partitions")
    }
}
