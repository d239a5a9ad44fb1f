//! Each sample in the text of `perf script`, in order of time.

mod fields;
mod text;

use std::io::Write;

use anyhow::Result;
use fields::{Field, FieldChoice};
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;
use text::{CODE_COLUMNS, EventLook, Writer};

use crate::inquiry::Inquiry;
use crate::stacks::{Reading, Stacks};
use crate::subject::Subject;
use crate::values::rows_of;

/// So many samples are sorted at a time, which bounds the memory that they take.
const SAMPLES_OF_A_SLICE: i64 = 1 << 17;
const ROWS_OF_A_TASK: usize = 256;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ScriptOptions {
    /// Of comm, pid, tid, cpu, time, period, event, trace, ip, sym, symoff, dso, dsoff and srcline; +FIELD and -FIELD change the default
    #[arg(short = 'F', long, value_name = "FIELD,...", allow_hyphen_values = true)]
    pub fields: Option<FieldChoice>,

    /// Leave call chains out
    #[arg(short = 'G', long)]
    pub hide_call_graph: bool,

    /// Show times in nanoseconds
    #[arg(long)]
    pub ns: bool,

    /// Show inlined functions in call chains [default]
    #[arg(long, overrides_with = "no_inline")]
    pub inline: bool,

    /// Leave inlined functions out, and read no debug information for them
    #[arg(long)]
    pub no_inline: bool,

    /// Show at most this many frames of each call chain
    #[arg(long, value_name = "N")]
    pub max_stack: Option<u16>,
}

pub struct Script<'a> {
    pub inquiry: &'a Inquiry,
    pub subject: &'a Subject,
    pub options: &'a ScriptOptions,
}

impl Script<'_> {
    fn choice(&self) -> FieldChoice {
        self.options.fields.unwrap_or_default()
    }

    fn shows_chains(&self) -> bool {
        self.subject.facts.has_stacks && !self.options.hide_call_graph && self.choice().may_have(Field::Ip)
    }

    /// The query for the samples, with the names on each one's stack.
    pub fn sql(&self) -> String {
        self.select(if self.options.no_inline { "call_stack" } else { "stack" }, true, None)
    }

    fn select(&self, stack: &str, with_code: bool, test: Option<String>) -> String {
        let only = |is_wanted: bool, sql: &str| if is_wanted { sql.to_owned() } else { format!("NULL AS {sql}") };
        let has_traces = self.subject.facts.events.iter().any(|event| !event.fields.is_empty());
        let (stack, trace) = (only(self.shows_chains(), stack), only(has_traces, "trace"));
        let code = CODE_COLUMNS
            .map(|name| only(with_code && (name != "srcline" || self.choice().may_have(Field::Srcline)), name));
        let samples = self.subject.samples(test);
        format!(
            "SELECT {}, {stack}, command, pid, tid, cpu, time, period, event, {trace}\n{samples}\nORDER BY time, seq",
            code.join(", ")
        )
    }

    /// Tests that cut the samples into slices of time, in order. A scan skips the blocks outside its slice.
    async fn slices(&self) -> Result<Vec<String>> {
        const BUCKET_BITS: u32 = 20;
        let sql = format!(
            "SELECT time >> {BUCKET_BITS}, count(*) {} GROUP BY 1 ORDER BY 1 NULLS LAST",
            self.subject.samples([])
        );
        let (buckets, mut slices) = (self.inquiry.rows(&sql).await?, Vec::new());
        let (mut start, mut samples) = (0, 0);
        for (bucket, count) in rows_of(&buckets).filter_map(|row| row.integer(0).zip(row.integer(1))) {
            if samples >= SAMPLES_OF_A_SLICE {
                slices.push(format!("time >= {start} AND time < {}", bucket << BUCKET_BITS));
                (start, samples) = (bucket << BUCKET_BITS, 0);
            }
            samples += count;
        }
        slices.push(format!("time >= {start}"));
        slices.extend(rows_of(&buckets).any(|row| row.integer(0).is_none()).then(|| "time IS NULL".into()));
        Ok(slices)
    }

    /// The line of each distinct frame, and the stacks as numbers of those.
    async fn chains(&self) -> Result<(Vec<String>, Stacks)> {
        if !self.shows_chains() {
            return Ok(Default::default());
        }
        let (fields, with_inlined) = (self.choice().for_event(false, true), !self.options.no_inline);
        let line = if fields.has(Field::Srcline) { "srcline" } else { "NULL" };
        let (columns, table) = (CODE_COLUMNS[..CODE_COLUMNS.len() - 1].join(", "), self.subject.table("locations"));
        let test = if with_inlined { "" } else { " WHERE NOT inlined" };
        let locations =
            self.inquiry.rows(&format!("SELECT {columns}, {line}, inlined, location_id FROM {table}{test}")).await?;
        let ids = locations.project(&[locations.num_columns() - 1])?;
        let stacks = Reading::of_kinds(&ids, 0..)
            .fetch(self.inquiry, &self.subject.table("_stack_locations"), with_inlined)
            .await?;
        Ok((rows_of(&locations).map(|row| text::frame(row, fields)).collect(), stacks))
    }

    pub async fn write(&self, out: &mut impl Write) -> Result<()> {
        let events = format!(
            "SELECT event, field_names IS NOT NULL, has_stacks FROM {} WHERE role <> 'bookkeeping'",
            self.subject.table("events")
        );
        let (events, slices, (frames, stacks)) =
            futures::try_join!(self.inquiry.rows(&events), self.slices(), self.chains())?;
        let look = |row: crate::values::Values<'_>| {
            let has_chain = row.is(2) && !self.options.hide_call_graph;
            let fields = self.choice().for_event(row.is(1), has_chain);
            EventLook {
                name: row.text(0).unwrap_or_default().into(),
                fields,
                has_chain: has_chain && fields.has(Field::Ip),
            }
        };
        let writer = Writer::new(rows_of(&events).map(look).collect(), frames, stacks, self.options);
        let with_code = writer.needs_code();
        let queries = slices.into_iter().map(|slice| self.select("stack_id", with_code, Some(slice)));
        // The next slice is read and sorted while this one is written.
        let mut batches =
            stream::iter(queries).map(async |sql| self.inquiry.rows(&sql).await).buffered(2).boxed_local();
        while let Some(batch) = batches.try_next().await? {
            let starts = Vec::from_iter((0..batch.num_rows()).step_by(ROWS_OF_A_TASK));
            let text_of = |&start: &usize| writer.text(&batch, start..batch.num_rows().min(start + ROWS_OF_A_TASK));
            for wave in starts.chunks(8 * rayon::current_num_threads()) {
                wave.par_iter()
                    .map(text_of)
                    .collect::<Vec<_>>()
                    .iter()
                    .try_for_each(|text| out.write_all(text.as_bytes()))?;
            }
        }
        Ok(())
    }
}
