//! Muster's own PodGroups.

use std::num::NonZeroU32;

use muster_engine::model::{GroupSpec, Name, Segments, SubgroupSpec, Topology};
use serde::Deserialize;
use serde_json::Value;

use super::meta::{Key, Meta};
use super::{Audience, Object, unless_empty};
use crate::names;
use crate::report::Shown;

#[derive(Deserialize)]
pub struct PodGroup {
    metadata: Meta,
    #[serde(default)]
    spec: RawGroup,
    #[serde(default)]
    status: Value,
}

/// A PodGroup's spec, or one of its subgroups.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawGroup {
    name: Name,
    parent: Name,
    queue: Name,
    priority_class_name: Name,
    preemptible: Option<bool>,
    min_member: Option<u32>,
    min_sub_groups: Option<u32>,
    topology: RawTopology,
    segments: Option<RawSegments>,
    sub_groups: Vec<RawGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawTopology {
    required: Name,
    preferred: Name,
}

#[derive(Deserialize)]
struct RawSegments {
    size: NonZeroU32,
    #[serde(default)]
    topology: RawTopology,
}

impl RawTopology {
    fn read(&self) -> Topology {
        Topology {
            required: unless_empty(self.required.trim().into()),
            preferred: unless_empty(self.preferred.trim().into()),
        }
    }
}

impl RawSegments {
    fn read(&self) -> Segments {
        Segments { size: self.size.get(), topology: self.topology.read() }
    }
}

impl Object for PodGroup {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let (key, meta, raw) = (Self::key(&self.metadata), self.metadata, self.spec);
        let given = |name: &Name| unless_empty(name.clone());
        let subgroups = raw.sub_groups.iter().map(|each| SubgroupSpec {
            name: each.name.clone(),
            parent: given(&each.parent),
            min_member: each.min_member,
            min_subgroups: each.min_sub_groups,
            topology: each.topology.read(),
            segments: each.segments.as_ref().map(RawSegments::read),
            is_due: false,
        });
        let spec = GroupSpec {
            queue: given(&raw.queue).or_else(|| meta.label(names::QUEUE).cloned()),
            priority_class: given(&raw.priority_class_name),
            protected: raw.preemptible.map(|preemptible| !preemptible),
            min_member: raw.min_member,
            min_subgroups: raw.min_sub_groups,
            subgroups: subgroups.collect(),
            topology: raw.topology.read(),
            segments: raw.segments.as_ref().map(RawSegments::read),
            is_entry: false,
        };
        to.grouping.observe_pod_group(&key, Some(spec), to.engine);
        to.reporter.saw_group(
            &key,
            Some(Shown { uid: meta.uid, generation: meta.generation, status: self.status }),
        );
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.grouping.observe_pod_group(key, None, to.engine);
        to.reporter.saw_group(key, None);
    }
}
