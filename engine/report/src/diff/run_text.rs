//! Formats the rows of `run_diff`: the whole-run totals at the top of a comparison.

use super::rows::TextRow;

pub(super) fn render(rows: &[TextRow]) -> String {
    let line = |row: &TextRow| {
        let title = match row.text("measure") {
            "wall-clock time" => "Wall-clock time:",
            "CPU time" => "CPU time:",
            // An event's total is printed above that event's table instead.
            _ => return None,
        };
        let [old, new, change, noise] =
            ["old_mean", "new_mean", "change", "noise"].map(|it| row.number(it).unwrap_or(0.0) / 1e6);
        let percent = row.number("percent").map(|percent| format!(", {percent:+.1}%")).unwrap_or_default();
        if row.text("doubt") == "count" {
            return Some(format!("# {title:16} {old:.1} -> {new:.1} ms ({change:+.1} ms{percent})\n"));
        }
        let verdict = match row.verdict() {
            "" => String::new(),
            verdict if change.abs() <= noise => format!(": {verdict}, which the shortest runs confirm"),
            verdict => format!(": {verdict}"),
        };
        Some(format!("# {title:16} {old:.1} -> {new:.1} ms ({change:+.1} ms{percent}; noise {noise:.1} ms){verdict}\n"))
    };
    let text: String = rows.iter().filter_map(line).collect();
    let caveat = match rows.first() {
        _ if rows.iter().any(|row| row.text("doubt") == "drift") => {
            "# All functions changed alike and the sides did not take turns, so the machine may have drifted: use perfql compare.\n"
        }
        Some(row) if [row.text("old_runs"), row.text("new_runs")] == ["1"; 2] => {
            "# One run a side cannot tell noise from change under 30%: record several in turns, with perfql compare.\n"
        }
        _ if is_slowed_by_waiting(rows) => {
            "# CPU time explains little of that, so threads waited more or fewer ran at once: see each side's -f wall_time.\n"
        }
        _ => "",
    };
    if text.is_empty() { text } else { text + caveat + "#\n" }
}

/// Whether the run got slower by over twice the CPU time that it gained. The rows of functions cannot show why.
fn is_slowed_by_waiting(rows: &[TextRow]) -> bool {
    let [wall, cpu] = ["wall-clock time", "CPU time"].map(|name| rows.iter().find(|row| row.text("measure") == name));
    let change = |row: &TextRow| row.number("change").unwrap_or(0.0);
    wall.zip(cpu).is_some_and(|(wall, cpu)| wall.verdict() == "regression" && change(wall) > 2.0 * change(cpu))
}
