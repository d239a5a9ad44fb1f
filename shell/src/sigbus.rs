//! Reading a mapped file past its new end raises SIGBUS, which would end the process without a word.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

pub fn explain_when_raised() {
    // SAFETY: all zeros is a valid `sigaction`, and `explain` has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = explain as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

// The fault comes from this thread's own read of a mapped file, never from inside the allocator, so it may allocate.
extern "C" fn explain(_signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    static EXPLAINING: AtomicBool = AtomicBool::new(false);
    while EXPLAINING.swap(true, Ordering::SeqCst) {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    // SAFETY: the kernel passes a valid `siginfo_t`, and for SIGBUS it holds an address.
    let address = unsafe { (*info).si_addr() } as usize;
    let file = file_mapped_at(address).unwrap_or_else(|| "a profile or binary".into());
    let message = format!(
        "\nerror: {} shrank or became unreadable while it was open. Run again once nothing is writing to it.\n",
        perfql_render::printable(&file)
    );
    crate::tui::restore_terminal();
    let _ = rustix::io::write(rustix::stdio::stderr(), message.as_bytes());
    // SAFETY: `_exit` has no preconditions. It runs no destructor that might read the file again.
    unsafe { libc::_exit(1) }
}

fn file_mapped_at(address: usize) -> Option<String> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        line.find('/').filter(|_| range.contains(&address)).map(|path| line[path..].into())
    })
}
