//! `frames` and `locations`: call stacks as rows, and the distinct code locations in them.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::stack_columns::StackNames;
use crate::cell::gather;
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};
use perfql_profile::resolve::{Detail, StackFrame};

pub(super) const STACK_ID: &str = "A hash of the profile's name and the stack's addresses, as in samples. It is the node_id of its innermost node in stack_nodes.";

const IS_RUNTIME: &str = "Whether it is the code of a runtime, such as the JVM or libc, by the view runtime_rules.";

/// A column of [`FrameColumns`]: its name, description, type, dependencies and accessor.
pub(super) type FrameColumn = (&'static str, &'static str, DataType, Facets, fn(&FrameColumns) -> &ArrayRef);

/// The columns that describe any code address.
pub(super) fn frame_columns() -> [FrameColumn; 16] {
    use DataType::{Int64, UInt64, Utf8View};
    let (free, symbols, source) = (Facets::default(), Facets::SYMBOLS, Facets::SOURCE);
    [
        ("ip", "The address, as recorded.", UInt64, free, FrameColumns::ip),
        ("mode", "user or kernel.", Utf8View, free, FrameColumns::mode),
        ("dso", "The object's short name.", Utf8View, free, FrameColumns::dso),
        ("dso_path", "The object's path, as recorded.", Utf8View, free, FrameColumns::dso_path),
        ("dso_offset", "The address's file offset.", UInt64, free, FrameColumns::dso_offset),
        ("dso_size", "The length of the mapping.", Int64, free, FrameColumns::dso_size),
        ("symbol", "The function.", Utf8View, symbols, FrameColumns::symbol),
        ("signature", "The function with its parameters.", Utf8View, symbols, FrameColumns::signature),
        (
            "symbol_start",
            "The dso_offset where it starts. NULL if inlined.",
            UInt64,
            symbols,
            FrameColumns::symbol_start,
        ),
        ("symbol_offset", "Bytes from the start of the real function.", Int64, symbols, FrameColumns::symbol_offset),
        ("symbol_size", "The real function's length in bytes.", Int64, symbols, FrameColumns::symbol_size),
        ("name", "The function or else dso+0xoffset, as in a stack.", Utf8View, symbols, FrameColumns::label),
        ("srcfile", "The base name of the source file.", Utf8View, source, FrameColumns::srcfile),
        ("srcline", "srcfile:line. In a caller it is the line of the call.", Utf8View, source, FrameColumns::srcline),
        ("line", "The line number alone.", Int64, source, FrameColumns::line),
        ("function_line", "The line where the function is declared.", Int64, source, FrameColumns::function_line),
    ]
}

/// The columns that describe an address in the `entries` of a stack or branch stack.
pub(super) fn entry_columns() -> impl Iterator<Item = FrameColumn> {
    let own: [FrameColumn; 2] = [
        ("line_offset", "", DataType::Int64, Facets::SOURCE, FrameColumns::line_offset),
        ("place", "", DataType::Utf8View, Facets::SOURCE, FrameColumns::place),
    ];
    frame_columns().into_iter().filter(|column| ["ip", "dso", "symbol", "srcline"].contains(&column.0)).chain(own)
}

/// The struct type of [`entry_columns`], and a function that builds its array from locations.
pub(super) fn entry_struct<'a>() -> (DataType, impl Fn(&[(&'a FrameColumns, u32)]) -> ArrayRef + 'a) {
    let mut fields = Columns::<(&'a FrameColumns, u32)>::new();
    for (name, description, data_type, facets, column) in entry_columns() {
        fields.array(name, description, data_type, move |calls| {
            gather(column(calls[0].0), calls.iter().map(|&(frames, location)| frame_for(facets, frames, location)))
        });
    }
    fields.into_struct()
}

/// Picks a location's frame as `samples` does: the innermost inlined one for lines, and the real one otherwise.
pub(super) fn frame_for(facets: Facets, frames: &FrameColumns, location: u32) -> u32 {
    let own = frames.of(location);
    if facets == Facets::SOURCE { own.start } else { own.end - 1 }
}

