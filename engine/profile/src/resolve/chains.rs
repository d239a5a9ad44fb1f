//! One sample's call stack: from call chains, deferred chains, branch call stacks and copied stacks.

use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::body::{DeferredChain, OffCpu};
use perfql_perfdata::{Attr, Event, Mode, SampleTail, Words, context};
use perfql_symbols::{AARCH64_LINK_REGISTER, Mapped, Unwinder};

use super::locations::{Locations, STRAY};
use super::{SampleReader, SampleRow};
use crate::index::Index;

/// The kernel's default for `perf_event_max_stack`.
const DEFAULT_MAX_STACK: usize = 127;

/// The most frames that the kernel puts in a call chain.
#[inline]
pub(super) fn depth_limit(attr: &Attr) -> usize {
    if attr.sample_max_stack == 0 { DEFAULT_MAX_STACK } else { attr.sample_max_stack.into() }
}

/// As `perf record -g` does on AArch64. On other architectures that number is another register, which is not read.
pub(super) fn samples_link_register(attr: &Attr) -> bool {
    let has_chain_alone = attr.samples(field::CALLCHAIN) && !attr.samples(field::STACK_USER);
    has_chain_alone && attr.samples(field::REGS_USER) && attr.sample_regs_user >> AARCH64_LINK_REGISTER & 1 == 1
}

pub(crate) fn needs_registers(event: &Event) -> bool {
    event.attr.samples(field::STACK_USER) || samples_link_register(&event.attr)
}

pub(super) fn needs_tail(event: &Event) -> bool {
    let has_chain_in_payload = event.name == OffCpu::EVENT_NAME && event.attr.samples(field::RAW);
    has_chain_in_payload || needs_registers(event) || event.attr.has_branch_call_stack()
}

/// What is wrong with a stack.
#[derive(Clone, Copy)]
pub(super) struct Flaws {
    pub is_truncated: bool,
    /// Whether the sample's fields pass the end of its record.
    pub is_malformed: bool,
}

pub(super) struct ChainReader<'a> {
    index: &'a Index,
    samples: SampleReader<'a>,
    unwinder: Option<Unwinder>,
    unwound: Vec<u64>,
    /// For each event, whether its stacks take more than the call chain.
    needs_tail: Vec<bool>,
}

impl<'a> ChainReader<'a> {
    pub fn new(index: &'a Index) -> Self {
        let events = &index.header().events;
        let unwinder = events.iter().any(needs_registers).then(|| Unwinder::new(index.arch())).flatten();
        let (samples, needs_tail) = (SampleReader::new(index), events.iter().map(needs_tail).collect());
        ChainReader { index, samples, unwinder, unwound: Vec::new(), needs_tail }
    }

    /// Appends the numbers of the sample's locations to `frames`, innermost first.
    #[inline]
    pub fn read(&mut self, row: &SampleRow<'a>, locations: &mut Locations<'a>, frames: &mut Vec<u32>) -> Flaws {
        let (attr, start) = (&self.index.header().events[row.sampled_event].attr, frames.len());
        let mut stack =
            StackBuilder { row, locations, start, frames, user_depth: 0, is_truncated: false, has_ended: false };
        if let Some(ip) = row.ip {
            stack.push(row.mode, ip, false);
        }
        let is_whole = if self.needs_tail[row.sampled_event] {
            self.add_with_tail(&mut stack, attr)
        } else {
            let chain = row.sample.callchain();
            self.add_chain(&mut stack, chain.unwrap_or(Words::EMPTY), attr, false);
            chain.is_some()
        };
        Flaws { is_truncated: stack.is_truncated || !is_whole, is_malformed: !is_whole }
    }

    /// Tells whether the record holds all its fields.
    #[inline(never)]
    fn add_with_tail(&mut self, stack: &mut StackBuilder<'_, 'a>, attr: &Attr) -> bool {
        let (row, tail) = (stack.row, stack.row.sample.tail());
        let off_cpu = tail.as_ref().and_then(|tail| self.samples.off_cpu(row, tail));
        let chain = off_cpu.map(|off_cpu| off_cpu.callchain).or_else(|| row.sample.callchain());
        let branch_calls = tail
            .as_ref()
            .and_then(|tail| tail.branches)
            .filter(|calls| attr.has_branch_call_stack() && !calls.is_empty());
        self.add_chain(stack, chain.unwrap_or(Words::EMPTY), attr, branch_calls.is_some());
        if let Some(calls) = branch_calls {
            calls.iter().for_each(|call| stack.push(Mode::User, call.from, false));
        } else if let Some(tail) = tail.as_ref().filter(|_| samples_link_register(attr)) {
            self.add_leaf_caller(stack, tail);
        } else if let Some(tail) = tail.as_ref().filter(|_| stack.user_depth <= 1) {
            self.add_unwound(stack, tail);
        }
        chain.is_some() && tail.is_some()
    }

