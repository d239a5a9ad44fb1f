//! `branch_stacks`: taken branches, as lists.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, DictionaryArray, UInt32Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::branches::{BRANCH_STACK_ID, Entry, end_columns, read};
use super::frames::{entry_columns, entry_struct};
use crate::cell::{list_array, list_of};
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};
use perfql_profile::resolve::{BranchEntry, List};

pub(super) struct BranchStackList;

pub(super) struct BranchStackRow<'a> {
    list: &'a List,
    entries: &'a [BranchEntry],
    frames: &'a FrameColumns,
}

impl Table for BranchStackList {
    const NAME: &'static str = "branch_stacks";
    const DESCRIPTION: &'static str = "One row for each distinct branch stack.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = BranchStackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, BranchStackRow<'a>>) {
        let mut fields = Columns::<Entry<'a>>::new();
        end_columns(&mut fields, |entry| *entry, entry_columns());
        fields
            .add("cycles", "", |entry| entry.entry.flags().cycles())
            .add("mispredicted", "", |entry| entry.entry.flags().mispredicted())
            .add("kind", "", |entry| entry.entry.flags().kind());
        let description = "Newest first. Each has the fields of stacks.entries for both ends, as in from_ip and to_ip, and cycles, mispredicted and kind.";
        add_entries(columns, description, fields);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, BranchStackRow<'a>>) -> Result<()> {
        let Some((stacks, frames)) = read(scan)? else { return Ok(()) };
        let lists = &stacks.interned.lists[scan.share(stacks.interned.lists.len())];
        lists.iter().try_for_each(|list| {
            let entries = stacks.interned.items(list);
            out.push_with_items(BranchStackRow { list, entries, frames }, entries.len())
        })
    }
}

/// Makes a column `entries` of `fields`.
fn add_entries<'a>(columns: &mut Columns<'a, BranchStackRow<'a>>, description: &str, fields: Columns<'a, Entry<'a>>) {
    let (entry_type, build) = fields.into_struct();
    let push = |row: &BranchStackRow<'a>, entries: &mut Vec<Entry<'a>>| {
        entries.extend(row.entries.iter().map(|entry| Entry { entry, frames: row.frames }));
        true
    };
    columns.add("branch_stack_id", BRANCH_STACK_ID, |row| row.list.id);
    columns.needing(Facets::SOURCE).array("entries", description, list_of(entry_type), move |rows| {
        list_array(rows, push, |entries| build(&entries))
    });
}

/// An entry takes 16 bytes here and 200 in `branch_stacks`, but not every output format takes dictionaries.
pub(super) struct PackedBranchStacks;

impl Table for PackedBranchStacks {
    const NAME: &'static str = "_packed_branch_stacks";
    const DESCRIPTION: &'static str = "branch_stacks, as stream_of() reads it fastest.";
    const REACH: Reach = Reach::Records;

    type Row<'a> = BranchStackRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, BranchStackRow<'a>>) {
        let mut fields = Columns::<Entry<'a>>::new();
        let described = Rc::new(OnceCell::<ArrayRef>::new());
        for (name, is_source) in [("from_location", true), ("to_location", false)] {
            let ((location_type, describe), locations) = (entry_struct(), described.clone());
            let data_type = DataType::Dictionary(DataType::UInt32.into(), location_type.into());
            fields.array(name, "", data_type, move |entries| {
                let frames = entries[0].frames;
                let all = || describe(&Vec::from_iter(frames.locations().map(|location| (frames, location))));
                let numbers = entries.iter().map(|Entry { entry, .. }| if is_source { entry.from } else { entry.to });
                Arc::new(DictionaryArray::new(
                    UInt32Array::from_iter_values(numbers),
                    locations.get_or_init(all).clone(),
                ))
            });
        }
        fields.add("cycles", "", |entry| entry.entry.flags().cycles());
        add_entries(
            columns,
            "Newest first. Each has from_location and to_location, as in stacks.entries, and cycles.",
            fields,
        );
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, BranchStackRow<'a>>) -> Result<()> {
        BranchStackList::rows(scan, out)
    }
}
