//! Which nodes a pod may use, and which it prefers.

use muster_engine::model::{Name, NodeTerm, Rules, TaintEffect, Toleration};
use serde::Deserialize;

use super::pod::PodSpec;
use super::selector::{NodeSelector, Selector};
use super::ties::{self, PodAffinity, Term};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    node_affinity: Halves<Option<NodeSelector>, Preference>,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Halves<R, P> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: R,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<P>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Preference {
    weight: u32,
    preference: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawToleration {
    key: Name,
    operator: Name,
    value: Name,
    effect: Name,
}

impl Affinity {
    pub fn pod_terms(&self) -> impl Iterator<Item = &Term> {
        let halves = [&self.pod_affinity, &self.pod_anti_affinity].into_iter();
        halves.flat_map(|it| {
            it.required.iter().chain(it.preferred.iter().map(|it| &it.pod_affinity_term))
        })
    }

    /// The keys and values of its node affinity.
    pub fn node_entries(&self) -> usize {
        let Halves { required, preferred } = &self.node_affinity;
        let required = required.iter().flat_map(NodeSelector::selectors);
        // An empty term takes memory too.
        required
            .chain(preferred.iter().map(|it| &it.preference))
            .map(|it| it.entries().max(1))
            .sum()
    }
}

pub(super) fn taint_effect(effect: &str) -> Option<TaintEffect> {
    match effect {
        "NoSchedule" => Some(TaintEffect::NoSchedule),
        "NoExecute" => Some(TaintEffect::NoExecute),
        "PreferNoSchedule" => Some(TaintEffect::PreferNoSchedule),
        _ => None,
    }
}

impl RawToleration {
    /// `None` if it has an operator or an effect that Muster does not know.
    pub fn read(&self) -> Option<Toleration> {
        Some(Toleration {
            key: Some(self.key.clone()).filter(|key| !key.is_empty()),
            value: match self.operator.as_str() {
                "Exists" => None,
                "" | "Equal" => Some(self.value.clone()),
                _ => return None,
            },
            effect: if self.effect.is_empty() { None } else { Some(taint_effect(&self.effect)?) },
        })
    }
}

pub fn rules(spec: &PodSpec, is_share: bool) -> Result<Rules, String> {
    let Halves { required, preferred } = &spec.affinity.node_affinity;
    let preferences = preferred.iter().map(|each| Ok((each.weight, each.preference.node_term()?)));
    let is_empty = |each: &Result<_, String>| {
        each.as_ref().is_ok_and(|(_, term)| *term == NodeTerm::default())
    };
    Ok(Rules {
        selector: spec.node_selector.clone().into_iter().collect(),
        affinity: required.as_ref().map(|selector| selector.terms().collect()).transpose()?,
        tolerations: spec.tolerations.iter().filter_map(RawToleration::read).collect(),
        keys: ties::needed_keys(spec),
        volumes: Vec::new(),
        is_share,
        is_vanguard: false,
        grade: None,
        site: None,
        preferences: preferences.filter(|each| !is_empty(each)).collect::<Result<_, _>>()?,
    })
}
