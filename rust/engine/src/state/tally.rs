//! A workload's members, laid over its tree.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{Cohort, Ledger, PodId, Roster, Stage, Workload};
use crate::model::{Confine, Name, Offer, PartId, Tree, Want, supply};

#[derive(Clone, Default)]
struct Leaf {
    cohorts: SmallVec<[usize; 1]>,
    /// Members that succeeded. They count toward the minimum as if they still ran.
    credit: u32,
}

/// Valid until the workload's cohorts are next tidied.
pub struct Tally {
    pub tree: Tree,
    /// By part; empty for a parent.
    leaves: SmallVec<[Leaf; 1]>,
    /// By part, the nodes of the members in and below it. Empty if no part has a topology rule.
    anchors: Vec<Arc<[Name]>>,
}

impl Tally {
    pub fn new(tree: Tree, workload: &Workload) -> Self {
        let mut leaves: SmallVec<[Leaf; 1]> = smallvec![Leaf::default(); tree.parts.len()];
        for (index, cohort) in workload.cohorts.iter().enumerate() {
            if let Some(leaf) = tree.leaf(cohort.traits.leaf()) {
                leaves[leaf].cohorts.push(index);
            }
        }
        Self { tree, leaves, anchors: Vec::new() }
    }

    /// Notes where these members are, for the wants that follow to keep near them.
    pub fn anchor(&mut self, roster: &Roster, ledger: &Ledger, pods: impl Iterator<Item = PodId>) {
        if self.tree.levels().next().is_none() {
            return;
        }
        let mut anchors = vec![Vec::new(); self.tree.parts.len()];
        for pod in pods {
            let Some(seat) = roster.pods[pod].allocation else { continue };
            let leaf = self.tree.leaf(roster.member(pod).traits.leaf()).unwrap_or(Tree::ROOT);
            self.tree
                .lineage(leaf)
                .for_each(|part| anchors[part].push(ledger[ledger[seat].node].name.clone()));
        }
        anchors.iter_mut().for_each(|nodes| nodes.sort_unstable());
        self.anchors = anchors.into_iter().map(Arc::from).collect();
    }

    /// What is wanted in a part, under that part's rule.
    fn confined(&self, workload: &Workload, part: PartId, want: Want) -> Want {
        let topology = self.tree.parts[part].topology.clone();
        let Some(topology) = topology.or_else(|| want.is_confined().then(Arc::default)) else {
            return want;
        };
        let anchors = self.anchors.get(part).cloned().unwrap_or_default();
        let waiting =
            if anchors.is_empty() { self.count(workload, part, &[Stage::Waiting]) } else { 0 };
        let extra = waiting.saturating_sub(want.fewest_pods());
        Want::Within { confine: Confine { topology, anchors, extra }, want: Box::new(want) }
    }

    /// The same, under the rules of the parts above it.
    pub fn under_parents(&self, workload: &Workload, part: PartId, want: Want) -> Want {
        self.tree.lineage(part).skip(1).fold(want, |want, part| self.confined(workload, part, want))
    }

    /// For one pod beyond a minimum.
    pub fn want_one(&self, workload: &Workload, offer: Offer) -> Want {
        let leaf =
            self.tree.leaf(workload.cohorts[offer.cohort].traits.leaf()).unwrap_or(Tree::ROOT);
        self.under_parents(workload, leaf, self.confined(workload, leaf, Want::all_of(offer)))
    }

    /// For some members all to be placed anew. `pods` tells how many of each cohort.
    pub fn want_again(&self, workload: &Workload, part: PartId, pods: &[u32]) -> Option<Want> {
        let children = &self.tree.parts[part].children;
        let want = if children.is_empty() {
            let cohorts = self.leaves[part].cohorts.iter().filter(|&&index| pods[index] > 0);
            let offers: SmallVec<_> = cohorts
                .map(|&index| so_many(&workload.cohorts[index], index, pods[index]))
                .collect();
            (!offers.is_empty()).then(|| Want::Pods { need: supply(&offers), offers })
        } else {
            let parts: Vec<_> = children
                .iter()
                .filter_map(|&child| self.want_again(workload, child, pods))
                .collect();
            (!parts.is_empty()).then_some(Want::Parts { need: parts.len() as u32, parts })
        };
        Some(self.confined(workload, part, want?))
    }

