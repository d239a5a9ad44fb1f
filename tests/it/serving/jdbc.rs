//! The calls of Arrow's JDBC driver, in the order and with the casts that its source has
//! (`ArrowFlightSqlClientHandler`, `ArrowFlightMetaImpl` and `ArrowDatabaseMetadata` in apache/arrow-java).

use std::collections::HashMap;
use std::sync::Arc;

use arrow_flight::sql::{
    CommandGetCrossReference, CommandGetDbSchemas, CommandGetExportedKeys, CommandGetImportedKeys,
    CommandGetPrimaryKeys, CommandGetTables, CommandGetXdbcTypeInfo,
};
use arrow_flight::{Action, FlightInfo, IpcMessage};
use datafusion::arrow::array::{Array, AsArray, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray};
use datafusion::arrow::datatypes::{DataType, Schema, TimeUnit, UInt32Type};
use perfql_tests::flight::{Client, lines};
use perfql_tests::{Daemon, Scratch, block_on};

use super::{TOKEN, serve, text, token_file};

const FIXTURES: [&str; 5] = ["timeline", "calls", "two_events", "jumps", "memory"];

/// `user=...&password=TOKEN&catalog=datafusion`
fn connect(scratch: &Scratch) -> (Daemon, Client) {
    let server = serve(scratch, &FIXTURES, &["--token-file", text(&token_file(scratch))]);
    let mut client = Client::connect(&server.url);
    block_on(client.0.handshake("dbeaver", TOKEN)).unwrap();
    // The driver takes one result, in which any field would be an error.
    assert!(action(&mut client, "SetSessionOptions").is_empty());
    (server, client)
}

fn action(client: &mut Client, name: &str) -> Vec<u8> {
    block_on(async { client.0.do_action(Action::new(name, "")).await.unwrap().message().await })
        .unwrap()
        .unwrap()
        .body
        .into()
}

fn rows(
    client: &mut Client,
    call: impl AsyncFnOnce(&mut Client) -> arrow_flight::error::Result<FlightInfo>,
) -> RecordBatch {
    let info = block_on(call(client)).unwrap();
    assert!(info.endpoint[0].location.is_empty());
    client.fetch(info).unwrap()
}

/// Even a plain `Statement` is prepared. One whose schema has no fields would be sent as an update.
fn execute_query(client: &mut Client, sql: &str) -> RecordBatch {
    let mut statement = block_on(client.0.prepare(sql.into(), None)).expect(sql);
    let announced = statement.dataset_schema().unwrap().clone();
    let result = client.fetch(block_on(statement.execute()).expect(sql)).expect(sql);
    assert!(!announced.fields().is_empty() && announced == *result.schema(), "{sql}");
    block_on(statement.close()).unwrap();
    result
}

fn has_an_accessor(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | Map(item, _) => has_an_accessor(item.data_type()),
        Struct(fields) => fields.iter().all(|field| has_an_accessor(field.data_type())),
        other => other.is_integer() || matches!(other, Boolean | Float64 | Utf8 | Binary | Timestamp(..) | Null),
    }
}

fn texts(rows: &RecordBatch, column: &str) -> Vec<String> {
    rows[column].as_string::<i32>().iter().map(|cell| cell.unwrap().to_owned()).collect()
}

#[test]
fn database_metadata_has_each_fact_in_the_type_that_java_casts_it_to() {
    let scratch = Scratch::new();
    let (_server, mut client) = connect(&scratch);
    let facts = rows(&mut client, async |client| client.0.get_sql_info(Vec::new()).await);
    let numbers = facts["info_name"].as_primitive::<UInt32Type>().values().iter().copied();
    let facts: HashMap<u32, _> = numbers.zip((0..).map(|row| facts["value"].as_union().value(row))).collect();
    for number in [0, 1, 3, 504].into_iter().chain(508..=567).chain(572..=576) {
        let found = facts[&number].data_type();
        let fits = match number {
            0 | 1 | 504 | 513 | 514 | 529..=531 => *found == DataType::Utf8,
            508..=512 => matches!(found, DataType::List(_)) && !facts[&number].as_list::<i32>().value(0).is_empty(),
            517 => matches!(found, DataType::Map(..)),
            522 | 525 | 526 | 528 | 533..=535 | 538 | 540 | 564 | 567 => *found == DataType::Int32,
            541..=555 | 557..=562 => *found == DataType::Int64,
            _ => *found == DataType::Boolean,
        };
        assert!(fits, "fact {number} is {found}");
    }
    assert_eq!(facts[&0].as_string::<i32>().value(0), "perfql");
    assert!(facts[&3].as_boolean().value(0), "it is read-only");
    let types = rows(&mut client, async |client| client.0.get_xdbc_type_info(CommandGetXdbcTypeInfo::default()).await);
    for name in texts(&types, "type_name") {
        assert_eq!(lines(&execute_query(&mut client, &format!("SELECT CAST(NULL AS {name})"))), ["NULL"]);
    }
    assert_eq!(action(&mut client, "CloseSession"), [0x08, 1]);
}

