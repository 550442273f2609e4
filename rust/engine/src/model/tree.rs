//! A workload is a tree. A leaf needs so many pods, and a parent so many of its children. A flat
//! gang is one leaf, and a lone pod is a leaf that needs one.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Amount, Flaw, Interned, Name, Resources, Shape, Text, closest};

/// A gang's description, as its author wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupSpec {
    pub queue: Option<Name>,
    pub priority_class: Option<Name>,
    pub protected: Option<bool>,
    pub min_member: Option<u32>,
    pub min_subgroups: Option<u32>,
    pub subgroups: Vec<SubgroupSpec>,
    /// Why the gang cannot be scheduled as it is written.
    pub flaw: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SubgroupSpec {
    pub name: Name,
    pub parent: Option<Name>,
    pub min_member: Option<u32>,
    pub min_subgroups: Option<u32>,
}

/// The most levels of subgroups.
const DEEPEST: usize = 8;

pub type PartId = usize;

#[derive(Clone, Debug)]
pub struct Part {
    /// The root has none.
    pub name: Option<Name>,
    /// Pods for a leaf, children for a parent.
    pub need: u32,
    pub children: Vec<PartId>,
}

#[derive(Clone, Debug)]
pub struct Tree {
    pub parts: SmallVec<[Part; 1]>,
    by_name: FxHashMap<Name, PartId>,
}

impl Tree {
    pub const ROOT: PartId = 0;

    pub fn flat(minimum: u32) -> Self {
        let root = Part { name: None, need: minimum, children: Vec::new() };
        Self { parts: smallvec![root], by_name: FxHashMap::default() }
    }

    pub fn nested(spec: &GroupSpec) -> Result<Self, Flaw> {
        let mut tree = Self::flat(0);
        for subgroup in &spec.subgroups {
            tree.by_name.insert(subgroup.name.clone(), tree.parts.len());
            tree.parts.push(Part {
                name: Some(subgroup.name.clone()),
                need: 0,
                children: Vec::new(),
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

    pub fn is_flat(&self) -> bool {
        self.parts.len() == 1
    }

    /// The leaf that a pod with this subgroup label belongs to.
    pub fn leaf(&self, subgroup: Option<&Name>) -> Option<PartId> {
        if self.is_flat() {
            return Some(Self::ROOT);
        }
        self.by_name.get(subgroup?).copied().filter(|&part| self.parts[part].children.is_empty())
    }

    pub fn closest_leaf(&self, name: &str) -> Option<Name> {
        closest(name, self.by_name.keys().filter(|name| self.leaf(Some(name)).is_some()))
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

/// Waiting pods of one shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Offer {
    /// Which of the workload's cohorts they are.
    pub cohort: usize,
    pub shape: Interned<Shape>,
    pub count: u32,
}

/// What a part of a tree still lacks, to be placed whole or not at all. There is always enough to
/// choose from, and what comes first is preferred.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Want {
    Pods { need: u32, offers: SmallVec<[Offer; 1]> },
    Parts { need: u32, parts: Vec<Want> },
}

impl Want {
    pub fn offers(&self) -> SmallVec<[&Offer; 1]> {
        match self {
            Self::Pods { offers, .. } => offers.iter().collect(),
            Self::Parts { parts, .. } => parts.iter().flat_map(Self::offers).collect(),
        }
    }

    pub fn fewest_pods(&self) -> u32 {
        self.least(&|_| Amount::ONE).copies_of(Amount::ONE)
    }

    /// For each resource, the least that any choice of pods would cost a queue, on cards of the
    /// given size.
    pub fn least_cost(&self, card: Option<Amount>) -> Resources {
        let offers = self.offers();
        if let (Self::Pods { need, .. }, [only]) = (self, &offers[..]) {
            return only.shape.demand.cost(card).times(*need);
        }
        let mut cost = Resources::default();
        offers.iter().for_each(|offer| cost.raise_to(&offer.shape.demand.cost(card)));
        let least = |resource| {
            let amount = self.least(&|shape| shape.demand.cost(card).get(&resource));
            (resource, amount)
        };
        cost.iter().map(|(resource, _)| least(resource)).collect()
    }

    /// The smallest sum of `measure` over any choice of pods.
    pub fn least(&self, measure: &impl Fn(&Shape) -> Amount) -> Amount {
        let (mut need, mut choices): (u32, SmallVec<[(Amount, u32); 2]>) = match self {
            Self::Pods { need, offers } => {
                (*need, offers.iter().map(|offer| (measure(&offer.shape), offer.count)).collect())
            }
            Self::Parts { need, parts } => {
                (*need, parts.iter().map(|part| (part.least(measure), 1)).collect())
            }
        };
        choices.sort_unstable();
        choices.into_iter().fold(Amount::ZERO, |sum, (each, count)| {
            let taken = count.min(need);
            need -= taken;
            sum + each.times(taken)
        })
    }
}
