//! Downloads, from a loopback server that each test starts.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use perfql_symbols::{DownloadLimits, DownloadSettings, Object, Origin, ProblemKind, SymbolOptions, Symbolizer};

use crate::support::*;

struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Serves artifacts of the build `ID`. It states no length, as a server that streams does not.
    fn start(files: Vec<(&'static str, Vec<u8>)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = stream.unwrap();
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let path = words(&head[0])[1];
                log.lock().unwrap().push(head.join("\n").to_lowercase());
                let (status, body) = match files.iter().find(|(name, _)| path == format!("/buildid/{ID}/{name}")) {
                    Some((_, body)) => ("200 OK", &body[..]),
                    None => ("404 Not Found", &[][..]),
                };
                // The client may hang up early.
                stream
                    .write_all(&[format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat())
                    .ok();
            }
        });
        Self { url, requests }
    }

    fn request_count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn asking(urls: &[&str], scratch: &Scratch, limits: DownloadLimits) -> Symbolizer {
    let options = SymbolOptions { debuginfod_urls: urls.iter().map(|&url| url.into()).collect(), ..Default::default() };
    let headers_file = Some(scratch.path("headers")).filter(|path| path.exists());
    Symbolizer::with_downloads(options, DownloadSettings { limits, cache: Some(scratch.path("cache")), headers_file })
}

fn fetch(name: &str, urls: &[&str], scratch: &Scratch) -> Arc<Object> {
    asking(urls, scratch, DownloadLimits::default()).object(&file(scratch.path(name), Some(ID)), &Origin::default())
}

#[test]
fn a_missing_binary_is_downloaded_once() {
    let scratch = Scratch::with_app("-g");
    let outer = scratch.function("app", "outer").offset;
    scratch.run("objcopy --only-keep-debug app debug; strip app");
    let empty = Server::start(Vec::new());
    let full = Server::start(vec![("executable", scratch.read("app")), ("debuginfo", scratch.read("debug"))]);
    for _ in 0..2 {
        let object = fetch("gone", &[&empty.url, &full.url], &scratch);
        assert_eq!(name_at(&object, outer), Some("outer"));
        assert_eq!(object.line_at(outer, None).unwrap().basename(), "calls.c");
        assert_eq!((empty.request_count(), full.request_count()), (2, 2));
    }
    assert_eq!(scratch.read(&format!("cache/{ID}/debuginfo")), scratch.read("debug"));
}

#[test]
fn nothing_is_asked_for_a_file_that_is_here() {
    let scratch = Scratch::with_app("-g");
    let server = Server::start(Vec::new());
    let object = fetch("app", &[&server.url], &scratch);
    assert_eq!((object.problem(), object.line_problem(), server.request_count()), (None, None, 0));
}

#[test]
fn wrong_and_oversized_downloads_are_refused_and_not_kept() {
    let scratch = Scratch::with_app(&format!("-Wl,--build-id=0x{OTHER_ID}"));
    let server = Server::start(vec![("executable", scratch.read("app"))]);
    for (max_bytes, cause) in [(1 << 30, OTHER_ID), (1000, "limit of 1000 bytes")] {
        let limits = DownloadLimits { max_bytes, ..DownloadLimits::default() };
        let symbolizer = asking(&[&server.url], &scratch, limits);
        let problem = symbolizer.object(&file(scratch.path("gone"), Some(ID)), &Origin::default()).problem().unwrap();
        assert!(problem.kind == ProblemKind::Missing && problem.reason.contains(cause), "{problem:?}");
        assert_eq!(scratch.run("find cache -type f"), "");
    }
}

#[test]
fn a_silent_server_is_left_alone_for_a_while_and_then_asked_again() {
    let scratch = Scratch::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let limits = DownloadLimits { response: Duration::from_millis(500), ..DownloadLimits::default() };
    let symbolizer = asking(&[&url], &scratch, limits);
    let ask = |id| symbolizer.object(&file(scratch.path("gone"), Some(id)), &Origin::default());
    let first = [ID, OTHER_ID].map(ask);
    assert!(first.iter().all(|object| object.problem().unwrap().reason.contains("timeout")));
    silent.set_nonblocking(true).unwrap();
    assert!(silent.incoming().map_while(Result::ok).count() <= 1);
    let is_asked_again = |_| {
        thread::sleep(Duration::from_millis(500));
        ask(ID).problem().is_some() && silent.accept().is_ok()
    };
    assert!((0..200).any(is_asked_again));
    assert_eq!(scratch.run("find cache -type f"), "");
}

#[test]
fn a_miss_is_remembered_for_as_long_as_the_cache_says() {
    let (scratch, server) = (Scratch::new(), Server::start(Vec::new()));
    let requests_after_one_more = || fetch("gone", &[&server.url], &scratch).problem().map(|_| server.request_count());
    assert_eq!([requests_after_one_more(), requests_after_one_more()], [Some(1), Some(1)]);
    assert_eq!(scratch.read(&format!("cache/{ID}/executable")), b"");
    scratch.write("cache/cache_miss_s", "0\n");
    assert_eq!(requests_after_one_more(), Some(2));
}

#[test]
fn headers_are_sent_to_a_url_without_a_scheme() {
    let scratch = Scratch::with_app("-g");
    let server = Server::start(vec![("executable", scratch.read("app"))]);
    scratch.write("headers", "\u{feff}Authorization: Bearer made-up\r\n\r\nX-Team:  search \r\n");
    assert_eq!(fetch("gone", &[server.url.trim_start_matches("http://")], &scratch).problem(), None);
    let head = server.requests.lock().unwrap()[0].clone() + "\n";
    assert!(head.contains("\nauthorization: bearer made-up\n") && head.contains("\nx-team: search\n"), "{head}");
}
