//! The when, what, who and where of a sample.

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::DataType;

use super::Row;
use crate::scan::{Address, Columns, Facets, Timestamp, gather, list_array, list_of};
use crate::tables::{COMM, CPU, EVENT, EVENT_NAME, PID, SEQ, TID, TIME, UTID};

pub(super) fn add<'a>(columns: &mut Columns<'a, Row<'a>>) {
    event_columns(columns, |row| row);
    task_columns(columns, |row| row);
    code_columns(columns);
}

/// When and what, for any row that belongs to a sample.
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
        .add("pmu", "The event's PMU.", move |row| of(row).event().pmu.as_deref())
        .add("is_leader", "False for the events that another leads in a group.", move |row| of(row).event().is_leader)
        .add("period", "How many events the sample stands for: nanoseconds for clock events.", move |row| {
            of(row).weight.period
        })
        .needing(Facets::LEVEL)
        .add("parallelism", "How many threads were running, from 1 to the number of CPUs.", level)
        .needing(Facets::LATENCY)
        .add("latency", "period / parallelism: for clock events, wall-clock nanoseconds.", move |row| {
            level(row).map(|_| of(row).weight.latency_millis / 1000.0)
        })
        .needing(Facets::STEP)
        .add("step_id", "The row of the parallelism view that the sample lies in.", move |row| {
            level(row).map(|_| of(row).weight.step)
        });
}

/// Who, for any row that belongs to a sample.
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
        .add("tid", TID, move |row| of(row).sample.task.tid)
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
        .needing(Facets::PROCESS)
        .add("process", "The name of the process's main thread at that time.", move |row| {
            threads(row).name(of(row).sample.task.leader?)
        })
        .add("last_process", "The last name that the process's main thread had.", move |row| {
            threads(row).last_name(&threads(row).all()[of(row).sample.task.leader?.utid as usize])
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

fn code_columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
    columns
        .needing(Facets::ADDRESS)
        .add("ip", "The sampled instruction's address.", |row| row.sample.ip.map(Address))
        .add("dso", "The short name of the object that holds ip.", |row| Some(row.place()?.object.name.as_str()))
        .add("dso_path", "The object's path, as recorded.", |row| Some(row.place()?.object.path.as_str()))
        .add("build_id", "The object's build id, in hex.", |row| row.place()?.object.build_id.as_deref())
        .add("dso_offset", "The file offset of ip; for the kernel and JIT code, ip itself.", |row| {
            Some(Address(row.place()?.offset))
        })
        .add("dso_size", "The length of the mapping that holds ip.", |row| {
            row.place().map(|place| place.mapping.end - place.mapping.start)
        })
        .needing(Facets::ADDRESS | Facets::SYMBOLS)
        .add("symbol", "The function, without C++ parameters or Rust's hash. Never an inlined one.", |row| {
            row.code.as_ref()?.name()
        })
        .add("signature", "The function with its parameters, which keeps overloads apart.", |row| {
            row.code.as_ref()?.signature()
        })
        .add("symbol_offset", "Bytes from the start of the function to ip.", |row| row.code.as_ref()?.symbol_offset())
        .add("symbol_size", "The function's length in bytes.", |row| row.code.as_ref()?.symbol_size())
        .needing(Facets::ADDRESS | Facets::SOURCE)
        .text("srcfile", "The base name of the source file, in the innermost inlined function.", |row| {
            Some(row.code.as_ref()?.line.as_ref()?.basename())
        })
        .text("srcline", "srcfile:line.", |row| row.code.as_ref()?.srcline.as_deref())
        .text("srcpath", "The source file's whole path.", |row| Some(&row.code.as_ref()?.line.as_ref()?.path))
        .needing(Facets::STACK)
        .add("stack_id", "The call stack, as in stacks and frames.", |row| {
            Some(row.parts.stacks?.interned.list_of(&row.sample)?.id)
        })
        .needing(Facets::STACK | Facets::STACK_NAMES)
        .array(
            "stack",
            "The names on the call stack, innermost first, inlined ones included.",
            list_of(DataType::Utf8View),
            stack,
        )
        .needing(Facets::BRANCH_STACK)
        .add("branch_stack_id", "The branch stack, as in branch_stacks.", |row| {
            Some(row.parts.branch_stacks?.interned.list_of(&row.sample)?.id)
        });
}

fn stack(rows: &[Row]) -> ArrayRef {
    let named = rows.first().and_then(|row| row.parts.stacks.zip(row.parts.frames));
    let push = |row: &Row, numbers: &mut Vec<u32>| {
        let push_frames = |(stacks, frames): (&crate::resolve::Stacks, &crate::resolve::Frames)| {
            let locations = stacks.interned.items(stacks.interned.list_of(&row.sample)?);
            numbers.extend(locations.iter().flat_map(|&location| frames.of(location)));
            Some(())
        };
        named.and_then(push_frames).is_some()
    };
    list_array(rows, push, |numbers| {
        named.map_or_else(|| new_empty_array(&DataType::Utf8View), |(_, frames)| gather(&frames.label, numbers))
    })
}
