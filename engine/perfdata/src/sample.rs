//! The fields of a sample. Those at fixed offsets cost one load each; the rest are the tail.

use crate::attr::{Attr, branch, field, read};
use crate::bytes::{Endian, Reader, Words};
use crate::record::Record;

/// Markers in a call chain, which give the mode of the addresses after them.
pub mod context {
    pub const HYPERVISOR: u64 = -32i64 as u64;
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    /// Followed by a cookie, not an address.
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    pub const GUEST_KERNEL: u64 = -2176i64 as u64;
    pub const GUEST_USER: u64 = -2560i64 as u64;
    /// Every entry from here up is a marker.
    pub const FIRST: u64 = -4095i64 as u64;
}

/// Where one event's samples keep their fields.
#[derive(Clone, Debug)]
pub struct SampleLayout {
    attr: Attr,
    has_branch_counters: bool,
    ip: usize,
    tid: usize,
    time: usize,
    addr: usize,
    id: usize,
    stream_id: usize,
    cpu: usize,
    period: usize,
    fixed_size: usize,
}

/// The offset of a missing field: past the end of any record, so that reading it gives `None`.
const ABSENT: usize = 1 << 20;

impl SampleLayout {
    /// `has_branch_counters` holds if any event in the attr's group asks for them.
    pub fn new(attr: &Attr, has_branch_counters: bool) -> Self {
        let mut fixed_size = 0;
        let mut place = |field| {
            if !attr.samples(field) {
                return ABSENT;
            }
            fixed_size += 8;
            fixed_size - 8
        };
        let identifier = place(field::IDENTIFIER);
        SampleLayout {
            attr: attr.clone(),
            has_branch_counters,
            ip: place(field::IP),
            tid: place(field::TID),
            time: place(field::TIME),
            addr: place(field::ADDR),
            id: place(field::ID).min(identifier),
            stream_id: place(field::STREAM_ID),
            cpu: place(field::CPU),
            period: place(field::PERIOD),
            fixed_size,
        }
    }

    pub(crate) fn id_offset(&self) -> Option<usize> {
        (self.id != ABSENT).then_some(self.id)
    }

    /// `None` if the record is too short for its fixed fields.
    #[inline]
    pub fn sample<'a>(&'a self, record: &Record<'a>) -> Option<Sample<'a>> {
        let (fixed, tail) = record.body.split_at_checked(self.fixed_size)?;
        Some(Sample { layout: self, fixed, tail, endian: record.endian })
    }
}

/// A sample, in place. A field that the event does not sample is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    layout: &'a SampleLayout,
    fixed: &'a [u8],
    tail: &'a [u8],
    endian: Endian,
}

macro_rules! fixed_fields {
    ($($name:ident: $int:ident = $slot:ident + $skip:literal,)*) => {$(
        #[inline]
        pub fn $name(&self) -> Option<$int> {
            self.endian.$int(self.fixed, self.layout.$slot + $skip)
        }
    )*};
}

impl<'a> Sample<'a> {
    fixed_fields! {
        ip: u64 = ip + 0,
        pid: i32 = tid + 0,
        tid: i32 = tid + 4,
        time: u64 = time + 0,
        addr: u64 = addr + 0,
        id: u64 = id + 0,
        stream_id: u64 = stream_id + 0,
        cpu: u32 = cpu + 0,
    }

    /// The sampled period, or else the attr's.
    #[inline]
    pub fn period(&self) -> u64 {
        self.endian.u64(self.fixed, self.layout.period).unwrap_or(self.layout.attr.period)
    }

    /// The running totals of a READ sample. `None` if they pass the record's end.
    pub fn counters(&self) -> Option<impl Iterator<Item = Counter> + use<'a>> {
        let values = ReadValues::read(&mut Reader::new(self.tail, self.endian), &self.layout.attr)?;
        Some((0..values.words.len() / values.stride).filter_map(move |index| {
            let word = |position| values.words.get(index * values.stride + position);
            Some(Counter { value: word(0)?, id: values.id.and_then(word) })
        }))
    }

    /// The call chain alone, which is cheaper than [`Sample::tail`].
    #[inline]
    pub fn callchain(&self) -> Option<Words<'a>> {
        self.read_callchain(&mut Reader::new(self.tail, self.endian))
    }

    #[inline]
    fn read_callchain(&self, reader: &mut Reader<'a>) -> Option<Words<'a>> {
        if self.layout.attr.samples(field::READ) {
            ReadValues::read(reader, &self.layout.attr)?;
        }
        if !self.layout.attr.samples(field::CALLCHAIN) {
            return Some(Words::EMPTY);
        }
        let count = reader.u64()?;
        reader.words(count)
    }

    /// The fields of varying size and those after them. `None` if they pass the record's end.
    pub fn tail(&self) -> Option<SampleTail<'a>> {
        let attr = &self.layout.attr;
        let reader = &mut Reader::new(self.tail, self.endian);
        let word = |reader: &mut Reader, fields| optional(attr.samples(fields), || reader.u64());
        Some(SampleTail {
            callchain: self.read_callchain(reader)?,
            raw: optional(attr.samples(field::RAW), || {
                let size = reader.u32()?;
                reader.bytes(size as usize)
            })?,
            branches: optional(attr.samples(field::BRANCH_STACK), || Branches::read(reader, self.layout))?,
            user_registers: optional(attr.samples(field::REGS_USER), || {
                Registers::read(reader, attr.sample_regs_user)
            })?,
            user_stack: optional(attr.samples(field::STACK_USER), || read_user_stack(reader))?,
            weight: word(reader, field::WEIGHT | field::WEIGHT_STRUCT)?,
            data_src: word(reader, field::DATA_SRC)?,
            transaction: word(reader, field::TRANSACTION)?,
            interrupt_registers: optional(attr.samples(field::REGS_INTR), || {
                Registers::read(reader, attr.sample_regs_intr)
            })?,
            phys_addr: word(reader, field::PHYS_ADDR)?,
            cgroup: word(reader, field::CGROUP)?,
            data_page_size: word(reader, field::DATA_PAGE_SIZE)?,
            code_page_size: word(reader, field::CODE_PAGE_SIZE)?,
            aux: optional(attr.samples(field::AUX), || {
                let size = reader.u64()?;
                reader.items(size, 1)
            })?,
        })
    }
}