/// The columns that `frames` and `locations` share.
pub(super) fn location_columns() -> impl Iterator<Item = FrameColumn> {
    use DataType::{Boolean, Int64, UInt64, Utf8View};
    let (free, symbols, source) = (Facets::default(), Facets::SYMBOLS, Facets::SOURCE);
    let own: [FrameColumn; 8] = [
        ("full_srcline", "srcline, with the file's whole path.", Utf8View, source, FrameColumns::full_srcline),
        (
            "innermost_srcfile",
            "srcfile in the innermost inlined function here, as in samples.",
            Utf8View,
            source,
            FrameColumns::innermost_srcfile,
        ),
        ("innermost_srcline", "The same for srcline.", Utf8View, source, FrameColumns::innermost_srcline),
        (
            "innermost_full_srcline",
            "The same for full_srcline.",
            Utf8View,
            source,
            FrameColumns::innermost_full_srcline,
        ),
        (
            "inlined",
            "Whether the function was inlined into that of the next frame.",
            Boolean,
            free,
            FrameColumns::inlined,
        ),
        ("mangled", "As in samples. An inlined function has its plain name.", Utf8View, symbols, FrameColumns::mangled),
        (
            "function_address",
            "As symbol_address in samples. NULL if inlined.",
            UInt64,
            symbols,
            FrameColumns::function_address,
        ),
        (
            "location_id",
            "A hash of the address and the function there, as in frames and locations.",
            Int64,
            free,
            FrameColumns::ids,
        ),
    ];
    frame_columns().into_iter().chain(own)
}

/// Adds the `wanted` frame columns. `of` returns a row's frame.
pub(super) fn add_columns<'a, R: 'a>(
    columns: &mut Columns<'a, R>,
    wanted: impl IntoIterator<Item = FrameColumn>,
    of: impl Fn(&R) -> (&'a FrameColumns, u32) + Copy + 'a,
) {
    for (name, description, data_type, facets, column) in wanted {
        let build = move |rows: &[R]| gather(column(of(&rows[0]).0), rows.iter().map(|row| of(row).1));
        columns.needing(facets).array(name, description, data_type, build);
    }
}

pub(super) fn add_is_runtime<'a, R: 'a>(columns: &mut Columns<'a, R>, of: impl Fn(&R) -> (StackNames<'a>, u32) + 'a) {
    columns.needing(Facets::SYMBOLS | Facets::RUNTIME).add("is_runtime", IS_RUNTIME, move |row| {
        let (names, frame) = of(row);
        names.is_runtime[frame as usize]
    });
}

/// Whether the filter on a boolean column allows false, and whether it allows true.
pub(super) fn allowed(scan: &Scan, column: &str) -> [bool; 2] {
    [false, true].map(|flag| scan.filters.allows_flag(column, flag))
}

/// The symbolization detail that a scan needs. Inlined frames require debug information.
fn detail(scan: &Scan, also: Facets) -> Detail {
    if allowed(scan, "inlined")[1] { Detail::Source } else { (scan.facets | also).detail() }
}

pub(super) struct Locations;

impl Table for Locations {
    const NAME: &'static str = "locations";
    const DESCRIPTION: &'static str = "One row for each distinct frame. Adding up by location_id and joining this afterwards is faster than grouping frames by name.";
    const REACH: Reach = Reach::Records;
    const ROWS: Rows = Rows::OnePer(1 << 10);
    const FILTERED: &'static [&'static str] = &["inlined"];

    type Row<'a> = (StackNames<'a>, u32);

    fn columns<'a>(columns: &mut Columns<'a, Self::Row<'a>>) {
        add_columns(columns, location_columns(), |(names, frame)| (names.frames, *frame));
        add_is_runtime(columns, |row| *row);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Self::Row<'a>>) -> Result<()> {
        let names @ StackNames { stacks, frames, .. } = StackNames::read(scan, detail(scan, Facets::default()))?;
        let allows_inlined = allowed(scan, "inlined");
        for own in scan.share(stacks.locations.len()).map(|location| frames.of(location as u32)) {
            out.extend(
                own.clone()
                    .filter(|frame| allows_inlined[usize::from(frame + 1 != own.end)])
                    .map(|frame| (names, frame)),
            )?;
        }
        Ok(())
    }
}

pub(super) struct FrameList;

pub(super) struct FrameRow<'a> {
    frames: &'a FrameColumns,
    stack_id: i64,
    frame: u32,
    depth: u32,
    call_depth: u16,
    calls: u16,
    is_first: bool,
    is_first_copy: bool,
    is_runtime: bool,
    is_own_leaf: bool,
}

/// Picks one frame for each function in a stack, so that recursion counts once.
struct Firsts<'a> {
    functions: &'a [u32],
    /// For each function: the last stack that contained it, and the depth of the frame picked there.
    claims: Vec<(u32, u32)>,
}

