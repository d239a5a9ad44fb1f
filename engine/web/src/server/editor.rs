//! The requests of the SQL editor: the names to complete, a query's first rows, and all its rows as a file.

use std::path::Path;

use datafusion::arrow::compute::concat_batches;
use futures::TryStreamExt;
use itertools::Itertools;
use perfql_engine::describe::{self, Kind};
use perfql_engine::sql::Parameters;
use perfql_engine::{Answer, Session};
use perfql_render::{Format, RenderOptions, encoder, readable_texts};
use perfql_serving::{engine_status, read_only};
use serde::Deserialize;
use serde_json::json;
use tonic::Status;

use super::fault;
use crate::questions::Scope;

const SHOWN_ROWS: usize = 1000;
/// Of one cell, in characters.
const SHOWN_TEXT: usize = 1000;
/// A download is made whole before it is sent, so that a query that fails leaves no file that looks complete.
const MAX_DOWNLOAD_BYTES: usize = 256 << 20;

#[derive(Deserialize)]
pub(super) struct Query {
    sql: String,
    #[serde(default)]
    of: String,
    /// A file's ending.
    #[serde(default)]
    format: String,
}

impl Query {
    async fn run(&self, session: &Session) -> Result<Answer, Status> {
        let (statement, scope) = (read_only::parse(&self.sql)?, Scope::of(session, &self.of).await.map_err(fault)?);
        let plan = read_only::plan(&scope.session, &statement, &Parameters::default()).await?;
        scope.session.execute(plan).await.map_err(engine_status)
    }
}

pub(super) async fn preview(session: Session, query: Query) -> Result<Vec<u8>, Status> {
    let (mut answer, mut batches, mut count) = (query.run(&session).await?, Vec::new(), 0);
    while count <= SHOWN_ROWS
        && let Some(batch) = answer.try_next().await.map_err(engine_status)?
    {
        batches.push(batch.slice(0, batch.num_rows().min(SHOWN_ROWS - count)));
        count += batch.num_rows();
    }
    let rows = concat_batches(&answer.schema(), &batches).map_err(fault)?;
    let texts = readable_texts(&rows).map_err(fault)?;
    let shown = |text: &String| match text.char_indices().nth(SHOWN_TEXT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.clone(),
    };
    let cells =
        (0..rows.num_rows()).map(|row| texts.iter().map(|column| column[row].as_ref().map(shown)).collect_vec());
    let fields = rows.schema_ref().fields().iter();
    let result = json!({
        "columns": fields.map(|it| json!({"name": it.name(), "is_number": it.data_type().is_numeric()})).collect_vec(),
        "cells": cells.collect_vec(),
        "has_more": count > SHOWN_ROWS,
        "warnings": answer.warnings().iter().map(ToString::to_string).collect_vec(),
    });
    Ok(result.to_string().into_bytes())
}

pub(super) async fn download(session: Session, query: Query) -> Result<Vec<u8>, Status> {
    let format = Format::of_file(&Path::new("result").with_extension(query.format.replace('/', "")));
    let format = format.ok_or_else(|| fault(format!("there is no format {}", query.format)))?;
    let (mut answer, mut bytes) = (query.run(&session).await?, Vec::new());
    let mut encoder = encoder(format, answer.schema(), &RenderOptions::default(), &mut bytes).map_err(fault)?;
    while let Some(batch) = answer.try_next().await.map_err(engine_status)? {
        encoder.rows(&batch, &mut bytes).map_err(fault)?;
        if bytes.len() > MAX_DOWNLOAD_BYTES {
            let limit = MAX_DOWNLOAD_BYTES >> 20;
            return Err(fault(format!("a download has at most {limit} MiB; for more, run perfql -c SQL -o FILE")));
        }
    }
    encoder.finish(&mut bytes).map_err(fault)?;
    Ok(bytes)
}

pub(super) async fn catalog(session: Session) -> Result<Vec<u8>, Status> {
    let word = |name: &str, meaning: &str| json!({"name": name, "meaning": meaning});
    let relations = describe::relations(&session).map_err(fault)?.into_iter().chain(describe::reports(&session));
    let relations = relations.map(|relation| {
        let header = &relation.header;
        let parameters = header.parameters.iter().filter(|_| relation.kind == Kind::Report);
        json!({
            "name": relation.name,
            "meaning": header.description,
            "columns": header.columns.iter().map(|(name, meaning)| word(name, meaning)).collect_vec(),
            "parameters": parameters.map(|it| json!({"name": it.name, "default": it.default, "meaning": it.meaning})).collect_vec(),
        })
    });
    let functions = describe::functions(&session).into_iter();
    let functions = functions.map(|(name, docs)| word(&name, &docs.map(|it| it.syntax_example).unwrap_or_default()));
    Ok(json!({"relations": relations.collect_vec(), "functions": functions.collect_vec()}).to_string().into_bytes())
}
