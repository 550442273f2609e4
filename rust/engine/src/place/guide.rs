//! Where other pods and its volumes let one more pod go, as the ledger stands.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::Placer;
use crate::model::{Bond, Company, Crowd, Interned, PodTerm, Proviso, Reach, Spread};
use crate::state::{
    Allocation, AllocationId, DomainId, Heads, Ledger, Level, NodeId, Tenure, Whereabouts,
};

/// Valid until the ledger next changes.
pub struct Guide {
    pub(super) company: Interned<Company>,
    tenure: Tenure,
    fences: Vec<Fence>,
}

/// One hard term, with the pods that it counts in each domain.
struct Fence {
    term: Interned<PodTerm>,
    /// `None` if the term is other pods', and so counts those that have it.
    crowd: Option<Interned<Crowd>>,
    /// The pod is of the crowd itself.
    is_in: bool,
    level: Arc<Level>,
    counts: Vec<u32>,
    test: Test,
}

enum Test {
    Apart,
    Near {
        is_first: bool,
    },
    Spread(Balance),
    /// The spread of pods for which room is held, which a domain's count must stay below.
    Yield {
        most: u32,
    },
}

/// The domains that a spread compares.
struct Balance {
    eligible: FixedBitSet,
    max_skew: u32,
    /// With too few domains, the emptiest counts as having no pod.
    has_enough: bool,
    least: u32,
}

impl Balance {
    fn least_of(&self, count: impl Fn(usize) -> u32) -> u32 {
        self.eligible.ones().take_while(|_| self.has_enough).map(count).min().unwrap_or(0)
    }
}

/// The pods in each domain of a level.
pub(super) fn head_counts(
    level: &Level,
    whereabouts: Option<&Whereabouts>,
    count: impl Fn(NodeId, Heads) -> u32,
) -> Vec<u32> {
    let mut counts = vec![0; level.len()];
    for (&node, &heads) in whereabouts.into_iter().flatten() {
        level.of(node).inspect(|&domain| counts[domain as usize] += count(node, heads));
    }
    counts
}

/// A bind goes by the pods that are there, and a hold by those that will be. As in Kubernetes, a
/// spread leaves out the terminating and an affinity does not.
pub(super) fn present(heads: Heads, bond: &Bond, tenure: Tenure) -> u32 {
    let is_hold = tenure == Tenure::Held;
    match bond {
        Bond::Spread(_) => {
            heads.staying - heads.stuck + if is_hold { heads.held } else { heads.doomed }
        }
        _ => heads.staying + if is_hold { heads.held } else { heads.leaving },
    }
}

impl Placer {
    pub fn guide(&mut self, ledger: &Ledger, company: &Interned<Company>, tenure: Tenure) -> Guide {
        let own = company
            .ties
            .iter()
            .map(|tie| (&tie.term, Some(&tie.crowd), ledger.crowds.members(&tie.crowd)));
        let others =
            ledger.crowds.terms_about(company).filter(|(term, _)| term.bond == Bond::Apart);
        let terms = own.chain(others.map(|(term, tied)| (term, None, Some(tied))));
        let mut fences = Vec::new();
        for (term, crowd, whereabouts) in terms.filter(|(term, ..)| term.is_hard()) {
            // Other pods could be put where they are needed.
            if ledger.is_imagined && term.is_eased_by_others() {
                continue;
            }
            let level = ledger.reach(&term.reach);
            let (counts, test) = match &term.bond {
                Bond::Spread(spread) => {
                    let (counts, balance) = self.balance(ledger, term, spread, whereabouts, tenure);
                    (counts, Test::Spread(balance))
                }
                Bond::Near => (
                    head_counts(&level, whereabouts, |_, heads| present(heads, &term.bond, tenure)),
                    Test::Near { is_first: false },
                ),
                // Room that is being gathered must not close a whole zone for as long as that
                // takes.
                _ => (
                    head_counts(&level, whereabouts, |_, heads| {
                        heads.met_by(tenure) + heads.gathered * u32::from(level.is_per_node())
                    }),
                    Test::Apart,
                ),
            };
            let is_in = crowd.is_some_and(|crowd| company.is_in(crowd));
            fences.push(Fence {
                term: term.clone(),
                crowd: crowd.cloned(),
                is_in,
                level,
                counts,
                test,
            });
        }
        let mut near =
            fences.iter_mut().filter(|fence| fence.term.bond == Bond::Near).collect_vec();
        let is_first =
            near.iter().all(|fence| fence.is_in && fence.counts.iter().all(|&count| count == 0));
        near.iter_mut().for_each(|fence| fence.test = Test::Near { is_first });
        for crowd in &company.crowds {
            for (term, holds) in ledger.crowds.terms_about_crowd(crowd) {
                let Bond::Spread(spread) = &term.bond else { continue };
                let level = ledger.reach(&term.reach);
                let (mut counts, balance) =
                    self.balance(ledger, term, spread, ledger.crowds.members(crowd), Tenure::Held);
                let held = head_counts(&level, Some(holds), |_, heads| heads.held);
                counts.iter_mut().zip(held).for_each(|(count, held)| *count *= held.min(1));
                let test = Test::Yield { most: balance.least.saturating_add(balance.max_skew) };
                fences.push(Fence {
                    term: term.clone(),
                    crowd: Some(crowd.clone()),
                    is_in: true,
                    level,
                    counts,
                    test,
                });
            }
        }
        Guide { company: company.clone(), tenure, fences }
    }

