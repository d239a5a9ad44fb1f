//! A profile's name and location.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(super) const S3_SCHEME: &str = "s3://";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ProfilePath {
    pub name: String,
    /// The path as the user gave it.
    pub path: PathBuf,
    /// The base directory of a relative `path`. Empty for this process's working directory.
    pub base: PathBuf,
    /// Set for an object in S3.
    pub object: Option<ObjectVersion>,
}

/// An S3 object's size and ETag, from a listing. A replaced object therefore has a different [`ProfilePath`].
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ObjectVersion {
    pub bytes: u64,
    pub tag: Option<String>,
}

impl ProfilePath {
    pub fn new(name: String, path: PathBuf) -> ProfilePath {
        ProfilePath { name, path, base: PathBuf::new(), object: None }
    }

    /// A profile named after its path.
    pub fn of(path: PathBuf) -> ProfilePath {
        ProfilePath::new(path_text(&path), path)
    }

    pub fn location(&self) -> PathBuf {
        if self.object.is_some() { self.path.clone() } else { self.base.join(&self.path) }
    }
}

/// Converts a path to a profile name, which [`Session::open`](crate::Session::open) also accepts. Bytes that are not
/// UTF-8 are escaped like `\xff`, so that names do not collide.
pub fn path_text(path: &Path) -> String {
    let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// The inverse of [`path_text`], unless a file with the literal name `text` exists.
pub(super) fn path_of(text: &str) -> PathBuf {
    let mut pieces = text.split(r"\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte @ 0x80..) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            _ => bytes.extend(br"\x".iter().chain(piece.as_bytes())),
        }
    }
    if bytes == text.as_bytes() || Path::new(text).exists() { text.into() } else { OsString::from_vec(bytes).into() }
}

/// The `key=value` folders of a path, outermost first.
pub(super) fn folder_labels(path: &Path) -> Vec<(String, String)> {
    let folders = path.parent().into_iter().flatten().map(|folder| path_text(folder.as_ref()));
    let label = |folder: String| folder.splitn(2, '=').map(String::from).collect_tuple();
    folders.filter_map(label).filter(|(key, _): &(String, String)| !key.is_empty()).collect()
}
