//! The names that SQL sees: built-in tables, shipped views, and the user's own.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, TableType};
use datafusion::prelude::SessionContext;
use parking_lot::Mutex;
use perfql_queries::{SqlFile, VIEWS};

use crate::error::Error;
use crate::profile::ProfileSet;
use crate::scan::{OwnStepsTable, ProfileTable, STEP_TABLES};
use crate::tables;
use perfql_sql::{self as sql, Parameters, TableFunctions};

/// Plans a shipped view when it is first named, so that start-up does not pay for all of them.
pub(crate) struct Catalog {
    profiles: Arc<ProfileSet>,
    functions: Arc<TableFunctions>,
    state: Box<dyn Fn() -> Option<SessionState> + Send + Sync>,
    names: Mutex<Names>,
}

#[derive(Default)]
struct Names {
    /// The user's tables and views. They shadow built-in ones of the same name.
    own: BTreeMap<String, Arc<dyn TableProvider>>,
    dropped: BTreeSet<String>,
    planned_views: BTreeMap<&'static str, Arc<dyn TableProvider>>,
}

impl Catalog {
    /// Installs a new catalog as the default schema of `context`.
    pub fn install(
        context: &SessionContext,
        profiles: &Arc<ProfileSet>,
        functions: &Arc<TableFunctions>,
    ) -> Result<()> {
        let state = context.state_weak_ref();
        let catalog = Catalog {
            profiles: profiles.clone(),
            functions: functions.clone(),
            state: Box::new(move || Some(state.upgrade()?.read().clone())),
            names: Mutex::default(),
        };
        let config = context.copied_config();
        let defaults = &config.options().catalog;
        let schemas =
            context.catalog(&defaults.default_catalog).ok_or_else(|| internal_datafusion_err!("no default catalog"))?;
        schemas.register_schema(&defaults.default_schema, Arc::new(catalog))?;
        Ok(())
    }

    fn built_in_names() -> impl Iterator<Item = &'static str> {
        tables::all().iter().map(|table| table.name()).chain(VIEWS.iter().map(|view| view.name))
    }

    fn are_steps_changed(&self) -> bool {
        let names = self.names.lock();
        STEP_TABLES.iter().any(|&name| names.own.contains_key(name) || names.dropped.contains(name))
    }

    async fn plan_view(&self, view: &SqlFile) -> Result<Arc<dyn TableProvider>> {
        let state = (self.state)().ok_or_else(|| internal_datafusion_err!("the session has ended"))?;
        let file = format!("views/{}.sql", view.name);
        let statements = sql::parse(view.text, Some(&file)).map_err(Error::from)?;
        let [statement] = statements.as_slice() else { return internal_err!("{file} must hold one statement") };
        match sql::plan(&state, statement, &Parameters::default(), &self.functions).await.map_err(Error::from)? {
            Some(LogicalPlan::Ddl(DdlStatement::CreateView(create))) => {
                Ok(Arc::new(ViewTable::new(Arc::unwrap_or_clone(create.input), Some(view.text.into()))))
            }
            _ => internal_err!("{file} must create a view"),
        }
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self.table_names()).finish()
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        let names = self.names.lock();
        let built_in = Catalog::built_in_names().filter(|name| !names.dropped.contains(*name));
        let all: BTreeSet<String> = built_in.map(String::from).chain(names.own.keys().cloned()).collect();
        all.into_iter().collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        {
            let names = self.names.lock();
            let known = names.own.get(name).or(names.planned_views.get(name));
            if known.is_some() || names.dropped.contains(name) {
                return Ok(known.cloned());
            }
        }
        if let Some(table) = tables::by_name(name) {
            let mut table = ProfileTable::new(table, self.profiles.clone());
            if self.are_steps_changed() && table.has_parallelism() {
                table.own_steps = Some(OwnStepsTable::new(self.table("_steps").await));
            }
            return Ok(Some(Arc::new(table)));
        }
        let Some(view) = VIEWS.iter().find(|view| view.name == name) else { return Ok(None) };
        let planned = self.plan_view(view).await?;
        self.names.lock().planned_views.insert(view.name, planned.clone());
        Ok(Some(planned))
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        if let Some(table) = self.names.lock().own.get(name) {
            return Ok(Some(table.table_type()));
        }
        Ok(self
            .table_exist(name)
            .then(|| if tables::by_name(name).is_some() { TableType::Base } else { TableType::View }))
    }

    fn register_table(&self, name: String, table: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        let mut names = self.names.lock();
        // Shipped views that read this name must be planned again, against the user's version.
        names.planned_views.clear();
        Ok(names.own.insert(name, table))
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let mut names = self.names.lock();
        names.planned_views.clear();
        let own = names.own.remove(name);
        if own.is_some() {
            // Dropping the user's version brings the built-in one back.
            names.dropped.remove(name);
        } else {
            names.dropped.insert(name.into());
        }
        Ok(own)
    }

    fn table_exist(&self, name: &str) -> bool {
        let names = self.names.lock();
        names.own.contains_key(name)
            || !names.dropped.contains(name) && Catalog::built_in_names().any(|built_in| built_in == name)
    }
}
