//! `threads`: each life of each thread.

use datafusion::common::Result;

use super::{PID, TID};
use crate::error::Error;
use crate::scan::{Columns, Reach, Scan, Sink, Table};
use perfql_profile::index::{Thread, recorded_id};

pub(super) struct Threads;

pub(super) struct Row<'a> {
    utid: usize,
    upid: u32,
    thread: &'a Thread,
    name: Option<&'a str>,
}

impl Table for Threads {
    const NAME: &'static str = "threads";
    const DESCRIPTION: &'static str = "One row for each life of a thread.";
    const REACH: Reach = Reach::Index;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("utid", "Unique in its profile, even when a tid is reused.", |row| row.utid)
            .add("upid", "The life of its process, as in processes.", |row| row.upid)
            .add("pid", PID, |row| recorded_id(Some(row.thread.pid)))
            .add("tid", TID, |row| recorded_id(Some(row.thread.tid)))
            .add("comm", "Its last name.", |row| row.name)
            .add("start_time", "NULL if it started before the recording.", |row| row.thread.start_time)
            .add("end_time", "NULL if it outlived the recording.", |row| row.thread.end_time)
            .add("parent_utid", "The thread that started it.", |row| row.thread.parent);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (threads, processes) = (&scan.index()?.threads, scan.profile.processes().map_err(Error::File)?);
        out.extend(threads.all().iter().enumerate().map(|(utid, thread)| Row {
            utid,
            upid: processes.of(utid as u32).first_thread,
            thread,
            name: threads.last_name(thread),
        }))
    }
}
