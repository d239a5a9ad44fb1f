//! One chunk, which is complete in itself: its header, events and constant pools. Values are read where they lie.

use std::borrow::Cow;
use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, JfrString};
use super::metadata::{Field, Layout, Metadata};

const HEADER_BYTES: usize = 68;
const METADATA: i64 = 0;
const CHECKPOINT: i64 = 1;
const DEEPEST_VALUE: usize = 16;
/// A sound file needs about 10. One whose entries all refer to a huge value would need billions.
const STEPS_FOR_EACH_BYTE: usize = 200;

/// Where a chunk is damaged, counted from its start, and how.
pub(super) type Damage = (usize, &'static str);

pub(super) struct Chunk<'a> {
    pub bytes: &'a [u8],
    /// Nanoseconds since 1970, and from then on.
    pub start: u64,
    pub duration: u64,
    start_ticks: i64,
    ticks_a_second: i64,
    pub metadata: Metadata,
    /// By class: where the value of each key lies.
    pools: Vec<FxHashMap<i64, usize>>,
    steps_left: Cell<usize>,
}

impl<'a> Chunk<'a> {
    /// The chunk at the start of `bytes`.
    pub fn read(bytes: &'a [u8]) -> Result<Chunk<'a>, Damage> {
        let header =
            bytes.first_chunk::<HEADER_BYTES>().ok_or((bytes.len(), "the file ends inside a chunk's header"))?;
        if !header.starts_with(b"FLR\0\0\x02") {
            return Err((0, "no chunk of version 2 begins there, as JDK 11 and 8u262 and all later ones write"));
        }
        let word = |at: usize| header[at..].first_chunk().map_or(0, |word| i64::from_be_bytes(*word));
        let (size, metadata_at) = (word(8) as usize, word(24) as usize);
        if size < HEADER_BYTES || metadata_at == 0 {
            return Err((8, "the recorder did not finish this chunk"));
        }
        let bytes = bytes.get(..size).ok_or((bytes.len(), "the file ends inside a chunk"))?;
        let described = event_at(bytes, metadata_at).filter(|(kind, ..)| *kind == METADATA);
        let metadata = described
            .and_then(|(_, fields, _)| Metadata::read(fields))
            .ok_or((metadata_at, "the metadata is malformed"))?;
        let mut chunk = Chunk {
            bytes,
            start: word(32).max(0) as u64,
            duration: word(40).max(0) as u64,
            start_ticks: word(48),
            ticks_a_second: Some(word(56)).filter(|ticks| *ticks > 0).ok_or((56, "the clock has no speed"))?,
            pools: vec![FxHashMap::default(); metadata.classes.len()],
            metadata,
            steps_left: Cell::new(STEPS_FOR_EACH_BYTE * size),
        };
        // A key may point forwards, so all pools are found before any is used.
        let mut at = HEADER_BYTES;
        while at < size {
            let (kind, fields, end) = event_at(bytes, at).ok_or((at, "an event has an impossible size"))?;
            if kind == CHECKPOINT {
                chunk.read_checkpoint(fields).ok_or((at, "a constant pool is malformed"))?;
            }
            at = end;
        }
        Ok(chunk)
    }

    fn read_checkpoint(&mut self, mut cursor: Cursor<'a>) -> Option<()> {
        let _start_duration_and_link = [cursor.integer()?, cursor.integer()?, cursor.integer()?];
        let _kind = cursor.bytes(1)?;
        for _ in 0..cursor.count()? {
            let class = self.metadata.class_of(cursor.integer()?)?;
            for _ in 0..cursor.count()? {
                let key = cursor.integer()?;
                self.pools[class].entry(key).or_insert(cursor.at);
                self.skip_value(class, &mut cursor, 0)?;
            }
        }
        Some(())
    }

    /// Each event of a known class, with its offset.
    pub fn events(&self) -> impl Iterator<Item = (usize, Value<'_>)> {
        let first = event_at(self.bytes, HEADER_BYTES).map(|event| (HEADER_BYTES, event));
        let all = std::iter::successors(first, |(_, (.., end))| Some((*end, event_at(self.bytes, *end)?)));
        all.filter(|(_, (kind, ..))| *kind > CHECKPOINT).filter_map(|(at, (kind, cursor, _))| {
            Some((at, Value { chunk: self, class: self.metadata.class_of(kind)?, cursor }))
        })
    }

    pub fn nanoseconds(&self, ticks: i64) -> i64 {
        (ticks as f64 * 1e9 / self.ticks_a_second as f64).round() as i64
    }

    /// From the chunk's start.
    pub fn time_of(&self, ticks: i64) -> i64 {
        self.nanoseconds(ticks.wrapping_sub(self.start_ticks))
    }

    /// Whether reading has taken so many steps that values are no longer given.
    pub fn is_exhausted(&self) -> bool {
        self.steps_left.get() == 0
    }

    fn take_steps(&self, count: usize) -> Option<()> {
        self.steps_left.set(self.steps_left.get().saturating_sub(count));
        (!self.is_exhausted()).then_some(())
    }

    fn string(&self, cursor: &mut Cursor<'a>) -> Option<JfrString<'a>> {
        let (start, string) = (cursor.at, cursor.string()?);
        self.take_steps((cursor.at - start) / 8).map(|()| string)
    }

    fn skip_value(&self, class: usize, cursor: &mut Cursor<'a>, depth: usize) -> Option<()> {
        let class = &self.metadata.classes[class];
        self.take_steps(1)?;
        match class.layout {
            Layout::Fixed(size) => cursor.bytes(size).map(drop),
            Layout::Integer => cursor.integer().map(drop),
            Layout::String => self.string(cursor).map(drop),
            Layout::Fields if depth == DEEPEST_VALUE => None,
            Layout::Fields => class.fields.iter().try_for_each(|field| self.skip_field(field, cursor, depth + 1)),
        }
    }

    fn skip_field(&self, field: &Field, cursor: &mut Cursor<'a>, depth: usize) -> Option<()> {
        let count = if field.is_array { cursor.count()? } else { 1 };
        self.take_steps(count)?;
        (0..count).try_for_each(|_| match field.is_pooled {
            true => cursor.integer().map(drop),
            false => self.skip_value(field.class, cursor, depth),
        })
    }
}

/// An event's type, a cursor over its fields, and its end.
fn event_at(bytes: &[u8], at: usize) -> Option<(i64, Cursor<'_>, usize)> {
    let mut cursor = Cursor::new(bytes, at);
    let end = at.checked_add(cursor.integer()?.try_into().ok()?)?;
    let mut cursor = Cursor::new(bytes.get(..end)?, cursor.at);
    Some((cursor.integer()?, cursor, end))
}

/// An event, or a value of any class. Fields are found by name, since their order differs between writers.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    chunk: &'a Chunk<'a>,
    pub class: usize,
    cursor: Cursor<'a>,
}

impl<'a> Value<'a> {
    /// Several numbers or keys in one pass. `slots` has each field's place among them. `None` if the value is cut short.
    pub fn integers<const N: usize>(mut self, slots: &[Option<usize>]) -> Option<[Option<i64>; N]> {
        let mut found = [None; N];
        for (field, slot) in self.chunk.metadata.classes[self.class].fields.iter().zip(slots) {
            match slot {
                Some(slot) => found[*slot] = Some(self.cursor.integer()?),
                None => self.chunk.skip_field(field, &mut self.cursor, 0)?,
            }
        }
        Some(found)
    }

