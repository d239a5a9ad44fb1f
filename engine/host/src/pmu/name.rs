//! PMU names: which are core, how they sort, and which form a family.

/// Whether the name alone makes a PMU a core PMU, even without a `cpus` file.
pub fn is_core_name(name: &str) -> bool {
    matches!(name, "cpu" | "cpum_cf")
}

/// Splits `uncore_imc_1` into `uncore_imc` and 1. The suffix is decimal, or three or more hex digits.
fn split_instance(name: &str) -> Option<(&str, u64)> {
    let (family, suffix) = name.rsplit_once('_')?;
    let is_instance = suffix.bytes().all(|byte| byte.is_ascii_digit())
        || suffix.len() >= 3 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Decimal suffixes keep their order when read as hex.
    Some((family, u64::from_str_radix(suffix, 16).ok().filter(|_| is_instance)?))
}

/// The name without the suffix that numbers the instances of a family.
pub fn family(name: &str) -> &str {
    split_instance(name).map_or(name, |(family, _)| family)
}

/// Orders by family, and then by instance as a number.
pub fn sort_key(name: &str) -> (&str, Option<u64>, &str) {
    (family(name), split_instance(name).map(|(_, instance)| instance), name)
}

/// Whether the PMU part of an event selects `name`: itself, its family or a glob, with or without `uncore_`.
pub(crate) fn selects(pattern: &glob::Pattern, name: &str) -> bool {
    let short = name.strip_prefix("uncore_").unwrap_or(name);
    [name, family(name), short, family(short)].iter().any(|candidate| pattern.matches(candidate))
}
