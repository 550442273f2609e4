//! One attempt to place what a workload wants, and putting pods on the best nodes.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::blame::faulty_claim;
use super::scope::{Lot, Scope};
use super::{Guide, Placer};
use crate::model::{
    Amount, Blocker, Crowd, Demand, Interned, Offer, Overrun, Resource, Resources, Want, pooled,
};
use crate::state::{
    Account, Allocation, AllocationId, CardId, Misfit, NodeId, Pick, Savepoint, Tenure, Transaction,
};

/// The steps that one attempt may take once the plain way has failed. Counting work instead of time
/// keeps decisions repeatable. It comes to some tens of milliseconds.
const BUDGET: u64 = 100_000;
/// With more parts than this that each need a domain, going back on a choice is hopeless.
const MOST_CONFINES: usize = 32;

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
    pub budget: u64,
    pub overrun: Option<Overrun>,
    /// For the ledger as it is now.
    pub guides: Vec<Rc<Guide>>,
    /// The crowds that the want's own pods are in, each with their first cohort if they are all of
    /// one pool.
    pub brought: FxHashMap<Interned<Crowd>, Option<usize>>,
}

pub(super) struct Mark(Savepoint, usize);

pub type Placement = SmallVec<[Placed; 1]>;

impl Attempt<'_, '_> {
    /// Charges all of `want` to the transaction, or nothing. `cost` is the least that it can cost.
    pub fn place(self, want: &Want, cost: &Resources) -> Result<Placement, Blocker> {
        self.place_knowing(want, cost, &[])
    }

    /// Whether it is certain that a want does not fit these nodes. Nothing is charged.
    pub fn rules_out(self, want: &Want, nodes: impl Iterator<Item = NodeId>) -> bool {
        let mut progress = Progress::new(self, want);
        let mark = progress.mark();
        let fits = progress.fulfil(want, &Scope::Among(nodes.unique().collect()));
        progress.undo(mark);
        !fits && progress.budget > 0
    }

    /// As [`Attempt::place`], on these nodes alone.
    pub fn place_among(self, want: &Want, nodes: &[NodeId]) -> Option<Placement> {
        let cost = self.txn.least_cost(want);
        if self.account.is_some_and(|it| self.txn.would_overrun(it, &cost, self.tenure).is_some())
            || faulty_claim(self.placer, self.txn, want).is_some()
        {
            return None;
        }
        let mut progress = Progress::new(self, want);
        progress.fulfil(want, &Scope::Among(nodes.into())).then_some(progress.placed)
    }

    /// As [`Attempt::place`], for a want that is known to have fitted these nodes. Among all nodes
    /// the search could miss that arrangement.
    pub fn place_knowing(
        self,
        want: &Want,
        cost: &Resources,
        known: &[NodeId],
    ) -> Result<Placement, Blocker> {
        if let Some(overrun) =
            self.account.and_then(|account| self.txn.would_overrun(account, cost, self.tenure))
        {
            return Err(Blocker::Quota(overrun));
        }
        if faulty_claim(self.placer, self.txn, want).is_some() {
            return Err(Blocker::Room);
        }
        let mut progress = Progress::new(self, want);
        let budget = progress.budget;
        if progress.fulfil(want, &Scope::Anywhere) {
            return Ok(progress.placed);
        }
        let left = std::mem::replace(&mut progress.budget, budget / 4);
        if !known.is_empty()
            && progress.fulfil(want, &Scope::Among(known.iter().copied().unique().collect()))
        {
            return Ok(progress.placed);
        }
        let Some(overrun) = progress.overrun.filter(|_| left > 0) else {
            return Err(if left == 0 { Blocker::Budget } else { Blocker::Room });
        };
        // The least cost was within the quota, but what there is room for costs more. That is the
        // cause only if there is room.
        let Attempt { placer, txn, tenure, avoid, holder, .. } = progress.on;
        let start = txn.savepoint();
        Attempt { placer, txn, account: None, tenure, avoid, holder }.place(want, cost)?;
        txn.roll_back(start);
        Err(Blocker::Quota(Overrun {
            wanted: cost.get(&overrun.resource).max(overrun.wanted),
            ..overrun
        }))
    }
}

fn note_crowds(want: &Want, brought: &mut FxHashMap<Interned<Crowd>, Option<usize>>) {
    match want {
        Want::Within { want, .. } => note_crowds(want, brought),
        Want::Parts { parts, .. } => parts.iter().for_each(|part| note_crowds(part, brought)),
        Want::Pods { offers, .. } => {
            for (offer, _) in pooled(offers) {
                for crowd in offer.company.iter().flat_map(|company| &company.crowds) {
                    brought
                        .entry(crowd.clone())
                        .and_modify(|by| *by = None)
                        .or_insert(Some(offer.cohort));
                }
            }
        }
    }
}

impl<'a, 'l> Progress<'a, 'l> {
    fn new(on: Attempt<'a, 'l>, want: &Want) -> Self {
        let budget = BUDGET + 20 * u64::from(want.fewest_pods());
        let mut brought = FxHashMap::default();
        if !want.is_plain() {
            note_crowds(want, &mut brought);
        }
        Self { on, placed: SmallVec::new(), budget, overrun: None, guides: Vec::new(), brought }
    }

