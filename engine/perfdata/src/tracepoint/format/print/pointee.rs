//! What the kernel's `%p` suffixes make of the bytes pointed to: addresses, UUIDs, dumps and bit masks.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::{CpuList, Endian};

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

/// `None` for an unknown suffix or too few bytes.
pub fn print(suffix: &str, bytes: &[u8], size: Option<usize>, endian: Endian) -> Option<String> {
    let dump = |separator| Some(hex(&bytes[..size.unwrap_or(1).min(bytes.len())], separator));
    match suffix {
        "h" => dump(" "),
        "hC" => dump(":"),
        "hD" => dump("-"),
        "hN" => dump(""),
        "M" => Some(hex(bytes.get(..6)?, ":")),
        "MF" => Some(hex(bytes.get(..6)?, "-")),
        "MR" => Some(hex(&bytes.get(..6)?.iter().rev().copied().collect::<Vec<_>>(), ":")),
        "m" => Some(hex(bytes.get(..6)?, "")),
        "I4" | "I4n" | "I4b" => ipv4(bytes),
        "I6" | "I6c" => ipv6(bytes, suffix == "I6c"),
        "i6" => Some(hex(bytes.get(..16)?, "")),
        "IS" | "ISc" | "ISp" | "ISpc" | "IScp" => socket_address(suffix, bytes, endian),
        "U" | "Ub" | "Ul" => uuid(bytes, suffix == "Ul"),
        "UB" | "UL" => Some(uuid(bytes, suffix == "UL")?.to_uppercase()),
        _ => None,
    }
}

pub fn hex(bytes: &[u8], separator: &str) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(separator)
}

fn ipv4(bytes: &[u8]) -> Option<String> {
    Some(Ipv4Addr::from(*bytes.first_chunk::<4>()?).to_string())
}

fn ipv6(bytes: &[u8], is_compressed: bool) -> Option<String> {
    let address = Ipv6Addr::from(*bytes.first_chunk::<16>()?);
    Some(if is_compressed {
        address.to_string()
    } else {
        address.segments().map(|part| format!("{part:04x}")).join(":")
    })
}

fn socket_address(suffix: &str, bytes: &[u8], endian: Endian) -> Option<String> {
    let port = Endian::Big.u16(bytes, 2).filter(|_| suffix.contains('p'));
    let ipv6 = || ipv6(bytes.get(8..)?, suffix.contains('c'));
    match (endian.u16(bytes, 0)?, port) {
        (AF_INET, None) => ipv4(bytes.get(4..)?),
        (AF_INET, Some(port)) => Some(format!("{}:{port}", ipv4(bytes.get(4..)?)?)),
        (AF_INET6, None) => ipv6(),
        (AF_INET6, Some(port)) => Some(format!("[{}]:{port}", ipv6()?)),
        _ => Some("(einval)".into()),
    }
}

fn uuid(bytes: &[u8], is_little_endian: bool) -> Option<String> {
    let mut bytes = *bytes.first_chunk::<16>()?;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
    if is_little_endian {
        groups[..3].iter().for_each(|group| bytes[group.clone()].reverse());
    }
    Some(groups.map(|group| hex(&bytes[group], "")).join("-"))
}

/// The first `bits` of an array of longs: a list such as `0-3,8`, or hex in groups of 32 bits.
pub fn bitmask(bytes: &[u8], bits: usize, as_list: bool, endian: Endian, long_bits: u32) -> String {
    let bits = bits.min(8 * bytes.len());
    let byte_flip = if endian == Endian::Big { long_bits as usize / 8 - 1 } else { 0 };
    let is_set = |bit: &usize| bytes.get((bit / 8) ^ byte_flip).is_some_and(|byte| byte >> (bit % 8) & 1 == 1);
    if as_list {
        return (0..bits).filter(is_set).map(|bit| bit as u32).collect::<CpuList>().to_string();
    }
    let group = |first: usize| {
        let range = first..bits.min(first + 32);
        let digits = range.len().div_ceil(4);
        format!("{:0digits$x}", range.filter(is_set).map(|bit| 1 << (bit - first)).sum::<u32>())
    };
    (0..bits).step_by(32).rev().map(group).collect::<Vec<_>>().join(",")
}
