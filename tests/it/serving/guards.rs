//! What a server refuses. After each refusal it must still serve.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use arrow_flight::{Action, Empty, Ticket};
use futures::TryStreamExt;
use perfql_tests::flight::{Client, lines};
use perfql_tests::{Scratch, block_on, eventually, fixtures};
use tonic::{Code, Status};

use super::{ENDLESS, TOKEN, serve, text, token_file};
use crate::perfql;

#[track_caller]
fn refused(client: &mut Client, sql: &str, code: Code, words: &str) {
    let refusal = client.refusal(sql);
    assert!(refusal.code() == code && refusal.message().contains(words), "{}\n{refusal}", &sql[..sql.len().min(99)]);
    let count = eventually("a free slot", || client.try_lines("SELECT count(*) FROM samples").ok());
    assert_eq!(count, ["9"]);
}

#[test]
fn an_open_address_needs_a_token_and_tls() {
    let scratch = Scratch::new();
    for command in [&["serve", text(&scratch)][..], &["worker", "--root", text(&scratch)]] {
        let open = || perfql().args(command).words("--listen 0.0.0.0:0");
        assert!(open().arg("--no-tls").exits_with(2).stderr.contains("--token-file"));
        assert!(open().arg("--token-file").arg(token_file(&scratch)).exits_with(2).stderr.contains("--tls-cert"));
    }
    for (content, words) in [(" \n", "holds no token"), ("two\nlines", "one word")] {
        let serve = perfql().args(["serve", text(&scratch), "--token-file"]).arg(scratch.write("bad", content));
        assert!(serve.exits_with(2).stderr.contains(words));
    }
    let not_pem = scratch.write("cert", "hello");
    let serve = perfql().args(["serve", text(&scratch), "--tls-cert", text(&not_pem), "--tls-key", text(&not_pem)]);
    assert!(serve.exits_with(1).stderr.contains("in PEM"));
}

#[test]
fn the_token_is_checked_on_every_call() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &["--token-file", text(&token_file(&scratch))]);
    let mut client = Client::connect(&server.url);
    block_on(client.0.handshake("anyone", TOKEN)).unwrap();
    let info = client.plan("SELECT count(*) FROM samples").unwrap();
    for wrong in [None, Some("wrong"), Some(&TOKEN[..4])] {
        let mut stranger = Client::connect(&server.url);
        let login = block_on(stranger.0.handshake(TOKEN, wrong.unwrap_or_default())).unwrap_err();
        assert!(login.to_string().contains("token"), "{login}");
        wrong.into_iter().for_each(|token| stranger.0.set_token(token.into()));
        let refusals = [
            stranger.refusal("SELECT 1"),
            stranger.fetch(info.clone()).unwrap_err(),
            block_on(stranger.0.get_catalogs()).unwrap_err().into(),
            block_on(stranger.0.prepare("SELECT 1".into(), None)).unwrap_err().into(),
            block_on(stranger.0.execute_update("SELECT 1".into(), None)).unwrap_err().into(),
            block_on(stranger.0.inner_mut().list_actions(Empty {})).unwrap_err(),
        ];
        assert_eq!(refusals.map(|refusal| refusal.code()), [Code::Unauthenticated; 6]);
    }
    let mut bearer = Client::connect(&server.url);
    bearer.0.set_token(TOKEN.into());
    assert_eq!(bearer.lines("SELECT count(*) FROM samples"), ["9"]);
    assert!(!server.log().contains(TOKEN));
}

#[test]
fn clients_write_nothing_and_read_only_what_is_served() {
    let scratch = Scratch::new();
    let (out, csv) = (scratch.join("out.csv"), scratch.write("secret.csv", "a\n1\n"));
    let (out, csv, other) = (text(&out), text(&csv), fixtures::write("calls", &scratch));
    let server = serve(&scratch, &["timeline"], &[]);
    let mut client = Client::connect(&server.url);
    for sql in [
        &format!("COPY (SELECT 1) TO '{out}'"),
        &format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{out}'"),
        &format!("CREATE EXTERNAL TABLE secret STORED AS CSV LOCATION '{csv}'"),
        "CREATE OR REPLACE VIEW samples AS SELECT 1",
        "CREATE FUNCTION f() RETURNS TABLE AS (SELECT 1)",
        "SELECT 1 AS a INTO copied",
        "EXPLAIN ANALYZE SELECT 1 AS a INTO copied",
        "DROP TABLE samples",
        "INSERT INTO samples SELECT * FROM samples",
        "SET datafusion.execution.batch_size = 1",
        "PREPARE p AS SELECT 1",
    ] {
        refused(&mut client, sql, Code::PermissionDenied, "read-only");
        let update = Status::from(block_on(client.0.execute_update(sql.into(), None)).unwrap_err());
        assert_eq!(update.code(), Code::PermissionDenied);
    }
    assert!(!scratch.join("out.csv").exists());
    refused(&mut client, "SELECT 1; DROP TABLE samples", Code::InvalidArgument, "one statement");
    for table in [&format!("'{csv}'"), &format!("'{}'", text(&other)), "copied", "f()", "host.pmus"] {
        refused(&mut client, &format!("SELECT * FROM {table}"), Code::InvalidArgument, "");
    }
    assert_eq!(client.lines(&format!("SELECT count(*) FROM samples WHERE profile = '{}'", text(&other))), ["0"]);
    assert_eq!(
        Status::from(block_on(client.0.do_get(Ticket::new(csv.to_owned()))).unwrap_err()).code(),
        Code::InvalidArgument
    );
    assert!(block_on(client.0.do_action(Action::new("BeginTransaction", ""))).is_err());
}

