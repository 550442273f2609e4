//! ResourceClaims, and how pods name them.

use std::collections::BTreeMap;

use muster_engine::model::{
    Allotment, Alternative, ClaimBody, Constraint, DeviceClaimSpec, DeviceFact, DeviceRequest,
    DeviceUse, Name, PoolName, Take,
};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use smol_str::format_smolstr;

use super::devices::qualified;
use super::expression::RawSelector;
use super::meta::{Key, Meta};
use super::rules::RawToleration;
use super::selector::NodeSelector;
use super::{Audience, Object};
use crate::names::{self, quoted};
use crate::quantity;

/// For one request. Far more than a node has.
const MOST_DEVICES: u64 = 1 << 16;
/// Kubernetes' limit.
const MOST_USERS: usize = 256;
const UNSUPPORTED: &str = "which Muster does not support";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodClaim {
    name: Name,
    resource_claim_name: Option<Name>,
}

/// What was made from a template. Without a claim's name, none is needed.
pub type MadeClaim = PodClaim;

pub fn uses(claims: &[PodClaim], made: &[MadeClaim]) -> Vec<DeviceUse> {
    let each = |PodClaim { name, resource_claim_name: named }: &PodClaim| {
        let claim = match (named, made.iter().find(|made| made.name == *name)) {
            (Some(claim), _) => Some(claim),
            (None, Some(made)) => Some(made.resource_claim_name.as_ref()?),
            (None, None) => None,
        };
        Some(DeviceUse {
            entry: name.clone(),
            claim: claim.cloned(),
            is_templated: named.is_none(),
        })
    };
    claims.iter().filter_map(each).collect()
}

#[derive(Deserialize)]
pub struct DeviceClaim {
    metadata: Meta,
    #[serde(default)]
    spec: Within<Asked>,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "T: Default + Deserialize<'de>")]
