//! The frames of a report's call graphs. Locations share a frame if they have the same label and sort keys.

use anyhow::Result;
use itertools::Itertools;
use perfql_profile::call_tree::StacksById;
use perfql_render::printable;

use crate::inquiry::Inquiry;
use crate::query::{Children, NOT_INLINED, Query};
use crate::rows::RowKeys;
use crate::sql::{call, select};
use crate::stacks::read_stacks;
use crate::values::{Numbering, number, number_of, rows_of};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GraphFrame {
    pub label: u32,
    /// Indexes into `GraphFrames::keys`: the frame's code keys when it is a caller, and when it is the sampled frame.
    pub key_as_caller: u32,
    pub key_as_sampled: u32,
    pub is_inlined: bool,
    /// False if a filter hides the frame from the chains.
    pub is_shown: bool,
}

#[derive(Default)]
pub struct GraphFrames {
    /// The distinct frames. The call tree's frame ids index this set.
    pub all: Numbering<GraphFrame>,
    pub labels: Numbering<String>,
    pub keys: Numbering<Vec<u8>>,
}

impl GraphFrames {
    pub async fn fetch(
        inquiry: &Inquiry,
        query: &Query,
        shown: &Children,
        by_line: bool,
    ) -> Result<(GraphFrames, StacksById)> {
        let (pushed, tests): (Vec<_>, Vec<_>) = shown.functions.iter().partition(|test| *test == NOT_INLINED);
        let (profile, with_inlined) = (query.profile.as_deref(), pushed.is_empty());
        let is_shown = tests.iter().map(|test| test.as_str()).chain(["true"]).join(" AND ");
        let locations = call(
            "_graph_frames",
            &[("profile", &profile), ("inlined", &with_inlined), ("mangled", &shown.is_mangled), ("by_line", &by_line)],
        );
        // Keys such as srcline depend on `call_depth`, so evaluate each twice: for a caller and for the sampled frame.
        let parts = query.frame_parts();
        let as_caller = parts.iter().zip(0..).map(|(part, at)| format!("{} AS caller_{at}", part.sql));
        let as_sampled = parts.iter().zip(0..).map(|(part, at)| format!("{} AS sampled_{at}", part.sql));
        let described = format!("location_id, label, inlined, ({is_shown}) IS TRUE AS is_shown");
        let own = if shown.own_frames { " WHERE NOT is_runtime" } else { "" };
        let callers = format!("SELECT *, 1 AS call_depth FROM {locations}{own}");
        let sampled = format!(
            "{}\nFROM ({callers})",
            select(["* REPLACE (0 AS call_depth)".into()].into_iter().chain(as_caller))
        );
        let columns =
            [described].into_iter().chain((0..parts.len()).map(|at| format!("caller_{at}"))).chain(as_sampled);
        let locations = inquiry.rows(&format!("{}\nFROM ({sampled})", select(columns))).await?;

        let mut frames = GraphFrames::default();
        let (as_caller, as_sampled) =
            (RowKeys::with_prefix(&locations, "caller_")?, RowKeys::with_prefix(&locations, "sampled_")?);
        let numbers = Vec::from_iter(rows_of(&locations).map(|row| {
            let label = printable(row.text("label").unwrap_or_default());
            let label = number_of(&mut frames.labels, &*label);
            let frame = GraphFrame {
                label,
                key_as_caller: number_of(&mut frames.keys, as_caller.get(row.number)),
                key_as_sampled: number_of(&mut frames.keys, as_sampled.get(row.number)),
                is_inlined: row.is("inlined"),
                is_shown: row.is("is_shown"),
            };
            number(&mut frames.all, frame)
        }));
        Ok((frames, read_stacks(inquiry, profile, with_inlined, &locations, numbers).await?))
    }

    pub fn get(&self, frame: u32) -> GraphFrame {
        self.all[frame as usize]
    }
}
