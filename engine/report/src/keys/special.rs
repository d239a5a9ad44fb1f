//! Sort keys that a view cannot define: aggregates over a row, and the fields of a profile's tracepoints.

use super::Key;
use crate::facts::Facts;
use crate::sql::{Named, literal, one_of};

/// perf's keys that need disassembly.
pub const UNSUPPORTED: [&str; 4] = ["type", "typeoff", "typecln", "ipc_lbr"];

/// Each is a name, a header, an aggregate over a row's branches, and a unit.
const BRANCH_SUMMARIES: [[&str; 4]; 3] = [
    [
        "callchain_branch_predicted",
        "Predicted",
        "round(100 * ratio(count(*) FILTER (WHERE NOT mispredicted), count(*)), 1)",
        "%",
    ],
    ["callchain_branch_abort", "Abort", "count(*) FILTER (WHERE aborted)", ""],
    ["callchain_branch_cycles", "Cycles", "coalesce(sum(cycles), 0) / count(*)", ""],
];

pub fn branch_summary_names() -> [&'static str; 3] {
    BRANCH_SUMMARIES.map(|[name, ..]| name)
}

pub fn branch_summary(name: &str) -> Option<Key> {
    let [_, header, aggregate, unit] = BRANCH_SUMMARIES.into_iter().find(|[known, ..]| *known == name)?;
    Some(Key {
        name: name.into(),
        header: header.into(),
        aggregates: vec![Named::new(name, aggregate)],
        value: name.into(),
        text: format!("CAST({name} AS VARCHAR) || '{unit}'"),
        ..Key::default()
    })
}

/// The key for `[event.]field`, if some tracepoint has that field.
pub fn tracepoint_field(typed: &str, facts: &Facts) -> Option<Key> {
    let (event, field) = typed.rsplit_once('.').unwrap_or(("", typed));
    let having = facts
        .events
        .iter()
        .filter(|known| known.name.contains(event) && known.fields.iter().any(|known| known == field));
    let events: Vec<_> = having.map(|known| literal(&known.name)).collect();
    let name = format!("\"{}\"", typed.replace('"', "\"\""));
    let part = Named::new(
        format!("\"field {}", &name[1..]),
        format!("CASE WHEN {} THEN fields[{}] END", one_of("event", events.clone()), literal(field)),
    );
    (!events.is_empty()).then(|| Key {
        name,
        header: field.into(),
        text: format!("coalesce({}, 'N/A')", part.name),
        value: part.name.clone(),
        parts: vec![part],
        ..Key::default()
    })
}

pub fn tag(typed: &str, facts: &Facts) -> Option<Key> {
    let (tag, name) = (facts.tag_named(typed)?, format!("\"{}\"", typed.replace('"', "\"\"")));
    let part = Named::new(format!("\"tag {}", &name[1..]), format!("tags[{}]", literal(tag)));
    let text = format!("coalesce({}, '[none]')", part.name);
    Some(Key { name, header: tag.into(), text, value: part.name.clone(), parts: vec![part], ..Key::default() })
}
