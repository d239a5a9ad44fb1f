//! The code of `examples/embed`. `.ci/ship` builds it as the crate that it is.

use perfql_tests::{block_on, workspace};

#[path = "../../examples/embed/src/main.rs"]
#[expect(dead_code, reason = "its main() is not called")]
mod example;

#[test]
fn the_example_joins_samples_to_a_csv_with_its_own_function() {
    let [profile, symfs, owners] = ["demo/demo.data", "demo/symfs", "examples/embed/owners.csv"]
        .map(|path| workspace().join(path).display().to_string());
    let table = block_on(example::time_by_team(&profile, &symfs, &owners)).unwrap();
    let words: Vec<&str> = table.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    // The README's figures: 268 + 214 + 34, and 327.
    assert_eq!(words, ["team", "wall", "ms", "storage", "516", "search", "327"], "{table}");
}
