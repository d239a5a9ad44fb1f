//! Runs `.slt` files: queries beside their expected rows.
//!
//! Two statements belong to the runner. `OPEN name...` opens [`crate::fixtures`] under those names.
//! `WARNINGS LIKE text` counts the previous query's warnings that hold the text.
//! With `SLT_COMPLETE=1`, expected rows are filled in from the answers, to be checked by reading.

use std::path::Path;
use std::sync::Arc;

use perfql_engine::SessionOptions;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::{Db, Scratch, block_on, every_setting, fixtures};

struct Connection {
    db: Db,
    scratch: Arc<Scratch>,
    warnings: Vec<String>,
}

#[async_trait::async_trait]
impl AsyncDB for Connection {
    type Error = perfql_engine::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Self::Error> {
        if let Some(names) = sql.strip_prefix("OPEN ") {
            for name in names.split_whitespace() {
                self.db.session.open(&format!("{name}={}", fixtures::write(name, &self.scratch).display()))?;
            }
            return Ok(DBOutput::StatementComplete(0));
        }
        let rows = if let Some(text) = sql.strip_prefix("WARNINGS LIKE ") {
            vec![vec![self.warnings.iter().filter(|warning| warning.contains(text)).count().to_string()]]
        } else {
            let answer = self.db.try_query(sql).await?;
            self.warnings = answer.warnings;
            answer.rows
        };
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows })
    }

    async fn shutdown(&mut self) {}
}

/// Runs one file in a fresh session at [`every_setting`], and gives the first failure.
pub fn run(file: &Path) -> Result<(), String> {
    run_with(file, every_setting())
}

/// As [`run`], at these settings.
pub fn run_with(file: &Path, settings: impl IntoIterator<Item = SessionOptions>) -> Result<(), String> {
    let scratch = Arc::new(Scratch::new());
    for (index, options) in settings.into_iter().enumerate() {
        let mut runner = Runner::new(|| {
            let db = Db::with(options.clone(), [""; 0]);
            std::future::ready(Ok(Connection { db, scratch: scratch.clone(), warnings: Vec::new() }))
        });
        if index == 0 && std::env::var_os("SLT_COMPLETE").is_some() {
            use sqllogictest::{default_column_validator, default_normalizer, default_validator};
            block_on(runner.update_test_file(
                file,
                " ",
                default_validator,
                default_normalizer,
                default_column_validator,
            ))
            .map_err(|error| error.to_string())?;
            continue;
        }
        block_on(runner.run_file_async(file)).map_err(|error| {
            format!("{error}with {:?} partitions and batches of {:?}", options.partitions, options.batch_size)
        })?;
    }
    Ok(())
}
