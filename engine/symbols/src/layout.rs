//! How an object's offsets relate to the addresses in its tables.

use crate::margin::Margin;

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub executable: bool,
}

#[derive(Clone)]
pub(crate) enum Layout {
    /// Offsets are file offsets, which the loadable segments place.
    Segments(Vec<Segment>),
    /// An address is the offset plus this, wrapping.
    Shift(u64),
}

impl Layout {
    pub fn address(&self, offset: u64) -> Option<u64> {
        let segments = match self {
            Self::Shift(shift) => return Some(offset.wrapping_add(*shift)),
            Self::Segments(segments) => segments,
        };
        let within = |size: fn(&Segment) -> u64| {
            segments.iter().find(|segment| offset.wrapping_sub(segment.offset) < size(segment))
        };
        // Zero-filled data has no bytes in the file, but its start shares the last mapped page.
        let segment = within(|segment| segment.file_size).or_else(|| within(|segment| segment.memory_size))?;
        Some(offset.wrapping_sub(segment.offset).wrapping_add(segment.address))
    }

    /// Narrows `margin` to the offsets that are placed as `offset` is.
    pub fn narrow(&self, offset: u64, margin: &mut Margin) {
        let Self::Segments(segments) = self else { return };
        for segment in segments {
            for size in [0, segment.file_size, segment.memory_size] {
                margin.cut(offset, segment.offset.wrapping_add(size));
            }
        }
    }

    pub fn offset(&self, address: u64) -> u64 {
        match self {
            Self::Shift(shift) => address.wrapping_sub(*shift),
            Self::Segments(segments) => segments
                .iter()
                .rfind(|segment| segment.address <= address)
                .map_or(address, |segment| (address - segment.address).wrapping_add(segment.offset)),
        }
    }
}
