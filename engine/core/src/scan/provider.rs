//! The `TableProvider` for tables over the open profiles.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use itertools::Itertools;

use super::exec::ScanPlan;
use super::filters::Constraint;
use super::read_ahead::read_summaries;
use super::threads::SCAN_THREADS;
use super::{AnyTable, Facets, Filters, OwnStepsTable, RuntimeRules, ScanExec, labels};
use crate::cell::text_array;
use crate::profile::{ProfileHandle, ProfileSet};

#[derive(Clone)]
pub(crate) struct ProfileTable {
    pub table: &'static AnyTable,
    profiles: Arc<ProfileSet>,
    /// Set if the user had redefined `_steps` when this table was looked up.
    pub own_steps: Option<OwnStepsTable>,
}

/// A session config extension that may plan a scan to run on workers.
pub(crate) struct Placement(pub PlaceScan);

/// A session config extension with the names of the only profiles to scan.
pub(crate) struct Among(pub BTreeSet<String>);

/// Returns `None` to run the scan in this process.
type PlaceScan = fn(&ScanPlan, &[Arc<ProfileHandle>], &SessionConfig) -> Result<Option<Arc<dyn ExecutionPlan>>>;

/// How a pushed-down filter is applied.
enum Pushdown<'e> {
    /// Prunes profiles, for a filter that [`ProfileTable::profile_test`] accepts.
    Profiles,
    /// Selects events, for any expression of `event` and `event_name` alone.
    Events,
    Column(&'e str, Constraint),
}

impl ProfileTable {
    pub fn new(table: &'static AnyTable, profiles: Arc<ProfileSet>) -> Self {
        ProfileTable { table, profiles, own_steps: None }
    }

    pub fn profiles(&self) -> Vec<Arc<ProfileHandle>> {
        self.profiles.handles()
    }

    pub fn has_parallelism(&self) -> bool {
        self.table.facets(&Vec::from_iter(0..self.schema().fields().len())).has(Facets::OF_STEPS)
    }

    pub fn with_table(&self, table: &'static AnyTable) -> Self {
        ProfileTable { table, ..self.clone() }
    }

    /// Rewrites `filter` as an expression of `profile` alone, if it reads no columns but `profile` and `labels`.
    pub fn profile_test(&self, filter: &Expr) -> Option<Expr> {
        let columns = filter.column_refs();
        let may_be = columns.iter().all(|column| ["profile", "labels"].contains(&column.name.as_str()));
        let test = (may_be && is_self_contained(filter)).then(|| labels::as_calls(filter, &self.profiles).ok())??;
        test.column_refs().iter().all(|column| column.name == "profile").then_some(test)
    }

    fn pushdown<'e>(&self, filter: &'e Expr) -> Option<Pushdown<'e>> {
        let columns = filter.column_refs();
        let reads_only = |names: &[&str]| columns.iter().all(|column| names.contains(&column.name.as_str()));
        if self.profile_test(filter).is_some() {
            Some(Pushdown::Profiles)
        } else if is_self_contained(filter)
            && self.table.filtered.contains(&"event")
            && reads_only(&["event", "event_name"])
        {
            Some(Pushdown::Events)
        } else {
            let (column, constraint) = Constraint::of(filter)?;
            self.table.filtered.contains(&column).then_some(Pushdown::Column(column, constraint))
        }
    }
}

fn is_self_contained(filter: &Expr) -> bool {
    !filter.is_volatile() && !has_subquery(filter)
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    let is_subquery = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::OuterReferenceColumn(..)
        ))
    };
    expr.exists(is_subquery).unwrap_or(true)
}

/// Evaluates `filter` on each row of the given text columns.
fn passes(state: &dyn Session, filter: &Expr, columns: &[(&str, Vec<&str>)]) -> Result<Vec<bool>> {
    let batch = RecordBatch::try_from_iter(
        columns.iter().map(|(name, texts)| (name, text_array(texts.iter().copied().map(Some)))),
    )?;
    let predicate =
        state.create_physical_expr(unnormalize_col(filter.clone()), &DFSchema::try_from(batch.schema())?)?;
    let verdicts = predicate.evaluate(&batch)?.into_array(batch.num_rows())?;
    Ok(verdicts.as_boolean().iter().map(|verdict| verdict == Some(true)).collect())
}

