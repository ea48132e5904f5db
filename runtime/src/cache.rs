//! A bounded, thread-safe map that forgets what was used longest ago.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::fork;

pub(crate) struct Cache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    entries: FxHashMap<K, Entry<V>>,
    /// The sum of the entries' weights.
    weight: usize,
    clock: u64,
    misses: usize,
}

struct Entry<V> {
    value: V,
    weight: usize,
    last_used: u64,
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    /// A cache whose entries weigh at most `capacity` in all, unless there is only one.
    pub const fn new(capacity: usize) -> Self {
        let entries = FxHashMap::with_hasher(FxBuildHasher);
        Cache { capacity, state: Mutex::new(State { entries, weight: 0, clock: 0, misses: 0 }) }
    }

    /// The value for `key`, or else the one that `make` gives with its weight.
    ///
    /// `make` runs unlocked, so a slow compilation holds up no other thread; threads that miss
    /// together each make the value, and all get the first one.
    pub fn get_or_make<Q, E>(
        &self,
        key: &Q,
        make: impl FnOnce() -> Result<(V, usize), E>,
    ) -> Result<V, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let _postponed = fork::postpone();
        if let Some(value) = self.lock().touch(key) {
            return Ok(value);
        }
        let (value, weight) = make()?;
        let mut state = self.lock();
        state.misses += 1;
        if let Some(value) = state.touch(key) {
            return Ok(value);
        }
        while state.weight + weight > self.capacity && state.evict() {}
        let entry = Entry { value: value.clone(), weight, last_used: state.clock };
        state.entries.insert(key.to_owned(), entry);
        state.weight += weight;
        Ok(value)
    }

    /// How many values it holds.
    pub fn len(&self) -> usize {
        let _postponed = fork::postpone();
        self.lock().entries.len()
    }

    /// How many values have been made.
    pub fn misses(&self) -> usize {
        let _postponed = fork::postpone();
        self.lock().misses
    }

    /// The caller postpones forks, which would leave the child a lock that nothing releases.
    fn lock(&self) -> MutexGuard<'_, State<K, V>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Hash + Eq + Clone, V: Clone> State<K, V> {
    fn touch<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.clock += 1;
        let entry = self.entries.get_mut(key)?;
        entry.last_used = self.clock;
        Some(entry.value.clone())
    }

    /// Drops the entry that was used longest ago, if there is any.
    fn evict(&mut self) -> bool {
        let oldest = self.entries.iter().min_by_key(|(_, entry)| entry.last_used);
        let oldest = oldest.map(|(key, _)| key.clone());
        let evicted = oldest.and_then(|key| self.entries.remove(&key));
        evicted.map(|entry| self.weight -= entry.weight).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `key` was there already.
    fn fetch(cache: &Cache<u32, u32>, key: u32, weight: usize) -> bool {
        let before = cache.misses();
        assert_eq!(cache.get_or_make(&key, || Ok::<_, ()>((key * 2, weight))).unwrap(), key * 2);
        cache.misses() == before
    }

    #[test]
    fn the_entry_used_longest_ago_goes_first() {
        let cache = Cache::new(2);
        let hits = [1, 2, 1, 3, 1, 2].map(|key| fetch(&cache, key, 1));
        assert_eq!(hits, [false, false, true, false, true, false]);
        assert_eq!(cache.len(), 2);
    }

    #[test]
    fn a_heavy_entry_displaces_many_but_is_kept() {
        let cache = Cache::new(4);
        (0..4).for_each(|key| assert!(!fetch(&cache, key, 1)));
        assert!(!fetch(&cache, 9, 100));
        assert_eq!(cache.len(), 1);
        assert!(fetch(&cache, 9, 100));
    }

    #[test]
    fn failures_are_not_remembered() {
        let cache = Cache::new(2);
        assert_eq!(cache.get_or_make(&1, || Err("no")), Err("no"));
        assert!(!fetch(&cache, 1, 1));
    }
}
