//! The handler of SIGBUS. It puts zeros where a file has ceased to be, and marks its map.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{mem, ptr};

/// By its start, each map's length and mark.
type Maps = BTreeMap<usize, (usize, Arc<AtomicBool>)>;
type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();
static FAULTS: AtomicU64 = AtomicU64::new(0);

/// How often a map of this process has been read past the end of its file.
pub fn fault_count() -> u64 {
    FAULTS.load(Ordering::SeqCst)
}

/// A signal handler takes this lock, so it is std's: `parking_lot` may allocate when a thread waits.
fn maps() -> MutexGuard<'static, Maps> {
    static MAPS: Mutex<Maps> = Mutex::new(BTreeMap::new());
    MAPS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn watch(map: &[u8], mark: Arc<AtomicBool>) {
    // SAFETY: all zeros is a valid `sigaction`, and `on_bus_error` has the signature that SA_SIGINFO asks for.
    EARLIER_ACTION.get_or_init(|| unsafe {
        let (mut action, mut earlier): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = on_bus_error as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut earlier);
        earlier
    });
    maps().insert(map.as_ptr().addr(), (map.len(), mark));
}

pub(super) fn unwatch(map: &[u8]) {
    maps().remove(&map.as_ptr().addr());
}

/// Says whether the address is in a watched map, and can now be read.
fn fill_with_zeros(address: usize) -> bool {
    // No thread reads a mapped file while it holds this lock, so the one that has faulted can take it.
    let maps = maps();
    let found = maps.range(..=address).next_back().filter(|(start, (length, _))| address - *start < *length);
    let Some((start, (length, mark))) = found else { return false };
    mark.store(true, Ordering::SeqCst);
    FAULTS.fetch_add(1, Ordering::SeqCst);
    // SAFETY: the pages belong to a map that the faulting thread borrows, and they stay readable.
    unsafe {
        let page = address - address % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        libc::mmap(page as *mut c_void, start + length - page, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, which for this code holds an address.
    if unsafe { (*info).si_code == libc::BUS_ADRERR && fill_with_zeros((*info).si_addr().addr()) } {
        return;
    }
    let earlier =
        EARLIER_ACTION.get().filter(|earlier| ![libc::SIG_DFL, libc::SIG_IGN].contains(&earlier.sa_sigaction));
    // SAFETY: the flag tells which of the two signatures the earlier handler has.
    unsafe {
        match earlier {
            Some(earlier) if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(earlier.sa_sigaction)(signal, info, context)
            }
            Some(earlier) => mem::transmute::<usize, extern "C" fn(c_int)>(earlier.sa_sigaction)(signal),
            None => {
                libc::sigaction(signal, &mem::zeroed(), ptr::null_mut());
                libc::raise(signal);
            }
        }
    }
}
