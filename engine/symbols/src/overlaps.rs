//! Finds the newest of the ranges that cover an address, however often addresses were reused.
//!
//! This is a segment tree. The ends of all ranges cut the address space into leaves, and each range
//! is listed at the few nodes whose leaves it covers exactly. The ranges at an address are then
//! those listed on the way from its leaf to the root.

use std::iter;
use std::ops::Range;

use crate::margin::Margin;
use crate::starts::Starts;

#[derive(Default)]
pub struct Overlaps {
    bounds: Vec<u64>,
    starts: Starts,
    /// Node `n` lists `members[first_member[n]..first_member[n + 1]]`, in rising order.
    first_member: Vec<u32>,
    members: Vec<u32>,
    /// Nodes before this list nothing. Where no ranges overlap, it is a leaf.
    first_used: usize,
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
        let mut first_member = vec![0u32; 2 * bounds.len() + 1];
        for &span in spans {
            for_each_node(span, bounds.len(), |node| first_member[node] += 1);
        }
        let mut total = 0;
        for count in &mut first_member {
            total += *count;
            *count = total;
        }
        let mut members = vec![0; total as usize];
        for (member, &span) in spans.iter().enumerate().rev() {
            for_each_node(span, bounds.len(), |node| {
                first_member[node] -= 1;
                members[first_member[node] as usize] = member as u32;
            });
        }
        let first_used = first_member.partition_point(|&first| first == 0).max(2) - 1;
        Self { starts: Starts::new(bounds.iter().copied()), bounds, first_member, members, first_used }
    }

    /// The newest of the first `count` ranges that covers `address`.
    pub fn last_at(&self, address: u64, count: usize, margin: &mut Margin) -> Option<u32> {
        let newest = |list: &[u32]| list[..list.partition_point(|&member| (member as usize) < count)].last().copied();
        self.lists_at(address, margin).filter_map(newest).max()
    }

    /// The range that covers `address`, if exactly one does.
    pub(crate) fn only_at(&self, address: u64, margin: &mut Margin) -> Option<u32> {
        let mut members = self.lists_at(address, margin).flatten().copied();
        members.next().filter(|_| members.next().is_none())
    }

    fn lists_at(&self, address: u64, margin: &mut Margin) -> impl Iterator<Item = &[u32]> + use<'_> {
        let near = self.starts.near(address);
        let after = near.start + self.bounds[near].partition_point(|&bound| bound <= address);
        self.bounds[after.saturating_sub(1)..].iter().take(2).for_each(|&bound| margin.cut(address, bound));
        iter::successors(after.checked_sub(1).map(|leaf| leaf + self.bounds.len()), |&node| Some(node / 2))
            .take_while(|&node| node >= self.first_used)
            .map(|node| &self.members[self.first_member[node] as usize..self.first_member[node + 1] as usize])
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
