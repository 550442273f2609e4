//! The stored form of a gang's record. It is read and written here, so that the two cannot part.

use std::collections::BTreeMap;

use muster_engine::model::{HeldRoom, Name, Portion, Record, Resource, Share};
use serde::{Deserialize, Serialize};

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
    succeeded: Vec<Succeeded>,
    holds: Vec<Hold>,
}

#[derive(Deserialize, Serialize)]
struct Succeeded {
    #[serde(skip_serializing_if = "Option::is_none")]
    subgroup: Option<Name>,
    count: u32,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Hold {
    node: Name,
    requests: BTreeMap<Name, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_fraction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_memory: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_count: Option<u32>,
}

/// A gang's name is a label value, which may have capitals, underscores and dots anywhere. An
/// object's may not, so such a name is spelt in hexadecimal, under a prefix of its own.
pub fn record_name(gang: &str) -> String {
    if gang.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-') {
        return gang.to_owned();
    }
    gang.bytes().fold("hex.".to_owned(), |name, byte| format!("{name}{byte:02x}"))
}

impl StoredRecord {
    pub fn new(gang: &Name, record: &Record) -> Self {
        let hold = |HeldRoom { node, requests, share }: &HeldRoom| {
            let requests = requests.iter().map(|(each, amount)| {
                (names::resource_name(&each).into(), quantity::format(&each, amount))
            });
            let mut hold =
                Hold { node: node.clone(), requests: requests.collect(), ..Hold::default() };
            hold.gpu_count = share.map(|share| share.cards);
            match share.map(|share| share.portion) {
                Some(Portion::Fraction(part)) => {
                    hold.gpu_fraction = Some(quantity::format(&Resource::Gpu, part))
                }
                Some(Portion::Memory(size)) => {
                    hold.gpu_memory = Some(quantity::format(&Resource::Memory, size))
                }
                None => {}
            }
            hold
        };
        let succeeded = record
            .succeeded
            .iter()
            .map(|(subgroup, &count)| Succeeded { subgroup: subgroup.clone(), count });
        Self {
            gang: gang.clone(),
            broken_since: record.broken_since.map(format_time),
            succeeded: succeeded.collect(),
            holds: record.holds.iter().map(hold).collect(),
        }
    }

    fn read(self) -> Record {
        let hold = |hold: Hold| {
            let amount = |text: &Option<String>| text.as_deref().and_then(quantity::parse);
            let portion = amount(&hold.gpu_fraction)
                .map(Portion::Fraction)
                .or(amount(&hold.gpu_memory).map(Portion::Memory));
            let requests = hold
                .requests
                .iter()
                .filter_map(|(name, text)| Some((names::resource(name), quantity::parse(text)?)));
            HeldRoom {
                requests: requests.collect(),
                share: portion.map(|portion| Share {
                    portion,
                    cards: hold.gpu_count.unwrap_or(1).clamp(1, super::keys::MOST_CARDS),
                }),
                node: hold.node,
            }
        };
        Record {
            broken_since: self.broken_since.as_deref().and_then(parse_time),
            succeeded: self.succeeded.into_iter().map(|each| (each.subgroup, each.count)).collect(),
            holds: self.holds.into_iter().map(hold).collect(),
        }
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
