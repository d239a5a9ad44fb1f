//! The header, alignment and format of each of perf's sort keys. The views `sort_keys` and `branch_keys` define the
//! values. A key that is not listed here uses its name as its header.

use crate::mode::Mode;

pub struct Look {
    pub name: &'static str,
    /// The report mode in which perf offers this key, or `Normal` for every mode.
    pub mode: Mode,
    pub header: &'static str,
    pub text: Spelling,
    pub is_right_aligned: bool,
    /// Whether the value shown is multiplied by the row's sample count.
    pub is_total: bool,
}

/// How a key's value is formatted. The SQL may refer to `value` and to the columns that the key groups by.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// The value, with this text in place of NULL.
    Or(&'static str),
    /// The value, prefixed with the privilege level (`[.]`, `[k]` and so on) that the named column holds.
    AfterLevel(&'static str),
    Sql(&'static str),
}

use Spelling::{AfterLevel, Or, Sql};

impl Spelling {
    pub fn sql(self) -> String {
        const LEVELS: &str = "WHEN 'user' THEN '[.] ' WHEN 'kernel' THEN '[k] ' WHEN 'guest_user' THEN '[u] ' WHEN 'guest_kernel' THEN '[g] '";
        match self {
            Or(missing) => format!("coalesce(CAST(value AS VARCHAR), '{missing}')"),
            AfterLevel(mode) => format!("CASE {mode} {LEVELS} ELSE '[H] ' END || CAST(value AS VARCHAR)"),
            Sql(sql) => sql.into(),
        }
    }
}

const TASK: Spelling = Sql("lpad(split_part(value, ':', 1), 7) || substr(value, strpos(value, ':'))");
const THREE_DIGITS: Spelling =
    Sql("coalesce(lpad(CAST(value AS VARCHAR), greatest(3, length(CAST(value AS VARCHAR))), '0'), '-001')");
const PAGE_SIZE: Spelling = Sql("coalesce(page_size(value), 'N/A')");
const CACHE_LINE: Spelling =
    Sql("CASE WHEN data_dso IS NULL THEN '[X] ' WHEN data_shared AND data_dso_offset = addr THEN '[s] ' \
     WHEN mode = 'kernel' THEN '[k] ' ELSE '[.] ' END || value");

const fn common(name: &'static str, header: &'static str, text: Spelling) -> Look {
    Look { name, mode: Mode::Normal, header, text, is_right_aligned: false, is_total: false }
}

const fn number(name: &'static str, header: &'static str, text: Spelling) -> Look {
    Look { is_right_aligned: true, ..common(name, header, text) }
}

const fn total(name: &'static str, header: &'static str) -> Look {
    Look { is_total: true, ..common(name, header, Or("")) }
}

const fn memory(name: &'static str, header: &'static str, text: Spelling) -> Look {
    Look { mode: Mode::Memory, ..common(name, header, text) }
}

const fn branch(name: &'static str, header: &'static str, text: Spelling) -> Look {
    Look { mode: Mode::Branch, ..common(name, header, text) }
}

pub fn of(name: &str) -> Option<&'static Look> {
    LOOKS.iter().find(|look| look.name == name)
}

pub const LOOKS: &[Look] = &[
    common("pid", "    Pid:Command", TASK),
    common("tgid", "   Tgid:Command", TASK),
    common("comm", "Command", Or("")),
    common("comm_nodigit", "CommandNoDigit", Or("")),
    common("dso", "Shared Object", Or("[unknown]")),
    common("symbol", "Symbol", AfterLevel("mode")),
    common("parent", "Parent symbol", Or("[other]")),
    number("cpu", "CPU", THREE_DIGITS),
    number("socket", "Socket", THREE_DIGITS),
    common("srcline", "Source:Line", Or("??:0")),
    common("srcfile", "Source File", Or("")),
    common("local_weight", "Local Weight", Or("")),
    total("weight", "Weight"),
    common("transaction", "Transaction", Or("")),
    common("trace", "Trace output", Or("N/A")),
    number("symbol_size", "Symbol size", Or("unknown")),
    number("dso_size", "DSO size", Or("unknown")),
    common("cgroup", "Cgroup", Or("N/A")),
    common("cgroup_id", "cgroup id (dev/inode)", Or("0/0x0")),
    common("ipc_null", "IPC   [IPC Coverage]", Or("-      -")),
    common("time", "Time", Or("")),
    common("code_page_size", "Code Page Size", PAGE_SIZE),
    common("local_ins_lat", "Local INSTR Latency", Or("")),
    total("ins_lat", "INSTR Latency"),
    common("local_p_stage_cyc", "Local Pipeline Stage Cycle", Or("")),
    total("p_stage_cyc", "Pipeline Stage Cycle"),
    common("addr", "Address", Or("")),
    common("local_retire_lat", "Local Retire Latency", Or("")),
    total("retire_lat", "Retire Latency"),
    common("simd", "Simd", Or("")),
    common("symoff", "Symbol Offset", AfterLevel("mode")),
    number("parallelism", "Parallelism", Or("")),
    memory("symbol_daddr", "Data Symbol", AfterLevel("mode")),
    memory("symbol_iaddr", "Code Symbol", AfterLevel("mode")),
    memory("dso_daddr", "Data Object", Or("[unknown]")),
    memory("locked", "Locked", Or("N/A")),
    memory("tlb", "TLB access", Or("N/A")),
    memory("mem", "Memory access", Or("N/A")),
    memory("snoop", "Snoop", Or("N/A")),
    memory("dcacheline", "Data Cacheline", CACHE_LINE),
    memory("phys_daddr", "Data Physical Address", AfterLevel("mode")),
    memory("data_page_size", "Data Page Size", PAGE_SIZE),
    memory("blocked", "Blocked", Or("N/A")),
    branch("dso_from", "Source Shared Object", Or("[unknown]")),
    branch("dso_to", "Target Shared Object", Or("[unknown]")),
    branch("symbol_from", "Source Symbol", AfterLevel("from_mode")),
    branch("symbol_to", "Target Symbol", AfterLevel("to_mode")),
    branch("mispredict", "Branch Mispredicted", Or("N/A")),
    branch("in_tx", "Branch in transaction", Or("N/A")),
    branch("abort", "Transaction abort", Or("N/A")),
    branch("cycles", "Basic Block Cycles", Or("-")),
    branch("srcline_from", "From Source:Line", Or("??:0")),
    branch("srcline_to", "To Source:Line", Or("??:0")),
    branch("addr_from", "Source Address", AfterLevel("from_mode")),
    branch("addr_to", "Target Address", AfterLevel("to_mode")),
];
