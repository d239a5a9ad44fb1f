//! A comparison by keys, in the style of `perf diff`.

use itertools::Itertools;
use perfql_render::printable;
use unicode_width::UnicodeWidthStr;

use super::rows::TextRow;
use crate::facts::Facts;

/// The names of `profile_diff`'s columns for one measure: overhead or latency.
pub(super) struct Measure {
    title: &'static str,
    shares: [&'static str; 2],
    amounts: [&'static str; 2],
    totals: [&'static str; 2],
    prefix: &'static str,
    pub rank: &'static str,
}

pub(super) const OVERHEAD: Measure = Measure {
    title: "period",
    shares: ["old_overhead", "new_overhead"],
    amounts: ["old_period", "new_period"],
    totals: ["old_total", "new_total"],
    prefix: "",
    rank: "rank",
};

pub(super) const LATENCY: Measure = Measure {
    title: "latency",
    shares: ["old_latency", "new_latency"],
    amounts: ["old_wall", "new_wall"],
    totals: ["old_total_wall", "new_total_wall"],
    prefix: "latency_",
    rank: "latency_rank",
};

impl Measure {
    pub fn columns(&self) -> Vec<String> {
        let derived = ["delta", "ratio", "noise", "change", "verdict"].map(|name| format!("{}{name}", self.prefix));
        self.shares
            .map(String::from)
            .into_iter()
            .chain(derived)
            .chain(self.amounts.into_iter().chain(self.totals).map(String::from))
            .collect()
    }

    /// Whether the row changed by a known amount, but has no noise to judge that by.
    pub fn is_unjudged(&self, row: &TextRow) -> bool {
        let has = |name: &str| row.number(&format!("{}{name}", self.prefix)).is_some();
        has("delta") && !has("noise")
    }

    fn figures(&self, row: &TextRow) -> [String; 6] {
        let shown = |column: &str, format: fn(f64) -> String| row.number(column).map(format).unwrap_or_default();
        let own = |name: &str, format| shown(&format!("{}{name}", self.prefix), format);
        [
            shown(self.shares[0], |share| format!("{share:.2}%")),
            shown(self.shares[1], |share| format!("{share:.2}%")),
            own("delta", |delta| format!("{delta:+.2}%")),
            own("noise", |noise| format!("{noise:.2}%")),
            own("ratio", |ratio| format!("{ratio:.3}")),
            own("change", |change| format!("{change:+.0}")),
        ]
    }
}

const FIGURES: [&str; 6] = ["Baseline", "New", "Delta", "Noise", "Ratio", "Change"];

/// Formats one table for each event, with at most `top` rows.
pub(super) fn render(rows: &[TextRow], keys: &[String], measure: &Measure, top: Option<u32>, facts: &Facts) -> String {
    let block = |rows: &[TextRow]| {
        let titles = FIGURES.into_iter().chain(["Verdict"]).map(String::from).chain(keys.iter().map(|key| title(key)));
        let cells = |row: &TextRow| {
            let keys =
                keys.iter().map(|key| Some(row.text(key)).filter(|text| !text.is_empty()).unwrap_or("[unknown]"));
            measure.figures(row).into_iter().chain([row.verdict()].into_iter().chain(keys).map(String::from)).collect()
        };
        let event = rows[0].text("event_name");
        let [old, new] =
            measure.totals.map(|total| rows[0].number(total).map_or("n/a".into(), |total| format!("{total:.0}")));
        let table = table(
            &titles.collect_vec(),
            &rows.iter().take(top.map_or(usize::MAX, |top| top as usize)).map(cells).collect_vec(),
        );
        let unit = facts.events.iter().find(|known| known.name == event).and_then(|known| known.unit.as_deref());
        let unit = unit.map(|unit| format!(" {}", printable(unit))).unwrap_or_default();
        format!("# Event '{event}'\n# Total {} of a run: {old} -> {new}{unit}\n#\n{table}", measure.title)
    };
    rows.chunk_by(|a, b| a.text("event_name") == b.text("event_name")).map(block).join("\n")
}

fn title(key: &str) -> String {
    match key {
        "dso" => "Shared Object".into(),
        "comm" => "Command".into(),
        "cpu" => "CPU".into(),
        _ => key.chars().take(1).flat_map(char::to_uppercase).chain(key.chars().skip(1)).collect(),
    }
}

fn table(titles: &[String], rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].width()).fold(titles[column].width(), usize::max);
    let widths = (0..titles.len()).map(width).collect_vec();
    let line = |margin: &str, cells: &[String]| {
        let padded = |(column, cell): (usize, &String)| {
            let padding = " ".repeat(widths[column] - cell.width());
            if column < FIGURES.len() { padding + cell } else { format!("{cell}{padding}") }
        };
        format!("{margin} {}\n", cells.iter().enumerate().map(padded).join("  ").trim_end())
    };
    let dots = widths.iter().map(|&width| ".".repeat(width)).collect_vec();
    let body: String = rows.iter().map(|row| line(" ", row)).collect();
    format!("{}{}#\n{body}", line("#", titles), line("#", &dots))
}
