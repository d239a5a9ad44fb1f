//! A few of a profile's samples, for estimates that must cost far less than a scan.

use super::{SampleReader, SampleRow};
use crate::index::{Block, Index};

const MOST_BLOCKS: usize = 32;
/// Of a block, only so many samples are read for each that is visited.
const LONGEST_STRIDE: usize = 16;

/// Visits about `count` samples from all over `blocks`, or all of them if they are no more.
pub fn probe<'a>(index: &'a Index, blocks: &[&Block], count: usize, mut visit: impl FnMut(&SampleRow<'a>)) {
    let is_few = blocks.iter().map(|block| block.samples).sum::<usize>() <= count;
    let step = if is_few { 1 } else { blocks.len().div_ceil(MOST_BLOCKS) };
    let each = if is_few { count } else { count.div_ceil(blocks.len().div_ceil(step)) };
    let mut samples = SampleReader::new(index);
    for block in blocks.iter().skip(step / 2).step_by(step) {
        let stride = block.samples.div_ceil(each).clamp(1, LONGEST_STRIDE);
        let _stopped_early = samples.read(block, |row, _| {
            let number = row.ordinal - block.first_sample;
            if number >= stride * each {
                return Err(());
            }
            if number.is_multiple_of(stride) {
                visit(row);
            }
            Ok(())
        });
    }
}
