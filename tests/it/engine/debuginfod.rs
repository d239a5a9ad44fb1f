//! The command against a debuginfod server with a private certificate authority, on the loopback.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use perfql_tests::{Scratch, fixtures};

use crate::perfql;
use crate::serving::certificate;

const SERVER: &str = "
import http.server, ssl, sys
server, tls = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(*sys.argv[1:])
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()";

#[test]
#[ignore = "needs openssl and python3"]
fn https_trusts_the_systems_certificates_and_the_variables_are_obeyed() {
    let scratch = Scratch::new();
    let (app, (certificate, key)) = (fixtures::app(&scratch), certificate(&scratch));
    let profile = fixtures::calls(&app).write(scratch.join("test.data"));
    let id: String = app.build_id.iter().flatten().map(|byte| format!("{byte:02x}")).collect();
    scratch.write(format!("buildid/{id}/executable"), std::fs::read(&app.path).unwrap());
    std::fs::remove_file(&app.path).unwrap();
    let mut python = Command::new("python3");
    python
        .current_dir(&*scratch)
        .args(["-c", SERVER])
        .args([&certificate, &key])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut server =
        scopeguard::guard(python.spawn().unwrap(), |mut server| _ = server.kill().and_then(|()| server.wait()));
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ask = |variables: &[(&str, &str)]| {
        let run = perfql()
            .env("DEBUGINFOD_URLS", format!("https://127.0.0.1:{port}"))
            .env("DEBUGINFOD_CACHE_PATH", scratch.join("cache"));
        variables
            .iter()
            .fold(run, |run, (name, value)| run.env(name, value))
            .arg(&profile)
            .query("SELECT count(symbol) > 0 FROM samples")
    };
    let trusted = ("SSL_CERT_FILE", certificate.to_str().unwrap());
    assert!(ask(&[]).warns_of("certificate"));
    assert!(ask(&[trusted, ("DEBUGINFOD_MAXSIZE", "100")]).warns_of("limit of 100 bytes"));
    assert_eq!(ask(&[trusted]).lines(), ["true"]);
    assert!(scratch.join(format!("cache/{id}/executable")).exists());
}
