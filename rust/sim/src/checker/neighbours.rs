//! The rules between pods, as kube-scheduler has them for one pod beside those that are placed.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, PodState};
use crate::objects::{Node, Pod, Term};

/// A pod on a node.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    pub pod: &'a Pod,
    pub node: &'a Node,
}

impl<'a> Seat<'a> {
    pub fn of(cluster: &'a Cluster, pod: &'a PodState) -> Option<Self> {
        Some(Self { pod: &pod.spec, node: cluster.nodes.get(pod.node.as_ref()?)? })
    }

    pub fn all(cluster: &'a Cluster, pods: impl Iterator<Item = &'a PodState>) -> Vec<Self> {
        pods.filter_map(|pod| Self::of(cluster, pod)).collect()
    }

    pub fn shares(self, other: Self, key: &str) -> bool {
        self.node.labels.get(key).is_some_and(|own| other.node.labels.get(key) == Some(own))
    }

    /// By the anti-affinity of either.
    pub fn clashes(self, other: Self) -> bool {
        [(self, other), (other, self)].into_iter().any(|(one, other)| {
            let mut terms = one.pod.rules.apart.iter();
            terms.any(|term| selects(one.pod, term, other.pod) && one.shares(other, term.key))
        })
    }

    /// Each affinity term has one of `partners` in its domain. Or else the pod is drawn to its own
    /// kind, and none of `elders` is of that kind.
    pub fn has_company(self, partners: &[Self], elders: &[Self]) -> bool {
        let terms = || self.pod.rules.near.iter();
        let draws = |other: &&Self| is_drawn(self.pod, other.pod);
        let is_met =
            |term: &Term| partners.iter().filter(draws).any(|&it| self.shares(it, term.key));
        let counts = |other: &Self| terms().any(|term| other.node.labels.contains_key(term.key));
        let is_first = is_drawn(self.pod, self.pod) && !elders.iter().filter(draws).any(counts);
        terms().all(|term| self.node.labels.contains_key(term.key))
            && (terms().all(is_met) || is_first)
    }

    /// How many more pods the emptiest domains need for the pod to be within its skew. `beside` count
    /// in its own domain, and `elsewhere` in the others.
    pub fn unevenness(self, cluster: &Cluster, beside: &[Self], elsewhere: &[Self]) -> usize {
        let Some((term, max_skew)) = &self.pod.rules.spread else { return 0 };
        let Some(own) = self.node.labels.get(term.key) else { return usize::MAX };
        let domain = |node: &Node| {
            let selector = &self.pod.selector;
            let is_selected =
                selector.iter().all(|(key, value)| node.labels.get(key) == Some(value));
            node.labels.get(term.key).filter(|_| is_selected).cloned()
        };
        let count = |seats: &[Self]| {
            let mut counts: BTreeMap<String, usize> =
                cluster.nodes.values().filter_map(domain).map(|value| (value, 0)).collect();
            let selected = seats.iter().filter(|other| selects(self.pod, term, other.pod));
            for value in selected.filter_map(|other| domain(other.node)) {
                *counts.entry(value).or_default() += 1;
            }
            counts
        };
        let here =
            count(beside).get(own).unwrap_or(&0) + usize::from(selects(self.pod, term, self.pod));
        let others = count(elsewhere).into_iter().filter(|(value, _)| value != own);
        others.map(|(_, there)| here.saturating_sub(there + max_skew)).sum()
    }
}

pub fn selects(owner: &Pod, term: &Term, other: &Pod) -> bool {
    other.rules.app == Some(term.app) && other.namespace == owner.namespace
}

/// Only a pod that all the affinity terms select counts for any of them.
pub fn is_drawn(pod: &Pod, other: &Pod) -> bool {
    let terms = &pod.rules.near;
    !terms.is_empty() && terms.iter().all(|term| selects(pod, term, other))
}

pub fn is_counted(pod: &Pod, other: &Pod) -> bool {
    pod.rules.spread.as_ref().is_some_and(|(term, _)| selects(pod, term, other))
}

/// Whether one of the two could keep the other off some node.
pub fn may_hinder(pod: &Pod, other: &Pod) -> bool {
    let repels = |one: &Pod, other| one.rules.apart.iter().any(|term| selects(one, term, other));
    repels(pod, other) || repels(other, pod) || is_counted(pod, other)
}
