//! Statements, parameters, warnings, cancelling and draining.

use std::fs;
use std::sync::Arc;

use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::sql::{ActionCancelQueryRequest, CommandPreparedStatementQuery, ProstMessageExt};
use arrow_flight::{Action, CancelFlightInfoRequest, FlightData, FlightDescriptor, FlightInfo};
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::ipc::CompressionType;
use datafusion::arrow::ipc::writer::IpcWriteOptions;
use futures::{StreamExt, TryStreamExt, stream};
use perfql_tests::flight::{Client, lines};
use perfql_tests::{Daemon, Scratch, block_on, eventually};
use prost::Message;
use rustix::process::Signal;
use tonic::{Code, Status};

use super::{ENDLESS, PERFQL, profile_of, serve, text};

#[test]
fn a_statement_gives_its_rows() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &[]);
    let mut client = Client::connect(&server.url);
    let sql = "SELECT symbol, count(*), sum(period) FROM samples GROUP BY 1 ORDER BY 1;";
    assert_eq!(client.lines(sql), ["parse 4 4000", "render 5 5000"]);
    assert_eq!(client.lines("SELECT stack FROM samples WHERE time = 1000"), ["[parse, serve, main]"]);
    assert_eq!(client.lines("SELECT * FROM samples WHERE false"), [""; 0]);
    let mistake = client.refusal("SELECT symbl FROM samples");
    assert!(mistake.code() == Code::InvalidArgument && mistake.message().contains("symbol"), "{mistake}");
}

#[test]
fn reports_are_served() {
    let scratch = Scratch::new();
    scratch.write(
        "mine.sql",
        "--   $least = 1: The samples.\nSELECT symbol FROM samples GROUP BY 1 HAVING count(*) >= $least",
    );
    let server = serve(&scratch, &["timeline"], &["--library", text(&scratch)]);
    let mut client = Client::connect(&server.url);
    let by_report = "SELECT sample, symbol FROM report(fields => 'sample', sort => 'sym', comms => 'app')";
    assert_eq!(client.lines(by_report), ["4 parse", "2 render"]);
    assert_eq!(client.lines("SELECT symbol, samples FROM reports.hot_functions(top => 1)"), ["render 5"]);
    assert_eq!(client.lines("SELECT * FROM reports.mine(least => 5)"), ["render"]);
}

#[test]
fn an_embedder_can_serve_and_stop() {
    use perfql_flight::{ListenOptions, Listener, Server, ServerOptions};
    let scratch = Scratch::new();
    let session = perfql_tests::Db::open([perfql_tests::fixtures::write("timeline", &scratch)]).session;
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(async { Listener::bind("0", &ListenOptions::default()) }).unwrap();
    let reading = perfql_engine::SessionOptions { reads_files: true, ..Default::default() };
    let spare = runtime.block_on(async { Listener::bind("0", &ListenOptions::default()) }).unwrap();
    let refused = Server::flight_sql(spare, perfql_engine::Session::new(reading).unwrap(), &ServerOptions::default());
    assert!(refused.err().unwrap().to_string().contains("clients could read any file"));
    let (logged, log) = std::sync::mpsc::channel();
    let options =
        ServerOptions { log: Arc::new(move |line| logged.send(line.to_owned()).unwrap()), ..Default::default() };
    let server = Server::flight_sql(listener, session, &options).unwrap();
    let (url, (stop, stopped)) = (server.url().to_owned(), tokio::sync::oneshot::channel());
    let serving = runtime.spawn(server.run(async { stopped.await.unwrap() }));
    let mut client = Client::connect(&url);
    assert_eq!(client.lines("SELECT count(*) FROM samples"), ["9"]);
    client.refusal("SELECT * FROM absent");
    assert!(log.recv().unwrap().contains("there is no table absent"));
    drop(client);
    stop.send(()).unwrap();
    runtime.block_on(serving).unwrap().unwrap();
}

#[test]
fn parameters_are_values_in_the_order_of_their_numbers() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &[]);
    let mut client = Client::connect(&server.url);
    let mut run = |sql: &str, columns: Vec<(&str, ArrayRef)>| -> Result<_, Status> {
        let mut statement = block_on(client.0.prepare(sql.into(), None))?;
        statement.set_parameters(RecordBatch::try_from_iter(columns).unwrap())?;
        Ok(lines(&client.fetch(block_on(statement.execute())?)?))
    };
    let word = |word| Arc::new(StringArray::from(vec![word])) as ArrayRef;
    let numbers = |numbers: &[i64]| Arc::new(Int64Array::from(numbers.to_vec())) as ArrayRef;
    let count = "SELECT count(*) FROM samples WHERE symbol = ? AND time > ?";
    assert_eq!(run(count, vec![("a", word("parse")), ("b", numbers(&[1000]))]).unwrap(), ["3"]);
    assert_eq!(run(count, vec![("a", word("' OR ''='")), ("b", numbers(&[0]))]).unwrap(), ["0"]);
    let eleven = (1..=11).map(|number| ("", numbers(&[number]))).collect();
    assert_eq!(run("SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?", eleven).unwrap(), ["1 2 3 4 5 6 7 8 9 10 11"]);
    assert_eq!(run("SELECT $a - $b", vec![("b", numbers(&[1])), ("a", numbers(&[5]))]).unwrap(), ["4"]);
    assert_eq!(run("SELECT time FROM samples ORDER BY 1 LIMIT ?", vec![("", numbers(&[1]))]).unwrap(), ["1000"]);
    assert!(run(count, vec![("a", word("parse"))]).unwrap_err().message().contains("2 parameters, but 1"));
    assert!(run("SELECT ?", vec![("a", numbers(&[1, 2]))]).unwrap_err().message().contains("one row"));
}

