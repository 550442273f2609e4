//! The exhaustive search for an arrangement of pods of different shapes.
//!
//! It fills one node at a time and backtracks. What can still be done after a node depends only on
//! how many pods of each shape remain, so each such state is visited once. That makes it exact and
//! quick for what gangs are in practice: many pods of a few shapes.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::attempt::{Mark, Progress};
use super::scope::Lot;
use crate::model::{Amount, Offer, Resource};
use crate::state::{NodeId, Pick};

/// The largest table of nodes by shapes that a search will build.
const LARGEST_TABLE: usize = 1 << 20;

/// The nodes to fill, in order, and what there is on each and all after it.
struct Table {
    nodes: Vec<NodeId>,
    /// By shape, then by position.
    slots_from: Vec<Vec<u64>>,
    /// By position.
    free_from: Vec<[Amount; 3]>,
}

/// The next thing to try: a pod of one shape on one node, with one pick of cards.
#[derive(Clone, Copy, Default)]
struct Step {
    position: usize,
    shape: usize,
    pick: usize,
}

impl Progress<'_, '_> {
    /// Places exactly these pods, or leaves the transaction as it was.
    pub(super) fn search(&mut self, lots: &[Lot]) -> bool {
        let Some(table) = self.survey(lots) else { return false };
        let pods = &lots.iter().map(|lot| lot.offer.clone()).collect_vec();
        let mut remaining: Vec<u32> = pods.iter().map(|offer| offer.count).collect();
        let mut visited = FxHashSet::default();
        let mut trail: Vec<(Step, Mark)> = Vec::new();
        let mut step = Step::default();
        let start = self.mark();

        let mut alive = table.could_hold(0, pods, &remaining);
        while self.spend(1) {
            if !alive {
                let Some((last, mark)) = trail.pop() else { break };
                self.undo(mark);
                remaining[last.shape] += 1;
                (step, alive) = (Step { pick: last.pick + 1, ..last }, true);
            }
            let node = table.nodes[step.position];
            let Some(offer) = pods.get(step.shape) else {
                step = Step { position: step.position + 1, ..Step::default() };
                alive = self.spend(pods.len())
                    && table.could_hold(step.position, pods, &remaining)
                    && !self.fits_more(&table, step.position - 1, pods, &remaining)
                    && visited.insert(FxBuildHasher.hash_one((step.position, &remaining)));
                continue;
            };
            let wanted = remaining[step.shape] > 0 && table.had_room(step.shape, step.position);
            let Some(pick) =
                wanted.then(|| self.picks(offer, node).into_iter().nth(step.pick)).flatten()
            else {
                step = Step { shape: step.shape + 1, pick: 0, ..step };
                continue;
            };
            let mark = self.mark();
            if !self.put(offer, node, &pick) {
                step.pick += 1;
                continue;
            }
            remaining[step.shape] -= 1;
            if remaining.iter().all(|&count| count == 0) {
                return true;
            }
            trail.push((step, mark));
            step.pick = 0;
        }
        self.undo(start);
        false
    }

    fn survey(&mut self, pods: &[Lot]) -> Option<Table> {
        let cells = pods.iter().map(|lot| lot.scope.nodes(self.on.txn).count()).sum::<usize>();
        let size = pods.len() * self.on.txn.span();
        if !self.spend(if size > LARGEST_TABLE { usize::MAX } else { cells / 64 + size / 1024 }) {
            return None;
        }
        let (ledger, tenure) = (&**self.on.txn, self.on.tenure);
        let slots = pods.iter().map(|Lot { offer, scope }| {
            let (ranking, mut slots) =
                (self.on.placer.ranking(ledger, &offer.shape, tenure), vec![0; ledger.span()]);
            scope.nodes(ledger).for_each(|id| slots[id.index()] = ranking.slots_on(id));
            slots
        });
        let slots: Vec<_> = slots.collect();
        let mut rooms: Vec<_> = (ledger.node_ids())
            .filter(|id| slots.iter().any(|slots| slots[id.index()] > 0))
            .filter_map(|id| Some((id, ledger[id].room(tenure)?)))
            .collect();
        // Nodes that have given trouble go last, unless the quota may allow no others.
        // The fullest first, which packs. But a share of memory costs a queue less on a larger
        // card, and only with those first is the first visit to a state also the cheapest.
        let shares = pods.iter().any(|lot| lot.offer.shape.demand.share.is_some());
        rooms.sort_by_cached_key(|(id, room)| {
            let card = Reverse(room.spec.card_memory.filter(|_| shares));
            let is_troubled = self.on.avoid.contains(id) || (shares && ledger[*id].is_suspect());
            (
                is_troubled && self.overrun.is_none(),
                card,
                is_troubled,
                Resource::MAIN.map(|each| room.free(&each)),
                ledger.name_order()[id.index()],
            )
        });

        let mut table = Table {
            nodes: rooms.iter().map(|(id, _)| *id).collect(),
            slots_from: vec![vec![0; rooms.len() + 1]; pods.len()],
            free_from: vec![[Amount::ZERO; 3]; rooms.len() + 1],
        };
        for (position, (id, room)) in rooms.iter().enumerate().rev() {
            for (from, slots) in table.slots_from.iter_mut().zip(&slots) {
                from[position] = from[position + 1] + u64::from(slots[id.index()]);
            }
            let after = table.free_from[position + 1];
            table.free_from[position] =
                std::array::from_fn(|each| after[each] + room.free(&Resource::MAIN[each]));
        }
        Some(table)
    }

    fn picks(&mut self, offer: &Offer, node: NodeId) -> Vec<Pick> {
        let guide = self.guide(offer);
        let (ledger, demand, tenure) = (&**self.on.txn, &offer.shape.demand, self.on.tenure);
        let room = ledger[node].room(tenure).filter(|room| {
            ledger.zone_slots(node, demand, tenure, &[], room.slots(demand).min(1)) > 0
                && ledger.device_fit(node, offer.shape.needs.as_ref(), tenure, &[], 1).slots > 0
                && guide.is_none_or(|guide| guide.allows(ledger, node, &[]))
        });
        let picks = room.map(|room| room.picks(demand)).unwrap_or_default();
        self.spend(picks.len());
        picks
    }

    /// Leaving a node while one more pod fits it is never better than adding that pod.
    fn fits_more(
        &mut self,
        table: &Table,
        position: usize,
        pods: &[Offer],
        remaining: &[u32],
    ) -> bool {
        (0..pods.len()).any(|shape| {
            remaining[shape] > 0
                && table.had_room(shape, position)
                && !self.picks(&pods[shape], table.nodes[position]).is_empty()
        })
    }
}

impl Table {
    fn had_room(&self, shape: usize, position: usize) -> bool {
        self.slots_from[shape][position] > self.slots_from[shape][position + 1]
    }

    fn could_hold(&self, position: usize, pods: &[Offer], remaining: &[u32]) -> bool {
        let need = |resource| {
            let each = pods.iter().zip(remaining);
            each.fold(Amount::ZERO, |sum, (offer, &count)| {
                sum + offer.shape.demand.requests.get(resource).times(count)
            })
        };
        self.slots_from.iter().zip(remaining).all(|(slots, &count)| slots[position] >= count.into())
            && Resource::MAIN
                .iter()
                .zip(self.free_from[position])
                .all(|(resource, free)| need(resource) <= free)
    }
}
