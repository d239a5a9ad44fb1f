//! The header: attrs and features, from the sections of a file or the first records of a pipe.

pub(crate) mod preamble;
mod sections;

use std::ops::Range;
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::attr::flag;
use crate::bytes::{Endian, Reader, text};
use crate::error::{Error, Flaw, FlawKind};
use crate::events::{Event, EventIndex};
use crate::features::{ConvertedFrom, Feature, Features};
use crate::record::{Record, RecordKind, Records};
use crate::tracepoint::TracingData;
use crate::{attr, event_name};

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
pub(crate) const PIPE_HEADER_SIZE: u64 = 16;
pub(crate) const FILE_HEADER_SIZE: u64 = 104;
const HEADER_SIZE_WITHOUT_FEATURES: u64 = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    File,
    Pipe,
}

/// All that a recording says before its first sample.
#[derive(Debug)]
pub struct Header {
    pub form: Form,
    pub endian: Endian,
    /// Never empty.
    pub events: Vec<Event>,
    pub event_index: EventIndex,
    pub features: Features,
    /// The size of every feature's section, readable or not.
    pub feature_sizes: Vec<(Feature, usize)>,
    /// Where each of those sections starts in the file.
    pub(crate) feature_starts: Vec<usize>,
    /// The records of a pipe's header that say more of its events.
    pub event_updates: Vec<u8>,
    pub tracing: Option<TracingData>,
    pub flaws: Vec<Flaw>,
}

impl Header {
    pub fn records_switches(&self) -> bool {
        self.events.iter().any(|event| event.attr.has(flag::CONTEXT_SWITCH))
    }

    /// `None` for a profile that was recorded as perf.data.
    #[inline]
    pub fn conversion(&self) -> Option<&ConvertedFrom> {
        self.features.converted_from.as_ref()
    }

    pub(crate) fn is_cut_short(&self) -> bool {
        self.flaws.iter().any(|flaw| matches!(flaw.kind, FlawKind::Unfinished | FlawKind::Truncated))
    }
}

pub(crate) fn byte_order(bytes: &[u8], path: &Path) -> Result<Endian, Error> {
    let is_magic = |endian: &Endian| endian.u64(bytes, 0) == Some(MAGIC);
    [Endian::Little, Endian::Big].into_iter().find(is_magic).ok_or_else(|| match bytes {
        [] => Error::Empty { path: path.into() },
        _ => Error::Foreign {
            path: path.into(),
            found: "PERFILE2 is missing; name a file that `perfql record` or `perf record` wrote",
        },
    })
}

/// The header, and where the records lie.
pub(crate) fn read(bytes: &[u8], path: &Path) -> Result<(Header, Range<usize>), Error> {
    let endian = byte_order(bytes, path)?;
    let mut parts = Parts {
        bytes,
        path,
        endian,
        events: Vec::new(),
        old_names: FxHashMap::default(),
        features: Features::default(),
        feature_sizes: Vec::new(),
        feature_starts: Vec::new(),
        flaws: Vec::new(),
    };
    let (form, data) = match parts.word(8)? {
        PIPE_HEADER_SIZE => (Form::Pipe, PIPE_HEADER_SIZE as usize..bytes.len()),
        size @ (HEADER_SIZE_WITHOUT_FEATURES | FILE_HEADER_SIZE) => (Form::File, parts.read_sections(size)?),
        size => return Err(parts.damaged(8, format!("the header size is {size}, not 16 or 104"))),
    };
    let updates = match form {
        Form::Pipe => parts.read_preamble(data.clone())?,
        Form::File => {
            parts.read_inline_tracing_data(data.clone());
            parts.features.packed_from.as_ref().map(|packed| packed.event_updates.clone()).unwrap_or_default()
        }
    };
    Ok((parts.finish(form, updates)?, data))
}

struct Parts<'a> {
    bytes: &'a [u8],
    path: &'a Path,
    endian: Endian,
    events: Vec<Event>,
    /// Names by config, from perf before 3.12.
    old_names: FxHashMap<u64, String>,
    features: Features,
    feature_sizes: Vec<(Feature, usize)>,
    feature_starts: Vec<usize>,
    flaws: Vec<Flaw>,
}

