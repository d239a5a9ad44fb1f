//! Streams, and comparisons between runs.

mod bad_input;
mod compare;
mod gate;
mod identity;
mod planted;
mod profiles;
mod properties;
mod streams;
mod text;

use std::path::{Path, PathBuf};

use perfql_perfdata::Branch;
use perfql_tests::{Event, Profile, Program, Run, branch};

fn diff(old: &Path, new: &Path) -> Run {
    crate::perfql().arg("diff").args([old, new])
}

/// The branches that lead through `functions` to the first, newest first, each of `cycles`.
fn path(program: &Program, functions: &str, cycles: u16) -> Vec<Branch> {
    let functions: Vec<_> = functions.split(' ').collect();
    functions.windows(2).map(|pair| branch(program.address(pair[1]) + 4, program.address(pair[0]), cycles)).collect()
}

/// A sample for each period and path, taken at the newest branch's target.
fn with_branches(program: &Program, samples: impl IntoIterator<Item = (u64, Vec<Branch>)>) -> Profile {
    let mut profile = Profile::new([Event::cycles().branches()]);
    profile.launch(1, program);
    for (time, (period, branches)) in (1..).zip(samples) {
        profile.sample(time, 1).ip(branches[0].to).period(period).branches(branches);
    }
    profile
}

/// So many samples of period 1000 in each function.
fn with_counts(program: &Program, event: Event, counts: &[(&str, u64)]) -> Profile {
    let mut profile = Profile::new([event]);
    profile.launch(1, program);
    let addresses = counts.iter().flat_map(|&(function, count)| (0..count).map(|_| program.address(function)));
    (1..).zip(addresses).for_each(|(time, ip)| _ = profile.sample(time, 1).stack([ip]));
    profile
}

fn write_pair(folder: &Path, old: &Profile, new: &Profile) -> [PathBuf; 2] {
    [old.write(folder.join("old.data")), new.write(folder.join("new.data"))]
}
