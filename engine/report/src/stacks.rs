//! Reads `stack_nodes` into a call tree. The caller decides which locations count as the same frame.

use anyhow::{Context, Result};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use perfql_profile::call_tree::MergedStacks;
use rustc_hash::FxHashMap;

use crate::inquiry::Inquiry;
use crate::sql::query;
use crate::values::Integers;

/// `frames` gives the frame id of each row of `locations`. Without a `profile`, the tree covers all open profiles.
pub async fn merged_stacks(
    inquiry: &Inquiry,
    profile: Option<&str>,
    with_inlined: bool,
    locations: &RecordBatch,
    frames: impl IntoIterator<Item = u32>,
) -> Result<MergedStacks> {
    let ids = Integers::of(locations, "location_id");
    let frames: FxHashMap<_, _> = (0..locations.num_rows()).filter_map(|row| ids.get(row)).zip(frames).collect();
    let add = move |stacks: &mut MergedStacks, nodes: RecordBatch| {
        let (ids, parents) = (Integers::of(&nodes, "node_id"), Integers::of(&nodes, "parent_id"));
        let lists = nodes.column_by_name("location_ids").context("nodes have no locations")?.as_list::<i32>();
        let locations = lists.values().as_primitive::<Int64Type>().values();
        for (row, ends) in lists.offsets().windows(2).enumerate() {
            let own = locations[ends[0] as usize..ends[1] as usize].iter().rev();
            stacks.add(ids.get(row).unwrap_or(0), parents.get(row), own.filter_map(|id| frames.get(id).copied()));
        }
        Ok(())
    };
    let nodes = query("_nodes_of", &[("profile", &profile), ("inlined", &with_inlined)]);
    Ok(inquiry.fold(&nodes, MergedStacks::default(), add).await?.1)
}
