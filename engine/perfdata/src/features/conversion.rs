//! The section that says what a profile of another format was converted from. Its layout is of version 1.

use super::SampleTime;
use super::codec::{Field, sequences};
use crate::bytes::{Encoder, Reader};

/// Unlike perf's strings it is not padded, since a profile may have millions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unpadded(pub String);

impl Field for Unpadded {
    fn read(reader: &mut Reader) -> Option<Self> {
        let size = reader.u32()?;
        Some(Unpadded(String::from_utf8_lossy(reader.bytes(size as usize)?).into_owned()))
    }

    fn write(&self, out: &mut Encoder) {
        out.u32(self.0.len() as u32).bytes(self.0.as_bytes());
    }
}

sequences! {
    /// What perf.data has no place for. A sample's stream id has its count in the upper half, or 0 if that is unknown,
    /// and an index of `tags` in the lower. A deferred call chain of no thread serves all threads.
    ConvertedFrom {
        version: u32,
        format: String,
        /// In the header's order. The first is the format's default.
        events: Vec<ConvertedEvent>,
        /// The objects stand in for mappings, which are the same in all processes.
        objects: Vec<ConvertedObject>,
        tag_texts: Vec<Unpadded>,
        tags: Vec<Vec<Tag>>,
        /// When the recording began and ended, if that is known.
        span: Vec<SampleTime>,
        /// 1 for the run of a program, 2 for a part of one, and 0 if that is unknown.
        extent: u32,
        warnings: Vec<ConversionWarning>,
    }
    /// The unit is empty if it is unknown.
    ConvertedEvent { unit: String, role: String }
    ConvertedObject {
        path: Unpadded,
        build_id: Vec<u8>,
        is_kernel: u8,
        /// One of this type's constants.
        addressing: u8,
        /// The offset in the object of its first address.
        offset: u64,
    }
    /// Indexes of `tag_texts`.
    Tag { key: u32, value: u32 }
    ConversionWarning { kind: String, count: u64, message: String }
}

impl ConvertedObject {
    /// The object's offsets are made up, and the kept names hold all that is known of it.
    pub const NAMED: u8 = 0;
    pub const FILE_OFFSETS: u8 = 1;
    /// The object's offsets count from the address of the file's first segment.
    pub const FROM_BASE: u8 = 2;
    /// No file can name the object's offsets.
    pub const OPAQUE: u8 = 3;

    /// Each object has so many addresses.
    pub const SIZE: u64 = 1 << 40;

    pub fn first_address(number: usize) -> u64 {
        (number as u64 + 1) * Self::SIZE
    }
}

impl ConvertedFrom {
    pub fn is_whole_run(&self) -> Option<bool> {
        (self.extent != 0).then_some(self.extent == 1)
    }

    /// A sample's keys and values.
    pub fn tags_of(&self, index: u32) -> impl Iterator<Item = (&str, &str)> {
        let text = |index: u32| Some(self.tag_texts.get(index as usize)?.0.as_str());
        self.tags.get(index as usize).into_iter().flatten().filter_map(move |tag| text(tag.key).zip(text(tag.value)))
    }
}
