//! `perfql ui`, and the page that `perfql export` writes.

mod browser;
mod file;
mod guards;

use std::ffi::OsStr;
use std::path::PathBuf;

use perfql_tests::{Daemon, workspace};

/// The arguments that open the demo with waits.
fn pipeline() -> [PathBuf; 3] {
    [workspace().join("demo/pipeline.data"), "--symfs".into(), workspace().join("demo/symfs")]
}

fn ui(arguments: &[impl AsRef<OsStr>]) -> Daemon {
    let words = ["ui", "--no-open"].map(OsStr::new).into_iter().chain(arguments.iter().map(AsRef::as_ref));
    Daemon::start(env!("CARGO_BIN_EXE_perfql-under-test"), words)
}
