//! Reviewing a workload that changed: what are its terms, and what does it ask for now?
//!
//! A gang's members are counted, with [`credit`] for those that succeeded, and it may prove
//! [`broken`] or out of time ([`clocks`]). What it lacks becomes [`requests`], each of which joins
//! a line for each of its [`grades`] and adds to its queue's [`demand`].

pub mod broken;
pub mod clocks;
pub mod credit;
pub mod demand;
pub mod grades;
pub mod requests;

use std::cmp::Reverse;

use self::grades::Variant;
use self::requests::{Request, barred, set_wait};
use crate::commit::{Engine, Notice};
use crate::model::{Eviction, Flaw, Ground, QueueState, Reason};
use crate::share::Ask;
use crate::state::{
    Charter, Cohort, LineId, PodId, QueueId, Stage, Standing, Tally, Ticket, Turn, Wait, Workload,
    WorkloadId,
};

/// The most pairs of names that one review compares, to suggest subgroups to pods that misspell
/// theirs.
const MOST_COMPARISONS: usize = 4096;

impl Engine {
    pub(crate) fn review(&mut self, id: WorkloadId) {
        let tickets = std::mem::take(&mut self.roster[id].tickets);
        tickets.iter().for_each(|&(line, ticket)| self.lines.leave(&self.ledger, line, ticket));

        self.unlist_from_lines(id);
        self.roster[id].end_idle_run();
        self.agenda.stirs += 1;
        self.agenda.levelled.remove(&id);
        let charter = self.charter(id);
        self.settle_accounts(id, &charter);
        if self.roster[id].count(&[Stage::Gated, Stage::Waiting]) == 0 {
            self.drop_deposit(id);
        }
        let workload = &mut self.roster[id];
        workload.tidy();
        workload.cohorts.iter_mut().for_each(|cohort| cohort.wait = None);
        workload.claim.iter_mut().for_each(|claim| claim.line = None);
        let Charter { priority, limits, grace, .. } = charter;
        let (cut, alarm) = (charter.cut.clone().map(Box::new), workload.standing.alarm);
        workload.standing = Standing { priority, limits, cut, grace, alarm };
        self.review_clock(id);

        let mut tally = self.tally(id, &charter);
        if self.roster[id].gang.is_some() {
            self.review_gang(id, &charter, &tally);
        }
        if self.roster[id].count(&[Stage::Waiting, Stage::Resting, Stage::Planned]) > 0 {
            self.file(id, &charter, &mut tally);
            self.list_in_lines(id);
        }
        tickets.iter().for_each(|&(line, _)| self.lines.tidy(line));
        match self.roster[id].claim.as_deref() {
            Some(claim) if claim.line.is_none() => self.drop_claim(id),
            Some(claim) if !claim.doomed.is_empty() => _ = self.agenda.claiming.insert(id),
            _ => {}
        }
        self.keep_record(id);

        if self.is_news(id) {
            self.notices.push(Notice::Changed(id));
        }
        if self.roster[id].members.is_empty() && self.roster[id].spec().is_none() {
            self.roster.remove_workload(id);
        }
    }

    /// Moves cohorts whose queue changed, and brings the backlog up to date.
    fn settle_accounts(&mut self, id: WorkloadId, charter: &Charter) {
        let workload = &mut self.roster.workloads[id];
        let (namespace, mut moved) = (&workload.name.namespace, false);
        for cohort in &mut workload.cohorts {
            let (account, shape) = (charter.account_of(cohort), cohort.asked_shape());
            if cohort.account.as_ref() != Some(&account) {
                if let Some(old) = cohort.account.replace(account.clone()) {
                    self.backlog.replace(
                        &old.queue,
                        &shape,
                        std::mem::take(&mut cohort.in_backlog),
                        0,
                    );
                }
                moved = true;
            }
            let is_refused = cohort.count(&[Stage::Bound, Stage::Leaving]) > 0
                && self
                    .ledger
                    .queues
                    .refuses(&account.queue, (namespace, self.catalog.labels_of(namespace)));
            moved |= std::mem::replace(&mut cohort.is_refused, is_refused) != is_refused;
            let waiting = cohort.count(Stage::UNPLACED);
            self.backlog.replace(&account.queue, &shape, cohort.in_backlog, waiting);
            cohort.in_backlog = waiting;
        }
        let claimed = workload.claim.iter().flat_map(|claim| &claim.holds);
        for &hold in workload.holds.iter().chain(&workload.deposit).chain(claimed) {
            self.ledger.amend(hold, |hold| hold.account = Some(charter.account.clone()));
        }
        if moved && workload.count(Stage::PLACED) + workload.count(&[Stage::Leaving]) > 0 {
            for pod in workload.members.clone() {
                self.follow_account(pod);
            }
        }
    }

