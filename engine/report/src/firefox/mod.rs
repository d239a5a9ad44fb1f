//! A profile in the Firefox Profiler's processed format.

mod thread;

use std::io::Write;

use anyhow::{Context, Result};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::json;
use thread::{Frame, Thread, Weighing};

use crate::inquiry::Inquiry;
use crate::sql::{literal, query};
use crate::stacks::read_stacks;
use crate::subject::Subject;
use crate::values::{Integers, Numbering, Row, Texts, number, rows_of};

/// The last format version in which each thread has its own tables. The Firefox Profiler upgrades it on load.
const FORMAT_VERSION: u32 = 48;
const GECKO_VERSION: u32 = 27;
/// More samples exceed a browser's longest string.
const MOST_SAMPLES: usize = 3_000_000;

/// Writes the samples of one event, given by `event` or `event_name`, with their threads' waits as markers.
///
/// A thread gets one track for each comm that it ran under, just as it gets one row for each in a report.
pub async fn write_firefox_profile(
    inquiry: &Inquiry,
    subject: &Subject,
    event: &str,
    out: &mut impl Write,
) -> Result<()> {
    let events = &subject.facts.events;
    let (column, about) = match events.iter().find(|known| known.name == event) {
        Some(about) => ("event", about),
        None => {
            ("event_name", events.iter().find(|known| known.event_name == event).context("there is no such event")?)
        }
    };
    let of_event = subject.samples.narrowed([format!("{column} = {}", literal(event))]);
    let queries = [
        of_event.around(&query("_firefox_samples", &[])),
        subject.query("_firefox_frames", &[]),
        subject.query("_firefox_lives", &[]),
    ];
    let (samples, locations, lives) =
        futures::try_join!(inquiry.rows(&queries[0]), inquiry.rows(&queries[1]), inquiry.rows(&queries[2]))?;
    let stacks = read_stacks(inquiry, Some(subject.profile()), true, &locations, 0..).await?;
    let waits = match subject.facts.has_switches {
        true => Some(inquiry.rows(&subject.query("_firefox_waits", &[])).await?),
        false => None,
    };
    if samples.num_rows() > MOST_SAMPLES {
        inquiry.warn(format!(
            "{} samples may be more than a browser can open; choose a part with --time or --pid",
            samples.num_rows()
        ));
    }

    let mut libraries = Numbering::default();
    let frames = rows_of(&locations).map(|row| {
        let (file, line) = row.text("full_srcline").and_then(|place| place.rsplit_once(':')).unzip();
        Frame {
            name: row.text("name").unwrap_or_default(),
            library: row
                .text("dso")
                .zip(row.text("dso_path"))
                .map(|library| (number(&mut libraries, library), library.0)),
            is_kernel: row.text("mode") == Some("kernel"),
            is_inlined: row.is("inlined"),
            file,
            line: line.and_then(|line| line.parse().ok()),
            function_line: row.integer("function_line"),
        }
    });
    let frames = frames.collect_vec();
    let [utids, pids, tids, times, stack_ids, periods] =
        ["utid", "pid", "tid", "time", "stack_id", "period"].map(|it| Integers::of(&samples, it));
    let ([commands, processes], all) =
        (["command", "process"].map(|it| Texts::of(&samples, it)), 0..samples.num_rows());
    let (first, last) = all.clone().filter_map(|row| times.get(row)).minmax().into_option().unwrap_or_default();
    let span = |wait: &Row| {
        let start = wait.integer("time").unwrap_or(0);
        start..start + wait.integer("duration").unwrap_or(0)
    };
    // Keep waits before the first sample and after the last, unless a filter selects part of the run.
    let is_shown = |wait: &Row| !subject.is_filtered || span(wait).start <= last && span(wait).end >= first;
    let waits = waits.iter().flat_map(rows_of).filter(is_shown).into_group_map_by(|wait| wait.integer("utid"));
    let origin = waits.values().flatten().map(|wait| span(wait).start).fold(first, i64::min);
    let milliseconds = |time: i64| (time - origin).max(0) as f64 / 1e6;

    let is_clock = about.is_clock;
    let mean_period =
        all.clone().filter_map(|row| periods.get(row)).map(|it| it as f64).sum::<f64>() / all.len() as f64;
    let weighing = match (all.clone().map(|row| periods.get(row)).all_equal(), is_clock) {
        (true, _) => Weighing::Equal,
        (false, true) => Weighing::Nanoseconds,
        (false, false) => Weighing::Counts,
    };
    // Only events that measure on-CPU time can fill the CPU usage graph.
    let is_on_cpu = about.role == "time" || is_clock && about.role != "off_cpu";
    let interval =
        if is_clock { mean_period / 1e6 } else { about.frequency.map_or(1.0, |frequency| 1e3 / frequency as f64) };
    let categories = [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Waiting", "blue")];
    let counts = Integers::of(&samples, "sample_count");
    let period = [mean_period, 1e6, 1.0][weighing as usize];
    let own_event = json!({
        "name": about.event_name, "unit": about.unit, "role": about.role, "period": period,
        "isCounted": all.clone().all(|row| counts.get(row) == Some(1)),
    });
    let meta = json!({
        "perfqlEvent": own_event,
        "product": format!("{}: {event}", subject.profile()), "importedFrom": "perfql", "interval": interval, "startTime": 0,
        "processType": 0, "stackwalk": 1, "symbolicated": true, "version": GECKO_VERSION, "preprocessedProfileVersion": FORMAT_VERSION,
        "usesOnlyOneStackType": true, "doesNotUseFrameImplementation": true, "sourceCodeIsNotOnSearchfox": true,
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
        "categories": categories.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]})),
        "markerSchema": [{
            "name": "Wait", "display": ["marker-chart", "marker-table", "timeline-overview"],
            "chartLabel": "{marker.data.endedBy}", "tableLabel": "Wait, ended by {marker.data.endedBy}",
            "data": [{"key": "endedBy", "label": "Ended by", "format": "string", "searchable": true}],
        }],
    });
    let library = |(name, path)| json!({"arch": "", "name": name, "path": path, "debugName": name, "debugPath": path, "breakpadId": "", "codeId": null});
    write!(out, r#"{{"meta":{meta},"libs":{},"threads":["#, json!(libraries.into_iter().map(library).collect_vec()))?;

    let lives: FxHashMap<_, _> = rows_of(&lives).map(|row| (row.integer("utid"), row)).collect();
    let (mut uses_of_tids, mut separator) = (FxHashMap::default(), "");
    let by_thread = all.chunk_by(|&row| [&utids, &pids, &tids].map(|column| column.get(row)));
    for ([utid, pid, tid], samples) in &by_thread {
        let (samples, life) = (samples.collect_vec(), lives.get(&utid));
        let mut names = Numbering::default();
        let by_name = samples.iter().copied().into_group_map_by(|&row| number(&mut names, commands.get(row)));
        // Assign each wait to the comm of the last sample before it.
        let name_at =
            |time| commands.get(samples[samples.partition_point(|&row| times.get(row) <= time).saturating_sub(1)]);
        let waits = waits.get(&utid).into_iter().flatten().into_group_map_by(|wait| name_at(wait.integer("time")));
        for (number, name) in (0..).zip(names) {
            let (mut thread, own) = (Thread::new(&stacks.tree, &frames, weighing, is_on_cpu), &by_name[&number]);
            for (count, &row) in (0..).zip(own) {
                let period = periods.get(row).unwrap_or(0);
                let cpu_time = if is_clock { period as f64 / 1e3 } else { interval * 1e3 };
                let time = times.get(row).map_or(f64::from(count) * interval, milliseconds);
                thread.add_sample(time, stacks.node(stack_ids.get(row)), period, cpu_time);
            }
            for wait in waits.get(&name).into_iter().flatten() {
                let times = milliseconds(span(wait).start)..milliseconds(span(wait).end);
                thread.add_wait(times, wait.text("cause").unwrap_or_default(), stacks.node(wait.integer("stack_id")));
            }
            // The Firefox Profiler needs unique tids, so a repeated tid gets a suffix.
            let earlier = uses_of_tids.entry(tid).and_modify(|count| *count += 1).or_insert(0);
            let unique_tid = if *earlier == 0 {
                json!(tid.unwrap_or(-1))
            } else {
                json!(format!("{}.{earlier}", tid.unwrap_or(-1)))
            };
            let thread_json = json!({
                "name": name.unwrap_or_default(), "processName": own.last().and_then(|&row| processes.get(row)).or(name).unwrap_or_default(),
                "pid": pid.unwrap_or(-1).to_string(), "tid": unique_tid, "isMainThread": pid == tid,
                "registerTime": life.and_then(|life| life.integer("start_time")).map_or(0.0, milliseconds),
                "unregisterTime": life.and_then(|life| life.integer("end_time")).map(milliseconds),
            });
            out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
            serde_json::to_writer(&mut *out, &thread.finish(thread_json)).map_err(std::io::Error::from)?;
        }
    }
    Ok(out.write_all(b"]}\n")?)
}
