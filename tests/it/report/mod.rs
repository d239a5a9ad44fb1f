//! `perfql report`.

mod against_perf;
mod bad_input;
mod in_sql;
mod rows;
mod text;

use std::path::Path;

use perfql_tests::Run;

fn report(profile: &Path, flags: &str) -> Run {
    crate::perfql().arg("report").arg("-i").arg(profile).words(flags)
}