    /// With the pods that a spread counts in each domain.
    fn balance(
        &mut self,
        ledger: &Ledger,
        term: &Interned<PodTerm>,
        spread: &Spread,
        members: Option<&Whereabouts>,
        tenure: Tenure,
    ) -> (Vec<u32>, Balance) {
        let (level, nodes) = (ledger.reach(&term.reach), self.spread_over(ledger, term, spread));
        let counts = head_counts(&level, members, |node, heads| {
            let is_counted = nodes.contains(node.index()) || ledger[node].counts_from_afar(spread);
            if is_counted { present(heads, &term.bond, tenure) } else { 0 }
        });
        let mut eligible = FixedBitSet::with_capacity(level.len());
        eligible.extend(
            nodes
                .ones()
                .filter_map(|node| level.of(NodeId::new(node)))
                .map(|domain| domain as usize),
        );
        let has_enough = eligible.count_ones(..) >= spread.min_domains as usize;
        let mut balance = Balance { eligible, max_skew: spread.max_skew, has_enough, least: 0 };
        balance.least = balance.least_of(|domain| counts[domain]);
        (counts, balance)
    }
}

impl Fence {
    /// How many times an allocation is among the counts.
    fn weight_of(&self, allocation: &Allocation) -> u32 {
        allocation.company.as_ref().map_or(0, |company| match &self.crowd {
            Some(crowd) => company.is_in(crowd).into(),
            None => company.ties.iter().filter(|tie| tie.term == self.term).count() as u32,
        })
    }

    fn admits(&self, ledger: &Ledger, node: NodeId, gone: &[AllocationId]) -> bool {
        let Some(domain) = self.level.of(node) else {
            return matches!(self.test, Test::Apart | Test::Yield { .. });
        };
        let gone = gone
            .iter()
            .map(|&id| &ledger[id])
            .filter(|each| self.level.of(each.node) == Some(domain));
        let count = self.counts[domain as usize]
            .saturating_sub(gone.map(|each| self.weight_of(each)).sum());
        match &self.test {
            Test::Apart => count == 0,
            Test::Yield { most } => count < *most,
            Test::Near { is_first } => count > 0 || *is_first,
            Test::Spread(balance) => {
                (count + u32::from(self.is_in)).saturating_sub(balance.least) <= balance.max_skew
            }
        }
    }

    /// The most of these places that the pods could take, as each counts for the next.
    fn limit(&self, places: &[(NodeId, u32)]) -> u32 {
        let (mut free, mut outside) = (vec![0u32; self.level.len()], 0u32);
        for &(node, slots) in places {
            let sum = self.level.of(node).map_or(&mut outside, |domain| &mut free[domain as usize]);
            *sum = sum.saturating_add(slots);
        }
        match &self.test {
            Test::Apart => {
                outside.saturating_add(free.iter().filter(|&&slots| slots > 0).count() as u32)
            }
            Test::Near { is_first: true } => free.into_iter().max().unwrap_or(0),
            Test::Near { is_first: false } | Test::Yield { .. } => u32::MAX,
            Test::Spread(balance) => {
                let least =
                    balance.least_of(|domain| self.counts[domain].saturating_add(free[domain]));
                let most = least.saturating_add(balance.max_skew);
                let taken = free
                    .iter()
                    .zip(&self.counts)
                    .map(|(&free, &count)| free.min(most.saturating_sub(count)));
                taken.fold(0, u32::saturating_add)
            }
        }
    }

    fn is_one_a_node(&self) -> bool {
        self.is_in && matches!(self.test, Test::Apart)
    }

    fn proviso(&self) -> Proviso {
        match &self.crowd {
            Some(_) => proviso_of(&self.term),
            None => match proviso_of(&self.term) {
                Proviso::Apart(key) => Proviso::Repelled(key),
                other => other,
            },
        }
    }
}

/// For a hard term.
pub(super) fn proviso_of(term: &PodTerm) -> Proviso {
    match (&term.crowd, &term.reach, &term.bond) {
        (Crowd::Claim(claim), ..) => Proviso::SoleClaim(claim.name.clone()),
        (_, Reach::Label(key), Bond::Near) => Proviso::Near(key.clone()),
        (_, Reach::Label(key), Bond::Spread(_)) => Proviso::Spread(key.clone()),
        (_, Reach::Label(key), _) => Proviso::Apart(key.clone()),
        (_, Reach::Node | Reach::Cluster, _) => Proviso::SoleDisk,
    }
}

