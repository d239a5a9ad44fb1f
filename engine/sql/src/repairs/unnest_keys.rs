//! DataFusion 55 takes a column that is unique before `unnest` to be unique after it. From that its planner adds
//! `GROUP BY` keys, and its optimizer drops keys and whole `DISTINCT`s. Both give wrong rows, as for
//!
//! ```sql
//! SELECT DISTINCT stack_id FROM (SELECT stack_id, unnest(max(stack)) FROM samples GROUP BY 1)
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, FunctionalDependencies, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::rewrite::Rewrite;

fn without_keys(schema: &DFSchema) -> Result<DFSchemaRef> {
    schema.clone().with_functional_dependencies(FunctionalDependencies::empty()).map(Arc::new)
}

/// For the relation planner: removes from `table` the functional dependencies that an `unnest` has made false.
pub(crate) fn without_false_keys(mut table: LogicalPlan) -> Result<LogicalPlan> {
    if table.schema().functional_dependencies().is_empty() || !table.exists(|node| Ok(claims_keys(node)))? {
        return Ok(table);
    }
    let schema = without_keys(table.schema())?;
    // DataFusion recognises a lateral subquery by the alias at its top, so the alias must stay there.
    if let LogicalPlan::SubqueryAlias(aliased) = &mut table {
        aliased.schema = schema;
        return Ok(table);
    }
    let columns = schema.columns().into_iter().map(Expr::Column).collect();
    Projection::try_new_with_schema(columns, Arc::new(table), schema).map(LogicalPlan::Projection)
}

/// The rules that rely on unique keys. The repair runs before each, as any rule that rebuilds an `unnest` undoes it.
pub(super) const RELIANT_RULES: [&str; 4] =
    ["replace_distinct_aggregate", "eliminate_join", "eliminate_duplicated_expr", "optimize_projections"];

#[derive(Debug)]
pub(super) struct ForgetUnnestKeys;

fn claims_keys(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Unnest(unnest) if !unnest.schema.functional_dependencies().is_empty())
}

impl OptimizerRule for ForgetUnnestKeys {
    fn name(&self) -> &str {
        "forget_unnest_keys"
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let mut is_needed = false;
        plan.apply_with_subqueries(|node| {
            is_needed |= claims_keys(node);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !is_needed {
            return Ok(Transformed::no(plan));
        }
        // Nodes above an `unnest` inherited its false keys. They are visited after it, and recompute their schemas.
        let mut is_past_unnest = false;
        plan.rewrite_up(&mut |node| match node {
            LogicalPlan::Unnest(mut unnest) => {
                is_past_unnest = true;
                unnest.schema = without_keys(&unnest.schema)?;
                Ok(Transformed::yes(LogicalPlan::Unnest(unnest)))
            }
            node if is_past_unnest => node.recompute_schema().map(Transformed::yes),
            node => Ok(Transformed::no(node)),
        })
    }
}
