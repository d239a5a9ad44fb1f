//! The timeline as SVG, without scripts.

use std::fmt::{Error, Write};

use quick_xml::escape::escape;

use super::{NAMED_FUNCTIONS, Timeline, spell_time};
use crate::table::cut;

pub const SLICES: usize = 280;
const WIDTH: f64 = 920.0;
const LEFT: f64 = 56.0;
const PLOT_WIDTH: f64 = 840.0;
const PLOT_HEIGHT: f64 = 160.0;
const BASE: f64 = 236.0;
const LEGEND_LINE: f64 = 22.0;
const LANE_HEIGHT: f64 = 30.0;
const CHAR_WIDTH: f64 = 7.3;
const PARALLEL: &str = "#b8c4d0";
const STARVED: &str = "#f3e3a0";
const LANE: &str = "#4a6a8a";
/// Told apart also with the common kinds of color blindness.
const SERIAL: [&str; NAMED_FUNCTIONS + 1] =
    ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666"];

pub fn draw(timeline: &Timeline) -> Result<String, Error> {
    let legend = legend(timeline);
    let lanes_top = BASE + 56.0 + LEGEND_LINE * legend.len() as f64;
    let height = lanes_top + LANE_HEIGHT * (timeline.lanes.len() + usize::from(!timeline.lanes.is_empty())) as f64;
    let x = |time: f64| LEFT + PLOT_WIDTH * time / timeline.duration();
    let top = timeline.top();
    let y = |running: f64| BASE - PLOT_HEIGHT * running / top;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="30" font-size="17" font-weight="bold">{}</text>
<text x="{LEFT}" y="52" fill="#555">{}</text>
"##,
        escape(cut(&timeline.title, 80)),
        timeline.summary(),
    );
    for level in (0..=top as usize).step_by((top as usize).div_ceil(8)) {
        let y = y(level as f64);
        writeln!(svg, r##"<path d="M{LEFT} {y:.1}h{PLOT_WIDTH}" stroke="#ddd"/>"##)?;
        writeln!(svg, r#"<text x="{}" y="{:.1}" text-anchor="end">{level}</text>"#, LEFT - 8.0, y + 4.0)?;
    }

    writeln!(svg, r#"<g shape-rendering="crispEdges">"#)?;
    for slice in &timeline.slices {
        if Timeline::is_starved(slice) {
            let (start, end, y) = (x(slice.elapsed), x(slice.elapsed + slice.duration), y(slice.runnable.min(top)));
            writeln!(svg, r#"<path d="M{start:.2} {BASE}V{y:.1}H{end:.2}V{BASE}" fill="{STARVED}"/>"#)?;
        }
        let mark = timeline.serial_function(slice);
        let alone = slice.symbol.as_ref().filter(|_| mark.is_some()).map(|name| format!(", {}", escape(name)));
        writeln!(
            svg,
            r#"<path d="M{:.2} {BASE}V{:.1}H{:.2}V{BASE}" fill="{}"><title>{}: {:.2} running{}</title></path>"#,
            x(slice.elapsed),
            y(slice.running),
            x(slice.elapsed + slice.duration),
            mark.map_or(PARALLEL, |mark| SERIAL[mark]),
            spell_time(slice.elapsed),
            slice.running,
            alone.unwrap_or_default(),
        )?;
    }
    writeln!(svg, "</g>")?;

    // A name stands above each serial phase that has room for it.
    for phase in timeline.slices.chunk_by(|a, b| timeline.serial_function(a) == timeline.serial_function(b)) {
        let Some((name, _)) = timeline.serial_function(&phase[0]).and_then(|mark| timeline.functions.get(mark)) else {
            continue;
        };
        let (start, end) =
            (x(phase[0].elapsed), x(phase.iter().fold(phase[0].elapsed, |end, slice| end + slice.duration)));
        let room = ((end - start) / (0.8 * CHAR_WIDTH)) as usize;
        let above = y(phase.iter().map(|slice| slice.running).fold(1.0, f64::max)) - 5.0;
        if room >= 6 {
            let (middle, name) = (start.midpoint(end), escape(cut(name, room)));
            writeln!(svg, r#"<text x="{middle:.1}" y="{above:.1}" font-size="10" text-anchor="middle">{name}</text>"#)?;
        }
    }

    for time in timeline.ticks(10) {
        let x = x(time);
        writeln!(svg, r##"<path d="M{x:.1} {BASE}v5" stroke="#555"/>"##)?;
        writeln!(svg, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{}</text>"#, BASE + 20.0, spell_time(time))?;
    }
    for (line, (color, text)) in legend.iter().enumerate() {
        let y = BASE + 42.0 + LEGEND_LINE * line as f64;
        writeln!(svg, r#"<rect x="{LEFT}" y="{y}" width="13" height="13" fill="{color}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="{}">{}</text>"#, LEFT + 21.0, y + 11.0, escape(text))?;
    }
    draw_lanes(timeline, lanes_top, &mut svg)?;
    Ok(svg + "</svg>\n")
}

/// A cell is as dark as the lane's share of the slice on a CPU.
fn draw_lanes(timeline: &Timeline, mut top: f64, svg: &mut String) -> Result<(), Error> {
    let scale = PLOT_WIDTH / timeline.duration();
    for lane in &timeline.lanes {
        let (name, label) = (escape(&lane.name), escape(lane.label((PLOT_WIDTH / (0.85 * CHAR_WIDTH)) as usize)));
        writeln!(svg, r#"<g shape-rendering="crispEdges"><title>{name}</title>"#)?;
        writeln!(svg, r#"<text x="{LEFT}" y="{}" font-size="11">{label}</text>"#, top + 10.0)?;
        for (at, slice) in timeline.slices.iter().enumerate() {
            let (x, y, width) = (LEFT + scale * slice.elapsed, top + 14.0, scale * slice.duration);
            for (time, color) in
                [(lane.preempted[at], STARVED), (lane.on_cpu[at], LANE)].into_iter().filter(|(time, _)| *time > 0.0)
            {
                let opacity = (time / slice.duration).clamp(0.15, 1.0);
                writeln!(svg, r#"<path d="M{x:.2} {y}h{width:.2}v11H{x:.2}" fill="{color}" opacity="{opacity:.2}"/>"#)?;
            }
        }
        writeln!(svg, "</g>")?;
        top += LANE_HEIGHT;
    }
    timeline
        .lanes_note()
        .map_or(Ok(()), |note| writeln!(svg, r#"<text x="{LEFT}" y="{}" font-size="11">{note}</text>"#, top + 10.0))
}

fn legend(timeline: &Timeline) -> Vec<(&'static str, String)> {
    let named =
        timeline.functions.iter().map(|(name, time)| format!("{} alone: {}", cut(name, 70), timeline.cost(*time)));
    let mut lines: Vec<_> = SERIAL.into_iter().zip(named).collect();
    if timeline.slices.iter().any(|slice| timeline.serial_function(slice) == Some(NAMED_FUNCTIONS)) {
        lines.push((SERIAL[NAMED_FUNCTIONS], "other serial code, or no sample".into()));
    }
    if timeline.slices.iter().any(Timeline::is_starved) || !timeline.lanes.is_empty() {
        lines.push((STARVED, "waiting for a CPU".into()));
    }
    lines.push((PARALLEL, "mostly parallel or idle".into()));
    lines
}
