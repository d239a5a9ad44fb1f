//! Keys that describe a whole sample.

use anyhow::{Result, bail};

use super::{Context, Key, page_size};
use crate::messages::UsageError;
use crate::report::Mode;
use crate::report::sql::{Named, literal, one_of};

pub(super) fn key(name: &str, context: &Context) -> Result<Key> {
    let padded = |header, column| {
        Key::simple(header, Named::column(column), "").printed(format!(
            "coalesce(lpad(CAST({column} AS VARCHAR), greatest(3, length(CAST({column} AS VARCHAR))), '0'), '-001')"
        ))
    };
    let constant = |header: &str, text: &str| Key {
        header: header.into(),
        value: "CAST(NULL AS VARCHAR)".into(),
        text: literal(text),
        ..Key::default()
    };
    Ok(match name {
        "pid" => task("    Pid:Command", "tid", "last_comm"),
        "tgid" => task("   Tgid:Command", "pid", "last_process"),
        "comm" => Key::simple("Command", Named::column("command"), ""),
        "comm_nodigit" => {
            Key::simple("CommandNoDigit", Named::new(name, "regexp_replace(command, '[0-9]+', '<N>', 'g')"), "")
        }
        "cpu" => padded("CPU", "cpu").right_aligned(),
        "socket" => padded("Socket", "socket").right_aligned(),
        "parallelism" => {
            context.facts.require_switches("the sort key parallelism")?;
            Key::simple("Parallelism", Named::column(name), "").right_aligned()
        }
        "time" => time(context),
        "cgroup_id" => Key::simple("cgroup id (dev/inode)", Named::column("cgroup_namespace"), "0/0x0"),
        "ipc_null" => constant("IPC   [IPC Coverage]", "-      -"),
        // These flags exist only inside an Arm SPE trace, which is not decoded.
        "simd" => constant("Simd", ""),
        "type" | "typeoff" | "typecln" => {
            bail!("the sort key {name} is not supported yet, because it needs disassembly; use `perf report` for it")
        }
        _ if context.mode == Mode::Branch => {
            return Err(UsageError::of(format!(
                "the sort key {name} does not describe a branch; add --no-branch-stack"
            )));
        }
        "parent" => Key::simple("Parent symbol", Named::new(name, &context.parent), "[other]"),
        "cgroup" => Key::simple(
            "Cgroup",
            Named::new("cgroup_path", "coalesce(cgroup, CASE WHEN cgroup_id IS NOT NULL THEN 'unknown' END)"),
            "N/A",
        ),
        "code_page_size" => page_size("Code Page Size", name),
        "trace" => Key::simple("Trace output", Named::column(name), "N/A"),
        "transaction" => transaction(),
        _ => weight(name),
    })
}

fn task(header: &str, id: &str, name: &str) -> Key {
    let number = format!("CAST(coalesce({id}, -1) AS VARCHAR)");
    let label = format!("':' || coalesce({name}, ':' || {number})");
    Key::composed(header, vec![Named::column(id), Named::column(name)], format!("{number} || {label}"))
        .printed(format!("lpad({number}, 7) || {label}"))
}

fn time(context: &Context) -> Key {
    let (quantum, (digits, unit)) = (context.time_quantum, if context.nanoseconds { (9, 1) } else { (6, 1000) });
    let slice = Named::new("time_slice", format!("coalesce(time, 0) / {quantum} * {quantum}"));
    let fraction = format!("lpad(CAST(time_slice % 1000000000 / {unit} AS VARCHAR), {digits}, '0')");
    Key::composed("Time", vec![slice], format!("concat(time_slice / 1000000000, '.', {fraction})"))
}

/// The `local_` keys show a sample's value, and the others that value times the row's samples.
fn weight(name: &str) -> Key {
    let (header, column) = match name.trim_start_matches("local_") {
        "weight" => ("Weight", "weight"),
        "ins_lat" => ("INSTR Latency", "weight2"),
        "retire_lat" => ("Retire Latency", "weight3"),
        _ => ("Pipeline Stage Cycle", "weight3"),
    };
    let part = Named::new(format!("each_{column}"), format!("coalesce({column}, 0)"));
    if name.starts_with("local_") {
        return Key::simple(&format!("Local {header}"), part, "");
    }
    let total = format!("{} * self_samples", part.name);
    Key::composed(header, vec![part], total.clone()).printed(format!("CAST({total} AS VARCHAR)"))
}

fn transaction() -> Key {
    let flags = ["EL", "TX", "SYNC", "ASYNC", "RETRY", "CON", "CAP-WRITE", "CAP-READ"].into_iter().zip(0..);
    let mut words: Vec<_> = flags
        .map(|(flag, bit)| format!("CASE WHEN (transaction_bits & {}) <> 0 THEN '{flag}' END", 1 << bit))
        .collect();
    words.push("CASE WHEN transaction_bits <> 0 AND (transaction_bits & 12) = 0 THEN 'NEITHER' END".into());
    words.push("CASE WHEN (transaction_bits >> 32) <> 0 THEN ':' || to_hex(transaction_bits >> 32) END".into());
    let bits = Named::new("transaction_bits", "coalesce(TRY_CAST(transaction AS BIGINT), 0)");
    Key::composed("Transaction", vec![bits], format!("concat_ws(' ', {})", words.join(", ")))
}

pub(super) fn tracepoint_field(typed: &str, context: &Context) -> Option<Key> {
    let (event, field) = typed.rsplit_once('.').unwrap_or(("", typed));
    let having = context
        .facts
        .events
        .iter()
        .filter(|known| known.name.contains(event) && known.fields.iter().any(|known| known == field));
    let events: Vec<_> = having.map(|known| literal(&known.name)).collect();
    let name = format!("\"{}\"", typed.replace('"', "\"\""));
    let part = Named::new(
        format!("\"field {}", &name[1..]),
        format!("CASE WHEN {} THEN fields[{}] END", one_of("event", events.clone()), literal(field)),
    );
    (!events.is_empty() && context.mode != Mode::Branch).then(|| Key { name, ..Key::simple(field, part, "N/A") })
}
