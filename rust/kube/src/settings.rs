//! The settings, as the control plane hands them over: checked, and with every key present.

use muster_engine::model::{self, Name, Network, Span, Strategy};
use serde::{Deserialize, Deserializer, de::Error};

use std::collections::BTreeMap;

use crate::clock::parse_span;
use crate::dialect::System;
use crate::names::{HOST, IMPLIED_LEVELS, quoted, resource};
use crate::owners::OwnerKind;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    placement: Placement,
    topology: Topology,
    volumes: Volumes,
    gangs: Gangs,
    pub evictions: Evictions,
    time_limits: TimeLimits,
    fair_share: FairShare,
    pub holders: Holders,
    pub shares: Shares,
    flavors: BTreeMap<Name, Flavor>,
    devices: Devices,
    #[serde(default)]
    pub take_over: Vec<System>,
    #[serde(default)]
    pub owners: Vec<OwnerKind>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shares {
    enforcement: Name,
    pub cdi_kind: Option<Name>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Flavor {
    node_selector: BTreeMap<Name, Name>,
}

#[derive(Deserialize)]
struct Devices {
    resources: BTreeMap<Name, Name>,
}

#[derive(Deserialize)]
struct Topology {
    levels: Vec<Name>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volumes {
    #[serde(deserialize_with = "duration")]
    bind_timeout: Span,
}

#[derive(Deserialize)]
struct Placement {
    #[serde(with = "StrategyName")]
    strategy: Strategy,
}

#[derive(Deserialize)]
#[serde(remote = "Strategy", rename_all = "lowercase")]
enum StrategyName {
    Pack,
    Spread,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gangs {
    #[serde(deserialize_with = "duration")]
    broken_timeout: Span,
    #[serde(deserialize_with = "duration")]
    hold_after: Span,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evictions {
    #[serde(deserialize_with = "duration")]
    exit_timeout: Span,
    #[serde(deserialize_with = "duration")]
    max_grace_period: Span,
    consolidate: bool,
    pub suspend: bool,
    #[serde(deserialize_with = "duration")]
    move_timeout: Span,
    #[serde(deserialize_with = "duration")]
    pub keep_records: Span,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TimeLimits {
    #[serde(deserialize_with = "duration")]
    warn_before: Span,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FairShare {
    strength: f64,
    #[serde(deserialize_with = "duration")]
    half_life: Span,
    #[serde(deserialize_with = "duration")]
    least_turn: Span,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holders {
    pub image: String,
    pub image_pull_secrets: Vec<String>,
    pub priority_class_name: Option<String>,
    pub runtime_class_name: Option<String>,
    #[serde(deserialize_with = "duration")]
    start_timeout: Span,
}

impl Settings {
    pub fn for_engine(&self) -> model::Settings {
        let flavor = |(name, flavor): (&Name, &Flavor)| model::Flavor {
            name: name.clone(),
            selector: flavor.node_selector.clone().into_iter().collect(),
        };
        model::Settings {
            flavors: self.flavors.iter().map(flavor).collect(),
            shares_need_size: self.shares.enforcement != "none",
            device_resources: self
                .devices
                .resources
                .iter()
                .map(|(driver, name)| (driver.clone(), resource(name)))
                .collect(),
            strategy: self.placement.strategy,
            network: Network {
                levels: self.topology.levels.clone(),
                implied: IMPLIED_LEVELS.map(Name::new_static).into(),
                host: HOST.into(),
            },
            volume_timeout: self.volumes.bind_timeout,
            broken_timeout: self.gangs.broken_timeout,
            holder_timeout: self.holders.start_timeout,
            hold_after: self.gangs.hold_after,
            exit_timeout: self.evictions.exit_timeout,
            max_grace: self.evictions.max_grace_period,
            consolidate: self.evictions.consolidate,
            move_timeout: self.evictions.move_timeout,
            warn_before: self.time_limits.warn_before,
            history_strength: self.fair_share.strength,
            half_life: self.fair_share.half_life,
            least_turn: self.fair_share.least_turn,
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Span, D::Error> {
    let text = String::deserialize(input)?;
    parse_span(&text)
        .ok_or_else(|| D::Error::custom(format!("{} is not a duration such as 90s", quoted(&text))))
}
