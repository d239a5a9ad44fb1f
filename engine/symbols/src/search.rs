//! The places where a binary, or its separate debug file, may be.
//!
//! If the binary `D/F` lacks a symbol table, DWARF or `.debug_frame`, the first of these that has it is used:
//!
//! 1. The file named by `.gnu_debuglink`, in `D`, `D/.debug`, `/usr/lib/debug/D` or the working directory.
//! 2. The build-id cache, then `/usr/lib/debug/.build-id`.
//! 3. `/usr/lib/debug/D/F.debug`, `/usr/lib/debug/D/F`, `D/.debug/F`, and `/usr/lib/debug/R` for `/usr/R`.
//! 4. debuginfod.
//! 5. For symbols, the binary's own `.gnu_debugdata` or, in a Go program, `.gopclntab`. Neither gives lines.
//!
//! A debug file must have the binary's build id or, if there is none, the checksum in its debug link.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Endian;

use crate::build_id::BuildId;
use crate::bytes::until_nul;
use crate::elf::Elf;
use crate::options::{SymbolOptions, join_under};

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// Files filed under a build id, in perf's caches and the system's debug folder.
pub(crate) fn by_build_id(options: &SymbolOptions, id: &BuildId) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for hex in id.spellings() {
        let entry = Path::new(".build-id").join(&hex[..2]).join(&hex[2..]);
        for cache in options.caches() {
            let entry = cache.join(&entry);
            paths.extend(["elf", "vdso", "debug"].map(|name| entry.join(name)));
            // In old caches the entry is the file itself.
            paths.push(entry);
        }
        let entry = Path::new(DEBUG_ROOT).join(entry);
        let installed = [entry.with_extension("debug"), entry];
        paths.extend(installed.iter().filter(|_| options.symfs.is_some()).map(|path| options.local_path(path)));
        paths.extend(installed);
    }
    paths
}

/// The copies of `/proc/kallsyms` that perf saved for a kernel.
pub(crate) fn cached_kallsyms(options: &SymbolOptions, id: &BuildId) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for cache in options.caches() {
        for hex in id.spellings() {
            let entry = cache.join("[kernel.kallsyms]").join(hex);
            paths.extend([entry.join("kallsyms"), entry]);
        }
    }
    paths
}

/// Where distributions and kernel builds put vmlinux, on the profiled machine.
pub(crate) fn vmlinux_paths(release: Option<&str>) -> Vec<PathBuf> {
    let mut paths = vec!["/boot/vmlinux".into()];
    if let Some(release) = release {
        paths.extend([
            format!("/boot/vmlinux-{release}"),
            format!("{DEBUG_ROOT}/boot/vmlinux-{release}"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("{DEBUG_ROOT}/lib/modules/{release}/vmlinux"),
            format!("{DEBUG_ROOT}/boot/vmlinux-{release}.debug"),
        ]);
    }
    paths.into_iter().map(PathBuf::from).collect()
}

/// The name and checksum of the debug file that a stripped binary points to.
pub(crate) struct DebugLink {
    name: PathBuf,
    pub checksum: u32,
}

impl DebugLink {
    pub fn of(binary: &Elf) -> Option<Self> {
        let link = binary.contents(".gnu_debuglink").ok()??;
        let checksum = binary.endian.read_u32(*link.last_chunk()?);
        Some(Self { name: path_from(until_nul(&link)).file_name()?.into(), checksum })
    }
}

/// The files that may hold more about the binary recorded as `path`, best first.
pub(crate) fn debug_files(
    options: &SymbolOptions,
    path: Option<&Path>,
    link: Option<&DebugLink>,
    id: Option<&BuildId>,
) -> Vec<PathBuf> {
    let by_id = id.map(|id| by_build_id(options, id)).unwrap_or_default();
    let Some((path, folder, name)) = path.and_then(|path| Some((path, path.parent()?, path.file_name()?))) else {
        return by_id;
    };
    let linked = link.iter().flat_map(|link| {
        [folder.to_owned(), folder.join(".debug"), join_under(DEBUG_ROOT, folder)].map(|folder| folder.join(&link.name))
    });
    let mirrored = join_under(DEBUG_ROOT, path);
    let mut named = vec![mirrored.with_added_extension("debug")];
    // A compressed module's debug file is named after the uncompressed one.
    if mirrored.file_stem().is_some_and(|stem| stem.as_bytes().ends_with(b".ko")) {
        named.extend([mirrored.with_extension(""), mirrored.with_extension("debug")]);
    }
    named.extend([mirrored, folder.join(".debug").join(name)]);
    named.extend(path.strip_prefix("/usr").map(|rest| Path::new(DEBUG_ROOT).join(rest)));

    let local = |path: PathBuf| options.local_path(&path);
    let in_working_folder = link.map(|link| link.name.clone());
    linked.map(local).chain(in_working_folder).chain(by_id).chain(named.into_iter().map(local)).collect()
}

pub(crate) fn path_from(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
