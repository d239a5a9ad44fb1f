//! The shipped reports, and the user's own folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::sql::parser::Statement as Tree;
use datafusion::sql::sqlparser::ast;
use perfql_engine::Session;
use perfql_engine::sql::{Parameters, Statement};

use super::{SavedQuery, listing};
use crate::messages::{self, did_you_mean};

/// In the user's folder, a file that only creates views and functions is loaded at the start. Any other is a report.
#[derive(Debug, Default)]
pub struct Library {
    reports: Vec<SavedQuery>,
    definitions: Vec<(Statement, Parameters)>,
}

/// The name of the view that a statement creates, if it creates one.
pub(crate) fn created_view(statement: &Statement) -> Option<String> {
    let Tree::Statement(tree) = statement.tree()? else { return None };
    let ast::Statement::CreateView(view) = &**tree else { return None };
    let name = view.name.0.last()?.as_ident()?;
    Some(if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() })
}

fn is_definition(statement: &Statement) -> bool {
    statement.tree().is_none() || created_view(statement).is_some()
}

impl Library {
    /// A bad file is a warning, so that it does not stop the queries that have no use for it.
    pub fn load(folder: Option<&Path>) -> Result<Self> {
        if let Some(folder) = folder {
            ensure!(folder.is_dir(), "the library {} is not a folder", folder.display());
        }
        let mut library = Self::default();
        let Some(folder) = folder.map(PathBuf::from).or_else(crate::folders::config) else { return Ok(library) };
        let folder = glob::Pattern::escape(&folder.to_string_lossy());
        let options =
            glob::MatchOptions { case_sensitive: false, require_literal_leading_dot: true, ..Default::default() };
        for pattern in [format!("{folder}/*.sql"), format!("{folder}/*/*.sql")] {
            for path in glob::glob_with(&pattern, options)? {
                if let Err(error) = path.map_err(anyhow::Error::from).and_then(|path| library.add(&path)) {
                    messages::warning(format!("{error:#}"));
                }
            }
        }
        Ok(library)
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let saved = SavedQuery::read(path)?;
        match saved.statements() {
            Ok(statements) if statements.iter().all(is_definition) => {
                let parameters = saved.parameters(&[]).unwrap_or_default();
                self.definitions.extend(statements.into_iter().map(|statement| (statement, parameters.clone())));
                Ok(())
            }
            // A broken report keeps its name, or a shipped one of that name would run in its place.
            outcome => {
                self.reports.push(saved);
                outcome.map(drop)
            }
        }
    }

    /// Creates the user's views and functions, and gives the statements that succeeded.
    /// One may use another from any file, so a failure gets another turn.
    pub async fn define(&self, session: &Session) -> Vec<&Statement> {
        let mut done = Vec::new();
        let mut waiting: Vec<_> = self.definitions.iter().collect();
        loop {
            let mut failed = Vec::new();
            for definition @ (statement, parameters) in waiting.iter().copied() {
                match session.run(statement, parameters).await {
                    Ok(_) => done.push(statement),
                    Err(error) => failed.push((definition, error)),
                }
            }
            if failed.len() == waiting.len() {
                for ((statement, _), error) in failed {
                    match error {
                        perfql_engine::Error::Sql(placed) => messages::warning(placed),
                        other => messages::warning(statement.error(other.to_string())),
                    }
                }
                return done;
            }
            waiting = failed.into_iter().map(|(definition, _)| definition).collect();
        }
    }

    /// The statements that made the user's views and functions.
    pub fn definitions(&self) -> impl Iterator<Item = &Statement> {
        self.definitions.iter().map(|(statement, _)| statement)
    }

    /// Every report, by name. The user's own hide shipped ones.
    pub fn reports(&self) -> BTreeMap<String, SavedQuery> {
        let shipped = perfql_queries::REPORTS.iter();
        let shipped =
            shipped.map(|file| SavedQuery::new(file.name, format!("reports/{}.sql", file.name), file.text.into()));
        shipped.chain(self.reports.iter().cloned()).map(|report| (report.name.clone(), report)).collect()
    }

    /// A file if there is one of that name, and otherwise a report.
    pub fn find(&self, name: &str) -> Result<SavedQuery> {
        let path = Path::new(name);
        if (path.exists() && !path.is_dir()) || name.contains('/') {
            return SavedQuery::read(path);
        }
        let mut reports = self.reports();
        if let Some(report) = reports.remove(name).or_else(|| reports.remove(&name.replace('-', "_"))) {
            return Ok(report);
        }
        let near = did_you_mean(name.trim_end_matches(".sql"), reports.keys().map(String::as_str));
        bail!("there is no file or report {name}{near}\nhint: `perfql reports` lists the reports")
    }

    pub(crate) fn listing(&self) -> Result<RecordBatch> {
        let row = |report: SavedQuery| [report.name, report.header.summary().into()];
        listing(["report", "description"], &self.reports().into_values().map(row).collect::<Vec<_>>())
    }
}
