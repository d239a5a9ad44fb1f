//! Wall-clock time by team: samples joined to a CSV of owners, with a function of our own.
//!
//! ```sh
//! cargo run -- ../../demo/demo.data ../../demo/symfs owners.csv
//! ```

use std::error::Error;
use std::sync::Arc;

use perfql_engine::datafusion::arrow::array::{AsArray, Int64Array};
use perfql_engine::datafusion::arrow::datatypes::{DataType, Float64Type};
use perfql_engine::datafusion::arrow::util::pretty::pretty_format_batches;
use perfql_engine::datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use perfql_engine::datafusion::prelude::CsvReadOptions;
use perfql_engine::{Session, SessionOptions, SymbolOptions};

const QUERY: &str = "
    SELECT team, millis(sum(latency)) AS wall_ms
    FROM samples JOIN owners USING (symbol)
    GROUP BY team ORDER BY wall_ms DESC";

/// From nanoseconds to whole milliseconds.
fn millis() -> ScalarUDF {
    let run = |arguments: &[ColumnarValue]| {
        let nanoseconds = ColumnarValue::values_to_arrays(arguments)?.remove(0);
        let millis: Int64Array = nanoseconds.as_primitive::<Float64Type>().unary(|time| (time / 1e6).round() as i64);
        Ok(ColumnarValue::Array(Arc::new(millis)))
    };
    create_udf("millis", vec![DataType::Float64], DataType::Int64, Volatility::Immutable, Arc::new(run))
}

pub async fn time_by_team(profile: &str, symfs: &str, owners: &str) -> Result<String, Box<dyn Error>> {
    let symbols = SymbolOptions { symfs: Some(symfs.into()), ..SymbolOptions::default() };
    let session = Session::new(SessionOptions { symbols, ..SessionOptions::default() })?;
    session.open(profile)?;
    session.context().register_udf(millis());
    session.context().register_csv("owners", owners, CsvReadOptions::new()).await?;

    let mut answer = session.sql(QUERY).await?;
    let table = pretty_format_batches(&answer.collect().await?)?.to_string();
    for warning in answer.warnings() {
        eprintln!("warning: {warning}");
    }
    Ok(table)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [profile, symfs, owners] = arguments.as_slice() else { return Err("give PROFILE SYMFS OWNERS.csv".into()) };
    println!("{}", time_by_team(profile, symfs, owners).await?);
    Ok(())
}
