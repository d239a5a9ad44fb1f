//! A query's rows as the page reads them: by column, with each text once.

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use indexmap::IndexSet;
use itertools::Itertools;
use perfql_engine::{Session, Warning};
use perfql_report::{Inquiry, Message};
use serde::Serialize;
use serde_json::{Map, Value, json};

#[derive(Serialize)]
pub(crate) struct Answer {
    pub sql: String,
    columns: Map<String, Value>,
    pub warnings: Vec<String>,
}

impl Answer {
    pub async fn of(session: &Session, sql: String) -> Result<(Answer, RecordBatch)> {
        let mut answer = session.sql(&sql).await?;
        let rows = concat_batches(&answer.schema(), &answer.collect().await?)?;
        // Each view says in its own words what it lacks.
        let reads_source = session.options().source.allows_any();
        let is_news = |it: &Warning| it.kind != "no_switches" && (reads_source || it.kind != "missing_source");
        let warnings = answer.warnings().into_iter().filter(is_news).map(|it| it.to_string()).collect();
        let names = rows.schema_ref().fields().iter().map(|field| field.name().clone());
        let columns = names.zip(rows.columns()).map(|(name, it)| anyhow::Ok((name, column(it)?))).try_collect()?;
        Ok((Answer { sql, columns, warnings }, rows))
    }

    /// One whose rows are stored in another form.
    pub fn without_rows(sql: String, inquiry: &Inquiry) -> Answer {
        let text = |(Message::Warning(text) | Message::Note(text))| text;
        Answer { sql, columns: Map::new(), warnings: inquiry.take_messages().into_iter().map(text).unique().collect() }
    }
}

/// A NULL list becomes an empty one.
fn column(values: &ArrayRef) -> Result<Value> {
    Ok(match values.data_type() {
        DataType::Boolean => values.as_boolean().iter().collect(),
        DataType::List(_) => {
            let lists = values.as_list::<i32>().iter();
            lists.map(|list| list.map_or(Ok(json!([])), |list| column(&list))).try_collect()?
        }
        number if number.is_integer() => cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().iter().collect(),
        number if number.is_numeric() => {
            cast(values, &DataType::Float64)?.as_primitive::<Float64Type>().iter().collect()
        }
        _ => {
            let (values, mut texts) = (cast(values, &DataType::Utf8View)?, IndexSet::new());
            let indexes = values.as_string_view().iter().map(|text| Some(texts.insert_full(text?).0)).collect_vec();
            json!({"texts": Vec::from_iter(texts), "indexes": indexes})
        }
    })
}
