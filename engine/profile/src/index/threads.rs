//! Threads and their names over time.

use perfql_perfdata::body::{Namespaces, Task};
use rustc_hash::FxHashMap;

use super::timeline::Timeline;
use super::{Moment, Span, known_time};

/// One life of a tid. Its index is the `utid`.
#[derive(Debug)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    pub parent: Option<u32>,
    pub start_time: Option<u64>,
    pub end_time: Option<u64>,
    /// The indexes of its last and first [`ThreadState`].
    latest: u32,
    first: u32,
}

/// A thread's name and namespace, between two records that change them.
#[derive(Clone, Copy, Debug)]
pub struct ThreadState {
    /// Its own index among all states.
    pub id: u32,
    pub utid: u32,
    pub name: Option<u32>,
    /// Device and inode.
    pub cgroup_namespace: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Threads {
    threads: Vec<Thread>,
    states: Vec<ThreadState>,
    by_tid: FxHashMap<i32, Timeline<u32>>,
    names: Vec<String>,
    name_ids: FxHashMap<String, u32>,
}

impl Threads {
    #[inline]
    pub fn all(&self) -> &[Thread] {
        &self.threads
    }

    /// The state of `tid` at `moment`. Narrows `span` to where that holds.
    pub fn at(&self, tid: i32, moment: Moment, span: &mut Span) -> Option<&ThreadState> {
        Some(&self.states[self.by_tid.get(&tid)?.at(moment, span)? as usize])
    }

    #[inline]
    pub fn name(&self, state: &ThreadState) -> Option<&str> {
        Some(&self.names[state.name? as usize])
    }

    #[inline]
    pub fn last_name(&self, thread: &Thread) -> Option<&str> {
        self.name(&self.states[thread.latest as usize])
    }

    fn current(&self, tid: i32) -> Option<ThreadState> {
        Some(self.states[self.by_tid.get(&tid)?.latest()? as usize])
    }

    /// The current state of `tid`. A thread with no FORK record is taken to exist from the start.
    pub(super) fn ensure(&mut self, pid: i32, tid: i32) -> ThreadState {
        self.current(tid).unwrap_or_else(|| {
            let name = (tid == 0).then(|| self.name_id("swapper"));
            self.start(pid, tid, None, name, Moment::FIRST)
        })
    }

    fn start(
        &mut self,
        pid: i32,
        tid: i32,
        parent: Option<ThreadState>,
        name: Option<u32>,
        moment: Moment,
    ) -> ThreadState {
        let (utid, id) = (self.threads.len() as u32, self.states.len() as u32);
        let start_time = known_time(Some(moment.time()));
        self.threads.push(Thread {
            pid,
            tid,
            parent: parent.map(|parent| parent.utid),
            start_time,
            end_time: None,
            latest: id,
            first: id,
        });
        self.change(ThreadState { id, utid, name, cgroup_namespace: None }, moment)
    }

    fn change(&mut self, state: ThreadState, moment: Moment) -> ThreadState {
        let state = ThreadState { id: self.states.len() as u32, ..state };
        let thread = &mut self.threads[state.utid as usize];
        thread.latest = state.id;
        self.by_tid.entry(thread.tid).or_default().set(moment, state.id);
        self.states.push(state);
        state
    }

    fn name_id(&mut self, name: &str) -> u32 {
        self.name_ids.get(name).copied().unwrap_or_else(|| {
            self.name_ids.insert(name.into(), self.names.len() as u32);
            self.names.push(name.into());
            self.names.len() as u32 - 1
        })
    }

    pub(super) fn rename(&mut self, pid: i32, tid: i32, name: &str, moment: Moment) {
        let (state, name) = (self.ensure(pid, tid), Some(self.name_id(name)));
        if state.name.is_none() {
            // A thread's first recorded name is the best guess for the time before that record.
            self.states[self.threads[state.utid as usize].first as usize].name = name;
        }
        self.change(ThreadState { name, ..state }, moment);
    }

    pub(super) fn fork(&mut self, task: &Task, moment: Moment) {
        let parent = self.current(task.ptid);
        // The recorder may describe a running task before the FORK that it synthesizes for it.
        if moment.time() == 0 && self.current(task.tid).is_some_and(|known| self.is_unended(known, task)) {
            return;
        }
        let name = parent.and_then(|parent| parent.name).or_else(|| (task.ptid == 0).then(|| self.name_id("swapper")));
        self.start(task.pid, task.tid, parent, name, moment);
    }

    fn is_unended(&self, state: ThreadState, task: &Task) -> bool {
        let thread = &self.threads[state.utid as usize];
        thread.pid == task.pid && thread.end_time.is_none()
    }

    pub(super) fn exit(&mut self, task: &Task, moment: Moment) {
        let utid = self.ensure(task.pid, task.tid).utid;
        self.threads[utid as usize].end_time = known_time(Some(moment.time())).or(known_time(Some(task.time)));
    }

    pub(super) fn enter_namespaces(&mut self, namespaces: &Namespaces, moment: Moment) {
        let state = self.ensure(namespaces.pid, namespaces.tid);
        self.change(ThreadState { cgroup_namespace: namespaces.cgroup, ..state }, moment);
    }
}
