//! One worker's share of a scan, as it crosses the network.

use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use super::scans::TaskScanExec;
use super::worker::Host;
use crate::options::SessionOptions;
use crate::scan::ScanPlan;

/// Columns are sent by their numbers, so both sides must be the same release.
const VERSION: &str = concat!("perfql ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    /// The same for all of the job's tasks.
    pub id: u128,
    pub plan: ScanPlan,
    pub reading: Reading,
    /// What the profiles' relative paths start from.
    pub base: OsString,
    pub profiles: Vec<Entry>,
    pub partitions: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub name: String,
    pub path: OsString,
    pub may_skip: bool,
}

/// The options that change what a scan gives. The build-id cache and debuginfod are each worker's own.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reading {
    pub parallelism_rule: String,
    pub parallelism_of: Option<i32>,
    pub symfs: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
}

impl Reading {
    pub fn of(options: &SessionOptions) -> Result<Reading> {
        let absolute = |path: &Option<PathBuf>| path.as_ref().map(path::absolute).transpose();
        Ok(Reading {
            parallelism_rule: options.parallelism_rule.to_string(),
            parallelism_of: options.parallelism_of,
            symfs: absolute(&options.symbols.symfs)?,
            kallsyms: absolute(&options.symbols.kallsyms)?,
            vmlinux: absolute(&options.symbols.vmlinux)?,
        })
    }
}

/// Only a worker's codec has a host, and decodes.
#[derive(Debug, Default)]
pub(super) struct Codec(pub Option<Arc<Host>>);

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(task) = node.downcast_ref::<TaskScanExec>() else {
            return not_impl_err!("{} cannot be sent to a worker", node.name());
        };
        bytes.extend(VERSION.as_bytes());
        serde_json::to_writer(bytes, &(&*task.job, task.partition))
            .map_err(|cause| exec_datafusion_err!("cannot send a scan to a worker: {cause}"))
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(host) = &self.0 else { return not_impl_err!("only a worker receives scans") };
        let Some(json) = bytes.strip_prefix(VERSION.as_bytes()) else {
            return exec_err!("it is {}, and its caller is not; run one version everywhere", VERSION.trim());
        };
        let (job, partition) = serde_json::from_slice(json)
            .map_err(|cause| exec_datafusion_err!("cannot read the scan; run one version everywhere ({cause})"))?;
        Ok(Arc::new(host.task(job, partition)?))
    }
}

/// For `#[serde(with)]`.
pub(crate) mod table_by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::scan::AnyTable;
    use crate::tables;

    pub fn serialize<S: Serializer>(table: &AnyTable, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(table.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<&'static AnyTable, D::Error> {
        let name = String::deserialize(input)?;
        let mut known = tables::all().iter().chain([&tables::SAMPLE_TOTALS]);
        known.find(|table| table.name() == name).ok_or_else(|| D::Error::custom(format!("no table is named {name}")))
    }
}
