//! Parallelism as a step function, got by running the `_steps` view over one profile.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use perfql_perfdata::attr::flag;

use crate::catalog::Catalog;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::index::{Index, Moment, Span};
use crate::options::ParallelismRule;
use crate::planner::StreamRunningWindows;
use crate::profile::{Profile, ProfileSet};
use crate::sql::TableFunctions;

/// The steps in event order. A step's index is its `step_id`.
pub(crate) struct Steps {
    starts: Vec<Moment>,
    levels: Vec<u32>,
    pub rule: ParallelismRule,
}

impl Steps {
    /// Must run on a blocking thread of a tokio runtime, as scans do.
    pub fn compute(profile: &Arc<Profile>) -> Result<Option<Steps>> {
        let index = profile.index()?;
        let Some(rule) = rule_of(profile, index) else { return Ok(None) };
        let most = 1 + index.blocks.iter().map(|block| block.turns.len()).sum::<usize>();
        let mut steps = Steps { starts: Vec::with_capacity(most), levels: Vec::with_capacity(most), rule };
        tokio::runtime::Handle::current().block_on(steps.read(profile))?;
        Ok(Some(steps))
    }

    async fn read(&mut self, profile: &Arc<Profile>) -> Result<()> {
        // Each rule is a partition, in order, and only one of them has rows.
        for mut batches in run_view(profile).await? {
            while let Some(batch) = batches.try_next().await? {
                let [times, seqs, levels] =
                    [0, 1, 2].map(|index| batch.column(index).as_primitive::<Int64Type>().values());
                self.starts.extend(times.iter().zip(seqs).map(|(&time, &seq)| Moment::new(time as u64, seq as u64)));
                self.levels.extend(levels.iter().map(|&level| level as u32));
            }
        }
        Ok(())
    }

    /// The step that `moment` lies in. Samples come in runs, so the search starts from the last answer.
    pub fn find(&self, moment: Moment, hint: usize) -> usize {
        let has_begun = |step: usize| step == 0 || self.starts.get(step).is_some_and(|&start| start <= moment);
        let (mut low, mut high) = (hint, hint + 1);
        let mut stride = 1;
        while !has_begun(low) {
            (low, high, stride) = (low.saturating_sub(stride), low, stride * 2);
        }
        while has_begun(high) {
            (low, high, stride) = (high, high + stride, stride * 2);
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            *if has_begun(middle) { &mut low } else { &mut high } = middle;
        }
        low
    }

    /// The moments that lie in `step`.
    pub fn span(&self, step: usize) -> Span {
        let start = |step: usize| self.starts.get(step).copied();
        Span::new(start(step).filter(|_| step > 0), start(step + 1))
    }

    #[inline]
    pub fn level(&self, step: usize) -> u32 {
        self.levels.get(step).copied().unwrap_or(1)
    }
}

/// A private context holds just this profile and the shipped views, because a worker has no catalog.
async fn run_view(profile: &Arc<Profile>) -> Result<Vec<SendableRecordBatchStream>> {
    let mut state = SessionStateBuilder::new()
        .with_config(SessionConfig::new().with_target_partitions(1).with_prefer_existing_sort(true))
        .with_scalar_functions(datafusion::functions::core::functions())
        .with_physical_optimizer_rule(Arc::new(StreamRunningWindows))
        .build();
    perfql_udfs::register(&mut state)?;
    let context = SessionContext::new_with_state(state);
    Catalog::install(&context, &Arc::new(ProfileSet::only(profile)), &Arc::new(TableFunctions::new(&[])))?;
    let steps = context.table("_steps").await?.select_columns(&["time", "seq", "level"])?;
    Ok(steps.execute_stream_partitioned().await?)
}

/// Which of the counter's assumptions fails, if any does.
fn counter_fault(profile: &Profile, index: &Index) -> Option<&'static str> {
    let mut attrs = profile.header().events.iter().map(|event| &event.attr);
    if attrs.any(|attr| attr.has(flag::CONTEXT_SWITCH) && !attr.has(flag::ENABLE_ON_EXEC)) {
        Some("switches were not recorded from the exec of one command")
    } else if index.losses.iter().any(|loss| loss.is_of_buffer()) {
        Some("records were lost")
    } else {
        None
    }
}

/// `Counter` or `Lanes`. `None` if switches were not recorded.
pub(crate) fn rule_of(profile: &Profile, index: &Index) -> Option<ParallelismRule> {
    let options = &profile.settings.options;
    profile.header().records_switches().then(|| match options.parallelism_rule {
        _ if options.parallelism_of.is_some() => ParallelismRule::Lanes,
        ParallelismRule::Auto if counter_fault(profile, index).is_some() => ParallelismRule::Lanes,
        ParallelismRule::Auto => ParallelismRule::Counter,
        chosen => chosen,
    })
}

/// What a reader of parallelism should know about this profile.
pub(crate) fn rule_diagnostics(profile: &Profile, index: &Index) -> Option<Diagnostic> {
    let process = profile.settings.options.parallelism_of;
    Some(match (rule_of(profile, index), counter_fault(profile, index)) {
        (None, _) => Diagnostic::warning(
            "no_switches",
            1,
            "parallelism and latency are NULL, because switches were not recorded; record with --switch-events".into(),
        ),
        _ if let Some(pid) = process.filter(|&pid| index.threads.all().iter().all(|thread| thread.pid != pid)) => {
            Diagnostic::warning(
                "no_such_process",
                1,
                format!(
                    "no process has the pid {pid} of --parallelism-of; SELECT DISTINCT pid, comm FROM threads lists them"
                ),
            )
        }
        (Some(ParallelismRule::Counter), Some(fault)) => Diagnostic::warning(
            "counter_rule",
            1,
            format!("the counter rule gives wrong parallelism here, because {fault}; use --parallelism-rule lanes"),
        ),
        (_, Some(fault)) => Diagnostic::info(
            "lanes_rule",
            1,
            format!("parallelism follows the lanes rule, not perf's counter, because {fault}"),
        ),
        (_, None) => return None,
    })
}
