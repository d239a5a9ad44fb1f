//! A thread that keeps the heap of the process under its limit.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;
use std::{io, thread};

use tokio::sync::SetOnce;

use crate::heap::heap_bytes;
use crate::profile::close_idle_profiles;

/// What perfql itself may take beside the limit: its plans, its threads' stacks, and batches on their way.
const OWN_BYTES: usize = 128 << 20;
const LOOKS_EVERY: Duration = Duration::from_millis(10);

pub(super) static WATCH: OnceLock<Watch> = OnceLock::new();

pub(super) struct Watch {
    pub limit: usize,
    release_freed: fn(),
    /// As last seen.
    heap: AtomicUsize,
    queries: Mutex<Vec<Weak<Account>>>,
    has_queries: Condvar,
}

/// What is known of one query's memory. It lives until the last of the query's threads has ended.
#[derive(Debug, Default)]
pub(super) struct Account {
    heap_at_start: usize,
    pub reserved: AtomicUsize,
    pub most_reserved: AtomicUsize,
    /// The size of the largest profile that it has read.
    pub most_read: AtomicUsize,
    /// Whether its client is waiting for a batch. If not, it is paused.
    pub is_at_work: AtomicBool,
    pub refusal: SetOnce<String>,
}

impl Account {
    /// A guess at what it holds. An index takes about an eighth of its file. Growth since the query began counts a
    /// little, which singles it out when nothing has been told of.
    fn blame(&self, heap: usize) -> usize {
        let growth = if self.is_at_work.load(Relaxed) { heap.saturating_sub(self.heap_at_start) } else { 0 };
        self.most_reserved.load(Relaxed) + self.most_read.load(Relaxed) / 8 + growth / 4
    }
}

/// The query to refuse, of `queries` in the order in which they began. None that seems to hold `small` bytes or less is.
///
/// A refused query is chosen again until its memory is free, so no other is refused for the same bytes.
fn culprit(queries: &[Arc<Account>], heap: usize, small: usize) -> Option<&Arc<Account>> {
    // A paused query frees nothing until its client comes back, and must not shield the others until then.
    let is_stuck = |query: &Account| query.refusal.initialized() && !query.is_at_work.load(Relaxed);
    let blamed = Vec::from_iter(queries.iter().filter(|it| !is_stuck(it)).map(|query| (query, query.blame(heap))));
    let most = blamed.iter().map(|(_, blame)| *blame).max().filter(|most| *most > small)?;
    // Every query that began earlier has seen the culprit's growth too, so of those near the most, the newest is chosen.
    let suspects = blamed.into_iter().filter(|(_, blame)| *blame >= most / 4 * 3).map(|(query, _)| query);
    suspects.max_by_key(|query| query.refusal.initialized())
}

/// Keeps the resident memory of this process, without mapped files, within `bytes` and 128 MiB for perfql itself. Past
/// that, idle profiles are closed, and then the query that holds most is refused. Only the first call counts.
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
    fn queries(&self) -> MutexGuard<'_, Vec<Weak<Account>>> {
        self.queries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ceiling(&self) -> usize {
        self.limit.saturating_add(OWN_BYTES)
    }

    /// Whether what can go to disk should do so now. Spilling itself takes memory.
    pub fn is_tight(&self) -> bool {
        self.heap.load(Relaxed) > self.ceiling() / 4 * 3
    }

    pub fn open_account(&self) -> Arc<Account> {
        let account = Arc::new(Account { heap_at_start: self.measure(), ..Account::default() });
        self.queries().push(Arc::downgrade(&account));
        self.has_queries.notify_one();
        account
    }

    fn measure(&self) -> usize {
        let heap = heap_bytes().unwrap_or(0);
        self.heap.store(heap, Relaxed);
        heap
    }

    fn run(&self) {
        loop {
            let is_idle = |queries: &mut Vec<Weak<Account>>| {
                queries.retain(|query| query.strong_count() > 0);
                queries.is_empty()
            };
            drop(self.has_queries.wait_while(self.queries(), is_idle));
            thread::sleep(LOOKS_EVERY);
            let is_past_after = |step: fn()| {
                step();
                self.measure() > self.ceiling()
            };
            if [|| (), self.release_freed, close_idle_profiles, self.release_freed].into_iter().all(is_past_after) {
                self.refuse_culprit();
            }
        }
    }

    fn refuse_culprit(&self) {
        let (heap, queries) =
            (self.heap.load(Relaxed), Vec::from_iter(self.queries().iter().filter_map(Weak::upgrade)));
        // Where tables that a user has made fill the heap, a small query must still run, such as the one that drops them.
        if let Some(query) = culprit(&queries, heap, self.ceiling() / 64) {
            let _ = query.refusal.set(format!("the process holds {} MiB, open profiles included", heap >> 20));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(heap_at_start: usize, reserved: usize, is_at_work: bool) -> Arc<Account> {
        let (most_reserved, is_at_work) = (reserved.into(), is_at_work.into());
        Arc::new(Account { heap_at_start, most_reserved, is_at_work, ..Account::default() })
    }

    fn chosen(queries: &[Arc<Account>]) -> Option<usize> {
        let culprit = culprit(queries, 1100, 16)?;
        queries.iter().position(|query| Arc::ptr_eq(query, culprit))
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
