//! The memory watchdog: a thread that keeps the process's heap under its limit.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{io, thread};

use parking_lot::{Condvar, Mutex};
use tokio::sync::SetOnce;

use crate::heap::heap_bytes;
use crate::profile::close_idle_profiles;

/// Headroom above the limit for perfql's own plans, thread stacks and batches in flight.
const OWN_BYTES: usize = 128 << 20;
const LOOKS_EVERY: Duration = Duration::from_millis(10);

pub(super) static WATCH: OnceLock<Watch> = OnceLock::new();

pub(super) struct Watch {
    pub limit: usize,
    release_freed: fn(),
    /// The heap size at the last measurement.
    heap: AtomicUsize,
    queries: Mutex<Vec<Weak<Account>>>,
    has_queries: Condvar,
}

/// One query's memory statistics. They live until the last of the query's threads has ended.
#[derive(Debug, Default)]
pub(super) struct Account {
    /// Heap growth while the query was running, less what has since been freed or blamed on another query.
    growth: AtomicUsize,
    pub reserved: AtomicUsize,
    pub most_reserved: AtomicUsize,
    /// The file size of the largest profile that the query has read.
    pub most_read: AtomicUsize,
    /// Whether the client is waiting for a batch. If not, the query is paused.
    pub is_at_work: AtomicBool,
    pub refusal: SetOnce<String>,
}

impl Account {
    fn follow_heap(&self, before: usize, now: usize) {
        if now < before || self.is_at_work.load(Relaxed) {
            self.growth.store((self.growth.load(Relaxed) + now).saturating_sub(before), Relaxed);
        }
    }

    /// Estimates the query's memory. An index takes about an eighth of its file's size. Heap growth has a small weight,
    /// enough to single out a query whose memory is otherwise unaccounted for.
    fn blame(&self) -> usize {
        self.most_reserved.load(Relaxed) + self.most_read.load(Relaxed) / 8 + self.growth.load(Relaxed) / 4
    }
}

/// Picks the query to abort from `queries`, which are oldest first. It never picks one estimated at `small` or less.
///
/// An aborted query is picked again until its memory is freed, so that no other is aborted for the same bytes.
fn culprit(queries: &[Arc<Account>], small: usize) -> Option<&Arc<Account>> {
    // Ignore an aborted query that is paused: it frees nothing until its client polls, and would shield the others.
    let is_stuck = |query: &Account| query.refusal.initialized() && !query.is_at_work.load(Relaxed);
    let blamed = Vec::from_iter(queries.iter().filter(|it| !is_stuck(it)).map(|query| (query, query.blame())));
    let most = blamed.iter().map(|(_, blame)| *blame).max().filter(|most| *most > small)?;
    // Older queries were also charged for the culprit's growth, so pick the newest of those near the maximum.
    let suspects = blamed.into_iter().filter(|(_, blame)| *blame >= most / 4 * 3).map(|(query, _)| query);
    suspects.max_by_key(|query| query.refusal.initialized())
}

fn refuse_culprit(queries: &[Arc<Account>], heap: usize, small: usize) {
    let Some(culprit) = culprit(queries, small) else { return };
    let _ = culprit.refusal.set(format!("the process holds {} MiB, open profiles included", heap >> 20));
    // The allocator keeps some of the culprit's memory for a while after it ends. Do not blame the others for that.
    queries.iter().filter(|query| !Arc::ptr_eq(query, culprit)).for_each(|query| query.growth.store(0, Relaxed));
}

/// Keeps this process's resident memory, excluding mapped files, within `bytes` plus 128 MiB for perfql itself. Near
/// that, idle profiles are closed, and then the largest query is aborted. Only the first call has an effect.
///
/// `release_freed` makes the allocator give freed memory back to the system.
pub fn limit_heap(bytes: usize, release_freed: fn()) -> io::Result<()> {
    let (heap, queries, has_queries) = Default::default();
    if WATCH.set(Watch { limit: bytes, release_freed, heap, queries, has_queries }).is_ok() {
        thread::Builder::new().name("perfql-memory".into()).spawn(|| WATCH.get().map(Watch::run))?;
    }
    Ok(())
}

