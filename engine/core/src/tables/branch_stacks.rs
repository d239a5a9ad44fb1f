//! `branch_stacks`: each distinct branch stack, as a list.

use std::cell::OnceCell;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, DictionaryArray, StructArray, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;

use super::branches::{BRANCH_STACK_ID, NamedBranch, end_columns, read};
use super::frames::{entry_columns, entry_struct};
use crate::cell::{Cell, list_array, list_of};
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};
use perfql_profile::resolve::{BranchEntry, BranchStack};

pub(super) struct BranchStackList;

pub(super) struct BranchStackRow<'a> {
    stack: &'a BranchStack,
    entries: &'a [BranchEntry],
    frames: &'a FrameColumns,
}

impl Table for BranchStackList {
    const NAME: &'static str = "branch_stacks";
    const DESCRIPTION: &'static str = "One row for each distinct branch stack.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = BranchStackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, BranchStackRow<'a>>) {
        let mut fields = Columns::<NamedBranch<'a>>::new();
        end_columns(&mut fields, |entry| *entry, entry_columns());
        fields
            .add("cycles", "", |entry| entry.entry.flags().cycles())
            .add("mispredicted", "", |entry| entry.entry.flags().mispredicted())
            .add("kind", "", |entry| entry.entry.flags().kind());
        let description = "Newest first. Each has the fields of stacks.entries for both ends, as in from_ip and to_ip, and cycles, mispredicted and kind.";
        let (entry_type, build) = fields.into_struct();
        let push = |row: &BranchStackRow<'a>, entries: &mut Vec<NamedBranch<'a>>| {
            entries.extend(row.entries.iter().map(|entry| NamedBranch { entry, frames: row.frames }));
            true
        };
        columns.add("branch_stack_id", BRANCH_STACK_ID, |row| row.stack.id);
        columns.needing(Facets::SOURCE).array("entries", description, list_of(entry_type), move |rows| {
            list_array(rows, push, |entries| build(&entries))
        });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, BranchStackRow<'a>>) -> Result<()> {
        let Some((stacks, frames)) = read(scan)? else { return Ok(()) };
        let own = &stacks.all[scan.share(stacks.all.len())];
        own.iter().try_for_each(|stack| {
            let entries = stacks.entries(stack);
            out.push_with_items(BranchStackRow { stack, entries, frames }, entries.len())
        })
    }
}

/// Dictionary-encoded `branch_stacks`: 16 bytes per entry instead of 200. Not every output format supports that.
pub(super) struct PackedBranchStacks;

impl Table for PackedBranchStacks {
    const NAME: &'static str = "_packed_branch_stacks";
    const DESCRIPTION: &'static str = "branch_stacks, as stream_of() reads it fastest.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = BranchStackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, BranchStackRow<'a>>) {
        let ((location_type, describe), described) = (entry_struct(), OnceCell::<ArrayRef>::new());
        let end_type = DataType::Dictionary(DataType::UInt32.into(), location_type.into());
        let fields = [("from_location", end_type.clone()), ("to_location", end_type), ("cycles", DataType::Int64)];
        let fields = Fields::from_iter(fields.map(|(name, data_type)| Field::new(name, data_type, true)));
        let entry_type = DataType::Struct(fields.clone());
        let push = |row: &BranchStackRow, entries: &mut Vec<BranchEntry>| {
            entries.extend_from_slice(row.entries);
            true
        };
        let build = move |rows: &[BranchStackRow<'a>]| {
            let frames = rows[0].frames;
            let all = described.get_or_init(|| describe(&Vec::from_iter(frames.locations().map(|it| (frames, it)))));
            let end = |numbers: Vec<u32>| Arc::new(DictionaryArray::new(UInt32Array::from(numbers), all.clone())) as _;
            list_array(rows, push, |entries| {
                let arrays = vec![
                    end(entries.iter().map(|entry| entry.from).collect()),
                    end(entries.iter().map(|entry| entry.to).collect()),
                    Cell::array(entries.iter().map(|entry| entry.flags().cycles())),
                ];
                Arc::new(StructArray::new(fields.clone(), arrays, None))
            })
        };
        let description = "Newest first. Each has from_location and to_location, as in stacks.entries, and cycles.";
        columns.add("branch_stack_id", BRANCH_STACK_ID, |row| row.stack.id);
        columns.needing(Facets::SOURCE).array("entries", description, list_of(entry_type), build);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, BranchStackRow<'a>>) -> Result<()> {
        BranchStackList::rows(scan, out)
    }
}
