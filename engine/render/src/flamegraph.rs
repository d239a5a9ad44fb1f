//! A flame graph as SVG, drawn by inferno.

use anyhow::{Result, ensure};
use inferno::flamegraph::color::PaletteMap;
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use itertools::Itertools;

use super::differential::Changes;
use super::folded::{Folded, split_mark, split_unit, unlike_weight};
use crate::palette::{CODE, INLINED, KERNEL, Shades, UNCHANGED, WAITING, color, shade_of};
use crate::printable::printable;

/// In percent. Narrower frames are not drawn.
const NARROWEST: f64 = 0.05;

pub(super) fn write(folded: &Folded, title: Option<&str>, out: &mut Vec<u8>) -> Result<()> {
    let drawn = folded.weight_names.len() - 1;
    let (scale, total) = (folded.scale(0..drawn + 1), folded.total(drawn));
    ensure!((total * scale).round() > 0.0, "there is nothing to draw: no stack has any weight");
    ensure!(total < 4e18, "the weights add up to {total:e}, which is too large to draw: divide them");

    let mut names: Vec<String> = folded.frames.iter().map(|name| frame_name(name)).collect();
    let (mut palette, mut legend) = (PaletteMap::default(), Vec::new());
    if drawn == 1 {
        let changes = Changes::of(folded);
        for (frame, name) in names.iter_mut().enumerate() {
            name.insert_str(split_mark(name).0.len(), &changes.label(frame));
            palette.insert(&*name, changes.color(frame));
        }
        legend.push(changes.legend(&names));
    }
    for name in names.iter().filter(|_| drawn == 0) {
        let (meaning, shades) = kind_of(name);
        palette.insert(name, shade_of(split_mark(name).0, shades));
        legend.extend(meaning.map(String::from));
    }
    palette.insert("", color(UNCHANGED[0]));
    let mut options = Options::default();
    options.palette_map = Some(&mut palette);
    options.title = printable(title.unwrap_or("Flame graph")).into();
    let unit = printable(folded.weight_names[drawn].trim_start_matches("new_")).into_owned();
    options.count_name = if scale == 1.0 { unit.clone() } else { format!("millionths of {unit}") };
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.min_width = NARROWEST;
    // Inferno's own sort parts `f` from `f;g` if there is an `f2`. A flame chart keeps the order given, reversed.
    options.flame_chart = true;
    let totals = (0..=drawn).map(|side| amount(folded.total(side), &unit)).join(" to ");
    options.subtitle =
        Some([format!("Total: {totals}.")].into_iter().chain(legend.into_iter().sorted().dedup()).join(" "));
    // Most stacks of a large profile end in frames that are too narrow, and inferno would hold them all as text.
    let stacks = folded.cut_below(drawn, total * NARROWEST / 101.0).into_iter().rev();
    let lines = stacks
        .map(|(stack, weight)| format!("{} {}", folded.line(stack, &names), (weight * scale).round()))
        .collect_vec();
    Ok(flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)?)
}

/// A frame's sentence of the legend, and its colors.
fn kind_of(name: &str) -> (Option<&'static str>, Shades) {
    match split_mark(name) {
        (_, "_[k]") => (Some("Violet is the kernel."), KERNEL),
        (_, "_[i]") => (Some("Pale yellow is inlined."), INLINED),
        ("[blocked]" | "[preempted]", _) => (Some("Blue is waiting."), WAITING),
        _ => (None, CODE),
    }
}

fn amount(total: f64, unit: &str) -> String {
    match split_unit(unit).1 {
        Some("ns") if total >= 1e9 => format!("{:.2} s", total / 1e9),
        Some("ns") => format!("{:.3} ms", total / 1e6),
        Some(unit) => perfql_udfs::format_amount(total, Some(unit)),
        None => format!("{} {unit}", (total * 1e3).round() / 1e3),
    }
}

/// Inferno reads folded text, in which `;`, a leading `# ` and a last number have meanings. Lookalikes stand in.
fn frame_name(name: &str) -> String {
    let name = printable(name.trim()).replace(';', "\u{37e}");
    match name.as_str() {
        _ if name.starts_with("# ") => name.replace(' ', "\u{a0}"),
        "#" => "#\u{200b}".into(),
        _ => unlike_weight(name),
    }
}
