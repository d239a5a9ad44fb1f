//! The Flight SQL server, fleets of profiles, and workers.

mod adbc;
mod faulty_store;
mod fleets;
mod guards;
mod jdbc;
mod labels;
mod pools;
mod s3;
mod server;
mod survival;
mod twins;
mod users;
mod workers;

use std::fs;
use std::path::{Path, PathBuf};

use perfql_tests::{Daemon, Event, Profile, Run, Scratch, fixtures};

const PERFQL: &str = env!("CARGO_BIN_EXE_perfql-under-test");
const TOKEN: &str = "open-sesame:1";

/// Rows for as long as anyone reads them.
const ENDLESS: &str = "SELECT * FROM generate_series(1, 1000000000000)";

/// Serves fixtures under their own names.
fn serve(scratch: &Scratch, names: &[&str], flags: &[&str]) -> Daemon {
    let profiles = names.iter().map(|name| format!("{name}={}", fixtures::write(name, scratch).display()));
    Daemon::start(PERFQL, ["serve".into()].into_iter().chain(profiles).chain(flags.iter().map(|flag| flag.to_string())))
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// As an editor on Windows would save it.
fn token_file(scratch: &Scratch) -> PathBuf {
    scratch.write("token", format!("\u{feff} {TOKEN} \r\n"))
}

/// So many samples, each with a period of 1.
fn profile_of(samples: u64) -> Profile {
    let mut profile = Profile::new([Event::cpu_clock()]);
    for time in 1..=samples {
        profile.sample(time, 7).ip(0x1000).period(1);
    }
    profile
}

/// A folder in which `N.data` has N samples, for N from 1 to `count`.
fn fleet(scratch: &Scratch, count: u64) -> PathBuf {
    let folder = scratch.join("fleet");
    fs::create_dir(&folder).unwrap();
    for samples in 1..=count {
        profile_of(samples).write(folder.join(format!("{samples}.data")));
    }
    folder
}

/// A certificate for 127.0.0.1 that is its own authority, and its key.
pub fn certificate(scratch: &Scratch) -> (PathBuf, PathBuf) {
    Run::tool("openssl")
        .dir(scratch)
        .words("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=perfql")
        .words("-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem")
        .succeeds();
    (scratch.join("cert.pem"), scratch.join("key.pem"))
}
