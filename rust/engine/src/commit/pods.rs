//! Facts about pods, and what becomes of a pod's room as it moves from stage to stage.

use smallvec::SmallVec;

use super::outbox::Intent;
use super::{Engine, Notice};
use crate::model::{
    Demand, Eviction, Interned, Labels, Life, MemberFacts, Name, PodFacts, Repulsion, Role, Rules,
    Shape, Share, Terms, WorkloadName,
};
use crate::state::{
    Age, Allocation, CardId, Member, NodeId, PodId, Setback, Stage, Tenure, Traits,
};

impl Engine {
    pub fn observe_pod(&mut self, mut facts: PodFacts) {
        let role = std::mem::replace(&mut facts.role, Role::Foreign);
        let uid = &facts.pod.uid;
        // A label makes a holder, so a pod can become one or cease to be.
        if matches!(role, Role::Holder { .. }) {
            self.forget_in_roster(uid, true);
        } else {
            self.forget_holder(uid);
        }
        let takes_room =
            facts.node.is_some() && !matches!(facts.life, Life::Succeeded { .. } | Life::Failed);
        let asks_room = matches!(facts.life, Life::Gated | Life::Live);
        match role {
            Role::Holder { device } => self.observe_holder(facts, device),
            Role::Member(member) if takes_room || asks_room || member.gang.is_some() => {
                self.observe_member(facts, *member);
            }
            Role::Foreign if takes_room => {
                let id = self
                    .roster
                    .find_pod(uid)
                    .unwrap_or_else(|| self.roster.add_pod(facts.pod.clone()));
                let demand =
                    self.interners.demands.intern(Demand { share: None, ..facts.demand.clone() });
                self.seat(id, facts, demand, &[]);
            }
            _ => self.forget_in_roster(uid, true),
        }
    }

    /// `witnessed` is false if the pod was only found missing, so that it may have succeeded first.
    pub fn forget_pod(&mut self, uid: &str, witnessed: bool) {
        self.forget_holder(uid);
        self.forget_in_roster(uid, witnessed);
    }

    fn forget_in_roster(&mut self, uid: &str, witnessed: bool) {
        let Some(id) = self.roster.find_pod(uid) else { return };
        if let Some(member) = &self.roster.pods[id].member {
            let (workload, stage, credited) = (member.workload, member.stage, member.credited);
            let subgroup = member.traits.terms.subgroup.clone();
            if let Some(gang) = &mut self.roster[workload].gang {
                gang.bereaved |= witnessed && stage != Stage::Succeeded;
                if credited {
                    *gang.departed.entry(subgroup).or_default() += 1;
                }
            }
            self.move_to(id, Stage::Failed);
        }
        self.unseat(id);
        self.roster.remove_pod(id);
    }

    fn observe_member(&mut self, facts: PodFacts, mut member: MemberFacts) {
        let id = self
            .roster
            .find_pod(&facts.pod.uid)
            .unwrap_or_else(|| self.roster.add_pod(facts.pod.clone()));
        let demand = self.interners.demands.intern(facts.demand.clone());
        let (mut rules, terms) =
            (std::mem::take(&mut member.rules), std::mem::take(&mut member.terms));
        rules.repelled_from = match &self.roster.pods[id].member {
            Some(known) if facts.node.is_some() => known.traits.shape.rules.repelled_from.clone(),
            None if facts.node.is_some() => Vec::new(),
            _ => self.repelled_from(&facts.pod.namespace, &member.labels),
        };
        let traits = self.intern_traits(demand.clone(), rules, terms);
        self.enrol(id, &facts, &member, &traits);
        self.change_traits(id, traits);

        let known = self.roster.member(id);
        let (before, eviction_is_pending) = (known.stage, known.eviction.is_some());
        let stage = match (facts.life, facts.node.is_some(), before) {
            // Exiting cleanly when told to stop is not finishing the work.
            (Life::Succeeded { .. }, _, Stage::Leaving | Stage::Failed) if !eviction_is_pending => {
                Stage::Failed
            }
            (Life::Succeeded { .. }, ..) | (Life::Failed, _, Stage::Succeeded) => Stage::Succeeded,
            (Life::Failed, ..) | (Life::Terminating, false, _) => Stage::Failed,
            (Life::Terminating, true, _) | (_, _, Stage::Leaving) => Stage::Leaving,
            (_, true, _) => Stage::Bound,
            (Life::Gated, ..) => Stage::Gated,
            (Life::Live, false, Stage::Gated | Stage::Succeeded | Stage::Failed) => Stage::Waiting,
            // The engine knows better: this may be older than a bind that is on its way.
            (Life::Live, false, known) => known,
        };
        self.move_to(id, stage);

        let known = self.roster.member_mut(id);
        known.labels = if facts.node.is_none() { member.labels } else { Labels::default() };
        known.owner = member.owner;
        if let Life::Succeeded { at } = facts.life {
            known.succeeded_at = at.or(known.succeeded_at);
        }
        if facts.life == Life::Terminating {
            self.call_off_eviction(id);
        }
        if facts.node.is_some() && matches!(stage, Stage::Bound | Stage::Leaving) {
            let workload = self.roster.member(id).workload;
            if let (Some(gang), Stage::Bound) = (&mut self.roster[workload].gang, stage) {
                gang.started = gang.started.into_iter().chain(member.gang_start).min();
            }
            self.seat(id, facts, demand, &member.devices);
        }
    }

