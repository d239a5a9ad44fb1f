//! `stacks`: each distinct call stack, as a list.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use perfql_profile::index::Role;
use perfql_profile::resolve::{Endings, Frames};
use perfql_profile::schedule::Absence;
use rustc_hash::FxHashSet;

use super::frames::{STACK_ID, entry_struct};
use super::stack_columns::{NamedStack, StackNames, add_site, frame_lists};
use crate::cell::{list_array, list_of};
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};

/// A guess at a stack's depth, which only sizes batches.
const USUAL_DEPTH: usize = 24;

/// With `IS_OF_WAITS` it has only the stacks that name a wait or a wake-up, which are far fewer.
pub(super) struct StackList<const IS_OF_WAITS: bool>;

pub(super) struct StackRow<'a> {
    stack: NamedStack<'a>,
    /// `None` if unknown, or if `truncated` is not projected.
    is_truncated: Option<bool>,
}

impl<const IS_OF_WAITS: bool> Table for StackList<IS_OF_WAITS> {
    const NAME: &'static str = if IS_OF_WAITS { "_stacks_of_waits" } else { "stacks" };
    const DESCRIPTION: &'static str = "One row for each distinct call stack.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = StackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, StackRow<'a>>) {
        let (of, names) = (|row: &StackRow<'a>| Some(row.stack), list_of(DataType::Utf8View));
        columns
            .add("stack_id", STACK_ID, |row| row.stack.id())
            .needing(Facets::SOURCE)
            .array(
                "stack",
                "Names, innermost first, inlined ones included. An unresolved frame is dso+0xoffset.",
                names.clone(),
                move |rows| frame_lists(rows, of, NamedStack::path, Frames::of, FrameColumns::label),
            )
            .needing(Facets::SYMBOLS)
            .array(
                "call_stack",
                "As stack, but without inlined frames, so it needs no debug information.",
                names,
                move |rows| frame_lists(rows, of, NamedStack::path, Frames::real_of, FrameColumns::label),
            )
            .needing(Facets::default())
            .add("calls", "The number of frames, without inlined ones.", |row| row.stack.path().count())
            .add(
                "truncated",
                "Whether it stops short of its thread's start. NULL if stacks were not recorded, or the binary that would tell is missing.",
                |row| row.is_truncated,
            );

        let (entry_type, build) = entry_struct();
        let push = |row: &StackRow<'a>, calls: &mut Vec<_>| {
            calls.extend(row.stack.path().map(|location| (row.stack.names.frames, location)));
            true
        };
        let description = "The real frames, innermost first. Each has ip, dso, symbol, srcline, line_offset (from the function's declaration) and place (as in a stream).";
        columns.needing(Facets::SOURCE).array("entries", description, list_of(entry_type), move |rows| {
            list_array(rows, push, |calls| build(&calls))
        });
        add_site(columns, of);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, StackRow<'a>>) -> Result<()> {
        let (names, index) = (StackNames::read(scan, scan.facets.detail())?, scan.index()?);
        let mut endings = scan.projects("truncated").then(|| Endings::new(index));
        let of_waits = if IS_OF_WAITS && !index.data.roles.has(Role::OffCpu) {
            let absences = scan.profile.schedule()?.lives.iter().flat_map(|life| &life.absences);
            // A preemption is named by the last sample before it, and a sleep only by its own.
            let own = |it: &Absence| if it.ready < it.back { it.sample() } else { it.own_sample.get() };
            let samples = absences.flat_map(|absence| [own(absence), absence.waker_sample.get()]);
            Some(FxHashSet::from_iter(samples.filter_map(|sample| Some(names.of_sample(sample)?.node))))
        } else {
            None
        };
        let is_listed = |stack: &NamedStack| of_waits.as_ref().is_none_or(|nodes| nodes.contains(&stack.node));
        names.sampled(scan).filter(is_listed).try_for_each(|stack| {
            let is_truncated = endings.as_mut().and_then(|endings| {
                let outermost = stack.path().tail(2).collect_vec();
                endings.is_truncated(&names.stacks.locations, &outermost, names.stacks.was_cut(stack.node))
            });
            out.push_with_items(StackRow { stack, is_truncated }, USUAL_DEPTH)
        })
    }
}
