//! Random nodes, queues and workloads.

use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::json;

use crate::cluster::PodState;
use crate::objects::{Node, Pod, Queue, node, pod, queue};
use crate::{SECOND, Sim};

/// The disruption budget that some random workloads name.
pub const BUDGET: &str = "some";

impl Sim {
    pub(crate) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).expect("there are choices")
    }

    pub(crate) fn some_pod(&mut self, filter: impl Fn(&PodState) -> bool) -> Option<String> {
        let names: Vec<_> = self
            .cluster
            .pods
            .values()
            .filter(|pod| filter(pod))
            .map(|pod| pod.spec.name.clone())
            .collect();
        names.choose(&mut self.random).cloned()
    }

    pub(crate) fn random_node(&mut self, index: usize) -> Node {
        let node = node(&format!("n{index}"), self.one_of(&[1, 2, 4, 4, 8]))
            .host(self.one_of(&[8, 32]), self.one_of(&[32, 128]))
            .card(self.one_of(&[16_384, 40_960]))
            .label("zone", self.one_of(&["east", "west"]));
        let pods = self.one_of(&[6, 110, 110]);
        self.node_with_rules(Node { pods, ..node })
    }

    pub(crate) fn random_queue(&mut self, name: &str, parent: Option<&str>) -> Queue {
        let guarantee = self.one_of(&[None, Some(1500), Some(4000)]);
        let limit = self.one_of(&[None, None, Some(4500), Some(9000)]);
        let parent = parent.map(str::to_owned);
        let min_runtime = self.one_of(&[None, None, None, Some(20 * SECOND)]);
        let spec =
            json!({"weight": self.one_of(&[0, 1, 1, 3]), "priority": self.one_of(&[0, 0, 1])});
        Queue { guarantee, limit, parent, min_runtime, ..queue(name).with(spec) }
    }

    fn random_pod(&mut self, name: &str) -> Pod {
        let pod = pod(name, 0).host(self.one_of(&[0, 1, 1, 4]), self.one_of(&[0, 2, 16]));
        let pod = match self.random.random_range(0..10) {
            0 => pod,
            1..=5 => Pod { gpus: self.one_of(&[1, 1, 2, 4]), ..pod },
            6..=7 => {
                pod.fraction(self.one_of(&[100, 300, 500, 700])).cards(self.one_of(&[1, 1, 1, 2]))
            }
            _ => pod.gpu_memory(self.one_of(&[1800, 8192, 20_480])),
        };
        let pod = if self.random.random_bool(0.15) { pod.select("zone", "east") } else { pod };
        pod.exits_in(self.one_of(&[10, 2 * SECOND, 30 * SECOND]))
    }

    pub(crate) fn random_workload(&mut self, name: &str, queue: &str) -> Vec<Pod> {
        let (size, is_uniform) = (self.one_of(&[1, 1, 1, 2, 3, 4]), self.random.random_bool(0.6));
        let minimum = self.one_of(&[size, size, size.max(2) - 1]);
        let (priority, preempts) = (self.one_of(&[0, 0, 10, 20]), self.random.random_bool(0.9));
        let budget = self.random.random_bool(0.15).then(|| BUDGET.to_owned());
        let (protected, recreated) = (self.random.random_bool(0.1), self.random.random_bool(0.6));
        let first = self.random_pod(name);
        let member = |index| {
            let shape = if is_uniform { first.clone() } else { self.random_pod(name) };
            let pod = Pod {
                name: format!("{name}-{index}"),
                protected,
                recreated,
                preempts,
                budget: budget.clone(),
                ..shape
            }
            .queue(queue)
            .priority(priority);
            if size > 1 { pod.gang(name, minimum) } else { pod }
        };
        let pods = (0..size).map(member).collect();
        self.workload_with_rules(pods)
    }
}
