//! How to get from one frame's registers to its caller's.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Piece, Value};

use super::arch::{Arch, RESUME};
use crate::elf::Elf;

const REGISTER_COUNT: usize = RESUME as usize + 1;
const MAX_EXPRESSION_STEPS: u32 = 256;

#[derive(Clone, Copy)]
pub(crate) struct Registers {
    values: [u64; REGISTER_COUNT],
    known: u64,
}

impl Default for Registers {
    fn default() -> Self {
        Self { values: [0; REGISTER_COUNT], known: 0 }
    }
}

impl Registers {
    pub fn get(&self, number: u16) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1)
    }

    pub fn set(&mut self, number: u16, value: Option<u64>) {
        self.values[usize::from(number)] = value.unwrap_or_default();
        self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
    }
}

pub(crate) struct Stack<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Stack<'_> {
    fn read(&self, address: u64) -> Option<u64> {
        let at = usize::try_from(address.checked_sub(self.start)?).ok()?;
        Some(u64::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }
}

/// The canonical frame address: the stack pointer before the call.
pub(crate) enum Cfa {
    Register(u16, i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is. Offsets are from the canonical frame address.
pub(crate) enum Saved {
    Nowhere,
    At(i64),
    Is(i64),
    InRegister(u16),
    AtExpression(Box<[u8]>),
    IsExpression(Box<[u8]>),
}

pub(crate) struct Rule {
    cfa: Cfa,
    /// Registers that are not listed keep their values. Without `RESUME`, there is no caller.
    saved: Box<[(u16, Saved)]>,
    has_caller: bool,
    /// Whether a saved value depends on the callee's value of another register.
    reads_registers: bool,
    /// The caller was interrupted, so it resumes at an instruction that has yet to run.
    pub is_signal_frame: bool,
}

pub(crate) enum Step {
    /// The address at which the caller resumes, never 0.
    Caller(u64),
    End,
    Lost,
}

impl Rule {
    /// The numbers in `saved` are at most `RESUME`.
    pub fn new(cfa: Cfa, saved: Vec<(u16, Saved)>) -> Self {
        let has_caller = saved.iter().any(|(number, place)| *number == RESUME && !matches!(place, Saved::Nowhere));
        let reads_registers =
            saved.iter().any(|(_, place)| !matches!(place, Saved::Nowhere | Saved::At(_) | Saved::Is(_)));
        Self { cfa, saved: saved.into(), has_caller, reads_registers, is_signal_frame: false }
    }

    pub fn of_signal_frame(self, is_signal_frame: bool) -> Self {
        Self { is_signal_frame, ..self }
    }

    pub fn has_caller(&self) -> bool {
        self.has_caller
    }

    pub fn cfa(&self) -> &Cfa {
        &self.cfa
    }

    pub fn saved(&self) -> &[(u16, Saved)] {
        &self.saved
    }

    pub fn outermost(arch: Arch) -> Self {
        Self::new(Cfa::Register(arch.sp(), 0), Vec::new())
    }

    /// Whether the return address is still in that register.
    pub fn returns_through(&self, register: u16) -> bool {
        self.saved.iter().any(|saved| matches!(saved, (RESUME, Saved::InRegister(number)) if *number == register))
    }

    /// Turns `registers` into the caller's.
    pub fn step(&self, arch: Arch, pc: u64, is_return: bool, registers: &mut Registers, stack: &Stack) -> Step {
        if !self.has_caller {
            return Step::End;
        }
        registers.set(arch.pc(), Some(pc));
        // Most rules only load from the stack. Only for the others must the callee's values outlast the loop below.
        let copy;
        let copy = if self.reads_registers {
            copy = *registers;
            Some(&copy)
        } else {
            None
        };
        let cfa = match &self.cfa {
            Cfa::Register(number, offset) => registers.get(*number).map(|base| base.wrapping_add_signed(*offset)),
            Cfa::Expression(code) => evaluate(code, None, registers, stack),
        };
        let (Some(cfa), Some(sp)) = (cfa, registers.get(arch.sp())) else {
            return Step::Lost;
        };
        registers.set(arch.sp(), Some(cfa));
        for &(number, ref place) in &self.saved {
            let callee = copy.unwrap_or(registers);
            let load = |address: u64| {
                // In an epilogue, the tables still place popped registers on the stack.
                if address < stack.start && number != RESUME { callee.get(number) } else { stack.read(address) }
            };
            let value = match place {
                Saved::Nowhere => None,
                Saved::At(offset) => load(cfa.wrapping_add_signed(*offset)),
                Saved::Is(offset) => Some(cfa.wrapping_add_signed(*offset)),
                Saved::InRegister(other) => callee.get(*other),
                Saved::AtExpression(code) => evaluate(code, Some(cfa), callee, stack).and_then(load),
                Saved::IsExpression(code) => evaluate(code, Some(cfa), callee, stack),
            };
            registers.set(number, value);
        }

        // A frame that made a call has used stack, so no cycle gets past this. A signal handler
        // may run on a stack of its own.
        let caller_sp = registers.get(arch.sp()).unwrap_or_default();
        let advanced = self.is_signal_frame || caller_sp > sp || (caller_sp == sp && !is_return);
        match registers.get(RESUME).filter(|_| advanced).map(|address| arch.plain_address(address)) {
            None => Step::Lost,
            Some(0) => Step::End,
            Some(address) => Step::Caller(address),
        }
    }
}

fn evaluate(code: &[u8], cfa: Option<u64>, registers: &Registers, stack: &Stack) -> Option<u64> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Evaluation::new(EndianSlice::new(code, LittleEndian), encoding);
    evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register.0)?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(stack.read(address)?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result() {
        [Piece { location: Location::Address { address }, .. }] => Some(*address),
        _ => None,
    }
}

/// The rules that follow from an architecture's conventions alone.
impl Arch {
    /// For code that has not touched the stack since it was called.
    pub fn function_entry_rule(self) -> Rule {
        let resume = self.pick(Saved::At(-8), Saved::InRegister(30));
        Rule::new(Cfa::Register(self.sp(), self.pick(8, 0)), vec![(RESUME, resume)])
    }

    pub fn frame_pointer_rule(self) -> Rule {
        let fp = self.pick(6, 29);
        Rule::new(Cfa::Register(fp, 16), vec![(fp, Saved::At(-16)), (RESUME, Saved::At(-8))])
    }

    /// AArch64 kernels and musl give their signal trampolines no usable frame information. One is known by its
    /// code, and the interrupted registers are at a fixed place in the signal frame.
    pub fn signal_return_rule(self, file: &Elf, address: u64) -> Option<Rule> {
        /// `mov $__NR_rt_sigreturn, %rax; syscall`
        const X86_64_TRAMPOLINE: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05];
        /// `mov x8, #__NR_rt_sigreturn; svc #0`
        const AARCH64_TRAMPOLINE: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
        /// The order of `struct sigcontext`.
        const X86_64_REGISTERS: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, RESUME];
        if !file.bytes_from(address)?.starts_with(self.pick(X86_64_TRAMPOLINE, AARCH64_TRAMPOLINE)) {
            return None;
        }
        // The registers follow the start of `ucontext_t` and, on AArch64, `siginfo_t` and the fault address.
        let (first, registers) =
            self.pick((40, X86_64_REGISTERS.to_vec()), (128 + 176 + 8, Vec::from_iter(0..=RESUME)));
        let saved = registers.into_iter().zip(0..).map(|(number, position)| (number, Saved::At(8 * position)));
        Some(Rule::new(Cfa::Register(self.sp(), first), saved.collect()).of_signal_frame(true))
    }
}
