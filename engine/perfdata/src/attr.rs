//! `perf_event_attr`, of any size.

use crate::bytes::{Encoder, Endian, Reader};

/// Values of [`Attr::kind`]. Higher ones are named by the recording's PMU mappings.
pub mod kind {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;
}

macro_rules! bits {
    ($($name:ident = $bit:literal),* $(,)?) => { $(pub const $name: u64 = 1 << $bit;)* };
}

/// Bits of [`Attr::flags`].
pub mod flag {
    bits! {
        DISABLED = 0, INHERIT = 1, PINNED = 2, EXCLUDE_USER = 4, EXCLUDE_KERNEL = 5, EXCLUDE_HV = 6,
        EXCLUDE_IDLE = 7, MMAP = 8, COMM = 9, FREQ = 10, ENABLE_ON_EXEC = 12, TASK = 13, WATERMARK = 14, MMAP_DATA = 17,
        SAMPLE_ID_ALL = 18, EXCLUDE_HOST = 19, EXCLUDE_GUEST = 20, EXCLUDE_CALLCHAIN_KERNEL = 21,
        EXCLUDE_CALLCHAIN_USER = 22,
        MMAP2 = 23, COMM_EXEC = 24, USE_CLOCKID = 25, CONTEXT_SWITCH = 26, WRITE_BACKWARD = 27, KSYMBOL = 29, CGROUP = 32, BUILD_ID = 34,
        DEFER_CALLCHAIN = 38,
    }
    /// Position and width of `precise_ip`.
    pub const PRECISE_IP: (u32, u32) = (15, 2);
}

/// Bits of [`Attr::sample_type`].
pub mod field {
    bits! {
        IP = 0, TID = 1, TIME = 2, ADDR = 3, READ = 4, CALLCHAIN = 5, ID = 6, CPU = 7, PERIOD = 8,
        STREAM_ID = 9, RAW = 10, BRANCH_STACK = 11, REGS_USER = 12, STACK_USER = 13, WEIGHT = 14,
        DATA_SRC = 15, IDENTIFIER = 16, TRANSACTION = 17, REGS_INTR = 18, PHYS_ADDR = 19, AUX = 20,
        CGROUP = 21, DATA_PAGE_SIZE = 22, CODE_PAGE_SIZE = 23, WEIGHT_STRUCT = 24,
    }
}

/// Bits of [`Attr::read_format`].
pub mod read {
    bits! { ENABLED = 0, RUNNING = 1, ID = 2, GROUP = 3, LOST = 4 }
}

/// Bits of [`Attr::branch_sample_type`].
pub mod branch {
    bits! { USER = 0, ANY = 3, CALL_STACK = 11, HW_INDEX = 17, COUNTERS = 19 }
}

/// The smallest attr, which is also what a size of 0 means.
pub const MIN_SIZE: usize = 64;

macro_rules! attr {
    ($($(#[$doc:meta])* $name:ident: $int:ident,)*) => {
        /// How one event was opened. Fields that the recording's attr lacks are 0.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Attr { $($(#[$doc])* pub $name: $int,)* }

        impl Attr {
            fn read_fields(reader: &mut Reader) -> Attr {
                Attr { $($name: reader.$int().unwrap_or(0),)* }
            }

            fn write_fields(&self, out: &mut Encoder) {
                $(out.$int(self.$name);)*
            }
        }
    };
}

attr! {
    kind: u32,
    size: u32,
    config: u64,
    /// A frequency in Hz if [`flag::FREQ`] is set.
    period: u64,
    sample_type: u64,
    read_format: u64,
    /// In the little-endian layout, whatever the recording's byte order.
    flags: u64,
    wakeup: u32,
    bp_type: u32,
    config1: u64,
    config2: u64,
    branch_sample_type: u64,
    sample_regs_user: u64,
    sample_stack_user: u32,
    clockid: i32,
    sample_regs_intr: u64,
    aux_watermark: u32,
    sample_max_stack: u16,
    reserved: u16,
    aux_sample_size: u32,
    aux_action: u32,
    sig_data: u64,
    config3: u64,
    config4: u64,
}

impl Attr {
    /// Reads an attr of its own stated size, skipping fields newer than this crate.
    pub fn read(reader: &mut Reader) -> Option<Attr> {
        let endian = reader.endian();
        let size = match endian.u32(reader.rest(), 4)? as usize {
            0 => MIN_SIZE,
            1..MIN_SIZE => return None,
            size => size,
        };
        let mut attr = Attr::read_fields(&mut Reader::new(reader.bytes(size)?, endian));
        attr.flags = endian.bit_fields(attr.flags, &[flag::PRECISE_IP], true);
        Some(attr)
    }

    /// The attr as [`Attr::encoded_size`] bytes.
    pub fn to_bytes(&self, endian: Endian) -> Vec<u8> {
        let flags = endian.bit_fields(self.flags, &[flag::PRECISE_IP], false);
        let mut out = Encoder::new(endian);
        Attr { flags, ..self.clone() }.write_fields(&mut out);
        let mut bytes = out.into_bytes();
        bytes.resize(self.encoded_size(), 0);
        bytes
    }

    pub fn encoded_size(&self) -> usize {
        (self.size as usize).max(MIN_SIZE)
    }

    /// Whether any of the given [`flag`] bits is set.
    #[inline]
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// Whether samples carry any of the given [`field`]s.
    #[inline]
    pub fn samples(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    pub fn precise_ip(&self) -> u64 {
        self.flags >> flag::PRECISE_IP.0 & 3
    }

    /// Whether periods are nanoseconds: `cpu-clock` and `task-clock`.
    pub fn is_clock(&self) -> bool {
        self.kind == kind::SOFTWARE && self.config <= 1
    }

    /// Whether the branch stack holds calls in progress (`--call-graph lbr`), not recent branches.
    #[inline]
    pub fn has_branch_call_stack(&self) -> bool {
        self.samples(field::BRANCH_STACK) && self.branch_sample_type & branch::CALL_STACK != 0
    }

    /// Whether samples hold call stacks, in any form.
    pub fn has_stacks(&self) -> bool {
        self.samples(field::CALLCHAIN | field::STACK_USER) || self.has_branch_call_stack()
    }

    /// Whether samples hold recent branches.
    pub fn has_branches(&self) -> bool {
        self.samples(field::BRANCH_STACK) && !self.has_branch_call_stack()
    }

    /// The PMU type that a hardware or cache event names in the top half of its config, if any.
    pub fn extended_type(&self) -> Option<u32> {
        let pmu = (self.config >> 32) as u32;
        (matches!(self.kind, kind::HARDWARE | kind::CACHE) && pmu != 0).then_some(pmu)
    }
}
