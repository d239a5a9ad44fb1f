//! The keys of branch mode.

use anyhow::{Result, bail};

use super::{Context, Key, code};
use crate::messages::UsageError;
use crate::report::Mode;
use crate::report::sql::Named;

pub const NAMES: [&str; 16] = [
    "dso_from",
    "dso_to",
    "symbol_from",
    "symbol_to",
    "mispredict",
    "in_tx",
    "abort",
    "cycles",
    "srcline_from",
    "srcline_to",
    "ipc_lbr",
    "addr_from",
    "addr_to",
    "callchain_branch_predicted",
    "callchain_branch_abort",
    "callchain_branch_cycles",
];

pub(super) fn key(name: &str, context: &Context) -> Result<Key> {
    if name == "ipc_lbr" {
        bail!("the sort key ipc_lbr is not supported yet, because it needs disassembly; use `perf report` for it");
    }
    if context.mode != Mode::Branch {
        return Err(UsageError::of(format!(
            "the sort key {name} needs branch mode; record with -b, and leave out --no-branch-stack and --mem-mode"
        )));
    }
    let flag = |header, column, [yes, no]: [&str; 2]| {
        Key::simple(
            header,
            Named::new(name, format!("CASE WHEN {column} THEN '{yes}' WHEN NOT {column} THEN '{no}' END")),
            "N/A",
        )
    };
    let summary = |header: &str, aggregate: &str, text: String| Key {
        header: header.into(),
        aggregates: vec![Named::new(name, aggregate)],
        value: name.into(),
        text,
        ..Key::default()
    };
    let as_text = format!("CAST({name} AS VARCHAR)");
    let (what, end) = name.split_once('_').unwrap_or((name, ""));
    let (at, role, side) = if end == "from" { ("from_", "Source", "From") } else { ("to_", "Target", "To") };
    Ok(match what {
        "dso" => Key::simple(&format!("{role} Shared Object"), Named::column(format!("{at}dso")), "[unknown]"),
        "symbol" => Key { header: format!("{role} Symbol"), ..code::symbol(at, false, context) },
        "srcline" => Key { header: format!("{side} Source:Line"), ..code::source("srcline", at, false) },
        "addr" => code::symbol_and_offset(&format!("{role} Address"), at, "> 0"),
        "mispredict" => flag("Branch Mispredicted", "mispredicted", ["Y", "N"]),
        "in" => flag("Branch in transaction", "in_transaction", ["T", "."]),
        "abort" => flag("Transaction abort", "aborted", ["A", "."]),
        "cycles" => Key::simple("Basic Block Cycles", Named::column("cycles"), "-"),
        _ => match end {
            "branch_predicted" => summary(
                "Predicted",
                "round(100 * ratio(count(*) FILTER (WHERE NOT mispredicted), count(*)), 1)",
                format!("{as_text} || '%'"),
            ),
            "branch_abort" => summary("Abort", "count(*) FILTER (WHERE aborted)", as_text),
            _ => summary("Cycles", "coalesce(sum(cycles), 0) / count(*)", as_text),
        },
    })
}
