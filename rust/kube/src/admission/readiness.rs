//! Since when an admitted job has been without some of its pods.

use muster_engine::model::{Span, Time};

use super::booking::Grant;
use super::desk::{Guest, Guests};
use super::party::Party;
use super::room::{count, succeeded};
use crate::grouping::State;
use crate::owners::Progress;

/// A new leader cannot tell how long a job has been so, and begins anew.
#[derive(Default)]
pub struct Readiness {
    unready_since: Option<Time>,
    was_ready: bool,
    succeeded: usize,
}

impl Readiness {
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
            let is_yet_to_come =
                cast.is_staged && has_begun && count(guests, grant, role, |_| true) == 0;
            // Once Muster's own pods have had the job's room, the next wait for their turn as any pod does.
            let may_wait = cast.is_native
                && (self.was_ready || count(guests, grant, role, |it| it.node.is_some()) > 0);
            let is_well =
                |it: &Guest| it.is_live() && (it.is_ready || (may_wait && it.node.is_none()));
            let due = allowance.pods.min(cast.left(progress, succeeded(guests, role)));
            is_yet_to_come || count(guests, grant, role, is_well) >= due
        });
        self.was_ready |= is_ready && has_begun;
        // A job of many short pods may never have all of them ready at once.
        let succeeded = guests.values().filter(|guest| guest.state == State::Succeeded).count();
        let has_advanced = std::mem::replace(&mut self.succeeded, succeeded) < succeeded;
        self.unready_since =
            self.unready_since.filter(|_| !has_advanced).or(Some(now)).filter(|_| !is_ready);
    }

    pub fn deadline(&self, timeout: Span) -> Option<Time> {
        let since = self.unready_since.filter(|_| timeout > Span(0))?;
        Some(since + timeout)
    }
}
