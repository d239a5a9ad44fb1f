//! One report of one profile, or of a pool of them: from its options to its query, and to its text.

use anyhow::{Result, bail};
use datafusion::arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::OptionFuture;
use perfql_engine::usage::UsageError;

use crate::call_graph::{GraphOptions, Shape};
use crate::columns::{Column, Columns};
use crate::facts::Facts;
use crate::graph::{GraphFrames, Graphs};
use crate::inquiry::Inquiry;
use crate::keys::{Definitions, Keys};
use crate::mode::Mode;
use crate::options::ReportOptions;
use crate::query::{Children, MaxStack, NOT_INLINED, Query};
use crate::rows::Rows;
use crate::selection::{Selection, Source};
use crate::sql::{literal, query};
use crate::subject::chosen;
use crate::text::Text;
use crate::values::rows_of;

pub struct Report<'a> {
    options: &'a ReportOptions,
    inquiry: &'a Inquiry,
    facts: Facts,
    query: Query,
    /// The samples and frames that Children and call chains are made of.
    stacks: Children,
    /// The samples left by the filters that always drop, such as `--time`, regardless of `--percentage`.
    undropped: Source,
    single_values: Vec<(&'static str, String)>,
    graph: Option<GraphOptions>,
}

fn mode_of(options: &ReportOptions, facts: &Facts) -> Result<Mode> {
    if options.branch_stack && !facts.has_branches {
        bail!("--branch-stack needs branches, and {} has none; {}", facts.profile, facts.remedy("-b"));
    }
    if options.mem_mode {
        return Ok(Mode::Memory);
    }
    Ok(if facts.has_branches && !options.no_branch_stack && !options.own_frames { Mode::Branch } else { Mode::Normal })
}

