//! A profile in the Firefox Profiler's processed format.

mod thread;

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::json;
use thread::{Frame, Thread};

use crate::inquiry::Inquiry;
use crate::sql::literal;
use crate::stacks::Reading;
use crate::subject::Subject;
use crate::values::{Values, in_order, number, rows_of};

/// The last version in which each thread has tables of its own. The reader upgrades it.
const FORMAT_VERSION: u32 = 48;
const GECKO_VERSION: u32 = 27;
/// A browser holds no longer text than about what so many samples take.
const MOST_SAMPLES: usize = 3_000_000;

/// Writes the samples of one event, and the waits of their threads as markers.
pub async fn write_firefox_profile(
    inquiry: &Inquiry,
    subject: &Subject,
    event: &str,
    out: &mut impl Write,
) -> Result<()> {
    let of_event = || [format!("event = {}", literal(event))];
    let samples = format!(
        "SELECT utid, time, stack_id, period, pid, tid {} ORDER BY utid, pid, tid, time, seq",
        subject.samples(of_event())
    );
    let locations = format!(
        "SELECT location_id, name, dso, dso_path, mode, inlined, full_srcline, function_line FROM {}",
        subject.table("locations")
    );
    let names = format!("SELECT utid, comm, start_time, end_time, upid FROM {}", subject.table("threads"));
    let about = format!("SELECT unit, sample_freq FROM {} WHERE {}", subject.table("events"), of_event()[0]);
    let (samples, locations, names, about) = futures::try_join!(
        inquiry.rows(&samples),
        inquiry.rows(&locations),
        inquiry.rows(&names),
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

    let names: FxHashMap<_, _> = rows_of(&names).map(|row| (row.integer(0), row)).collect();
    let mut lives = FxHashMap::default();
    let by_thread = rows_of(&samples).chunk_by(|row| [0, 4, 5].map(|column| row.integer(column)));
    for (position, ([utid, pid, tid], samples)) in by_thread.into_iter().enumerate() {
        let mut thread = Thread::new(&frames);
        for (count, sample) in (0..).zip(samples) {
            let cpu_time = sample.integer(3).filter(|_| is_clock).map_or(interval * 1e3, |period| period as f64 / 1e3);
            thread.add_sample(
                sample.integer(1).map_or(f64::from(count) * interval, milliseconds),
                stacks.of(sample.integer(2)),
                cpu_time,
            );
        }
        for wait in waits.get(&utid).into_iter().flatten() {
            let (start, stack) = (wait.integer(1).unwrap_or(0), stacks.of(wait.integer(4).filter(|_| wait.is(5))));
            thread.add_wait(
                milliseconds(start)..milliseconds(start + wait.integer(2).unwrap_or(0)),
                wait.text(3).unwrap_or_default(),
                stack,
            );
        }
        let life = names.get(&utid);
        let name_of = |life: Option<&Values<'_>>| life.and_then(|life| life.text(1)).unwrap_or("unknown").to_owned();
        // The reader wants no two threads to share a tid.
        let earlier = lives.entry(tid).and_modify(|count| *count += 1).or_insert(0);
        let unique_tid =
            if *earlier == 0 { json!(tid.unwrap_or(-1)) } else { json!(format!("{}.{earlier}", tid.unwrap_or(-1))) };
        let who = json!({
            "name": name_of(life), "processName": name_of(names.get(&life.and_then(|life| life.integer(4)))),
            "pid": pid.unwrap_or(-1).to_string(), "tid": unique_tid, "isMainThread": pid == tid,
            "registerTime": life.and_then(|life| life.integer(2)).map_or(0.0, milliseconds),
            "unregisterTime": life.and_then(|life| life.integer(3)).map(milliseconds),
        });
        out.write_all(if position == 0 { b"" } else { b"," })?;
        serde_json::to_writer(&mut *out, &thread.finish(who)).map_err(std::io::Error::from)?;
    }
    Ok(out.write_all(b"]}\n")?)
}
