//! `stacks`: each distinct call stack, as a list.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::frames::{Firsts, entry_struct};
use super::samples::malformed_diagnostic;
use crate::resolve::{Detail, Frames, List, StackFrame, Stacks};
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table, gather, list_array, list_of};

pub(super) const STACK_ID: &str = "A hash of the profile's name and the stack's addresses, as in samples.";

/// The least that has to be read for the projected columns.
pub(super) fn detail_for(facets: Facets) -> Detail {
    match () {
        _ if facets.has(Facets::SOURCE) => Detail::Source,
        _ if facets.has(Facets::SYMBOLS) => Detail::Symbols,
        _ => Detail::Objects,
    }
}

/// The profile's stacks and frames, and this partition's stacks.
pub(super) fn read<'a>(scan: &'a Scan<'a>, detail: Detail) -> Result<(&'a Stacks, &'a Frames, &'a [List])> {
    let stacks = scan.profile.stacks()?;
    let frames = stacks.frames.get(scan.index()?, &stacks.interned.locations, detail);
    scan.warn(frames.diagnostics.iter().cloned().chain(malformed_diagnostic(stacks.interned.malformed)));
    Ok((stacks, frames, &stacks.interned.lists[scan.share(stacks.interned.lists.len())]))
}

pub(super) struct StackList;

pub(super) struct StackRow<'a> {
    list: &'a List,
    locations: &'a [u32],
    frames: &'a Frames,
}

impl Table for StackList {
    const NAME: &'static str = "stacks";
    const DESCRIPTION: &'static str = "One row for each distinct call stack.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = StackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, StackRow<'a>>) {
        let names = |frames_of: fn(&Frames, u32) -> Range<u32>| {
            move |rows: &[StackRow]| {
                let push = |row: &StackRow, numbers: &mut Vec<u32>| {
                    numbers.extend(row.locations.iter().flat_map(|&location| frames_of(row.frames, location)));
                    true
                };
                list_array(rows, push, |numbers| gather(rows[0].frames.label(), numbers))
            }
        };
        columns
            .add("stack_id", STACK_ID, |row| row.list.id)
            .needing(Facets::SOURCE)
            .array(
                "stack",
                "Names, innermost first, inlined ones included. An unresolved frame is dso+0xoffset.",
                list_of(DataType::Utf8View),
                names(Frames::of),
            )
            .needing(Facets::default())
            .add(
                "truncated",
                "Whether outer frames are missing: past the depth limit, or beyond the copied stack.",
                |row| row.list.is_truncated,
            )
            .add("calls", "The number of frames, without inlined ones.", |row| row.locations.len())
            .needing(Facets::SYMBOLS)
            .array(
                "call_stack",
                "As stack, but without inlined frames, so it needs no debug information.",
                list_of(DataType::Utf8View),
                names(Frames::real_of),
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
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, StackRow<'a>>) -> Result<()> {
        let (stacks, frames, lists) = read(scan, detail_for(scan.facets))?;
        lists.iter().try_for_each(|list| {
            let locations = stacks.interned.items(list);
            out.push_with_items(StackRow { list, locations, frames }, locations.len())
        })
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
