//! Jumps, drawn in a gutter beside the lines.

use itertools::Itertools;

const MOST_LANES: usize = 6;

/// Draws the gutter for each of `count` lines. `jumps` are (from, to) line indexes. Short jumps get the inner lanes,
/// and a jump that finds no free lane is not drawn.
pub(super) fn gutters(count: usize, jumps: Vec<(usize, usize)>) -> Vec<String> {
    // For each line: a character for each lane, innermost first, and the arrow's tip.
    let (mut cells, mut tips, mut lanes) = (vec![[' '; MOST_LANES]; count], vec![' '; count], 0);
    let mut taken = vec![[false; MOST_LANES]; count];
    for (from, to) in jumps.into_iter().filter(|(from, to)| from != to).sorted_by_key(|(from, to)| from.abs_diff(*to)) {
        let (top, bottom) = (from.min(to), from.max(to));
        let Some(lane) = (0..MOST_LANES).find(|&lane| taken[top..=bottom].iter().all(|line| !line[lane])) else {
            continue;
        };
        lanes = lanes.max(lane + 1);
        for line in top..=bottom {
            taken[line][lane] = true;
            cells[line][lane] = if line == top {
                '┌'
            } else if line == bottom {
                '└'
            } else {
                '│'
            };
        }
        for end in [top, bottom] {
            cells[end][..lane].iter_mut().filter(|cell| **cell == ' ').for_each(|cell| *cell = '─');
        }
        tips[to] = '>';
        if tips[from] == ' ' {
            tips[from] = '─';
        }
    }
    cells.iter().zip(tips).map(|(cells, tip)| cells[..lanes].iter().rev().chain([&tip]).collect()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_jump_lies_inside_a_long_one() {
        assert_eq!(super::gutters(5, vec![(4, 0), (1, 3)]), ["┌─>", "│┌─", "││ ", "│└>", "└──"]);
    }
}
