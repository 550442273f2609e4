//! One attempt to place what a workload wants: choosing which of its pods go, and putting them on
//! the best nodes.

use smallvec::{SmallVec, smallvec};

use super::Placer;
use crate::model::{Amount, Blocker, Demand, Interned, Offer, Overrun, Resource, Resources, Want};
use crate::state::{
    Account, Allocation, AllocationId, CardId, Misfit, NodeId, Pick, Savepoint, Tenure, Transaction,
};

/// The steps that one attempt may take once the plain way has failed. Counting work instead of time
/// keeps decisions repeatable. It comes to some tens of milliseconds.
const BUDGET: u64 = 100_000;

/// What a holder takes besides its card.
pub fn holder_requests() -> Resources {
    [(Resource::Pods, Amount::ONE)].into_iter().collect()
}

/// The room found for one pod.
#[derive(Clone, Debug)]
pub struct Placed {
    pub cohort: usize,
    pub allocation: AllocationId,
    /// The cards opened for it, with their holders' allocations.
    pub opened: SmallVec<[(CardId, AllocationId); 1]>,
}

pub struct Attempt<'a, 'l> {
    pub placer: &'a mut Placer,
    pub txn: &'a mut Transaction<'l>,
    /// With none, only the nodes are judged.
    pub account: Option<&'a Account>,
    pub tenure: Tenure,
    pub avoid: &'a [NodeId],
    pub holder: &'a Interned<Demand>,
}

/// An attempt under way.
pub(super) struct Progress<'a, 'l> {
    pub on: Attempt<'a, 'l>,
    pub placed: SmallVec<[Placed; 1]>,
    budget: u64,
    overrun: Option<Overrun>,
}

pub(super) struct Mark(Savepoint, usize);

/// What remains to be chosen of a [`Want`].
#[derive(Clone, Copy)]
enum Choice<'w> {
    Pods { need: u32, offers: &'w [Offer], supply: u32 },
    Parts { need: u32, parts: &'w [Want] },
}

impl<'w> From<&'w Want> for Choice<'w> {
    fn from(want: &'w Want) -> Self {
        match want {
            Want::Pods { need, offers } => Self::Pods {
                need: *need,
                offers,
                supply: offers.iter().map(|offer| offer.count).sum(),
            },
            Want::Parts { need, parts } => Self::Parts { need: *need, parts },
        }
    }
}

impl Attempt<'_, '_> {
    /// Charges all of `want` to the transaction, or nothing. `cost` is the least that it can cost.
    pub fn place(self, want: &Want, cost: &Resources) -> Result<SmallVec<[Placed; 1]>, Blocker> {
        if let Some(overrun) =
            self.account.and_then(|account| self.txn.would_overrun(account, cost, self.tenure))
        {
            return Err(Blocker::Quota(overrun));
        }
        let mut progress =
            Progress { on: self, placed: SmallVec::new(), budget: BUDGET, overrun: None };
        let mut want = progress.trim(want).ok_or(Blocker::Room)?;

        let mut preferred = SmallVec::<[Offer; 1]>::new();
        first_choice(&want, &mut preferred);
        if progress.greedily(&mut preferred) {
            return Ok(progress.placed);
        }
        progress.budget += 20 * u64::from(want.fewest_pods());
        progress.sort_easiest_first(&mut want);
        if progress.choose(&mut vec![Choice::from(&want)], &mut Vec::new()) {
            return Ok(progress.placed);
        }
        let Some(overrun) = progress.overrun.filter(|_| progress.budget > 0) else {
            return Err(if progress.budget == 0 { Blocker::Budget } else { Blocker::Room });
        };
        // The least cost was within the quota, but what there is room for costs more. That is the
        // cause only if there is room.
        let Attempt { placer, txn, tenure, avoid, holder, .. } = progress.on;
        let start = txn.savepoint();
        Attempt { placer, txn, account: None, tenure, avoid, holder }.place(&want, cost)?;
        txn.roll_back(start);
        Err(Blocker::Quota(Overrun {
            wanted: cost.get(&overrun.resource).max(overrun.wanted),
            ..overrun
        }))
    }
}

/// Adds the pods that would go if all had room.
pub fn first_choice(want: &Want, chosen: &mut SmallVec<[Offer; 1]>) {
    match want {
        Want::Pods { need, offers } => {
            let mut need = *need;
            for offer in offers {
                let count = offer.count.min(need);
                need -= count;
                chosen.extend((count > 0).then(|| Offer { count, ..offer.clone() }));
            }
        }
        Want::Parts { need, parts } => {
            parts[..*need as usize].iter().for_each(|part| first_choice(part, chosen));
        }
    }
}

impl Progress<'_, '_> {
    pub fn slots(&mut self, offer: &Offer) -> u32 {
        self.on.placer.ranking(self.on.txn, &offer.shape, self.on.tenure).total_slots()
    }

