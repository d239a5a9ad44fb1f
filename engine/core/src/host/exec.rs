//! The plan node for the `host.*` tables. It rereads sysfs on every execution.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use itertools::Itertools;
use perfql_host::{PmuTree, Scan, Sysfs};

use super::SCHEMA;
use super::tables::HostTable;
use crate::scan::leaf;
use crate::warning;

/// One less than the limit on warnings of a kind, which leaves room for a count of the rest.
const FAULTS_SHOWN: usize = 4;

/// The PMUs selected by a query's pushed-down filters.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    pub only_core: bool,
    pub names: Option<BTreeSet<String>>,
}

impl Selection {
    fn scan(&self) -> Scan {
        match &self.names {
            Some(names) => Scan::Named(names.clone()),
            None if self.only_core => Scan::Core,
            None => Scan::Full,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct HostScanExec {
    table: &'static HostTable,
    projection: Vec<usize>,
    selection: Selection,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl HostScanExec {
    pub fn new(table: &'static HostTable, projection: Vec<usize>, selection: Selection) -> Result<HostScanExec> {
        let equivalences = EquivalenceProperties::new(Arc::new(table.schema().project(&projection)?));
        let properties = PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(HostScanExec { table, projection, selection, properties: properties.into(), metrics: Default::default() })
    }

    fn read(&self) -> Result<RecordBatch> {
        let tree =
            PmuTree::open(&Sysfs::from_env()).map_err(|error| datafusion::common::exec_datafusion_err!("{error}"))?;
        let mut pmus = tree.scan(&self.selection.scan());
        if self.selection.only_core && self.selection.names.is_some() {
            pmus.retain(|pmu| pmu.is_core());
        }
        let rows =
            pmus.iter().flat_map(|pmu| (self.table.items)(pmu).into_iter().map(move |item| (pmu, item))).collect_vec();
        let arrays = self.projection.iter().map(|&index| self.table.columns[index].array(&rows)).collect();

        MetricBuilder::new(&self.metrics).output_rows(0).add(rows.len());
        for (name, count) in [("pmus_loaded", pmus.len()), ("files_read", tree.files_read())] {
            MetricBuilder::new(&self.metrics).global_counter(name).add(count);
        }
        let faults: BTreeSet<String> = tree.take_faults().iter().map(ToString::to_string).collect();
        let more = faults.len().saturating_sub(FAULTS_SHOWN);
        let rest = (more > 0).then(|| format!("cannot use {more} more files of sysfs; filter on pmu to see which"));
        for message in faults.into_iter().take(FAULTS_SHOWN).chain(rest) {
            warning::record(&self.metrics, SCHEMA, "bad_pmu", &message);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(self.schema(), arrays, &options)?)
    }
}

impl DisplayAs for HostScanExec {
    fn fmt_as(&self, format: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let facts = [
            format!("table={SCHEMA}.{}", self.table.name),
            format!("scan={}", self.selection.scan()),
            format!(
                "projection=[{}]",
                self.projection.iter().map(|&index| self.table.columns[index].name).format(", ")
            ),
        ];
        match format {
            DisplayFormatType::TreeRender => out.write_str(&facts.join("\n")),
            _ => write!(out, "HostScanExec: {}", facts.join(", ")),
        }
    }
}

impl ExecutionPlan for HostScanExec {
    leaf!("HostScanExec");

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let node = self.clone();
        let batch = futures::stream::once(async move { node.read() });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batch)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
