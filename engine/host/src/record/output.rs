//! The recording's output: a pipe, or a file that replaces an earlier one only once recording has started.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use perfql_perfdata::features::Feature;
use perfql_perfdata::{Compressor, Endian, Event, Features, FileWriter, pipe_preamble};
use tempfile::TempPath;

use super::Error;
use crate::SudoUser;

/// The largest payload of a record, whose size field has 16 bits, leaving room for its header and fixed fields.
const MAX_RECORD_CONTENT: usize = u16::MAX as usize - 256;

enum Sink {
    File { writer: FileWriter<Arc<File>>, data_start: u64 },
    Pipe,
}

pub(super) struct Output {
    path: PathBuf,
    file: Arc<File>,
    sink: Sink,
    /// The file's temporary name, until [`Output::publish`].
    draft: Option<TempPath>,
    size: u64,
    compressor: Option<Compressor>,
}

impl Output {
    /// A pipe gets `features` now, since it cannot be rewritten. A file gets them in [`Output::finish`].
    pub fn create(
        path: &Path,
        events: &[Event],
        features: &Features,
        compression_level: Option<u32>,
    ) -> Result<Output, Error> {
        let failed = |cause| Error::Create { path: path.into(), cause };
        let (file, draft) = open(path).map_err(failed)?;
        let mut file = Arc::new(file);
        let compressor =
            compression_level.map(|level| Compressor::new(Endian::NATIVE, level)).transpose().map_err(failed)?;
        let (sink, size) = if draft.is_some() {
            let writer = FileWriter::new(file.clone(), Endian::NATIVE, events).map_err(failed)?;
            let data_start = file.stream_position().map_err(failed)?;
            (Sink::File { writer, data_start }, data_start)
        } else {
            let preamble = preamble(
                events,
                Features { compression: compressor.as_ref().map(Compressor::feature), ..features.clone() },
            )
            .map_err(failed)?;
            file.write_all(&preamble).map_err(failed)?;
            (Sink::Pipe, preamble.len() as u64)
        };
        Ok(Output { path: path.into(), file, sink, draft, size, compressor })
    }

    pub fn size(&self) -> u64 {
        self.size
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

    /// Writes the kernel's records, compressed if `-z` was given.
    pub fn write_compressible(&mut self, records: &[u8]) -> Result<(), Error> {
        match self.compressor.as_mut().map(|compressor| compressor.compress(records)) {
            Some(compressed) => self.write(&compressed.map_err(Error::system("compress the records"))?),
            None => self.write(records),
        }
    }

    /// Returns the size in bytes and, unless it is a pipe, the path. `is_one_of_many` adds a timestamp to the name.
    pub fn finish(self, mut features: Features, is_one_of_many: bool) -> Result<(u64, Option<PathBuf>), Error> {
        let Sink::File { writer, data_start } = self.sink else { return Ok((self.size, None)) };
        let data_end = data_start + writer.data_size();
        features.compression = self.compressor.as_ref().map(Compressor::feature);
        let size = writer.finish(&features).and_then(|file| Ok(file.metadata()?.len())).map_err(|cause| {
            // Readers of an unfinished file would take half a feature table for a damaged record.
            _ = self.file.set_len(data_end);
            Error::Write { path: self.path.clone(), cause }
        })?;
        if !is_one_of_many {
            return Ok((size, Some(self.path)));
        }
        let now = Utc::now();
        let mut names =
            (0..).map(|later| self.path.with_added_extension(stamp(now + TimeDelta::milliseconds(10 * later))));
        let path = names.find(|name| !name.exists()).unwrap_or_default();
        fs::rename(&self.path, &path).map_err(|cause| Error::Create { path: path.clone(), cause })?;
        Ok((size, Some(path)))
    }
}

/// The digits from the year to the hundredth of a second, as in the names that perf gives.
fn stamp(time: DateTime<Utc>) -> String {
    format!("{}{:02}", time.format("%Y%m%d%H%M%S"), time.timestamp_subsec_millis() / 10)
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
    SudoUser::from_env().inspect(|user| user.give(&file));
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