    /// Puts the workload in a line for each placement that it waits for, and gives every other
    /// waiting cohort its reason.
    fn file(&mut self, id: WorkloadId, charter: &Charter, tally: &mut Tally) {
        let entrance = self.entrance(id, charter);
        let workload = &mut self.roster.workloads[id];
        for index in 0..workload.cohorts.len() {
            let flaw = own_flaw(workload, &workload.cohorts[index], charter).map(Reason::Invalid);
            let traits = &workload.cohorts[index].traits;
            let expiry = traits.inherited.expiry;
            let unready = traits.company.as_ref().and_then(|company| {
                let volume =
                    company.unready.clone().map(|(claim, fault)| Reason::Volume { claim, fault });
                company
                    .unclaimed
                    .clone()
                    .map(|(claim, fault)| Reason::Devices { claim, fault })
                    .or(volume)
            });
            let reason = expiry
                .map(|expiry| Reason::Expired { limit: expiry.limit })
                .or(flaw)
                .or_else(|| entrance.clone().err())
                .or(unready);
            workload.cohorts[index].wait = reason.map(|reason| barred(reason.into()));
        }
        let closure = entrance.as_ref().ok().and_then(|&queue| self.ledger.queues.closure(queue));
        let closure = closure.or_else(|| closed_inlet(workload));

        if self.abandon_outdated_plans(id, tally, closure.is_some()) {
            return;
        }
        let workload = &self.roster[id];
        let (Ok(queue), Some(seniority)) = (entrance, workload.seniority()) else { return };
        if workload.count(Stage::UNPLACED) == 0 {
            return;
        }

        tally.anchor(&self.roster, &self.ledger, self.anchoring_members(id));
        for request in self.requests(id, tally) {
            let cohorts = request.cohorts.clone();
            let wait = match &closure {
                // Completing a gang that runs starts nothing.
                Some(closure) if request.turn != Turn::Repair => barred(closure.clone().into()),
                _ => {
                    let ticket = Ticket {
                        repair: Reverse(request.turn == Turn::Repair),
                        priority: Reverse(charter.priority),
                        elastic: request.turn == Turn::Grow,
                        seniority,
                        workload: id,
                        reluctance: 0,
                        choice: 0,
                    };
                    self.join_lines(queue, charter, request, ticket)
                }
            };
            set_wait(&mut self.roster[id], &cohorts, &wait);
        }
    }

    /// Those that new members must keep near. A victim is among them until its deletion is seen,
    /// since a restart or a refusal may yet leave it running. One that is moved has its place
    /// elsewhere, once the first of them has gone.
    fn anchoring_members(&self, id: WorkloadId) -> impl Iterator<Item = PodId> {
        let is_moving = self.roster[id].has_begun_to_go;
        let may_stay = move |&pod: &PodId| match self.roster.member(pod).eviction.as_deref() {
            Some(Eviction::Displaced { ground: Ground::Moved, .. }) => !is_moving,
            why => why.is_some(),
        };
        let leaving = self.roster.members_at(id, &[Stage::Leaving]);
        self.roster.members_at(id, Stage::PLACED).chain(leaving.filter(may_stay))
    }

