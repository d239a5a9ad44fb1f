//! Where perfql keeps a user's files.

use std::env;
use std::path::PathBuf;

pub fn config() -> Option<PathBuf> {
    ours_under("XDG_CONFIG_HOME", ".config")
}

pub fn state() -> Option<PathBuf> {
    ours_under("XDG_STATE_HOME", ".local/state")
}

fn ours_under(variable: &str, in_home: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(env::home_dir()?.join(in_home)))?.join("perfql"))
}

/// Expands a leading `~/`, in a path that no shell has seen.
pub fn with_home(path: &str) -> PathBuf {
    path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| path.into())
}
