//! The keys of memory mode.

use anyhow::Result;

use super::{Context, Key, hex16, page_size};
use crate::messages::UsageError;
use crate::report::Mode;
use crate::report::sql::Named;

pub const NAMES: [&str; 11] = [
    "symbol_daddr",
    "symbol_iaddr",
    "dso_daddr",
    "locked",
    "tlb",
    "mem",
    "snoop",
    "dcacheline",
    "phys_daddr",
    "data_page_size",
    "blocked",
];

pub(super) fn key(name: &str, context: &Context) -> Result<Key> {
    if context.mode != Mode::Memory {
        return Err(UsageError::of(format!("the sort key {name} needs --mem-mode")));
    }
    let decoded = |header, sql: &str| Key::simple(header, Named::new(name, sql), "N/A");
    let address = |header, address: &str, symbol: &str, offset: &str| {
        let parts = [address, symbol, offset].map(Named::column).to_vec();
        Key::composed(header, parts, format!("coalesce({symbol} || '+0x' || to_hex({offset}), {}, '')", hex16(address)))
            .with_level("mode")
    };
    Ok(match name {
        "symbol_daddr" => address("Data Symbol", "addr", "data_symbol", "data_symbol_offset"),
        "symbol_iaddr" => address("Code Symbol", "ip", "signature", "symbol_offset"),
        "dso_daddr" => Key::simple("Data Object", Named::column("data_dso"), "[unknown]"),
        "locked" => decoded("Locked", "CASE mem_locked(data_src) WHEN true THEN 'Yes' WHEN false THEN 'No' END"),
        "tlb" => decoded("TLB access", "mem_tlb(data_src)"),
        "mem" => decoded(
            "Memory access",
            "mem_level(data_src) || CASE mem_hit(data_src) WHEN true THEN ' hit' WHEN false THEN ' miss' ELSE '' END",
        ),
        "snoop" => decoded("Snoop", "mem_snoop(data_src)"),
        "blocked" => decoded("Blocked", "mem_blocked(data_src)"),
        "phys_daddr" => {
            Key::composed("Data Physical Address", vec![Named::column("phys_addr")], hex16("coalesce(phys_addr, 0x0)"))
                .with_level("mode")
        }
        "data_page_size" => page_size("Data Page Size", name),
        _ => cache_line(),
    })
}

/// Processes share a line of a file or of shared memory, but not one of their private memory.
fn cache_line() -> Key {
    let is_anonymous = "data_dso_offset = addr";
    let parts = vec![
        Named::column("mode"),
        Named::column("data_dso"),
        Named::new(
            "line_owner",
            format!("CASE WHEN mode <> 'kernel' AND NOT data_shared AND {is_anonymous} THEN pid END"),
        ),
        Named::new("line_offset", "cacheline(coalesce(data_dso_offset, addr))"),
    ];
    let aggregates = vec![
        Named::new("line_symbol", "min(data_symbol)"),
        Named::new("line_is_shared", format!("bool_or(data_shared AND {is_anonymous})")),
    ];
    let value = format!("coalesce(line_symbol, {}, '')", hex16("line_offset"));
    let level = "CASE WHEN data_dso IS NULL THEN '[X] ' WHEN line_is_shared THEN '[s] ' WHEN mode = 'kernel' THEN '[k] ' ELSE '[.] ' END";
    Key { aggregates, ..Key::composed("Data Cacheline", parts, value.clone()).printed(format!("{level} || {value}")) }
}
