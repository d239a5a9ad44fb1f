//! The two sections that perfql adds to make a recording stand alone. The layout of each is of version 1.

use super::codec::{Field, sequences};
use crate::bytes::{Encoder, Reader};
use crate::error::{Flaw, FlawKind};

/// What the recording's addresses resolve to. `perfql-symbols` gives the bytes their meaning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeptNames(pub Vec<u8>);

impl Field for KeptNames {
    fn read(reader: &mut Reader) -> Option<Self> {
        let (_version, checksum, size) = (reader.u32()?, reader.u32()?, reader.u64()?);
        reader.items(size, 1).filter(|bytes| crc32fast::hash(bytes) == checksum).map(|bytes| KeptNames(bytes.into()))
    }

    fn write(&self, out: &mut Encoder) {
        out.u32(2).u32(crc32fast::hash(&self.0)).u64(self.0.len() as u64).bytes(&self.0);
    }
}

sequences! {
    /// What a packed file could not otherwise say of the recording that it was made from.
    PackedFrom {
        version: u32,
        flaws: Vec<Flaw>,
        /// The EVENT_UPDATE and ID_INDEX records of a pipe's header.
        event_updates: Vec<u8>,
    }
}

/// By their stored numbers.
const FLAW_KINDS: [FlawKind; 4] = [FlawKind::Unfinished, FlawKind::Truncated, FlawKind::Damaged, FlawKind::BadFeature];

impl Field for Flaw {
    fn read(reader: &mut Reader) -> Option<Self> {
        Some(Flaw { kind: *FLAW_KINDS.get(reader.u32()? as usize)?, message: String::read(reader)? })
    }

    fn write(&self, out: &mut Encoder) {
        self.message.write(out.u32(FLAW_KINDS.iter().take_while(|kind| **kind != self.kind).count() as u32));
    }
}
