//! What an owner or another system's group says of its gang, and which role a pod has in it.

use muster_engine::model::{
    Labels, Name, Rank, Requirement, Resources, SubgroupSpec, Text, Topology, all_hold,
};
use smol_str::format_smolstr;

use crate::dialect::System;

/// As in a PodGroup of Muster's.
pub const MOST_SUBGROUPS: u32 = 1024;
/// After the name of a role, the subgroup of its pods of rank 0.
pub const FIRST: &str = " first";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub roles: Vec<Role>,
    /// Labels that name a pod's role.
    pub role_labels: Vec<Name>,
    /// How many pods must start, if that is not just the sum of the roles' minimums.
    pub total: Option<u32>,
    /// How many more pods it will run at most, for a flat gang.
    pub unfinished: Option<u32>,
    /// A tree that is stated outright, in place of roles.
    pub subgroups: Vec<SubgroupSpec>,
    pub min_subgroups: Option<u32>,
    /// It makes no gang: it has one pod, or its pods start one by one.
    pub is_single: bool,
    pub topology: Topology,
    /// For pods that give a rule for segments and no size.
    pub segment_size: Option<u32>,
    pub system: Option<System>,
    /// The queue that it names by Muster's label, and in its own system's words.
    pub own_queue: Option<Name>,
    pub queue: Option<Name>,
    pub priority_class: Option<Name>,
    pub protected: Option<bool>,
    /// The groups that start together with it, itself included.
    pub peers: Vec<Name>,
    /// What it is admitted on, before it has pods.
    pub min_resources: Resources,
    pub flaw: Option<Text>,
}

/// A set of like pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub name: Name,
    pub ranks: Ranks,
    /// Which pods have it. Without one, those that name it.
    pub selector: Option<Vec<Requirement>>,
    pub minimum: u32,
    /// How many pods it will have, if that is known.
    pub most: Option<u32>,
    /// The pods of one stage are made at one time, and may have to run before another's are made.
    pub stage: Name,
    pub replicas: Replicas,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ranks {
    #[default]
    All,
    First,
    Rest,
}

/// How a role is divided into equal parts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replicas {
    /// Pods that agree on these labels are one replica.
    pub labels: Vec<Name>,
    /// If it is known, they are numbered from 0.
    pub count: Option<u32>,
    pub pods: u32,
    /// Set if each is a subgroup in any case: how many must start, and the rule for each.
    pub each: Option<(u32, Topology)>,
}

impl Role {
    pub fn subgroup(&self) -> Name {
        match self.ranks {
            Ranks::First => format_smolstr!("{}{FIRST}", self.name),
            Ranks::All | Ranks::Rest => self.name.clone(),
        }
    }

    pub fn replica_of(&self, labels: &Labels) -> Option<Name> {
        let value = |key: &Name| labels.get(key).map(Name::as_str).filter(|it| !it.is_empty());
        let values: Vec<_> = self.replicas.labels.iter().map(value).collect::<Option<_>>()?;
        (!values.is_empty()).then(|| values.join(".").into())
    }

    /// A pod's rank in its leaf, where ranks have no gaps. `replica` counts if the leaf is the whole role.
    pub fn rank(&self, own: Option<Rank>, replica: Option<&Name>) -> Option<Rank> {
        let replica = replica.and_then(|replica| replica.parse::<u32>().ok());
        if own.is_none() && replica.is_none() {
            return None;
        }
        let index =
            own.map_or(0, |own| own.index.saturating_sub((self.ranks == Ranks::Rest).into()));
        let before = replica.unwrap_or(0).saturating_mul(self.replicas.pods);
        Some(Rank { job: 0, index: before.saturating_add(index) })
    }
}

impl Layout {
    pub fn flat(minimum: u32) -> Self {
        Self { total: Some(minimum), ..Self::default() }
    }

    /// Its gang has no subgroups, whatever its pods say.
    pub fn is_flat(&self) -> bool {
        let is_whole = |role: &Role| {
            role.most.is_some()
                && (role.replicas.labels.is_empty() || role.replicas.count < Some(2))
        };
        self.subgroups.is_empty() && self.roles.len() <= 1 && self.roles.iter().all(is_whole)
    }

    /// How many replicas its roles have that labels tell apart, and so could be subgroups.
    pub fn replicas(&self) -> u32 {
        let told = self.roles.iter().map(|role| &role.replicas).filter(|it| !it.labels.is_empty());
        let counts = told.filter_map(|it| it.count.or(it.each.as_ref().map(|(count, _)| *count)));
        counts.fold(0, u32::saturating_add)
    }

    /// `subgroup` is the name that the pod gives by a key for that.
    pub fn role_of(
        &self,
        labels: &Labels,
        subgroup: Option<&Name>,
        rank: Option<Rank>,
    ) -> Option<&Role> {
        let named = self.role_labels.iter().find_map(|key| labels.get(key)).or(subgroup);
        let is_first = rank.is_some_and(|rank| rank.index == 0);
        let is_only = |role: &Role| {
            role.most.is_some() && self.roles.iter().all(|other| other.name == role.name)
        };
        let takes = |role: &&Role| match (&role.selector, named) {
            _ if role.ranks == if is_first { Ranks::Rest } else { Ranks::First } => false,
            _ if role.replicas.each.is_some() && role.replica_of(labels).is_none() => false,
            (Some(selector), _) => all_hold(selector, labels),
            (None, Some(named)) => named.eq_ignore_ascii_case(&role.name) || is_only(role),
            (None, None) => is_only(role),
        };
        self.roles.iter().find(takes)
    }
}
