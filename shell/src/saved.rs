//! The user's folder of saved queries, as the command loads it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use perfql_engine::Session;
use perfql_engine::sql::Statement;
pub use perfql_engine::sql::{Header, SavedQuery};

use crate::{folders, messages};

/// A [`perfql_engine::Library`] that has a default folder, and prints its warnings.
#[derive(Debug, Default)]
pub struct SavedQueries(perfql_engine::Library);

impl SavedQueries {
    pub fn load(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder.map(PathBuf::from).or_else(|| folders::config().filter(|own| own.is_dir())) else {
            return Ok(Self::default());
        };
        let (library, warnings) = perfql_engine::Library::read(&folder)?;
        warnings.into_iter().for_each(messages::warning);
        Ok(Self(library))
    }

    /// Defines the user's views, functions and reports in a session, and returns the statements that succeeded.
    pub async fn define(&self, session: &Session) -> Vec<&Statement> {
        let (done, warnings) = self.0.define(session).await;
        warnings.into_iter().for_each(messages::warning);
        done
    }

    /// The statements that made the user's views and functions.
    pub fn definitions(&self) -> impl Iterator<Item = &Statement> {
        self.0.definitions()
    }

    /// Every report, by name. The user's reports shadow built-in ones.
    pub fn reports(&self) -> BTreeMap<String, SavedQuery> {
        self.0.reports()
    }

    /// Finds the file called `name` or, if there is none, the report.
    pub fn find(&self, name: &str) -> Result<SavedQuery> {
        self.0.find(name)
    }
}
