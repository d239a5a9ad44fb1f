//! Warnings. Scans record them as metrics, so they travel with the plan, even from a worker.

use std::collections::BTreeMap;
use std::fmt;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, Metric, MetricBuilder, MetricsSet};
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// A reason to trust an answer less.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// A stable identifier, the same as in the `diagnostics` table.
    pub kind: String,
    pub profile: Option<String>,
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.profile {
            Some(profile) if !self.message.contains(profile) => write!(out, "{profile}: {}", self.message),
            _ => out.write_str(&self.message),
        }
    }
}

const WARNING: &str = "warning";

/// The warning kinds that the `diagnostics` table does not list.
const OF_QUERIES: [&str; 6] =
    ["deleted_profile", "lost_worker", "missing_source", "newer_source", "no_code", "skipped_profile"];

/// Limits the output, since a fleet can raise thousands of warnings of one kind.
const SHOWN_PER_KIND: usize = 5;

/// Records a warning as a metric. `profile` is empty if the warning is not about a single profile.
pub(crate) fn record(metrics: &ExecutionPlanMetricsSet, profile: &str, kind: &str, message: &str) {
    let labels = [("profile", profile), ("kind", kind), ("message", message)];
    let metric = labels
        .into_iter()
        .fold(MetricBuilder::new(metrics), |metric, (name, value)| metric.with_new_label(name, value.to_owned()));
    metric.global_counter(WARNING).add(1);
}

/// Copies the warnings among a worker's metrics to a node of this process.
#[cfg(feature = "workers")]
pub(crate) fn carry_over(from: &MetricsSet, to: &ExecutionPlanMetricsSet) {
    let warnings = from.iter().filter(|metric| metric.value().name() == WARNING);
    warnings.for_each(|metric| to.register(metric.clone()));
}

/// The warnings of a plan that has run: sorted, distinct, and only the first few of each kind.
pub fn collect_warnings(plan: &dyn ExecutionPlan) -> Vec<Warning> {
    let (mut nodes, mut metrics) = (vec![plan], Vec::new());
    while let Some(node) = nodes.pop() {
        nodes.extend(node.children().into_iter().map(|child| child.as_ref()));
        metrics.extend(node.metrics());
    }
    let warnings = metrics.iter().flat_map(MetricsSet::iter).filter(|metric| metric.value().name() == WARNING);
    let recorded = warnings.map(|it| {
        (label(it, "kind"), Some(label(it, "profile")).filter(|name| !name.is_empty()), label(it, "message"))
    });
    let mut by_kind: BTreeMap<&str, FxHashSet<(Option<&str>, &str)>> = BTreeMap::new();
    for (kind, profile, message) in recorded {
        by_kind.entry(kind).or_default().insert((profile, message));
    }
    let mut shown = Vec::new();
    for (kind, all) in by_kind {
        let warning =
            |profile: Option<&str>, message| Warning { kind: kind.into(), profile: profile.map(String::from), message };
        shown.extend(all.iter().k_smallest(SHOWN_PER_KIND).map(|&(profile, message)| warning(profile, message.into())));
        if let more @ 1.. = all.len().saturating_sub(SHOWN_PER_KIND) {
            let advice = if OF_QUERIES.contains(&kind) { "" } else { "; SELECT * FROM diagnostics lists them" };
            let message = format!("{more} more warnings of the kind {kind}{advice}");
            shown.push(warning(None, message));
        }
    }
    shown
}

fn label<'a>(metric: &'a Metric, name: &str) -> &'a str {
    metric.labels().iter().find(|label| label.name() == name).map_or("", |label| label.value())
}