/// The constants of the view `sort_keys` that the options replace.
fn key_settings(options: &ReportOptions, has_callers: bool) -> Vec<(&'static str, String)> {
    let settings = [
        ("time_quantum", options.time_quantum.map(|quantum| quantum.to_string())),
        ("time_digits", options.ns.then(|| "9".into())),
        ("parent_pattern", options.filters.parent.as_deref().map(literal)),
        ("parent_is_outermost", has_callers.then(|| "true".into())),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// The columns of `samples` that the options replace, each with its substitute SQL.
fn substitutes(options: &ReportOptions) -> Vec<(&'static str, &'static str)> {
    let all = [
        (options.no_demangle, ("signature", "mangled")),
        (options.full_source_path, ("srcline", "full_srcline")),
        (options.full_source_path, ("srcfile", "regexp_replace(full_srcline, ':[0-9]+$', '')")),
    ];
    all.into_iter().filter_map(|(applies, substitute)| applies.then_some(substitute)).collect()
}

impl<'a> Report<'a> {
    /// `profile` may be `None` if only one profile is open, or with `--pooled`.
    pub async fn new(inquiry: &'a Inquiry, profile: Option<&str>, options: &'a ReportOptions) -> Result<Report<'a>> {
        let open = inquiry.session().profile_names();
        let profile = (profile.is_some() || !options.pooled).then(|| chosen(&open, profile)).transpose()?;
        let facts = match profile {
            Some(profile) => {
                let sorts_by_symbol = options.sort.is_empty() || options.sort.iter().any(|keys| keys.contains("sym"));
                inquiry.session().read_ahead(profile, sorts_by_symbol);
                Facts::of(inquiry, profile).await?
            }
            None => Facts::pooled(inquiry).await?,
        };
        facts.require_samples()?;
        let (mode, filters) = (mode_of(options, &facts)?, &options.filters);
        if options.latency {
            facts.require_switches("--latency")?;
        }
        if mode == Mode::Branch && filters.exclude_other {
            return Err(UsageError::of("--exclude-other does not describe a branch; add --no-branch-stack"));
        }
        if mode == Mode::Branch && !substitutes(options).is_empty() {
            return Err(UsageError::of(
                "--no-demangle and --full-source-path do not apply to branches; add --no-branch-stack",
            ));
        }
        let has_callers = mode == Mode::Normal && facts.has_stacks && !options.no_children && !options.hierarchy;
        let definitions =
            Definitions::load(inquiry.session(), mode, &key_settings(options, has_callers), &substitutes(options))
                .await?;
        let keys = Keys { definitions, facts: &facts, mode, has_callers, inlines: has_callers && !options.no_inline };
        let mut columns = Columns::new(options, &keys, has_callers)?;
        let has_children = has_callers && (options.children || columns.fields().any(|field| field.needs_children()));
        columns.retain(|column| has_children || !column.as_field().is_some_and(|field| field.needs_children()));

        let selection = match profile {
            Some(_) => Selection::new(inquiry, filters, std::slice::from_ref(&facts)).await?,
            None => Selection::of_profiles(inquiry, filters, &inquiry.readable_profiles().await?).await?,
        };
        let selection = selection.folding(options.own_frames);
        let mut snapshots = facts.events.iter().filter(|event| event.snapshots > 1);
        if let Some(event) = snapshots.next().filter(|_| columns.fields().any(|field| field.name == "period")) {
            bail!(
                "{} is a snapshot, so its periods do not add up across profiles; leave that column out, or use -f hot_functions --set pooled=true for the mean",
                event.name
            );
        }
        let of_profile = profile.filter(|_| open.len() > 1).map(|profile| format!("profile = {}", literal(profile)));
        let event = if profile.is_some() { "event" } else { "event_name" };
        let own = |source: Source| source.narrowed(of_profile.clone());
        let starts_at_caller = options.call_graph.starts_at_caller.unwrap_or(options.inverted || has_children);
        let frame_tests = [(options.no_inline, NOT_INLINED), (filters.hide_unresolved, "symbol IS NOT NULL")];
        let stacks = Children {
            samples: own(selection.stacks()),
            functions: frame_tests.iter().filter(|(applies, _)| *applies).map(|(_, test)| test.to_string()).collect(),
            is_mangled: options.no_demangle,
            own_frames: options.own_frames,
            max_stack: options
                .max_stack
                .map(|calls| MaxStack { calls: calls.into(), keeps_outermost: starts_at_caller }),
        };
        let children = has_children.then(|| {
            let mut children = stacks.clone();
            children.functions.extend(selection.symbol_test("signature"));
            let shows_inlined = columns.keys().any(|key| ["symbol", "srcline", "srcfile"].contains(&key.name.as_str()));
            if !shows_inlined && !options.no_inline {
                children.functions.push(NOT_INLINED.into());
            }
            children
        });
        let threshold = options.call_graph.threshold.or(options.percent_limit);
        let graph = GraphOptions { starts_at_caller: Some(starts_at_caller), threshold, ..options.call_graph.clone() };
        let graph = (graph.shape != Shape::None && !options.no_call_graph && facts.has_stacks && mode != Mode::Branch)
            .then_some(graph);
        let (source, undropped) = (own(selection.samples(mode)), own(selection.undropped(mode)));
        let profile = profile.filter(|_| open.len() > 1).map(String::from);
        let percent_limit = options.percent_limit.unwrap_or(0.0);
        let query = Query { mode, columns, source, profile, event, children, percent_limit };
        let single_values = selection.single_values();
        Ok(Report { options, inquiry, facts, query, stacks, undropped, single_values, graph })
    }

    /// The query for the report's rows: the event, the fields, and then the keys.
    pub async fn sql(&self) -> Result<String> {
        Ok(self.final_query().await?.for_programs())
    }

    /// Like [`Report::sql`], but adds a note if the rows depend on the lanes rule of parallelism, which perf lacks.
    pub async fn sql_with_notes(&self) -> Result<String> {
        let query = self.final_query().await?;
        if self.run_facts(&query).await?.1.is_some_and(|rule| rule == "lanes") {
            self.inquiry.note("parallelism follows the lanes rule");
        }
        Ok(query.for_programs())
    }

    /// Whether to drop the default Latency column, as perf does when 99% of samples are serial.
    async fn leaves_out_latency(&self) -> Result<bool> {
        if !self.query.columns.is_latency_optional {
            return Ok(false);
        }
        if self.is_plainly_parallel().await? {
            return Ok(false);
        }
        let rows = self.inquiry.rows(&self.undropped.around(&query("_serial_share", &[]))).await?;
        Ok(rows_of(&rows).any(|row| row.is("is_serial")))
    }

    /// A shortcut that stops scanning once the parallel samples exceed 1% of the largest possible sample count.
    async fn is_plainly_parallel(&self) -> Result<bool> {
        let facts = self.record_facts().await?;
        let records = rows_of(&facts).find_map(|row| row.integer("sample_records"));
        let Some(records) = records.filter(|_| self.query.mode != Mode::Branch) else { return Ok(false) };
        let enough = records * self.facts.events.len() as i64 / 100 + 1;
        let sql = query("_parallel_samples", &[("enough", &enough)]);
        Ok(rows_of(&self.inquiry.rows(&self.undropped.around(&sql)).await?)
            .any(|row| row.integer("samples") == Some(enough)))
    }

    async fn record_facts(&self) -> Result<RecordBatch> {
        self.inquiry.rows(&query("_record_facts", &[("profile", &self.query.profile)])).await
    }

    async fn final_query(&self) -> Result<Query> {
        let mut query = self.query.clone();
        if self.leaves_out_latency().await? {
            query.columns.retain(|column| !column.as_field().is_some_and(|field| field.needs_latency()));
        }
        Ok(query)
    }

    /// The number of lost records and, if `query` reads parallelism, the rule for it.
    async fn run_facts(&self, query: &Query) -> Result<(i64, Option<String>)> {
        let reads_parallelism = query
            .columns
            .shown
            .iter()
            .any(|column| column.name().starts_with("latency") || column.name() == "parallelism");
        let facts = self.record_facts().await?;
        let (lost, rule) =
            rows_of(&facts).next().map(|row| (row.integer("lost"), row.text("rule"))).unwrap_or_default();
        Ok((
            lost.unwrap_or(0),
            rule.filter(|_| reads_parallelism || self.options.filters.parallelism.is_some()).map(String::from),
        ))
    }

    /// The report's query or, with `--hierarchy`, one query for each prefix of the sort keys.
    fn levels(&self) -> Vec<Query> {
        let keys: Vec<&str> = self.query.columns.keys().map(|key| key.name.as_str()).collect();
        let first = if self.options.hierarchy { keys.len().min(1) } else { keys.len() };
        let level = |count| {
            let mut query = self.query.clone();
            query.columns.retain(|column| matches!(column, Column::Field(_)) || keys[..count].contains(&column.name()));
            query
        };
        (first..=keys.len()).map(level).collect()
    }

    /// Runs the report, and returns it ready to print in the layout of `perf report --stdio`.
    pub async fn text(&self) -> Result<Text> {
        let levels =
            futures::future::try_join_all(self.levels().into_iter().map(|query| Rows::fetch(self.inquiry, query)));
        let frames =
            self.graph.as_ref().map(|it| GraphFrames::fetch(self.inquiry, &self.query, &self.stacks, it.by_line));
        let frames = OptionFuture::from(frames).map(Option::transpose);
        let (levels, frames, is_serial, (lost, rule)) =
            futures::try_join!(levels, frames, self.leaves_out_latency(), self.run_facts(&self.query))?;
        let graphs = match (levels.last(), frames, self.graph.clone()) {
            (Some(rows), Some(frames), Some(options)) => {
                Some(Graphs::fetch(self.inquiry, rows, frames, &self.stacks, options).await?)
            }
            _ => None,
        };
        let mut single = self.single_values.clone();
        if self.options.hierarchy
            || self.query.columns.keys().all(|key| single.iter().any(|(name, _)| *name == key.name))
        {
            single.clear();
        }
        let mut notes: Vec<String> = single.iter().map(|(key, value)| format!("{key}: {value}")).collect();
        notes.push(format!("Total Lost Samples: {lost}"));
        notes.extend(rule.map(|rule| format!("Parallelism rule: {rule}")));
        let mut left_out: Vec<&str> = single.iter().map(|(key, _)| *key).collect();
        left_out.extend(["latency", "latency_children"].into_iter().filter(|_| is_serial));
        if levels[0].len() == 0 {
            self.inquiry.note(format!("{} has no samples that pass the filters", self.facts.profile));
        }
        Ok(Text {
            notes,
            events: self.facts.events.iter().map(|event| event.name.clone()).collect(),
            units: self
                .facts
                .events
                .iter()
                .map(|event| (self.facts.unit_after(&event.name), event.snapshots))
                .collect(),
            levels,
            is_hierarchy: self.options.hierarchy,
            graphs,
            left_out,
            separator: self.options.field_separator.clone(),
            widths: self.options.column_widths.clone(),
            is_quiet: self.options.quiet,
        })
    }
}
