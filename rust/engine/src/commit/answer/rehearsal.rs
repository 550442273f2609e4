//! Letting an engine go on by itself, to learn what it would do.
//!
//! A rehearsal plays the cluster: every write is accepted, holders and volumes are ready at once,
//! pods leave when their grace period or their time is up, and owners replace those that are
//! evicted. Nothing new is submitted. The decisions are the engine's own, and it is of no use for
//! the real cluster afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use smol_str::format_smolstr;

use crate::commit::prepare::device_claims::claims_of;
use crate::commit::{ClaimChange, Engine, Outcome, Searches, Write};
use crate::model::{
    Affiliation, Amount, Demand, DeviceClaimSpec, DeviceFact, Eviction, Life, MemberFacts, Name,
    PodFacts, PodRef, Role, Rules, Span, Time, WorkloadName,
};
use crate::state::{PodId, Stage, WorkloadId};

/// In the units of [`Effort`](crate::commit::contend::effort::Effort): a pod's coming or going, and
/// a step with nothing to do.
const POD: u64 = 15;
const STEP: u64 = 30;
/// How many pods a step may look at in passing, for one unit.
const GLANCES: u64 = 40;
const LEAST_STRIDE: u64 = 60_000;
/// How many pods may end in one stride, so that none overruns the budget by much.
const MOST_EXITS: usize = 4000;

#[derive(Clone, Debug)]
pub struct Happening {
    pub time: Time,
    pub turn: PodTurn,
    pub pod: PodRef,
    pub gang: Option<Name>,
    pub queue: Name,
    pub node: Name,
    pub gpus: Amount,
}

#[derive(Clone, Debug)]
pub enum PodTurn {
    Started,
    /// It had its time, or was on its way out already.
    Ended,
    /// With no cause, its node was drained.
    Evicted {
        why: Option<Arc<Eviction>>,
        returns: bool,
    },
}

/// Why a rehearsal went no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curtain {
    /// What was waited for has happened.
    Done,
    /// Nothing more ever would.
    Quiet,
    Horizon,
    Effort,
}

pub struct Rehearsal<'e> {
    pub engine: &'e mut Engine,
    /// In order.
    pub happenings: Vec<Happening>,
    /// The most by which something may have been put off, to save work.
    pub blur: Span,
    exits: BTreeSet<(Time, PodId)>,
    /// Given while time counts: how long work with no limit runs, if that is known.
    lifetime: Option<Option<Span>>,
    work: u64,
    serials: u64,
}

impl<'e> Rehearsal<'e> {
    /// Call after a step.
    pub fn new(engine: &'e mut Engine) -> Self {
        engine.meter = Default::default();
        engine.outbox.rewind();
        let (happenings, exits) = Default::default();
        Self { engine, happenings, exits, blur: Span(0), lifetime: None, work: 0, serials: 0 }
    }

    pub fn now(&self) -> Time {
        self.engine.now
    }

    /// Goes on until nothing is under way, with the clock stopped. Pods that are to leave do so at
    /// once, searches need not wait for their ration, and broken gangs have had their time.
    pub fn settle(&mut self, budget: u64) -> Curtain {
        let start = self.spent();
        self.lifetime = None;
        self.expect_exits();
        while self.spent() - start < budget {
            if !self.step(self.now()) && !self.engine.hasten() {
                return Curtain::Quiet;
            }
        }
        Curtain::Effort
    }

