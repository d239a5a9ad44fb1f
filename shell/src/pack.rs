//! `perfql pack`.

use std::fs;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueHint;
use indicatif::{ProgressBar, ProgressStyle};
use perfql_engine::usage::UsageError;
use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, Recording, Severity, WriteError, pack};
use perfql_symbols::Symbolizer;

use crate::app::DEFAULT_PROFILE;
use crate::messages;
use crate::options::Options;
use crate::output::{folder_of, replace};

#[derive(Clone, Debug, clap::Args)]
#[command(
    after_help = "The packed profile goes to -o FILE, or else beside the profile: perf.data gives perf.packed.data."
)]
pub struct Args {
    /// A file, a --threads directory, or - for a pipe
    #[arg(value_name = "PROFILE", default_value = DEFAULT_PROFILE, value_hint = ValueHint::AnyPath)]
    profile: PathBuf,

    /// The profile, as perf names it
    #[arg(short, long, value_name = "PROFILE", conflicts_with = "profile", value_hint = ValueHint::AnyPath)]
    input: Option<PathBuf>,
}

pub fn run(Args { profile, input }: Args, options: &Options) -> Result<()> {
    let profile = input.unwrap_or(profile);
    options.check_symbol_paths()?;
    let is_piped = profile == Path::new("-");
    let target = match &options.output.path {
        Some(path) if path == "-" || path.metadata().is_ok_and(|existing| !existing.is_file()) => {
            return Err(UsageError::of("a packed profile is a regular file; name one with -o"));
        }
        Some(path) => fs::canonicalize(path).unwrap_or(path.clone()),
        None => packed_name(if is_piped { DEFAULT_PROFILE.as_ref() } else { &profile }),
    };
    let file = if is_piped { PerfFile::from_reader(io::stdin().lock(), &profile) } else { PerfFile::open(&profile) };
    let symbolizer = Arc::new(Symbolizer::new(options.session_options().symbols));
    let recording = Recording::new(profile.display().to_string(), file.map_err(FileError::from)?, symbolizer);
    let size_before: u64 = recording.file().paths().filter_map(|path| Some(path.metadata().ok()?.len())).sum();

    let cannot_write = || format!("cannot write {}", target.display());
    ensure!(folder_of(&target).is_dir(), "{}: there is no such folder; create it first", cannot_write());
    let mut packed = tempfile::tempfile_in(folder_of(&target)).with_context(cannot_write)?;
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
    let like_source = recording.file().paths().next().and_then(|path| path.metadata().ok()).filter(|it| it.is_file());
    packed.set_permissions(like_source.map_or(private, |source| source.permissions()))?;
    let progress = NamingProgress::start(true);
    let lacks =
        pack(&recording, BufWriter::new(&packed), &|total| progress.advance(total)).map_err(|error| match error {
            WriteError::Read(error) => error.into(),
            WriteError::Write(cause) => anyhow!("{}: {cause}; make room, or name another file with -o", cannot_write()),
        })?;
    drop(progress);
    packed.sync_all().and_then(|()| replace(&target, &mut packed)).with_context(cannot_write)?;

    let diagnostics = recording.header_diagnostics().chain(recording.index()?.diagnostics.iter().cloned()).chain(lacks);
    diagnostics.filter(|it| it.severity == Severity::Warning).for_each(|it| messages::warning(it.message));
    let megabytes = |bytes: u64| format!("{:.3} MB", bytes as f64 / 1e6);
    let before = if size_before > 0 { format!(", from {}", megabytes(size_before)) } else { String::new() };
    let (samples, size) = (recording.index()?.sample_count(), megabytes(packed.metadata()?.len()));
    messages::note(format!("wrote {samples} samples to {} ({size}{before})", target.display()));
    Ok(())
}

fn packed_name(profile: &Path) -> PathBuf {
    let profile = profile.components().as_path();
    let stem =
        if profile.extension().is_some_and(|it| it == "data") { profile.with_extension("") } else { profile.into() };
    stem.with_added_extension("packed.data")
}

/// A bar on stderr, if that is a terminal. Dropping it clears it.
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
