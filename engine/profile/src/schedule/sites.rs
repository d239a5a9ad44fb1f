//! What a stack says about a wait or a wake-up, by the names in it.

use std::hash::BuildHasher;
use std::iter::Take;

use perfql_perfdata::Mode;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Recording;
use crate::call_tree::Path;
use crate::index::Index;
use crate::resolve::{CodeLookup, Frame, Frames, Location};

/// How the kernel names the entry of a system call, by architecture and age.
const SYSTEM_CALL_PREFIXES: [&str; 9] = [
    "__x64_sys_",
    "__arm64_sys_",
    "__ia32_sys_",
    "__riscv_sys_",
    "__s390x_sys_",
    "__se_sys_",
    "__do_sys_",
    "ksys_",
    "sys_",
];

/// The beginnings of the kernel functions that every wait or wake-up passes through.
const SCHEDULER_PREFIXES: [&str; 12] = [
    "perf_",
    "trace",
    "__traceiter",
    "__schedule",
    "schedule",
    "preempt_schedule",
    "try_to_wake_up",
    "ttwu_",
    "wake_up_",
    "__wake_up",
    "default_wake_function",
    "autoremove_wake_function",
];

/// The libraries that a program waits through.
const SYSTEM_LIBRARY_PREFIXES: [&str; 9] =
    ["libc.so", "libc-", "libpthread", "librt.so", "librt-", "ld-", "libstdc++", "libgcc_s", "[vdso]"];

/// Some consecutive locations of a stack, innermost first.
pub type StackPart<'a> = Take<Path<'a>>;

/// The parts of a stack that say where a thread waited.
pub struct StackSite<'a> {
    frames: &'a Frames,
    kernel: StackPart<'a>,
    user: Path<'a>,
}

impl<'a> StackSite<'a> {
    pub fn new(frames: &'a Frames, stack: Path<'a>) -> Self {
        let depth = stack.take_while(|location| frames.location(*location).mode == Mode::Kernel).count();
        let mut user = stack;
        user.by_ref().take(depth).for_each(drop);
        StackSite { frames, kernel: stack.take(depth), user }
    }

    /// The system call that the thread is in, or `page fault`.
    pub fn system_call(&self) -> Option<&'a str> {
        let names = self.kernel.clone().filter_map(|location| real(self.frames, location).name());
        let entries = names.clone().filter_map(|name| match name {
            "handle_mm_fault" | "do_user_addr_fault" => Some("page fault"),
            _ => SYSTEM_CALL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)),
        });
        entries.last().or_else(|| {
            if !names.clone().any(|name| name.starts_with("do_syscall") || name.ends_with("el0_svc")) {
                return None;
            }
            // An entry that ends in a jump leaves no frame, and then libc's wrapper has the name.
            let wrapper = Some(real(self.frames, { self.user }.next()?)).filter(is_system)?.name()?;
            Some(wrapper.trim_start_matches("__GI_").trim_start_matches('_'))
        })
    }

    /// The kernel's frames, without those of tracing and of the scheduler.
    pub fn kernel(&self) -> StackPart<'a> {
        let is_scheduler = |frame: Frame| frame.name().is_some_and(|name| has_prefix(name, &SCHEDULER_PREFIXES));
        self.after(self.kernel.clone(), is_scheduler)
    }

    /// The user frames from the first that is the program's own. If there is none, from the first outside the system's
    /// libraries, or else all of them. `is_runtime` is by frame.
    pub fn program(&self, is_runtime: &[bool]) -> StackPart<'a> {
        // In code without frame pointers a chain goes on with data, which points into no object.
        let callers = self.user.skip(1).take_while(|location| self.frames.location(*location).mapped.is_some());
        let user = self.user.take(1 + callers.count());
        let mut own = user.clone();
        let is_folded = |location: u32| is_runtime[self.frames.real_of(location).start as usize];
        own.by_ref().take(user.clone().take_while(|location| is_folded(*location)).count()).for_each(drop);
        let parts = [own, self.after(user.clone(), |frame| is_system(&frame))];
        parts.into_iter().find(|part| part.clone().next().is_some()).unwrap_or(user)
    }

    fn after(&self, mut part: StackPart<'a>, is_skipped: impl Fn(Frame) -> bool) -> StackPart<'a> {
        while part.clone().next().is_some_and(|location| is_skipped(real(self.frames, location))) {
            part.next();
        }
        part
    }
}

