//! The columns for a sample's event, task, code address and stack.

use std::ops::Range;

use datafusion::arrow::array::{ArrayBuilder, ArrayRef, MapBuilder, StringBuilder, new_null_array};
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;
use perfql_profile::call_tree::ROOT;
use perfql_profile::index::recorded_id;
use perfql_profile::resolve::full_srcline;
use rustc_hash::FxHashMap;

use super::Row;
use crate::cell::{Address, Timestamp, gather, list_array, list_of, owned_text_array, text_array};
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets};
use crate::tables::processes::safe_command_line;
use crate::tables::{COMM, CPU, EVENT, EVENT_NAME, PID, SEQ, TID, TIME, UTID};

const SAMPLE_COUNT: &str = "How many samples the row stands for: 1 in perf.data, and NULL if the format does not say. Add it up, and not the rows.";
const COMMAND_FILE: &str =
    "The source file or script among the process's arguments, which tells the jobs of a build apart.";
const TAGS: &str = "pprof's labels, or the class of an object or a lock in JFR: tags['endpoint'].";

fn tag_maps<'r, 'a: 'r>(rows: impl Iterator<Item = &'r Row<'a>>) -> ArrayRef {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for row in rows {
        for (key, value) in row.parts.profile.header().conversion().iter().flat_map(|it| it.tags_of(row.sample.tags)) {
            maps.keys().append_value(key);
            maps.values().append_value(value);
        }
        maps.append(true).expect("as many values as keys");
    }
    ArrayBuilder::finish(&mut maps)
}

pub(super) fn add<'a>(columns: &mut Columns<'a, Row<'a>>) {
    event_columns(columns, |row| row);
    task_columns(columns, |row| row);
    code_columns(columns, |row| row);
    source_and_stack_columns(columns);
}

/// The columns of time, event and weight, for any row that belongs to a sample.
pub(crate) fn event_columns<'a, R: 'a>(columns: &mut Columns<'a, R>, of: impl Fn(&R) -> &Row<'a> + Copy + 'a) {
    let level = move |row: &R| Some(of(row).weight.level).filter(|&level| level > 0);
    columns
        .needing(Facets::RECORD)
        .add("seq", SEQ, move |row| of(row).sample.moment.seq())
        .add("time", TIME, move |row| of(row).sample.time)
        .add("elapsed", "Nanoseconds since the profile's first sample.", move |row| {
            of(row).sample.time?.checked_sub(of(row).parts.index.sample_times?.0)
        })
        .add("timestamp", "The time in UTC, if the recording has clock data (perf record -k).", move |row| {
            let clock = of(row).parts.profile.features().clock_data.as_ref()?;
            Some(Timestamp(of(row).sample.time?.wrapping_sub(clock.clock).wrapping_add(clock.wall) as i64))
        })
        .needing(Facets::default())
        .add("event", EVENT, move |row| of(row).event().name.as_str())
        .add("event_name", EVENT_NAME, move |row| of(row).event().meaning.as_str())
        .add(
            "event_role",
            "The event's role, as in events. 'time' picks the samples that measure time on a CPU.",
            move |row| of(row).parts.profile.event_roles[of(row).sample.event].name(),
        )
        .add("pmu", "The event's PMU.", move |row| of(row).event().pmu.as_deref())
        .add("is_leader", "False for the events that another leads in a group.", move |row| of(row).event().is_leader)
        .add("period", "How many events the sample stands for: nanoseconds for clock events.", move |row| {
            of(row).weight.period
        })
        .needing(Facets::COUNT)
        .add("sample_count", SAMPLE_COUNT, move |row| Some(i64::from(of(row).sample.count)).filter(|count| *count > 0))
        .needing(Facets::TAGS)
        .array("tags", TAGS, tag_maps([].into_iter()).data_type().clone(), move |rows| tag_maps(rows.iter().map(of)))
        .needing(Facets::LEVEL)
        .add("parallelism", "How many threads were running, from 1 to the number of CPUs.", level)
        .needing(Facets::STEP | Facets::RUNNABLE)
        .add("runnable", "How many threads were running or waiting for a CPU. At 1, the code is serial.", move |row| {
            Some(of(row).parts.steps?.runnable(of(row).weight.step as usize)?.max(1))
        })
        .needing(Facets::LATENCY)
        .add("latency", "period / parallelism: for clock events, wall-clock nanoseconds.", move |row| {
            level(row).map(|_| of(row).weight.latency_millis / 1000.0)
        })
        .needing(Facets::STEP)
        .add("step_id", "The row of the parallelism view that the sample lies in.", move |row| {
            Some(of(row).parts.steps?.id(of(row).weight.step as usize))
        });
}

