//! A flame graph as SVG, drawn by inferno.

use anyhow::{Result, ensure};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::folded::Folded;
use crate::printable::printable;

/// In percent. Narrower frames are not drawn.
const NARROWEST: f64 = 0.05;

pub(super) fn write(folded: &Folded, title: Option<&str>, out: &mut Vec<u8>) -> Result<()> {
    let drawn = folded.weight_names.len() - 1;
    let (scale, total) = (folded.scale(), folded.total(drawn));
    ensure!((total * scale).round() > 0.0, "there is nothing to draw: no stack has any weight");
    ensure!(total < 4e18, "the weights add up to {total:e}, which is too large to draw: divide them");

    let mut options = Options::default();
    options.title = printable(title.unwrap_or("Flame graph")).into();
    let unit = printable(folded.weight_names[drawn].trim_start_matches("new_"));
    options.count_name = if scale == 1.0 { unit.into() } else { format!("millionths of {unit}") };
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.min_width = NARROWEST;
    // Inferno's own sort parts `f` from `f;g` if there is an `f2`. A flame chart keeps the order given, reversed.
    options.flame_chart = true;
    if drawn == 1 {
        let gone: f64 =
            folded.stacks.iter().filter(|(_, weights)| weights[1] == 0.0).map(|(_, weights)| weights[0]).sum();
        let gone = 100.0 * gone.abs() / folded.total(0).max(f64::MIN_POSITIVE);
        options.subtitle =
            Some(format!("Widths are new. Red grew and blue shrank. {gone:.1}% of old is in stacks that are gone."));
    }
    let names: Vec<String> = folded.frames.iter().map(|name| frame_name(name)).collect();
    // Most stacks of a large profile end in frames that are too narrow, and inferno would hold them all as text.
    let folded = folded.cut_below(total * NARROWEST / 101.0);
    let lines: Vec<String> = folded.lines(&names, |weight| (weight * scale).round()).rev().collect();
    Ok(flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)?)
}

/// Inferno reads folded text, in which `;`, a leading `# ` and a last number have meanings. Lookalikes stand in.
fn frame_name(name: &str) -> String {
    let name = printable(name.trim()).replace(';', "\u{37e}");
    let ends_in_number =
        name.rsplit(' ').next().is_some_and(|word| word.chars().all(|c| c.is_ascii_digit() || c == '.'));
    match name.as_str() {
        _ if ends_in_number || name.starts_with("# ") => name.replace(' ', "\u{a0}"),
        "#" => "#\u{200b}".into(),
        _ => name,
    }
}
