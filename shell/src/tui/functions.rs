//! The list of functions, each of which opens into its callers or callees.

use std::ops::Range;

use perfql_report::browse::{Branch, Direction, Sums};

use super::scroll::Scroll;
use super::zoom::Zoom;

/// Expanding a whole tree stops at branches below this share, as perf's call graphs do.
const SMALLEST_EXPANDED: f64 = 0.005;

#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Leaf,
    Closed,
    /// Expands recursively once it scrolls into view, because expanding all trees at once would take seconds.
    Opening,
    Open,
}

pub struct Row {
    /// The index in [`Sums::functions`] of the function at the root of this row's tree.
    pub root: usize,
    pub function: u32,
    pub depth: usize,
    pub weight: f64,
    pub fold: Fold,
    /// The row's tree node. `None` for a top-level row, whose tree is built when it opens.
    branch: Option<Branch>,
}

pub struct Functions {
    pub rows: Vec<Row>,
    pub scroll: Scroll,
    pub direction: Direction,
    pub is_by_self: bool,
    /// Whether weights include callees. False under `--no-children`.
    pub has_children: bool,
}

impl Functions {
    pub fn new(has_children: bool) -> Self {
        let direction = if has_children { Direction::Callees } else { Direction::Callers };
        Self { rows: Vec::new(), scroll: Scroll::default(), direction, is_by_self: !has_children, has_children }
    }

    /// Rebuilds the list, and moves the cursor to the top.
    pub fn fill(&mut self, sums: &Sums, zooms: &[Zoom]) {
        let kept = sums.functions.iter().enumerate().filter(|(_, it)| zooms.iter().all(|zoom| zoom.keeps(it, sums)));
        let rows = kept.map(|(root, it)| {
            let weight = if self.has_children { it.children } else { it.own };
            Row { root, function: it.function, depth: 0, weight, fold: Fold::Closed, branch: None }
        });
        self.rows = rows.filter(|row| row.weight > 0.0).collect();
        if self.is_by_self {
            self.rows.sort_by(|a, b| sums.functions[b.root].own.total_cmp(&sums.functions[a.root].own));
        }
        self.scroll.cursor = 0;
    }

    pub fn selected(&self) -> Option<&Row> {
        self.rows.get(self.scroll.cursor)
    }

    pub fn toggle(&mut self, sums: &Sums) {
        match self.selected().map(|row| row.fold) {
            Some(Fold::Open) => self.collapse(),
            Some(Fold::Closed | Fold::Opening) => self.open(self.scroll.cursor, sums),
            Some(Fold::Leaf) | None => {}
        }
    }

    pub fn collapse(&mut self) {
        let at = self.scroll.cursor;
        let Some(depth) = self.selected().filter(|row| row.fold != Fold::Leaf).map(|row| row.depth) else { return };
        let beneath = self.rows[at + 1..].iter().take_while(|row| row.depth > depth).count();
        self.rows.drain(at + 1..at + 1 + beneath);
        self.rows[at].fold = Fold::Closed;
    }

    pub fn expand(&mut self) {
        self.collapse();
        if let Some(row) = self.rows.get_mut(self.scroll.cursor) {
            row.fold = Fold::Opening;
        }
    }

    /// Sets every top-level row to `fold`, and moves the cursor to the root of its current tree.
    pub fn fold_all(&mut self, fold: Fold) {
        let roots = self.rows.iter().take(self.scroll.cursor + 1).filter(|row| row.depth == 0).count();
        self.rows.retain(|row| row.depth == 0);
        self.rows.iter_mut().for_each(|row| row.fold = fold);
        self.scroll.cursor = roots.saturating_sub(1);
    }

    pub fn reverse(&mut self, sums: &Sums) {
        self.direction = if self.direction == Direction::Callees { Direction::Callers } else { Direction::Callees };
        self.fold_all(Fold::Closed);
        self.toggle(sums);
    }

    fn open(&mut self, at: usize, sums: &Sums) {
        let row = &self.rows[at];
        let fork = row
            .branch
            .clone()
            .unwrap_or_else(|| sums.tree_of(&sums.functions[row.root], self.direction, !self.has_children));
        let rows = Vec::from_iter(fork.branches().filter_map(|branch| {
            let fold = match branch.branches().next() {
                None => Fold::Leaf,
                Some(_) if row.fold == Fold::Opening && branch.weight() >= SMALLEST_EXPANDED * sums.total => {
                    Fold::Opening
                }
                Some(_) => Fold::Closed,
            };
            let (function, weight) = (branch.function()?, branch.weight());
            Some(Row { root: row.root, function, depth: row.depth + 1, weight, fold, branch: Some(branch) })
        }));
        self.rows[at].fold = if rows.is_empty() { Fold::Leaf } else { Fold::Open };
        if at < self.scroll.cursor {
            self.scroll.cursor += rows.len();
        }
        self.rows.splice(at + 1..at + 1, rows);
    }

    /// Returns the visible range of rows, after expanding the `Opening` rows in it.
    pub fn reveal(&mut self, height: usize, sums: &Sums) -> Range<usize> {
        loop {
            let window = self.scroll.window(height, self.rows.len());
            match window.clone().find(|&at| self.rows[at].fold == Fold::Opening) {
                Some(at) => self.open(at, sums),
                None => return window,
            }
        }
    }
}
