//! The objects that workloads refer to by name, and the terms that follow for a workload.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Account, Cohort, Stage, Workload};
use crate::model::{DEFAULT_QUEUE, Flaw, Labels, Name, QueueSpec, Reason, Terms, Tree, closest};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub labels: Labels,
    pub queue: Option<Name>,
}

#[derive(Default)]
pub struct Catalog {
    pub queues: BTreeMap<Name, QueueSpec>,
    pub namespaces: FxHashMap<Name, Namespace>,
    pub priority_classes: FxHashMap<Name, i32>,
}

/// A workload's terms, from its description, its pods and its namespace, in that order.
pub struct Charter {
    pub account: Account,
    pub priority: i32,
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
                Account { queue: queue.clone(), ..self.account }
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

    pub fn charter(&self, workload: &Workload) -> Charter {
        let spec = workload.spec();
        let running = workload.count(Stage::SENT) > 0;
        let mut flaw = spec.and_then(|spec| spec.flaw.clone()).map(Flaw::Unreadable);

        let described = spec.and_then(|spec| spec.queue.as_ref());
        let labelled = votes(workload, |terms| terms.queue.as_ref());
        if let (None, false, [one, other, ..]) = (described, running, &labelled[..]) {
            flaw.get_or_insert(Flaw::MixedQueues(Name::clone(one), Name::clone(other)));
        }
        let runs_in = workload.gang.as_ref().and_then(|gang| gang.queue.as_ref());
        let queue = described.or(runs_in).or(labelled.first().copied());
        let queue = queue.or_else(|| self.namespaces.get(&workload.name.namespace)?.queue.as_ref());

        let mut priority = votes(workload, |terms| Some(terms.priority)).pop().unwrap_or(0);
        if let Some(class) = spec.and_then(|spec| spec.priority_class.as_ref()) {
            if let Some(&value) = self.priority_classes.get(class) {
                priority = value;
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
            || tree.is_none().then(|| Reason::NoMinimum { gang: workload.name.name.clone() });
        let protected = spec.and_then(|spec| spec.protected);
        Charter {
            account: Account {
                queue: queue.cloned().unwrap_or(DEFAULT_QUEUE),
                protected: protected.unwrap_or_else(|| {
                    votes(workload, |terms| Some(terms.protected)).contains(&true)
                }),
            },
            priority,
            bar: flaw.map(Reason::Invalid).or_else(unknown),
            tree: tree.unwrap_or_else(|| Tree::flat(1)),
            described_queue: described.is_some(),
        }
    }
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
