//! The pipe form's header: the records before its first sample.

use std::ops::Range;

use super::Parts;
use crate::attr::Attr;
use crate::bytes::{Reader, text};
use crate::error::Error;
use crate::events::{Event, EventIndex};
use crate::features::{BuildId, Feature};
use crate::own_sections;
use crate::record::{Record, RecordKind, Records};

/// For all events together: a range names 65,536 CPUs in four bytes.
const MAX_LISTED_CPUS: usize = 1 << 22;

impl Parts<'_> {
    /// Reads the records before a pipe's first sample, and returns those that say more of its events.
    pub(super) fn read_preamble(&mut self, data: Range<usize>) -> Result<Vec<u8>, Error> {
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
                RecordKind::HEADER_EVENT_TYPE if record.body.starts_with(own_sections::MAGIC) => {
                    reader.bytes(own_sections::MAGIC.len());
                    if let (Some(own_sections::VERSION), Some(number)) = (reader.u32(), reader.u32()) {
                        self.read_feature(Feature(number), record.offset, reader.rest());
                    }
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
                RecordKind::EVENT_UPDATE | RecordKind::ID_INDEX => {
                    updates.extend(&self.bytes[record.offset..][..record.size()])
                }
                _ => {}
            }
        }
        Ok(updates)
    }
}

pub(super) fn apply_updates(events: &mut [Event], index: &EventIndex, updates: Records) {
    let mut cpu_budget = MAX_LISTED_CPUS;
    for update in updates {
        apply_update(events, index, &update, &mut cpu_budget);
    }
}

fn apply_update(events: &mut [Event], index: &EventIndex, record: &Record, cpu_budget: &mut usize) -> Option<()> {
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
        3 if *cpu_budget > 0 => {
            let cpus = read_cpu_map(reader)?;
            *cpu_budget = cpu_budget.saturating_sub(cpus.len());
            event.cpus = Some(cpus);
        }
        _ => {}
    }
    Some(())
}

pub(crate) fn read_cpu_map(mut reader: Reader) -> Option<Vec<u32>> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::Group;
    use crate::{Encoder, Endian, Features, header, pipe_preamble};

    /// Events with the ids 1 to `count`, as they are read back.
    fn read_events(count: u64, features: &Features, records: &[u8]) -> Vec<Event> {
        let events: Vec<Event> = (1..=count).map(|id| Event { ids: vec![id], ..Event::default() }).collect();
        let bytes = [&pipe_preamble(Endian::Little, &events, features)[..], records].concat();
        header::read(&bytes, "test".as_ref()).unwrap().0.events
    }

    #[test]
    fn ranges_of_cpus_are_limited_together() {
        let mut records = Encoder::new(Endian::Little);
        for id in 1..=100 {
            records.record(RecordKind::EVENT_UPDATE, 0, |body| {
                body.words(&[3, id]).u16(2).u16(0).u16(0).u16(u16::MAX);
            });
        }
        let events = read_events(100, &Features::default(), records.as_bytes());
        assert_eq!(events.iter().flat_map(|event| &event.cpus).map(Vec::len).sum::<usize>(), MAX_LISTED_CPUS);
    }

    #[test]
    fn an_event_stays_in_its_first_group() {
        let group = |leader| Group { name: String::new(), leader, members: 2 };
        let features = Features { group_desc: Some(vec![group(0), group(1)]), ..Features::default() };
        let leaders: Vec<_> = read_events(3, &features, &[]).iter().map(|event| event.group_leader).collect();
        assert_eq!(leaders, [Some(0), Some(0), None]);
    }
}
