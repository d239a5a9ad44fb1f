//! A cache that keeps nothing alive.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Shares values for as long as someone else holds them.
pub struct WeakCache<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for WeakCache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> WeakCache<K, V> {
    /// `make` runs under the lock, so it must be quick.
    pub fn get_or_insert(&self, key: K, make: impl FnOnce(&K) -> V) -> Arc<V> {
        self.get_valid(key, |_| true, make)
    }

    /// As [`get_or_insert`](Self::get_or_insert), but a value that is no longer valid is replaced.
    pub(crate) fn get_valid(&self, key: K, is_valid: impl FnOnce(&V) -> bool, make: impl FnOnce(&K) -> V) -> Arc<V> {
        let mut values = self.0.lock();
        if let Some(value) = values.get(&key).and_then(Weak::upgrade).filter(|value| is_valid(value)) {
            return value;
        }
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            // Leave room, or a nearly full map would be swept on every insertion.
            let live = values.len();
            values.reserve(live);
        }
        let value = Arc::new(make(&key));
        values.insert(key, Arc::downgrade(&value));
        value
    }
}
