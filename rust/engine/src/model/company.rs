//! What a pod asks of other pods, and they of it. Affinity, spread and the sole use of a volume are
//! all *ties* to a *crowd* of pods.

use super::rules::all_hold;
use super::{
    Attachment, DeviceFault, Interned, Labels, Name, Needs, Requirement, Rules, VolumeFault,
    WorkloadName,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSelector {
    pub pods: Vec<Requirement>,
    pub namespaces: Vec<Name>,
    /// Selects further namespaces by their labels.
    pub namespace_labels: Option<Vec<Requirement>>,
}

impl PodSelector {
    pub(crate) fn selects(&self, pod: &Labels, namespace: &Name, its_labels: &Labels) -> bool {
        let is_selected = |selector: &Vec<Requirement>| all_hold(selector, its_labels);
        (self.namespaces.contains(namespace)
            || self.namespace_labels.as_ref().is_some_and(is_selected))
            && all_hold(&self.pods, pod)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Crowd {
    /// The pods that all of these select.
    Selected(Vec<PodSelector>),
    /// The users of a volume claim.
    Claim(WorkloadName),
    /// The users of a disk that pods name themselves.
    Disk(Name),
}

/// What counts as the same place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    Node,
    /// The nodes with one value of this label.
    Label(Name),
    Cluster,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub is_hard: bool,
    pub max_skew: u32,
    pub min_domains: u32,
    /// The nodes whose pods and domains count.
    pub nodes: Rules,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Bond {
    /// One of the crowd must be there, unless this pod is its first.
    Near,
    /// None of the crowd may be there, or come later.
    Apart,
    /// Below zero, a dislike.
    Liking(i32),
    Spread(Box<Spread>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub crowd: Crowd,
    pub reach: Reach,
    pub bond: Bond,
}

impl PodTerm {
    pub(crate) fn is_hard(&self) -> bool {
        match &self.bond {
            Bond::Near | Bond::Apart => true,
            Bond::Liking(_) => false,
            Bond::Spread(spread) => spread.is_hard,
        }
    }

    /// Whether another pod's coming can make a node allowed.
    pub(crate) fn is_eased_by_others(&self) -> bool {
        self.is_hard() && self.bond != Bond::Apart
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tie {
    pub term: Interned<PodTerm>,
    pub crowd: Interned<Crowd>,
}

/// All that makes a pod's place depend on other pods, volumes and devices. It names crowds and not
/// labels, so pods that no tie tells apart have the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Company {
    /// Those that it is in, of the crowds that some pod is tied to.
    pub crowds: Vec<Interned<Crowd>>,
    pub ties: Vec<Tie>,
    pub attachments: Vec<Attachment>,
    /// Its claims that get a volume when it gets a node, the smallest first.
    pub unbound: Vec<WorkloadName>,
    /// A claim that no node would do for yet.
    pub unready: Option<(Name, VolumeFault)>,
    /// As in its shape, since a hold has no shape.
    pub needs: Option<Interned<Needs>>,
    /// A claim for devices that no node would do for yet.
    pub unclaimed: Option<(Name, DeviceFault)>,
}

impl Company {
    pub fn is_in(&self, crowd: &Interned<Crowd>) -> bool {
        self.crowds.contains(crowd)
    }

    pub fn has_volumes(&self) -> bool {
        !self.attachments.is_empty() || !self.unbound.is_empty()
    }

    /// The tie by which it must be near the other.
    pub fn attraction_to(&self, other: &Self) -> Option<&Tie> {
        self.ties.iter().find(|tie| tie.term.bond == Bond::Near && other.is_in(&tie.crowd))
    }

    /// Whether the other's being there or not can decide where this pod may go.
    pub fn is_hindered_by(&self, other: &Self) -> bool {
        self.ties.iter().any(|tie| tie.term.is_hard() && other.is_in(&tie.crowd))
            || other.ties.iter().any(|tie| tie.term.bond == Bond::Apart && self.is_in(&tie.crowd))
    }

    /// The crowds that it is in or is tied to.
    pub fn concerns(&self) -> impl Iterator<Item = &Interned<Crowd>> {
        self.crowds.iter().chain(self.ties.iter().map(|tie| &tie.crowd))
    }
}
