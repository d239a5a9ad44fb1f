//! The context in which a table reads one profile.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use perfql_profile::index::{Block, Index};
use perfql_profile::parallelism::Steps;
use perfql_profile::resolve::{BranchStacks, Stacks};
use perfql_profile::schedule::Schedule;
use perfql_profile::{Diagnostic, Severity};

use super::claims::Claims;
use super::own_steps::OwnSteps;
use super::threads::SCAN_THREADS;
use super::{Facets, Filters, RuntimeRules};
use crate::error::Error;
use crate::frame_columns::FrameColumns;
use crate::profile::Profile;
use crate::warning;
use perfql_sql::DataFiles;

/// One partition's scan of one profile.
pub(crate) struct Scan<'a> {
    pub profile: &'a Arc<Profile>,
    pub filters: &'a Filters,
    /// What the projected columns depend on.
    pub facets: Facets,
    pub(super) projection: &'a [usize],
    pub(super) schema: &'a SchemaRef,
    pub(super) batch_size: usize,
    pub(super) context: &'a Arc<TaskContext>,
    pub(super) own_steps: Option<&'a OwnSteps>,
    pub(super) runtime_rules: Option<&'a RuntimeRules>,
    pub(super) is_runtime: OnceLock<Vec<bool>>,
    /// This partition's index, and the number of partitions that split the profile.
    pub(super) part: (usize, usize),
    /// The owners of the profile's blocks, if work stealing is on.
    pub(super) claims: Option<&'a Claims>,
    pub(super) metrics: &'a ExecutionPlanMetricsSet,
    pub(super) is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Scan<'a> {
    pub fn index(&self) -> Result<&'a Index> {
        Ok(self.profile.index().map_err(Error::File)?)
    }

    /// The parallelism steps, if the profile has any.
    pub fn steps(&self) -> Result<Option<&'a Steps>> {
        // Computing steps runs other scans, so release this thread's slot in the pool.
        let steps = SCAN_THREADS.wait(|| match self.own_steps {
            Some(steps) => steps.of(&self.profile.name, self.context),
            None => Ok(self.profile.shipped_steps(self.facets.has(Facets::RUNNABLE))?),
        })?;
        if self.own_steps.is_none() || steps.is_none() {
            self.warn(self.profile.rule_choice().diagnostic(self.index()?));
        }
        if self.facets.has(Facets::RUNNABLE) && steps.is_some() {
            self.schedule()?;
        }
        Ok(steps)
    }

    /// Each thread's time on and off a CPU. Warns if the recording lacks data for it.
    pub fn schedule(&self) -> Result<&'a Schedule> {
        let schedule = self.profile.schedule()?;
        let message = || {
            format!(
                "threads' states are not known, because switches were not recorded; {}",
                self.profile.how_to_get_switches()
            )
        };
        self.warn((!self.index()?.data.has_switches).then(|| Diagnostic::warning("no_switches", 1, message())));
        self.warn(schedule.diagnostics.iter().cloned());
        Ok(schedule)
    }

    pub fn stacks(&self) -> Result<&'a Stacks> {
        Ok(self.profile.stacks().map_err(Error::File)?)
    }

    /// By frame, whether it is a runtime's. Empty unless the scan needs that. A scan has only one set of frames.
    pub fn is_runtime(&self, frames: &FrameColumns) -> Result<&[bool]> {
        match (self.is_runtime.get(), self.runtime_rules) {
            (None, Some(rules)) => rules.apply(frames).map(|flags| &self.is_runtime.get_or_init(|| flags)[..]),
            (known, _) => Ok(known.map_or(&[], |flags| flags)),
        }
    }

    pub fn branch_stacks(&self) -> Result<&'a BranchStacks> {
        Ok(self.profile.branch_stacks().map_err(Error::File)?)
    }

    /// Records `path` as an input of the query, so that the output does not overwrite it.
    pub fn note_input(&self, path: &Path) {
        if let Some(files) = self.context.session_config().get_extension::<DataFiles>() {
            files.read.lock().insert(path.into());
        }
    }

    /// Warns if many stacks lack their callers.
    pub fn check_stacks(&self) -> Result<()> {
        self.warn(self.profile.breakage().map_err(Error::File)?);
        Ok(())
    }

    pub fn projects(&self, column: &str) -> bool {
        self.schema.column_with_name(column).is_some()
    }

    pub fn is_first_partition(&self) -> bool {
        self.part.0 == 0
    }

    /// This partition's share of `0..count`.
    pub fn share(&self, count: usize) -> Range<usize> {
        let (part, parts) = self.part;
        count * part / parts..count * (part + 1) / parts
    }

    /// The blocks that pass `is_wanted` and the filter on `time`, across all partitions.
    pub fn blocks(&self, is_wanted: impl Fn(&Block) -> bool) -> Result<Vec<&'a Block>> {
        let times = self.filters.range("time");
        let is_in_time = |block: &Block| times.as_ref().is_none_or(|times| block.overlaps(times));
        Ok(self.index()?.blocks.iter().filter(|block| is_wanted(block) && is_in_time(block)).collect())
    }

    /// Visits this partition's share of [`Scan::blocks`], then steals unclaimed blocks in reverse order.
    pub fn for_each_block(
        &self,
        is_wanted: impl Fn(&Block) -> bool,
        mut visit: impl FnMut(&'a Block) -> Result<()>,
    ) -> Result<()> {
        let (all, blocks) = (&self.index()?.blocks, self.blocks(is_wanted)?);
        self.count("blocks_skipped", self.share(all.len() - blocks.len()).len());
        let (share, mut read) = (self.share(blocks.len()), 0);
        let others = blocks[share.end..].iter().chain(&blocks[..share.start]).rev().filter(|_| self.claims.is_some());
        for block in blocks[share.clone()].iter().chain(others) {
            if (self.is_cancelled)() {
                return exec_err!("the query was cancelled");
            }
            if self.claims.is_none_or(|claims| claims.take(block.number, all.len(), self.part.0)) {
                read += 1;
                visit(block)?;
            }
        }
        self.count("blocks_read", read);
        Ok(())
    }

    /// Adds to a counter that `EXPLAIN ANALYZE` shows.
    pub fn count(&self, name: &'static str, amount: usize) {
        MetricBuilder::new(self.metrics).global_counter(name).add(amount);
    }

    /// Records the diagnostics of warning severity as query warnings, and ignores the rest.
    pub fn warn(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        for diagnostic in diagnostics.into_iter().filter(|diagnostic| diagnostic.severity == Severity::Warning) {
            warning::record(self.metrics, &self.profile.name, diagnostic.kind, &diagnostic.message);
        }
    }
}
