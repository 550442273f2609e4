//! A pod's placement rules. Pods select each other by the label `app`, within their namespace.

use serde_json::{Value, json};

use super::{Pod, merge};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// The pods of an app, in one domain of a node label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub app: &'static str,
    pub key: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub app: Option<&'static str>,
    pub near: Vec<Term>,
    pub apart: Vec<Term>,
    /// With its `maxSkew`.
    pub spread: Option<(Term, usize)>,
    pub required: Option<&'static str>,
    pub preferred: Option<&'static str>,
    /// Their size, and their required level.
    pub segments: Option<(u64, &'static str)>,
    pub rank: Option<u64>,
    pub subgroup: Option<String>,
    pub claims: Vec<String>,
}

impl Pod {
    fn ruled(mut self, change: impl FnOnce(&mut Rules)) -> Self {
        change(&mut self.rules);
        self
    }

    pub fn app(self, app: &'static str) -> Self {
        self.ruled(|rules| rules.app = Some(app))
    }

    /// Required pod affinity.
    pub fn near(self, app: &'static str, key: &'static str) -> Self {
        self.ruled(|rules| rules.near.push(Term { app, key }))
    }

    /// Required pod anti-affinity.
    pub fn apart(self, app: &'static str, key: &'static str) -> Self {
        self.ruled(|rules| rules.apart.push(Term { app, key }))
    }

    /// Topology spread with `DoNotSchedule`.
    pub fn spread(self, app: &'static str, key: &'static str, max_skew: usize) -> Self {
        self.ruled(|rules| rules.spread = Some((Term { app, key }, max_skew)))
    }

    pub fn requires(self, level: &'static str) -> Self {
        self.ruled(|rules| rules.required = Some(level))
    }

    pub fn prefers(self, level: &'static str) -> Self {
        self.ruled(|rules| rules.preferred = Some(level))
    }

    pub fn segments(self, size: u64, level: &'static str) -> Self {
        self.ruled(|rules| rules.segments = Some((size, level)))
    }

    pub fn rank(self, rank: u64) -> Self {
        self.ruled(|rules| rules.rank = Some(rank))
    }

    pub fn subgroup(self, subgroup: &str) -> Self {
        self.ruled(|rules| rules.subgroup = Some(subgroup.to_owned()))
    }

    pub fn mounts(self, claim: &str) -> Self {
        self.ruled(|rules| rules.claims.push(claim.to_owned()))
    }

    /// As [`Pod::times`], and each has its index as its rank.
    pub fn ranked(self, count: usize) -> Vec<Self> {
        self.times(count).into_iter().zip(0..).map(|(pod, rank)| pod.rank(rank)).collect()
    }
}

impl Term {
    fn manifest(&self) -> Value {
        json!({"labelSelector": {"matchLabels": {"app": self.app}}, "topologyKey": self.key})
    }
}

impl Rules {
    pub(super) fn write_into(&self, pod: &mut Value) {
        let text = |text: Option<&str>| text.map(str::to_owned);
        let segments = self.segments.unzip();
        let keys = [
            ("labels", "app", text(self.app)),
            ("labels", "muster.sh/subgroup", self.subgroup.clone()),
            ("labels", "muster.sh/rank", self.rank.map(|rank| rank.to_string())),
            ("annotations", "muster.sh/topology-required", text(self.required)),
            ("annotations", "muster.sh/topology-preferred", text(self.preferred)),
            ("annotations", "muster.sh/segment-size", segments.0.map(|size| size.to_string())),
            ("annotations", "muster.sh/segment-topology-required", text(segments.1)),
        ];
        for (map, key, value) in keys {
            if let Some(value) = value {
                pod["metadata"][map][key] = value.into();
            }
        }
        let spec = &mut pod["spec"];
        for (kind, terms) in [("podAffinity", &self.near), ("podAntiAffinity", &self.apart)] {
            if !terms.is_empty() {
                spec["affinity"][kind][REQUIRED] = terms.iter().map(Term::manifest).collect();
            }
        }
        if let Some((term, max_skew)) = &self.spread {
            let mut constraint = json!({"maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule"});
            merge(&mut constraint, &term.manifest());
            spec["topologySpreadConstraints"] = json!([constraint]);
        }
        if !self.claims.is_empty() {
            let volume =
                |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
            spec["volumes"] = self.claims.iter().map(volume).collect();
        }
    }
}
