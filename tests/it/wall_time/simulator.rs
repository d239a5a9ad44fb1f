//! A random schedule, written as a profile. Its critical path is carried forwards, where perfql walks backwards.

use perfql_tests::{Event, Profile, Program, Scratch, fixtures};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

pub const MAIN: i32 = 100;
const OUTSIDER: i32 = 9000;
const HARD_INTERRUPT: i32 = 0x08;
const SOFT_INTERRUPT: i32 = 0x10;

pub fn program(scratch: &Scratch) -> Program {
    let source = "void nap(void) {} void pthread_join(void) {} void work(void) {}
                  int main(void) { nap(); pthread_join(); work(); }";
    Program::c(scratch, "app", source, &[])
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recorder {
    /// Switch records and both tracepoints.
    Switches,
    /// The same, inside a pid namespace.
    Namespace,
    /// The tracepoints alone, as in `perf sched record`.
    Tracepoints,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    Ready,
    Asleep,
    Joining,
}

/// The time at which it ends, and `tid state cause`.
pub type Segment = (u64, String);

struct Thread {
    tid: i32,
    state: State,
    since: u64,
    /// What it has had to wait for, up to `since`.
    path: Vec<Segment>,
}

pub struct Simulation {
    pub profile: Profile,
    /// The main thread's path, from its exec to its exit.
    pub path: Vec<Segment>,
    /// `tid time cause waker` of each wait that has ended.
    pub waits: Vec<String>,
    recorder: Recorder,
    random: StdRng,
    now: u64,
    threads: Vec<Thread>,
    /// Of `nap`, `pthread_join` and `work`.
    stacks: [Vec<u64>; 3],
}

impl Simulation {
    pub fn run(program: &Program, seed: u64, recorder: Recorder) -> Simulation {
        let clock = Event::cpu_clock().callchains();
        let mut profile =
            Profile::with_scheduler(if recorder == Recorder::Tracepoints { clock } else { clock.switches() });
        let now = 1_000_000;
        profile.exec(now, MAIN, program);
        let mut it = Simulation {
            profile,
            path: Vec::new(),
            waits: Vec::new(),
            recorder,
            random: StdRng::seed_from_u64(seed),
            now,
            threads: vec![Thread { tid: MAIN, state: State::Running, since: now, path: Vec::new() }],
            stacks: ["nap", "pthread_join", "work"].map(|name| fixtures::stack(program, &[name, "main"])),
        };
        for _ in 0..600 {
            let thread = it.random.random_range(0..it.threads.len());
            it.step(thread);
        }
        // Every thread ends, and the main thread last.
        for thread in (0..it.threads.len()).rev() {
            while it.threads[thread].state != State::Running {
                it.step(thread);
            }
            it.tick();
            it.path = it.exit(thread);
        }
        it
    }

    fn tick(&mut self) {
        self.now += self.random.random_range(3_000..90_000);
    }

    fn global(&self, tid: i32) -> i32 {
        if self.recorder == Recorder::Namespace { tid + 20_000 } else { tid }
    }

    fn any_running(&mut self, except: usize) -> Option<usize> {
        let running = (0..self.threads.len()).filter(|at| *at != except && self.threads[*at].state == State::Running);
        running.collect::<Vec<_>>().choose(&mut self.random).copied()
    }

    fn step(&mut self, at: usize) {
        self.tick();
        let (other, choice) = (self.any_running(at), self.random.random_range(0..20));
        match (self.threads[at].state, choice, other) {
            (State::Ready, ..) => self.switch_in(at),
            (State::Running, 0..3, _) => self.fork(at),
            (State::Running, 3..5, _) if at > 0 => _ = self.exit(at),
            (State::Running, 5..7, _) => self.switch_out(at, State::Ready, 0),
            (State::Running, 7..9, _) => self.switch_out(at, State::Joining, 1),
            (State::Running, 9..12, Some(other)) => {
                // An early wake-up: the thread never sleeps, unless a second wake-up shows that it did.
                self.write_wakeup(self.threads[other].tid, at, 0);
                self.tick();
                self.switch_out(at, if choice == 9 { State::Asleep } else { State::Ready }, 1);
                if choice == 9 {
                    self.tick();
                    self.wake(other, at);
                }
            }
            (State::Running, 12..17, _) => self.switch_out(at, State::Asleep, 1),
            (State::Running, ..) => {
                self.profile.sample(self.now, (MAIN, self.threads[at].tid)).stack(self.stacks[2].clone());
            }
            (_, 0..2, _) => {
                let bystander = other.map_or(0, |other| self.threads[other].tid);
                self.write_wakeup(bystander, at, [HARD_INTERRUPT, SOFT_INTERRUPT][choice]);
                self.end_wait(at, "interrupt", None);
            }
            (_, 2, _) if self.recorder != Recorder::Tracepoints => {
                self.write_wakeup(OUTSIDER, at, 0);
                self.end_wait(at, "outside", None);
            }
            (_, 3, _) => {
                self.end_wait(at, "unknown", None);
                self.switch_in(at);
            }
            (_, 4..12, Some(other)) => self.wake(other, at),
            _ => {}
        }
    }

    /// Adds the thread's present state to its path.
    fn enter(&mut self, at: usize, state: State, cause: &str) {
        let thread = &mut self.threads[at];
        let name = ["running", "preempted", "blocked", "blocked"][thread.state as usize];
        if thread.since < self.now {
            thread.path.push((self.now, format!("{} {name} {cause}", thread.tid)));
        }
        (thread.state, thread.since) = (state, self.now);
    }

    fn path_of_running(&mut self, at: usize) -> Vec<Segment> {
        self.enter(at, State::Running, "NULL");
        self.threads[at].path.clone()
    }

    fn end_wait(&mut self, at: usize, cause: &str, waker: Option<usize>) {
        let waker_tid = waker.map_or("NULL".into(), |waker| self.threads[waker].tid.to_string());
        self.waits.push(format!("{} {} {cause} {waker_tid}", self.threads[at].tid, self.threads[at].since));
        self.enter(at, State::Ready, cause);
        if let Some(waker) = waker {
            self.threads[at].path = self.path_of_running(waker);
        }
    }

    fn wake(&mut self, waker: usize, at: usize) {
        if self.random.random_ratio(1, 5) {
            // Some kernels report it twice.
            self.write_wakeup(self.threads[waker].tid, at, 0);
            self.now += 300;
        }
        self.write_wakeup(self.threads[waker].tid, at, 0);
        self.end_wait(at, "thread", Some(waker));
    }

    fn write_wakeup(&mut self, current: i32, at: usize, flags: i32) {
        let (task, id) = match current {
            0 => ((0, 0), 0),
            OUTSIDER if self.recorder == Recorder::Namespace => ((0, 0), OUTSIDER),
            OUTSIDER => ((OUTSIDER, OUTSIDER), OUTSIDER),
            tid => ((MAIN, tid), self.global(tid)),
        };
        let woken = self.global(self.threads[at].tid);
        self.profile.sched_waking(self.now, task, [id, woken], flags);
    }

    fn switch_in(&mut self, at: usize) {
        let tid = self.threads[at].tid;
        match self.recorder {
            Recorder::Tracepoints => self.profile.sched_switch(self.now, 0, [0, tid], 0),
            _ => self.profile.switch_in(self.now, (MAIN, tid)),
        };
        self.enter(at, State::Running, "NULL");
    }

    fn switch_out(&mut self, at: usize, state: State, prev_state: i32) {
        let (task, id) = ((MAIN, self.threads[at].tid), self.global(self.threads[at].tid));
        let stack = self.stacks[usize::from(state == State::Joining)].clone();
        self.profile.sched_switch(self.now, task, [id, 0], prev_state).stack(stack);
        if self.recorder != Recorder::Tracepoints {
            self.now += 2_500;
            let record = self.profile.switch_out(self.now, task);
            if prev_state == 0 {
                record.preempted();
            }
        }
        self.enter(at, state, "NULL");
    }

    /// The lowest free tid is taken, so tids are reused.
    fn fork(&mut self, at: usize) {
        let Some(tid) = (MAIN..MAIN + 8).find(|tid| self.threads.iter().all(|thread| thread.tid != *tid)) else {
            return;
        };
        self.profile.fork(self.now, (MAIN, self.threads[at].tid), (MAIN, tid));
        let path = self.path_of_running(at);
        self.threads.push(Thread { tid, state: State::Ready, since: self.now, path });
    }

    /// It ends the joins, with no wake-up on record. Other sleepers sleep on.
    fn exit(&mut self, at: usize) -> Vec<Segment> {
        self.profile.exit(self.now, (MAIN, self.threads[at].tid));
        let path = self.path_of_running(at);
        let joining: Vec<_> = (0..self.threads.len()).filter(|it| self.threads[*it].state == State::Joining).collect();
        joining.iter().for_each(|joiner| self.end_wait(*joiner, "exit", Some(at)));
        for joiner in joining {
            self.tick();
            self.switch_in(joiner);
        }
        self.threads.remove(at);
        path
    }
}
