//! When samples are kept: after `-D`, and as perf's `--control` commands say.
//!
//! Events run throughout and samples are dropped, because enabling a command's events would sample the recorder too.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use perfql_perfdata::features::SampleTime;

use super::{Clock, Control, Error, Options};

/// The reply to a command. perf sends the terminating NUL too.
const ACKNOWLEDGEMENT: &[u8] = b"ack\n\0";
const OPEN: u64 = u64::MAX;

pub(super) struct Gate {
    clock: Clock,
    /// The time ranges whose samples are kept, in order. The last ends at [`OPEN`] while sampling is on.
    windows: Vec<SampleTime>,
    commands: Option<File>,
    acknowledgements: Option<File>,
    pub wants_stop: bool,
}

impl Gate {
    pub fn open(options: &Options) -> Result<Gate, Error> {
        let commands = options.control.as_ref().map(|it| open_channel(&it.commands)).transpose()?;
        let acknowledgements = options.control.as_ref().and_then(|it: &Control| it.acknowledgements.as_deref());
        let acknowledgements = acknowledgements.map(open_channel).transpose()?;
        Ok(Gate { clock: options.clock, windows: Vec::new(), commands, acknowledgements, wants_stop: false })
    }

    pub fn start(&mut self, options: &Options) {
        let first = if options.delay.is_zero() { 0 } else { self.clock.now() + options.delay.as_nanos() as u64 };
        self.windows.extend((!options.starts_disabled).then_some(SampleTime { first, last: OPEN }));
    }

    pub fn commands(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(AsFd::as_fd)
    }

    /// Carries out the control commands that have arrived. Unsupported ones are only acknowledged.
    pub fn obey(&mut self) {
        let mut bytes = [0; 4096];
        let Some(Ok(length)) = self.commands.as_mut().map(|file| file.read(&mut bytes)) else { return };
        let now = self.clock.now();
        for command in
            bytes[..length].split(|byte| b"\n\0".contains(byte)).map(<[u8]>::trim_ascii).filter(|it| !it.is_empty())
        {
            match (command, self.windows.last_mut().filter(|window| window.last == OPEN)) {
                (b"enable", Some(window)) => window.first = window.first.min(now),
                (b"enable", None) => self.windows.push(SampleTime { first: now, last: OPEN }),
                (b"disable", Some(window)) => *window = SampleTime { first: window.first.min(now), last: now },
                (b"stop", _) => self.wants_stop = true,
                _ => {}
            }
            // Ignore failure: the sender may not be reading acknowledgements.
            _ = self.acknowledgements.as_mut().map(|file| file.write(ACKNOWLEDGEMENT));
        }
    }

    /// The time ranges whose samples are kept, or `None` if sampling has been on throughout.
    pub fn windows(&self) -> Option<&[SampleTime]> {
        (!matches!(self.windows[..], [SampleTime { first: 0, last: OPEN }])).then_some(&self.windows)
    }

    pub fn keeps(&self, time: u64) -> bool {
        self.windows.get(self.windows.partition_point(|window| window.last < time)).is_some_and(|it| it.first <= time)
    }
}

/// Opens a FIFO read-write, so that opening does not wait for the peer, and the peer's close gives no EOF.
fn open_channel(path: &Path) -> Result<File, Error> {
    let refuse =
        |why: String| Error::Unusable(format!("--control cannot use {}: {why}; make it with mkfifo", path.display()));
    let file = OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path);
    let file = file.map_err(|cause| refuse(cause.to_string()))?;
    if file.metadata().is_ok_and(|it| it.file_type().is_fifo()) {
        Ok(file)
    } else {
        Err(refuse("it is not a FIFO".into()))
    }
}
