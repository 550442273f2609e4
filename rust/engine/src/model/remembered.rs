//! What has been worked out about interned values. It does not keep them alive.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::Interned;
use super::intern::next_sweep;

/// A `V` for each `T`, or for each `T` and aspect `A` of it.
pub struct Remembered<T, V, A = ()> {
    /// By address, which is not used again while a weak reference lasts.
    entries: FxHashMap<(usize, A), Entry<T, V>>,
    sweep_at: usize,
    uses: u64,
}

struct Entry<T, V> {
    about: Weak<T>,
    used: u64,
    value: V,
}

impl<T, V, A> Default for Remembered<T, V, A> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), sweep_at: 0, uses: 0 }
    }
}

impl<T, V: Default> Remembered<T, V> {
    pub fn get(&self, about: &Interned<T>) -> Option<&V> {
        self.entries.get(&(about.address(), ())).map(|entry| &entry.value)
    }

    /// For what must be kept for as long as the value lives.
    pub fn entry(&mut self, about: &Interned<T>) -> &mut V {
        self.cached(about, (), usize::MAX)
    }
}

impl<T, V: Default, A: Eq + Hash> Remembered<T, V, A> {
    /// With more than `most` entries, it forgets the half that was used longest ago.
    pub fn cached(&mut self, about: &Interned<T>, aspect: A, most: usize) -> &mut V {
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|_, entry| entry.about.strong_count() > 0);
            self.sweep_at = next_sweep(self.entries.len());
        }
        if self.entries.len() > most {
            let mut uses: Vec<u64> = self.entries.values().map(|entry| entry.used).collect();
            let (_, &mut median, _) = uses.select_nth_unstable(self.entries.len() / 2);
            self.entries.retain(|_, entry| entry.used >= median);
        }
        let fresh =
            || Entry { about: Arc::downgrade(&about.share()), used: 0, value: V::default() };
        let entry = self.entries.entry((about.address(), aspect)).or_insert_with(fresh);
        self.uses += 1;
        entry.used = self.uses;
        &mut entry.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Interner;

    #[test]
    fn what_is_known_of_a_dead_value_goes_long_before_the_cache_is_full() {
        let (mut values, mut known) = (Interner::default(), Remembered::<u32, u32>::default());
        let held = values.intern(0);
        *known.cached(&held, (), 8192) = 7;
        (1..5000).for_each(|value| *known.cached(&values.intern(value), (), 8192) = 1);
        assert!(known.entries.len() < 200);
        assert_eq!(known.get(&held), Some(&7));
    }

    #[test]
    fn a_full_cache_keeps_what_is_in_use() {
        let (mut values, mut known) = (Interner::default(), Remembered::<u32, u32>::default());
        let held: Vec<_> = (0..1000).map(|value| values.intern(value)).collect();
        for other in &held[1..] {
            *known.cached(&held[0], (), 10) += 1;
            known.cached(other, (), 10);
        }
        assert!(known.entries.len() <= 11);
        assert_eq!(known.get(&held[0]), Some(&999));
    }
}
