//! Reads `stack_nodes` into a call tree. The caller decides which locations count as the same frame.

use anyhow::{Context, Result};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use perfql_profile::call_tree::StacksById;
use rustc_hash::FxHashMap;

use crate::inquiry::Inquiry;
use crate::sql::query;
use crate::values::Integers;

/// `frames` gives the frame id of each row of `locations`. Without a `profile`, the tree covers all open profiles.
pub async fn read_stacks(
    inquiry: &Inquiry,
    profile: Option<&str>,
    with_inlined: bool,
    locations: &RecordBatch,
    frames: impl IntoIterator<Item = u32>,
) -> Result<StacksById> {
    let ids = Integers::of(locations, "location_id");
    let frames: FxHashMap<_, _> = (0..locations.num_rows()).filter_map(|row| ids.get(row)).zip(frames).collect();
    let add = move |stacks: &mut StacksById, nodes: RecordBatch| {
        let column = |name| nodes.column_by_name(name).with_context(|| format!("nodes have no {name}"));
        let (ids, parents) = (column("node_id")?.as_primitive::<Int64Type>(), Integers::of(&nodes, "parent_id"));
        let lists = column("location_ids")?.as_list::<i32>();
        let (ends, locations) = (lists.offsets(), lists.values().as_primitive::<Int64Type>().values());
        let frames = Vec::from_iter(locations.iter().map(|id| frames.get(id).copied()));
        let frames_of = |row: usize| frames[ends[row] as usize..ends[row + 1] as usize].iter().rev().flatten().copied();
        stacks.add(ids.values(), |row| parents.get(row), frames_of);
        Ok(())
    };
    let nodes = query("_nodes_of", &[("profile", &profile), ("inlined", &with_inlined)]);
    Ok(inquiry.fold(&nodes, StacksById::default(), add).await?.1)
}
