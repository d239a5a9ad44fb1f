//! `perfql report`: turns perf's flags into a query, and prints its rows.

mod args;
mod columns;
mod facts;
mod fields;
mod filters;
mod graph;
mod header;
mod keys;
mod query;
mod rows;
mod sql;
mod text;
mod times;

use std::io::BufWriter;

use anyhow::{Result, bail};
pub use args::Args;
use columns::{Column, Columns};
use facts::{Facts, text_rows};
pub use filters::Filters;
use graph::{GraphOptions, Graphs, Shape};
use perfql_engine::sql::{Parameters, parse};
use query::{Children, NOT_INLINED, Query};
use rows::Rows;
pub(crate) use sql::literal;
use text::Text;

use crate::app::{App, DEFAULT_PROFILE};
use crate::args::Options;
use crate::messages::{self, UsageError};
use crate::output::Destination;
use crate::running::Running;

/// What a row counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    Branch,
    Memory,
}

impl Mode {
    fn of(args: &Args, facts: &Facts) -> Result<Mode> {
        if args.branch_stack && !facts.has_branches {
            bail!("--branch-stack needs branches, and {} has none; record it with -b", facts.profile);
        }
        Ok(match () {
            _ if args.mem_mode => Mode::Memory,
            _ if facts.has_branches && !args.no_branch_stack => Mode::Branch,
            _ => Mode::Normal,
        })
    }

    fn table(self) -> &'static str {
        if self == Mode::Branch { "branches" } else { "samples" }
    }

    fn weight(self) -> &'static str {
        match self {
            Mode::Normal => "period",
            Mode::Branch => "1",
            Mode::Memory => "greatest(weight, 1)",
        }
    }

    fn latency(self) -> &'static str {
        if self == Mode::Memory { "greatest(weight, 1) * 1000 / parallelism / 1000.0" } else { "latency" }
    }
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let source = args.input.as_deref().or(args.profile.as_deref()).unwrap_or(DEFAULT_PROFILE);
    let app = App::open(options, &[source.into()]).await?;
    if args.header_only {
        return header::print(&app, options, args.show_info).await;
    }
    let _indexing;
    let facts = match app.session.profile_names().as_slice() {
        [profile] => {
            // The records are indexed while the report is planned. Any error comes again from its own query.
            _indexing = Running::start(
                app.session.clone(),
                parse("SELECT lost FROM runs", None)?.remove(0),
                Parameters::default(),
            );
            Facts::of(&app, profile).await?
        }
        many => {
            return Err(UsageError::of(format!(
                "a report is of one profile, and {source} has {}; for several, query the view by_symbol",
                many.len()
            )));
        }
    };
    let report = Report::new(&args, &app, facts).await?;
    if args.show_sql {
        Destination::open(options.output.path.as_deref())?.put(&report.final_query().await?.for_programs())
    } else if options.output.chosen_format().is_some() {
        let query = report.final_query().await?;
        app.print(&query.for_programs(), &Parameters::default()).await?;
        if report.run_facts(&query).await?.1.is_some_and(|rule| rule == "lanes") {
            messages::note("parallelism follows the lanes rule");
        }
        Ok(())
    } else {
        report.print_text(Destination::open(options.output.path.as_deref())?).await
    }
}

struct Report<'a> {
    args: &'a Args,
    app: &'a App,
    facts: Facts,
    query: Query,
    /// The samples and frames that Children and call chains are made of.
    stacks: Children,
    /// The conditions that drop samples whatever `--percentage` says.
    drops: Vec<String>,
    graph: Option<GraphOptions>,
}

impl<'a> Report<'a> {
    async fn new(args: &'a Args, app: &'a App, facts: Facts) -> Result<Report<'a>> {
        let (mode, filters) = (Mode::of(args, &facts)?, &args.filters);
        if args.latency {
            facts.require_switches("--latency")?;
        }
        if mode == Mode::Branch && filters.exclude_other {
            return Err(UsageError::of("--exclude-other does not describe a branch; add --no-branch-stack"));
        }
        let may_have_children = mode == Mode::Normal && facts.has_stacks && !args.no_children && !args.hierarchy;
        let context = keys::Context {
            facts: &facts,
            mode,
            inlines: may_have_children && !args.no_inline,
            parent: format!(
                "{}_match(call_stack, {})",
                if may_have_children { "outermost" } else { "innermost" },
                filters.parent_literal()
            ),
            time_quantum: args.time_quantum,
            nanoseconds: args.ns,
        };
        let mut columns = Columns::new(args, &context, may_have_children)?;
        let has_children = may_have_children && (args.children || columns.fields().any(|field| field.needs_children()));
        columns.retain(|column| has_children || !column.as_field().is_some_and(|field| field.needs_children()));

        let (mut drops, missed) = filters.drops(app, &facts).await?;
        missed.into_iter().for_each(messages::note);
        if mode == Mode::Branch && filters.hide_unresolved {
            drops.push("from_symbol IS NOT NULL AND to_symbol IS NOT NULL".into());
        }
        let hides = filters.hides(&facts)?;
        let conditions = filters.combine(
            drops.clone(),
            hides.clone(),
            filters.symbol_test(if mode == Mode::Branch { "to_signature" } else { "signature" }),
        );

