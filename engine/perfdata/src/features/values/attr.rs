//! The fields of an attr, by the kernel's names.

use super::Values;
use crate::attr::{Attr, flag};

const SAMPLE_FIELDS: &str = "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER \
    STACK_USER WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE \
    WEIGHT_STRUCT";
const READ_FORMATS: &str = "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST";
const BRANCH_TYPES: &str = "USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK \
    IND_JUMP CALL NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS";
/// `precise_ip` takes two bits.
const FLAGS: &str = "disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap comm \
    freq inherit_stat enable_on_exec task watermark precise_ip mmap_data sample_id_all exclude_host exclude_guest \
    exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec use_clockid context_switch write_backward \
    namespaces ksymbol bpf_event aux_output cgroup text_poke build_id inherit_thread remove_on_exec sigtrap \
    defer_callchain defer_output";

/// The names of the set bits, separated by `|`.
fn bit_names(bits: u64, names: &str) -> String {
    let names: Vec<&str> = names.split(' ').collect();
    let name = |bit: usize| names.get(bit).map_or_else(|| format!("BIT_{bit}"), |name| name.to_string());
    Vec::from_iter((0..64).filter(|bit| bits >> bit & 1 == 1).map(name)).join("|")
}

fn hex(word: u64) -> String {
    if word == 0 { "0".into() } else { format!("{word:#x}") }
}

/// The type, size and config, and every other field that is not 0.
pub(super) fn attr_values<'a>(attr: &Attr, out: &'a mut Values) -> &'a mut Values {
    let words = [
        ("period", attr.period.to_string()),
        ("sample_type", bit_names(attr.sample_type, SAMPLE_FIELDS)),
        ("read_format", bit_names(attr.read_format, READ_FORMATS)),
    ];
    let flags = FLAGS.split(' ').scan(0, |bit, name| {
        let width = if *bit == flag::PRECISE_IP.0 { flag::PRECISE_IP.1 } else { 1 };
        let value = attr.flags >> *bit & ((1 << width) - 1);
        *bit += width;
        Some((name, value.to_string()))
    });
    let later = [
        ("wakeup", attr.wakeup.to_string()),
        ("bp_type", attr.bp_type.to_string()),
        ("config1", hex(attr.config1)),
        ("config2", hex(attr.config2)),
        ("branch_sample_type", bit_names(attr.branch_sample_type, BRANCH_TYPES)),
        ("sample_regs_user", hex(attr.sample_regs_user)),
        ("sample_stack_user", attr.sample_stack_user.to_string()),
        ("clockid", attr.clockid.to_string()),
        ("sample_regs_intr", hex(attr.sample_regs_intr)),
        ("aux_watermark", attr.aux_watermark.to_string()),
        ("sample_max_stack", attr.sample_max_stack.to_string()),
        ("aux_sample_size", attr.aux_sample_size.to_string()),
        ("aux_action", attr.aux_action.to_string()),
        ("sig_data", attr.sig_data.to_string()),
        ("config3", hex(attr.config3)),
        ("config4", hex(attr.config4)),
    ];
    out.put("type", attr.kind).put("size", attr.size).put("config", hex(attr.config));
    let set = words.into_iter().chain(flags).chain(later).filter(|(_, value)| !matches!(value.as_str(), "" | "0"));
    set.fold(out, |out, (key, value)| out.put(key, value))
}