    /// Lets time pass. `lifetime` is for work that has no limit, and `is_done` is asked whenever a
    /// pod has come or gone. Once an eighth of the budget is spent, time goes in strides that grow
    /// as the rest dwindles.
    pub fn run(
        &mut self,
        (horizon, lifetime): (Time, Option<Span>),
        budget: u64,
        mut is_done: impl FnMut(&Self) -> bool,
    ) -> Curtain {
        let (start, began) = (self.spent(), self.now());
        self.lifetime = Some(lifetime);
        self.expect_exits();
        let (mut now, mut moments) = (began, 0);
        loop {
            let (told, is_busy) = (self.happenings.len(), self.step(now));
            let spent = self.spent() - start;
            if self.happenings.len() > told && is_done(self) {
                return Curtain::Done;
            } else if spent >= budget {
                return Curtain::Effort;
            } else if is_busy {
                continue;
            }
            let exit = self.exits.first().map(|&(time, _)| time);
            let Some(next) = exit.into_iter().chain(self.engine.next_wakeup()).min() else {
                return Curtain::Quiet;
            };
            if next > horizon {
                return Curtain::Horizon;
            }
            moments += 1;
            let left = ((budget - spent) * moments / spent).max(1);
            let stride = (now.since(began).0.saturating_mul(8) / left).max(LEAST_STRIDE);
            let stride = if spent > budget / 8 { stride } else { 1 };
            let within = self.exits.iter().take_while(|(time, _)| *time <= now + Span(stride));
            let furthest =
                within.map(|&(time, _)| time).nth(MOST_EXITS).unwrap_or(now + Span(stride));
            now = next.max(horizon.min(furthest));
            self.blur = self.blur.max(now.since(next));
        }
    }

    /// Stops Muster's pods on these nodes, as `kubectl drain` would. Returns how many others are
    /// there.
    pub fn drain(&mut self, nodes: &[Name]) -> usize {
        let engine = &*self.engine;
        let Engine { ledger, roster, catalog, .. } = engine;
        let nodes = nodes.iter().unique().filter_map(|name| ledger.find_node(name));
        let there = nodes.flat_map(|id| ledger.on(id)).filter_map(|seat| seat.pod).collect_vec();
        let others = there.iter().filter(|&&id| roster.stage(id).is_none()).count();
        let bound =
            there.into_iter().filter(|&id| roster.stage(id) == Some(Stage::Bound)).collect_vec();

        // An owner that runs out of retries fails, with all its pods.
        let mut failed = bound.iter().filter_map(|&id| engine.owner_of(id)).counts();
        failed.retain(|owner, pods| {
            let retries = catalog.owners.get(owner).and_then(|spec| spec.retries);
            retries.is_some_and(|retries| *pods > retries as usize)
        });
        let has_failed = |id| engine.owner_of(id).is_some_and(|owner| failed.contains_key(&owner));
        let all = roster.pods.keys().take_while(|_| !failed.is_empty());
        let rest = all.filter(|&id| roster.stage(id).is_some() && has_failed(id));
        let going = bound.iter().copied().chain(rest).unique();
        for (id, returns) in
            going.map(|id| (id, !has_failed(id) && engine.would_return(id))).collect_vec()
        {
            self.remove(id, PodTurn::Evicted { why: None, returns });
        }
        others
    }

    fn spent(&self) -> u64 {
        self.work + self.engine.effort.total
    }

    /// Returns whether there is more to do at this time.
    fn step(&mut self, now: Time) -> bool {
        self.engine.now = now;
        while let Some(&(time, id)) = self.exits.first()
            && time <= now
        {
            self.exits.pop_first();
            self.exit(id);
        }
        self.engine.step(now);
        self.engine.notices.clear();
        let Engine { roster, lines, .. } = &*self.engine;
        self.work += STEP + lines.len() as u64 + roster.pods.len() as u64 / GLANCES;
        let mut has_written = self.engine.bind_volumes();
        while let Some(errand) = self.engine.next_errand() {
            let write = errand.write.clone();
            self.engine.settle(errand, Outcome::Accepted, now);
            self.carry_out(write);
            has_written = true;
        }
        has_written || self.engine.has_work()
    }

    fn expect_exits(&mut self) {
        let now = self.now();
        let terminating = self.engine.roster.pods.iter().filter(|(_, pod)| !pod.is_stuck);
        let is_leaving = |id| self.engine.roster.stage(id) == Some(Stage::Leaving);
        let exits = terminating.filter(|(id, pod)| pod.due_out.is_some() || is_leaving(*id));
        let exits = exits.map(|(id, pod)| {
            let grace = pod.member.as_ref().map(|member| member.traits.terms.grace);
            let due = pod.due_out.unwrap_or(now + grace.unwrap_or_default());
            (if self.lifetime.is_some() { due } else { now }, id)
        });
        let timed = self.engine.roster.placed().take_while(|_| self.lifetime.is_some());
        let ends = timed.filter_map(|id| Some((self.end_of(id)?, id))).flat_map(|(end, id)| {
            self.engine.roster.members_at(id, Stage::SENT).map(move |pod| (end, pod))
        });
        self.exits = exits.chain(ends).collect();
    }

