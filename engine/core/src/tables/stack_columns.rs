//! The columns that name a stack's frames, for any row that has a stack.

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use perfql_profile::call_tree::Path;
use perfql_profile::resolve::{Detail, Frame, Frames, Stacks};
use perfql_profile::schedule::{StackPart, StackSite};

use super::samples::malformed_diagnostic;
use crate::cell::{gather, list_array, list_of};
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Scan, preload_debug_info};

/// A profile's stacks and their frames, as far as the projection needs them.
#[derive(Clone, Copy)]
pub(super) struct StackNames<'a> {
    pub stacks: &'a Stacks,
    pub frames: &'a FrameColumns,
    /// By frame. Empty unless the scan has [`Facets::RUNTIME`].
    pub is_runtime: &'a [bool],
}

#[derive(Clone, Copy)]
pub(super) struct NamedStack<'a> {
    pub names: StackNames<'a>,
    pub node: u32,
}

impl<'a> StackNames<'a> {
    /// Loads stacks and frames, and warns of stacks that are broken or lack names.
    pub fn read(scan: &'a Scan<'a>, detail: Detail) -> Result<StackNames<'a>> {
        if detail == Detail::Source && scan.is_first_partition() {
            preload_debug_info(scan.index()?);
        }
        let (stacks, frames) = (scan.stacks()?, scan.profile.stack_frames(detail)?);
        scan.warn(frames.diagnostics.iter().cloned().chain(malformed_diagnostic(stacks.malformed)));
        scan.check_stacks()?;
        Ok(StackNames { stacks, frames, is_runtime: scan.is_runtime(frames)? })
    }

    /// `None` if no projected column needs a stack.
    pub fn of(scan: &'a Scan<'a>) -> Result<Option<StackNames<'a>>> {
        scan.facets.has(Facets::STACK).then(|| StackNames::read(scan, scan.facets.detail())).transpose()
    }

    pub fn get(self, node: u32) -> NamedStack<'a> {
        NamedStack { names: self, node }
    }

    pub fn of_sample(self, ordinal: Option<u32>) -> Option<NamedStack<'a>> {
        Some(self.get(self.stacks.of_sample(ordinal? as usize)?))
    }

    /// This partition's share of the distinct stacks.
    pub fn sampled(self, scan: &Scan) -> impl Iterator<Item = NamedStack<'a>> + use<'a> {
        self.stacks.sampled[scan.share(self.stacks.sampled.len())].iter().map(move |&node| self.get(node))
    }
}

impl<'a> NamedStack<'a> {
    pub fn id(self) -> i64 {
        self.names.stacks.id(self.node)
    }

    pub fn path(self) -> Path<'a> {
        self.names.stacks.path(self.node)
    }

    pub fn site(self) -> StackSite<'a> {
        StackSite::new(self.names.frames, self.path())
    }

    /// The user frames from the program's first.
    pub fn program(self) -> StackPart<'a> {
        self.site().program(self.names.is_runtime)
    }

    /// The frame that its samples count for once the runtime's frames are folded away: of the innermost location with
    /// any of the program's own, the outermost such. Else the innermost real frame. It gives the depth.
    pub fn own_leaf(self) -> u32 {
        let (StackNames { frames, is_runtime, .. }, mut depth) = (self.names, 0);
        for own in self.path().map(|location| frames.of(location)) {
            if let Some(frame) = own.clone().rfind(|frame| !is_runtime[*frame as usize]) {
                return depth + frame - own.start;
            }
            depth += own.len() as u32;
        }
        self.path().next().map_or(0, |location| frames.of(location).len() as u32 - 1)
    }

    /// The non-inlined frame of the first of `locations`.
    pub fn first_function(self, mut locations: impl Iterator<Item = u32>) -> Option<Frame<'a>> {
        Some(self.names.frames.get(self.names.frames.real_of(locations.next()?).start))
    }
}

/// For each row, the list of `column` values for the frames in the selected `part` of its stack.
pub(super) fn frame_lists<'a, R, Part: Iterator<Item = u32>, Own: Iterator<Item = u32>>(
    rows: &[R],
    of: impl Fn(&R) -> Option<NamedStack<'a>>,
    part: impl Fn(NamedStack<'a>) -> Part,
    frames_of: impl Fn(&Frames, u32) -> Own,
    column: fn(&FrameColumns) -> &ArrayRef,
) -> ArrayRef {
    let Some(frames) = rows.iter().find_map(&of).map(|stack| stack.names.frames) else {
        return new_null_array(&list_of(DataType::Utf8View), rows.len());
    };
    let push = |row: &R, numbers: &mut Vec<u32>| {
        let Some(stack) = of(row) else { return false };
        part(stack).for_each(|location| numbers.extend(frames_of(frames, location)));
        true
    };
    list_array(rows, push, |numbers| gather(column(frames), numbers))
}

pub(super) fn add_stack<'a, R: 'a>(
    columns: &mut Columns<'a, R>,
    description: &str,
    of: impl Fn(&R) -> Option<NamedStack<'a>> + Copy + 'a,
) {
    columns.needing(Facets::STACK | Facets::SOURCE).array(
        "stack",
        description,
        list_of(DataType::Utf8View),
        move |rows| frame_lists(rows, of, NamedStack::path, Frames::of, FrameColumns::label),
    );
}

/// Adds the columns that say where a thread waits or wakes another.
pub(super) fn add_site<'a, R: 'a>(columns: &mut Columns<'a, R>, of: impl Fn(&R) -> Option<NamedStack<'a>> + Copy + 'a) {
    let real = |part: fn(NamedStack<'a>) -> StackPart<'a>| {
        move |rows: &[R]| frame_lists(rows, of, part, Frames::real_of, FrameColumns::label)
    };
    columns
        .needing(Facets::STACK | Facets::SYMBOLS)
        .add("syscall", "The system call that the stack is inside, or page fault.", move |row| {
            of(row)?.site().system_call()
        })
        .needing(Facets::STACK | Facets::SYMBOLS | Facets::RUNTIME)
        .array(
            "program_stack",
            "The real user frames, from the first that is not a runtime's, such as libc's or the JVM's.",
            list_of(DataType::Utf8View),
            real(NamedStack::program),
        )
        .needing(Facets::STACK | Facets::SYMBOLS)
        .array(
            "kernel_stack",
            "The kernel's real frames, without the innermost ones of tracing and the scheduler.",
            list_of(DataType::Utf8View),
            real(|stack| stack.site().kernel()),
        );
}
