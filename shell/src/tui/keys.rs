//! What each key does.

use perfql_report::annotate::LineKind;
use perfql_report::browse::Question;
use ratatui::crossterm::event::KeyCode::{self, Char};
use ratatui::crossterm::event::{KeyEvent, KeyModifiers};

use super::browser::{Browser, Dialog};
use super::functions::Fold;
use super::strip::Picking;
use super::zoom::Zoom;

pub const HELP: &str = "\
Arrows, PgUp, PgDn, Home, End   Move
+ or Enter   Open or close one level; in the flame graph, zoom
e  c         Expand or collapse the whole tree under the cursor
E  C         Expand or collapse all
r            Reverse: callers or callees
o            Order by Children or by Self
t  d  k      Zoom into the command, the object or the kernel
/            Filter by a part of the name
T            Pick a range of time on the strip
Esc          Cancel work, or leave the last view or zoom
Tab          The next event
w            Weigh by CPU time, latency or wall-clock time
f            The flame graph
a            Annotate. There, H goes to the hottest instruction, Enter follows
             a call, a jump or a hot line, / searches, and n finds the next
s            Open the SQL behind the screen at the prompt
W            Warnings and notes
q            Leave the annotation, or quit";

pub enum Exit {
    Quit,
    ToPrompt,
}

/// The item after `current`, wrapping around to the first.
fn after<T: PartialEq + Clone>(current: &T, items: &[T]) -> T {
    items.iter().skip_while(|item| *item != current).nth(1).unwrap_or(&items[0]).clone()
}

