//! Machine code as instructions.

mod aarch64;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, IntelFormatter, OpKind};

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
    decoded: Decoded,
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
    Instruction { offset: decoded.ip(), size: decoded.len() as u8, flow, target, decoded: Decoded::X86(decoded) }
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
    Instruction { offset, size: 4, flow, target, decoded: Decoded::Aarch64(word) }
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
