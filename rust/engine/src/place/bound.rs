//! Counting what could fit, without placing it. Too few is certain, and enough is only a hope.

use itertools::Itertools;

use super::attempt::{Attempt, Progress};
use super::scope::Scope;
use crate::model::{Amount, Crowd, Interned, Offer, Shape, Want, pooled, supply};
use crate::state::NodeId;

impl Progress<'_, '_> {
    /// By the nodes' own room.
    pub fn slots(&mut self, shape: &Interned<Shape>, scope: &Scope) -> u32 {
        match scope {
            Scope::Anywhere => {
                self.on.placer.ranking(self.on.txn, shape, self.on.tenure).total_slots()
            }
            Scope::Among(nodes) | Scope::Along(nodes) => self.slots_on(shape, nodes),
        }
    }

    fn slots_on(&mut self, shape: &Interned<Shape>, nodes: &[NodeId]) -> u32 {
        let ranking = self.on.placer.ranking(self.on.txn, shape, self.on.tenure);
        nodes.iter().fold(0, |sum, &node| sum.saturating_add(ranking.slots_on(node)))
    }

    /// By other pods too, and by its volumes unless it `is_sum` of pods that have others. Past
    /// `enough` the count may stop.
    fn room(&mut self, offer: &Offer, is_sum: bool, nodes: &[NodeId], enough: u32) -> u32 {
        let Some(guide) = self.guide(offer) else { return self.slots_on(&offer.shape, nodes) };
        let Attempt { placer, txn, tenure, .. } = &mut self.on;
        let ranking = placer.ranking(txn, &offer.shape, *tenure);
        let is_brought = |crowd: &Interned<Crowd>| {
            self.brought.get(crowd).is_some_and(|&by| by != Some(offer.cohort))
        };
        guide.room(
            txn,
            nodes.iter().map(|&node| (node, ranking.slots_on(node))),
            (!is_sum).then_some(enough),
            is_brought,
        )
    }

    /// How many times a want could fit among some nodes. Past `enough` the count may stop.
    pub fn copies(&mut self, want: &Want, nodes: &[NodeId], enough: u32) -> u32 {
        let (need, choices): (u32, Vec<(u32, u32)>) = match want {
            Want::Within { confine, want } => {
                let Some(level) = &confine.topology.required else {
                    return self.copies(want, nodes, enough);
                };
                let mut copies = 0u32;
                for (_, domain) in self.on.txn.domains(level, confine, nodes) {
                    if copies < enough {
                        copies = copies.saturating_add(self.copies(want, &domain, enough - copies));
                    }
                }
                return copies;
            }
            _ if self.lacks_slots(want, |this, shape| this.slots_on(shape, nodes)) => return 0,
            Want::Pods { need, offers } => {
                let (mut spare, mut choices) = (supply(offers).saturating_sub(*need), Vec::new());
                for (offer, is_sum) in pooled(offers) {
                    let room = self.room(&offer, is_sum, nodes, enough.saturating_mul(offer.count));
                    let Some(left) = spare.checked_sub(offer.count.saturating_sub(room)) else {
                        return 0;
                    };
                    spare = left;
                    choices.push((offer.count, room));
                }
                (*need, choices)
            }
            Want::Parts { need, parts } => {
                let copies = |alike: &[Want]| {
                    let count = alike.len() as u32;
                    (count, self.copies(&alike[0], nodes, enough.saturating_mul(count)))
                };
                (*need, parts.chunk_by(Want::is_like).map(copies).collect())
            }
        };
        let usable = |times: u32| {
            choices.iter().fold(0u32, |sum, &(count, room)| {
                sum.saturating_add(room.min(count.saturating_mul(times)))
            })
        };
        if usable(1) < need { 0 } else { usable(enough) / need.max(1) }
    }

    /// Whether the offers that have one shape need more slots together than there are.
    pub fn lacks_slots(
        &mut self,
        want: &Want,
        slots: impl Fn(&mut Self, &Interned<Shape>) -> u32,
    ) -> bool {
        let offers = want.offers();
        let shapes = offers.iter().map(|offer| &offer.shape).duplicates();
        offers.len() > 1
            && shapes.collect_vec().into_iter().any(|shape| {
                let least =
                    want.least(&|other| if *other == **shape { Amount::ONE } else { Amount::ZERO });
                least > Amount::ONE.times(slots(self, shape))
            })
    }
}
