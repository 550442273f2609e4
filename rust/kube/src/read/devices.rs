//! ResourceSlices, DeviceClasses and DeviceTaintRules.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_engine::model::{
    Access, Amount, Attribute, Capacity, ClassSpec, Counter, Device, DeviceFact, Name, NodeTerm,
    Operator, PoolName, Qualified, Rate, SliceSpec, Steps, Taint, TaintEffect, TaintRule,
};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use smol_str::format_smolstr;

use super::expression::RawSelector;
use super::meta::{Key, Meta};

use super::selector::NodeSelector;
use super::{Audience, Object, RawTaint, rates, unless_empty};
use crate::{names, quantity};

#[derive(Deserialize)]
pub struct Slice {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    driver: Name,
    pool: Pool,
    node_name: Name,
    node_selector: Option<NodeSelector>,
    all_nodes: bool,
    devices: Vec<RawDevice>,
    shared_counters: Vec<Counters>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pool {
    name: Name,
    generation: i64,
    resource_slice_count: usize,
}

/// A set of counters, or what a device draws on one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counters {
    #[serde(alias = "counterSet")]
    name: Name,
    counters: BTreeMap<Name, RawCapacity>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawDevice {
    name: Name,
    attributes: BTreeMap<Name, RawAttribute>,
    capacity: BTreeMap<Name, RawCapacity>,
    consumes_counters: Vec<Counters>,
    node_name: Name,
    node_selector: Option<NodeSelector>,
    all_nodes: bool,
    taints: Vec<RawTaint>,
    binds_to_node: bool,
    binding_conditions: Vec<IgnoredAny>,
    node_allocatable_resource_mappings: BTreeMap<Name, IgnoredAny>,
    allow_multiple_allocations: bool,
}

#[derive(Deserialize)]
struct RawAttribute {
    bool: Option<bool>,
    int: Option<i64>,
    string: Option<Name>,
    version: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawCapacity {
    value: Name,
    request_policy: Policy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    default: Option<Name>,
    valid_values: Vec<Name>,
    valid_range: Option<Range>,
}

#[derive(Deserialize)]
struct Range {
    min: Option<Name>,
    max: Option<Name>,
    step: Option<Name>,
}

/// Kubernetes says to pass over an effect that one does not know, and devices have no soft one.
fn device_taint(taint: &RawTaint) -> Option<Taint> {
    taint.read().filter(|it| it.effect != TaintEffect::PreferNoSchedule)
}

/// A name without a domain is in its driver's.
pub fn qualified(name: &str, driver: &Name) -> Qualified {
    match name.split_once('/') {
        Some((domain, id)) => Qualified { domain: domain.into(), id: id.into() },
        None => Qualified { domain: driver.clone(), id: name.into() },
    }
}

fn amount(text: &Name) -> Amount {
    quantity::parse(text).unwrap_or_default()
}

/// `None` if nothing is said. The API server admits only one term.
fn access(node: Name, selector: Option<NodeSelector>, is_all: bool) -> Option<Access> {
    let term = selector
        .map(|selector| selector.terms().next().and_then(Result::ok).unwrap_or_else(nowhere));
    unless_empty(node)
        .map(Access::Node)
        .or(term.or(is_all.then(NodeTerm::default)).map(|term| Access::Nodes(Arc::new(term))))
}

fn nowhere() -> NodeTerm {
    NodeTerm { labels: Vec::new(), name: vec![Operator::In(Vec::new())] }
}

fn counters(sets: Vec<Counters>) -> Vec<Counter> {
    let each = |Counters { name: set, counters }| {
        counters.into_iter().map(move |(name, counter): (_, RawCapacity)| Counter {
            set: Name::clone(&set),
            name,
            amount: amount(&counter.value),
        })
    };
    sets.into_iter().flat_map(each).collect()
}

impl RawDevice {
    fn read(self, driver: &Name, of_slice: Option<&Access>) -> Device {
        let text = |name: &str| self.attributes.get(name).and_then(|each| each.string.as_deref());
        let slice = text("profile").and_then(|profile| {
            rates::of_profile(profile, text("productName").unwrap_or_default())
        });
        let size = slice.or((text("type") == Some("gpu")).then_some(Rate::WHOLE));
        let attribute = |(name, RawAttribute { bool, int, string, version }): (Name, _)| {
            let value = bool
                .map(Attribute::Bool)
                .or(int.map(Attribute::Int))
                .or(string.map(Attribute::Text))
                .or(version.map(Attribute::Version));
            Some((qualified(&name, driver), value?))
        };
        let capacity =
            |(name, RawCapacity { value, request_policy: policy }): (Name, _)| Capacity {
                qualified: qualified(&name, driver),
                name,
                total: amount(&value),
                default: policy.default.as_ref().map(amount),
                steps: match policy.valid_range {
                    Some(Range { min, max, step }) => Steps::Range {
                        min: min.as_ref().map(amount).unwrap_or_default(),
                        max: max.as_ref().map(amount),
                        step: step.as_ref().map(amount),
                    },
                    None if policy.valid_values.is_empty() => Steps::Any,
                    None => Steps::Values(policy.valid_values.iter().map(amount).collect()),
                },
            };
        let unsupported = [
            ("bindingConditions", self.binding_conditions.is_empty()),
            ("nodeAllocatableResourceMappings", self.node_allocatable_resource_mappings.is_empty()),
        ];
        Device {
            driver: driver.clone(),
            name: self.name,
            attributes: self.attributes.into_iter().filter_map(attribute).collect(),
            capacities: self.capacity.into_iter().map(capacity).collect(),
            is_shareable: self.allow_multiple_allocations,
            draws: counters(self.consumes_counters),
            taints: self.taints.iter().filter_map(device_taint).collect(),
            access: of_slice
                .cloned()
                .or_else(|| access(self.node_name, self.node_selector, self.all_nodes))
                .unwrap_or_else(|| Access::Nodes(Arc::new(nowhere()))),
            binds_to_node: self.binds_to_node,
            size,
            unsupported: unsupported
                .into_iter()
                .find(|(_, is_absent)| !is_absent)
                .map(|(field, _)| field.into()),
        }
    }
}

impl Object for Slice {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let Spec { driver, pool, node_name, node_selector, all_nodes, devices, shared_counters } =
            self.spec;
        let access = access(node_name, node_selector, all_nodes);
        let spec = SliceSpec {
            generation: pool.generation,
            count: pool.resource_slice_count,
            resource: driver
                .strip_prefix("gpu.")
                .map(|domain| names::resource(&format!("{domain}/gpu"))),
            devices: devices
                .into_iter()
                .map(|device| Arc::new(device.read(&driver, access.as_ref())))
                .collect(),
            counters: counters(shared_counters),
            pool: PoolName { driver, pool: pool.name },
        };
        to.engine.observe_devices(DeviceFact::Slice(self.metadata.name, Some(spec)));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_devices(DeviceFact::Slice(key.name.clone(), None));
    }
}

#[derive(Deserialize)]
pub struct DeviceClass {
    metadata: Meta,
    #[serde(default)]
    spec: RawClass,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawClass {
    selectors: Vec<RawSelector>,
    config: Vec<Value>,
    extended_resource_name: Name,
}

impl Object for DeviceClass {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let (name, RawClass { selectors, config, extended_resource_name }) =
            (self.metadata.name, self.spec);
        let count = selectors.len();
        let spec = ClassSpec {
            selectors: selectors
                .into_iter()
                .map(|each| each.read(format!("its DeviceClass {name}"), count))
                .collect(),
            config: config.iter().map(|each| each.to_string().into()).collect(),
        };
        to.reporter.saw_device_class(&name, unless_empty(extended_resource_name));
        to.engine.observe_devices(DeviceFact::Class(name, Some(spec)));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.reporter.saw_device_class(&key.name, None);
        to.engine.observe_devices(DeviceFact::Class(key.name.clone(), None));
    }
}

/// A cluster may serve one rule in both versions, and stop serving either.
#[derive(Deserialize)]
pub struct Rule<const IS_BETA: bool> {
    metadata: Meta,
    #[serde(default)]
    spec: RawRule,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawRule {
    device_selector: Option<Targets>,
    taint: RawTaint,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Targets {
    device_class_name: Option<Name>,
    driver: Option<Name>,
    pool: Option<Name>,
    device: Option<Name>,
    selectors: Vec<RawSelector>,
}

impl<const IS_BETA: bool> Object for Rule<IS_BETA> {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn key(meta: &Meta) -> Key {
        Key { namespace: Name::default(), name: format_smolstr!("{}/{IS_BETA}", meta.name) }
    }

    fn observe(self, to: &mut Audience<'_>) {
        // Without a selector it taints nothing, and with an empty one everything.
        let rule = self.spec.device_selector.zip(device_taint(&self.spec.taint)).map(
            |(targets, taint)| {
                let Targets { device_class_name: class, driver, pool, device, selectors } = targets;
                let count = selectors.len();
                TaintRule {
                    class,
                    driver,
                    pool,
                    device,
                    taint,
                    selectors: selectors
                        .into_iter()
                        .map(|each| each.read(String::new(), count))
                        .collect(),
                }
            },
        );
        to.engine.observe_devices(DeviceFact::TaintRule(Self::key(&self.metadata).name, rule));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_devices(DeviceFact::TaintRule(key.name.clone(), None));
    }
}
