//! `stacks`: each distinct call stack, as a list.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::frames::{Firsts, STACK_ID, detail_for, entry_struct, read};
use super::stack_columns::{NamedStack, add_site};
use crate::cell::{gather, list_array, list_of};
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};
use perfql_profile::resolve::{Endings, List, StackFrame};

pub(super) struct StackList;

pub(super) struct StackRow<'a> {
    list: &'a List,
    locations: &'a [u32],
    frames: &'a FrameColumns,
    /// `None` also if it is not projected.
    is_truncated: Option<bool>,
}

impl Table for StackList {
    const NAME: &'static str = "stacks";
    const DESCRIPTION: &'static str = "One row for each distinct call stack.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = StackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, StackRow<'a>>) {
        columns
            .add("stack_id", STACK_ID, |row| row.list.id)
            .needing(Facets::SOURCE)
            .array(
                "stack",
                "Names, innermost first, inlined ones included. An unresolved frame is dso+0xoffset.",
                list_of(DataType::Utf8View),
                of_frames(FrameColumns::label, |frames, location| frames.of(location)),
            )
            .needing(Facets::default())
            .add(
                "truncated",
                "Whether it stops short of its thread's start. NULL if stacks were not recorded, or the binary that would tell is missing.",
                |row| row.is_truncated,
            )
            .add("calls", "The number of frames, without inlined ones.", |row| row.locations.len())
            .needing(Facets::SYMBOLS)
            .array(
                "call_stack",
                "As stack, but without inlined frames, so it needs no debug information.",
                list_of(DataType::Utf8View),
                of_frames(FrameColumns::label, |frames, location| frames.real_of(location)),
            );

        let (entry_type, build) = entry_struct();
        let push = |row: &StackRow<'a>, calls: &mut Vec<_>| {
            calls.extend(row.locations.iter().map(|&location| (row.frames, location)));
            true
        };
        let description = "The real frames, innermost first. Each has ip, dso, symbol, srcline, line_offset (from the function's declaration) and place (as in a stream).";
        columns.needing(Facets::SOURCE).array("entries", description, list_of(entry_type), move |rows| {
            list_array(rows, push, |calls| build(&calls))
        });
        let ids = list_of(DataType::Int64);
        let description = "The location_id of each frame with is_first_copy, for sum_by_item().";
        columns.needing(Facets::SOURCE).array("frame_locations", description, ids.clone(), first_locations(true));
        let description = "The same without inlined frames.";
        columns.needing(Facets::SYMBOLS).array("call_locations", description, ids, first_locations(false));
        add_site(columns, |row| Some(NamedStack { list: row.list, locations: row.locations, frames: row.frames }));
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, StackRow<'a>>) -> Result<()> {
        let (stacks, frames, lists) = read(scan, detail_for(scan.facets))?;
        let mut endings = scan.projects("truncated").then_some(Endings::new(scan.index()?));
        lists.iter().try_for_each(|list| {
            let locations = stacks.interned.items(list);
            let is_truncated = endings
                .as_mut()
                .and_then(|it| it.is_truncated(&stacks.interned.locations, locations, list.is_truncated));
            out.push_with_items(StackRow { list, locations, frames, is_truncated }, locations.len())
        })
    }
}

/// Call graphs read this, since a row for each frame would cost them several times as much.
pub(super) struct StackLocations;

impl Table for StackLocations {
    const NAME: &'static str = "_stack_locations";
    const DESCRIPTION: &'static str = "The location_id of each frame of each stack, innermost first.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = StackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, StackRow<'a>>) {
        let ids = list_of(DataType::Int64);
        columns
            .add("stack_id", STACK_ID, |row| row.list.id)
            .needing(Facets::SOURCE)
            .array("frames", "With inlined frames.", ids.clone(), of_frames(FrameColumns::ids, |it, at| it.of(at)))
            .needing(Facets::SYMBOLS)
            .array("calls", "Without them.", ids, of_frames(FrameColumns::ids, |it, at| it.real_of(at)));
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, StackRow<'a>>) -> Result<()> {
        StackList::rows(scan, out)
    }
}

pub(super) struct MarkedStacks;

impl Table for MarkedStacks {
    const NAME: &'static str = "_marked_stacks";
    const DESCRIPTION: &'static str =
        "stacks, with _[k] after a kernel frame and _[i] after an inlined one, for a flame graph's colors.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = StackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, StackRow<'a>>) {
        let (names, marked) = (list_of(DataType::Utf8View), FrameColumns::marked_label);
        columns
            .add("stack_id", STACK_ID, |row| row.list.id)
            .needing(Facets::SOURCE)
            .array("stack", "As in stacks.", names.clone(), of_frames(marked, |it, at| it.of(at)))
            .needing(Facets::SYMBOLS)
            .array("call_stack", "As in stacks.", names, of_frames(marked, |it, at| it.real_of(at)));
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, StackRow<'a>>) -> Result<()> {
        StackList::rows(scan, out)
    }
}

/// For each stack, a list of the values that `column` has for the chosen frames of each location.
fn of_frames(
    column: fn(&FrameColumns) -> &ArrayRef,
    frames_of: impl Fn(&FrameColumns, u32) -> Range<u32>,
) -> impl Fn(&[StackRow]) -> ArrayRef {
    move |rows| {
        let push = |row: &StackRow, numbers: &mut Vec<u32>| {
            row.locations.iter().for_each(|&location| numbers.extend(frames_of(row.frames, location)));
            true
        };
        list_array(rows, push, |numbers| gather(column(rows[0].frames), numbers))
    }
}

fn first_locations<'a>(with_inlined: bool) -> impl Fn(&[StackRow<'a>]) -> ArrayRef {
    // It is as large as all the frames, so it serves every batch.
    let kept: RefCell<Option<(Firsts<'a>, u32)>> = RefCell::default();
    move |rows| {
        let (frames, mut kept) = (rows[0].frames, kept.borrow_mut());
        let (copies, stack) = kept.get_or_insert_with(|| (Firsts::new(frames.copies()), 0));
        let push = |row: &StackRow, numbers: &mut Vec<u32>| {
            *stack += 1;
            let stack = *stack;
            let Ok(()) =
                frames.visit::<Infallible>(row.locations, |StackFrame { frame, depth, is_inlined, .. }| {
                    if (with_inlined || !is_inlined) && copies.claim(stack, frame, depth) {
                        numbers.push(frame);
                    }
                    Ok(())
                });
            true
        };
        list_array(rows, push, |numbers| gather(frames.ids(), numbers))
    }
}
