//! Records to COMPRESSED records, as `perf record -z` writes them.

use std::io::{self, Write};

use crate::bytes::{Encoder, Endian};
use crate::features::Compression;
use crate::record::RecordKind;

/// perf expands each record into a buffer of the size that the header states, so the input is flushed this often.
const CHUNK: usize = 1 << 20;
const MAX_PAYLOAD: usize = 65_520;

pub struct Compressor {
    encoder: zstd::Encoder<'static, Vec<u8>>,
    endian: Endian,
    level: u32,
    plain_size: u64,
    compressed_size: u64,
}

impl Compressor {
    pub fn new(endian: Endian, level: u32) -> io::Result<Self> {
        let encoder = zstd::Encoder::new(Vec::new(), level as i32)?;
        Ok(Compressor { encoder, endian, level, plain_size: 0, compressed_size: 0 })
    }

    /// A reader can expand all of `records` from what this and the earlier calls gave.
    pub fn compress(&mut self, records: &[u8]) -> io::Result<Vec<u8>> {
        let mut out = Encoder::new(self.endian);
        for chunk in records.chunks(CHUNK) {
            self.encoder.write_all(chunk)?;
            self.encoder.flush()?;
            for payload in std::mem::take(self.encoder.get_mut()).chunks(MAX_PAYLOAD) {
                out.record(RecordKind::COMPRESSED, 0, |body| _ = body.bytes(payload));
            }
        }
        self.plain_size += records.len() as u64;
        self.compressed_size += out.as_bytes().len() as u64;
        Ok(out.into_bytes())
    }

    /// The header feature for what has been compressed so far.
    pub fn feature(&self) -> Compression {
        const ZSTD: u32 = 1;
        let ratio = (self.plain_size / self.compressed_size.max(1)).max(1) as u32;
        Compression { version: 0, method: ZSTD, level: self.level, ratio, buffer_size: 2 * CHUNK as u32 }
    }
}