    /// Makes the pod a member of the workload that its facts name, if it is not yet.
    fn enrol(
        &mut self,
        id: PodId,
        facts: &PodFacts,
        member: &MemberFacts,
        traits: &Interned<Traits>,
    ) {
        let name = |name: &Name| WorkloadName {
            namespace: facts.pod.namespace.clone(),
            name: name.clone(),
        };
        let before = self.roster.pods[id].member.as_ref().map(|known| known.workload);
        let workload = match (&member.gang, before) {
            (Some(gang), _) => self.roster.gang_id(&name(gang)),
            (None, Some(lone)) if self.roster[lone].gang.is_none() => lone,
            (None, _) => self.roster.add_lone(name(&facts.pod.name)),
        };
        if before == Some(workload) {
            return;
        }
        if let Some(before) = before {
            self.abandon_plan(before);
            self.roster[before].gang.iter_mut().for_each(|gang| gang.bereaved = true);
        }
        let known = self.roster.leave(id).unwrap_or_else(|| Member {
            workload,
            age: Age { created: facts.created, name: facts.pod.name.clone() },
            traits: traits.clone(),
            stage: Stage::Gated,
            owner: None,
            labels: Labels::default(),
            seen_bound: false,
            succeeded_at: None,
            credited: false,
            setback: member
                .refused
                .then(|| Box::new(Setback { unproven: true, ..Setback::default() })),
            eviction: None,
        });
        // A pod that has ended already must not make its gang look older than it is.
        let ended = before.is_none() && !matches!(facts.life, Life::Gated | Life::Live);
        let stage = match facts.life {
            Life::Succeeded { .. } if ended => Stage::Succeeded,
            _ if ended => Stage::Failed,
            _ => known.stage,
        };
        self.roster.join(id, Member { workload, stage, ..known });
        self.follow_account(id);
    }

    fn intern_traits(
        &mut self,
        demand: Interned<Demand>,
        rules: Rules,
        terms: Terms,
    ) -> Interned<Traits> {
        let shape = Shape { demand, rules: self.interners.rules.intern(rules) };
        self.interners.traits.intern(Traits { shape: self.interners.shapes.intern(shape), terms })
    }

    fn change_traits(&mut self, id: PodId, traits: Interned<Traits>) {
        let member = self.roster.member(id);
        if member.traits != traits {
            if member.stage == Stage::Planned {
                self.abandon_plan(member.workload);
            }
            self.roster.set_traits(id, traits);
            self.follow_account(id);
        }
    }

    /// Charges a member's room to the account of its cohort.
    pub(super) fn follow_account(&mut self, id: PodId) {
        if let Some(allocation) = self.roster.pods[id].allocation {
            let account = self.roster.account(id);
            self.ledger.amend(allocation, |allocation| allocation.account = account);
        }
    }

    /// Charges a pod as the cluster shows it on its node.
    fn seat(&mut self, id: PodId, facts: PodFacts, demand: Interned<Demand>, devices: &[Name]) {
        let Some(node) = facts.node.as_ref().map(|name| self.ledger.node_id(name)) else { return };
        let (demand, cards) = self.bound_share(id, node, demand, devices);
        let leaving =
            facts.life == Life::Terminating || self.roster.stage(id) == Some(Stage::Leaving);
        let tenure = if leaving { Tenure::Leaving } else { Tenure::Staying };
        let allocation = Allocation {
            node,
            demand,
            cards,
            account: self.roster.account(id),
            tenure,
            pod: Some(id),
        };
        let repulsions: Vec<Interned<Repulsion>> = facts
            .repulsions
            .into_iter()
            .map(|each| self.interners.repulsions.intern(each))
            .collect();

        let pod = &mut self.roster.pods[id];
        pod.member.iter_mut().for_each(|member| member.seen_bound = true);
        if pod.repulsions == repulsions
            && pod.allocation.is_some_and(|known| self.ledger[known] == allocation)
        {
            return;
        }
        self.unseat(id);
        allocation.cards.iter().for_each(|&card| self.cards.note_use(card));
        repulsions.iter().for_each(|repulsion| self.repellers.add(repulsion, node));
        self.roster.pods[id].repulsions = repulsions;
        self.roster.pods[id].allocation = Some(self.ledger.charge(allocation));
    }

