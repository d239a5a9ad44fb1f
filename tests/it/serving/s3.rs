//! Profiles in S3: a MinIO server on the loopback, with made-up keys.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{fs, thread};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use perfql_tests::flight::Client;
use perfql_tests::{Daemon, Layout, Run, Scratch, block_on, eventually};

use super::{PERFQL, profile_of, text};

const USER: &str = "made-up-user";
const SECRET: &str = "made-up-secret";
const TOTAL: &str = "SELECT count(DISTINCT profile), sum(period) FROM samples";

/// It has the bucket `fleet`.
struct Store {
    address: String,
    client: AmazonS3,
    server: Child,
    _data: Scratch,
}

impl Store {
    fn start() -> Store {
        let (data, address) =
            (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string());
        fs::create_dir(data.join("fleet")).unwrap();
        let mut command = Command::new("minio");
        command
            .args(["server", "--quiet", "--address", &address, text(&data)])
            .env("HOME", &*data)
            .stdout(Stdio::null());
        command.envs([
            ("MINIO_ROOT_USER", USER),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        let client = AmazonS3Builder::new().with_endpoint(format!("http://{address}")).with_allow_http(true);
        let client =
            client.with_bucket_name("fleet").with_access_key_id(USER).with_secret_access_key(SECRET).build().unwrap();
        let store = Store { server: command.spawn().unwrap(), address, client, _data: data };
        eventually("the store", || block_on(store.client.put(&".ready".into(), "".into())).ok());
        store
    }

    fn put(&self, profiles: impl IntoIterator<Item = (String, u64)>) {
        let put = async |(key, samples): (String, u64)| {
            self.client.put(&key.into(), profile_of(samples).to_bytes(Layout::FILE).into()).await.map(drop)
        };
        block_on(stream::iter(profiles).map(put).buffer_unordered(8).try_collect::<()>()).unwrap();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// The arguments of `env` that run perfql against the store at `address`.
fn with_store(address: &str, words: &str) -> Vec<String> {
    let keys = format!("AWS_ACCESS_KEY_ID={USER} AWS_SECRET_ACCESS_KEY={SECRET} AWS_EC2_METADATA_DISABLED=true");
    let variables = format!("-i {keys} AWS_ENDPOINT_URL=http://{address}");
    variables.split(' ').chain([PERFQL]).chain(words.split(' ')).map(String::from).collect()
}

fn perfql_at(address: &str, words: &str) -> Run {
    Run::new("env").args(with_store(address, words))
}

fn hosts() -> impl Iterator<Item = (String, u64)> {
    let keys = [
        "runs/host=a/1.data",
        "runs/host=b/deep/ä b.data",
        "runs/host=b/.hidden",
        "runs/host=b/perf.data.old",
        "runs-old/1.data",
    ];
    keys.into_iter().map(String::from).zip([1, 10, 100, 1000, 10_000])
}

#[test]
#[ignore = "needs MinIO"]
fn a_prefix_a_glob_or_an_object_is_a_source() {
    let store = Store::start();
    store.put(hosts().chain((0..1100).map(|number| (format!("many/{number}.data"), 2))));
    let run = |words| perfql_at(&store.address, words);
    for (source, total) in [
        ("s3://fleet/runs", "2 11"),
        ("old=s3://fleet/runs/", "2 11"),
        ("s3://fleet/runs/*/*.data", "1 1"),
        ("s3://fleet/runs*/**/1.data", "2 10001"),
        ("s3://fleet/runs/host=b/perf.data.old", "1 1000"),
        // More than one page of a listing.
        ("s3://fleet/many", "1100 2200"),
    ] {
        let rows = run(source).query(TOTAL);
        assert_eq!((rows.lines(), rows.warnings), (vec![total.into()], vec![]), "{source}");
    }
    block_on(store.client.put(&"runs/host=c/notes.txt".into(), "not a profile".into())).unwrap();
    assert!(run("s3://fleet/runs").query(TOTAL).warns_of("s3://fleet/runs/host=c/notes.txt"));
    assert_eq!(
        run("s3://fleet/runs --strict").query(&format!("{TOTAL} WHERE label(profile, 'host') = 'b'")).lines(),
        ["1 10"]
    );
    for (source, complaint) in [("s3://fleet/nothing", "no profile is there"), ("s3://other/runs", "NoSuchBucket")] {
        let message = run(source).args(["-c", TOTAL]).exits_with(1).stderr;
        assert!(message.contains(source) && message.contains(complaint) && !message.contains(SECRET), "{message}");
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_server_follows_the_store_and_workers_keep_to_their_prefix() {
    let mut store = Store::start();
    store.put(hosts());
    let start = |words: &str| Daemon::start("env", with_store(&store.address, words));
    let worker = start("worker --root s3://fleet/runs");
    let servers = [start("serve s3://fleet/runs"), start(&format!("serve s3://fleet/runs --workers {}", worker.url))];
    let mut clients = servers.each_ref().map(|server| Client::connect(&server.url));
    clients.iter_mut().for_each(|client| assert_eq!(client.lines(TOTAL), ["2 11"]));
    store.put([("runs/host=a/1.data".into(), 2), ("runs/host=c/1.data".into(), 500)]);
    block_on(store.client.delete(&"runs/host=b/deep/ä b.data".into())).unwrap();
    clients.iter_mut().for_each(|client| assert_eq!(client.lines(TOTAL), ["2 502"]));
    let outside =
        perfql_at(&store.address, "s3://fleet/runs-old --workers").args([&worker.url, "-c", TOTAL]).exits_with(1);
    assert!(outside.stderr.contains("outside the worker's --root"), "{outside:?}");

    let server = start("serve s3://fleet/runs --skip-unreadable");
    let mut lenient = Client::connect(&server.url);
    assert_eq!(lenient.lines(TOTAL), ["2 502"]);
    store.server.kill().unwrap();
    assert!(clients[0].refusal(TOTAL).message().contains("s3://fleet/runs: the connection failed"));
    assert_eq!(lenient.lines(TOTAL), ["2 502"]);
    assert!(lenient.lines("SHOW WARNINGS").concat().contains("its last listing is used"));
}

/// Passes connections on to `target`, but refuses the first and cuts the first long reply short. It counts the faults.
fn unreliable(target: String) -> (String, Arc<AtomicUsize>) {
    const CUT_AFTER: u64 = 100_000;
    let (listener, faults) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, counter) = (listener.local_addr().unwrap().to_string(), faults.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let counter = counter.clone();
            if counter.compare_exchange(0, 1, SeqCst, SeqCst).is_ok() {
                let _request = client.read(&mut [0; 8192]);
                let _ = client.write_all(b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
                continue;
            }
            let server = TcpStream::connect(&target).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let is_long = io::copy(&mut (&server).take(CUT_AFTER), &mut client)? == CUT_AFTER;
                if !is_long || counter.compare_exchange(1, 2, SeqCst, SeqCst).is_err() {
                    io::copy(&mut &server, &mut client)?;
                }
                client.shutdown(Shutdown::Both)
            });
        }
    });
    (address, faults)
}

#[test]
#[ignore = "needs MinIO"]
fn a_refusal_and_a_broken_download_are_retried() {
    let store = Store::start();
    store.put(hosts());
    let (address, faults) = unreliable(store.address.clone());
    let rows = perfql_at(&address, "s3://fleet/runs-old").query(TOTAL);
    assert_eq!((rows.lines(), rows.warnings, faults.load(SeqCst)), (vec!["1 10000".into()], vec![], 2));
}

#[test]
fn without_keys_or_a_metadata_service_nothing_is_called() {
    let endpoint = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", endpoint.local_addr().unwrap());
    let variables = ["AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"].map(|name| format!("{name}={url}"));
    let run = Run::new("env").args(["-i", "AWS_EC2_METADATA_DISABLED=true"]).args(variables);
    let message = run.args([PERFQL, "s3://fleet/runs", "-c", TOTAL]).exits_with(1).stderr;
    assert!(message.contains("there are no credentials; set AWS_ACCESS_KEY_ID"), "{message}");
    endpoint.set_nonblocking(true).unwrap();
    assert!(endpoint.accept().is_err());
}
