//! Registers and calling conventions. Registers go by their DWARF numbers.

use object::elf;

use super::rule::{Cfa, Rule, Saved};
use crate::elf::Elf;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arch {
    X86_64,
    Aarch64,
}

/// Where rules put the address at which the caller resumes. No AArch64 register has this number.
pub(super) const RESUME: u16 = 32;

impl Arch {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "x86_64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => None,
        }
    }

    fn pick<T>(self, x86_64: T, aarch64: T) -> T {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }

    pub fn machine(self) -> u16 {
        self.pick(elf::EM_X86_64, elf::EM_AARCH64)
    }

    pub fn vendor(self) -> gimli::Vendor {
        self.pick(gimli::Vendor::Default, gimli::Vendor::AArch64)
    }

    pub fn sp(self) -> u16 {
        self.pick(7, 31)
    }

    /// The register that expressions read as the program counter.
    pub fn pc(self) -> u16 {
        self.pick(16, 32)
    }

    /// The register that holds the return address until a function saves it.
    pub fn link_register(self) -> Option<u16> {
        self.pick(None, Some(30))
    }

    pub fn perf_pc(self) -> u32 {
        self.pick(8, 32)
    }

    /// perf's number for each general register.
    pub fn perf_numbers(self) -> &'static [u32] {
        const X86_64: [u32; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];
        const AARCH64: [u32; 32] = [
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
            29, 30, 31,
        ];
        self.pick(&X86_64[..], &AARCH64[..])
    }

    /// Removes the signature that pointer authentication puts in the top bits.
    pub fn plain_address(self, address: u64) -> u64 {
        self.pick(address, address & ((1 << 48) - 1))
    }

    /// For code that has not touched the stack since it was called.
    pub fn function_entry_rule(self) -> Rule {
        let resume = self.pick(Saved::At(-8), Saved::InRegister(30));
        Rule::new(Cfa::Register(self.sp(), self.pick(8, 0)), vec![(RESUME, resume)])
    }

    pub fn frame_pointer_rule(self) -> Rule {
        let fp = self.pick(6, 29);
        Rule::new(Cfa::Register(fp, 16), vec![(fp, Saved::At(-16)), (RESUME, Saved::At(-8))])
    }

    /// AArch64 kernels give their signal trampoline no usable frame information. It is known by its
    /// code, and the interrupted registers are at a fixed place in the signal frame.
    pub fn signal_return_rule(self, file: &Elf, address: u64) -> Option<Rule> {
        /// `mov x8, #__NR_rt_sigreturn; svc #0`
        const TRAMPOLINE: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
        /// Past `siginfo_t`, the start of `ucontext_t`, and the fault address: x0 to x30, sp, pc.
        const REGISTERS: i64 = 128 + 176 + 8;
        if self != Self::Aarch64 || !file.bytes_from(address)?.starts_with(&TRAMPOLINE) {
            return None;
        }
        let saved = (0..=RESUME).map(|number| (number, Saved::At(8 * i64::from(number))));
        Some(Rule::new(Cfa::Register(self.sp(), REGISTERS), saved.collect()).of_signal_frame(true))
    }
}
