//! Rejects statements that would make the engine write a file.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;

/// DataFusion's writers are not allowed, because they overwrite any file and create world-readable ones.
pub(crate) fn refuse_writing(plan: &LogicalPlan) -> Result<()> {
    let writes = plan.exists(|node| match node {
        LogicalPlan::Copy(_) => Ok(true),
        LogicalPlan::Dml(change) => Ok(source_as_provider(&change.target)?.is::<ListingTable>()),
        _ => Ok(false),
    })?;
    if writes {
        return plan_err!(
            "the engine writes no files; use -o or a plain COPY in the shell, or perfql-render in a program"
        );
    }
    Ok(())
}
