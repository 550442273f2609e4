//! The objects that workloads refer to by name, and the terms that follow for a workload.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Account, Cohort, Queues, Stage, Workload};
use crate::model::{
    Cut, DEFAULT_QUEUE, Flaw, Labels, Limits, Name, OwnerSpec, Policy, PriorityClass, QueueSpec,
    Reason, Span, Tenancy, Terms, Tree, WorkloadName, closest, earliest,
};

/// The largest minimum of a gang: as many pods as Kubernetes supports in a whole cluster.
const MOST_PODS: u32 = 150_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub labels: Labels,
    pub queue: Option<Name>,
}

#[derive(Default)]
pub struct Catalog {
    pub queues: BTreeMap<Name, QueueSpec>,
    pub namespaces: FxHashMap<Name, Namespace>,
    pub priority_classes: FxHashMap<Name, PriorityClass>,
    /// By namespace and UID.
    pub owners: FxHashMap<WorkloadName, OwnerSpec>,
}

/// A workload's terms, from its description, its pods and its namespace, in that order.
pub struct Charter {
    pub account: Account,
    pub priority: i32,
    pub may_evict: bool,
    /// With those of its queue.
    pub limits: Limits,
    pub cut: Option<Cut>,
    /// The longest of its pods'.
    pub grace: Span,
    /// If the minimum cannot be told, one pod: such a gang starts nothing and is never broken.
    pub tree: Tree,
    /// Why none of its pods can be placed.
    pub bar: Option<Reason>,
    described_queue: bool,
}

impl Charter {
    /// A pod that names another queue than its gang is not placed, but if it runs, it counts there.
    pub fn account_of(&self, cohort: &Cohort) -> Account {
        match &cohort.traits.terms.queue {
            Some(queue) if !self.described_queue => {
                Account { queue: queue.clone(), ..self.account.clone() }
            }
            _ => self.account.clone(),
        }
    }
}

impl Catalog {
    pub fn labels_of(&self, namespace: &Name) -> &Labels {
        static NONE: Labels = Labels::NONE;
        self.namespaces.get(namespace).map_or(&NONE, |namespace| &namespace.labels)
    }

    pub fn charter(&self, workload: &Workload, queues: &Queues) -> Charter {
        let spec = workload.spec();
        let running = workload.count(Stage::SENT) > 0;
        let mut flaw = None;

        let described = spec.and_then(|spec| spec.queue.as_ref());
        let labelled = votes(workload, |terms| terms.queue.as_ref());
        if let (None, false, [one, other, ..]) = (described, running, &labelled[..]) {
            flaw.get_or_insert(Flaw::MixedQueues(Name::clone(one), Name::clone(other)));
        }
        let charged_to = workload.run.as_ref().and_then(|run| run.queue.as_ref());
        let runs_in = charged_to.filter(|_| workload.gang.is_some());
        let queue = described.or(runs_in).or(labelled.first().copied());
        let queue = queue.or_else(|| self.namespaces.get(&workload.name.namespace)?.queue.as_ref());

        let mut priority = votes(workload, |terms| Some(terms.priority)).pop().unwrap_or(0);
        let mut may_evict = !votes(workload, |terms| Some(terms.never_preempts)).contains(&true);
        if let Some(class) = spec.and_then(|spec| spec.priority_class.as_ref()) {
            if let Some(class) = self.priority_classes.get(class) {
                priority = class.value;
                may_evict &= !class.never_preempts;
            } else {
                let closest = closest(class, self.priority_classes.keys());
                flaw.get_or_insert(Flaw::UnknownPriorityClass { class: class.clone(), closest });
            }
        }

        let stated = spec.and_then(|spec| spec.min_member);
        let annotated = votes(workload, |terms| terms.min_member);
        let tree = match (workload.gang.as_ref().map(|gang| &gang.tree), stated, &annotated[..]) {
            (None, ..) => Some(Tree::flat(1)),
            (Some(Some(Ok(tree))), ..) => Some(tree.clone()),
            (Some(Some(Err(error))), ..) => {
                flaw.get_or_insert(error.clone());
                None
            }
            (_, Some(minimum), _) | (_, _, &[minimum]) => Some(Tree::flat(minimum)),
            (_, _, &[least, .., most]) => {
                if !running {
                    flaw.get_or_insert(Flaw::MixedMinimums(least, most));
                }
                Some(Tree::flat(least))
            }
            (_, _, []) => spec.map(|_| Tree::flat(1)),
        };

        let unknown =
            tree.is_none().then(|| Reason::NoMinimum { gang: workload.name.name.clone() });
        let mut tree = tree.unwrap_or_else(|| Tree::flat(1));
        if tree.fewest_pods(Tree::ROOT) > MOST_PODS {
            flaw.get_or_insert(Flaw::TooManyPods { most: MOST_PODS });
        }
        let flaw = flaw.or(confine(&mut tree, workload).err());
        let protected = spec.and_then(|spec| spec.protected);
        let queue = queue.cloned().unwrap_or(DEFAULT_QUEUE);
        let governing = charged_to.unwrap_or(&queue);
        let policy = queues.policy(governing);
        let (limits, cut) = limits(workload, policy, governing);
        let tenant =
            policy.tenancy.filter(|&tenancy| tenancy != Tenancy::Undivided).map(|tenancy| {
                let user = votes(workload, |terms| terms.user.as_ref()).pop();
                user.filter(|_| tenancy == Tenancy::Users)
                    .unwrap_or(&workload.name.namespace)
                    .clone()
            });
        let terms = || workload.cohorts.iter().map(|cohort| &cohort.traits.terms);
        Charter {
            may_evict,
            limits,
            cut,
            grace: terms().map(|terms| terms.grace).max().unwrap_or_default(),
            account: Account {
                queue,
                tenant,
                protected: protected.unwrap_or_else(|| {
                    votes(workload, |terms| Some(terms.protected)).contains(&true)
                }),
            },
            priority,
            bar: flaw.map(Reason::Invalid).or(unknown),
            tree,
            described_queue: described.is_some(),
        }
    }
}

