//! Asks for memory before it is read.

/// How many bytes before they are read records are asked for.
pub(crate) const AHEAD: usize = 4096;

/// Starts to bring `place` into the cache. It may point anywhere.
#[inline(always)]
pub fn prefetch<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(place.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above. The intrinsic for it is not stable yet.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) place, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = place;
}

/// Each header gives the place of the next, so without a hint every record waits for memory.
#[inline(always)]
pub(crate) fn prefetch_records(bytes: &[u8], offset: usize) {
    for ahead in [AHEAD, AHEAD + 64, AHEAD + 128] {
        prefetch(bytes.as_ptr().wrapping_add(offset + ahead));
    }
}
