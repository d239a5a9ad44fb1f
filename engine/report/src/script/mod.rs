//! Each sample in the text of `perf script`, in order of time.

mod fields;
mod text;

use std::io::Write;

use anyhow::Result;
use fields::{Field, FieldChoice};
use futures::{StreamExt, TryStreamExt, stream};
use perfql_profile::call_tree::StacksById;
use rayon::prelude::*;
use text::{EventLook, Writer};

use crate::facts::EventFacts;
use crate::inquiry::Inquiry;
use crate::sql::{call, query};
use crate::stacks::read_stacks;
use crate::subject::Subject;
use crate::values::rows_of;

/// Roughly how many samples are sorted at a time. This bounds memory use.
const SAMPLES_OF_A_SLICE: i64 = 1 << 17;
const ROWS_OF_A_TASK: usize = 256;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ScriptOptions {
    /// Fields to print: comm, pid, tid, cpu, time, period, event, trace, ip, sym, symoff, dso, dsoff, srcline; +FIELD and -FIELD change the default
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
        let stack = if self.options.no_inline { ", stack AS call_stack" } else { "" };
        let left_out = if self.options.no_inline { "stack_id, stack" } else { "stack_id" };
        self.subject.samples.around(&format!("SELECT * EXCLUDE ({left_out}){stack} FROM {}", self.samples(true)))
    }

    fn samples(&self, with_code: bool) -> String {
        let has_traces = self.subject.facts.events.iter().any(|event| !event.fields.is_empty());
        let (with_lines, with_chains) = (self.choice().may_have(Field::Srcline), self.shows_chains());
        call(
            "_script_samples",
            &[
                ("code", &with_code),
                ("lines", &with_lines),
                ("traces", &has_traces),
                ("chains", &with_chains),
                ("inlined", &!self.options.no_inline),
            ],
        )
    }

    /// SQL conditions that split the samples into consecutive time slices. A scan skips blocks outside its slice.
    async fn slices(&self) -> Result<Vec<String>> {
        const BUCKET_BITS: u32 = 20;
        let sql = self.subject.samples.around(&query("_sample_counts", &[("bits", &BUCKET_BITS)]));
        let (buckets, mut slices) = (self.inquiry.rows(&sql).await?, Vec::new());
        let (mut start, mut samples) = (0, 0);
        for (bucket, count) in rows_of(&buckets).filter_map(|row| row.integer("bucket").zip(row.integer("samples"))) {
            if samples >= SAMPLES_OF_A_SLICE {
                slices.push(format!("time >= {start} AND time < {}", bucket << BUCKET_BITS));
                (start, samples) = (bucket << BUCKET_BITS, 0);
            }
            samples += count;
        }
        slices.push(format!("time >= {start}"));
        if rows_of(&buckets).any(|row| row.integer("bucket").is_none()) {
            slices.push("time IS NULL".into());
        }
        Ok(slices)
    }

    /// Returns the formatted line of each distinct frame, and the stacks as a tree of indexes into those lines.
    async fn chains(&self) -> Result<(Vec<String>, StacksById)> {
        if !self.shows_chains() {
            return Ok(Default::default());
        }
        let (fields, with_inlined) = (self.choice().for_event(false, true), !self.options.no_inline);
        let sql =
            self.subject.query("_script_frames", &[("inlined", &with_inlined), ("lines", &fields.has(Field::Srcline))]);
        let locations = self.inquiry.rows(&sql).await?;
        let stacks = read_stacks(self.inquiry, Some(self.subject.profile()), with_inlined, &locations, 0..).await?;
        Ok((text::frames(&locations, fields), stacks))
    }

    pub async fn write(&self, out: &mut impl Write) -> Result<()> {
        let (slices, (frames, stacks)) = futures::try_join!(self.slices(), self.chains())?;
        let look = |event: &EventFacts| {
            let has_chain = event.has_stacks && !self.options.hide_call_graph;
            let fields = self.choice().for_event(!event.fields.is_empty(), has_chain);
            EventLook { name: event.name.clone(), fields, has_chain: has_chain && fields.has(Field::Ip) }
        };
        let writer = Writer::new(self.subject.facts.events.iter().map(look).collect(), frames, stacks, self.options);
        let samples = format!("SELECT * EXCLUDE (stack) FROM {}", self.samples(writer.needs_code()));
        let queries = slices.into_iter().map(|slice| self.subject.samples.narrowed([slice]).around(&samples));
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
