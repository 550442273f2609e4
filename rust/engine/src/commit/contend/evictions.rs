//! From the decision to evict to the pod's being gone.
//!
//! ```text
//! chronicled -> marked as disrupted -> deleted -> terminating -> gone, or stuck
//! ```

use std::sync::Arc;

use itertools::Itertools;

use crate::commit::write::outbox::Intent;
use crate::commit::{Engine, Notice};
use crate::model::{ClaimKind, Eviction, Name, Owner, PodRef, Span, Time};
use crate::state::{ChronicleId, PodId, Stage, Tenure, Workload};

/// The most pods in one chronicle.
const CHRONICLED: usize = 500;
/// Whatever refused a deletion may have been mended by then.
const PARDON: Span = Span::seconds(3600);

/// Evictions in one namespace for one cause, of which a lasting record is yet to be made.
pub struct Chronicle {
    pods: Vec<PodId>,
    why: Arc<Eviction>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evicted {
    pub pod: PodRef,
    pub node: Option<Name>,
    pub queue: Option<Name>,
    pub gang: Option<Name>,
    pub owner: Option<Arc<Owner>>,
}

impl Engine {
    /// The pods' room is free later, and now only once they are gone.
    pub(crate) fn evict(&mut self, mut pods: Vec<PodId>, why: Arc<Eviction>) {
        self.field = None;
        for &id in &pods {
            self.roster.member_mut(id).eviction = Some(Arc::clone(&why));
            let workload = self.roster.member(id).workload;
            self.roster[workload].has_begun_to_go = false;
            self.meter.note_eviction(id, Some(&why));
            self.move_to(id, Stage::Leaving);
            let pod = &self.roster.pods[id];
            self.churn.expect_replacement(self.roster.member(id));
            if !self.budgets.is_empty() {
                self.budgets.spend(&pod.name.namespace, &pod.labels);
            }
        }
        let namespace = |&id: &PodId| &self.roster.pods[id].name.namespace;
        pods.sort_by_key(namespace);
        for pods in pods
            .chunk_by(|one, other| namespace(one) == namespace(other))
            .flat_map(|pods| pods.chunks(CHRONICLED))
        {
            let id =
                self.chronicles.insert(Chronicle { pods: pods.to_vec(), why: Arc::clone(&why) });
            self.outbox.add(Intent::Chronicle(id));
        }
    }

    /// The pods of a chronicle that are still there, and why they go.
    pub(crate) fn chronicle(&mut self, id: ChronicleId) -> Option<(Vec<Evicted>, Arc<Eviction>)> {
        let Chronicle { pods, why } = &self.chronicles[id];
        let evicted = pods.iter().filter_map(|&id| {
            let pod = self.roster.pods.get(id)?;
            let member = pod.member.as_ref()?;
            let seat = pod.allocation.map(|seat| &self.ledger[seat]);
            Some(Evicted {
                pod: pod.name.clone(),
                node: seat.map(|seat| self.ledger[seat.node].name.clone()),
                queue: self.roster.account(id).map(|account| account.queue),
                gang: self.gang_name(member.workload).map(|gang| gang.name.clone()),
                owner: member.owner.as_ref().map(|owner| owner.share()),
            })
        });
        let found =
            Some((evicted.collect_vec(), Arc::clone(why))).filter(|(pods, _)| !pods.is_empty());
        if found.is_none() {
            self.chronicles.remove(id);
        }
        found
    }

    /// The record is a courtesy, and the evictions go on even if it was refused.
    pub(crate) fn close_chronicle(&mut self, id: ChronicleId) {
        let Some(Chronicle { pods, why }) = self.chronicles.remove(id) else { return };
        for id in pods {
            let pod = self.roster.pods.get(id);
            if let Some(pod) = pod
                .filter(|pod| pod.member.as_ref().is_some_and(|member| member.eviction.is_some()))
            {
                self.outbox.add(Intent::Mark(id));
                self.notices
                    .push(Notice::Evicting { pod: pod.name.clone(), why: Arc::clone(&why) });
            }
        }
    }

    /// The grace period that a member gets if it is evicted.
    pub(crate) fn grace_of(&self, id: PodId) -> Span {
        self.roster.member(id).traits.terms.grace.min(self.settings.max_grace)
    }

    pub(crate) fn call_off_eviction(&mut self, id: PodId) {
        if self.roster.member_mut(id).eviction.take().is_some() {
            self.outbox.cancel(Intent::Mark(id));
            self.outbox.cancel(Intent::Delete(id));
            // The members that wait need no longer keep near it.
            let workload = self.roster.member(id).workload;
            let has_finished = self.roster.member(id).stage == Stage::Succeeded;
            self.roster[workload].has_begun_to_go |= !has_finished;
            if self.agenda.levelled.contains(&workload) {
                self.roster.touch(workload);
            }
        }
    }

