//! Making, reading and removing holder pods.
//!
//! The kubelet knows nothing of shares. A holder asks it for one whole GPU, which keeps that card
//! from everyone else, and reports which card it got. Without its holder a card may be handed to
//! anyone, so its sharers must go before it is counted as free.

use std::sync::Arc;

use itertools::Itertools;
use smallvec::smallvec;
use smol_str::format_smolstr;

use super::cards::{Card, CardState, Holder, Presence};
use crate::commit::observe::zones::sighting;
use crate::commit::write::outbox::Intent;
use crate::commit::{Alarm, Engine, HolderFault, Notice};
use crate::model::{Amount, Demand, Eviction, Life, Name, PodFacts, Reason, Resource, Span};
use crate::state::{Allocation, AllocationId, CardAccess, CardId, NodeId, PodId, Stage, Tenure};

/// How long new cards are rather opened elsewhere after a holder failed to start on a node.
const SUSPICION: Span = Span::seconds(600);

/// Holders that start sooner than this cost their pods no write to say that they wait.
const SLOW: Span = Span::seconds(10);
/// The same while other holders keep reporting. In a burst, those writes would only delay the rest.
const SLOW_IN_A_BURST: Span = Span::seconds(60);

impl Engine {
    pub(crate) fn is_slow(&self, id: CardId) -> bool {
        self.cards[id].was_slow && matches!(self.cards[id].state, CardState::Starting { .. })
    }

    /// Registers a card that a placement has opened.
    pub(crate) fn open_card(&mut self, id: CardId, allocation: AllocationId) {
        // Ids start again with each engine, and the time tells those apart.
        let name = format_smolstr!("muster-holder-{:x}-{:x}", self.now.0, id.number());
        self.cards.add(id, self.ledger[allocation].node, None, CardState::Starting { since: None });
        self.cards.set_holder(
            id,
            Some(Holder { name, uid: None, allocation, presence: Presence::Unsent }),
        );
    }

    pub(crate) fn order_holder(&mut self, id: CardId) {
        if self.cards[id].holder.as_ref().is_some_and(|holder| holder.presence == Presence::Unsent)
        {
            self.outbox.add(Intent::CreateHolder(id));
        }
    }

    /// The card that a bound sharer names. If no holder claims it by the next step, it is lost.
    pub(crate) fn card_of(&mut self, node: NodeId, device: &Name) -> CardId {
        self.cards.with_device(node, device).unwrap_or_else(|| {
            let id = self.ledger.new_card();
            self.cards.add(id, node, Some(device.clone()), CardState::Ready);
            id
        })
    }

    pub(crate) fn observe_holder(&mut self, facts: PodFacts, device: Option<Name>) {
        let sighting = sighting(&facts);
        let PodFacts { pod, created, node: Some(node), life, mut demand, .. } = facts else {
            return;
        };
        let node = self.ledger.node_id(&node);
        let has_ended = matches!(life, Life::Succeeded { .. } | Life::Failed);
        let device = device.filter(|_| !has_ended);

        // A holder of the same name that is another pod is another holder.
        let namesake = self.cards.with_holder_name(&pod.name);
        let is_same = |&id: &CardId| {
            let uid = self.cards[id].holder.as_ref().and_then(|holder| holder.uid.as_ref());
            self.cards[id].node == node && uid.is_none_or(|uid| *uid == pod.uid)
        };
        let known = namesake.filter(is_same);
        namesake.filter(|_| known.is_none()).into_iter().for_each(|id| self.drop_holder(id));
        let unclaimed = device.as_ref().and_then(|device| self.cards.with_device(node, device));
        let unclaimed =
            unclaimed.filter(|&id| self.cards[id].holder.is_none() && !self.cards[id].is_closing());
        let id = known.or(unclaimed).unwrap_or_else(|| {
            let id = self.ledger.new_card();
            self.cards.add(id, node, None, CardState::Starting { since: Some(created) });
            id
        });

        // The card itself counts as the GPU.
        demand.requests.update(&Resource::Gpu, |gpus| gpus.saturating_sub(Amount::ONE));
        let demand = self.interners.demands.intern(Demand { share: None, ..demand });
        let seen = if life == Life::Terminating { Presence::Terminating } else { Presence::Exists };
        let (allocation, presence) = match &self.cards[id].holder {
            Some(holder) => {
                self.ledger.amend(holder.allocation, |allocation| allocation.demand = demand);
                (holder.allocation, holder.presence.max(seen))
            }
            None => (
                self.ledger.charge(Allocation::new(node, demand, smallvec![id], Tenure::Staying)),
                seen,
            ),
        };
        self.sight(allocation, sighting);
        let holder = Holder { name: pod.name, uid: Some(pod.uid), allocation, presence };
        if self.cards.set_holder(id, Some(holder)).is_some_and(|before| before.uid.is_none()) {
            // It is no longer in doubt, so a deletion need not wait.
            self.outbox.cancel(Intent::CreateHolder(id));
            self.outbox.cancel(Intent::DeleteHolder(id));
        }

        match (&self.cards[id].device, device) {
            _ if has_ended => self.close_card(id, Some(HolderFault::Lost)),
            (Some(known), Some(device)) if *known != device => {
                self.close_card(id, Some(HolderFault::CardChanged))
            }
            (None, Some(device)) if !self.cards[id].is_closing() => self.learn_device(id, device),
            _ => {}
        }
        if life == Life::Terminating {
            self.close_card(id, Some(HolderFault::Lost));
        }
    }