fn command_files(rows: &[&Row]) -> ArrayRef {
    let main_thread = |row: &Row| Some(row.sample.task.leader?.utid);
    let mut files = FxHashMap::default();
    for row in rows.iter().dedup_by(|a, b| main_thread(a) == main_thread(b)) {
        files.entry(main_thread(row)).or_insert_with(|| {
            let process = row.parts.profile.processes().ok()?.of(main_thread(row)?);
            perfql_udfs::command_file(&safe_command_line(process, row.parts.index)?)
        });
    }
    text_array(rows.iter().map(|row| files[&main_thread(row)].as_deref()))
}

/// The columns of thread, process and CPU, for any row that belongs to a sample.
pub(crate) fn task_columns<'a, R: 'a>(columns: &mut Columns<'a, R>, of: impl Fn(&R) -> &Row<'a> + Copy + 'a) {
    let threads = move |row: &R| &of(row).parts.index.threads;
    let thread = move |row: &R| of(row).sample.task.thread;
    columns
        .needing(Facets::default())
        .add("hostname", "The recorded machine's name.", move |row| {
            of(row).parts.profile.features().hostname.as_deref()
        })
        .needing(Facets::PID)
        .add("pid", PID, move |row| of(row).sample.task.pid)
        .needing(Facets::THREAD)
        .add("tid", TID, move |row| recorded_id(of(row).sample.task.tid))
        .add("utid", UTID, move |row| Some(thread(row)?.utid))
        .add("last_comm", "The last name that the thread had.", move |row| {
            threads(row).last_name(&threads(row).all()[thread(row)?.utid as usize])
        })
        .add(
            "cgroup_namespace",
            "The thread's cgroup namespace, as device/inode (perf record --namespaces).",
            move |row| thread(row)?.cgroup_namespace.map(|(device, inode)| format!("{device}/{inode:#x}")),
        )
        .needing(Facets::COMM)
        .add("comm", COMM, move |row| threads(row).name(thread(row)?))
        .array("command", "comm or, for a thread with no name, :tid as in perf.", DataType::Utf8View, move |rows| {
            let name = |row| threads(row).name(thread(row)?);
            if rows.iter().all(|row| name(row).is_some()) {
                return text_array(rows.iter().map(name));
            }
            let is_perfs = of(&rows[0]).parts.profile.header().conversion().is_none();
            let unnamed = |row| Some(format!(":{}", of(row).sample.task.tid.or(is_perfs.then_some(-1))?));
            owned_text_array(rows.iter().map(|row| name(row).map(String::from).or_else(|| unnamed(row))))
        })
        .needing(Facets::PROCESS)
        .add("process", "The name of the process's main thread at that time.", move |row| {
            threads(row).name(of(row).sample.task.leader?)
        })
        .add("last_process", "The last name that the process's main thread had.", move |row| {
            threads(row).last_name(&threads(row).all()[of(row).sample.task.leader?.utid as usize])
        })
        .array("command_file", COMMAND_FILE, DataType::Utf8View, move |rows| {
            command_files(&Vec::from_iter(rows.iter().map(of)))
        })
        .needing(Facets::RECORD | Facets::TAIL)
        .add("cgroup", "The cgroup's path (perf record --all-cgroups).", move |row| {
            of(row).parts.index.cgroups.get(&of(row).tail.as_ref()?.cgroup?).map(String::as_str)
        })
        .needing(Facets::CPU)
        .add("cpu", CPU, move |row| of(row).sample.cpu)
        .add("socket", "The CPU's socket.", move |row| of(row).parts.profile.machine.socket_of(of(row).sample.cpu?))
        .needing(Facets::MODE)
        .add("mode", "user, kernel, hypervisor, guest_user or guest_kernel.", move |row| of(row).sample.mode.name());
}

