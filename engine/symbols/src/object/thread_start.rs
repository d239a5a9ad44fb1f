//! Recognizes the code that a whole stack ends in.

use super::Object;
use crate::binary::Binary;
use crate::disassembly::{Flow, InstructionSet};
use crate::names::Table;
use crate::unwind::{Arch, rule_from_epilogue};

/// Functions with nothing but start-up code above them. Frame pointers often end in one, since it need keep none.
const FIRST_FUNCTIONS: &[&str] = &[
    "main",
    "_start",
    "clone",
    "clone3",
    // glibc
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "generic_start_main",
    "start_thread",
    "thread_start",
    "__clone",
    "__clone3",
    "_dl_start",
    "_dl_start_user",
    // musl
    "_start_c",
    "_dlstart",
    "libc_start_main_stage2",
    "start_c11",
    // Bionic
    "_start_main",
    "__libc_init",
    "__start_thread",
    "__pthread_start",
    // Go: the stacks of goroutines, and those of the scheduler
    "runtime.goexit",
    "runtime.rt0_go",
    "runtime.mstart",
    "runtime.clone",
    "runtime.mcall",
    "runtime.morestack",
    // Coroutines with stacks of their own
    "__start_context",
    "make_fcontext",
];

/// A function longer than this is not a thread's first.
const LONGEST_START: u64 = 16 << 10;

fn is_first_function(name: &str) -> bool {
    let unversioned = name.split('@').next().unwrap_or(name);
    FIRST_FUNCTIONS.contains(&unversioned.trim_start_matches("__GI_").trim_end_matches(".abi0"))
}

impl Object {
    /// Whether a stack whose outermost frame is at `offset` has reached the start of its thread. For a return address,
    /// pass its [`call_site`](Self::call_site). `None` if the file that would tell is not available.
    pub fn starts_thread(&self, offset: u64) -> Option<bool> {
        if self.is_jit() {
            return Some(false);
        }
        let name = self.symbol_at(offset, None).map(|symbol| self.name(symbol));
        if name.is_some_and(is_first_function) {
            return Some(true);
        }
        // musl's threads begin in a static function of that name. Any other name settles it, with no need for the file.
        let is_settled = name.is_some_and(|name| name != "start");
        let from_file = match (&self.names().table, &self.kept) {
            (Table::Kept(names), Some(kept)) => names
                .starts_thread(offset)
                .or_else(|| (!is_settled).then(|| kept.trusted_live())??.file_starts_thread(offset, name)),
            _ => self.live().file_starts_thread(offset, name),
        };
        from_file.or(is_settled.then_some(false))
    }

    fn file_starts_thread(&self, offset: u64, name: Option<&str>) -> Option<bool> {
        let (binary, address) = self.is_user_file().then(|| self.locate(offset))??;
        let (file, tables) = (&binary.elf, self.unwind_tables(binary));
        let rule = Arch::of(file).and_then(|arch| tables.eh_frame_rule(arch, address, &mut Default::default()));
        if rule.map_or(file.is_entry_code(address), |rule| !rule.has_caller()) {
            return Some(true);
        }
        Some(match name {
            Some("start") => file.symbol_value("__init_tls").is_some(),
            Some(_) => false,
            // The C library calls a program's code from many places, but only its start-up code never returns.
            None => binary.holds_c_library() && self.never_returns(binary, address),
        })
    }

    fn never_returns(&self, binary: &Binary, address: u64) -> bool {
        let file = &binary.elf;
        let Some(function) = self.unwind_tables(binary).function_at(address) else {
            return Arch::of(file) == Some(Arch::X86_64)
                && rule_from_epilogue(file, address.wrapping_add(1), true).is_none();
        };
        let size = Some(function.end - function.start).filter(|size| *size <= LONGEST_START);
        let code = size.and_then(|size| file.bytes_from(function.start)?.part(0, size));
        let Some((code, set)) = code.zip(InstructionSet::of_machine(file.machine)) else { return false };
        let instructions = set.decode(&code, function.start);
        // The system call ends the thread. Without it, this is more likely `exit`, running its handlers.
        instructions.iter().all(|it| it.flow != Some(Flow::Return)) && instructions.iter().any(|it| it.is_system_call())
    }
}
