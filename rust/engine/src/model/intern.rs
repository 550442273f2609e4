//! One copy of each distinct value. Thousands of pods share a handful of shapes.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashSet;

/// A shared value that compares and hashes by address. Addresses differ from run to run, so no
/// decision may depend on the order of a map with these as keys.
#[derive(Debug)]
pub struct Interned<T>(Arc<T>);

impl<T> Interned<T> {
    /// The same value, compared by content.
    pub fn share(&self) -> Arc<T> {
        Arc::clone(&self.0)
    }

    /// For putting a set in an order in which it compares equal to the same set.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// A dead value in one table keeps values in the next alive, so the slack of the tables multiplies.
pub(super) fn next_sweep(survivors: usize) -> usize {
    survivors + survivors / 4 + 64
}

pub struct Interner<T> {
    values: FxHashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: FxHashSet::default(), sweep_at: 0 }
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub fn intern(&mut self, value: T) -> Interned<T> {
        if let Some(known) = self.values.get(&value) {
            return Interned(Arc::clone(known));
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = next_sweep(self.values.len());
        }
        let value = Arc::new(value);
        self.values.insert(Arc::clone(&value));
        Interned(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_nobody_holds_are_forgotten() {
        let mut interner = Interner::default();
        let held = interner.intern(0);
        (1..10_000).for_each(|value| drop(interner.intern(value)));
        assert!(interner.values.len() < 100);
        assert_eq!(interner.intern(0), held);
    }
}
