//! The browser's screen.

use perfql_render::printable;
use perfql_report::Message;
use perfql_report::annotate::LineKind;
use perfql_report::browse::{Direction, Measure, Sums};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row, Table, Wrap};

use super::browser::{Browser, Dialog, Listing};
use super::flame::Flame;
use super::functions::{Fold, Functions};
use super::keys::HELP;
use super::zoom::Zoom;

const BAR: Style = Style::new().reversed();

pub fn draw(frame: &mut Frame, browser: &mut Browser) {
    let [top, strip, body, bottom] =
        Layout::vertical([Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
            .areas(frame.area());
    browser.strip.width = strip.width.into();
    frame.render_widget(strip_line(browser), strip);
    match (&browser.dialog, browser.listings.last_mut(), &browser.sums, &mut browser.flame) {
        (Some(Dialog::Help), ..) => frame.render_widget(Paragraph::new(HELP), body),
        (Some(Dialog::Messages), ..) => frame.render_widget(messages(&browser.messages), body),
        (_, Some(listing), ..) => draw_listing(frame, body, listing),
        (_, _, Some(sums), Some(flame)) => draw_flame(frame, body, flame, sums),
        (_, _, Some(sums), None) => draw_functions(frame, body, &mut browser.functions, sums),
        (_, _, None, _) => {}
    }
    for (text, area) in [(title(browser), top), (status(browser), bottom)] {
        frame.render_widget(Line::styled(printable(&text), BAR), area);
    }
}

/// perf's colors for a percentage.
fn heat(percent: f64) -> Style {
    match percent {
        5.0.. => Style::new().red(),
        0.5.. => Style::new().green(),
        _ => Style::new(),
    }
}

fn title(browser: &Browser) -> String {
    let mut parts = Vec::new();
    if let warnings @ 1.. = browser.messages.iter().filter(|message| matches!(message, Message::Warning(_))).count() {
        parts.push(format!("Warnings (W): {warnings}"));
    }
    if let Some(listing) = browser.listings.last() {
        parts.push(listing.annotation.title());
        return parts.join(" | ");
    }
    parts.push(match browser.question.measure {
        Measure::Cpu => format!("Overhead of {}", browser.question.event),
        Measure::Latency => format!("Latency of {}", browser.question.event),
        Measure::Wall => "Wall-clock time".into(),
    });
    parts.extend(browser.zooms_in_force().map(|zoom| match browser.question.times {
        Some(times) if *zoom == Zoom::Times => browser.strip.describe(times),
        _ => zoom.to_string(),
    }));
    parts.push(browser.subject.profile().into());
    parts.join(" | ")
}

fn status(browser: &Browser) -> String {
    match (&browser.dialog, browser.waited, &browser.notice) {
        (Some(Dialog::Help | Dialog::Messages), ..) => "Any key goes back".into(),
        (Some(Dialog::Filter(part)), ..) if !browser.listings.is_empty() => format!("Search for: {part}_"),
        (Some(Dialog::Filter(part)), ..) => format!("Show names with: {part}_"),
        (Some(Dialog::Times(picking)), ..) => {
            let end = if picking.anchor.is_some() { "end" } else { "start" };
            format!(
                "{}: arrows move, and Enter sets the {end}",
                browser.strip.describe(browser.strip.times(picking.columns()))
            )
        }
        (_, Some(tenths), _) => format!("Working for {:.1} s; Esc cancels", tenths as f64 / 10.0),
        (_, _, Some(notice)) => notice.clone(),
        _ if !browser.listings.is_empty() => "? help  H hottest  Enter follow  / search  s SQL  Esc back".into(),
        _ => match browser.flame.as_ref().zip(browser.sums.as_ref()) {
            Some((flame, sums)) => {
                format!("{:.2}% {}", 100.0 * flame.bar().weight / sums.total, name(flame.bar().function, sums))
            }
            None => "? help  + open  r reverse  a annotate  w weight  f flame  T time  s SQL  q quit".into(),
        },
    }
}

fn name(function: Option<u32>, sums: &Sums) -> &str {
    function.map_or("all", |function| &sums.code.functions[function as usize].name)
}

fn messages(messages: &[Message]) -> Paragraph<'_> {
    let lines = messages.iter().map(|(Message::Warning(text) | Message::Note(text))| Line::raw(printable(text)));
    let lines = lines.chain(messages.is_empty().then(|| Line::raw("There are no warnings.")));
    Paragraph::new(Vec::from_iter(lines.flat_map(|line| [line, Line::default()]))).wrap(Wrap { trim: true })
}

fn strip_line(browser: &Browser) -> Line<'static> {
    let (strip, plain) = (&browser.strip, Style::new().cyan());
    let picked = match browser.dialog {
        Some(Dialog::Times(picking)) => Some(strip.times(picking.columns())),
        _ => browser.question.times,
    };
    let span = |(column, block): (usize, char)| {
        let is_picked = picked.is_some_and(|(first, last)| (first..=last).contains(&strip.times(column..=column).0));
        Span::styled(block.to_string(), if is_picked { plain.reversed() } else { plain })
    };
    strip.blocks().into_iter().enumerate().map(span).collect()
}

