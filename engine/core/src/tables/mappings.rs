//! `mappings`: what was mapped where.

use datafusion::common::Result;
use perfql_perfdata::body::Mmap;

use super::SEQ;
use crate::cell::Address;
use crate::scan::{Columns, Reach, Scan, Sink, Table};
use perfql_profile::index::{Mapping, ObjectEntry, known_time};

pub(super) struct Mappings;

pub(super) struct Row<'a> {
    mapping: &'a Mapping,
    object: &'a ObjectEntry,
}

impl Row<'_> {
    /// `None` if its addresses are made up.
    fn real(&self) -> Option<&Mapping> {
        (!self.object.is_converted).then_some(self.mapping)
    }
}

impl Table for Mappings {
    const NAME: &'static str = "mappings";
    const DESCRIPTION: &'static str = "One row for each mapping, as it was made. A later one hides what it overlaps, and a child inherits its parent's.";
    const REACH: Reach = Reach::Index;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("seq", SEQ, |row| row.mapping.moment.seq())
            .add("time", "NULL if it was made before the recording.", |row| known_time(Some(row.mapping.moment.time())))
            .add("pid", "NULL for the kernel, and 0 in another format than perf.data.", |row| row.mapping.pid)
            .add("start_address", "The first address.", |row| row.real().map(|it| Address(it.start)))
            .add("end_address", "The address after the last.", |row| row.real().map(|it| Address(it.end)))
            .add("size", "In bytes.", |row| i64::try_from(row.real()?.end - row.mapping.start).ok())
            .add("file_offset", "Where in the file it starts.", |row| row.real().map(|it| Address(it.pgoff)))
            .add("is_executable", "Whether it holds code.", |row| row.mapping.prot & Mmap::PROT_EXEC != 0)
            .add("dso", "The object's short name.", |row| row.object.name.as_str())
            .add("dso_path", "The object's path, as recorded.", |row| row.object.path.as_str())
            .add("build_id", "The object's build id, in hex.", |row| row.object.build_id.as_deref());
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let index = scan.index()?;
        out.extend(
            index
                .mappings
                .all()
                .iter()
                .filter_map(|mapping| Some(Row { mapping, object: index.objects.get(mapping.object?) }))
                .filter(|row| row.object.known_name().is_some()),
        )
    }
}