    fn join_lines(
        &mut self,
        queue: QueueId,
        charter: &Charter,
        Request { want, is_elastic, .. }: Request,
        ticket: Ticket,
    ) -> Wait {
        self.take_berths(ticket.workload, &want);
        let variants = self.variants(ticket.workload, (queue, &charter.account), want);
        let join = |(variant, choice): (Variant, u16)| {
            let ticket = Ticket { reluctance: variant.reluctance, choice, ..ticket };
            self.join_line(queue, charter, variant, is_elastic, ticket)
        };
        match variants {
            Ok(variants) => Wait::Lines(variants.into_iter().zip(0..).map(join).collect()),
            Err(reason) => barred(reason.into()),
        }
    }

    fn join_line(
        &mut self,
        queue: QueueId,
        charter: &Charter,
        Variant { mut want, grade, .. }: Variant,
        is_elastic: bool,
        ticket: Ticket,
    ) -> LineId {
        let (id, turn) = (ticket.workload, ticket.turn());
        let is_claimed = self.is_claimed(id, &want);
        let workload = &self.roster[id];
        // Elastic pods that have had room claimed for them take it together.
        if let Some(claim) = workload.claim.as_ref().filter(|_| is_claimed && is_elastic) {
            let waiting = workload.cohorts[want.offers()[0].cohort].count(&[Stage::Waiting]);
            want.set_elastic_count(waiting.min(claim.holds.len() as u32));
        }
        let only_for = (is_claimed
            || (grade.is_some() && workload.claim.is_some())
            || turn == Turn::Repair
            || !workload.deposit.is_empty()
            || self.is_named_by_a_reservation(id, &charter.account)
            || !workload.avoid.is_empty()
            || workload.letdowns.is_some())
        .then_some(id);
        let (account, may_evict, stay) =
            (charter.account.clone(), charter.may_evict, workload.stay());
        if is_claimed {
            self.nominate(id, Some(&want));
        }
        let ask = Ask { account, want, grade, is_elastic, may_evict, stay, only_for };
        let line = self.lines.join(&self.ledger, queue, ask, ticket);
        let workload = &mut self.roster[id];
        workload.tickets.push((line, ticket));
        workload.claim.iter_mut().filter(|_| is_claimed).for_each(|claim| claim.line = Some(line));
        self.lend_companies(line, ticket);
        line
    }

    /// Abandons the plans whose terms no longer hold, and returns whether there were any.
    fn abandon_outdated_plans(&mut self, id: WorkloadId, tally: &Tally, is_closed: bool) -> bool {
        let workload = &self.roster[id];
        let is_barred = |cohort: &Cohort| {
            let is_underway = matches!(cohort.awaited_claim(), Some(Reason::Volume { fault, .. }) if fault.may_be_underway());
            cohort.wait.is_some() && !is_underway && cohort.count(&[Stage::Planned]) > 0
        };
        let are_unsound = workload.count(&[Stage::Planned]) > 0
            && (workload.cohorts.iter().any(is_barred)
                || !tally.partial(workload, Stage::PLACED, &[Stage::Planned]).is_empty());
        let mut plans = if are_unsound || is_closed { self.plans_of(id) } else { Vec::new() };
        plans.retain(|&plan| are_unsound || self.roster.plans[plan].turn != Turn::Repair);
        plans.iter().for_each(|&plan| self.abandon(plan));
        !plans.is_empty()
    }

