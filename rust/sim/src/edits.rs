//! What a scenario does to the cluster's objects, with the checker told of each change.

use muster_kube::Kind;
use serde_json::{Value, json};

use crate::objects::{NAMESPACE, Node, Pod, Queue};
use crate::sim::Sim;

impl Sim {
    /// Creates or replaces a node. A new one comes with its CSINode and the report of its zones.
    pub fn add_node(&mut self, node: Node) {
        let is_new = !self.cluster.nodes.contains_key(&node.name);
        if !is_new {
            self.checker.note_change(&node.name, self.cluster.now);
        } else if self.is_scheduler_up() {
            self.checker.note_join(&node, self.cluster.now);
        }
        self.cluster.put(Kind::Node, node.manifest());
        node.csi_manifest().into_iter().for_each(|csi| self.cluster.put(Kind::CsiNode, csi));
        let has_new_zones = is_new && node.numa.is_some();
        self.cluster.nodes.insert(node.name.clone(), node);
        if has_new_zones {
            self.report_zones();
        }
    }

    pub fn change_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let mut node = self.cluster.nodes[name].clone();
        change(&mut node);
        self.add_node(node);
    }

    /// Creates or replaces a queue.
    pub fn add_queue(&mut self, queue: Queue) {
        self.checker.note_queue_change(self.cluster.now);
        self.cluster.put(Kind::Queue, queue.manifest());
        self.cluster.queues.insert(queue.name.clone(), queue);
    }

    pub fn add_group(&mut self, name: &str, spec: Value) {
        self.apply(
            Kind::PodGroup,
            json!({"metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec}),
        );
    }

    /// Creates or replaces an object that the checker need not know.
    pub fn apply(&mut self, kind: Kind, manifest: Value) {
        self.cluster.put(kind, manifest);
    }

    /// Removes an object that is no pod.
    pub fn remove(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::Node => {
                self.checker.note_change(name, self.cluster.now);
                self.cluster.nodes.remove(name);
            }
            Kind::Queue => {
                self.checker.note_queue_change(self.cluster.now);
                self.cluster.queues.remove(name);
            }
            _ => {}
        }
        self.cluster.remove(kind, name);
    }

    pub fn submit(&mut self, pods: impl IntoIterator<Item = Pod>) {
        for pod in pods {
            let (name, node) = (pod.name.clone(), pod.node.clone());
            self.cluster.create_pod(pod, false);
            if let Some(node) = node {
                self.checker.note_change(&node, self.cluster.now);
                self.admit(&name);
            }
        }
    }

    pub fn change_pod(&mut self, name: &str, change: impl FnOnce(Pod) -> Pod) {
        self.cluster.change_pod(name, |pod| pod.spec = change(pod.spec.clone()));
    }

    /// Makes a holder report another card.
    pub fn swap_card(&mut self, holder: &str, card: &str) {
        self.checker.note_loss(&self.cluster, holder);
        self.cluster.change_pod(holder, |pod| {
            (pod.reported, pod.devices) = (Some(card.to_owned()), vec![card.to_owned()])
        });
    }
}