fn real(frames: &Frames, location: u32) -> Frame<'_> {
    frames.get(frames.real_of(location).start)
}

pub(super) fn is_system(frame: &Frame) -> bool {
    frame.object.is_some_and(|object| has_prefix(&object.name, &SYSTEM_LIBRARY_PREFIXES))
}

fn has_prefix(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// What the functions in one stack say about a wait or a wake-up.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    /// The stack is inside a join or a wait for a child.
    pub waits_for_an_exit: bool,
    /// A soft interrupt delivers what its own thread is sending, as over the loopback. That thread is the waker.
    pub sends_to_this_machine: bool,
    /// The timer of the woken thread's own sleep or timeout has expired.
    pub ends_a_sleep: bool,
    pub is_timer: bool,
    pub waits_for_disk: bool,
    pub is_in_futex: bool,
    /// A socket has one queue for all its waiters, so making room to write also wakes those that wait to read.
    pub frees_socket_space: bool,
    pub reads_socket: bool,
    pub has_kernel_names: bool,
    /// A hash of the user frames up to the program's first, which is the same wherever one call waits.
    pub place: u64,
}

/// Finds the [`Site`] of a sample, once for each distinct stack.
pub(super) struct Calls<'a> {
    recording: &'a Recording,
    sites: FxHashMap<u32, Site>,
}

impl<'a> Calls<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Calls { recording, sites: FxHashMap::default() }
    }

    pub fn site(&mut self, sample: u32) -> Site {
        let (Ok(index), Ok(stacks)) = (self.recording.index(), self.recording.stacks()) else { return Site::default() };
        let Some(stack) = stacks.of_sample(sample as usize) else { return Site::default() };
        *self.sites.entry(stack).or_insert_with(|| Site::of(index, &Vec::from_iter(stacks.locations_of(stack))))
    }
}

impl Site {
    fn of(index: &Index, locations: &[&Location]) -> Site {
        const JOINS: [&str; 6] =
            ["pthread_join", "pthread_clockjoin", "pthread_timedjoin", "thrd_join", "kernel_wait", "std::thread::join"];
        const WAITS: [&str; 6] = ["wait", "wait3", "wait4", "waitid", "waitpid", "do_wait"];
        const DISK: [&str; 8] =
            ["io_schedule", "folio_wait", "wait_on_page", "jbd2_", "submit_bio_wait", "blk_", "rpc_wait", "vfs_fsync"];
        let name = |location: &&Location| {
            let mapped = location.mapped?;
            let code = CodeLookup::new(&index.objects, mapped.object, mapped.offset, location.time)?;
            Some(if location.is_return { code.call_site() } else { code }.symbol()?.name())
        };
        let (kernel, user) = locations.split_at(locations.iter().take_while(|it| it.mode == Mode::Kernel).count());
        let kernel = Vec::from_iter(kernel.iter().filter_map(name));
        let has = |part: &str| kernel.iter().any(|name| name.contains(part));
        let names = kernel.iter().copied().chain(user.iter().filter_map(name));
        let mut plain = names.map(|name| name.trim_start_matches("__GI_").trim_start_matches('_'));
        let in_system = |location: &&&Location| {
            location.mapped.is_some_and(|it| has_prefix(&index.objects.get(it.object).name, &SYSTEM_LIBRARY_PREFIXES))
        };
        let call = user.iter().take(1 + user.iter().take_while(in_system).count());
        Site {
            waits_for_an_exit: plain.any(|name| has_prefix(name, &JOINS) || WAITS.contains(&name)),
            sends_to_this_machine: has("process_backlog")
                && has("local_bh_enable")
                && !has("irq_exit")
                && (has("dev_queue_xmit") || has("finish_output")),
            ends_a_sleep: has("hrtimer_wakeup") || has("process_timeout"),
            is_timer: has("timerfd_") || has("posix_timer") || has("it_real_fn"),
            waits_for_disk: DISK.iter().any(|part| has(part)),
            is_in_futex: has("futex"),
            frees_socket_space: has("write_space"),
            reads_socket: has("recvmsg"),
            has_kernel_names: !kernel.is_empty(),
            place: FxBuildHasher.hash_one(Vec::from_iter(call.map(|location| location.ip))),
        }
    }
}
