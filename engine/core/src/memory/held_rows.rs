//! Reserves memory for windows and `unnest`, which DataFusion does not account for.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{DataFusionError, Result};
use datafusion::config::ConfigOptions;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, ReplaceChildrenOptions,
};
use futures::StreamExt;

type Plan = Arc<dyn ExecutionPlan>;

/// Inserts a [`ReserveExec`] below each window and unnest node.
#[derive(Debug)]
pub(crate) struct CountHeldRows;

impl PhysicalOptimizerRule for CountHeldRows {
    fn name(&self) -> &str {
        "count_held_rows"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let counted = plan.transform_down(|node| {
            let holder = match node.downcast_ref::<UnnestExec>() {
                Some(unnest) => {
                    Holder::Unnest(unnest.list_column_indices().iter().map(|it| it.index_in_input_schema).collect())
                }
                None if node.is::<WindowAggExec>() => Holder::Window,
                None if node.is::<BoundedWindowAggExec>() => Holder::Frames,
                // The nodes below run on workers, which do not know `ReserveExec`.
                None if node.name() == "NetworkCoalesceExec" => {
                    return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
                }
                None => return Ok(Transformed::no(node)),
            };
            let input = Arc::new(ReserveExec { input: node.children()[0].clone(), holder });
            node.replace_children(vec![input], ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute))
                .map(Transformed::yes)
        });
        Ok(counted?.data)
    }
}

#[derive(Clone, Debug)]
enum Holder {
    /// A window that buffers all its rows, and then copies them into one batch.
    Window,
    /// A window that buffers only its open frames. Their size is unknown here, but an aborted query still stops.
    Frames,
    /// An unnest of the lists in these columns. It copies a row's other columns for every item, all at once.
    Unnest(Arc<[usize]>),
}

/// Passes each batch on after reserving the memory that the parent node will need for it.
#[derive(Debug)]
struct ReserveExec {
    input: Plan,
    holder: Holder,
}

/// The size of a copy of `array`. A view array's data buffers are shared, so they do not count.
fn copied_bytes(array: &dyn Array) -> usize {
    match array.as_list_opt::<i32>() {
        Some(lists) => {
            let (first, end) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
            4 * lists.len() + copied_bytes(&lists.values().slice(first, end - first))
        }
        None if matches!(array.data_type(), DataType::Utf8View | DataType::BinaryView) => 16 * array.len(),
        None => array.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

fn unnested_bytes(batch: &RecordBatch, unnested: &[usize]) -> usize {
    let lists = unnested.iter().filter_map(|&column| batch.column(column).as_list_opt::<i32>());
    let longest = lists.flat_map(|lists| lists.offsets().lengths()).max().unwrap_or(0);
    let others = batch.columns().iter().enumerate().filter(|(column, _)| !unnested.contains(column));
    (others.map(|(_, array)| copied_bytes(array)).sum::<usize>() / batch.num_rows().max(1)).saturating_mul(longest)
}

impl DisplayAs for ReserveExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for ReserveExec {
    fn name(&self) -> &str {
        "ReserveExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(ReserveExec { input: children.swap_remove(0), holder: self.holder.clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (holder, mut kept) = (self.holder.clone(), RecordBatchMemoryCounter::new());
        let advice = match holder {
            Holder::Window | Holder::Frames => "a window holds its rows: aggregate before it, or select fewer columns",
            Holder::Unnest(_) => "unnest copies the other columns for each item: select fewer",
        };
        let reservation = MemoryConsumer::new(self.name()).register(context.memory_pool());
        let batches = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            let granted = match &holder {
                Holder::Window => {
                    let copy: usize = batch.columns().iter().map(|column| copied_bytes(column)).sum();
                    reservation.try_grow(kept.count_batch(&batch) + copy)
                }
                Holder::Frames => reservation.try_grow(0),
                Holder::Unnest(columns) => reservation.try_resize(unnested_bytes(&batch, columns).min(usize::MAX / 4)),
            };
            granted.map(|()| batch).map_err(|_| DataFusionError::ResourcesExhausted(advice.into()))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
