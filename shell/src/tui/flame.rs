//! A flame graph that hangs from the top of the screen, with one frame selected.

use std::ops::Range;

use perfql_report::browse::Branch;
use ratatui::crossterm::event::KeyCode;

use super::scroll::Scroll;

#[derive(Clone)]
pub struct Bar {
    /// The function's index, or `None` for the root bar, which stands for all stacks.
    pub function: Option<u32>,
    pub weight: f64,
    /// The bar's left edge, in units of weight.
    start: f64,
    branch: Branch,
}

pub struct Flame {
    /// The zoom history. The last bar fills the screen's width.
    roots: Vec<Bar>,
    /// The bars at each depth. Levels are laid out lazily, and bars narrower than a column are omitted.
    pub levels: Vec<Vec<Bar>>,
    /// The vertical scroll, whose cursor is the selected level.
    pub scroll: Scroll,
    pub selected: usize,
    width: u16,
}

impl Flame {
    pub fn new(stacks: Branch) -> Flame {
        let all = Bar { function: None, weight: stacks.weight(), start: 0.0, branch: stacks };
        Flame { levels: vec![vec![all.clone()]], roots: vec![all], scroll: Scroll::default(), selected: 0, width: 0 }
    }

    pub fn bar(&self) -> &Bar {
        &self.levels[self.scroll.cursor][self.selected]
    }

    pub fn columns(&self, bar: &Bar) -> Range<u16> {
        let column = |weight: f64| (weight / self.levels[0][0].weight * f64::from(self.width)).round() as u16;
        column(bar.start)..column(bar.start + bar.weight)
    }

    fn start_over(&mut self) {
        self.levels = vec![Vec::from_iter(self.roots.last().cloned())];
        (self.scroll.cursor, self.selected) = (0, 0);
    }

    /// Undoes the last zoom, and returns whether there was one.
    pub fn zoom_out(&mut self) -> bool {
        let is_zoomed = self.roots.len() > 1;
        if is_zoomed {
            self.roots.pop();
            self.start_over();
        }
        is_zoomed
    }

    pub fn press(&mut self, key: KeyCode) {
        let (level, bar) = (self.scroll.cursor, self.bar());
        let (start, middle, end) = (bar.start, bar.start + bar.weight / 2.0, bar.start + bar.weight);
        let find =
            |level: usize, fits: &dyn Fn(&Bar) -> bool| Some((level, self.levels.get(level)?.iter().position(fits)?));
        let next = match key {
            KeyCode::Left => Some((level, self.selected.saturating_sub(1))),
            KeyCode::Right => Some((level, (self.selected + 1).min(self.levels[level].len() - 1))),
            KeyCode::Up if level > 0 => find(level - 1, &|caller| caller.start + caller.weight > middle),
            KeyCode::Down => find(level + 1, &|callee| (start..end).contains(&(callee.start + callee.weight / 2.0))),
            KeyCode::Enter | KeyCode::Char('+') if level > 0 => {
                self.roots.push(Bar { start: 0.0, ..bar.clone() });
                return self.start_over();
            }
            _ => None,
        };
        (self.scroll.cursor, self.selected) = next.unwrap_or((level, self.selected));
    }

    /// Lays out enough levels for a screen of this size, and returns the visible range.
    pub fn reveal(&mut self, width: u16, height: usize) -> Range<usize> {
        if std::mem::replace(&mut self.width, width) != width {
            self.start_over();
        }
        let narrowest = self.levels[0][0].weight / f64::from(width);
        while self.levels.len() < height.max(self.scroll.cursor + 2) {
            let mut level = Vec::new();
            for caller in self.levels.last().into_iter().flatten() {
                let mut start = caller.start;
                for branch in caller.branch.branches().take_while(|it| it.weight() >= narrowest) {
                    let weight = branch.weight();
                    level.push(Bar { function: branch.function(), weight, start, branch });
                    start += weight;
                }
            }
            self.levels.push(level);
        }
        self.scroll.window(height, self.levels.len())
    }
}
