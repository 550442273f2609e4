//! The direction of a ledger entry.

use std::ops::{Add, Sub};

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

    pub fn apply_all(self, total: &mut Resources, part: &Resources) {
        match self {
            Self::Charge => *total += part,
            Self::Release => *total -= part,
        }
    }
}
