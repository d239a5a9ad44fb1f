//! A store on the loopback that misbehaves as a test tells it, and the identity with which perfql calls it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use perfql_tests::flight::Client;
use perfql_tests::{Daemon, Layout, Run, Scratch, eventually};

use super::{PERFQL, profile_of, text};

const TOTAL: &str = "SELECT count(*) FROM samples";
const KEYS: &str = "AWS_ACCESS_KEY_ID=from-variable AWS_SECRET_ACCESS_KEY=made-up";

/// A request, and what a sound store would answer.
struct Call {
    /// The request line and the headers, in lower case.
    head: String,
    reply: Vec<u8>,
    socket: TcpStream,
}

impl Call {
    fn is_for(&self, key: &str) -> bool {
        self.head.starts_with(&format!("get /b/{key} "))
    }

    fn answer(mut self) -> io::Result<()> {
        self.socket.write_all(&self.reply)
    }

    fn refuse(mut self, status: u16) -> io::Result<()> {
        write!(self.socket, "HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    }

    /// Until the caller hangs up.
    fn stay_silent(mut self) -> io::Result<()> {
        io::copy(&mut self.socket, &mut io::sink()).map(drop)
    }
}

/// It has the bucket `b`. It also stands for the service of instance metadata.
struct Store {
    url: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Store {
    fn start(objects: Vec<(&str, Vec<u8>)>, handle: impl Fn(Call) -> io::Result<()> + Send + Sync + 'static) -> Store {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let store = Store { url: format!("http://{}", listener.local_addr().unwrap()), heads: Arc::default() };
        let objects = Vec::from_iter(objects.into_iter().map(|(key, bytes)| (key.to_owned(), bytes)));
        let shared = Arc::new((objects, handle, store.heads.clone()));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let (objects, handle, heads) = &*shared;
                    let lines = BufReader::new(&socket).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
                    let head = Vec::from_iter(lines).join("\n").to_lowercase();
                    heads.lock().unwrap().push(head.clone());
                    handle(Call { reply: sound_reply(&head, objects), head, socket })
                });
            }
        });
        store
    }

    /// The arguments of `env`.
    fn command(&self, variables: &str, words: &str) -> Vec<String> {
        let url = &self.url;
        let line = format!("-i AWS_ENDPOINT_URL={url} AWS_METADATA_ENDPOINT={url} {variables}");
        line.split_whitespace().chain([PERFQL]).chain(words.split(' ')).map(String::from).collect()
    }

    fn perfql(&self, variables: &str, words: &str) -> Run {
        Run::new("env").args(self.command(variables, words))
    }

    #[track_caller]
    fn failure(&self, variables: &str, words: &str) -> String {
        let output = self.perfql(variables, words).args(["-c", TOTAL]).exits_with(1);
        assert_eq!(output.stdout, "");
        output.stderr
    }

    fn take_heads(&self) -> Vec<String> {
        std::mem::take(&mut self.heads.lock().unwrap())
    }
}

fn sound_reply(head: &str, objects: &[(String, Vec<u8>)]) -> Vec<u8> {
    let reply = |status: &str, body: &[u8]| {
        let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nETag: \"v1\"\r\nContent-Length: {}", body.len());
        [head.as_bytes(), b"\r\n\r\n", body].concat()
    };
    let target = head.split(' ').nth(1).unwrap_or_default().replace("%2f", "/");
    if let Some((_, prefix)) = target.split_once("prefix=") {
        let listed = objects.iter().filter(|(key, _)| key.starts_with(prefix)).map(|(key, bytes)| {
            format!("<Contents><Key>{key}</Key><Size>{}</Size><ETag>&quot;v1&quot;</ETag></Contents>", bytes.len())
        });
        return reply(
            "200 OK",
            format!("<ListBucketResult>{}</ListBucketResult>", String::from_iter(listed)).as_bytes(),
        );
    }
    let Some((_, bytes)) = objects.iter().find(|(key, _)| target == format!("/b/{key}")) else {
        return reply("404 Not Found", b"");
    };
    match head.split_once("range: bytes=").and_then(|(_, range)| range.split_once('-')?.0.parse::<usize>().ok()) {
        Some(start) => {
            let range = format!("bytes {start}-{}/{}", bytes.len() - 1, bytes.len());
            reply(&format!("206 Partial\r\nContent-Range: {range}"), &bytes[start..])
        }
        None => reply("200 OK", bytes),
    }
}

