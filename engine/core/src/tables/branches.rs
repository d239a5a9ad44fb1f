//! `branches`: taken branches, as rows.

use std::rc::Rc;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use perfql_perfdata::attr::field;

use super::frames::{FrameColumn, frame_columns, frame_for};
use super::samples::{self, Reader, code_columns, event_columns, malformed_diagnostic, task_columns};
use crate::cell::{Address, gather};
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};
use perfql_profile::resolve::{BranchEntry, BranchStack, BranchStacks};

pub(super) const BRANCH_STACK_ID: &str = "A hash of the profile's name and the entries, as in samples.";

/// A branch, with the frame columns that describe its source and target.
#[derive(Clone, Copy)]
pub(super) struct NamedBranch<'a> {
    pub entry: &'a BranchEntry,
    pub frames: &'a FrameColumns,
}

pub(super) fn read<'a>(scan: &'a Scan<'a>) -> Result<Option<(&'a BranchStacks, &'a FrameColumns)>> {
    if !scan.profile.header().events.iter().any(|event| event.attr.samples(field::BRANCH_STACK)) {
        return Ok(None);
    }
    let stacks = scan.branch_stacks()?;
    let frames = scan.profile.branch_frames(scan.facets.detail())?;
    scan.warn(frames.diagnostics.iter().cloned().chain(malformed_diagnostic(stacks.malformed)));
    Ok(Some((stacks, frames)))
}

/// Adds `from_NAME` and `to_NAME` for each of the `wanted` frame columns.
pub(super) fn end_columns<'a, R: 'a>(
    columns: &mut Columns<'a, R>,
    of: impl Fn(&R) -> NamedBranch<'a> + Copy + 'a,
    wanted: impl IntoIterator<Item = FrameColumn>,
) {
    for (name, description, data_type, facets, column) in wanted {
        for (end, role) in [("from", "source"), ("to", "target")] {
            let location: fn(&BranchEntry) -> u32 = if end == "from" { |entry| entry.from } else { |entry| entry.to };
            let build = move |rows: &[R]| -> ArrayRef {
                let frames = of(&rows[0]).frames;
                gather(column(frames), rows.iter().map(|row| frame_for(facets, frames, location(of(row).entry))))
            };
            let description = format!(
                "Of the branch's {role}: {}",
                description.split_inclusive(". ").next().unwrap_or_default().trim_end()
            );
            columns.needing(facets).array(&format!("{end}_{name}"), &description, data_type.clone(), build);
        }
    }
    columns.needing(Facets::default());
}

pub(super) struct Branches;

pub(super) struct BranchRow<'a> {
    sample: Rc<samples::Row<'a>>,
    stack: &'a BranchStack,
    entry: NamedBranch<'a>,
    depth: usize,
}

impl Table for Branches {
    const NAME: &'static str = "branches";
    const DESCRIPTION: &'static str =
        "One row for each entry of each sample's branch stack (perf record -b). A group read counts once.";
    const REACH: Reach = Reach::Records;
    const ROWS: Rows = Rows::OnePer(24);
    const FILTERED: &'static [&'static str] = &["time", "event"];

    type Row<'a> = BranchRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, BranchRow<'a>>) {
        let flags = |row: &BranchRow| row.entry.entry.flags();
        event_columns(columns, |row| &row.sample);
        task_columns(columns, |row| &row.sample);
        code_columns(columns, |row| &row.sample);
        columns.needing(Facets::default()).add("branch_stack_id", BRANCH_STACK_ID, |row| row.stack.id).add(
            "depth",
            "0 is the newest branch.",
            |row| row.depth,
        );
        end_columns(columns, |row| row.entry, frame_columns());
        columns
            .add("cycles", "Cycles since the branch before, where the hardware counts them.", move |row| {
                flags(row).cycles()
            })
            .add("mispredicted", "NULL where the hardware does not say.", move |row| flags(row).mispredicted())
            .add("kind", "cond, uncond, ind, call, ind_call, ret, syscall, sysret, irq and so on.", move |row| {
                flags(row).kind()
            })
            .add("in_transaction", "Whether it ran inside a hardware transaction.", move |row| {
                flags(row).in_transaction()
            })
            .add("aborted", "Whether it is the abort of a transaction.", move |row| flags(row).aborted())
            .add("speculation", "wrong_path, correct_path or speculated_correct_path.", move |row| {
                flags(row).speculation()
            })
            .add("privilege", "The target's level: user, kernel or hypervisor.", move |row| flags(row).privilege())
            .add("flags", "All the flags, as raw bits.", move |row| Address(flags(row).flags))
            .needing(Facets::TAIL)
            .add("counters", "Packed counts of the group's events during the block before.", |row| {
                row.sample.tail.as_ref()?.branches?.counters(row.depth).map(Address)
            })
            .add("hw_index", "The hardware's index of the newest entry.", |row| {
                row.sample.tail.as_ref()?.branches?.hardware_index.filter(|&index| index != u64::MAX)
            });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, BranchRow<'a>>) -> Result<()> {
        let Some((stacks, frames)) = read(scan)? else { return Ok(()) };
        let (reader, mut resolver) = Reader::new(scan)?;
        reader.read(|sample, weight, _| {
            let Some(stack) = stacks.of_sample(sample.ordinal).filter(|_| sample.is_first_of_record) else {
                return Ok(());
            };
            let sample = Rc::new(resolver.row(sample, weight));
            let entries = stacks.entries(stack).iter().enumerate();
            out.extend(entries.map(|(depth, entry)| BranchRow {
                sample: sample.clone(),
                stack,
                entry: NamedBranch { entry, frames },
                depth,
            }))
        })?;
        resolver.finish();
        Ok(())
    }
}
