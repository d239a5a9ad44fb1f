//! Erases arguments and environment, which often hold passwords, from user stack copies that reach up to them.

use perfql_perfdata::attr::field;
use perfql_perfdata::{Endian, Event, RecordKind, Records, SampleLayout};

const AT_PAGESZ: u64 = 6;
const AT_CLKTCK: u64 = 17;

pub(super) struct StartUpEraser {
    /// Each event's ids and layout. The samples of a lone event have no ids.
    layouts: Vec<(Option<Vec<u64>>, SampleLayout)>,
    /// Two adjacent entries of the auxiliary vector, which lies above every frame and below the argument strings.
    landmark: Vec<u8>,
}

impl StartUpEraser {
    /// `None` if no event copies stacks.
    pub fn new(events: &[Event]) -> Option<StartUpEraser> {
        let copying = events.iter().filter(|event| event.attr.samples(field::STACK_USER));
        let layouts = Vec::from_iter(
            copying.map(|it| ((events.len() > 1).then(|| it.ids.clone()), SampleLayout::new(&it.attr, false))),
        );
        let landmark = [AT_PAGESZ, rustix::param::page_size() as u64, AT_CLKTCK].map(u64::to_ne_bytes).concat();
        (!layouts.is_empty()).then_some(StartUpEraser { layouts, landmark })
    }

    /// Zeroes each stack copy from the auxiliary vector on, and its unused tail, where the kernel leaves stale bytes.
    pub fn erase(&self, records: &mut [u8]) {
        let finder = memchr::memmem::Finder::new(&self.landmark);
        let samples =
            Records::new(records, 0..records.len(), Endian::NATIVE).filter(|record| record.kind == RecordKind::SAMPLE);
        let secrets = Vec::from_iter(samples.filter_map(|record| {
            let id = Endian::NATIVE.u64(record.body, 0)?;
            let (_, layout) = self.layouts.iter().find(|(ids, _)| ids.as_ref().is_none_or(|ids| ids.contains(&id)))?;
            let stack = layout.sample(&record)?.tail()?.user_stack?;
            let start = stack.as_ptr().addr() - records.as_ptr().addr();
            let room = Endian::NATIVE.u64(records, start - size_of::<u64>())? as usize;
            Some(start + finder.find(stack).unwrap_or(stack.len())..start + room)
        }));
        secrets.into_iter().for_each(|place| records[place].fill(0));
    }
}
