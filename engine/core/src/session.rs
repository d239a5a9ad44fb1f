//! The entry point: open profiles, run SQL.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::{FunctionRegistry, SessionStateBuilder};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use perfql_profile::resolve::Detail;

use crate::answer::Answer;
use crate::call_tree::MergeStacksSyntax;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::memory::{CountHeldRows, runtime_with_unnamed_spills};
use crate::options::SessionOptions;
use crate::planner::{NeededProfiles, Planner, StreamRunningWindows, reads, statistics_registry};
use crate::profile::{ProfileCache, ProfileSet};
use crate::scan::{Among, Reach, TableDoc, label_function, read_ahead};
use crate::sought::{Sought, names_in};
use crate::symbol_flags::symbol_flags_function;
use crate::writing::refuse_writing;
use perfql_sql::{
    self as sql, DataFiles, Header, NamedArguments, Parameters, Statement, TableFunctions, Views, Writers,
};

/// A set of open profiles, with the tables, views and functions over them. A clone is the same session.
#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    profiles: Arc<ProfileSet>,
    functions: Arc<TableFunctions>,
    views: Arc<Views>,
    data_files: Arc<DataFiles>,
    writers: Arc<Mutex<BTreeMap<String, Arc<dyn QueryWriter>>>>,
}

/// A table function that writes the query for each call, such as `report()`. It takes named constants.
pub trait QueryWriter: Send + Sync {
    /// Returns the SQL of one query. It may run other queries on the session to decide what to write.
    fn write<'a>(&'a self, session: &'a Session, arguments: NamedArguments) -> BoxFuture<'a, anyhow::Result<String>>;

    /// The function's documentation, for the reference.
    fn header(&self) -> Header;
}

impl Writers for Session {
    fn has(&self, function: &str) -> bool {
        self.writers().contains_key(function)
    }

    fn write<'a>(&'a self, function: &'a str, arguments: NamedArguments) -> BoxFuture<'a, anyhow::Result<String>> {
        let writer = self.writers()[function].clone();
        Box::pin(async move { writer.write(self, arguments).await })
    }
}