    /// Just after its end, so that the engine has its say first unless a stride passes both.
    fn end_of(&self, id: WorkloadId) -> Option<Time> {
        let (workload, lifetime) = (&self.engine.roster[id], self.lifetime?);
        let assumed = || Some(workload.run.as_ref()?.started + lifetime?);
        workload.end().map(|end| end.gone + Span(1)).or_else(assumed)
    }

    fn carry_out(&mut self, write: Write) {
        let now = self.now();
        match write {
            Write::Bind { pod, dry_run: false, .. } | Write::Verify { pod } => {
                let Some(id) = self.engine.roster.find_pod(&pod.uid) else { return };
                let end = self.end_of(self.engine.roster.member(id).workload);
                self.exits.extend(end.map(|end| (end, id)));
                self.tell(id, PodTurn::Started);
            }
            Write::Delete { pod, grace } => {
                let Some(id) = self.engine.roster.find_pod(&pod.uid) else { return };
                let grace = grace.unwrap_or(self.engine.roster.member(id).traits.terms.grace);
                self.exits.insert((self.lifetime.map_or(now, |_| now + grace), id));
            }
            Write::CreateHolder { name, .. } => {
                if let Some(card) = self.engine.cards.with_holder_name(&name) {
                    self.engine.learn_device(card, name);
                }
            }
            Write::DeleteHolder { name } => {
                let card = self.engine.cards.with_holder_name(&name);
                card.into_iter().for_each(|card| self.engine.drop_holder(card));
            }
            Write::DeviceClaim { claim, change, .. } => self.change_claim(claim, change),
            _ => {}
        }
    }

    fn change_claim(&mut self, name: WorkloadName, change: ClaimChange) {
        let known = self.engine.device_claims.get(&name).and_then(|claim| claim.spec.clone());
        let Some(mut spec) = known else { return };
        match change {
            ClaimChange::Protect => spec.is_protected = true,
            ClaimChange::Reserve { pods, allotment } => {
                spec.reserved_for.extend(pods.into_iter().map(|pod| pod.uid));
                spec.allotment = allotment.map(|new| new.allotment).or(spec.allotment);
            }
            ClaimChange::Release { pods, frees } => {
                spec.reserved_for.retain(|uid| !pods.contains(uid));
                let is_unused = spec.reserved_for.is_empty() && !spec.has_other_users;
                spec.allotment.take_if(|_| frees && is_unused);
            }
        }
        self.serials += 1;
        let spec = DeviceClaimSpec { version: format_smolstr!("~{}", self.serials), ..spec };
        self.engine.observe_devices(DeviceFact::Claim(name, Some(spec)));
    }

    fn exit(&mut self, id: PodId) {
        let Some(pod) = self.engine.roster.pods.get(id) else { return };
        let why = pod.member.as_ref().and_then(|member| member.eviction.clone());
        let turn = match why.filter(|why| !matches!(**why, Eviction::TimeLimit { .. })) {
            None => PodTurn::Ended,
            why => PodTurn::Evicted { why, returns: self.engine.would_return(id) },
        };
        self.remove(id, turn);
    }

    fn remove(&mut self, id: PodId, turn: PodTurn) {
        let returns = matches!(turn, PodTurn::Evicted { returns: true, .. });
        let replacement = returns.then(|| self.engine.replacement(id));
        let pod = &self.engine.roster.pods[id];
        let (uid, claims) = (pod.name.uid.clone(), claims_of(pod).map(|it| it.1).collect_vec());
        self.tell(id, turn);
        self.engine.forget_pod(&uid, true);
        for claim in claims {
            self.change_claim(claim, ClaimChange::Release { pods: vec![uid.clone()], frees: true });
        }
        replacement.into_iter().for_each(|facts| self.engine.observe_pod(facts));
    }

