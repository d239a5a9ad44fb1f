//! The call chains under each row of a report.

mod draw;
mod starts;

use std::io::Write;

use anyhow::Result;
use datafusion::arrow::array::{AsArray, RecordBatch};
use draw::{Chain, Drawing, LEAST_SHARE};
use itertools::Itertools;
use perfql_render::{printable, texts};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use starts::{Finder, Owner, Starts};

use crate::call_graph::GraphOptions;
use crate::inquiry::Inquiry;
use crate::query::{Children, NOT_INLINED};
use crate::rows::{Rows, identities};
use crate::sql::{select, where_all};
use crate::stacks::{Location, Reading, Stacks};
use crate::values::{in_order, integers, number};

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

impl Graphs {
    /// `shown` says which samples and frames there are chains of, also where Children is off.
    pub async fn fetch(inquiry: &Inquiry, rows: &Rows, shown: &Children, options: GraphOptions) -> Result<Graphs> {
        let query = &rows.query;
        let (sample_parts, frame_parts, parts) = (query.sample_parts(), query.frame_parts(), query.parts());
        let mut name = "coalesce(signature, '0x' || to_hex(coalesce(dso_offset, ip))) || CASE WHEN inlined THEN ' (inlined)' ELSE '' END".to_owned();
        if options.by_line {
            name += " || coalesce(' ' || srcline, '+' || CAST(symbol_offset AS VARCHAR), '')";
        }
        if shown.is_mangled {
            name = name.replace("signature", "mangled");
        }
        let (pushed, tests): (Vec<_>, Vec<_>) = shown.functions.iter().partition(|test| *test == NOT_INLINED);
        let is_shown =
            format!("({}) IS TRUE AS is_shown", tests.iter().map(|it| it.as_str()).chain(["true"]).join(" AND "));
        // A location has no depth, so it is taken for a caller's.
        let places = frame_parts.iter().filter(|_| query.children.is_some()).map(|part| part.item());
        let locations =
            select([format!("location_id, {name} AS label, inlined, {is_shown}")].into_iter().chain(places));
        let from = format!(
            "(SELECT *, 1 AS call_depth FROM {}{})",
            query.table("locations"),
            where_all(pushed.iter().copied())
        );
        let locations = inquiry.rows(&format!("{locations}\nFROM {from}")).await?;

        let (mut names, mut whos, mut places, mut kinds) = Default::default();
        let labels = texts(&locations, 1)?.into_iter().map(|label| number(&mut names, label.unwrap_or_default()));
        let located = identities(&locations, 4..locations.num_columns())?.into_iter().map(|it| number(&mut places, it));
        let [inlined, is_shown] = [2, 3].map(|column| locations.column(column).as_boolean());
        let described = labels.zip(located).enumerate().map(|(row, kind)| Location {
            kind: is_shown.value(row).then(|| number(&mut kinds, kind)),
            is_inlined: inlined.value(row),
        });
        let reading = Reading {
            locations: integers(&locations, 0).iter().copied().zip(described).collect(),
            max_stack: shown.max_stack,
            starts_at_caller: options.starts_at_caller.unwrap_or(query.children.is_some()),
        };
        let (labels, located): (Vec<u32>, Vec<u32>) = in_order(kinds).unzip();
        let row_whos = rows.identities(true, &sample_parts)?.into_iter().map(|who| number(&mut whos, who));
        let row_places = rows.identities(false, &frame_parts)?.into_iter().map(|place| number(&mut places, place));
        let row_numbers: FxHashMap<(u32, u32), usize> = row_whos.zip(row_places).zip(0..).collect();

        let owners = select(
            [format!("stack_id, count(*), sum(period), {}", query.event)]
                .into_iter()
                .chain(parts.iter().map(|part| part.item())),
        );
        let owners = format!("{owners}\n{}\nGROUP BY ALL", query.source.shown());
        let (first_place, place_count) = (4 + sample_parts.len(), places.len());
        let add_owners = move |owners: &mut Vec<(i64, Owner)>, batch: RecordBatch| {
            let keys = identities(&batch, 3..first_place)?
                .into_iter()
                .zip(identities(&batch, first_place..batch.num_columns())?);
            let [stack_ids, counts, periods] = [0, 1, 2].map(|column| integers(&batch, column));
            owners.extend(keys.enumerate().filter_map(|(at, (who, place))| {
                let (who, place) = (*whos.get(&who)?, places.get(&place).copied());
                Some((stack_ids[at], Owner { frames: 0..0, who, place, count: counts[at], period: periods[at] }))
            }));
            Ok(())
        };
        // One after the other, since each holds something for every stack while it runs.
        let (_, owners) = inquiry.fold(&owners, Vec::new(), add_owners).await?;
        let Stacks { mut frames, by_id, .. } =
            reading.fetch(inquiry, &query.table("_stack_locations"), pushed.is_empty()).await?;
        let with_frames = |(id, owner)| Some(Owner { frames: by_id.get(&id)?.clone(), ..owner });
        let owners = Owner::merged(owners.into_par_iter().filter_map(with_frames).collect());
        let place_of = |frame: u32| located[frames[frame as usize] as usize];
        let place_of = query.children.as_ref().map(|_| &place_of as _);
        let starts =
            Finder { place_of, places: place_count, row_numbers: &row_numbers, rows: rows.len() }.starts(&owners);
        frames.iter_mut().for_each(|frame| *frame = labels[*frame as usize]);

        Ok(Graphs {
            options,
            names: in_order(names).map(|name: String| printable(&name).into_owned()).collect(),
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
