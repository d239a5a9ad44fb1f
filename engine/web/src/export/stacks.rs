//! The stacks that a file keeps, as a tree of names.

use anyhow::Result;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use indexmap::IndexSet;
use itertools::Itertools;
use perfql_engine::Session;
use perfql_profile::call_tree::{ROOT, StacksById, TreeBuilder, without_offset};
use perfql_report::Inquiry;
use perfql_report::values::Integers;
use serde_json::{Map, Value, json};

/// A node among all stacks, and a frame to put inside it.
pub(super) type Stack = (u32, Option<u32>);

#[derive(Default)]
pub(super) struct KeptStacks {
    all: StacksById,
    /// Each frame's name, and whether it is a runtime's.
    frames: IndexSet<(String, bool)>,
    /// The file's tree. Its frames are indexes of `kept_frames`, so that only the names of kept stacks are written.
    kept: TreeBuilder,
    kept_frames: IndexSet<u32>,
}

impl KeptStacks {
    pub async fn read(session: &Session) -> Result<KeptStacks> {
        let sql = "SELECT node_id, parent_id, marked_names, own_marked_names FROM stack_nodes";
        let add = |stacks: &mut KeptStacks, batch: RecordBatch| {
            stacks.add(&batch);
            Ok(())
        };
        Ok(Inquiry::new(session).fold(sql, KeptStacks::default(), add).await?.1)
    }

    fn add(&mut self, batch: &RecordBatch) {
        let names_in = |column: usize, row: usize| {
            let lists = batch.column(column).as_list::<i32>();
            let places = lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize;
            places.map(|at| lists.values().as_string_view().value(at))
        };
        let frames_of = |row| {
            let frame = |name| self.frame(&without_offset(name), !names_in(3, row).contains(&name));
            names_in(2, row).rev().map(frame).collect_vec()
        };
        let (frames, parents) = ((0..batch.num_rows()).map(frames_of).collect_vec(), Integers::of(batch, "parent_id"));
        let ids = batch.column(0).as_primitive::<Int64Type>().values();
        self.all.add(ids, |row| parents.get(row), |row| frames[row].iter().copied());
    }

    fn frame(&mut self, name: &str, is_runtime: bool) -> u32 {
        self.frames.insert_full((name.into(), is_runtime)).0 as u32
    }

    pub fn find(&mut self, stack_id: Option<i64>, leaf: Option<&str>) -> Stack {
        (self.all.node(stack_id), leaf.map(|name| self.frame(name, false)))
    }

    /// Gives the stack's node in the file.
    pub fn keep(&mut self, (node, leaf): Stack) -> u32 {
        let frames = leaf.into_iter().chain(self.all.tree.path(node)).collect_vec();
        self.kept.descend(ROOT, frames.into_iter().rev().map(|frame| self.kept_frames.insert_full(frame).0 as u32))
    }

    /// Gives the fields of `Stored`, in `types.d.ts`, that describe stacks.
    pub fn into_json(self) -> Map<String, Value> {
        let nodes = || (0..self.kept.tree.node_count() as u32).map(|number| (number, self.kept.tree.node(number)));
        let frames = || self.kept_frames.iter().map(|frame| &self.frames[*frame as usize]);
        let fields = [
            ("names", json!(frames().map(|(name, _)| name).collect_vec())),
            ("areRuntime", frames().map(|(_, is_runtime)| *is_runtime).collect()),
            ("parents", nodes().map(|(number, node)| number.saturating_sub(node.parent)).collect()),
            ("frames", nodes().map(|(_, node)| node.frame).collect()),
        ];
        fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }
}
