//! The tree of queues, and each queue's ledger in the same two views as a node's.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::node::{LATER, NOW};
use super::sign::Sign;
use super::{Account, Tenure};
use crate::model::{
    Amount, Ceiling, DEFAULT_QUEUE, Flavor, Labels, Name, Overrun, Policy, QueueFlaw, QueueSpec,
    QueueState, Quota, Reason, Resource, Resources, Toleration, all_hold, closest,
};

/// Every charge visits each level, and some walks of the tree recurse.
const MOST_LEVELS: usize = 16;
/// Each queue of a cycle keeps the names of so many.
const MOST_NAMED: usize = 16;
/// For how many missing parents a name is suggested. Each is compared with every queue's.
const MOST_SUGGESTED_PARENTS: usize = 16;

/// Valid until the tree is built anew. Ids are in the order of the queues' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub usize);

/// What the work of a queue and of all below it takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub all: Resources,
    /// The part that is not preemptible.
    pub protected: Resources,
    /// The part that asks for nothing that the queue is owed. Kept only if it is owed something.
    pub unowed: Resources,
}

impl Usage {
    pub fn add(&mut self, owed: &Quota, cost: &Resources) {
        self.count(owed, cost, false, Sign::Charge);
    }

    fn under(&self, ceiling: Ceiling, resource: &Resource) -> Amount {
        if ceiling == Ceiling::Guarantee { &self.protected } else { &self.all }.get(resource)
    }

