//! `perfql compare`: records two commands alternately, and prints what changed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use perfql_engine::Error;
use perfql_engine::sql::Parameters;
use perfql_engine::usage::UsageError;
use perfql_host::SudoUser;
use perfql_render::{Format, texts};
use perfql_report::{Diff, DiffOptions};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::app::App;
use crate::messages;
use crate::options::Options;
use crate::output::Destination;
use crate::query::GATE;
use crate::record::{self, Flags};

const SIDES: [&str; 2] = ["old", "new"];
/// How much of the end of a failed command's output is shown.
const SHOWN_BYTES: u64 = 8 << 10;
/// Commands whose processes name so many source files are taken for builds.
const FEWEST_JOBS: usize = 3;

#[derive(Debug, clap::Args)]
#[command(after_help = "The recordings go to -o FOLDER, or to a new folder compare-N, with the labels side and run.")]
pub struct Args {
    /// The baseline, as a command for sh
    old: String,
    /// The command to compare with it
    new: String,
    /// How many runs of each are recorded
    #[arg(short, long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..=1000))]
    runs: u32,
    /// How many runs of each come first, and do not count
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(0..=1000))]
    warmup: u32,
    /// A command to run before each run, unrecorded, such as make clean
    #[arg(short, long, value_name = "COMMAND")]
    prepare: Option<String>,
    /// Let the commands print; otherwise only a failed one's output is shown
    #[arg(long)]
    show_output: bool,
    /// Continue when a command exits with a nonzero status
    #[arg(short, long)]
    ignore_failure: bool,
    /// Exit with status 3 if NEW is more than PERCENT slower, and with 4 if that cannot be judged
    #[arg(long, value_name = "PERCENT", num_args = 0..=1, require_equals = true, default_missing_value = "5")]
    gate: Option<f64>,
    /// Show this many functions; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: u32,
    #[command(flatten, next_help_heading = "Recording")]
    flags: Flags,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    if matches!(options.output.format, Some(Format::Svg | Format::Folded | Format::Pprof)) {
        return Err(UsageError::of(
            "a comparison has no stacks; draw its runs afterwards with perfql flamegraph --diff",
        ));
    }
    if args.gate.is_some_and(|percent| !percent.is_finite() || percent < 0.0) {
        return Err(UsageError::of("--gate takes a percentage, such as --gate=5"));
    }
    let folder = make_folder(options.output.path.as_deref())?;
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_interrupted.clone())?;
    }
    let recorded = Recorder::new(&args, options, &is_interrupted).record_all(&folder);
    // The recorder installed handlers for these signals. Restore the default action.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::new(AtomicBool::new(true)))?;
    }
    let (profiles, has_new_failures) = recorded.inspect_err(|_| _ = fs::remove_dir(&folder))?;

    let mut options = options.clone();
    options.output.path = None;
    let app = App::open(&options, &[]).await?;
    for profile in &profiles {
        app.session.open_path(profile)?;
    }
    let [old, new] = SIDES.map(|side| vec![format!("side={side}")]);
    let (inquiry, shown) = (app.inquiry(), DiffOptions { top: Some(args.top), ..DiffOptions::default() });
    let diff = app.wait(&inquiry, Diff::new(&inquiry, &old, &new, &shown)).await?;
    match options.output.chosen_format() {
        Some(Format::Markdown) => {
            let sql = format!("SELECT * FROM reports.comparison(old => '{}', new => '{}')", old[0], new[0]);
            app.print(&sql, &Parameters::default()).await?
        }
        Some(_) => app.print(&diff.sql(true), &Parameters::default()).await?,
        None => Destination::open(&options.output)?.put(&app.wait(&inquiry, diff.text()).await?)?,
    }
    if !args.flags.quiet {
        let folder = shlex::try_quote(&folder.to_string_lossy())?.into_owned();
        let files = inquiry.rows("SELECT DISTINCT command_file(safe_cmdline) FROM processes");
        let is_build = texts(&app.wait(&inquiry, files).await?, 0)?.iter().flatten().count() >= FEWEST_JOBS;
        let (what, flag) = if is_build { ("compare source files", " -s command_file") } else { ("ask more", "") };
        messages::note(format!("the runs are in {folder}; to {what}: perfql diff {folder}{flag}"));
    }
    if let Some(percent) = args.gate {
        if has_new_failures {
            return Err(
                Error::Inconclusive("only the new command failed, so it may not have done its work".into()).into()
            );
        }
        let sql = format!(
            "SELECT note, passed FROM reports.{GATE}(old => '{}', new => '{}', max_percent => {percent})",
            old[0], new[0]
        );
        let note = texts(&app.wait(&inquiry, inquiry.rows(&sql)).await?, 0)?.pop().flatten();
        messages::note(format!("the gate passed{}", note.map(|note| format!(", but {note}")).unwrap_or_default()));
    }
    Ok(())
}