#[test]
fn every_table_can_be_browsed_and_read() {
    let scratch = Scratch::new();
    let (_server, mut client) = connect(&scratch);
    let client = &mut client;
    assert_eq!(lines(&rows(client, async |it| it.0.get_catalogs().await)), ["datafusion"]);
    assert_eq!(
        lines(&rows(client, async |it| it.0.get_db_schemas(CommandGetDbSchemas::default()).await)),
        ["datafusion public", "datafusion reports"]
    );
    assert_eq!(lines(&rows(client, async |it| it.0.get_table_types().await)), ["TABLE", "VIEW"]);
    let views = CommandGetTables {
        table_name_filter_pattern: Some("paral%sm".into()),
        table_types: vec!["VIEW".into()],
        ..Default::default()
    };
    assert_eq!(lines(&rows(client, async |it| it.0.get_tables(views).await)), ["datafusion public parallelism VIEW"]);
    let with_columns = CommandGetTables { include_schema: true, ..Default::default() };
    let tables = rows(client, async |it| it.0.get_tables(with_columns).await);
    assert!(texts(&tables, "table_name").contains(&"samples".into()));
    let names = texts(&tables, "db_schema_name").into_iter().zip(texts(&tables, "table_name"));
    // The gate fails unless two profiles are open.
    let all = names
        .zip(tables["table_schema"].as_binary::<i32>())
        .filter(|((_, table), _)| !["comparison", "regression_gate"].contains(&table.as_str()));
    for ((folder, table), schema) in all {
        let listed = Schema::try_from(IpcMessage(schema.unwrap().to_vec().into())).unwrap();
        let read = execute_query(client, &format!(r#"SELECT * FROM "datafusion"."{folder}"."{table}""#)).schema();
        assert_eq!(listed.fields().len(), read.fields().len());
        for (listed, read) in listed.fields().iter().zip(read.fields()) {
            assert_eq!((listed.name(), listed.data_type()), (read.name(), read.data_type()));
            assert!(has_an_accessor(read.data_type()), "{table}: {read}");
            assert!(listed.metadata().contains_key("ARROW:FLIGHT:SQL:TYPE_NAME"));
        }
    }
}

#[test]
fn the_keys_hold_in_the_rows() {
    let scratch = Scratch::new();
    let (_server, mut client) = connect(&scratch);
    let client = &mut client;
    let (mut primary_keys, mut imported, mut exported) = (0, Vec::new(), Vec::new());
    for table in texts(&rows(client, async |it| it.0.get_tables(CommandGetTables::default()).await), "table_name") {
        let request = CommandGetPrimaryKeys { table: table.clone(), ..Default::default() };
        let key = texts(&rows(client, async |it| it.0.get_primary_keys(request).await), "column_name").join(", ");
        if !key.is_empty() {
            primary_keys += 1;
            let repeated = client.lines(&format!("SELECT {key} FROM {table} GROUP BY {key} HAVING count(*) > 1"));
            assert_eq!(repeated, [""; 0], "{table}");
        }
        let request = CommandGetExportedKeys { table: table.clone(), ..Default::default() };
        exported.extend(lines(&rows(client, async |it| it.0.get_exported_keys(request).await)));
        let request = CommandGetImportedKeys { table: table.clone(), db_schema: Some("public".into()), catalog: None };
        let keys = rows(client, async |it| it.0.get_imported_keys(request).await);
        imported.extend(lines(&keys));
        for parent in texts(&keys, "pk_table_name") {
            let request =
                CommandGetCrossReference { pk_table: parent.clone(), fk_table: table.clone(), ..Default::default() };
            let columns = texts(&rows(client, async |it| it.0.get_cross_reference(request).await), "fk_column_name");
            let (key, last) = (columns.join(", "), columns.last().unwrap());
            let orphans =
                format!("SELECT {key} FROM {table} WHERE {last} IS NOT NULL EXCEPT SELECT {key} FROM {parent}");
            assert_eq!(client.lines(&orphans), [""; 0], "{orphans}");
        }
    }
    imported.sort();
    exported.sort();
    assert!(primary_keys > 0 && !imported.is_empty() && imported == exported);
}

/// The driver makes its vectors from the parameter schema, and refuses a value of another type.
#[test]
fn parameters_are_announced_in_the_types_of_their_columns() {
    let scratch = Scratch::new();
    let (_server, mut client) = connect(&scratch);
    let sql = "SELECT time FROM samples WHERE profile = ? AND time > ? ORDER BY 1 LIMIT ?";
    let mut statement = block_on(client.0.prepare(sql.into(), None)).unwrap();
    let schema = Arc::new(statement.parameter_schema().unwrap().clone());
    for (after, expected) in [(0, ["1000", "2000"]), (3000, ["5000", "5200"])] {
        let number = |number: i64| Arc::new(Int64Array::from(vec![number])) as _;
        let values = vec![Arc::new(StringArray::from(vec!["timeline"])) as _, number(after), number(2)];
        statement.set_parameters(RecordBatch::try_new(schema.clone(), values).unwrap()).unwrap();
        assert_eq!(lines(&client.fetch(block_on(statement.execute()).unwrap()).unwrap()), expected);
    }
}

#[test]
fn named_parameters_arguments_and_timestamps_are_announced_as_the_driver_binds_them() {
    let scratch = Scratch::new();
    let (_server, mut client) = connect(&scratch);
    let mut prepare = |sql: &str| block_on(client.0.prepare(sql.into(), None)).expect(sql);
    for (sql, is_number) in [
        ("SELECT * FROM timeline(?)", &[true][..]),
        ("SELECT * FROM callers(?) LIMIT ?", &[false, true]),
        ("SELECT * FROM reports.hot_functions(top => $top)", &[true]),
        ("SELECT 1 FROM samples WHERE pid = $Pid AND comm = $comm AND $pid > 0", &[false, true]),
    ] {
        let announced = prepare(sql).parameter_schema().unwrap().clone();
        assert_eq!(Vec::from_iter(announced.fields().iter().map(|it| it.data_type().is_integer())), is_number, "{sql}");
    }
    let mut statement = prepare("SELECT count(*) FROM range(10) WHERE to_timestamp_nanos(value * 1000000000) < ?");
    let schema = Arc::new(statement.parameter_schema().unwrap().clone());
    assert_eq!(*schema.field(0).data_type(), DataType::Timestamp(TimeUnit::Millisecond, None));
    statement
        .set_parameters(
            RecordBatch::try_new(schema, vec![Arc::new(TimestampMillisecondArray::from(vec![2500]))]).unwrap(),
        )
        .unwrap();
    assert_eq!(lines(&client.fetch(block_on(statement.execute()).unwrap()).unwrap()), ["3"]);
}

/// The driver sends each option of its URL that it does not know as a header.
#[test]
fn addresses_come_as_decimals_on_request() {
    let scratch = Scratch::new();
    let (_server, mut client) = connect(&scratch);
    let sql = "SELECT 0xffffffff81000000 AS ip, [0xffffffff81000000] AS ips";
    assert_eq!(*execute_query(&mut client, sql)["ip"].data_type(), DataType::UInt64);
    client.0.set_header("unsigned", "decimal");
    let result = execute_query(&mut client, sql);
    assert_eq!(lines(&result), ["18446744071578845184 [18446744071578845184]"]);
    assert_eq!(*result["ips"].as_list::<i32>().values().data_type(), DataType::Decimal128(20, 0));
    let samples = CommandGetTables {
        table_name_filter_pattern: Some("samples".into()),
        // Grafana's plugin asks by this name.
        table_types: vec!["BASE TABLE".into()],
        include_schema: true,
        ..Default::default()
    };
    let listed = rows(&mut client, async |it| it.0.get_tables(samples).await)["table_schema"]
        .as_binary::<i32>()
        .value(0)
        .to_vec();
    let listed = Schema::try_from(IpcMessage(listed.into())).unwrap();
    assert_eq!(*listed.field_with_name("ip").unwrap().data_type(), DataType::Decimal128(20, 0));
}

#[test]
fn a_skewed_batch_comes_in_messages_of_the_usual_size() {
    let scratch = Scratch::new();
    let (_server, mut client) = connect(&scratch);
    let length = "CASE WHEN value < 20 THEN 500000 ELSE 1 END";
    for column in [format!("repeat('x', {length})"), format!("[repeat('x', {length})]")] {
        // This client keeps gRPC's limit of 4 MiB.
        assert_eq!(execute_query(&mut client, &format!("SELECT {column} FROM range(8000)")).num_rows(), 8000);
    }
}
