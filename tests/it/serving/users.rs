//! What other users of the machine get, and what an ordinary user cannot read.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use perfql_tests::flight::Client;
use perfql_tests::{Container, Daemon, Layout, Run, Scratch};
use rustix::process::Uid;
use tonic::Code;
use tonic::transport::Endpoint;

use super::{PERFQL, TOKEN, fleet, profile_of, text, token_file};

const TOTAL: &str = "SELECT count(*) FROM samples";
const OWNER: u32 = 60_001;
const STRANGER: u32 = 60_002;

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// The arguments of `sh`. The program is named by a descriptor, since its folder may be closed to that user.
fn as_user(uid: u32, words: &str) -> Vec<String> {
    let line =
        format!("exec setpriv --reuid {uid} --regid {uid} --clear-groups /proc/self/fd/9 {words} \"$@\" 9<\"$0\"");
    vec!["-c".into(), line, PERFQL.into()]
}

/// Linux keeps a user for each thread, and a socket belongs to the user that made it.
fn count_as(uid: u32, url: &str, token: Option<&str>) -> Result<Vec<String>, Code> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let connect = || {
        rustix::thread::set_thread_uid(Uid::from_raw(uid)).unwrap();
        runtime.block_on(Endpoint::from_shared(url.replace("grpc:", "http:")).unwrap().connect()).unwrap()
    };
    let channel = thread::scope(|scope| scope.spawn(connect).join().unwrap());
    let mut client = Client(arrow_flight::sql::client::FlightSqlServiceClient::new(channel));
    token.into_iter().for_each(|token| client.0.set_token(token.into()));
    client.try_lines(TOTAL).map_err(|refusal| refusal.code())
}

#[test]
#[ignore = "needs root and setpriv"]
fn without_a_token_only_the_servers_user_and_root_are_answered() {
    let scratch = Scratch::new();
    set_mode(&scratch, 0o755);
    let (folder, three) = (fleet(&scratch, 2), Ok(vec!["3".to_owned()]));
    let server = Daemon::start("sh", as_user(OWNER, &format!("serve {}", text(&folder))));
    let answers = [OWNER, 0, STRANGER].map(|uid| count_as(uid, &server.url, None));
    assert_eq!(answers, [three.clone(), three.clone(), Err(Code::Unauthenticated)]);
    let shared = Daemon::start(PERFQL, ["serve", text(&folder), "--token-file", text(&token_file(&scratch))]);
    assert_eq!(count_as(STRANGER, &shared.url, Some(TOKEN)), three);

    let worker = Daemon::start("sh", as_user(OWNER, &format!("worker --root {}", text(&folder))));
    let call = |uid| Run::new("sh").dir(&scratch).args(as_user(uid, &format!("fleet --workers {}", worker.url)));
    assert_eq!(call(OWNER).query(TOTAL).lines(), ["3"]);
    let message = call(STRANGER).args(["-c", TOTAL]).exits_with(1).stderr;
    assert!(message.contains("only the server's own user and root"), "{message}");
}

#[test]
#[ignore = "needs root and setpriv"]
fn a_profile_that_may_not_be_read_fails_the_query() {
    let scratch = Scratch::new();
    set_mode(&scratch, 0o755);
    for path in ["file/open.data", "file/closed.data", "hosts/a/p.data", "hosts/b/p.data", "threads/open.data"] {
        scratch.write(path, profile_of(1).to_bytes(Layout::FILE));
    }
    profile_of(1)
        .write_as(scratch.join("threads/closed.data"), Layout { container: Container::Directory, ..Layout::FILE });
    ["file/closed.data", "hosts/b", "threads/closed.data"].iter().for_each(|path| set_mode(&scratch.join(path), 0o700));
    for source in ["file", "'hosts/*/p.data'", "threads"] {
        let run = || Run::new("sh").dir(&scratch).args(as_user(STRANGER, source));
        let failed = run().args(["-c", TOTAL]).exits_with(1);
        assert!(failed.stderr.contains("Permission denied") && failed.stdout.is_empty(), "{failed:?}");
        assert_eq!(run().arg("--skip-unreadable").query(TOTAL).lines(), ["1"]);
    }
}
