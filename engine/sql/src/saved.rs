//! Saved queries: files of SQL with a header, which perfql ships or a user keeps.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use datafusion::common::ScalarValue;
use encoding_rs::UTF_8;
use perfql_queries::SqlFile;

use super::header::Header;
use super::limits::MAX_TEXT_BYTES;
use super::parameters::Parameters;
use super::statement::{Statement, parse};
use crate::usage::UsageError;

#[derive(Clone, Debug)]
pub struct SavedQuery {
    pub name: String,
    /// The file name that errors show.
    pub file: String,
    pub text: String,
    pub header: Header,
}

impl SavedQuery {
    pub fn new(name: &str, file: String, text: String) -> Self {
        Self { name: name.into(), file, header: Header::parse(&text), text }
    }

    /// The reports that perfql ships.
    pub fn shipped() -> impl Iterator<Item = Self> {
        perfql_queries::REPORTS.iter().map(Self::of_shipped)
    }

    pub(super) fn of_shipped(file: &SqlFile) -> Self {
        Self::new(file.name, format!("reports/{}.sql", file.name), file.text.into())
    }

    /// SQL from stdin or `-c` may have a header too.
    pub fn unnamed(text: &str) -> Self {
        Self::new("the SQL", String::new(), UTF_8.decode(text.as_bytes()).0.into_owned())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::File::open(path).map_err(anyhow::Error::from).and_then(read_sql);
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::new(&path.file_stem().unwrap_or_default().to_string_lossy(), path.display().to_string(), text))
    }

    pub fn statements(&self) -> Result<Vec<Statement>> {
        Ok(parse(&self.text, Some(&self.file))?)
    }

    /// The header's defaults, overridden by `settings`.
    pub fn parameters(&self, settings: &[(String, String)]) -> Result<Parameters> {
        let mut parameters = Parameters::default();
        settings.iter().for_each(|(name, value)| parameters.set(name, value));
        for declared in &self.header.parameters {
            let name = &declared.name;
            let given = settings.iter().rfind(|(set, _)| set == name).map(|(_, value)| value);
            match (given, declared.default_text(), &declared.default) {
                (Some(given), Some(_), _) => parameters.set_value(name, given.as_str().into()),
                (Some(given), None, Some(default)) if default.parse::<f64>().is_ok() && !is_number(given) => {
                    return Err(UsageError::of(format!("${name} of {} is a number, not '{given}'", self.name)));
                }
                (Some(_), ..) => {}
                (None, Some(text), _) => parameters.set_value(name, text.into()),
                (None, _, Some(null)) if null.eq_ignore_ascii_case("null") => {
                    parameters.set_value(name, ScalarValue::Null)
                }
                (None, _, Some(default)) => parameters.set(name, default),
                (None, _, None) => bail!("{} needs --set {name}=VALUE: {}", self.name, declared.meaning),
            }
        }
        Ok(parameters)
    }
}

fn is_number(text: &str) -> bool {
    text.trim().parse::<f64>().is_ok_and(f64::is_finite) || text.starts_with("0x")
}

/// Reads SQL text, and fails if it is longer than [`MAX_TEXT_BYTES`].
pub fn read_sql(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(!bytes.starts_with(b"PERFILE2"), "this is a profile, not SQL: name it as PROFILE, or as - on a pipe");
    ensure!(bytes.len() <= MAX_TEXT_BYTES, "the SQL is longer than the limit of {MAX_TEXT_BYTES} bytes");
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not UTF-8 text: save it as UTF-8");
    // With lines that end in CR alone, the first comment would swallow the rest.
    Ok(if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") })
}
