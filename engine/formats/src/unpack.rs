//! gzip and zstd around a profile.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use flate2::bufread::MultiGzDecoder;

use crate::error::Error;

/// A pprof file is gzipped already, and may be compressed again for storage.
const MOST_LAYERS: usize = 2;
/// Text of one repeated line reaches a few hundred.
const MOST_RATIO: u64 = 4096;
const ALWAYS_ALLOWED: u64 = 64 << 20;

/// The content of a file that may be compressed. Damage is an I/O error that holds an [`Error`].
pub struct Unpacked<'a> {
    content: Box<dyn Read + 'a>,
    source: Rc<Source>,
    given: u64,
}

#[derive(Default)]
struct Source {
    taken: Cell<u64>,
    has_failed: Cell<bool>,
}

impl<'a> Unpacked<'a> {
    pub fn new(input: impl Read + 'a) -> io::Result<Self> {
        let source = Rc::new(Source::default());
        let mut unpacked = Unpacked { content: Box::new(Watched { input, source: source.clone() }), source, given: 0 };
        for _ in 0..MOST_LAYERS {
            let mut magic = Vec::new();
            unpacked.by_ref().take(4).read_to_end(&mut magic)?;
            let whole: Box<dyn BufRead> =
                Box::new(BufReader::new(io::Cursor::new(magic.clone()).chain(unpacked.content)));
            unpacked.given = 0;
            unpacked.content = match magic[..] {
                [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
                [0x28, 0xb5, 0x2f, 0xfd] => Box::new(zstd::Decoder::with_buffer(whole)?),
                _ => Box::new(whole),
            };
        }
        Ok(unpacked)
    }
}

impl Read for Unpacked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer).map_err(|cause| match self.source.has_failed.take() {
            true => cause,
            false => {
                io::Error::other(Error::at(self.given as usize, format!("it cannot be unpacked further ({cause})")))
            }
        })?;
        self.given += count as u64;
        if self.given > ALWAYS_ALLOWED.max(self.source.taken.get().saturating_mul(MOST_RATIO)) {
            let message = format!("it expands more than {MOST_RATIO} times, which is the limit; unpack it first");
            return Err(io::Error::other(Error::Unsupported(message)));
        }
        Ok(count)
    }
}

/// The file itself, whose failures are not damage.
struct Watched<R> {
    input: R,
    source: Rc<Source>,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer).inspect_err(|_| self.source.has_failed.set(true))?;
        self.source.taken.set(self.source.taken.get() + count as u64);
        Ok(count)
    }
}
