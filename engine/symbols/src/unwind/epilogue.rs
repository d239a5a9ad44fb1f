//! Unwind rules for x86-64 code that has no call frame information, such as musl.
//!
//! Such code may keep no frame pointer either, and following the register would then skip its caller. This module
//! traces the instructions from an address to a `ret`, and notes what they do to `rsp` and `rbp` on the way.

use std::collections::VecDeque;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use rustc_hash::FxHashSet;

use super::arch::RESUME;
use super::rule::{Cfa, Rule, Saved};
use crate::elf::Elf;

const MOST_INSTRUCTIONS: usize = 4096;
/// DWARF's register numbers.
const RBP: u16 = 6;
const RSP: u16 = 7;

/// The value that `base` has at the start of the trace, plus `offset`.
#[derive(Clone, Copy, PartialEq)]
struct Address {
    base: u16,
    offset: i64,
}

impl Address {
    fn plus(self, bytes: i64) -> Address {
        Address { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Is(Address),
    LoadedFrom(Address),
    Unknown,
}

const FIRST_RBP: Value = Value::Is(Address { base: RBP, offset: 0 });

/// One way through the code.
#[derive(Clone, Copy)]
struct Trace {
    ip: u64,
    rsp: Option<Address>,
    rbp: Value,
    /// Where the trace itself has saved the first `rbp`.
    rbp_slot: Option<Address>,
    /// The highest `rsp` at a call.
    highest_call: Option<Address>,
}

/// `address` is the next instruction to run, and `is_return` says that a call precedes it. `None` if no way from there
/// is seen to return.
pub(crate) fn rule_from_epilogue(file: &Elf, address: u64, is_return: bool) -> Option<Rule> {
    let rsp = Some(Address { base: RSP, offset: 0 });
    let first = Trace { ip: address, rsp, rbp: FIRST_RBP, rbp_slot: None, highest_call: rsp.filter(|_| is_return) };
    let (mut traces, mut seen, mut info) =
        (VecDeque::from([first]), FxHashSet::default(), InstructionInfoFactory::new());
    while let Some(mut trace) = traces.pop_front().filter(|_| seen.len() < MOST_INSTRUCTIONS) {
        let Some(code) = file.bytes_from(trace.ip).filter(|_| seen.insert(trace.ip)) else { continue };
        let instruction = Decoder::with_ip(64, &code, trace.ip, DecoderOptions::NONE).decode();
        trace.ip = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Next if instruction.mnemonic() != Mnemonic::Hlt => {
                trace.run(&instruction, &mut info);
                traces.push_front(trace);
            }
            FlowControl::Call if instruction.mnemonic() == Mnemonic::Syscall => traces.push_front(trace),
            // A call may never return, so the ways with the fewest calls are tried first.
            FlowControl::Call | FlowControl::IndirectCall => {
                trace.note_call();
                traces.push_back(trace);
            }
            FlowControl::ConditionalBranch => {
                traces.push_front(Trace { ip: instruction.near_branch_target(), ..trace });
                traces.push_front(trace);
            }
            FlowControl::UnconditionalBranch => {
                traces.push_front(Trace { ip: instruction.near_branch_target(), ..trace })
            }
            // A jump through the GOT is a tail call. Any other indirect jump may be a switch.
            FlowControl::IndirectBranch if !instruction.is_ip_rel_memory_operand() => {}
            FlowControl::Return | FlowControl::IndirectBranch => {
                if let Some(rule) = trace.rule_at_return() {
                    return Some(rule);
                }
            }
            _ => {}
        }
    }
    None
}

impl Trace {
    fn note_call(&mut self) {
        let Some(rsp) = self.rsp else { return };
        if self.highest_call.is_none_or(|call| call.base != rsp.base || call.offset < rsp.offset) {
            self.highest_call = Some(rsp);
        }
    }

    fn rule_at_return(&self) -> Option<Rule> {
        let rsp = self.rsp.filter(|rsp| rsp.offset >= 0)?;
        // A function that calls has a frame. With none to pop, the trace has run past a call that never returns, and
        // into the next function.
        if self.highest_call.is_some_and(|call| call.base == rsp.base && call.offset >= rsp.offset) {
            return None;
        }
        let frame = rsp.plus(8);
        let mut saved = vec![(RESUME, Saved::At(-8))];
        match self.rbp {
            FIRST_RBP => {}
            Value::LoadedFrom(slot) if slot.base == frame.base => {
                saved.push((RBP, Saved::At(slot.offset.wrapping_sub(frame.offset))));
            }
            _ => saved.push((RBP, Saved::Nowhere)),
        }
        Some(Rule::new(Cfa::Register(frame.base, frame.offset), saved))
    }

    fn address_in(&self, register: Register) -> Option<Address> {
        match (register, self.rbp) {
            (Register::RSP, _) => self.rsp,
            (Register::RBP, Value::Is(address)) => Some(address),
            _ => None,
        }
    }

    fn set(&mut self, register: Register, address: Option<Address>) {
        match register {
            Register::RSP => self.rsp = address,
            Register::RBP => self.rbp = address.map_or(Value::Unknown, Value::Is),
            _ => {}
        }
    }

    fn move_rsp(&mut self, bytes: i64) {
        self.rsp = self.rsp.map(|rsp| rsp.plus(bytes));
    }

    fn save_rbp(&mut self, slot: Option<Address>) {
        if self.rbp == FIRST_RBP {
            self.rbp_slot = slot;
        }
    }

    fn load_rbp(&mut self, slot: Option<Address>) {
        self.rbp = match slot {
            Some(_) if slot == self.rbp_slot => FIRST_RBP,
            Some(slot) => Value::LoadedFrom(slot),
            None => Value::Unknown,
        };
    }

    /// Applies an instruction that does not branch.
    fn run(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        let memory =
            self.address_in(instruction.memory_base()).filter(|_| instruction.memory_index() == Register::None);
        let memory = memory.map(|base| base.plus(instruction.memory_displacement64().cast_signed()));
        let constant = instruction.try_immediate(1).ok().map(u64::cast_signed);
        match (instruction.mnemonic(), to, constant) {
            (Mnemonic::Push | Mnemonic::Pushfq, ..) => {
                self.move_rsp(instruction.stack_pointer_increment().into());
                if to == Register::RBP {
                    self.save_rbp(self.rsp);
                }
            }
            (Mnemonic::Pop | Mnemonic::Popfq, ..) if to != Register::RSP => {
                if to == Register::RBP {
                    self.load_rbp(self.rsp);
                }
                self.move_rsp(instruction.stack_pointer_increment().into());
            }
            (Mnemonic::Leave, ..) => {
                self.rsp = self.address_in(Register::RBP);
                self.load_rbp(self.rsp);
                self.move_rsp(8);
            }
            (Mnemonic::Add, Register::RSP, Some(bytes)) => self.move_rsp(bytes),
            (Mnemonic::Sub, Register::RSP, Some(bytes)) => self.move_rsp(bytes.wrapping_neg()),
            (Mnemonic::Lea, Register::RSP | Register::RBP, _) => self.set(to, memory),
            (Mnemonic::Mov, Register::RBP, _) if instruction.op1_kind() == OpKind::Memory => self.load_rbp(memory),
            (Mnemonic::Mov, Register::RSP | Register::RBP, _) => self.set(to, self.address_in(from)),
            (Mnemonic::Mov, Register::None, _) if from == Register::RBP => self.save_rbp(memory),
            _ => {
                for used in info.info(instruction).used_registers() {
                    if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                        self.set(used.register().full_register(), None);
                    }
                }
            }
        }
    }
}
