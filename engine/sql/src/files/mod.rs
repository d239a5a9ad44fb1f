//! The user's own tables: `FROM 'owners.csv'`, `'x.parquet'` and `'x.json'`.

mod csv;
mod json;
mod spellings;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Ident, TableFactor, VisitorMut};
use itertools::Itertools;
use parking_lot::Mutex;
pub(super) use spellings::SPELLINGS;

use super::error::SqlError;
use super::statement::Statement;

/// The size limit for CSV and JSON files, which are held in memory.
const MAX_TEXT_FILE: u64 = 1 << 30;

/// A `SessionConfig` extension: whether SQL may name files, and the files that queries have read.
#[derive(Debug, Default)]
pub struct DataFiles {
    pub are_allowed: bool,
    pub read: Mutex<BTreeSet<PathBuf>>,
}

enum Kind {
    Csv,
    Json,
    Parquet,
}

fn kind_of(path: &str) -> Option<Kind> {
    match Path::new(path).extension()?.to_str()?.to_lowercase().as_str() {
        "csv" | "tsv" | "txt" => Some(Kind::Csv),
        "json" | "jsonl" | "ndjson" => Some(Kind::Json),
        "parquet" => Some(Kind::Parquet),
        _ => None,
    }
}

pub(super) fn file_path(table: &TableFactor) -> Option<&Ident> {
    let TableFactor::Table { name, args: None, .. } = table else { return None };
    let name = name.0.iter().exactly_one().ok()?.as_ident()?;
    (name.quote_style == Some('\'') && kind_of(&name.value).is_some()).then_some(name)
}

/// The files that a statement names.
#[derive(Default)]
pub(super) struct NamedFiles(Vec<Ident>);

impl VisitorMut for NamedFiles {
    type Break = SqlError;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        self.0.extend(file_path(table).cloned());
        ControlFlow::Continue(())
    }
}

impl NamedFiles {
    /// A scan of each file, keyed by its name as the SQL spells it.
    pub async fn open(
        self,
        state: &SessionState,
        statement: &Statement,
    ) -> Result<HashMap<String, LogicalPlan>, SqlError> {
        let mut plans = HashMap::new();
        for name in self.0.into_iter().unique_by(|name| name.value.clone()) {
            let refuse = |problem: String| {
                statement.error_at_word(&name.value, format!("cannot read {}: {problem}", name.value))
            };
            if !state.config().get_extension::<DataFiles>().is_some_and(|files| files.are_allowed) {
                return Err(refuse("this session reads no files".into())
                    .advise("join with VALUES, or run the query in the perfql shell"));
            }
            let plan =
                scan(&locate(&name.value, statement), state).await.map_err(|problem| refuse(format!("{problem:#}")))?;
            plans.insert(name.value, plan);
        }
        Ok(plans)
    }
}

/// Finds a file in the working directory or else, for a saved query, beside that query's file.
fn locate(name: &str, statement: &Statement) -> PathBuf {
    let in_home = name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path = in_home.unwrap_or_else(|| name.into());
    let beside = statement.file().map(|query| Path::new(query).with_file_name("").join(&path));
    beside.filter(|beside| !path.exists() && beside.exists()).unwrap_or(path)
}

async fn scan(path: &Path, state: &SessionState) -> Result<LogicalPlan> {
    let whole = path.canonicalize().map_err(|error| anyhow::anyhow!("{error}; check the path"))?;
    ensure!(whole.is_file(), "it is not a regular file");
    if let Some(files) = state.config().get_extension::<DataFiles>() {
        files.read.lock().insert(whole.clone());
    }
    let in_memory = |rows: RecordBatch| MemTable::try_new(rows.schema(), vec![vec![rows]]).map(Arc::new);
    let table: Arc<dyn TableProvider> = match kind_of(&path.to_string_lossy()) {
        Some(Kind::Csv) => in_memory(csv::read(&text_of(path)?)?)?,
        Some(Kind::Json) => in_memory(json::read(&text_of(path)?)?)?,
        _ => {
            let url = url::Url::from_file_path(whole).ok().context("its path is not absolute")?;
            let options = ListingOptions::new(Arc::new(ParquetFormat::default())).with_file_extension("");
            let config = ListingTableConfig::new(ListingTableUrl::try_new(url, None)?).with_listing_options(options);
            let config = config
                .infer_schema(state)
                .await
                .map_err(|error| anyhow::anyhow!("it is not Parquet ({})", error.find_root()))?;
            ensure!(config.file_schema.as_ref().is_some_and(|schema| !schema.fields().is_empty()), "it is empty");
            Arc::new(ListingTable::try_new(config)?)
        }
    };
    let name = TableReference::bare(path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase());
    let rows = LogicalPlanBuilder::scan(TableReference::bare("file"), provider_as_source(table), None)?;
    // SQL folds unquoted names to lower case, so the columns are renamed to match.
    let columns = rows.schema().columns();
    if let Some(twice) = columns.iter().map(|column| column.name.to_lowercase()).duplicates().next() {
        bail!("two columns are called {twice}; rename one");
    }
    let lowered = columns.into_iter().map(|column| Expr::Column(column.clone()).alias(column.name.to_lowercase()));
    Ok(rows.project(lowered)?.alias(name)?.build()?)
}

/// Reads a file as UTF-8, or in the encoding that its byte order mark gives.
fn text_of(path: &Path) -> Result<String> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    ensure!(file.metadata()?.len() <= MAX_TEXT_FILE, "it is over {} GiB; convert it to Parquet", MAX_TEXT_FILE >> 30);
    file.take(MAX_TEXT_FILE).read_to_end(&mut bytes)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = text.find('\0').or(text.find('\u{fffd}').filter(|_| is_malformed)) {
        bail!("line {} is not UTF-8 text; save the file as UTF-8", 1 + text[..at].matches('\n').count());
    }
    Ok(text.into_owned())
}
