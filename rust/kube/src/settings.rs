//! The settings, as the control plane hands them over: checked, and with every key present.

use muster_engine::model::{self, Name, Network, Span, Strategy};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use std::collections::BTreeMap;

use crate::clock::parse_span;
use crate::dialect::System;
use crate::names::{HOST, IMPLIED_LEVELS, quoted, resource};
use crate::owners::{OwnerKind, is_blank};
use crate::read::{BadInput, RawTaint, RawToleration};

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
    pub flavors: Flavors,
    pub admission: Admission,
    pub dispatch: Dispatch,
    pub load: Load,
    rebalancing: Rebalancing,
    pub overcommit: Overcommit,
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

pub type Flavors = BTreeMap<Name, Flavor>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flavor {
    pub node_selector: BTreeMap<Name, Name>,
    /// As in a pod.
    pub tolerations: Vec<Value>,
    /// As on a node.
    pub taints: Vec<Value>,
    pub check_fit: Option<bool>,
    pub provisioning: Option<Provisioning>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provisioning {
    pub class_name: Name,
    #[serde(default)]
    pub parameters: BTreeMap<Name, Name>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    check_fit: bool,
    pub allow_claims: bool,
    pub provisioning: Option<Provisioning>,
    #[serde(deserialize_with = "duration")]
    pub ready_timeout: Span,
    #[serde(deserialize_with = "duration")]
    pub backoff: Span,
    #[serde(deserialize_with = "duration")]
    pub max_backoff: Span,
    pub retry_limit: Option<u32>,
}

#[derive(Deserialize)]
pub struct Dispatch {
    pub workers: BTreeMap<Name, IgnoredAny>,
    pub queues: Vec<Name>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LoadSource {
    #[default]
    None,
    Metrics,
    Agent,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    pub source: LoadSource,
    #[serde(deserialize_with = "duration")]
    pub interval: Span,
    #[serde(deserialize_with = "duration")]
    stale_after: Span,
    #[serde(deserialize_with = "duration")]
    warm_up: Span,
    thresholds: Percentages,
    estimates: Percentages,
}

#[derive(Deserialize)]
struct Percentages {
    cpu: f64,
    memory: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rebalancing {
    enabled: bool,
    dry_run: bool,
    #[serde(deserialize_with = "duration")]
    hot_for: Span,
    margin: f64,
    max_moves_per_hour: u32,
    #[serde(deserialize_with = "duration")]
    no_return_for: Span,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overcommit {
    pub enabled: bool,
    #[serde(deserialize_with = "duration")]
    pub stale_after: Span,
    pub least_change: f64,
}

impl Load {
    fn for_engine(&self, rebalancing: &Rebalancing) -> Option<model::LoadRules> {
        let parts = |it: &Percentages| [it.cpu / 100.0, it.memory / 100.0];
        (self.source != LoadSource::None).then(|| model::LoadRules {
            thresholds: parts(&self.thresholds),
            estimates: parts(&self.estimates),
            warm_up: self.warm_up,
            stale_after: self.stale_after,
            rebalancing: rebalancing.enabled.then(|| model::Rebalancing {
                is_dry_run: rebalancing.dry_run,
                hot_for: rebalancing.hot_for,
                margin: rebalancing.margin / 100.0,
                most_an_hour: rebalancing.max_moves_per_hour,
                no_return: rebalancing.no_return_for,
            }),
        })
    }
}

impl Flavor {
    /// How nodes are asked for, if they are.
    pub fn provisioning<'a>(&'a self, general: &'a Admission) -> Option<&'a Provisioning> {
        let inherited = general.provisioning.as_ref().filter(|_| self.check_fit.is_none());
        self.provisioning.as_ref().or(inherited)
    }

    /// Whether work is admitted on it by quota alone.
    pub fn grows(&self, general: &Admission) -> bool {
        !self.check_fit.unwrap_or(general.check_fit) || self.provisioning(general).is_some()
    }

    /// Its tolerations as the API server would store them.
    pub fn tolerations(&self) -> impl Iterator<Item = Value> {
        self.tolerations.iter().cloned().map(|mut toleration| {
            toleration.as_object_mut().into_iter().for_each(|it| it.retain(|_, it| !is_blank(it)));
            toleration
        })
    }

    pub fn for_engine(&self, name: &Name, general: &Admission) -> model::Flavor {
        let read = |toleration| RawToleration::deserialize(toleration).ok()?.read();
        model::Flavor {
            name: name.clone(),
            selector: self.node_selector.clone().into_iter().collect(),
            tolerations: self.tolerations().filter_map(read).collect(),
            taints: self
                .taints
                .iter()
                .filter_map(|it| RawTaint::deserialize(it).ok()?.read())
                .collect(),
            grows: self.grows(general),
        }
    }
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
    pub fn read(text: &str) -> Result<Self, BadInput> {
        serde_json::from_str(text).map_err(|cause| BadInput { what: "the settings", cause })
    }

    /// Without the flavors, to which other systems may add.
    pub fn for_engine(&self) -> model::Settings {
        model::Settings {
            flavors: Vec::new(),
            grows: Flavor::default().grows(&self.admission),
            dispatches: !self.dispatch.workers.is_empty(),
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
            load: self.load.for_engine(&self.rebalancing),
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Span, D::Error> {
    let text = String::deserialize(input)?;
    parse_span(&text)
        .ok_or_else(|| D::Error::custom(format!("{} is not a duration such as 90s", quoted(&text))))
}
