//! The profiles in a folder, or that a glob matches.

use std::io;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, FileErrorKind};
use rustc_hash::FxHashSet;

use super::path::path_text;

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// No wildcard matches a slash, or the dot of a hidden file or folder.
pub(super) const AS_IN_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// A path, and what its folder's listing has told of it, which saves a call for each.
struct Entry {
    path: PathBuf,
    is_plain_file: bool,
    is_plain_folder: bool,
    /// Whether it, or a folder that a wildcard stood for, is a link.
    is_linked: bool,
}

impl Entry {
    fn named(path: PathBuf, is_linked: bool) -> Entry {
        Entry { path, is_plain_file: false, is_plain_folder: false, is_linked }
    }

    fn name(&self) -> String {
        path_text(self.path.file_name().unwrap_or_default().as_ref())
    }

    fn is_hidden(&self) -> bool {
        self.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    }

    /// A broken link counts, and so does what may not be looked at, so that the query reports it.
    fn could_be_profile(&self) -> bool {
        let path = &self.path;
        let is_closed_recording = || {
            let is_closed = path.join("data").metadata().is_err_and(|cause| !is_absence(&cause));
            is_closed && path.extension().is_some_and(|ending| ending == "data")
        };
        self.is_plain_file
            || match path.metadata() {
                Ok(found) => found.is_file() || PerfFile::is_directory_form(path) || is_closed_recording(),
                Err(cause) => !is_absence(&cause) || path.is_symlink(),
            }
    }

    /// None if it is no folder.
    fn children(&self) -> Result<Vec<Entry>, FileError> {
        let folder = if self.path == Path::new("") { Path::new(".") } else { &self.path };
        if self.is_plain_file || folder.metadata().map_or_else(|cause| is_absence(&cause), |it| !it.is_dir()) {
            return Ok(Vec::new());
        }
        let child = |entry: io::Result<std::fs::DirEntry>| {
            let (name, kind) = entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))?;
            let (path, is_linked) = (self.path.join(name), self.is_linked || kind.is_symlink());
            Ok(Entry { path, is_plain_file: kind.is_file(), is_plain_folder: kind.is_dir(), is_linked })
        };
        let children: io::Result<_> = folder.read_dir().and_then(|entries| entries.map(child).collect());
        children.map_err(|cause| cannot_list(folder, &cause))
    }
}

/// Whether nothing is there, as against something that cannot be reached.
fn is_absence(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub(super) fn cannot_list(folder: &Path, cause: &io::Error) -> FileError {
    let message = format!("{}: cannot list the folder: {cause}", folder.display());
    FileError::new(FileErrorKind::Io(cause.kind()), folder, message)
}

pub(super) fn is_folder(path: &Path) -> bool {
    path.is_dir() && !PerfFile::is_directory_form(path)
}

/// Leaves out hidden files, and the `.old` copy that a recorder keeps of its last output.
pub(super) fn profiles_in(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut entries = Entry::named(folder.into(), false).children()?;
    entries.retain(|entry| !entry.is_hidden() && entry.path.extension().is_none_or(|ending| ending != "old"));
    Ok(each_once(entries))
}

pub(super) fn profiles_matching(pattern: &Path) -> Result<Vec<PathBuf>, FileError> {
    Ok(each_once(expand(pattern)?))
}

/// Whether a glob, or a plain path, matches any folder.
pub(super) fn matches_folder(pattern: &Path) -> bool {
    expand(pattern).is_ok_and(|entries| entries.iter().any(|entry| entry.path.is_dir()))
}

pub(super) fn parse_glob(part: &str, whole: &Path) -> Result<Pattern, FileError> {
    let kind = FileErrorKind::Io(io::ErrorKind::InvalidInput);
    Pattern::new(part).map_err(|cause| FileError::new(kind, whole, format!("{}: {cause}", whole.display())))
}

/// The glob crate's own walk follows links under `**`, and passes over names that are not UTF-8.
fn expand(pattern: &Path) -> Result<Vec<Entry>, FileError> {
    let mut found = vec![Entry::named(PathBuf::new(), false)];
    let last_star = pattern.ends_with("**").then_some("*".as_ref());
    for part in pattern.iter().chain(last_star) {
        let text = path_text(part.as_ref());
        if !text.contains(WILDCARDS) {
            found = found.iter().map(|entry| Entry::named(entry.path.join(part), entry.is_linked)).collect();
        } else if text == "**" {
            let mut next = 0;
            while let Some(folder) = found.get(next) {
                found
                    .extend(folder.children()?.into_iter().filter(|child| child.is_plain_folder && !child.is_hidden()));
                next += 1;
            }
        } else {
            let glob = parse_glob(&text, pattern)?;
            let children = found.iter().map(Entry::children).collect::<Result<Vec<_>, _>>()?;
            found = children
                .into_iter()
                .flatten()
                .filter(|child| glob.matches_with(&child.name(), AS_IN_A_SHELL))
                .collect();
        }
    }
    Ok(found)
}

/// The profiles among `entries`, in order.
fn each_once(mut entries: Vec<Entry>) -> Vec<PathBuf> {
    entries.retain(Entry::could_be_profile);
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    // A link such as `latest` would count its run twice.
    if entries.iter().any(|entry| entry.is_linked) {
        let real = |entry: &Entry| entry.path.canonicalize().ok();
        let mut listed: FxHashSet<_> = entries.iter().filter(|entry| !entry.is_linked).filter_map(real).collect();
        entries.retain(|entry| !entry.is_linked || real(entry).is_none_or(|path| listed.insert(path)));
    }
    let mut paths = Vec::from_iter(entries.into_iter().map(|entry| entry.path));
    // So would `**`, which matches a --threads directory and then its files.
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
