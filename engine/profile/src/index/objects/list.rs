//! Tells from the records which mappings are of one object, and gathers what shows which file that was.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use perfql_perfdata::attr::flag;
use perfql_perfdata::body::{Ksymbol, MappedFile, Mmap};
use perfql_perfdata::features::{BuildId, ConvertedObject};
use perfql_perfdata::{Mode, PerfFile};
use perfql_symbols::{Evidence, ObjectSpec, Origin, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::carried::carried_names;
use super::{ObjectEntry, ObjectId, Objects};
use crate::diagnostic::Diagnostic;

const CLOCK_MONOTONIC: i32 = 1;
/// How many of an object's processes are tried as a way into its container.
const MAX_PIDS: usize = 4;
const KERNEL: &str = "[kernel.kallsyms]";

/// The objects while records are replayed. An object's build id or jitdump may come after its mapping.
#[derive(Default)]
pub(in crate::index) struct ObjectList {
    entries: Vec<ObjectEntry>,
    ids: FxHashMap<(String, Option<ObjectSpec>, Option<MappedFile>), ObjectId>,
    build_ids: Vec<BuildId>,
    kernel_build_id: Option<Vec<u8>>,
    jitdumps: FxHashMap<u32, PathBuf>,
}

impl ObjectList {
    pub fn add_build_id(&mut self, build_id: BuildId) {
        if matches!(build_id.mode, Mode::Kernel | Mode::User) && build_id.id.iter().any(|&byte| byte != 0) {
            self.build_ids.push(build_id);
        }
    }

    fn add(&mut self, name: impl FnOnce() -> String, path: &str, spec: Option<ObjectSpec>) -> ObjectId {
        self.add_on(None, name, path, spec)
    }

    fn add_on(
        &mut self,
        file: Option<MappedFile>,
        name: impl FnOnce() -> String,
        path: &str,
        spec: Option<ObjectSpec>,
    ) -> ObjectId {
        *self.ids.entry((path.into(), spec, file)).or_insert_with_key(|(path, spec, _)| {
            let id = ObjectId(self.entries.len() as u32);
            self.entries.push(ObjectEntry {
                id,
                name: name(),
                path: path.clone(),
                build_id: None,
                spec: spec.clone(),
                file,
                evidence: Evidence::default(),
                first_mapped: 0,
                has_namesake: false,
                is_converted: false,
                has_made_up_offsets: false,
                symbols: OnceLock::new(),
            });
            id
        })
    }

    pub fn get(&self, id: ObjectId) -> &ObjectEntry {
        &self.entries[id.0 as usize]
    }

    pub fn user_object(&mut self, map: &Mmap, file: Option<MappedFile>, time: u64) -> ObjectId {
        let bytes = map.path.strip_suffix(b" (deleted)").unwrap_or(map.path);
        let (path, text, pid) = (Path::new(OsStr::from_bytes(bytes)), String::from_utf8_lossy(bytes), map.pid as u32);
        let base_name = || text.rsplit('/').next().unwrap_or_default().to_owned();
        let build_id = map.build_id.map(<[u8]>::to_vec);
        let is_anonymous = is_anonymous(map);
        if is_anonymous && map.is_executable() {
            return self.add(
                || format!("[JIT] tid {pid}"),
                &format!("/tmp/perf-{pid}.map"),
                Some(ObjectSpec::Jit { pid, jitdump: None }),
            );
        }
        // .NET maps its code from a memfd. A program that is run from one has a build id.
        if text.starts_with("/memfd:") && map.is_executable() && build_id.is_none() {
            return self.add(base_name, &text, Some(ObjectSpec::Jit { pid, jitdump: None }));
        }
        let spec = if text == "[vdso]" {
            // A 32-bit process on a 64-bit kernel has another vDSO than this process.
            (build_id.is_some() || map.start > u32::MAX.into()).then_some(ObjectSpec::Vdso { build_id })
        } else if is_anonymous || text.starts_with('[') {
            None
        } else {
            if text.ends_with(".dump") && base_name().starts_with("jit-") {
                self.jitdumps.insert(pid, path.into());
            }
            Some(ObjectSpec::File { path: path.into(), build_id, inode: map.inode })
        };
        let file = file.filter(|_| matches!(spec, Some(ObjectSpec::File { .. })));
        let id = self.add_on(file, base_name, &text, spec);
        let ObjectEntry { evidence: Evidence { code, low_base, pids, .. }, first_mapped, .. } =
            &mut self.entries[id.0 as usize];
        if map.is_executable() {
            if code.is_none() {
                *first_mapped = time;
            }
            let own = (map.pgoff, map.pgoff.saturating_add(map.len));
            if code.is_none_or(|earlier| own < earlier) {
                *code = Some(own);
                *low_base = (map.start <= u32::MAX.into()).then(|| map.start.wrapping_sub(map.pgoff));
            }
        }
        if !pids.contains(&pid) {
            // The first may be a server that runs on, and the last is the likeliest of the rest to be alive.
            pids.truncate(MAX_PIDS - 1);
            pids.push(pid);
        }
        id
    }

    /// The JIT code in memory that a process has inherited. Its own files name what it has put there since.
    pub fn inherited_jit(&mut self, pid: u32, ancestors: &[u32]) -> ObjectId {
        let id = ObjectId(self.entries.len() as u32);
        self.entries.push(ObjectEntry {
            id,
            name: format!("[JIT] tid {pid}"),
            path: format!("/tmp/perf-{pid}.map"),
            build_id: None,
            spec: Some(ObjectSpec::Jit { pid, jitdump: None }),
            file: None,
            evidence: Evidence { ancestors: ancestors.iter().map(|pid| (*pid, None)).collect(), ..Evidence::default() },
            first_mapped: 0,
            has_namesake: false,
            is_converted: false,
            has_made_up_offsets: false,
            symbols: OnceLock::new(),
        });
        id
    }

    /// An object of a profile that was converted from another format.
    pub fn converted(&mut self, number: usize, object: &ConvertedObject) -> ObjectId {
        let (path, build_id) = (&object.path.0, Some(object.build_id.clone()).filter(|id| !id.is_empty()));
        let spec = match object.addressing {
            ConvertedObject::FILE_OFFSETS | ConvertedObject::FROM_BASE => {
                ObjectSpec::File { path: path.into(), build_id: build_id.clone(), inode: None }
            }
            _ => ObjectSpec::Listed { number: number as u64 },
        };
        let id = self.add(|| path.rsplit('/').next().unwrap_or_default().into(), path, Some(spec));
        let entry = &mut self.entries[id.0 as usize];
        (entry.build_id, entry.is_converted) = (build_id.map(hex::encode), true);
        entry.has_made_up_offsets = object.addressing == ConvertedObject::NAMED;
        entry.evidence.counts_from_base = object.addressing == ConvertedObject::FROM_BASE;
        id
    }

    /// The kernel or one of its modules.
    pub fn kernel_part(&mut self, map: &Mmap) -> Option<ObjectId> {
        let path = String::from_utf8_lossy(map.path);
        let build_id = map.build_id.map(<[u8]>::to_vec);
        // Old perf wrote `[kernel.kallsyms._text]`, and x86 has further maps of the same image.
        if let Some(rest) = path.strip_prefix(KERNEL.trim_end_matches(']')) {
            let symbol = rest.trim_matches([']', '.']);
            let reference = (!symbol.is_empty() && map.pgoff != 0).then(|| (symbol.to_owned(), map.pgoff));
            self.kernel_build_id = build_id.or(self.kernel_build_id.take());
            return Some(self.add(|| KERNEL.into(), KERNEL, Some(ObjectSpec::Kernel { reference })));
        }
        let name = match path.as_bytes().first()? {
            b'[' => path.to_string(),
            b'/' => module_name(&path),
            _ => return None,
        };
        let file = path.starts_with('/').then(|| OsStr::from_bytes(map.path).into());
        Some(self.add(
            || name.clone(),
            &path,
            Some(ObjectSpec::Module { name: name.clone(), path: file, build_id, start: map.start }),
        ))
    }

    pub fn kernel_symbol(&mut self, symbol: &Ksymbol) -> ObjectId {
        let name = String::from_utf8_lossy(symbol.name);
        self.add(
            || name.to_string(),
            &name,
            Some(ObjectSpec::Named { name: name.to_string(), size: symbol.len.into() }),
        )
    }

    /// The paths at which maps without build ids show different files. A build id in the header is of only one of them.
    fn shared_paths(&self) -> FxHashSet<String> {
        let mut files: FxHashMap<&str, Vec<(u64, MappedFile)>> = FxHashMap::default();
        let mut shared = FxHashSet::default();
        for entry in self.entries.iter().filter(|entry| entry.evidence.code.is_some()) {
            let (Some(ObjectSpec::File { inode: Some(inode @ 1..), .. }), Some(file)) = (&entry.spec, entry.file)
            else {
                continue;
            };
            // A recorder that lists a running process's maps does not know their generations.
            let is_same = |(number, other): &(u64, MappedFile)| {
                let is_unknown = other.generation.min(file.generation) == 0;
                // On overlayfs the kernel and /proc may give different devices for one file.
                number == inode && (is_unknown && other.generation != file.generation || *other == file)
            };
            let known = files.entry(&entry.path).or_default();
            if known.iter().all(is_same) {
                known.push((*inode, file));
            } else {
                shared.insert(entry.path.clone());
            }
        }
        shared
    }

    pub fn finish(
        mut self,
        profile: &PerfFile,
        symbolizer: &Arc<Symbolizer>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Objects {
        let (header, shared_paths) = (profile.header(), self.shared_paths());
        let attr = &header.events[0].attr;
        let is_clock_monotonic = attr.has(flag::USE_CLOCKID) && attr.clockid == CLOCK_MONOTONIC;
        let on_disk = profile.paths().next().and_then(|path| path.metadata().ok()).filter(|it| it.is_file());
        let recorded_by = on_disk.and_then(|it| it.modified().ok()).unwrap_or_else(SystemTime::now);
        let on_wall_clock = |time: u64| {
            let clock = header.features.clock_data.as_ref().filter(|_| time != 0)?;
            SystemTime::UNIX_EPOCH
                .checked_add(Duration::from_nanos(clock.wall.checked_add(time)?.checked_sub(clock.clock)?))
        };
        let in_directory = profile.paths().next().filter(|path| path.ends_with("data"));
        let kallsyms = in_directory.map(|path| path.with_file_name("kcore_dir/kallsyms")).filter(|path| path.exists());
        let is_image = |entry: &&BuildId| {
            let path = entry.path.to_string_lossy();
            entry.mode == Mode::Kernel && (path.starts_with(KERNEL) || !path.starts_with('[') && !path.contains(".ko"))
        };
        let image = self.build_ids.iter().find(is_image);
        let kernel_build_id = self.kernel_build_id.or(image.map(|entry| entry.id.clone()));
        let by_path: FxHashMap<String, &Vec<u8>> = (self.build_ids.iter())
            .map(|entry| (entry.path.to_string_lossy().trim_end_matches(" (deleted)").into(), &entry.id))
            .collect();
        for entry in &mut self.entries {
            let evidence = &mut entry.evidence;
            // `perf inject --jit` makes its files after the recording, and gives each the generation 1.
            let is_injected = entry.file.is_some_and(|file| file.generation == 1);
            evidence.recorded_by =
                Some(on_wall_clock(entry.first_mapped).filter(|_| !is_injected).unwrap_or(recorded_by));
            evidence.has_foreign_clock = !is_clock_monotonic;
            if matches!(entry.spec, Some(ObjectSpec::Kernel { .. } | ObjectSpec::Module { .. })) {
                evidence.kallsyms.clone_from(&kallsyms);
            }
            evidence.ancestors.iter_mut().for_each(|(pid, jitdump)| *jitdump = self.jitdumps.get(pid).cloned());
            evidence.generation = entry.file.map(|file| file.generation as u32).filter(|generation| *generation > 1);
            if let Some(MappedFile { device, .. }) = entry.file.filter(|_| shared_paths.contains(&entry.path)) {
                evidence.device = Some(device);
                continue;
            }
            match &mut entry.spec {
                Some(
                    ObjectSpec::File { build_id, .. }
                    | ObjectSpec::Module { build_id, .. }
                    | ObjectSpec::Vdso { build_id },
                ) => {
                    *build_id = build_id.take().or_else(|| by_path.get(&entry.path).map(|&id| id.clone()));
                    entry.build_id = build_id.as_ref().map(hex::encode);
                }
                Some(ObjectSpec::Kernel { .. }) => {
                    entry.build_id = kernel_build_id.as_ref().map(hex::encode);
                    if let Some(vmlinux) = image.filter(|image| image.path.is_absolute()) {
                        (entry.name, entry.path) =
                            ("[kernel.vmlinux]".into(), vmlinux.path.to_string_lossy().into_owned());
                    }
                }
                Some(ObjectSpec::Jit { pid, jitdump }) => *jitdump = self.jitdumps.get(pid).cloned(),
                Some(ObjectSpec::Named { .. } | ObjectSpec::Listed { .. }) | None => {}
            }
        }
        let mut names = FxHashSet::default();
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_file() || entry.evidence.code.is_some()) {
            entry.has_namesake = !names.insert((entry.path.clone(), entry.build_id.clone()));
        }
        let features = &header.features;
        let origin = Origin {
            hostname: features.hostname.clone(),
            os_release: features.os_release.clone(),
            arch: features.arch.clone(),
            kernel_build_id,
        };
        let any_reuses_addresses = self.entries.iter().any(ObjectEntry::reuses_addresses);
        Objects {
            carried: carried_names(features, &self.entries)
                .map_err(|damage| diagnostics.push(damage))
                .unwrap_or_default(),
            entries: self.entries,
            origin,
            symbolizer: symbolizer.clone(),
            any_reuses_addresses,
            is_clock_monotonic,
        }
    }
}

pub(in crate::index) fn is_anonymous(map: &Mmap) -> bool {
    let starts = ["//anon", "/dev/zero", "/anon_hugepage", "[stack", "[heap]", "/SYSV", "[anon:"];
    starts.iter().any(|start| map.path.starts_with(start.as_bytes())) || map.flags & Mmap::MAP_HUGETLB != 0
}

/// `/lib/modules/…/snd-hda.ko.xz` is `[snd_hda]`.
fn module_name(path: &str) -> String {
    let file = path.rsplit('/').next().unwrap_or(path);
    match file.rsplit_once(".ko") {
        Some((stem, _)) => format!("[{}]", stem.replace('-', "_")),
        None => file.into(),
    }
}
