//! Resolves every address of a recording, for a header feature that then stands in for the binaries.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::path::Path;

use perfql_perfdata::attr::field;
use perfql_perfdata::features::KeptNames;
use perfql_perfdata::{Features, append_section};
use perfql_symbols::{KeptObject, KeptObjects, Lookup, ObjectKey};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::index::{Block, Index, ObjectId};
use crate::resolve::{Location, MappedAddress, SampleReader, needs_registers, unresolved_diagnostic};
use crate::{Diagnostic, FileError, Recording};

/// Hears how many distinct addresses there are, each time that one more is resolved.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Read(#[from] FileError),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Adds its names to the file at `path`, which `recording` was opened from, and which `perfql record` wrote. The file is
/// a whole recording at every moment. Gives the reasons why objects have no names.
pub fn keep_names(recording: &Recording, path: &Path, progress: Progress) -> Result<Vec<Diagnostic>, WriteError> {
    let (names, lacks) = resolve_all(recording, true, progress)?;
    recording.check_all_files()?;
    let features = Features { kept_names: Some(names), ..Features::default() };
    for (feature, section) in features.sections(recording.header().endian) {
        append_section(&File::options().read(true).write(true).open(path)?, feature, &section)?;
    }
    Ok(lacks)
}

/// With `keeps_copied_stacks`, the rules that unwind them are kept too.
pub(crate) fn resolve_all(
    recording: &Recording,
    keeps_copied_stacks: bool,
    progress: Progress,
) -> Result<(KeptNames, Vec<Diagnostic>), FileError> {
    let index = recording.index()?;
    let mut found: FxHashSet<(ObjectId, Lookup)> =
        index.blocks.par_iter().map(|block| data_lookups(index, block)).flatten_iter().collect();
    // A sample's own address is the first of its stack, with or without a call chain.
    found.extend(recording.stacks()?.locations.iter().filter_map(|location| code_lookup(index, location)));
    if index.header().events.iter().any(|event| event.attr.samples(field::BRANCH_STACK)) {
        found.extend(recording.branch_stacks()?.locations.iter().filter_map(|it| code_lookup(index, it)));
    }
    let (total, mut by_key) = (found.len() as u64, BTreeMap::<ObjectKey, (ObjectId, Vec<Lookup>)>::new());
    let mut found = Vec::from_iter(found);
    found.sort_unstable();
    for of_one in found.chunk_by(|a, b| a.0 == b.0) {
        let Some(key) = index.objects.get(of_one[0].0).key() else { continue };
        by_key.entry(key).or_insert((of_one[0].0, Vec::new())).1.extend(of_one.iter().map(|(_, lookup)| lookup));
    }

    let unwinds = (index.header().events.iter())
        .any(|event| needs_registers(event) && (keeps_copied_stacks || !event.attr.samples(field::STACK_USER)));
    let arch = unwinds.then(|| index.arch());
    let objects = by_key.par_iter().filter_map(|(key, (id, lookups))| {
        let object = index.objects.symbols(index.objects.get(*id))?;
        Some(KeptObject::of(key.clone(), object, lookups, arch, &|| progress(total)))
    });
    let names = KeptNames(KeptObjects { objects: objects.collect() }.to_bytes());
    let with_code = by_key.values().filter(|(_, lookups)| lookups.iter().any(|it| !matches!(it, Lookup::Data { .. })));
    Ok((names, with_code.filter_map(|(id, _)| unresolved_diagnostic(index, *id, false)).collect()))
}

fn time_in(index: &Index, object: ObjectId, time: Option<u64>) -> Option<u64> {
    index.objects.code_time(time).filter(|_| index.objects.get(object).reuses_addresses())
}

fn code_lookup(index: &Index, location: &Location) -> Option<(ObjectId, Lookup)> {
    let mapped = location.mapped?;
    let (offset, time) = (mapped.offset, time_in(index, mapped.object, location.time));
    Some((
        mapped.object,
        if location.is_return { Lookup::Return { offset, time } } else { Lookup::Code { offset, time } },
    ))
}

fn data_lookups(index: &Index, block: &Block) -> FxHashSet<(ObjectId, Lookup)> {
    let mut lookups = FxHashSet::default();
    if !index.header().events.iter().any(|event| event.attr.samples(field::ADDR)) {
        return lookups;
    }
    let Ok(()) = SampleReader::new(index).read::<Infallible>(block, |row, _| {
        let mapped = row.sample.addr().and_then(|address| {
            let mode = MappedAddress::mode_of(index, &row.task, address);
            MappedAddress::find(index, row.task.address_space(mode), address)
        });
        if let Some(MappedAddress { object, offset, .. }) = mapped.filter(|it| it.object.has_symbols()) {
            lookups.insert((object.id, Lookup::Data { offset, time: time_in(index, object.id, row.time) }));
        }
        Ok(())
    });
    lookups
}
