//! Perf maps, jitdumps and kallsyms, as the first byte chooses.

#![no_main]

use std::hint::black_box;

use perfql_symbols::{JitCode, parse_kallsyms};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((parser, file)) = bytes.split_first() else { return };
    match parser % 4 {
        0 => look_up_code(&JitCode::from_perf_map(file), hex_addresses(file)),
        1 => look_up_code(&JitCode::from_jitdump(file), binary_addresses(file)),
        2 => look_up_kernel(file, None),
        _ => look_up_kernel(file, Some("[module]")),
    }
});

/// Lookups try the numbers in the file, since random ones would miss.
fn hex_addresses(text: &[u8]) -> impl Iterator<Item = u64> {
    let words = text.split(|byte| !byte.is_ascii_hexdigit());
    words.filter_map(|word| u64::from_str_radix(str::from_utf8(word).ok()?, 16).ok()).flat_map(with_neighbours)
}

fn binary_addresses(file: &[u8]) -> impl Iterator<Item = u64> {
    let words = file.array_windows().flat_map(|&word| [u64::from_le_bytes(word), u64::from_be_bytes(word)]);
    words.flat_map(with_neighbours)
}

fn with_neighbours(address: u64) -> [u64; 3] {
    [address.wrapping_sub(1), address, address.wrapping_add(1)]
}

fn look_up_code(code: &JitCode, addresses: impl Iterator<Item = u64>) {
    for address in addresses {
        let Some(last) = code.symbol_at(address, None) else { continue };
        for symbol in [Some(last), code.symbol_at(address, Some(address))].into_iter().flatten() {
            assert!(code.range(symbol).contains(&address));
            black_box((code.name(symbol), code.line_at(address, None), code.line_at(address, Some(address))));
        }
    }
}

fn look_up_kernel(text: &[u8], module: Option<&str>) {
    let (table, _damage) = parse_kallsyms(text.to_vec(), module);
    for address in hex_addresses(text) {
        if let Some(symbol) = table.symbol_at(address) {
            assert!(table.range(symbol).contains(&address));
            black_box((table.name(symbol), table.signature(symbol)));
        }
    }
}
