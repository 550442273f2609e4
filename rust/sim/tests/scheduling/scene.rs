//! Setting up a case, and reading its outcome.

use muster_kube::Kind;
pub use muster_sim::{Node, Phase, Pod, SECOND, Sim, gang, node, pod, queue};
pub use serde_json::{Value, json};

pub const GPU: &str = "nvidia.com/gpu";
pub const MINUTE: i64 = 60 * SECOND;
pub const NONE: [&str; 0] = [];

pub fn cluster(nodes: impl IntoIterator<Item = Node>) -> Sim {
    let mut sim = Sim::new(1);
    nodes.into_iter().for_each(|node| sim.add_node(node));
    sim
}

/// `count` nodes `n0`, `n1`, ... of so many GPUs.
pub fn nodes(count: usize, gpus: u64) -> Vec<Node> {
    (0..count).map(|index| node(&format!("n{index}"), gpus)).collect()
}

pub trait Scene {
    /// Submits the pods, settles, and restarts the scheduler.
    fn play(&mut self, pods: impl IntoIterator<Item = Pod>);
    /// The pods, holders aside, that run and whose names start with `prefix`.
    fn running(&self, prefix: &str) -> Vec<&str>;
    fn node_of(&self, pod: &str) -> Option<&str>;
    fn message(&self, pod: &str) -> &str;
    #[track_caller]
    fn assert_waits(&self, pod: &str, reason: &str, says: &str);
    fn status(&self, kind: Kind, name: &str) -> &Value;
    fn count(&self, purpose: &str) -> usize;
    fn holder_names(&self) -> Vec<String>;
}

impl Scene for Sim {
    fn play(&mut self, pods: impl IntoIterator<Item = Pod>) {
        self.submit(pods);
        self.settle_and_restart();
    }

    fn running(&self, prefix: &str) -> Vec<&str> {
        let running = self
            .cluster
            .pods
            .iter()
            .filter(|(name, pod)| pod.runs() && !pod.is_holder && name.starts_with(prefix));
        running.map(|(name, _)| name.as_str()).collect()
    }

    fn node_of(&self, pod: &str) -> Option<&str> {
        self.cluster.pods[pod].node.as_deref()
    }

    fn message(&self, pod: &str) -> &str {
        self.cluster.pods[pod].why().map_or("", |(_, message)| message)
    }

    fn assert_waits(&self, pod: &str, reason: &str, says: &str) {
        let why = self.cluster.pods[pod].why();
        assert!(why.is_some_and(|why| why.0 == reason && why.1.contains(says)), "{pod}: {why:?}");
    }

    fn status(&self, kind: Kind, name: &str) -> &Value {
        &self.cluster.object(kind, name).unwrap()["status"]
    }

    fn count(&self, purpose: &str) -> usize {
        self.requests.iter().filter(|request| request.purpose == purpose).count()
    }

    fn holder_names(&self) -> Vec<String> {
        self.cluster.holders().map(|holder| holder.spec.name.clone()).collect()
    }
}
