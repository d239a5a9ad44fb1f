//! The open events: a counter for each event, CPU and thread, and one buffer for each CPU.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use perfql_perfdata::attr::flag;
use perfql_perfdata::{Attr, Event};
use rustix::event::{PollFd, PollFlags, poll};

use super::counter::{Counter, Watched};
use super::error::paranoid_setting;
use super::fallback::negotiate;
use super::off_cpu::{self, WAITS, WAITS_FILTER, WAKEUPS};
use super::ring::Ring;
use super::{CallGraph, Error, Options, Target, cgroups, procfs};
use crate::event::Encoded;

/// The most that an unprivileged user may lock for each CPU by default.
const DEFAULT_BUFFER_SIZE: usize = 512 << 10;
/// The buffer size with `--call-graph dwarf`, whose stack copies make samples a hundred times larger.
const STACK_BUFFER_SIZE: usize = 4 << 20;
/// With `--off-cpu`, two threads that keep waking each other produce a gigabyte of samples a second.
const OFF_CPU_BUFFER_SIZE: usize = 32 << 20;

#[derive(Debug)]
struct Opened {
    counter: Counter,
    event: usize,
    id: u64,
}

#[derive(Debug, Default)]
struct Cpu {
    /// The first counter owns the ring buffer, and the others write into it.
    counters: Vec<Opened>,
    /// The index of the first counter that still has a task. Polling any live counter covers the whole buffer.
    first_live: usize,
    /// How many of `counters` follow the recorded tasks. The rest watch the whole CPU, and never hang up.
    of_tasks: usize,
}

#[derive(Debug)]
pub(super) struct Sampler {
    pub events: Vec<Encoded>,
    is_off_cpu: bool,
    cpus: Vec<Cpu>,
    rings: Vec<Ring>,
}

impl Sampler {
    /// Opens every event, disabled.
    ///
    /// For a command, the events are opened on the calling thread, where they stay disabled. The command must then be
    /// started from this thread: it inherits the events, and its exec enables its copies.
    pub fn open(mut events: Vec<Encoded>, options: &Options, notes: &mut Vec<String>) -> Result<Sampler, Error> {
        let is_off_cpu = options.off_cpu;
        let cgroup = options.cgroup.as_deref().map(cgroups::open).transpose()?;
        let watched = match &options.target {
            Target::Command => vec![Watched::Thread(0)],
            Target::AllCpus => {
                vec![cgroup.as_ref().map_or(Watched::Everything, |folder| Watched::Cgroup(folder.as_fd()))]
            }
            Target::Processes(ids) => {
                let mut tids = procfs::threads_of_all(ids)?;
                match options.names_threads {
                    true => tids.retain(|tid| ids.contains(tid)),
                    false => tids.extend(procfs::descendants(ids).into_iter().flat_map(procfs::threads)),
                }
                tids.into_iter().map(Watched::Thread).collect()
            }
        };
        let excluding_kernel =
            |events: &[Encoded]| events.iter().filter(|event| event.attr.has(flag::EXCLUDE_KERNEL)).count();
        let excluding_by_choice = excluding_kernel(&events);
        let mut cpus = BTreeMap::<u32, Cpu>::new();
        for (index, event) in events.iter_mut().enumerate() {
            let is_on_whole_cpus = is_off_cpu && event.name == WAKEUPS;
            let counters = open_everywhere(event, if is_on_whole_cpus { &[Watched::Everything] } else { &watched });
            for (cpu, counter) in
                counters.map_err(|cause| Error::refused(event, options.target == Target::AllCpus, cause))?
            {
                let id = counter.id().map_err(Error::system("read an event's id"))?;
                if is_off_cpu && event.name == WAITS {
                    // Before Linux 4.14 the filter may be refused. Preemptions then have stacks too, which harms nothing.
                    _ = counter.set_filter(WAITS_FILTER);
                }
                let cpu = cpus.entry(cpu).or_default();
                cpu.counters.push(Opened { counter, event: index, id });
                cpu.of_tasks += usize::from(!is_on_whole_cpus);
            }
        }
        if let (true, Target::Processes(pids)) = (cpus.values().all(|cpu| cpu.of_tasks == 0), &options.target) {
            return Err(Error::NoProcess(pids.first().copied().unwrap_or(0)));
        }
        if excluding_kernel(&events) > excluding_by_choice {
            let setting = paranoid_setting();
            notes.push(format!(
                "recording user space only, because {setting}; to sample the kernel too, set it to 1 or run as root"
            ));
        }
        let cpus: Vec<Cpu> = cpus.into_values().collect();
        let rings = map_rings(&cpus, options)?;
        for cpu in &cpus {
            let share = |other: &Opened| other.counter.write_into(&cpu.counters[0].counter);
            cpu.counters[1..].iter().try_for_each(share).map_err(Error::system("share a buffer between events"))?;
        }
        Ok(Sampler { events, is_off_cpu, cpus, rings })
    }

    fn counters(&self) -> impl Iterator<Item = &Opened> {
        self.cpus.iter().flat_map(|cpu| &cpu.counters)
    }

