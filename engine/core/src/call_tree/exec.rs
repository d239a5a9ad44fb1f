//! The physical plan node of the call tree operator.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, collect, execute_stream,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::{TryStreamExt, stream};

use super::MergeStacks;
use super::gather::Gatherer;
use super::output::Output;
use super::shape::Shape;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) struct MergeStacksPlanner;

#[async_trait]
impl ExtensionPlanner for MergeStacksPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Plan],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(MergeStacks { shape, .. }) = node.as_any().downcast_ref() else { return Ok(None) };
        let (equivalences, whole) = (EquivalenceProperties::new(shape.schema()), Partitioning::UnknownPartitioning(1));
        let properties = PlanProperties::new(equivalences, whole, EmissionType::Final, Boundedness::Bounded).into();
        Ok(Some(Arc::new(MergeStacksExec { inputs: inputs.to_vec(), shape: shape.clone(), properties })))
    }
}

#[derive(Clone, Debug)]
struct MergeStacksExec {
    inputs: Vec<Plan>,
    shape: Shape,
    properties: Arc<PlanProperties>,
}

impl MergeStacksExec {
    /// Runs the inputs one after another, so that each one's memory is freed before the next starts.
    async fn run(self, context: Arc<TaskContext>) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let settings = collect(self.inputs[2].clone(), context.clone()).await?;
        let reservation = MemoryConsumer::new("MergeStacks").register(context.memory_pool());
        let mut gatherer = Gatherer::new(self.shape, &settings)?;
        for (input, add) in self.inputs.into_iter().zip([Gatherer::add_nodes, Gatherer::add_weights]) {
            let mut batches = execute_stream(input, context.clone())?;
            while let Some(batch) = batches.try_next().await? {
                add(&mut gatherer, &batch)?;
                reservation.try_resize(gatherer.bytes())?;
            }
        }
        let output = SpawnedTask::spawn_blocking(move || Output::new(gatherer.finish()?, &settings)).await;
        let output = output.map_err(|fault| DataFusionError::ExecutionJoin(fault.into()))??;
        Ok(output.batches(context.session_config().batch_size()))
    }
}

impl DisplayAs for MergeStacksExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("MergeStacksExec")
    }
}

impl ExecutionPlan for MergeStacksExec {
    fn name(&self) -> &str {
        "MergeStacksExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(MergeStacksExec { inputs, ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = stream::once(self.clone().run(context)).map_ok(stream::iter).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
