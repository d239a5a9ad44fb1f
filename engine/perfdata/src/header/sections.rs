//! The file form's header: offsets that lead to the attrs, the data and the features.

use std::ops::Range;

use super::{FILE_HEADER_SIZE, Parts};
use crate::attr::{self, Attr};
use crate::bytes::Reader;
use crate::error::{Error, Flaw, FlawKind};
use crate::events::Event;
use crate::features::Feature;
use crate::own_sections;
use crate::record::Record;

impl Parts<'_> {
    /// The bytes named by the offset and size that stand at `at`.
    fn section(&self, at: usize) -> Option<Range<usize>> {
        let start = usize::try_from(self.endian.u64(self.bytes, at)?).ok()?;
        let end = start.checked_add(usize::try_from(self.endian.u64(self.bytes, at + 8)?).ok()?)?;
        (end <= self.bytes.len()).then_some(start..end)
    }

    pub(super) fn read_sections(&mut self, header_size: u64) -> Result<Range<usize>, Error> {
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
        let has_own_sections = self.own_slots().is_ok_and(|slots| !slots.is_empty());
        let is_bare = start == self.bytes.len() && self.feature_bits().is_empty();
        has_own_sections
            || is_bare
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

    /// Each of perfql's own sections that the file has, and where its offset and size stand. The error is the version
    /// of a directory that this release cannot read.
    fn own_slots(&self) -> Result<Vec<(Feature, usize)>, u32> {
        let directory = self.bytes.get(own_sections::DIRECTORY_AT..).unwrap_or_default();
        let Some(directory) = directory.strip_prefix(own_sections::MAGIC) else { return Ok(Vec::new()) };
        let [version, count] = [0, 4].map(|at| self.endian.u32(directory, at).unwrap_or(0));
        if version != own_sections::VERSION {
            return Err(version);
        }
        let is_filled = |at: usize| self.endian.u64(self.bytes, at).is_some_and(|offset| offset != 0);
        Ok(own_sections::slots(count).filter(|(_, at)| is_filled(*at)).collect())
    }

    fn read_features(&mut self, table: usize) {
        let own_slots = self.own_slots().unwrap_or_else(|version| {
            let message = format!(
                "{} keeps its names, labels and command lines in a format of version {version}, so they are left out; read it with a newer perfql",
                self.path.display()
            );
            self.flaws.push(Flaw { kind: FlawKind::BadFeature, message });
            Vec::new()
        });
        let mut missing = Vec::new();
        let mut budget = self.bytes.len();
        for (feature, place_at) in self.feature_bits().into_iter().zip((table..).step_by(16)).chain(own_slots) {
            match self.section(place_at).filter(|section| section.len() <= budget) {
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
}
