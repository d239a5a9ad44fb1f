//! Machine code as instructions.

mod aarch64;
mod operands;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, IntelFormatter, Mnemonic, OpKind};
use object::elf;
pub(crate) use operands::operand_addresses;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    X86 { bits: u32 },
    Aarch64,
}

/// How an instruction may leave the straight path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Jump,
    Call,
    Return,
}

impl Flow {
    pub fn name(self) -> &'static str {
        ["jump", "call", "return"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Instruction {
    /// In its object, as is `target`.
    pub offset: u64,
    pub size: u8,
    pub flow: Option<Flow>,
    /// Of a direct jump or call.
    pub target: Option<u64>,
    /// Whether the next instruction may run after it.
    falls_through: bool,
    decoded: Decoded,
}

impl Instruction {
    pub(crate) fn is_system_call(&self) -> bool {
        match self.decoded {
            Decoded::X86(decoded) => decoded.mnemonic() == Mnemonic::Syscall,
            Decoded::Aarch64(word) => word == 0xd400_0001,
        }
    }
}

/// A function or variable that an instruction refers to.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// The instruction's.
    pub offset: u64,
    /// For data, with `+0xN` past a variable's start, or with `@got` for its entry in the global offset table.
    pub name: String,
    /// Whether the instruction calls it or jumps to it.
    pub is_callee: bool,
}

#[derive(Clone, Debug)]
enum Decoded {
    X86(iced_x86::Instruction),
    Aarch64(u32),
}

impl InstructionSet {
    /// `arch` is as `uname -m` prints it.
    pub fn of(arch: &str) -> Option<InstructionSet> {
        match arch {
            "x86_64" => Some(InstructionSet::X86 { bits: 64 }),
            "i386" | "i486" | "i586" | "i686" => Some(InstructionSet::X86 { bits: 32 }),
            "aarch64" | "arm64" => Some(InstructionSet::Aarch64),
            _ => None,
        }
    }

    /// `machine` is ELF's number.
    pub(crate) fn of_machine(machine: u16) -> Option<InstructionSet> {
        match machine {
            elf::EM_X86_64 => Some(InstructionSet::X86 { bits: 64 }),
            elf::EM_386 => Some(InstructionSet::X86 { bits: 32 }),
            elf::EM_AARCH64 => Some(InstructionSet::Aarch64),
            _ => None,
        }
    }

    /// The end of the function that `code` begins with: the first return or jump that no conditional jump leads past.
    pub(crate) fn end_of_function(self, code: &[u8], start: u64) -> u64 {
        let (limit, mut furthest) = (start.saturating_add(code.len() as u64), start);
        for instruction in self.decode(code, start) {
            let next = instruction.offset.saturating_add(instruction.size.into());
            if !instruction.falls_through && furthest < next {
                return next;
            }
            if instruction.falls_through && instruction.flow == Some(Flow::Jump) {
                furthest = furthest.max(instruction.target.filter(|target| *target < limit).unwrap_or(0));
            }
        }
        limit
    }

    /// The instructions of `code`, which begins at `offset`.
    pub fn decode(self, code: &[u8], offset: u64) -> Vec<Instruction> {
        match self {
            InstructionSet::X86 { bits } => {
                Decoder::with_ip(bits, code, offset, DecoderOptions::NONE).iter().map(x86).collect()
            }
            InstructionSet::Aarch64 => {
                let words = code.as_chunks().0.iter().zip((0..).step_by(4));
                words.map(|(word, at)| aarch64(u32::from_le_bytes(*word), offset.wrapping_add(at))).collect()
            }
        }
    }
}

fn x86(decoded: iced_x86::Instruction) -> Instruction {
    let is_direct = matches!(decoded.op0_kind(), OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64);
    let flow = match decoded.flow_control() {
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch | FlowControl::IndirectBranch => {
            Some(Flow::Jump)
        }
        // The decoder takes `syscall` for a call too.
        FlowControl::Call | FlowControl::IndirectCall if decoded.op_count() > 0 => Some(Flow::Call),
        FlowControl::Return => Some(Flow::Return),
        _ => None,
    };
    let target = is_direct.then(|| decoded.near_branch_target());
    let falls_through = decoded.mnemonic() != Mnemonic::Hlt
        && !matches!(
            decoded.flow_control(),
            FlowControl::UnconditionalBranch
                | FlowControl::IndirectBranch
                | FlowControl::Return
                | FlowControl::Exception
        );
    Instruction {
        offset: decoded.ip(),
        size: decoded.len() as u8,
        flow,
        target,
        falls_through,
        decoded: Decoded::X86(decoded),
    }
}

fn aarch64(word: u32, offset: u64) -> Instruction {
    // A distance is a signed count of words, in so many bits from some bit up.
    let target = |lowest: u32, bits: u32| {
        Some(offset.wrapping_add_signed(4 * i64::from((word << (32 - lowest - bits)) as i32 >> (32 - bits))))
    };
    let (flow, target) = match word {
        _ if word >> 26 == 0b000101 => (Some(Flow::Jump), target(0, 26)),
        _ if word >> 26 == 0b100101 => (Some(Flow::Call), target(0, 26)),
        _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0b011010 => (Some(Flow::Jump), target(5, 19)),
        _ if word >> 25 & 0x3f == 0b011011 => (Some(Flow::Jump), target(5, 14)),
        _ if word >> 25 == 0b1101011 => {
            ([Flow::Jump, Flow::Call, Flow::Return].get(word as usize >> 21 & 7).copied(), None)
        }
        _ => (None, None),
    };
    let is_unconditional = word >> 26 == 0b000101 || word >> 25 == 0b1101011;
    let falls_through = !is_unconditional || flow == Some(Flow::Call);
    Instruction { offset, size: 4, flow, target, falls_through, decoded: Decoded::Aarch64(word) }
}

/// Writes instructions as objdump does, as far as the decoders allow.
pub struct Speller(Box<dyn Formatter>);

impl Speller {
    /// The choice of syntax matters only for x86.
    pub fn new(is_intel: bool) -> Speller {
        let mut formatter: Box<dyn Formatter> =
            if is_intel { Box::new(IntelFormatter::new()) } else { Box::new(GasFormatter::new()) };
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_small_hex_numbers_in_decimal(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_rip_relative_addresses(true);
        options.set_first_operand_char_index(7);
        Speller(formatter)
    }

    pub fn text(&mut self, instruction: &Instruction) -> String {
        match instruction.decoded {
            Decoded::X86(decoded) => {
                let mut text = String::new();
                // objdump writes a scale of 1. Asked for that without an index, the formatter leaves a stray comma.
                self.0.options_mut().set_always_show_scale(decoded.memory_index() != iced_x86::Register::None);
                self.0.format(&decoded, &mut text);
                text
            }
            Decoded::Aarch64(word) => aarch64::text(word, instruction.offset),
        }
    }
}
