//! The kernel's generic hardware, software and cache events, and raw codes.

use perfql_perfdata::attr::kind;
use perfql_perfdata::event_name::{ALIASES, HARDWARE, SOFTWARE, cache_event};

/// Every name, with its type and config.
fn all() -> impl Iterator<Item = (String, u32, u64)> {
    let listed =
        |names: &'static [&str], kind| (0..).zip(names).map(move |(config, name)| (name.to_string(), kind, config));
    let cache_configs =
        (0..7).flat_map(|cache| (0..3).flat_map(move |op| [0, 1 << 16].map(|miss| cache | op << 8 | miss)));
    let caches = cache_configs.filter_map(|config| Some((cache_event(config)?, kind::CACHE, config.into())));
    listed(&HARDWARE, kind::HARDWARE).chain(listed(&SOFTWARE, kind::SOFTWARE)).chain(caches)
}

pub(super) fn names() -> impl Iterator<Item = String> {
    all().map(|(name, ..)| name)
}

/// The type and config of a hardware, software or cache event.
pub(super) fn find(name: &str) -> Option<(u32, u64)> {
    let name = ALIASES.iter().find(|alias| alias.0.eq_ignore_ascii_case(name)).map_or(name, |alias| alias.1);
    all().find(|event| event.0.eq_ignore_ascii_case(name)).map(|(_, kind, config)| (kind, config))
}

/// The config of `r1a8` or `r0x1a8`.
pub(super) fn raw_code(name: &str) -> Option<u64> {
    let digits = name.strip_prefix("r0x").or(name.strip_prefix('r'))?;
    u64::from_str_radix(digits, 16).ok()
}