/// Keeps the profiles that pass `test`, and unreadable ones so that the scan warns about them.
async fn retain_passing(state: &dyn Session, test: &Expr, profiles: &mut Vec<Arc<ProfileHandle>>) -> Result<()> {
    let keys = labels::keys_in(test);
    let needs_header = |it: &&Arc<ProfileHandle>| keys.iter().any(|key| it.folder_label(key).is_none());
    let unreadable = read_summaries(&profiles.iter().filter(needs_header).cloned().collect_vec()).await?;
    let names = profiles.iter().map(|handle| handle.name()).filter(|name| !unreadable.contains(*name)).collect();
    let mut verdicts = passes(state, test, &[("profile", names)])?.into_iter();
    profiles.retain(|handle| unreadable.contains(handle.name()) || verdicts.next() == Some(true));
    Ok(())
}

/// The events that pass `filter`. Unreadable profiles are ignored here, and the scan warns about them.
async fn passing_events(state: &dyn Session, filter: &Expr, profiles: &[Arc<ProfileHandle>]) -> Result<Constraint> {
    let (unreadable, mut events) = (read_summaries(profiles).await?, BTreeSet::new());
    for summary in profiles.iter().filter(|it| !unreadable.contains(it.name())).filter_map(|it| it.summary().ok()) {
        events.extend(summary.events.iter().cloned());
    }
    let (names, meanings) = events.iter().map(|(name, meaning)| (name.as_str(), meaning.as_str())).unzip();
    let verdicts = passes(state, filter, &[("event", names), ("event_name", meanings)])?;
    Ok(Constraint::OneOf(
        events.into_iter().zip(verdicts).filter(|(_, passes)| *passes).map(|((name, _), _)| name).collect(),
    ))
}

impl fmt::Debug for ProfileTable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.table.name())
    }
}

#[async_trait]
impl TableProvider for ProfileTable {
    fn schema(&self) -> SchemaRef {
        self.table.schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.pushdown(filter) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        pushed: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut profiles, among) = (self.profiles.handles(), state.config().get_extension::<Among>());
        profiles.retain(|handle| among.as_ref().is_none_or(|among| among.0.contains(handle.name())));
        let on_profiles = Vec::from_iter(pushed.iter().filter_map(|filter| self.profile_test(filter)));
        // Apply first the filters that paths alone can answer, so that the others read fewer headers.
        let headers_needed = |test: &&Expr| {
            let keys = labels::keys_in(test);
            profiles.iter().filter(|it| keys.iter().any(|key| it.folder_label(key).is_none())).count()
        };
        for test in on_profiles.iter().sorted_by_cached_key(headers_needed) {
            retain_passing(state, test, &mut profiles).await?;
        }
        let mut filters = Filters::default();
        for filter in pushed {
            match self.pushdown(filter) {
                Some(Pushdown::Events) => filters.add("event", passing_events(state, filter, &profiles).await?),
                Some(Pushdown::Column(column, constraint)) => filters.add(column, constraint),
                Some(Pushdown::Profiles) => {}
                None => return datafusion::common::internal_err!("a scan was left with the filter {filter}"),
            }
        }
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let mut plan = ScanPlan { table: self.table, projection, filters, runtime_rules: None };
        if plan.facets().has(Facets::RUNTIME) {
            plan.runtime_rules = Some(RuntimeRules::read(state, |table| table.is::<Self>()).await?);
        }
        let (config, needs_steps) = (state.config(), plan.facets().has(Facets::OF_STEPS));
        let partitions = SCAN_THREADS.partitions(config.target_partitions());
        // Workers know only the shipped views, so a scan that needs the user's `_steps` runs locally.
        if let Some(steps) = self.own_steps.as_ref().filter(|_| needs_steps) {
            let steps = steps.plan(state, on_profiles, plan.facets().has(Facets::RUNNABLE)).await?;
            return Ok(Arc::new(ScanExec::new(plan, profiles, partitions)?.with_steps(steps)));
        }
        // Workers read no source files.
        if let Some(placement) = config.get_extension::<Placement>().filter(|_| self.table.name() != "source_lines")
            && let Some(scan) = placement.0(&plan, &profiles, config)?
        {
            return Ok(scan);
        }
        Ok(Arc::new(ScanExec::new(plan, profiles, partitions)?))
    }
}
