//! Since when an admitted job has been without some of its pods.

use muster_engine::model::{Span, Time};

use super::booking::Grant;
use super::desk::Guests;
use super::party::Party;
use super::room::count;
use crate::grouping::State;
use crate::owners::Progress;

/// A new leader cannot tell whether a job was ready a moment ago, so it watches for at least this long itself.
const GRACE: Span = Span::seconds(60);

pub struct Readiness {
    first_seen: Time,
    unready_since: Option<Time>,
    succeeded: usize,
}

impl Readiness {
    pub fn new(grant: &Grant, guests: &Guests, now: Time) -> Self {
        let has_run = guests.values().any(|guest| guest.is_ready && guest.link.grant == grant.id);
        Self { first_seen: now, unready_since: grant.since.filter(|_| !has_run), succeeded: 0 }
    }

    pub fn follow(
        &mut self,
        (party, grant): (&Party, &Grant),
        guests: &Guests,
        progress: &Progress,
        now: Time,
    ) {
        let has_begun = guests.values().any(|guest| guest.link.grant == grant.id);
        let is_ready = grant.roles.iter().enumerate().all(|(role, allowance)| {
            let Some(cast) = party.find(&allowance.name) else { return true };
            let succeeded = count(guests, grant, role, |guest| guest.state == State::Succeeded);
            let is_yet_to_come =
                cast.is_staged && has_begun && count(guests, grant, role, |_| true) == 0;
            let ready = count(guests, grant, role, |guest| guest.is_ready && guest.is_live());
            is_yet_to_come || ready >= allowance.pods.min(cast.left(progress, succeeded))
        });
        // A job of many short pods may never have all of them ready at once.
        let succeeded = guests.values().filter(|guest| guest.state == State::Succeeded).count();
        let has_advanced = std::mem::replace(&mut self.succeeded, succeeded) < succeeded;
        self.unready_since =
            self.unready_since.filter(|_| !has_advanced).or(Some(now)).filter(|_| !is_ready);
    }

    pub fn deadline(&self, timeout: Span) -> Option<Time> {
        let since = self.unready_since.filter(|_| timeout > Span(0))?;
        Some((since + timeout).max(self.first_seen + GRACE.min(timeout)))
    }
}
