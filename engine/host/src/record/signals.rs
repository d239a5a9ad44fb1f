//! The signals that end a recording, delivered through a descriptor that can be polled.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

pub(super) struct Signals {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    wants_switch: bool,
}

impl Signals {
    /// SIGCHLD only wakes the recorder. SIGXFSZ is caught so that a write past the size limit fails instead.
    pub fn catch(switches_output: bool) -> io::Result<Signals> {
        let (read, write) = UnixStream::pair()?;
        // Under nohup the command must inherit the ignored SIGHUP, which a handler would undo.
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        let signals =
            [SIGINT, SIGTERM, SIGCHLD, SIGXFSZ].into_iter().chain(hangup).chain(switches_output.then_some(SIGUSR2));
        SignalDelivery::with_pipe(read, write, SignalOnly, signals)
            .map(|delivery| Signals { delivery, wants_switch: false })
    }

    /// The stop signal that has arrived since the last call, if any.
    pub fn take_stop(&mut self) -> Option<i32> {
        let pending = self.delivery.pending().inspect(|signal| self.wants_switch |= *signal == SIGUSR2);
        pending.filter(|signal| matches!(*signal, SIGINT | SIGTERM | SIGHUP)).last()
    }

    /// Whether [`Signals::take_stop`] has seen a SIGUSR2 since the last call.
    pub fn take_switch(&mut self) -> bool {
        std::mem::take(&mut self.wants_switch)
    }

    /// Sleeps until any signal comes, or the time is up.
    pub fn wait(&self, timeout: Duration) {
        _ = poll(&mut [PollFd::new(self, PollFlags::IN)], timeout.try_into().ok().as_ref());
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.delivery.get_read().as_fd()
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid sigaction, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
