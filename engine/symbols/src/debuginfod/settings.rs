//! The variables that elfutils' debuginfod client obeys.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

/// How long to wait for a debuginfod server, and how much to take from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DownloadLimits {
    /// A server that sends less than 100 KiB in this time is given up.
    pub response: Duration,
    /// For one whole file.
    pub total: Duration,
    pub max_bytes: u64,
}

impl Default for DownloadLimits {
    fn default() -> Self {
        Self { response: Duration::from_secs(90), total: Duration::from_secs(3600), max_bytes: 16 << 30 }
    }
}

/// How files are fetched from debuginfod servers, and where they are kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DownloadSettings {
    pub limits: DownloadLimits,
    /// The folder that gdb, perf and other clients share.
    pub cache: Option<PathBuf>,
    /// perfql's own folder, for files whose signatures other clients would have checked before caching them.
    pub unverified_cache: Option<PathBuf>,
    /// Lines of `Name: value`, sent with each request.
    pub headers_file: Option<PathBuf>,
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl DownloadSettings {
    pub fn from_env() -> Self {
        let number = |variable| env::var(variable).ok()?.trim().parse::<i64>().ok();
        let positive = |variable| number(variable).filter(|value| *value > 0).map(i64::cast_unsigned);
        let usual = DownloadLimits::default();
        let total = positive("DEBUGINFOD_MAXTIME")
            .map_or(usual.total, |seconds| Duration::from_secs(seconds.min(u32::MAX.into())));
        let response = match number("DEBUGINFOD_TIMEOUT") {
            Some(seconds @ 1..) => Duration::from_secs(seconds.cast_unsigned()).min(total),
            Some(_) => total,
            None => usual.response,
        };
        let in_home = |name| Some(env::home_dir()?.join(name));
        let caches = path_in("XDG_CACHE_HOME").or_else(|| in_home(".cache"));
        let cache = path_in("DEBUGINFOD_CACHE_PATH")
            .or_else(|| in_home(".debuginfod_client_cache").filter(|old| fs::exists(old).unwrap_or(false)))
            .or_else(|| Some(caches.as_ref()?.join("debuginfod_client")));
        let unverified_cache = caches.map(|caches| caches.join("perfql/debuginfod"));
        let limits =
            DownloadLimits { response, total, max_bytes: positive("DEBUGINFOD_MAXSIZE").unwrap_or(usual.max_bytes) };
        DownloadSettings { limits, cache, unverified_cache, headers_file: path_in("DEBUGINFOD_HEADERS_FILE") }
    }
}