    /// The events as the header lists them.
    pub fn described(&self) -> Vec<Event> {
        let describe = |event: &Encoded| Event {
            attr: match self.is_off_cpu && [WAITS, WAKEUPS].contains(&event.name.as_str()) {
                true => off_cpu::as_written(&event.attr),
                false => event.attr.clone(),
            },
            name: event.name.clone(),
            unit: event.unit.clone().or(event.attr.is_clock().then(|| "msec".into())),
            scale: event.scale.or(event.attr.is_clock().then_some(1e-6)),
            cpus: event.cpus.as_ref().map(|cpus| cpus.iter().collect()),
            ..Event::default()
        };
        let mut events: Vec<Event> = self.events.iter().map(describe).collect();
        self.counters().for_each(|opened| events[opened.event].ids.push(opened.id));
        events
    }

    pub fn set_enabled(&self, is_enabled: bool, which: impl Fn(&Attr) -> bool) -> Result<(), Error> {
        let mut chosen = self.counters().filter(|opened| which(&self.events[opened.event].attr));
        chosen
            .try_for_each(|opened| opened.counter.set_enabled(is_enabled))
            .map_err(Error::system("start or stop an event"))
    }

    pub fn set_filter(&self, event: usize, filter: &str) -> Result<(), Error> {
        let mut counters = self.counters().filter(|opened| opened.event == event);
        let outcome = CString::new(filter)
            .map_err(io::Error::from)
            .and_then(|text| counters.try_for_each(|it| it.counter.set_filter(&text)));
        outcome.map_err(|cause| {
            Error::Unusable(format!(
                "the kernel refuses the filter {filter} on '{}': {cause}; compare it with the fields in the event's format file in tracefs",
                self.events[event].name
            ))
        })
    }

    /// Sleeps until a buffer is half full, a watched task ends, one of `others` is readable or the time is up.
    pub fn wait(&mut self, others: &[BorrowedFd], timeout: Duration) -> Result<(), Error> {
        let live = self.cpus.iter().filter_map(|cpu| cpu.counters.get(cpu.first_live));
        let mut fds: Vec<_> = live.map(|opened| PollFd::new(&opened.counter, PollFlags::IN)).collect();
        fds.extend(others.iter().map(|other| PollFd::from_borrowed_fd(*other, PollFlags::IN)));
        match poll(&mut fds, timeout.try_into().ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(cause) => return Err(Error::system("wait for samples")(cause)),
        }
        let ended: Vec<bool> = fds.iter().map(|fd| fd.revents().intersects(PollFlags::HUP | PollFlags::ERR)).collect();
        for (cpu, has_ended) in self.cpus.iter_mut().filter(|cpu| cpu.first_live < cpu.counters.len()).zip(ended) {
            cpu.first_live += usize::from(has_ended);
        }
        Ok(())
    }

    /// Whether every watched task has ended, with all its descendants.
    pub fn has_ended(&self) -> bool {
        self.cpus.iter().all(|cpu| cpu.first_live >= cpu.of_tasks)
    }

    pub fn drain_into(&mut self, out: &mut Vec<u8>) {
        self.rings.iter_mut().for_each(|ring| ring.drain_into(out));
    }

    /// The event, id and total of each counter that lost records.
    pub fn losses(&self) -> Vec<(usize, u64, u64)> {
        let loss = |opened: &Opened| Some((opened.event, opened.id, opened.counter.lost().filter(|&lost| lost > 0)?));
        self.counters().filter_map(loss).collect()
    }
}

/// Opens `event` for each target and CPU. The first open negotiates the attr. Threads that have exited are skipped.
fn open_everywhere(event: &mut Encoded, watched: &[Watched]) -> io::Result<Vec<(u32, Counter)>> {
    let mut counters = Vec::new();
    let cpus = event.cpus.clone().unwrap_or_default();
    for (watched, cpu) in watched.iter().flat_map(|&watched| cpus.iter().map(move |cpu| (watched, cpu))) {
        let is_first = counters.is_empty();
        let mut open = |event: &Encoded| match Counter::open(&event.attr, watched, cpu) {
            Ok(counter) => {
                counters.push((cpu, counter));
                Ok(())
            }
            Err(error) => Err(error.raw_os_error().unwrap_or(0)),
        };
        match if is_first { negotiate(event, open) } else { open(event) } {
            Ok(()) | Err(libc::ESRCH) => {}
            Err(errno) => return Err(io::Error::from_raw_os_error(errno)),
        }
    }
    Ok(counters)
}

/// Maps each CPU's buffer. Unless the user chose the size, it is halved until it fits the locked-memory limit.
fn map_rings(cpus: &[Cpu], options: &Options) -> Result<Vec<Ring>, Error> {
    let has_stacks = matches!(options.call_graph, Some(CallGraph::Dwarf(_)));
    let bytes = if options.off_cpu || options.syscalls {
        // On a large machine, the buffers together stay at a gigabyte or so.
        OFF_CPU_BUFFER_SIZE.min((1 << 30) / cpus.len().max(1)).max(STACK_BUFFER_SIZE)
    } else if has_stacks {
        STACK_BUFFER_SIZE
    } else {
        DEFAULT_BUFFER_SIZE
    };
    let default = bytes / rustix::param::page_size();
    let mut pages = options.buffer_pages.unwrap_or(default).next_power_of_two();
    loop {
        match cpus.iter().map(|cpu| Ring::map(&cpu.counters[0].counter, pages)).collect::<io::Result<_>>() {
            Ok(rings) => return Ok(rings),
            Err(_) if options.buffer_pages.is_none() && pages > 1 => pages /= 2,
            Err(cause) => return Err(Error::Buffer { pages, cause }),
        }
    }
}
