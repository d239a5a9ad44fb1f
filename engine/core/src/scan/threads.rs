//! The threads that scans run on, shared by all sessions of the process.
//!
//! A partition of a scan keeps its thread until its last row is taken, and its reader may first want the rows of
//! another scan. In a pool of a fixed size, such as tokio's for blocking work, the two would wait for each other for
//! ever. So this pool limits the threads that *work*, and starts another when one of them waits. A second limit counts
//! all threads. Where only a thread past it would help, the queued scans fail.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::Duration;
use std::{io, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Scans recurse only to demangle names and to plan the shipped `_steps`.
const STACK_BYTES: usize = 4 << 20;
const KEPT_IDLE_FOR: Duration = Duration::from_secs(10);

pub(super) static SCAN_THREADS: LazyLock<Pool> = LazyLock::new(|| {
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    // Allow more working threads than CPUs, so that a short query need not queue behind a long one.
    Pool::new((4 * cpus).max(32), (32 * cpus).max(1024))
});

/// Called exactly once: with `Ok` on a pool thread, or with the error if no thread is available.
type Job = Box<dyn FnOnce(io::Result<()>) + Send>;

pub(super) struct Pool {
    most_working: usize,
    most_threads: usize,
    state: Mutex<State>,
    has_jobs: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    /// Threads that have no job, threads that run one, and threads whose job is inside [`Pool::wait`].
    idle: usize,
    working: usize,
    waiting: usize,
}

impl Pool {
    fn new(most_working: usize, most_threads: usize) -> Pool {
        Pool { most_working, most_threads, state: Mutex::default(), has_jobs: Condvar::new() }
    }

    /// Caps the partitions of a scan. More would only tie up threads.
    pub fn partitions(&self, asked: usize) -> usize {
        asked.min(2 * self.most_working)
    }

    pub fn spawn(&'static self, job: impl FnOnce(io::Result<()>) + Send + 'static) {
        let mut state = self.state.lock();
        state.queue.push_back(Box::new(job));
        self.find_thread(state);
    }

    /// Runs the blocking call `wait`, and lets another job work meanwhile. Only a job of this pool may call it.
    pub fn wait<T>(&'static self, wait: impl FnOnce() -> T) -> T {
        let mut state = self.state.lock();
        (state.working, state.waiting) = (state.working - 1, state.waiting + 1);
        self.find_thread(state);
        scopeguard::defer! {
            let mut state = self.state.lock();
            (state.working, state.waiting) = (state.working + 1, state.waiting - 1);
        }
        wait()
    }

    /// Wakes or starts a thread, if a queued job may begin.
    fn find_thread(&'static self, mut state: MutexGuard<State>) {
        let may_begin = state.queue.len().min(self.most_working.saturating_sub(state.working));
        if may_begin == 0 {
            return;
        }
        self.has_jobs.notify_one();
        if may_begin <= state.idle {
            return;
        }
        let started = if state.idle + state.working + state.waiting < self.most_threads {
            thread::Builder::new().name("perfql-scan".into()).stack_size(STACK_BYTES).spawn(|| self.work())
        } else {
            Err(io::Error::other(format!("all {} are in use", self.most_threads)))
        };
        match started {
            Ok(_) => state.idle += 1,
            // An existing thread will take the job, or try again here when it starts to wait.
            Err(_) if state.idle + state.working > 0 => {}
            Err(cause) => {
                let refused = std::mem::take(&mut state.queue);
                drop(state);
                refused.into_iter().for_each(|job| job(Err(io::Error::new(cause.kind(), cause.to_string()))));
            }
        }
    }

    fn work(&self) {
        loop {
            let has_nothing_to_do = |state: &mut State| state.queue.is_empty() || state.working >= self.most_working;
            let mut state = self.state.lock();
            let waited = self.has_jobs.wait_while_for(&mut state, has_nothing_to_do, KEPT_IDLE_FOR);
            state.idle -= 1;
            let Some(job) = state.queue.pop_front_if(|_| !waited.timed_out()) else { return };
            state.working += 1;
            drop(state);
            // A panic drops the job's channel, which is how its owner finds out.
            let _ = catch_unwind(AssertUnwindSafe(|| job(Ok(()))));
            let mut state = self.state.lock();
            (state.working, state.idle) = (state.working - 1, state.idle + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::mpsc::channel;
    use std::sync::{Arc, Barrier};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    fn pool(most_working: usize, most_threads: usize) -> &'static Pool {
        Box::leak(Box::new(Pool::new(most_working, most_threads)))
    }

    #[test]
    fn jobs_that_never_wait_share_few_threads_and_outlive_a_panic() {
        let (pool, (sender, threads)) = (pool(3, 100), channel());
        (0..3).for_each(|_| pool.spawn(|_| panic!("on purpose")));
        for sender in vec![sender; 200] {
            pool.spawn(move |started| sender.send(started.map(|()| thread::current().id()).unwrap()).unwrap());
        }
        let used: HashSet<_> = (0..200).map(|_| threads.recv_timeout(PATIENCE).unwrap()).collect();
        assert!(used.len() <= 3, "{used:?}");
    }

    #[test]
    fn jobs_that_wait_for_one_another_all_run() {
        let (pool, (sender, leaders), all_begun) = (pool(2, 20), channel(), Arc::new(Barrier::new(20)));
        for (sender, all_begun) in vec![(sender, all_begun); 20] {
            pool.spawn(move |_| sender.send(pool.wait(|| all_begun.wait()).is_leader()).unwrap());
        }
        assert_eq!((0..20).filter(|_| leaders.recv_timeout(PATIENCE).unwrap()).count(), 1);
    }

    #[test]
    fn a_job_is_refused_when_every_thread_waits_and_no_other_may_start() {
        let (pool, (sender, outcomes), release) = (pool(1, 2), channel(), Arc::new(Barrier::new(3)));
        for (sender, release) in vec![(sender, release.clone()); 3] {
            pool.spawn(move |started| {
                sender.send(started.as_ref().map_err(ToString::to_string).copied()).unwrap();
                if started.is_ok() {
                    pool.wait(|| release.wait());
                }
            });
        }
        let outcomes = [(); 3].map(|()| outcomes.recv_timeout(PATIENCE).unwrap());
        assert_eq!(outcomes, [Ok(()), Ok(()), Err("all 2 are in use".into())]);
        release.wait();
    }
}
