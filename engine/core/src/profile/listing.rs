//! The profiles in a folder, or that a glob matches.

use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use itertools::Itertools;
use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, FileErrorKind};
use walkdir::{DirEntry, WalkDir};

use super::path::path_text;

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A glob with shell semantics: wildcards match neither a slash nor the leading dot of a hidden name.
pub(super) struct ShellGlob {
    whole: GlobMatcher,
    /// The parts of the glob that start with a dot.
    hidden_parts: Vec<GlobMatcher>,
}

impl ShellGlob {
    /// Compiles `glob`. Errors cite `source`, the full pattern that it is part of.
    pub fn new(glob: &str, source: &Path) -> Result<ShellGlob, FileError> {
        let compile = |glob| match GlobBuilder::new(glob).literal_separator(true).backslash_escape(false).build() {
            Ok(glob) => Ok(glob.compile_matcher()),
            Err(cause) => {
                let message = format!("{}: {}", source.display(), cause.kind());
                Err(FileError::new(FileErrorKind::Io(io::ErrorKind::InvalidInput), source, message))
            }
        };
        let hidden_parts = glob.split('/').filter(|part| part.starts_with('.')).map(compile).try_collect()?;
        Ok(ShellGlob { whole: compile(glob)?, hidden_parts })
    }

    pub fn matches(&self, path: &str) -> bool {
        let is_spelled_out = |name: &str| self.hidden_parts.iter().any(|part| part.is_match(name));
        self.whole.is_match(path) && path.split('/').filter(|name| name.starts_with('.')).all(is_spelled_out)
    }
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// Lists the entries that pass `keeps`, down to `depth` levels below `folder`, without following symlinks below it.
fn walk(folder: &Path, depth: usize, keeps: impl FnMut(&DirEntry) -> bool) -> Result<Vec<PathBuf>, FileError> {
    let start = if folder == Path::new("") { Path::new(".") } else { folder };
    let mut found = Vec::new();
    for entry in WalkDir::new(start).min_depth(1).max_depth(depth).into_iter().filter_entry(keeps) {
        match entry {
            Ok(entry) => found.push(folder.join(entry.path().strip_prefix(start).unwrap_or(entry.path()))),
            Err(error) => {
                if let Some(cause) = error.io_error().filter(|cause| !is_absence(cause)) {
                    return Err(cannot_list(error.path().unwrap_or(start), cause));
                }
            }
        }
    }
    Ok(found)
}

/// Broken symlinks and inaccessible paths count as possible profiles, so that the query reports them.
fn could_be_profile(path: &Path) -> bool {
    let is_closed_recording = || {
        let is_closed = path.join("data").metadata().is_err_and(|cause| !is_absence(&cause));
        is_closed && path.extension().is_some_and(|ending| ending == "data")
    };
    match path.metadata() {
        Ok(found) => found.is_file() || PerfFile::is_directory_form(path) || is_closed_recording(),
        Err(cause) => !is_absence(&cause) || path.is_symlink(),
    }
}

/// Whether the error means that the path does not exist, as opposed to being inaccessible.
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

/// The profiles in `folder`, without hidden files and the `.old` backup of a recorder's previous output.
pub(super) fn profiles_in(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let is_old = |entry: &DirEntry| entry.path().extension().is_some_and(|ending| ending == "old");
    Ok(each_once(walk(folder, 1, |entry| !is_hidden(entry) && !is_old(entry))?))
}

pub(super) fn profiles_matching(pattern: &Path) -> Result<Vec<PathBuf>, FileError> {
    Ok(each_once(expand(pattern)?))
}

/// Whether a glob, or a plain path, matches any folder.
pub(super) fn matches_folder(pattern: &Path) -> bool {
    expand(pattern).is_ok_and(|paths| paths.iter().any(|path| path.is_dir()))
}

/// Expands a glob one path component at a time, so that only folders that can match are listed.
fn expand(pattern: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut found = vec![PathBuf::new()];
    let last_star = pattern.ends_with("**").then_some("*".as_ref());
    for part in pattern.iter().chain(last_star) {
        let text = path_text(part.as_ref());
        if !text.contains(WILDCARDS) {
            found.iter_mut().for_each(|path| path.push(part));
        } else if text == "**" {
            for folder in found.clone() {
                found.extend(walk(&folder, usize::MAX, |entry| entry.file_type().is_dir() && !is_hidden(entry))?);
            }
        } else {
            let glob = ShellGlob::new(&text, pattern)?;
            let matches = |entry: &DirEntry| glob.matches(&path_text(entry.file_name().as_ref()));
            found = found.iter().map(|folder| walk(folder, 1, matches)).flatten_ok().try_collect()?;
        }
    }
    Ok(found)
}

/// The profiles among `paths`, sorted and deduplicated.
fn each_once(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.retain(|path| could_be_profile(path));
    // A symlink such as `latest` would count its run twice, so keep only the path with the fewest symlinks.
    let links = |path: &PathBuf| path.ancestors().filter(|part| part.is_symlink()).count();
    let by_file = paths.into_iter().into_group_map_by(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
    let most_direct =
        |same: Vec<PathBuf>| same.into_iter().reduce(|a, b| if (links(&a), &a) <= (links(&b), &b) { a } else { b });
    let mut paths = by_file.into_values().filter_map(most_direct).sorted().collect_vec();
    // `**` matches both a --threads directory and its files. Keep only the directory.
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
