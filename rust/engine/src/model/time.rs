//! Time as the caller tells it.

use std::ops::Add;

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

/// A length of time, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub u64);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// The pause after so many failures in a row: one second, doubling up to thirty.
    pub fn backoff(failures: u32) -> Self {
        Self::seconds(30.min(1 << failures.saturating_sub(1).min(5)))
    }
}

impl Time {
    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0).max(0) as u64)
    }

    pub fn whole_second(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1000))
    }
}

impl Add<Span> for Time {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add_unsigned(span.0))
    }
}
