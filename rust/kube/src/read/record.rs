//! The stored form of a record. It is read and written here, so that the two cannot part.

use std::collections::BTreeMap;

use muster_engine::model::{
    Aligned, ClaimKind, Demand, Departed, Expiry, HeldDevices, HeldRoom, HostPort, Name, PoolName,
    Portion, Record, RecordKey, Resource, Resources, Share, Stopping, StoredClaim, StoredMove,
    Subject, Take,
};
use serde::{Deserialize, Serialize};

use super::meta::{Key, Meta};
use super::shares::MOST_CARDS;
use super::{Audience, Object, unless_empty};
use crate::clock::{format_span, format_time, parse_span, parse_time};
use crate::pool::Pool;
use crate::report::{ground_name, ground_named};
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
    /// These three are for people. The object's name tells whom it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    gang: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    broken_since: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    succeeded: Option<Succeeded>,
    holds: Vec<Hold>,
    #[serde(skip_serializing_if = "Option::is_none")]
    claim: Option<Claim>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    moves: Vec<Move>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expired: Option<Expired>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Claim {
    kind: Name,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    quota_only: bool,
    queue: Name,
    holds: Vec<Hold>,
    stopping: Vec<Victims>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Victims {
    cause: Name,
    pods: Vec<Name>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Move {
    until: String,
    queue: Name,
    pod: Name,
    hold: Hold,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Expired {
    at: String,
    limit: String,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ports: Vec<Port>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_fraction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_memory: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    layout: Option<Vec<Container>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    claims: Vec<Devices>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Devices {
    /// With its namespace. Empty for a claim that is one pod's own.
    name: String,
    devices: Vec<Device>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Device {
    driver: Name,
    pool: Name,
    device: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    consumed: Option<BTreeMap<Name, String>>,
}

impl Devices {
    fn new(HeldDevices { claim, takes }: &HeldDevices) -> Self {
        let device = |Take { pool, device, consumed, .. }: &Take| Device {
            driver: pool.driver.clone(),
            pool: pool.pool.clone(),
            device: device.clone(),
            consumed: consumed.as_deref().map(quantity::format_all),
        };
        let name = claim.as_ref().map(|claim| format!("{}/{}", claim.namespace, claim.name));
        Self { name: name.unwrap_or_default(), devices: takes.iter().map(device).collect() }
    }

    fn read(self) -> HeldDevices {
        let take = |Device { driver, pool, device, consumed }| Take {
            pool: PoolName { driver, pool },
            device,
            consumed: consumed.as_ref().map(quantity::parse_all),
            is_admin: false,
        };
        HeldDevices {
            claim: self
                .name
                .split_once('/')
                .map(|(namespace, name)| Key { namespace: namespace.into(), name: name.into() }),
            takes: self.devices.into_iter().map(take).collect(),
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Container {
    requests: BTreeMap<Name, String>,
    init: bool,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Port {
    port: u16,
    protocol: Name,
    /// Empty for every address.
    address: Name,
}

/// A gang's name is a label value, which may have capitals, underscores and dots anywhere, and an owner's
/// UID may be anything. An object's name may not, so these are spelt in hexadecimal where need be.
pub fn record_name(subject: &Subject, pool: &Pool) -> String {
    let (prefix, name) = match subject {
        Subject::Gang(name) => ("", name),
        Subject::Pod(uid) => ("pod.", uid),
        Subject::Owner(uid) => ("owner.", uid),
    };
    let prefix = pool.record_prefix() + prefix;
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if name.bytes().all(is_plain) && name.trim_matches('-') == name {
        return format!("{prefix}{name}");
    }
    name.bytes().fold(format!("{prefix}hex."), |name, byte| format!("{name}{byte:02x}"))
}

/// `None` for a name that this pool's Muster would not have given.
fn record_key(object: &Key, pool: &Pool) -> Option<RecordKey> {
    let own = object.name.strip_prefix(&pool.record_prefix())?;
    let (subject, name): (fn(Name) -> Subject, _) = match own.split_once('.') {
        Some(("pod", uid)) => (Subject::Pod, uid),
        Some(("owner", uid)) => (Subject::Owner, uid),
        _ => (Subject::Gang, own),
    };
    let decode = |hex: &str| {
        let bytes = hex
            .as_bytes()
            .chunks(2)
            .map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
        String::from_utf8(bytes.collect::<Option<_>>()?).ok().map(Name::from)
    };
    let subject = subject(name.strip_prefix("hex.").map_or(Some(name.into()), decode)?);
    (record_name(&subject, pool) == object.name)
        .then(|| RecordKey { namespace: object.namespace.clone(), subject })
}

impl StoredRecord {
    pub fn new(subject: &Subject, record: &Record) -> Self {
        let victims = |Stopping { ground, pods }: &Stopping| Victims {
            cause: ground_name(*ground).into(),
            pods: pods.clone(),
        };
        let claim =
            |StoredClaim { kind, is_quota_only, queue, holds, stopping }: &StoredClaim| Claim {
                quota_only: *is_quota_only,
                queue: queue.clone(),
                kind: if *kind == ClaimKind::Gathering { "Gathering" } else { "Evicting" }.into(),
                holds: holds.iter().map(Hold::new).collect(),
                stopping: stopping.iter().map(victims).collect(),
            };
        let moved = |StoredMove { pod, queue, hold, until }: &StoredMove| Move {
            until: format_time(*until),
            queue: queue.clone(),
            pod: pod.clone(),
            hold: Hold::new(hold),
        };
        let (gang, pod) = match subject {
            Subject::Gang(name) => (Some(name.clone()), None),
            Subject::Pod(_) => (None, record.pod.clone()),
            Subject::Owner(_) => (None, None),
        };
        let succeeded = |Departed { ended, owner, members }: &Departed| Succeeded {
            first_ended: format_time(*ended),
            first_owner: owner.clone().unwrap_or_default(),
            members: members
                .iter()
                .map(|(subgroup, &count)| (subgroup.clone().unwrap_or_default(), count))
                .collect(),
        };
        Self {
            gang,
            pod,
            owner: record.owner.as_ref().map(names::of_owner),
            claim: record.claim.as_ref().map(claim),
            moves: record.moves.iter().map(moved).collect(),
            expired: record.expiry.map(|Expiry { at, limit }| Expired {
                at: format_time(at),
                limit: format_span(limit),
            }),
            broken_since: record.broken_since.map(format_time),
            succeeded: record.departed.as_ref().map(succeeded),
            holds: record.holds.iter().map(Hold::new).collect(),
        }
    }

    fn read(self, meta: &Meta) -> Record {
        let stopping =
            |Victims { cause, pods }| Some(Stopping { ground: ground_named(&cause)?, pods });
        let claim = |claim: Claim| StoredClaim {
            is_quota_only: claim.quota_only,
            queue: claim.queue,
            kind: if claim.kind == "Gathering" {
                ClaimKind::Gathering
            } else {
                ClaimKind::Evicting
            },
            holds: claim.holds.into_iter().map(Hold::read).collect(),
            stopping: claim.stopping.into_iter().filter_map(stopping).collect(),
        };
        let moved = |Move { until, queue, pod, hold }| {
            Some(StoredMove { pod, queue, hold: hold.read(), until: parse_time(&until)? })
        };
        let expiry = |Expired { at, limit }| {
            Some(Expiry { at: parse_time(&at)?, limit: parse_span(&limit)? })
        };
        let departed = |Succeeded { first_ended, first_owner, members }| Departed {
            ended: parse_time(&first_ended).unwrap_or_default(),
            owner: unless_empty(first_owner),
            members: members
                .into_iter()
                .map(|(subgroup, count)| (unless_empty(subgroup), count))
                .collect(),
        };
        Record {
            pod: self.pod,
            claim: self.claim.map(claim),
            owner: meta.first_owner().filter(|_| self.owner.is_some()),
            moves: self.moves.into_iter().filter_map(moved).collect(),
            expiry: self.expired.and_then(expiry),
            broken_since: self.broken_since.as_deref().and_then(parse_time),
            departed: self.succeeded.map(departed),
            holds: self.holds.into_iter().map(Hold::read).collect(),
        }
    }
}

fn write_amounts(amounts: &Resources) -> BTreeMap<Name, String> {
    amounts
        .iter()
        .map(|(resource, amount)| {
            (names::resource_name(&resource).into(), quantity::format(&resource, amount))
        })
        .collect()
}

fn read_amounts(amounts: &BTreeMap<Name, String>) -> Resources {
    amounts
        .iter()
        .filter_map(|(name, text)| Some((names::resource(name), quantity::parse(text)?)))
        .collect()
}

impl Hold {
    fn new(HeldRoom { node, demand, devices }: &HeldRoom) -> Self {
        let container = |each: &Aligned| Container {
            requests: write_amounts(&each.requests),
            init: each.is_init,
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
            requests: write_amounts(&demand.requests),
            ports: demand.ports.iter().map(port).collect(),
            claims: devices.iter().map(Devices::new).collect(),
            gpu_fraction,
            gpu_memory,
            gpu_count: demand.share.map(|share| share.cards),
            layout: demand.layout.as_ref().map(|layout| layout.iter().map(container).collect()),
        }
    }

    fn read(self) -> HeldRoom {
        let amount = |text: &Option<String>| text.as_deref().and_then(quantity::parse);
        let portion = amount(&self.gpu_fraction)
            .map(Portion::Fraction)
            .or(amount(&self.gpu_memory).map(Portion::Memory));
        let cards = self.gpu_count.unwrap_or(1).clamp(1, MOST_CARDS);
        let container = |each: &Container| Aligned {
            requests: read_amounts(&each.requests),
            is_init: each.init,
        };
        let port = |Port { port, protocol, address }| HostPort {
            port,
            protocol,
            address: unless_empty(address),
        };
        let demand = Demand {
            requests: read_amounts(&self.requests),
            layout: self.layout.map(|layout| layout.iter().map(container).collect()),
            ports: self.ports.into_iter().map(port).collect(),
            share: portion.map(|portion| Share { portion, cards }),
        };
        HeldRoom {
            node: self.node,
            demand: demand.into(),
            devices: self.claims.into_iter().map(Devices::read).collect(),
        }
    }
}

impl Object for GangRecord {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        if let Some(key) = record_key(&Self::key(&self.metadata), &to.grouping.pool) {
            to.engine.observe_record(&key, Some(self.spec.read(&self.metadata)));
        }
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        if let Some(key) = record_key(key, &to.grouping.pool) {
            to.engine.observe_record(&key, None);
        }
    }
}
