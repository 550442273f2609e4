//! What Muster leaves on a job that it suspends: its gang, and a trimmed copy of one pod of each role. Copies of
//! real pods have all that admission added, which a template lacks.

use muster_engine::model::{
    GroupSpec, Name, PodFacts, PodRef, SubgroupSpec, Terms, Time, Topology,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::clock::{format_span, format_time, parse_time};
use crate::dialect::{EXCLUSIVE, KAI_SHARE};
use crate::grouping::least_pods;
use crate::names;
use crate::pool::Pool;
use crate::read::{StandIn, check_stand_ins, only, trimmed};

const VERSION: u32 = 1;
/// An object's annotations may have 256 KiB together.
const LARGEST: usize = 96 << 10;
const MOST_PARTS: usize = 2048;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memo {
    version: u32,
    #[serde(default, skip_serializing_if = "Pool::is_ordinary")]
    pool: Pool,
    since: String,
    /// The gang first, and then its subgroups.
    parts: Vec<Part>,
    pods: Vec<Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    required: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preferred: Option<Name>,
    /// For a leaf: how many pods it needs, and which of `pods` they are like.
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<(u32, usize)>,
    #[serde(skip)]
    is_handed_over: bool,
}

/// A pod as the cluster shows it, and the terms that it had.
pub struct Sample {
    /// The subgroup that it stands for, or one above that.
    pub role: Option<Name>,
    pod: Value,
}

impl Sample {
    /// `None` for a pod that nothing can stand in for.
    pub fn new(
        pod: &Value,
        role: Option<Name>,
        terms: &Terms,
        is_one_of_many: bool,
    ) -> Option<Self> {
        let (meta, full) = (&pod["metadata"], &pod["spec"]);
        // Its claims go with it, and the next pod's are made only with that pod.
        if full["containers"].is_null() || !full["resourceClaims"][0].is_null() {
            return None;
        }
        let mut spec = trimmed(full);
        spec.insert("priority".into(), terms.priority.into());
        if terms.never_preempts {
            spec.insert("preemptionPolicy".into(), "Never".into());
        }
        // Rules between pods may go by labels that differ from one replica to the next.
        if is_one_of_many {
            spec.remove("topologySpreadConstraints");
            spec.insert("affinity".into(), only(&full["affinity"], &["nodeAffinity"]).into());
        }

        // A webhook has pinned it to wherever its leader went this time.
        let annotations = meta["annotations"].as_object().into_iter().flatten();
        let levels = annotations
            .filter(|(key, _)| key.ends_with(EXCLUSIVE))
            .filter_map(|(_, it)| it.as_str());
        if let Some(Value::Object(selector)) = spec.get_mut("nodeSelector") {
            levels.for_each(|level| _ = selector.remove(level));
        }

        let mut labels = meta["labels"].as_object().cloned().unwrap_or_default();
        labels.retain(|key, _| !key.starts_with("muster.sh/"));
        let mut annotations = only(&meta["annotations"], &[names::SHARE, KAI_SHARE].concat());
        let add = |map: &mut Map<String, Value>, key: &str, value: Option<String>| {
            map.extend(value.map(|value| (key.to_owned(), value.into())));
        };
        let text = |name: &Option<Name>| name.as_ref().map(Name::to_string);
        add(&mut labels, names::QUEUE, text(&terms.queue));
        add(&mut labels, names::USER, text(&terms.user));
        add(&mut labels, names::PREEMPTIBLE, terms.protected.then(|| "false".into()));
        add(&mut annotations, names::MAX_RUNTIME, terms.limits.max_runtime.map(format_span));
        let segments = terms.segments.as_deref();
        add(&mut annotations, names::SEGMENT_SIZE, segments.map(|it| it.size.to_string()));
        for (topology, [required, preferred]) in [
            (terms.topology.as_deref(), [names::TOPOLOGY_REQUIRED, names::TOPOLOGY_PREFERRED]),
            (segments.map(|it| &it.topology), [names::SEGMENT_REQUIRED, names::SEGMENT_PREFERRED]),
        ] {
            add(&mut annotations, required, topology.and_then(|it| text(&it.required)));
            add(&mut annotations, preferred, topology.and_then(|it| text(&it.preferred)));
        }
        let pod = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
        Some(Self { role, pod })
    }

    /// Keeps of its node selector only what another pod of its role has too.
    pub fn generalise(&mut self, other: &Value) {
        if let (Some(Value::Object(own)), true) =
            (self.pod["spec"].get_mut("nodeSelector"), other["spec"].is_object())
        {
            own.retain(|key, value| other["spec"]["nodeSelector"][key] == *value);
        }
    }
}

/// The pool whose Muster left this text, and alone resumes the job. What cannot be read is the ordinary one's.
pub fn author_of(memo: &str) -> Pool {
    #[derive(Deserialize)]
    struct Signed {
        pool: Pool,
    }
    serde_json::from_str(memo).map(|it: Signed| it.pool).unwrap_or_default()
}

impl Memo {
    /// The annotation's text. `None` if a role that the gang needs has no sample, or it is too large.
    pub fn write(gang: &GroupSpec, samples: &[Sample], pool: &Pool, now: Time) -> Option<String> {
        let find =
            |name: &Option<Name>| gang.subgroups.iter().find(|it| Some(&it.name) == name.as_ref());
        let part = |name: &Option<Name>| {
            let (parent, topology) =
                find(name).map_or((None, &gang.topology), |it| (it.parent.clone(), &it.topology));
            let Topology { required, preferred } = topology.clone();
            Part { name: name.clone(), parent, required, preferred, ..Part::default() }
        };
        let mut parts = vec![part(&None)];
        for (leaf, pods) in least_pods(gang).into_iter().filter(|&(_, pods)| pods > 0) {
            let lineage =
                std::iter::successors(Some(leaf.clone()), |name| Some(find(name)?.parent.clone()));
            let lineage: Vec<_> = lineage.take(8).collect();
            let sample = samples.iter().position(|it| lineage.contains(&it.role))?;
            for name in lineage.iter().rev() {
                if parts.iter().all(|known| known.name != *name) {
                    parts.push(part(name));
                }
            }
            parts.iter_mut().find(|it| it.name == leaf)?.members = Some((pods, sample));
        }
        let pods = samples.iter().map(|sample| sample.pod.clone()).collect();
        let memo =
            Self { version: VERSION, pool: pool.clone(), since: format_time(now), parts, pods };
        serde_json::to_string(&memo).ok().filter(|text| text.len() <= LARGEST && memo.is_sound())
    }

    pub fn read(text: &str) -> Option<Self> {
        serde_json::from_str(Some(text).filter(|it| it.len() <= LARGEST)?)
            .ok()
            .filter(Self::is_sound)
    }

    /// Without the admission policy, anyone who can edit the job can edit its memo.
    fn is_sound(&self) -> bool {
        let members = || self.parts.iter().filter_map(|part| part.members);
        let sizes: Vec<_> = self.pods.iter().map(|pod| pod.to_string().len()).collect();
        self.version == VERSION
            && self.parts.len() <= MOST_PARTS
            && members().all(|(_, sample)| sample < self.pods.len())
            && members().any(|(pods, _)| pods > 0)
            && check_stand_ins(members().map(|(pods, sample)| (pods, sizes[sample]))).is_ok()
    }

    pub fn since(&self) -> Time {
        parse_time(&self.since).unwrap_or_default()
    }

    /// Leaves out the pods of these roles, and returns their places among the stand-ins. `None` is every role.
    pub fn hand_over(&mut self, roles: &[Option<Name>]) -> Vec<usize> {
        let (mut first, mut places) = (0, Vec::new());
        for part in &mut self.parts {
            let Some((count, _)) = part.members else { continue };
            let is_its = |role: &Option<Name>| [&None, &part.name, &part.parent].contains(&role);
            if !part.is_handed_over && roles.iter().any(|role| is_its(role) || part.name.is_none())
            {
                part.is_handed_over = true;
                places.extend(first..first + count as usize);
            }
            first += count as usize;
        }
        places
    }

    pub fn is_handed_over(&self) -> bool {
        self.parts.iter().all(|part| part.members.is_none() || part.is_handed_over)
    }

    pub fn gang(&self) -> GroupSpec {
        let topology =
            |it: &Part| Topology { required: it.required.clone(), preferred: it.preferred.clone() };
        let subgroup = |part: &Part| SubgroupSpec {
            name: part.name.clone().unwrap_or_default(),
            parent: part.parent.clone(),
            min_member: part.members.map(|(pods, _)| if part.is_handed_over { 0 } else { pods }),
            topology: topology(part),
            ..SubgroupSpec::default()
        };
        GroupSpec {
            min_member: self.parts[0].members.map(|(pods, _)| pods),
            topology: topology(&self.parts[0]),
            subgroups: self.parts[1..].iter().map(subgroup).collect(),
            ..GroupSpec::default()
        }
    }

    /// `job` lends them its namespace, and the beginning of their names and UIDs.
    pub fn stand_ins(&self, job: &PodRef, gang: &Name) -> Option<Vec<PodFacts>> {
        let mut pods = Vec::new();
        for part in &self.parts {
            let Some((count, sample)) = part.members else { continue };
            let model = StandIn::of_pod(&self.pods[sample], &job.namespace)?;
            for index in 0..count {
                pods.push(
                    model.copy((job, pods.len()), self.since(), gang, part.name.as_ref(), index).0,
                );
            }
        }
        Some(pods)
    }
}