    fn fulfil(&mut self, want: &Want, scope: &Scope) -> bool {
        if !want.is_confined() {
            return self.settle(want, scope);
        }
        let mut has_room = vec![false; self.on.txn.span()];
        for shape in want.offers().iter().map(|offer| &offer.shape).unique() {
            let ranking = self.on.placer.ranking(self.on.txn, shape, self.on.tenure);
            ranking.with_room().for_each(|node| has_room[node.index()] = true);
        }
        let nodes = scope.nodes(self.on.txn).filter(|node| has_room[node.index()]).collect_vec();
        // With one rule, arranging tries every domain and searches each.
        let is_flat = want.confines().len() == 1;
        if !is_flat && self.copies(want, &nodes, 1) == 0 {
            return false;
        } else if self.arrange(want, &nodes) {
            return true;
        } else if is_flat {
            return false;
        }
        let want = want.without_preferences();
        self.spend(if want.confines().len() > MOST_CONFINES { usize::MAX } else { 0 })
            && self.settle(&want, &Scope::Among(nodes.into()))
    }

    /// Takes steps from the budget, and returns whether there were enough.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.budget = self.budget.saturating_sub(steps as u64);
        self.budget > 0
    }

    /// Spends the whole budget, so that the failure is not taken for a lack of room. Returns false.
    pub fn give_up(&mut self) -> bool {
        self.spend(usize::MAX)
    }

    pub fn mark(&self) -> Mark {
        Mark(self.on.txn.savepoint(), self.placed.len())
    }

    pub fn undo(&mut self, mark: Mark) {
        self.on.txn.roll_back(mark.0);
        self.placed.truncate(mark.1);
        self.guides.clear();
    }

    /// Charges one pod, with holders for its new cards, if the ledger bears it.
    pub fn put(&mut self, offer: &Offer, node: NodeId, pick: &Pick) -> bool {
        let mut requests =
            offer.shape.needs.iter().flat_map(|needs| needs.iter()).flat_map(|need| &need.requests);
        self.put_with(offer, node, pick, false)
            || (self.overrun.is_some()
                && requests.any(|choices| choices.len() > 1)
                && self.put_with(offer, node, pick, true))
    }

    fn put_with(&mut self, offer: &Offer, node: NodeId, pick: &Pick, is_thrifty: bool) -> bool {
        let mark = self.mark();
        let Attempt { txn, tenure, account, holder, .. } = &mut self.on;
        let unbound = offer.company.as_ref().map_or(&[][..], |company| &company.unbound);
        let Ok(provisions) = txn.provide(unbound, node) else { return false };
        let grants =
            offer.shape.needs.as_ref().map(|needs| txn.allot(needs, node, *tenure, is_thrifty));
        let Some(grants) = grants.unwrap_or(Some(Default::default())) else { return false };
        self.guides.clear();
        let mut cards = pick.open.clone();
        let mut opened = SmallVec::new();
        cards.extend((0..pick.fresh).map(|_| txn.new_card()));
        for &card in &cards {
            // A hold keeps the card's GPU, and a holder is made only when the pod is placed.
            if *tenure == Tenure::Staying && !txn[node].is_open_now(card) {
                let holder =
                    Allocation::new(node, Interned::clone(holder), smallvec![card], *tenure);
                opened.push((card, txn.charge(holder)));
            }
        }
        let allocation = txn.charge(Allocation {
            account: account.cloned(),
            company: offer.company.clone(),
            provisions,
            grants,
            ..Allocation::new(node, offer.shape.demand.clone(), cards, *tenure)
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

    pub fn put_tightest(&mut self, offer: &Offer, node: NodeId) -> bool {
        let pick =
            self.on.txn[node].room(self.on.tenure).map(|room| room.tightest(&offer.shape.demand));
        pick.is_some_and(|pick| self.put(offer, node, &pick))
    }

    /// With the cards that the strategy likes best, which may be new ones though others have room.
    fn put_as_scored(&mut self, offer: &Offer, node: NodeId) -> bool {
        let room = self.on.txn[node].room(self.on.tenure);
        let pick = room.map(|room| self.on.placer.pick(node, room, &offer.shape.demand));
        pick.is_some_and(|pick| self.put(offer, node, &pick))
    }

    /// Puts each pod on its best node, and leaves `lots` in the order taken: those with the fewest
    /// places to go first.
    pub fn greedily(&mut self, lots: &mut [Lot]) -> bool {
        if lots.len() > 1 {
            lots.sort_by_cached_key(|lot| self.slots(&lot.offer.shape, &lot.scope));
        }
        let mark = self.mark();
        let mut open: SmallVec<[(&Lot, u32); 1]> =
            lots.iter().map(|lot| (lot, lot.offer.count)).collect();
        let mut is_stuck = false;
        while !open.is_empty() && !is_stuck {
            let before = self.placed.len();
            open.retain(|(lot, left)| {
                while *left > 0
                    && !is_stuck
                    && self.best(lot).is_some_and(|node| self.put_as_scored(&lot.offer, node))
                {
                    *left -= 1;
                }
                // Pods that others can make a place for have another turn after those.
                is_stuck |=
                    *left > 0 && !lot.offer.ties().iter().any(|tie| tie.term.is_eased_by_others());
                *left > 0
            });
            is_stuck |= self.placed.len() == before;
        }
        if !open.is_empty() {
            self.undo(mark);
        }
        open.is_empty()
    }
}
