//! From a PROFILE argument to names and paths.

use std::io;
use std::path::{Path, PathBuf};

use perfql_perfdata::PerfFile;

use crate::error::{Error, Result};

pub(super) enum Source {
    /// Standard input, under this name.
    Stdin(String),
    One(String, PathBuf),
    Many(Vec<(String, PathBuf)>),
}

impl Source {
    /// A path that exists wins over reading it as `NAME=PATH` or as a glob.
    pub fn parse(argument: &str) -> Result<Source> {
        let (name, text) = match argument.split_once('=') {
            Some((name, path)) if !name.is_empty() && !name.contains('/') && !Path::new(argument).exists() => {
                (Some(name), path)
            }
            _ => (None, argument),
        };
        let path = Path::new(text);
        let paths = if text == "-" {
            return Ok(Source::Stdin(name.unwrap_or(text).into()));
        } else if path.is_dir() && !PerfFile::is_directory_form(path) {
            profiles_in(path).map_err(|cause| Error::Profile(format!("{text}: cannot list the folder: {cause}")))?
        } else if !path.exists() && text.contains(['*', '?', '[']) {
            matches_of(text)?
        } else {
            return Ok(Source::One(name.unwrap_or(text).into(), path.into()));
        };
        if paths.is_empty() {
            return Err(Error::Profile(format!(
                "{text}: no profile is there; name a perf.data file, or a folder or glob that has some"
            )));
        }
        let named = |path: PathBuf| match name {
            Some(name) => (format!("{name}/{}", path.strip_prefix(text).unwrap_or(&path).display()), path),
            None => (path.display().to_string(), path),
        };
        Ok(Source::Many(paths.into_iter().map(named).collect()))
    }
}

fn could_be_profile(path: &Path) -> bool {
    path.is_file() || PerfFile::is_directory_form(path)
}

/// Leaves out hidden files, and the `.old` copy that a recorder keeps of its last output.
fn profiles_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        if !name.as_encoded_bytes().starts_with(b".")
            && path.extension().is_none_or(|ending| ending != "old")
            && could_be_profile(&path)
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn matches_of(pattern: &str) -> Result<Vec<PathBuf>> {
    let refuse = |cause: &dyn std::fmt::Display| Error::Profile(format!("{pattern}: {cause}"));
    let paths: Vec<PathBuf> = glob::glob(pattern)
        .map_err(|cause| refuse(&cause))?
        .collect::<Result<_, _>>()
        .map_err(|cause| refuse(&cause))?;
    Ok(paths.into_iter().filter(|path| could_be_profile(path)).collect())
}