    /// The share that a bound pod really has: none without devices, and once it has been seen on its
    /// node, no other than it had then, however its annotations are edited.
    fn bound_share(
        &mut self,
        id: PodId,
        node: NodeId,
        demand: Interned<Demand>,
        devices: &[Name],
    ) -> (Interned<Demand>, SmallVec<[CardId; 2]>) {
        let pod = &self.roster.pods[id];
        let settled =
            pod.allocation.filter(|_| pod.member.as_ref().is_some_and(|member| member.seen_bound));
        let (share, cards) = match (settled.map(|known| &self.ledger[known]), demand.share) {
            (Some(known), _) => (known.demand.share, known.cards.clone()),
            (None, Some(share)) if !devices.is_empty() => {
                let cards = devices.iter().map(|device| self.card_of(node, device)).collect();
                (Some(Share { cards: devices.len() as u32, ..share }), cards)
            }
            (None, _) => (None, SmallVec::new()),
        };
        if share == demand.share {
            return (demand, cards);
        }
        (self.interners.demands.intern(Demand { share, ..Demand::clone(&demand) }), cards)
    }

    /// Releases a pod's room, if it has any.
    pub(super) fn unseat(&mut self, id: PodId) {
        let pod = &mut self.roster.pods[id];
        let Some(allocation) = pod.allocation.take() else { return };
        let released = self.ledger.release(allocation);
        pod.repulsions
            .drain(..)
            .for_each(|repulsion| self.repellers.remove(&repulsion, released.node));
        released.cards.iter().for_each(|&card| self.cards.touch(card));
    }

    /// Takes a member to any stage but `Planned` and `Binding`, with all that follows for its room
    /// and its errands. One that was `Planned` takes its whole plan with it.
    pub(super) fn move_to(&mut self, id: PodId, stage: Stage) {
        let member = self.roster.member(id);
        if member.stage == Stage::Planned && stage != Stage::Planned {
            self.abandon_plan(member.workload);
        }
        let before = self.roster.member(id).stage;
        if before == stage {
            return;
        }
        if before == Stage::Binding {
            self.outbox.cancel(Intent::Bind(id));
            self.outbox.cancel(Intent::Verify(id));
            self.notices.extend((stage == Stage::Bound).then_some(Notice::Bound));
        }
        self.roster.set_stage(id, stage);

        let was_placed = Stage::PLACED.contains(&before);
        let allocation = self.roster.pods[id].allocation;
        let member = self.roster.member_mut(id);
        member.credited = stage == Stage::Succeeded && was_placed;
        if stage == Stage::Bound {
            member.setback = None;
            return;
        }
        let keeps_room = stage == Stage::Leaving;
        match allocation {
            Some(allocation) if keeps_room => {
                self.ledger.amend(allocation, |each| each.tenure = Tenure::Leaving)
            }
            _ => self.call_off_eviction(id),
        }
        if was_placed && stage != Stage::Succeeded {
            self.hold_place_of(id);
        }
        if !keeps_room {
            self.unseat(id);
        }
    }

    /// Marks a pod as disrupted, then deletes it. Its room is free later, and now only once it is gone.
    pub(super) fn evict(&mut self, id: PodId, why: Eviction) {
        self.move_to(id, Stage::Leaving);
        self.roster.member_mut(id).eviction = Some(Box::new(why.clone()));
        self.outbox.add(Intent::Mark(id));
        self.notices.push(Notice::Evicting { pod: self.roster.pods[id].name.clone(), why });
    }

    fn call_off_eviction(&mut self, id: PodId) {
        if self.roster.member_mut(id).eviction.take().is_some() {
            self.outbox.cancel(Intent::Mark(id));
            self.outbox.cancel(Intent::Delete(id));
        }
    }

    fn repelled_from(&self, namespace: &Name, labels: &Labels) -> Vec<(Name, Name)> {
        self.repellers.domains(&self.ledger, labels, namespace, self.catalog.labels_of(namespace))
    }

    /// Brings the rules of unbound pods up to date with the repulsions that changed.
    pub(super) fn apply_repulsions(&mut self) {
        let changed = self.repellers.take_changed();
        if changed.is_empty() {
            return;
        }
        let affected = self.roster.pods.iter().filter(|(_, pod)| {
            let namespace = &pod.name.namespace;
            pod.member.as_ref().filter(|member| Stage::UNBOUND.contains(&member.stage)).is_some_and(
                |member| {
                    let repels = |each: &Interned<Repulsion>| {
                        each.repels(&member.labels, namespace, self.catalog.labels_of(namespace))
                    };
                    !member.traits.shape.rules.repelled_from.is_empty()
                        || changed.iter().any(repels)
                },
            )
        });
        for id in affected.map(|(id, _)| id).collect::<Vec<_>>() {
            let member = self.roster.member(id);
            let repelled_from =
                self.repelled_from(&self.roster.pods[id].name.namespace, &member.labels);
            let Traits { shape, terms } = Traits::clone(&member.traits);
            let rules = Rules { repelled_from, ..Rules::clone(&shape.rules) };
            let traits = self.intern_traits(shape.demand.clone(), rules, terms);
            self.change_traits(id, traits);
        }
    }
}
