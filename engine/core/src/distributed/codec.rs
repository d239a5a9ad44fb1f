//! Serializes a task's scan, and deserializes it on a worker.

use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use super::host::Host;
use super::scans::TaskScanExec;

/// Columns are sent by index, so coordinator and worker must run the same release.
const VERSION: &str = concat!("perfql ", env!("CARGO_PKG_VERSION"), "\n");

/// Holds a `Host` only on a worker. The coordinator's codec cannot decode.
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
            return exec_err!(
                "the worker runs {}, but its caller does not; run one version everywhere",
                VERSION.trim()
            );
        };
        let (job, partition) = serde_json::from_slice(json)
            .map_err(|cause| exec_datafusion_err!("cannot read the scan; run one version everywhere ({cause})"))?;
        Ok(Arc::new(host.task(job, partition)?))
    }
}
