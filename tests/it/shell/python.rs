//! The Python package, through the tests in `clients/python`.

use perfql_tests::{Run, Scratch, workspace};

#[test]
#[ignore = "needs python3 with tests/clients/requirements.txt"]
fn the_python_package_passes_its_tests() {
    let scratch = Scratch::new();
    let pytest = Run::tool("python3").words("-m pytest --quiet -p no:cacheprovider").dir(&scratch);
    pytest
        .arg(workspace().join("tests/clients/python"))
        .env("PYTHONPATH", workspace().join("shell/python"))
        .env("PERFQL_BINARY", env!("CARGO_BIN_EXE_perfql-under-test"))
        .succeeds();
}
