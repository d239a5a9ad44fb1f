//! The events of a synthetic profile.

use perfql_perfdata::Attr;
use perfql_perfdata::attr::{branch, field, flag, kind, read};

/// It starts as on a launched command, sampling id, address, task, time, CPU and period.
#[derive(Clone, Debug)]
pub struct Event {
    pub name: String,
    pub attr: Attr,
}

impl Event {
    pub fn new(name: &str, kind: u32, config: u64) -> Event {
        let attr = Attr {
            kind,
            config,
            size: 128,
            period: 1000,
            sample_type: field::IDENTIFIER | field::IP | field::TID | field::TIME | field::CPU | field::PERIOD,
            flags: flag::SAMPLE_ID_ALL | flag::ENABLE_ON_EXEC | flag::INHERIT | flag::MMAP | flag::COMM | flag::TASK,
            ..Attr::default()
        };
        Event { name: name.into(), attr }
    }

    pub fn cycles() -> Event {
        Event::new("cycles", kind::HARDWARE, 0)
    }

    pub fn cpu_clock() -> Event {
        Event::new("cpu-clock", kind::SOFTWARE, 0)
    }

    pub fn task_clock() -> Event {
        Event::new("task-clock", kind::SOFTWARE, 1)
    }

    pub fn page_faults() -> Event {
        Event::new("page-faults", kind::SOFTWARE, 2)
    }

    /// Any other change to the attr.
    pub fn with(mut self, change: impl FnOnce(&mut Attr)) -> Event {
        change(&mut self.attr);
        self
    }

    /// Adds [`field`] bits.
    pub fn sampling(self, fields: u64) -> Event {
        self.with(|attr| attr.sample_type |= fields)
    }

    /// Removes [`field`] bits.
    pub fn without(self, fields: u64) -> Event {
        self.with(|attr| attr.sample_type &= !fields)
    }

    pub fn callchains(self) -> Event {
        self.sampling(field::CALLCHAIN)
    }

    pub fn branches(self) -> Event {
        self.sampling(field::BRANCH_STACK).with(|attr| attr.branch_sample_type = branch::USER | branch::ANY)
    }

    /// `--switch-events`.
    pub fn switches(self) -> Event {
        self.with(|attr| attr.flags |= flag::CONTEXT_SWITCH)
    }

    /// As with `-a` or `-p`: not enabled by an exec.
    pub fn attached(self) -> Event {
        self.with(|attr| attr.flags &= !flag::ENABLE_ON_EXEC)
    }

    /// For each event of `{a,b}:S`. Samples give their values by [`super::PendingRecord::counters`].
    pub fn group_read(self) -> Event {
        self.sampling(field::READ).with(|attr| {
            attr.read_format = read::GROUP | read::ID | read::LOST;
            attr.flags &= !flag::INHERIT;
        })
    }
}
