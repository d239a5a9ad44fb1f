//! `stacks` and `frames`: each distinct call stack, as a list and as rows.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::samples::malformed_diagnostic;
use crate::resolve::{Detail, Frames, List, Stacks};
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table, gather, list_array, list_of};

const STACK_ID: &str = "A hash of the profile's name and the stack's addresses, as in samples.";

/// The least that has to be read for the projected columns.
pub(super) fn detail_for(facets: Facets) -> Detail {
    match () {
        _ if facets.has(Facets::SOURCE) => Detail::Source,
        _ if facets.has(Facets::SYMBOLS) => Detail::Symbols,
        _ => Detail::Objects,
    }
}

/// The profile's stacks and frames, and this partition's stacks.
fn read<'a>(scan: &'a Scan<'a>, detail: Detail) -> Result<(&'a Stacks, &'a Frames, &'a [List])> {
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
        let names = |frames_of: fn(&Frames, u32) -> std::ops::Range<u32>| {
            move |rows: &[StackRow]| {
                let push = |row: &StackRow, numbers: &mut Vec<u32>| {
                    numbers.extend(row.locations.iter().flat_map(|&location| frames_of(row.frames, location)));
                    true
                };
                list_array(rows, push, |numbers| gather(&rows[0].frames.label, numbers))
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
                names(|frames, location| frames.of(location).end - 1..frames.of(location).end),
            );
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, StackRow<'a>>) -> Result<()> {
        let (stacks, frames, lists) = read(scan, detail_for(scan.facets))?;
        out.extend(lists.iter().map(|list| StackRow { list, locations: stacks.interned.items(list), frames }))
    }
}

pub(super) struct FrameList;

pub(super) struct FrameRow<'a> {
    frames: &'a Frames,
    stack_id: i64,
    frame: u32,
    depth: u32,
    call_depth: u16,
    calls: u16,
    is_first: bool,
}

/// A column of [`Frames`]: its name, meaning, type, what it needs, and where it is.
pub(super) type FrameColumn = (&'static str, &'static str, DataType, Facets, fn(&Frames) -> &ArrayRef);

pub(super) fn frame_columns() -> [FrameColumn; 14] {
    let (free, text) = (Facets::default(), DataType::Utf8View);
    [
        ("ip", "The address, as recorded.", DataType::UInt64, free, |frames| &frames.ip),
        ("mode", "user or kernel.", text.clone(), free, |frames| &frames.mode),
        ("dso", "The object's short name.", text.clone(), free, |frames| &frames.dso),
        ("dso_path", "The object's path, as recorded.", text.clone(), free, |frames| &frames.dso_path),
        ("dso_offset", "The address's file offset.", DataType::UInt64, free, |frames| &frames.dso_offset),
        ("dso_size", "The length of the mapping.", DataType::Int64, free, |frames| &frames.dso_size),
        ("symbol", "The function.", text.clone(), Facets::SYMBOLS, |frames| &frames.symbol),
        ("signature", "The function with its parameters.", text.clone(), Facets::SYMBOLS, |frames| &frames.signature),
        ("symbol_offset", "Bytes from the start of the real function.", DataType::Int64, Facets::SYMBOLS, |frames| {
            &frames.symbol_offset
        }),
        ("symbol_size", "The real function's length in bytes.", DataType::Int64, Facets::SYMBOLS, |frames| {
            &frames.symbol_size
        }),
        ("name", "The function or else dso+0xoffset, as in a stack.", text.clone(), Facets::SYMBOLS, |frames| {
            &frames.label
        }),
        ("srcfile", "The base name of the source file.", text.clone(), Facets::SOURCE, |frames| &frames.srcfile),
        ("srcline", "srcfile:line. In a caller it is the line of the call.", text, Facets::SOURCE, |frames| {
            &frames.srcline
        }),
        ("line", "The line number alone.", DataType::Int64, Facets::SOURCE, |frames| &frames.line),
    ]
}

impl Table for FrameList {
    const NAME: &'static str = "frames";
    const DESCRIPTION: &'static str =
        "One row for each frame of each distinct call stack. Add samples up by stack_id first, then join.";
    const REACH: Reach = Reach::Records;
    const FILTERED: &'static [&'static str] = &["inlined", "is_first"];

    type Row<'a> = FrameRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, FrameRow<'a>>) {
        let gathered = |column: fn(&Frames) -> &ArrayRef| {
            move |rows: &[FrameRow]| gather(column(rows[0].frames), rows.iter().map(|row| row.frame))
        };
        columns.add("stack_id", STACK_ID, |row| row.stack_id);
        columns.needing(Facets::SOURCE).add("depth", "0 is innermost. Inlined frames count.", |row| row.depth);
        for (name, description, data_type, facets, column) in frame_columns() {
            columns.needing(facets).array(name, description, data_type, gathered(column));
        }
        columns
            .needing(Facets::SOURCE)
            .array("function_line", "The line where the function is declared.", DataType::Int64, gathered(|frames| &frames.function_line))
            .needing(Facets::default())
            .array("inlined", "Whether the function was inlined into that of the next frame.", DataType::Boolean, gathered(|frames| &frames.inlined))
            .add("call_depth", "0 is innermost. An inlined frame has that of its real frame.", |row| row.call_depth)
            .add("calls", "The number of real frames in the whole stack.", |row| row.calls)
            .needing(Facets::SYMBOLS)
            .add("is_first", "True once for each function in a stack, so that recursion counts once. Real frames come before inlined ones.", |row| row.is_first);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, FrameRow<'a>>) -> Result<()> {
        let allows = |column| [false, true].map(|flag| scan.filters.allows_flag(column, flag));
        let (allows_inlined, allows_first) = (allows("inlined"), allows("is_first"));
        let detail = match () {
            _ if allows_inlined[1] => Detail::Source,
            _ if allows_first != [true; 2] => detail_for(scan.facets | Facets::SYMBOLS),
            _ => detail_for(scan.facets),
        };
        let (stacks, frames, lists) = read(scan, detail)?;
        // For each function: the last stack that had it, and the depth of the frame that counts there.
        let mut firsts = vec![(usize::MAX, 0); frames.function_count];
        for (number, list) in lists.iter().enumerate() {
            let locations = stacks.interned.items(list);
            let mut claim = |frame: u32, depth: u32| {
                let first = &mut firsts[frames.functions[frame as usize] as usize];
                if first.0 != number {
                    *first = (number, depth);
                }
                first.1 == depth
            };
            let mut depth = 0;
            for own in locations.iter().filter(|_| detail == Detail::Source).map(|&location| frames.of(location)) {
                depth += own.len() as u32;
                claim(own.end - 1, depth - 1);
            }
            depth = 0;
            for (call_depth, own) in locations.iter().map(|&location| frames.of(location)).enumerate() {
                for frame in own.clone() {
                    let is_first = claim(frame, depth);
                    if allows_inlined[usize::from(frame + 1 != own.end)] && allows_first[usize::from(is_first)] {
                        let (call_depth, calls) = (call_depth as u16, locations.len() as u16);
                        out.push(FrameRow { frames, stack_id: list.id, frame, depth, call_depth, calls, is_first })?;
                    }
                    depth += 1;
                }
            }
        }
        Ok(())
    }
}
