//! From flags to SQL.

use anyhow::Result;
use itertools::Itertools;
use perfql_engine::Session;

use super::Args;
use super::table_text::{LATENCY, OVERHEAD};
use crate::app::App;
use crate::messages::{UsageError, did_you_mean};
use crate::report::literal;

/// As in perf.
const DEFAULT_STREAMS: u32 = 5;

/// The keys that `profile_diff` knows, in the order that decides what an abbreviation means.
const OWN_KEYS: &str = "pid comm dso symbol cpu srcline srcfile tid process mode cgroup parallelism";

/// These profiles and no others, as `in_profiles` takes them.
pub(super) fn side(names: &[String]) -> String {
    match names {
        [name] => literal(name),
        _ => literal(&names.iter().map(|name| glob::Pattern::escape(name).replace(',', "?")).join(",")),
    }
}

fn is_own(key: &str) -> bool {
    OWN_KEYS.split(' ').any(|own| own == key)
}

/// The columns of `samples` that the typed keys name.
pub(super) fn keys(typed: &[String], session: &Session) -> Result<Vec<String>> {
    let samples = session.tables().into_iter().filter(|table| table.name == "samples");
    let columns = samples.flat_map(|table| table.columns).filter(|column| !column.data_type.is_nested());
    let columns = columns.map(|column| column.name).filter(|name| name != "event_name").collect_vec();
    let key = |typed: &String| {
        let name = typed.trim().to_lowercase();
        let name = if name == "tgid" { "pid" } else { &name };
        let known = || columns.iter().map(String::as_str);
        let abbreviated = OWN_KEYS.split(' ').find(|key| !name.is_empty() && key.starts_with(name));
        known().find(|&column| column == name).or(abbreviated).map(String::from).ok_or_else(|| {
            let near = did_you_mean(name, known());
            UsageError::of(format!("there is no sort key '{name}'; use dso, symbol or another column of samples{near}"))
        })
    };
    typed.iter().map(key).process_results(|keys| keys.unique().collect())
}

/// A WITH clause that applies the filters and puts other keys in `label`, or nothing if there is no need.
pub(super) async fn compared_samples(app: &App, args: &Args, keys: &[String]) -> Result<String> {
    let all = |tests: Vec<String>| if tests.is_empty() { "true".into() } else { tests.join(" AND ") };
    let conditions = args.filters.conditions(app, &app.readable_profiles().await?).await?;
    let (kept, shown) = (all(conditions.drop), all(conditions.hide));
    let others =
        keys.iter().filter(|key| !is_own(key)).map(|key| format!("coalesce(CAST({key} AS TEXT), '')")).join(", ");
    if kept == "true" && shown == "true" && others.is_empty() {
        return Ok(String::new());
    }
    let label = if others.is_empty() { "CAST(NULL AS TEXT)".into() } else { format!("concat_ws(chr(31), {others})") };
    Ok(format!(
        "WITH compared_samples AS (\n  SELECT *, {label} AS label, ({shown}) AS is_shown\n  FROM samples WHERE {kept}\n)\n"
    ))
}

pub(super) fn streams(sides: &str, args: &Args) -> String {
    let settings = [
        ("top", Some(args.top.unwrap_or(DEFAULT_STREAMS)).filter(|&top| top > 0).map(|top| top.to_string())),
        ("depth", args.depth.map(|depth| depth.to_string())),
        ("key", args.key.as_deref().map(literal)),
        ("kind", args.kind.as_deref().map(literal)),
    ];
    let settings: String =
        settings.into_iter().filter_map(|(name, value)| Some(format!(", {name} => {}", value?))).collect();
    format!(
        "SELECT * FROM stream_diff({sides}{settings})\n\
         ORDER BY event, section <> 'matched', section = 'new_only', coalesce(old_hits, new_hits) DESC, rank"
    )
}

pub(super) fn table(sides: &str, args: &Args, keys: &[String], with_latency: bool, top: Option<u32>) -> String {
    let measures = [OVERHEAD, LATENCY];
    let shown = if args.latency { &measures[1..] } else { &measures[..1 + usize::from(with_latency)] };
    let column = |key: &String| match keys.iter().filter(|key| !is_own(key)).position(|other| other == key) {
        Some(index) => format!("nullif(split_part(label, chr(31), {}), '') AS {key}", index + 1),
        None => key.clone(),
    };
    let sort = keys.iter().map(|key| if is_own(key) { key.as_str() } else { "label" }).unique().join(",");
    let rank = shown[0].rank;
    format!(
        "SELECT event_name, {},\n       {}\nFROM profile_diff({sides}, sort => '{sort}', threshold => {})\n{}ORDER BY event_name, {rank}",
        keys.iter().map(column).join(", "),
        shown.iter().map(|measure| measure.columns().join(", ")).join(",\n       "),
        args.threshold,
        top.map(|top| format!("WHERE {rank} <= {top}\n")).unwrap_or_default(),
    )
}
