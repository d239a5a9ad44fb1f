//! Splits a physical plan into the stages that workers run and the rest, which the coordinator runs.
//!
//! A stage is a scan and the nodes above it whose partition N reads only their input's partition N. Each partition
//! becomes a task, so the rest of the plan gets the same rows in the same order as it would without workers.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{ChildrenPropertiesMode, ExecutionPlan, ReplaceChildrenOptions};
use datafusion_distributed::{
    DistributedExec, DistributedLeafExec, NetworkBoundary, NetworkCoalesceExec, RouteTasksEvent,
    RouteTasksEventResponse, Stage,
};
use datafusion_proto::bytes::{physical_plan_from_bytes, physical_plan_to_bytes};
use uuid::Uuid;

use super::{Cluster, SharedScanExec};

type Plan = Arc<dyn ExecutionPlan>;

/// Whether a worker may run `node` above its scan. None of these nodes touches a file or the network.
pub(super) fn runs_on_workers(node: &Plan) -> bool {
    node.is::<ProjectionExec>()
        || node.is::<FilterExec>()
        || node.is::<AggregateExec>()
        || node.is::<UnnestExec>()
        || node.is::<SortExec>()
        || node.is::<LocalLimitExec>()
}

/// Whether `node` has no volatile expression such as `random()`. A retried task must produce the same rows.
fn is_repeatable(node: &Plan) -> bool {
    let stop_if_volatile =
        &mut |expr: &_| Ok(if is_volatile(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    node.apply_expressions(stop_if_volatile).is_ok_and(|end| end != TreeNodeRecursion::Stop)
}

fn partitions(node: &Plan) -> usize {
    node.properties().partitioning.partition_count()
}

pub(super) fn with_children(node: &Plan, children: Vec<Plan>) -> Result<Plan> {
    node.clone().replace_children(children, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute))
}

#[derive(Debug)]
pub(super) struct SendScansToWorkers {
    /// A context with just the functions that a worker has.
    like_a_worker: Arc<TaskContext>,
}

impl SendScansToWorkers {
    pub fn new() -> Result<Self> {
        let mut state = SessionStateBuilder::new().with_default_features().build();
        perfql_udfs::register(&mut state)?;
        Ok(Self { like_a_worker: state.task_ctx() })
    }

    /// The scan below `node`, if everything from that scan up to `node` can form one stage.
    fn scan_of_stage<'a>(&self, node: &'a Plan) -> Option<&'a SharedScanExec> {
        match node.children()[..] {
            [] => node.downcast_ref(),
            [input] if runs_on_workers(node) && is_repeatable(node) && partitions(node) == partitions(input) => {
                self.scan_of_stage(input).filter(|_| self.survives_the_trip(node, input))
            }
            _ => None,
        }
    }

    /// Whether a worker could deserialize `node`. It cannot if, for example, `node` calls an embedder's UDF.
    fn survives_the_trip(&self, node: &Plan, input: &Plan) -> bool {
        let alone = with_children(node, vec![Arc::new(EmptyExec::new(input.schema()))]);
        let arrived = alone
            .and_then(physical_plan_to_bytes)
            .and_then(|bytes| physical_plan_from_bytes(&bytes, &self.like_a_worker));
        arrived.is_ok_and(|arrived| arrived.schema() == node.schema())
    }

    fn distribute(&self, plan: &Plan) -> Result<Plan> {
        let mut stages = 0;
        let plan = self.cut(plan, Uuid::new_v4(), &mut stages)?;
        if stages == 0 {
            return Ok(plan);
        }
        let plan = if partitions(&plan) > 1 { Arc::new(CoalescePartitionsExec::new(plan)) } else { plan };
        Ok(Arc::new(DistributedExec::new(plan).with_metrics_collection(true)))
    }

    fn cut(&self, node: &Plan, query: Uuid, stages: &mut usize) -> Result<Plan> {
        if let Some(scan) = self.scan_of_stage(node) {
            *stages += 1;
            return boundary(node, scan, query, *stages);
        }
        let before = *stages;
        let mut children = Vec::new();
        for (index, child) in node.children().into_iter().enumerate() {
            // A task runs only once, so the recursive term of a CTE stays on the coordinator.
            let is_repeated = node.is::<RecursiveQueryExec>() && index > 0;
            children.push(if is_repeated { child.clone() } else { self.cut(child, query, stages)? });
        }
        if *stages == before { Ok(node.clone()) } else { with_children(node, children) }
    }
}

/// Builds and numbers a stage. datafusion-distributed's planner would fold a one-task stage into the coordinator.
fn boundary(top: &Plan, scan: &SharedScanExec, query: Uuid, number: usize) -> Result<Plan> {
    let unnumbered = NetworkCoalesceExec::try_new(over_tasks(top, scan)?, scan.tasks.len(), 1)?;
    let Stage::Local(mut stage) = unnumbered.input_stage().clone() else {
        return internal_err!("a new stage is local");
    };
    (stage.query_id, stage.num) = (query, number);
    Ok(unnumbered.with_input_stage(Stage::Local(stage))?)
}

fn over_tasks(node: &Plan, scan: &SharedScanExec) -> Result<Plan> {
    match node.children()[..] {
        [input] => with_children(node, vec![over_tasks(input, scan)?]),
        _ => Ok(Arc::new(DistributedLeafExec::try_new(
            node.clone(),
            scan.tasks.iter().map(|task| task.clone() as Plan),
        )?)),
    }
}

impl PhysicalOptimizerRule for SendScansToWorkers {
    fn name(&self) -> &str {
        "send_scans_to_workers"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        match plan.downcast_ref::<AnalyzeExec>() {
            Some(analyze) => with_children(&plan, vec![self.distribute(analyze.input())?]),
            None => self.distribute(&plan),
        }
    }
}

/// Sends each task to the worker that its scan chose.
pub(super) fn route(event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
    let cluster = event.task_ctx.session_config().get_extension::<Cluster>()?;
    let leaf = std::iter::successors(Some(event.plan), |node| node.children().pop()).last()?;
    let scan = leaf.downcast_ref::<DistributedLeafExec>()?.original().downcast_ref::<SharedScanExec>()?;
    Some(Ok(RouteTasksEventResponse::new(scan.tasks.iter().map(|task| cluster.urls[task.worker].clone()).collect())))
}
