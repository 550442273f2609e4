//! The direction of a ledger entry.

use std::hash::Hash;
use std::ops::{Add, Sub};

use rustc_hash::FxHashMap;

use crate::model::Resources;

/// Charging and releasing run the same code with opposite signs, which keeps them exact inverses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Charge,
    Release,
}

impl Sign {
    pub fn apply<T: Add<Output = T> + Sub<Output = T>>(self, total: T, part: T) -> T {
        match self {
            Self::Charge => total + part,
            Self::Release => total - part,
        }
    }

    /// The same for a total under a key. One that comes to nothing is not kept.
    pub fn apply_at<K, T>(self, totals: &mut FxHashMap<K, T>, key: &K, part: T)
    where
        K: Clone + Eq + Hash,
        T: Add<Output = T> + Sub<Output = T> + Default + PartialEq,
    {
        let total = self.apply(totals.remove(key).unwrap_or_default(), part);
        totals.extend((total != T::default()).then(|| (key.clone(), total)));
    }

    pub fn apply_all(self, total: &mut Resources, part: &Resources) {
        match self {
            Self::Charge => *total += part,
            Self::Release => *total -= part,
        }
    }
}
