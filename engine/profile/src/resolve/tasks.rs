//! The thread and address spaces of a sample.

use perfql_perfdata::Mode;

use crate::index::{AddressSpace, Index, Moment, SHARED_PID, Span, ThreadState};

/// A thread's state, its process's main thread and its address spaces, at some moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Task<'a> {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub thread: Option<&'a ThreadState>,
    pub leader: Option<&'a ThreadState>,
    pub user: AddressSpace,
    pub kernel: AddressSpace,
}

impl Task<'_> {
    /// Both address spaces, as one word.
    #[inline]
    pub fn address_spaces(&self) -> u64 {
        u64::from(self.user.bits()) << 32 | u64::from(self.kernel.bits())
    }

    /// A sample's mode chooses the address space, with no fallback.
    #[inline]
    pub fn address_space(&self, mode: Mode) -> AddressSpace {
        match mode {
            Mode::User => self.user,
            Mode::Kernel => self.kernel,
            _ => AddressSpace::default(),
        }
    }
}

const SLOTS: usize = 256;

/// A direct-mapped cache of tasks, each with the span that it is valid for, so most records cost one comparison.
pub struct Tasks<'a> {
    index: &'a Index,
    recent: Box<[(Span, Task<'a>); SLOTS]>,
}

impl<'a> Tasks<'a> {
    pub fn new(index: &'a Index) -> Self {
        Tasks { index, recent: Box::new([Default::default(); SLOTS]) }
    }

    #[inline]
    pub fn at(&mut self, pid: Option<i32>, tid: Option<i32>, moment: Moment) -> &Task<'a> {
        &self.with_span(pid, tid, moment).1
    }

    #[inline]
    pub fn with_span(&mut self, pid: Option<i32>, tid: Option<i32>, moment: Moment) -> &(Span, Task<'a>) {
        let slot = &mut self.recent[tid.unwrap_or(0) as usize % SLOTS];
        if slot.1.tid != tid || slot.1.pid != pid || !slot.0.contains(moment) {
            *slot = look_up(self.index, pid, tid, moment);
        }
        slot
    }
}

#[cold]
fn look_up(index: &Index, pid: Option<i32>, tid: Option<i32>, moment: Moment) -> (Span, Task<'_>) {
    let mut span = Span::ALWAYS;
    let task = Task {
        pid,
        tid,
        thread: tid.and_then(|tid| index.threads.at(tid, moment, &mut span)),
        leader: pid.and_then(|pid| index.threads.at(pid, moment, &mut span)),
        user: match index.header().conversion().map(|_| SHARED_PID).or(pid) {
            Some(owner) => index.mappings.address_space(Some(owner), moment, &mut span),
            None => AddressSpace::default(),
        },
        kernel: index.mappings.address_space(None, moment, &mut span),
    };
    (span, task)
}
