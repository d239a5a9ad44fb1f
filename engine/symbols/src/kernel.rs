//! Chooses where the names of the kernel and its modules come from.
//!
//! The first of these is used, shifted to where the kernel was loaded while recording:
//!
//! 1. `--kallsyms`, else `--vmlinux`. If either is given, nothing else is tried.
//! 2. `kcore_dir/kallsyms`, in a recording of `perf record --kcore`.
//! 3. A vmlinux with the recorded build id, in the cache, `/boot`, `/usr/lib/debug` or `/lib/modules/RELEASE/build`.
//! 4. The copy of kallsyms that `perf record` saved in the cache. It is much quicker to read than the next.
//! 5. `/proc/kallsyms`, if the running kernel has the recorded build id. With no id recorded, the host name and release must be
//!    this machine's or, if they are not recorded, the kernel must be at the recorded address.
//! 6. debuginfod.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::binary::{self, Binary};
use crate::build_id::BuildId;
use crate::debuginfod::Artifact;
use crate::elf::Elf;
use crate::evidence::Evidence;
use crate::host::Recorded;
use crate::kallsyms::{KallsymsFile, LIVE_KALLSYMS};
use crate::layout::Layout;
use crate::matching::open_matching;
use crate::names::{Names, Table};
use crate::problem::{Problem, ProblemKind};
use crate::search;
use crate::sources::Sources;
use crate::spec::Origin;

const SUPPLY_KERNEL: &str = "run `perfql pack` on the profiled machine, or pass --kallsyms with a copy of its /proc/kallsyms, or --vmlinux with its kernel";

pub(crate) struct Kernel<'a> {
    sources: &'a Sources,
    origin: &'a Origin,
    id: Option<BuildId>,
    /// The list that was saved with the profile.
    own_kallsyms: Option<&'a Path>,
}

/// A symbol and its address while recording, from which the kernel's random shift follows.
type Reference<'a> = Option<&'a (String, u64)>;

impl<'a> Kernel<'a> {
    pub fn new(sources: &'a Sources, origin: &'a Origin, own_kallsyms: Option<&'a Path>) -> Self {
        Self { sources, origin, id: BuildId::recorded(&origin.kernel_build_id), own_kallsyms }
    }

    /// Finds vmlinux. It is far larger than kallsyms, so `download` is a last resort.
    pub fn vmlinux(&self, reference: Reference, download: bool) -> Result<Binary, Problem> {
        let options = &self.sources.options;
        let missing = || {
            Problem::new(
                ProblemKind::Missing,
                "no vmlinux of the profiled kernel was found",
                "install the kernel's debug package, or pass --vmlinux",
            )
        };
        let elf = match (&options.vmlinux, &self.id) {
            (Some(path), Some(id)) => open_matching(path, id),
            (Some(path), None) => Elf::open(path),
            (None, Some(id)) => {
                let usual = search::vmlinux_paths(self.origin.os_release.as_deref());
                let usual = usual.iter().map(|path| options.local_path(path));
                let mut paths = search::by_build_id(options, id).into_iter().chain(usual);
                match paths.find_map(|path| open_matching(&path, id).ok().filter(Elf::has_symtab)) {
                    Some(elf) => Ok(elf),
                    None if download => {
                        self.sources.debuginfod.fetch(id, Artifact::DebugInfo).map_err(|note| missing().noting(note))
                    }
                    None => Err(missing()),
                }
            }
            (None, None) => Err(missing()),
        };
        let elf = elf.map_err(|problem| problem.supplied_by(SUPPLY_KERNEL))?;
        let layout = shift(reference, &elf.path, |name| elf.symbol_value(name))?;
        Ok(Binary { elf, layout, path: None })
    }

    pub fn names(&self, reference: Reference) -> Names {
        let options = &self.sources.options;
        let from_vmlinux =
            |download| self.vmlinux(reference, download).map(|vmlinux| Names::of_binary(&vmlinux, self.sources));
        let names = if let Some(path) = &options.kallsyms {
            self.names_from_kallsyms(path, reference)
        } else if options.vmlinux.is_some() {
            from_vmlinux(false)
        } else if let Some(Ok(names)) = self.own_kallsyms.map(|path| self.names_from_kallsyms(path, reference)) {
            Ok(names)
        } else {
            // A saved list is quicker to read than the live one, but may be from another boot,
            // which only the reference can make up for.
            let saved = self.saved_kallsyms().into_iter().filter(|_| known(reference).is_some());
            from_vmlinux(false)
                .or_else(|problem| {
                    saved.filter_map(|path| self.names_from_kallsyms(&path, reference).ok()).next().ok_or(problem)
                })
                .or_else(|_| self.live_names(reference))
                .or_else(|problem| from_vmlinux(true).map_err(|_| problem))
        };
        names.unwrap_or_else(|problem| Names::none(problem.supplied_by(SUPPLY_KERNEL)))
    }

