//! How long work may run.

use super::{Name, Span, Time};

/// What a pod or its owner says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    /// Muster's to enforce, from the gang's start.
    pub max_runtime: Option<Span>,
    /// The cluster's to enforce, from each pod's start at the latest.
    pub active_for: Option<Span>,
    /// The cluster's to enforce.
    pub active_until: Option<Time>,
}

impl Limits {
    /// The stricter of each.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            max_runtime: earliest(self.max_runtime, other.max_runtime),
            active_for: earliest(self.active_for, other.active_for),
            active_until: earliest(self.active_until, other.active_until),
        }
    }

    /// How long pods that are placed now would stay, in a gang that `started` or has yet to.
    pub(crate) fn stay(self, started: Option<Time>, grace: Span) -> Stay {
        let Self { max_runtime, active_for, active_until } = self;
        let (span, until) = match started {
            None => (earliest(max_runtime, active_for), active_until),
            Some(start) => (active_for, earliest(max_runtime.map(|max| start + max), active_until)),
        };
        // Without an end the grace period tells nothing, and must not tell lines apart.
        let is_bounded = span.is_some() || until.is_some();
        Stay { span, until, grace: if is_bounded { grace } else { Span(0) } }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stay {
    span: Option<Span>,
    until: Option<Time>,
    grace: Span,
}

impl Stay {
    /// The end for pods that are bound at this time.
    pub(crate) fn end(self, bound: Time) -> Option<End> {
        let stop = earliest(self.span.map(|span| bound + span), self.until)?;
        Some(End { stop, gone: stop + self.grace })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct End {
    /// When the pods are told to stop.
    pub stop: Time,
    /// When their grace period is over.
    pub gone: Time,
}

impl End {
    pub(crate) fn is_by(self, other: Self) -> bool {
        self.stop <= other.stop && self.gone <= other.gone
    }

    pub(crate) fn latest(self, other: Self) -> Self {
        Self { stop: self.stop.max(other.stop), gone: self.gone.max(other.gone) }
    }
}

/// A queue allows less than was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    pub queue: Name,
    pub asked: Span,
    pub allowed: Span,
}

/// The lesser of two bounds, where `None` is no bound.
pub(crate) fn earliest<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}
