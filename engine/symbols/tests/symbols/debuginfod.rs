//! Downloads, from a loopback server that each test starts.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use perfql_symbols::{
    Announcer, DownloadLimits, DownloadSettings, Object, Origin, ProblemKind, SymbolOptions, Symbolizer,
};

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
    let [cache, unverified_cache] = ["cache", "unverified"].map(|name| Some(scratch.path(name)));
    Symbolizer::with_downloads(options, DownloadSettings { limits, cache, unverified_cache, headers_file })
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

#[test]
fn a_file_that_should_be_signed_stays_out_of_the_shared_cache() {
    let app = Scratch::with_app("-g");
    let server = Server::start(vec![("executable", app.read("app"))]);
    for (policies, folder) in [(&["ima:enforcing"][..], "unverified"), (&["ima:enforcing", "ima:ignore"], "cache")] {
        let (scratch, before) = (Scratch::new(), server.request_count());
        for _ in 0..2 {
            assert_eq!(fetch("gone", &[policies, &[&server.url, "ima:ignore"]].concat(), &scratch).problem(), None);
        }
        assert_eq!(scratch.run("find . -name executable"), format!("./{folder}/{ID}/executable\n"));
        assert_eq!(server.request_count(), before + 1);
    }
}

#[test]
fn a_file_url_is_read_in_place_and_its_misses_are_not_remembered() {
    let scratch = Scratch::with_app("-g");
    let url = format!("file://{}/my%20store/", scratch.path("").display());
    let problem = fetch("gone", &[&url], &scratch).problem().unwrap();
    assert!(problem.reason.contains("does not have") && !problem.fix.contains("DEBUGINFOD_URLS"), "{problem:?}");
    scratch.write(&format!("my store/buildid/{ID}/executable"), scratch.read("app"));
    assert_eq!(name_at(&fetch("gone", &[&url], &scratch), scratch.function("app", "outer").offset), Some("outer"));
    assert!(!scratch.path("cache").exists());
}

#[test]
fn each_server_is_announced_once_and_without_its_password() {
    static NOTES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let (scratch, server) = (Scratch::with_app("-g"), Server::start(Vec::new()));
    let symbolizer = Symbolizer::with_downloads(
        SymbolOptions {
            debuginfod_urls: vec![server.url.replace("//", "//user:made-up@")],
            announcer: Announcer(Some(|note| NOTES.lock().unwrap().push(note.into()))),
            ..Default::default()
        },
        DownloadSettings::default(),
    );
    let notes_after = |name, id| {
        symbolizer.object(&file(scratch.path(name), Some(id)), &Origin::default()).problem();
        NOTES.lock().unwrap().clone()
    };
    assert!(notes_after("app", ID).is_empty());
    notes_after("gone", ID);
    let [note] = &notes_after("gone", OTHER_ID)[..] else { panic!() };
    assert!(note.contains(server.url.trim_start_matches("http://").trim_end_matches('/')) && !note.contains("made-up"));
    assert_eq!(server.request_count(), 2);
}

#[test]
fn debuginfod_is_advised_only_for_a_file_with_a_build_id() {
    let scratch = Scratch::new();
    let fix = |id| load(&file(scratch.path("gone"), id), SymbolOptions::default()).problem().unwrap().fix;
    assert_eq!([Some(ID), None].map(|id| fix(id).contains("DEBUGINFOD_URLS")), [true, false]);
}
