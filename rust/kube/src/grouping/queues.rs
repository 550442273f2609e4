//! Queues from every source, under one set of names. Muster's own go first.

use std::collections::BTreeMap;

use muster_engine::Engine;
use muster_engine::model::{Name, QueueSpec, Resource, Time};
use serde_json::Value;

use crate::owners::is_blank;
use crate::read::queue_spec;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ForeignQueue {
    /// That of the equivalent Queue of Muster's.
    pub spec: Value,
    /// The namespaces whose pods it takes if they name no queue.
    pub namespaces: Vec<Name>,
    pub flaw: Option<String>,
}

impl ForeignQueue {
    /// Leaves out the fields that say nothing.
    pub fn new(mut spec: Value) -> Self {
        spec.as_object_mut().into_iter().for_each(|spec| spec.retain(|_, it| !is_blank(it)));
        Self { spec, ..Self::default() }
    }
}

/// A set of resources, in which all but GPUs, CPU and memory count as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kinds(u8);

impl Kinds {
    pub const GPU: Self = Self(1);
    pub const MAIN: Self = Self(0b111);

    pub fn of(resource: &Resource) -> Self {
        match resource.plain() {
            Resource::Gpu => Self::GPU,
            Resource::Cpu => Self(0b10),
            Resource::Memory => Self(0b100),
            Resource::Pods => Self(0),
            // Slices of a card are charged as GPUs.
            Resource::Other(name) if name.starts_with("nvidia.com/") => Self::GPU,
            _ => Self(0b1000),
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// The dialect, creation time and namespace of a foreign queue. Of those with one name, the first counts.
type Origin = Option<(usize, Time, Name)>;

#[derive(Default)]
pub struct Queues {
    specs: BTreeMap<Name, BTreeMap<Origin, (QueueSpec, Vec<Name>)>>,
    by_namespace: BTreeMap<Name, Name>,
}

impl Queues {
    /// Returns whether pods may belong elsewhere now.
    pub fn observe_own(
        &mut self,
        name: &Name,
        spec: Option<QueueSpec>,
        engine: &mut Engine,
    ) -> bool {
        self.observe(name, None, spec.map(|spec| (spec, Vec::new())), engine)
    }

    /// The same, for another system's.
    pub fn observe_foreign(
        &mut self,
        name: &Name,
        origin: (usize, Time, Name),
        queue: Option<ForeignQueue>,
        engine: &mut Engine,
    ) -> bool {
        let read = |ForeignQueue { spec, namespaces, flaw }| {
            let spec = queue_spec(&spec);
            (QueueSpec { flaw: Option::map(flaw, Into::into).or(spec.flaw), ..spec }, namespaces)
        };
        self.observe(name, Some(origin), queue.map(read), engine)
    }

    fn observe(
        &mut self,
        name: &Name,
        origin: Origin,
        queue: Option<(QueueSpec, Vec<Name>)>,
        engine: &mut Engine,
    ) -> bool {
        let before = (self.exists(name), self.guaranteed(name));
        let all = self.specs.entry(name.clone()).or_default();
        let place =
            |origin: &Origin| origin.clone().map(|(dialect, _, namespace)| (dialect, namespace));
        let known = all.keys().find(|known| place(known) == place(&origin)).cloned();
        let namespaces = known.and_then(|it| all.remove(&it)).map(|(_, it)| it).unwrap_or_default();
        let is_remapped = queue.as_ref().map_or(&[][..], |(_, it)| it) != namespaces;
        all.extend(queue.map(|queue| (origin, queue)));
        engine.observe_queue(name, all.values().next().map(|(spec, _)| spec.clone()));
        if all.is_empty() {
            self.specs.remove(name);
        }
        if is_remapped {
            let each = self.specs.iter().flat_map(|(name, all)| {
                all.values()
                    .flat_map(|(_, it)| it)
                    .map(|namespace| (namespace.clone(), name.clone()))
            });
            let (own, listed): (Vec<_>, Vec<_>) =
                each.partition(|(namespace, name)| namespace == name);
            self.by_namespace = listed.into_iter().chain(own).collect();
        }
        is_remapped || before != (self.exists(name), self.guaranteed(name))
    }

    /// Whether another foreign queue of this name counts in place of this one.
    pub fn is_shadowed(&self, name: &Name, origin: &(usize, Time, Name)) -> bool {
        let first = self.specs.get(name).and_then(|all| all.keys().next()?.as_ref());
        first.is_some_and(|first| first != origin)
    }

    pub fn exists(&self, name: &Name) -> bool {
        self.specs.contains_key(name)
    }

    pub fn guaranteed(&self, name: &Name) -> Kinds {
        let first = self.specs.get(name).and_then(|all| all.values().next());
        let named = first.into_iter().flat_map(|(spec, _)| spec.guarantee.keys());
        named.map(Kinds::of).fold(Kinds::default(), Kinds::and)
    }

    pub fn of_namespace(&self, namespace: &Name) -> Option<Name> {
        self.by_namespace.get(namespace).cloned()
    }
}