    pub(crate) fn learn_device(&mut self, id: CardId, device: Name) {
        let node = self.cards[id].node;
        // A card that is closing with no one on it has only its holder's object left to go.
        let is_taken = |other: CardId| {
            !self.cards[other].is_closing() || self.ledger.sharers(node, other).next().is_some()
        };
        if self.cards.with_device(node, &device).is_some_and(is_taken) {
            return self.close_card(id, Some(HolderFault::CardTaken));
        }
        self.cards[id].device = Some(device);
        self.cards[id].state = CardState::Ready;
        self.cards.last_report = self.now;
        let sharers = self.ledger.sharers(node, id);
        self.agenda.preparing.extend(sharers.filter_map(|pod| self.roster.member(pod).plan));
    }

    pub(crate) fn forget_holder(&mut self, uid: &str) {
        if let Some(id) = self.cards.with_holder_uid(uid) {
            self.drop_holder(id);
        }
    }

    /// For a holder that is known not to exist.
    pub(crate) fn drop_holder(&mut self, id: CardId) {
        self.close_card(id, Some(HolderFault::Lost));
        if let Some(holder) = self.cards.set_holder(id, None) {
            self.ledger.release(holder.allocation);
        }
        self.outbox.cancel(Intent::CreateHolder(id));
        self.outbox.cancel(Intent::DeleteHolder(id));
    }

    pub(crate) fn close_card(&mut self, id: CardId, fault: Option<HolderFault>) {
        let card = &mut self.cards[id];
        if card.is_closing() {
            return;
        }
        let (node, was_starting) = (card.node, card.state != CardState::Ready);
        card.state = CardState::Closing(fault.clone());
        let holder = card.holder.as_ref().map(|holder| holder.name.clone());
        self.cards.touch(id);
        if was_starting && !matches!(fault, None | Some(HolderFault::Refused(_))) {
            self.cards.suspects.insert(node, None);
        }
        if let Some(fault) = fault {
            self.notices.push(Notice::Holder {
                node: self.ledger[node].name.clone(),
                holder,
                fault,
            });
        }
    }

    pub(crate) fn close_idle_cards(&mut self, may_close: impl Fn(&Card) -> bool) {
        for id in
            self.cards.idle.iter().copied().filter(|&id| may_close(&self.cards[id])).collect_vec()
        {
            self.cards.idle.remove(&id);
            if self.ledger.sharers(self.cards[id].node, id).next().is_none() {
                self.close_card(id, None);
            }
        }
    }

