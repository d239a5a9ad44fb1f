//! The command that is recorded, or that times the recording.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::signals::Signals;
use super::{Error, Options, output};

/// How long the command may take to clean up after Ctrl-C, which reaches it too, or after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Workload(Child);

impl Workload {
    /// Starts the command, and returns after its exec. `None` if there is no command.
    pub fn launch(options: &Options) -> Result<Option<Workload>, Error> {
        let Some((program, arguments)) = options.command.split_first() else { return Ok(None) };
        let mut command = Command::new(program);
        if output::is_stdout(&options.output) {
            command.stdout(io::stderr());
        }
        if let Some(log) = &options.command_log {
            let copy = || log.try_clone().map_err(Error::system("keep the command's output"));
            command.stdin(Stdio::null()).stdout(copy()?).stderr(copy()?);
        }
        if let Some(user) = options.command_user {
            user.run_as(&mut command).map_err(Error::system("look up the user who ran sudo"))?;
        }
        let child = command.args(arguments).spawn();
        Ok(Some(Workload(child.map_err(|cause| Error::Launch { program: program.to_string_lossy().into(), cause })?)))
    }

    pub fn pid(&self) -> i32 {
        self.0.id() as i32
    }

    /// The exit status as a shell reports it, or `None` while the command runs.
    pub fn status(&mut self) -> Option<u8> {
        match self.0.try_wait() {
            Ok(status) => {
                status.map(|status| status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
            }
            // The child was reaped elsewhere, and its status is gone.
            Err(_) => Some(1),
        }
    }

    /// Ends the command if it still runs, and returns its exit status. If the command had to be terminated, that is 128
    /// plus `stop`, the signal that ended the recording.
    pub fn end(mut self, stop: Option<i32>, signals: &mut Signals, notify: &mut dyn FnMut(&str)) -> u8 {
        let grace = if stop == Some(libc::SIGINT) { GRACE } else { Duration::ZERO };
        if let Some(status) = self.wait(signals, grace) {
            return status;
        }
        _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let status = self.wait(signals, GRACE).or_else(|| {
            notify("the command is still running after SIGTERM; wait for it, or press Ctrl-C to kill it");
            self.wait(signals, Duration::MAX)
        });
        if status.is_none() {
            _ = self.0.kill().and_then(|()| self.0.wait());
        }
        status
            .filter(|&status| i32::from(status) != 128 + libc::SIGTERM)
            .unwrap_or(128 + stop.unwrap_or(libc::SIGTERM) as u8)
    }

    /// Waits for the exit status. `None` if `limit` passes or another stop signal arrives.
    fn wait(&mut self, signals: &mut Signals, limit: Duration) -> Option<u8> {
        let start = Instant::now();
        loop {
            let (is_interrupted, status) = (signals.take_stop().is_some(), self.status());
            if status.is_some() || is_interrupted || start.elapsed() >= limit {
                return status;
            }
            signals.wait(limit.saturating_sub(start.elapsed()));
        }
    }
}