impl Browser<'_> {
    pub fn press(&mut self, key: KeyEvent) -> Option<Exit> {
        self.notice = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == Char('c')).then_some(Exit::Quit);
        }
        if let Some(dialog) = self.dialog.take() {
            self.dialog = self.press_in_dialog(dialog, key.code);
            return None;
        }
        match key.code {
            KeyCode::Esc if self.sums.is_none() => return Some(Exit::Quit),
            KeyCode::Esc if self.cancel() => self.notice = Some("Cancelled".into()),
            KeyCode::Esc | KeyCode::Left | Char('q') if self.listings.pop().is_some() => {}
            Char('q') => return Some(Exit::Quit),
            Char('s') => return Some(Exit::ToPrompt),
            Char('?' | 'h') | KeyCode::F(1) => self.dialog = Some(Dialog::Help),
            Char('W') => self.dialog = Some(Dialog::Messages),
            _ if self.sums.is_none() => {}
            key if self.listings.is_empty() => self.press_in_profile(key),
            key => self.press_in_listing(key),
        }
        None
    }

    /// Handles a key in a dialog, and returns the dialog if it stays open.
    fn press_in_dialog(&mut self, dialog: Dialog, key: KeyCode) -> Option<Dialog> {
        match (dialog, key) {
            (Dialog::Help | Dialog::Messages, _) | (_, KeyCode::Esc) => None,
            (Dialog::Filter(part), KeyCode::Enter) if let Some(listing) = self.listings.last_mut() => {
                if !part.is_empty() {
                    listing.sought = part;
                }
                self.press_in_listing(Char('n'));
                None
            }
            (Dialog::Filter(part), KeyCode::Enter) => {
                self.zooms.retain(|zoom| !matches!(zoom, Zoom::Name(_)));
                self.zooms.extend((!part.is_empty()).then_some(Zoom::Name(part)));
                self.refill(false);
                None
            }
            (Dialog::Filter(mut part), key) => {
                match key {
                    Char(typed) => part.push(typed),
                    KeyCode::Backspace => _ = part.pop(),
                    _ => {}
                }
                Some(Dialog::Filter(part))
            }
            (Dialog::Times(picking), KeyCode::Enter) if picking.anchor.is_some() => {
                self.ask(Question { times: Some(self.strip.times(picking.columns())), ..self.question.clone() });
                None
            }
            (Dialog::Times(Picking { mut anchor, mut cursor }), key) => {
                match key {
                    KeyCode::Enter | Char(' ') => anchor = Some(cursor),
                    KeyCode::Left => cursor = cursor.saturating_sub(1),
                    KeyCode::Right => cursor += 1,
                    KeyCode::PageUp => cursor = cursor.saturating_sub(10),
                    KeyCode::PageDown => cursor += 10,
                    KeyCode::Home => cursor = 0,
                    KeyCode::End => cursor = self.strip.width,
                    _ => {}
                }
                Some(Dialog::Times(Picking { anchor, cursor: cursor.min(self.strip.width.saturating_sub(1)) }))
            }
        }
    }

    fn press_in_listing(&mut self, key: KeyCode) {
        let Some(listing) = self.listings.last_mut() else { return };
        match (key, listing.annotation.lines[listing.scroll.cursor].kind.clone()) {
            (Char('H'), _) => listing.go_to_hottest(),
            (Char('/'), _) => self.dialog = Some(Dialog::Filter(String::new())),
            (Char('n'), _) if listing.sought.is_empty() => self.notice = Some("Press / to search".into()),
            (Char('n'), _) if !listing.go_to_match() => self.notice = Some(format!("No line has {}", listing.sought)),
            (
                KeyCode::Enter | KeyCode::Right,
                LineKind::Instruction { target_line: Some(line), .. } | LineKind::HotSource { target_line: line },
            ) => listing.scroll.center_on(line),
            (KeyCode::Enter | KeyCode::Right, LineKind::Instruction { callee: Some(name), .. }) => {
                self.annotate(name, None);
            }
            _ => listing.scroll.press(key, listing.annotation.lines.len()),
        }
    }

    fn press_in_profile(&mut self, key: KeyCode) {
        let Some(sums) = &self.sums else { return };
        let row = self.functions.selected().filter(|_| self.flame.is_none());
        let function = self.flame.as_ref().map_or(row.map(|row| row.function), |flame| flame.bar().function);
        let function = function.map(|function| sums.code.functions[function as usize].clone());
        let comm = row.map(|row| sums.comms[sums.functions[row.root].comm as usize].clone());
        let measures = self.question.measures(self.subject);
        match (key, &mut self.flame) {
            (KeyCode::Esc, _) | (KeyCode::Left, None) => self.step_back(),
            (KeyCode::Tab, _) if self.events.len() == 1 => {
                self.notice = Some("This profile has samples of one event".into())
            }
            (KeyCode::Tab, _) => {
                self.ask(Question { event: after(&self.question.event, &self.events), ..self.question.clone() })
            }
            (Char('w'), _) if measures.len() == 1 => {
                self.notice = Some("Other weights need switches: record with --switch-events".into())
            }
            (Char('w'), _) => {
                self.ask(Question { measure: after(&self.question.measure, measures), ..self.question.clone() })
            }
            (Char('f'), _) => self.show_flame(self.flame.is_none()),
            (Char('/'), _) => self.dialog = Some(Dialog::Filter(String::new())),
            (Char('T'), _) if self.strip.periods.is_empty() => {
                self.notice = Some("The samples' times are not known".into())
            }
            (Char('T'), _) => self.dialog = Some(Dialog::Times(Picking::default())),
            (Char('a'), _) => function.into_iter().for_each(|it| self.annotate(it.name, Some(it.dso))),
            (Char('t'), _) => self.toggle(comm.map(Zoom::Command)),
            (Char('d'), _) => self.toggle(function.map(|it| Zoom::Object(it.dso))),
            (Char('k'), _) => self.toggle(Some(Zoom::Kernel)),
            (_, Some(flame)) => flame.press(key),
            (Char('+') | KeyCode::Enter | KeyCode::Right, None) => self.functions.toggle(sums),
            (Char('e'), None) => self.functions.expand(),
            (Char('c'), None) => self.functions.collapse(),
            (Char('E'), None) => self.functions.fold_all(Fold::Opening),
            (Char('C'), None) => self.functions.fold_all(Fold::Closed),
            (Char('r'), None) => self.functions.reverse(sums),
            (Char('o'), None) => {
                (self.functions.is_by_self, self.functions.has_children) = (!self.functions.is_by_self, true);
                self.refill(false);
            }
            (_, None) => self.functions.scroll.press(key, self.functions.rows.len()),
        }
    }

    fn toggle(&mut self, zoom: Option<Zoom>) {
        let Some(zoom) = zoom else { return };
        match self.zooms.iter().position(|it| *it == zoom) {
            Some(at) => drop(self.zooms.remove(at)),
            None => self.zooms.push(zoom),
        }
        self.refill(false);
    }

    fn step_back(&mut self) {
        if let Some(flame) = &mut self.flame {
            if !flame.zoom_out() {
                self.flame = None;
            }
        } else if self.zooms.last() == Some(&Zoom::Times) {
            self.ask(Question { times: None, ..self.question.clone() });
        } else if self.zooms.pop().is_some() {
            self.refill(false);
        }
    }
}
