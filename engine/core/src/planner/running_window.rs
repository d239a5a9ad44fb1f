//! Streams the window functions that need only the rows before the current one.
//!
//! DataFusion's own node would hold all their rows at once.

use std::fmt;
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
use futures::{StreamExt, TryStreamExt, future};
use itertools::Itertools;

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
    calls: Vec<Arc<dyn StandardWindowFunctionExpr>>,
}

impl RunningWindowExec {
    fn of(window: &WindowAggExec) -> Option<RunningWindowExec> {
        let running_call = |expr: &Arc<dyn WindowExpr>| {
            let call = expr.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
            perfql_udfs::is_running_window(call.as_any().downcast_ref::<WindowUDFExpr>()?.fun()).then(|| call.clone())
        };
        let calls = window.window_expr().iter().map(running_call).collect::<Option<_>>()?;
        Some(RunningWindowExec { window: window.clone(), calls })
    }

    fn evaluators(&self) -> Result<Vec<Box<dyn PartitionEvaluator>>> {
        self.calls.iter().map(|call| call.create_evaluator()).collect()
    }

    /// Appends a column for each window function to `batch`, which must have rows.
    fn extend(&self, batch: &RecordBatch, open: &mut OpenPartition) -> Result<RecordBatch> {
        let keys = evaluate_expressions_to_arrays(self.window.window_expr()[0].partition_by(), batch)?;
        let whole = 0..batch.num_rows();
        let (first_key, last_key) = (get_row_at_idx(&keys, 0)?, get_row_at_idx(&keys, whole.end - 1)?);
        let ranges = if first_key == last_key { vec![whole] } else { partition(&keys)?.ranges() };
        let continues_partition = open.key.replace(last_key) == Some(first_key);

        let arguments: Vec<Vec<ArrayRef>> = self.calls.iter().map(|call| call.evaluate_args(batch)).try_collect()?;
        let mut pieces = vec![Vec::new(); self.calls.len()];
        for rows in ranges {
            if rows.start > 0 || !continues_partition {
                open.evaluators = self.evaluators()?;
            }
            for ((evaluator, arguments), pieces) in open.evaluators.iter_mut().zip(&arguments).zip(&mut pieces) {
                let arguments = arguments.iter().map(|argument| argument.slice(rows.start, rows.len())).collect_vec();
                pieces.push(evaluator.evaluate_all(&arguments, rows.len())?);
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
        write!(out, "RunningWindowExec: [{}]", self.calls.iter().map(|call| call.name()).format(", "))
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
        let (node, mut open) = (self.clone(), OpenPartition::default());
        let batches = self.window.input().execute(partition, context)?;
        let with_rows = batches.try_filter(|batch| future::ready(batch.num_rows() > 0));
        let extended = with_rows.map(move |batch| node.extend(&batch?, &mut open));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), extended)))
    }
}
