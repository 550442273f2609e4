//! The search for an arrangement of pods that depend on each other, or on the same volumes or
//! devices.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::attempt::Progress;
use super::scope::{Lot, Scope};
use crate::model::Offer;

/// The search goes one call deeper for each pod.
const MOST_PODS: u32 = 256;

struct Weaving<'w> {
    lots: &'w [Lot],
    remaining: Vec<u32>,
    /// One pod's coming can open a node for another, so the order in which they come matters.
    is_ordered: bool,
    /// The sets of places that have been tried, each as the sum of their hashes.
    visited: FxHashSet<u64>,
}

impl Progress<'_, '_> {
    /// Places exactly these pods, or leaves the transaction as it was.
    pub fn weave(&mut self, lots: &[Lot]) -> bool {
        if !lots.iter().any(|lot| lot.offer.shares_a_claim())
            && !self.would_fit_without_company(lots)
        {
            return false;
        } else if self.put_in_one_domain(lots) {
            return true;
        } else if lots.iter().map(|lot| lot.offer.count).sum::<u32>() > MOST_PODS {
            return self.give_up();
        }
        let mut ties = lots.iter().flat_map(|lot| lot.offer.ties());
        let mut weaving = Weaving {
            lots,
            remaining: lots.iter().map(|lot| lot.offer.count).collect(),
            is_ordered: ties.any(|tie| tie.term.is_eased_by_others()),
            visited: FxHashSet::default(),
        };
        self.go_on(&mut weaving, 0)
    }

    fn would_fit_without_company(&mut self, lots: &[Lot]) -> bool {
        let mut bare: Vec<Lot> = Vec::new();
        for Lot { offer, scope } in lots {
            match bare.iter_mut().find(|lot| lot.offer.shape == offer.shape && lot.scope == *scope)
            {
                Some(lot) => lot.offer.count += offer.count,
                None => bare.push(Lot {
                    offer: Offer { company: None, ..offer.clone() },
                    scope: scope.clone(),
                }),
            }
        }
        let mark = self.mark();
        let fits = self.greedily(&mut bare) || self.search(&bare);
        self.undo(mark);
        fits
    }

    /// Pods that are drawn to each other most often fail because the first took a domain that is
    /// too small.
    fn put_in_one_domain(&mut self, lots: &[Lot]) -> bool {
        let tie = lots
            .iter()
            .find_map(|one| lots.iter().find_map(|other| one.offer.attraction_to(&other.offer)));
        let Some((tie, scope)) = tie.zip(lots.iter().map(|lot| &lot.scope).all_equal_value().ok())
        else {
            return false;
        };
        let nodes = scope.nodes(self.on.txn).collect_vec();
        let domains = self.on.txn.reach(&tie.term.reach).split(&nodes);
        let pods =
            lots.iter().map(|lot| (&lot.offer.shape, lot.offer.count)).into_grouping_map().sum();
        let room = |(_, nodes): (_, Vec<_>)| {
            let scope = Scope::Among(nodes.into());
            let mut slots =
                pods.iter().map(|(shape, &count)| self.slots(shape, &scope).checked_sub(count));
            Some((slots.try_fold(u32::MAX, |least, spare| Some(least.min(spare?)))?, scope))
        };

        let domains =
            domains.into_iter().filter_map(room).sorted_by_key(|&(spare, _)| spare).collect_vec();

        domains.into_iter().any(|(_, scope)| {
            let steps = (1 + scope.nodes(self.on.txn).count() / 64) * lots.len() + nodes.len() / 64;
            let mut lots = lots
                .iter()
                .map(|lot| Lot { offer: lot.offer.clone(), scope: scope.clone() })
                .collect_vec();
            self.spend(steps) && self.greedily(&mut lots)
        })
    }

    fn go_on(&mut self, weaving: &mut Weaving<'_>, places: u64) -> bool {
        // Sums of a nearly linear hash, as the quick one is, would collide.
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let open = weaving.remaining.iter().positions(|&count| count > 0).collect_vec();
        for &index in open.iter().take(if weaving.is_ordered { usize::MAX } else { 1 }) {
            let lot = &weaving.lots[index];
            if !self.spend(4 + self.on.txn.span() / 16) {
                return false;
            }
            for node in self.candidates(lot) {
                let (places, mark) =
                    (places.wrapping_add(hasher.hash_one((index, node))), self.mark());
                if self.budget > 0
                    && weaving.visited.insert(places)
                    && self.put_tightest(&lot.offer, node)
                {
                    weaving.remaining[index] -= 1;
                    if self.go_on(weaving, places) {
                        return true;
                    }
                    weaving.remaining[index] += 1;
                    self.undo(mark);
                }
            }
        }
        open.is_empty()
    }
}
