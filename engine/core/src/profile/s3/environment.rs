//! A bucket's endpoint and credentials, from the `AWS_*` environment variables.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use object_store::ClientOptions;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use url::Url;

use super::shared_files::{Settings, read_profile};

const LONGEST_STALL: Duration = Duration::from_secs(20);

/// Credential sources tried before the instance role, in order: the variable that selects each, and one it requires.
const ROLES: [(&str, Option<&str>); 3] = [
    ("AWS_WEB_IDENTITY_TOKEN_FILE", Some("AWS_ROLE_ARN")),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", None),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", Some("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")),
];

pub(super) struct Access {
    /// The bucket's URL, without a trailing slash.
    pub url: String,
    pub region: String,
    /// `None` for a public bucket.
    pub credentials: Option<AwsCredentialProvider>,
    pub requester_pays: bool,
    pub client: HttpClient,
    pub longest_stall: Duration,
}

/// An empty variable counts as unset, as in AWS's own tools.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_true(value: &str) -> bool {
    ["true", "1", "yes", "y", "on"].contains(&value.trim().to_ascii_lowercase().as_str())
}

fn invalid(message: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message.to_string())
}

pub(super) fn access_to(bucket: &str) -> io::Result<Access> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    let settings = settings()?;
    let is_on = |key| settings.get(&key).is_some_and(|value| is_true(value));
    let region = settings.get(&Key::Region).or(settings.get(&Key::DefaultRegion)).map_or("us-east-1", String::as_str);
    if !is_name(bucket) || !is_name(region) {
        return Err(invalid("a bucket's name and AWS_REGION are made of letters, digits, dots and dashes"));
    }
    let endpoint = settings.get(&Key::S3Endpoint).or(settings.get(&Key::Endpoint)).map(|it| it.trim_end_matches('/'));
    let url = match (endpoint, is_on(Key::VirtualHostedStyleRequest)) {
        (Some(endpoint), true) => endpoint.to_owned(),
        (Some(endpoint), false) => format!("{endpoint}/{bucket}"),
        (None, true) => format!("https://{bucket}.s3.{region}.amazonaws.com"),
        (None, false) => format!("https://s3.{region}.amazonaws.com/{bucket}"),
    };
    let scheme = Url::parse(&url).ok().map(|url| url.scheme().to_owned());
    let Some(scheme @ ("http" | "https")) = scheme.as_deref() else {
        return Err(invalid("the endpoint is not a URL; write AWS_ENDPOINT_URL like https://HOST:PORT"));
    };
    let options = settings.iter().fold(ClientOptions::new(), |options, (key, value)| match key {
        Key::Client(key) => options.with_config(*key, value),
        _ => options,
    });
    let options = options.with_timeout_disabled().with_allow_http(scheme == "http");
    Ok(Access {
        url,
        region: region.into(),
        credentials: (!is_on(Key::SkipSignature)).then(|| credentials(bucket, &settings)).transpose()?,
        requester_pays: is_on(Key::RequestPayer),
        client: ReqwestConnector::default().connect(&options).map_err(invalid)?,
        longest_stall: longest_stall()?,
    })
}

/// The S3 settings. Environment variables override the profile that `AWS_PROFILE` names.
fn settings() -> io::Result<Settings> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let setting = |name: String| Some((name.to_ascii_lowercase().parse().ok()?, variable(&name)?));
    let mut settings: Settings = HashMap::from_iter(names.filter(|name| name.starts_with("AWS_")).filter_map(setting));
    let Some(name) = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE")) else { return Ok(settings) };
    let mut profile = read_profile(&name).map_err(invalid)?;
    // Reject the conflict, since AWS's own tools disagree on whether the profile or the key wins.
    if settings.get(&Key::AccessKeyId).is_some_and(|id| profile.get(&Key::AccessKeyId) != Some(id)) {
        return Err(invalid(format!(
            "AWS_PROFILE={name} and AWS_ACCESS_KEY_ID name two identities; unset one of them"
        )));
    }
    settings.retain(|key, _| ![Key::AccessKeyId, Key::SecretAccessKey, Key::Token].contains(key));
    profile.extend(settings);
    Ok(profile)
}

/// Validates the credential settings first, because `object_store` falls back to the EC2 instance role when another
/// identity is only partly configured, and ignores `AWS_EC2_METADATA_DISABLED`.
fn credentials(bucket: &str, settings: &Settings) -> io::Result<AwsCredentialProvider> {
    let keys = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token].map(|key| settings.get(&key));
    if keys.iter().flatten().any(|key| key.chars().any(char::is_control)) {
        return Err(invalid("an AWS key or token holds a line break or another control character; set it again"));
    }
    match (keys, ROLES.iter().find(|(asks, _)| variable(asks).is_some())) {
        ([Some(_), Some(_), _], _) => {}
        ([Some(_), ..] | [_, Some(_), _] | [.., Some(_)], _) => {
            return Err(invalid("the keys are incomplete; set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
        }
        (_, Some((asks, Some(needed)))) if variable(needed).is_none() => {
            return Err(invalid(format!("{asks} is set, but {needed} is not; set both or neither")));
        }
        (_, None) if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| is_true(&value)) => {
            let message = "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";
            return Err(io::Error::new(ErrorKind::PermissionDenied, message));
        }
        _ => {}
    }
    let builder =
        settings.iter().fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(*key, value));
    Ok(builder.with_bucket_name(bucket).build().map_err(invalid)?.credentials().clone())
}

fn longest_stall() -> io::Result<Duration> {
    let Some(text) = variable("PERFQL_S3_TIMEOUT") else { return Ok(LONGEST_STALL) };
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| invalid("PERFQL_S3_TIMEOUT is a number of seconds, such as 60"))
}
