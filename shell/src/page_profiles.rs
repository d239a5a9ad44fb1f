//! The profiles of `ui` and `export`, and which of them the page compares.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueHint;
use perfql_engine::Session;
use perfql_web::Subject;

use crate::app::DEFAULT_PROFILE;
use crate::diff::{parse_labels, with_subfolders};
use crate::options::profile_parser;

#[derive(Debug, clap::Args)]
pub struct PageProfiles {
    /// A profile, or a folder or glob of them. Two are compared, as OLD and NEW [default: perf.data]
    #[arg(value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    profiles: Vec<String>,

    /// The same as PROFILE, for compatibility with perf
    #[arg(short, long, value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    input: Vec<String>,

    /// The baseline of the comparison is the profiles with these labels
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = parse_labels, requires = "new")]
    old: Option<String>,

    /// Compare the profiles with these labels against the baseline
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = parse_labels, requires = "old")]
    new: Option<String>,
}

impl PageProfiles {
    pub fn sources(&self) -> Vec<&str> {
        let given = Vec::from_iter(self.input.iter().chain(&self.profiles).map(String::as_str));
        if given.is_empty() { vec![DEFAULT_PROFILE] } else { given }
    }

    pub fn has_labels(&self) -> bool {
        self.old.is_some()
    }

    pub async fn open(&self, session: &Session, title: Option<String>) -> Result<Subject> {
        let (sources, labels) = (self.sources(), self.old.clone().zip(self.new.clone()));
        let listed = Vec::from_iter(sources.iter().map(|source| with_subfolders(source)));
        let sides = match (labels, &sources[..]) {
            (None, [old, new]) => {
                let side = |source: &str, listed: &str| {
                    anyhow::Ok(<[String; 1]>::try_from(session.open(listed)?).map_or(source.into(), |[only]| only))
                };
                Some([side(old, &listed[0])?, side(new, &listed[1])?])
            }
            (labels, _) => {
                session.open_all(&listed)?;
                let is_from_compare = sources.len() == 1 && Path::new(sources[0]).join("new-1.data").exists();
                labels.map(Into::into).or(is_from_compare.then(|| ["side=old", "side=new"].map(String::from)))
            }
        };
        ensure!(!session.profile_names().is_empty(), "{} has no profile", sources[0]);
        let title = title.unwrap_or_else(|| match sources[..] {
            [first, _, _, ..] => format!("{first} and {} more", sources.len() - 1),
            _ => sources.join(" to "),
        });
        let subject = Subject { title, sides };
        subject.check(session).await?;
        Ok(subject)
    }
}