    fn count(&mut self, owed: &Quota, cost: &Resources, protected: bool, sign: Sign) {
        sign.apply_all(&mut self.all, cost);
        if protected {
            sign.apply_all(&mut self.protected, cost);
        }
        if !owed.is_empty() && owed.keys().all(|resource| cost.get(resource).is_zero()) {
            sign.apply_all(&mut self.unowed, cost);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Queue {
    pub name: Name,
    pub spec: QueueSpec,
    /// `None` at the top, and for a queue that is orphaned, in a cycle or too deep.
    pub parent: Option<QueueId>,
    pub children: Vec<QueueId>,
    pub flaw: Option<QueueFlaw>,
    /// Its guarantee; and of a resource that this does not name, the sum of its children's.
    pub owed: Quota,
    /// With what it inherits.
    pub policy: Policy,
    usage: [Usage; 2],
    /// What is being gathered for work that starves. It is in neither view.
    gathered: Usage,
    /// What each tenant takes, later.
    pub tenants: BTreeMap<Name, Resources>,
}

impl Queue {
    pub fn now(&self) -> &Usage {
        &self.usage[NOW]
    }

    pub fn later(&self) -> &Usage {
        &self.usage[LATER]
    }

    pub fn in_use(&self, ceiling: Ceiling, resource: &Resource, tenure: Tenure) -> Amount {
        let usages = self.usage[tenure.views()].iter();
        usages.map(|usage| usage.under(ceiling, resource)).max().unwrap_or_default()
    }

    pub fn gathered(&self, ceiling: Ceiling, resource: &Resource) -> Amount {
        self.gathered.under(ceiling, resource)
    }

    /// Whether work of this cost and all that is being gathered would pass a ceiling by themselves.
    pub fn is_overbooked(&self, cost: &Resources, protected: bool) -> bool {
        self.ceilings(cost, protected)
            .any(|each| self.gathered(each.ceiling, &each.resource) + each.wanted > each.allowed)
    }

    /// Whether work of this cost is within the guarantee; `None` if that names nothing of it.
    pub fn guarantees(&self, cost: &Resources, used: &Resources) -> Option<bool> {
        let mut asked =
            self.spec.guarantee.iter().filter(|(each, _)| !cost.get(each).is_zero()).peekable();
        asked.peek()?;
        Some(asked.all(|(each, &owed)| used.get(each) + cost.get(each) <= owed))
    }

    /// The part of the guarantee that is never lent.
    pub fn kept(&self, resource: &Resource) -> Amount {
        let (owed, lent) = (self.owed.get(resource), self.spec.lending_limit.get(resource));
        owed.zip(lent).map_or(Amount::ZERO, |(&owed, &lent)| owed.saturating_sub(lent))
    }

    /// Whether it lets work on a flavor. `asked` is what that would cost on any.
    pub fn allows(&self, flavor: &Flavor, asked: &Resources, tolerations: &[Toleration]) -> bool {
        let QueueSpec { guarantee, limit, flavor_order, forbids_other_flavors, .. } = &self.spec;
        let named = || guarantee.keys().chain(limit.keys()).filter(|it| it.flavor().is_some());
        let here = || named().filter(|resource| resource.flavor() == Some(&flavor.name));
        let is_covered = |resource: &Resource| {
            asked.get(resource.plain()).is_zero() || here().any(|it| it.plain() == resource.plain())
        };
        let is_named = || here().next().is_some() || flavor_order.contains(&flavor.name);
        !forbids_other_flavors
            || (named().all(is_covered) && (is_named() || !flavor.adds_to(tolerations)))
    }

    /// Each ceiling that applies to work of this cost, as the overrun that passing it would be.
    fn ceilings(&self, cost: &Resources, protected: bool) -> impl Iterator<Item = Overrun> {
        let limits = self.spec.limit.iter().map(|each| (Ceiling::Limit, each));
        let guarantees = self.spec.guarantee.iter().map(|each| (Ceiling::Guarantee, each));
        limits.chain(guarantees.filter(move |_| protected)).filter_map(
            |(ceiling, (resource, &allowed))| {
                let wanted = cost.get(resource);
                (!wanted.is_zero()).then(|| Overrun {
                    queue: self.name.clone(),
                    ceiling,
                    resource: resource.clone(),
                    allowed,
                    wanted,
                })
            },
        )
    }
}

/// What must fit under a ceiling besides what is charged. As on a node, what is being gathered only
/// keeps new work away.
#[derive(Clone, Copy)]
pub(super) enum More {
    Nothing,
    Cost,
    CostAndGathered,
}

#[derive(Clone, Debug)]
pub struct Queues {
    queues: Vec<Queue>,
    by_name: FxHashMap<Name, QueueId>,
    roots: Vec<QueueId>,
    /// The resources that some lending limit names.
    pub(super) lent: BTreeSet<Resource>,
    /// What is taken, later, by work whose queue does not exist.
    pub(super) strays: Resources,
    /// For names that were not found. Thousands of pods may have the same misspelling.
    suggestions: FxHashMap<Name, Option<Name>>,
}

impl Default for Queues {
    fn default() -> Self {
        Self::new(&BTreeMap::new())
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;
    fn index(&self, id: QueueId) -> &Queue {
        &self.queues[id.0]
    }
}

impl Queues {
    /// A tree with nothing charged. A queue that is orphaned, in a cycle or too deep becomes a
    /// flawed root, so that the work that it runs still counts.
    pub fn new(specs: &BTreeMap<Name, QueueSpec>) -> Self {
        let mut specs = specs.clone();
        specs.entry(DEFAULT_QUEUE).or_default();
        let by_name: FxHashMap<_, _> = specs.keys().cloned().zip((0..).map(QueueId)).collect();
        let missing = specs
            .values()
            .filter_map(|spec| spec.parent.as_ref())
            .filter(|&parent| !by_name.contains_key(parent));
        let suggest = |parent: &Name| (parent.clone(), closest(parent, by_name.keys()));
        let suggestions: FxHashMap<_, _> =
            missing.unique().take(MOST_SUGGESTED_PARENTS).map(suggest).collect();
        let queues = specs.into_iter().map(|(name, spec)| {
            let parent = spec.parent.as_ref().and_then(|parent| by_name.get(parent).copied());
            let orphaned = spec.parent.clone().filter(|_| parent.is_none()).map(|parent| {
                QueueFlaw::Orphaned { closest: suggestions.get(&parent).cloned().flatten(), parent }
            });
            Queue {
                name,
                parent,
                children: Vec::new(),
                flaw: spec.flaw.clone().map(QueueFlaw::Unreadable).or(orphaned),
                owed: spec.guarantee.clone(),
                policy: spec.policy,
                usage: Default::default(),
                gathered: Usage::default(),
                tenants: BTreeMap::new(),
                spec,
            }
        });
        let mut tree = Self {
            queues: queues.collect(),
            by_name,
            roots: Vec::new(),
            lent: BTreeSet::new(),
            strays: Resources::default(),
            suggestions: FxHashMap::default(),
        };
        tree.cut_cycles();
        tree.link();
        tree.cut_depths();
        tree.inherit_guarantees();
        for id in tree.top_down() {
            let above = tree[id].parent.map(|parent| tree[parent].policy).unwrap_or_default();
            tree.queues[id.0].policy = tree[id].policy.under(above);
        }
        tree.lent =
            tree.queues.iter().flat_map(|queue| queue.spec.lending_limit.keys().cloned()).collect();
        tree
    }

    fn cut_cycles(&mut self) {
        let mut visited_from = vec![None; self.queues.len()];
        for start in self.ids() {
            let mut path = Vec::new();
            let mut next = Some(start);
            while let Some(id) = next.filter(|id| visited_from[id.0].is_none()) {
                visited_from[id.0] = Some(start);
                path.push(id);
                next = self[id].parent;
            }
            let Some(entry) = path.iter().position(|&id| Some(id) == next) else { continue };
            let cycle = &path[entry..];
            for (place, &id) in cycle.iter().enumerate() {
                let onward = cycle[place..].iter().chain(&cycle[..place]).take(MOST_NAMED);
                let queues = onward.map(|&id| self[id].name.clone()).collect();
                self.queues[id.0].parent = None;
                self.queues[id.0].flaw =
                    Some(QueueFlaw::Cycle { queues, is_whole: cycle.len() <= MOST_NAMED });
            }
        }
    }

    fn cut_depths(&mut self) {
        let mut depths = vec![1; self.queues.len()];
        for id in self.top_down() {
            let Some(parent) = self[id].parent else { continue };
            if depths[parent.0] < MOST_LEVELS {
                depths[id.0] = depths[parent.0] + 1;
            } else {
                self.queues[id.0].parent = None;
                self.queues[id.0].flaw = Some(QueueFlaw::TooDeep { most: MOST_LEVELS });
            }
        }
        self.link();
    }

    /// Makes the roots and the children agree with the parents.
    fn link(&mut self) {
        self.roots.clear();
        self.queues.iter_mut().for_each(|queue| queue.children.clear());
        for id in self.ids() {
            match self[id].parent {
                Some(parent) => self.queues[parent.0].children.push(id),
                None => self.roots.push(id),
            }
        }
    }

    fn inherit_guarantees(&mut self) {
        for id in self.top_down().into_iter().rev() {
            let Some(parent) = self[id].parent else { continue };
            for (resource, amount) in self[id].owed.clone() {
                let parent = &mut self.queues[parent.0];
                if !parent.spec.guarantee.contains_key(&resource) {
                    let owed = parent.owed.entry(resource).or_default();
                    *owed = *owed + amount;
                }
            }
        }
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = QueueId> + use<> {
        (0..self.queues.len()).map(QueueId)
    }

    pub fn roots(&self) -> &[QueueId] {
        &self.roots
    }

    /// Every queue, each after its parent.
    pub fn top_down(&self) -> Vec<QueueId> {
        let mut order = self.roots.clone();
        let mut next = 0;
        while let Some(&id) = order.get(next) {
            order.extend(&self[id].children);
            next += 1;
        }
        order
    }

    pub fn find(&self, name: &str) -> Option<QueueId> {
        self.by_name.get(name).copied()
    }

    /// That of a queue that does not exist is the default.
    pub fn policy(&self, name: &str) -> Policy {
        self.find(name).map(|id| self[id].policy).unwrap_or_default()
    }

    pub fn flavor_order(&self, id: QueueId) -> &[Name] {
        let mut orders = self.lineage(id).map(|id| &self[id].spec.flavor_order[..]);
        orders.find(|order| !order.is_empty()).unwrap_or_default()
    }

    /// The queue, itself or above, that has this one's work evicted.
    pub fn drainer(&self, id: QueueId) -> Option<QueueId> {
        self.lineage(id).find(|&id| self[id].spec.state == QueueState::Drain)
    }

    /// A queue and those above it.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = QueueId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// What is wrong with a queue or one above it.
    pub fn defect(&self, id: QueueId) -> Option<Reason> {
        self.lineage(id).find_map(|id| {
            let flaw = self[id].flaw.clone()?;
            Some(Reason::QueueInvalid { queue: self[id].name.clone(), flaw })
        })
    }

    /// The queue, itself or above, that keeps this one from starting work.
    pub fn closure(&self, id: QueueId) -> Option<Reason> {
        let closed = self
            .lineage(id)
            .map(|id| &self[id])
            .find(|queue| queue.spec.state != QueueState::Open)?;
        Some(Reason::QueueClosed { queue: closed.name.clone(), state: closed.spec.state })
    }

    fn suggest(&mut self, name: &Name) -> Option<Name> {
        if self.suggestions.len() > 1024 {
            self.suggestions.clear();
        }
        self.suggestions
            .entry(name.clone())
            .or_insert_with(|| closest(name, self.by_name.keys()))
            .clone()
    }

    fn refuser(&self, id: QueueId, (namespace, labels): (&Name, &Labels)) -> Option<&Queue> {
        let refuses = |queue: &&Queue| {
            queue.spec.namespaces.as_ref().is_some_and(|only| !only.contains(namespace))
                || !all_hold(&queue.spec.namespace_selector, labels)
        };
        self.lineage(id).map(|id| &self[id]).find(refuses)
    }

    pub fn refuses(&self, name: &str, namespace: (&Name, &Labels)) -> bool {
        self.find(name).is_some_and(|id| self.refuser(id, namespace).is_some())
    }

    /// Whether a sound queue would start new work of this namespace.
    pub fn would_start(&self, id: QueueId, namespace: (&Name, &Labels)) -> bool {
        self[id].children.is_empty()
            && self.closure(id).is_none()
            && self.refuser(id, namespace).is_none()
    }

    /// The leaf of this name, if work of this namespace may join it.
    pub fn entrance(
        &mut self,
        name: &Name,
        namespace: (&Name, &Labels),
    ) -> Result<QueueId, Reason> {
        let Some(id) = self.find(name) else {
            return Err(Reason::QueueNotFound { queue: name.clone(), closest: self.suggest(name) });
        };
        if let Some(defect) = self.defect(id) {
            return Err(defect);
        }
        if let Some(&child) = self[id].children.first() {
            let flaw = QueueFlaw::NotALeaf { child: self[child].name.clone() };
            return Err(Reason::QueueInvalid { queue: name.clone(), flaw });
        }
        match self.refuser(id, namespace) {
            Some(queue) => Err(Reason::QueueForbidden {
                queue: queue.name.clone(),
                namespace: namespace.0.clone(),
            }),
            None => Ok(id),
        }
    }

    /// A ceiling that work of this cost would pass if it were charged. One that it passes all by
    /// itself is preferred, since waiting will not help with that.
    pub(super) fn would_overrun(
        &self,
        account: &Account,
        cost: &Resources,
        tenure: Tenure,
        more: More,
    ) -> Option<Overrun> {
        self.overruns(account, cost, tenure, more).min_by_key(|overrun| !overrun.is_hopeless())
    }

    /// A ceiling that is passed on a resource of this cost, which is charged already.
    pub(super) fn overrun(
        &self,
        account: &Account,
        cost: &Resources,
        tenure: Tenure,
    ) -> Option<Overrun> {
        self.overruns(account, cost, tenure, More::Nothing).next()
    }

    fn overruns(
        &self,
        account: &Account,
        cost: &Resources,
        tenure: Tenure,
        more: More,
    ) -> impl Iterator<Item = Overrun> {
        let lineage = self.find(&account.queue).into_iter().flat_map(|id| self.lineage(id));
        lineage.flat_map(move |id| {
            self[id].ceilings(cost, account.protected).filter(move |bound| {
                let extra = match more {
                    More::Nothing => Amount::ZERO,
                    More::Cost => bound.wanted,
                    More::CostAndGathered => {
                        bound.wanted + self[id].gathered(bound.ceiling, &bound.resource)
                    }
                };
                self[id].in_use(bound.ceiling, &bound.resource, tenure) + extra > bound.allowed
            })
        })
    }

    /// Work in a queue that does not exist counts in none until the queue does.
    pub(super) fn count(
        &mut self,
        account: &Account,
        cost: &Resources,
        tenure: Tenure,
        sign: Sign,
    ) {
        let mut next = self.find(&account.queue);
        if tenure.views().contains(&LATER) {
            match (next, &account.tenant) {
                (None, _) => sign.apply_all(&mut self.strays, cost),
                (Some(id), Some(tenant)) => {
                    let tenants = &mut self.queues[id.0].tenants;
                    let used = tenants.entry(tenant.clone()).or_default();
                    sign.apply_all(used, cost);
                    if *used == Resources::default() {
                        tenants.remove(tenant);
                    }
                }
                (Some(_), None) => {}
            }
        }
        while let Some(id) = next {
            let queue = &mut self.queues[id.0];
            if matches!(tenure, Tenure::Gathered { .. }) {
                queue.gathered.count(&queue.owed, cost, account.protected, sign);
            }
            for usage in &mut queue.usage[tenure.views()] {
                usage.count(&queue.owed, cost, account.protected, sign);
            }
            next = queue.parent;
        }
    }
}
