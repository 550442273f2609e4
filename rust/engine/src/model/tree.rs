//! A workload is a tree. A leaf needs so many pods, and a parent so many of its children. A flat
//! gang is one leaf, and a lone pod is a leaf that needs one.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Flaw, Name, Rank, Segments, Topology, closest};

/// A gang's description, as its author wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupSpec {
    pub queue: Option<Name>,
    pub priority_class: Option<Name>,
    pub protected: Option<bool>,
    pub min_member: Option<u32>,
    pub min_subgroups: Option<u32>,
    pub topology: Topology,
    pub segments: Option<Segments>,
    pub subgroups: Vec<SubgroupSpec>,
    /// It stands for a job that is admitted. It starts with as many pods as fit, and never grows.
    pub is_entry: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SubgroupSpec {
    pub name: Name,
    pub parent: Option<Name>,
    pub min_member: Option<u32>,
    pub min_subgroups: Option<u32>,
    pub topology: Topology,
    pub segments: Option<Segments>,
    /// It is not optional, though the gang may start before it. So it waits as a gang's minimum
    /// does.
    pub is_due: bool,
}

/// The most levels of subgroups.
const DEEPEST: usize = 8;
const MOST_SEGMENTS: usize = 4096;

pub type PartId = usize;

#[derive(Clone, Debug, Default)]
pub struct Part {
    /// The root has none.
    pub name: Option<Name>,
    /// Pods for a leaf, children for a parent.
    pub need: u32,
    pub parent: Option<PartId>,
    /// Sorted.
    pub children: Vec<PartId>,
    pub topology: Option<Arc<Topology>>,
    /// Set if its children are segments.
    pub segments: Option<Arc<Segments>>,
    pub is_due: bool,
}

impl Part {
    /// Whether a pod's subgroup label may name it.
    pub fn takes_pods(&self) -> bool {
        self.children.is_empty() || self.segments.is_some()
    }
}

fn unless_empty(topology: &Topology) -> Option<Arc<Topology>> {
    (!topology.is_empty()).then(|| Arc::new(topology.clone()))
}

#[derive(Clone, Debug)]
pub struct Tree {
    pub parts: SmallVec<[Part; 1]>,
    by_name: FxHashMap<Name, PartId>,
    /// How many of the parts are segments.
    segments: usize,
}

impl Tree {
    pub const ROOT: PartId = 0;

    pub fn flat(minimum: u32) -> Self {
        let root = Part { need: minimum, ..Part::default() };
        Self { parts: smallvec![root], by_name: FxHashMap::default(), segments: 0 }
    }

    pub fn nested(spec: &GroupSpec) -> Result<Self, Flaw> {
        let mut tree = Self::flat(0);
        for subgroup in &spec.subgroups {
            tree.by_name.insert(subgroup.name.clone(), tree.parts.len());
            tree.parts.push(Part {
                name: Some(subgroup.name.clone()),
                topology: unless_empty(&subgroup.topology),
                is_due: subgroup.is_due,
                ..Part::default()
            });
        }
        for (subgroup, part) in spec.subgroups.iter().zip(1..) {
            let parent = match &subgroup.parent {
                None => Self::ROOT,
                Some(parent) => *tree.by_name.get(parent).ok_or_else(|| Flaw::UnknownParent {
                    subgroup: subgroup.name.clone(),
                    parent: parent.clone(),
                    closest: closest(parent, tree.by_name.keys()),
                })?,
            };
            tree.parts[parent].children.push(part);
            tree.parts[part].parent = Some(parent);
        }

        // Every part has one parent, so a part that the root does not reach hangs from a cycle.
        let mut reached = vec![false; tree.parts.len()];
        tree.descendants(Self::ROOT).into_iter().for_each(|part| reached[part] = true);
        if let Some(part) = reached.iter().position(|reached| !reached) {
            return Err(Flaw::SubgroupCycle { subgroup: spec.subgroups[part - 1].name.clone() });
        }

        let mut level = vec![Self::ROOT];
        for _ in 0..=DEEPEST {
            level = level.iter().flat_map(|&part| tree.parts[part].children.clone()).collect();
        }
        if !level.is_empty() {
            return Err(Flaw::SubgroupsTooDeep { most: DEEPEST });
        }

        let below = spec.subgroups.iter().map(|each| (each.min_member, each.min_subgroups));
        let minimums = [(spec.min_member, spec.min_subgroups)].into_iter().chain(below);
        for (part, (pods, children)) in tree.parts.iter_mut().zip(minimums) {
            let (subgroup, has) = (part.name.clone(), part.children.len() as u32);
            part.need = match (pods, children) {
                (_, Some(need)) if need > has => Err(Flaw::TooFewSubgroups { subgroup, need, has }),
                _ if has == 0 => Ok(pods.unwrap_or(1)),
                (Some(_), _) => Err(Flaw::MinimumOnParent { subgroup }),
                (None, _) => Ok(children.unwrap_or(has)),
            }?;
        }
        Ok(tree)
    }

    pub fn set_topology(&mut self, topology: &Topology) {
        self.parts[Self::ROOT].topology = unless_empty(topology);
    }

