//! NodeResourceTopology objects, each of which has its node's name.

use itertools::Itertools;
use muster_engine::model::{Alignment, Name, Zone, ZoneReport};
use serde::Deserialize;

use super::meta::{Key, Meta, Scalar};
use super::{Audience, Object};
use crate::{names, quantity};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTopology {
    metadata: Meta,
    attributes: Option<Vec<Attribute>>,
    /// The older way to tell the policy and the scope, as in `SingleNUMANodePodLevel`.
    topology_policies: Option<Vec<Name>>,
    zones: Option<Vec<RawZone>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attribute {
    name: Name,
    value: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawZone {
    name: Name,
    #[serde(rename = "type")]
    kind: Name,
    resources: Vec<RawResource>,
}

#[derive(Deserialize)]
struct RawResource {
    name: Name,
    capacity: Scalar,
    allocatable: Scalar,
    available: Scalar,
}

impl RawZone {
    fn number(&self) -> Option<u32> {
        self.name.rsplit('-').next()?.parse().ok()
    }

    fn read(&self) -> Zone {
        let amounts = |of: fn(&RawResource) -> &Scalar| {
            self.resources
                .iter()
                .map(|each| {
                    (
                        names::resource(&each.name),
                        quantity::parse(&of(each).text()).unwrap_or_default(),
                    )
                })
                .collect()
        };
        Zone {
            capacity: amounts(|each| &each.capacity),
            allocatable: amounts(|each| &each.allocatable),
            available: amounts(|each| &each.available),
        }
    }
}

impl NodeTopology {
    fn read(&self) -> ZoneReport {
        let attribute = |name: &str| {
            Some(self.attributes.iter().flatten().find(|each| each.name == name)?.value.as_str())
        };
        let older = self.topology_policies.iter().flatten().next().map_or("", Name::as_str);
        let zones = self.zones.iter().flatten().filter(|zone| zone.kind == "Node");
        ZoneReport {
            alignment: match attribute("topologyManagerPolicy") {
                Some("single-numa-node") => Alignment::OneZone,
                Some("restricted") => Alignment::Narrowest,
                None if older.starts_with("SingleNUMANode") => Alignment::OneZone,
                None if older.starts_with("Restricted") => Alignment::Narrowest,
                _ => Alignment::Loose,
            },
            is_by_pod: attribute("topologyManagerScope")
                .map_or(older.ends_with("PodLevel"), |scope| scope == "pod"),
            zones: zones.sorted_by_key(|zone| zone.number()).map(RawZone::read).collect(),
        }
    }
}

impl Object for NodeTopology {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        to.engine.observe_zones(&self.metadata.name, Some(&self.read()));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_zones(&key.name, None);
    }
}
