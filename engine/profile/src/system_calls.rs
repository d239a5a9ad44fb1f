//! System calls, from the tracepoints at their entries and exits.

use perfql_perfdata::attr::kind;
use perfql_perfdata::tracepoint::{Field, Value};
use perfql_perfdata::{Event, Header};
use rayon::prelude::*;

use crate::index::{Block, Index, Moment, Span};

#[derive(Clone, Copy, Debug)]
pub struct SystemCall {
    pub utid: u32,
    pub time: u64,
    pub number: i64,
    /// The time and the result of its return. `None` if it never returned, or records were lost meanwhile.
    pub exit: Option<(u64, i64)>,
}

/// An entry, or an exit with its result.
struct Crossing {
    utid: u32,
    moment: Moment,
    number: i64,
    result: Option<i64>,
}

/// The fields `id` and, of an exit, `ret`.
fn fields_of<'a>(header: &'a Header, event: &Event) -> Option<(&'a Field, Option<&'a Field>)> {
    let format = header.tracing.as_ref()?.format(event.attr.config)?;
    let field = |name: &str| format.fields.iter().find(|field| field.name == name);
    Some((field("id")?, field("ret")))
        .filter(|_| event.attr.kind == kind::TRACEPOINT && format.system == "raw_syscalls")
}

pub fn has_system_calls(header: &Header) -> bool {
    header.events.iter().any(|event| fields_of(header, event).is_some())
}

/// By thread, and then in order of time. A return whose entry was not recorded, such as a new thread's from `clone`, is left out.
pub fn system_calls(index: &Index) -> Vec<SystemCall> {
    let fields = Vec::from_iter(index.header().events.iter().map(|event| fields_of(index.header(), event)));
    let crossings = |block: &Block| {
        Vec::from_iter(index.data.records(block).filter_map(|(seq, record)| {
            let (event, sample) = index.data.sample(&record)?;
            let ((id, ret), payload) = (fields[event]?, sample.raw()?);
            let integer =
                |field: &Field| if let Value::Integer(it) = field.value(payload)? { Some(it as i64) } else { None };
            let moment = Moment::new(sample.time()?, seq);
            let utid = index.threads.at(sample.tid()?, moment, &mut { Span::ALWAYS })?.utid;
            Some(Crossing { utid, moment, number: integer(id)?, result: ret.and_then(integer) })
        }))
    };
    let mut all: Vec<Crossing> = index.blocks.par_iter().flat_map_iter(crossings).collect();
    all.par_sort_unstable_by_key(|crossing| (crossing.utid, crossing.moment));
    let mut losses = Vec::from_iter(index.losses.iter().filter(|it| it.is_of_buffer()).filter_map(|it| it.who.time));
    losses.sort_unstable();
    let losses_by = |crossing: &Crossing| losses.partition_point(|time| *time <= crossing.moment.time());
    let nexts = all.iter().skip(1).map(Some).chain([None]);
    let calls = all.iter().zip(nexts).filter(|(entry, _)| entry.result.is_none()).map(|(entry, next)| {
        // The exit of rt_sigreturn has the number -1.
        let is_own = |exit: &&Crossing| exit.utid == entry.utid && [entry.number, -1].contains(&exit.number);
        let exit = next.filter(is_own).filter(|exit| losses_by(exit) == losses_by(entry));
        let exit = exit.and_then(|exit| Some((exit.moment.time(), exit.result?)));
        SystemCall { utid: entry.utid, time: entry.moment.time(), number: entry.number, exit }
    });
    calls.collect()
}

/// `arch` is as `uname -m` gives it.
pub fn system_call_name(arch: &str, number: i64) -> Option<&'static str> {
    let number = usize::try_from(number).ok()?;
    match arch {
        "x86_64" => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
        "aarch64" | "arm64" => syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
        _ => None,
    }
}
