//! The functions of the BPF programs that are loaded. Listing them needs `CAP_SYS_ADMIN`.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const PROG_GET_NEXT_ID: libc::c_long = 11;
const PROG_GET_FD_BY_ID: libc::c_long = 13;
const OBJ_GET_INFO_BY_FD: libc::c_long = 15;
/// The kernel's limit on the functions of one BPF program.
const MAX_FUNCTIONS: usize = 256;

/// The start of `bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    unused: [u64; 13],
    address_count: u32,
    size_count: u32,
    addresses: u64,
    sizes: u64,
}

#[repr(C)]
struct InfoRequest {
    descriptor: u32,
    size: u32,
    info: u64,
}

/// # Safety
/// `request` is what `command` takes, and any pointers in it are to as much memory as it states.
unsafe fn bpf<T>(command: libc::c_long, request: &mut T) -> Option<i32> {
    // SAFETY: the caller guarantees that `request` suits `command`.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_mut(request), size_of::<T>()) };
    (result >= 0).then_some(result as i32)
}

fn next_program(after: u32) -> Option<u32> {
    let mut request = [after, 0, 0];
    // SAFETY: the request is an id, the next id and flags.
    unsafe { bpf(PROG_GET_NEXT_ID, &mut request) }.map(|_| request[1])
}

/// Each function's address and size. `None` if the program has been unloaded meanwhile.
fn functions_of(id: u32) -> Option<Vec<(u64, u32)>> {
    // SAFETY: the request is as above, and the descriptor is new.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_GET_FD_BY_ID, &mut [id, 0, 0])?) };
    let (mut addresses, mut sizes) = ([0u64; MAX_FUNCTIONS], [0u32; MAX_FUNCTIONS]);
    let mut info = ProgramInfo {
        address_count: MAX_FUNCTIONS as u32,
        size_count: MAX_FUNCTIONS as u32,
        addresses: addresses.as_mut_ptr() as u64,
        sizes: sizes.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    let (descriptor, size) = (program.as_raw_fd() as u32, size_of::<ProgramInfo>() as u32);
    // SAFETY: `info` and both arrays outlive the call, and have the stated sizes.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut InfoRequest { descriptor, size, info: &raw mut info as u64 }) }?;
    Some(addresses.into_iter().zip(sizes).filter(|&(address, size)| address != 0 && size != 0).collect())
}

/// Each function's address, size and name.
pub(super) fn loaded_functions() -> Vec<(u64, u32, String)> {
    let programs = std::iter::successors(next_program(0), |id| next_program(*id));
    let sizes: HashMap<u64, u32> = programs.filter_map(functions_of).flatten().collect();
    // Read kallsyms only if needed: it takes tens of milliseconds.
    let list = if sizes.is_empty() { String::new() } else { fs::read_to_string("/proc/kallsyms").unwrap_or_default() };
    let function = |line: &str| {
        let [address, _kind, name] = Vec::from_iter(line.strip_suffix("[bpf]")?.split_whitespace())[..] else {
            return None;
        };
        let address = u64::from_str_radix(address, 16).ok()?;
        Some((address, *sizes.get(&address)?, name.to_owned()))
    };
    list.lines().filter_map(function).collect()
}
