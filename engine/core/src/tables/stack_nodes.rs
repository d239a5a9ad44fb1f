//! `stack_nodes`: a profile's call tree, by address.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use perfql_profile::call_tree::{Node, ROOT};
use perfql_profile::resolve::Frames;

use super::frames::{add_columns, add_is_runtime, frame_columns};
use super::stack_columns::{NamedStack, StackNames, frame_lists};
use crate::cell::list_of;
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};

pub(super) struct StackNodes;

pub(super) struct Row<'a> {
    stack: NamedStack<'a>,
    node: Node,
    /// 0 unless `depth` is projected.
    depth: u32,
}

impl Table for StackNodes {
    const NAME: &'static str = "stack_nodes";
    const DESCRIPTION: &'static str = "The call tree: one row for each real frame, under each distinct chain of callers. Frames are told apart by address; call_tree() merges them by function and adds weights.";
    // A single partition emits parents before their children, so consumers need not buffer rows.
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("node_id", "The stack_id of the stack that ends here.", |row| row.stack.id())
            .add("parent_id", "The caller's node. NULL for an outermost frame.", |row| {
                (row.node.parent != ROOT).then(|| row.stack.names.stacks.id(row.node.parent))
            })
            .add("depth", "0 is outermost.", |row| row.depth);
        let real_frame = |row: &Row<'a>| (row.stack.names.frames, row.stack.names.frames.real_of(row.node.frame).start);
        let location_id =
            ("location_id", "As in locations.", DataType::Int64, Facets::default(), FrameColumns::ids as _);
        add_columns(columns, frame_columns().into_iter().chain([location_id]), real_frame);
        add_is_runtime(columns, move |row| (row.stack.names, real_frame(row).1));
        let own = |column| {
            move |rows: &[Row<'a>]| {
                let is_runtime = rows[0].stack.names.is_runtime;
                let frames_of =
                    |frames: &Frames, location| frames.of(location).filter(|frame| !is_runtime[*frame as usize]);
                frame_lists(rows, |row| Some(row.stack), |it| it.path().take(1), frames_of, column)
            }
        };
        let with_inlined = |column| {
            move |rows: &[Row<'a>]| frame_lists(rows, |row| Some(row.stack), |it| it.path().take(1), Frames::of, column)
        };
        let names = list_of(DataType::Utf8View);
        columns
            .needing(Facets::SOURCE)
            .array(
                "names",
                "The functions that are inlined here, innermost first, and then name.",
                names.clone(),
                with_inlined(FrameColumns::label),
            )
            .array(
                "marked_names",
                "names, with _[i] after an inlined one and _[k] after one of the kernel, as flame graphs color them.",
                names.clone(),
                with_inlined(FrameColumns::marked_label),
            )
            .array(
                "location_ids",
                "The location_id of each of names.",
                list_of(DataType::Int64),
                with_inlined(FrameColumns::ids),
            )
            .needing(Facets::SOURCE | Facets::RUNTIME)
            .array("own_names", "names, without those of a runtime.", names.clone(), own(FrameColumns::label))
            .array("own_marked_names", "The same for marked_names.", names, own(FrameColumns::marked_label));
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let names = StackNames::read(scan, scan.facets.detail())?;
        let tree = &names.stacks.tree;
        let mut depths = vec![0; if scan.projects("depth") { tree.node_count() } else { 0 }];
        out.extend((1..tree.node_count() as u32).map(|number| {
            let node = tree.node(number);
            let depth = depths.get(node.parent as usize).copied();
            if let Some(depth) = depth {
                depths[number as usize] = depth + 1;
            }
            Row { stack: names.get(number), node, depth: depth.unwrap_or(0) }
        }))
    }
}
