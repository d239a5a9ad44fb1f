//! The names that a profile carries in its header: perfql's own, or simpleperf's.

use std::sync::Arc;

use perfql_perfdata::Features;
use perfql_symbols::{KeptObject, KeptObjects, ObjectKey};
use rustc_hash::FxHashMap;

use super::ObjectEntry;
use crate::diagnostic::Diagnostic;

/// By object id. The error is for a section that cannot be read.
pub(super) fn carried_names(
    features: &Features,
    entries: &[ObjectEntry],
) -> Result<Vec<Option<Arc<KeptObject>>>, Diagnostic> {
    if let Some(section) = &features.kept_names {
        let message =
            "the header feature KEPT_NAMES is malformed and is left out; the rest of the profile is unaffected";
        let kept =
            KeptObjects::from_bytes(&section.0).ok_or_else(|| Diagnostic::warning("bad_feature", 1, message.into()))?;
        let by_key: FxHashMap<ObjectKey, _> =
            kept.objects.into_iter().map(|it| (it.key.clone(), Arc::new(it))).collect();
        return Ok(entries.iter().map(|entry| by_key.get(&entry.key()?).cloned()).collect());
    }
    let old = features.old_symbol_files.iter().flat_map(|files| &files.0).map(|file| &file.0);
    let files = old.chain(features.symbol_files.iter().flat_map(|files| &files.0));
    let mut by_path: FxHashMap<&str, _> = files
        .filter(|file| !file.symbols.is_empty())
        .map(|file| (file.path.as_str(), (file, FxHashMap::default())))
        .collect();
    let names_of = |entry: &ObjectEntry| {
        let (file, by_bias) = by_path.get_mut(entry.path.as_str())?;
        let bias = file.bias(entry.first_code_offset())?;
        let symbols = file.symbols.iter().map(|symbol| {
            let start = symbol.address.wrapping_sub(bias);
            (start..start.saturating_add(symbol.size.into()), symbol.name.as_str())
        });
        Some(by_bias.entry(bias).or_insert_with(|| Arc::new(KeptObject::from_symbols(symbols))).clone())
    };
    Ok(entries.iter().map(names_of).collect())
}
