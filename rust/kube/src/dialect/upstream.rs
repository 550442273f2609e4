//! The coscheduling PodGroup, and Kubernetes' own Workload and PodGroup.

use muster_engine::model::{Name, Topology};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use smol_str::format_smolstr;

use super::{Fields, Meaning, Note, keys, koordinator};
use crate::grouping::{Layout, Wishes};
use crate::read::Meta;

pub fn coscheduling(meta: &Meta, fields: &mut Fields) -> Meaning {
    // Both only spare the plugin from trying in vain. Muster tries a gang whole, and holds nothing meanwhile.
    fields.skip("minResources");
    fields.ignore("scheduleTimeoutSeconds", &[0.into()], keys::NO_TIMEOUT);
    let mut notes = keys::ignored(meta);
    let (peers, topology) =
        (koordinator::peers(meta, &meta.name), koordinator::network(meta, &mut notes));
    fields.add(notes);
    if let Some(problem) = peers.as_ref().err().or(topology.as_ref().err()) {
        fields.refuse_for(Note::new("metadata", problem));
    }
    let layout = Layout {
        peers: peers.unwrap_or_default(),
        topology: topology.unwrap_or_default(),
        ..Layout::flat(fields.take("minMember").unwrap_or(1))
    };
    Meaning::Groups(vec![(meta.name.clone(), layout)])
}

fn policy(fields: &mut Fields, path: &str) -> Layout {
    match fields.take(&format!("{path}.gang.minCount")) {
        Some(minimum) => Layout::flat(minimum),
        None => Layout { is_single: true, ..Layout::default() },
    }
}

fn part_name(workload: &str, group: &str) -> Name {
    format_smolstr!("{workload}/{group}")
}

/// As in Kubernetes 1.35. Later, a Workload has only templates, from which PodGroups are made.
pub fn workload(meta: &Meta, fields: &mut Fields) -> Meaning {
    fields.skip("controllerRef");
    Meaning::Groups(fields.each("podGroups", |each| {
        let name: Name = each.take("name").unwrap_or_default();
        (part_name(&meta.name, &name), policy(each, "policy"))
    }))
}

pub fn group(meta: &Meta, fields: &mut Fields) -> Meaning {
    ["podGroupTemplateRef", "workloadRef", "priority"]
        .into_iter()
        .for_each(|path| fields.skip(path));
    let modes = ["Pod".into(), "PodGroup".into(), json!({"single": {}}), json!({"all": {}})];
    fields.ignore(
        "disruptionMode",
        &modes,
        "pods beyond the minimum go singly, and the rest together",
    );
    fields.ignore(
        "preemptionPolicy",
        &["PreemptLowerPriority".into()],
        "that of its PriorityClass or its pods counts",
    );
    if fields.take::<Vec<IgnoredAny>>("resourceClaims").is_some_and(|claims| !claims.is_empty()) {
        fields.refuse("resourceClaims", "is not supported; name a shared claim in each pod");
    }
    if fields.take::<Name>("parentCompositePodGroupName").is_some() {
        fields.refuse(
            "parentCompositePodGroupName",
            "is not supported; use the subGroups of Muster's PodGroup",
        );
    }
    let levels = fields.each("schedulingConstraints.topology", |each| each.take::<Name>("key"));
    if levels.len() > 1 {
        fields
            .refuse("schedulingConstraints.topology", "has more than one key; keep the narrowest");
    }
    let mut layout = Layout {
        topology: Topology { required: levels.into_iter().flatten().next(), preferred: None },
        priority_class: fields.take("priorityClassName"),
        ..policy(fields, "schedulingPolicy")
    };
    // Pods that start one by one can keep to one domain only as a gang.
    layout.is_single &= layout.topology.is_empty();
    Meaning::Groups(vec![(meta.name.clone(), layout)])
}

/// A pod's `workloadRef`, or from Kubernetes 1.36 its `schedulingGroup`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupReference {
    name: Name,
    pod_group: Name,
    pod_group_replica_key: Name,
    pod_group_name: Name,
}

impl GroupReference {
    pub fn apply(&self, wishes: &mut Wishes) {
        if !self.pod_group_name.is_empty() {
            wishes.foreign.group = Some(self.pod_group_name.clone());
        } else if !self.name.is_empty() {
            wishes.foreign.group = Some(part_name(&self.name, &self.pod_group));
            wishes.group_replica =
                Some(self.pod_group_replica_key.clone()).filter(|it| !it.is_empty());
        }
    }
}
