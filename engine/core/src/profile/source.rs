//! Parses a PROFILE argument into names and paths.

use std::path::Path;

use itertools::Itertools;
use perfql_profile::{FileError, FileErrorKind};

use super::listing::{WILDCARDS, is_folder, matches_folder, profiles_in, profiles_matching};
use super::path::{S3_SCHEME, path_of, path_text};
use super::{ProfilePath, s3};

#[derive(Clone)]
pub(super) enum Source {
    /// Standard input, under this name.
    Stdin(String),
    One(ProfilePath),
    /// A folder, glob or prefix. It may be empty.
    Many(Vec<ProfilePath>),
}

/// Splits `NAME=PATH`, unless the whole argument is an existing path or starts with an existing `key=value` folder.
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

pub(super) fn is_named(argument: &str) -> bool {
    split_name(argument).0.is_some()
}

pub(super) fn is_remote(argument: &str) -> bool {
    split_name(argument).1.starts_with(S3_SCHEME)
}

/// A prefix shared by the names of all profiles that `argument` can yield.
pub(super) fn name_prefix(argument: &str) -> &str {
    if let (Some(name), _) = split_name(argument) {
        return name;
    }
    let plain = argument.split(WILDCARDS).next().unwrap_or_default();
    // Expanding a local glob drops redundant slashes and dots, so stop before the first.
    let ends = ["//", "/."].iter().filter_map(|needless| plain.find(needless)).filter(|_| !is_remote(argument));
    plain[..ends.min().unwrap_or(plain.len())].trim_end_matches('/')
}

/// Concatenates the sources' paths. Of several paths to one file, it keeps the first that is not a symlink.
pub(super) fn places_once(sources: Vec<Vec<ProfilePath>>) -> Vec<ProfilePath> {
    let is_single = sources.len() == 1;
    let places = sources.concat();
    if is_single {
        return places;
    }
    let real = |place: &ProfilePath| place.path.canonicalize().unwrap_or_else(|_| place.path.clone()).into_os_string();
    let links_last = places.iter().enumerate().sorted_by_cached_key(|(_, place)| place.path.is_symlink());
    let kept = links_last.unique_by(|(_, place)| real(place)).sorted_by_key(|(position, _)| *position);
    kept.map(|(_, place)| place.clone()).collect()
}

impl Source {
    /// The source's paths. Empty for standard input.
    pub fn into_places(self) -> Vec<ProfilePath> {
        match self {
            Source::Stdin(_) => Vec::new(),
            Source::One(place) => vec![place],
            Source::Many(places) => places,
        }
    }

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

    /// A file or folder, taken literally: no wildcards and no `NAME=`.
    pub fn of_path(path: &Path) -> Result<Source, FileError> {
        if is_folder(path) {
            return Ok(Source::Many(profiles_in(path)?.into_iter().map(ProfilePath::of).collect()));
        }
        Ok(Source::One(ProfilePath::of(path.into())))
    }
}

/// The error for a folder or glob without profiles. `given` is the source as the user wrote it.
pub(super) fn no_profiles_in(given: &Path) -> FileError {
    let text = path_text(given);
    let beneath = path_of(split_name(&text).1).join("*");
    let advice = match profiles_matching(&beneath).is_ok_and(|found| !found.is_empty()) || matches_folder(&beneath) {
        true => format!("for those in the folders beneath, give '{}/**/*.data'", text.trim_end_matches('/')),
        false => "name a profile, or a folder or glob that has some".into(),
    };
    FileError::new(FileErrorKind::Empty, given, format!("{text}: no profile is there; {advice}"))
}
