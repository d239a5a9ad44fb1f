//! From a PROFILE argument to names and paths.

use std::io;
use std::path::{Path, PathBuf};

use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, FileErrorKind};

use super::ProfilePath;

pub(super) enum Source {
    /// Standard input, under this name.
    Stdin(String),
    One(ProfilePath),
    /// A folder or glob. It may be empty.
    Many(Vec<ProfilePath>),
}

impl Source {
    /// A path that exists wins over reading it as `NAME=PATH` or as a glob.
    pub fn parse(argument: &str) -> Result<Source, FileError> {
        let (name, text) = match argument.split_once('=') {
            Some((name, path)) if !name.is_empty() && !name.contains('/') && !Path::new(argument).exists() => {
                (Some(name), path)
            }
            _ => (None, argument),
        };
        let path = Path::new(text);
        let paths = if text == "-" {
            return Ok(Source::Stdin(name.unwrap_or(text).into()));
        } else if is_folder(path) {
            list_folder(path)?
        } else if !path.exists() && text.contains(['*', '?', '[']) {
            matches_of(text)?
        } else {
            return Ok(Source::One(ProfilePath::new(name.unwrap_or(text).into(), path.into())));
        };
        let named = |path: PathBuf| match name {
            Some(name) => {
                ProfilePath::new(format!("{name}/{}", path.strip_prefix(text).unwrap_or(&path).display()), path)
            }
            None => ProfilePath::new(path.display().to_string(), path),
        };
        Ok(Source::Many(paths.into_iter().map(named).collect()))
    }

    /// A file or folder, whatever characters its name has.
    pub fn of_path(path: &Path) -> Result<Source, FileError> {
        let named = |path: PathBuf| ProfilePath::new(path.display().to_string(), path);
        if is_folder(path) {
            return Ok(Source::Many(list_folder(path)?.into_iter().map(named).collect()));
        }
        Ok(Source::One(named(path.into())))
    }
}

fn is_folder(path: &Path) -> bool {
    path.is_dir() && !PerfFile::is_directory_form(path)
}

fn list_folder(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    profiles_in(folder).map_err(|cause| {
        let message = format!("{}: cannot list the folder: {cause}", folder.display());
        FileError::new(FileErrorKind::Io(cause.kind()), folder, message)
    })
}

/// Leaves out hidden files, and the `.old` copy that a recorder keeps of its last output.
fn profiles_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        // The listing tells plain files apart, which saves a call for each.
        if !is_hidden(&path)
            && path.extension().is_none_or(|ending| ending != "old")
            && (entry.file_type().is_ok_and(|kind| kind.is_file()) || could_be_profile(&path))
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// A broken link counts, so that it is reported.
fn could_be_profile(path: &Path) -> bool {
    path.is_file() || PerfFile::is_directory_form(path) || path.is_symlink() && !path.exists()
}

/// As in a shell, `*` matches no hidden file.
fn matches_of(pattern: &str) -> Result<Vec<PathBuf>, FileError> {
    let refuse = |kind, cause: &dyn std::fmt::Display| {
        FileError::new(FileErrorKind::Io(kind), pattern, format!("{pattern}: {cause}"))
    };
    let names_hidden_files = pattern.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
    let mut paths: Vec<PathBuf> = glob::glob(pattern)
        .map_err(|cause| refuse(io::ErrorKind::InvalidInput, &cause))?
        .collect::<Result<_, _>>()
        .map_err(|cause| refuse(cause.error().kind(), &cause))?;
    // glob's own option for this panics on a name that is not UTF-8.
    paths.retain(|path| (names_hidden_files || !is_hidden(path)) && could_be_profile(path));
    paths.sort();
    // `**` matches a --threads directory and then its files, which would count its samples twice.
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(paths)
}