/// Creates the output folder. It must be empty, so that earlier runs are neither replaced nor mixed with new ones.
fn make_folder(wanted: Option<&Path>) -> Result<PathBuf> {
    let unused =
        || (1..).map(|number| PathBuf::from(format!("compare-{number}"))).find(|it| it.symlink_metadata().is_err());
    let folder = wanted.map(PathBuf::from).or_else(unused).unwrap_or_default();
    if let Ok(mut entries) = fs::read_dir(&folder) {
        ensure!(
            entries.next().is_none(),
            "{} is not empty; remove it, or name another folder with -o",
            folder.display()
        );
        return Ok(folder);
    }
    fs::create_dir_all(&folder)
        .with_context(|| format!("cannot create {}; name another folder with -o", folder.display()))?;
    if let Some(user) = SudoUser::from_env() {
        user.give(&File::open(&folder)?);
    }
    Ok(folder)
}

struct Recorder<'a> {
    args: &'a Args,
    options: &'a Options,
    is_interrupted: &'a AtomicBool,
    bar: ProgressBar,
    warned: HashSet<String>,
    /// The sides whose failures were ignored.
    failed: HashSet<String>,
}

impl<'a> Recorder<'a> {
    fn new(args: &'a Args, options: &'a Options, is_interrupted: &'a AtomicBool) -> Self {
        let steps = 2 * u64::from(args.warmup + args.runs);
        let bar = if args.flags.quiet || args.show_output { ProgressBar::hidden() } else { ProgressBar::new(steps) };
        bar.set_style(
            ProgressStyle::with_template("{msg:16} {wide_bar} {pos}/{len}, {eta} left").expect("a valid template"),
        );
        Recorder { args, options, is_interrupted, bar, warned: HashSet::new(), failed: HashSet::new() }
    }

    /// Alternates the sides, so that a slow period affects both. Returns the files, and whether only NEW failed.
    fn record_all(mut self, folder: &Path) -> Result<(Vec<PathBuf>, bool)> {
        let (args, mut profiles) = (self.args, Vec::new());
        for run in (0..args.warmup).map(|_| None).chain((1..=args.runs).map(Some)) {
            for (side, command) in SIDES.into_iter().zip([&args.old, &args.new]) {
                self.bar.set_message(run.map_or(format!("warming up {side}"), |run| format!("{side}, run {run}")));
                let path = folder.join(format!("{side}-{}.data", run.unwrap_or(0)));
                let outcome = self.record(side, command, run.unwrap_or(0), &path);
                match run.filter(|_| outcome.is_ok()) {
                    Some(_) => profiles.push(path),
                    None => _ = fs::remove_file(path),
                }
                outcome?;
                self.bar.inc(1);
            }
        }
        Ok((profiles, self.failed.contains("new") && !self.failed.contains("old")))
    }

    fn record(&mut self, side: &str, command: &str, run: u32, path: &Path) -> Result<()> {
        let words = ["sh", "-c", command];
        let mut recording = self.args.flags.clone().into_options(words.map(Into::into).into(), path.into())?;
        // Store a reduced command line: perfql's own holds both commands in full, and they may contain secrets.
        let flags = [("--off-cpu", recording.off_cpu), ("--syscalls", recording.syscalls)]
            .into_iter()
            .filter_map(|(flag, is_on)| is_on.then_some(flag));
        recording.cmdline =
            ["perfql", "compare"].into_iter().chain(flags).chain(["--"]).chain(words).map(String::from).collect();
        recording.labels.extend([("side".into(), side.into()), ("run".into(), run.to_string())]);
        if let Some(prepare) = &self.args.prepare {
            let (log, mut shell) = (tempfile::tempfile()?, Command::new("sh"));
            recording.command_user.map(|user| user.run_as(&mut shell)).transpose()?;
            let status = shell
                .args(["-c", prepare])
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?)
                .status()?;
            ensure!(status.success(), "the command of --prepare failed with {status}{}", last_output(&log)?);
        }
        let log = Arc::new(tempfile::tempfile()?);
        recording.command_log = (!self.args.show_output).then(|| log.clone());
        let summary = perfql_host::record::record(&recording, &mut |note| self.warn(note.into()), &mut |_| {})?;
        ensure!(
            !self.is_interrupted.load(Relaxed),
            "interrupted; the runs so far are in {}",
            path.parent().unwrap_or(path).display()
        );
        if summary.exit_status != 0 && !self.args.ignore_failure {
            let status = summary.exit_status;
            bail!(
                "the {side} command `{command}` failed with status {status}; --ignore-failure goes on anyway{}",
                last_output(&log)?
            );
        }
        if summary.exit_status != 0 {
            self.failed.insert(side.into());
            self.warn(format!("the {side} command failed with status {}", summary.exit_status));
        }
        if run > 0 {
            record::warnings(&summary).for_each(|warning| self.warn(warning));
            if !self.args.flags.no_keep_names {
                record::keep_names_of(path, self.options, false);
            }
        }
        Ok(())
    }

    fn warn(&mut self, message: String) {
        if self.warned.insert(message.clone()) {
            self.bar.suspend(|| messages::warning(message));
        }
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn last_output(mut log: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(SHOWN_BYTES)))?;
    log.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(bytes.trim_ascii_end());
    Ok(if text.is_empty() { String::new() } else { format!(". It printed:\n{text}") })
}
