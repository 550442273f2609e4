//! Pods that admission has to do with: those of admitted jobs, and those that pass a gate by themselves.

use muster_engine::model::{MemberFacts, Site};
use serde_json::Value;

use super::pod::{Binder, Pod};
use super::{Audience, unless_empty};
use crate::admission::{Application, Booking, Guest, Link, PAUSED, UNCOUNTED_CLAIMS, is_our_gate};
use crate::dialect::System;
use crate::grouping::{Applicant, Grouping};
use crate::names;

/// How another scheduler's pod stands with its gate.
pub struct Passage {
    booking: Booking,
    has_forbidden_claims: bool,
}

impl Pod {
    fn is_at_gate(&self, taken_over: &[System]) -> bool {
        self.spec.scheduling_gates.iter().any(|gate| is_our_gate(&gate.name, taken_over))
    }

    /// `None` for one that has never been at the gate, or is another pool's.
    pub(super) fn passage(&self, grouping: &Grouping) -> Option<Passage> {
        let is_at_gate = self.is_at_gate(&grouping.taken_over);
        let booking = Booking::of(&self.metadata).filter(|it| is_at_gate || it.grant.is_some());
        let booking = booking.or_else(|| is_at_gate.then(Booking::default))?;
        let pool = if booking.grant.is_some() { booking.pool.clone() } else { self.pool() };
        let has_forbidden_claims =
            !(self.spec.resource_claims.is_empty() || grouping.allows_claims);
        (pool == grouping.pool).then_some(Passage { booking, has_forbidden_claims })
    }

    /// Once it has a node, nothing is left to do for it.
    pub(super) fn apply(&self, whole: impl FnOnce() -> Value, to: &mut Audience<'_>) {
        let meta = &self.metadata;
        let is_ours = self.binder(to.grouping) != Binder::Other;
        let is_due = self.spec.node_name.is_empty()
            && self.passage(to.grouping).is_some()
            && (is_ours || to.desk.link(meta).is_none());
        let application = is_due.then(|| Application::of_pod(meta, &whole(), is_ours, to.grouping));
        // To the engine it was bound, and is now another pod that waits.
        if application.as_ref().is_some_and(|it| it.booking.grant.is_none())
            && to.desk.is_booked(&meta.uid)
        {
            to.engine.retire(&meta.uid);
        }
        to.desk.observe(&meta.uid, application);
    }

    pub(super) fn guest(&self, link: Link) -> Guest {
        let is_ready = self.status.condition("Ready").is_some_and(|it| it.status == "True");
        let node = unless_empty(self.spec.node_name.clone());
        Guest::new(link, self.metadata.namespace.clone(), self.state(), node, is_ready)
    }
}

impl Passage {
    /// To the engine the pod waits while it is at the gate, and is bound as soon as it has been given room.
    pub(super) fn disguise(&self, pod: &mut Pod, taken_over: &[System]) {
        let is_paused = pod.metadata.label(names::ADMISSION).is_some_and(|it| it == PAUSED);
        if self.booking.not_before.is_none() && !is_paused {
            pod.spec.scheduling_gates.retain(|gate| !is_our_gate(&gate.name, taken_over));
        }
        let spot =
            self.booking.grant.iter().flat_map(|it| &it.roles).find_map(|it| it.spots.first());
        if let Some(spot) = spot.filter(|_| pod.spec.node_name.is_empty()) {
            pod.spec.node_name = spot.clone();
        }
        // Its scheduler allocates them.
        pod.spec.resource_claims.clear();
    }

    pub(super) fn amend(&self, member: &mut MemberFacts, applicant: &mut Applicant) {
        member.rules.site = Some(Site::ToCome);
        // Nothing could send its replacement to room that is held, so it is not moved.
        member.owner.iter_mut().for_each(|owner| owner.replaces_pods = false);
        if let Some(grant) = &self.booking.grant {
            (member.charged_to, member.bound_protected) =
                (Some(grant.queue.clone()), grant.protected);
            member.bound_at = member.bound_at.or(grant.since);
            applicant.gang_start = grant.gang_start;
        } else if self.has_forbidden_claims {
            applicant.own.terms.flaw.get_or_insert(UNCOUNTED_CLAIMS.into());
        }
    }
}
