//! Each life of a process: its threads, its parent and its command line.

use perfql_perfdata::features::CommandLine;
use rustc_hash::FxHashMap;

use crate::index::{Index, Moment, Span, Thread};

/// The recorder hears of an exec through an event of its own, which reads the clock a little apart from the COMM record.
const EXEC_TIME_SLACK: u64 = 200_000;

#[derive(Debug)]
pub struct Process {
    /// The `utid` of its first thread, which is also its `upid`.
    pub first_thread: u32,
    /// The last thread whose tid is the pid.
    pub main_thread: u32,
    /// `None` while any of its threads lives.
    pub end_time: Option<u64>,
    /// An index of the header's command lines.
    command_line: Option<usize>,
}

pub struct Processes {
    pub all: Vec<Process>,
    /// By `utid`, an index of `all`.
    of_thread: Vec<u32>,
}

fn command_lines(index: &Index) -> &[CommandLine] {
    index.header().features.command_lines.as_ref().map_or(&[], |section| &section.lines)
}

impl Processes {
    pub(crate) fn build(index: &Index) -> Processes {
        let threads = index.threads.all();
        let (mut all, mut of_thread) = (Vec::new(), vec![0; threads.len()]);
        // A process whose main thread is in no record is known by its pid alone.
        let mut without_main = FxHashMap::default();
        let (mains, others): (Vec<_>, Vec<_>) = (0u32..).zip(threads).partition(|(_, thread)| thread.pid == thread.tid);
        for (utid, thread) in mains.into_iter().chain(others) {
            let main_at = |time| index.threads.at(thread.pid, Moment::new(time, u64::MAX), &mut { Span::ALWAYS });
            let known = match thread.pid == thread.tid {
                true => thread
                    .parent
                    .filter(|_| thread.has_taken_over)
                    .and(thread.start_time)
                    .and_then(|time| main_at(time - 1)),
                false => main_at(thread.start_time.unwrap_or(0)),
            };
            let known = known.filter(|main| threads[main.utid as usize].pid == thread.pid);
            let known = known.map(|main| of_thread[main.utid as usize]);
            let known = known.or_else(|| without_main.get(&thread.pid).copied().filter(|_| thread.pid != thread.tid));
            let number = known.unwrap_or_else(|| {
                all.push(Process {
                    first_thread: utid,
                    main_thread: utid,
                    end_time: thread.end_time,
                    command_line: None,
                });
                without_main.extend((thread.pid != thread.tid).then_some((thread.pid, all.len() as u32 - 1)));
                all.len() as u32 - 1
            });
            let process: &mut Process = &mut all[number as usize];
            process.end_time = process.end_time.zip(thread.end_time).map(|(so_far, own)| so_far.max(own));
            if thread.pid == thread.tid {
                process.main_thread = utid;
            }
            of_thread[utid as usize] = number;
        }
        let mut processes = Processes { all, of_thread };
        processes.find_command_lines(index);
        processes
    }

    /// A process has the line of its last exec or, if it made none, the line that its parent had at the fork.
    fn find_command_lines(&mut self, index: &Index) {
        let (lines, threads) = (command_lines(index), index.threads.all());
        let mut own = vec![Vec::new(); self.all.len()];
        for (number, line) in lines.iter().enumerate() {
            let main =
                index.threads.at(line.pid as i32, Moment::new(line.time + EXEC_TIME_SLACK, 0), &mut { Span::ALWAYS });
            main.into_iter().for_each(|main| own[self.number_of(main.utid)].push((line.time, number)));
        }
        let mut inherited = vec![None; self.all.len()];
        for number in 0..self.all.len() {
            let line_at = |process: usize, time: u64, inherited: &[Option<usize>]| {
                let last_exec = threads[self.all[process].main_thread as usize].last_exec.filter(|exec| *exec <= time);
                let known = own[process].iter().filter(|(read, _)| *read <= time).max();
                let fits = |(read, _): &&(u64, usize)| last_exec.is_none_or(|exec| exec <= read + EXEC_TIME_SLACK);
                known.filter(fits).map(|(_, line)| *line).or(inherited[process].filter(|_| last_exec.is_none()))
            };
            let Thread { parent, start_time, .. } = threads[self.all[number].first_thread as usize];
            inherited[number] =
                parent.zip(start_time).and_then(|(parent, time)| line_at(self.number_of(parent), time, &inherited));
            self.all[number].command_line = line_at(number, u64::MAX, &inherited);
        }
    }

    /// The index in [`Processes::all`] of a thread's process.
    pub fn number_of(&self, utid: u32) -> usize {
        self.of_thread[utid as usize] as usize
    }

    pub fn of(&self, utid: u32) -> &Process {
        &self.all[self.number_of(utid)]
    }
}

impl Process {
    /// Its arguments with spaces between them, if the recorder kept them.
    pub fn command_line<'a>(&self, index: &'a Index) -> Option<&'a str> {
        Some(command_lines(index)[self.command_line?].text.as_str()).filter(|text| !text.is_empty())
    }
}