/// Gives a tree the topology and the segments that its description states, or else its pods.
fn confine(tree: &mut Tree, workload: &Workload) -> Result<(), Flaw> {
    let (spec, may_differ) = (workload.spec(), workload.count(Stage::SENT) > 0);
    let described = spec.map(|spec| &spec.topology).filter(|topology| !topology.is_empty());
    let annotated = votes(workload, |terms| terms.topology.as_deref());
    if described.is_none() && annotated.len() > 1 && !may_differ {
        return Err(Flaw::MixedTopologies);
    }
    described.or(annotated.first().copied()).inspect(|topology| tree.set_topology(topology));

    let traits = || workload.cohorts.iter().map(|cohort| &cohort.traits);
    let below = spec.iter().flat_map(|spec| &spec.subgroups).map(|each| each.segments.as_ref());
    let stated = [spec.and_then(|spec| spec.segments.as_ref())].into_iter().chain(below);
    let is_annotated = traits().any(|traits| traits.terms.segments.is_some());
    for (part, stated) in stated.enumerate().take(tree.parts.len()) {
        if stated.is_none() && !is_annotated {
            continue;
        }
        let is_in = |terms: &Terms| tree.part(terms.subgroup.as_ref()) == Some(part);
        let annotated = votes(workload, |terms| terms.segments.as_deref().filter(|_| is_in(terms)));
        if stated.is_none() && annotated.len() > 1 && !may_differ {
            return Err(Flaw::MixedSegments);
        } else if let Some(segments) = stated.or(annotated.first().copied()) {
            tree.segment(part, segments, traits().filter_map(|traits| traits.segment.as_ref()))?;
        }
    }
    Ok(())
}

/// Muster stops a gang whole, so one pod's limit is the gang's. The cluster stops pod by pod, so
/// its limits tell only if every pod has one.
fn limits(workload: &Workload, policy: Policy, queue: &Name) -> (Limits, Option<Cut>) {
    // As with votes, a stray newcomer cannot shorten the time of a gang that runs.
    let stages = if workload.count(Stage::SENT) > 0 { Stage::SENT } else { Stage::LIVE };
    let cohorts = workload.cohorts.iter().filter(|cohort| cohort.count(stages) > 0);
    let each = cohorts.map(|cohort| cohort.traits.terms.limits.and(cohort.traits.inherited.limits));
    let stated = each.reduce(|one, other| Limits {
        max_runtime: earliest(one.max_runtime, other.max_runtime),
        active_for: one.active_for.zip(other.active_for).map(|(one, other)| one.max(other)),
        active_until: one.active_until.zip(other.active_until).map(|(one, other)| one.max(other)),
    });
    let stated = stated.unwrap_or_default();
    let default = policy.default_runtime.filter(|_| stated == Limits::default());
    let asked = earliest(stated.max_runtime, stated.active_for);
    let cut = asked.zip(policy.max_runtime).filter(|(asked, allowed)| asked > allowed);
    let max_runtime = earliest(stated.max_runtime.or(default), policy.max_runtime);
    (
        Limits { max_runtime, ..stated },
        cut.map(|(asked, allowed)| Cut { queue: queue.clone(), asked, allowed }),
    )
}

/// The different values that a workload's pods give for a term, sorted. If pods that run give any,
/// only theirs count, so that a stray newcomer cannot upset a running gang; and so on down to pods
/// that are flawed or have ended.
fn votes<'a, T: Ord>(
    workload: &'a Workload,
    term: impl Fn(&'a Terms) -> Option<T>,
) -> SmallVec<[T; 2]> {
    if let [only] = &workload.cohorts[..] {
        return term(&only.traits.terms).into_iter().collect();
    }
    let rank = |cohort: &Cohort| {
        let is_sound = cohort.traits.terms.flaw.is_none();
        [Stage::SENT, Stage::LIVE].map(|stages| is_sound && cohort.count(stages) > 0)
    };
    let voters =
        || workload.cohorts.iter().filter_map(|cohort| Some((cohort, term(&cohort.traits.terms)?)));
    let is_live = workload.count(Stage::LIVE) > 0;
    let highest = voters()
        .filter(|(cohort, _)| !is_live || cohort.count(Stage::LIVE) > 0)
        .map(|(cohort, _)| rank(cohort))
        .max();
    let mut votes: SmallVec<[T; 2]> = voters()
        .filter(|(cohort, _)| Some(rank(cohort)) == highest)
        .map(|(_, vote)| vote)
        .collect();
    votes.sort_unstable();
    votes.dedup();
    votes
}
