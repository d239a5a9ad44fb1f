//! The state that subcommands share: a session with its profiles and the user's own definitions.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::ValueEnum;
use parking_lot::Mutex;
use perfql_engine::sql::{self, CopyTo, Header, Parameters, Statement};
use perfql_engine::{Error, Session, SessionOptions, SourceAccess};
use perfql_render::Format;
use perfql_report::{Inquiry, Message};

use crate::folders::with_home;
use crate::messages;
use crate::options::Options;
use crate::output::{Output, OutputOptions, Sink};
use crate::running::{Progress, Running, Step};
use crate::saved::{SavedQueries, SavedQuery};

/// The profile that is opened when none is named.
pub const DEFAULT_PROFILE: &str = "perf.data";

pub struct App {
    pub session: Session,
    pub library: Arc<SavedQueries>,
    options: Options,
    warned: Mutex<HashSet<String>>,
    /// The warnings and notes so far, if they are kept for a client instead of printed.
    kept: Option<Mutex<Vec<Message>>>,
}

impl App {
    /// Opens each PROFILE argument and loads the user's saved queries.
    pub async fn open(options: &Options, profiles: &[String]) -> Result<Self> {
        Self::open_with(options, profiles, true, true).await
    }

    /// Opens a session for clients' queries, which may not read files, even through the user's views. Source
    /// files are read under `--source-dir` and, if `reads_recorded_paths`, where the profiles say.
    pub async fn for_serving(options: &Options, reads_recorded_paths: bool) -> Result<Self> {
        Self::open_with(options, &[], false, reads_recorded_paths).await
    }

    async fn open_with(
        options: &Options,
        profiles: &[String],
        reads_files: bool,
        reads_recorded_paths: bool,
    ) -> Result<Self> {
        options.check_symbol_paths()?;
        options.limit_heap()?;
        let source = SourceAccess { folder: options.source_dir.clone(), reads_recorded_paths };
        let session = Session::new(SessionOptions { reads_files, source, ..options.session_options() })?;
        // Leak the session: exiting the process is faster than freeing a profile's index.
        std::mem::forget(session.clone());
        let app = Self::new(options, session, SavedQueries::load(options.library.as_deref())?);
        app.open_profiles(profiles)?;
        let (guard, definitions) = (&options.output.guard, app.library.define(&app.session).await);
        guard.watch(&app.session);
        definitions.into_iter().filter_map(Statement::file).for_each(|file| guard.protect(file));
        options.kallsyms.iter().for_each(|file| guard.protect(file));
        Ok(app)
    }

    /// Opens a session with only the built-in definitions.
    pub(crate) fn without_library(options: &Options) -> Result<Self> {
        Ok(Self::new(options, Session::new(options.session_options())?, SavedQueries::default()))
    }

    fn new(options: &Options, session: Session, library: SavedQueries) -> Self {
        perfql_report::install(&session);
        Self { session, library: library.into(), options: options.clone(), warned: Mutex::default(), kept: None }
    }

    /// The same session, but warnings and notes wait for [`App::take_messages`].
    pub fn keeping_messages(&self) -> Self {
        let (session, library, options) = (self.session.clone(), self.library.clone(), self.options.clone());
        Self { session, library, options, warned: Mutex::default(), kept: Some(Mutex::default()) }
    }

