//! Where the records go: a file that replaces the last one only once the recording runs, or a pipe.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use perfql_perfdata::features::Feature;
use perfql_perfdata::{Endian, Event, Features, FileWriter, pipe_preamble};
use tempfile::TempPath;

use super::Error;

/// The most that fits in a record, with room for what precedes it there.
const MAX_RECORD_CONTENT: usize = u16::MAX as usize - 256;

enum Sink {
    File { writer: FileWriter<Arc<File>>, data_start: u64 },
    Pipe,
}

pub(super) struct Output {
    path: PathBuf,
    file: Arc<File>,
    sink: Sink,
    /// The file's name until [`Output::publish`].
    draft: Option<TempPath>,
    size: u64,
}

impl Output {
    /// A pipe gets `features` now, since it cannot be rewritten. The file form waits for [`Output::finish`].
    pub fn create(path: &Path, events: &[Event], features: &Features) -> Result<Output, Error> {
        let failed = |cause| Error::Create { path: path.into(), cause };
        let (file, draft) = open(path).map_err(failed)?;
        let mut file = Arc::new(file);
        let (sink, size) = if draft.is_some() {
            let writer = FileWriter::new(file.clone(), Endian::NATIVE, events).map_err(failed)?;
            let data_start = file.stream_position().map_err(failed)?;
            (Sink::File { writer, data_start }, data_start)
        } else {
            let preamble = preamble(events, features.clone()).map_err(failed)?;
            file.write_all(&preamble).map_err(failed)?;
            (Sink::Pipe, preamble.len() as u64)
        };
        Ok(Output { path: path.into(), file, sink, draft, size })
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.sink, Sink::Pipe)
    }

    /// Gives the file its name, and keeps an earlier one as `NAME.old`.
    pub fn publish(&mut self) -> Result<(), Error> {
        let Some(draft) = self.draft.take() else { return Ok(()) };
        let failed = |path: &Path, cause| Error::Create { path: path.into(), cause };
        if self.path.metadata().is_ok_and(|earlier| earlier.len() > 0) {
            let old = self.path.with_added_extension("old");
            fs::rename(&self.path, &old).map_err(|cause| failed(&old, cause))?;
        }
        draft.persist(&self.path).map_err(|error| failed(&self.path, error.error))
    }

    pub fn write(&mut self, records: &[u8]) -> Result<(), Error> {
        self.size += records.len() as u64;
        match &mut self.sink {
            Sink::File { writer, .. } => writer.write_records(records),
            Sink::Pipe => self.file.write_all(records),
        }
        .map_err(|cause| Error::Write { path: self.path.clone(), cause })
    }

    /// Gives the size in bytes.
    pub fn finish(self, features: &Features) -> Result<u64, Error> {
        let Sink::File { writer, data_start } = self.sink else { return Ok(self.size) };
        let data_end = data_start + writer.data_size();
        writer.finish(features).and_then(|file| Ok(file.metadata()?.len())).map_err(|cause| {
            // Readers of an unfinished file would take half a feature table for a damaged record.
            _ = self.file.set_len(data_end);
            Error::Write { path: self.path, cause }
        })
    }
}

pub(super) fn is_stdout(path: &Path) -> bool {
    path == "-"
}

fn open(path: &Path) -> io::Result<(File, Option<TempPath>)> {
    if is_stdout(path) {
        return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
    }
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
    let create_private = |name: &Path| File::options().write(true).create_new(true).mode(0o600).open(name);
    let (file, draft) = tempfile::Builder::new().prefix(".perfql-").make_in(folder, create_private)?.into_parts();
    Ok((file, Some(draft)))
}

fn preamble(events: &[Event], mut features: Features) -> io::Result<Vec<u8>> {
    if events.iter().any(|event| 8 * event.ids.len() > MAX_RECORD_CONTENT) {
        return Err(io::Error::other("a pipe cannot describe so many threads and CPUs"));
    }
    for (feature, section) in features.sections(Endian::NATIVE) {
        if section.len() > MAX_RECORD_CONTENT && feature != Feature::TRACING_DATA {
            features.remove(feature);
        }
    }
    Ok(pipe_preamble(Endian::NATIVE, events, &features))
}
