//! The files that a session has read, so that whoever writes its rows can keep off them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;

/// An extension of a session's configuration: the data files that its SQL has named.
#[derive(Debug, Default)]
pub(crate) struct DataFiles(Mutex<BTreeSet<PathBuf>>);

impl DataFiles {
    pub fn add(&self, path: PathBuf) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(path);
    }

    pub fn all(&self) -> Vec<PathBuf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

/// DataFusion's own writers replace any file, and let every user read what they write.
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
