//! Call stacks: from call chains, deferred chains, branch call stacks and copied stacks.

use std::sync::OnceLock;

use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::body::{DeferredChain, OffCpu};
use perfql_perfdata::{Attr, Event, Mode, SampleTail, Words, context};
use perfql_symbols::{AARCH64_LINK_REGISTER, Mapped, Unwinder};

use super::breakage::breakage;
use super::hash::StableHash;
use super::hash_index::HashIndex;
use super::interner::{BATCH, Candidate, Interned, Shard};
use super::locations::{Locations, STRAY};
use super::{MappedAddress, SampleReader, SampleRow};
use crate::diagnostic::Diagnostic;
use crate::index::Index;

/// The kernel's default for `perf_event_max_stack`.
const DEFAULT_MAX_STACK: usize = 127;

/// A profile's distinct stacks. Each is a list of locations, innermost first.
pub struct Stacks {
    pub interned: Interned<u32>,
    breakage: OnceLock<Option<Diagnostic>>,
}

impl Stacks {
    pub(crate) fn build(index: &Index, name: &str) -> Stacks {
        let interned = Interned::build(index, name, || {
            let mut reader = StackReader::new(index);
            move |rows, shard, stacks| reader.stacks_of(rows, shard, stacks)
        });
        Stacks { interned, breakage: OnceLock::new() }
    }

    /// A warning, if so many stacks lack their callers that what is added up over them misleads.
    pub fn breakage(&self, index: &Index) -> Option<Diagnostic> {
        self.breakage.get_or_init(|| breakage(index, &self.interned)).clone()
    }
}

/// As `perf record -g` does on AArch64. On other architectures that number is another register, which is not read.
fn samples_link_register(attr: &Attr) -> bool {
    let has_chain_alone = attr.samples(field::CALLCHAIN) && !attr.samples(field::STACK_USER);
    has_chain_alone && attr.samples(field::REGS_USER) && attr.sample_regs_user >> AARCH64_LINK_REGISTER & 1 == 1
}

pub(crate) fn needs_registers(event: &Event) -> bool {
    event.attr.samples(field::STACK_USER) || samples_link_register(&event.attr)
}

fn needs_tail(event: &Event) -> bool {
    let has_chain_in_payload = event.name == OffCpu::EVENT_NAME && event.attr.samples(field::RAW);
    has_chain_in_payload || needs_registers(event) || event.attr.has_branch_call_stack()
}

struct StackReader<'a> {
    index: &'a Index,
    samples: SampleReader<'a>,
    unwinder: Option<Unwinder>,
    unwound: Vec<u64>,
    /// For each event, whether a sample's call chain alone determines its stack.
    is_chain_alone: Vec<bool>,
    /// The stacks already interned, by [`StackReader::key_of`].
    known: HashIndex,
}

impl<'a> StackReader<'a> {
    fn new(index: &'a Index) -> Self {
        let has_registers = index.header().events.iter().any(needs_registers);
        let unwinder = has_registers.then(|| Unwinder::new(index.arch())).flatten();
        let is_chain_alone = index.header().events.iter().map(|event| {
            !(needs_tail(event) || index.objects.any_reuses_addresses) && index.deferred_chains.is_empty()
        });
        let (samples, is_chain_alone) = (SampleReader::new(index), is_chain_alone.collect());
        StackReader { index, samples, unwinder, unwound: Vec::new(), is_chain_alone, known: HashIndex::default() }
    }

