//! Sort keys as a report uses them: what each groups by, and how its value is written. The views `sort_keys` and
//! `branch_keys` define them.

mod definitions;
mod looks;
mod special;
mod view;

use anyhow::{Result, bail};
use datafusion::sql::sqlparser::ast::Expr;
pub use definitions::Definitions;
use definitions::{Definition, NOT_KEYS};
use looks::{LOOKS, Spelling};
use perfql_engine::sql::Header;
use perfql_engine::sql::rewritten;
use perfql_engine::usage::UsageError;
use view::{column, column_name, parse_expr, verbatim};

use crate::facts::Facts;
use crate::mode::Mode;
use crate::sql::{Named, identifier};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Key {
    /// The column's name in `--format` output, as a SQL identifier.
    pub name: String,
    pub header: String,
    /// The GROUP BY expressions, over a sample.
    pub parts: Vec<Named>,
    /// The parts that vary from frame to frame, rewritten as expressions over a frame.
    pub frame_parts: Vec<Named>,
    /// Aggregates over a row's samples that `value` and `text` need.
    pub aggregates: Vec<Named>,
    /// SQL for the raw value in `--format` output, in terms of the parts and aggregates.
    pub value: String,
    /// SQL for the value as perf prints it.
    pub text: String,
    pub is_right_aligned: bool,
    pub is_shipped: bool,
}

/// The keys that one report can have.
pub struct Keys<'a> {
    pub definitions: Definitions,
    pub facts: &'a Facts,
    pub mode: Mode,
    /// Whether callers may get rows.
    pub has_callers: bool,
    /// Whether inlined functions get rows of their own.
    pub inlines: bool,
}

/// The names of the built-in sort keys of a mode. The keys of `Normal` work in every mode.
pub fn shipped_names(mode: Mode) -> Vec<String> {
    let view = if mode == Mode::Branch { "branch_keys" } else { "sort_keys" };
    let files = perfql_queries::VIEWS.iter().filter(|file| file.name == view);
    let names = files.flat_map(|file| Header::parse(file.text).columns).map(|(name, _)| name);
    let names =
        names.filter(|name| !NOT_KEYS.contains(&name.as_str()) && looks::of(name).is_none_or(|look| look.mode == mode));
    let summaries = special::branch_summary_names().into_iter().filter(|_| mode == Mode::Branch);
    names.filter(|name| mode != Mode::Memory || looks::of(name).is_some()).chain(summaries.map(String::from)).collect()
}

