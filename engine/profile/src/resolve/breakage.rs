//! Whether so many stacks lack their callers that sums over them mislead.

use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::{Attr, Mode};
use rayon::prelude::*;

use super::interner::{Interned, List};
use crate::diagnostic::Diagnostic;
use crate::index::Index;

const FEWEST_SAMPLES: u64 = 20;

fn has_user_stacks(attr: &Attr) -> bool {
    attr.has_stacks() && (attr.samples(field::STACK_USER) || !attr.has(flag::EXCLUDE_CALLCHAIN_USER))
}

/// `None` if the stack has no user code that is known.
fn is_broken(stacks: &Interned<u32>, list: &List) -> Option<bool> {
    let outermost = &stacks.locations[*stacks.items(list).last()? as usize];
    // No function but the entry point is the whole of its stack.
    (outermost.mode == Mode::User && outermost.mapped.is_some()).then_some(list.is_truncated || !outermost.is_return)
}

pub(super) fn breakage(index: &Index, stacks: &Interned<u32>) -> Option<Diagnostic> {
    index.header().events.iter().find(|event| has_user_stacks(&event.attr))?;
    let (with_user_code, broken) = (stacks.lists.par_iter().zip(stacks.sample_counts()))
        .filter_map(|(list, samples)| {
            Some((u64::from(samples), u64::from(samples) * u64::from(is_broken(stacks, list)?)))
        })
        .reduce(|| (0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    let message = format!(
        "{broken} of {with_user_code} user stacks end before their outermost caller, so callers get too little; \
         record with --call-graph dwarf (dwarf,65528 for deep stacks), or build with -fno-omit-frame-pointer"
    );
    (broken >= FEWEST_SAMPLES && 4 * broken > with_user_code)
        .then(|| Diagnostic::warning("broken_stacks", broken, message))
}
