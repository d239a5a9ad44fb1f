//! From a PROFILE argument to names and paths.

use std::path::Path;

use perfql_profile::{FileError, FileErrorKind};

use super::listing::{WILDCARDS, is_folder, matches_folder, profiles_in, profiles_matching};
use super::path::{S3_SCHEME, path_of, path_text};
use super::{ProfilePath, s3};

pub(super) enum Source {
    /// Standard input, under this name.
    Stdin(String),
    One(ProfilePath),
    /// A folder, glob or prefix. It may be empty.
    Many(Vec<ProfilePath>),
}

/// The two parts of `NAME=PATH`. A path that exists wins over that reading, as does one that starts in a `key=value` folder.
fn split_name(argument: &str) -> (Option<&str>, &str) {
    let first = argument.split('/').next().unwrap_or_default();
    match argument.split_once('=') {
        Some((name, path))
            if !name.is_empty()
                && !name.contains('/')
                && !path_of(argument).exists()
                && !matches_folder(&path_of(first)) =>
        {
            (Some(name), path)
        }
        _ => (None, argument),
    }
}

impl Source {
    pub fn parse(argument: &str) -> Result<Source, FileError> {
        let (name, text) = split_name(argument);
        let path = path_of(text);
        let mut source = if text == "-" {
            return Ok(Source::Stdin(name.unwrap_or(text).into()));
        } else if text.starts_with(S3_SCHEME) {
            match s3::list(text)? {
                listed if listed.len() == 1 && listed[0].name == text => Source::One(listed[0].clone()),
                listed => Source::Many(listed),
            }
        } else if !path.exists() && text.contains(WILDCARDS) {
            Source::Many(profiles_matching(&path)?.into_iter().map(ProfilePath::of).collect())
        } else {
            Source::of_path(&path)?
        };
        match (name, &mut source) {
            (Some(name), Source::One(place)) => place.name = name.into(),
            (Some(name), Source::Many(places)) => places.iter_mut().for_each(|place| {
                place.name = format!("{name}/{}", path_text(place.path.strip_prefix(&path).unwrap_or(&place.path)))
            }),
            _ => {}
        }
        Ok(source)
    }

    /// A file or folder, whatever characters its name has.
    pub fn of_path(path: &Path) -> Result<Source, FileError> {
        if is_folder(path) {
            return Ok(Source::Many(profiles_in(path)?.into_iter().map(ProfilePath::of).collect()));
        }
        Ok(Source::One(ProfilePath::of(path.into())))
    }
}

/// Why a folder or glob, as the user wrote it, cannot be opened.
pub(super) fn no_profiles_in(given: &Path) -> FileError {
    let text = path_text(given);
    let beneath = path_of(split_name(&text).1).join("*");
    let advice = match profiles_matching(&beneath).is_ok_and(|found| !found.is_empty()) || matches_folder(&beneath) {
        true => format!("for those in the folders beneath, give '{}/**/*.data'", text.trim_end_matches('/')),
        false => "name a perf.data file, or a folder or glob that has some".into(),
    };
    FileError::new(FileErrorKind::Empty, given, format!("{text}: no profile is there; {advice}"))
}