    fn saved_kallsyms(&self) -> Vec<PathBuf> {
        self.id.as_ref().map(|id| search::cached_kallsyms(&self.sources.options, id)).unwrap_or_default()
    }

    fn kallsyms(&self, path: &Path) -> Arc<KallsymsFile> {
        if path == self.sources.live_kallsyms.path {
            return self.sources.live_kallsyms.clone();
        }
        self.sources.kallsyms.get_valid(
            path.to_owned(),
            |file| file.changed_file().is_none(),
            |path| KallsymsFile::new(path),
        )
    }

    fn names_from_kallsyms(&self, path: &Path, reference: Reference) -> Result<Names, Problem> {
        let file = self.kallsyms(path);
        let head = file.head()?;
        let layout = shift(reference, path, |name| head.table.address_of(name))?;
        Ok(Names { problem: head.damage.clone(), table: Table::Kallsyms(file), layout })
    }

    /// Whether the running kernel is the profiled one, or `None` if the profile does not say.
    fn is_running(&self) -> Option<bool> {
        match (&self.id, self.origin.recorded()) {
            _ if self.sources.options.symfs.is_some() => Some(false),
            (Some(_), _) => Some(self.origin.has_running_kernel() == Some(true)),
            (None, Recorded::Unknown) => None,
            (None, recorded) => Some(recorded == Recorded::Here),
        }
    }

    fn live_names(&self, reference: Reference) -> Result<Names, Problem> {
        let live = || self.names_from_kallsyms(Path::new(LIVE_KALLSYMS), reference);
        match self.is_running() {
            Some(true) => return live(),
            None if known(reference).is_some() => {
                let names = live()?;
                if matches!(names.layout, Layout::Shift(0)) {
                    return Ok(names);
                }
            }
            _ => {}
        }
        let (kind, reason) = match &self.id {
            _ if self.sources.options.symfs.is_some() => {
                (ProblemKind::Missing, "--symfs holds no symbols for the kernel, and turns off /proc/kallsyms".into())
            }
            Some(id) => {
                (ProblemKind::Missing, format!("the profiled kernel (build id {id}) is not the one running here"))
            }
            None => (
                ProblemKind::Unverified,
                "the profile has no build id for its kernel, and does not seem to be from this machine".into(),
            ),
        };
        Err(Problem::new(kind, reason, SUPPLY_KERNEL))
    }

    pub fn module_file(&self, name: &str, path: Option<&Path>, id: Option<&BuildId>) -> Result<Binary, Problem> {
        let path = path.filter(|path| path.is_absolute());
        let unnamed =
            Problem::new(ProblemKind::Missing, format!("no symbols were found for the module {name}"), SUPPLY_KERNEL);
        let elf = match (path, id) {
            (_, Some(id)) => {
                let at_path =
                    path.map_or(Err(unnamed), |path| open_matching(&self.sources.options.local_path(path), id));
                binary::or_by_build_id(at_path, self.sources, id, Artifact::DebugInfo, |_| true)?
            }
            (Some(path), None) if self.is_running() == Some(true) || self.sources.options.symfs.is_some() => {
                let local = self.sources.options.local_path(path);
                binary::open_without_id(self.sources, self.origin, path, &local, None, &Evidence::default())?
            }
            _ => return Err(unnamed),
        };
        Ok(Binary { elf, layout: Layout::Shift(0), path: path.map(Path::to_owned) })
    }

    /// A module's names from a list that has the module where it was while recording.
    pub fn listed_module(&self, name: &str, start: u64) -> Option<Names> {
        let paths: Vec<PathBuf> = match &self.sources.options.kallsyms {
            Some(path) => vec![path.clone()],
            None => {
                let live = (self.is_running() == Some(true)).then(|| LIVE_KALLSYMS.into());
                self.own_kallsyms.map(Path::to_owned).into_iter().chain(self.saved_kallsyms()).chain(live).collect()
            }
        };
        let table = paths.iter().find_map(|path| self.kallsyms(path).module(name, start))?;
        Some(Names { table: Table::Plain(table), layout: Layout::Shift(start), problem: None })
    }
}

/// A recording made without the right to see kernel addresses has zero.
fn known(reference: Reference) -> Reference {
    reference.filter(|(_, address)| *address != 0)
}

fn shift(reference: Reference, path: &Path, address_of: impl FnOnce(&str) -> Option<u64>) -> Result<Layout, Problem> {
    let Some((name, recorded)) = known(reference) else {
        return Ok(Layout::Shift(0));
    };
    let address = address_of(name).ok_or_else(|| {
        let reason = format!("{} lacks {name}, the symbol that shows where the kernel was loaded", path.display());
        Problem::new(ProblemKind::Mismatch, reason, SUPPLY_KERNEL)
    })?;
    Ok(Layout::Shift(address.wrapping_sub(*recorded)))
}
