//! `syscalls`: each recorded system call, with its duration and result.

use datafusion::common::Result;
use perfql_profile::Diagnostic;
use perfql_profile::index::Index;
use perfql_profile::system_calls::{SystemCall, has_system_calls, system_call_name, system_calls};

use super::{COMM, TID, TIME, UTID};
use crate::scan::{Columns, Reach, Rows, Scan, Sink, Table};

pub(super) struct Syscalls;

type Row<'a> = (&'a Index, SystemCall);

impl Table for Syscalls {
    const NAME: &'static str = "syscalls";
    const DESCRIPTION: &'static str =
        "One row for each system call (perfql record --syscalls, or perf's raw_syscalls events).";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("utid", UTID, |(_, call)| call.utid)
            .add("tid", TID, |(index, call)| index.threads.all()[call.utid as usize].tid)
            .add("comm", COMM, |(index, call)| index.threads.name_at(call.utid, call.time))
            .add(
                "name",
                "Such as read. By the table of x86-64 or AArch64, and NULL on other machines.",
                |(index, call)| system_call_name(index.arch(), call.number),
            )
            .add("number", "The kernel's number for it.", |(_, call)| call.number)
            .add("time", TIME, |(_, call)| call.time)
            .add("duration", "In nanoseconds. NULL if its return is not on record, as for exit.", |(_, call)| {
                Some(call.exit?.0 - call.time)
            })
            .add("result", "What it returned. From -4095 to -1 it failed, and this is minus errno.", |(_, call)| {
                Some(call.exit?.1)
            });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let index = scan.index()?;
        if !has_system_calls(index.header()) {
            let message = "system calls were not recorded; record with perfql record --syscalls";
            scan.warn([Diagnostic::warning("no_syscalls", 1, message.into())]);
            return Ok(());
        }
        out.extend(system_calls(index).into_iter().map(|call| (index, call)))
    }
}
