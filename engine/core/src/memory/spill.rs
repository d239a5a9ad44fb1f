//! Unlinked spill files, so that none is left behind however the process ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::disk_manager::{DEFAULT_MAX_TEMP_DIRECTORY_SIZE, DiskManagerBuilder};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};

const READ_BYTES: u64 = 128 << 10;

/// The total size of this process's spill files.
static SPILLED_BYTES: AtomicU64 = AtomicU64::new(0);

pub(crate) fn runtime_with_unnamed_spills() -> RuntimeEnvBuilder {
    RuntimeEnvBuilder::new()
        .with_disk_manager_builder(DiskManagerBuilder::default().with_temp_file_factory(Arc::new(Factory)))
}

struct Factory;

impl TempFileFactory for Factory {
    fn create_temp_file(&self, _description: &str) -> Result<Arc<dyn SpillFile>> {
        let file = tempfile::tempfile().map_err(|cause| {
            let folder = std::env::temp_dir();
            exec_datafusion_err!("cannot spill to {}: {cause}; set TMPDIR, or raise --memory-limit", folder.display())
        })?;
        Ok(Arc::new(Spill(Arc::new(Unnamed { file, bytes: AtomicU64::new(0) }))))
    }
}

struct Unnamed {
    file: File,
    bytes: AtomicU64,
}

impl Drop for Unnamed {
    fn drop(&mut self) {
        SPILLED_BYTES.fetch_sub(self.bytes.load(Relaxed), Relaxed);
    }
}

struct Spill(Arc<Unnamed>);

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        Some(self.0.bytes.load(Relaxed))
    }

    /// Uses blocking reads, like DataFusion's writes. Readers share the file descriptor, so each tracks its offset.
    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let (spill, mut offset) = (self.0.clone(), 0);
        Ok(Box::pin(stream::iter(std::iter::from_fn(move || {
            let mut chunk = vec![0; READ_BYTES.min(spill.bytes.load(Relaxed) - offset) as usize];
            let read = (!chunk.is_empty()).then(|| spill.file.read_exact_at(&mut chunk, offset))?;
            offset += chunk.len() as u64;
            Some(read.map(|()| chunk.into()).map_err(Into::into))
        }))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Spill(self.0.clone())))
    }
}

impl Write for Spill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if SPILLED_BYTES.load(Relaxed) > DEFAULT_MAX_TEMP_DIRECTORY_SIZE {
            let limit = DEFAULT_MAX_TEMP_DIRECTORY_SIZE >> 30;
            return Err(io::Error::other(format!(
                "queries have spilled {limit} GiB, which is the limit; narrow the query"
            )));
        }
        let written = (&self.0.file).write(bytes)?;
        self.0.bytes.fetch_add(written as u64, Relaxed);
        SPILLED_BYTES.fetch_add(written as u64, Relaxed);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Spill {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
