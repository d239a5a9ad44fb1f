//! The call chains under each row of a report.

mod draw;

use std::io::Write;

use anyhow::Result;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use draw::{Chain, Drawing};
use perfql_render::{printable, texts};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::call_graph::GraphOptions;
use crate::inquiry::Inquiry;
use crate::query::{Children, NOT_INLINED};
use crate::rows::{Rows, identities};
use crate::sql::{select, where_all};

pub struct Graphs {
    options: GraphOptions,
    names: Vec<String>,
    /// The frames of every stack as numbers of names, each stack in the order that it is drawn.
    frames: Vec<u32>,
    /// By row.
    chains: Vec<Vec<Chain>>,
    /// By row: its event's period.
    totals: Vec<f64>,
    /// Whether a row shows its symbol first, so that a chain need not repeat it.
    row_names_root: bool,
}

fn integers(batch: &RecordBatch, column: usize) -> &[i64] {
    batch.column(column).as_primitive::<Int64Type>().values()
}

/// Numbers things in the order that they are first met.
fn number<T: std::hash::Hash + Eq>(numbers: &mut FxHashMap<T, u32>, thing: T) -> u32 {
    let next = numbers.len() as u32;
    *numbers.entry(thing).or_insert(next)
}

impl Graphs {
    /// `shown` says which samples and frames there are chains of, also where Children is off.
    pub async fn fetch(inquiry: &Inquiry, rows: &Rows, shown: &Children, options: GraphOptions) -> Result<Graphs> {
        let query = &rows.query;
        let (sample_parts, frame_parts, parts) = (query.sample_parts(), query.frame_parts(), query.parts());
        let mut name = "coalesce(signature, '0x' || to_hex(coalesce(dso_offset, ip))) || CASE WHEN inlined THEN ' (inlined)' ELSE '' END".to_owned();
        if options.by_line {
            name += " || coalesce(' ' || srcline, '+' || CAST(symbol_offset AS VARCHAR), '')";
        }
        let depth =
            if shown.functions.iter().any(|condition| condition == NOT_INLINED) { "call_depth" } else { "depth" };
        let owners = select(
            ["stack_id, count(*), sum(period), event".into()].into_iter().chain(parts.iter().map(|part| part.item())),
        );
        let owners = format!("{owners}\n{}\nGROUP BY ALL", query.source.shown());
        let frames = format!(
            "SELECT stack_id, location_id, {depth} FROM {}{}",
            query.table("frames"),
            where_all(shown.functions.iter().chain(&shown.depths))
        );
        // A location has no depth, so it is taken for a caller's.
        let places = frame_parts.iter().filter(|_| query.children.is_some()).map(|part| part.item());
        let locations = select([format!("location_id, {name} AS label")].into_iter().chain(places));
        let locations = format!(
            "{locations}\nFROM (SELECT *, 1 AS call_depth FROM {}{})",
            query.table("locations"),
            where_all(&shown.functions)
        );
        let (owners, frames, locations) =
            futures::try_join!(inquiry.rows(&owners), inquiry.rows(&frames), inquiry.rows(&locations))?;

        let (mut names, mut whos, mut places) = Default::default();
        let labels = texts(&locations, 1)?.into_iter().map(|label| number(&mut names, label.unwrap_or_default()));
        let located =
            identities(&locations, 2..locations.num_columns())?.into_iter().map(|place| number(&mut places, place));
        let locations: FxHashMap<i64, (u32, u32)> =
            integers(&locations, 0).iter().copied().zip(labels.zip(located)).collect();
        let row_whos = rows.identities(true, &sample_parts)?.into_iter().map(|who| number(&mut whos, who));
        let row_places = rows.identities(false, &frame_parts)?.into_iter().map(|place| number(&mut places, place));
        let row_numbers: FxHashMap<(u32, u32), usize> = row_whos.zip(row_places).zip(0..).collect();

        let starts_at_caller = options.starts_at_caller.unwrap_or(query.children.is_some());
        let (stack_ids, location_ids, depths) = (integers(&frames, 0), integers(&frames, 1), integers(&frames, 2));
        let mut order: Vec<usize> = (0..frames.num_rows()).collect();
        order.sort_by_key(|&frame| (stack_ids[frame], if starts_at_caller { -depths[frame] } else { depths[frame] }));
        let (frames, frame_places): (Vec<u32>, Vec<u32>) =
            order.iter().map(|&frame| locations[&location_ids[frame]]).unzip();
        let mut stacks = FxHashMap::default();
        for (position, &frame) in order.iter().enumerate() {
            stacks.entry(stack_ids[frame]).or_insert(position as u32..0).end = position as u32 + 1;
        }

        let mut chains = vec![Vec::new(); rows.len()];
        let first_place = 4 + sample_parts.len();
        let owner_rows = identities(&owners, 3..first_place)?
            .into_iter()
            .zip(identities(&owners, first_place..owners.num_columns())?);
        let mut seen = FxHashSet::default();
        for (owner, (who, place)) in owner_rows.enumerate() {
            let Some((&who, stack)) = whos.get(&who).zip(stacks.get(&integers(&owners, 0)[owner])) else { continue };
            let (count, period) = (integers(&owners, 1)[owner], integers(&owners, 2)[owner]);
            // The sample's own row has its whole stack, and each caller's row has the part from there on.
            let callers =
                stack.clone().filter(|_| query.children.is_some()).map(|start| (frame_places[start as usize], start));
            seen.clear();
            for (place, start) in places.get(&place).map(|&place| (place, stack.start)).into_iter().chain(callers) {
                if let Some(&row) = row_numbers.get(&(who, place)).filter(|_| seen.insert(place)) {
                    chains[row].push(Chain { frames: start..stack.end, count, period });
                }
            }
        }

        let mut names: Vec<(String, u32)> = names.into_iter().collect();
        names.sort_by_key(|(_, number)| *number);
        Ok(Graphs {
            options,
            names: names.iter().map(|(name, _)| printable(name).into_owned()).collect(),
            frames,
            chains,
            totals: (0..rows.len()).map(|row| rows.total_period(row).parse().unwrap_or(0.0)).collect(),
            row_names_root: query.columns.keys().next().is_some_and(|key| key.name == "symbol"),
        })
    }

    pub fn write(&self, out: &mut impl Write, row: usize) -> Result<()> {
        let drawing =
            Drawing { options: &self.options, names: &self.names, frames: &self.frames, total: self.totals[row] };
        Ok(drawing.write(out, self.chains[row].clone(), self.row_names_root)?)
    }
}
