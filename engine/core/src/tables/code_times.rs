//! `code_times`: how long each function or process was active, from which `what_if` computes its range.

use datafusion::common::Result;
use perfql_perfdata::attr::flag;
use perfql_profile::index::Role;
use perfql_profile::resolve::{Detail, Frame};
use perfql_profile::schedule::{CodeTimes, Doubt, Functions, Gains, Grouping, Run};
use rustc_hash::FxHashMap;

use super::stack_columns::StackNames;
use super::windows::{OF_TIME, add_of_time, windows_of};
use crate::scan::{Columns, Reach, Scan, Sink, Table};

pub(super) struct CodeTimeList;

#[derive(Clone, Copy, Default)]
struct Subject<'a> {
    symbol: Option<&'a str>,
    dso: Option<&'a str>,
    upid: Option<u32>,
}

pub(super) struct Row<'a> {
    scope: &'static str,
    subject: Subject<'a>,
    times: CodeTimes,
    length: u64,
    cpus: u32,
    doubt: Option<Doubt>,
}

impl Table for CodeTimeList {
    const NAME: &'static str = "code_times";
    const DESCRIPTION: &'static str = "How much of a run each function or process could be holding up, in nanoseconds. A thread is active while it works, or waits for something that no recorded thread provides. what_if makes a range of it.";
    const REACH: Reach = Reach::Index;
    const FILTERED: &'static [&'static str] = &["scope", OF_TIME];

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("scope", "function; source_function, which has inlined ones too; process; command, for all processes of one name; or thread, for all threads of one name.", |row| row.scope)
            .add("symbol", "The function, or the last name of the process or thread. NULL for an object's unnamed code. Where waits have no stacks, 'an unknown wait' is the time in which all threads slept.", |row| row.subject.symbol)
            .add("dso", "The function's object.", |row| row.subject.dso)
            .add("upid", "The process, as in processes.", |row| row.subject.upid)
            .add("on_cpu", "Its CPU time, with its callees and without spinning.", |row| row.times.on_cpu)
            .add("beside_path", "The part of on_cpu in threads that the critical path never enters. 0 without wake-ups.", |row| row.times.beside_path)
            .add("active", "The time that threads were active in it, added up.", |row| row.times.active)
            .add("own", "The part of active in which it was the innermost frame of the program, of libc or of the kernel.", |row| row.times.own)
            .add("waiting", "The part of active in which it slept.", |row| row.times.waiting)
            .add("any_active", "The time in which any active thread was in it.", |row| row.times.any_active)
            .add("all_active", "The time in which all active threads were in it, after the last other wait that a timer may have ended.", |row| row.times.all_active)
            .add("needed_work", "The run's CPU time, without spinning and what only fills the time between polls.", |row| row.times.needed_work)
            .add("length", "The length of the run.", |row| row.length)
            .add("cpus", "The machine's CPUs or, if threads often waited for one, the most that worked at once for 1% of the run.", |row| row.cpus)
            .add("doubt", "The run's largest wall_time.doubt, if it has 5% of the run.", |row| row.doubt.map(Doubt::name))
            .add("is_in_program", "False for the kernel, libc and similar system libraries.", |row| row.times.is_in_program);
        add_of_time(columns);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (windows, has_switches) = (windows_of(scan)?, scan.index()?.data.has_switches);
        // Another profiler's file has no trustworthy times of samples, so even a range would be a guess.
        let is_converted = scan.index()?.header().conversion().is_some();
        if has_switches || is_converted {
            scan.schedule()?;
        }
        if is_converted {
            return Ok(());
        }
        let (run, length) = (scan.profile.run(&windows, true)?, windows.length());
        let scopes = ["function", "source_function", "process", "command", "thread"];
        for scope in scopes.into_iter().filter(|scope| scan.filters.allows_text("scope", scope)) {
            let (subjects, Gains { times, cpus, doubt }) = match scope {
                "function" => of_functions(scan, &run, Detail::Symbols)?,
                "source_function" => of_functions(scan, &run, Detail::Source)?,
                _ => of_threads(scan, &run, scope)?,
            };
            let active = subjects.into_iter().zip(times).filter(|(_, times)| times.active > 0);
            out.extend(active.map(|(subject, times)| Row { scope, subject, times, length, cpus, doubt }))?;
        }
        Ok(())
    }
}

fn of_functions<'a>(scan: &'a Scan<'a>, run: &Run, detail: Detail) -> Result<(Vec<Subject<'a>>, Gains)> {
    let StackNames { stacks, frames, .. } = StackNames::read(scan, detail)?;
    let functions = Functions::new(stacks, frames);
    let subject =
        |frame: Frame<'a>| Subject { symbol: frame.name(), dso: frame.object.map(|it| it.name.as_str()), upid: None };
    let mut subjects = Vec::from_iter((0..functions.count() as u32).map(|function| subject(functions.frame(function))));
    let mut gains = run.gains(&Grouping::Functions(&functions));
    if let Some(asleep) = asleep_at_unknown_places(scan, run)? {
        subjects.push(Subject { symbol: Some("an unknown wait"), ..Subject::default() });
        let times =
            CodeTimes { active: asleep, own: asleep, waiting: asleep, any_active: asleep, ..CodeTimes::default() };
        gains.times.push(times);
    }
    Ok((subjects, gains))
}

/// Where waits have no stacks, no function has their time. It may still be the most that a command could save.
fn asleep_at_unknown_places(scan: &Scan, run: &Run) -> Result<Option<u64>> {
    let (data, events) = (&run.index.data, &run.index.header().events);
    let is_of_command = events.iter().any(|event| event.attr.has(flag::ENABLE_ON_EXEC));
    let has_stacks = [Role::Leaving, Role::Switch].into_iter().any(|role| data.roles.has(role));
    if !is_of_command || !data.has_switches || has_stacks {
        return Ok(None);
    }
    let asleep = scan.profile.load()?.asleep().map(|times| run.windows.overlap(&times)).sum::<u64>();
    Ok((100 * asleep >= run.windows.length()).then_some(asleep))
}

fn of_threads<'a>(scan: &'a Scan<'a>, run: &Run, scope: &str) -> Result<(Vec<Subject<'a>>, Gains)> {
    let (threads, mut numbers, mut subjects) = (&scan.index()?.threads, FxHashMap::default(), Vec::new());
    let group_of = |utid: u32| {
        let process = run.processes.of(utid);
        let symbol =
            threads.last_name(&threads.all()[if scope == "thread" { utid } else { process.main_thread } as usize]);
        let upid = (scope == "process").then_some(process.first_thread);
        *numbers.entry((symbol, upid)).or_insert_with(|| {
            subjects.push(Subject { symbol, dso: None, upid });
            subjects.len() as u32 - 1
        })
    };
    let groups = Vec::from_iter((0..threads.all().len() as u32).map(group_of));
    Ok((subjects, run.gains(&Grouping::Threads(&groups))))
}
