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

const STATISTICS: [(&str, Statistic); 17] = [
    ("sum", |it| Some(it.x.sum)),
    ("avg", |it| Some(it.x.sum / it.count)),
    ("var", |it| it.of_sample(it.x.squared_deviations)),
    ("var_pop", |it| Some(it.x.squared_deviations / it.count)),
    ("stddev", |it| it.of_sample(it.x.squared_deviations).map(f64::sqrt)),
    ("stddev_pop", |it| Some((it.x.squared_deviations / it.count).sqrt())),
    ("covar_samp", |it| it.of_sample(it.co_deviations)),
    ("covar_pop", |it| Some(it.co_deviations / it.count)),
    ("corr", Moments::correlation),
    ("regr_r2", |it| it.correlation().map(|correlation| correlation.powi(2))),
    ("regr_slope", Moments::slope),
    ("regr_intercept", |it| it.slope().map(|slope| it.y.mean - slope * it.x.mean)),
    ("regr_avgx", |it| Some(it.x.sum / it.count)),
    ("regr_avgy", |it| Some(it.y.sum / it.count)),
    ("regr_sxx", |it| Some(it.x.squared_deviations)),
    ("regr_syy", |it| Some(it.y.squared_deviations)),
    ("regr_sxy", |it| Some(it.co_deviations)),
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
            let signature = Signature::exact(vec![DataType::Float64; call.params.args.len()], Volatility::Immutable);
            call.fun = WindowFunctionDefinition::AggregateUDF(Arc::new(OfFrame { statistic, signature }.into()));
            Ok(Transformed::yes(Expr::WindowFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    })
}

/// The arguments of one row, in SQL's order: y, then x. A function of one argument has it as both.
type Point = (f64, f64);

fn points(arguments: &[ArrayRef]) -> impl Iterator<Item = Point> {
    let [ys, xs] = [0, arguments.len() - 1].map(|at| arguments[at].as_primitive::<Float64Type>());
    ys.iter().zip(xs).filter_map(|(y, x)| y.zip(x))
}

/// The moments of one argument.
#[derive(Clone, Copy, Debug)]
struct Marginal {
    sum: f64,
    /// The sum over the count would be rounded, and equal values would then deviate from it.
    mean: f64,
    squared_deviations: f64,
}

/// Of one point or more.
#[derive(Clone, Copy, Debug)]
struct Moments {
    count: f64,
    y: Marginal,
    x: Marginal,
    co_deviations: f64,
}

impl Moments {
    fn of((y, x): Point) -> Moments {
        let deviation = |value: f64| if value.is_finite() { 0.0 } else { f64::NAN };
        let marginal = |value: f64| Marginal { sum: value, mean: value, squared_deviations: deviation(value) };
        Moments { count: 1.0, y: marginal(y), x: marginal(x), co_deviations: deviation(y) * deviation(x) }
    }

    fn of_sample(self, deviations: f64) -> Option<f64> {
        (self.count > 1.0).then(|| deviations / (self.count - 1.0))
    }

    fn slope(self) -> Option<f64> {
        (self.count > 1.0 && self.x.squared_deviations != 0.0).then(|| self.co_deviations / self.x.squared_deviations)
    }

    fn correlation(self) -> Option<f64> {
        let spread = self.x.squared_deviations.sqrt() * self.y.squared_deviations.sqrt();
        (self.count > 1.0 && spread != 0.0).then(|| self.co_deviations / spread)
    }

    /// By the formula of Chan, Golub and LeVeque.
    fn and(self, other: Option<Moments>) -> Moments {
        let Some(other) = other else { return self };
        let count = self.count + other.count;
        let share_of_other = other.count / count;
        let weight = self.count * share_of_other;
        let join = |one: Marginal, other: Marginal| Marginal {
            sum: one.sum + other.sum,
            mean: one.mean + (other.mean - one.mean) * share_of_other,
            squared_deviations: one.squared_deviations
                + other.squared_deviations
                + (other.mean - one.mean).powi(2) * weight,
        };
        let between = (other.y.mean - self.y.mean) * (other.x.mean - self.x.mean) * weight;
        let co_deviations = self.co_deviations + other.co_deviations + between;
        Moments { count, y: join(self.y, other.y), x: join(self.x, other.x), co_deviations }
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
    /// The oldest point is last. Each item covers its point and the ones below it.
    older: Vec<Moments>,
    newer: Vec<Point>,
    of_newer: Option<Moments>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for point in points(arguments) {
            self.newer.push(point);
            self.of_newer = Some(Moments::of(point).and(self.of_newer));
        }
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for _ in points(arguments) {
            if self.older.is_empty() {
                self.of_newer = None;
                for point in self.newer.drain(..).rev() {
                    self.older.push(Moments::of(point).and(self.older.last().copied()));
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
        self.older.capacity() * size_of::<Moments>() + self.newer.capacity() * size_of::<Point>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window's frame is not split between partitions")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window's frame is not split between partitions")
    }
}
