//! Flags for what a column's value depends on.

use std::ops::BitOr;

use perfql_profile::resolve::Detail;

/// A set of inputs that column values depend on, such as the thread or the symbol. A scan computes only the inputs of
/// its projected columns, and can aggregate samples that agree in all of them before it resolves any name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Facets(u32);

impl Facets {
    pub const COMM: Facets = Facets(1);
    pub const PROCESS: Facets = Facets(1 << 1);
    pub const PID: Facets = Facets(1 << 2);
    pub const THREAD: Facets = Facets(1 << 3);
    pub const CPU: Facets = Facets(1 << 4);
    pub const MODE: Facets = Facets(1 << 5);
    /// The sampled address, in its address space.
    pub const ADDRESS: Facets = Facets(1 << 6);
    pub const SYMBOLS: Facets = Facets(1 << 7);
    /// Debug information: lines and inlined frames.
    pub const SOURCE: Facets = Facets(1 << 8);
    pub const LEVEL: Facets = Facets(1 << 9);
    pub const STEP: Facets = Facets(1 << 10);
    pub const STACK: Facets = Facets(1 << 11);
    pub const STACK_NAMES: Facets = Facets(1 << 12);
    pub const BRANCH_STACK: Facets = Facets(1 << 13);
    pub const DATA_ADDRESS: Facets = Facets(1 << 14);
    /// A sample record's variable-length fields, and the fields after them.
    pub const TAIL: Facets = Facets(1 << 15);
    pub const LATENCY: Facets = Facets(1 << 16);
    pub const STACK_INLINES: Facets = Facets(1 << 17);
    /// The sampled address's offset in its function or mapping.
    pub const OFFSET: Facets = Facets(1 << 18);
    /// Like `OFFSET`, but only for addresses without a symbol.
    pub const UNNAMED_OFFSET: Facets = Facets(1 << 19);
    pub const RUNNABLE: Facets = Facets(1 << 20);
    /// In totals, the sums of squared periods and latencies.
    pub const SQUARES: Facets = Facets(1 << 21);
    /// In `frame_totals`, the counterparts of `SYMBOLS`, `SOURCE` and `OFFSET` for a stack frame.
    pub const FRAME_SYMBOLS: Facets = Facets(1 << 22);
    pub const FRAME_SOURCE: Facets = Facets(1 << 23);
    pub const FRAME_OFFSET: Facets = Facets(1 << 24);
    /// The view `runtime_rules`.
    pub const RUNTIME: Facets = Facets(1 << 25);
    /// How many samples a row stands for, and its tags. Only other formats than perf.data have either.
    pub const COUNT: Facets = Facets(1 << 26);
    pub const TAGS: Facets = Facets(1 << 27);
    /// Something that may differ in every record.
    pub const RECORD: Facets = Facets(1 << 31);

    /// The flags that need the parallelism steps.
    pub const OF_STEPS: Facets = Facets(Facets::LEVEL.0 | Facets::STEP.0 | Facets::LATENCY.0);

    /// The least symbolization detail that these flags need.
    pub fn detail(self) -> Detail {
        if self.has(Facets::SOURCE) {
            Detail::Source
        } else if self.has(Facets::SYMBOLS) {
            Detail::Symbols
        } else {
            Detail::Objects
        }
    }

    /// Whether any of `facets` is set.
    #[inline]
    pub fn has(self, facets: Facets) -> bool {
        self.0 & facets.0 != 0
    }
}

impl BitOr for Facets {
    type Output = Facets;

    fn bitor(self, other: Facets) -> Facets {
        Facets(self.0 | other.0)
    }
}
