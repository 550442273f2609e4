//! Who may use the room of a [reservation](super::reservations), before its start and after.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Privilege;
use super::reservations::{Reservation, has_free};
use crate::commit::Engine;
use crate::evict::Rights;
use crate::model::{ClaimKind, Name, ReservationPhase as Phase, ReservationSpec, Users};
use crate::state::{
    Account, Allocation, AllocationId, Entitlement, LineId, PodId, Stage, Tenure, Ticket, Turn,
    WorkloadId,
};

impl Engine {
    /// Whether an allocation that is there to stay is of one who may use a reservation.
    pub(crate) fn is_user(&self, spec: &ReservationSpec, seat: &Allocation) -> bool {
        matches!(seat.tenure, Tenure::Staying | Tenure::Held)
            && seat.account.as_ref().is_some_and(|it| self.may_use_reservation(spec, it, seat.pod))
    }

    fn may_use_reservation(
        &self,
        spec: &ReservationSpec,
        account: &Account,
        pod: Option<PodId>,
    ) -> bool {
        let queues = &self.ledger.queues;
        match &spec.users {
            Users::Nobody => false,
            Users::Queue(name) => queues
                .find(&account.queue)
                .is_some_and(|own| queues.lineage(own).any(|id| queues[id].name == *name)),
            Users::Pods(patterns) => pod.map(|pod| &self.roster.pods[pod]).is_some_and(|pod| {
                let owner = pod.member.as_ref().and_then(|member| member.owner.as_deref());
                patterns.iter().any(|it| it.matches(&pod.name, &pod.labels, owner))
            }),
        }
    }

    fn is_for(&self, spec: &ReservationSpec, id: WorkloadId, account: &Account) -> bool {
        match spec.users {
            Users::Pods(_) => {
                let mut pods = self.roster.members_at(id, &[Stage::Waiting]);
                pods.all(|pod| self.may_use_reservation(spec, account, Some(pod)))
            }
            _ => self.may_use_reservation(spec, account, None),
        }
    }

    /// Whether a reservation names its pods, so that it can go where others that ask the same
    /// cannot.
    pub(crate) fn is_named_by_a_reservation(&self, id: WorkloadId, account: &Account) -> bool {
        let mut active = self.reservations.in_phase(Phase::Active).map(|(_, it)| &it.spec);
        active.any(|spec| matches!(spec.users, Users::Pods(_)) && self.is_for(spec, id, account))
    }

    /// The active ones that a line's first workload may use.
    pub(crate) fn own_reservations(
        &self,
        line: LineId,
        ticket: Ticket,
    ) -> impl Iterator<Item = &Reservation> {
        let active = self.reservations.in_phase(Phase::Active).map(|(_, it)| it);
        active
            .filter(move |it| self.is_for(&it.spec, ticket.workload, &self.lines[line].ask.account))
    }

    pub(crate) fn reserved_for(&self, line: LineId, ticket: Ticket) -> Privilege {
        let holds = self.own_reservations(line, ticket).flat_map(Reservation::holds).collect_vec();
        Privilege { nodes: holds.iter().map(|&it| self.ledger[it].node).unique().collect(), holds }
    }

    /// The room of reservations to come that a line's first workload may use meanwhile.
    pub(crate) fn passable_reservations(&self, id: LineId, ticket: Ticket) -> Vec<AllocationId> {
        let (line, mut holds) = (&self.lines[id], Vec::new());
        for (_, each) in self.reservations.in_phase(Phase::Booked) {
            let end = line.ask.stay.end(self.now);
            let ends_in_time = end.is_some_and(|end| end.gone <= each.spec.start);
            // Maintenance is sure to stop work whose own limit says that it needs longer.
            let may_be_cut_short = end.is_none() || each.spec.users != Users::Nobody;
            let will_yield = || {
                let rights = Rights::new(&self.ledger, line.queue, &line.cost, &[]);
                rights.entitlement() != Entitlement::Guarantee
                    && self.is_evictable(line, ticket, each.spec.start.since(self.now))
            };
            if ticket.turn() == Turn::Repair || ends_in_time || (may_be_cut_short && will_yield()) {
                holds.extend(each.holds());
            } else if self.roster[ticket.workload].eviction_in(id).is_some() {
                // It could pass when its victims were chosen.
                let nodes = self.held_nodes(id, ticket);
                holds.extend(each.holds().filter(|&hold| nodes.contains(&self.ledger[hold].node)));
            }
        }
        holds
    }

    /// The one that keeps a line from room with the most of the holds that count, and with how
    /// many.
    pub(crate) fn reservation_in_the_way(
        &self,
        id: LineId,
        ticket: Ticket,
        counts: impl Fn(&Allocation) -> bool,
    ) -> Option<(Name, usize)> {
        let passed = self.passable_reservations(id, ticket).into_iter();
        let passed: FxHashSet<_> = passed.chain(self.reserved_for(id, ticket).holds).collect();
        let is_in_the_way =
            |hold: &AllocationId| counts(&self.ledger[*hold]) && !passed.contains(hold);
        let all = self.reservations.all.iter();
        let all = all.map(|(name, it)| (name, it.holds().filter(is_in_the_way).count()));
        let (name, nodes) = all.rev().max_by_key(|&(_, nodes)| nodes)?;
        (nodes > 0).then(|| (name.clone(), nodes))
    }

    /// Gives up the room that is held for a line where a reservation has begun to need it.
    pub(crate) fn yield_to_reservations(&mut self, id: LineId, ticket: Ticket) {
        if self.reservations.is_empty() {
            return;
        }
        let (nodes, own) = (self.held_nodes(id, ticket), self.reserved_for(id, ticket).holds);
        let mut holds = self.reservations.in_phase(Phase::Active).flat_map(|(_, it)| it.holds());
        let is_overrun = holds.any(|hold| {
            let Allocation { node, demand, .. } = &self.ledger[hold];
            nodes.contains(node)
                && !own.contains(&hold)
                && !has_free(&self.ledger, *node, &demand.requests)
        });
        drop(holds);
        if is_overrun {
            self.drop_deposit(ticket.workload);
            if self.roster[ticket.workload]
                .claim_in(id)
                .is_some_and(|it| it.kind == ClaimKind::Evicting)
            {
                self.drop_claim(ticket.workload);
            }
        }
    }
}
