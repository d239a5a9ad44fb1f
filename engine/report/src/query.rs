//! A report as one SQL query.

use itertools::Itertools;

use crate::columns::{Column, Columns};
use crate::keys::Key;
use crate::mode::Mode;
use crate::selection::Source;
use crate::sql::{Named, literal, select, where_all};

/// Everything that decides a report's rows.
#[derive(Clone, Debug)]
pub struct Query {
    pub mode: Mode,
    pub columns: Columns,
    pub source: Source,
    /// The report's profile. Set only if other profiles are open too, and must be filtered out.
    pub profile: Option<String>,
    /// The column of `samples` that names a row's event: `event`, or `event_name` when pooled.
    pub event: &'static str,
    /// Set if callers get rows too.
    pub children: Option<Children>,
    pub percent_limit: f64,
}

#[derive(Clone, Debug)]
pub struct Children {
    /// The samples whose callers are counted.
    pub samples: Source,
    /// SQL conditions that a frame must pass. They depend only on the frame's function.
    pub functions: Vec<String>,
    pub max_stack: Option<MaxStack>,
    pub is_mangled: bool,
    /// Whether the frames are those of `own_frames`.
    pub own_frames: bool,
}

/// `--max-stack`: keeps `calls` real frames from one end of a stack, and always the sampled frame.
#[derive(Clone, Copy, Debug)]
pub struct MaxStack {
    pub calls: u32,
    pub keeps_outermost: bool,
}

impl MaxStack {
    /// The limit as a SQL condition on a row of `frames`.
    fn sql(self) -> String {
        match self.keeps_outermost {
            true => format!("(call_depth = 0 OR call_depth >= calls - {})", self.calls),
            false => format!("call_depth < {}", self.calls.max(1)),
        }
    }

    pub fn keeps(self, call_depth: u32, calls: u32) -> bool {
        call_depth == 0 || if self.keeps_outermost { calls - call_depth <= self.calls } else { call_depth < self.calls }
    }
}

/// One term of the sort order. NULL sorts last in both directions.
pub struct SortKey {
    sql: String,
    /// The index of this term's column in the result of [`Query::for_text`].
    pub text_column: Option<usize>,
    pub descending: bool,
}

/// In [`Query::for_text`], the event and its totals come before the cells.
pub const FIRST_CELL: usize = 3;

fn distinct<'a>(parts: impl Iterator<Item = &'a Named>) -> Vec<&'a Named> {
    parts.unique_by(|part| &part.name).collect()
}

fn items<'a>(parts: &'a [&Named]) -> impl Iterator<Item = String> + 'a {
    parts.iter().map(|part| part.item())
}

fn names<'a>(parts: &'a [&Named]) -> impl Iterator<Item = String> + 'a {
    parts.iter().map(|part| part.name.clone())
}

impl Query {
    /// SQL for a table in FROM, restricted to the report's profile.
    pub fn table(&self, name: &str) -> String {
        match &self.profile {
            Some(profile) => format!("(SELECT * FROM {name} WHERE profile = {}) AS {name}", literal(profile)),
            None => name.into(),
        }
    }

    /// The parts of keys that are the same for a whole stack.
    pub fn sample_parts(&self) -> Vec<&Named> {
        let of_frames: Vec<_> = self.frame_parts().iter().map(|part| &part.name).collect();
        let mut parts = distinct(self.columns.keys().flat_map(|key| &key.parts));
        parts.retain(|part| !of_frames.contains(&&part.name));
        parts
    }

    fn frame_keys(&self) -> impl Iterator<Item = &Key> {
        self.columns.keys().filter(|key| !key.frame_parts.is_empty())
    }

    /// The parts of keys that vary from frame to frame, as expressions over a frame.
    pub fn frame_parts(&self) -> Vec<&Named> {
        distinct(self.frame_keys().flat_map(|key| &key.frame_parts))
    }

    /// The sample parts and then the frame parts, as expressions over a sample.
    pub fn parts(&self) -> Vec<&Named> {
        let of_sample =
            |of_frame: &Named| self.frame_keys().flat_map(|key| &key.parts).find(|part| part.name == of_frame.name);
        self.sample_parts().into_iter().chain(self.frame_parts().into_iter().filter_map(of_sample)).collect()
    }

