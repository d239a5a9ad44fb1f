//! What every subcommand starts from: a session with its profiles and the user's own definitions.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use perfql_engine::sql::{self, Parameters, Statement};
use perfql_engine::{Error, Session, SymbolOptions, Warning};

use crate::args::Options;
use crate::messages;
use crate::output::{Output, Sink, texts};
use crate::running::{Progress, Running, Step};
use crate::saved::{Library, created_view};

/// The profile that is opened when none is named.
pub const DEFAULT_PROFILE: &str = "perf.data";

pub struct App {
    pub session: Arc<Session>,
    pub library: Library,

    own_views: Mutex<HashMap<String, Statement>>,
    options: Options,
    warned: Mutex<HashSet<String>>,
}

impl App {
    /// Opens each PROFILE argument and loads the user's folder.
    pub async fn open(options: &Options, profiles: &[String]) -> Result<Self> {
        let symfs = options.symfs.as_deref().map(|symfs| SymbolOptions::split_symfs(symfs).0);
        let (kallsyms, vmlinux) = (options.kallsyms.as_deref(), options.vmlinux.as_deref());
        for (flag, path) in [("--symfs", symfs), ("--kallsyms", kallsyms), ("--vmlinux", vmlinux)] {
            if let Some(path) = path {
                path.metadata().with_context(|| format!("cannot read {flag} {}", path.display()))?;
            }
        }
        let session = Arc::new(Session::new(options.session_options())?);
        for profile in profiles {
            session.open(profile)?;
        }
        if options.memory_limit.is_none() {
            // The process ends sooner than it could free an index. Under a limit there is a spill folder to remove.
            std::mem::forget(session.clone());
        }
        let app = Self::new(options, session, Library::load(options.library.as_deref())?);
        app.library.define(&app.session).await.into_iter().for_each(|statement| app.remember(statement));
        Ok(app)
    }

    /// With only what perfql ships.
    pub(crate) fn without_library(options: &Options) -> Result<Self> {
        Ok(Self::new(options, Arc::new(Session::new(options.session_options())?), Library::default()))
    }

    fn new(options: &Options, session: Arc<Session>, library: Library) -> Self {
        Self { session, library, own_views: Mutex::default(), options: options.clone(), warned: Mutex::default() }
    }

    /// Keeps a statement that has succeeded, if it creates a view.
    fn remember(&self, statement: &Statement) {
        let view = created_view(statement).map(|name| (name, statement.clone()));
        self.own_views.lock().unwrap_or_else(PoisonError::into_inner).extend(view);
    }

    /// The statement with which the user created a view.
    pub(crate) fn own_view(&self, name: &str) -> Option<Statement> {
        self.own_views.lock().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// Opens `./perf.data`, if it is there. Nobody asked for it, so a bad one is only a warning.
    pub fn open_default_profile(&self) {
        if Path::new(DEFAULT_PROFILE).exists()
            && let Err(error) = self.session.open(DEFAULT_PROFILE)
        {
            messages::warning(error);
        }
    }

    /// The open profiles, without the bad files of a folder or glob.
    pub(crate) async fn readable_profiles(&self) -> Result<BTreeSet<String>> {
        let rows = self.query("SELECT profile FROM profiles", &Parameters::default()).await?;
        Ok(texts(&rows, 0)?.into_iter().flatten().collect())
    }

    /// Runs SQL and writes its rows as `--format` and `-o` say.
    pub async fn print(&self, text: &str, parameters: &Parameters) -> Result<()> {
        let mut output = Output::open(&self.options.output)?;
        for statement in sql::parse(text, None)? {
            self.run(&statement, parameters, &mut output).await?;
        }
        output.commit()
    }

    /// Runs SQL and gives the rows of its last statement, for a subcommand that draws them itself.
    pub async fn query(&self, text: &str, parameters: &Parameters) -> Result<RecordBatch> {
        let mut collected = Collected::default();
        for statement in sql::parse(text, None)? {
            self.run(&statement, parameters, &mut collected).await?;
        }
        Ok(concat_batches(&collected.schema.ok_or_else(|| anyhow!("the SQL has no query"))?, &collected.batches)?)
    }

    /// Streams one statement's rows to `sink`, prints its warnings and gives the number of rows.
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
            Ok(()) => {
                self.remember(statement);
                Ok(())
            }
            Err(error) => Err(match statement.file() {
                Some(file) if !matches!(error, Error::Sql(_)) => {
                    anyhow::Error::from(error).context(format!("{file}:{}", statement.line()))
                }
                _ => error.into(),
            }),
        };
        self.warn(&warnings);
        ended.map(|()| rows)
    }

    /// Prints those of `warnings` that have not been printed yet.
    fn warn(&self, warnings: &[Warning]) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.iter().map(Warning::to_string).filter(|text| warned.insert(text.clone())).for_each(messages::warning);
    }

    /// Lets the warnings that have been printed be printed again.
    pub(crate) fn forget_warnings(&mut self) {
        self.warned = Mutex::default();
    }
}

#[derive(Default)]
struct Collected {
    schema: Option<SchemaRef>,
    batches: Vec<RecordBatch>,
}

impl Sink for Collected {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        *self = Self { schema: Some(schema), batches: Vec::new() };
        Ok(())
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.batches.push(batch.clone());
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}