impl Guide {
    /// Whether it keeps the pod off no node.
    pub(super) fn is_idle(&self) -> bool {
        self.fences.is_empty() && !self.company.has_volumes()
    }

    /// What would keep the pod off a node even if the `gone` were not there.
    pub fn bar(&self, ledger: &Ledger, node: NodeId, gone: &[AllocationId]) -> Option<Proviso> {
        let fences = self.fences.iter().filter(|fence| !fence.admits(ledger, node, gone));
        fences.map(Fence::proviso).min().or_else(|| self.volume_bar(ledger, node, gone))
    }

    pub fn allows(&self, ledger: &Ledger, node: NodeId, gone: &[AllocationId]) -> bool {
        self.fences.iter().all(|fence| fence.admits(ledger, node, gone))
            && self.volume_bar(ledger, node, gone).is_none()
    }

    fn volume_bar(&self, ledger: &Ledger, node: NodeId, gone: &[AllocationId]) -> Option<Proviso> {
        let Company { unbound, attachments, .. } = &*self.company;
        if !self.company.has_volumes() {
            None
        } else if let Err(claim) = ledger.provide(unbound, node) {
            Some(Proviso::Volume(claim.name.clone()))
        } else {
            ledger
                .attach_overrun(attachments, node, self.tenure, gone)
                .cloned()
                .map(Proviso::Attachments)
        }
    }

    /// How many of a node's `slots` the pods could take, one after the other.
    pub(super) fn slots_on(&self, ledger: &Ledger, node: NodeId, slots: u32) -> u32 {
        let is_closed = |fence: &Fence| {
            matches!(fence.test, Test::Apart | Test::Near { .. })
                && !fence.admits(ledger, node, &[])
        };
        if slots == 0 || self.fences.iter().any(is_closed) {
            0
        } else {
            self.one_if_apart(node, slots)
        }
    }

    fn one_if_apart(&self, node: NodeId, slots: u32) -> u32 {
        let is_one =
            self.fences.iter().any(|fence| fence.is_one_a_node() && fence.level.of(node).is_some());
        if is_one { slots.min(1) } else { slots }
    }

    /// No more of the pods fit these places than this, unless it is `enough`; without that, volumes
    /// are not judged. `is_brought` tells the crowds that other pods of the same gang would add to.
    pub(super) fn room(
        &self,
        ledger: &Ledger,
        places: impl Iterator<Item = (NodeId, u32)>,
        enough: Option<u32>,
        is_brought: impl Fn(&Interned<Crowd>) -> bool,
    ) -> u32 {
        let is_certain = |fence: &&Fence| {
            matches!(fence.test, Test::Apart) || !fence.crowd.as_ref().is_some_and(&is_brought)
        };
        let fences = self.fences.iter().filter(is_certain).collect_vec();
        let may_open = |fence: &Fence| {
            fence.is_in && matches!(fence.test, Test::Spread(_) | Test::Yield { .. })
        };
        let open = places
            .filter(|&(node, slots)| {
                slots > 0
                    && fences.iter().all(|fence| may_open(fence) || fence.admits(ledger, node, &[]))
            })
            .map(|(node, slots)| (node, self.one_if_apart(node, slots)))
            .collect_vec();
        // Volumes are slow to judge, so that ends as soon as it can.
        let mut room = 0u32;
        for &(node, slots) in &open {
            if enough
                .is_none_or(|enough| room < enough && self.volume_bar(ledger, node, &[]).is_none())
            {
                room = room.saturating_add(slots);
            }
        }
        fences
            .iter()
            .filter(|fence| fence.is_in)
            .map(|fence| fence.limit(&open))
            .fold(room, u32::min)
    }

    /// The nodes whose pods keep this one off a node: at most `most` for each rule.
    pub fn sources<'g>(
        &'g self,
        ledger: &'g Ledger,
        node: NodeId,
        most: usize,
    ) -> impl Iterator<Item = NodeId> {
        let closed = self
            .fences
            .iter()
            .filter(move |fence| fence.term.bond != Bond::Near && !fence.admits(ledger, node, &[]));
        let domains = closed.filter_map(move |fence| Some((fence, fence.level.of(node)?)));
        domains.flat_map(move |(fence, domain): (&Fence, DomainId)| {
            let whereabouts = match &fence.crowd {
                Some(crowd) => ledger.crowds.members(crowd),
                None => ledger
                    .crowds
                    .terms_about(&self.company)
                    .find(|(term, _)| **term == fence.term)
                    .map(|(_, tied)| tied),
            };
            let has_any =
                move |node: &NodeId| whereabouts.is_some_and(|each| each.contains_key(node));
            let is_hopeless =
                fence.term.bond == Bond::Apart && fence.counts[domain as usize] as usize > most;
            fence
                .level
                .nodes_in(domain)
                .iter()
                .copied()
                .take_while(move |_| !is_hopeless)
                .filter(has_any)
                .take(most)
        })
    }
}