fn draw_functions(frame: &mut Frame, area: Rect, functions: &mut Functions, sums: &Sums) {
    let window = functions.reveal(area.height.saturating_sub(1).into(), sums);
    let share =
        |weight: f64| Span::styled(format!("{:7.2}%", 100.0 * weight / sums.total), heat(100.0 * weight / sums.total));
    // Shift deep trees left, so that names stay on the screen.
    let deepest = functions.selected().map_or(0, |row| row.depth);
    let hidden_levels = deepest.saturating_sub(usize::from(area.width) / 8);
    let share_columns = 1 + usize::from(functions.has_children);
    let rows = window.map(|at| {
        let row = &functions.rows[at];
        let (root, function) = (&sums.functions[row.root], &sums.code.functions[row.function as usize]);
        let sign = match row.fold {
            Fold::Leaf => ' ',
            Fold::Open => '-',
            Fold::Closed | Fold::Opening => '+',
        };
        let (indent, mode) = (row.depth.saturating_sub(hidden_levels), if function.is_kernel { "[k] " } else { "" });
        let (own, comm) = match row.depth {
            0 => (share(root.own), Span::raw(printable(&sums.comms[root.comm as usize]))),
            _ => Default::default(),
        };
        let name = Span::raw(format!("{:indent$}{sign} {mode}{}", "", printable(&function.name)));
        let shares = [share(row.weight), own].into_iter().take(share_columns);
        Row::new(shares.chain([comm, Span::raw(printable(&function.dso)), name]))
            .style(if at == functions.scroll.cursor { BAR } else { Style::new() })
    });
    let tree = match functions.direction {
        Direction::Callees if functions.has_children => "Function and its callees",
        Direction::Callees => "Function and its stacks, from the outermost frame",
        Direction::Callers => "Function and its callers",
    };
    let widths = [8, 8, (area.width / 8).min(15), (area.width / 6).min(24)].map(Constraint::Length);
    let widths = widths.into_iter().chain([Constraint::Fill(1)]).skip(2 - share_columns);
    let titles = ["Children", "    Self", "Command", "Object", tree].into_iter().skip(2 - share_columns);
    let header = Row::new(titles).style(Style::new().bold());
    frame.render_widget(Table::new(rows, widths).header(header), area);
}

fn draw_flame(frame: &mut Frame, area: Rect, flame: &mut Flame, sums: &Sums) {
    for (level, y) in flame.reveal(area.width, area.height.into()).zip(area.y..) {
        for (at, bar) in flame.levels[level].iter().enumerate() {
            let is_kernel = bar.function.is_some_and(|function| sums.code.functions[function as usize].is_kernel);
            let colors = if is_kernel { [110, 117, 153] } else { [215, 216, 222] };
            let style =
                Style::new().black().bg(Color::Indexed(colors[bar.function.unwrap_or(0) as usize % colors.len()]));
            let style =
                if (level, at) == (flame.scroll.cursor, flame.selected) { style.reversed().bold() } else { style };
            let columns = flame.columns(bar);
            let place = Rect::new(area.x + columns.start, y, columns.end - columns.start, 1).intersection(area);
            frame.render_widget(Line::styled(format!("|{}", printable(name(bar.function, sums))), style), place);
        }
    }
}

fn draw_listing(frame: &mut Frame, area: Rect, listing: &mut Listing) {
    let lines = &listing.annotation.lines;
    let shown = listing.scroll.window(area.height.into(), lines.len()).map(|at| {
        let style = match lines[at].kind {
            _ if at == listing.scroll.cursor => BAR,
            LineKind::Heading => Style::new().bold(),
            LineKind::Source | LineKind::HotSource { .. } => Style::new().cyan(),
            LineKind::Fold => Style::new().dim(),
            LineKind::Instruction { .. } => heat(lines[at].percent),
        };
        Line::styled(&lines[at].text, style)
    });
    frame.render_widget(Paragraph::new(Vec::from_iter(shown)), area);
}
