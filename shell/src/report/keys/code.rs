//! Keys that describe a code address: a sample's, a caller's, or either end of a branch.

use super::{Context, Key, hex16};
use crate::report::Mode;
use crate::report::sql::Named;

/// `at` is the prefix of the address's columns: nothing, `from_` or `to_`.
pub(super) fn key(name: &str, at: &str, context: &Context) -> Option<Key> {
    let column = |name: &str| Named::column(format!("{at}{name}"));
    let mut key = match name {
        "dso" => Key::simple("Shared Object", column("dso"), "[unknown]"),
        "dso_size" => Key::simple("DSO size", column("dso_size"), "unknown").right_aligned(),
        "symbol_size" => Key::simple("Symbol size", column("symbol_size"), "unknown").right_aligned(),
        "symbol" => return Some(symbol(at, true, context)),
        "symoff" => symbol_and_offset("Symbol Offset", at, ">= 0"),
        "addr" => Key::composed("Address", vec![column("ip")], format!("'0x' || to_hex({at}ip)")),
        "srcline" | "srcfile" => return Some(source(name, at, context.inlines)),
        _ => return None,
    };
    key.frame_parts = Some(key.parts.clone());
    Some(key)
}

/// One row for each compiled copy of a function, or for each address that has no name.
pub(super) fn symbol(at: &str, by_object: bool, context: &Context) -> Key {
    let inlines = context.inlines;
    let (signature, start) = (format!("{at}signature"), format!("{at}symbol_address"));
    let address = format!("coalesce({at}symbol_start, {at}dso_offset, {at}ip)");
    let mut parts = vec![Named::column(&signature), Named::new(&start, &address)];
    parts.extend(
        by_object.then(|| {
            Named::new(format!("{at}symbol_dso"), format!("CASE WHEN {signature} IS NOT NULL THEN {at}dso END"))
        }),
    );
    // An inlined function has no address of its own.
    let name = if inlines {
        format!("{signature} || CASE WHEN {start} IS NULL THEN ' (inlined)' ELSE '' END")
    } else {
        signature
    };
    let mut key = Key::composed("Symbol", parts, format!("coalesce({name}, {}, '')", hex16(&start)))
        .with_level(&format!("{at}mode"));
    let mut frame_parts = key.parts.clone();
    if inlines {
        frame_parts[1].sql = format!("CASE WHEN NOT inlined THEN {address} END");
    }
    if at.is_empty() && context.mode != Mode::Branch {
        key.parts[1] = Named::column(&start);
    }
    Key { frame_parts: Some(frame_parts), ..key }
}

/// `name+0xoffset`, with the offset left out unless it passes `shown_if`.
pub(super) fn symbol_and_offset(header: &str, at: &str, shown_if: &str) -> Key {
    let (signature, offset, place) = (format!("{at}signature"), format!("{at}symbol_offset"), format!("{at}place"));
    let parts = vec![
        Named::column(&signature),
        Named::column(&offset),
        Named::column(format!("{at}dso")),
        Named::new(&place, format!("coalesce({at}dso_offset, {at}ip)")),
    ];
    let named = format!("{signature} || CASE WHEN {offset} {shown_if} THEN '+0x' || to_hex({offset}) ELSE '' END");
    Key::composed(header, parts, format!("coalesce({named}, {}, '')", hex16(&place))).with_level(&format!("{at}mode"))
}

pub(super) fn source(name: &str, at: &str, inlines: bool) -> Key {
    let (header, missing, fallbacks) = match name {
        "srcfile" => ("Source File", "", String::new()),
        _ => (
            "Source:Line",
            "??:0",
            format!(
                ", {at}signature || '+' || CAST({at}symbol_offset AS VARCHAR), {at}dso || '[' || to_hex({at}dso_offset) || ']'"
            ),
        ),
    };
    let part = |known: &str| {
        Named::new(
            format!("{at}{name}"),
            if fallbacks.is_empty() { known.into() } else { format!("coalesce({known}{fallbacks})") },
        )
    };
    // The sampled frame has the line that the sample has, so that Children is never below Self.
    let of_frame = match inlines {
        true => format!("CASE WHEN inlined OR call_depth > 0 THEN {name} ELSE innermost_{name} END"),
        false => format!("innermost_{name}"),
    };
    Key { frame_parts: Some(vec![part(&of_frame)]), ..Key::simple(header, part(&format!("{at}{name}")), missing) }
}