    fn weights(&self) -> Vec<&'static str> {
        if self.columns.fields().any(|field| field.needs_latency()) {
            vec!["period", "latency"]
        } else {
            vec!["period"]
        }
    }

    fn own_sums(&self) -> Vec<Named> {
        let weights = self.weights().into_iter().zip([self.mode.weight(), self.mode.latency()]);
        let mut sums =
            vec![Named::new("self_samples", if self.mode == Mode::Branch { "count(*)" } else { "sum(sample_count)" })];
        sums.extend(weights.map(|(name, weight)| Named::new(format!("self_{name}"), format!("sum({weight})"))));
        sums.extend(self.columns.fields().filter_map(|field| field.sum.clone()).unique_by(|sum| sum.name.clone()));
        sums
    }

    /// The query for `--format` and `report()`: the event, then each column's raw value.
    pub fn for_programs(&self) -> String {
        let is_field = |name: &str| self.columns.fields().any(|field| field.name == name);
        let values = self.columns.shown.iter().map(|column| match column {
            Column::Field(field) => Named::new(&field.name, &field.value).item(),
            Column::Key(key) if is_field(&key.name) => Named::new(format!("{}_key", key.name), &key.value).item(),
            Column::Key(key) => Named::new(&key.name, &key.value).item(),
        });
        let order = self.order().into_iter();
        let order = order.map(|key| if key.descending { key.sql + " DESC NULLS LAST" } else { key.sql });
        format!("{}\nORDER BY {};\n", self.with_output(values), order.unique().format(", "))
    }

    pub fn order(&self) -> Vec<SortKey> {
        let cell = |field: &Column| Some(FIRST_CELL + self.columns.shown.iter().position(|shown| shown == field)?);
        let of_part = |part: &Named| SortKey {
            sql: format!("shares.{}", part.name),
            text_column: self.part_column(part),
            descending: false,
        };
        let keys = self.columns.order.iter().flat_map(|column| match column {
            Column::Field(field) => {
                vec![SortKey { sql: field.value.clone(), text_column: cell(column), descending: true }]
            }
            Column::Key(key) => key.parts.iter().map(of_part).collect(),
        });
        [SortKey { sql: "event".into(), text_column: Some(0), descending: false }].into_iter().chain(keys).collect()
    }

    /// The index of a part's column in the result of [`Query::for_text`].
    pub fn part_column(&self, part: &Named) -> Option<usize> {
        Some(FIRST_CELL + self.columns.shown.len() + self.parts().iter().position(|own| own.name == part.name)?)
    }

    /// The query for perf's text, unsorted: the event, its two totals, each column, and then [`Query::parts`].
    pub fn for_text(&self) -> String {
        let cells = self.columns.shown.iter().map(|column| match column {
            Column::Field(field) => field.value.clone(),
            Column::Key(key) => key.text.clone(),
        });
        let parts = self.parts();
        let all = ["total_samples".into(), "total_period".into()].into_iter().chain(cells).chain(names(&parts));
        self.with_output(all.enumerate().map(|(number, sql)| format!("{sql} AS c{number}")))
    }

    fn with_output(&self, output: impl Iterator<Item = String>) -> String {
        let mut steps = vec![("own", self.own())];
        if let Some(children) = &self.children {
            steps.extend(self.children_steps(children));
        }
        let totals = ["samples"]
            .into_iter()
            .chain(self.weights())
            .map(|sum| format!("sum(self_{sum}) OVER (PARTITION BY event) AS total_{sum}"));
        let last = steps[steps.len() - 1].0;
        steps.push(("shares", format!("{}\nFROM {last}", select(["*".into()].into_iter().chain(totals)))));

        let share = if self.children.is_some() { "children_period" } else { "self_period" };
        let mut conditions: Vec<String> = self.has_hidden().then(|| "shown".into()).into_iter().collect();
        conditions.extend(
            (self.percent_limit > 0.0)
                .then(|| format!("ratio(100.0 * {share}, total_period) >= {}", self.percent_limit)),
        );
        format!(
            "WITH {}\n{}\nFROM shares{}",
            steps.iter().map(|(name, sql)| format!("{name} AS (\n  {}\n)", indent(sql))).join(", "),
            select(["event".into()].into_iter().chain(output)),
            where_all(&conditions),
        )
    }

    fn has_hidden(&self) -> bool {
        !self.source.hide.is_empty()
    }

    /// The query for each row's Self sums. Hidden samples form separate groups, since they still count in the totals.
    fn own(&self) -> String {
        let shown = self.has_hidden().then(|| format!("({}) IS TRUE AS shown", self.source.hide.join(" AND ")));
        let aggregates =
            self.columns.keys().flat_map(|key| &key.aggregates).unique_by(|sum| &sum.name).map(Named::item);
        let sums = self.own_sums().into_iter().map(|sum| sum.item());
        let list = select(
            [Named::new("event", self.event).item()]
                .into_iter()
                .chain(items(&self.parts()))
                .chain(shown)
                .chain(sums)
                .chain(aggregates),
        );
        format!("{list}\n{}\nGROUP BY ALL", self.source.counted())
    }

    /// The CTEs for Children. Samples are summed by stack first, so that if the join is not pushed down into the scan,
    /// its cost grows only with the number of distinct stacks.
    fn children_steps(&self, children: &Children) -> Vec<(&'static str, String)> {
        let (sample_parts, frame_parts, weights) = (self.sample_parts(), self.frame_parts(), self.weights());
        let event = || ["event".to_owned()].into_iter();
        let summed = || weights.iter().map(|weight| format!("sum({weight}) AS {weight}"));
        let stacked = select(
            [Named::new("event", self.event).item()]
                .into_iter()
                .chain(items(&sample_parts))
                .chain(["stack_id".into()])
                .chain(summed()),
        );
        let mut steps = vec![("stacked", format!("{stacked}\n{}\nGROUP BY ALL", children.samples.shown()))];

        // `is_first_copy` keeps one frame for each function, which can replace DISTINCT only for symbol and dso.
        let is_plain = |key: &Key| key.is_shipped && ["symbol", "dso"].contains(&key.name.as_str());
        let is_by_function = self.frame_keys().any(|key| key.name == "symbol") && self.frame_keys().all(is_plain);
        let (once, test) = match children.max_stack {
            None if is_by_function => ("", Some("is_first_copy".into())),
            max_stack => ("DISTINCT ", max_stack.map(MaxStack::sql)),
        };
        let list = select([format!("{once}stack_id")].into_iter().chain(items(&frame_parts)));
        let tests = where_all(children.functions.iter().chain(&test));
        steps.push((
            "stack_rows",
            format!("{list}\nFROM {}{tests}", self.table(if children.own_frames { "own_frames" } else { "frames" })),
        ));

        let keys: Vec<String> = event().chain(names(&self.parts())).collect();
        let list = select(keys.iter().cloned().chain(summed()));
        steps.push(("callers", format!("{list}\nFROM stacked JOIN stack_rows USING (stack_id)\nGROUP BY ALL")));
        let own_sums: Vec<String> = self.own_sums().into_iter().map(|sum| sum.name).collect();
        let children_sums: Vec<String> = weights.iter().map(|weight| format!("children_{weight}")).collect();
        let shown = |value: &str| self.has_hidden().then(|| value.to_owned());
        let own_row = keys
            .iter()
            .cloned()
            .chain(shown("shown"))
            .chain(own_sums.clone())
            .chain(children_sums.iter().map(|sum| format!("0 AS {sum}")));
        let caller_row = keys
            .iter()
            .cloned()
            .chain(shown("true"))
            .chain(own_sums.iter().map(|sum| format!("0 AS {sum}")))
            .chain(weights.iter().map(|weight| weight.to_string()));
        steps.push((
            "together",
            format!(
                "SELECT {} FROM own\nUNION ALL\nSELECT {} FROM callers",
                own_row.format(", "),
                caller_row.format(", ")
            ),
        ));
        let sums = own_sums.iter().chain(&children_sums).map(|sum| format!("sum({sum}) AS {sum}"));
        steps.push((
            "merged",
            format!("{}\nFROM together\nGROUP BY ALL", select(keys.iter().cloned().chain(shown("shown")).chain(sums))),
        ));
        steps
    }
}

pub const NOT_INLINED: &str = "NOT inlined";

/// Indents each line, except inside string literals, where that would change the value.
fn indent(sql: &str) -> String {
    sql.split('\'')
        .enumerate()
        .map(|(number, piece)| if number % 2 == 0 { piece.replace('\n', "\n  ") } else { piece.into() })
        .join("'")
}
