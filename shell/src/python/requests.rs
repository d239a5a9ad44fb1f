//! What the Python package can ask.

use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{Args, FromArgMatches};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::MemTable;
use parking_lot::Mutex;
use perfql_engine::sql::{self, Parameters, Statement};
use perfql_engine::usage::{UsageError, did_you_mean};
use perfql_render::Format;
use perfql_render::timeline::svg;
use perfql_report::{Flamegraph, FlamegraphOptions, Inquiry, TimelineQuery};
use serde::Deserialize;

use super::frames::{self, Discard, Reply};
use crate::app::App;
use crate::output::Sink;
use crate::saved::SavedQuery;
use crate::{query, timeline};

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Request {
    /// Opens these, or else `perf.data`.
    Open {
        profiles: Vec<String>,
    },
    /// The request's table has one row, of the parameters.
    Query(Query),
    Register {
        name: String,
    },
    Unregister {
        name: String,
    },
    Flamegraph {
        profiles: Vec<String>,
        diff: bool,
        title: Option<String>,
        flags: Vec<String>,
    },
    Timeline {
        profile: Option<String>,
        title: Option<String>,
        flags: Vec<String>,
    },
}

#[derive(Deserialize)]
struct Query {
    /// SQL, or the name of a report or file.
    text: String,
    is_saved: bool,
    /// Whether the client reads a result anew, so that the statements before the last have run already.
    #[serde(default)]
    is_repeated: bool,
    #[serde(default)]
    is_flamegraph: bool,
    title: Option<String>,
}

pub struct Requests {
    pub app: App,
    /// The client's own tables. Only these may be replaced, since a shipped view would read a frame called `samples`.
    registered: Mutex<BTreeSet<TableReference>>,
}

impl Requests {
    pub fn new(app: App) -> Self {
        Self { app, registered: Mutex::default() }
    }

    /// `app` keeps the messages of this one request.
    pub async fn answer(&self, app: &App, request: &[u8], table: Vec<u8>, socket: &UnixStream) -> Result<()> {
        match serde_json::from_slice(request)? {
            Request::Open { profiles } if profiles.is_empty() => app.open_default_profile(),
            Request::Open { profiles } => app.open_profiles(&profiles)?,
            Request::Query(query) if query.is_saved && query.text == query::GATE => {
                run(app, query, &table, socket).await.map_err(query::as_verdict)?
            }
            Request::Query(query) => run(app, query, &table, socket).await?,
            Request::Register { name } => self.register(name.into(), &table)?,
            Request::Unregister { name } => self.unregister(name.into())?,
            Request::Flamegraph { profiles, diff, title, flags } => {
                flamegraph(app, &profiles, diff, title, parse(&flags)?, socket).await?
            }
            Request::Timeline { profile, title, flags } => {
                let name = timeline::only_profile(named(app, profile.as_slice())?.concat())?;
                let (inquiry, options) = (Inquiry::new(&app.session.among([name.clone()])), parse(&flags)?);
                let query = app.wait(&inquiry, TimelineQuery::new(&inquiry, svg::SLICES, &options)).await?;
                let picture = svg::draw(&timeline::fetch(app, &inquiry, query, &name, title).await?)?;
                frames::write(socket, frames::DATA, picture.as_bytes())?
            }
        }
        Ok(())
    }

    fn register(&self, name: TableReference, table: &[u8]) -> Result<()> {
        let batches = StreamReader::try_new(table, None)?;
        let table = MemTable::try_new(batches.schema(), vec![batches.collect::<Result<_, _>>()?])?;
        let (context, mut registered) = (self.app.session.context(), self.registered.lock());
        if context.table_exist(name.clone())? && !registered.contains(&name) {
            return Err(UsageError::of(format!("there is a table or view called {name} already; choose another name")));
        }
        context.register_table(name.clone(), Arc::new(table))?;
        registered.insert(name);
        Ok(())
    }

    fn unregister(&self, name: TableReference) -> Result<()> {
        if !self.registered.lock().remove(&name) {
            return Err(UsageError::of(format!("no table was registered as {name}")));
        }
        Ok(self.app.session.context().deregister_table(name).map(drop)?)
    }
}

async fn run(app: &App, query: Query, values: &[u8], socket: &UnixStream) -> Result<()> {
    let (saved, statements) = if query.is_saved {
        let saved = app.library.find(&query.text)?;
        app.options().output.guard.protect(&saved.file);
        let statements = saved.statements()?;
        (saved, statements)
    } else {
        (SavedQuery::unnamed(&query.text), sql::parse(&query.text, None)?)
    };
    let Some((last, earlier)) = statements.split_last() else { return Err(UsageError::of("there is no SQL to run")) };
    let values = StreamReader::try_new(values, None)?.next().transpose()?;
    let parameters = parameters(app, &saved, &statements, values.as_ref(), query.is_saved)?;
    for statement in earlier.iter().filter(|_| !query.is_repeated) {
        run_statement(app, statement, &parameters, &mut Discard).await?;
    }
    let format = if query.is_flamegraph { Format::Svg } else { Format::ArrowStream };
    let rows = run_statement(app, last, &parameters, &mut Reply::new(socket, format, query.title)).await?;
    app.explain_if_empty(&saved, rows);
    Ok(())
}

