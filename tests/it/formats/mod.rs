//! Other profilers' files in the same tables.

mod damage;
mod folded;
mod json;
mod own_frames;
pub mod pprof;
mod producers;
mod round_trip;

use std::path::Path;

use perfql_tests::{Db, Run};

use crate::perfql;

/// Each distinct stack of the default event, outermost first, with its period.
fn folded_stacks(path: &Path) -> Vec<String> {
    Db::open([path]).sorted_lines(
        "SELECT array_to_string(array_reverse(stack), ';'), sum(period) FROM samples JOIN events USING (profile, event)
         WHERE is_default GROUP BY 1",
    )
}

fn in_folder(folder: &Path, args: &str) -> Run {
    perfql().dir(folder).words(args)
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
