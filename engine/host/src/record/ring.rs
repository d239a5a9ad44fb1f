//! The buffer that the kernel writes one CPU's records into.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

/// A control page, and then a power of two of data pages. The kernel advances the head, and never
/// writes between the tail and the head; the reader advances the tail.
#[derive(Debug)]
pub(super) struct Ring {
    map: MmapRaw,
    page_size: usize,
}

impl Ring {
    pub fn map(counter: impl AsFd, pages: usize) -> io::Result<Ring> {
        let page_size = rustix::param::page_size();
        let map = MmapOptions::new().len((pages + 1) * page_size).map_raw(counter.as_fd().as_raw_fd())?;
        Ok(Ring { map, page_size })
    }

    /// Moves all the records that are ready to the end of `out`.
    pub fn drain_into(&mut self, out: &mut Vec<u8>) {
        let control = self.map.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the map starts with the control page, whose aligned words the kernel accesses atomically.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*control).data_head), AtomicU64::from_ptr(&raw mut (*control).data_tail))
        };
        let (from, to) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let size = self.map.len() - self.page_size;
        let (start, ready) = (from as usize % size, (to.wrapping_sub(from) as usize).min(size));
        let before_wrap = ready.min(size - start);
        for (offset, length) in [(start, before_wrap), (0, ready - before_wrap)] {
            // SAFETY: the range lies inside the data pages, and the kernel leaves it alone until the tail moves.
            out.extend_from_slice(unsafe {
                std::slice::from_raw_parts(self.map.as_ptr().add(self.page_size + offset), length)
            });
        }
        tail.store(to, Ordering::Release);
    }
}
