//! The timeline for a terminal. Letters carry what colors do, so it reads without them.

use std::fmt::{Error, Write};

use clap::builder::styling::{AnsiColor, Style};

use super::{NAMED_FUNCTIONS, Slice, Timeline, spell_time};
use crate::table::cut;

/// The columns to the left of the slices.
pub const MARGIN: usize = 8;
const HEIGHT: usize = 8;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MARKS: [(char, AnsiColor); NAMED_FUNCTIONS + 1] = [
    ('A', AnsiColor::Red),
    ('B', AnsiColor::Yellow),
    ('C', AnsiColor::Magenta),
    ('D', AnsiColor::Green),
    ('E', AnsiColor::Cyan),
    ('F', AnsiColor::Blue),
    ('·', AnsiColor::BrightBlack),
];

pub fn draw(timeline: &Timeline, colors: bool) -> Result<String, Error> {
    let paint = |mark: Option<usize>, c: char| {
        let style = mark.filter(|_| colors).map_or(Style::new(), |mark| MARKS[mark].1.on_default());
        format!("{style}{c}{style:#}")
    };
    let row = |cell: &dyn Fn(&Slice) -> char| -> String {
        timeline.slices.iter().map(|slice| paint(timeline.serial_function(slice), cell(slice))).collect()
    };
    let (width, top) = (timeline.slices.len(), timeline.top());
    let mut text = format!("{}: {}\n\n", timeline.title, timeline.summary());
    for line in (0..HEIGHT).rev() {
        let level = top * (line + 1) as f64 / HEIGHT as f64;
        let label = if level.fract() == 0.0 { format!("{level} ┤") } else { "│".into() };
        let bars = row(&|slice| {
            let eighths =
                (slice.running / top * (8 * HEIGHT) as f64).round().max(slice.running.min(1.0).ceil()) as usize;
            EIGHTHS[eighths.saturating_sub(8 * line).min(8)]
        });
        writeln!(text, "{label:>MARGIN$}{}", bars.trim_end())?;
    }
    let marks = row(&|slice| timeline.serial_function(slice).map_or(' ', |mark| MARKS[mark].0));
    writeln!(text, "{:>MARGIN$}{}", "serial │", marks.trim_end())?;
    if timeline.slices.iter().any(Timeline::is_starved) {
        let marks: String =
            timeline.slices.iter().map(|slice| if Timeline::is_starved(slice) { '!' } else { ' ' }).collect();
        writeln!(text, "{:>MARGIN$}{}", "no CPU │", marks.trim_end())?;
    }
    for lane in &timeline.lanes {
        let cell = |(at, slice): (usize, &Slice)| match (lane.on_cpu[at], lane.preempted[at]) {
            (ran, _) if 2.0 * ran >= slice.duration => '█',
            (ran, waited) if waited > ran => '░',
            (ran, _) if ran > 0.0 => '▄',
            _ => ' ',
        };
        let bar: String = timeline.slices.iter().enumerate().map(cell).collect();
        writeln!(text, "{:>MARGIN$}{}\n{:>MARGIN$}{}", "│", lane.label(width), "│", bar.trim_end())?;
    }
    if let Some(note) = timeline.lanes_note() {
        writeln!(text, "{:>MARGIN$}{note}", "│")?;
    }

    let (mut axis, mut labels) = (vec!['─'; width], String::new());
    for time in timeline.ticks(width / 10) {
        let (column, label) = ((time / timeline.slices[0].duration) as usize, spell_time(time));
        axis[column.min(width - 1)] = '┬';
        if column + label.chars().count() <= width {
            labels = format!("{labels:column$}{label}");
        }
    }
    writeln!(text, "{:>MARGIN$}{}\n{:MARGIN$}{labels}", "└", String::from_iter(axis), "")?;

    if !timeline.lanes.is_empty() {
        writeln!(
            text,
            "\nA lane has █ where it ran for most of a slice, ▄ for less, and ░ where it waited for a CPU."
        )?;
    }
    if !timeline.functions.is_empty() {
        writeln!(text, "\nWhile one thread ran alone:")?;
    }
    let names: Vec<String> =
        timeline.functions.iter().map(|(name, _)| cut(name, width.saturating_sub(26).max(20))).collect();
    let widest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    for (mark, (name, (_, time))) in names.iter().zip(&timeline.functions).enumerate() {
        writeln!(text, "  {}  {name:widest$}  {}", paint(Some(mark), MARKS[mark].0), timeline.cost(*time))?;
    }
    Ok(text)
}
