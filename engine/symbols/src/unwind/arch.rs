//! Registers and calling conventions. Registers go by their DWARF numbers.

use object::elf;

use crate::elf::Elf;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arch {
    X86_64,
    Aarch64,
}

/// Where rules put the address at which the caller resumes. No AArch64 register has this number.
pub(crate) const RESUME: u16 = 32;

impl Arch {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "x86_64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => None,
        }
    }

    pub fn of(file: &Elf) -> Option<Self> {
        [Self::X86_64, Self::Aarch64].into_iter().find(|arch| file.is_64 && arch.machine() == file.machine)
    }

    pub(super) fn pick<T>(self, x86_64: T, aarch64: T) -> T {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }

    fn machine(self) -> u16 {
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
}
