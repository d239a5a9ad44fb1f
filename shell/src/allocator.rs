//! mimalloc, with fewer size classes.
//!
//! For blocks of 10 to 80 KiB, mimalloc gives each thread 512 KiB for each of twelve classes. Huge pages make all that
//! resident, so without rounding a short query spends a fifth of its time in the kernel, zeroing memory it never uses.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

pub struct Allocator;

/// Makes mimalloc return freed blocks of 8 MiB or more at once. Caching them adds a fifth to a large query's peak.
pub fn return_large_blocks() {
    // SAFETY: `mi_option_set` only stores a number, here in KiB.
    unsafe { mimalloc::sys::mi_option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, 8 << 10) }
}

#[inline(always)]
fn coarse(layout: Layout) -> Layout {
    let size = match layout.size() {
        0x2001..=0x4000 => 0x4000,
        0x4001..=0x8000 => 0x8000,
        0x8001..=0x10000 => 0x10000,
        _ => return layout,
    };
    Layout::from_size_align(size, layout.align()).unwrap_or(layout)
}

// SAFETY: each call goes to mimalloc with a layout that is at least as large, and always the same for one block.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { MiMalloc.alloc(coarse(layout)) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { MiMalloc.alloc_zeroed(coarse(layout)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { MiMalloc.dealloc(block, coarse(layout)) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. The caller vouches that `size` makes a valid layout with this alignment.
        unsafe {
            MiMalloc.realloc(
                block,
                coarse(layout),
                coarse(Layout::from_size_align_unchecked(size, layout.align())).size(),
            )
        }
    }
}
