//! Finds the newest of the ranges that cover an address, however often addresses were reused.
//!
//! This is a segment tree. The ends of all ranges cut the address space into leaves, and each range
//! is listed at the few nodes whose leaves it covers exactly. The ranges at an address are then
//! those listed on the way from its leaf to the root.

use std::iter;
use std::ops::Range;

#[derive(Default)]
pub(super) struct Overlaps {
    bounds: Vec<u64>,
    /// Node `n` lists `members[first_member[n]..first_member[n + 1]]`, in rising order.
    first_member: Vec<usize>,
    members: Vec<u32>,
}

impl Overlaps {
    /// Ranges are known by their position, oldest first.
    pub fn new(ranges: impl Iterator<Item = Range<u64>>) -> Self {
        let mut ends: Vec<(u64, usize)> = ranges.flat_map(|range| [range.start, range.end]).zip(0..).collect();
        ends.sort_unstable_by_key(|&(address, _)| address);
        let mut bounds = Vec::new();
        let mut leaves = vec![0; ends.len()];
        for (address, position) in ends {
            if bounds.last() != Some(&address) {
                bounds.push(address);
            }
            leaves[position] = bounds.len() - 1;
        }
        let spans = leaves.as_chunks().0;

        // Count each node's members, then fill each list from its end.
        let mut first_member = vec![0; 2 * bounds.len() + 1];
        for &span in spans {
            for_each_node(span, bounds.len(), |node| first_member[node] += 1);
        }
        let mut total = 0;
        for count in &mut first_member {
            total += *count;
            *count = total;
        }
        let mut members = vec![0; total];
        for (member, &span) in spans.iter().enumerate().rev() {
            for_each_node(span, bounds.len(), |node| {
                first_member[node] -= 1;
                members[first_member[node]] = member as u32;
            });
        }
        Self { bounds, first_member, members }
    }

    /// The newest of the first `count` ranges that covers `address`.
    pub fn last_at(&self, address: u64, count: usize) -> Option<u32> {
        let newest = |list: &[u32]| list[..list.partition_point(|&member| (member as usize) < count)].last().copied();
        self.lists_at(address).filter_map(newest).max()
    }

    /// The range that covers `address`, if exactly one does.
    pub fn only_at(&self, address: u64) -> Option<u32> {
        let mut members = self.lists_at(address).flatten().copied();
        members.next().filter(|_| members.next().is_none())
    }

    fn lists_at(&self, address: u64) -> impl Iterator<Item = &[u32]> {
        let leaf = self.bounds.partition_point(|&bound| bound <= address).checked_sub(1);
        iter::successors(leaf.map(|leaf| leaf + self.bounds.len()), |&node| (node > 1).then_some(node / 2))
            .map(|node| &self.members[self.first_member[node]..self.first_member[node + 1]])
    }
}

fn for_each_node([first_leaf, end_leaf]: [usize; 2], leaves: usize, mut visit: impl FnMut(usize)) {
    let (mut left, mut right) = (first_leaf + leaves, end_leaf + leaves);
    while left < right {
        if left % 2 == 1 {
            visit(left);
        }
        if right % 2 == 1 {
            visit(right - 1);
        }
        (left, right) = (left.div_ceil(2), right / 2);
    }
}
