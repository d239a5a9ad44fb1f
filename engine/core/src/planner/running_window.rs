//! Streams the window functions that need only the rows before the current one, or the one after it.
//!
//! DataFusion's `WindowAggExec` would buffer all their rows.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{concat, partition};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::get_row_at_idx;
use datafusion::common::{Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::PartitionEvaluator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::window::{StandardWindowExpr, StandardWindowFunctionExpr, WindowExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::{WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;
use perfql_udfs::Looks;

/// This rule must run after those that sort and partition a window's input.
#[derive(Debug)]
pub(crate) struct StreamRunningWindows;

impl PhysicalOptimizerRule for StreamRunningWindows {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let streamed = plan.transform_up(|node| {
            Ok(match node.downcast_ref().and_then(RunningWindowExec::of) {
                Some(running) => Transformed::yes(Arc::new(running) as _),
                None => Transformed::no(node),
            })
        });
        Ok(streamed?.data)
    }

    fn name(&self) -> &str {
        "stream_running_windows"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug)]
struct RunningWindowExec {
    window: WindowAggExec,
    calls: Vec<(Arc<dyn StandardWindowFunctionExpr>, Looks)>,
}

impl RunningWindowExec {
    fn of(window: &WindowAggExec) -> Option<RunningWindowExec> {
        let running_call = |expr: &Arc<dyn WindowExpr>| {
            let call = expr.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
            Some((call.clone(), Looks::of(call.as_any().downcast_ref::<WindowUDFExpr>()?.fun())?))
        };
        let calls = window.window_expr().iter().map(running_call).collect::<Option<_>>()?;
        Some(RunningWindowExec { window: window.clone(), calls })
    }

    fn evaluators(&self) -> Result<Vec<Box<dyn PartitionEvaluator>>> {
        self.calls.iter().map(|(call, _)| call.create_evaluator()).collect()
    }

    /// Appends a column for each window function to the non-empty `batch`. `next` is the row that follows it.
    fn extend(&self, batch: &RecordBatch, next: Option<RecordBatch>, open: &mut OpenPartition) -> Result<RecordBatch> {
        let keys_of = |batch| evaluate_expressions_to_arrays(self.window.window_expr()[0].partition_by(), batch);
        let keys = keys_of(batch)?;
        let whole = 0..batch.num_rows();
        let (first_key, last_key) = (get_row_at_idx(&keys, 0)?, get_row_at_idx(&keys, whole.end - 1)?);
        let ranges = if first_key == last_key { vec![whole] } else { partition(&keys)?.ranges() };
        let next_key = next.as_ref().map(|next| get_row_at_idx(&keys_of(next)?, 0)).transpose()?;
        let next = next.as_ref().filter(|_| next_key.as_ref() == Some(&last_key));
        let continues_partition = open.key.replace(last_key) == Some(first_key);

        let arguments: Vec<Vec<ArrayRef>> =
            self.calls.iter().map(|(call, _)| call.evaluate_args(batch)).try_collect()?;
        let mut pieces = vec![Vec::new(); self.calls.len()];
        for rows in ranges {
            if rows.start > 0 || !continues_partition {
                open.evaluators = self.evaluators()?;
            }
            for (((call, looks), evaluator), (arguments, pieces)) in
                self.calls.iter().zip(&mut open.evaluators).zip(arguments.iter().zip(&mut pieces))
            {
                let mut arguments = arguments.iter().map(|it| it.slice(rows.start, rows.len())).collect_vec();
                let next = next.filter(|_| *looks == Looks::OneAhead && rows.end == batch.num_rows());
                if let Some(next) = next {
                    let pairs = arguments.iter().zip(call.evaluate_args(next)?);
                    arguments = pairs.map(|(own, next)| concat(&[own, &next])).try_collect()?;
                }
                let count = rows.len() + usize::from(next.is_some());
                pieces.push(evaluator.evaluate_all(&arguments, count)?.slice(0, rows.len()));
            }
        }
        let results = pieces.iter().map(|pieces| concat(&pieces.iter().map(AsRef::as_ref).collect_vec()));
        let columns = batch.columns().iter().cloned().map(Ok).chain(results).try_collect()?;
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

/// The window partition that the last batch ended in.
#[derive(Default)]
struct OpenPartition {
    key: Option<Vec<ScalarValue>>,
    evaluators: Vec<Box<dyn PartitionEvaluator>>,
}

impl DisplayAs for RunningWindowExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "RunningWindowExec: [{}]", self.calls.iter().map(|(call, _)| call.name()).format(", "))
    }
}

impl ExecutionPlan for RunningWindowExec {
    fn name(&self) -> &str {
        "RunningWindowExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.window.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.window.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.window.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let window = WindowAggExec::try_new(self.window.window_expr().to_vec(), children[0].clone(), true)?;
        Ok(Arc::new(RunningWindowExec { window, calls: self.calls.clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.window.input().execute(partition, context)?;
        let with_rows = batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed().peekable();
        let looks_ahead = self.calls.iter().any(|(_, looks)| *looks == Looks::OneAhead);
        let state = (self.clone(), with_rows, OpenPartition::default());
        let extended = stream::try_unfold(state, move |(node, mut batches, mut open)| async move {
            let Some(batch) = batches.try_next().await? else { return Ok(None) };
            let next = if looks_ahead { Pin::new(&mut batches).peek().await } else { None };
            let next_row = next.and_then(|next| next.as_ref().ok()).map(|next| next.slice(0, 1));
            Ok(Some((node.extend(&batch, next_row, &mut open)?, (node, batches, open))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), extended)))
    }
}