    /// Interns the stacks of a batch of samples. A call chain that was seen before costs one lookup, not one a frame.
    fn stacks_of(&mut self, rows: &[SampleRow<'a>], shard: &mut Shard<'a, u32>, stacks: &mut [Option<u32>]) {
        let mut keys = [None; BATCH];
        for (row, key) in rows.iter().zip(&mut keys) {
            *key = self.key_of(row).inspect(|&key| self.known.prefetch(key));
        }
        for ((row, key), stack) in rows.iter().zip(keys).zip(&mut *stacks) {
            *stack = key.and_then(|key| self.known.get(key));
            if stack.is_none() {
                prefetch_locations(row, &shard.locations);
            }
        }
        let candidates: [Option<Candidate>; BATCH] =
            std::array::from_fn(|row| self.resolve(rows.get(row).filter(|_| stacks[row].is_none())?, shard));
        for ((candidate, key), stack) in candidates.into_iter().zip(keys).zip(stacks) {
            if let Some(number) = candidate.map(|candidate| shard.intern(candidate)) {
                *stack = Some(key.map_or(number, |key| self.known.get_or_insert(key, number)));
            }
        }
    }

    /// A hash of the sample's unresolved call chain. `None` unless that alone determines its stack.
    #[inline]
    fn key_of(&self, row: &SampleRow) -> Option<StableHash> {
        let chain = row.sample.callchain().filter(|_| self.is_chain_alone[row.sampled_event])?;
        let origin = StableHash::EMPTY
            .word(row.task.address_spaces())
            .word(row.ip.unwrap_or(0))
            .word((row.sampled_event as u64) << 3 | row.mode as u64);
        Some(chain.iter().fold(origin, StableHash::word))
    }

    #[inline(never)]
    fn resolve(&mut self, row: &SampleRow<'a>, shard: &mut Shard<'a, u32>) -> Option<Candidate> {
        let event = &self.index.header().events[row.sampled_event];
        let (attr, needs_tail) = (&event.attr, needs_tail(event));
        let tail = if needs_tail { row.sample.tail() } else { None };
        let off_cpu = tail.as_ref().and_then(|tail| self.samples.off_cpu(row, tail));
        let chain = off_cpu.map(|off_cpu| off_cpu.callchain).or_else(|| row.sample.callchain());
        let is_malformed = chain.is_none() || needs_tail && tail.is_none();
        shard.malformed += u64::from(is_malformed);
        shard.candidate(|locations, frames| {
            let mut stack = StackBuilder {
                row,
                locations,
                start: frames.len(),
                frames,
                user_depth: 0,
                is_truncated: is_malformed,
                has_ended: false,
            };
            if let Some(ip) = row.ip {
                stack.push(row.mode, ip, false);
            }
            let branch_calls = tail
                .as_ref()
                .and_then(|tail| tail.branches)
                .filter(|calls| attr.has_branch_call_stack() && !calls.is_empty());
            self.add_chain(&mut stack, chain.unwrap_or(Words::EMPTY), attr, branch_calls.is_some());
            if let Some(calls) = branch_calls {
                calls.iter().for_each(|call| stack.push(Mode::User, call.from, false));
            } else if let Some(tail) = tail.as_ref().filter(|_| samples_link_register(attr)) {
                self.add_leaf_caller(&mut stack, tail);
            } else if let Some(tail) = tail.as_ref().filter(|_| stack.user_depth <= 1) {
                self.add_unwound(&mut stack, tail);
            }
            stack.is_truncated
        })
    }

    /// With `first_user_only`, the chain's user frames past the first are skipped: the branch call stack supplies them.
    #[inline]
    fn add_chain(&self, stack: &mut StackBuilder, chain: Words, attr: &Attr, first_user_only: bool) {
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
                    let callers = entries.clone().take_while(|&entry| entry < context::FIRST).count();
                    stack.push_all(mode, entries.by_ref().take(callers), true);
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
                    entries = deferred.unwrap_or(Words::EMPTY).iter();
                    if entries.clone().any(|entry| entry == context::USER_DEFERRED) {
                        return;
                    }
                    Mode::User
                }
                _ => Mode::Unknown,
            };
        }
        let limit = if attr.sample_max_stack == 0 { DEFAULT_MAX_STACK } else { attr.sample_max_stack.into() };
        // The kernel's limit is not one for the frames that `perfql pack` has unwound.
        let is_unwound = attr.has(flag::EXCLUDE_CALLCHAIN_USER) && stack.user_depth > 1;
        stack.is_truncated |= count == limit && !is_unwound || chain.iter().rev().take(2).eq(context::CUT_SHORT);
    }

    fn deferred_chain(&self, row: &SampleRow, cookie: u64) -> Option<Words<'a>> {
        let seq = self.index.deferred_chains.get(&(row.task.tid.unwrap_or(-1), cookie))?;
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

    fn add_unwound(&mut self, stack: &mut StackBuilder, tail: &SampleTail) {
        let Some((registers, copy)) = tail.user_registers.zip(tail.user_stack.filter(|copy| !copy.is_empty())) else {
            return;
        };
        let Some(unwinder) = self.unwinder.as_mut().filter(|_| registers.is_64_bit()) else {
            stack.is_truncated = true;
            return;
        };
        let (index, address_space) = (self.index, stack.row.task.user);
        let mut find = |address| {
            let mapped = MappedAddress::find(index, address_space, address)?;
            Some(Mapped { object: index.objects.symbols(mapped.object)?, offset: mapped.offset })
        };
        self.unwound.clear();
        stack.is_truncated |= unwinder.unwind(&|number| registers.get(number), copy, &mut find, &mut self.unwound);
        // The first address is the user-mode program counter, which a user-mode sample has pushed already.
        for (depth, &address) in self.unwound.iter().enumerate().skip(stack.user_depth) {
            stack.push(Mode::User, address, depth > 0);
        }
    }
}

/// Guesses that the chain holds return addresses in user code, as it mostly does.
fn prefetch_locations(row: &SampleRow, locations: &Locations) {
    locations.prefetch(row, row.mode, row.ip.unwrap_or(0), false);
    for address in row.sample.callchain().unwrap_or(Words::EMPTY).iter().skip(2) {
        locations.prefetch(row, Mode::User, address, true);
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
    #[inline]
    fn push(&mut self, mode: Mode, ip: u64, is_return: bool) {
        self.push_all(mode, [ip].into_iter(), is_return);
    }

    #[inline]
    fn push_all(&mut self, mode: Mode, ips: impl Iterator<Item = u64>, is_return: bool) {
        let before = self.frames.len();
        if !self.has_ended {
            self.frames.extend(self.locations.get_all(self.row, mode, is_return, ips));
        }
        if mode == Mode::User {
            if self.frames[before..].contains(&STRAY) {
                self.end_at_stray(before);
            }
            self.user_depth += self.frames.len() - before;
        }
    }

    #[cold]
    fn end_at_stray(&mut self, from: usize) {
        let sound = self.frames[from..].iter().take_while(|number| **number != STRAY).count();
        self.frames.truncate(from + sound);
        self.is_truncated |= !self.locations.ends_in_start_up_code(&self.frames[self.start..]);
        self.has_ended = true;
    }
}
