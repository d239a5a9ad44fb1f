//! Chooses the rule for an offset in an object.

use gimli::UnwindContext;

use crate::elf::Elf;
use crate::object::Object;
use crate::unwind::{Arch, Rule, rule_from_epilogue};

/// `offset` is the instruction being run or, if `is_return`, the last byte of a call.
pub(crate) fn find_rule(
    arch: Arch,
    object: &Object,
    offset: u64,
    is_return: bool,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    if let Some(rule) = object.kept.as_ref().and_then(|kept| kept.rule(offset, is_return)) {
        return Some(rule);
    }
    let object = object.live();
    let Some((binary, address)) = object.locate(offset) else {
        // A runtime that describes no frames keeps frame pointers. For a file that is missing, that would be a guess.
        let described = object.jit()?.unwind_tables(offset).and_then(|it| it.eh_frame_rule(arch, offset, context));
        return Some(described.unwrap_or_else(|| arch.frame_pointer_rule()));
    };
    let elf = &binary.elf;
    if Arch::of(elf) != Some(arch) {
        return None;
    }
    let next_instruction = address.wrapping_add(is_return.into());
    if let Some(rule) = arch.signal_return_rule(elf, next_instruction) {
        return Some(rule);
    }
    let tables = object.unwind_tables(binary);
    let debug_frame = || {
        let has_frames = |file: &Elf| file.section(".debug_frame").or(file.section(".zdebug_frame")).is_some();
        binary.file_with(object.sources(), has_frames).ok()?.contents(".debug_frame").ok()?
    };
    tables.rule(arch, address, context, debug_frame).or_else(|| {
        Some(if elf.is_entry_code(address) {
            Rule::outermost(arch)
        } else if !is_return && elf.is_in_plt(address) {
            arch.function_entry_rule()
        } else if arch == Arch::X86_64
            && let Some(rule) = rule_from_epilogue(elf, next_instruction, is_return)
        {
            rule
        } else {
            arch.frame_pointer_rule()
        })
    })
}