impl<'a> Firsts<'a> {
    pub fn new(functions: &'a [u32]) -> Self {
        Firsts { functions, claims: vec![(u32::MAX, 0); functions.len()] }
    }

    #[inline]
    pub fn claim(&mut self, stack: u32, frame: u32, depth: u32) -> bool {
        let claim = &mut self.claims[self.functions[frame as usize] as usize];
        if claim.0 != stack {
            *claim = (stack, depth);
        }
        claim.1 == depth
    }
}

impl Table for FrameList {
    const NAME: &'static str = "frames";
    const DESCRIPTION: &'static str =
        "One row for each frame of each distinct call stack. Join it to samples by stack_id.";
    const REACH: Reach = Reach::Records;
    const ROWS: Rows = Rows::OnePer(16);
    const FILTERED: &'static [&'static str] = &["inlined", "is_first", "is_first_copy", "is_own_leaf"];

    type Row<'a> = FrameRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, FrameRow<'a>>) {
        columns.add("stack_id", STACK_ID, |row| row.stack_id);
        columns.needing(Facets::SOURCE).add("depth", "0 is innermost. Inlined frames count.", |row| row.depth);
        add_columns(columns, location_columns(), |row| (row.frames, row.frame));
        columns
            .needing(Facets::default())
            .add("call_depth", "0 is innermost. An inlined frame has that of its real frame.", |row| row.call_depth)
            .add("calls", "The number of real frames in the whole stack.", |row| row.calls)
            .needing(Facets::SYMBOLS)
            .add("is_first", "True once for each function in a stack, so that recursion counts once. Real frames come before inlined ones.", |row| row.is_first)
            .add("is_first_copy", "As is_first, but once for each compiled copy of a function, and once for its inlined frames.", |row| row.is_first_copy)
            .needing(Facets::SYMBOLS | Facets::RUNTIME)
            .add("is_runtime", IS_RUNTIME, |row| row.is_runtime)
            .add("is_own_leaf", "True once in each stack: for its innermost function that is not a runtime's or, if there is none, its innermost.", |row| row.is_own_leaf);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, FrameRow<'a>>) -> Result<()> {
        let [allows_inlined, allows_first, allows_first_copy, allows_own_leaf] =
            ["inlined", "is_first", "is_first_copy", "is_own_leaf"].map(|column| allowed(scan, column));
        let filters_firsts = [allows_first, allows_first_copy] != [[true; 2]; 2];
        let detail = detail(scan, if filters_firsts { Facets::SYMBOLS } else { Facets::default() });
        let names = StackNames::read(scan, detail)?;
        let (frames, mut locations) = (names.frames, Vec::new());
        let needs_first = scan.projects("is_first") || allows_first != [true; 2];
        let needs_first_copy = scan.projects("is_first_copy") || allows_first_copy != [true; 2];
        let mut functions = Firsts::new(if needs_first { frames.functions() } else { &[] });
        let mut copies = Firsts::new(if needs_first_copy { frames.copies() } else { &[] });
        for (named, stack) in names.sampled(scan).zip(0..) {
            locations.clear();
            locations.extend(named.path());
            let mut depth = 0;
            for own in locations.iter().filter(|_| needs_first && !frames.is_flat()).map(|&it| frames.of(it)) {
                depth += own.len() as u32;
                functions.claim(stack, own.end - 1, depth - 1);
            }
            let (stack_id, calls) = (named.id(), locations.len() as u16);
            let own_leaf = (!names.is_runtime.is_empty()).then(|| named.own_leaf());
            frames.visit(
                locations.iter().copied(),
                #[inline(always)]
                |StackFrame { frame, depth, call_depth, is_inlined }| -> Result<()> {
                    let is_first = needs_first && functions.claim(stack, frame, depth);
                    let is_first_copy = needs_first_copy && copies.claim(stack, frame, depth);
                    let is_own_leaf = own_leaf == Some(depth);
                    if allows_inlined[usize::from(is_inlined)]
                        & allows_own_leaf[usize::from(is_own_leaf)]
                        & allows_first[usize::from(is_first)]
                        & allows_first_copy[usize::from(is_first_copy)]
                    {
                        let call_depth = call_depth as u16;
                        out.push(FrameRow {
                            frames,
                            stack_id,
                            frame,
                            depth,
                            call_depth,
                            calls,
                            is_first,
                            is_first_copy,
                            is_runtime: names.is_runtime.get(frame as usize) == Some(&true),
                            is_own_leaf,
                        })?;
                    }
                    Ok(())
                },
            )?;
        }
        Ok(())
    }
}
