//! The columns that name a stack's frames, for any row that has a stack.

use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use perfql_profile::resolve::{Frame, List, Stacks};
use perfql_profile::schedule::StackSite;

use super::frames::{detail_for, read};
use crate::cell::{gather, list_array, list_of};
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Scan};

/// A profile's stacks and their frames, as far as the projection needs them.
#[derive(Clone, Copy)]
pub(super) struct StackNames<'a> {
    stacks: &'a Stacks,
    pub frames: &'a FrameColumns,
}

/// A row's stack.
#[derive(Clone, Copy)]
pub(super) struct NamedStack<'a> {
    pub list: &'a List,
    pub locations: &'a [u32],
    pub frames: &'a FrameColumns,
}

impl<'a> StackNames<'a> {
    /// `None` if no projected column needs a stack.
    pub fn of(scan: &'a Scan<'a>) -> Result<Option<StackNames<'a>>> {
        let names = scan.facets.has(Facets::STACK).then(|| read(scan, detail_for(scan.facets))).transpose()?;
        Ok(names.map(|(stacks, frames, _)| StackNames { stacks, frames }))
    }

    pub fn get(self, index: u32) -> NamedStack<'a> {
        let list = &self.stacks.interned.lists[index as usize];
        NamedStack { list, locations: self.stacks.interned.items(list), frames: self.frames }
    }

    pub fn of_sample(self, ordinal: Option<u32>) -> Option<NamedStack<'a>> {
        Some(self.get(self.stacks.interned.index_of(ordinal? as usize)?))
    }
}

impl<'a> NamedStack<'a> {
    pub fn site(self) -> StackSite<'a> {
        StackSite::new(self.frames, self.locations)
    }

    /// The real function of the first of `locations`.
    pub fn first_function(self, locations: &[u32]) -> Option<Frame<'a>> {
        Some(self.frames.get(self.frames.real_of(*locations.first()?).start))
    }
}

/// The names of some of each row's locations.
fn names<'a, R>(
    rows: &[R],
    of: impl Fn(&R) -> Option<NamedStack<'a>>,
    part: fn(NamedStack<'a>) -> &'a [u32],
    frames_of: fn(&FrameColumns, u32) -> Range<u32>,
) -> ArrayRef {
    let Some(frames) = rows.iter().find_map(&of).map(|stack| stack.frames) else {
        return new_null_array(&list_of(DataType::Utf8View), rows.len());
    };
    let push = |row: &R, numbers: &mut Vec<u32>| {
        of(row)
            .map(|stack| numbers.extend(part(stack).iter().flat_map(|&location| frames_of(frames, location))))
            .is_some()
    };
    list_array(rows, push, |numbers| gather(frames.label(), numbers))
}

/// The column `stack`.
pub(super) fn add_stack<'a, R: 'a>(
    columns: &mut Columns<'a, R>,
    description: &str,
    of: impl Fn(&R) -> Option<NamedStack<'a>> + Copy + 'a,
) {
    columns.needing(Facets::STACK | Facets::SOURCE).array(
        "stack",
        description,
        list_of(DataType::Utf8View),
        move |rows| names(rows, of, |stack| stack.locations, |frames, location| frames.of(location)),
    );
}

/// The columns that say where a thread waits or wakes another.
pub(super) fn add_site<'a, R: 'a>(columns: &mut Columns<'a, R>, of: impl Fn(&R) -> Option<NamedStack<'a>> + Copy + 'a) {
    let real = |part: fn(NamedStack<'a>) -> &'a [u32]| {
        move |rows: &[R]| names(rows, of, part, |frames, location| frames.real_of(location))
    };
    columns
        .needing(Facets::STACK | Facets::SYMBOLS)
        .add("syscall", "The system call that the stack is inside, or page fault.", move |row| {
            of(row)?.site().system_call()
        })
        .array(
            "program_stack",
            "The real user frames, from the first that is outside libc and its kin.",
            list_of(DataType::Utf8View),
            real(|stack| stack.site().program()),
        )
        .array(
            "kernel_stack",
            "The kernel's real frames, without the innermost ones of tracing and the scheduler.",
            list_of(DataType::Utf8View),
            real(|stack| stack.site().kernel()),
        );
}
