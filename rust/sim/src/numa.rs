//! The kubelet's topology manager, and the reporter that publishes what is free in each zone.
//!
//! The zones of a node are alike, and list GPUs and CPUs.

use muster_kube::Kind;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Phase};
use crate::objects::{GPU, Node, Numa, Pod};
use crate::sim::{Action, Sim};

/// GPUs and exclusive CPUs, zone by zone.
pub type Zones = Vec<[u64; 2]>;

fn zone_size(node: &Node, numa: Numa) -> [u64; 2] {
    [node.gpus / numa.zones, node.cpus / numa.zones]
}

fn free_zones(cluster: &Cluster, node: &Node, numa: Numa) -> Zones {
    let mut free = vec![zone_size(node, numa); numa.zones as usize];
    for pod in cluster.pods_on(&node.name) {
        for (free, taken) in free.iter_mut().zip(&pod.zones) {
            *free = [0, 1].map(|resource| free[resource] - taken[resource]);
        }
    }
    free
}

/// The set of zones, a bit for each, that the policy grants.
fn grant(numa: Numa, size: [u64; 2], free: &Zones, ask: [u64; 2]) -> Option<u32> {
    let asked = || (0..2).filter(|&resource| ask[resource] > 0);
    let holds = |set: &u32| {
        let zones = || free.iter().enumerate().filter(|(zone, _)| set >> zone & 1 == 1);
        asked().all(|each| zones().map(|(_, free)| free[each]).sum::<u64>() >= ask[each])
    };
    let is_preferred = |set: u32| {
        asked().all(|each| ask[each].div_ceil(size[each].max(1)) == u64::from(set.count_ones()))
    };
    let narrowest = (1..1 << numa.zones).filter(holds).min_by_key(|set| set.count_ones());
    narrowest.filter(|&set| match numa.policy {
        "single-numa-node" => set.count_ones() == 1,
        "restricted" => is_preferred(set),
        _ => true,
    })
}

/// What the kubelet would give the pod now, or `None` if it would reject it.
pub fn align(cluster: &Cluster, node: &Node, pod: &Pod) -> Option<Zones> {
    let Some(numa) = node.numa else { return Some(Vec::new()) };
    let parts = if numa.scope == "pod" { 1 } else { pod.containers };
    let ask = [pod.gpus, if pod.guaranteed { pod.cpus } else { 0 }].map(|amount| amount / parts);
    let mut free = free_zones(cluster, node, numa);
    let mut taken = vec![[0; 2]; free.len()];
    for _ in 0..parts {
        let set = grant(numa, zone_size(node, numa), &free, ask)?;
        for (resource, mut missing) in ask.into_iter().enumerate() {
            for zone in (0..free.len()).filter(|zone| set >> zone & 1 == 1) {
                let part = missing.min(free[zone][resource]);
                free[zone][resource] -= part;
                taken[zone][resource] += part;
                missing -= part;
            }
        }
    }
    Some(taken)
}

fn report(cluster: &Cluster, node: &Node, numa: Numa) -> Value {
    let size = zone_size(node, numa);
    let zone = |(index, free): (usize, [u64; 2])| {
        let resource = |(each, name): (usize, &str)| {
            let (all, free) = (size[each].to_string(), free[each].to_string());
            json!({"name": name, "capacity": all, "allocatable": all, "available": free})
        };
        let resources: Value = [GPU, "cpu"].into_iter().enumerate().map(resource).collect();
        json!({"name": format!("node-{index}"), "type": "Node", "resources": resources})
    };
    let zones: Value = free_zones(cluster, node, numa).into_iter().enumerate().map(zone).collect();
    let attributes = [("topologyManagerPolicy", numa.policy), ("topologyManagerScope", numa.scope)]
        .map(|(name, value)| json!({"name": name, "value": value}));
    json!({"metadata": {"name": node.name}, "attributes": attributes, "zones": zones})
}

impl Sim {
    /// Admits a pod that has come to a node with zones, or fails it.
    pub(crate) fn align_pod(&mut self, name: &str) {
        let pod = &self.cluster.pods[name];
        let node = pod.node.as_ref().and_then(|node| self.cluster.nodes.get(node));
        let Some(node) = node.filter(|_| pod.takes_room()) else { return };
        if let Some(zones) = align(&self.cluster, node, &pod.spec) {
            self.cluster.change_pod(name, |pod| (pod.zones, pod.awaits_kubelet) = (zones, false));
        } else {
            self.checker.judge_rejection(&self.cluster, name);
            self.finish(name, Phase::Failed);
        }
    }

    pub(crate) fn wake_zone_reporter(&mut self) {
        if !self.is_report_due && self.cluster.nodes.values().any(|node| node.numa.is_some()) {
            self.is_report_due = true;
            self.after(self.report_lag, Action::ReportZones);
        }
    }

    /// Writes the reports that have changed.
    pub fn report_zones(&mut self) {
        let has_changed = |new: &Value| {
            let name = new["metadata"]["name"].as_str().expect("it is named");
            let old = self.cluster.object(Kind::NodeTopology, name);
            old.is_none_or(|old| ["zones", "attributes"].iter().any(|key| old[key] != new[key]))
        };
        let nodes = self.cluster.nodes.values();
        let reports = nodes.filter_map(|node| Some(report(&self.cluster, node, node.numa?)));
        for report in reports.filter(has_changed).collect::<Vec<_>>() {
            self.cluster.put(Kind::NodeTopology, report);
        }
    }
}
