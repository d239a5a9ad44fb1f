//! The queries behind a timeline: how many threads ran when, what ran alone, and each process's or thread's lane.

use anyhow::{Result, bail};
use itertools::Itertools;
use perfql_engine::usage::UsageError;
use perfql_render::printable;
use perfql_render::timeline::{Lane, MAX_LANES, NAMED_FUNCTIONS, Slice, Timeline};
use perfql_udfs::times::{TimeRanges, seconds};

use crate::facts::Facts;
use crate::inquiry::Inquiry;
use crate::sql::query;
use crate::values::{Row, rows_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Lanes {
    Process,
    Thread,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct TimelineOptions {
    /// Add a lane for each of the processes or threads that ran most
    #[arg(long, value_name = "KIND")]
    pub lanes: Option<Lanes>,

    /// Show only this time: seconds (12.5,13) or a percentage (10%/2, 0%-10%)
    #[arg(long, value_name = "RANGE")]
    pub time: Option<TimeRanges>,
}

/// The queries for a timeline. The session must have exactly one profile open.
pub struct TimelineQuery<'a> {
    inquiry: &'a Inquiry,
    lanes: Option<Lanes>,
    slices: usize,
    /// The time range in nanoseconds, with both ends inclusive.
    times: (u64, u64),
}

impl<'a> TimelineQuery<'a> {
    pub async fn new(inquiry: &'a Inquiry, slices: usize, options: &TimelineOptions) -> Result<Self> {
        let mut times = (0, i64::MAX as u64);
        if let Some((ranges, profile)) = options.time.as_ref().zip(inquiry.session().profile_names().first()) {
            let (first, last) = Facts::of(inquiry, profile).await?.sample_times(inquiry).await?;
            let [(start, end)] = ranges.resolve((first, last))[..] else {
                return Err(UsageError::of("a timeline shows one range of --time"));
            };
            times = (start.unwrap_or(times.0), end.unwrap_or(times.1));
            if times.0 > last || times.1 < first {
                bail!(
                    "--time misses {profile}, whose samples run from {} to {} seconds",
                    seconds(first, 9),
                    seconds(last, 9)
                );
            }
        }
        Ok(Self { inquiry, lanes: options.lanes, slices, times })
    }

    /// The query for the time slices or, with `--lanes`, for each lane's slices.
    pub fn sql(&self) -> String {
        let Some(lanes) = self.lanes else { return self.slices_sql() };
        let kind = if lanes == Lanes::Process { "process" } else { "thread" };
        format!("SELECT * FROM timeline_lanes('{kind}', {}) ORDER BY profile, lane, slice", self.arguments())
    }

    fn arguments(&self) -> String {
        format!("{}, {}, {}", self.slices, self.times.0, self.times.1)
    }

    fn slices_sql(&self) -> String {
        format!("SELECT * FROM timeline({}) ORDER BY profile, slice", self.arguments())
    }

    /// Runs the queries. The timeline has no slices if the profile has no context switches.
    pub async fn run(&self, title: &str) -> Result<Timeline> {
        let rows = self.inquiry.rows(&self.slices_sql()).await?;
        let slice = |row: Row| {
            let [elapsed, duration, running, runnable, serial] =
                ["elapsed", "duration", "running", "runnable", "serial"].map(|column| row.float(column).unwrap_or(0.0));
            Slice { elapsed, duration, running, runnable, serial, symbol: safe(row.text("symbol")) }
        };
        let slices: Vec<Slice> = rows_of(&rows).map(slice).collect();
        let functions = self.serial_functions(slices.iter().map(|slice| slice.serial).sum()).await?;
        let (lanes, other_lanes) =
            if self.lanes.is_some() { self.busiest_lanes(slices.len()).await? } else { (Vec::new(), 0) };
        Ok(Timeline { title: printable(title).into(), slices, functions, lanes, other_lanes })
    }

    async fn serial_functions(&self, serial: f64) -> Result<Vec<(String, f64)>> {
        let sql = query("_serial_functions", &[("serial", &serial), ("first", &self.times.0), ("last", &self.times.1)]);
        let rows = self.inquiry.rows(&sql).await?;
        Ok(rows_of(&rows)
            .filter_map(|row| safe(row.text("name")).zip(row.float("time")))
            .take(NAMED_FUNCTIONS)
            .collect())
    }

    /// Returns the busiest lanes in order of start time, and the number of lanes left out.
    async fn busiest_lanes(&self, slices: usize) -> Result<(Vec<Lane>, usize)> {
        let rows = self.inquiry.rows(&self.sql()).await?;
        let rows = rows_of(&rows).collect_vec();
        let all = rows.chunk_by(|a, b| a.integer("lane") == b.integer("lane")).collect_vec();
        let ran = |own: &[Row]| own.iter().filter_map(|row| row.float("on_cpu")).sum::<f64>() as u64;
        let busiest = all.iter().sorted_by_cached_key(|own| std::cmp::Reverse(ran(own))).take(MAX_LANES);
        let shown = busiest.sorted_by_key(|own| (own[0].integer("slice"), own[0].number)).collect_vec();
        let names = shown.iter().map(|own| own[0].text("name").unwrap_or_default()).collect_vec();
        let lane = |(own, name): (&&&[Row], &&str)| {
            let id = own[0].integer("id").map_or("?".into(), |id| id.to_string());
            let name = printable(&format!("{id} {}", without_shared_arguments(name, &names))).into();
            let mut lane = Lane { name, on_cpu: vec![0.0; slices], preempted: vec![0.0; slices] };
            for row in **own {
                if let Some(slice) = row.integer("slice").map(|slice| slice as usize).filter(|slice| *slice < slices) {
                    [lane.on_cpu[slice], lane.preempted[slice]] =
                        ["on_cpu", "preempted"].map(|it| row.float(it).unwrap_or(0.0));
                }
            }
            lane
        };
        Ok((shown.iter().zip(&names).map(lane).collect(), all.len().saturating_sub(MAX_LANES)))
    }
}

/// Shortens a long command line, such as a compiler's, by eliding arguments shared with that program's other lanes.
fn without_shared_arguments(command: &str, all: &[&str]) -> String {
    let Some((program, arguments)) = command.split_once(' ').filter(|_| command.len() > 48) else {
        return command.into();
    };
    let others =
        all.iter().filter(|other| **other != command && other.split(' ').next() == Some(program)).collect_vec();
    let is_shared = |word: &&str| !others.is_empty() && others.iter().all(|other| other.split(' ').contains(word));
    let name = program.rsplit('/').next().unwrap_or(program);
    let words = arguments.split(' ').map(|word| if is_shared(&word) { "…" } else { word });
    [name].into_iter().chain(words.dedup_by(|a, b| (*a, *b) == ("…", "…"))).join(" ")
}

fn safe(name: Option<&str>) -> Option<String> {
    name.map(|name| printable(name).into_owned())
}

#[cfg(test)]
mod tests {
    use super::without_shared_arguments;

    #[test]
    fn long_command_lines_keep_what_tells_them_apart() {
        let commands =
            ["a", "b"].map(|file| format!("/usr/lib/gcc/cc1 -quiet -imultiarch x86_64-linux-gnu {file}.c -O2"));
        let all = [&commands[0], &commands[1], "make -j2"];
        assert_eq!(
            all.map(|command| without_shared_arguments(command, &all)),
            ["cc1 … a.c …", "cc1 … b.c …", "make -j2"]
        );
    }
}