fn samples(count: u64) -> Vec<u8> {
    profile_of(count).to_bytes(Layout::FILE)
}

fn two_runs() -> Vec<(&'static str, Vec<u8>)> {
    vec![("runs/a.data", samples(1)), ("runs/b.data", samples(100))]
}

#[test]
fn an_object_that_is_refused_or_replaced_fails_the_query() {
    type Fault = fn(Call) -> io::Result<()>;
    let replaced: Fault = |mut call| {
        let at = call.reply.windows(2).position(|bytes| bytes == b"v1").unwrap();
        call.reply[at + 1] = b'2';
        call.answer()
    };
    let faults: [(Fault, &str); 5] = [
        (|call| call.refuse(403), "HTTP 403"),
        (|call| call.refuse(404), "HTTP 404"),
        (|call| call.refuse(503), "HTTP 503"),
        (Call::stay_silent, "was silent"),
        (replaced, "was replaced"),
    ];
    let variables = format!("{KEYS} PERFQL_S3_TIMEOUT=1");
    for (fault, words) in faults {
        let store =
            Store::start(two_runs(), move |call| if call.is_for("runs/b.data") { fault(call) } else { call.answer() });
        let message = store.failure(&variables, "s3://b/runs");
        assert!(message.contains("s3://b/runs/b.data") && message.contains(words), "{message}");
        let rows = store.perfql(&variables, "s3://b/runs --skip-unreadable").query(TOTAL);
        assert!(rows.lines() == ["1"] && rows.warns_of("totals are partial"), "{rows:?}");
    }
}

#[test]
fn a_command_that_scans_a_fleet_several_times_fetches_each_object_once() {
    let keys = Vec::from_iter((0..1100).map(|number| format!("runs/{number}.data")));
    let store = Store::start(keys.iter().map(|key| (key.as_str(), samples(1))).collect(), Call::answer);
    store.perfql(KEYS, "flamegraph s3://b/runs/ --format folded").succeeds();
    assert_eq!(store.take_heads().iter().filter(|head| head.starts_with("get /b/runs/")).count(), keys.len());
}

#[test]
fn a_download_goes_on_for_as_long_as_it_advances() {
    for ignores_ranges in [false, true] {
        let (whole, sent) =
            (sound_reply("get /b/runs/b.data ", &[("runs/b.data".into(), samples(100))]), Mutex::new(0));
        let store = Store::start(two_runs(), move |mut call| {
            if !call.is_for("runs/b.data") {
                return call.answer();
            }
            // Twenty cuts take three times as long as a stall may, and one of them is a stall.
            thread::sleep(Duration::from_millis(150));
            let turn = {
                let mut sent = sent.lock().unwrap();
                *sent += 1;
                *sent
            };
            let (reply, parts) = if ignores_ranges { (&whole, turn) } else { (&call.reply, 1) };
            call.socket.write_all(&reply[..reply.len().min(120 + parts * whole.len() / 20)])?;
            if turn == 3 { call.stay_silent() } else { Ok(()) }
        });
        let rows = store.perfql(&format!("{KEYS} PERFQL_S3_TIMEOUT=1"), "s3://b/runs").query(TOTAL);
        assert_eq!((rows.lines(), rows.warnings), (vec!["101".into()], vec![]));
        assert!(store.take_heads().len() > 15);
    }
}

#[test]
fn odd_keys_hidden_folders_and_twins_leave_a_total_whole() {
    let scratch = Scratch::new();
    scratch.write("a.data", samples(1));
    crate::perfql().dir(&scratch).words("pack a.data").succeeds();
    let packed = fs::read(scratch.join("a.packed.data")).unwrap();
    let objects = vec![
        ("runs/", vec![]),
        ("runs/a.data", samples(1)),
        ("runs/a.packed.data", packed.clone()),
        ("runs/web//b.data", samples(10)),
        ("runs/.trash/c.data", samples(100)),
        ("again/a.data", samples(2)),
        ("again/a.packed.data", packed),
        ("dots/../runs/a.data", samples(1)),
        ("/runs/outside.data", samples(1)),
    ];
    let store = Store::start(objects, Call::answer);
    for (source, total) in [("s3://b/runs", "11"), ("s3://b/runs/**/*.data", "11"), ("s3://b/again", "3")] {
        let rows = store.perfql(KEYS, source).query(TOTAL);
        assert_eq!((rows.lines(), rows.warnings), (vec![total.into()], vec![]), "{source}");
    }
    assert!(store.failure(KEYS, "s3://b/dots").contains("rename it"));
    let worker = Daemon::start("env", store.command(KEYS, "worker --root s3://b/runs"));
    assert!(store.failure(KEYS, &format!("s3://b//runs/ --workers {}", worker.url)).contains("outside the worker's"));
}