    /// With `first_user_only`, the chain's user frames past the first are skipped: the branch call stack supplies them.
    #[inline]
    fn add_chain(&self, stack: &mut StackBuilder, mut chain: Words<'a>, attr: &Attr, first_user_only: bool) {
        let (mut mode, mut is_return, mut count) = (Mode::User, false, 0);
        let mut entries = chain.iter();
        while let Some(entry) = entries.next() {
            if entry < context::FIRST {
                // The chain's first address is normally the sampled one again.
                let is_repeat = count == 0 && stack.row.ip == Some(entry);
                if !(is_repeat || first_user_only && mode == Mode::User && stack.user_depth > 0) {
                    stack.push(mode, entry, is_return);
                }
                (is_return, count) = (true, count + 1);
                if !first_user_only {
                    let callers = stack.push_all(mode, entries.clone().take_while(|&it| it < context::FIRST), true);
                    entries.by_ref().take(callers).for_each(drop);
                    count += callers;
                }
                continue;
            }
            is_return = false;
            mode = match entry {
                context::KERNEL => Mode::Kernel,
                context::USER => Mode::User,
                context::HYPERVISOR => Mode::Hypervisor,
                context::GUEST_KERNEL => Mode::GuestKernel,
                context::GUEST_USER => Mode::GuestUser,
                context::USER_DEFERRED => {
                    let deferred = entries.next().and_then(|cookie| self.deferred_chain(stack.row, cookie));
                    stack.is_truncated |= deferred.is_none();
                    chain = deferred.unwrap_or(Words::EMPTY);
                    entries = chain.iter();
                    if entries.clone().any(|entry| entry == context::USER_DEFERRED) {
                        return;
                    }
                    Mode::User
                }
                _ => Mode::Unknown,
            };
        }
        let limit = depth_limit(attr);
        // The kernel's limit is not one for the frames that `perfql pack` has unwound.
        let is_unwound = attr.has(flag::EXCLUDE_CALLCHAIN_USER) && stack.user_depth > 1;
        stack.is_truncated |= count == limit && !is_unwound || chain.iter().rev().take(2).eq(context::CUT_SHORT);
    }

    fn deferred_chain(&self, row: &SampleRow, cookie: u64) -> Option<Words<'a>> {
        let tid = row.task.tid.filter(|_| self.index.header().conversion().is_none());
        let seq = self.index.deferred_chains.get(&(tid.unwrap_or(-1), cookie))?;
        Some(DeferredChain::read(&self.index.data.record(*seq)?)?.addresses)
    }

    /// A function that has saved no frame is missing from the frame pointers' chain, so the chain skips its caller.
    fn add_leaf_caller(&mut self, stack: &mut StackBuilder, tail: &SampleTail) -> Option<()> {
        let (objects, leaf) = (&self.index.objects, stack.frames.len() - stack.user_depth);
        let location = |at: usize| Some(stack.locations.all[*stack.frames.get(at)? as usize]);
        let code = location(leaf)?.mapped?;
        let mapped = Mapped { object: objects.symbols(objects.get(code.object))?, offset: code.offset };
        let caller = self.unwinder.as_mut()?.leaf_caller(&mapped, tail.user_registers?.get(AARCH64_LINK_REGISTER)?)?;
        if location(leaf + 1).is_none_or(|next| next.ip != caller) {
            let number = stack.locations.get_all(stack.row, Mode::User, true, [caller].into_iter()).next()?;
            stack.frames.insert(leaf + 1, Some(number).filter(|number| *number != STRAY)?);
        }
        Some(())
    }

    fn add_unwound(&mut self, stack: &mut StackBuilder<'_, 'a>, tail: &SampleTail) {
        let Some((registers, copy)) = tail.user_registers.zip(tail.user_stack.filter(|copy| !copy.is_empty())) else {
            return;
        };
        let Some(unwinder) = self.unwinder.as_mut().filter(|_| registers.is_64_bit()) else {
            stack.is_truncated = true;
            return;
        };
        let (index, address_space) = (self.index, stack.row.task.user);
        let mut find = |address| {
            let mapped = stack.locations.mappings.find(address_space, address)?;
            Some(Mapped { object: index.objects.symbols(mapped.object)?, offset: mapped.offset })
        };
        self.unwound.clear();
        let is_cut_short = unwinder.unwind(&|number| registers.get(number), copy, &mut find, &mut self.unwound);
        stack.is_truncated |= is_cut_short;
        // The first address is the user-mode program counter, which a user-mode sample has pushed already.
        for (depth, &address) in self.unwound.iter().enumerate().skip(stack.user_depth) {
            stack.push(Mode::User, address, depth > 0);
        }
    }
}

struct StackBuilder<'b, 'a> {
    row: &'b SampleRow<'a>,
    locations: &'b mut Locations<'a>,
    frames: &'b mut Vec<u32>,
    /// Where this stack begins in `frames`.
    start: usize,
    user_depth: usize,
    is_truncated: bool,
    /// Set by a return address in no mapping. Nothing above it can be trusted.
    has_ended: bool,
}

impl StackBuilder<'_, '_> {
    #[inline(always)]
    fn push(&mut self, mode: Mode, ip: u64, is_return: bool) {
        self.push_all(mode, [ip].into_iter(), is_return);
    }

    /// Tells how many of `ips` it has pushed, which is fewer than all once the stack has ended.
    #[inline(always)]
    fn push_all(&mut self, mode: Mode, ips: impl Iterator<Item = u64>, is_return: bool) -> usize {
        if self.has_ended {
            return 0;
        }
        let (before, mut is_stray) = (self.frames.len(), false);
        for number in self.locations.get_all(self.row, mode, is_return, ips) {
            if number == STRAY {
                is_stray = true;
                break;
            }
            self.frames.push(number);
        }
        if is_stray {
            self.is_truncated |= !self.locations.ends_in_start_up_code(&self.frames[self.start..]);
            self.has_ended = true;
        }
        let pushed = self.frames.len() - before;
        self.user_depth += if mode == Mode::User { pushed } else { 0 };
        pushed
    }
}
