//! Which chains lie under each row.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// The samples that have one stack and one row of their own.
pub(super) struct Owner {
    pub frames: Range<u32>,
    /// The number of the keys that are the same for a whole stack.
    pub who: u32,
    /// The number of the other keys, if a frame or a row has them.
    pub place: Option<u32>,
    pub count: i64,
    pub period: i64,
}

impl Owner {
    /// Adds up those that are drawn alike, and puts them in the order that their frames lie in memory.
    pub fn merged(mut owners: Vec<Owner>) -> Vec<Owner> {
        let key = |owner: &Owner| (owner.frames.start, owner.who, owner.place);
        owners.par_sort_unstable_by_key(key);
        owners.dedup_by(|later, earlier| {
            let is_alike = key(later) == key(earlier);
            if is_alike {
                (earlier.count, earlier.period) =
                    (earlier.count + later.count, earlier.period.saturating_add(later.period));
            }
            is_alike
        });
        owners
    }
}

/// By row: the number of each owner that has a chain there, and the frame that the chain starts at.
pub(super) type Starts = Vec<Vec<(u32, u32)>>;

pub(super) struct Finder<'a> {
    /// The place of each frame, or `None` if callers get no rows.
    pub place_of: Option<&'a (dyn Fn(u32) -> u32 + Sync)>,
    pub places: usize,
    /// By who and place.
    pub row_numbers: &'a FxHashMap<(u32, u32), usize>,
    pub rows: usize,
}

impl Finder<'_> {
    /// Each thread gives the starts of some of the owners.
    pub fn starts(&self, owners: &[Owner]) -> Vec<Starts> {
        // A share costs a list for every row, so it is worth having only with more owners than rows.
        let share = owners.len().div_ceil(rayon::current_num_threads()).max(self.rows).max(1);
        let shares = owners.par_chunks(share).enumerate();
        shares.map(|(number, owners)| self.starts_from((number * share) as u32, owners)).collect()
    }

    fn starts_from(&self, first: u32, owners: &[Owner]) -> Starts {
        let mut starts = vec![Vec::new(); self.rows];
        // By place: the last owner that had it, so that recursion counts once.
        let mut seen = vec![u32::MAX; self.places];
        for (owner, number) in owners.iter().zip(first..) {
            // The sample's own row has its whole stack, and each caller's row has the part from there on.
            let own = owner.place.map(|place| (place, owner.frames.start));
            let callers = self.place_of.iter().flat_map(|of| owner.frames.clone().map(|start| (of(start), start)));
            own.into_iter().chain(callers).for_each(|(place, start)| {
                if std::mem::replace(&mut seen[place as usize], number) != number
                    && let Some(&row) = self.row_numbers.get(&(owner.who, place))
                {
                    starts[row].push((number, start));
                }
            });
        }
        starts
    }
}
