//! The frames on a request's socket: a tag of one byte, a length of eight, and the contents.
//!
//! A request is a frame of JSON and one with an Arrow stream. Its reply is any number of [`DATA`] frames and an [`END`].
//! Client and binary come in one wheel, so this has no version.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use perfql_render::{Encoder, Format, RenderOptions};

use crate::output::Sink;

/// Whole messages of an Arrow stream, or text of a picture.
pub const DATA: u8 = b'D';
/// JSON with the warnings, the notes and any error.
pub const END: u8 = b'E';

pub fn read(mut socket: &UnixStream) -> io::Result<Vec<u8>> {
    let mut header = [0; 9];
    socket.read_exact(&mut header)?;
    let [_tag, length @ ..] = header;
    let mut contents = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut contents).map(|()| contents)
}

pub fn write(mut socket: &UnixStream, tag: u8, contents: &[u8]) -> io::Result<()> {
    socket.write_all(&[&[tag][..], &(contents.len() as u64).to_le_bytes()].concat())?;
    socket.write_all(contents)
}

/// Sends a result as [`DATA`] frames.
pub struct Reply<'a> {
    socket: &'a UnixStream,
    format: Format,
    options: RenderOptions,
    encoder: Option<Box<dyn Encoder>>,
    encoded: Vec<u8>,
}

impl<'a> Reply<'a> {
    pub fn new(socket: &'a UnixStream, format: Format, title: Option<String>) -> Self {
        let options = RenderOptions { title, ..RenderOptions::default() };
        Self { socket, format, options, encoder: None, encoded: Vec::new() }
    }

    fn send(&mut self) -> Result<()> {
        if !self.encoded.is_empty() {
            write(self.socket, DATA, &self.encoded)?;
            self.encoded.clear();
        }
        Ok(())
    }
}

impl Sink for Reply<'_> {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        self.encoder = Some(perfql_render::encoder(self.format, schema, &self.options, &mut self.encoded)?);
        Ok(())
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.encoder.as_mut().expect("begun").rows(batch, &mut self.encoded)?;
        self.send()
    }

    fn end(&mut self) -> Result<()> {
        self.encoder.take().expect("begun").finish(&mut self.encoded)?;
        self.send()
    }
}

/// Discards the rows of a statement that is not the last.
pub struct Discard;

impl Sink for Discard {
    fn begin(&mut self, _: SchemaRef) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &RecordBatch) -> Result<()> {
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}
