//! The page as one file. It holds the answers that take no filter, and weighted stacks that the page adds up itself.

mod stacks;
mod weights;

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufWriter;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::arrow::array::RecordBatch;
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::Itertools;
use perfql_engine::Session;
use perfql_report::Inquiry;
use perfql_report::sql::call;
use perfql_report::values::{Row, rows_of};
use serde_json::{Value, json};
use stacks::KeptStacks;
use weights::{Measure, Threads, Weights};

use crate::answer::Answer;
use crate::page::{self, Subject};
use crate::questions::{Question, Scope, Topic, lines_sql};

/// More than a server gives, since a file's timeline cannot ask again when it zooms.
const LANE_SLICES: usize = 1600;
/// A range snaps to these.
const RANGE_SLICES: i64 = 50;
/// Of weights, in the whole file.
const MOST_ROWS: usize = 480_000;
const FUNCTIONS_WITH_LINES: usize = 100;

pub struct Exported {
    pub html: String,
    /// What the file reveals, and what was cut. The page shows them too.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// The file has the text of source lines only if the session may read it.
pub async fn export(session: &Session, subject: &Subject) -> Result<Exported> {
    let mut store =
        Store { session, answers: BTreeMap::new(), stacks: KeptStacks::read(session).await?, is_thinned: false };
    store.keep(Question::default(), "").await?;
    let sides = subject.sides.clone().map_or(vec![String::new()], Vec::from);
    let mut scopes = BTreeMap::new();
    for of in sides.iter().unique() {
        scopes.insert(of, store.keep_scope(of, subject, MOST_ROWS / sides.len()).await?);
    }
    let mut stable_names = BTreeMap::new();
    if let Some([old, new]) = subject.sides.clone() {
        for own in [false, true] {
            let (old, new) = (old.clone(), new.clone());
            store
                .keep(Question { topic: Topic::Verdicts, old, new, own, ..Question::default() }, &own.to_string())
                .await?;
        }
        let sql = "SELECT DISTINCT coalesce(symbol, dso) AS name, stable_name(coalesce(symbol, dso)) AS stable FROM locations";
        let rows = Inquiry::new(session).rows(sql).await?;
        let pairs = rows_of(&rows).filter_map(|row| row.text("name").zip(row.text("stable")));
        stable_names.extend(pairs.filter(|(name, stable)| name != stable).map(|it| (it.0.to_owned(), it.1.to_owned())));
    }
    let notes = notes(session, subject, store.is_thinned);
    let warnings = BTreeSet::from_iter(store.answers.values().flat_map(|answer| answer.warnings.clone()));
    let mut stored = store.stacks.into_json();
    let parts = [("answers", json!(store.answers)), ("scopes", json!(scopes)), ("stableNames", json!(stable_names))];
    stored.extend(parts.into_iter().chain([("notes", json!(notes))]).map(|(key, value)| (key.into(), value)));
    let mut packed = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
    serde_json::to_writer(&mut packed, &stored)?;
    let packed = STANDARD.encode(packed.into_inner().map_err(|error| error.into_error())?.finish()?);
    Ok(Exported { html: page::html(subject, Some(&packed)), notes, warnings: warnings.into_iter().collect() })
}

fn notes(session: &Session, subject: &Subject, is_thinned: bool) -> Vec<String> {
    let text = match session.options().source.allows_any() {
        true => "It has the source text around sampled lines too.",
        false => "It has no source text, which --with-source adds.",
    };
    let mut notes = vec![
        format!(
            "The file reveals the names of functions, threads and hosts, labels, command lines as reports show them, and the paths of profiles, binaries and sources. {text}"
        ),
        format!(
            "Ranges snap to 1/{RANGE_SLICES} of the run. The summary, the savings and the lines are of the whole run, and only the {FUNCTIONS_WITH_LINES} hottest functions have lines."
        ),
    ];
    if session.profile_names().len() > subject.sides.as_ref().map_or(1, |_| 2) {
        notes.push("Profiles are pooled, and cannot be shown one by one.".into());
    }
    if is_thinned {
        notes.push(
            "Of the light stacks a sample is kept, so shares are close, and not exact. Each view says how close."
                .into(),
        );
    }
    notes
}

struct Store<'a> {
    session: &'a Session,
    /// By the key that `file.js` makes: the profiles, the question and its variant.
    answers: BTreeMap<String, Answer>,
    stacks: KeptStacks,
    is_thinned: bool,
}

