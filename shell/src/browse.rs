//! `perfql browse`.

use anyhow::Result;
use perfql_report::Filters;

use crate::interpreter::Interpreter;
use crate::options::Options;
use crate::subject::{self, ProfileArg};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub profile: ProfileArg,

    #[command(flatten)]
    pub filters: Filters,
}

pub async fn run(source: &str, filters: &Filters, options: &Options) -> Result<()> {
    let (app, inquiry, subject) = subject::open(options, source, filters).await?;
    let Some(sql) = crate::tui::show(&app, &inquiry, &subject).await? else { return Ok(()) };
    let mut interpreter = Interpreter::new(app, options.output.clone(), Vec::new());
    interpreter.next_input = Some(sql);
    crate::repl::run(interpreter).await
}
