//! The call chains under each row of a report.

mod draw;
mod stacks;
mod starts;

use std::io::Write;

use anyhow::Result;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use draw::{Chain, Drawing, LEAST_SHARE};
use perfql_render::{printable, texts};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use stacks::{Arrivals, Stacks};
use starts::{Finder, Owner, Starts};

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
    owners: Vec<Owner>,
    starts: Vec<Starts>,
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
        let read_frames = async {
            let locations = inquiry.rows(&locations).await?;
            let numbers = integers(&locations, 0).iter().copied().zip(0..).collect();
            let add = move |arrivals: &mut Arrivals, batch: RecordBatch| arrivals.add(&batch, &numbers);
            anyhow::Ok((inquiry.fold(&frames, Arrivals::default(), add).await?, locations))
        };
        let (owners, (arrivals, locations)) = futures::try_join!(inquiry.rows(&owners), read_frames)?;

        let (mut names, mut whos, mut places) = Default::default();
        let labels = texts(&locations, 1)?.into_iter().map(|label| number(&mut names, label.unwrap_or_default()));
        let located =
            identities(&locations, 2..locations.num_columns())?.into_iter().map(|place| number(&mut places, place));
        let (labels, located): (Vec<u32>, Vec<u32>) = labels.zip(located).unzip();
        let row_whos = rows.identities(true, &sample_parts)?.into_iter().map(|who| number(&mut whos, who));
        let row_places = rows.identities(false, &frame_parts)?.into_iter().map(|place| number(&mut places, place));
        let row_numbers: FxHashMap<(u32, u32), usize> = row_whos.zip(row_places).zip(0..).collect();

        let starts_at_caller = options.starts_at_caller.unwrap_or(query.children.is_some());
        let Stacks { mut frames, by_id: stacks } = arrivals.into_stacks(starts_at_caller);

        let first_place = 4 + sample_parts.len();
        let owner_rows = identities(&owners, 3..first_place)?
            .into_iter()
            .zip(identities(&owners, first_place..owners.num_columns())?);
        let [stack_ids, counts, periods] = [0, 1, 2].map(|column| integers(&owners, column));
        let mut owners = Vec::from_iter(owner_rows.enumerate().filter_map(|(at, (who, place))| {
            let (frames, who) = (stacks.get(&stack_ids[at])?.clone(), *whos.get(&who)?);
            Some(Owner { frames, who, place: places.get(&place).copied(), count: counts[at], period: periods[at] })
        }));
        // From here on, frames are read in the order that they lie in memory.
        owners.par_sort_unstable_by_key(|owner| owner.frames.start);
        let place_of = |frame: u32| located[frames[frame as usize] as usize];
        let place_of = query.children.as_ref().map(|_| &place_of as _);
        let starts =
            Finder { place_of, places: places.len(), row_numbers: &row_numbers, rows: rows.len() }.starts(&owners);
        frames.iter_mut().for_each(|frame| *frame = labels[*frame as usize]);

        let mut names: Vec<(String, u32)> = names.into_iter().collect();
        names.sort_by_key(|(_, number)| *number);
        Ok(Graphs {
            options,
            names: names.iter().map(|(name, _)| printable(name).into_owned()).collect(),
            frames,
            owners,
            starts,
            totals: (0..rows.len()).map(|row| rows.total_period(row).parse().unwrap_or(0.0)).collect(),
            row_names_root: query.columns.keys().next().is_some_and(|key| key.name == "symbol"),
        })
    }

    pub fn write(&self, out: &mut impl Write, row: usize) -> Result<()> {
        let drawing =
            Drawing { options: &self.options, names: &self.names, frames: &self.frames, total: self.totals[row] };
        let mut chains = Vec::with_capacity(self.starts.iter().map(|starts| starts[row].len()).sum());
        for starts in &self.starts {
            chains.par_extend(starts[row].par_iter().with_min_len(LEAST_SHARE).map(|&(owner, start)| {
                let Owner { frames, count, period, .. } = &self.owners[owner as usize];
                Chain::new(start..frames.end, *count, *period, &self.frames)
            }));
        }
        Ok(drawing.write(out, chains, self.row_names_root)?)
    }
}