async fn run_statement(
    app: &App,
    statement: &Statement,
    parameters: &Parameters,
    sink: &mut dyn Sink,
) -> Result<usize> {
    match statement.copy_to()? {
        Some(copy) => app.copy(copy, parameters, &app.options().output).await,
        None => app.run(statement, parameters, sink).await,
    }
}

/// A saved query takes its values as it does from `--set`, and `None` leaves a default. In other SQL they keep their types.
fn parameters(
    app: &App,
    saved: &SavedQuery,
    statements: &[Statement],
    values: Option<&RecordBatch>,
    is_saved: bool,
) -> Result<Parameters> {
    let used = Vec::from_iter(statements.iter().chain(app.library.definitions()).flat_map(Statement::parameter_names));
    let mut given = Vec::new();
    for (field, column) in values.iter().flat_map(|row| row.schema_ref().fields().iter().zip(row.columns())) {
        let name = field.name().to_lowercase();
        // A misspelled name would leave the default in force.
        if !used.contains(&&name) {
            let advice = match name.parse::<u16>() {
                Ok(_) => "; give one value for each ?".into(),
                Err(_) => did_you_mean(&name, used.iter().map(|it| it.as_str())),
            };
            return Err(UsageError::of(format!("{} has no ${name}{advice}", saved.name)));
        }
        given.push((name, ScalarValue::try_from_array(column, 0)?));
    }
    let texts = given.iter().filter(|(_, value)| !value.is_null()).map(|(name, it)| (name.clone(), it.to_string()));
    let mut parameters = saved.parameters(&Vec::from_iter(texts))?;
    for (name, value) in given.into_iter().filter(|_| !is_saved) {
        parameters.set_value(name, value);
    }
    Ok(parameters)
}

async fn flamegraph(
    app: &App,
    profiles: &[String],
    is_differential: bool,
    title: Option<String>,
    mut options: FlamegraphOptions,
    socket: &UnixStream,
) -> Result<()> {
    if is_differential && profiles.len() != 2 {
        return Err(UsageError::of("diff=True needs two profiles, the old and the new"));
    }
    (options.marks_frames, options.filters.reads_files) = (true, true);
    let (inquiry, mut sides) = (app.inquiry(), named(app, profiles)?);
    if !is_differential {
        sides = vec![sides.concat()];
    }
    let readable = app.wait(&inquiry, inquiry.readable_profiles()).await?;
    sides.iter_mut().for_each(|side| side.retain(|name| readable.contains(name)));
    ensure!(sides.iter().all(|side| !side.is_empty()), "none of these profiles can be read");
    let Flamegraph { sql, subject, .. } = app.wait(&inquiry, Flamegraph::new(&inquiry, &sides, &options)).await?;
    let heading = match &sides[..] {
        [_, _] => profiles.join(" to "),
        [names] if names.len() > 1 => format!("{} and {} more", names[0], names.len() - 1),
        _ => sides[0][0].clone(),
    };
    let mut reply = Reply::new(socket, Format::Svg, title.or(Some(format!("{heading}: {subject}"))));
    for statement in sql::parse(&sql, None)? {
        app.run(&statement, &Parameters::default(), &mut reply).await?;
    }
    Ok(())
}

/// For each name, the open profile of that name or those of that folder. No name stands for all profiles.
fn named(app: &App, names: &[String]) -> Result<Vec<Vec<String>>> {
    let open = app.session.profile_names();
    ensure!(!open.is_empty(), "no profile is open");
    let under = |name: &String| {
        let found = Vec::from_iter(open.iter().filter(|it| Path::new(it).starts_with(name)).cloned());
        let near = || did_you_mean(name, open.iter().map(String::as_str));
        if found.is_empty() {
            Err(UsageError::of(format!("no open profile is called {name}{}", near())))
        } else {
            Ok(found)
        }
    };
    if names.is_empty() { Ok(vec![open.clone()]) } else { names.iter().map(under).collect() }
}

/// Reads a picture's keywords, which the client has spelled as flags.
fn parse<T: Args + FromArgMatches>(flags: &[String]) -> Result<T> {
    let command = T::augment_args(clap::Command::new("perfql").no_binary_name(true).disable_help_flag(true));
    command.try_get_matches_from(flags).and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        let text = error.to_string();
        UsageError::of(text.trim_start_matches("error: ").split("\n\nUsage:").next().unwrap_or_default().trim_end())
    })
}
