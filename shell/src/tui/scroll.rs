//! The cursor in a list that may be longer than the screen.

use std::ops::Range;

use ratatui::crossterm::event::KeyCode;

#[derive(Default)]
pub struct Scroll {
    pub cursor: usize,
    top: usize,
    height: usize,
}

impl Scroll {
    pub fn press(&mut self, key: KeyCode, rows: usize) {
        let wanted = match key {
            KeyCode::Up => self.cursor.saturating_sub(1),
            KeyCode::Down => self.cursor + 1,
            KeyCode::PageUp => self.cursor.saturating_sub(self.height),
            KeyCode::PageDown | KeyCode::Char(' ') => self.cursor + self.height,
            KeyCode::Home => 0,
            KeyCode::End => rows,
            _ => self.cursor,
        };
        self.cursor = wanted.min(rows.saturating_sub(1));
    }

    /// Goes to a row, and puts it mid-screen.
    pub fn center_on(&mut self, row: usize) {
        (self.cursor, self.top) = (row, row.saturating_sub(self.height / 2));
    }

    /// Scrolls so that the cursor is visible, and returns the range of rows to show.
    pub fn window(&mut self, height: usize, rows: usize) -> Range<usize> {
        self.height = height;
        self.top =
            self.top.max((self.cursor + 1).saturating_sub(height)).min(self.cursor).min(rows.saturating_sub(height));
        self.top..rows.min(self.top + height)
    }
}
