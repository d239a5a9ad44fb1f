//! The fixed addresses that instructions read, write or take.

use iced_x86::{OpKind, Register};
use rustc_hash::FxHashSet;

use super::{Decoded, Flow, Instruction};

/// One for each of a function's instructions. `has_fixed_addresses` is false for position-independent code, in which a
/// large displacement is no address.
pub(crate) fn operand_addresses(instructions: &[Instruction], has_fixed_addresses: bool) -> Vec<Option<u64>> {
    let targets: FxHashSet<u64> = instructions.iter().filter_map(|instruction| instruction.target).collect();
    let mut pages = Pages::default();
    Vec::from_iter(instructions.iter().map(|instruction| match instruction.decoded {
        Decoded::X86(decoded) => x86_address(&decoded, has_fixed_addresses),
        Decoded::Aarch64(word) => {
            // Where control comes from elsewhere, the registers may hold anything.
            if targets.contains(&instruction.offset)
                || instruction.flow == Some(Flow::Call)
                || !instruction.falls_through
            {
                pages = Pages::default();
            }
            pages.address(word, instruction.offset)
        }
    }))
}

fn x86_address(instruction: &iced_x86::Instruction, has_fixed_addresses: bool) -> Option<u64> {
    if instruction.is_ip_rel_memory_operand() {
        return Some(instruction.ip_rel_memory_address());
    }
    let is_absolute = instruction.op_kinds().any(|kind| kind == OpKind::Memory)
        && instruction.memory_base() == Register::None
        && !instruction.has_segment_prefix();
    (has_fixed_addresses && is_absolute).then(|| instruction.memory_displacement64())
}

/// AArch64 makes an address in two steps: `adrp` puts its page in a register, and a later instruction adds the rest.
#[derive(Default)]
struct Pages([Option<u64>; 32]);

impl Pages {
    fn address(&mut self, word: u32, here: u64) -> Option<u64> {
        let register = |lowest: u32| (word >> lowest & 31) as usize;
        let (page, low_bits) = (self.0[register(5)], u64::from(word >> 10 & 0xfff));
        let is_add = word & 0xffc0_0000 == 0x9100_0000;
        let is_load_or_store = word & 0x3b00_0000 == 0x3900_0000;
        // Most instructions write the register in their lowest field. Other loads and stores may write two more.
        self.0[register(0)] = None;
        if word & 0x0a00_0000 == 0x0800_0000 && !is_load_or_store {
            (self.0[register(5)], self.0[register(10)]) = (None, None);
        }
        if word & 0x9f00_0000 == 0x9000_0000 {
            let distance = ((word >> 5 << 13 | (word >> 29 & 3) << 11) as i32) >> 11;
            self.0[register(0)] = Some((here & !0xfff).wrapping_add_signed(i64::from(distance) << 12));
        }
        let is_whole_vector = word & 0x0480_0000 == 0x0480_0000;
        let scale = if is_add {
            0
        } else if is_load_or_store && is_whole_vector {
            4
        } else if is_load_or_store {
            word >> 30
        } else {
            return None;
        };
        Some(page?.wrapping_add(low_bits << scale))
    }
}
