//! The join for any condition beyond equal keys, such as `s.time >= w.time AND s.time < w.time + w.duration`.
//!
//! ```text
//! left (built)      [--w1--]   [-------w2-------]  [-w3-]      sorted by start, with a tree of the greatest ends
//! right (probing)                     s                        visits only the rows with start <= s and end >= s
//! ```
//!
//! `bounds` finds up to two such comparisons in the condition. Either side may have the points, or both may have
//! intervals, and equal keys narrow the search further. The index only proposes pairs: the whole condition is tested on
//! each. With no comparison to use, every pair with equal keys is proposed, but still a batch at a time, so that the join
//! yields and can be cancelled. `EXISTS` stops at a row's first match.

mod bounds;
mod index;
mod probe;

use std::fmt;
use std::sync::Arc;

use bounds::Bounds;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, ReplaceChildrenOptions,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use index::Built;
use parking_lot::Mutex;
use probe::Prober;

use crate::Plan;

type Building = Shared<BoxFuture<'static, Result<Arc<Built>, Arc<DataFusionError>>>>;

/// What a join does, without its inputs.
#[derive(Debug)]
struct Spec {
    join_type: JoinType,
    /// Of the left side, and of the right.
    keys: [Vec<Arc<dyn PhysicalExpr>>; 2],
    nulls_match: bool,
    filter: Option<JoinFilter>,
    bounds: Bounds,
    output: Vec<ColumnIndex>,
}

struct RangeJoinExec {
    original: Plan,
    spec: Arc<Spec>,
    /// The first partition to start begins it. It ends with the last one's stream.
    building: Mutex<(usize, Option<Building>)>,
    metrics: ExecutionPlanMetricsSet,
}

pub(crate) fn replace(node: &Plan) -> Option<Plan> {
    let join = Arc::new(RangeJoinExec::of(node)?);
    Some(match node.fetch() {
        Some(rows) => Arc::new(LocalLimitExec::new(join, rows)),
        None => join,
    })
}

impl RangeJoinExec {
    fn of(original: &Plan) -> Option<RangeJoinExec> {
        let (join_type, on, nulls_match, filter, projection) = match original.downcast_ref::<HashJoinExec>() {
            Some(join) if join.filter.is_none() || join.null_aware || join.mode != PartitionMode::CollectLeft => {
                return None;
            }
            Some(join) => {
                let nulls_match = join.null_equality == NullEquality::NullEqualsNull;
                (join.join_type, join.on(), nulls_match, join.filter(), &join.projection)
            }
            None => {
                let join = original.downcast_ref::<NestedLoopJoinExec>()?;
                (*join.join_type(), &[][..], false, join.filter(), join.projection())
            }
        };
        let sides = original.children();
        let (_, columns) = build_join_schema(&sides[0].schema(), &sides[1].schema(), &join_type);
        let output = projection.as_ref().map(|picked| picked.iter().map(|&at| columns[at].clone()).collect());
        let spec = Spec {
            join_type,
            keys: on.iter().cloned().unzip::<_, _, Vec<_>, Vec<_>>().into(),
            nulls_match,
            bounds: filter.map(Bounds::of).unwrap_or_default(),
            filter: filter.cloned(),
            output: output.unwrap_or(columns),
        };
        let (building, metrics) = Default::default();
        Some(RangeJoinExec { original: original.clone(), spec: Arc::new(spec), building, metrics })
    }

    fn building(&self, context: &Arc<TaskContext>) -> Result<Building> {
        let (partitions, (started, shared)) =
            (self.properties().partitioning.partition_count(), &mut *self.building.lock());
        let building = match shared.take() {
            Some(building) => building,
            None => {
                let left = self.children()[0].execute(0, context.clone())?;
                Built::read(left, self.spec.clone(), partitions, context.clone())
                    .map_ok(Arc::new)
                    .map_err(Arc::new)
                    .boxed()
                    .shared()
            }
        };
        *started += 1;
        *shared = (*started < partitions).then(|| building.clone());
        Ok(building)
    }
}

impl fmt::Debug for RangeJoinExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, out)
    }
}

impl DisplayAs for RangeJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let bounds = [&self.spec.bounds.start, &self.spec.bounds.end].into_iter().flatten().count();
        write!(out, "RangeJoinExec: bounds={bounds}, in place of ")?;
        self.original.fmt_as(format, out)
    }
}

impl ExecutionPlan for RangeJoinExec {
    fn name(&self) -> &str {
        "RangeJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.original.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        let join = RangeJoinExec::of(&self.original.clone().replace_children(children, options)?);
        Ok(Arc::new(join.ok_or_else(|| internal_datafusion_err!("new inputs changed the kind of a join"))?))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (building, right) = (self.building(&context)?, self.children()[1].execute(partition, context.clone())?);
        let (spec, schema, metrics) =
            (self.spec.clone(), self.schema(), BaselineMetrics::new(&self.metrics, partition));
        let batch_size = context.session_config().batch_size();
        let batches = building.map_err(DataFusionError::Shared).map_ok(move |built| {
            let prober = Prober::new(spec, built, right, schema, batch_size, metrics);
            stream::try_unfold(prober, async |mut prober| Ok(prober.next().await?.map(|batch| (batch, prober))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(batches).try_flatten())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
