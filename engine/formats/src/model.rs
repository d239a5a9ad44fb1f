//! What every reader gives. Samples refer to stacks, threads and tags by their index.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::error::Error;
use crate::stacks::Stacks;

const MOST_SAMPLES: usize = 1 << 27;
/// Of each: names, locations, threads and sets of tags.
pub(crate) const MOST_ENTRIES: usize = 1 << 24;
const MOST_OBJECTS: usize = 1 << 20;
pub(crate) const MOST_EVENTS: usize = 64;
/// Longer names are cut.
const LONGEST_TEXT: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pprof,
    Folded,
    Jfr,
    V8,
    Speedscope,
    Firefox,
}

impl Format {
    pub fn name(self) -> &'static str {
        ["pprof", "folded", "jfr", "v8", "speedscope", "firefox"][self as usize]
    }
}

/// The usual values of [`Event::unit`].
pub mod unit {
    pub const NANOSECONDS: &str = "ns";
    pub const BYTES: &str = "bytes";
    pub const OBJECTS: &str = "objects";
    pub const SAMPLES: &str = "samples";
    pub const EVENTS: &str = "events";
    /// Weights with fractions and no unit are multiplied by a million.
    pub const MILLIONTHS: &str = "millionths";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The event says where running time went.
    Time,
    Count,
    /// A state at one moment, or a total since the process began, so that several files do not add up.
    Snapshot,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub name: String,
    pub unit: Option<String>,
    pub role: Role,
}

/// An index of [`Profile::texts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(pub u32);

/// How an object's code is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Addressing {
    /// By names, which the file has.
    Names,
    FileOffsets,
    /// By addresses that count from the object's first segment.
    FromBase,
    /// By offsets that no file can name.
    Opaque,
}

/// A binary or a script. Its path is empty if the format has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    pub path: Text,
    pub build_id: Option<Vec<u8>>,
    pub is_kernel: bool,
    pub addressing: Addressing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Text,
    /// The function with its parameters.
    pub signature: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub start_line: Option<u32>,
}

impl Frame {
    pub(crate) fn of(function: Text) -> Frame {
        Frame { function, signature: None, file: None, line: None, start_line: None }
    }
}

/// One call in a stack. `object` is an index of [`Profile::objects`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The inlined frames, innermost first, and then the real one.
    Named {
        object: u32,
        frames: Box<[Frame]>,
    },
    Unnamed {
        object: u32,
        offset: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub name: Option<Text>,
}

/// 0 stands for a time, count, thread or tags that the file does not give.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// In nanoseconds.
    pub time: u64,
    pub period: u64,
    /// How many samples the row stands for.
    pub count: u32,
    pub stack: u32,
    pub thread: u32,
    pub tags: u32,
    pub event: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarningKind {
    Damaged,
    SkippedLines,
    BrokenStacks,
    Ambiguous,
}

#[derive(Clone, Debug)]
pub struct Warning {
    pub kind: WarningKind,
    pub count: u64,
    pub message: String,
}

type Table<T> = IndexSet<T, FxBuildHasher>;

#[derive(Debug)]
pub struct Profile {
    pub format: Format,
    /// Never empty.
    pub events: Vec<Event>,
    /// The index of the event that the format's own tools show first.
    pub default_event: usize,
    /// In order of time, if they have any.
    pub samples: Vec<Sample>,
    pub stacks: Stacks,
    pub locations: Table<Location>,
    pub objects: Table<Object>,
    pub threads: Table<Thread>,
    /// Each is a list of keys and values, sorted and with no key twice.
    pub tags: Table<Box<[(Text, Text)]>>,
    pub texts: Table<Box<str>>,
    /// When the recording began and ended, on the samples' clock.
    pub span: Option<(u64, u64)>,
    /// The nanoseconds from 1970 to that clock's 0.
    pub epoch: Option<u64>,
    /// Whether it covers a program from its start to its end, if the file tells.
    pub is_whole_run: Option<bool>,
    pub warnings: Vec<Warning>,
}

impl Profile {
    pub(crate) fn new(format: Format) -> Profile {
        Profile {
            format,
            events: Vec::new(),
            default_event: 0,
            samples: Vec::new(),
            stacks: Stacks::default(),
            locations: Table::default(),
            objects: Table::default(),
            threads: Table::from_iter([Thread::default()]),
            tags: Table::from_iter([Box::default()]),
            texts: Table::default(),
            span: None,
            epoch: None,
            is_whole_run: None,
            warnings: Vec::new(),
        }
    }

    pub fn text(&self, text: Text) -> &str {
        &self.texts[text.0 as usize]
    }