#[test]
fn the_servers_own_machine_is_shown_only_on_request() {
    let scratch = Scratch::new();
    for (flags, schemas) in [
        (&[][..], &["datafusion public", "datafusion reports"][..]),
        (&["--host-tables"], &["datafusion host", "datafusion public", "datafusion reports"]),
    ] {
        let server = serve(&scratch, &["timeline"], flags);
        let mut client = Client::connect(&server.url);
        let info = block_on(client.0.get_db_schemas(Default::default())).unwrap();
        assert_eq!(lines(&client.fetch(info).unwrap()), schemas);
        assert_eq!(client.try_lines("SELECT * FROM host.pmus LIMIT 0").is_ok(), !flags.is_empty());
    }
}

#[test]
fn size_nesting_and_memory_have_limits() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &["--memory-limit", "16M"]);
    let client = &mut Client::connect(&server.url);
    let padded = |bytes| format!("SELECT 1 -- {}", "x".repeat(bytes));
    assert_eq!(client.lines(&padded(1_000_000)), ["1"]);
    refused(client, &padded(2 << 20), Code::InvalidArgument, "the limit is 1048576");
    refused(client, &format!("SELECT {}1{}", "(".repeat(9999), ")".repeat(9999)), Code::InvalidArgument, "nested");
    let doubling: String = (1..60).map(|n| format!(", t{n} AS (FROM t{0} UNION ALL FROM t{0})", n - 1)).collect();
    refused(client, &format!("WITH t0 AS (SELECT 1){doubling} FROM t59"), Code::InvalidArgument, "500 tables");
    let hoard = "SELECT array_agg(value) FROM generate_series(1, 100000000)";
    for sql in [
        hoard,
        "SELECT repeat('xyz', 600000000)",
        "SELECT range(100000000000)",
        "SELECT range(TIMESTAMP '2020-01-01', TIMESTAMP '2020-01-02', INTERVAL '1 millisecond')",
        "SELECT array_resize(['a'], 1000000, repeat('x', 1000))",
        "SELECT lpad('x', 2000000000)",
        "SELECT repeat(repeat('x', 100000 / (1 + value * 100000)), 100000 / (1 + value * 100000)) FROM range(8000)",
        "SELECT array_repeat(range(10000 / (1 + value * 10000)), 100000 / (1 + value * 100000)) FROM range(8000)",
    ] {
        refused(client, sql, Code::ResourceExhausted, "memory");
    }
    for step in ["1 month -30 days", "1 day -24 hours"] {
        let sql = format!("SELECT range(TIMESTAMP '2020-01-01', TIMESTAMP '2020-01-02', INTERVAL '{step}')");
        assert!(client.refusal(&sql).message().contains("differ in sign"), "{step}");
    }
    assert_eq!(client.lines("SELECT sum(cardinality(array_repeat([value, 1], 2))) FROM range(10000)"), ["40000"]);
    assert_eq!(client.lines("SELECT repeat('ab', 2), range(1, 7, 2), lpad('x', 3, '-')"), ["abab [1, 3, 5] --x"]);
    // The server stops reading this one, which a client may see as a reset stream.
    Client::connect(&server.url).refusal(&padded(8 << 20));
    assert_eq!(client.lines("SELECT 2"), ["2"]);
}

#[test]
fn a_query_that_is_slow_or_left_unread_runs_out_of_time() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &["--query-timeout", "1"]);
    let mut client = Client::connect(&server.url);
    let info = eventually("a plan in time", || client.plan(ENDLESS).ok());
    let timeouts = || server.log().matches("--query-timeout").count();
    let before = timeouts();
    let _unread = Client::connect(&server.url).open(&info).unwrap();
    eventually("the timeout", || (timeouts() > before).then_some(()));
    let slow = format!("SELECT count(*) FROM ({ENDLESS}) WHERE value % 7 = 1");
    refused(&mut client, &slow, Code::DeadlineExceeded, "--query-timeout");
}

#[test]
fn prepared_statements_are_limited_for_each_connection() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &["--max-prepared", "2"]);
    let prepare = |client: &mut Client| block_on(client.0.prepare("SELECT 1".into(), None)).map_err(Status::from);
    let mut client = Client::connect(&server.url);
    let (first, _second) = (prepare(&mut client).unwrap(), prepare(&mut client).unwrap());
    assert!(prepare(&mut client).unwrap_err().message().contains("--max-prepared"));
    prepare(&mut Client::connect(&server.url)).unwrap();
    let mut closed = first.clone();
    block_on(first.close()).unwrap();
    assert_eq!(Status::from(block_on(closed.execute()).unwrap_err()).code(), Code::NotFound);
    prepare(&mut client).unwrap();
}

const VANISHING_URL: &str = "PERFQL_TEST_VANISHING_CLIENT";

/// The client is this same test in a process of its own, so that it can be killed.
#[test]
fn a_client_that_vanishes_frees_its_slot() {
    if let Ok(url) = std::env::var(VANISHING_URL) {
        let mut client = Client::connect(&url);
        let info = client.plan(ENDLESS).unwrap();
        let mut rows = client.open(&info).unwrap();
        block_on(rows.try_next()).unwrap();
        eprintln!("reading");
        // Until it is killed, or its parent is gone.
        return drop(std::io::stdin().read_line(&mut String::new()));
    }
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &["--max-queries", "1"]);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["a_client_that_vanishes_frees_its_slot", "--nocapture"]).env(VANISHING_URL, &server.url);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(child.stderr.take().unwrap()).lines().next();
    let mut client = Client::connect(&server.url);
    let while_it_reads = client.try_lines("SELECT 1");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(said.unwrap().unwrap(), "reading");
    assert!(while_it_reads.unwrap_err().message().contains("--max-queries"));
    assert_eq!(eventually("a free slot", || client.try_lines("SELECT count(*) FROM samples").ok()), ["9"]);
}
