//! Threads and their names over time.

use perfql_perfdata::body::{Namespaces, Task};
use rustc_hash::{FxHashMap, FxHashSet};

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
    /// The process that started it, as its FORK says.
    pub ppid: Option<i32>,
    pub last_exec: Option<u64>,
    /// Whether it is the new life of its parent, after a [`Takeover`].
    pub has_taken_over: bool,
    /// Whether the recording follows it. If not, it is only named, or was on a CPU during a wake-up.
    pub is_followed: bool,
    /// Whether it is the command that the recorder has started. perf names that `perf-exec` until its exec.
    pub is_held_command: bool,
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

/// An exec in a thread that is not the main one. The kernel ends the others, and gives it the main thread's id. Its old
/// id gets no EXIT.
#[derive(Clone, Copy, Debug)]
pub struct Takeover {
    pub moment: Moment,
    /// The thread's `utid` before and after.
    pub old: u32,
    pub new: u32,
}

#[derive(Default)]
pub struct Threads {
    /// In event order.
    pub takeovers: Vec<Takeover>,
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

    #[inline]
    pub fn state(&self, id: u32) -> &ThreadState {
        &self.states[id as usize]
    }

    /// The id of a thread's last state.
    pub fn last_state(&self, utid: u32) -> u32 {
        self.threads[utid as usize].latest
    }

    /// The name that a thread had at `time`.
    pub fn name_at(&self, utid: u32, time: u64) -> Option<&str> {
        self.name(self.state(self.state_at(utid, time)))
    }

    pub fn states(&self) -> &[ThreadState] {
        &self.states
    }

    /// The id of the state that a thread had at `time`.
    #[inline]
    pub fn state_at(&self, utid: u32, time: u64) -> u32 {
        let thread = &self.threads[utid as usize];
        if thread.first == thread.latest {
            return thread.first;
        }
        let state = self.at(thread.tid, Moment::new(time, u64::MAX), &mut { Span::ALWAYS });
        state.filter(|state| state.utid == utid).map_or(thread.latest, |state| state.id)
    }

    pub fn takeover_at(&self, moment: Moment) -> Option<Takeover> {
        Some(self.takeovers[self.takeovers.binary_search_by_key(&moment, |takeover| takeover.moment).ok()?])
    }

    pub(super) fn is_known(&self, tid: i32) -> bool {
        self.by_tid.contains_key(&tid)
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
            ppid: None,
            last_exec: None,
            has_taken_over: false,
            is_followed: false,
            is_held_command: false,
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
        let state = self.ensure(pid, tid);
        self.threads[state.utid as usize].is_held_command |= moment.time() == 0 && name == "perf-exec";
        let name = Some(self.name_id(name));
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
        let utid = self.start(task.pid, task.tid, parent, name, moment).utid;
        let thread = &mut self.threads[utid as usize];
        (thread.ppid, thread.is_followed) = (Some(task.ppid), true);
    }

    pub(super) fn follow(&mut self, pid: i32, tid: i32) -> &mut Thread {
        let utid = self.ensure(pid, tid).utid;
        self.threads[utid as usize].is_followed = true;
        &mut self.threads[utid as usize]
    }

    pub(super) fn follow_all(&mut self, tids: &FxHashSet<i32>) {
        self.threads.iter_mut().for_each(|thread| thread.is_followed |= tids.contains(&thread.tid));
    }

    /// Gives the thread that runs the new program.
    pub(super) fn exec(&mut self, pid: i32, tid: i32, moment: Moment) -> &Thread {
        let is_survivor = |thread: &Thread| thread.pid == pid && thread.end_time.is_none();
        if self.follow(pid, tid).end_time.is_some()
            && let Some(old) = self.threads.iter().rposition(is_survivor)
        {
            self.threads[old].end_time = known_time(Some(moment.time()));
            let state = self.states[self.threads[old].latest as usize];
            let new = self.start(pid, tid, Some(state), state.name, moment).utid;
            self.threads[new as usize].has_taken_over = true;
            self.takeovers.push(Takeover { moment, old: old as u32, new });
        }
        let thread = self.follow(pid, tid);
        thread.last_exec = Some(moment.time());
        thread
    }

    fn is_unended(&self, state: ThreadState, task: &Task) -> bool {
        let thread = &self.threads[state.utid as usize];
        thread.pid == task.pid && thread.end_time.is_none()
    }

    pub(super) fn exit(&mut self, task: &Task, moment: Moment) {
        self.follow(task.pid, task.tid).end_time = known_time(Some(moment.time())).or(known_time(Some(task.time)));
    }

    pub(super) fn enter_namespaces(&mut self, namespaces: &Namespaces, moment: Moment) {
        let state = self.ensure(namespaces.pid, namespaces.tid);
        self.change(ThreadState { cgroup_namespace: namespaces.cgroup, ..state }, moment);
    }
}