impl Store<'_> {
    async fn keep(&mut self, question: Question, variant: &str) -> Result<RecordBatch> {
        let scope = Scope::of(self.session, &question.of).await?;
        let (answer, rows) = Answer::of(&scope.session, question.sql(scope.is_pooled, LANE_SLICES)?).await?;
        self.answers.insert(json!([question.of, question.topic, variant]).to_string(), answer);
        Ok(rows)
    }

    /// Gives a `StoredScope` of `types.d.ts`.
    async fn keep_scope(&mut self, of: &str, subject: &Subject, most_rows: usize) -> Result<Value> {
        let about = |topic| Question { topic, of: of.into(), ..Question::default() };
        let (facts, events) = (self.keep(about(Topic::Facts), "").await?, self.keep(about(Topic::Events), "").await?);
        let facts = rows_of(&facts).next().context("no profile can be read")?;
        let events = rows_of(&events).filter_map(|row| row.text("event_name")).collect_vec();
        for topic in [Topic::Threads, Topic::Summary] {
            self.keep(about(topic), "").await?;
        }
        if facts.is("has_command") && facts.text("format") == Some("perf") {
            self.keep(about(Topic::Gains), "").await?;
        }
        let scope = Scope::of(self.session, of).await?;
        let span = facts.integer("start_time").zip(facts.integer("end_time")).filter(|(start, end)| start < end);
        let slices = span.filter(|_| !scope.is_pooled).map(|(start, end)| [start, (end - start) / RANGE_SLICES + 1]);
        for (lanes, topic) in ["thread", "process"].into_iter().cartesian_product(timeline_topics(facts)) {
            if slices.is_some() {
                self.keep(Question { lanes: lanes.into(), ..about(topic) }, lanes).await?;
            }
        }
        for &event in &events {
            if slices.is_some() {
                self.keep(Question { event: event.into(), ..about(Topic::Activity) }, event).await?;
            }
            self.keep_lines(&scope, of, event).await?;
            for (own, [old, new]) in [false, true].into_iter().cartesian_product(subject.sides.clone()) {
                let question =
                    Question { topic: Topic::Changes, old, new, own, event: event.into(), ..Question::default() };
                self.keep(question, &format!("{event} {own}")).await?;
            }
        }
        let has_off_cpu = facts.is("has_switches") || facts.is("has_off_cpu");
        let times = facts.is("has_switches").then_some("wall").into_iter().chain(has_off_cpu.then_some("off_cpu"));
        let measures = events.iter().map(|event| Measure::Period(event)).chain(times.map(Measure::Time)).collect_vec();
        let (mut threads, mut weights) = (Threads::default(), BTreeMap::new());
        for measure in &measures {
            let inquiry = Inquiry::new(&scope.session);
            let (whole, sliced) =
                (measure.queries(None), slices.map(|it| measure.queries(Some(it))).unwrap_or_default());
            let mut both = Vec::new();
            for queries in [&whole, &sliced] {
                let mut read =
                    Weights::read(&inquiry, queries, scope.is_pooled, &mut threads, &mut self.stacks).await?;
                self.is_thinned |= read.thin(most_rows / measures.len() / 2);
                both.push(read.into_json(&mut self.stacks));
            }
            let key = json!([of, "weights", measure.key()]).to_string();
            self.answers.insert(key, Answer::without_rows(whole.join(";\n"), &inquiry));
            weights.insert(measure.key(), both);
        }
        Ok(json!({"slices": slices, "threads": Vec::from_iter(threads), "weights": weights}))
    }

    async fn keep_lines(&mut self, scope: &Scope, of: &str, event: &str) -> Result<()> {
        let flat = call("call_tree", &[("event", &event), ("direction", &"flat"), ("pooled", &true)]);
        let sql = format!("SELECT name FROM {flat} ORDER BY 3 * self + total DESC, name LIMIT {FUNCTIONS_WITH_LINES}");
        let hottest = Inquiry::new(&scope.session).rows(&sql).await?;
        let sql = lines_sql(rows_of(&hottest).filter_map(|row| row.text("name")).chain([""]).collect(), event, &[]);
        self.answers.insert(json!([of, Topic::Lines, event]).to_string(), Answer::of(&scope.session, sql).await?.0);
        Ok(())
    }
}

fn timeline_topics(facts: Row) -> Vec<Topic> {
    match (facts.is("has_switches"), facts.is("has_wakeups")) {
        (false, _) => vec![Topic::SampledLanes],
        (true, false) => vec![Topic::Lanes, Topic::Waits, Topic::Stalls],
        (true, true) => vec![Topic::Lanes, Topic::Waits, Topic::Stalls, Topic::Path],
    }
}
