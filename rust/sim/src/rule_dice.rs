//! Random placement rules, for a share of the seeds.

use rand::RngExt;
use serde_json::json;

use crate::objects::{DYNAMIC, HOST, Node, Pod, STATIC, claim, volume};
use crate::volumes::Provisioner;
use crate::{SECOND, Sim};

const APPS: [&str; 2] = ["x", "y"];
const KEYS: [&str; 3] = ["zone", "rack", HOST];

/// The kinds of rule that random nodes and workloads have.
#[derive(Clone, Copy, Default)]
pub(crate) struct Themes {
    topology: bool,
    neighbours: bool,
    volumes: bool,
    numa: bool,
}

impl Sim {
    /// Every third seed has rules. Returns how many more nodes those need to have a choice.
    pub(crate) fn choose_themes(&mut self, seed: u64) -> usize {
        if seed % 3 != 2 {
            return 0;
        }
        let [topology, neighbours, volumes, numa] =
            [0, 1, 2, 3].map(|theme| seed / 3 % 4 == theme || self.random.random_bool(0.25));
        self.themes = Themes { topology, neighbours, volumes, numa };
        self.configure(json!({"topology": {"levels": ["zone", "rack"]}}));
        self.report_lag = self.one_of(&[100, 5 * SECOND, 40 * SECOND]);
        if volumes {
            self.install_storage();
            self.add_bound_claim(claim("shared", STATIC, 1), volume("shared", 1));
            self.add_bound_claim(claim("sole", STATIC, 1).for_one_pod(), volume("sole", 1));
            for index in 0..6 {
                let (size, zone) = (self.one_of(&[1, 2, 4]), self.one_of(&["east", "west"]));
                self.add_volume(volume(&format!("free{index}"), size).at("zone", zone));
            }
        }
        2
    }

    /// The provisioner becomes quick, slow or silent, and may fail on a node.
    pub(crate) fn upset_provisioner(&mut self, node: &str) {
        if self.themes.volumes && self.random.random_bool(0.2) {
            let delay = self.one_of(&[Some(50), Some(SECOND), Some(20 * SECOND), None]);
            let fails_on = Vec::from_iter(self.random.random_bool(0.4).then(|| node.to_owned()));
            self.set_provisioner(Provisioner { delay, fails_on });
        }
    }

    pub(crate) fn node_with_rules(&mut self, mut node: Node) -> Node {
        let Themes { topology, neighbours, volumes, numa } = self.themes;
        if (topology || neighbours) && self.random.random_bool(0.9) {
            node = node.label("rack", self.one_of(&["r0", "r0", "r1"]));
        }
        if volumes {
            node.attach_limit = self.one_of(&[None, Some(1), Some(3)]);
        }
        if numa && node.gpus > 1 && self.random.random_bool(0.8) {
            let policy = self.one_of(&["single-numa-node", "restricted", "best-effort"]);
            node = node.numa(2, policy, self.one_of(&["container", "pod"]));
        }
        node
    }

    pub(crate) fn workload_with_rules(&mut self, mut pods: Vec<Pod>) -> Vec<Pod> {
        let Themes { topology, neighbours, volumes, numa } = self.themes;
        if topology && pods.len() > 1 && self.random.random_bool(0.8) {
            pods = self.with_topology(pods);
        }
        if neighbours && self.random.random_bool(0.7) {
            let (own, other, key) = (self.one_of(&APPS), self.one_of(&APPS), self.one_of(&KEYS));
            let (rule, max_skew) = (self.random.random_range(0..7), self.one_of(&[1, 1, 2]));
            let dress = |pod: Pod| match rule {
                0 | 1 => pod.app(own).apart(other, key),
                2 => pod.app(own).near(other, key),
                3 | 4 => pod.app(own).spread(own, key, max_skew),
                _ => pod.app(own),
            };
            pods = pods.into_iter().map(dress).collect();
        }
        if volumes && self.random.random_bool(0.5) {
            pods = pods.into_iter().map(|pod| self.with_claim(pod)).collect();
        }
        if numa && self.random.random_bool(0.6) {
            for pod in &mut pods {
                pod.guaranteed = pod.cpus > 0 && pod.gibibytes > 0;
            }
        }
        pods
    }

    fn with_topology(&mut self, pods: Vec<Pod>) -> Vec<Pod> {
        let (rule, level) = (self.random.random_range(0..8), self.one_of(&KEYS));
        let is_nested = rule == 7 && pods.len() > 2;
        if is_nested {
            let part = |name, size| json!({"name": name, "minMember": size, "topology": {"required": level}});
            let group = json!({
                "topology": {"required": "zone"},
                "minSubGroups": self.one_of(&[1, 2]),
                "subGroups": [part("0", 2), part("1", pods.len() - 2)],
            });
            self.add_group(pods[0].gang.as_ref().expect("it is a gang"), group);
        }
        let dress = |(pod, rank): (Pod, u64)| match rule {
            _ if is_nested => Pod { min_member: None, ..pod.subgroup(&(rank / 2).to_string()) },
            0 => pod.rank(rank).prefers(level),
            1 => pod.requires("zone").prefers("rack"),
            2 | 3 => pod.rank(rank).segments(2, level),
            _ => pod.rank(rank).requires(level),
        };
        pods.into_iter().zip(0..).map(dress).collect()
    }

    fn with_claim(&mut self, pod: Pod) -> Pod {
        let (own, size) = (format!("c-{}", pod.name), self.one_of(&[1, 2]));
        match self.random.random_range(0..10) {
            0 => return pod.mounts("shared"),
            1 => return pod.mounts("sole"),
            2 => {
                let zone = self.one_of(&["east", "west"]);
                self.add_bound_claim(
                    claim(&own, STATIC, size),
                    volume(&own, size).at("zone", zone),
                );
            }
            3 | 4 => self.add_claim(claim(&own, STATIC, size)),
            _ => self.add_claim(claim(&own, DYNAMIC, size)),
        }
        pod.mounts(&own)
    }
}
