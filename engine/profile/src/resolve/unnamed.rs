//! Why addresses lack names, and whether that matters.

use perfql_symbols::{Problem, ProblemKind};
use rustc_hash::FxHashMap;

use super::{CodeLookup, MappedAddress, probe};
use crate::diagnostic::{Diagnostic, Severity};
use crate::index::{Index, ObjectId};

const SAMPLES_TRIED: usize = 1024;

/// Why an object lacks names or, with `of_lines`, lines. `None` if nothing is wrong with it.
pub fn unresolved_diagnostic(index: &Index, id: ObjectId, of_lines: bool) -> Option<Diagnostic> {
    let entry = Some(index.objects.get(id)).filter(|entry| !entry.is_data_file())?;
    let object = index.objects.symbols(entry)?;
    let Problem { kind, reason, fix } = if of_lines { object.line_problem() } else { object.problem() }?;
    let lacking = if of_lines { "source lines" } else { "symbols" };
    let matters = || index.mostly_unnamed.get_or_init(|| mostly_unnamed(index)).contains(&id);
    Some(Diagnostic {
        // System libraries are stripped on most machines.
        severity: if kind == ProblemKind::Stripped && !matters() { Severity::Info } else { Severity::Warning },
        kind: kind.as_str(),
        count: 1,
        message: format!("{} lacks {lacking}: {reason}; {fix}", entry.known_name().unwrap_or("its code")),
        dso: entry.known_name().map(String::from),
    })
}

/// The objects that hold a tenth or more of the unnamed samples, if those are most. It is an estimate.
fn mostly_unnamed(index: &Index) -> Vec<ObjectId> {
    let blocks = Vec::from_iter(index.blocks.iter().filter(|block| block.samples > 0));
    let (mut tried, mut unnamed) = (0, FxHashMap::<Option<ObjectId>, usize>::default());
    probe(index, &blocks, SAMPLES_TRIED, |row| {
        let Some(ip) = row.ip else { return };
        let mapped = MappedAddress::find(index, row.task.address_space(row.mode), ip);
        let code = mapped.and_then(|it| CodeLookup::new(&index.objects, it.object.id, it.offset, row.time));
        *unnamed.entry(mapped.map(|it| it.object.id)).or_default() +=
            usize::from(code.and_then(CodeLookup::symbol).is_none());
        tried += 1;
    });
    let total: usize = unnamed.values().sum();
    unnamed.into_iter().filter(|(_, count)| 2 * total > tried && 10 * count >= total).filter_map(|(id, _)| id).collect()
}
