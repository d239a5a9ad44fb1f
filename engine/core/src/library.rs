//! The user's own folder of views, functions and reports.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::error::Error;
use crate::session::Session;
use perfql_sql::usage::did_you_mean;
use perfql_sql::{Parameters, SavedQuery, Statement, created_view};

/// The user's SQL files. One that only creates views and functions is loaded at start-up. Any other is a report.
#[derive(Debug, Default)]
pub struct Library {
    reports: Vec<SavedQuery>,
    definitions: Vec<(Statement, Parameters)>,
}

fn is_definition(statement: &Statement) -> bool {
    statement.tree().is_none() || created_view(statement).is_some()
}

impl Library {
    /// Reads `folder`. A bad file gives a warning and not an error, so that queries that do not use it still run.
    pub fn read(folder: &Path) -> Result<(Self, Vec<String>)> {
        ensure!(folder.is_dir(), "the library {} is not a folder", folder.display());
        let (mut library, mut warnings) = (Self::default(), Vec::new());
        let is_visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let walk = WalkDir::new(folder)
            .max_depth(2)
            .follow_links(true)
            .sort_by_key(|it| (it.file_type().is_dir(), it.file_name().to_owned()));
        for entry in walk.into_iter().filter_entry(is_visible) {
            let outcome = match entry {
                Ok(entry)
                    if entry.path().extension().is_some_and(|it| it.eq_ignore_ascii_case("sql"))
                        && entry.depth() > 0 =>
                {
                    library.add(entry.path())
                }
                Ok(_) => Ok(()),
                Err(error) => Err(anyhow::anyhow!("{error}")),
            };
            if let Err(error) = outcome {
                warnings.push(format!("{error:#}"));
            }
        }
        Ok((library, warnings))
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let saved = SavedQuery::read(path)?;
        match saved.statements() {
            Ok(statements) if statements.iter().all(is_definition) => {
                let parameters = saved.parameters(&[]).unwrap_or_default();
                self.definitions.extend(statements.into_iter().map(|statement| (statement, parameters.clone())));
                Ok(())
            }
            // Register a broken report anyway, or a shipped report of the same name would run in its place.
            outcome => {
                self.reports.push(saved);
                outcome.map(drop)
            }
        }
    }

    /// Adds the user's views, functions and reports to a session. Returns the statements that succeeded, and a warning
    /// for each that failed. Failures are retried, since a definition may depend on one in any other file.
    pub async fn define(&self, session: &Session) -> (Vec<&Statement>, Vec<String>) {
        self.reports.iter().for_each(|report| session.table_functions().reports().add(report.clone()));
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
                let warnings = failed.into_iter().map(|((statement, _), error)| match error {
                    Error::Sql(placed) => placed.to_string(),
                    other => statement.error(other.to_string()).to_string(),
                });
                return (done, warnings.collect());
            }
            waiting = failed.into_iter().map(|(definition, _)| definition).collect();
        }
    }

    /// The statements that made the user's views and functions.
    pub fn definitions(&self) -> impl Iterator<Item = &Statement> {
        self.definitions.iter().map(|(statement, _)| statement)
    }

    /// Every report, by name. The user's reports shadow shipped ones.
    pub fn reports(&self) -> BTreeMap<String, SavedQuery> {
        SavedQuery::shipped().chain(self.reports.iter().cloned()).map(|report| (report.name.clone(), report)).collect()
    }

    /// Reads the file `name` if it exists, and otherwise looks up the report of that name.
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
}