    pub(crate) fn add_text(&mut self, text: &str) -> Text {
        let text = &text[..text.floor_char_boundary(LONGEST_TEXT)];
        Text(self.texts.get_index_of(text).unwrap_or_else(|| self.texts.insert_full(text.into()).0) as u32)
    }

    /// `None` for a text that is empty.
    pub(crate) fn add_some_text(&mut self, text: &str) -> Option<Text> {
        (!text.is_empty()).then(|| self.add_text(text))
    }

    /// The index of the event with this name, which is added if it is new.
    pub(crate) fn add_event(&mut self, name: &str, unit: Option<&str>, role: Role) -> u8 {
        let known = self.events.iter().position(|event| event.name == name && event.unit.as_deref() == unit);
        known.unwrap_or_else(|| {
            self.events.push(Event { name: name.into(), unit: unit.map(String::from), role });
            self.events.len() - 1
        }) as u8
    }

    pub(crate) fn add_object(&mut self, object: Object) -> u32 {
        self.objects.insert_full(object).0 as u32
    }

    /// An object that is known by its path alone.
    pub(crate) fn add_named_object(&mut self, path: &str, is_kernel: bool) -> u32 {
        let path = self.add_text(path);
        self.add_object(Object { path, build_id: None, is_kernel, addressing: Addressing::Names })
    }

    pub(crate) fn add_location(&mut self, location: Location) -> u32 {
        self.locations.insert_full(location).0 as u32
    }

    /// A location in which nothing is inlined.
    pub(crate) fn add_frame(&mut self, object: u32, frame: Frame) -> u32 {
        self.add_location(Location::Named { object, frames: [frame].into() })
    }

    /// Ids that are negative or too large count as unknown.
    pub(crate) fn add_thread(&mut self, pid: Option<i64>, tid: Option<i64>, name: &str) -> u32 {
        let [pid, tid] = [pid, tid].map(|id| i32::try_from(id?).ok().filter(|id| *id > 0));
        let name = self.add_some_text(name);
        self.threads.insert_full(Thread { pid, tid, name }).0 as u32
    }

    /// The values of a key that repeats are joined by commas.
    pub(crate) fn add_tags(&mut self, tags: &mut [(Text, Text)]) -> u32 {
        tags.sort_by_key(|(key, _)| *key);
        if let Some(known) = self.tags.get_index_of(&*tags) {
            return known as u32;
        }
        let joined = tags.chunk_by(|a, b| a.0 == b.0).map(|same| match same {
            [only] => *only,
            _ => {
                let values = Vec::from_iter(same.iter().take(64).map(|(_, value)| self.text(*value))).join(",");
                (same[0].0, self.add_text(&values))
            }
        });
        let joined = joined.collect();
        self.tags.insert_full(joined).0 as u32
    }

    /// Leaves out a sample that weighs nothing.
    pub(crate) fn add_sample(&mut self, sample: Sample) -> Result<(), Error> {
        if sample.period > i64::MAX as u64 {
            return Err(Error::damaged(format!("a sample weighs {}, which no recording can", sample.period)));
        }
        if self.samples.len() == MOST_SAMPLES {
            return Err(Error::too_many(MOST_SAMPLES, "samples"));
        }
        self.samples.extend((sample.period > 0).then_some(sample));
        self.check_size()
    }

    pub(crate) fn check_size(&self) -> Result<(), Error> {
        if self.texts.len().max(self.locations.len()).max(self.threads.len()).max(self.tags.len()) > MOST_ENTRIES {
            return Err(Error::too_many(MOST_ENTRIES, "distinct names, frames, threads or tags"));
        }
        if self.objects.len() > MOST_OBJECTS { Err(Error::too_many(MOST_OBJECTS, "objects")) } else { Ok(()) }
    }

    pub fn warn(&mut self, kind: WarningKind, count: u64, message: String) {
        self.warnings.push(Warning { kind, count, message });
    }

    pub(crate) fn finished(mut self) -> Result<Profile, Error> {
        self.check_size()?;
        if self.events.is_empty() {
            self.add_event("samples", Some(unit::SAMPLES), Role::Count);
        }
        if !self.samples.is_sorted_by_key(|sample| sample.time) {
            self.samples.sort_by_key(|sample| sample.time);
        }
        Ok(self)
    }
}

/// A time that a file gives as a float, in nanoseconds. It is never 0, which stands for none.
pub(crate) fn time_of(nanoseconds: f64) -> u64 {
    (nanoseconds.round() as i64).max(1) as u64
}

/// A weight that a file gives as a float.
pub(crate) fn period_of(weight: f64) -> Result<u64, Error> {
    if weight < 0.0 { Err(Error::negative_weight()) } else { Ok(weight.round() as u64) }
}
