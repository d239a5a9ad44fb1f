//! A client's statement with its parameters: its schemas and its rows.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use perfql_engine::sql::{Parameters, Statement};
use perfql_engine::{Answer, Session};
use perfql_serving::read_only::{self, plan};
use perfql_serving::{engine_status, status};
use prost::bytes::Bytes;
use tonic::Status;

use super::encoding::sent_schema;
use super::parameters::BoundRow;
use perfql_render::portable;

/// The encoded statement is also the ticket for the rows, so a statement that is never fetched leaves nothing on the server.
#[derive(Clone, prost::Message)]
pub(super) struct BoundStatement {
    /// Random. Whoever knows it may cancel the query.
    #[prost(bytes = "bytes", tag = 1)]
    pub id: Bytes,
    #[prost(string, tag = 2)]
    pub sql: String,
    #[prost(message, optional, boxed, tag = 3)]
    pub parameters: Option<Box<BoundRow>>,
    #[prost(bool, tag = 4)]
    pub wants_decimals: bool,
}

impl BoundStatement {
    pub fn new(sql: String, wants_decimals: bool) -> Self {
        Self { sql, wants_decimals, ..Self::default() }
    }

    /// Whether it asks for the warnings of the connection's last query.
    pub fn shows_warnings(&self) -> bool {
        let words = self.sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace()).split_whitespace();
        words.take(3).map(str::to_lowercase).eq(["show", "warnings"])
    }

    /// The schemas of the rows and of the parameters, as far as they are known before any is bound.
    pub async fn describe(&self, session: &Session) -> Result<(SchemaRef, SchemaRef), Status> {
        let statement = read_only::parse(&self.sql)?;
        let names = parameter_names(&statement);
        let nulls = |for_numbers: bool| {
            let mut parameters = Parameters::default();
            for name in names.iter().filter(|name| for_numbers || name.parse::<u16>().is_err()) {
                parameters.set_value(name, ScalarValue::Null);
            }
            parameters
        };
        // An open placeholder gets its type from its place, but not every place takes one.
        let plan = match plan(session, &statement, &nulls(false)).await {
            Err(error) if !names.is_empty() => plan(session, &statement, &nulls(true)).await.map_err(|_| error)?,
            outcome => outcome?,
        };
        let types = parameter_types(session, &statement, &names).await;
        let parameters =
            names.iter().zip(types).map(|(name, data_type)| Field::new(format!("${name}"), data_type, true));
        Ok((
            sent_schema(plan.schema().as_arrow(), self.wants_decimals),
            portable(&Schema::new(parameters.collect::<Vec<_>>())),
        ))
    }

    /// The plan, and the schema in which its rows are sent.
    pub async fn plan(&self, session: &Session) -> Result<(LogicalPlan, SchemaRef), Status> {
        let statement = read_only::parse(&self.sql)?;
        let plan = plan(session, &statement, &self.values(&parameter_names(&statement))?).await?;
        let schema = sent_schema(plan.schema().as_arrow(), self.wants_decimals);
        Ok((plan, schema))
    }

    pub async fn run(&self, session: &Session) -> Result<(Answer, SchemaRef), Status> {
        let (plan, schema) = self.plan(session).await?;
        Ok((session.execute(plan).await.map_err(engine_status)?, schema))
    }

    /// Columns are matched by name if they all have a parameter's, and otherwise by position.
    fn values(&self, names: &[String]) -> Result<Parameters, Status> {
        let row = match &self.parameters {
            Some(bound) => bound.batch()?,
            None => RecordBatch::new_empty(Arc::new(Schema::empty())),
        };
        if row.num_columns() != names.len() {
            let (wanted, bound) = (names.len(), row.num_columns());
            return Err(Status::invalid_argument(format!(
                "the statement has {wanted} parameters, but {bound} are bound"
            )));
        }
        let fields = row.schema_ref().fields().iter();
        let given: Vec<String> = fields.map(|field| field.name().trim_start_matches('$').to_lowercase()).collect();
        let names = if names.iter().all(|name| given.contains(name)) { &given } else { names };
        let mut parameters = Parameters::default();
        for (name, column) in names.iter().zip(row.columns()) {
            match ScalarValue::try_from_array(column, 0).map_err(status)? {
                // The SQLAlchemy dialect wraps each value so.
                ScalarValue::Union(Some((_, value)), ..) => parameters.set_value(name, *value),
                value => parameters.set_value(name, value),
            }
        }
        Ok(parameters)
    }
}

/// In the order that they are bound: `$2` before `$10`.
fn parameter_names(statement: &Statement) -> Vec<String> {
    let mut names = statement.parameter_names().to_vec();
    names.sort_by_key(|name| name.parse().unwrap_or(u32::MAX));
    names
}

/// The type to announce for each. JDBC takes no value of another type. One that nothing tells of is text.
async fn parameter_types(session: &Session, statement: &Statement, names: &[String]) -> Vec<DataType> {
    let mut open = Parameters::default();
    names.iter().for_each(|name| open.leave_open(name));
    let plan = if names.is_empty() { None } else { plan(session, statement, &open).await.ok() };
    let types = plan.as_ref().map(placeholder_types).unwrap_or_default();
    let announced = |name: &String| match types.get(&format!("${name}")).cloned().flatten() {
        None | Some(DataType::Null) => DataType::Utf8,
        // JDBC binds milliseconds, whatever the unit.
        Some(DataType::Timestamp(_, zone)) => DataType::Timestamp(TimeUnit::Millisecond, zone),
        Some(known) => known,
    };
    names.iter().map(announced).collect()
}

/// DataFusion infers them from comparisons, but not for `LIMIT` and `OFFSET`, nor from a cast, which is how a table
/// function takes an argument.
fn placeholder_types(plan: &LogicalPlan) -> HashMap<String, Option<DataType>> {
    let mut types = plan.get_parameter_types().unwrap_or_default();
    let mut note = |expr: &Expr, data_type: &DataType| {
        if let Expr::Placeholder(placeholder) = expr {
            types.entry(placeholder.id.clone()).or_default().get_or_insert_with(|| data_type.clone());
        }
    };
    let _cannot_fail = plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Limit(limit) = node {
            limit.fetch.iter().chain(&limit.skip).for_each(|count| note(count, &DataType::Int64));
        }
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::Cast(cast) = part {
                    note(&cast.expr, cast.field.data_type());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    });
    types
}