impl Keys<'_> {
    /// The names of perf's keys for a mode, in the order that abbreviations are matched.
    pub fn perf_names(&self, mode: Mode) -> Vec<&str> {
        if mode == Mode::Branch {
            let names = LOOKS.iter().filter(|look| look.mode == mode).map(|look| look.name);
            return names.chain(special::branch_summary_names()).collect();
        }
        let defined = self.definitions.keys.iter().map(|key| key.name.as_str());
        let names = defined.filter(|name| looks::of(name).is_some_and(|look| look.mode == mode));
        names.chain(special::UNSUPPORTED.into_iter().filter(|_| mode == Mode::Normal)).collect()
    }

    /// The keys that perf does not have.
    pub fn other_names(&self) -> Vec<&str> {
        self.definitions.keys.iter().map(|key| key.name.as_str()).filter(|name| looks::of(name).is_none()).collect()
    }

    pub fn of_field_or_tag(&self, typed: &str) -> Option<Key> {
        let key = special::tracepoint_field(typed, self.facts).or_else(|| special::tag(typed, self.facts));
        key.filter(|_| self.mode != Mode::Branch)
    }

    /// Looks up a key by its full name, not by an abbreviation.
    pub fn named(&self, name: &str) -> Result<Key> {
        let summary = special::branch_summary(name);
        let needed_mode = if summary.is_some() { Some(Mode::Branch) } else { looks::of(name).map(|look| look.mode) };
        match needed_mode.filter(|mode| *mode != self.mode) {
            Some(Mode::Memory) => return Err(UsageError::of(format!("the sort key {name} needs --mem-mode"))),
            Some(Mode::Branch) => {
                return Err(UsageError::of(format!(
                    "the sort key {name} needs branch mode; record with -b, and leave out --no-branch-stack and --mem-mode"
                )));
            }
            _ => {}
        }
        match (self.definitions.get(name), summary) {
            (Some(definition), _) => self.of_definition(definition),
            (None, Some(summary)) => Ok(summary),
            _ if special::UNSUPPORTED.contains(&name) => {
                bail!(
                    "the sort key {name} is not supported yet, because it needs disassembly; use `perf report` for it"
                )
            }
            _ => bail!("your view of sort keys has no column {name}; add it, or leave that key out with --sort"),
        }
    }

    fn of_definition(&self, definition: &Definition) -> Result<Key> {
        let (name, look) = (&definition.name, looks::of(&definition.name));
        let columns = self.definitions.columns_in(&definition.expr);
        if !columns.iter().all(|column| self.definitions.columns.contains(column)) {
            return Err(UsageError::of(format!(
                "the sort key {name} does not describe a branch; add --no-branch-stack"
            )));
        }
        if columns.iter().any(|column| column == "parallelism") {
            self.facts.require_switches(&format!("the sort key {name}"))?;
        }
        let mut key = Key {
            name: identifier(name),
            header: look.map_or(name.as_str(), |look| look.header).into(),
            is_right_aligned: look.is_some_and(|look| look.is_right_aligned),
            is_shipped: definition.is_shipped,
            ..Key::default()
        };
        let (value, mut parts) = definition.value_and_parts();
        parts.retain(|part| !self.definitions.columns_in(part).is_empty());
        parts.iter().for_each(|part| self.add_part(&mut key, part));

        key.value = self.of_row(&mut key, &parts, value).to_string();
        if look.is_some_and(|look| look.is_total) {
            key.value = format!("({}) * self_samples", key.value);
        }
        // perf's format relies on the built-in key's parts and type, so a redefined key is printed plainly.
        let spelling = look.filter(|_| definition.is_shipped).map_or(Spelling::Or("[unknown]"), |look| look.text);
        let spelling = parse_expr(&spelling.sql())?;
        let spelling = rewritten(&spelling, &mut |expr| match column_name(expr)?.as_str() {
            "value" => Some(verbatim(format!("({})", key.value))),
            name => Some(self.definitions.sample_columns.iter().find(|(own, _)| own == name)?.1.clone()),
        });
        key.text = self.of_row(&mut key, &parts, &spelling).to_string();
        Ok(key)
    }

    /// Rewrites a per-sample expression as a per-row one. A column that is not grouped by becomes its `min()`.
    fn of_row(&self, key: &mut Key, parts: &[&Expr], expr: &Expr) -> Expr {
        rewritten(expr, &mut |expr| {
            if parts.contains(&expr) {
                return Some(verbatim(self.part_name(expr)));
            }
            let name = column_name(expr).filter(|name| self.definitions.columns.contains(name))?;
            // A caller's row has no samples to take `min()` over, so group by the column instead.
            if self.has_callers {
                self.add_part(key, &column(&name));
                return Some(verbatim(self.part_name(expr)));
            }
            let least = Named::new(identifier(&format!("least_{name}")), format!("min({expr})"));
            key.aggregates.push(least.clone());
            Some(verbatim(least.name))
        })
    }

    fn add_part(&self, key: &mut Key, part: &Expr) {
        let name = self.part_name(part);
        let columns = self.definitions.columns_in(part);
        if self.mode != Mode::Branch && columns.iter().all(|column| self.of_frame(column).is_some()) {
            let of_frame = rewritten(part, &mut |expr| self.of_frame(&column_name(expr)?).map(verbatim));
            key.frame_parts.push(Named::new(&name, of_frame.to_string()));
        }
        key.parts.push(Named::new(name, part.to_string()));
    }

    /// Keys that share a part give it one name, so that the query groups by it once.
    fn part_name(&self, part: &Expr) -> String {
        let first_use = |key: &Definition| {
            let number = key.value_and_parts().1.iter().position(|own| *own == part)?;
            Some(format!("{}_{}", key.name, number + 1))
        };
        let name = column_name(part).map(|column| format!("by_{column}"));
        identifier(&name.or_else(|| self.definitions.keys.iter().find_map(first_use)).unwrap_or_default())
    }

    /// SQL over a frame that replaces a column of `samples`, or `None` if the column does not describe code.
    fn of_frame(&self, column: &str) -> Option<String> {
        Some(match column {
            "ip" | "mode" | "dso" | "dso_path" | "dso_offset" | "dso_size" => column.into(),
            "symbol" | "signature" | "mangled" | "symbol_start" | "symbol_offset" | "symbol_size" => column.into(),
            "symbol_address" => "function_address".into(),
            // The sampled frame uses the sample's own line, so that Children is never below Self.
            "srcline" | "srcfile" | "full_srcline" if self.inlines => {
                format!("CASE WHEN inlined OR call_depth > 0 THEN {column} ELSE innermost_{column} END")
            }
            "srcline" | "srcfile" | "full_srcline" => format!("innermost_{column}"),
            _ => return None,
        })
    }
}