    /// The workload's queue, or why it may not use it.
    fn entrance(&mut self, id: WorkloadId, charter: &Charter) -> Result<QueueId, Reason> {
        let (workload_id, workload) = (id, &self.roster[id]);
        if let Some(reason) = &charter.bar {
            return Err(reason.clone());
        }
        for level in charter.tree.levels() {
            self.agenda.levelled.insert(id);
            if !self.ledger.is_level(level) {
                return Err(Reason::Invalid(Flaw::UnknownLevel {
                    level: level.clone(),
                    closest: self.ledger.closest_level(level),
                }));
            }
        }
        let namespace =
            (&workload.name.namespace, self.catalog.labels_of(&workload.name.namespace));
        let id = self.ledger.queues.entrance(&charter.account.queue, namespace)?;
        let queue = &self.ledger.queues[id];
        let is_guaranteed = |cohort: &Cohort| {
            let (shape, company) = (&cohort.traits.shape, &cohort.traits.company);
            let mut cost = self.ledger.asking_cost(shape, None, 1);
            cost += &self.ledger.paid_for(shape, None);
            // What is wrong with a claim is the truer reason.
            company.as_ref().is_some_and(|company| company.unclaimed.is_some())
                || queue.spec.guarantee.keys().any(|resource| !cost.get(resource.plain()).is_zero())
        };
        if charter.account.protected && !workload.cohorts.iter().any(is_guaranteed) {
            // What its claims count as follows from the devices that there are.
            self.agenda.levelled.extend(
                workload
                    .cohorts
                    .iter()
                    .any(|cohort| cohort.traits.shape.needs.is_some())
                    .then_some(workload_id),
            );
            return Err(Reason::NotGuaranteed { queue: queue.name.clone() });
        }
        Ok(id)
    }

    /// A node's label can make a level known, or unknown.
    pub(crate) fn recheck_levels(&mut self) {
        if std::mem::replace(&mut self.agenda.levels_as_of, self.ledger.reshaped.end())
            != self.agenda.levels_as_of
        {
            std::mem::take(&mut self.agenda.levelled)
                .into_iter()
                .for_each(|id| self.roster.touch(id));
        }
    }

    /// Whether there may be something to report. Work that has only just joined a line is not worth
    /// a notice: it is placed at once, or the line's verdict brings one.
    fn is_news(&self, id: WorkloadId) -> bool {
        let workload = &self.roster[id];
        let has_reason = |cohort: &Cohort| match &cohort.wait {
            Some(Wait::Lines(lines)) => {
                lines.iter().any(|&line| self.lines[line].verdict.is_some())
            }
            wait => wait.is_some(),
        };
        workload.spec().is_some()
            || workload.count(&[Stage::Resting]) > 0
            || workload.cohorts.iter().any(has_reason)
    }
}

fn closed_inlet(workload: &Workload) -> Option<Reason> {
    let mut inlets = workload.cohorts.iter().filter_map(|it| it.traits.terms.inlet.as_ref());
    let queue = inlets.find(|inlet| inlet.is_closed)?.name.clone();
    Some(Reason::QueueClosed { queue, state: QueueState::Hold })
}

/// What is wrong with these pods alone.
fn own_flaw(workload: &Workload, cohort: &Cohort, charter: &Charter) -> Option<Flaw> {
    let terms = &cohort.traits.terms;
    if let Some(flaw) = &terms.flaw {
        return Some(Flaw::Unreadable(flaw.clone()));
    }
    if charter.bar.is_some() {
        return None;
    }
    let (gangs, own) = (&charter.account.queue, &cohort.account.as_ref()?.queue);
    if gangs != own {
        return Some(Flaw::MixedQueues(gangs.clone(), own.clone()));
    }
    let (tree, subgroup) = (&charter.tree, terms.subgroup.as_ref());
    let may_be_named = tree.has_subgroups() || subgroup.is_none() || workload.spec().is_none();
    let part = tree.part(subgroup).map(|part| &tree.parts[part]);
    let Some(part) = part.filter(|part| may_be_named && part.takes_pods()) else {
        let is_small = workload.cohorts.len() * tree.parts.len() <= MOST_COMPARISONS;
        return Some(Flaw::UnknownSubgroup {
            subgroup: subgroup.cloned(),
            closest: subgroup.filter(|_| is_small).and_then(|name| tree.closest_leaf(name)),
        });
    };
    if part.segments.as_deref() != workload.segments_of(terms).1 {
        return Some(Flaw::MixedSegments);
    }
    (part.segments.is_some() && cohort.traits.segment.is_none()).then_some(Flaw::NoRank)
}
