//! The nodes, and who has their cards.

use itertools::Itertools;
use muster_engine::model::{Amount, Name, Resource};
use muster_engine::{GpuUse, NodeSurvey};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::subject::nearest;
use super::{Asker, Refusal, number};
use crate::names::{self, quoted};
use crate::read::is_stand_in;
use crate::report::suggest;
use crate::scheduler::Scheduler;

#[derive(Serialize)]
pub struct Listing {
    levels: Vec<Name>,
    gpus: Value,
    nodes: Vec<Box<RawValue>>,
}

fn gpus(nodes: &[NodeSurvey<'_>]) -> Value {
    let sum = |of: fn(&NodeSurvey<'_>) -> Amount| {
        number(nodes.iter().map(of).fold(Amount::ZERO, |sum, it| sum + it))
    };
    json!({
        "capacity": sum(|it| it.capacity.gpus()),
        "used": sum(|it| it.used.gpus()),
        "free": sum(|it| it.free),
        "held": sum(|it| it.held),
        "stranded": sum(|it| it.stranded),
    })
}

fn row(node: &NodeSurvey<'_>, levels: &[Name], asker: &Asker) -> Value {
    let uses = |all: &[GpuUse<'_>]| -> Value {
        let each = |GpuUse { pod, queue, gpus }: &GpuUse<'_>| {
            let namespace = Some(&pod.namespace).filter(|it| asker.sees(it));
            let name = namespace.map(|_| &pod.name).filter(|_| !is_stand_in(&pod.uid));
            json!({"queue": queue, "namespace": namespace, "pod": name, "gpus": number(*gpus)})
        };
        all.iter().map(each).collect()
    };
    let room =
        |it| json!({"capacity": number(node.capacity.get(it)), "used": number(node.used.get(it))});
    let has = |key: &str| node.spec.taints.iter().any(|taint| taint.key == key);
    let state = match () {
        () if has(names::NOT_READY) || has(names::UNREACHABLE) => "NotReady",
        () if has(names::CORDONED) => "Cordoned",
        () => "Ready",
    };
    let cards = node.shared.iter();
    let cards = cards.map(
        |it| json!({"device": it.device, "free": number(it.free), "shares": uses(&it.shares)}),
    );
    json!({
        "name": node.name,
        "state": state,
        "flavor": node.spec.flavor.as_ref().filter(|it| !it.is_empty()),
        "domains": levels.iter().map(|key| node.spec.labels.get(key)).collect_vec(),
        "pods": node.pods,
        "gpus": gpus(std::slice::from_ref(node)),
        "cpu": room(&Resource::Cpu),
        "memory": room(&Resource::Memory),
        "whole": uses(&node.whole),
        "shared": cards.collect_vec(),
    })
}

impl Scheduler {
    /// Those that are named, or else all.
    pub(super) fn nodes(&self, names: &[Name], asker: &Asker) -> Result<Listing, Refusal> {
        names.iter().try_for_each(|name| self.find_node(name))?;
        let levels = self.engine.network_levels();
        let nodes =
            self.engine.survey_nodes().filter(|it| names.is_empty() || names.contains(it.name));
        let mut nodes = nodes.collect_vec();
        nodes.sort_by_cached_key(|it| {
            (levels.iter().map(|key| it.spec.labels.get(key)).collect_vec(), it.name)
        });
        let text = |node| to_raw_value(&row(node, &levels, asker)).expect("every key is a string");
        Ok(Listing { gpus: gpus(&nodes), nodes: nodes.iter().map(text).collect(), levels })
    }

    pub(super) fn find_node(&self, name: &Name) -> Result<(), Refusal> {
        let known = || self.engine.nodes().map(|(name, _)| name);
        known().contains(name).then_some(()).ok_or_else(|| {
            let near = suggest(&nearest(name, known()));
            Refusal::not_found(format!("node {} not found{near}", quoted(name)))
        })
    }
}
