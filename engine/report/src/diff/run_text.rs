//! The rows of `run_diff`, which lead a comparison.

use super::rows::Row;

pub(super) fn render(rows: &[Row]) -> String {
    let line = |row: &Row| {
        let ms = |column| row.number(column).map(|nanoseconds| nanoseconds / 1e6);
        let [old, new, change] = ["old_mean", "new_mean", "change"].map(|column| ms(column).unwrap_or(0.0));
        let percent = row.number("percent").map(|percent| format!(", {percent:+.1}%")).unwrap_or_default();
        let noise = ms("noise").map(|noise| format!("; noise {noise:.1} ms")).unwrap_or_default();
        let verdict = if row.text("verdict").is_empty() { String::new() } else { format!(": {}", row.text("verdict")) };
        let title = if row.text("measure") == "CPU time" { "CPU time:" } else { "Wall-clock time:" };
        format!("# {title:16} {old:.1} -> {new:.1} ms ({change:+.1} ms{percent}{noise}){verdict}\n")
    };
    let mut text: String = rows.iter().map(line).collect();
    if rows.first().is_some_and(|row| row.number("noise").is_none()) {
        text += "# One run a side cannot tell noise from change: give each side a folder of three or more.\n";
    }
    if text.is_empty() { text } else { text + "#\n" }
}
