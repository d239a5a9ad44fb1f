//! `samples`, with an integer key beside each list of names. The planner reads those in place of the lists.

use std::cell::OnceCell;

use datafusion::common::Result;
use perfql_profile::resolve::Detail;

use super::{Row, Samples};
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};

/// A column of names, the frames that it has, and the column of its key.
pub(crate) const STACK_KEYS: [(&str, Detail, &str); 2] =
    [("stack", Detail::Source, "_stack_key"), ("call_stack", Detail::Symbols, "_call_stack_key")];

pub(crate) struct KeyedSamples;

impl Table for KeyedSamples {
    const NAME: &'static str = "keyed_samples";
    const DESCRIPTION: &'static str = "Samples, with a hash of the names on each one's stack.";
    const REACH: Reach = Reach::Records;
    const FILTERED: &'static [&'static str] = Samples::FILTERED;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        Samples::columns(columns);
        for (_, detail, name) in STACK_KEYS {
            let inlines = if detail == Detail::Source { Facets::STACK_INLINES } else { Facets::default() };
            let keys = OnceCell::new();
            columns.needing(Facets::STACK | Facets::STACK_NAMES | inlines).add(
                name,
                "Equal where the lists are.",
                move |row| {
                    // The reader has failed already if the stacks cannot be read.
                    let keys = keys.get_or_init(|| row.parts.profile.stack_keys(detail).unwrap_or_default());
                    Some(keys.get(row.parts.stacks?.of_sample(row.sample.ordinal)? as usize)?.id())
                },
            );
        }
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        Samples::rows(scan, out)
    }
}
