//! The built-in objects that describe the cluster: nodes, namespaces and priority classes.

use muster_engine::model::{self, Amount, MEASURED, Name, NodeSpec, Taint, TaintEffect};
use serde::Deserialize;

use super::fit::{ResourceList, round_as_the_kubelet_does};
use super::meta::{Key, Meta};
use super::rules::taint_effect;
use super::{Audience, Object, rates};
use crate::colocation::{Batch, ShownNode};
use crate::names;

#[derive(Deserialize)]
pub struct Node {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<RawTaint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawTaint {
    key: Name,
    value: Name,
    effect: Name,
}

impl RawTaint {
    pub fn read(&self) -> Option<Taint> {
        let Self { key, value, effect } = self;
        Some(Taint { key: key.clone(), value: value.clone(), effect: taint_effect(effect)? })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: ResourceList,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: Name,
    status: Name,
}

impl Node {
    /// The node controller adds the taints for a cordon and for a node that is not ready, but only
    /// after a while.
    fn taints(&self) -> Vec<Taint> {
        let ready = self.status.conditions.iter().find(|condition| condition.kind == "Ready");
        let unready = match ready.map(|condition| condition.status.as_str()) {
            None | Some("True") => None,
            Some("False") => Some(names::NOT_READY),
            Some(_) => Some(names::UNREACHABLE),
        };
        let implied = self.spec.unschedulable.then_some(names::CORDONED).into_iter().chain(unready);
        let implied = implied.map(|key| Taint {
            key: key.into(),
            value: Name::default(),
            effect: TaintEffect::NoSchedule,
        });
        let stated = self.spec.taints.iter().filter_map(RawTaint::read);
        let mut taints: Vec<_> = implied.chain(stated).collect();
        taints.sort();
        taints.dedup();
        taints
    }
}

impl Object for Node {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(mut self, to: &mut Audience<'_>) {
        let mebibytes =
            self.metadata.label(names::CARD_MEMORY).and_then(|value| value.parse::<u32>().ok());
        let (name, mut taints) = (self.metadata.name.clone(), self.taints());
        // That one is for other schedulers' pods.
        let pool = to.grouping.pool.name();
        taints.retain(|taint| taint.key != names::POOL || Some(&taint.value) != pool);
        let is_ours = to.other_pool(&self.metadata).is_none();
        let closes = |taint: &Taint| names::CLOSING.contains(&taint.key.as_str());
        let capacity = round_as_the_kubelet_does(&self.status.allocatable.amounts().collect());
        let is_marked = self.metadata.annotations.get(names::OVERCOMMIT).is_some();
        let units =
            |name| (capacity.get(&names::resource(name)).nanos() / Amount::ONE.nanos()) as u64;
        let size = Batch::of_cpu_and_memory(MEASURED.map(|each| capacity.get(&each)));
        let batch = is_marked.then(|| Batch(names::BATCH.map(units)));
        to.colocation.overcommit.saw_node(&name, is_ours.then_some(ShownNode { size, batch }));
        let spec = NodeSpec {
            site: to.grouping.arrivals.site(&name, is_ours, to.engine),
            is_closed: taints.iter().any(closes),
            taints,
            rates: rates::of_node(&self.metadata, &capacity),
            capacity,
            card_memory: mebibytes
                .filter(|&size| size > 0)
                .map(|size| Amount::units(u64::from(size) << 20)),
            labels: to.grouping.levels.label(&name, self.metadata.take_labels()),
            ..NodeSpec::default()
        };
        to.engine.observe_node(&name, Some(spec));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.grouping.arrivals.forget(&key.name);
        to.colocation.overcommit.saw_node(&key.name, None);
        to.engine.observe_node(&key.name, None);
    }
}

#[derive(Deserialize)]
pub struct Namespace {
    metadata: Meta,
}

impl Object for Namespace {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(mut self, to: &mut Audience<'_>) {
        let (queue, labels) =
            (self.metadata.label(names::QUEUE).cloned(), self.metadata.take_labels());
        to.engine.observe_namespace(&self.metadata.name, Some(labels), queue);
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_namespace(&key.name, None, None);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PriorityClass {
    metadata: Meta,
    #[serde(default)]
    value: i32,
    #[serde(default)]
    preemption_policy: Name,
    #[serde(default)]
    global_default: bool,
}

impl Object for PriorityClass {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let class = model::PriorityClass {
            value: self.value,
            never_preempts: self.preemption_policy == "Never",
        };
        let (name, default) = (&self.metadata.name, &mut to.grouping.default_priority_class);
        let was_default = default.take_if(|it| it == name).is_some();
        *default = self.global_default.then(|| name.clone()).or(default.take());
        if to.engine.priority_class(name) != Some(class) || was_default != self.global_default {
            to.grouping.touch_foreign();
        }
        to.engine.observe_priority_class(&self.metadata.name, Some(class));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.grouping.default_priority_class.take_if(|name| *name == key.name);
        to.grouping.touch_foreign();
        to.engine.observe_priority_class(&key.name, None);
    }
}
