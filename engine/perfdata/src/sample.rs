//! The fields of a sample. Those at fixed offsets cost one load each; the rest are the tail.

use crate::attr::{Attr, field, read};
use crate::branches::Branches;
use crate::bytes::{Encoder, Endian, Reader, Words};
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
    /// perfql ends a chain with these if the stack went on. The kernel never writes them, and perf skips them.
    pub const CUT_SHORT: [u64; 2] = [USER, USER];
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
    pub(crate) word_offsets: Option<WordOffsets>,
}

/// The offset of a missing field: past the end of any record, so that reading it gives `None`.
pub(crate) const ABSENT: usize = 1 << 20;

/// The offsets of one-word fields that are stored in `order` if they are among `fields`, and their whole size.
pub(crate) fn place_words<const N: usize>(fields: u64, order: [u64; N]) -> ([usize; N], usize) {
    let mut size = 0;
    let offsets = order.map(|field| {
        if fields & field == 0 {
            return ABSENT;
        }
        size += 8;
        size - 8
    });
    (offsets, size)
}

/// Where one event's samples keep their words, from the start of the record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WordOffsets {
    /// The task, the CPU and the id. The task stands in for one that is not sampled.
    pub shared: [u8; 3],
    pub ip: u8,
    pub time: u8,
    pub period: Option<u8>,
    pub least_size: usize,
}

impl WordOffsets {
    /// From offsets in the body. `None` without a task, an address and a time.
    fn new([tid, cpu, id, ip, time, period]: [usize; 6], fixed_size: usize) -> Option<WordOffsets> {
        let at = |offset| (offset != ABSENT).then_some((Record::HEADER_SIZE + offset) as u8);
        let task = at(tid)?;
        Some(WordOffsets {
            shared: [task, at(cpu).unwrap_or(task), at(id).unwrap_or(task)],
            ip: at(ip)?,
            time: at(time)?,
            period: at(period),
            least_size: Record::HEADER_SIZE + fixed_size,
        })
    }
}

impl SampleLayout {
    /// `has_branch_counters` holds if any event in the attr's group asks for them.
    pub fn new(attr: &Attr, has_branch_counters: bool) -> Self {
        use field::{ADDR, CPU, ID, IDENTIFIER, IP, PERIOD, STREAM_ID, TID, TIME};
        let ([identifier, ip, tid, time, addr, id, stream_id, cpu, period], fixed_size) =
            place_words(attr.sample_type, [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD]);
        let (attr, id) = (attr.clone(), id.min(identifier));
        let word_offsets = WordOffsets::new([tid, cpu, id, ip, time, period], fixed_size);
        SampleLayout {
            attr,
            has_branch_counters,
            ip,
            tid,
            time,
            addr,
            id,
            stream_id,
            cpu,
            period,
            fixed_size,
            word_offsets,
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
    pub(crate) layout: &'a SampleLayout,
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

    /// The task's and the CPU's bits as they are stored, which is the quickest way to see that they are another sample's.
    #[inline]
    pub fn origin(&self) -> (u64, u64) {
        let bits = |offset| Endian::NATIVE.u64(self.fixed, offset).unwrap_or(u64::MAX);
        (bits(self.layout.tid), bits(self.layout.cpu))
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

    /// The raw payload alone, which is cheaper than [`Sample::tail`].
    #[inline]
    pub fn raw(&self) -> Option<&'a [u8]> {
        let reader = &mut Reader::new(self.tail, self.endian);
        self.read_callchain(reader).filter(|_| self.layout.attr.samples(field::RAW))?;
        let size = reader.u32()?;
        reader.bytes(size as usize)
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

    /// Writes the sample, of an event that copies stacks, with `chain` in place of its call chain, its user registers and
    /// its copy. If its fields pass the record's end, only the fixed ones are written.
    pub fn write_without_stack(&self, record: &Record, chain: &[u64], out: &mut Encoder) {
        let attr = &self.layout.attr;
        let around_stack = || {
            let reader = &mut Reader::new(self.tail, self.endian);
            let since = |start: &'a [u8], reader: &Reader| &start[..start.len() - reader.rest().len()];
            optional(attr.samples(field::READ), || ReadValues::read(reader, attr))?;
            let counters = since(self.tail, reader);
            *reader = Reader::new(self.tail, self.endian);
            self.read_callchain(reader)?;
            let after_chain = reader.rest();
            self.read_raw_and_branches(reader)?;
            let between = since(after_chain, reader);
            optional(attr.samples(field::REGS_USER), || Registers::read(reader, attr.sample_regs_user))?;
            read_user_stack(reader)?;
            Some((counters, between, reader.rest()))
        };
        out.record(record.kind, record.misc, |body| {
            body.bytes(self.fixed);
            let Some((counters, between, rest)) = around_stack() else { return };
            let empty_fields = &[0; 2][..1 + usize::from(attr.samples(field::REGS_USER))];
            let other_bytes = self.fixed.len() + counters.len() + between.len() + rest.len() + 8 * empty_fields.len();
            let Some(room) = (usize::from(u16::MAX) - Record::HEADER_SIZE - 8).checked_sub(other_bytes) else { return };
            let chain = &chain[..chain.len().min(room / 8)];
            body.bytes(counters).u64(chain.len() as u64).words(chain).bytes(between).words(empty_fields).bytes(rest);
        });
    }

    #[inline]
    fn read_raw_and_branches(&self, reader: &mut Reader<'a>) -> Option<(Option<&'a [u8]>, Option<Branches<'a>>)> {
        let attr = &self.layout.attr;
        let raw = optional(attr.samples(field::RAW), || {
            let size = reader.u32()?;
            reader.bytes(size as usize)
        })?;
        let read_branches = || Branches::read(reader, attr, self.layout.has_branch_counters);
        Some((raw, optional(attr.samples(field::BRANCH_STACK), read_branches)?))
    }

    /// The fields of varying size and those after them. `None` if they pass the record's end.
    pub fn tail(&self) -> Option<SampleTail<'a>> {
        let attr = &self.layout.attr;
        let reader = &mut Reader::new(self.tail, self.endian);
        let word = |reader: &mut Reader, fields| optional(attr.samples(fields), || reader.u64());
        let (callchain, (raw, branches)) = (self.read_callchain(reader)?, self.read_raw_and_branches(reader)?);
        Some(SampleTail {
            callchain,
            raw,
            branches,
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
