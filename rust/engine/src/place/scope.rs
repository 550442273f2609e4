//! The nodes that some pods may use, and the best of them.

use std::rc::Rc;

use itertools::{Either, Itertools};

use super::Guide;
use super::attempt::{Attempt, Progress};
use super::score::with_dislike;
use crate::model::Offer;
use crate::state::{Ledger, NodeId};

/// An attempt keeps the guides of so many of a gang's kinds of pod.
const GUIDES: usize = 4;
/// To look at so many costs no more than to ask the ranking first.
const FEW_NODES: usize = 16;

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum Scope {
    #[default]
    Anywhere,
    Among(Rc<[NodeId]>),
    /// Each node is filled before the next.
    Along(Rc<[NodeId]>),
}

impl Scope {
    pub fn nodes(&self, ledger: &Ledger) -> impl Iterator<Item = NodeId> + use<'_> {
        match self {
            Self::Anywhere => Either::Left(ledger.node_ids()),
            Self::Among(nodes) | Self::Along(nodes) => Either::Right(nodes.iter().copied()),
        }
    }
}

/// Pods that are to be placed, and where.
#[derive(Clone)]
pub(super) struct Lot {
    pub offer: Offer,
    pub scope: Scope,
}

/// Lower is better: whether the node is to be avoided, its score, and its place in the order of
/// names.
pub(super) type Standing = (bool, u64, u32);

impl Progress<'_, '_> {
    /// `None` if nothing but the nodes themselves decides where these pods may go.
    pub fn guide(&mut self, offer: &Offer) -> Option<Rc<Guide>> {
        let company = offer.company.as_ref()?;
        let guide =
            self.guides.iter().find(|guide| guide.company == *company).cloned().unwrap_or_else(
                || {
                    let guide = Rc::new(self.on.placer.guide(self.on.txn, company, self.on.tenure));
                    self.guides.truncate(GUIDES - 1);
                    self.guides.insert(0, Rc::clone(&guide));
                    guide
                },
            );
        (!guide.is_idle()).then_some(guide)
    }

    pub fn dislikes(&mut self, offer: &Offer) -> Option<Vec<u16>> {
        self.on.placer.dislikes(self.on.txn, &offer.shape, offer.company.as_ref()?, self.on.tenure)
    }

    /// Each node with how many such pods it has room for, and its standing.
    pub fn places<'p>(
        &'p mut self,
        offer: &Offer,
        nodes: impl 'p + Iterator<Item = NodeId>,
        dislikes: Option<&'p [u16]>,
    ) -> (&'p Ledger, impl Iterator<Item = (NodeId, u32, Standing)>) {
        let Attempt { placer, txn, tenure, avoid, .. } = &mut self.on;
        let (ledger, avoid): (&Ledger, &[NodeId]) = (txn, avoid);
        let ranking = placer.ranking(ledger, &offer.shape, *tenure);
        let place = move |node: NodeId| {
            let (score, name) = ranking.standing(ledger, node);
            let score =
                dislikes.map_or(score, |dislikes| with_dislike(score, dislikes[node.index()]));
            (node, ranking.slots_on(node), (avoid.contains(&node), score, name))
        };
        (ledger, nodes.map(place))
    }

    pub fn best(&mut self, Lot { offer, scope }: &Lot) -> Option<NodeId> {
        let guide = self.guide(offer);
        let is_ordered = matches!(scope, Scope::Along(_));
        let dislikes = if is_ordered { None } else { self.dislikes(offer) };
        let Attempt { placer, txn, tenure, avoid, .. } = &mut self.on;
        let favourite = match scope {
            _ if dislikes.is_some() => None,
            Scope::Anywhere => Some(placer.ranking(txn, &offer.shape, *tenure).best(txn, avoid)?),
            // This spares a large gang a look at all the nodes that it has cleared, for each pod.
            Scope::Among(nodes) if nodes.len() > FEW_NODES => {
                let winner = placer.ranking(txn, &offer.shape, *tenure).winner(avoid);
                winner.filter(|node| nodes.contains(node))
            }
            Scope::Among(_) | Scope::Along(_) => None,
        };
        if favourite.is_some_and(|node| guide.as_ref().is_none_or(|it| it.allows(txn, node, &[]))) {
            return favourite;
        }
        let (ledger, places) = self.places(offer, scope.nodes(self.on.txn), dislikes.as_deref());
        let mut best: Option<(Standing, NodeId)> = None;
        for (node, slots, standing) in places {
            let is_better = slots > 0 && best.is_none_or(|(other, _)| standing < other);
            if is_better && guide.as_ref().is_none_or(|guide| guide.allows(ledger, node, &[])) {
                best = Some((standing, node));
                if is_ordered {
                    break;
                }
            }
        }
        best.map(|(_, node)| node)
    }

    /// Every node that one of the pods may go on, the best first.
    pub fn candidates(&mut self, Lot { offer, scope }: &Lot) -> Vec<NodeId> {
        let (guide, dislikes) = (self.guide(offer), self.dislikes(offer));
        let (ledger, places) = self.places(offer, scope.nodes(self.on.txn), dislikes.as_deref());
        let open = places.filter(|&(node, slots, _)| {
            slots > 0 && guide.as_ref().is_none_or(|guide| guide.allows(ledger, node, &[]))
        });
        open.sorted_unstable_by_key(|&(.., standing)| standing).map(|(node, ..)| node).collect()
    }
}
