//! `perfql pack`.

use std::fs;
use std::io::{self, BufWriter, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueHint;
use indicatif::{ProgressBar, ProgressStyle};
use perfql_engine::usage::UsageError;
use perfql_perfdata::PerfFile;
use perfql_perfdata::features::Arguments;
use perfql_profile::resolve::{Detail, Frames};
use perfql_profile::{Recording, Severity, WriteError, pack};
use perfql_symbols::Symbolizer;

use crate::app::DEFAULT_PROFILE;
use crate::messages;
use crate::options::Options;
use crate::output::Draft;

#[derive(Clone, Debug, clap::Args)]
#[command(
    after_help = "The packed profile goes to -o FILE, or else beside the profile: perf.data gives perf.packed.data."
)]
pub struct Args {
    /// A file, a --threads directory, or - for a pipe
    #[arg(value_name = "PROFILE", default_value = DEFAULT_PROFILE, value_hint = ValueHint::AnyPath)]
    profile: PathBuf,

    /// The same as PROFILE, for compatibility with perf
    #[arg(short, long, value_name = "PROFILE", conflicts_with = "profile", value_hint = ValueHint::AnyPath)]
    input: Option<PathBuf>,

    /// Pass on every argument that the profile holds, and not only programs, flags, files and short numbers
    #[arg(long)]
    full_command_lines: bool,
}

pub fn run(Args { profile, input, full_command_lines }: Args, options: &Options) -> Result<()> {
    let profile = input.unwrap_or(profile);
    options.check_symbol_paths()?;
    let is_piped = profile == Path::new("-");
    let target = match &options.output.path {
        Some(path) if path == "-" || path.metadata().is_ok_and(|existing| !existing.is_file()) => {
            return Err(UsageError::of("a packed profile is a regular file; name one with -o"));
        }
        Some(path) => path.clone(),
        None => packed_name(if is_piped { DEFAULT_PROFILE.as_ref() } else { &profile }),
    };
    let file =
        if is_piped { perfql_profile::read(io::stdin().lock(), &profile) } else { perfql_profile::open(&profile) };
    let symbolizer = Arc::new(Symbolizer::new(options.session_options().symbols));
    let recording = Recording::new(profile.display().to_string(), file?, symbolizer.clone());
    let size_before: u64 = recording.file().paths().filter_map(|path| Some(path.metadata().ok()?.len())).sum();

    let cannot_write = || format!("cannot write {}", target.display());
    let guard = &options.output.guard;
    recording.file().paths().for_each(|path| guard.add_profile(path));
    options.kallsyms.iter().for_each(|file| guard.protect(file));
    let draft = Draft::new(&target, guard).with_context(cannot_write)?;
    let earlier = Recording::open(&target, symbolizer.clone()).ok().filter(|it| it.features().packed_from.is_some());
    if earlier.is_none() {
        draft.check().with_context(cannot_write)?;
    }
    let arguments = if full_command_lines { Arguments::All } else { Arguments::Admitted };
    let progress = NamingProgress::start(true);
    let lacks = pack(&recording, arguments, BufWriter::new(&draft.file), &|total| progress.advance(total)).map_err(
        |error| match error {
            WriteError::Read(error) => error.into(),
            WriteError::Write(cause) => anyhow!("{}: {cause}; make room, or name another file with -o", cannot_write()),
        },
    )?;
    drop(progress);
    draft.file.sync_all().with_context(cannot_write)?;
    let size = draft.file.metadata()?.len();
    match earlier {
        Some(earlier) => supersede(&earlier, draft, symbolizer),
        None => draft.commit(),
    }
    .with_context(cannot_write)?;

    let diagnostics = recording.header_diagnostics().chain(recording.index()?.diagnostics.iter().cloned()).chain(lacks);
    diagnostics.filter(|it| it.severity == Severity::Warning).for_each(|it| messages::warning(it.message));
    let megabytes = |bytes: u64| format!("{:.3} MB", bytes as f64 / 1e6);
    let before = if size_before > 0 { format!(", from {}", megabytes(size_before)) } else { String::new() };
    let (samples, size) = (recording.index()?.sample_count(), megabytes(size));
    messages::note(format!("wrote {samples} samples to {} ({size}{before})", target.display()));
    Ok(())
}

/// Replaces an earlier packed file. That file may be the only copy of its run or its symbol names, so it is kept under
/// another name unless the new file holds everything in it.
fn supersede(earlier: &Recording, mut draft: Draft, symbolizer: Arc<Symbolizer>) -> Result<()> {
    draft.file.rewind()?;
    let file = PerfFile::from_reader(&draft.file, &draft.target)?;
    let later = Recording::new(earlier.name.clone(), file, symbolizer);
    let (old, new) = (earlier.features(), later.features());
    let is_same_run = (&old.hostname, &old.sample_time) == (&new.hostname, &new.sample_time)
        && earlier.index().is_ok_and(|old| later.index().is_ok_and(|new| old.sample_count() == new.sample_count()));
    if is_same_run {
        let ((old_names, old_lines), (new_names, new_lines)) = (named_frames(earlier)?, named_frames(&later)?);
        ensure!(
            old_names <= new_names && old_lines <= new_lines,
            "it has names or lines of this run that can no longer be found; keep it, or name another file with -o"
        );
    }
    let holds_all = is_same_run
        && (old.records_checksum, &old.labels) == (new.records_checksum, &new.labels)
        && (&old.cmdline, &old.command_lines) == (&new.cmdline, &new.command_lines);
    if !holds_all {
        let numbered = (2..).map(|number| format!("{number}.old"));
        let mut names = ["old".into()].into_iter().chain(numbered).map(|it| draft.target.with_added_extension(it));
        let kept = names.find(|name| !name.exists()).unwrap_or_default();
        fs::rename(&draft.target, &kept)?;
        messages::note(format!("the earlier file is now {}", kept.display()));
    }
    Ok(draft.replace()?)
}

/// Counts a recording's distinct frames that have a symbol name, and those that have a source line.
fn named_frames(recording: &Recording) -> Result<(usize, usize)> {
    let frames = Frames::build(recording.index()?, &recording.stacks()?.locations, Detail::Source);
    let named = frames.all().filter(|frame| frame.is_named()).count();
    Ok((named, frames.all().filter(|frame| frame.source.is_some_and(|source| source.line.is_some())).count()))
}

fn packed_name(profile: &Path) -> PathBuf {
    let profile = profile.components().as_path();
    let stem =
        if profile.extension().is_some_and(|it| it == "data") { profile.with_extension("") } else { profile.into() };
    stem.with_added_extension("packed.data")
}

/// A progress bar for symbolization, shown if stderr is a terminal and cleared on drop.
pub struct NamingProgress(ProgressBar);

impl NamingProgress {
    pub fn start(is_wanted: bool) -> Self {
        let bar = if is_wanted { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("keeping names {wide_bar} {human_pos}/{human_len} addresses");
        bar.set_style(style.expect("a valid template"));
        bar.tick();
        NamingProgress(bar)
    }

    pub fn advance(&self, total: u64) {
        if self.0.position() == 0 {
            self.0.set_length(total);
        }
        self.0.inc(1);
    }
}

impl Drop for NamingProgress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
