//! From the ids in a tracepoint's fields to threads.
//!
//! Those ids are the machine's. In a recording made inside a pid namespace, all other ids are the namespace's. Each
//! tracepoint sample shows one thread under both.

use rustc_hash::FxHashMap;

use crate::index::{Index, Moment, Role, Span};

pub struct GlobalIds {
    /// The threads that have had each id. `None` outside a namespace.
    threads: Option<FxHashMap<i32, Vec<u32>>>,
}

impl GlobalIds {
    pub fn build(index: &Index) -> GlobalIds {
        let data = &index.data;
        let has_fields = [Role::Leaving, Role::Switch, Role::Wakeup].into_iter().any(|role| data.roles.has(role));
        let pairs = || {
            let blocks = index.blocks.iter().filter(|block| has_fields && block.samples > 0);
            blocks.flat_map(|block| data.records(block)).filter_map(|(seq, record)| {
                let (event, sample) = data.sample(&record)?;
                let (global, local) = (data.roles.fields(event, &sample)?.current, sample.tid()?);
                (global != 0 && local != -1).then(|| (global, local, data.moment(sample.time(), seq)))
            })
        };
        if pairs().next().is_none_or(|(global, local, _)| global == local) {
            return GlobalIds { threads: None };
        }
        let mut threads: FxHashMap<i32, Vec<u32>> = FxHashMap::default();
        // A task outside the namespace has the local id 0.
        for (global, local, moment) in pairs().filter(|(_, local, _)| *local != 0) {
            let (known, thread) =
                (threads.entry(global).or_default(), index.threads.at(local, moment, &mut { Span::ALWAYS }));
            known.extend(thread.map(|thread| thread.utid).filter(|utid| !known.contains(utid)));
        }
        GlobalIds { threads: Some(threads) }
    }

    /// The thread that had this id at `moment`. The idle task is none.
    #[inline]
    pub fn thread(&self, index: &Index, id: i32, moment: Moment) -> Option<u32> {
        let Some(threads) = &self.threads else {
            return index.threads.at(id, moment, &mut { Span::ALWAYS }).filter(|_| id != 0).map(|thread| thread.utid);
        };
        let start = |utid: &u32| index.threads.all()[*utid as usize].start_time.unwrap_or(0);
        threads.get(&id)?.iter().copied().filter(|utid| start(utid) <= moment.time()).max_by_key(start)
    }
}
