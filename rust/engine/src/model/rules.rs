//! Which nodes a pod may use, whatever else runs there.

use super::{Name, NodeSpec, Obstacle};

/// Key and value pairs, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<(Name, Name)>);

impl Labels {
    pub(crate) const NONE: Self = Self(Vec::new());

    pub fn get(&self, key: &str) -> Option<&Name> {
        let index = self.0.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?;
        Some(&self.0[index].1)
    }
}

impl FromIterator<(Name, Name)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Name, Name)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort();
        Self(pairs)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In(Vec<Name>),
    NotIn(Vec<Name>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
}

impl Operator {
    fn accepts(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
}

pub(crate) fn all_hold(requirements: &[Requirement], labels: &Labels) -> bool {
    requirements.iter().all(|each| each.operator.accepts(labels.get(&each.key)))
}

/// One alternative of a node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Vec<Requirement>,
    pub name: Vec<Operator>,
}

/// The effects that keep pods away. A soft taint is no rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaintEffect {
    NoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: TaintEffect,
}

/// A field that is `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: Option<Name>,
    pub value: Option<Name>,
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

/// A running pod's demand that certain other pods stay out of its node, rack or zone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repulsion {
    pub pods: Vec<Requirement>,
    pub namespaces: Vec<Name>,
    /// Selects further namespaces by their labels.
    pub namespace_labels: Option<Vec<Requirement>>,
    pub topology_key: Name,
}

impl Repulsion {
    pub(crate) fn repels(&self, pod: &Labels, namespace: &Name, namespace_labels: &Labels) -> bool {
        let selected = |selector: &Vec<Requirement>| all_hold(selector, namespace_labels);
        (self.namespaces.contains(namespace)
            || self.namespace_labels.as_ref().is_some_and(selected))
            && all_hold(&self.pods, pod)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    /// Labels that the node must have.
    pub selector: Vec<(Name, Name)>,
    /// If given, one of these must hold.
    pub affinity: Option<Vec<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
    /// Labels that the node must not have, because of running pods' repulsions. Sorted.
    pub repelled_from: Vec<(Name, Name)>,
}

impl Rules {
    /// The first rule that keeps the pod off this node.
    pub(crate) fn obstacle(&self, name: &Name, node: &NodeSpec) -> Option<Obstacle> {
        let holds = |term: &NodeTerm| {
            all_hold(&term.labels, &node.labels)
                && term.name.iter().all(|operator| operator.accepts(Some(name)))
        };
        let bars = |taint: &&Taint| !self.tolerations.iter().any(|each| each.covers(taint));
        let has = |(key, value): &(Name, Name)| node.labels.get(key) == Some(value);

        if !self.selector.iter().all(has) {
            Some(Obstacle::Selector)
        } else if self.affinity.as_ref().is_some_and(|terms| !terms.iter().any(holds)) {
            Some(Obstacle::Affinity)
        } else if let Some(taint) = node.taints.iter().find(bars) {
            Some(Obstacle::Taint(taint.clone()))
        } else {
            self.repelled_from.iter().any(has).then_some(Obstacle::Repelled)
        }
    }
}
