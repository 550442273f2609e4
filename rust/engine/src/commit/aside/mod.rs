//! Room that is set aside on a node, and keeps only new pods away: the room that is
//! [gathered](super::contend::gathering), that is [reserved](reservations), and that a node's
//! [`load`] forbids. Work that may use it all the same is placed with that hold lifted.
//!
//! Reservations choose their nodes ([`siting`]) and let some work through ([`passage`]). A node
//! that stays hot has pods moved off it ([`rebalancing`]).

pub mod load;
pub mod passage;
pub mod rebalancing;
pub mod reservations;
pub mod siting;

use itertools::Itertools;

use crate::commit::Engine;
use crate::model::{Blocker, Demand, Resources};
use crate::place::Attempt;
use crate::state::{Allocation, AllocationId, LineId, NodeId, Tenure, Ticket};

/// What never keeps one placement away, and the nodes that it goes to first.
#[derive(Default)]
pub(crate) struct Privilege {
    pub holds: Vec<AllocationId>,
    pub nodes: Vec<NodeId>,
}

impl Engine {
    /// Returns the hold that now has these amounts in place of `hold`, unless they are nothing.
    pub(crate) fn set_aside(
        &mut self,
        node: NodeId,
        hold: Option<AllocationId>,
        requests: Resources,
    ) -> Option<AllocationId> {
        if requests == Resources::default() {
            hold.map(|hold| self.ledger.release(hold));
            return None;
        } else if hold.is_some_and(|hold| self.ledger[hold].demand.requests == requests) {
            return hold;
        }
        let demand = self.interners.demands.intern(Demand { requests, ..Demand::default() });
        let Some(hold) = hold else {
            let tenure = Tenure::Gathered { is_quota_only: false };
            return Some(self.ledger.charge(Allocation::new(
                node,
                demand,
                [].into_iter().collect(),
                tenure,
            )));
        };
        self.ledger.amend(hold, |hold| hold.demand = demand);
        Some(hold)
    }

    /// Brings what is set aside up to date with the pods that have come and gone.
    pub(crate) fn follow_nodes(&mut self) {
        if self.reservations.is_empty() && self.settings.load.is_none() {
            return;
        }
        let nodes = match self.ledger.changed.read(&mut self.agenda.changed) {
            Some(changed) => changed.iter().copied().sorted_unstable().dedup().collect_vec(),
            None => self.ledger.node_ids().collect(),
        };
        for node in nodes {
            self.follow_slots(node);
            self.follow_load(node);
        }
        self.agenda.changed = self.ledger.changed.end();
    }

    pub(crate) fn privilege(&self, id: LineId, ticket: Ticket) -> Privilege {
        let mut privilege = self.reserved_for(id, ticket);
        if self.settings.load.is_some() {
            // Room that was reserved or found for it stays its own, whatever the load there has
            // become.
            let held = self.held_nodes(id, ticket);
            let own = held.iter().chain(&privilege.nodes).unique();
            privilege.holds.extend(own.filter_map(|&node| self.loads.heat_on(node)));
            if privilege.nodes.is_empty() {
                privilege.nodes = held;
            }
        }
        privilege
    }

    pub(crate) fn held_nodes(&self, id: LineId, ticket: Ticket) -> Vec<NodeId> {
        let holds = self.roster[ticket.workload].holds_for(self.claiming_line(id, ticket), ticket);
        holds.map(|hold| self.ledger[hold].node).unique().collect()
    }

    /// For work that has found no room with the `passed` holds lifted: what else keeps it from room
    /// that is free.
    pub(crate) fn obstacle(
        &mut self,
        id: LineId,
        ticket: Ticket,
        passed: &[AllocationId],
    ) -> Blocker {
        if self.roster[ticket.workload].claim.is_some() || self.lines[id].prospect.is_hopeless {
            return Blocker::Room;
        }
        let mut lifted = self.loads.heat().collect_vec();
        let is_any_hot = !lifted.is_empty();
        lifted.extend(passed);
        if is_any_hot && self.nodes_if_placed(id, ticket, &lifted).is_some() {
            return Blocker::Load;
        } else if self.reservations.is_empty() {
            return Blocker::Room;
        }
        lifted.extend(self.reservations.holds());
        let nodes = self.nodes_if_placed(id, ticket, &lifted).unwrap_or_default();
        let reservation =
            self.reservation_in_the_way(id, ticket, |hold| nodes.contains(&hold.node));
        reservation.map_or(Blocker::Room, |(name, _)| Blocker::Reserved(name))
    }

    /// Where a line's want would go in the free room, with its own privilege and the `lifted`
    /// holds.
    pub(crate) fn nodes_if_placed(
        &mut self,
        id: LineId,
        ticket: Ticket,
        lifted: &[AllocationId],
    ) -> Option<Vec<NodeId>> {
        let privilege = self.privilege(id, ticket);
        let Self { ledger, lines, placer, roster, holder_demand: holder, .. } = self;
        let (line, avoid) = (&lines[id], &roster[ticket.workload].avoid[..]);
        let (txn, account) = (&mut ledger.begin(), Some(&line.ask.account));
        lifted.iter().chain(&privilege.holds).unique().for_each(|&hold| txn.lift(hold));
        let attempt = Attempt { placer, txn, account, tenure: Tenure::Staying, avoid, holder };
        let placed = attempt.place(&line.ask.want, &line.cost).ok()?;
        Some(placed.iter().map(|each| txn[each.allocation].node).collect())
    }
}
