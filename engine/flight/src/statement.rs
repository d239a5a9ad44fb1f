//! A client's statement with its parameters: its schemas and its rows.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, LogicalPlan};
use perfql_engine::sql::{Parameters, Statement};
use perfql_engine::{Answer, Error, Session};
use prost::bytes::Bytes;
use tonic::{Code, Status};

use super::parameters::BoundRow;
use super::read_only;
use perfql_render::portable;

/// gRPC carries an error in a header, and clients drop a long one.
const MAX_ERROR_BYTES: usize = 2000;

/// It is also the ticket for the rows, so a statement that is never fetched leaves nothing on the server.
#[derive(Clone, prost::Message)]
pub(super) struct BoundStatement {
    /// Random. Whoever knows it may cancel the query.
    #[prost(bytes = "bytes", tag = 1)]
    pub id: Bytes,
    #[prost(string, tag = 2)]
    pub sql: String,
    #[prost(message, optional, boxed, tag = 3)]
    pub parameters: Option<Box<BoundRow>>,
}

impl BoundStatement {
    pub fn new(sql: String) -> Self {
        Self { sql, ..Self::default() }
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
        let types = parameter_types(&plan);
        let parameters = names.iter().map(|name| {
            let known = types.get(&format!("${name}")).cloned().flatten().filter(|known| !known.is_null());
            Field::new(format!("${name}"), known.unwrap_or(DataType::Utf8), true)
        });
        Ok((portable(plan.schema().as_arrow()), portable(&Schema::new(parameters.collect::<Vec<_>>()))))
    }

    /// The plan, and the schema in which its rows are sent.
    pub async fn plan(&self, session: &Session) -> Result<(LogicalPlan, SchemaRef), Status> {
        let statement = read_only::parse(&self.sql)?;
        let plan = plan(session, &statement, &self.values(&parameter_names(&statement))?).await?;
        let schema = portable(plan.schema().as_arrow());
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

/// DataFusion infers them from comparisons, but not for `LIMIT` and `OFFSET`.
fn parameter_types(plan: &LogicalPlan) -> HashMap<String, Option<DataType>> {
    let mut types = plan.get_parameter_types().unwrap_or_default();
    let _cannot_fail = plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Limit(limit) = node {
            for count in limit.fetch.iter().chain(&limit.skip) {
                if let Expr::Placeholder(placeholder) = &**count {
                    types.insert(placeholder.id.clone(), Some(DataType::Int64));
                }
            }
        }
        Ok(TreeNodeRecursion::Continue)
    });
    types
}

async fn plan(session: &Session, statement: &Statement, parameters: &Parameters) -> Result<LogicalPlan, Status> {
    let plan = session.plan(statement, parameters).await.map_err(engine_status)?;
    read_only::check_plan(&plan)?;
    Ok(plan)
}

pub(super) fn status(error: impl Into<DataFusionError>) -> Status {
    engine_status(error.into().into())
}

pub(super) fn engine_status(error: Error) -> Status {
    let code = match &error {
        Error::Profile(_) | Error::File(_) | Error::Assertion(_) => Code::FailedPrecondition,
        Error::Query(error) => match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => Code::ResourceExhausted,
            DataFusionError::Internal(_) => Code::Internal,
            _ => Code::InvalidArgument,
        },
        _ => Code::InvalidArgument,
    };
    let message = error.to_string();
    Status::new(code, &message[..message.floor_char_boundary(MAX_ERROR_BYTES)])
}
