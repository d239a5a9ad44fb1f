//! Usage errors: mistakes in what a user asked for, rather than faults in a profile or a query.

/// A mistake in a flag or a setting. The `perfql` command exits with status 2 on it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(String);

impl UsageError {
    pub fn of(message: impl Into<String>) -> anyhow::Error {
        Self(message.into()).into()
    }
}

/// `; did you mean a or b?`, or nothing if no name is near.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match near_names(typed, known).as_slice() {
        [] => String::new(),
        near => format!("; did you mean {}?", near.join(" or ")),
    }
}

/// Up to three of `known` that `typed` may be a typo for, the nearest first.
pub fn near_names<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed: String = typed.chars().take(100).flat_map(char::to_lowercase).collect();
    let allowed = (typed.len() / 3).max(1);
    let mut near: Vec<(usize, &str)> = known
        .into_iter()
        .filter_map(|name| {
            let lower = name.to_lowercase();
            let distance = strsim::osa_distance(&typed, &lower);
            let is_part = typed.len() >= 3 && lower.contains(&typed);
            (distance <= allowed || is_part).then_some((distance, name))
        })
        .collect();
    near.sort_unstable();
    near.dedup();
    near.into_iter().take(3).map(|(_, name)| name).collect()
}
