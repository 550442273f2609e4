//! Facts about pods.

use smallvec::SmallVec;

use super::zones::sighting;
use crate::commit::Engine;
use crate::model::{
    Affiliation, Demand, Interned, Life, MemberFacts, Name, PodFacts, Portion, Rank, Role, Share,
};
use crate::state::{
    Age, Allocation, CardId, Member, NodeId, PodId, Setback, Stage, Traits, WorkloadId,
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
            Role::Member(member)
                if takes_room || asks_room || member.affiliation.gang.is_some() =>
            {
                self.observe_member(facts, *member);
            }
            Role::Foreign if takes_room => {
                let id = self.roster.find_pod(uid).unwrap_or_else(|| {
                    self.churn.note_change();
                    self.roster.add_pod(facts.pod.clone())
                });
                let demand =
                    self.interners.demands.intern(Demand { share: None, ..facts.demand.clone() });
                self.note_relations(id, &mut facts);
                self.note_appetite(id, &facts);
                self.seat(id, &facts, demand, &[], None);
            }
            _ => self.forget_in_roster(uid, true),
        }
    }

    /// `witnessed` is false if the pod was only found missing, so that it may have succeeded first.
    pub fn forget_pod(&mut self, uid: &str, witnessed: bool) {
        self.forget_holder(uid);
        self.forget_in_roster(uid, witnessed);
    }

    pub(crate) fn forget_in_roster(&mut self, uid: &str, witnessed: bool) {
        let Some(id) = self.roster.find_pod(uid) else { return };
        if self.roster.stage(id).is_none_or(|stage| Stage::LIVE.contains(&stage)) {
            self.churn.note_change();
        }
        if let Some(&Member { workload, stage, .. }) = self.roster.pods[id].member.as_ref() {
            if witnessed && stage != Stage::Succeeded {
                self.roster[workload].bereave();
            }
            self.note_departure(id);
            self.move_to(id, Stage::Failed);
        }
        self.unseat(id);
        self.set_due_out(id, None);
        self.file_relations(id, false);
        self.outbox.cancel_all_for(id);
        self.roster.remove_pod(id);
    }

    fn observe_member(&mut self, mut facts: PodFacts, mut member: MemberFacts) {
        let id = self
            .roster
            .find_pod(&facts.pod.uid)
            .unwrap_or_else(|| self.roster.add_pod(facts.pod.clone()));
        let demand = self.interners.demands.intern(facts.demand.clone());
        let mut rules = std::mem::take(&mut member.rules);
        if rules.site.is_some() {
            self.stock_notional_nodes(&demand);
        }
        let Affiliation { gang, terms, rank, gang_start } = std::mem::take(&mut member.affiliation);
        self.note_relations(id, &mut facts);
        self.note_appetite(id, &facts);
        // What follows from other objects stays as it is until the next step.
        let known = self.roster.pods[id].member.as_ref().map(|known| known.traits.clone());
        let before = known.as_ref();
        rules.volumes = before.map(|traits| traits.shape.rules.volumes.clone()).unwrap_or_default();

        let traits = Traits {
            shape: self.interners.shape(
                demand.clone(),
                rules,
                before.and_then(|traits| traits.shape.needs.clone()),
            ),
            terms,
            inherited: self.inherited(&facts.pod.namespace, member.owner.as_ref()),
            company: self.roster.pods[id].company.clone(),
            segment: before.and_then(|traits| traits.segment.clone()),
        };
        let traits = self.interners.traits.intern(traits);
        if known.is_some() {
            self.affiliate(id, gang.as_ref(), rank, traits);
        } else {
            let workload = self.workload_for(id, gang.as_ref());
            let newcomer = Member {
                evictions: self.churn.note_arrival(&traits),
                ..newcomer(workload, rank, &facts, member.refused, traits.clone())
            };
            self.roster.join(id, newcomer);
            self.follow_account(id);
            self.placer.note_arrival(&traits.shape);
            self.follow_segment(id);
        }

        let before = self.roster.member(id).stage;
        let stage = match (facts.life, facts.node.is_some(), before) {
            // Exiting cleanly when told to stop is not finishing the work.
            (Life::Succeeded { .. }, _, Stage::Leaving) if facts.due_out.is_some() => Stage::Failed,
            (Life::Succeeded { .. }, _, Stage::Failed) => Stage::Failed,
            (Life::Succeeded { .. }, ..) | (Life::Failed, _, Stage::Succeeded) => Stage::Succeeded,
            (Life::Failed, ..) | (Life::Terminating, false, _) => Stage::Failed,
            (Life::Terminating, true, _) | (_, _, Stage::Leaving) => Stage::Leaving,
            (_, true, _) => Stage::Bound,
            (Life::Gated, ..) => Stage::Gated,
            (Life::Live, false, Stage::Gated | Stage::Succeeded | Stage::Failed) => Stage::Waiting,
            // The engine knows better: this may be older than a bind that is on its way.
            (Life::Live, false, known) => known,
        };
        if Stage::LIVE.contains(&before) && !Stage::LIVE.contains(&stage) {
            self.churn.note_change();
        }
        self.move_to(id, stage);

        let known = self.roster.member_mut(id);

        known.owner = member.owner.map(|owner| self.interners.owners.intern(owner));
        if let Life::Succeeded { at } = facts.life {
            known.succeeded_at = at.or(known.succeeded_at);
        }
        if facts.life == Life::Terminating {
            self.call_off_eviction(id);
        }
        if facts.node.is_some() && matches!(stage, Stage::Bound | Stage::Leaving) {
            let known = self.roster.member_mut(id);
            // The cluster's time of the bind replaces the engine's own, to be the same after a
            // restart.
            let is_first_sight = !known.seen_bound;
            if is_first_sight {
                known.bound_protected = member.bound_protected;
                (known.charged_to, known.since) =
                    (member.charged_to, member.bound_at.or(known.since));
            }
            known.since.get_or_insert(facts.created);
            let workload = known.workload;
            if stage == Stage::Bound {
                let workload = &mut self.roster[workload];
                workload.run.take_if(|_| is_first_sight && workload.gang.is_none());
                self.join_run(id, gang_start);
            }
            self.seat(id, &facts, demand, &member.devices, member.granted);
        }
    }

    fn note_appetite(&mut self, id: PodId, facts: &PodFacts) {
        let pod = &mut self.roster.pods[id];
        (pod.peak, pod.started) = (facts.peak, facts.started);
    }

    pub(crate) fn change_traits(&mut self, id: PodId, traits: Interned<Traits>) {
        let member = self.roster.member(id);
        if member.traits != traits {
            if member.traits.terms.min_member != traits.terms.min_member {
                let workload = member.workload;
                self.roster[workload].bereave();
            }
            self.abandon_plan_of(id);
            self.roster.set_traits(id, traits);
            self.follow_account(id);
        }
    }

    /// Charges a pod as the cluster shows it on its node.
    fn seat(
        &mut self,
        id: PodId,
        facts: &PodFacts,
        demand: Interned<Demand>,
        devices: &[Name],
        granted: Option<Portion>,
    ) {
        let Some(node) = facts.node.as_ref().map(|name| self.ledger.node_id(name)) else { return };
        let (demand, cards) = self.bound_share(id, node, demand, devices, granted);
        if facts.due_out.is_some() {
            self.set_due_out(id, facts.due_out);
        }
        let (tenure, account, is_deleted) =
            (self.tenure_of(id), self.roster.account(id), facts.due_out.is_some());
        let pod = &mut self.roster.pods[id];
        pod.member.iter_mut().for_each(|member| member.seen_bound = true);
        let seat = match pod
            .allocation
            .filter(|&known| (self.ledger[known].node, &self.ledger[known].cards) == (node, &cards))
        {
            Some(known) => {
                self.ledger.amend(known, |seat| {
                    (seat.demand, seat.account) = (demand, account);
                    (seat.tenure, seat.is_deleted) = (tenure, is_deleted);
                });
                known
            }
            None => {
                let company = pod.company.clone();
                self.unseat(id);
                cards.iter().for_each(|&card| self.cards.note_use(card));
                self.ledger.charge(Allocation {
                    account,
                    pod: Some(id),
                    company,
                    is_deleted,
                    ..Allocation::new(node, demand, cards, tenure)
                })
            }
        };
        self.roster.pods[id].allocation = Some(seat);
        self.meter.touch(id);
        self.sight(seat, sighting(facts));
        self.follow_grants(id);
    }

    /// The share that a bound pod really has: none without devices, and once it has been seen on
    /// its node, no other than it had then, however its annotations are edited.
    fn bound_share(
        &mut self,
        id: PodId,
        node: NodeId,
        demand: Interned<Demand>,
        devices: &[Name],
        granted: Option<Portion>,
    ) -> (Interned<Demand>, SmallVec<[CardId; 2]>) {
        let pod = &self.roster.pods[id];
        let settled =
            pod.allocation.filter(|_| pod.member.as_ref().is_some_and(|member| member.seen_bound));
        let (share, cards) = match (
            settled.map(|known| &self.ledger[known]),
            granted.or(demand.share.map(|share| share.portion)),
        ) {
            (Some(known), _) => (known.demand.share, known.cards.clone()),
            (None, Some(portion)) if !devices.is_empty() => {
                let cards = devices.iter().map(|device| self.card_of(node, device)).collect();
                (Some(Share { cards: devices.len() as u32, portion }), cards)
            }
            (None, _) => (None, SmallVec::new()),
        };
        if share == demand.share {
            return (demand, cards);
        }
        (self.interners.demands.intern(Demand { share, ..Demand::clone(&demand) }), cards)
    }
}

fn newcomer(
    workload: WorkloadId,
    rank: Option<Rank>,
    facts: &PodFacts,
    was_refused: bool,
    traits: Interned<Traits>,
) -> Member {
    Member {
        workload,
        age: Age { rank, created: facts.created, name: facts.pod.name.clone() },
        traits,
        // A pod that has ended already must not make its gang look older than it is.
        stage: match facts.life {
            Life::Gated | Life::Live => Stage::Gated,
            Life::Succeeded { .. } => Stage::Succeeded,
            Life::Terminating | Life::Failed => Stage::Failed,
        },
        owner: None,
        since: None,
        nominated: None,
        is_doomed: false,
        bound_protected: false,
        pardoned_until: None,
        displaced_by: None,
        evictions: (0, 0),
        plan: None,
        charged_to: None,
        seen_bound: false,
        succeeded_at: None,
        credited: false,
        setback: was_refused.then(|| Box::new(Setback { unproven: true, ..Setback::default() })),
        eviction: None,
    }
}
