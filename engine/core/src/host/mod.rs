//! The `host` schema: this machine's PMUs. Filters choose how much of sysfs is scanned.
//!
//! A PMU is core if it is named `cpu` or `cpum_cf` or has a `cpus` file. It is uncore if it has a `cpumask` file and is
//! not `arm_spe_N`. Many are neither.
//!
//! | Filter, on any of the four | `EXPLAIN` shows | What is loaded |
//! |---|---|---|
//! | `is_core` | `scan=core-only` | The core PMUs. Any other costs one check for a `cpus` file |
//! | `pmu = 'x'`, `pmu IN (...)` | `scan=by-name(x)` | Those PMUs, without listing the folder |
//! | Anything else | `scan=full` | Every PMU |

mod exec;
mod tables;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, Session, TableProvider};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use exec::{HostScanExec, Selection};
use tables::{HostTable, IS_CORE, PMU, TABLES};

use crate::scan::{ColumnDoc, TableDoc};

const SCHEMA: &str = "host";

pub(crate) fn install(context: &SessionContext) -> Result<()> {
    let schema = MemorySchemaProvider::new();
    for table in &TABLES {
        schema.register_table(table.name.into(), Arc::new(Provider(table)))?;
    }
    let catalog = context.catalog(&context.copied_config().options().catalog.default_catalog);
    catalog.ok_or_else(|| internal_datafusion_err!("no default catalog"))?.register_schema(SCHEMA, Arc::new(schema))?;
    Ok(())
}

pub(crate) fn docs() -> impl Iterator<Item = TableDoc> {
    let describe = |column: &tables::Column| ColumnDoc {
        name: column.name.into(),
        data_type: column.data_type(),
        description: column.description.into(),
    };
    TABLES.iter().map(move |table| TableDoc {
        name: format!("{SCHEMA}.{}", table.name),
        description: table.description.into(),
        columns: table.columns.iter().map(describe).collect(),
    })
}

#[derive(Debug)]
struct Provider(&'static HostTable);

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::new(self.0.schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match wants_core(filter) || wanted_names(filter).is_some() {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let selection = Selection {
            only_core: filters.iter().any(wants_core),
            names: filters.iter().filter_map(wanted_names).reduce(|a, b| &a & &b),
        };
        let projection = projection.cloned().unwrap_or_else(|| (0..self.0.columns.len()).collect());
        Ok(Arc::new(HostScanExec::new(self.0, projection, selection)?))
    }
}

fn is_column(expr: &Expr, name: &str) -> bool {
    expr.try_as_col().is_some_and(|column| column.name == name)
}

/// Whether `filter` means `is_core`, which is never NULL. The optimizer has already simplified `is_core = true`.
fn wants_core(filter: &Expr) -> bool {
    match filter {
        Expr::IsTrue(inner) | Expr::IsNotFalse(inner) => wants_core(inner),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::IsNotDistinctFrom, right }) => {
            right.as_literal() == Some(&ScalarValue::Boolean(Some(true))) && wants_core(left)
        }
        _ => is_column(filter, IS_CORE.name),
    }
}

/// The names in `pmu = 'a'`, `pmu IN ('a', 'b')` or an OR of such filters.
fn wanted_names(filter: &Expr) -> Option<BTreeSet<String>> {
    let text = |expr: &Expr| Some(expr.as_literal()?.try_as_str()??.to_owned());
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            let (_, value) =
                [(left, right), (right, left)].into_iter().find(|(column, _)| is_column(column, PMU.name))?;
            Some([text(value)?].into())
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            let mut names = wanted_names(left)?;
            names.extend(wanted_names(right)?);
            Some(names)
        }
        Expr::InList(list) if !list.negated && is_column(&list.expr, PMU.name) => list.list.iter().map(text).collect(),
        _ => None,
    }
}