    /// Cuts a leaf into the segments that its minimum needs, and those others that are `named`.
    pub fn segment<'a>(
        &mut self,
        leaf: PartId,
        segments: &Segments,
        named: impl Iterator<Item = &'a Name>,
    ) -> Result<(), Flaw> {
        let Part { name: subgroup, need: pods, .. } = self.parts[leaf].clone();
        if !self.parts[leaf].children.is_empty() {
            return Err(Flaw::SegmentsOnParent { subgroup });
        }
        // Even a leaf that needs no pod has a first segment, or it would still be a leaf.
        let first = (0..pods.max(1)).step_by(segments.size as usize).map(|index| {
            let need = if pods == 0 { segments.size } else { segments.size.min(pods - index) };
            (segments.name(subgroup.as_ref(), Rank { job: 0, index }), need)
        });
        let own = subgroup.as_deref().unwrap_or_default();
        let others = named
            .filter(|name| Segments::split_name(name).is_some_and(|(of, _)| of == own))
            .sorted_by_key(|name| (name.len(), *name))
            .map(|name| (name.clone(), segments.size));
        let (topology, before) = (unless_empty(&segments.topology), self.segments);
        for (name, need) in first.chain(others) {
            if self.by_name.contains_key(&name) {
                continue;
            } else if self.segments == MOST_SEGMENTS {
                return Err(Flaw::TooManySegments { most: MOST_SEGMENTS });
            }
            self.segments += 1;
            self.by_name.insert(name.clone(), self.parts.len());
            let (name, parent, topology) = (Some(name), Some(leaf), topology.clone());
            self.parts.push(Part { name, need, parent, topology, ..Part::default() });
        }
        let end = self.parts.len();
        let part = &mut self.parts[leaf];
        part.children.extend(end - (self.segments - before)..end);
        (part.need, part.segments) = (pods.div_ceil(segments.size), Some(segments.clone().into()));
        Ok(())
    }

    pub fn is_flat(&self) -> bool {
        self.parts.len() == 1
    }

    pub fn has_subgroups(&self) -> bool {
        self.parts.len() > 1 + self.segments
    }

    /// The levels that its rules name, some more than once.
    pub fn levels(&self) -> impl Iterator<Item = &Name> {
        self.parts
            .iter()
            .filter_map(|part| part.topology.as_ref())
            .flat_map(|each| each.levels())
            .dedup()
    }

    /// A part and those above it.
    pub fn lineage(&self, part: PartId) -> impl Iterator<Item = PartId> {
        std::iter::successors(Some(part), |&part| self.parts[part].parent)
    }

    /// The part that a pod's subgroup label names. In a gang without subgroups, any names the root.
    pub fn part(&self, subgroup: Option<&Name>) -> Option<PartId> {
        if !self.has_subgroups() {
            return Some(Self::ROOT);
        }
        self.by_name.get(subgroup?).copied()
    }

    /// The leaf that a pod with this subgroup or segment belongs to.
    pub fn leaf(&self, subgroup: Option<&Name>) -> Option<PartId> {
        if self.is_flat() {
            return Some(Self::ROOT);
        }
        self.by_name.get(subgroup?).copied().filter(|&part| self.parts[part].children.is_empty())
    }

    pub fn closest_leaf(&self, name: &str) -> Option<Name> {
        let subgroups = self.parts[..self.parts.len() - self.segments].iter();
        closest(
            name,
            subgroups.filter(|part| part.takes_pods()).filter_map(|part| part.name.as_ref()),
        )
    }

    /// A part and all that is below it.
    pub fn descendants(&self, top: PartId) -> Vec<PartId> {
        let mut found = vec![top];
        let mut next = 0;
        while let Some(&part) = found.get(next) {
            found.extend(&self.parts[part].children);
            next += 1;
        }
        found
    }

    /// Whether a part has its minimum, if each leaf has `pods(leaf)`.
    pub fn is_met(&self, part: PartId, pods: &impl Fn(PartId) -> u32) -> bool {
        let Part { need, children, .. } = &self.parts[part];
        if children.is_empty() {
            return pods(part) >= *need;
        }
        children.iter().filter(|&&child| self.is_met(child, pods)).count() >= *need as usize
    }

    /// The highest parts that lack their minimum: the root, or else subgroups it can do without.
    pub fn unmet(&self, pods: &impl Fn(PartId) -> u32) -> SmallVec<[PartId; 1]> {
        let mut unmet = SmallVec::new();
        let mut pending: SmallVec<[PartId; 4]> = smallvec![Self::ROOT];
        while let Some(part) = pending.pop() {
            if self.is_met(part, pods) {
                pending.extend(self.parts[part].children.iter().rev().copied());
            } else {
                unmet.push(part);
            }
        }
        unmet
    }

    pub fn fewest_pods(&self, part: PartId) -> u32 {
        let Part { need, children, .. } = &self.parts[part];
        if children.is_empty() {
            return *need;
        }
        let mut each: Vec<u32> = children.iter().map(|&child| self.fewest_pods(child)).collect();
        each.sort_unstable();
        each.iter().take(*need as usize).fold(0, |sum, &pods| sum.saturating_add(pods))
    }
}
