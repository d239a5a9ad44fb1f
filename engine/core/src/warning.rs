//! Warnings. A scan leaves them in its metrics, so they travel with a plan, also from a worker.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, Metric, MetricBuilder, MetricsSet};
use itertools::Itertools;

/// A reason to trust an answer less.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// Stable, and the same as in the `diagnostics` table.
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
const SUMMED_EVENT: &str = "summed_event";

/// A fleet can have thousands of one kind.
const SHOWN_PER_KIND: usize = 5;

pub(crate) fn record(metrics: &ExecutionPlanMetricsSet, profile: &str, kind: &str, message: &str) {
    let labels = [("profile", profile), ("kind", kind), ("message", message)];
    let metric = labels
        .into_iter()
        .fold(MetricBuilder::new(metrics), |metric, (name, value)| metric.with_new_label(name, value.to_owned()));
    metric.global_counter(WARNING).add(1);
}

/// Notes that samples of `event_name` went into the sum numbered `sum`.
pub(crate) fn record_summed_event(metrics: &ExecutionPlanMetricsSet, sum: usize, event_name: &str) {
    let metric = MetricBuilder::new(metrics).with_new_label("sum", sum.to_string());
    metric.with_new_label("event_name", event_name.to_owned()).global_counter(SUMMED_EVENT).add(1);
}

/// Copies the warnings among a worker's metrics to a node of this process.
pub(crate) fn carry_over(from: &MetricsSet, to: &ExecutionPlanMetricsSet) {
    let warnings = from.iter().filter(|metric| [WARNING, SUMMED_EVENT].contains(&metric.value().name()));
    warnings.for_each(|metric| to.register(metric.clone()));
}

/// The warnings of a plan that has run: sorted, distinct, and only the first few of each kind.
pub fn collect_warnings(plan: &dyn ExecutionPlan) -> Vec<Warning> {
    let mut warnings = BTreeSet::new();
    let mut sums: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let mut nodes = vec![plan];
    while let Some(node) = nodes.pop() {
        nodes.extend(node.children().into_iter().map(|child| child.as_ref()));
        for metric in node.metrics().iter().flat_map(|metrics| metrics.iter()) {
            let label = |name| label(metric, name);
            match metric.value().name() {
                WARNING => warnings.insert(Warning {
                    kind: label("kind"),
                    profile: Some(label("profile")),
                    message: label("message"),
                }),
                SUMMED_EVENT => sums.entry(label("sum")).or_default().insert(label("event_name")),
                _ => false,
            };
        }
    }
    warnings.extend(sums.values().filter(|events| events.len() > 1).map(|events| Warning {
        kind: "mixed_events".into(),
        profile: None,
        message: format!(
            "this query adds up periods or latencies of different events ({}), whose units differ; group or filter by event_name",
            events.iter().join(", ")
        ),
    }));
    let mut shown = Vec::new();
    for (kind, mut group) in &warnings.into_iter().chunk_by(|warning| warning.kind.clone()) {
        shown.extend(group.by_ref().take(SHOWN_PER_KIND));
        if let more @ 1.. = group.count() {
            let message = format!("{more} more warnings of the kind {kind}; SELECT * FROM diagnostics lists them");
            shown.push(Warning { kind, profile: None, message });
        }
    }
    shown
}

fn label(metric: &Metric, name: &str) -> String {
    metric.labels().iter().find(|label| label.name() == name).map(|label| label.value().to_owned()).unwrap_or_default()
}
