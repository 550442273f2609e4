//! The objects that workloads refer to by name, and the terms that follow for a workload.

use std::collections::BTreeMap;

use itertools::{Itertools, MinMaxResult};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Account, Cohort, Stage, Workload};
use crate::model::{DEFAULT_QUEUE, Flaw, Labels, Name, QueueSpec, Reason, Tree, closest};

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
        // Pods that run speak first, so that a stray newcomer cannot upset a running gang.
        let sound =
            |cohort: &&Cohort| cohort.count(Stage::LIVE) > 0 && cohort.traits.terms.flaw.is_none();
        let mut voters: SmallVec<[&Cohort; 2]> = workload.cohorts.iter().filter(sound).collect();
        if voters.is_empty() {
            voters.extend(&workload.cohorts);
        }
        voters.sort_by_key(|cohort| (cohort.count(Stage::SENT) == 0, &cohort.traits.terms.queue));
        let running = workload.count(Stage::SENT) > 0;
        let terms = || voters.iter().map(|cohort| &cohort.traits.terms);
        let spec = workload.spec();
        let mut flaw = spec.and_then(|spec| spec.flaw.clone()).map(Flaw::Unreadable);

        let described = spec.and_then(|spec| spec.queue.as_ref());
        let mut labelled = terms().filter_map(|terms| terms.queue.as_ref());
        let queue = described.or_else(|| labelled.next());
        if let Some(queue) = queue.filter(|_| described.is_none() && !running)
            && let Some(other) = labelled.find(|other| *other != queue)
        {
            flaw.get_or_insert(Flaw::MixedQueues(queue.clone(), other.clone()));
        }
        let queue = queue.or_else(|| self.namespaces.get(&workload.name.namespace)?.queue.as_ref());

        let mut priority = terms().map(|terms| terms.priority).max().unwrap_or(0);
        if let Some(class) = spec.and_then(|spec| spec.priority_class.as_ref()) {
            if let Some(&value) = self.priority_classes.get(class) {
                priority = value;
            } else {
                let closest = closest(class, self.priority_classes.keys());
                flaw.get_or_insert(Flaw::UnknownPriorityClass { class: class.clone(), closest });
            }
        }

        let stated = spec.and_then(|spec| spec.min_member);
        let annotated = terms().filter_map(|terms| terms.min_member).minmax();
        let tree = match (workload.gang.as_ref().map(|gang| &gang.tree), stated, annotated) {
            (None, ..) => Some(Tree::flat(1)),
            (Some(Some(Ok(tree))), ..) => Some(tree.clone()),
            (Some(Some(Err(error))), ..) => {
                flaw.get_or_insert(error.clone());
                None
            }
            (_, Some(minimum), _) | (_, _, MinMaxResult::OneElement(minimum)) => {
                Some(Tree::flat(minimum))
            }
            (_, _, MinMaxResult::MinMax(least, most)) => {
                if least != most && !running {
                    flaw.get_or_insert(Flaw::MixedMinimums(least, most));
                }
                Some(Tree::flat(least))
            }
            (_, _, MinMaxResult::NoElements) => spec.map(|_| Tree::flat(1)),
        };

        let unknown =
            || tree.is_none().then(|| Reason::NoMinimum { gang: workload.name.name.clone() });
        let protected = spec.and_then(|spec| spec.protected);
        Charter {
            account: Account {
                queue: queue.cloned().unwrap_or(DEFAULT_QUEUE),
                protected: protected.unwrap_or_else(|| terms().any(|terms| terms.protected)),
            },
            priority,
            bar: flaw.map(Reason::Invalid).or_else(unknown),
            tree: tree.unwrap_or_else(|| Tree::flat(1)),
            described_queue: described.is_some(),
        }
    }
}