        let starts_at_caller = args.call_graph.starts_at_caller.unwrap_or(args.inverted || has_children);
        let frame_tests = [(args.no_inline, NOT_INLINED), (filters.hide_unresolved, "symbol IS NOT NULL")];
        let stacks = Children {
            samples: [drops.as_slice(), &hides].concat(),
            functions: frame_tests.iter().filter(|(applies, _)| *applies).map(|(_, test)| test.to_string()).collect(),
            depths: args.max_stack.map(|most| match starts_at_caller {
                true => format!("(call_depth = 0 OR call_depth >= calls - {most})"),
                false => format!("call_depth < {}", most.max(1)),
            }),
        };
        let children = has_children.then(|| {
            let mut children = stacks.clone();
            children.functions.extend(filters.symbol_test("signature"));
            if !columns.keys().any(|key| ["symbol", "srcline", "srcfile"].contains(&key.name.as_str()))
                && !args.no_inline
            {
                children.functions.push(NOT_INLINED.into());
            }
            children
        });
        let threshold = args.call_graph.threshold.or(args.percent_limit);
        let graph = GraphOptions { starts_at_caller: Some(starts_at_caller), threshold, ..args.call_graph.clone() };
        let graph = (graph.shape != Shape::None && facts.has_stacks && mode != Mode::Branch).then_some(graph);
        let query = Query { mode, columns, conditions, children, percent_limit: args.percent_limit.unwrap_or(0.0) };
        Ok(Report { args, app, facts, query, stacks, drops, graph })
    }

    /// As perf does, leaves out a Latency column that nobody asked for if 99% of samples are serial.
    async fn leaves_out_latency(&self) -> Result<bool> {
        if !self.query.columns.is_latency_optional {
            return Ok(false);
        }
        if self.is_plainly_parallel().await? {
            return Ok(false);
        }
        let drops = sql::where_all(&self.drops);
        let query = format!(
            "SELECT 100 * count(*) FILTER (WHERE parallelism = 1) >= 99 * count(*) FROM {}{drops}",
            self.query.mode.table()
        );
        Ok(text_rows(self.app, &query).await? == [[Some("true".into())]])
    }

    /// Looks only until it has seen more parallel samples than 1% of all that there can be.
    async fn is_plainly_parallel(&self) -> Result<bool> {
        let [records] = text_rows(self.app, "SELECT sample_records FROM runs").await?.pop().unwrap_or_default();
        let Some(records) = records.filter(|_| self.query.mode != Mode::Branch) else { return Ok(false) };
        let enough = records.parse::<usize>()? * self.facts.events.len() / 100 + 1;
        let parallel = sql::where_all(self.drops.iter().chain([&"parallelism > 1".into()]));
        let query = format!("SELECT count(*) FROM (SELECT 1 FROM samples{parallel} LIMIT {enough})");
        Ok(text_rows(self.app, &query).await? == [[Some(enough.to_string())]])
    }

    async fn final_query(&self) -> Result<Query> {
        let mut query = self.query.clone();
        if self.leaves_out_latency().await? {
            query.columns.retain(|column| !column.as_field().is_some_and(|field| field.needs_latency()));
        }
        Ok(query)
    }

    /// The number of lost records and, if `query` reads parallelism, the rule for it.
    async fn run_facts(&self, query: &Query) -> Result<(Option<String>, Option<String>)> {
        let reads_parallelism = query
            .columns
            .shown
            .iter()
            .any(|column| column.name().starts_with("latency") || column.name() == "parallelism");
        let [lost, rule] = text_rows(self.app, "SELECT lost, rule FROM runs").await?.pop().unwrap_or_default();
        Ok((lost, rule.filter(|_| reads_parallelism || self.args.filters.parallelism.is_some())))
    }

    /// One query or, for a hierarchy, one for each run of keys from the first.
    fn levels(&self) -> Vec<Query> {
        let keys: Vec<&str> = self.query.columns.keys().map(|key| key.name.as_str()).collect();
        let first = if self.args.hierarchy { keys.len().min(1) } else { keys.len() };
        let level = |count| {
            let mut query = self.query.clone();
            query.columns.retain(|column| matches!(column, Column::Field(_)) || keys[..count].contains(&column.name()));
            query
        };
        (first..=keys.len()).map(level).collect()
    }

    async fn print_text(&self, destination: Destination) -> Result<()> {
        let levels = futures::future::try_join_all(self.levels().into_iter().map(|query| Rows::fetch(self.app, query)));
        let (levels, is_serial, (lost, rule)) =
            futures::try_join!(levels, self.leaves_out_latency(), self.run_facts(&self.query))?;
        let graphs = match self.graph.clone().zip(levels.last()) {
            Some((options, rows)) => Some(Graphs::fetch(self.app, rows, &self.stacks, options).await?),
            None => None,
        };
        let mut single = self.args.filters.single_values()?;
        if self.args.hierarchy || self.query.columns.keys().all(|key| single.iter().any(|(name, _)| *name == key.name))
        {
            single.clear();
        }
        let mut notes: Vec<String> = single.iter().map(|(key, value)| format!("{key}: {value}")).collect();
        notes.push(format!("Total Lost Samples: {}", lost.as_deref().unwrap_or("0")));
        notes.extend(rule.map(|rule| format!("Parallelism rule: {rule}")));
        let mut left_out: Vec<&str> = single.iter().map(|(key, _)| *key).collect();
        left_out.extend(["latency", "latency_children"].into_iter().filter(|_| is_serial));
        if levels[0].len() == 0 {
            messages::note(format!("{} has no samples that pass the filters", self.facts.profile));
        }
        let text = Text {
            levels: &levels,
            is_hierarchy: self.args.hierarchy,
            graphs: graphs.as_ref(),
            left_out: &left_out,
            separator: self.args.field_separator.as_deref(),
            is_quiet: self.args.quiet,
        };
        let mut out = BufWriter::with_capacity(1 << 16, destination);
        text.write(&mut out, &notes, &self.facts.events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>())?;
        out.into_inner().map_err(|error| error.into_error())?.commit()
    }
}
