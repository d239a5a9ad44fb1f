//! Whom the page's server answers, and what it refuses.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use perfql_tests::{Daemon, Scratch, eventually};
use rustix::process::Uid;
use serde_json::{Value, json};

use super::{pipeline, ui};
use crate::perfql;

const ENDLESS: &str = "SELECT count(*) FROM range(1000000000000000) WHERE value % 7 = 9";

struct Site<'a> {
    address: &'a str,
    token: &'a str,
}

impl Site<'_> {
    fn of(server: &Daemon) -> Site<'_> {
        let (address, token) = server.url.trim_start_matches("http://").split_once("/?token=").unwrap();
        Site { address, token }
    }

    fn send(&self, line: &str, headers: &str, body: &str) -> TcpStream {
        let (mut stream, length) = (TcpStream::connect(self.address).unwrap(), body.len());
        write!(stream, "{line} HTTP/1.1\r\n{headers}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}")
            .unwrap();
        stream
    }

    fn start(&self, path: &str, body: Value) -> TcpStream {
        let headers = format!("Host: {}\r\nAuthorization: Bearer {}", self.address, self.token);
        self.send(&format!("POST {path}"), &headers, &body.to_string())
    }

    fn query(&self, sql: &str) -> (u16, String) {
        response(self.start("/query", json!({"sql": sql})))
    }
}

/// The status, and the headers with the body.
fn response(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    (text[9..12].parse().unwrap(), text)
}

#[test]
fn the_token_the_host_and_the_origin_must_all_be_right() {
    let server = ui(&pipeline());
    let site @ Site { address, token } = Site::of(&server);
    assert!(address.starts_with("127.0.0.1:") && token.len() == 32 && !ui(&pipeline()).url.contains(token));
    let get = |path: &str, host: &str| response(site.send(&format!("GET {path}"), &format!("Host: {host}"), ""));
    let page = format!("/?token={token}");
    let (status, text) = get(&page, "localhost:9999");
    assert!(status == 200 && text.contains("default-src 'none'") && text.contains("frame-ancestors 'none'"), "{text}");
    for (path, host) in
        [("/", address), ("/?token=0", address), (&page, "rebound.example"), (&page, "localhost.example")]
    {
        assert_eq!(get(path, host).0, 403, "{path} {host}");
    }
    let post = |path: &str, headers: &str| {
        response(site.send(&format!("POST {path}"), &format!("Host: {address}{headers}"), r#"{"sql": "SELECT 1"}"#)).0
    };
    let from = |origin: &str| post("/query", &format!("\r\nAuthorization: Bearer {token}\r\nOrigin: {origin}"));
    assert_eq!([from(&format!("http://{address}")), from("http://127.0.0.1:1"), from("null")], [200, 403, 403]);
    assert_eq!([post("/query", ""), post(&format!("/query?token={token}"), "")], [403; 2]);
    let stderr = perfql().words("ui --listen 0.0.0.0:0").args(pipeline()).exits_with(2).stderr;
    assert!(stderr.contains("it needs a token"), "{stderr}");
    assert!(perfql().words("ui --old v=1 --new v=2").args(pipeline()).exits_with(1).stderr.contains("is among v=1"));
}

#[test]
#[ignore = "needs root"]
fn another_user_needs_a_token_file() {
    let scratch = Scratch::new();
    let shared =
        [&pipeline()[..], &["--token-file".into(), scratch.write("token", "a-token-that-is-long-enough")]].concat();
    for (server, status) in [(ui(&pipeline()), 403), (ui(&shared), 200)] {
        let ask = || {
            rustix::thread::set_thread_uid(Uid::from_raw(60_002)).unwrap();
            Site::of(&server).query("SELECT 1").0
        };
        assert_eq!(thread::scope(|scope| scope.spawn(ask).join().unwrap()), status);
    }
}

#[test]
fn sql_only_reads_and_names_no_file() {
    let (scratch, server) = (Scratch::new(), ui(&pipeline()));
    let (secret, copy) = (scratch.write("secret.csv", "word\nhunter2\n"), scratch.join("copy.csv"));
    for sql in [
        format!("SELECT * FROM '{}'", secret.display()),
        format!("COPY (SELECT 1) TO '{}'", copy.display()),
        "CREATE VIEW samples AS SELECT 1".into(),
        "SELECT 1 INTO kept".into(),
        "SET datafusion.execution.batch_size = 1".into(),
        "SELECT * FROM host.pmus".into(),
    ] {
        for path in ["/query", "/download"] {
            let (status, text) = response(Site::of(&server).start(path, json!({"sql": sql, "format": "csv"})));
            assert!(status >= 400 && !text.contains("hunter2"), "{sql}: {text}");
        }
    }
    assert!(!copy.exists());
    let question = json!({"question": "tree", "thread": "comm:x']) UNION SELECT 1 --", "zoom": ["'"]});
    let (status, text) = response(Site::of(&server).start("/ask", question));
    assert!(status == 200 && text.contains(r#""depth":[]"#), "{text}");
}

#[test]
fn a_query_ends_with_its_request_or_its_time() {
    let server = ui(&[&pipeline()[..], &["--max-queries=1".into()]].concat());
    let site = Site::of(&server);
    let endless = eventually("the limit", || {
        let endless = site.start("/query", json!({"sql": ENDLESS}));
        thread::sleep(std::time::Duration::from_millis(100));
        site.query("SELECT 1").1.contains("--max-queries").then_some(endless)
    });
    drop(endless);
    eventually("the free slot", || (site.query("SELECT 1").0 == 200).then_some(()));
    let hasty = ui(&[&pipeline()[..], &["--query-timeout=1".into()]].concat());
    assert!(Site::of(&hasty).query(ENDLESS).1.contains("--query-timeout"));
}

#[test]
fn over_ssh_it_says_how_to_forward_the_port() {
    let [profile, ..] = pipeline();
    let line = "export SSH_CONNECTION='192.0.2.1 50000 192.0.2.2 22' USER=me; exec \"$0\" ui \"$@\"";
    let server = Daemon::start("sh", ["-c", line, env!("CARGO_BIN_EXE_perfql-under-test"), profile.to_str().unwrap()]);
    let address = Site::of(&server).address;
    let advice = format!("ssh -N -L {}:{address} me@192.0.2.2", address.split_once(':').unwrap().1);
    eventually("the advice", || server.log().contains(&advice).then_some(()));
}
