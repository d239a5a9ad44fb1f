//! What printing a payload needs to know of the kernel that recorded it.

use rustc_hash::FxHashMap;

#[derive(Debug)]
pub(super) struct Kernel {
    /// The width of a `long` or a pointer.
    pub long_bits: u32,
    /// Constant strings by address, for events that store only the pointer.
    pub strings: FxHashMap<u64, String>,
}

impl Kernel {
    /// `printk_formats` has lines such as `0xffffffff827aefb2 : "Begin"`.
    pub fn new(long_size: u8, printk_formats: &[u8]) -> Kernel {
        let entry = |line: &str| {
            let (address, text) = line.strip_prefix("0x")?.strip_suffix('"')?.split_once(" : \"")?;
            Some((u64::from_str_radix(address, 16).ok()?, text.into()))
        };
        Kernel {
            long_bits: if long_size == 4 { 32 } else { 64 },
            strings: String::from_utf8_lossy(printk_formats).lines().filter_map(entry).collect(),
        }
    }
}

impl Default for Kernel {
    fn default() -> Kernel {
        Kernel::new(8, b"")
    }
}
