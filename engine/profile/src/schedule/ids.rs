//! From the ids in a tracepoint's fields to threads.
//!
//! A tracepoint's ids are the machine's. In a recording made inside a pid namespace, all other ids are the namespace's. Each
//! tracepoint sample shows one thread under both. A thread that has no such sample is known by the wake-up that it answers.

use perfql_perfdata::RecordKind;
use perfql_perfdata::body::Switch;
use perfql_perfdata::tracepoint::Value;
use rustc_hash::{FxHashMap, FxHashSet};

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
        add_woken(index, &mut threads);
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

/// Gives each thread that is still unknown the id of the last wake-up of its name before it first came on a CPU.
fn add_woken(index: &Index, threads: &mut FxHashMap<i32, Vec<u32>>) {
    let (data, known) = (&index.data, FxHashSet::from_iter(threads.values().flatten().copied()));
    let (mut wakeups, mut first_runs) = (FxHashMap::<String, Vec<(u64, i32)>>::default(), FxHashMap::default());
    for (seq, record) in index.blocks.iter().flat_map(|block| data.records(block)) {
        if let Some((event, sample)) = data.sample(&record).filter(|(event, _)| data.roles.get(*event) == Role::Wakeup)
            && let Some((fields, time)) = data.roles.fields(event, &sample).zip(sample.time())
            && !threads.contains_key(&fields.other)
            && let Some(format) =
                index.header().tracing.as_ref().and_then(|it| it.format(index.header().events[event].attr.config))
            && let Some((field, payload)) = format.fields.iter().find(|field| field.name == "comm").zip(sample.raw())
            && let Some(Value::Text(name)) = field.value(payload)
        {
            wakeups.entry(name.to_string()).or_default().push((time, fields.other));
        } else if matches!(record.kind, RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE)
            && Switch::read(&record).is_some_and(|switch| !switch.is_out)
            && let Some((tid, time)) = data.who(&record).tid.filter(|tid| *tid > 0).zip(data.who(&record).time)
            && let Some(thread) = index.threads.at(tid, Moment::new(time, seq), &mut { Span::ALWAYS })
            && !known.contains(&thread.utid)
            && index.threads.all()[thread.utid as usize].start_time.is_none()
        {
            let first = first_runs.entry(thread.utid).or_insert(time);
            *first = time.min(*first);
        }
    }
    let mut first_runs = Vec::from_iter(first_runs.into_iter().map(|(utid, time)| (time, utid)));
    first_runs.sort_unstable();
    for (time, utid) in first_runs {
        let of_name = index.threads.name_at(utid, time).and_then(|name| wakeups.get(name)).into_iter().flatten();
        if let Some(&(_, id)) = of_name.filter(|(woken, id)| *woken <= time && !threads.contains_key(id)).max() {
            threads.insert(id, vec![utid]);
        }
    }
}
