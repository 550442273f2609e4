//! Kueue's objects, while Muster stands in for it: the queues and flavors that they come to, and where its labels
//! lead.
//!
//! A cluster may serve each kind in two versions, and one of them only for as long as Kueue's own webhook converts
//! to it. Both are read, and one counts: the newer, unless that cannot be listed or shows nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use muster_engine::Engine;
use muster_engine::model::{Inlet, Name, Terms, Time, closest};
use smol_str::format_smolstr;

use super::{Grouping, Wishes};
use crate::dialect::kueue::{self, Assembly, Meter, Part};
use crate::dialect::{DIALECTS, Note, System};
use crate::names::quoted;
use crate::read::Key;
use crate::report::{Regarding, suggest};

/// One kind in one version.
#[derive(Default)]
struct Version {
    is_listed: bool,
    /// It has had an object, so that it is served.
    is_served: bool,
    parts: BTreeMap<Key, (Regarding, Part)>,
}

#[derive(Default)]
pub struct Kueue {
    /// By dialect.
    versions: BTreeMap<usize, Version>,
    /// The dialect that counts for each kind that has had objects.
    chosen: BTreeMap<&'static str, usize>,
    pub(super) has_changed: bool,
    /// What the engine was told.
    assembly: Assembly,
}

/// How the engine knows a LocalQueue.
pub fn inlet_name(Key { namespace, name }: &Key) -> Name {
    format_smolstr!("{namespace}/{name}")
}

pub fn is_inlet(queue: &str) -> bool {
    queue.contains('/')
}

impl Kueue {
    pub fn observe(&mut self, dialect: usize, key: &Key, part: Option<(Regarding, Part)>) {
        let Version { parts, is_served, .. } = self.versions.entry(dialect).or_default();
        *is_served |= part.is_some();
        let before = parts.remove(key).map(|(_, part)| part);
        self.has_changed |= before.as_ref() != part.as_ref().map(|(_, part)| part);
        parts.extend(part.map(|part| (key.clone(), part)));
    }

    pub fn set_listed(&mut self, dialect: usize, is_listed: bool) {
        let before = self.versions.get(&dialect).map(|version| version.is_listed);
        self.versions.entry(dialect).or_default().is_listed = is_listed;
        self.has_changed |= before != Some(is_listed);
    }

    /// Whether this is the version of its kind that counts.
    pub fn counts(&self, dialect: usize) -> bool {
        self.chosen.get(DIALECTS[dialect].kind) == Some(&dialect)
    }

    pub fn local_queue(&self, key: &Key) -> Option<(&Name, bool)> {
        match self.find("LocalQueue", key)? {
            (_, Part::LocalQueue { cluster_queue, is_stopped }) => {
                Some((cluster_queue, *is_stopped))
            }
            _ => None,
        }
    }

    pub fn meters(&self, cluster_queue: &Name) -> &[Meter] {
        self.assembly.meters.get(cluster_queue).map_or(&[], Vec::as_slice)
    }

    /// The queue that a LocalQueue leads to. For one that does not exist, a queue that does not either.
    pub(super) fn enter(&self, local_queue: &Key, terms: &mut Terms) -> Name {
        let name = inlet_name(local_queue);
        let Some((queue, is_closed)) = self.local_queue(local_queue) else { return name };
        terms.inlet = Some(Arc::new(Inlet { name, is_closed }));
        queue.clone()
    }

    /// Gives work the priority of its WorkloadPriorityClass, if it has one.
    pub(super) fn prioritize(&self, wishes: &mut Wishes, terms: &mut Terms) {
        const KIND: &str = "WorkloadPriorityClass";
        let stated = wishes.kueue_priority_class.as_deref();
        let Some(name) = stated.or(terms.inlet.as_ref().map(|_| kueue::DEFAULT)) else { return };
        if let Some((_, Part::PriorityClass(value))) = self.find(KIND, &cluster_key(name)) {
            terms.priority = *value;
        } else if stated.is_some() {
            let flaw = format!(
                "{KIND} {} not found{} Create it, or correct the label {}",
                quoted(name),
                suggest(&closest(name, self.parts(KIND).map(|(name, _)| name))),
                kueue::PRIORITY_CLASS
            );
            wishes.flaw.get_or_insert(flaw.into());
        }
    }