    /// Takes steps from the budget, and returns whether there were enough.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.budget = self.budget.saturating_sub(steps as u64);
        self.budget > 0
    }

    pub fn mark(&self) -> Mark {
        Mark(self.on.txn.savepoint(), self.placed.len())
    }

    pub fn undo(&mut self, mark: Mark) {
        self.on.txn.roll_back(mark.0);
        self.placed.truncate(mark.1);
    }

    /// Charges one pod, with holders for its new cards, if the ledger bears it.
    pub fn put(&mut self, offer: &Offer, node: NodeId, pick: &Pick) -> bool {
        let mark = self.mark();
        let Attempt { txn, tenure, account, holder, .. } = &mut self.on;
        let mut cards = pick.open.clone();
        let mut opened = SmallVec::new();
        for _ in 0..pick.fresh {
            let card = txn.new_card();
            cards.push(card);
            // A hold keeps the card's GPU, and a holder is made only when the pod is placed.
            if *tenure == Tenure::Staying {
                let holder = Allocation {
                    node,
                    demand: Interned::clone(holder),
                    cards: smallvec![card],
                    account: None,
                    tenure: *tenure,
                    pod: None,
                };
                opened.push((card, txn.charge(holder)));
            }
        }
        let allocation = txn.charge(Allocation {
            node,
            demand: offer.shape.demand.clone(),
            cards,
            account: account.cloned(),
            tenure: *tenure,
            pod: None,
        });
        let verdict = txn.check(allocation);
        self.placed.push(Placed { cohort: offer.cohort, allocation, opened });
        match verdict {
            Ok(()) => return true,
            Err(Misfit::Queue(overrun)) => self.overrun = Some(overrun),
            Err(Misfit::Node) => {}
        }
        self.undo(mark);
        false
    }

    /// `want` without what could not be placed even alone, or `None` if too little is left.
    fn trim(&mut self, want: &Want) -> Option<Want> {
        match want {
            Want::Pods { need, offers } => {
                let trim = |offer: &Offer| Offer {
                    count: offer.count.min(self.slots(offer)),
                    ..offer.clone()
                };
                let offers: SmallVec<_> =
                    offers.iter().map(trim).filter(|offer| offer.count > 0).collect();
                let supply: u32 = offers.iter().map(|offer: &Offer| offer.count).sum();
                (supply >= *need).then_some(Want::Pods { need: *need, offers })
            }
            Want::Parts { need, parts } => {
                let parts: Vec<_> = parts.iter().filter_map(|part| self.trim(part)).collect();
                (parts.len() >= *need as usize).then_some(Want::Parts { need: *need, parts })
            }
        }
    }

    fn sort_easiest_first(&mut self, want: &mut Want) {
        match want {
            Want::Pods { offers, .. } => {
                offers.sort_by_cached_key(|offer| std::cmp::Reverse(self.slots(offer)));
            }
            Want::Parts { parts, .. } => {
                parts.iter_mut().for_each(|part| self.sort_easiest_first(part));
                parts.sort_by_cached_key(|part| {
                    let cost = part.least_cost(None);
                    [Resource::Gpu, Resource::Cpu, Resource::Pods].map(|each| cost.get(&each))
                });
            }
        }
    }

    /// Tries each way to settle the open choices, until the chosen pods can be placed.
    fn choose<'w>(&mut self, open: &mut Vec<Choice<'w>>, chosen: &mut Vec<Offer>) -> bool {
        let Some(choice) = open.pop() else {
            let mut pods = chosen.clone();
            let steps = pods.iter().map(|offer| offer.count as usize).sum();
            return self.spend(steps) && (self.greedily(&mut pods) || self.search(&pods));
        };
        let (depth, taken) = (open.len(), chosen.len());
        let mut then = |this: &mut Self, more: &[Choice<'w>], pods: &[Offer]| {
            open.extend(more);
            chosen.extend(pods.iter().filter(|offer| offer.count > 0).cloned());
            let found = this.spend(1) && this.choose(open, chosen);
            open.truncate(depth);
            chosen.truncate(taken);
            found
        };
        let found = match choice {
            Choice::Pods { need: 0, .. } | Choice::Parts { need: 0, .. } => then(self, &[], &[]),
            Choice::Pods { need, offers, supply } if need == supply => then(self, &[], offers),
            Choice::Pods { need, offers, supply } => {
                let (first, supply) = (&offers[0], supply - offers[0].count);
                (need.saturating_sub(supply)..=need.min(first.count)).rev().any(|count| {
                    let rest = Choice::Pods { need: need - count, offers: &offers[1..], supply };
                    then(self, &[rest], &[Offer { count, ..first.clone() }])
                })
            }
            Choice::Parts { need, parts } => {
                let rest = |need| Choice::Parts { need, parts: &parts[1..] };
                then(self, &[rest(need - 1), Choice::from(&parts[0])], &[])
                    || (parts.len() > need as usize && then(self, &[rest(need)], &[]))
            }
        };
        open.push(choice);
        found
    }

    /// Puts each pod on its best node, and leaves `pods` in the order taken: those with the fewest
    /// places to go first.
    fn greedily(&mut self, pods: &mut [Offer]) -> bool {
        pods.sort_by_cached_key(|offer| self.slots(offer));
        let mark = self.mark();
        let placed = pods.iter().all(|offer| (0..offer.count).all(|_| self.put_on_best(offer)));
        if !placed {
            self.undo(mark);
        }
        placed
    }

    fn put_on_best(&mut self, offer: &Offer) -> bool {
        let Attempt { placer, txn, tenure, avoid, .. } = &mut self.on;
        let Some(node) = placer.ranking(txn, &offer.shape, *tenure).best(txn, avoid) else {
            return false;
        };
        let pick = txn[node].room(*tenure).map(|room| room.tightest(&offer.shape.demand));
        pick.is_some_and(|pick| self.put(offer, node, &pick))
    }
}
