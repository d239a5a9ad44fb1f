//! The protobuf messages of kept names. They are a stored format: a tag never changes its meaning.
//!
//! `KeptObjects` has an entry for each object, known by its path, its build id and what else tells it apart, such as an
//! inode or a pid. An entry has four zstd frames, each a message: names by offset and time, lines and inlined
//! functions, unwinding rules, and code. A frame expands to at most 1 GiB, and to at most 256 times its size or 1 MiB.

use std::io::Read;

use prost::Message;

/// One part expands to at most this, and to at most `MAX_RATIO` times its size or a MiB.
const MAX_PART: u64 = 1 << 30;
const MAX_RATIO: u64 = 256;
const COMPRESSION_LEVEL: i32 = 3;

/// The names that a profile keeps in its own file.
#[derive(Clone, PartialEq, Message)]
pub struct KeptObjects {
    #[prost(message, repeated, tag = "1")]
    pub objects: Vec<KeptObject>,
}

/// Which of a profile's objects the answers are for.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Message)]
pub struct ObjectKey {
    #[prost(string, tag = "1")]
    pub path: String,
    /// In hex.
    #[prost(string, optional, tag = "2")]
    pub build_id: Option<String>,
    /// What tells apart objects with one path and build id.
    #[prost(uint64, repeated, tag = "3")]
    pub variant: Vec<u64>,
}

