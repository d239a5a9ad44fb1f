//! `perfql browse`.

use anyhow::Result;
use perfql_report::Filters;

use crate::interpreter::Interpreter;
use crate::options::Options;
use crate::subject::{self, ProfileArg};
use crate::tui::Start;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub profile: ProfileArg,

    /// Count only a function's own samples
    #[arg(long)]
    pub no_children: bool,

    /// Fold away the frames of runtimes, such as the JVM and libc
    #[arg(long)]
    pub own_frames: bool,

    #[command(flatten)]
    pub filters: Filters,
}

pub async fn run(
    source: &str,
    filters: &Filters,
    no_children: bool,
    own_frames: bool,
    options: &Options,
) -> Result<()> {
    let (app, inquiry, mut subject) = subject::open(options, source, filters).await?;
    subject.own_frames = own_frames;
    let start = Start { no_children, symbol_filter: filters.symbol_filter.clone() };
    let Some(sql) = crate::tui::show(&app, &inquiry, &subject, &start).await? else { return Ok(()) };
    let mut interpreter = Interpreter::new(app, options.output.clone(), Vec::new());
    interpreter.next_input = Some(sql);
    crate::repl::run(interpreter).await
}
