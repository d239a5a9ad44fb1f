//! `perfql report`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;
use perfql_engine::sql::Parameters;
use perfql_engine::usage::UsageError;
use perfql_report::{Report, ReportOptions, header_text, names_help};

use crate::app::{App, DEFAULT_PROFILE};
use crate::options::{Options, profile_parser};
use crate::output::Destination;

#[derive(Debug, clap::Args)]
#[command(after_long_help = names_help(), args_override_self = true, infer_long_args = true)]
pub struct Args {
    /// The profile, or with --pooled any number [default: perf.data]
    #[arg(value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    profiles: Vec<String>,

    /// The same as PROFILE, for compatibility with perf
    #[arg(short, long, value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    input: Option<String>,

    /// Print the query, which gives the rows of --format, and do not run it
    #[arg(long)]
    show_sql: bool,

    /// Open the interactive browser, with the same filters
    #[arg(long)]
    tui: bool,

    /// First print what the header says about the machine and the run
    #[arg(long)]
    header: bool,

    /// Count the records of each kind, and the samples of each event
    #[arg(long)]
    stats: bool,

    /// List the threads
    #[arg(long)]
    tasks: bool,

    /// List the threads, and their processes' mappings
    #[arg(long)]
    mmaps: bool,

    /// List each thread's total of each event
    #[arg(short = 'T', long)]
    threads: bool,

    /// The same as --vmlinux
    #[arg(short = 'k', value_name = "FILE", value_hint = ValueHint::FilePath)]
    kernel_image: Option<PathBuf>,

    /// Also list the problems found in the profile
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,

    /// Accepted for compatibility with perf: the text has no colors
    #[arg(long, value_name = "WHEN", num_args = 0..=1, default_missing_value = "always", value_parser = ["always", "never", "auto"])]
    stdio_color: Option<String>,

    /// Accepted for compatibility with perf: each event has a table of its own
    #[arg(long)]
    group: bool,

    /// Print only what the header says about the machine and the run
    #[arg(long)]
    header_only: bool,

    /// Include the topology and caches in the header
    #[arg(short = 'I', long)]
    show_info: bool,

    /// Ignored; accepted for compatibility with perf
    #[arg(long, short = 'f', visible_aliases = ["disable-order", "force", "no-group", "demangle", "skip-empty"], action = clap::ArgAction::Count)]
    stdio: u8,

    #[command(flatten)]
    report: ReportOptions,
}

const STATS: &str = "SELECT kind, count(*) AS records FROM records GROUP BY 1 ORDER BY min(type);
    SELECT event, count(*) AS samples FROM samples GROUP BY 1 ORDER BY 1";
const TASKS: &str =
    "SELECT t.pid, tid, ppid, t.comm FROM threads t LEFT JOIN processes USING (profile, upid) ORDER BY 1, 2, utid";
const MMAPS: &str = "SELECT pid, to_hex(start_address) AS start_address, to_hex(end_address) AS end_address,
    to_hex(file_offset) AS file_offset, is_executable, dso_path FROM mappings ORDER BY pid, seq";
const THREADS: &str = "SELECT pid, tid, event, sum(period) AS total FROM samples GROUP BY ALL ORDER BY 1, 2, 3";

impl Args {
    /// The queries of the flags that ask for a list in place of the report.
    fn lists(&self) -> Vec<&'static str> {
        let lists =
            [(self.stats, STATS), (self.tasks || self.mmaps, TASKS), (self.mmaps, MMAPS), (self.threads, THREADS)];
        lists.into_iter().filter_map(|(is_asked, sql)| is_asked.then_some(sql)).collect()
    }
}

pub async fn run(mut args: Args, options: &Options) -> Result<()> {
    args.report.filters.reads_files = true;
    let (mut sources, mut options) =
        (Vec::from_iter(args.input.iter().chain(&args.profiles).cloned()), options.clone());
    sources.extend(sources.is_empty().then(|| DEFAULT_PROFILE.into()));
    options.vmlinux = args.kernel_image.clone().or(options.vmlinux);
    options.output.max_rows.get_or_insert(0);
    if args.tui {
        let [source] = &sources[..] else { return Err(UsageError::of("the browser takes one profile")) };
        return crate::browse::run(
            source,
            &args.report.filters,
            args.report.no_children,
            args.report.own_frames,
            &options,
        )
        .await;
    }
    let app = App::open(&options, &sources).await?;
    let is_text = options.output.chosen_format().is_none();
    let inquiry = app.inquiry();
    if args.header_only && is_text {
        return Destination::open(&options.output)?
            .put(&app.wait(&inquiry, header_text(&inquiry, args.show_info)).await?);
    } else if args.header_only {
        return app.print("SELECT * FROM features", &Parameters::default()).await;
    }
    if let count @ 2.. = app.session.profile_names().len()
        && !args.report.pooled
    {
        return Err(UsageError::of(format!(
            "a report is of one profile, and {count} are given; --pooled adds them up, and the view by_symbol keeps them apart"
        )));
    }
    if let lists @ [_, ..] = &args.lists()[..] {
        let sql = lists.join(";\n") + ";\n";
        return if args.show_sql {
            Destination::open(&options.output)?.put(&sql)
        } else {
            app.print(&sql, &Parameters::default()).await
        };
    }
    if args.group {
        crate::messages::note(
            "each event has a table of its own; for columns side by side, use sum(period) FILTER (WHERE event = ...) in SQL",
        );
    }
    if args.verbose > 0 {
        let troubles = app.wait(&inquiry, inquiry.rows("SELECT message FROM diagnostics")).await?;
        perfql_render::texts(&troubles, 0)?.into_iter().flatten().for_each(crate::messages::note);
    }
    let report = app.wait(&inquiry, Report::new(&inquiry, None, &args.report)).await?;
    if args.show_sql {
        Destination::open(&options.output)?.put(&app.wait(&inquiry, report.sql()).await?)
    } else if is_text {
        let mut out = BufWriter::with_capacity(1 << 16, Destination::open(&options.output)?);
        if args.header {
            out.write_all(app.wait(&inquiry, header_text(&inquiry, args.show_info)).await?.as_bytes())?;
        }
        app.wait(&inquiry, report.text()).await?.write(&mut out)?;
        out.into_inner().map_err(|error| error.into_error())?.commit()
    } else {
        app.print(&app.wait(&inquiry, report.sql_with_notes()).await?, &Parameters::default()).await
    }
}
