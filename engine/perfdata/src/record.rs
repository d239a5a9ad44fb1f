//! Framing: from a run of bytes to records.

use crate::bytes::{Encoder, Endian, Reader};
use crate::prefetch::prefetch_records;

/// A record's type. The set is open: newer kernels add to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKind(pub u32);

macro_rules! kinds {
    ($($name:ident = $value:literal),* $(,)?) => {
        impl RecordKind {
            $(pub const $name: RecordKind = RecordKind($value);)*

            /// The name without `PERF_RECORD_`, if the type is known.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($value => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8,
    SAMPLE = 9, MMAP2 = 10, AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14,
    SWITCH_CPU_WIDE = 15, NAMESPACES = 16, KSYMBOL = 17, BPF_EVENT = 18, CGROUP = 19, TEXT_POKE = 20,
    AUX_OUTPUT_HW_ID = 21, CALLCHAIN_DEFERRED = 22,
    HEADER_ATTR = 64, HEADER_EVENT_TYPE = 65, HEADER_TRACING_DATA = 66, HEADER_BUILD_ID = 67,
    FINISHED_ROUND = 68, ID_INDEX = 69, AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72,
    THREAD_MAP = 73, CPU_MAP = 74, STAT_CONFIG = 75, STAT = 76, STAT_ROUND = 77, EVENT_UPDATE = 78,
    TIME_CONV = 79, HEADER_FEATURE = 80, COMPRESSED = 81, FINISHED_INIT = 82, COMPRESSED2 = 83,
    BPF_METADATA = 84, SCHEDSTAT_CPU = 85, SCHEDSTAT_DOMAIN = 86,
}

impl RecordKind {
    /// Whether the kernel defines this type. The recorder's own types have no time.
    #[inline]
    pub fn is_from_kernel(self) -> bool {
        self.0 < RecordKind::HEADER_ATTR.0
    }

    #[inline]
    pub fn is_compressed(self) -> bool {
        matches!(self, RecordKind::COMPRESSED | RecordKind::COMPRESSED2)
    }
}

/// Bits of [`Record::misc`]. Their meaning depends on the record's type.
pub mod misc {
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const FORK_SYNTHESIZED: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const SWITCH_PREEMPTED: u16 = 1 << 14;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    pub const LOST_BY_FILTER: u16 = 1 << 15;
}

/// The privilege level that a record, or a frame of a call chain, belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    #[default]
    Unknown,
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

impl Mode {
    #[inline]
    pub fn from_misc(misc: u16) -> Mode {
        use Mode::*;
        [Unknown, Kernel, User, Hypervisor, GuestKernel, GuestUser, Unknown, Unknown][usize::from(misc & 7)]
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Mode::Unknown => None,
            Mode::Kernel => Some("kernel"),
            Mode::User => Some("user"),
            Mode::Hypervisor => Some("hypervisor"),
            Mode::GuestKernel => Some("guest_kernel"),
            Mode::GuestUser => Some("guest_user"),
        }
    }
}

/// One record, in place.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub kind: RecordKind,
    pub misc: u16,
    /// Where the record starts in the bytes that it was framed from.
    pub offset: usize,
    /// All that follows the header, with the payload that two types keep outside their size.
    pub body: &'a [u8],
    pub endian: Endian,
}

impl<'a> Record<'a> {
    pub const HEADER_SIZE: usize = 8;

    /// The record that starts at `offset`, if it is whole.
    #[inline(always)]
    pub fn at(bytes: &'a [u8], offset: usize, endian: Endian) -> Option<Record<'a>> {
        let rest = bytes.get(offset..)?;
        let header: &[u8; Record::HEADER_SIZE] = rest.first_chunk()?;
        let kind = RecordKind(endian.u32(header, 0)?);
        let mut size = usize::from(endian.u16(header, 6)?);
        if !kind.is_from_kernel() {
            size = size.checked_add(payload_size(kind, rest.get(Record::HEADER_SIZE..size)?, endian)?)?;
        }
        let body = rest.get(Record::HEADER_SIZE..size)?;
        Some(Record { kind, misc: endian.u16(header, 4)?, offset, body, endian })
    }

    #[inline]
    pub fn size(&self) -> usize {
        Record::HEADER_SIZE + self.body.len()
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        Mode::from_misc(self.misc)
    }

    #[inline]
    pub fn reader(&self) -> Reader<'a> {
        Reader::new(self.body, self.endian)
    }
}

#[cold]
fn payload_size(kind: RecordKind, body: &[u8], endian: Endian) -> Option<usize> {
    match kind {
        // perf writes 4 or 8 bytes here. Older versions of simpleperf count the payload in the record's size.
        RecordKind::HEADER_TRACING_DATA if body.len() <= 8 => Some(endian.u32(body, 0)? as usize),
        RecordKind::AUXTRACE => usize::try_from(endian.u64(body, 0)?).ok(),
        _ => Some(0),
    }
}

/// Whether framing stopped at `offset` on a size too small to step over, not on a record cut short.
pub(crate) fn is_unsteppable(bytes: &[u8], offset: usize, endian: Endian) -> bool {
    endian.u16(bytes, offset + 6).is_some_and(|size| usize::from(size) < Record::HEADER_SIZE)
}

/// The whole records from some offset on. Compare [`Records::offset`] with the end afterwards:
/// the iterator also stops at a record that is cut short or cannot be stepped over.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) offset: usize,
    pub(crate) end: usize,
    pub(crate) endian: Endian,
}

impl<'a> Records<'a> {
    /// The records that start inside `starts`, of which the first starts at its beginning.
    #[inline]
    pub fn new(bytes: &'a [u8], starts: std::ops::Range<usize>, endian: Endian) -> Self {
        Records { bytes, offset: starts.start, end: starts.end, endian }
    }

    /// Where the next record starts.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        if self.offset >= self.end {
            return None;
        }
        prefetch_records(self.bytes, self.offset);
        let record = Record::at(self.bytes, self.offset, self.endian)?;
        self.offset += record.size();
        Some(record)
    }
}

impl Encoder {
    /// A record whose body is what `body` appends.
    ///
    /// # Panics
    /// If the record would pass 65,535 bytes, which its header cannot state.
    pub fn record(&mut self, kind: RecordKind, misc: u16, body: impl FnOnce(&mut Encoder)) -> &mut Self {
        let mut content = Encoder::new(self.endian());
        body(&mut content);
        let size = u16::try_from(8 + content.as_bytes().len()).expect("a record of at most 65,535 bytes");
        self.u32(kind.0).u16(misc).u16(size).bytes(content.as_bytes())
    }
}