    pub(crate) fn review_card(&mut self, id: CardId) {
        let (now, card) = (self.now, &mut self.cards[id]);
        let (node, presence) = (card.node, card.holder.as_ref().map(|holder| holder.presence));
        if presence.is_none() {
            self.close_card(id, Some(HolderFault::Lost));
        } else if let CardState::Starting { since } = &mut card.state
            && presence >= Some(Presence::Exists)
        {
            let since = *since.get_or_insert(now);
            let slow = (since.max(self.cards.last_report) + SLOW).min(since + SLOW_IN_A_BURST);
            if self.passed_or_alarm(since + self.settings.holder_timeout, Alarm::Card(id)) {
                self.close_card(id, Some(HolderFault::TimedOut));
            } else if self.passed_or_alarm(slow, Alarm::Card(id)) {
                self.cards[id].was_slow = true;
                let sharers = self.ledger.sharers(node, id);
                self.notices
                    .extend(sharers.map(|pod| Notice::Changed(self.roster.member(pod).workload)));
            }
        }

        let sharers = self.ledger.sharers(node, id).collect_vec();
        if let CardState::Closing(fault) = self.cards[id].state.clone() {
            self.clear_card(id, &sharers, fault);
            self.dismiss_holder(id);
            if self.cards[id].holder.is_none() && self.ledger.sharers(node, id).next().is_none() {
                self.cards.remove(id);
            }
            self.refresh_access(node);
        } else if sharers.is_empty() {
            self.cards.idle.insert(id);
        }
    }

    /// Sends a closing card's sharers away: back to their line if nothing has been sent for them.
    fn clear_card(&mut self, id: CardId, sharers: &[PodId], fault: Option<HolderFault>) {
        let card = &self.cards[id];
        let why = Eviction::CardLost {
            node: self.ledger[card.node].name.clone(),
            device: card.device.clone(),
        };
        let mut victims = Vec::new();
        for &pod in sharers {
            match (self.roster.member(pod).stage, &fault) {
                // Neither can come round again quickly, so there is no need to back off.
                (Stage::Planned, None | Some(HolderFault::TimedOut)) => {
                    let workload = self.roster.member(pod).workload;
                    self.roster[workload].note_setback();
                    self.move_to(pod, Stage::Waiting)
                }
                (Stage::Planned, Some(HolderFault::Refused(answer))) => {
                    self.set_back(pod, Reason::CardRefused { answer: answer.clone() });
                }
                (Stage::Planned, _) => self.set_back(pod, Reason::CardFailed),
                (Stage::Binding, _) if self.outbox.is_unsent(Intent::Bind(pod)) => {
                    self.move_to(pod, Stage::Waiting)
                }
                (Stage::Binding | Stage::Bound, _) => victims.push(pod),
                _ => {}
            }
        }
        self.evict(victims, Arc::new(why));
    }

    fn dismiss_holder(&mut self, id: CardId) {
        let Some(Holder { allocation, presence, .. }) = self.cards[id].holder else { return };
        self.ledger.amend(allocation, |allocation| allocation.tenure = Tenure::Leaving);
        match presence {
            Presence::Unsent => self.drop_holder(id),
            // A deletion could overtake the request to make it, so that must be settled first.
            Presence::Requested => {}
            Presence::Exists => self.outbox.add(Intent::DeleteHolder(id)),
            Presence::Terminating => self.outbox.cancel(Intent::DeleteHolder(id)),
        }
    }

    /// Tells the ledger what the state of a node's cards allows.
    pub(crate) fn refresh_access(&mut self, node: NodeId) {
        let now = self.now;
        let until =
            self.cards.suspects.get_mut(&node).map(|until| *until.get_or_insert(now + SUSPICION));
        let suspect = until.is_some_and(|until| !self.passed_or_alarm(until, Alarm::Suspect(node)));
        if !suspect {
            self.cards.suspects.remove(&node);
        }
        let closed = self.cards.on(node).filter(|&id| self.cards[id].is_closing()).collect_vec();
        let fenced = closed.iter().any(|&id| self.ledger.sharers(node, id).next().is_some());
        self.ledger.set_access(node, CardAccess { closed, fenced, suspect });
    }
}
