//! The tables over profiles. To add one, implement [`Table`](crate::scan::Table) and list it here.

mod branch_stacks;
mod branches;
mod code_times;
mod counters;
mod diagnostics;
mod events;
mod features;
mod frame_totals;
mod frames;
mod instructions;
mod load;
mod lost;
mod mappings;
mod paths;
mod pmus;
mod processes;
mod profiles;
mod records;
mod runs;
mod samples;
mod sched;
mod source_lines;
mod stack_columns;
mod stack_nodes;
mod stacks;
mod syscalls;
mod threads;
mod topology;
mod turns;
mod waits;
mod wall_shares;
mod windows;

use crate::scan::{AnyTable, erase};
pub(crate) use frame_totals::{FRAME_PREFIX, PERIOD_TOTAL};
pub(crate) use samples::{LATENCY_MILLIS, LATENCY_SQUARES, PERIOD_SQUARES, SAMPLE_COUNT, STACK_KEYS};

static TABLES: [AnyTable; 46] = [
    erase::<samples::Samples>(),
    erase::<stacks::StackList<false>>(),
    erase::<stack_nodes::StackNodes>(),
    erase::<frames::FrameList>(),
    erase::<frames::Locations>(),
    erase::<branches::Branches>(),
    erase::<branch_stacks::BranchStackList>(),
    erase::<instructions::Instructions<false>>(),
    erase::<source_lines::SourceLines>(),
    erase::<records::Switches>(),
    erase::<records::Exits>(),
    erase::<records::Forks>(),
    erase::<threads::Threads>(),
    erase::<processes::Processes>(),
    erase::<waits::Waits<false>>(),
    erase::<waits::Wakeups>(),
    erase::<syscalls::Syscalls>(),
    erase::<code_times::CodeTimeList>(),
    erase::<mappings::Mappings>(),
    erase::<counters::Counters>(),
    erase::<lost::Lost>(),
    erase::<records::Records>(),
    erase::<profiles::Profiles>(),
    erase::<runs::Runs>(),
    erase::<events::Events>(),
    erase::<features::FeatureValues>(),
    erase::<pmus::Pmus>(),
    erase::<pmus::PmuCaps>(),
    erase::<topology::Cpus>(),
    erase::<topology::NumaNodes>(),
    erase::<topology::Caches>(),
    erase::<features::BuildIds>(),
    erase::<diagnostics::Diagnostics>(),
    erase::<sched::Sched>(),
    erase::<waits::Intervals>(),
    erase::<waits::Waits<true>>(),
    erase::<stacks::StackList<true>>(),
    erase::<windows::WindowList>(),
    erase::<load::LoadLevels>(),
    erase::<load::WorkOfThreads>(),
    erase::<turns::Turns>(),
    erase::<paths::RunPath>(),
    erase::<paths::ThreadPath>(),
    erase::<wall_shares::WallShares>(),
    erase::<branch_stacks::PackedBranchStacks>(),
    erase::<instructions::Instructions<true>>(),
];

/// Replaces `samples` where its stacks are carried as keys. SQL cannot name it.
pub(crate) static KEYED_SAMPLES: AnyTable = erase::<samples::KeyedSamples>();
/// Replaces `samples` below an aggregation. SQL cannot name it.
pub(crate) static SAMPLE_TOTALS: AnyTable = erase::<samples::SampleTotals>();
/// Replaces `samples` joined to `frames` below an aggregation. SQL cannot name it.
pub(crate) static FRAME_TOTALS: AnyTable = erase::<frame_totals::FrameTotals>();

pub(crate) fn all() -> &'static [AnyTable] {
    &TABLES
}

pub(crate) fn by_name(name: &str) -> Option<&'static AnyTable> {
    TABLES.iter().find(|table| table.name() == name)
}

const SEQ: &str = "The record's byte position in the data. It rises in file order; event order is (time, seq).";
const TIME: &str = "Nanoseconds on the recording's clock.";
const CPU: &str = "The CPU, if it was recorded.";
const PID: &str = "The process id.";
const TID: &str = "The thread id.";
const UTID: &str = "The life of the thread, as in threads. Unique even when a tid is reused.";
const COMM: &str = "The thread's name at that time.";
const EVENT: &str = "The event's name as recorded, made unique in its profile.";
const EVENT_NAME: &str = "The event's name without PMU and modifiers.";
