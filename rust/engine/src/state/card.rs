//! The exact load of one shared card.

use smallvec::SmallVec;

use super::sign::Sign;
use crate::model::{Amount, Portion};

/// A card that is shared, or about to be. Which device it is becomes known only when the kubelet
/// has given one to its holder. An id is used again only by those who hold room on that card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CardId(pub(super) u64);

impl CardId {
    pub const FIRST: Self = Self(0);

    pub fn number(self) -> u64 {
        self.0
    }
}

/// The cards for one sharing pod: some that are open already, and so many new ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pick {
    pub open: SmallVec<[CardId; 2]>,
    pub fresh: u32,
}

/// Fractions and memory are summed apart and compared by cross-multiplying, so nothing is rounded:
/// three pods of 8 GiB fill a card of 24 GiB exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CardLoad {
    /// Sharers and holders. A card with none is no longer open.
    pub users: u32,
    fraction: Amount,
    memory: Amount,
}

impl CardLoad {
    pub fn count(&mut self, portion: Option<Portion>, sign: Sign) {
        self.users = sign.apply(self.users, 1);
        match portion {
            Some(Portion::Fraction(fraction)) => {
                self.fraction = sign.apply(self.fraction, fraction)
            }
            Some(Portion::Memory(memory)) => self.memory = sign.apply(self.memory, memory),
            None => {}
        }
    }

    /// What is left, in the units of `weigh`; `None` if the card is overfilled.
    pub fn free(&self, size: Option<Amount>) -> Option<u128> {
        let used = weigh(Portion::Fraction(self.fraction), size)
            .saturating_add(weigh(Portion::Memory(self.memory), size));
        weigh(Portion::Fraction(Amount::ONE), size).checked_sub(used)
    }

    /// How many more of `portion` fit.
    pub fn copies(&self, portion: Portion, size: Option<Amount>) -> u32 {
        let copies = self.free(size).unwrap_or(0) / weigh(portion, size).max(1);
        copies.try_into().unwrap_or(u32::MAX)
    }

    /// What is left as a fraction, for scores.
    pub fn free_fraction(&self, size: Option<Amount>) -> f64 {
        let memory = Portion::Memory(self.memory);
        let memory = if self.memory.is_zero() { Amount::ZERO } else { memory.fraction_of(size) };
        Amount::ONE.saturating_sub(self.fraction + memory).approximate()
    }
}

/// A portion in billionths of a byte. A card of unknown size counts as less than one byte, so that
/// fractions work on it and memory does not.
fn weigh(portion: Portion, size: Option<Amount>) -> u128 {
    let bytes = size.map(|size| size.nanos() / Amount::ONE.nanos());
    match (portion, bytes) {
        (Portion::Fraction(fraction), _) => fraction.nanos().saturating_mul(bytes.unwrap_or(1)),
        (Portion::Memory(memory), Some(_)) => memory.nanos(),
        (Portion::Memory(memory), None) => memory.nanos() * 2,
    }
}
