//! Arguments and setup shared by the commands that work on one profile's samples.

use anyhow::Result;
use clap::ValueHint;
use perfql_engine::usage::UsageError;
use perfql_report::{Filters, Inquiry, Subject};

use crate::app::{App, DEFAULT_PROFILE};
use crate::options::{Options, profile_parser};

#[derive(Debug, clap::Args)]
pub struct ProfileArg {
    /// The profile [default: perf.data]
    #[arg(value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath, conflicts_with = "input")]
    profile: Option<String>,

    /// The same as PROFILE, for compatibility with perf
    #[arg(short, long, value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    input: Option<String>,
}

impl ProfileArg {
    pub fn source(&self) -> &str {
        self.input.as_deref().or(self.profile.as_deref()).unwrap_or(DEFAULT_PROFILE)
    }
}

pub async fn open(options: &Options, source: &str, filters: &Filters) -> Result<(App, Inquiry, Subject)> {
    let app = App::open(options, &[source.into()]).await?;
    if let count @ (0 | 2..) = app.session.profile_names().len() {
        return Err(UsageError::of(format!("this command takes one profile, and {source} has {count}")));
    }
    let (inquiry, filters) = (app.inquiry(), Filters { reads_files: true, ..filters.clone() });
    let subject = app.wait(&inquiry, Subject::new(&inquiry, None, &filters)).await?;
    Ok((app, inquiry, subject))
}