/// The columns of the sampled address, for any row that belongs to a sample.
pub(crate) fn code_columns<'a, R: 'a>(columns: &mut Columns<'a, R>, of: impl Fn(&R) -> &Row<'a> + Copy + 'a) {
    let mapped = move |row: &R| of(row).mapped();
    // A profile of another format has made-up addresses, and made-up offsets for the code that it names.
    let has_addresses = move |row: &R| of(row).parts.profile.header().conversion().is_none();
    let has_offsets = move |row: &R| mapped(row).is_none_or(|mapped| !mapped.object.has_made_up_offsets);
    columns
        .needing(Facets::ADDRESS | Facets::OFFSET)
        .add("ip", "The sampled instruction's address.", move |row| {
            of(row).sample.ip.filter(|_| has_addresses(row)).map(Address)
        })
        .needing(Facets::ADDRESS)
        .add("dso", "The short name of the object that holds ip.", move |row| mapped(row)?.object.known_name())
        .add("dso_path", "The object's path, as recorded.", move |row| mapped(row)?.object.known_path())
        .add("build_id", "The object's build id, in hex.", move |row| mapped(row)?.object.build_id.as_deref())
        .needing(Facets::ADDRESS | Facets::OFFSET)
        .add("dso_offset", "The file offset of ip; for the kernel and JIT code, ip itself.", move |row| {
            Some(Address(mapped(row).filter(|_| has_offsets(row))?.offset))
        })
        .add("dso_size", "The length of the mapping that holds ip.", move |row| {
            mapped(row).filter(|_| has_addresses(row)).map(|mapped| mapped.mapping.end - mapped.mapping.start)
        })
        .needing(Facets::ADDRESS | Facets::SYMBOLS)
        .add("symbol", "The function, without C++ parameters or Rust's hash. Never an inlined one.", move |row| {
            of(row).code.as_ref()?.name()
        })
        .add("signature", "The function with its parameters, which keeps overloads apart.", move |row| {
            of(row).code.as_ref()?.signature()
        })
        .add(
            "mangled",
            "The function as its symbol table spells it. Names that a profile keeps are demangled.",
            move |row| of(row).code.as_ref()?.mangled().map(String::from),
        )
        .add(
            "symbol_start",
            "The dso_offset where the function starts, which keeps copies of one name apart.",
            move |row| of(row).code.as_ref().filter(|_| has_offsets(row))?.symbol_start().map(Address),
        )
        // Built in, because a SQL coalesce() would need `Facets::OFFSET` and so a group for each address.
        .needing(Facets::ADDRESS | Facets::SYMBOLS | Facets::UNNAMED_OFFSET)
        .add(
            "symbol_address",
            "symbol_start, or else dso_offset, or else ip: what keeps the rows of a report by symbol apart.",
            move |row| {
                let start =
                    if has_offsets(row) { of(row).code.as_ref().and_then(|code| code.symbol_start()) } else { Some(0) };
                start.or(mapped(row).map(|mapped| mapped.offset)).or(of(row).sample.ip).map(Address)
            },
        )
        .needing(Facets::ADDRESS | Facets::SYMBOLS | Facets::OFFSET)
        .add("symbol_offset", "Bytes from the start of the function to ip.", move |row| {
            of(row).code.as_ref().filter(|_| has_offsets(row))?.symbol_offset()
        })
        .needing(Facets::ADDRESS | Facets::SYMBOLS)
        .add("symbol_size", "The function's length in bytes.", move |row| {
            of(row).code.as_ref().filter(|_| has_offsets(row))?.symbol_size()
        });
}

fn source_and_stack_columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
    let names = list_of(DataType::Utf8View);
    columns
        .needing(Facets::ADDRESS | Facets::SOURCE)
        .text("srcfile", "The base name of the source file, in the innermost inlined function.", |row| {
            Some(row.code.as_ref()?.line.as_ref()?.basename())
        })
        .text("srcline", "srcfile:line.", |row| row.code.as_ref()?.srcline.as_deref())
        .text("srcpath", "The source file's whole path.", |row| Some(&row.code.as_ref()?.line.as_ref()?.path))
        .add("line_number", "The line of srcline alone, as in source_lines.", |row| {
            Some(row.code.as_ref()?.line.as_ref()?.line)
        })
        .add("full_srcline", "srcpath:line.", |row| row.code.as_ref()?.line.as_ref().map(full_srcline))
        .text(
            "own_srcline",
            "As srcline, but past code that was inlined from a library, such as a system header.",
            |row| row.code.as_ref()?.own_srcline(),
        )
        .needing(Facets::STACK)
        .add("stack_id", "The call stack, as in stacks and frames.", |row| {
            Some(row.parts.stacks?.id(row.parts.stacks?.of_sample(row.sample.ordinal)?))
        })
        .needing(Facets::STACK | Facets::STACK_NAMES | Facets::STACK_INLINES)
        .array("stack", "The names on the call stack, innermost first, inlined ones included.", names.clone(), |rows| {
            stack(rows, |frames, location| frames.of(location))
        })
        .needing(Facets::STACK | Facets::STACK_NAMES)
        .array("call_stack", "As stack, but without inlined frames, so it needs no debug information.", names, |rows| {
            stack(rows, |frames, location| frames.real_of(location))
        })
        .needing(Facets::BRANCH_STACK)
        .add("branch_stack_id", "The branch stack, as in branch_stacks.", |row| {
            Some(row.parts.branch_stacks?.of_sample(row.sample.ordinal)?.id)
        });
}

fn stack(rows: &[Row], frames_of: impl Fn(&FrameColumns, u32) -> Range<u32>) -> ArrayRef {
    let Some((stacks, frames)) = rows[0].parts.stacks.zip(rows[0].parts.frames) else {
        return new_null_array(&list_of(DataType::Utf8View), rows.len());
    };
    let push = |row: &Row, numbers: &mut Vec<u32>| {
        let stack = stacks.by_sample[row.sample.ordinal];
        stacks.path(stack).for_each(|location| numbers.extend(frames_of(frames, location)));
        stack != ROOT
    };
    list_array(rows, push, |numbers| gather(frames.label(), numbers))
}
