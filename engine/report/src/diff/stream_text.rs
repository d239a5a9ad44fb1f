//! Streams in the layout of `perf diff --stream`. Facts that perf does not print become notes, except for the
//! headings that distinguish one event's block from another's.

use itertools::Itertools;

use super::rows::TextRow;
use crate::inquiry::Inquiry;

const WIDTH: usize = 35;

const SECTIONS: [(&str, &str, &str); 3] = [
    ("matched", "Matched hot streams", "hot chain pair"),
    ("old_only", "Hot streams in old perf data only", "hot chain"),
    ("new_only", "Hot streams in new perf data only", "hot chain"),
];

pub(super) fn render(rows: &[TextRow], inquiry: &Inquiry) -> String {
    let events = rows.chunk_by(|a, b| a.text("event") == b.text("event")).collect_vec();
    let block = |rows: &&[TextRow]| {
        let (event, is_of_branches) = (rows[0].text("event"), rows[0].text("kind") == "branches");
        let source = format!("streams from {}", if is_of_branches { "branch stacks" } else { "call stacks" });
        let with_lines = rows[0].number("with_lines").unwrap_or(0.0);
        let advice =
            if with_lines < 50.0 { "; the rest match by offset, so after a rebuild try --key function" } else { "" };
        inquiry.note(format!("{event}: {source}; {with_lines:.1}% of items have source lines{advice}"));
        let heading = if events.len() == 1 && is_of_branches {
            String::new()
        } else {
            format!("# Event '{event}': {source}\n\n")
        };
        heading + &sections(rows)
    };
    events.iter().map(block).join("\n")
}

fn sections(rows: &[TextRow]) -> String {
    let mut text = String::new();
    for (section, title, noun) in SECTIONS {
        text += &format!("[ {title} ]\n\n");
        for (number, row) in (1..).zip(rows.iter().filter(|row| row.text("section") == section)) {
            text += &format!("{noun} {number}:\n");
            let new = || cells(row, "new", row.list("stream"), 26);
            let old = |rule| cells(row, "old", row.list("old_stream"), rule);
            let columns = match section {
                "matched" => vec![old(27), new()],
                "old_only" => vec![old(26)],
                _ => vec![Vec::new(), new()],
            };
            for line in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
                let cell = |cells: &Vec<String>| format!("{:>WIDTH$}", cells.get(line).map_or("", String::as_str));
                text += &(columns.iter().map(cell).join("\t") + "\n");
            }
            text += "\n";
        }
    }
    text.pop();
    text
}

fn cells(row: &TextRow, side: &str, frames: &[String], rule: usize) -> Vec<String> {
    let number = |name| row.number(&format!("{side}_{name}")).unwrap_or(0.0);
    let cycles = if row.text("kind") == "branches" { number("cycles").round().to_string() } else { "n/a".into() };
    let figures = format!("cycles: {cycles}, hits: {:.2}%", number("hits"));
    [figures, "-".repeat(rule)].into_iter().chain(frames.iter().cloned()).collect()
}
