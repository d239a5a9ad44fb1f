//! The `.slt` files. `SLT=name` runs one.

use std::{env, fs};

use perfql_tests::{slt, workspace};

#[test]
fn every_file_passes_at_every_setting() {
    let files = fs::read_dir(workspace().join("tests/slt")).unwrap().map(|entry| entry.unwrap().path());
    let is_chosen = |name: &std::ffi::OsStr| env::var_os("SLT").is_none_or(|chosen| chosen == name);
    let files: Vec<_> = files.filter(|file| is_chosen(file.file_stem().unwrap())).collect();
    assert!(!files.is_empty());
    let failures: Vec<_> = files.iter().filter_map(|file| slt::run(file).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
