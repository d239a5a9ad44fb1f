//! The body of a synthetic sample. It shares no code with the decoder that it tests.

use perfql_perfdata::attr::{self, field, read};
use perfql_perfdata::{Attr, Branch, Encoder, Endian};

use super::{PendingRecord, Profile};

#[derive(Clone, Debug, Default)]
pub struct SampleFields {
    pub ip: u64,
    pub addr: u64,
    pub period: Option<u64>,
    pub counters: Vec<u64>,
    /// With its context markers.
    pub callchain: Vec<u64>,
    pub raw: Vec<u8>,
    pub branches: Vec<Branch>,
    pub hardware_index: u64,
    /// One for each branch.
    pub branch_counters: Vec<u64>,
    /// One for each bit of the attr's mask, or none.
    pub user_registers: Vec<u64>,
    pub user_stack: Vec<u8>,
    pub weight: u64,
    pub data_src: u64,
    pub transaction: u64,
    pub interrupt_registers: Vec<u64>,
    pub phys_addr: u64,
    pub cgroup: u64,
    pub data_page_size: u64,
    pub code_page_size: u64,
    /// A multiple of 8 bytes.
    pub aux: Vec<u8>,
}

/// A branch that was predicted.
pub fn branch(from: u64, to: u64, cycles: u16) -> Branch {
    Branch { from, to, flags: 2 | u64::from(cycles) << 4 }
}

impl SampleFields {
    pub(super) fn write(&self, entry: &PendingRecord, attr: &Attr, out: &mut Encoder) {
        let id = Profile::id(entry.event);
        let mut put = |field, write: &dyn Fn(&mut Encoder) -> &mut Encoder| {
            if attr.samples(field) {
                write(out);
            }
        };
        put(field::IDENTIFIER, &|out| out.u64(id));
        put(field::IP, &|out| out.u64(self.ip));
        put(field::TID, &|out| out.i32(entry.task.pid).i32(entry.task.tid));
        put(field::TIME, &|out| out.u64(entry.time));
        put(field::ADDR, &|out| out.u64(self.addr));
        put(field::ID, &|out| out.u64(id));
        put(field::STREAM_ID, &|out| out.u64(id));
        put(field::CPU, &|out| out.u32(entry.cpu).u32(0));
        put(field::PERIOD, &|out| out.u64(self.period.unwrap_or(attr.period)));
        put(field::READ, &|out| out.words(&self.read_values(entry, attr.read_format)));
        put(field::CALLCHAIN, &|out| out.u64(self.callchain.len() as u64).words(&self.callchain));
        let raw_size = (self.raw.len() + 4).next_multiple_of(8) - 4;
        put(field::RAW, &|out| out.u32(raw_size as u32).padded(&self.raw, raw_size));
        put(field::BRANCH_STACK, &|out| self.write_branches(attr, out));
        put(field::REGS_USER, &|out| write_registers(&self.user_registers, out));
        put(field::STACK_USER, &|out| match self.user_stack.len() {
            0 => out.u64(0),
            valid => {
                let size = valid.max(attr.sample_stack_user as usize).next_multiple_of(8);
                out.u64(size as u64).padded(&self.user_stack, size).u64(valid as u64)
            }
        });
        put(field::WEIGHT | field::WEIGHT_STRUCT, &|out| out.u64(self.weight));
        put(field::DATA_SRC, &|out| out.u64(self.data_src));
        put(field::TRANSACTION, &|out| out.u64(self.transaction));
        put(field::REGS_INTR, &|out| write_registers(&self.interrupt_registers, out));
        put(field::PHYS_ADDR, &|out| out.u64(self.phys_addr));
        put(field::CGROUP, &|out| out.u64(self.cgroup));
        put(field::DATA_PAGE_SIZE, &|out| out.u64(self.data_page_size));
        put(field::CODE_PAGE_SIZE, &|out| out.u64(self.code_page_size));
        put(field::AUX, &|out| out.u64(self.aux.len() as u64).bytes(&self.aux));
    }

    fn read_values(&self, entry: &PendingRecord, format: u64) -> Vec<u64> {
        let chosen =
            |words: [(u64, u64); 2]| words.into_iter().filter(|(bit, _)| format & bit != 0).map(|(_, word)| word);
        let times = chosen([(read::ENABLED, entry.time), (read::RUNNING, entry.time)]);
        let id_and_lost = |index| chosen([(read::ID, Profile::id(entry.event + index)), (read::LOST, 0)]);
        if format & read::GROUP == 0 {
            return [self.counters[0]].into_iter().chain(times).chain(id_and_lost(0)).collect();
        }
        let values =
            self.counters.iter().enumerate().flat_map(|(index, &total)| [total].into_iter().chain(id_and_lost(index)));
        [self.counters.len() as u64].into_iter().chain(times).chain(values).collect()
    }

    fn write_branches<'a>(&self, attr: &Attr, out: &'a mut Encoder) -> &'a mut Encoder {
        out.u64(self.branches.len() as u64);
        if attr.branch_sample_type & attr::branch::HW_INDEX != 0 {
            out.u64(self.hardware_index);
        }
        for &Branch { from, to, flags } in &self.branches {
            let flags = if out.endian() == Endian::Big { big_endian_branch_flags(flags) } else { flags };
            out.words(&[from, to, flags]);
        }
        out.words(&self.branch_counters)
    }
}

fn write_registers<'a>(values: &[u64], out: &'a mut Encoder) -> &'a mut Encoder {
    const ABI_64: u64 = 2;
    out.u64(if values.is_empty() { 0 } else { ABI_64 }).words(values)
}

/// A big-endian compiler lays bit fields out from the top of the word.
fn big_endian_branch_flags(flags: u64) -> u64 {
    let (mut moved, mut position) = (0, 0);
    for width in [1, 1, 1, 1, 16, 4, 2, 4, 3] {
        moved |= (flags >> position & ((1 << width) - 1)) << (64 - position - width);
        position += width;
    }
    moved
}
