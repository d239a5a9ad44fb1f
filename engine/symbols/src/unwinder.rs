//! Walks a copy of a thread's stack with the call frame information of the mapped objects.

use std::sync::Arc;

use gimli::UnwindContext;
use rustc_hash::FxHashMap;

use crate::object::Object;
use crate::rule_finder::find_rule;
use crate::unwind::{Arch, Registers, Rule, Stack, Step};

/// The most addresses that one stack yields.
pub const MAX_UNWIND_DEPTH: usize = 1024;
/// The link register's number, which is the same in perf and in DWARF.
pub const AARCH64_LINK_REGISTER: u32 = 30;
/// The cache starts afresh past this many rules, which bounds its memory.
const MAX_CACHED_RULES: usize = 1 << 18;

/// The object at an address, and the address's offset in it.
pub struct Mapped<'a> {
    pub object: &'a Arc<Object>,
    pub offset: u64,
}

/// Unwinds stacks on one thread. Rules are cached by object and offset, so every process that maps
/// an object shares them.
pub struct Unwinder {
    arch: Arch,
    context: Box<UnwindContext<usize>>,
    /// By object, offset, and whether that is a return address.
    rules: FxHashMap<(u64, u64, bool), Option<Rule>>,
}

impl Unwinder {
    /// `arch` is the profile's architecture: `x86_64`, `aarch64` or `arm64`.
    pub fn new(arch: &str) -> Option<Self> {
        Some(Self { arch: Arch::named(arch)?, context: Box::default(), rules: FxHashMap::default() })
    }

    /// The return address of the code at `mapped`, if its unwind tables say that it is still in the link register.
    pub fn leaf_caller(&mut self, mapped: &Mapped, link_register: u64) -> Option<u64> {
        let (arch, register) = (self.arch, self.arch.link_register()?);
        self.bound_rules();
        let rule = self.rules.entry((mapped.object.serial, mapped.offset, false));
        let rule =
            rule.or_insert_with(|| find_rule(arch, mapped.object, mapped.offset, false, &mut self.context)).as_ref()?;
        rule.returns_through(register).then(|| arch.plain_address(link_register))
    }

    fn bound_rules(&mut self) {
        if self.rules.len() > MAX_CACHED_RULES {
            self.rules.clear();
        }
    }

    /// Appends the program counter, then each return address (not lowered).
    ///
    /// `register` gives a value by perf's register number, and `stack` holds the valid bytes from
    /// the stack pointer up. Returns true if the stack was cut short rather than ended: the copy
    /// ran out, no rule was found, a frame led nowhere, or the depth limit was reached.
    pub fn unwind<'a>(
        &mut self,
        register: &dyn Fn(u32) -> Option<u64>,
        stack: &[u8],
        find: &mut dyn FnMut(u64) -> Option<Mapped<'a>>,
        addresses: &mut Vec<u64>,
    ) -> bool {
        let arch = self.arch;
        let Some(mut pc) = register(arch.perf_pc()) else {
            return true;
        };
        addresses.push(pc);
        let mut registers = Registers::default();
        for (&perf_number, number) in arch.perf_numbers().iter().zip(0..) {
            registers.set(number, register(perf_number));
        }
        let (Some(start), Some(mut mapped)) = (registers.get(arch.sp()), find(pc)) else {
            return true;
        };
        let stack = Stack { start, bytes: stack };
        self.bound_rules();

        let mut is_return = false;
        for depth in 1.. {
            let key = (mapped.object.serial, mapped.offset, is_return);
            let rule = self
                .rules
                .entry(key)
                .or_insert_with(|| find_rule(arch, mapped.object, mapped.offset, is_return, &mut self.context));
            let Some(rule) = rule else { break };
            match rule.step(arch, pc, is_return, &mut registers, &stack) {
                Step::End => return false,
                Step::Caller(caller) if depth < MAX_UNWIND_DEPTH => pc = caller,
                Step::Caller(_) | Step::Lost => break,
            }
            is_return = !rule.is_signal_frame;
            // A call may be the last instruction of its map.
            let Some(caller) = find(pc - u64::from(is_return)) else { break };
            mapped = caller;
            addresses.push(pc);
        }
        true
    }
}
