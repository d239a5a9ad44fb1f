//! Tracepoint payloads, decoded by the formats that the recording itself carries.

mod format;
mod kernel;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use format::{Field, Format, Value};

use crate::bytes::{Endian, Reader};
use kernel::Kernel;

/// The TRACING_DATA feature.
#[derive(Clone, Debug)]
pub struct TracingData {
    formats: FxHashMap<u64, Format>,
}

impl TracingData {
    pub fn parse(bytes: &[u8]) -> Option<TracingData> {
        let mut preamble = Reader::new(bytes.strip_prefix(b"\x17\x08\x44tracing")?, Endian::Little);
        let _version = preamble.cstr();
        let endian = if preamble.u8()? == 0 { Endian::Little } else { Endian::Big };
        let long_size = preamble.u8()?;
        let _page_size = preamble.u32()?;
        let reader = &mut Reader::new(preamble.rest(), endian);
        for ring_buffer_header in [&b"header_page"[..], b"header_event"] {
            if reader.cstr() != ring_buffer_header {
                return None;
            }
            sized(reader)?;
        }
        let mut formats = FxHashMap::default();
        let mut read_system = |system: &str, reader: &mut Reader| {
            for _ in 0..reader.u32()? {
                let format = Format::parse(system, &String::from_utf8_lossy(sized(reader)?), endian);
                formats.extend(format.map(|format| (format.id, format)));
            }
            Some(())
        };
        read_system("ftrace", reader)?;
        for _ in 0..reader.u32()? {
            read_system(&String::from_utf8_lossy(reader.cstr()), reader)?;
        }
        let kernel = Arc::new(Kernel::new(long_size, printk_formats(reader).unwrap_or_default()));
        formats.values_mut().for_each(|format| format.kernel = kernel.clone());
        Some(TracingData { formats })
    }

    /// The format of the tracepoint whose attr has this config.
    pub fn format(&self, config: u64) -> Option<&Format> {
        self.formats.get(&config)
    }
}

fn sized<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let size = reader.u64()?;
    reader.items(size, 1)
}

fn printk_formats<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let mut section = || reader.u32().and_then(|size| reader.items(size.into(), 1));
    let _kallsyms = section()?;
    section()
}