    fn find(mut self, name: &str) -> Option<(&'a Field, Cursor<'a>)> {
        for field in &self.chunk.metadata.classes[self.class].fields {
            if field.name == name {
                return Some((field, self.cursor));
            }
            self.chunk.skip_field(field, &mut self.cursor, 0)?;
        }
        None
    }

    /// A number, a flag, or the key of a pooled value.
    pub fn integer(self, name: &str) -> Option<i64> {
        let (field, mut cursor) = self.find(name)?;
        match self.chunk.metadata.classes[field.class].layout {
            Layout::Fixed(1) if !field.is_pooled => Some(cursor.bytes(1)?[0].into()),
            _ => cursor.integer(),
        }
    }

    /// `None` also for a key that no pool has.
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        let (field, mut cursor) = self.find(name)?;
        if field.is_pooled {
            self.pooled(field.class, cursor.integer()?)
        } else {
            Some(Value { class: field.class, cursor, ..self })
        }
    }

    fn pooled(self, class: usize, key: i64) -> Option<Value<'a>> {
        Some(Value { class, cursor: Cursor::new(self.chunk.bytes, *self.chunk.pools[class].get(&key)?), ..self })
    }

    pub fn items(self, name: &str) -> impl Iterator<Item = Value<'a>> {
        let array = self.find(name).filter(|(field, _)| field.is_array && !field.is_pooled);
        array.into_iter().flat_map(move |(field, mut cursor)| {
            (0..cursor.count().unwrap_or(0)).map_while(move |_| {
                let item = Value { class: field.class, cursor, ..self };
                self.chunk.skip_value(field.class, &mut cursor, 0).map(|()| item)
            })
        })
    }

    /// A string, or that of a class that only wraps one, such as a symbol.
    pub fn text(self, name: &str) -> Option<Cow<'a, str>> {
        let mut value = self.get(name)?;
        for _ in 0..DEEPEST_VALUE {
            let class = &self.chunk.metadata.classes[value.class];
            value = match class.layout {
                Layout::String => match self.chunk.string(&mut value.cursor)? {
                    JfrString::Inline(text) => return Some(text),
                    JfrString::Pooled(key) => value.pooled(value.class, key)?,
                    JfrString::Null => return None,
                },
                _ => value.get(&class.fields.first()?.name)?,
            };
        }
        None
    }
}
