//! Accepts a file only if it has the build id that was profiled.

use std::path::Path;

use crate::build_id::BuildId;
use crate::elf::Elf;
use crate::problem::{Problem, ProblemKind, SUPPLY_FILE};

pub(crate) fn has_id(file: &Elf, id: &BuildId) -> bool {
    file.build_id.as_ref().is_some_and(|own| own.matches(id))
}

pub(crate) fn open_matching(path: &Path, id: &BuildId) -> Result<Elf, Problem> {
    Elf::open(path).and_then(|file| require_id(file, id))
}

pub(crate) fn require_id(file: Elf, id: &BuildId) -> Result<Elf, Problem> {
    if has_id(&file, id) {
        return Ok(file);
    }
    let found = file.build_id.as_ref().map_or("no build id".into(), |own| format!("build id {own}"));
    let reason = format!("{} has {found}, but {id} was profiled", file.path.display());
    Err(file.damage.unwrap_or(Problem::new(ProblemKind::Mismatch, reason, SUPPLY_FILE)))
}
