//! The page in Chromium. It needs Node, with playwright-core on its `NODE_PATH`.

use serde_json::Value;

use crate::{Run, workspace};

/// Takes the steps of `tests/clients/page/drive.cjs`. Each gives its `value`, the `bytes` that it fetched, and the
/// milliseconds from the last input until each panel was `ready`. It fails on any error in the page's script.
#[track_caller]
pub fn drive(steps: Value) -> Vec<Value> {
    let driver = Run::tool("node").arg(workspace().join("tests/clients/page/drive.cjs"));
    serde_json::from_str(&driver.stdin(steps.to_string()).succeeds().stdout).unwrap()
}
