//! The real ADBC driver, through `clients/adbc.py`.

use perfql_tests::{Run, Scratch, workspace};

use super::{TOKEN, certificate, serve, text, token_file};

fn drive(flags: &[&str], authority: Option<&str>) {
    let scratch = Scratch::new();
    let token = token_file(&scratch);
    let flags = [flags, &["--token-file", text(&token)]].concat();
    let server = serve(&scratch, &["timeline", "calls", "two_events", "jumps", "memory"], &flags);
    let script = Run::tool("python3").arg(workspace().join("tests/clients/adbc.py"));
    assert!(script.args([&server.url, TOKEN]).args(authority).succeeds().stdout.contains("read samples"));
}

#[test]
#[ignore = "needs python3 with tests/clients/requirements.txt"]
fn adbc_browses_binds_and_reads() {
    drive(&[], None);
}

#[test]
#[ignore = "needs openssl, and python3 with tests/clients/requirements.txt"]
fn adbc_browses_binds_and_reads_with_tls() {
    let scratch = Scratch::new();
    let (certificate, key) = certificate(&scratch);
    drive(&["--tls-cert", text(&certificate), "--tls-key", text(&key)], Some(text(&certificate)));
}
