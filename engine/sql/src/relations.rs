//! A `RelationPlanner` for the rewrites that need a table's columns, which are known only during planning.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::sqlparser::ast::TableFactor;
use parking_lot::Mutex;

use super::files::file_path;
use super::repairs::unnest_keys::without_false_keys;
use super::using::{self, Placeholders};

/// Each statement gets a new instance.
#[derive(Debug)]
pub(super) struct Relations {
    files: HashMap<String, LogicalPlan>,
    planned: Mutex<Vec<LogicalPlan>>,
    /// Set while a table is handed back to DataFusion, which asks this planner about it again.
    is_delegating: AtomicBool,
}

impl Relations {
    pub fn new(files: HashMap<String, LogicalPlan>) -> Self {
        Relations { files, planned: Mutex::default(), is_delegating: AtomicBool::new(false) }
    }

    fn known(&self, table: &TableFactor) -> Option<PlannedRelation> {
        let TableFactor::Table { name, alias, .. } = table else { return None };
        let plan = match file_path(table) {
            Some(path) => self.files.get(&path.value)?.clone(),
            None => Placeholders(&self.planned).find(name)?,
        };
        Some(PlannedRelation::new(plan, alias.clone()))
    }
}

impl RelationPlanner for Relations {
    fn plan_relation(&self, table: TableFactor, context: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        if self.is_delegating.swap(false, Relaxed) {
            return Ok(RelationPlanning::Original(Box::new(table)));
        }
        if let Some(known) = self.known(&table) {
            return Ok(RelationPlanning::Planned(Box::new(known)));
        }
        let table = using::resolve_if_marked(table, Placeholders(&self.planned), context)?;
        self.is_delegating.store(true, Relaxed);
        let plan = without_false_keys(context.plan(table)?)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}