/// Each part is a zstd frame of its own, so that a query expands only what it needs. An empty one was not kept.
#[derive(Clone, PartialEq, Message)]
pub struct KeptObject {
    #[prost(message, required, tag = "1")]
    pub key: ObjectKey,
    #[prost(bytes, tag = "2")]
    pub(crate) names: Vec<u8>,
    #[prost(bytes, tag = "3")]
    pub(crate) lines: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub(crate) unwinding: Vec<u8>,
    #[prost(bytes, tag = "5")]
    pub(crate) code: Vec<u8>,
    /// Since version 2.
    #[prost(bytes, tag = "6")]
    pub(crate) listings: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Names {
    #[prost(message, repeated, tag = "1")]
    pub symbols: Vec<Symbol>,
    /// By rising `from_time`. Of those that cover an offset at a time, the last counts.
    #[prost(message, repeated, tag = "2")]
    pub pieces: Vec<Piece>,
    /// The return offsets that follow no call, in rising order.
    #[prost(uint64, repeated, tag = "3")]
    pub planted_returns: Vec<u64>,
    #[prost(message, optional, tag = "4")]
    pub problem: Option<Problem>,
    /// Since version 2. Absent if the object's file was not available.
    #[prost(message, optional, tag = "5")]
    pub thread_starts: Option<ThreadStarts>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ThreadStarts {
    /// The kept offsets at which a complete stack may end, in ascending order.
    #[prost(uint64, repeated, tag = "1")]
    pub offsets: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Symbol {
    #[prost(uint64, tag = "1")]
    pub start: u64,
    #[prost(uint64, tag = "2")]
    pub size: u64,
    #[prost(string, tag = "3")]
    pub name: String,
    /// If it differs from the name.
    #[prost(string, optional, tag = "4")]
    pub signature: Option<String>,
}

/// Offsets that have one symbol, or none.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message)]
pub(crate) struct Piece {
    #[prost(uint64, tag = "1")]
    pub from_time: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub size: u64,
    #[prost(uint32, optional, tag = "4")]
    pub symbol: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Problem {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub reason: String,
    #[prost(string, tag = "3")]
    pub fix: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Lines {
    /// Paths and names of functions, which frames refer to by position.
    #[prost(string, repeated, tag = "1")]
    pub texts: Vec<String>,
    /// By rising offset and symbol.
    #[prost(message, repeated, tag = "2")]
    pub places: Vec<SourceAtOffset>,
    #[prost(message, optional, tag = "3")]
    pub problem: Option<Problem>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SourceAtOffset {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    /// The symbol, which tells apart JIT code that was at the same offset at different times.
    #[prost(uint32, optional, tag = "2")]
    pub symbol: Option<u32>,
    #[prost(message, optional, tag = "3")]
    pub line: Option<Line>,
    /// Innermost first.
    #[prost(message, repeated, tag = "4")]
    pub frames: Vec<Frame>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Line {
    #[prost(uint32, tag = "1")]
    pub path: u32,
    #[prost(uint32, tag = "2")]
    pub number: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Frame {
    #[prost(uint32, optional, tag = "1")]
    pub function: Option<u32>,
    #[prost(message, optional, tag = "2")]
    pub line: Option<Line>,
    #[prost(uint32, optional, tag = "3")]
    pub function_line: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Unwinding {
    /// By rising offset and `is_return`.
    #[prost(message, repeated, tag = "1")]
    pub rules: Vec<Rule>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Rule {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    /// Whether the offset is the last byte of a call.
    #[prost(bool, tag = "2")]
    pub is_return: bool,
    #[prost(bool, tag = "3")]
    pub is_signal_frame: bool,
    /// The canonical frame address: `register` plus `offset`, unless there is an `expression`.
    #[prost(message, required, tag = "4")]
    pub frame: Value,
    #[prost(message, repeated, tag = "5")]
    pub saved: Vec<Value>,
}

/// How to get the caller's `register`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Value {
    #[prost(uint32, tag = "1")]
    pub register: u32,
    /// From the canonical frame address.
    #[prost(sint64, optional, tag = "2")]
    pub offset: Option<i64>,
    #[prost(bytes, optional, tag = "3")]
    pub expression: Option<Vec<u8>>,
    #[prost(uint32, optional, tag = "4")]
    pub other_register: Option<u32>,
    /// Whether the offset or expression gives the value's address.
    #[prost(bool, tag = "5")]
    pub is_in_memory: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Code {
    /// By rising symbol.
    #[prost(message, repeated, tag = "1")]
    pub functions: Vec<FunctionCode>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FunctionCode {
    #[prost(uint32, tag = "1")]
    pub symbol: u32,
    #[prost(bytes, tag = "2")]
    pub bytes: Vec<u8>,
}

/// What annotations show of the functions in [`Code`].
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Listings {
    /// Paths and names, which frames and references refer to by position.
    #[prost(string, repeated, tag = "1")]
    pub texts: Vec<String>,
    /// By rising symbol.
    #[prost(message, repeated, tag = "2")]
    pub functions: Vec<Listing>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Listing {
    #[prost(uint32, tag = "1")]
    pub symbol: u32,
    #[prost(message, repeated, tag = "2")]
    pub stretches: Vec<Stretch>,
    #[prost(message, repeated, tag = "3")]
    pub references: Vec<Reference>,
}

/// Instructions with the same source, up to the next stretch.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Stretch {
    /// The stretch's offset, as a delta from the previous stretch of the function.
    #[prost(uint64, tag = "1")]
    pub advance: u64,
    /// Innermost first.
    #[prost(message, repeated, tag = "2")]
    pub frames: Vec<Frame>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Reference {
    /// The instruction's offset, less that of the function's reference before it.
    #[prost(uint64, tag = "1")]
    pub advance: u64,
    #[prost(uint32, tag = "2")]
    pub name: u32,
    #[prost(bool, tag = "3")]
    pub is_callee: bool,
}

fn most_expanded(compressed: &[u8]) -> u64 {
    (compressed.len() as u64 * MAX_RATIO).clamp(1 << 20, MAX_PART)
}

pub(crate) fn compress(part: &impl Message) -> Vec<u8> {
    let plain = part.encode_to_vec();
    let mut compressed = zstd::bulk::compress(&plain, COMPRESSION_LEVEL).expect("any bytes compress");
    // Zeros after the frame keep a part that compresses too well within the ratio that readers allow.
    if most_expanded(&compressed) < plain.len() as u64 {
        compressed.resize(compressed.len().max(plain.len().div_ceil(MAX_RATIO as usize)), 0);
    }
    compressed
}

/// `None` if the part is absent, damaged or too large.
pub(crate) fn expand<T: Message + Default>(compressed: &[u8]) -> Option<T> {
    let (mut plain, most) = (Vec::new(), most_expanded(compressed));
    let decoder = zstd::Decoder::with_buffer(compressed).ok().filter(|_| !compressed.is_empty())?.single_frame();
    decoder.take(most + 1).read_to_end(&mut plain).ok().filter(|size| *size as u64 <= most)?;
    T::decode(&*plain).ok()
}

impl KeptObjects {
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::decode(bytes).ok()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }
}

impl From<crate::Problem> for Problem {
    fn from(crate::Problem { kind, reason, fix }: crate::Problem) -> Self {
        Problem { kind: kind.as_str().into(), reason, fix }
    }
}

impl From<Problem> for crate::Problem {
    fn from(Problem { kind, reason, fix }: Problem) -> Self {
        crate::Problem { kind: crate::ProblemKind::named(&kind).unwrap_or(crate::ProblemKind::Missing), reason, fix }
    }
}