#[test]
fn compressed_parameters_are_refused_unread() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &[]);
    let mut client = Client::connect(&server.url);
    let row = RecordBatch::try_from_iter([("a", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME)).unwrap();
    let descriptor = FlightDescriptor::new_cmd(CommandPreparedStatementQuery::default().as_any().encode_to_vec());
    let encoder = FlightDataEncoderBuilder::new().with_options(options).with_flight_descriptor(Some(descriptor));
    let messages: Vec<FlightData> = block_on(encoder.build(stream::iter([Ok(row)])).try_collect()).unwrap();
    let refusal = block_on(client.0.inner_mut().do_put(stream::iter(messages))).unwrap_err();
    assert!(refusal.message().contains("uncompressed"), "{refusal}");
    assert_eq!(client.lines("SELECT 1"), ["1"]);
}

#[test]
fn warnings_reach_their_client_and_the_log() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["calls"], &[]);
    let (mut client, mut other) = (Client::connect(&server.url), Client::connect(&server.url));
    let info = client.plan("SELECT sum(latency) FROM samples").unwrap();
    let messages: Vec<_> = block_on(client.open(&info).unwrap().into_inner().try_collect()).unwrap();
    assert!(String::from_utf8_lossy(&messages.last().unwrap().app_metadata()).contains(r#""kind":"no_switches""#));
    assert!(client.lines("show  warnings;")[0].starts_with("calls no_switches parallelism and latency are NULL"));
    assert_eq!(other.lines("SHOW WARNINGS"), [""; 0]);
    assert!(server.log().contains("--switch-events"), "{}", server.log());
    client.lines("SELECT 1");
    assert_eq!(client.lines("SHOW WARNINGS"), [""; 0]);
}

#[test]
fn a_served_folder_is_followed() {
    let scratch = Scratch::new();
    let server = Daemon::start(PERFQL, ["serve", &format!("f={}", text(&scratch))]);
    let mut client = Client::connect(&server.url);
    let mut counts = || client.lines("SELECT profile, count(*) FROM samples GROUP BY 1 ORDER BY 1");
    assert_eq!(counts(), [""; 0]);
    profile_of(1).write(scratch.join("a.data"));
    profile_of(2).write(scratch.join("b.data"));
    assert_eq!(counts(), ["f/a.data 1", "f/b.data 2"]);
    fs::remove_file(scratch.join("a.data")).unwrap();
    fs::rename(profile_of(3).write(scratch.join(".new")), scratch.join("b.data")).unwrap();
    assert_eq!(counts(), ["f/b.data 3"]);
}

#[test]
fn a_query_is_cancelled_in_either_way_also_before_it_is_fetched() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &[]);
    let mut client = Client::connect(&server.url);
    let ways: [fn(FlightInfo) -> Action; 2] = [
        |info| Action::new("CancelFlightInfo", CancelFlightInfoRequest::new(info).encode_to_vec()),
        |info| {
            let request = ActionCancelQueryRequest { info: info.encode_to_vec().into() };
            Action::new("CancelQuery", request.as_any().encode_to_vec())
        },
    ];
    for cancel in ways {
        let info = client.plan(&format!("SELECT count(*) FROM ({ENDLESS}) WHERE value % 7 = 1")).unwrap();
        let mut rows = client.open(&info).unwrap();
        block_on(client.0.do_action(cancel(info))).unwrap();
        assert_eq!(Status::from(block_on(rows.try_next()).unwrap_err()).code(), Code::Cancelled);

        let info = client.plan("SELECT 1").unwrap();
        block_on(client.0.do_action(cancel(info.clone()))).unwrap();
        assert_eq!(client.fetch(info).unwrap_err().code(), Code::Cancelled);
    }
}

#[test]
fn sigterm_lets_a_query_that_waits_for_its_reader_finish() {
    const ROWS: usize = 5_000_000;
    let scratch = Scratch::new();
    let mut server = serve(&scratch, &["timeline"], &["--max-queries", "1"]);
    let mut client = Client::connect(&server.url);
    let info = client.plan(&format!("SELECT * FROM generate_series(1, {ROWS})")).unwrap();
    let mut rows = client.open(&info).unwrap();
    let first = block_on(rows.try_next()).unwrap().unwrap().num_rows();
    // The rows are more than the buffers hold, so the query still has the only slot.
    assert_eq!(Client::connect(&server.url).refusal("SELECT 1").code(), Code::ResourceExhausted);
    server.signal(Signal::TERM);
    eventually("the drain", || server.log().contains("stopping").then_some(()));
    assert_eq!(block_on(rows.fold(first, async |sum, batch| sum + batch.unwrap().num_rows())), ROWS);
    assert!(server.wait().success() && !server.log().contains("still open"), "{}", server.log());
}
