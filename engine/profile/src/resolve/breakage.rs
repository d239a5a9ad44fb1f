//! Whether so many stacks lack their callers that sums over them mislead.

use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::{Attr, Mode};

use super::chains::ChainReader;
use super::locations::{Grain, Locations};
use super::probe;
use crate::diagnostic::Diagnostic;
use crate::index::Index;

const SAMPLES_CHECKED: usize = 512;
const FEWEST_SAMPLES: u64 = 20;

fn has_user_stacks(attr: &Attr) -> bool {
    attr.has_stacks() && (attr.samples(field::STACK_USER) || !attr.has(flag::EXCLUDE_CALLCHAIN_USER))
}

pub(crate) fn breakage(index: &Index) -> Option<Diagnostic> {
    index.header().events.iter().find(|event| has_user_stacks(&event.attr))?;
    let (mut chains, mut locations) = (ChainReader::new(index), Locations::new(index, Grain::Address));
    let (mut stack, mut with_user_code, mut broken) = (Vec::new(), 0, 0);
    probe(index, &Vec::from_iter(index.blocks.iter().filter(|block| block.samples > 0)), SAMPLES_CHECKED, |row| {
        stack.clear();
        let is_truncated = chains.read(row, &mut locations, &mut stack).is_truncated;
        let outermost = stack.last().filter(|_| row.is_first_of_record).map(|&number| &locations.all[number as usize]);
        if let Some(outermost) = outermost.filter(|it| it.mode == Mode::User && it.mapped.is_some()) {
            with_user_code += 1;
            // No function but the entry point is the whole of its stack.
            broken += u64::from(is_truncated || !outermost.is_return);
        }
    });
    let message = format!(
        "{broken} of {with_user_code} user stacks that were checked end before their outermost caller, so callers get \
         too little; record with --call-graph dwarf (dwarf,65528 for deep stacks), or build with -fno-omit-frame-pointer"
    );
    (broken >= FEWEST_SAMPLES && 4 * broken > with_user_code)
        .then(|| Diagnostic::warning("broken_stacks", broken, message))
}