/// `Some(None)` for a field that is not there, and `None` for one that is cut short.
fn optional<T>(present: bool, read: impl FnOnce() -> Option<T>) -> Option<Option<T>> {
    if present { read().map(Some) } else { Some(None) }
}

fn read_user_stack<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let size = reader.u64()?;
    let copy = reader.items(size, 1)?;
    let valid = if size == 0 { 0 } else { reader.u64()? };
    copy.get(..usize::try_from(valid).ok()?)
}

#[derive(Clone, Copy, Debug)]
pub struct SampleTail<'a> {
    pub callchain: Words<'a>,
    pub raw: Option<&'a [u8]>,
    pub branches: Option<Branches<'a>>,
    pub user_registers: Option<Registers<'a>>,
    /// The valid bytes from the user's stack pointer up.
    pub user_stack: Option<&'a [u8]>,
    /// One weight, or three packed into a struct.
    pub weight: Option<u64>,
    pub data_src: Option<u64>,
    pub transaction: Option<u64>,
    pub interrupt_registers: Option<Registers<'a>>,
    pub phys_addr: Option<u64>,
    pub cgroup: Option<u64>,
    pub data_page_size: Option<u64>,
    pub code_page_size: Option<u64>,
    pub aux: Option<&'a [u8]>,
}

/// One value of a READ sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    pub value: u64,
    pub id: Option<u64>,
}

struct ReadValues<'a> {
    words: Words<'a>,
    stride: usize,
    /// The id's position among one value's words.
    id: Option<usize>,
}

impl<'a> ReadValues<'a> {
    fn read(reader: &mut Reader<'a>, attr: &Attr) -> Option<Self> {
        let count = |bits: u64| (attr.read_format & bits).count_ones() as usize;
        let times = count(read::ENABLED | read::RUNNING);
        let (values, times_in_value) = if count(read::GROUP) == 0 {
            (1, times)
        } else {
            let values = reader.u64()?;
            reader.words(times as u64)?;
            (values, 0)
        };
        let stride = 1 + times_in_value + count(read::ID | read::LOST);
        let words = reader.words(values.checked_mul(stride as u64)?)?;
        Some(ReadValues { words, stride, id: (count(read::ID) == 1).then_some(1 + times_in_value) })
    }
}

/// Sampled registers.
#[derive(Clone, Copy, Debug)]
pub struct Registers<'a> {
    mask: u64,
    values: Words<'a>,
    abi: u64,
}

impl<'a> Registers<'a> {
    fn read(reader: &mut Reader<'a>, mask: u64) -> Option<Self> {
        const SIMD: u64 = 1 << 2;
        let abi = reader.u64()?;
        let mask = if abi == 0 { 0 } else { mask };
        let values = reader.words(mask.count_ones().into())?;
        if abi & SIMD != 0 {
            let vectors = reader.u64()?.checked_mul(reader.u64()?)?;
            let predicates = reader.u64()?.checked_mul(reader.u64()?)?;
            reader.words(vectors.checked_add(predicates)?)?;
        }
        Some(Registers { mask, values, abi })
    }

    /// Whether they are those of a 64-bit task. A kernel thread has no user registers at all.
    pub fn is_64_bit(&self) -> bool {
        self.abi & 3 == 2
    }

    /// A register by perf's number for it.
    pub fn get(&self, number: u32) -> Option<u64> {
        let bit = 1u64.checked_shl(number).filter(|bit| self.mask & bit != 0)?;
        self.values.get((self.mask & (bit - 1)).count_ones() as usize)
    }
}

/// A branch stack, newest first.
#[derive(Clone, Copy, Debug)]
pub struct Branches<'a> {
    pub hardware_index: Option<u64>,
    entries: Words<'a>,
    counters: Words<'a>,
    endian: Endian,
}

impl<'a> Branches<'a> {
    fn read(reader: &mut Reader<'a>, layout: &SampleLayout) -> Option<Self> {
        let count = reader.u64()?;
        Some(Branches {
            hardware_index: optional(layout.attr.branch_sample_type & branch::HW_INDEX != 0, || reader.u64())?,
            entries: reader.words(count.checked_mul(3)?)?,
            counters: reader.words(if layout.has_branch_counters { count } else { 0 })?,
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