    fn tell(&mut self, id: PodId, turn: PodTurn) {
        self.work += POD;
        let Engine { roster, ledger, now, .. } = &*self.engine;
        let pod = &roster.pods[id];
        let Some((member, seat)) = pod.member.as_ref().zip(pod.allocation) else { return };
        let seat = &ledger[seat];
        self.happenings.push(Happening {
            time: *now,
            turn,
            pod: pod.name.clone(),
            gang: self.engine.gang_name(member.workload).map(|gang| gang.name.clone()),
            queue: seat.account.as_ref().map(|it| it.queue.clone()).unwrap_or_default(),
            node: ledger[seat.node].name.clone(),
            gpus: ledger.cost_of(seat).gpus(),
        });
    }
}

impl Engine {
    /// Chooses the searches of all later steps.
    pub fn limit_searches(&mut self, searches: Searches) {
        (self.effort.searches, self.effort.is_in_round) = (searches, false);
        (self.agenda.reconsider, self.agenda.stirs) = (self.next_search(), self.agenda.stirs + 1);
    }

    /// About what one search costs, in the units of a rehearsal's budget.
    pub fn search_cost(&self) -> u64 {
        self.ledger.allocations().len() as u64
    }

    /// Brings on what only waits for time to pass. Returns whether there is any.
    fn hasten(&mut self) -> bool {
        self.effort.forgive();
        self.agenda.reconsider = self.next_search();
        let overdue = Time(self.now.0.saturating_sub_unsigned(self.settings.broken_timeout.0));
        for id in self.roster.placed().collect_vec() {
            let since = self.roster[id].gang.as_mut().and_then(|gang| gang.broken_since.as_mut());
            if let Some(since) = since.filter(|since| **since > overdue) {
                *since = overdue;
                self.roster.touch(id);
            }
        }
        self.has_work()
    }

    /// Takes the claims that planned pods wait for as bound. Returns whether there were any.
    fn bind_volumes(&mut self) -> bool {
        let plans = self.roster.plans.values().filter(|plan| plan.provisioning.is_some());
        let pods = plans.flat_map(|plan| plan.pods.iter().copied());
        let pods = pods.filter(|&id| self.awaited_claim(id).is_some()).collect_vec();
        for &id in &pods {
            self.file_relations(id, false);
            self.roster.pods[id].mounts.iter_mut().for_each(|mounts| mounts.claims.clear());
            self.file_relations(id, true);
            self.companies.outdated.push(id);
        }
        !pods.is_empty()
    }

    /// A job that Muster itself evicts is suspended, and so uses up none of its retries.
    fn would_return(&self, id: PodId) -> bool {
        let member = self.roster.member(id);
        member.owner.is_some() || self.roster[member.workload].spec().is_some_and(|it| it.is_entry)
    }

    /// It has the same name and UID, so that all who knew the pod know this one. A gang keeps its
    /// place in line.
    fn replacement(&self, id: PodId) -> PodFacts {
        let (pod, member) = (&self.roster.pods[id], self.roster.member(id));
        let (shape, gang) = (&member.traits.shape, self.gang_name(member.workload));
        let affiliation = Affiliation {
            gang: gang.map(|gang| gang.name.clone()),
            terms: member.traits.terms.clone(),
            rank: member.age.rank,
            gang_start: None,
        };
        let facts = MemberFacts {
            affiliation,
            rules: Rules::clone(&shape.rules),
            owner: member.owner.as_deref().cloned(),
            ..MemberFacts::default()
        };
        PodFacts {
            pod: pod.name.clone(),
            created: gang.map_or(self.now, |_| member.age.created),
            node: None,
            life: Life::Live,
            due_out: None,
            demand: Demand::clone(&shape.demand),
            peak: pod.peak,
            admitted: None,
            started: None,
            labels: pod.labels.clone(),
            ties: pod.ties.iter().map(|tie| Clone::clone(&*tie.term)).collect(),
            mounts: pod.mounts.clone(),
            role: Role::Member(Box::new(facts)),
        }
    }
}
