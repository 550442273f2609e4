//! Reviewing a workload that changed: what are its terms, and what does it ask for now?

use std::cmp::Reverse;

use smallvec::{SmallVec, smallvec};

use super::{Engine, Notice};
use crate::model::{Explanation, Figures, Flaw, PartId, Reason, Tree, Want};
use crate::share::Ask;
use crate::state::{
    Charter, Cohort, LineId, QueueId, Stage, Standing, Tally, Ticket, Turn, Wait, Workload,
    WorkloadId, offer,
};

/// A placement to wait for, and the cohorts that wait on it.
struct Request {
    turn: Turn,
    want: Want,
    cohorts: SmallVec<[usize; 1]>,
    /// It is for one pod beyond a minimum.
    is_elastic: bool,
}

impl Engine {
    pub(super) fn review(&mut self, id: WorkloadId) {
        let tickets = std::mem::take(&mut self.roster[id].tickets);
        tickets.iter().for_each(|&(line, ticket)| self.lines.leave(&self.ledger, line, ticket));

        self.roster[id].end_idle_run();
        self.agenda.stirs += 1;
        let charter = self.charter(id);
        self.settle_accounts(id, &charter);
        let workload = &mut self.roster[id];
        workload.tidy();
        workload.cohorts.iter_mut().for_each(|cohort| cohort.wait = None);
        workload.claim.iter_mut().for_each(|claim| claim.line = None);
        let Charter { priority, limits, grace, .. } = charter;
        let (cut, alarm) = (charter.cut.clone().map(Box::new), workload.standing.alarm);
        workload.standing = Standing { priority, limits, cut, grace, alarm };
        self.review_clock(id);

        let tally = self.tally(id, &charter);
        if self.roster[id].gang.is_some() {
            self.review_gang(id, &charter, &tally);
        }
        if self.roster[id].count(&[Stage::Waiting, Stage::Resting, Stage::Planned]) > 0 {
            self.file(id, &charter, &tally);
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
        let mut moved = false;
        for cohort in &mut workload.cohorts {
            let (account, demand) = (charter.account_of(cohort), &cohort.traits.shape.demand);
            if cohort.account.as_ref() != Some(&account) {
                if let Some(old) = cohort.account.replace(account.clone()) {
                    self.backlog.replace(
                        &old.queue,
                        demand,
                        std::mem::take(&mut cohort.in_backlog),
                        0,
                    );
                }
                moved = true;
            }
            let waiting = cohort.count(Stage::UNPLACED);
            self.backlog.replace(&account.queue, demand, cohort.in_backlog, waiting);
            cohort.in_backlog = waiting;
        }
        for &hold in
            workload.holds.iter().chain(workload.claim.iter().flat_map(|claim| &claim.holds))
        {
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
    fn file(&mut self, id: WorkloadId, charter: &Charter, tally: &Tally) {
        let entrance = self.entrance(id, charter);
        let workload = &mut self.roster.workloads[id];
        for index in 0..workload.cohorts.len() {
            let flaw = own_flaw(workload, &workload.cohorts[index], charter).map(Reason::Invalid);
            let expiry = workload.cohorts[index].traits.inherited.expiry;
            let reason = expiry
                .map(|expiry| Reason::Expired { limit: expiry.limit })
                .or(flaw)
                .or_else(|| entrance.clone().err());
            workload.cohorts[index].wait = reason.map(|reason| barred(reason.into()));
        }
        let closure = entrance.as_ref().ok().and_then(|&queue| self.ledger.queues.closure(queue));

        if self.abandon_outdated_plans(id, tally, closure.is_some()) {
            return;
        }
        let workload = &self.roster[id];
        let (Ok(queue), Some(seniority)) = (entrance, workload.seniority()) else { return };
        if workload.count(Stage::UNPLACED) == 0 {
            return;
        }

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
                    };
                    Wait::Line(self.join_line(queue, charter, request, ticket))
                }
            };
            set_wait(&mut self.roster[id], &cohorts, &wait);
        }
    }

    fn join_line(
        &mut self,
        queue: QueueId,
        charter: &Charter,
        request: Request,
        ticket: Ticket,
    ) -> LineId {
        let (id, Request { turn, mut want, is_elastic, .. }) = (ticket.workload, request);
        self.take_berths(id, &want);
        let is_claimed = self.is_claimed(id, &want);
        let workload = &self.roster[id];
        // Elastic pods that have had room claimed for them take it together.
        if let (true, Want::Pods { need, offers }, Some(claim)) =
            (is_claimed && is_elastic, &mut want, &workload.claim)
        {
            *need = workload.cohorts[offers[0].cohort]
                .count(&[Stage::Waiting])
                .min(claim.holds.len() as u32);
            offers[0].count = *need;
        }
        let only_for = (is_claimed
            || turn == Turn::Repair
            || !workload.avoid.is_empty()
            || workload.letdowns.is_some())
        .then_some(id);
        let (account, may_evict, stay) =
            (charter.account.clone(), charter.may_evict, workload.stay());
        if is_claimed {
            self.nominate(id, Some(&want));
        }
        let ask = Ask { account, want, is_elastic, may_evict, stay, only_for };
        let line = self.lines.join(&self.ledger, queue, ask, ticket);
        let workload = &mut self.roster[id];
        workload.tickets.push((line, ticket));
        workload.claim.iter_mut().filter(|_| is_claimed).for_each(|claim| claim.line = Some(line));
        line
    }

    /// Abandons the plans whose terms no longer hold, and returns whether there were any.
    fn abandon_outdated_plans(&mut self, id: WorkloadId, tally: &Tally, is_closed: bool) -> bool {
        let workload = &self.roster[id];
        let is_barred =
            |cohort: &Cohort| cohort.wait.is_some() && cohort.count(&[Stage::Planned]) > 0;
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
        let workload = &self.roster[id];
        if let Some(reason) = &charter.bar {
            return Err(reason.clone());
        }
        let id = self.ledger.queues.entrance(&charter.account.queue, &workload.name.namespace)?;
        let queue = &self.ledger.queues[id];
        let is_guaranteed = |cohort: &Cohort| {
            let cost = cohort.traits.shape.demand.cost(None);
            queue.spec.guarantee.keys().any(|resource| !cost.get(resource).is_zero())
        };
        if charter.account.protected && !workload.cohorts.iter().any(is_guaranteed) {
            return Err(Reason::NotGuaranteed { queue: queue.name.clone() });
        }
        Ok(id)
    }

    /// Each unmet part asks for all that it lacks, and each pod beyond a minimum asks by itself.
    fn requests(&mut self, id: WorkloadId, tally: &Tally) -> SmallVec<[Request; 1]> {
        let mut requests = SmallVec::<[Request; 1]>::new();
        let mut repairs = (Vec::new(), SmallVec::new());
        let mut is_spare: SmallVec<[bool; 8]> = smallvec![true; self.roster[id].cohorts.len()];

        for part in tally.unmet(&self.roster[id], Stage::PLACED) {
            let (workload, cohorts) = (&self.roster[id], tally.cohorts(part));
            cohorts.iter().for_each(|&index| is_spare[index] = false);
            let Some(want) = tally.want(workload, part) else {
                let wait = barred(self.shortage(workload, tally, part));
                set_wait(&mut self.roster[id], &cohorts, &wait);
                continue;
            };
            if tally.count(workload, part, Stage::SENT) > 0 {
                repairs.0.push(want);
                repairs.1.extend(cohorts);
            } else {
                let turn = if part == Tree::ROOT { Turn::Start } else { Turn::Grow };
                requests.push(Request { turn, want, cohorts, is_elastic: false });
            }
        }
        // The repairs go as one, because they draw on the same holds.
        if let (parts @ [_, ..], cohorts) = (&repairs.0[..], repairs.1) {
            let want = Want::Parts { need: parts.len() as u32, parts: parts.to_vec() };
            requests.push(Request { turn: Turn::Repair, want, cohorts, is_elastic: false });
        }

        let cohorts = self.roster[id].cohorts.iter().enumerate();
        let spare = cohorts
            .filter(|&(index, _)| is_spare[index])
            .filter_map(|(index, cohort)| offer(cohort, index, 1));
        requests.extend(spare.map(|offer| Request {
            turn: Turn::Grow,
            is_elastic: true,
            cohorts: smallvec![offer.cohort],
            want: Want::Pods { need: 1, offers: smallvec![offer] },
        }));
        requests
    }

    /// Why an unmet part has too few pods to offer.
    fn shortage(&self, workload: &Workload, tally: &Tally, part: PartId) -> Explanation {
        let leaf = tally.short_leaf(workload, part);
        let cohorts = tally.cohorts(leaf);
        let cohorts = || cohorts.iter().map(|&index| &workload.cohorts[index]);
        let invalid = cohorts()
            .filter(|cohort| cohort.wait.is_some())
            .map(|cohort| cohort.count(Stage::UNPLACED))
            .sum();
        let gated = tally.count(workload, leaf, &[Stage::Gated]);
        let present = tally.have(workload, leaf, Stage::LIVE) - gated - invalid;
        let leaf = &tally.tree.parts[leaf];

        // If the pods are all there, some are resting, and their setback is everyone's reason.
        let members = workload.members.iter().map(|&pod| self.roster.member(pod));
        let mut setbacks = members
            .filter(|member| member.stage == Stage::Resting)
            .filter_map(|member| member.setback.as_ref());
        if present >= leaf.need
            && let Some(reason) = setbacks.find_map(|setback| setback.reason.clone())
        {
            return reason.into();
        }
        let gang = workload.name.name.clone();
        Explanation {
            reason: Reason::TooFewMembers { gang, subgroup: leaf.name.clone(), minimum: leaf.need },
            figures: Figures::Members { present, gated, invalid },
        }
    }

    /// Whether there may be something to report. Work that has only just joined a line is not worth
    /// a notice: it is placed at once, or the line's verdict brings one.
    fn is_news(&self, id: WorkloadId) -> bool {
        let workload = &self.roster[id];
        let has_reason = |cohort: &Cohort| match &cohort.wait {
            Some(Wait::Line(line)) => self.lines[*line].verdict.is_some(),
            wait => wait.is_some(),
        };
        workload.spec().is_some()
            || workload.count(&[Stage::Resting]) > 0
            || workload.cohorts.iter().any(has_reason)
    }
}

/// What is wrong with these pods alone.
fn own_flaw(workload: &Workload, cohort: &Cohort, charter: &Charter) -> Option<Flaw> {
    let terms = &cohort.traits.terms;
    if let Some(flaw) = terms.flaw.as_ref().or(cohort.traits.inherited.flaw.as_ref()) {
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
    let known = if tree.is_flat() {
        subgroup.is_none() || workload.spec().is_none()
    } else {
        tree.leaf(subgroup).is_some()
    };
    (!known).then(|| Flaw::UnknownSubgroup {
        subgroup: subgroup.cloned(),
        closest: subgroup.and_then(|name| tree.closest_leaf(name)),
    })
}

fn barred(explanation: Explanation) -> Wait {
    Wait::Barred(Box::new(explanation))
}

/// Cohorts that have a reason of their own keep it.
fn set_wait(workload: &mut Workload, cohorts: &[usize], wait: &Wait) {
    for &index in cohorts {
        workload.cohorts[index].wait.get_or_insert_with(|| wait.clone());
    }
}
