//! `perfql record`.

mod args;
mod events;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::Result;
pub use args::{Args, Flags};
use perfql_engine::SymbolOptions;
use perfql_engine::usage::UsageError;
use perfql_host::record::{Summary, record};
use perfql_profile::{Recording, WriteError, keep_names};
use perfql_symbols::Symbolizer;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::app::DEFAULT_PROFILE;
use crate::messages;
use crate::output::Guard;
use crate::pack::NamingProgress;

/// Records a profile, and returns the recorded command's exit status.
pub fn run(args: Args, global: &crate::options::Options) -> Result<ExitCode> {
    let (is_quiet, keeps_names) = (args.flags.quiet, !args.flags.no_keep_names);
    let options = args.into_options(global.output.path.clone().unwrap_or(DEFAULT_PROFILE.into()))?;
    if options.output.as_os_str() == "-" && io::stdout().is_terminal() {
        return Err(UsageError::of("a recording is binary; pipe it to a program, or name a file with -o"));
    }
    Guard::check_recording(&options.output)?;
    if options.command.is_empty() && !is_quiet && io::stderr().is_terminal() {
        messages::note("press Ctrl-C to stop recording");
    }
    let is_split = options.switch_output.is_some();
    let (summary, files) = thread::scope(|scope| {
        // Symbolize finished files on another thread, so that sampling continues under --switch-output.
        let (sender, finished) = mpsc::channel::<PathBuf>();
        let keeper = scope.spawn(|| {
            let keep = |path: &PathBuf| _ = keeps_names.then(|| keep_names_of(path, global, !is_quiet && !is_split));
            Vec::from_iter(finished.into_iter().inspect(keep))
        });
        let summary = record(&options, &mut |note| messages::warning(note), &mut |path| _ = sender.send(path.into()));
        drop(sender);
        // The recording is complete, so let SIGINT and SIGTERM kill the process during symbolization.
        for signal in [SIGINT, SIGTERM] {
            _ = signal_hook::flag::register_conditional_default(signal, Arc::new(AtomicBool::new(true)));
        }
        (summary, keeper.join().unwrap_or_default())
    });
    let summary = summary?;
    warnings(&summary).for_each(messages::warning);
    if !is_quiet {
        let bytes =
            files.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum::<u64>().max(summary.bytes);
        let (samples, path, megabytes) = (summary.samples, options.output.display(), bytes as f64 / 1e6);
        let place = if is_split { format!("{} files named {path}.TIME", files.len()) } else { path.to_string() };
        messages::note(format!("wrote {samples} samples to {place} ({megabytes:.3} MB)"));
    }
    Ok(summary.exit_status.into())
}

/// Stores symbol names in the recording. A failure loses only the names, so it is a warning.
pub fn keep_names_of(path: &Path, global: &crate::options::Options, shows_progress: bool) {
    // Skip debuginfod, where a download could take minutes. It is still used when the profile is read.
    let symbols = SymbolOptions { debuginfod_urls: Vec::new(), ..global.session_options().symbols };
    let progress = NamingProgress::start(shows_progress);
    let recording = Recording::open(path, Arc::new(Symbolizer::new(symbols))).map_err(WriteError::from);
    let outcome = recording.and_then(|recording| keep_names(&recording, path, &|total| progress.advance(total)));
    drop(progress);
    if let Err(error) = outcome {
        messages::warning(format!(
            "cannot keep the names in {}: {error}; the recording is whole, so read it before you rebuild, or run `perfql pack`",
            path.display()
        ));
    }
}

pub fn warnings(summary: &Summary) -> impl Iterator<Item = String> {
    let Summary { lost, throttles, .. } = *summary;
    let lost =
        (lost > 0).then(|| format!("{lost} records were lost; enlarge the buffers with -m, or sample less often"));
    let throttled = (throttles > 0).then(|| {
        format!("the kernel paused sampling {throttles} times because it was too frequent; lower -F, or raise -c")
    });
    lost.into_iter().chain(throttled)
}
