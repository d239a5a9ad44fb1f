//! One output file of a recording. There are several only with `--switch-output`.

use std::path::PathBuf;
use std::time::Instant;

use perfql_perfdata::features::{CommandLine, ToEnd};
use perfql_perfdata::{Event, Features};

use super::off_cpu::{WAITS, WAKEUPS};
use super::output::Output;
use super::synthesize::Synthesizer;
use super::tally::Tally;
use super::{Error, Options, Summary, SwitchOutput};

pub(super) struct Piece {
    pub output: Output,
    pub tally: Tally,
    /// The command lines of the processes that were already running when this file began.
    pub command_lines: Vec<CommandLine>,
    started: Instant,
    /// The size of what comes before the first sample.
    preamble_size: u64,
}

impl Piece {
    pub fn create(events: &[Event], features: &Features, options: &Options) -> Result<Piece, Error> {
        let output = Output::create(&options.output, events, features, options.compression_level)?;
        let is_added = |event: &&Event| {
            options.off_cpu && [WAITS, WAKEUPS].contains(&event.name.as_str())
                || options.syscalls && event.name.starts_with("raw_syscalls:")
        };
        let bookkeeping = events.iter().filter(is_added).flat_map(|event| event.ids.iter().copied()).collect();
        let (tally, started) = (Tally::new(&events[0].attr, bookkeeping), Instant::now());
        Ok(Piece { output, tally, command_lines: Vec::new(), started, preamble_size: 0 })
    }

    pub fn write_past(&mut self, records: &[u8]) -> Result<(), Error> {
        self.tally.add(records);
        self.output.write(records).map_err(|error| match error {
            Error::Write { path, cause } => Error::Create { path, cause },
            other => other,
        })
    }

    /// Ends the synthesized records with FINISHED_INIT. `command` is the pid of a command that was just launched.
    pub fn finish_past(&mut self, events: &[Event], command: Option<i32>) -> Result<(), Error> {
        let mut last = Synthesizer::new(events);
        // Sampling starts a moment before exec renames the task. perf uses the same name.
        command.into_iter().for_each(|pid| last.name(pid, pid, b"perf-exec"));
        last.finish_init();
        self.output.write(&last.into_records())?;
        self.preamble_size = self.output.size();
        Ok(())
    }

    pub fn is_full(&self, limit: SwitchOutput) -> bool {
        limit.size.is_some_and(|size| self.output.size() - self.preamble_size >= size)
            || limit.time.is_some_and(|time| self.started.elapsed() >= time)
    }

    /// Finishes the file and adds its totals to `summary`. Returns its path, unless it is a pipe.
    pub fn finish(
        self,
        mut features: Features,
        execs: Vec<CommandLine>,
        is_one_of_many: bool,
        summary: &mut Summary,
    ) -> Result<Option<PathBuf>, Error> {
        let Piece { output, tally, command_lines, .. } = self;
        features.command_lines.get_or_insert_default().lines = [command_lines, execs].concat();
        features.build_ids = Some(tally.build_ids()).filter(|ids| !ids.is_empty()).map(ToEnd);
        features.sample_time = Some(tally.sample_time);
        let (bytes, path) = output.finish(features, is_one_of_many)?;
        summary.samples += tally.samples;
        summary.lost += tally.lost_records + tally.lost_samples;
        summary.throttles += tally.throttles;
        summary.bytes += bytes;
        Ok(path)
    }
}