impl Parts<'_> {
    fn damaged(&self, offset: usize, what: impl Into<String>) -> Error {
        Error::Damaged { path: self.path.into(), offset: offset as u64, what: what.into() }
    }

    fn word(&self, offset: usize) -> Result<u64, Error> {
        self.endian
            .u64(self.bytes, offset)
            .ok_or_else(|| self.damaged(self.bytes.len(), "the file ends inside its header"))
    }

    fn read_old_name(&mut self, entry: &[u8]) {
        if let Some(config) = self.endian.u64(entry, 0) {
            self.old_names.entry(config).or_insert_with(|| text(&entry[8..]).into_owned());
        }
    }

    fn read_feature(&mut self, feature: Feature, at: usize, section: &[u8]) {
        self.feature_sizes.push((feature, section.len()));
        self.feature_starts.push(section.as_ptr().addr() - self.bytes.as_ptr().addr());
        if let Err(fault) = self.features.read_section(feature, Reader::new(section, self.endian)) {
            let message = format!(
                "the header feature {feature} at byte {at} of {} {fault}; the rest of the profile is unaffected",
                self.path.display()
            );
            self.flaws.push(Flaw { kind: FlawKind::BadFeature, message });
        }
    }

    /// Older versions of simpleperf keep it in the first record.
    fn read_inline_tracing_data(&mut self, data: Range<usize>) {
        let bytes = self.bytes;
        let first = Record::at(&bytes[..data.end], data.start, self.endian);
        if let Some(section) =
            first.filter(|it| it.kind == RecordKind::HEADER_TRACING_DATA).and_then(|it| it.body.get(4..))
            && self.features.tracing_data.is_none()
        {
            self.read_feature(Feature::TRACING_DATA, data.start, section);
        }
    }

    fn finish(mut self, form: Form, event_updates: Vec<u8>) -> Result<Header, Error> {
        if self.events.is_empty() {
            return Err(self.damaged(if form == Form::Pipe { 16 } else { 32 }, "the recording describes no event"));
        }
        let tracing = self.features.tracing_data.as_ref().and_then(|raw| TracingData::parse(&raw.0));
        if tracing.is_none() && self.features.tracing_data.is_some() {
            let message = format!(
                "the header feature TRACING_DATA of {} is malformed, so tracepoint fields are missing; record the profile again",
                self.path.display()
            );
            self.flaws.push(Flaw { kind: FlawKind::BadFeature, message });
        }
        self.assign_groups();
        let event_index = EventIndex::new(&self.events);
        self.assign_names(&event_index, tracing.as_ref());
        preamble::apply_updates(
            &mut self.events,
            &event_index,
            Records::new(&event_updates, 0..event_updates.len(), self.endian),
        );
        self.flaws.extend(self.features.packed_from.iter().flat_map(|packed| packed.flaws.clone()));
        let Parts { endian, events, features, feature_sizes, feature_starts, flaws, .. } = self;
        Ok(Header {
            form,
            endian,
            events,
            event_index,
            features,
            feature_sizes,
            feature_starts,
            event_updates,
            tracing,
            flaws,
        })
    }

    fn assign_groups(&mut self) {
        for group in self.features.group_desc.iter().flatten() {
            let leader = group.leader as usize;
            let members = self.events.iter_mut().skip(leader).take(group.members as usize);
            // Sound groups do not overlap, which bounds the work on unsound ones.
            for member in members.take_while(|member| member.group_leader.is_none()) {
                member.group_leader = Some(leader);
            }
        }
    }

    fn assign_names(&mut self, index: &EventIndex, tracing: Option<&TracingData>) {
        let described = self.features.event_desc.as_ref().map_or(&[][..], |desc| &desc.0);
        for (position, desc) in described.iter().enumerate() {
            let by_position = (described.len() == self.events.len()).then_some(position);
            let owner = desc.ids.first().filter(|&&id| id != 0).and_then(|&id| index.event_of(id)).or(by_position);
            if let Some(owner) = owner {
                self.events[owner].name.clone_from(&desc.name);
            }
        }
        for event in self.events.iter_mut().filter(|event| event.name.is_empty()) {
            let attr = &event.attr;
            let recorded = (attr.kind == attr::kind::TRACEPOINT).then(|| {
                let format = tracing.and_then(|tracing| tracing.format(attr.config));
                let old = || self.old_names.get(&attr.config).cloned();
                format.map(|format| format!("{}:{}", format.system, format.name)).or_else(old)
            });
            event.name = recorded.flatten().unwrap_or_else(|| event_name::from_attr(attr));
        }
    }
}
