//! The checks on every output file: which existing files may be replaced, and who may read the result.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use parking_lot::{Mutex, MutexGuard};
use perfql_engine::Session;
use perfql_perfdata::PerfFile;

const PROFILE: &str = "a profile";

/// The magic numbers of files that cannot be regenerated, each with its description for the error message.
const IRREPLACEABLE: [(&[u8], &str); 7] = [
    (b"FLR\0", PROFILE),
    (b"PERFILE2", PROFILE),
    (b"2ELIFREP", PROFILE),
    (b"PERFFILE", PROFILE),
    (b"\x7fELF", "a program, which its profiles need"),
    (b"DTiJ", "a jitdump, which its profile needs"),
    (b"JiTD", "a jitdump, which its profile needs"),
];

fn irreplaceable_kind(file: File) -> io::Result<Option<&'static str>> {
    let mut start = Vec::new();
    file.take(8).read_to_end(&mut start)?;
    Ok(IRREPLACEABLE.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, kind)| *kind))
}

/// Tracks the files that the command reads. Clones share the same state.
#[derive(Clone, Default)]
pub struct Guard(Arc<Mutex<Inputs>>);

#[derive(Default)]
struct Inputs {
    sessions: Vec<Session>,
    /// Profiles that were read without a session.
    profiles: Vec<PathBuf>,
    /// Query and symbol files. They must not be overwritten, but do not restrict the output's permissions.
    others: Vec<PathBuf>,
}

impl Inputs {
    /// The files that rows come from.
    fn data(&self) -> Vec<PathBuf> {
        let of_sessions = self.sessions.iter().flat_map(|session| [session.profile_paths(), session.data_files()]);
        of_sessions.flatten().chain(self.profiles.iter().cloned()).collect()
    }
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Guard")
    }
}

impl Guard {
    fn inputs(&self) -> MutexGuard<'_, Inputs> {
        self.0.lock()
    }

    /// Protects every file that the session has read or will read.
    pub fn watch(&self, session: &Session) {
        self.inputs().sessions.push(session.clone());
    }

    pub fn add_profile(&self, path: &Path) {
        self.inputs().profiles.push(path.into());
    }

    pub fn protect(&self, path: impl Into<PathBuf>) {
        self.inputs().others.push(path.into());
    }

    /// Fails if `target` is a recording, a part of one, a program, or an input under any name.
    pub(super) fn check(&self, target: &Path) -> Result<()> {
        let Ok(existing) = fs::metadata(target) else { return Ok(()) };
        let is_archived = [".gz", ".zst", ".xz", ".bz2", ".zip"]
            .iter()
            .any(|it| target.to_string_lossy().ends_with(&format!(".data{it}")));
        ensure!(!is_archived || existing.len() == 0, "it is a compressed profile; choose another name");
        if let Some(kind) = irreplaceable_kind(File::options().read(true).write(true).open(target)?)? {
            bail!("it is {kind}; choose another name");
        }
        ensure!(!PerfFile::is_part_of_directory(target), "it is a part of a profile; choose another name");
        let inputs = self.inputs();
        let is_target = |input: Metadata| (input.dev(), input.ino()) == (existing.dev(), existing.ino());
        let mut paths = inputs.data().into_iter().chain(inputs.others.iter().cloned()).chain(["/dev/stdin".into()]);
        ensure!(
            !paths.any(|path| path.metadata().is_ok_and(is_target)),
            "it is an input of this command; choose another name"
        );
        Ok(())
    }

    /// Checks the target of `record`, which renames an existing file to `FILE.old`. The target must not be a program or
    /// jitdump, and a `FILE.old` that would be overwritten must be a profile.
    pub fn check_recording(target: &Path) -> Result<()> {
        // `None` unless the path is a readable file with something in it.
        let kind_of = |path: &Path| {
            path.metadata().ok().filter(|file| file.is_file() && file.len() > 0)?;
            File::open(path).and_then(irreplaceable_kind).ok()
        };
        let old = target.with_added_extension("old");
        match kind_of(target) {
            Some(Some(kind)) if kind != PROFILE => {
                bail!("cannot write {}: it is {kind}; choose another name", target.display())
            }
            Some(_) if kind_of(&old).is_some_and(|kind| kind != Some(PROFILE)) => {
                bail!(
                    "cannot keep {} as {}, which is no profile; move that, or choose another name",
                    target.display(),
                    old.display()
                )
            }
            _ => Ok(()),
        }
    }

    /// The permission bits allowed for an output owned by group `gid`, so that it is no more readable than its inputs.
    pub(super) fn allowed_mode(&self, gid: u32) -> u32 {
        let allowed_by = |path: PathBuf| {
            let file = if PerfFile::is_directory_form(&path) { path.join("data") } else { path };
            match file.metadata() {
                Ok(input) if input.mode() & 0o044 == 0o044 => 0o777,
                Ok(input) if input.mode() & 0o040 != 0 && input.gid() == gid => 0o770,
                // Owner only. This also covers pipes and object stores, whose permissions are unknown.
                _ => 0o700,
            }
        };
        self.inputs().data().into_iter().map(allowed_by).fold(0o777, |all, one| all & one)
    }
}