    fn find(&self, kind: &str, key: &Key) -> Option<&(Regarding, Part)> {
        self.versions[self.chosen.get(kind)?].parts.get(key)
    }

    fn parts(&self, kind: &str) -> impl Iterator<Item = (&Name, &Part)> + use<'_> {
        let parts = self.chosen.get(kind).into_iter().flat_map(|it| &self.versions[it].parts);
        parts.map(|(key, (_, part))| (&key.name, part))
    }

    /// Returns whether every kind is known. A version that is not served is listed too, and has no objects.
    fn choose(&mut self) -> bool {
        let kinds = self.versions.iter().into_group_map_by(|(at, _)| DIALECTS[**at].kind);
        let mut is_known = true;
        self.chosen.clear();
        for (kind, versions) in kinds {
            // One that can be listed no longer still shows what has been deleted since.
            let served = versions.iter().filter(|(_, version)| version.is_served);
            let best = served.min_by_key(|(_, it)| (!it.is_listed, it.parts.is_empty()));
            is_known &= best.map_or(versions.iter().all(|it| it.1.is_listed), |it| it.1.is_listed);
            self.chosen.extend(best.map(|(at, _)| (kind, **at)));
        }
        is_known
    }
}

impl Grouping {
    /// Tells the engine what Kueue's objects now come to, if they have changed.
    pub(super) fn follow_kueue(&mut self, engine: &mut Engine) {
        if !std::mem::take(&mut self.kueue.has_changed) {
            return;
        }
        let is_known = self.kueue.choose();
        self.set_queues_listed(System::Kueue, is_known);
        let kinds = ["ClusterQueue", "Cohort", "ResourceFlavor"];
        let mut after = kueue::assemble(kinds.into_iter().flat_map(|kind| self.kueue.parts(kind)));
        let before = std::mem::take(&mut self.kueue.assembly);

        // Any other system's queue of the same name goes first.
        let origin = (DIALECTS.len(), Time::default(), Name::default());
        for name in before.queues.keys().chain(after.queues.keys()).collect::<BTreeSet<_>>() {
            let now = after.queues.get(name);
            if before.queues.get(name) != now {
                let queue = now.map(|(.., queue)| queue.clone());
                self.queues.observe_foreign(name, origin.clone(), queue, engine);
            }
            if let Some((kind, own_name, _)) =
                now.filter(|_| self.queues.is_shadowed(name, &origin))
            {
                after.remarks.push((kind, own_name.clone(), Note::shadowed()));
            }
        }
        for (kind, name, note) in after.remarks.drain(..) {
            let about = self.kueue.find(kind, &cluster_key(&name)).map(|(about, _)| about);
            self.notes.extend(
                about
                    .into_iter()
                    .flat_map(|it| it.tellings(&it.object.uid, std::slice::from_ref(&note))),
            );
        }
        if after.flavors != self.foreign_flavors {
            (self.foreign_flavors, self.are_flavors_stale) = (after.flavors.clone(), true);
        }
        self.kueue.assembly = after;
        self.touch_foreign();
    }

    /// With what they ask of Kueue, if Muster stands in for that, and otherwise without. Doing it again changes nothing.
    pub fn heeded(&self, mut wishes: Wishes) -> Wishes {
        let is_taken_over = self.taken_over.contains(&System::Kueue);
        wishes.is_kueues &= !is_taken_over;
        match wishes.asks_of_kueue.take().filter(|_| is_taken_over) {
            Some(asks) => Wishes {
                max_runtime: wishes.max_runtime.or(asks.max_runtime),
                ..wishes.under(&asks)
            },
            None => wishes,
        }
    }
}

fn cluster_key(name: &str) -> Key {
    Key { namespace: Name::default(), name: name.into() }
}
