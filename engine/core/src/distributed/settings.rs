//! Sends the session's execution settings, such as its time zone, to a worker in a request header.

use std::collections::HashMap;
use std::sync::LazyLock;

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::config::ConfigOptions;
use tonic::codegen::http::HeaderMap;

const HEADER: &str = "perfql-settings";

fn of_execution(options: &ConfigOptions) -> HashMap<String, String> {
    let entries = options.entries().into_iter().filter(|entry| entry.key.starts_with("datafusion.execution."));
    entries.filter_map(|entry| Some((entry.key, entry.value?))).collect()
}

/// Adds the settings that differ from the defaults to `headers`.
pub(super) fn send(options: &ConfigOptions, headers: &mut HeaderMap) {
    static DEFAULTS: LazyLock<HashMap<String, String>> = LazyLock::new(|| of_execution(&ConfigOptions::new()));
    let mut changed = of_execution(options);
    changed.retain(|key, value| DEFAULTS.get(key) != Some(value));
    headers.insert(HEADER, hex::encode(serde_json::json!(changed).to_string()).parse().expect("hex digits"));
}

pub(super) fn receive(headers: &HeaderMap, options: &mut ConfigOptions) -> Result<()> {
    let Some(sent) = headers.get(HEADER) else { return Ok(()) };
    let changed: Option<HashMap<String, String>> =
        hex::decode(sent).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let changed =
        changed.ok_or_else(|| exec_datafusion_err!("cannot read the settings; run one version everywhere"))?;
    changed.iter().try_for_each(|(key, value)| options.set(key, value))
}
