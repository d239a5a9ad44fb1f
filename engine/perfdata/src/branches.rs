//! A sample's recent branches.

use crate::attr::{Attr, branch};
use crate::bytes::{Endian, Reader, Words};

/// A branch stack, newest first.
#[derive(Clone, Copy, Debug)]
pub struct Branches<'a> {
    pub hardware_index: Option<u64>,
    entries: Words<'a>,
    counters: Words<'a>,
    endian: Endian,
}

impl<'a> Branches<'a> {
    pub(crate) fn read(reader: &mut Reader<'a>, attr: &Attr, has_counters: bool) -> Option<Self> {
        let count = reader.u64()?;
        Some(Branches {
            hardware_index: if attr.branch_sample_type & branch::HW_INDEX != 0 { Some(reader.u64()?) } else { None },
            entries: reader.words(count.checked_mul(3)?)?,
            counters: reader.words(if has_counters { count } else { 0 })?,
            endian: reader.endian(),
        })
    }

    pub fn len(&self) -> usize {
        self.entries.len() / 3
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn get(&self, depth: usize) -> Option<Branch> {
        Some(Branch {
            from: self.entries.get(depth * 3)?,
            to: self.entries.get(depth * 3 + 1)?,
            flags: self.endian.bit_fields(self.entries.get(depth * 3 + 2)?, &Branch::WIDE_FLAGS, true),
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Branch> + use<'a> {
        let branches = *self;
        (0..self.len()).map_while(move |depth| branches.get(depth))
    }

    /// The packed event counts of one entry, if they were recorded.
    pub fn counters(&self, depth: usize) -> Option<u64> {
        self.counters.get(depth)
    }
}

/// One taken branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    /// In the little-endian layout.
    pub flags: u64,
}

impl Branch {
    const WIDE_FLAGS: [(u32, u32); 5] = [(4, 16), (20, 4), (24, 2), (26, 4), (30, 3)];

    fn bits(&self, position: u32, width: u32) -> usize {
        (self.flags >> position & ((1 << width) - 1)) as usize
    }

    /// `None` where the hardware does not say.
    pub fn mispredicted(&self) -> Option<bool> {
        (self.bits(0, 2) != 0).then(|| self.bits(1, 1) == 0)
    }

    pub fn in_transaction(&self) -> bool {
        self.bits(2, 1) == 1
    }

    pub fn aborted(&self) -> bool {
        self.bits(3, 1) == 1
    }

    /// Cycles since the previous branch.
    pub fn cycles(&self) -> Option<u16> {
        Some(self.bits(4, 16) as u16).filter(|&cycles| cycles != 0)
    }

    pub fn kind(&self) -> Option<&'static str> {
        const KINDS: [&str; 14] = [
            "cond",
            "uncond",
            "ind",
            "call",
            "ind_call",
            "ret",
            "syscall",
            "sysret",
            "cond_call",
            "cond_ret",
            "eret",
            "irq",
            "serror",
            "no_tx",
        ];
        const EXTENDED: [&str; 8] =
            ["fault_algn", "fault_data", "fault_inst", "arch_1", "arch_2", "arch_3", "arch_4", "arch_5"];
        match self.bits(20, 4) {
            0 => None,
            15 => EXTENDED.get(self.bits(26, 4)).copied(),
            kind => Some(KINDS[kind - 1]),
        }
    }

    pub fn speculation(&self) -> Option<&'static str> {
        [None, Some("wrong_path"), Some("correct_path"), Some("speculated_correct_path")][self.bits(24, 2)]
    }

    pub fn privilege(&self) -> Option<&'static str> {
        ["user", "kernel", "hypervisor"].get(self.bits(30, 3).checked_sub(1)?).copied()
    }
}
