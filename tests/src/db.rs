//! SQL in process.

use std::path::Path;
use std::sync::LazyLock;

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use perfql_engine::{Session, SessionOptions};
use tokio::runtime::Runtime;

use crate::Rows;

/// Runs a future on the runtime that all tests share.
pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// Partition counts and batch sizes, none of which may change an answer.
pub fn every_setting() -> impl Iterator<Item = SessionOptions> {
    [(1, 8192), (2, 1), (3, 7), (16, 100)].into_iter().map(|(partitions, batch_size)| SessionOptions {
        partitions: Some(partitions),
        batch_size: Some(batch_size),
        ..SessionOptions::default()
    })
}

pub struct Db {
    pub session: Session,
}

impl Db {
    /// Each profile is named after its file, without the extension.
    #[track_caller]
    pub fn open(profiles: impl IntoIterator<Item: AsRef<Path>>) -> Db {
        Db::with(SessionOptions::default(), profiles)
    }

    #[track_caller]
    pub fn with(options: SessionOptions, profiles: impl IntoIterator<Item: AsRef<Path>>) -> Db {
        let session = Session::new(options).unwrap();
        for path in profiles {
            let path = path.as_ref();
            let source = format!("{}={}", path.file_stem().unwrap().display(), path.display());
            session.open(&source).unwrap_or_else(|error| panic!("{error}"));
        }
        Db { session }
    }

    pub async fn try_query(&self, sql: &str) -> perfql_engine::Result<Rows> {
        let mut answer = self.session.sql(sql).await?;
        let (options, mut rows) = (FormatOptions::new().with_null("NULL"), Vec::new());
        for batch in answer.collect().await? {
            let columns: Vec<_> =
                batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
            rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|it| it.value(row).to_string()).collect()));
        }
        Ok(Rows {
            columns: answer.schema().fields().iter().map(|field| field.name().clone()).collect(),
            rows,
            warnings: answer.warnings().iter().map(ToString::to_string).collect(),
        })
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Rows {
        match block_on(self.try_query(sql)) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}\n{error}"),
        }
    }

    /// Each row, with a space between its cells.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        self.query(sql).lines()
    }

    /// [`Db::lines`] in the order of [`crate::perf::report_lines`].
    #[track_caller]
    pub fn sorted_lines(&self, sql: &str) -> Vec<String> {
        let mut lines = self.lines(sql);
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn count(&self, sql: &str) -> i64 {
        self.query(sql).value()
    }

    /// The message of a statement that must fail.
    #[track_caller]
    pub fn error(&self, sql: &str) -> String {
        block_on(self.try_query(sql)).expect_err(sql).to_string()
    }
}
