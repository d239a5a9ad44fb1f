//! `perfql python-session`: the process behind the Python package, which is in `shell/python`.
//!
//! Stdin is one end of a socket pair. It has no name, so no other user can reach it, and the process ends when it
//! closes. For each request the client sends a new socket over it, and closes that one to cancel the request.

mod frames;
mod requests;

use std::fs::File;
use std::io::{self, IoSliceMut, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use perfql_engine::Error;
use perfql_engine::usage::UsageError;
use perfql_report::Message;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::app::App;
use crate::options::Options;
use crate::{STACK_BYTES, messages};
use requests::Requests;

pub async fn run(options: &Options) -> Result<()> {
    let control = io::stdin().as_fd().try_clone_to_owned()?;
    // A profile called `-` must not read the client's requests.
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let requests = Arc::new(Requests::new(App::open(options, &[]).await?));
    while let Some(socket) = next_socket(&control).context("python-session is for `import perfql` to start")? {
        let (requests, runtime) = (requests.clone(), Handle::current());
        // A reply blocks until the client reads it, so it cannot run on the runtime's few threads.
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || serve(&requests, &socket, &runtime))?;
    }
    Ok(())
}

/// The socket of the next request, or `None` once the client is gone.
fn next_socket(control: &OwnedFd) -> io::Result<Option<UnixStream>> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let mut data = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(control.as_raw_fd(), &mut data, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let Some(ControlMessageOwned::ScmRights(sockets)) = message.cmsgs()?.next() else { return Ok(None) };
    // SAFETY: the kernel has just opened this descriptor for the message, so nothing else owns it.
    Ok(sockets.first().map(|socket| unsafe { UnixStream::from_raw_fd(*socket) }))
}

/// Answers one request. An error here means that the client has closed the socket.
fn serve(requests: &Requests, mut socket: &UnixStream, runtime: &Handle) -> io::Result<()> {
    let (request, table) = (frames::read(socket)?, frames::read(socket)?);
    let (cancel, cancelled) = oneshot::channel::<()>();
    let app = requests.app.keeping_messages();
    thread::scope(|scope| {
        // The watcher is a thread, because a busy query can starve the runtime's own polling.
        scope.spawn(move || drop((socket.read(&mut [0]), cancel)));
        let _end_watcher = scopeguard::guard((), |()| _ = socket.shutdown(Shutdown::Both));
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = requests.answer(&app, &request, table, socket) => Ok(outcome),
                _ = cancelled => Err(io::ErrorKind::BrokenPipe),
            }
        })?;
        frames::write(socket, frames::END, &serde_json::to_vec(&End::of(outcome, app.take_messages()))?)
    })
}

/// The last frame of a reply.
#[derive(Default, Serialize)]
struct End {
    warnings: Vec<String>,
    notes: Vec<String>,
    /// The name of the Python exception, and its message.
    error: Option<(&'static str, String)>,
}

impl End {
    fn of(outcome: Result<()>, told: Vec<Message>) -> Self {
        let error = outcome.err().map(|error| (exception(&error), messages::describe(&error)));
        let mut end = End { error, ..End::default() };
        for message in told {
            match message {
                Message::Warning(text) => end.warnings.push(text),
                Message::Note(text) => end.notes.push(text),
            }
        }
        end
    }
}

fn exception(error: &anyhow::Error) -> &'static str {
    match error.downcast_ref() {
        Some(Error::File(_)) => "ProfileError",
        Some(Error::Sql(_) | Error::Query(_)) => "QueryError",
        Some(Error::Assertion(_)) => "AssertionFailed",
        Some(Error::Inconclusive(_)) => "Inconclusive",
        _ if error.is::<perfql_engine::sql::SqlError>() => "QueryError",
        _ if error.is::<UsageError>() => "UsageError",
        _ => "Error",
    }
}
