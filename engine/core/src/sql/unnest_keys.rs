//! DataFusion 55 takes a column that is unique before `unnest` to be unique after it. From that it drops `ORDER BY`
//! keys, `GROUP BY` keys and whole `DISTINCT`s, and gives wrong rows for as plain a query as
//!
//! ```sql
//! SELECT DISTINCT stack_id FROM (SELECT stack_id, unnest(max(stack)) FROM samples GROUP BY 1)
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{DFSchema, FunctionalDependencies, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerConfig, OptimizerRule};

/// The rules that rely on which columns are unique.
const RELIANT_RULES: [&str; 4] =
    ["replace_distinct_aggregate", "eliminate_join", "eliminate_duplicated_expr", "optimize_projections"];

/// DataFusion's logical rules, with the repair before each that needs it: any rule that rebuilds an `unnest` undoes it.
pub fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules: Vec<Arc<dyn OptimizerRule + Send + Sync>> = Vec::new();
    for rule in Optimizer::new().rules {
        if RELIANT_RULES.contains(&rule.name()) {
            rules.push(Arc::new(ForgetUnnestKeys));
        }
        rules.push(rule);
    }
    rules
}

#[derive(Debug)]
struct ForgetUnnestKeys;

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
        // The nodes above an `unnest` have taken its claims over, and they come after it.
        let mut is_past_unnest = false;
        plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Unnest(mut unnest) => {
                is_past_unnest = true;
                let schema =
                    DFSchema::clone(&unnest.schema).with_functional_dependencies(FunctionalDependencies::empty())?;
                unnest.schema = Arc::new(schema);
                Ok(Transformed::yes(LogicalPlan::Unnest(unnest)))
            }
            node if is_past_unnest => node.recompute_schema().map(Transformed::yes),
            node => Ok(Transformed::no(node)),
        })
    }
}
