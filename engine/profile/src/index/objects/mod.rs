//! The objects that are mapped (files, the kernel, JIT code): their names, and where their symbols are.

mod carried;
mod list;

use std::sync::{Arc, OnceLock};

pub(super) use list::{ObjectList, is_anonymous};
use perfql_perfdata::body::MappedFile;
use perfql_symbols::{Evidence, KeptObject, Object, ObjectKey, ObjectSpec, Origin, Symbolizer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(u32);

impl ObjectId {
    pub fn number(self) -> u32 {
        self.0
    }
}

pub struct ObjectEntry {
    pub id: ObjectId,
    /// perf's short name.
    pub name: String,
    pub path: String,
    pub build_id: Option<String>,
    /// Whether an earlier object with code has the same path and build id.
    pub(crate) has_namesake: bool,
    /// Whether it comes from another format than perf.data, so that its addresses are made up.
    pub is_converted: bool,
    /// Whether that format gave names and no offsets.
    pub has_made_up_offsets: bool,
    /// `None` for memory with no file or code behind it.
    spec: Option<ObjectSpec>,
    /// For a file whose maps have no build id.
    file: Option<MappedFile>,
    evidence: Evidence,
    /// When its code was first mapped, or 0 if that is not known.
    first_mapped: u64,
    symbols: OnceLock<Arc<Object>>,
}

impl ObjectEntry {
    /// `None` where the format has no objects.
    #[inline]
    pub fn known_name(&self) -> Option<&str> {
        Some(&*self.name).filter(|name| !name.is_empty() || !self.is_converted)
    }

    #[inline]
    pub fn known_path(&self) -> Option<&str> {
        self.known_name().and(Some(&self.path))
    }

    /// The offset of `address` in this object, as its symbols count. The mapping begins at `start` and `pgoff`.
    #[inline]
    pub fn offset(&self, address: u64, start: u64, pgoff: u64) -> u64 {
        match self.spec {
            Some(ObjectSpec::File { .. } | ObjectSpec::Listed { .. }) => (address - start).wrapping_add(pgoff),
            Some(ObjectSpec::Module { .. } | ObjectSpec::Vdso { .. } | ObjectSpec::Named { .. }) => address - start,
            Some(ObjectSpec::Kernel { .. } | ObjectSpec::Jit { .. }) | None => address,
        }
    }

    /// What it is known by among kept names. `None` if the records themselves name it, or nothing does.
    pub(crate) fn key(&self) -> Option<ObjectKey> {
        let variant = match self.spec.as_ref()? {
            ObjectSpec::File { inode, .. } => {
                let file =
                    self.file.map(|MappedFile { device, generation }| [device.0.into(), device.1.into(), generation]);
                inode.iter().copied().chain(file.into_iter().flatten()).collect()
            }
            ObjectSpec::Kernel { reference } => reference.iter().map(|(_, address)| *address).collect(),
            ObjectSpec::Module { start, .. } => vec![*start],
            ObjectSpec::Vdso { .. } => Vec::new(),
            ObjectSpec::Jit { pid, .. } => [pid]
                .into_iter()
                .chain(self.evidence.ancestors.iter().map(|(pid, _)| pid))
                .map(|pid| (*pid).into())
                .collect(),
            ObjectSpec::Listed { number } => vec![*number],
            ObjectSpec::Named { .. } => return None,
        };
        Some(ObjectKey { path: self.path.clone(), build_id: self.build_id.clone(), variant })
    }

    pub(crate) fn has_symbols(&self) -> bool {
        self.spec.is_some()
    }

    fn first_code_offset(&self) -> u64 {
        self.evidence.code.map_or(0, |(start, _)| start)
    }

    /// Whether one address can have different names at different times.
    #[inline]
    pub fn reuses_addresses(&self) -> bool {
        matches!(self.spec, Some(ObjectSpec::Jit { jitdump: Some(_), .. }))
    }

    #[inline]
    pub fn is_jit(&self) -> bool {
        matches!(self.spec, Some(ObjectSpec::Jit { .. }))
    }

    pub fn is_file(&self) -> bool {
        matches!(self.spec, Some(ObjectSpec::File { .. }))
    }

    /// Whether it is a file that was never mapped as code, such as a database.
    pub fn is_data_file(&self) -> bool {
        self.is_file() && self.evidence.code.is_none() && !self.is_converted
    }

    pub fn is_kernel(&self) -> bool {
        matches!(self.spec, Some(ObjectSpec::Kernel { .. }))
    }
}

pub struct Objects {
    entries: Vec<ObjectEntry>,
    /// By id: the names that the profile itself holds. It may be empty.
    carried: Vec<Option<Arc<KeptObject>>>,
    origin: Origin,
    symbolizer: Arc<Symbolizer>,
    pub any_reuses_addresses: bool,
    is_clock_monotonic: bool,
}

impl Objects {
    /// A binary or debug file that has been read, and has shrunk or been overwritten since.
    pub fn changed_file(&self) -> Option<std::path::PathBuf> {
        self.entries.iter().find_map(|entry| entry.symbols.get()?.changed_file())
    }

    pub fn all(&self) -> &[ObjectEntry] {
        &self.entries
    }

    #[inline]
    pub fn get(&self, id: ObjectId) -> &ObjectEntry {
        &self.entries[id.0 as usize]
    }

    /// A sample's time, if it is on the clock that jitdumps use.
    #[inline]
    pub(crate) fn code_time(&self, time: Option<u64>) -> Option<u64> {
        time.filter(|_| self.is_clock_monotonic)
    }

    #[inline]
    pub fn symbols<'a>(&self, entry: &'a ObjectEntry) -> Option<&'a Arc<Object>> {
        let spec = entry.spec.as_ref()?;
        Some(entry.symbols.get_or_init(|| match self.carried.get(entry.id.0 as usize).cloned().flatten() {
            Some(kept) => self.symbolizer.kept_object(spec, &self.origin, &entry.evidence, kept),
            None => self.symbolizer.object_with(spec, &self.origin, &entry.evidence),
        }))
    }
}
