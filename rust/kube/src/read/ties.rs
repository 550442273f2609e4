//! What a pod asks of other pods: affinity, anti-affinity and spread.

use itertools::Itertools;
use muster_engine::model::{
    Bond, Crowd, Name, PodSelector, PodTerm, Reach, Rules, Spread, Toleration,
};
use serde::Deserialize;

use super::meta::Meta;
use super::pod::PodSpec;
use super::rules::{Affinity, Halves};
use super::selector::{Selector, is_in};

pub type PodAffinity = Halves<Vec<Term>, WeightedTerm>;

/// The API server has merged `matchLabelKeys` and `mismatchLabelKeys` into the selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    label_selector: Option<Selector>,
    namespaces: Vec<Name>,
    namespace_selector: Option<Selector>,
    topology_key: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WeightedTerm {
    weight: i32,
    pub pod_affinity_term: Term,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraint {
    topology_key: Name,
    when_unsatisfiable: Name,
    max_skew: u32,
    min_domains: u32,
    label_selector: Option<Selector>,
    match_label_keys: Vec<Name>,
    node_affinity_policy: Name,
    node_taints_policy: Name,
}

impl Term {
    /// Its keys and values.
    pub fn entries(&self) -> usize {
        let selectors = self.label_selector.iter().chain(&self.namespace_selector);
        selectors.map(Selector::entries).sum::<usize>() + self.namespaces.len()
    }

    /// `None` if it selects no pod.
    fn selector(&self, namespace: &Name) -> Option<PodSelector> {
        let own = self.namespaces.is_empty() && self.namespace_selector.is_none();
        Some(PodSelector {
            pods: self.label_selector.as_ref()?.requirements().ok()?,
            namespaces: if own { vec![namespace.clone()] } else { self.namespaces.clone() },
            namespace_labels: self
                .namespace_selector
                .as_ref()
                .and_then(|each| each.requirements().ok()),
        })
    }

    fn with(&self, selectors: Vec<PodSelector>, bond: Bond) -> PodTerm {
        PodTerm {
            crowd: Crowd::Selected(selectors),
            reach: Reach::Label(self.topology_key.clone()),
            bond,
        }
    }
}

impl Constraint {
    /// Its keys and values.
    pub fn entries(&self) -> usize {
        self.label_selector.as_ref().map_or(0, Selector::entries) + self.match_label_keys.len()
    }

    fn is_hard(&self) -> bool {
        self.when_unsatisfiable != "ScheduleAnyway"
    }

    /// `None` if it counts no pod, which is so of an empty selector too.
    fn read(&self, meta: &Meta, spec: &PodSpec, rules: &Rules) -> Option<PodTerm> {
        let mut pods = self.label_selector.as_ref()?.requirements().ok()?;
        // Only newer API servers merge these.
        pods.extend(
            self.match_label_keys
                .iter()
                .filter_map(|key| Some(is_in(key, [meta.labels.get(key)?.clone()]))),
        );
        let pods = Some(pods.into_iter().unique().collect_vec()).filter(|pods| !pods.is_empty())?;

        let fellows = spec
            .topology_spread_constraints
            .iter()
            .filter(|other| other.is_hard() == self.is_hard());
        let mut nodes = Rules {
            keys: fellows.map(|other| other.topology_key.clone()).collect(),
            tolerations: if self.node_taints_policy == "Honor" {
                rules.tolerations.clone()
            } else {
                vec![Toleration::default()]
            },
            ..Rules::default()
        };
        if self.node_affinity_policy != "Ignore" {
            (nodes.selector, nodes.affinity) = (rules.selector.clone(), rules.affinity.clone());
        }
        let spread = Spread {
            is_hard: self.is_hard(),
            max_skew: self.max_skew,
            min_domains: self.min_domains,
            nodes,
        };
        Some(PodTerm {
            crowd: Crowd::Selected(vec![PodSelector {
                pods,
                namespaces: vec![meta.namespace.clone()],
                namespace_labels: None,
            }]),
            reach: Reach::Label(self.topology_key.clone()),
            bond: Bond::Spread(Box::new(spread)),
        })
    }
}

/// A spread bears on no pod but its own, so it is read only for those whose `rules` are given.
pub fn ties(meta: &Meta, spec: &PodSpec, rules: Option<&Rules>) -> Vec<PodTerm> {
    let Affinity { pod_affinity: near, pod_anti_affinity: apart, .. } = &spec.affinity;
    let alone = |term: &Term, bond| Some(term.with(vec![term.selector(&meta.namespace)?], bond));
    // As in kube-scheduler, only a pod that meets all the required terms counts for any of them.
    let all = || {
        near.required
            .iter()
            .map(|term| term.selector(&meta.namespace).unwrap_or_default())
            .unique()
            .collect()
    };
    let mut ties = near.required.iter().map(|term| term.with(all(), Bond::Near)).collect_vec();
    ties.extend(apart.required.iter().filter_map(|term| alone(term, Bond::Apart)));
    for (terms, sign) in [(&near.preferred, 1), (&apart.preferred, -1)] {
        ties.extend(terms.iter().filter_map(|each| {
            alone(&each.pod_affinity_term, Bond::Liking(each.weight.saturating_mul(sign)))
        }));
    }
    ties.extend(
        spec.topology_spread_constraints.iter().filter_map(|each| each.read(meta, spec, rules?)),
    );
    ties
}

/// The labels without which a node meets no affinity and no spread.
pub fn needed_keys(spec: &PodSpec) -> Vec<Name> {
    let near = spec.affinity.pod_affinity.required.iter().map(|term| &term.topology_key);
    let spreads = spec.topology_spread_constraints.iter().filter(|each| each.is_hard());
    near.chain(spreads.map(|each| &each.topology_key)).cloned().sorted().dedup().collect()
}
