//! The state that subcommands share: a session with its profiles and the user's own definitions.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use parking_lot::Mutex;
use perfql_engine::sql::{self, Header, Parameters, Statement};
use perfql_engine::{Error, Session, SessionOptions, SourceAccess};
use perfql_report::{Inquiry, Message};

use crate::messages;
use crate::options::Options;
use crate::output::{Output, Sink};
use crate::running::{Progress, Running, Step};
use crate::saved::SavedQueries;

/// The profile that is opened when none is named.
pub const DEFAULT_PROFILE: &str = "perf.data";

pub struct App {
    pub session: Session,
    pub library: SavedQueries,
    options: Options,
    warned: Mutex<HashSet<String>>,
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
        let opened: HashSet<_> = session.open_all(profiles)?.into_iter().collect();
        if let Some(twin) = profiles.iter().find(|path| !opened.contains(*path) && Path::new(path).is_file()) {
            messages::note(format!(
                "a run counts once, so {twin} is left out; to open several files of one run, give each as NAME=PATH"
            ));
        }
        // Leak the session: exiting the process is faster than freeing a profile's index.
        std::mem::forget(session.clone());
        let app = Self::new(options, session, SavedQueries::load(options.library.as_deref())?);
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
        Self { session, library, options: options.clone(), warned: Mutex::default() }
    }

    /// Opens `./perf.data` if it exists. The user did not name it, so a failure is only a warning.
    pub fn open_default_profile(&self) {
        if Path::new(DEFAULT_PROFILE).exists()
            && let Err(error) = self.session.open(DEFAULT_PROFILE)
        {
            messages::warning(error);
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
                Message::Note(text) => messages::note(text),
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

    /// Prints a warning, unless the same text was printed before.
    fn warn(&self, text: String) {
        if self.warned.lock().insert(text.clone()) {
            messages::warning(text);
        }
    }

    /// Resets deduplication, so that earlier warnings can be printed again.
    pub(crate) fn forget_warnings(&mut self) {
        self.warned = Mutex::default();
    }
}