    /// Lets a victim run on whose deletion was refused for so long that its claimant has done
    /// without it. The last members of a gang are of no use alone. Returns whether it did.
    pub(crate) fn pardon(&mut self, id: PodId) -> bool {
        let member = self.roster.member(id);
        let (workload, since, queue) = (member.workload, member.since, member.charged_to.clone());
        let still_waits = |claimant: &Workload| {
            claimant.count(&[Stage::Waiting]) > 0
                && claimant.claim.as_ref().is_none_or(|claim| claim.kind != ClaimKind::Evicting)
        };
        let is_needless = self.roster.pods[id].is_stuck
            && matches!(member.eviction.as_deref(), Some(Eviction::Displaced { .. }))
            && !member
                .displaced_by
                .and_then(|id| self.roster.workloads.get(id))
                .is_some_and(still_waits)
            && (self.roster[workload].gang.is_none()
                || self.roster[workload].count(Stage::SENT) > 0);
        if is_needless {
            self.roster.member_mut(id).pardoned_until = Some(self.now + PARDON);
            self.meter.note_eviction(id, None);
            self.call_off_eviction(id);
            self.move_to(id, Stage::Bound);
            self.set_due_out(id, None);
            // A card that it has lost meanwhile is still a reason to go.
            let seat = self.roster.pods[id].allocation.map(|seat| &self.ledger[seat]);
            seat.iter().flat_map(|seat| &seat.cards).for_each(|&card| self.cards.touch(card));
            since
                .into_iter()
                .for_each(|since| self.roster[workload].join_run(since, since, queue.clone()));
        }
        is_needless
    }

    /// Notes when a pod should be gone. Its room is then to be charged anew.
    pub(crate) fn set_due_out(&mut self, id: PodId, due: Option<Time>) {
        let pod = &mut self.roster.pods[id];
        if pod.due_out != due {
            pod.due_out.inspect(|&before| _ = self.agenda.exits.remove(&(before, id)));
            self.agenda.exits.extend(due.map(|due| (due, id)));
            (pod.due_out, pod.is_stuck) = (due, false);
        }
    }

    pub(crate) fn next_stuck(&self) -> Option<Time> {
        self.agenda.exits.first().map(|&(due, _)| due + self.settings.exit_timeout)
    }

    /// A stuck pod counts as staying, so the holds that counted on its room no longer fit, and
    /// their claimants plan anew.
    pub(crate) fn give_up_on_stuck_pods(&mut self) {
        while self.next_stuck().is_some_and(|time| time <= self.now)
            && let Some((_, id)) = self.agenda.exits.pop_first()
        {
            self.roster.pods[id].is_stuck = true;
            self.follow_tenure(id);
        }
    }

    pub(crate) fn tenure_of(&self, id: PodId) -> Tenure {
        let pod = &self.roster.pods[id];
        let is_going = pod
            .member
            .as_ref()
            .is_some_and(|member| member.is_doomed || member.stage == Stage::Leaving);
        if (is_going || pod.due_out.is_some()) && !pod.is_stuck {
            Tenure::Leaving
        } else {
            Tenure::Staying
        }
    }

    pub(crate) fn follow_tenure(&mut self, id: PodId) {
        if let Some(allocation) = self.roster.pods[id].allocation {
            self.ledger.set_tenure(allocation, self.tenure_of(id));
        }
    }

    pub(crate) fn is_draining(&self) -> bool {
        let queues = &self.ledger.queues;
        self.agenda.draining.iter().any(|&id| queues[id].later().all.iter().next().is_some())
    }

    pub(crate) fn is_drain_due(&self) -> bool {
        self.is_draining() && self.agenda.drained != self.affairs()
    }

    /// Evicts what may be evicted of the queues that are being drained.
    pub(crate) fn drain(&mut self) {
        if !self.effort.allows_draining() || !self.is_drain_due() {
            return;
        }
        let mut field = self.take_field();
        let queues = &self.ledger.queues;
        let drained = field.drain(|queue| queues.drainer(queue).is_some());
        self.keep_field(field);
        let by_drainer = drained
            .into_iter()
            .filter_map(|(queue, id)| Some((self.ledger.queues.drainer(queue)?, id)));
        for (queue, workloads) in by_drainer.into_group_map().into_iter().sorted() {
            let pods = workloads.iter().flat_map(|&id| self.roster.members_at(id, Stage::SENT));
            let why = Eviction::Drained { queue: self.ledger.queues[queue].name.clone() };
            self.evict(pods.collect(), Arc::new(why));
        }
        self.agenda.drained = self.affairs();
    }
}
