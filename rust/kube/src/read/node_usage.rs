//! What the agent of a node reports.

use muster_engine::model::{Amount, Name, Reading, Usage};
use serde::Deserialize;

use super::meta::{Key, Meta};
use super::{Audience, Object};
use crate::clock::parse_time;
use crate::colocation::Batch;
use crate::quantity;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawUsage {
    cpu: Name,
    memory: Name,
}

impl RawUsage {
    fn amounts(&self) -> Option<[Amount; 2]> {
        Some([quantity::parse(&self.cpu)?, quantity::parse(&self.memory)?])
    }

    /// `None` unless it has both.
    pub fn read(&self) -> Option<Usage> {
        self.amounts().map(|amounts| amounts.map(Amount::approximate))
    }

    /// With zero for what it lacks.
    pub fn or_zero(&self) -> Usage {
        [&self.cpu, &self.memory].map(|it| quantity::parse(it).map_or(0.0, Amount::approximate))
    }
}

#[derive(Deserialize)]
pub struct NodeUsage {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    time: Name,
    node: RawUsage,
    batch: RawUsage,
    reclaimable: RawUsage,
    pods: Vec<PodUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodUsage {
    namespace: Name,
    name: Name,
    cpu: Name,
    memory: Name,
}

impl Object for NodeUsage {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let (name, Spec { time, node, batch, reclaimable, pods }) =
            (&self.metadata.name, self.spec);
        let (time, batch) = (parse_time(&time), batch.or_zero());
        let reclaimable = reclaimable.amounts().map(Batch::of_cpu_and_memory);
        to.colocation.overcommit.saw_usage(name, time.zip(reclaimable));
        if !to.colocation.listens_to_agents() {
            return;
        }
        // Batch pods give way, so what they use keeps no pod off a node.
        let used = node.read().map(|all| [0, 1].map(|at| (all[at] - batch[at]).max(0.0)));
        to.engine.observe_reading(name, time.zip(used).map(|(time, used)| Reading { time, used }));
        to.engine.observe_pod_use(name, |pod| {
            let own =
                pods.iter().find(|it| (&it.name, &it.namespace) == (&pod.name, &pod.namespace))?;
            RawUsage { cpu: own.cpu.clone(), memory: own.memory.clone() }.read()
        });
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.colocation.overcommit.saw_usage(&key.name, None);
        if to.colocation.listens_to_agents() {
            to.engine.observe_reading(&key.name, None);
        }
    }
}
