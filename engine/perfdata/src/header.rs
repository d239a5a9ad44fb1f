//! The header: attrs and features, from the sections of a file or the first records of a pipe.

use std::ops::Range;
use std::path::Path;

use crate::attr::{self, Attr};
use crate::bytes::{Endian, Reader, text};
use crate::error::{Error, Flaw, FlawKind};
use crate::event_name;
use crate::events::{Event, EventIndex};
use crate::features::{BuildId, Feature, Features};
use crate::record::{Record, RecordKind, Records};
use crate::tracepoint::TracingData;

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
    pub tracing: Option<TracingData>,
    pub flaws: Vec<Flaw>,
}

impl Header {
    pub(crate) fn is_cut_short(&self) -> bool {
        self.flaws.iter().any(|flaw| matches!(flaw.kind, FlawKind::Unfinished | FlawKind::Truncated))
    }
}

pub(crate) fn byte_order(bytes: &[u8], path: &Path) -> Result<Endian, Error> {
    let is_magic = |endian: &Endian| endian.u64(bytes, 0) == Some(MAGIC);
    [Endian::Little, Endian::Big].into_iter().find(is_magic).ok_or_else(|| {
        let found = match bytes {
            [] => return Error::Empty { path: path.into() },
            _ if bytes.starts_with(b"PERFFILE") || bytes.starts_with(b"ELIFFREP") => {
                "the format of perf before Linux 3.4; convert it with `perf inject -i FILE -o NEW`"
            }
            [0x1f, 0x8b, ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [0xfd, b'7', b'z', ..]
            | [b'P', b'K', ..]
            | [b'B', b'Z', b'h', ..] => "a compressed archive begins; unpack it first",
            _ => "PERFILE2 is missing; name a file that `perf record` wrote",
        };
        Error::Foreign { path: path.into(), found }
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
        old_names: Vec::new(),
        features: Features::default(),
        feature_sizes: Vec::new(),
        flaws: Vec::new(),
    };
    let (form, data) = match parts.word(8)? {
        PIPE_HEADER_SIZE => (Form::Pipe, PIPE_HEADER_SIZE as usize..bytes.len()),
        size @ (HEADER_SIZE_WITHOUT_FEATURES | FILE_HEADER_SIZE) => (Form::File, parts.read_sections(size)?),
        size => return Err(parts.damaged(8, format!("the header size is {size}, not 16 or 104"))),
    };
    let updates = if form == Form::Pipe { parts.read_preamble(data.clone())? } else { Vec::new() };
    Ok((parts.finish(form, &updates)?, data))
}

struct Parts<'a> {
    bytes: &'a [u8],
    path: &'a Path,
    endian: Endian,
    events: Vec<Event>,
    /// Names by config, from perf before 3.12.
    old_names: Vec<(u64, String)>,
    features: Features,
    feature_sizes: Vec<(Feature, usize)>,
    flaws: Vec<Flaw>,
}

impl<'a> Parts<'a> {
    fn damaged(&self, offset: usize, what: impl Into<String>) -> Error {
        Error::Damaged { path: self.path.into(), offset: offset as u64, what: what.into() }
    }

    fn word(&self, offset: usize) -> Result<u64, Error> {
        self.endian
            .u64(self.bytes, offset)
            .ok_or_else(|| self.damaged(self.bytes.len(), "the file ends inside its header"))
    }

    /// The bytes named by the offset and size that stand at `at`.
    fn section(&self, at: usize) -> Option<Range<usize>> {
        let start = usize::try_from(self.endian.u64(self.bytes, at)?).ok()?;
        let end = start.checked_add(usize::try_from(self.endian.u64(self.bytes, at + 8)?).ok()?)?;
        (end <= self.bytes.len()).then_some(start..end)
    }

    fn read_sections(&mut self, header_size: u64) -> Result<Range<usize>, Error> {
        self.word(header_size as usize - 8)?;
        self.read_attrs()?;
        for entry in self.section(56).map_or(&[][..], |range| &self.bytes[range]).chunks_exact(72) {
            self.read_old_name(entry);
        }
        let (start, size, file) = (self.word(40)?, self.word(48)?, self.path.display());
        let start =
            usize::try_from(start).ok().filter(|start| (header_size as usize..=self.bytes.len()).contains(start));
        let start = start.ok_or_else(|| self.damaged(40, "the data section lies outside the file"))?;
        let (kind, message) = match self.section(40) {
            Some(data) if size > 0 || self.has_feature_table_at(start) => {
                if header_size == FILE_HEADER_SIZE {
                    self.read_features(data.end);
                }
                return Ok(data);
            }
            Some(_) => (
                FlawKind::Unfinished,
                format!(
                    "{file} was never finished, because its recorder was killed or still runs: every whole record is used, but the last moments and the header features are missing; stop a recorder with Ctrl-C"
                ),
            ),
            None => (
                FlawKind::Truncated,
                format!(
                    "{file} is truncated at byte {}, with {} of {size} bytes of data: every whole record is used, but the rest and the header features are missing; copy the file again",
                    self.bytes.len(),
                    self.bytes.len() - start
                ),
            ),
        };
        self.flaws.push(Flaw { kind, message });
        Ok(start..self.bytes.len())
    }

    /// Tells a finished recording of no records from one whose size was never filled in.
    fn has_feature_table_at(&self, start: usize) -> bool {
        let is_bare = start == self.bytes.len() && self.feature_bits().is_empty();
        is_bare
            || self.section(start).is_some_and(|first| first.start > start)
                && Record::at(self.bytes, start, self.endian).is_none_or(|record| record.kind.0 == 0)
    }

    fn read_attrs(&mut self) -> Result<(), Error> {
        let entry_size = usize::try_from(self.word(16)?).unwrap_or(usize::MAX);
        if entry_size < attr::MIN_SIZE + 16 {
            return Err(self.damaged(16, format!("an event description cannot be {entry_size} bytes long")));
        }
        let section =
            self.section(24).ok_or_else(|| self.damaged(24, "the event descriptions lie outside the file"))?;
        // Id lists that overlap could otherwise multiply the file's size.
        let mut id_budget = self.bytes.len();
        for at in section.clone().step_by(entry_size).take(section.len() / entry_size) {
            let ids_at = at + entry_size - 16;
            let attr = Attr::read(&mut Reader::new(&self.bytes[at..ids_at], self.endian));
            let attr = attr.ok_or_else(|| self.damaged(at + 4, "an event description has an impossible size"))?;
            let ids = self.section(ids_at).filter(|ids| ids.len() <= id_budget);
            let ids = ids.ok_or_else(|| self.damaged(ids_at, "an event's ids lie outside the file"))?;
            id_budget -= ids.len();
            let ids = Reader::new(&self.bytes[ids], self.endian).remaining_words().iter().collect();
            self.events.push(Event { attr, ids, ..Event::default() });
        }
        Ok(())
    }

    fn read_old_name(&mut self, entry: &[u8]) {
        if let Some(config) = self.endian.u64(entry, 0) {
            self.old_names.push((config, text(&entry[8..]).into_owned()));
        }
    }

    fn feature_bits(&self) -> Vec<Feature> {
        let bits = |width: u32| -> Vec<Feature> {
            let word = |bit: u32| {
                let at = 72 + (bit / width * width / 8) as usize;
                if width == 64 {
                    self.endian.u64(self.bytes, at)
                } else {
                    self.endian.u32(self.bytes, at).map(u64::from)
                }
            };
            (0..256).filter(|&bit| word(bit).is_some_and(|word| word >> (bit % width) & 1 == 1)).map(Feature).collect()
        };
        // The bitmap is in words of the writer's `long`, which matters only in big-endian files.
        let (wide, narrow) = (bits(64), bits(32));
        if !wide.contains(&Feature::HOSTNAME) && narrow.contains(&Feature::HOSTNAME) { narrow } else { wide }
    }

    fn read_features(&mut self, table: usize) {
        let mut missing = Vec::new();
        let mut budget = self.bytes.len();
        for (index, feature) in self.feature_bits().into_iter().enumerate() {
            match self.section(table + 16 * index).filter(|section| section.len() <= budget) {
                Some(section) => {
                    budget -= section.len();
                    self.read_feature(feature, section.start, &self.bytes[section]);
                }
                None => missing.push(feature.to_string()),
            }
        }
        if !missing.is_empty() {
            let (file, end, missing) = (self.path.display(), self.bytes.len(), missing.join(", "));
            let message = format!(
                "{file} is truncated at byte {end}: its records are whole, but the header features {missing} are missing; copy the file again"
            );
            self.flaws.push(Flaw { kind: FlawKind::BadFeature, message });
        }
    }

    fn read_feature(&mut self, feature: Feature, at: usize, section: &[u8]) {
        self.feature_sizes.push((feature, section.len()));
        if let Err(fault) = self.features.read_section(feature, Reader::new(section, self.endian)) {
            let message = format!(
                "the header feature {feature} at byte {at} of {} {fault}; the rest of the profile is unaffected",
                self.path.display()
            );
            self.flaws.push(Flaw { kind: FlawKind::BadFeature, message });
        }
    }

    /// Reads the records before a pipe's first sample, and returns those that say more of its events.
    fn read_preamble(&mut self, data: Range<usize>) -> Result<Vec<Record<'a>>, Error> {
        let mut updates = Vec::new();
        let records = Records::new(self.bytes, data, self.endian);
        for record in records.take_while(|record| record.kind != RecordKind::SAMPLE && !record.kind.is_compressed()) {
            let mut reader = record.reader();
            match record.kind {
                RecordKind::HEADER_ATTR => {
                    let attr = Attr::read(&mut reader);
                    let attr =
                        attr.ok_or_else(|| self.damaged(record.offset, "an event description has an impossible size"))?;
                    self.events.push(Event {
                        attr,
                        ids: reader.remaining_words().iter().collect(),
                        ..Event::default()
                    });
                }
                RecordKind::HEADER_EVENT_TYPE => self.read_old_name(record.body),
                RecordKind::HEADER_TRACING_DATA => {
                    let size = reader.u32().unwrap_or(0) as usize;
                    self.read_feature(
                        Feature::TRACING_DATA,
                        record.offset,
                        &record.body[record.body.len().saturating_sub(size)..],
                    );
                }
                // The list ends with an empty feature, numbered one past the writer's last.
                RecordKind::HEADER_FEATURE => {
                    let feature = reader.u64().and_then(|number| u32::try_from(number).ok()).map(Feature);
                    let is_flag = |feature: &Feature| matches!(*feature, Feature::BRANCH_STACK | Feature::STAT);
                    if let Some(feature) = feature.filter(|feature| !reader.rest().is_empty() || is_flag(feature)) {
                        self.read_feature(feature, record.offset, reader.rest());
                    }
                }
                RecordKind::HEADER_BUILD_ID => {
                    self.features.build_ids.get_or_insert_default().0.extend(BuildId::from_record(&record));
                }
                RecordKind::EVENT_UPDATE | RecordKind::ID_INDEX => updates.push(record),
                _ => {}
            }
        }
        Ok(updates)
    }

    fn finish(mut self, form: Form, updates: &[Record]) -> Result<Header, Error> {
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
        for update in updates {
            apply_update(&mut self.events, &event_index, update);
        }
        let Parts { endian, events, features, feature_sizes, flaws, .. } = self;
        Ok(Header { form, endian, events, event_index, features, feature_sizes, tracing, flaws })
    }

    fn assign_groups(&mut self) {
        for group in self.features.group_desc.iter().flatten() {
            let leader = group.leader as usize;
            for member in self.events.iter_mut().skip(leader).take(group.members as usize) {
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
                let old =
                    || self.old_names.iter().find(|(config, _)| *config == attr.config).map(|(_, name)| name.clone());
                format.map(|format| format!("{}:{}", format.system, format.name)).or_else(old)
            });
            event.name = recorded.flatten().unwrap_or_else(|| event_name::from_attr(attr));
        }
    }
}

