//! A pod's placement rules.

use std::collections::BTreeMap;

use muster_engine::model::{
    Name, NodeTerm, Operator, Repulsion, Requirement, Rules, TaintEffect, Toleration,
};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod::PodSpec;
use crate::names::quoted;

/// Volumes that bind a pod to some nodes, or that count against a node's attach limit.
const ATTACHED_VOLUMES: [&str; 10] = [
    "persistentVolumeClaim",
    "ephemeral",
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "gcePersistentDisk",
    "iscsi",
    "portworxVolume",
    "rbd",
    "vsphereVolume",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    node_affinity: Required<Option<NodeSelector>>,
    pod_affinity: Required<Vec<PodTerm>>,
    pod_anti_affinity: Required<Vec<PodTerm>>,
}

/// The hard half of an affinity.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Required<T> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Option<Vec<Selector>>,
}

/// A label selector, or a term of a node selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: BTreeMap<Name, Name>,
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression {
    key: Name,
    operator: Name,
    values: Vec<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodTerm {
    label_selector: Option<Selector>,
    namespaces: Vec<Name>,
    namespace_selector: Option<Selector>,
    topology_key: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawToleration {
    key: Name,
    operator: Name,
    value: Name,
    effect: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    topology_key: Name,
    when_unsatisfiable: Name,
}

#[derive(Deserialize)]
pub struct Volume {
    #[serde(default)]
    name: Name,
    #[serde(flatten)]
    source: BTreeMap<Name, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    name: Name,
}

impl Expression {
    fn operator(&self) -> Result<Operator, String> {
        let bound = || match &self.values[..] {
            [value] => value.parse().ok(),
            _ => None,
        };
        let operator = match self.operator.as_str() {
            "In" => Some(Operator::In(self.values.clone())),
            "NotIn" => Some(Operator::NotIn(self.values.clone())),
            "Exists" => Some(Operator::Exists),
            "DoesNotExist" => Some(Operator::DoesNotExist),
            "Gt" => bound().map(Operator::Above),
            "Lt" => bound().map(Operator::Below),
            _ => None,
        };
        operator.ok_or_else(|| {
            let (key, values) = (&self.key, quoted(&self.values.join(",")));
            format!("the node affinity {key} {} {values} cannot be read; Gt and Lt take one whole number", self.operator)
        })
    }
}

impl Selector {
    pub fn requirements(&self) -> Result<Vec<Requirement>, String> {
        let labels = self
            .match_labels
            .iter()
            .map(|(key, value)| Ok((key, Operator::In(vec![value.clone()]))));
        let expressions =
            self.match_expressions.iter().map(|each| Ok((&each.key, each.operator()?)));
        let requirement = |(key, operator): (&Name, _)| Requirement { key: key.clone(), operator };
        labels.chain(expressions).map(|each: Result<_, String>| each.map(requirement)).collect()
    }

    /// The API server admits only `metadata.name` as a field.
    fn node_term(&self) -> Result<NodeTerm, String> {
        let name = self.match_fields.iter().map(Expression::operator).collect::<Result<_, _>>()?;
        Ok(NodeTerm { labels: self.requirements()?, name })
    }
}

/// `None` for a soft taint.
pub fn taint_effect(effect: &str) -> Option<TaintEffect> {
    match effect {
        "NoSchedule" => Some(TaintEffect::NoSchedule),
        "NoExecute" => Some(TaintEffect::NoExecute),
        _ => None,
    }
}

impl RawToleration {
    /// `None` if it tolerates no hard taint, or has an operator that Muster does not know.
    fn read(&self) -> Option<Toleration> {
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

pub fn rules(spec: &PodSpec) -> Result<Rules, String> {
    let affinity = spec.affinity.node_affinity.required.as_ref().map(|selector| {
        let terms = selector.node_selector_terms.iter().flatten().map(Selector::node_term);
        // An empty term matches no node.
        terms.filter(|term| *term != Ok(NodeTerm::default())).collect()
    });
    Ok(Rules {
        selector: spec.node_selector.clone().into_iter().collect(),
        affinity: affinity.transpose()?,
        tolerations: spec.tolerations.iter().filter_map(RawToleration::read).collect(),
        repelled_from: Vec::new(),
    })
}

/// What a bound pod's required anti-affinity asks of other pods.
pub fn repulsions(spec: &PodSpec, namespace: &Name) -> Vec<Repulsion> {
    let read = |term: &PodTerm| {
        let own = term.namespaces.is_empty() && term.namespace_selector.is_none();
        Some(Repulsion {
            pods: term.label_selector.as_ref()?.requirements().ok()?,
            namespaces: if own { vec![namespace.clone()] } else { term.namespaces.clone() },
            namespace_labels: term
                .namespace_selector
                .as_ref()
                .and_then(|each| each.requirements().ok()),
            topology_key: term.topology_key.clone(),
        })
    };
    spec.affinity.pod_anti_affinity.required.iter().filter_map(read).collect()
}

/// The fields that state a hard rule which Muster cannot keep yet.
pub fn check_supported(spec: &PodSpec) -> Result<(), String> {
    let Affinity { pod_affinity, pod_anti_affinity, .. } = &spec.affinity;
    let mut spreads = spec.topology_spread_constraints.iter();
    let attached = |volume: &Volume| {
        ATTACHED_VOLUMES.into_iter().find(|&kind| volume.source.contains_key(kind))
    };
    let rule = if let Some(term) = pod_affinity.required.first() {
        format!("spec.affinity.podAffinity, required on {},", quoted(&term.topology_key))
    } else if let Some(term) = pod_anti_affinity.required.first() {
        format!("spec.affinity.podAntiAffinity, required on {},", quoted(&term.topology_key))
    } else if let Some(spread) =
        spreads.find(|spread| spread.when_unsatisfiable != "ScheduleAnyway")
    {
        format!(
            "spec.topologySpreadConstraints with DoNotSchedule on {}",
            quoted(&spread.topology_key)
        )
    } else if let Some((volume, kind)) =
        spec.volumes.iter().find_map(|volume| Some((volume, attached(volume)?)))
    {
        format!("spec.volumes {} of type {kind}", quoted(&volume.name))
    } else if let Some(claim) = spec.resource_claims.first() {
        format!("spec.resourceClaims {}", quoted(&claim.name))
    } else {
        return Ok(());
    };
    Err(format!(
        "{rule} is not supported by this version of Muster; remove it, or use another scheduler for this pod"
    ))
}