impl Session {
    pub fn new(options: SessionOptions) -> Result<Session> {
        let mut config = SessionConfig::new().with_information_schema(true).with_prefer_existing_sort(true);
        // A view must keep its ORDER BY. A sort that nothing needs is still dropped later.
        config.options_mut().sql_parser.enable_subquery_sort_elimination = false;
        // NULLs sort last, so that ORDER BY x DESC LIMIT 1 gives the greatest value, and not an unknown one.
        config.options_mut().sql_parser.default_null_ordering = "nulls_last".into();
        // The logical and physical plans can disagree on whether a key is nullable, which affects no result.
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        // Joins here build on something small, such as totals, and shuffling the other side costs more than it saves.
        config.options_mut().optimizer.repartition_joins = false;
        // Leaf pushdown reruns a struct UDF for each field that is read.
        config.options_mut().optimizer.enable_leaf_expression_pushdown = false;
        // Skip partial aggregation sooner: if a scan's totals are mostly distinct, it only stores them twice.
        config.options_mut().execution.skip_partial_aggregation_probe_ratio_threshold = 0.4;
        // Scans are partitioned already.
        config.options_mut().optimizer.enable_round_robin_repartition = false;
        // Interleaving the branches of a UNION ALL loses their order, so `_steps` would be sorted again.
        config.options_mut().optimizer.prefer_existing_union = true;
        // Rows that are split by profile need no new split to be grouped, and one that keeps their order buffers them all.
        config.options_mut().optimizer.subset_repartition_threshold = 2;
        config.options_mut().optimizer.use_statistics_registry = true;
        if let Some(partitions) = options.partitions {
            config = config.with_target_partitions(partitions.max(1));
        }
        if let Some(batch_size) = options.batch_size {
            config = config.with_batch_size(batch_size.max(1));
        }
        let data_files = Arc::new(DataFiles { are_allowed: options.reads_files, ..DataFiles::default() });
        config.set_extension(data_files.clone());
        let mut runtime = runtime_with_unnamed_spills();
        if let Some(limit) = options.memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
            let execution = &mut config.options_mut().execution;
            // The default reserve for merging spills would take all of a small limit.
            execution.sort_spill_reservation_bytes =
                execution.sort_spill_reservation_bytes.min(limit / 8 / execution.target_partitions);
        }
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime.build_arc()?)
            .with_default_features()
            .with_analyzer_rules(sql::analyzer_rules())
            .with_optimizer_rules(sql::optimizer_rules())
            .with_physical_optimizer_rules(sql::physical_rules())
            .with_physical_optimizer_rule(Arc::new(StreamRunningWindows))
            .with_statistics_registry(statistics_registry())
            .with_relation_planners(vec![Arc::new(MergeStacksSyntax)])
            .with_query_planner(Arc::new(Planner { has_workers: options.workers.is_some() }));
        let state = match &options.workers {
            None => state,
            #[cfg(feature = "workers")]
            Some(workers) => crate::distributed::coordinate(state, workers, &options)?,
            #[cfg(not(feature = "workers"))]
            Some(_) => {
                return Err(Error::Query(datafusion::common::plan_datafusion_err!(
                    "SessionOptions::workers is set, but workers are left out; turn on the feature `workers` of perfql-engine"
                )));
            }
        };
        let state = match options.memory_limit {
            Some(_) => state.with_physical_optimizer_rule(Arc::new(CountHeldRows)),
            None => state,
        };
        let mut state = state.with_physical_optimizer_rule(Arc::new(perfql_operators::FastOperators)).build();
        perfql_udfs::register(&mut state)?;
        state.register_expr_planner(Arc::new(sql::AddressArithmetic))?;
        if options.memory_limit.is_some() {
            crate::generators::bound(&mut state)?;
        }
        let context = SessionContext::new_with_state(state);
        context.register_udf(symbol_flags_function(&options.symbols));
        let profiles = Arc::new(ProfileSet::new(ProfileCache::new(options, None, crate::shipped_steps::compute)));
        let functions = Arc::new(TableFunctions::new(perfql_queries::FUNCTIONS));
        Catalog::install(&context, &profiles, &functions)?;
        context.register_udf(label_function(&profiles));
        context.register_udf(crate::requests::request_path_function(&profiles));
        crate::sides::install(&context, &profiles)?;
        crate::host::install(&context)?;
        Ok(Session { context, profiles, functions, views: Arc::default(), data_files, writers: Arc::default() })
    }

    /// Opens a file, a `--threads` directory, a folder or glob of profiles, `s3://BUCKET/PREFIX`, `-` for standard
    /// input, or `NAME=PATH`, and gives the names of the profiles. One of the same name is replaced.
    ///
    /// The files of a folder or glob are not read until a query needs them. One that cannot be read gives an
    /// [`Error::File`], here or in that query.
    pub fn open(&self, source: &str) -> Result<Vec<String>> {
        self.profiles.open_all(&[source])
    }

    /// As [`Session::open`] for each, but a run that several of them hold counts once, unless it is given a `NAME=`.
    pub fn open_all(&self, sources: &[impl AsRef<str>]) -> Result<Vec<String>> {
        self.profiles.open_all(&Vec::from_iter(sources.iter().map(AsRef::as_ref)))
    }

    /// Opens a file, a `--threads` directory or a folder of profiles, and gives their names, which are their paths.
    ///
    /// No character of `path` has a special meaning.
    pub fn open_path(&self, path: &Path) -> Result<Vec<String>> {
        self.profiles.open_path(path)
    }

    /// Closes a profile, and returns false if none had that name. Its file and memory are released once no [`Answer`]
    /// reads it. A profile in a watched folder comes back when the folder's listing changes.
    pub fn close(&self, name: &str) -> bool {
        self.profiles.close(name)
    }

    /// As [`Session::open`], but a folder or glob may be empty, and is listed again for each statement.
    pub fn watch(&self, source: &str) -> Result<()> {
        self.profiles.watch_all(&[source])
    }

    /// As [`Session::watch`] for each, but a run that several local folders or globs hold counts once.
    pub fn watch_all(&self, sources: &[impl AsRef<str>]) -> Result<()> {
        self.profiles.watch_all(&Vec::from_iter(sources.iter().map(AsRef::as_ref)))
    }

    /// This session, but its queries see only the profiles of these names. All else is shared, with their indexes.
    pub fn among(&self, names: impl IntoIterator<Item = String>) -> Session {
        let mut state = self.context.state();
        state.config_mut().set_extension(Arc::new(Among(names.into_iter().collect())));
        Session { context: SessionContext::new_with_state(state), ..self.clone() }
    }

    /// Starts to index a profile in the background and, if `with_symbols`, to load the symbols that its samples need
    /// most. This speeds up the next query and changes no result.
    pub fn read_ahead(&self, name: &str, with_symbols: bool) {
        let handle = self.profiles.named(name);
        if let Some(handle) = handle.filter(|_| self.options().workers.is_none()) {
            read_ahead(handle.clone(), with_symbols);
            // A report that needs symbols shows latency too, if it can.
            if with_symbols && !handle.is_remote() {
                crate::shipped_steps::plan_ahead(handle);
            }
        }
    }

    /// The names of the open profiles, in the order in which they were opened.
    pub fn profile_names(&self) -> Vec<String> {
        let among = self.context.state_ref().read().config().get_extension::<Among>();
        let names = self.profiles.handles().into_iter().map(|handle| handle.name().to_owned());
        names.filter(|name| among.as_ref().is_none_or(|among| among.0.contains(name))).collect()
    }

    /// Where each open profile is: a path, `-` or a URL.
    pub fn profile_paths(&self) -> Vec<PathBuf> {
        self.profiles.handles().iter().map(|handle| handle.path().to_owned()).collect()
    }

    /// The files besides profiles that queries have read so far, such as that of `FROM 'owners.csv'`.
    pub fn data_files(&self) -> Vec<PathBuf> {
        self.data_files.read.lock().iter().cloned().collect()
    }

    /// Adds a file to [`Session::data_files`], such as one that was read to generate a query.
    pub fn note_data_file(&self, path: &Path) {
        self.data_files.read.lock().insert(path.into());
    }

    /// The names of the sampled functions and their callers, in the first few profiles. It reads their records.
    pub fn function_names(&self) -> BTreeSet<String> {
        const PROFILES_READ: usize = 4;
        let profiles =
            Vec::from_iter(self.profiles.handles().iter().take(PROFILES_READ).filter_map(|it| it.get().ok()));
        let frames =
            profiles.iter().filter_map(|it| it.named_frames().or_else(|| it.stack_frames(Detail::Symbols).ok()));
        BTreeSet::from_iter(frames.flat_map(names_in)).into_iter().map(String::from).collect()
    }

    pub fn options(&self) -> &SessionOptions {
        self.profiles.options()
    }

    /// The DataFusion context, for registering your own functions and tables.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// The table functions that are defined in SQL.
    pub fn table_functions(&self) -> &TableFunctions {
        &self.functions
    }

    /// Adds a table function whose query is written in Rust.
    pub fn register_writer(&self, name: &str, writer: Arc<dyn QueryWriter>) {
        self.writers.lock().insert(name.into(), writer);
    }

    pub(crate) fn writers(&self) -> BTreeMap<String, Arc<dyn QueryWriter>> {
        self.writers.lock().clone()
    }

    /// The SQL of the views: the shipped ones, and those that were created through [`Session::run`].
    pub fn views(&self) -> &Views {
        &self.views
    }

    /// The built-in tables and their columns.
    pub fn tables(&self) -> Vec<TableDoc> {
        crate::tables::all().iter().map(|table| table.doc()).chain(crate::host::docs()).collect()
    }

    /// Runs one statement. For several, or for parameters, see [`sql::parse`] and [`Session::run`].
    pub async fn sql(&self, text: &str) -> Result<Answer> {
        match sql::parse(text, None)?.as_slice() {
            [statement] => self.run(statement, &Parameters::default()).await,
            statements => {
                let found = statements.len();
                Err(Error::Query(datafusion::common::plan_datafusion_err!(
                    "expected one SQL statement, but found {found}"
                )))
            }
        }
    }

    pub async fn run(&self, statement: &Statement, parameters: &Parameters) -> Result<Answer> {
        let answer = self.execute(self.plan(statement, parameters).await?).await?;
        self.views.record(statement, parameters);
        Ok(answer)
    }

    /// Plans a statement: the first half of [`Session::run`]. It reads no records unless a [`QueryWriter`] does.
    pub async fn plan(&self, statement: &Statement, parameters: &Parameters) -> Result<LogicalPlan> {
        match sql::plan_with(&self.context.state(), statement, parameters, &self.functions, self).await? {
            Some(plan) => Ok(plan),
            None => Ok(LogicalPlanBuilder::empty(false).build()?),
        }
    }

    /// Executes a plan: the second half of [`Session::run`].
    // Boxed, or each crate that awaits it would compile much of DataFusion's planner again.
    pub fn execute(&self, plan: LogicalPlan) -> BoxFuture<'_, Result<Answer>> {
        Box::pin(async {
            let warnings = {
                let needed = LazyLock::new(|| NeededProfiles::of(&plan, &self.context.state()));
                self.profiles.refresh(&|prefix| needed.may_start_with(prefix)).await?
            };
            if let LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table)) = &plan {
                table
                    .locations
                    .iter()
                    .for_each(|place| self.note_data_file(place.trim_start_matches("file://").as_ref()));
            }
            let (mut state, plan) = self.context.execute_logical_plan(plan).await?.into_parts();
            refuse_writing(&plan)?;
            if let [only] = self.profiles.handles().as_slice() {
                if !matches!(plan, LogicalPlan::Explain(_)) && reads(&plan, |table| table.reach != Reach::Header)? {
                    self.read_ahead(only.name(), false);
                }
                // Windows over steps partition by profile, so repartitioning would only copy millions of rows.
                if reads(&plan, |table| table.name() == "_sched")? {
                    state.config_mut().options_mut().optimizer.repartition_windows = false;
                }
            }
            let sought = Sought::of(&plan, || self.profiles.handles())?;
            Ok(Answer::start(state.create_physical_plan(&plan).await?, state.task_ctx())?
                .seeking(sought)
                .warning_of(warnings))
        })
    }
}