struct Within<T> {
    devices: T,
    node_selector: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    requests: Vec<RawRequest>,
    constraints: Vec<RawConstraint>,
    config: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawRequest {
    name: Name,
    exactly: Option<RawAlternative>,
    first_available: Vec<RawAlternative>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawAlternative {
    name: Name,
    device_class_name: Name,
    selectors: Vec<RawSelector>,
    allocation_mode: Name,
    count: Option<u64>,
    admin_access: bool,
    tolerations: Vec<Value>,
    capacity: Capacities,
    /// A field of a later version may be a hard rule.
    #[serde(flatten)]
    unknown: BTreeMap<Name, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capacities {
    requests: BTreeMap<Name, Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawConstraint {
    requests: Vec<Name>,
    match_attribute: Option<Name>,
    distinct_attribute: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocation: Option<Within<Given>>,
    reserved_for: Vec<Consumer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Given {
    results: Vec<RawTake>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawTake {
    driver: Name,
    pool: Name,
    device: Name,
    admin_access: bool,
    #[serde(rename = "shareID")]
    share_id: Option<IgnoredAny>,
    consumed_capacity: BTreeMap<Name, Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Consumer {
    api_group: Name,
    resource: Name,
    uid: Name,
}

impl RawAlternative {
    /// Its claim has so many `selectors` in all.
    fn read(self, name: Name, selectors: usize) -> Result<Alternative, String> {
        if let Some(field) = self.unknown.keys().next() {
            return Err(format!("request {name} has the field {}, {UNSUPPORTED}", quoted(field)));
        }
        let toleration = |each: &Value| RawToleration::deserialize(each).ok()?.read();
        Ok(Alternative {
            count: match self.allocation_mode.as_str() {
                "" | "ExactCount" => match self.count.unwrap_or(1) {
                    count @ ..=MOST_DEVICES => Some(count.max(1) as u32),
                    count => {
                        return Err(format!(
                            "request {name} has count {count}, and Muster supports {MOST_DEVICES}"
                        ));
                    }
                },
                "All" => None,
                mode => {
                    return Err(format!(
                        "request {name} has allocationMode {}, {UNSUPPORTED}",
                        quoted(mode)
                    ));
                }
            },
            class: self.device_class_name,
            selectors: self
                .selectors
                .into_iter()
                .map(|each| each.read("it".to_owned(), selectors))
                .collect(),
            tolerations: self.tolerations.iter().filter_map(toleration).collect(),
            stated_tolerations: (!self.tolerations.is_empty())
                .then(|| Value::from(self.tolerations).to_string().into()),
            capacities: quantity::parse_all(&self.capacity.requests),
            is_admin: self.admin_access,
            name,
        })
    }
}

impl Asked {
    fn read(self) -> Result<ClaimBody, String> {
        let all = self.requests.iter().flat_map(|it| it.exactly.iter().chain(&it.first_available));
        let selectors = all.map(|it| it.selectors.len()).sum();
        let request = |RawRequest { name, exactly, first_available }| {
            let alternatives: Result<Vec<_>, _> = match exactly {
                Some(only) => only.read(name.clone(), selectors).map(|only| vec![only]),
                None if first_available.is_empty() => Err(format!(
                    "request {name} has neither exactly nor firstAvailable, {UNSUPPORTED}"
                )),
                None => first_available
                    .into_iter()
                    .map(|each| {
                        let name = format_smolstr!("{name}/{}", each.name);
                        each.read(name, selectors)
                    })
                    .collect(),
            };
            Ok(DeviceRequest { alternatives: alternatives?, name })
        };
        let constraint = |RawConstraint { requests, match_attribute, distinct_attribute }| {
            let is_distinct = match_attribute.is_none();
            let name: Name = match_attribute.or(distinct_attribute).ok_or(format!("it has a constraint with neither matchAttribute nor distinctAttribute, {UNSUPPORTED}"))?;
            Ok(Constraint { requests, attribute: qualified(&name, &Name::default()), is_distinct })
        };
        let config = |each: &Value| {
            (Vec::deserialize(&each["requests"]).unwrap_or_default(), each.to_string().into())
        };
        Ok(ClaimBody {
            requests: self.requests.into_iter().map(request).collect::<Result<_, String>>()?,
            constraints: self
                .constraints
                .into_iter()
                .map(constraint)
                .collect::<Result<_, String>>()?,
            config: self.config.iter().map(config).collect(),
            flaw: None,
        })
    }
}

impl Object for DeviceClaim {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let (meta, Status { allocation, reserved_for }) = (self.metadata, self.status);
        let take =
            |RawTake { driver, pool, device, admin_access, share_id, consumed_capacity }| Take {
                pool: PoolName { driver, pool },
                device,
                consumed: share_id.map(|_| quantity::parse_all(&consumed_capacity)),
                is_admin: admin_access,
            };
        let is_pod = |user: &&Consumer| user.api_group.is_empty() && user.resource == "pods";
        let body = self
            .spec
            .devices
            .read()
            .unwrap_or_else(|flaw| ClaimBody { flaw: Some(flaw.into()), ..ClaimBody::default() });
        let spec = DeviceClaimSpec {
            uid: meta.uid.clone(),
            version: meta.resource_version.clone(),
            owner: meta.controller().map(|owner| owner.uid),
            is_deleted: meta.deletion_timestamp.is_some(),
            is_protected: meta.finalizers.iter().any(|each| each == names::CLAIM_FINALIZER),
            body: body.into(),
            allotment: allocation.map(|given| Allotment {
                takes: given.devices.results.into_iter().map(take).collect(),
                nodes: given.node_selector.map(|selector| selector.terms().flatten().collect()),
            }),
            reserved_for: reserved_for.iter().filter(is_pod).map(|user| user.uid.clone()).collect(),
            has_other_users: !reserved_for.iter().all(|user| is_pod(&user)),
            places: MOST_USERS.saturating_sub(reserved_for.len()),
        };
        to.engine.observe_devices(DeviceFact::Claim(Self::key(&meta), Some(spec)));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_devices(DeviceFact::Claim(key.clone(), None));
    }
}
