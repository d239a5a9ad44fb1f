//! A named profile in `~/.aws/credentials` and `~/.aws/config`.

use std::collections::HashMap;
use std::io::ErrorKind::NotFound;
use std::path::PathBuf;

use itertools::Itertools;
use object_store::aws::AmazonS3ConfigKey as Key;

pub(super) type Settings = HashMap<Key, String>;

const UNDERSTOOD: [(&str, Key); 5] = [
    ("aws_access_key_id", Key::AccessKeyId),
    ("aws_secret_access_key", Key::SecretAccessKey),
    ("aws_session_token", Key::Token),
    ("region", Key::DefaultRegion),
    ("endpoint_url", Key::Endpoint),
];

/// Unsupported settings. With any of them, the profile's keys are not its identity, or its endpoint is set elsewhere.
const NOT_UNDERSTOOD: [&str; 5] = ["role_arn", "sso_session", "sso_start_url", "credential_process", "services"];

/// Reads an AWS profile's settings. Fails unless it has its own access keys.
pub(super) fn read_profile(name: &str) -> Result<Settings, String> {
    let paths =
        [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")].map(|(variable, file)| {
            let usual = || std::env::home_dir().unwrap_or_default().join(".aws").join(file);
            std::env::var_os(variable).filter(|path| !path.is_empty()).map_or_else(usual, PathBuf::from)
        });
    let mut entries = HashMap::new();
    for path in &paths {
        match std::fs::read(path) {
            Ok(bytes) => entries.extend(section(&encoding_rs::UTF_8.decode(&bytes).0, name)),
            Err(cause) if cause.kind() == NotFound => {}
            Err(cause) => return Err(format!("cannot read {} for AWS_PROFILE: {cause}", path.display())),
        }
    }
    if let Some(entry) = NOT_UNDERSTOOD.iter().find(|entry| entries.contains_key(**entry)) {
        return Err(format!(
            "AWS_PROFILE={name} uses {entry}, which perfql does not follow; set the variables that `aws configure export-credentials --format env` prints, and unset AWS_PROFILE"
        ));
    }
    let settings =
        Settings::from_iter(UNDERSTOOD.iter().filter_map(|(entry, key)| Some((*key, entries.remove(*entry)?))));
    if !settings.contains_key(&Key::AccessKeyId) || !settings.contains_key(&Key::SecretAccessKey) {
        let paths = paths.iter().map(|path| path.display()).join(" or ");
        return Err(format!("AWS_PROFILE={name} has no keys in {paths}; correct the name, or unset it"));
    }
    Ok(settings)
}

/// The entries under `[NAME]` or `[profile NAME]`.
fn section(text: &str, name: &str) -> Vec<(String, String)> {
    let (mut entries, mut is_inside) = (Vec::new(), false);
    for line in text.lines().map(str::trim) {
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_inside = heading.trim().trim_start_matches("profile ").trim().trim_matches('"') == name;
        } else if let Some((key, value)) = line.split_once('=').filter(|_| is_inside) {
            entries.extend(value.split_whitespace().next().map(|value| (key.trim().to_lowercase(), value.to_owned())));
        }
    }
    entries
}