    pub fn credit(&mut self, subgroup: Option<&Name>, members: u32) {
        if let Some(leaf) = self.tree.leaf(subgroup) {
            self.leaves[leaf].credit = self.leaves[leaf].credit.saturating_add(members);
        }
    }

    /// The cohorts in and below a part, by index.
    pub fn cohorts(&self, part: PartId) -> SmallVec<[usize; 1]> {
        if self.tree.parts[part].children.is_empty() {
            return self.leaves[part].cohorts.clone();
        }
        let parts = self.tree.descendants(part).into_iter();
        parts.flat_map(|part| self.leaves[part].cohorts.iter().copied()).collect()
    }

    /// The members in and below a part that are at one of these stages.
    pub fn count(&self, workload: &Workload, part: PartId, stages: &[Stage]) -> u32 {
        self.cohorts(part).iter().map(|&index| workload.cohorts[index].count(stages)).sum()
    }

    /// The same, with those that succeeded.
    pub fn have(&self, workload: &Workload, leaf: PartId, stages: &[Stage]) -> u32 {
        self.count(workload, leaf, stages).saturating_add(self.leaves[leaf].credit)
    }

    /// The highest parts that lack their minimum, counting members at these stages.
    pub fn unmet(&self, workload: &Workload, stages: &[Stage]) -> SmallVec<[PartId; 1]> {
        self.tree.unmet(&|leaf| self.have(workload, leaf, stages))
    }

    /// Of those, the parts that have members at the `running` stages all the same.
    pub fn partial(
        &self,
        workload: &Workload,
        stages: &[Stage],
        running: &[Stage],
    ) -> SmallVec<[PartId; 1]> {
        let mut parts = self.unmet(workload, stages);
        parts.retain(|part| self.count(workload, *part, running) > 0);
        parts
    }

    /// What an unmet part lacks, or `None` if too few pods are waiting. Barred cohorts, those with
    /// a `wait`, are left out.
    pub fn want(&self, workload: &Workload, part: PartId) -> Option<Want> {
        let placed = |leaf| self.have(workload, leaf, Stage::PLACED);
        let (need, children) = (self.tree.parts[part].need, &self.tree.parts[part].children);
        if children.is_empty() {
            let need = need - placed(part);
            let cohorts = self.leaves[part].cohorts.iter();
            let mut offers: SmallVec<[Offer; 1]> =
                cohorts.filter_map(|&index| offer(&workload.cohorts[index], index, need)).collect();
            offers.sort_by_key(|offer| workload.cohorts[offer.cohort].oldest_waiting());
            return (supply(&offers) >= need)
                .then(|| self.confined(workload, part, Want::Pods { need, offers }));
        }
        let mut unmet: Vec<_> =
            children.iter().copied().filter(|&child| !self.tree.is_met(child, &placed)).collect();
        let need = need - (children.len() - unmet.len()) as u32;
        unmet.sort_by_cached_key(|&child| self.count(workload, child, Stage::PLACED) == 0);
        let parts: Vec<_> =
            unmet.into_iter().filter_map(|child| self.want(workload, child)).collect();
        (parts.len() >= need as usize)
            .then(|| self.confined(workload, part, Want::Parts { need, parts }))
    }

    /// The leaf to blame when an unmet part has too few pods.
    pub fn short_leaf(&self, workload: &Workload, part: PartId) -> PartId {
        let placed = |leaf| self.have(workload, leaf, Stage::PLACED);
        let lacks = |&&child: &&PartId| {
            !self.tree.is_met(child, &placed) && self.want(workload, child).is_none()
        };
        self.tree.parts[part]
            .children
            .iter()
            .find(lacks)
            .map_or(part, |&child| self.short_leaf(workload, child))
    }
}

/// Up to `most` of a cohort's waiting pods.
pub fn offer(cohort: &Cohort, index: usize, most: u32) -> Option<Offer> {
    let count = cohort.count(&[Stage::Waiting]).min(most);
    (count > 0 && cohort.wait.is_none()).then(|| so_many(cohort, index, count))
}

pub fn so_many(cohort: &Cohort, index: usize, count: u32) -> Offer {
    let (shape, company) = (cohort.traits.shape.clone(), cohort.traits.company.clone());
    Offer { cohort: index, shape, company, count }
}