fn apply_update(events: &mut [Event], index: &EventIndex, record: &Record) -> Option<()> {
    if record.kind == RecordKind::ID_INDEX {
        for (id, cpu) in crate::body::id_cpus(record)? {
            events[index.event_of(id)?].cpus.get_or_insert_default().push(cpu);
        }
        return Some(());
    }
    let mut reader = record.reader();
    let what = reader.u64()?;
    let event = &mut events[index.event_of(reader.u64()?)?];
    match what {
        0 => event.unit = Some(text(reader.rest()).into_owned()).filter(|unit| !unit.is_empty()),
        1 => event.scale = Some(f64::from_bits(reader.u64()?)),
        2 => event.name = text(reader.rest()).into_owned(),
        3 => event.cpus = Some(read_cpu_map(reader)?),
        _ => {}
    }
    Some(())
}

fn read_cpu_map(mut reader: Reader) -> Option<Vec<u32>> {
    const ANY_CPU: u16 = u16::MAX;
    match reader.u16()? {
        0 => {
            let cpus: Vec<u16> = (0..reader.u16()?).map(|_| reader.u16()).collect::<Option<_>>()?;
            Some(cpus.into_iter().filter(|&cpu| cpu != ANY_CPU).map(u32::from).collect())
        }
        1 => {
            let (words, width) = (u32::from(reader.u16()?), u32::from(reader.u16()?));
            if width == 8 {
                reader.bytes(4)?;
            }
            let mut cpus = Vec::new();
            for index in 0..words {
                let word = if width == 8 { reader.u64()? } else { reader.u32()?.into() };
                let first = index * if width == 8 { 64 } else { 32 };
                cpus.extend((0..64).filter(|bit| word >> bit & 1 == 1).map(|bit| first + bit));
            }
            Some(cpus)
        }
        2 => {
            reader.bytes(2)?;
            Some((u32::from(reader.u16()?)..=u32::from(reader.u16()?)).collect())
        }
        _ => None,
    }
}
