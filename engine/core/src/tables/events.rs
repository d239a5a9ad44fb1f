//! `events`: what was sampled, and how.

use datafusion::common::Result;
use itertools::Itertools;
use perfql_perfdata::Event;
use perfql_perfdata::attr::{flag, kind};
use perfql_perfdata::tracepoint::Format;

use super::{EVENT, EVENT_NAME};
use crate::cell::Address;
use crate::scan::{Columns, Reach, Scan, Sink, Table};
use perfql_profile::index::EventRole;
use perfql_profile::machine::EventInfo;

const ROLE: &str = "time for the event that measures time on a CPU: a clock, or else cycles, or else instructions. \
    bookkeeping for dummy and for the tracepoints that perfql record --off-cpu adds, which have no rows in samples. \
    Otherwise scheduler (a sched: tracepoint), off_cpu (perf's offcpu-time), snapshot (a state such as memory in use, or a total \
    since the process began, which does not add up across profiles) or count.";
const UNIT: &str =
    "What a period counts, such as ns, cycles, events, samples, bytes or objects. NULL if the format does not say.";

pub(super) struct Events;

pub(super) struct Row<'a> {
    position: usize,
    event: &'a Event,
    info: &'a EventInfo,
    role: EventRole,
    is_converted: bool,
    leader: Option<&'a EventInfo>,
    format: Option<&'a Format>,
}

impl Table for Events {
    const NAME: &'static str = "events";
    const DESCRIPTION: &'static str = "One row for each event that was opened.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        let period = |row: &Row, is_frequency| {
            Some(row.event.attr.period).filter(|&period| period > 0 && row.event.attr.has(flag::FREQ) == is_frequency)
        };
        columns
            .add("event", EVENT, |row| row.info.name.as_str())
            .add("event_name", EVENT_NAME, |row| row.info.meaning.as_str())
            .add("role", ROLE, |row| row.role.name())
            .add("unit", UNIT, |row| row.info.unit.as_deref())
            .add("is_default", "Whether its format shows it first. False in perf.data.", |row| {
                row.is_converted && row.position == 0
            })
            .add("type", "The attr's type.", |row| (!row.is_converted).then_some(row.event.attr.kind))
            .add("config", "The attr's config, as raw bits.", |row| {
                (!row.is_converted).then_some(Address(row.event.attr.config))
            })
            .add("pmu", "The PMU that counted it.", |row| row.info.pmu.as_deref())
            .add("sample_period", "Events between samples, if that was fixed.", move |row| period(row, false))
            .add("sample_freq", "Samples a second, if that was asked for.", move |row| period(row, true))
            .add("group_leader", "The event that leads its group, if it is in one.", |row| {
                Some(row.leader?.name.as_str())
            })
            .add("position", "Its place in the header, from 0.", |row| row.position)
            .add("sample_type", "The fields of its samples, as raw bits.", |row| Address(row.event.attr.sample_type))
            .add("flags", "The attr's flags, as raw bits.", |row| Address(row.event.attr.flags))
            .add("field_names", "The names of a tracepoint's fields, separated by commas.", |row| {
                Some(row.format?.fields.iter().map(|field| &field.name).join(","))
            })
            .add("has_branches", "Whether its samples hold recent branches (perf record -b).", |row| {
                row.event.attr.has_branches()
            })
            .add("has_stacks", "Whether its samples hold call stacks (perf record -g).", |row| {
                row.event.attr.has_stacks()
            })
            .add("precise_ip", "How little skid was asked for, from 0 to 3.", |row| row.event.attr.precise_ip());
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (infos, tracing) = (&scan.profile.machine.events, scan.profile.header().tracing.as_ref());
        let events = scan.profile.header().events.iter().zip(infos).enumerate();
        out.extend(events.map(|(position, (event, info))| {
            Row {
                position,
                event,
                info,
                role: scan.profile.event_roles[position],
                is_converted: scan.profile.header().conversion().is_some(),
                format: tracing
                    .filter(|_| event.attr.kind == kind::TRACEPOINT)
                    .and_then(|tracing| tracing.format(event.attr.config)),
                leader: event.group_leader.map(|leader| &infos[leader]),
            }
        }))
    }
}