    pub fn take_messages(&self) -> Vec<Message> {
        self.kept.as_ref().map(|kept| std::mem::take(&mut *kept.lock())).unwrap_or_default()
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn open_profiles(&self, profiles: &[String]) -> Result<()> {
        let opened: HashSet<_> = self.session.open_all(profiles)?.into_iter().collect();
        if let Some(twin) = profiles.iter().find(|path| !opened.contains(*path) && Path::new(path).is_file()) {
            self.note(format!(
                "a run counts once, so {twin} is left out; to open several files of one run, give each as NAME=PATH"
            ));
        }
        Ok(())
    }

    /// Opens `./perf.data` if it exists. The user did not name it, so a failure is only a warning.
    pub fn open_default_profile(&self) {
        if Path::new(DEFAULT_PROFILE).exists()
            && let Err(error) = self.session.open(DEFAULT_PROFILE)
        {
            self.warn(error.to_string());
        }
    }

    pub fn inquiry(&self) -> Inquiry {
        Inquiry::new(&self.session)
    }

    /// Shows progress while `work` runs the queries of `inquiry`, and then prints their warnings and notes.
    pub async fn wait<T>(&self, inquiry: &Inquiry, work: impl Future<Output = Result<T>>) -> Result<T> {
        let progress = Progress::start();
        let outcome = work.await;
        drop(progress);
        self.tell(inquiry.take_messages());
        outcome
    }

    pub fn tell(&self, messages: Vec<Message>) {
        for message in messages {
            match message {
                Message::Warning(text) => self.warn(text),
                Message::Note(text) => self.note(text),
            }
        }
    }

    /// Runs SQL and writes its rows according to `--format` and `-o`.
    pub async fn print(&self, text: &str, parameters: &Parameters) -> Result<()> {
        let mut output = Output::open(&self.options.output)?;
        for statement in sql::parse(text, None)? {
            self.run(&statement, parameters, &mut output).await?;
        }
        output.commit()
    }

    /// Streams one statement's rows to `sink`, prints its warnings and returns the number of rows.
    pub async fn run(&self, statement: &Statement, parameters: &Parameters, sink: &mut dyn Sink) -> Result<usize> {
        let mut running = Running::start(self.session.clone(), statement.clone(), parameters.clone());
        let progress = Progress::start();
        let mut rows = 0;
        let (warnings, outcome) = loop {
            match running.next().await? {
                Step::Schema(schema) if statement.gives_rows() => sink.begin(schema)?,
                Step::Rows(batch) if statement.gives_rows() && batch.num_rows() > 0 => {
                    rows += batch.num_rows();
                    progress.hide_during(|| sink.write(&batch))?;
                    progress.count(batch.num_rows());
                }
                Step::Schema(_) | Step::Rows(_) => {}
                Step::End(warnings, outcome) => break (warnings, outcome),
            }
        };
        drop(progress);
        let ended = match outcome {
            Ok(()) if statement.gives_rows() => sink.end(),
            Ok(()) => Ok(()),
            Err(error) => Err(match statement.file() {
                Some(file) if !matches!(error, Error::Sql(_)) => {
                    anyhow::Error::from(error).context(format!("{file}:{}", statement.line()))
                }
                _ => error.into(),
            }),
        };
        let explained = Header::parse(&statement.comment()).explains;
        let unexplained = warnings.iter().filter(|warning| !explained.iter().any(|kind| *kind == *warning.kind));
        unexplained.for_each(|warning| self.warn(warning.to_string()));
        ended.map(|()| rows)
    }

    /// Runs a `COPY`, writing its rows through the same code as `-o`.
    pub async fn copy(&self, copy: CopyTo, parameters: &Parameters, options: &OutputOptions) -> Result<usize> {
        let format = match &copy.stored_as {
            Some(name) => Format::from_str(name, true).ok(),
            None => Format::of_file(copy.path.as_ref()),
        };
        let format = match format.context("COPY needs an ending or a STORED AS, such as CSV, JSON, PARQUET or ARROW")? {
            // As in other engines, COPY writes JSON with one object on each line.
            Format::Json => Format::Ndjson,
            other => other,
        };
        let path = Some(with_home(&copy.path));
        let mut output = Output::open(&OutputOptions { format: Some(format), path, ..options.clone() })?;
        let rows = self.run(&copy.query, parameters, &mut output).await?;
        output.commit().map(|()| rows)
    }

    /// Notes why a saved query gave no rows, if its header says.
    pub fn explain_if_empty(&self, saved: &SavedQuery, rows: usize) {
        if let (0, Some(reason)) = (rows, &saved.header.if_empty) {
            let has_profile = !self.session.profile_names().is_empty();
            self.note(format!("no rows: {}", if has_profile { reason } else { "no profile is open." }));
        }
    }

    /// Gives a warning, unless the same text was given before.
    fn warn(&self, text: String) {
        if self.warned.lock().insert(text.clone()) {
            match &self.kept {
                Some(kept) => kept.lock().push(Message::Warning(text)),
                None => messages::warning(text),
            }
        }
    }

    fn note(&self, text: String) {
        match &self.kept {
            Some(kept) => kept.lock().push(Message::Note(text)),
            None => messages::note(text),
        }
    }

    /// Resets deduplication, so that earlier warnings can be printed again.
    pub(crate) fn forget_warnings(&mut self) {
        self.warned = Mutex::default();
    }
}
