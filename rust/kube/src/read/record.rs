//! The stored form of a gang's record. It is read and written here, so that the two cannot part.

use std::collections::BTreeMap;

use muster_engine::model::{
    Demand, Departed, HeldRoom, HostPort, Name, Portion, Record, Resource, Share,
};
use serde::{Deserialize, Serialize};

use super::keys::MOST_CARDS;
use super::meta::{Key, Meta};
use super::{Audience, Object};
use crate::clock::{format_time, parse_time};
use crate::{names, quantity};

#[derive(Deserialize)]
pub struct GangRecord {
    metadata: Meta,
    #[serde(default)]
    spec: StoredRecord,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredRecord {
    gang: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    broken_since: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    succeeded: Option<Succeeded>,
    holds: Vec<Hold>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Succeeded {
    first_ended: String,
    /// Empty for none.
    first_owner: Name,
    /// By subgroup; under the empty name for members of none.
    members: BTreeMap<Name, u32>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Hold {
    node: Name,
    requests: BTreeMap<Name, String>,
    ports: Vec<Port>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_fraction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_memory: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_count: Option<u32>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Port {
    port: u16,
    protocol: Name,
    /// Empty for every address.
    address: Name,
}

/// A gang's name is a label value, which may have capitals, underscores and dots anywhere. An
/// object's may not, so such a name is spelt in hexadecimal, under a prefix of its own.
pub fn record_name(gang: &str) -> String {
    if gang.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-') {
        return gang.to_owned();
    }
    gang.bytes().fold("hex.".to_owned(), |name, byte| format!("{name}{byte:02x}"))
}

fn unless_empty(name: Name) -> Option<Name> {
    Some(name).filter(|name| !name.is_empty())
}

impl StoredRecord {
    pub fn new(gang: &Name, record: &Record) -> Self {
        let succeeded = |Departed { ended, owner, members }: &Departed| Succeeded {
            first_ended: format_time(*ended),
            first_owner: owner.clone().unwrap_or_default(),
            members: members
                .iter()
                .map(|(subgroup, &count)| (subgroup.clone().unwrap_or_default(), count))
                .collect(),
        };
        Self {
            gang: gang.clone(),
            broken_since: record.broken_since.map(format_time),
            succeeded: record.departed.as_ref().map(succeeded),
            holds: record.holds.iter().map(Hold::new).collect(),
        }
    }

    fn read(self) -> Record {
        let departed = |Succeeded { first_ended, first_owner, members }| Departed {
            ended: parse_time(&first_ended).unwrap_or_default(),
            owner: unless_empty(first_owner),
            members: members
                .into_iter()
                .map(|(subgroup, count)| (unless_empty(subgroup), count))
                .collect(),
        };
        Record {
            broken_since: self.broken_since.as_deref().and_then(parse_time),
            departed: self.succeeded.map(departed),
            holds: self.holds.into_iter().map(Hold::read).collect(),
        }
    }
}

impl Hold {
    fn new(HeldRoom { node, demand }: &HeldRoom) -> Self {
        let request = |(resource, amount)| {
            (names::resource_name(&resource).into(), quantity::format(&resource, amount))
        };
        let port = |each: &HostPort| Port {
            port: each.port,
            protocol: each.protocol.clone(),
            address: each.address.clone().unwrap_or_default(),
        };
        let (gpu_fraction, gpu_memory) = match demand.share.map(|share| share.portion) {
            Some(Portion::Fraction(part)) => (Some(quantity::format(&Resource::Gpu, part)), None),
            Some(Portion::Memory(size)) => (None, Some(quantity::format(&Resource::Memory, size))),
            None => (None, None),
        };
        Self {
            node: node.clone(),
            requests: demand.requests.iter().map(request).collect(),
            ports: demand.ports.iter().map(port).collect(),
            gpu_fraction,
            gpu_memory,
            gpu_count: demand.share.map(|share| share.cards),
        }
    }

    fn read(self) -> HeldRoom {
        let amount = |text: &Option<String>| text.as_deref().and_then(quantity::parse);
        let portion = amount(&self.gpu_fraction)
            .map(Portion::Fraction)
            .or(amount(&self.gpu_memory).map(Portion::Memory));
        let cards = self.gpu_count.unwrap_or(1).clamp(1, MOST_CARDS);
        let request =
            |(name, text): (&Name, &String)| Some((names::resource(name), quantity::parse(text)?));
        let port = |Port { port, protocol, address }| HostPort {
            port,
            protocol,
            address: unless_empty(address),
        };
        let demand = Demand {
            requests: self.requests.iter().filter_map(request).collect(),
            ports: self.ports.into_iter().map(port).collect(),
            share: portion.map(|portion| Share { portion, cards }),
        };
        HeldRoom { node: self.node, demand }
    }
}

impl Object for GangRecord {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    /// The gang that the object's name stands for.
    fn key(meta: &Meta) -> Key {
        let hex = meta.name.strip_prefix("hex.").map(str::as_bytes).unwrap_or_default();
        let bytes = hex
            .chunks(2)
            .map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok().map(char::from));
        let decoded =
            bytes.collect::<Option<String>>().filter(|gang| record_name(gang) == meta.name);
        Key {
            namespace: meta.namespace.clone(),
            name: decoded.map_or(meta.name.clone(), Name::from),
        }
    }

    fn observe(self, to: &mut Audience<'_>) {
        to.engine.observe_record(&Self::key(&self.metadata), Some(self.spec.read()));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_record(key, None);
    }
}