#[test]
fn a_silent_store_holds_up_only_the_queries_that_need_it() {
    let (scratch, is_silent, is_down) =
        (Scratch::new(), Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let (silent, down) = (is_silent.clone(), is_down.clone());
    let store = Store::start(two_runs(), move |call| {
        while silent.load(SeqCst) {
            thread::sleep(Duration::from_millis(5));
        }
        if down.load(SeqCst) { call.refuse(403) } else { call.answer() }
    });
    let local = profile_of(7).write(scratch.join("local.data"));
    let words = format!("serve s3://b/runs here={}", text(&local));
    let server = Daemon::start("env", store.command(&format!("{KEYS} PERFQL_S3_TIMEOUT=600"), &words));
    let mut client = Client::connect(&server.url);
    assert_eq!(client.lines(TOTAL), ["108"]);
    store.take_heads();
    is_silent.store(true, SeqCst);
    thread::scope(|scope| {
        let waiting = Vec::from_iter((0..8).map(|_| scope.spawn(|| Client::connect(&server.url).refusal(TOTAL))));
        eventually("their listings", || (store.heads.lock().unwrap().len() == 8).then_some(()));
        let filters = ["profile = 'here'", "profile LIKE 'h%'", "profile NOT LIKE 's3:%'"];
        let counts = filters.map(|filter| client.try_lines(&format!("{TOTAL} WHERE {filter}")).ok());
        let one = client.try_lines("SELECT 1").ok();
        is_down.store(true, SeqCst);
        is_silent.store(false, SeqCst);
        assert_eq!((counts, one), ([(); 3].map(|()| Some(vec!["7".into()])), Some(vec!["1".into()])));
        waiting.into_iter().for_each(|query| assert!(query.join().unwrap().message().contains("HTTP 403")));
    });
    for sql in [
        "SELECT (SELECT count(*) FROM by_dso)",
        "SELECT path FROM profiles WHERE profile IN ('here', 's3://b/runs/new.data')",
    ] {
        let refusal = client.refusal(sql);
        assert!(refusal.message().contains("HTTP 403"), "{sql}: {refusal}");
    }
}

#[test]
fn a_named_profile_is_used_or_refused_and_no_other_identity_is_tried() {
    let (home, store) = (Scratch::new(), Store::start(two_runs(), Call::answer));
    home.write(".aws/credentials", "[default]\naws_access_key_id=other\n[work]\naws_access_key_id = from-file\naws_secret_access_key = made-up\n[admin]\naws_access_key_id = base\naws_secret_access_key = made-up\n");
    home.write(".aws/config", "[profile work]\nregion = eu-north-1\n[profile admin]\nrole_arn = made-up\n");
    let at_home = |variables: &str| format!("HOME={} {variables}", text(&home));
    assert_eq!(store.perfql(&at_home("AWS_PROFILE=work"), "s3://b/runs").query(TOTAL).lines(), ["101"]);
    assert!(
        store.take_heads().iter().all(|head| head.contains("credential=from-file/") && head.contains("/eu-north-1/"))
    );

    let disabled = "AWS_EC2_METADATA_DISABLED=true";
    for (variables, words) in [
        ("AWS_PROFILE=absent".into(), "has no keys"),
        ("AWS_PROFILE=admin".into(), "uses role_arn"),
        (format!("AWS_PROFILE=work {KEYS}"), "two identities"),
        ("AWS_SESSION_TOKEN=made-up".into(), "incomplete"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE=token".into(), "AWS_ROLE_ARN is not"),
        (format!("AWS_CONTAINER_CREDENTIALS_FULL_URI={}", store.url), "TOKEN_FILE is not"),
        (format!("{disabled} AWS_SKIP_SIGNATURE=false"), "no credentials"),
        (format!("{disabled} AWS_ACCESS_KEY_ID="), "no credentials"),
    ] {
        let message = store.failure(&at_home(&variables), "s3://b/runs");
        assert!(message.contains(words) && store.take_heads().is_empty(), "{variables}: {message}");
    }
    let public = store.perfql(&format!("{disabled} AWS_SKIP_SIGNATURE=true"), "s3://b/runs").query(TOTAL);
    assert!(public.lines() == ["101"] && !store.take_heads().concat().contains("authorization"));
}
