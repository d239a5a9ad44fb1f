//! A profile in the Firefox Profiler's processed format.

mod thread;

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::json;
use thread::{Frame, Thread, Weighing};

use crate::inquiry::Inquiry;
use crate::sql::literal;
use crate::stacks::Reading;
use crate::subject::Subject;
use crate::values::{Values, in_order, number, rows_of};

/// The last version in which each thread has tables of its own. The reader upgrades it.
const FORMAT_VERSION: u32 = 48;
const GECKO_VERSION: u32 = 27;
/// More samples exceed a browser's longest string.
const MOST_SAMPLES: usize = 3_000_000;

/// Writes the samples of one `event` or else of one `event_name`, and the waits of their threads as markers.
///
/// A thread has a track for each name that it ran under, as it has a row in a report.
pub async fn write_firefox_profile(
    inquiry: &Inquiry,
    subject: &Subject,
    event: &str,
    out: &mut impl Write,
) -> Result<()> {
    let is_exact = subject.facts.events.iter().any(|known| known.name == event);
    let of_event = || [format!("{} = {}", if is_exact { "event" } else { "event_name" }, literal(event))];
    let samples = format!(
        "SELECT utid, time, stack_id, period, pid, tid, command, process {} ORDER BY utid, pid, tid, time, seq",
        subject.samples(of_event())
    );
    let locations = format!(
        "SELECT location_id, name, dso, dso_path, mode, inlined, full_srcline, function_line FROM {}",
        subject.table("locations")
    );
    let lives = format!("SELECT utid, start_time, end_time FROM {}", subject.table("threads"));
    let about = format!("SELECT unit, sample_freq, role FROM {} WHERE {}", subject.table("events"), of_event()[0]);
    let (samples, locations, lives, about) = futures::try_join!(
        inquiry.rows(&samples),
        inquiry.rows(&locations),
        inquiry.rows(&lives),
        inquiry.rows(&about)
    )?;
    let stacks = Reading::of_kinds(&locations, 0..).fetch(inquiry, &subject.table("_stack_locations"), true).await?;
    let waits = match subject.facts.has_switches {
        true => {
            let sql = format!(
                "SELECT utid, time, duration, cause, stack_id, is_exact FROM {} WHERE time IS NOT NULL",
                subject.table("waits")
            );
            Some(inquiry.rows(&sql).await?)
        }
        false => None,
    };
    if samples.num_rows() > MOST_SAMPLES {
        inquiry.warn(format!(
            "{} samples may be more than a browser can open; choose a part with --time or --pid",
            samples.num_rows()
        ));
    }

    let mut libraries = FxHashMap::default();
    let frames = rows_of(&locations).map(|row| {
        let (file, line) = row.text(6).and_then(|place| place.rsplit_once(':')).unzip();
        Frame {
            name: row.text(1).unwrap_or_default(),
            library: row.text(2).zip(row.text(3)).map(|library| (number(&mut libraries, library), library.0)),
            is_kernel: row.text(4) == Some("kernel"),
            is_inlined: row.is(5),
            file,
            line: line.and_then(|line| line.parse().ok()),
            function_line: row.integer(7),
        }
    });
    let frames = frames.collect_vec();
    let times = rows_of(&samples).filter_map(|row| row.integer(1));
    let (first, last) = times.minmax().into_option().unwrap_or_default();
    // Waits outside the samples belong to the picture, unless a filter has chosen a part of the run.
    let is_shown = |wait: &Values| {
        let (start, duration) = (wait.integer(1).unwrap_or(0), wait.integer(2).unwrap_or(0));
        duration > 0 && (!subject.is_filtered || start <= last && start + duration >= first)
    };
    let waits = waits.iter().flat_map(rows_of).filter(is_shown).into_group_map_by(|wait| wait.integer(0));
    let origin = waits.values().flatten().filter_map(|wait| wait.integer(1)).fold(first, i64::min);
    let milliseconds = |time: i64| (time - origin).max(0) as f64 / 1e6;

    let about = Values::at(&about, 0);
    let is_clock = about.text(0) == Some("ns");
    let mean_period =
        rows_of(&samples).filter_map(|row| row.integer(3)).map(|it| it as f64).sum::<f64>() / samples.num_rows() as f64;
    let weighing = match () {
        _ if rows_of(&samples).map(|row| row.integer(3)).all_equal() => Weighing::Equal,
        _ if is_clock => Weighing::Nanoseconds,
        _ => Weighing::Counts,
    };
    // Other events say nothing of how busy a CPU was.
    let is_on_cpu = about.text(2) == Some("time") || is_clock && about.text(2) != Some("off_cpu");
    let interval =
        if is_clock { mean_period / 1e6 } else { about.integer(1).map_or(1.0, |frequency| 1e3 / frequency as f64) };
    let categories = [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Waiting", "blue")];
    let meta = json!({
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
    write!(out, r#"{{"meta":{meta},"libs":{},"threads":["#, json!(in_order(libraries).map(library).collect_vec()))?;

    let lives: FxHashMap<_, _> = rows_of(&lives).map(|row| (row.integer(0), row)).collect();
    let (mut uses_of_tids, mut separator) = (FxHashMap::default(), "");
    let by_thread = rows_of(&samples).chunk_by(|row| [0, 4, 5].map(|column| row.integer(column)));
    for ([utid, pid, tid], samples) in &by_thread {
        let (samples, life) = (samples.collect_vec(), lives.get(&utid));
        let mut names = FxHashMap::default();
        let by_name = samples.iter().into_group_map_by(|sample| number(&mut names, sample.text(6)));
        // A wait goes to the name of the last sample before it.
        let name_at = |time| samples[samples.partition_point(|it| it.integer(1) <= time).saturating_sub(1)].text(6);
        let waits = waits.get(&utid).into_iter().flatten().into_group_map_by(|wait| name_at(wait.integer(1)));
        for (number, name) in (0..).zip(in_order(names)) {
            let (mut thread, own) = (Thread::new(&frames, weighing, is_on_cpu), &by_name[&number]);
            for (count, sample) in (0..).zip(own) {
                let period = sample.integer(3).unwrap_or(0);
                let cpu_time = if is_clock { period as f64 / 1e3 } else { interval * 1e3 };
                let time = sample.integer(1).map_or(f64::from(count) * interval, milliseconds);
                thread.add_sample(time, stacks.of(sample.integer(2)), period, cpu_time);
            }
            for wait in waits.get(&name).into_iter().flatten() {
                let (start, stack) = (wait.integer(1).unwrap_or(0), stacks.of(wait.integer(4).filter(|_| wait.is(5))));
                let times = milliseconds(start)..milliseconds(start + wait.integer(2).unwrap_or(0));
                thread.add_wait(times, wait.text(3).unwrap_or_default(), stack);
            }
            // The reader wants no two threads to share a tid.
            let earlier = uses_of_tids.entry(tid).and_modify(|count| *count += 1).or_insert(0);
            let unique_tid = if *earlier == 0 {
                json!(tid.unwrap_or(-1))
            } else {
                json!(format!("{}.{earlier}", tid.unwrap_or(-1)))
            };
            let who = json!({
                "name": name, "processName": own.last().and_then(|sample| sample.text(7)).or(name),
                "pid": pid.unwrap_or(-1).to_string(), "tid": unique_tid, "isMainThread": pid == tid,
                "registerTime": life.and_then(|life| life.integer(1)).map_or(0.0, milliseconds),
                "unregisterTime": life.and_then(|life| life.integer(2)).map(milliseconds),
            });
            out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
            serde_json::to_writer(&mut *out, &thread.finish(who)).map_err(std::io::Error::from)?;
        }
    }
    Ok(out.write_all(b"]}\n")?)
}
