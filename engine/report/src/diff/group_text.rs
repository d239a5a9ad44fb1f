//! The text of `diff --by`: one comparison for each value of a label, with changed groups first.

use itertools::Itertools;

use super::rows::TextRow;
use super::run_text;

/// `runs` are the rows of `run_diff`, and `rows` those of `profile_diff`, which `table` lays out.
pub(super) fn render(
    label: &str,
    runs: Vec<TextRow>,
    rows: Vec<TextRow>,
    table: impl Fn(&[TextRow]) -> String,
) -> String {
    let by_group = |rows: Vec<TextRow>| rows.into_iter().into_group_map_by(|row| row.text("group_label").to_owned());
    let (runs, rows) = (by_group(runs), by_group(rows));
    let block = |group: &String| {
        let [runs, rows] = [&runs, &rows].map(|all| all.get(group).map_or(&[][..], Vec::as_slice));
        let has = |verdict| runs.iter().chain(rows).any(|row| row.verdict() == verdict);
        let (order, outcome) = if runs.is_empty() {
            (2, "runs on one side only")
        } else if has("regression") {
            (0, "regression")
        } else if has("improvement") {
            (1, "improvement")
        } else {
            (3, "no clear change")
        };
        let functions = if order < 2 { table(rows) } else { String::new() };
        let value = if group.is_empty() { "(none)" } else { group };
        (order, format!("# {label}={value}: {outcome}\n{}{functions}", run_text::render(runs)))
    };
    runs.keys().chain(rows.keys()).unique().map(block).sorted().map(|(_, text)| text).join("\n")
}
