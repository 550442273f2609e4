//! Which nodes a pod may use, whatever else runs there.

use std::sync::Arc;

use super::{Grade, Interner, Name, NodeSpec, Obstacle, Site};

/// Key and value pairs, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<Arc<(Name, Name)>>);

impl Labels {
    pub(crate) const NONE: Self = Self(Vec::new());

    pub fn get(&self, key: &str) -> Option<&Name> {
        let index = self.0.binary_search_by(|pair| pair.0.as_str().cmp(key)).ok()?;
        Some(&self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.0.iter().map(|pair| &**pair)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().map(|pair| &pair.0)
    }

    /// Most labels are on many objects, and would otherwise be most of the engine's memory.
    pub(crate) fn share(&mut self, known: &mut Interner<(Name, Name)>) {
        self.0.iter_mut().for_each(|pair| *pair = known.intern(Clone::clone(&**pair)).share());
    }
}

impl FromIterator<(Name, Name)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Name, Name)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().map(Arc::new).collect();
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

pub fn all_hold(requirements: &[Requirement], labels: &Labels) -> bool {
    requirements.iter().all(|each| each.operator.accepts(labels.get(&each.key)))
}

/// One alternative of a node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Vec<Requirement>,
    pub name: Vec<Operator>,
}

impl NodeTerm {
    pub(crate) fn holds(&self, name: &Name, labels: &Labels) -> bool {
        all_hold(&self.labels, labels)
            && self.name.iter().all(|operator| operator.accepts(Some(name)))
    }

    fn may_hold(&self, known: &Labels) -> bool {
        let may_hold = |each: &Requirement| {
            known.get(&each.key).is_none_or(|value| each.operator.accepts(Some(value)))
        };
        self.name.is_empty() && self.labels.iter().all(may_hold)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaintEffect {
    NoSchedule,
    NoExecute,
    PreferNoSchedule,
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
    pub(crate) fn covers(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    /// Labels that the node must have.
    pub selector: Vec<(Name, Name)>,
    /// If given, one of these must hold.
    pub affinity: Option<Vec<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
    /// Label keys that the node must have, for the pod's ties to mean anything there.
    pub keys: Vec<Name>,
    /// For its bound volumes. Of each, one must hold.
    pub volumes: Vec<Vec<NodeTerm>>,
    /// With their weights.
    pub preferences: Vec<(u32, NodeTerm)>,
    /// The pod asks for a part of a card.
    pub is_share: bool,
    /// Pods that are yet to be made must join it, so it goes where the most room is, whatever the
    /// strategy.
    pub is_vanguard: bool,
    pub grade: Option<Grade>,
    /// Set for a pod that is only admitted: where its nodes may be. One that may wait for nodes to
    /// come takes those that are here first.
    pub site: Option<Site>,
}

impl Rules {
    pub(crate) fn allow(&self, name: &Name, node: &NodeSpec) -> bool {
        self.can_reach(node) && self.obstacle(name, node).is_none()
    }

    /// Other nodes are no part of the pod's world, nor of its reasons.
    pub(crate) fn can_reach(&self, node: &NodeSpec) -> bool {
        let own = self.site.unwrap_or_default();
        own == node.site || (own, node.site) == (Site::ToCome, Site::Here)
    }

    /// The first rule that keeps the pod off a node that it can reach. Of a notional node only some
    /// labels are known.
    pub(crate) fn obstacle(&self, name: &Name, node: &NodeSpec) -> Option<Obstacle> {
        let is_real = !node.is_notional();
        let holds = |term: &NodeTerm| match is_real {
            true => term.holds(name, &node.labels),
            false => term.may_hold(&node.labels),
        };
        let fails = |terms: &&Vec<NodeTerm>| !terms.iter().any(holds);
        let has =
            |(key, value): &(Name, Name)| node.labels.get(key).map_or(!is_real, |it| it == value);
        if !self.selector.iter().all(has) {
            Some(Obstacle::Selector)
        } else if self.affinity.iter().any(|terms| fails(&terms)) {
            Some(Obstacle::Affinity)
        } else if let Some(taint) = self.untolerated(node, false).next() {
            Some(Obstacle::Taint(taint.clone()))
        } else if let Some(key) = self.keys.iter().find(|key| node.labels.get(key).is_none()) {
            Some(Obstacle::Key(key.clone()))
        } else if let Some(index) = self.volumes.iter().position(|terms| fails(&terms)) {
            Some(Obstacle::Volume(index))
        } else if self.is_share && !node.takes_shares {
            Some(Obstacle::Unshareable)
        } else {
            let grade = self
                .grade
                .as_ref()
                .filter(|grade| !grade.covers(node.flavor.as_ref(), node.rates.gpu));
            grade.cloned().map(Obstacle::Grade)
        }
    }

    /// How many soft taints the pod minds on this node, and what part of its preferences it misses.
    pub(crate) fn misgivings(&self, name: &Name, node: &NodeSpec) -> (usize, f64) {
        let (mut missed, mut all) = (0.0, 0.0);
        for (weight, term) in &self.preferences {
            all += f64::from(*weight);
            missed += if term.holds(name, &node.labels) { 0.0 } else { f64::from(*weight) };
        }
        // A node that has yet to come is the last resort.
        let taints =
            if node.site == Site::Here { self.untolerated(node, true).count() } else { usize::MAX };
        (taints, missed / f64::max(all, 1.0))
    }

    fn untolerated<'a>(&self, node: &'a NodeSpec, soft: bool) -> impl Iterator<Item = &'a Taint> {
        let given = if self.site.is_some() { &node.tolerations[..] } else { &[] };
        node.taints.iter().filter(move |taint| {
            (taint.effect == TaintEffect::PreferNoSchedule) == soft
                && !self.tolerations.iter().chain(given).any(|each| each.covers(taint))
        })
    }
}
