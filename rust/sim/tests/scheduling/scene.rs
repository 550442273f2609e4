//! Setting up a case, and reading its outcome.

use muster_kube::Kind;
pub use muster_sim::{
    HOST, MINUTE, Node, Phase, Pod, Queue, SECOND, Sim, budget, gang, job, node, pod, queue,
};
pub use serde_json::{Value, json};

pub const GPU: &str = "nvidia.com/gpu";
pub const HOUR: i64 = 60 * MINUTE;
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

/// Zones `A`, `B`, ... of racks of nodes, each given by its GPUs. Racks are lettered from `a` throughout,
/// and a rack's nodes are `a0`, `a1`, ... The levels are `zone` and `rack`.
pub fn zones(zones: &[&[&[u64]]]) -> Sim {
    let mut sim = cluster([]);
    sim.configure(json!({"topology": {"levels": ["zone", "rack"]}}));
    let racks = zones
        .iter()
        .zip('A'..)
        .flat_map(|(racks, zone)| racks.iter().map(move |rack| (rack, zone)));
    for ((sizes, zone), rack) in racks.zip('a'..) {
        for (index, &gpus) in sizes.iter().enumerate() {
            let node = node(&format!("{rack}{index}"), gpus).label("zone", &zone.to_string());
            sim.add_node(node.label("rack", &rack.to_string()));
        }
    }
    sim
}

/// As [`zones`], with one zone.
pub fn racks(racks: &[&[u64]]) -> Sim {
    zones(&[racks])
}

/// A member of the gang of its own name.
pub fn member(gang: &str, gpus: u64, minimum: u64) -> Pod {
    pod(gang, gpus).gang(gang, minimum)
}

/// For each node, a pod of that name with an `x` before it, which takes so many GPUs there.
pub fn fillers(nodes: &[&str], gpus: u64) -> Vec<Pod> {
    nodes.iter().map(|node| pod(&format!("x{node}"), gpus).on(node)).collect()
}

pub trait Scene {
    fn queues(self, queues: impl IntoIterator<Item = Queue>) -> Self;
    /// Submits the pods and lets two seconds pass, so that no timer runs out and later pods are younger.
    fn launch(&mut self, pods: impl IntoIterator<Item = Pod>);
    /// Submits the pods, settles, and restarts the scheduler.
    fn play(&mut self, pods: impl IntoIterator<Item = Pod>);
    /// The pods, holders aside, that run and whose names start with `prefix`.
    fn running(&self, prefix: &str) -> Vec<&str>;
    fn node_of(&self, pod: &str) -> Option<&str>;
    /// The value of this node label for each of [`Scene::running`], all in a row.
    fn seats(&self, prefix: &str, key: &str) -> String;
    /// The same for a label of one letter, in the order of the alphabet.
    fn spans(&self, prefix: &str, key: &str) -> String;
    fn message(&self, pod: &str) -> &str;
    #[track_caller]
    fn assert_waits(&self, pod: &str, reason: &str, says: &str);
    fn status(&self, kind: Kind, name: &str) -> &Value;
    fn count(&self, purpose: &str) -> usize;
    fn holder_names(&self) -> Vec<String>;
    /// The pods that were evicted, by name.
    fn victims(&self) -> Vec<&str>;
    /// The specs of the EvictionRecords.
    fn records(&self) -> Vec<&Value>;
    /// The causes that those give, each once.
    fn causes(&self) -> Vec<&str>;
    /// The node of each hold in the stored claims of this kind.
    fn held(&self, kind: &str) -> Vec<&str>;
    /// The object of each Event with this reason.
    fn told(&self, reason: &str) -> Vec<&str>;
}

fn sorted<'a>(texts: impl Iterator<Item = &'a Value>) -> Vec<&'a str> {
    let mut texts: Vec<&str> = texts.map(|text| text.as_str().unwrap()).collect();
    texts.sort_unstable();
    texts
}

impl Scene for Sim {
    fn queues(mut self, queues: impl IntoIterator<Item = Queue>) -> Self {
        queues.into_iter().for_each(|queue| self.add_queue(queue));
        self
    }

    fn launch(&mut self, pods: impl IntoIterator<Item = Pod>) {
        self.submit(pods);
        self.run_for(2 * SECOND);
    }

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

    fn seats(&self, prefix: &str, key: &str) -> String {
        let value = |pod| self.cluster.nodes[self.node_of(pod).unwrap()].labels[key].as_str();
        self.running(prefix).into_iter().map(value).collect()
    }

    fn spans(&self, prefix: &str, key: &str) -> String {
        let mut letters: Vec<char> = self.seats(prefix, key).chars().collect();
        letters.sort_unstable();
        letters.into_iter().collect()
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

    fn victims(&self) -> Vec<&str> {
        let mut victims: Vec<&str> = self.evicted.iter().map(String::as_str).collect();
        victims.sort_unstable();
        victims
    }

    fn records(&self) -> Vec<&Value> {
        self.cluster.all(Kind::EvictionRecord).map(|record| &record["spec"]).collect()
    }

    fn causes(&self) -> Vec<&str> {
        let mut causes = sorted(self.records().into_iter().map(|record| &record["cause"]));
        causes.dedup();
        causes
    }

    fn held(&self, kind: &str) -> Vec<&str> {
        let claims = self.cluster.all(Kind::GangRecord).map(|record| &record["spec"]["claim"]);
        let holds = claims
            .filter(|claim| claim["kind"] == kind)
            .flat_map(|claim| claim["holds"].as_array().unwrap());
        sorted(holds.map(|hold| &hold["node"]))
    }

    fn told(&self, reason: &str) -> Vec<&str> {
        let events = self.cluster.events.iter().filter(|event| event["reason"] == reason);
        sorted(events.map(|event| &event["involvedObject"]["name"]))
    }
}
