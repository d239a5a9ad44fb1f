//! One descriptor from `perf_event_open`.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::{bindings, ioctls, perf_event_open};
use perfql_perfdata::{Attr, Endian};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[derive(Debug)]
pub(super) struct Counter(OwnedFd);

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The tasks that a counter watches.
#[derive(Clone, Copy)]
pub(super) enum Watched<'a> {
    /// 0 is the calling thread.
    Thread(i32),
    Cgroup(BorrowedFd<'a>),
    Everything,
}

impl Counter {
    pub fn open(attr: &Attr, watched: Watched, cpu: u32) -> io::Result<Counter> {
        let (tid, kind) = match watched {
            Watched::Thread(tid) => (tid, 0),
            Watched::Cgroup(folder) => (folder.as_raw_fd(), bindings::PERF_FLAG_PID_CGROUP),
            Watched::Everything => (-1, 0),
        };
        let open = || {
            let (mut bytes, flags) = (attr.to_bytes(Endian::NATIVE), (bindings::PERF_FLAG_FD_CLOEXEC | kind).into());
            // SAFETY: the kernel copies the attr's stated size, which is the length of `bytes`, at any alignment.
            let fd = checked(unsafe { perf_event_open(bytes.as_mut_ptr().cast(), tid, cpu as i32, -1, flags) })?;
            // SAFETY: the descriptor is new, and nothing else owns it.
            Ok(Counter(unsafe { OwnedFd::from_raw_fd(fd) }))
        };
        open().or_else(|error: io::Error| {
            if error.raw_os_error() != Some(libc::EMFILE) {
                return Err(error);
            }
            let limit = getrlimit(Resource::Nofile);
            setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
            open()
        })
    }

    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the ioctl writes one u64.
        checked(unsafe { ioctls::ID(self.0.as_raw_fd(), &mut id) }).map(|_| id)
    }

    /// Also applies to the copies that children have inherited.
    pub fn set_enabled(&self, is_enabled: bool) -> io::Result<()> {
        let ioctl = if is_enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: neither ioctl takes a pointer.
        checked(unsafe { ioctl(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// Sends this counter's records to the buffer of `owner`, which is on the same CPU.
    pub fn write_into(&self, owner: &Counter) -> io::Result<()> {
        // SAFETY: the ioctl takes a descriptor, not a pointer.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) }).map(drop)
    }

    /// Sets a tracepoint's filter, which also applies to the copies that children inherit.
    pub fn set_filter(&self, filter: &CStr) -> io::Result<()> {
        // SAFETY: the ioctl only reads the C string.
        checked(unsafe { ioctls::SET_FILTER(self.0.as_raw_fd(), filter.as_ptr().cast_mut()) }).map(drop)
    }

    /// How many records this counter lost to a full buffer. `None` before Linux 6.0.
    pub fn lost(&self) -> Option<u64> {
        let mut value_id_lost = [0; 24];
        let size = rustix::io::read(&self.0, &mut value_id_lost).ok()?;
        Endian::NATIVE.u64(&value_id_lost[..size], 16)
    }
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
