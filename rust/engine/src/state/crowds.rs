//! Where the members of each crowd are, and the pods that are tied to it.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::sign::Sign;
use super::{Allocation, AllocationId, Ledger, NodeId, Tenure};
use crate::model::{Bond, Company, Crowd, Interned, PodTerm, Tie};

/// So many pods on one node, by tenure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heads {
    pub staying: u32,
    pub leaving: u32,
    pub held: u32,
    pub gathered: u32,
    /// Of those that stay, the ones that are terminating all the same; and of those that leave, the
    /// ones that are not yet.
    pub stuck: u32,
    pub doomed: u32,
}

impl Heads {
    /// Those that an allocation of this tenure would meet, now or later.
    pub fn met_by(self, tenure: Tenure) -> u32 {
        self.staying + self.held + if tenure == Tenure::Held { 0 } else { self.leaving }
    }
}

/// In no particular order.
pub type Whereabouts = FxHashMap<NodeId, Heads>;

#[derive(Default)]
struct Following {
    members: Whereabouts,
    /// The pods that have each term about this crowd.
    tied: FxHashMap<Interned<PodTerm>, Whereabouts>,
}

#[derive(Default)]
pub struct Crowds {
    crowds: FxHashMap<Interned<Crowd>, Following>,
    /// Those that a lasting change has touched, since this was last emptied.
    pub stirred: FxHashSet<Interned<Crowd>>,
}

/// A company that differs from the one before it only in its crowds.
pub struct Regrouping {
    pub company: Option<Interned<Company>>,
    pub left: Vec<Interned<Crowd>>,
    pub joined: Vec<Interned<Crowd>>,
}

fn count_in(whereabouts: &mut Whereabouts, allocation: &Allocation, sign: Sign) {
    let heads = whereabouts.entry(allocation.node).or_default();
    let count = match allocation.tenure {
        Tenure::Staying => &mut heads.staying,
        Tenure::Leaving => &mut heads.leaving,
        Tenure::Held => &mut heads.held,
        Tenure::Gathered { .. } => &mut heads.gathered,
    };
    *count = sign.apply(*count, 1);
    match (allocation.tenure, allocation.is_deleted) {
        (Tenure::Staying, true) => heads.stuck = sign.apply(heads.stuck, 1),
        (Tenure::Leaving, false) => heads.doomed = sign.apply(heads.doomed, 1),
        _ => {}
    }
    if *heads == Heads::default() {
        whereabouts.remove(&allocation.node);
    }
}

impl Crowds {
    pub fn members(&self, crowd: &Interned<Crowd>) -> Option<&Whereabouts> {
        Some(&self.crowds.get(crowd)?.members)
    }

    /// Other pods' terms about the crowds that a pod is in, and where those pods are.
    pub fn terms_about<'a>(
        &'a self,
        company: &'a Company,
    ) -> impl Iterator<Item = (&'a Interned<PodTerm>, &'a Whereabouts)> {
        company.crowds.iter().flat_map(|crowd| self.terms_about_crowd(crowd))
    }

    pub fn terms_about_crowd(
        &self,
        crowd: &Interned<Crowd>,
    ) -> impl Iterator<Item = (&Interned<PodTerm>, &Whereabouts)> {
        self.crowds.get(crowd).into_iter().flat_map(|each| &each.tied)
    }

    pub(super) fn count(&mut self, company: &Company, allocation: &Allocation, sign: Sign) {
        for crowd in &company.crowds {
            self.edit(crowd, |following| count_in(&mut following.members, allocation, sign));
        }
        // Once its pod is placed, a spread asks nothing of the pods that come after.
        let binds_others = |tie: &&Tie| match &tie.term.bond {
            Bond::Spread(spread) => spread.is_hard && allocation.tenure == Tenure::Held,
            _ => true,
        };
        for tie in company.ties.iter().filter(binds_others) {
            self.edit(&tie.crowd, |following| {
                let tied = following.tied.entry(tie.term.clone()).or_default();
                count_in(tied, allocation, sign);
                if tied.is_empty() {
                    following.tied.remove(&tie.term);
                }
            });
        }
    }

    fn edit(&mut self, crowd: &Interned<Crowd>, change: impl FnOnce(&mut Following)) {
        let mut entry = match self.crowds.entry(crowd.clone()) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(Following::default()),
        };
        change(entry.get_mut());
        if entry.get().members.is_empty() && entry.get().tied.is_empty() {
            entry.remove();
        }
    }
}

impl Ledger {
    pub fn regroup(&mut self, id: AllocationId, Regrouping { company, left, joined }: &Regrouping) {
        let allocation = &mut self.allocations[id];
        allocation.company = company.clone();
        for (crowds, sign) in [(left, Sign::Release), (joined, Sign::Charge)] {
            for crowd in crowds {
                self.crowds
                    .edit(crowd, |following| count_in(&mut following.members, allocation, sign));
                self.crowds.stirred.insert(crowd.clone());
            }
        }
        self.note_change();
    }

    /// Whether an allocation, already charged, is away from all that it must be. The other ties are
    /// judged only when a pod is placed, as its own coming changes how they read.
    pub(super) fn is_apart(&self, company: &Company, allocation: &Allocation) -> bool {
        let own = company.ties.iter().filter_map(|tie| {
            Some((&tie.term, self.crowds.members(&tie.crowd)?, company.is_in(&tie.crowd) as usize))
        });
        let others = self.crowds.terms_about(company).map(|(term, tied)| {
            (term, tied, company.ties.iter().filter(|tie| tie.term == *term).count())
        });
        let mut repelling = own.chain(others).filter(|(term, ..)| term.bond == Bond::Apart);
        repelling.all(|(term, whereabouts, itself)| {
            let level = self.reach(&term.reach);
            let Some(domain) = level.of(allocation.node) else { return true };
            let (nodes, met) =
                (level.nodes_in(domain), |heads: &Heads| heads.met_by(allocation.tenure));
            let here: u32 = if nodes.len() < whereabouts.len() {
                nodes.iter().filter_map(|node| whereabouts.get(node)).map(met).sum()
            } else {
                let here = whereabouts.iter().filter(|&(&node, _)| level.of(node) == Some(domain));
                here.map(|(_, heads)| met(heads)).sum()
            };
            here as usize <= itself
        })
    }
}
