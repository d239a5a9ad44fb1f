//! Builds the SQL of a comparison from its options.

use itertools::Itertools;

use super::DiffOptions;
use super::table_text::{LATENCY, OVERHEAD};
use crate::column_keys::{ColumnKey, USUAL_COLUMNS};
use crate::mode::Mode;
use crate::selection::Selection;
use crate::sql::{identifier, literal};

/// The default for `--top` with `--stream`, as in perf.
const DEFAULT_STREAMS: u32 = 5;

/// A SQL literal for `in_profiles` that selects these profiles.
pub(crate) fn side(names: &[String]) -> String {
    match names {
        [name] => literal(name),
        _ => literal(&names.iter().map(|name| glob::Pattern::escape(name).replace(',', "?")).join(",")),
    }
}

fn is_own(key: &str) -> bool {
    USUAL_COLUMNS.contains(&key)
}

/// A WITH clause that applies the filters and packs keys outside `USUAL_COLUMNS` into `label`. Empty if not needed.
pub(super) fn compared_samples(selection: &Selection, keys: &[ColumnKey]) -> String {
    let others =
        keys.iter().filter(|key| !is_own(&key.name)).map(|key| format!("coalesce({}, '')", key.text)).join(", ");
    if selection.is_everything() && others.is_empty() {
        return String::new();
    }
    let label = if others.is_empty() { "CAST(NULL AS TEXT)".into() } else { format!("concat_ws(chr(31), {others})") };
    let shown = if selection.is_filtered() { "" } else { ", true AS is_shown" };
    let samples = selection.samples(Mode::Normal).counted();
    format!("WITH compared_samples AS (\n  SELECT *, {label} AS label{shown}\n  {samples}\n)\n")
}

pub(super) fn streams(sides: &str, options: &DiffOptions) -> String {
    let settings = [
        ("top", Some(options.top.unwrap_or(DEFAULT_STREAMS)).filter(|&top| top > 0).map(|top| top.to_string())),
        ("depth", options.depth.map(|depth| depth.to_string())),
        ("key", options.key.as_deref().map(literal)),
        ("kind", options.kind.as_deref().map(literal)),
    ];
    let settings: String =
        settings.into_iter().filter_map(|(name, value)| Some(format!(", {name} => {}", value?))).collect();
    format!(
        "SELECT * FROM stream_diff({sides}{settings})\n\
         ORDER BY event, section <> 'matched', section = 'new_only', coalesce(old_hits, new_hits) DESC, rank"
    )
}

/// The SQL argument `by => ...` for `--by`, or an empty string.
pub(super) fn grouping(options: &DiffOptions) -> String {
    options.by.as_deref().map(|label| format!(", by => {}", literal(label))).unwrap_or_default()
}

pub(super) fn table(
    sides: &str,
    options: &DiffOptions,
    keys: &[String],
    with_latency: bool,
    top: Option<u32>,
) -> String {
    let measures = [OVERHEAD, LATENCY];
    let shown = if options.latency { &measures[1..] } else { &measures[..1 + usize::from(with_latency)] };
    let column = |key: &String| match keys.iter().filter(|key| !is_own(key)).position(|other| other == key) {
        Some(index) => format!("nullif(split_part(label, chr(31), {}), '') AS {}", index + 1, identifier(key)),
        None => key.clone(),
    };
    let sort = keys.iter().map(|key| if is_own(key) { key.as_str() } else { "label" }).unique().join(",");
    let (rank, verdict) = (shown[0].rank, if options.latency { "latency_verdict" } else { "verdict" });
    let latency = if options.latency || with_latency { "" } else { ", latency => false" };
    let call = format!(
        "profile_diff({sides}, sort => '{sort}', threshold => {}{}{latency})",
        options.threshold,
        grouping(options)
    );
    let (source, group, changed_first) = match options.by {
        Some(_) => {
            let worst = format!("max({verdict}) OVER (PARTITION BY group_label) AS group_verdict");
            (format!("(SELECT *, {worst} FROM {call})"), "group_label, ", "group_verdict DESC, ")
        }
        None => (call, "", ""),
    };
    format!(
        "SELECT {group}event_name,{}\n       {}\nFROM {source}\n{}ORDER BY {changed_first}{group}event_name, {rank}",
        keys.iter().map(|key| format!(" {},", column(key))).join(""),
        shown.iter().map(|measure| measure.columns().join(", ")).join(",\n       "),
        top.map(|top| format!("WHERE {rank} <= {top}\n")).unwrap_or_default(),
    )
}
