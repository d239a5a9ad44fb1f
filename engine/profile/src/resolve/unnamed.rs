//! Why addresses lack names, and whether that matters.

use std::convert::Infallible;

use perfql_symbols::{Problem, ProblemKind};
use rustc_hash::FxHashMap;

use super::{CodeLookup, MappedAddress, SampleReader};
use crate::diagnostic::{Diagnostic, Severity};
use crate::index::{Index, ObjectId};

const BLOCKS_TRIED: usize = 4;
const SAMPLES_TRIED_IN_A_BLOCK: usize = 256;

/// Why an object lacks names or, with `of_lines`, lines. `None` if nothing is wrong with it.
pub fn unresolved_diagnostic(index: &Index, id: ObjectId, of_lines: bool) -> Option<Diagnostic> {
    let entry = index.objects.get(id);
    let object = index.objects.symbols(entry)?;
    let Problem { kind, reason, fix } = if of_lines { object.line_problem() } else { object.problem() }?;
    let lacking = if of_lines { "source lines" } else { "symbols" };
    let matters = || index.mostly_unnamed.get_or_init(|| mostly_unnamed(index)).contains(&id);
    Some(Diagnostic {
        // System libraries are stripped on most machines.
        severity: if kind == ProblemKind::Stripped && !matters() { Severity::Info } else { Severity::Warning },
        kind: kind.as_str(),
        count: 1,
        message: format!("{} lacks {lacking}: {reason}; {fix}", entry.name),
        dso: Some(entry.name.clone()),
    })
}

/// The objects that hold a tenth or more of the unnamed samples, if those are most. It is an estimate from a few blocks.
fn mostly_unnamed(index: &Index) -> Vec<ObjectId> {
    let blocks = Vec::from_iter(index.blocks.iter().filter(|block| block.samples > 0));
    let mut samples = SampleReader::new(index);
    let (mut tried, mut unnamed) = (0, FxHashMap::<Option<ObjectId>, usize>::default());
    let step = blocks.len().div_ceil(BLOCKS_TRIED).max(1);
    for block in blocks.iter().skip(step / 2).step_by(step) {
        let stride = block.samples.div_ceil(SAMPLES_TRIED_IN_A_BLOCK);
        let Ok(()) = samples.read::<Infallible>(block, |row, _| {
            if let Some(ip) = row.ip.filter(|_| row.ordinal % stride == 0) {
                let mapped = MappedAddress::find(index, row.task.address_space(row.mode), ip);
                let code = mapped.and_then(|it| CodeLookup::new(&index.objects, it.object.id, it.offset, row.time));
                let is_unnamed = code.and_then(CodeLookup::symbol).is_none();
                *unnamed.entry(mapped.map(|it| it.object.id)).or_default() += usize::from(is_unnamed);
                tried += 1;
            }
            Ok(())
        });
    }
    let total: usize = unnamed.values().sum();
    unnamed.into_iter().filter(|(_, count)| 2 * total > tried && 10 * count >= total).filter_map(|(id, _)| id).collect()
}
