//! The symbols that Android's simpleperf keeps in its files. Feature 132 is feature 128 as protobuf.

use prost::Message;

use super::codec::Field;
use crate::bytes::{Encoder, Reader, text};

const KERNEL: u32 = 0;
const MODULE: u32 = 1;
const ELF: u32 = 2;
const DEX: u32 = 3;

/// One mapped file's symbols, with mangled names.
#[derive(Clone, PartialEq, Message)]
pub struct SymbolFile {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(uint32, tag = "2")]
    kind: u32,
    /// The address of the first code.
    #[prost(uint64, tag = "3")]
    code_address: u64,
    #[prost(message, repeated, tag = "4")]
    pub symbols: Vec<FileSymbol>,
    /// Where that code is in an ELF file, and in a module's mapping.
    #[prost(message, optional, tag = "6")]
    file_offset: Option<Offset>,
    #[prost(message, optional, tag = "7")]
    module_offset: Option<Offset>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FileSymbol {
    #[prost(uint64, tag = "1")]
    pub address: u64,
    #[prost(uint32, tag = "2")]
    pub size: u32,
    #[prost(string, tag = "3")]
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct Offset {
    #[prost(uint64, tag = "1")]
    bytes: u64,
}

impl SymbolFile {
    /// A symbol's address less its offset in the object. Old files do not say where the code starts, and mean the
    /// `first_mapped` offset. `None` for a kind of file whose addresses are not understood.
    pub fn bias(&self, first_mapped: u64) -> Option<u64> {
        let known = |offset: Option<Offset>| offset.map(|it| it.bytes).filter(|bytes| *bytes != u64::MAX);
        match self.kind {
            KERNEL | DEX => Some(0),
            MODULE => Some(self.code_address.wrapping_sub(known(self.module_offset).unwrap_or(0))),
            ELF => Some(self.code_address.wrapping_sub(known(self.file_offset).unwrap_or(first_mapped))),
            _ => None,
        }
    }
}

fn sized<'a>(reader: &mut Reader<'a>) -> Option<Reader<'a>> {
    let size = reader.u32()?;
    Some(Reader::new(reader.bytes(size as usize)?, reader.endian()))
}

impl Field for SymbolFile {
    fn read(reader: &mut Reader) -> Option<Self> {
        SymbolFile::decode(sized(reader)?.rest()).ok()
    }

    fn write(&self, out: &mut Encoder) {
        out.u32(self.encoded_len() as u32).bytes(&self.encode_to_vec());
    }
}

/// As feature 128 lays it out.
#[derive(Clone, Debug, PartialEq)]
pub struct OldSymbolFile(pub SymbolFile);

impl Field for OldSymbolFile {
    fn read(reader: &mut Reader) -> Option<Self> {
        let mut entry = sized(reader)?;
        let (path, kind, code_address) = (text(entry.cstr()).into(), entry.u32()?, entry.u64()?);
        let symbols = (0..entry.u32()?)
            .map(|_| Some(FileSymbol { address: entry.u64()?, size: entry.u32()?, name: text(entry.cstr()).into() }));
        let (symbols, offset) = (symbols.collect::<Option<_>>()?, entry.u64().map(|bytes| Offset { bytes }));
        let [file_offset, module_offset] = [ELF, MODULE].map(|with_offset| offset.filter(|_| kind == with_offset));
        Some(OldSymbolFile(SymbolFile { path, kind, code_address, symbols, file_offset, module_offset }))
    }

    fn write(&self, out: &mut Encoder) {
        let (file, mut entry) = (&self.0, Encoder::new(out.endian()));
        entry.bytes(file.path.as_bytes()).u8(0).u32(file.kind).u64(file.code_address).u32(file.symbols.len() as u32);
        for symbol in &file.symbols {
            entry.u64(symbol.address).u32(symbol.size).bytes(symbol.name.as_bytes()).u8(0);
        }
        entry.words(file.file_offset.or(file.module_offset).map(|offset| offset.bytes).as_slice());
        out.u32(entry.as_bytes().len() as u32).bytes(entry.as_bytes());
    }
}