impl Watch {
    /// Where the watchdog acts. That is below what is promised, since a query grows until its next batch.
    fn ceiling(&self) -> usize {
        self.limit.saturating_add(OWN_BYTES) - self.limit.min(OWN_BYTES) / 2
    }

    /// Whether operators that can spill should do so now. That is below the limit, since spilling takes memory too.
    pub fn is_tight(&self) -> bool {
        self.heap.load(Relaxed) > self.ceiling() / 4 * 3
    }

    pub fn open_account(&self) -> Arc<Account> {
        // Measure first, so that earlier growth is not charged to this query.
        self.measure();
        let account = Arc::<Account>::default();
        self.queries.lock().push(Arc::downgrade(&account));
        self.has_queries.notify_one();
        account
    }

    fn running(&self) -> Vec<Arc<Account>> {
        self.queries.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn measure(&self) -> usize {
        let heap = heap_bytes().unwrap_or(0);
        let before = self.heap.swap(heap, Relaxed);
        self.running().iter().for_each(|query| query.follow_heap(before, heap));
        heap
    }

    fn run(&self) {
        loop {
            let is_idle = |queries: &mut Vec<Weak<Account>>| {
                queries.retain(|query| query.strong_count() > 0);
                queries.is_empty()
            };
            self.has_queries.wait_while(&mut self.queries.lock(), is_idle);
            thread::sleep(LOOKS_EVERY);
            let is_past_after = |step: fn()| {
                step();
                self.measure() > self.ceiling()
            };
            if [|| (), self.release_freed, close_idle_profiles, self.release_freed].into_iter().all(is_past_after) {
                // Spare small queries: if the user's tables fill the heap, the DROP that frees them must still run.
                refuse_culprit(&self.running(), self.heap.load(Relaxed), self.ceiling() / 64);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A query that has been running, or paused, while the heap grew to 1100.
    fn query(heap_at_start: usize, reserved: usize, is_at_work: bool) -> Arc<Account> {
        let account = Account { most_reserved: reserved.into(), is_at_work: is_at_work.into(), ..Account::default() };
        account.follow_heap(heap_at_start, 1100);
        Arc::new(account)
    }

    fn chosen(queries: &[Arc<Account>]) -> Option<usize> {
        let culprit = culprit(queries, 16)?;
        queries.iter().position(|query| Arc::ptr_eq(query, culprit))
    }

    #[test]
    fn what_an_ended_query_left_in_the_heap_is_not_blamed_on_a_bystander() {
        let (busy, paused) = (query(80, 0, true), query(80, 0, false));
        refuse_culprit(&[busy.clone(), query(100, 0, true)], 1100, 16);
        paused.is_at_work.store(true, Relaxed);
        assert_eq!(chosen(&[busy.clone(), paused.clone()]), None);
        assert_eq!(chosen(&[busy.clone(), paused, query(1000, 0, true)]), Some(2));
        busy.follow_heap(1100, 1200);
        assert_eq!(chosen(&[busy]), Some(0));
    }

    #[test]
    fn growth_is_blamed_on_the_query_with_which_it_began() {
        let (busy, growing) = (query(80, 20, true), query(100, 0, true));
        assert_eq!(chosen(&[busy, growing, query(100, 0, false), query(1000, 0, true)]), Some(1));
        assert_eq!(chosen(&[query(80, 900, true), query(100, 0, true)]), Some(0));
        assert_eq!(chosen(&[query(1090, 10, true)]), None);
    }

    #[test]
    fn a_refused_query_shields_the_others_only_while_it_is_ending() {
        let queries = [query(100, 900, true), query(100, 800, true)];
        queries[0].refusal.set(String::new()).unwrap();
        assert_eq!(chosen(&queries), Some(0));
        queries[0].is_at_work.store(false, Relaxed);
        assert_eq!(chosen(&queries), Some(1));
    }
}
