//! Reads the view `runtime_rules`, and applies its patterns to frames.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{Session, TableProvider, default_table_source::source_as_provider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use itertools::Itertools;
use parking_lot::Mutex;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::frame_columns::FrameColumns;

const ADVICE: &str = "define it with the text columns mode, dso_path and symbol, or start a new session";

/// For each rule: a mode, and patterns of an object's path and of a function. A worker gets them as text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RuntimeRules(Vec<[Option<String>; 3]>);

type Compiled = Vec<[Option<Regex>; 3]>;

impl RuntimeRules {
    /// Runs the view as it is defined now. It may not read a table that `is_of_profiles`.
    pub async fn read(state: &dyn Session, is_of_profiles: fn(&dyn TableProvider) -> bool) -> Result<RuntimeRules> {
        let Some(state) = state.as_any().downcast_ref::<SessionState>() else { return Ok(RuntimeRules::default()) };
        let view = perfql_sql::plan_unchanged(state, "SELECT mode, dso_path, symbol FROM runtime_rules").await;
        let view = view.map_err(|cause| {
            plan_datafusion_err!("runtime_rules cannot be read: {}; {ADVICE}", cause.strip_backtrace())
        })?;
        view.apply_with_subqueries(|node| match node {
            LogicalPlan::TableScan(scan) if source_as_provider(&scan.source).is_ok_and(|it| is_of_profiles(&*it)) => {
                plan_err!("runtime_rules holds for all profiles, so it cannot read {}; {ADVICE}", scan.table_name)
            }
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
        let mut rules = RuntimeRules::default();
        for batch in collect(Box::pin(state.create_physical_plan(&view)).await?, state.task_ctx()).await? {
            let columns: Vec<_> =
                batch.columns().iter().map(|column| cast(column, &DataType::Utf8View)).try_collect()?;
            let [modes, paths, symbols] =
                [0, 1, 2].map(|at| columns[at].as_string_view().iter().map(|it| it.map(String::from)));
            rules.0.extend(itertools::izip!(modes, paths, symbols).map(<[_; 3]>::from));
        }
        rules.compiled().map(|_| rules)
    }

    /// The rules seldom change, and compiling them takes longer than scanning a small profile.
    fn compiled(&self) -> Result<Arc<Compiled>> {
        static LAST: Mutex<Option<(RuntimeRules, Arc<Compiled>)>> = Mutex::new(None);
        let mut last = LAST.lock();
        if let Some((_, compiled)) = last.as_ref().filter(|(rules, _)| rules == self) {
            return Ok(compiled.clone());
        }
        let compile = |pattern: &Option<String>| {
            let compiled = pattern.as_deref().map(Regex::new).transpose();
            compiled.map_err(|cause| plan_datafusion_err!("runtime_rules has a faulty pattern: {cause}"))
        };
        let rule = |[mode, path, symbol]: &[Option<String>; 3]| Ok([compile(mode)?, compile(path)?, compile(symbol)?]);
        let compiled = Arc::new(self.0.iter().map(rule).collect::<Result<Compiled>>()?);
        Ok(last.insert((self.clone(), compiled)).1.clone())
    }

    /// By frame, whether some rule matches it in all the columns that it sets.
    pub fn apply(&self, frames: &FrameColumns) -> Result<Vec<bool>> {
        let (rules, functions) = (self.compiled()?, frames.functions());
        let mut by_function = vec![None; functions.len()];
        let flags = frames.all().zip(functions).map(|(frame, function)| {
            *by_function[*function as usize].get_or_insert_with(|| {
                let texts = [frame.location.mode.name(), frame.object.and_then(|it| it.known_path()), frame.name()];
                let holds = |(pattern, text): (&Option<Regex>, Option<&str>)| {
                    pattern.as_ref().is_none_or(|pattern| pattern.is_match(text.unwrap_or_default()))
                };
                rules.iter().any(|rule| rule.iter().any(Option::is_some) && rule.iter().zip(texts).all(holds))
            })
        });
        Ok(flags.collect())
    }
}
