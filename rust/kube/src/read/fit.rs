//! What a pod takes from its node, as the kubelet computes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_engine::model::{Aligned, Amount, HostPort, MEASURED, Name, Resource, Resources, Usage};
use serde::Deserialize;

use super::RawUsage;
use super::pod::{PodSpec, PodStatus};
use super::shares::Variable;
use crate::names::{self, quoted};
use crate::quantity;

/// Quantities by resource name. The API server has checked that they are quantities.
#[derive(Default, Deserialize)]
pub struct ResourceList(BTreeMap<Name, Name>);

impl ResourceList {
    pub fn amounts(&self) -> impl Iterator<Item = (Resource, Amount)> {
        self.0
            .iter()
            .map(|(name, text)| (names::resource(name), quantity::parse(text).unwrap_or_default()))
    }

    fn resources(&self) -> Resources {
        self.amounts().collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    requests: ResourceList,
    limits: RawUsage,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Name,
    resources: Requirements,
    restart_policy: Name,
    ports: Vec<Port>,
    pub env: Vec<Variable>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    host_port: u16,
    protocol: Option<Name>,
    #[serde(rename = "hostIP")]
    host_ip: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Name,
    pub state: ContainerState,
    pub last_state: ContainerState,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub running: Option<Running>,
    pub terminated: Option<Termination>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    pub started_at: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Termination {
    pub exit_code: i64,
    pub message: Name,
    pub finished_at: Option<Name>,
}

impl Container {
    pub fn resource_names(&self) -> impl Iterator<Item = &Name> {
        self.resources.requests.0.keys()
    }

    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.host_port != 0)
    }

    /// Only an init container can be one.
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// During a resize the container may have the old or the new size, so the larger counts. A
    /// resize that the kubelet has found infeasible will not happen.
    fn running_requests(&self, statuses: &[ContainerStatus], infeasible: bool) -> Resources {
        let status = statuses.iter().find(|status| status.name == self.name);
        let Some((status, actual)) =
            status.and_then(|status| Some((status, status.resources.as_ref()?)))
        else {
            return self.resources.requests.resources();
        };
        let mut requests = actual.requests.resources();
        requests.raise_to(&status.allocated_resources.resources());
        if !infeasible {
            requests.raise_to(&self.resources.requests.resources());
        }
        requests
    }
}

pub fn requests(spec: &PodSpec, status: &PodStatus) -> Resources {
    let infeasible =
        status.condition("PodResizePending").is_some_and(|resize| resize.reason == "Infeasible");

    // An init container runs beside the sidecars declared before it, and the rest beside them all.
    let (mut total, mut peak) = (Resources::default(), Resources::default());
    for container in &spec.init_containers {
        if container.is_sidecar() {
            total += &container.running_requests(&status.init_container_statuses, infeasible);
        } else {
            let mut during = container.resources.requests.resources();
            during += &total;
            peak.raise_to(&during);
        }
    }
    for container in spec.containers.iter().flatten() {
        total += &container.running_requests(&status.container_statuses, infeasible);
    }
    total.raise_to(&peak);

    // The API server admits only CPU, memory and huge pages here, and they replace the containers'.
    spec.resources.requests.amounts().for_each(|(resource, amount)| total.set(&resource, amount));
    total += &spec.overhead.resources();
    total.set(&Resource::Pods, Amount::ONE);
    round_as_the_kubelet_does(&total)
}

/// The greater of its requests and its limits. `None` for a batch pod.
pub fn peak(spec: &PodSpec, requests: &Resources) -> Option<Usage> {
    let is_batch =
        |(resource, _): (Resource, _)| names::BATCH.contains(&names::resource_name(&resource));
    let sidecars = spec.init_containers.iter().filter(|container| container.is_sidecar());
    let limits =
        sidecars.chain(spec.containers.iter().flatten()).map(|it| it.resources.limits.or_zero());
    let sum = limits.fold([0.0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]]);
    let own = spec.resources.limits.or_zero();
    let peak = |at: usize| requests.get(&MEASURED[at]).approximate().max(sum[at]).max(own[at]);
    (!requests.iter().any(is_batch)).then(|| [0, 1].map(peak))
}

fn is_huge(resource: &Name) -> bool {
    resource.starts_with("hugepages-")
}

fn is_device(resource: &Name) -> bool {
    names::resource(resource).is_device()
}

/// What the kubelet would align of each container, unless the pod's total tells that.
pub fn layout(spec: &PodSpec, status: &PodStatus) -> Option<Arc<[Aligned]>> {
    // The CPU and memory managers pass over a pod that has resources of its own.
    let is_pinned = status.qos_class == "Guaranteed" && spec.resources.requests.0.is_empty();
    let inits = spec.init_containers.iter().map(|container| (container, !container.is_sidecar()));
    let containers =
        inits.chain(spec.containers.iter().flatten().map(|container| (container, false)));
    let asking = |is_such: fn(&Name) -> bool| {
        containers
            .clone()
            .filter(move |(container, _)| container.resources.requests.0.keys().any(is_such))
    };
    if !is_pinned
        && asking(is_device).count() <= 1
        && asking(is_device).all(|(_, is_init)| !is_init)
        && asking(is_huge).next().is_none()
    {
        return None;
    }
    let is_aligned = |(resource, amount): &(Resource, Amount)| match resource {
        Resource::Gpu => true,
        Resource::Cpu => is_pinned && amount.round_up_to(Amount::ONE) == *amount,
        Resource::Memory => is_pinned,
        Resource::Other(name) => is_device(name) || (is_pinned && is_huge(name)),
        Resource::Pods | Resource::Flavored(_) => false,
    };
    let aligned = |(container, is_init): (&Container, bool)| {
        let requests = round_as_the_kubelet_does(&container.resources.requests.resources());
        Aligned { requests: requests.iter().filter(is_aligned).collect(), is_init }
    };
    Some(containers.map(aligned).collect())
}

/// CPU goes in thousandths and all else in whole units, rounded up.
pub fn round_as_the_kubelet_does(resources: &Resources) -> Resources {
    let round = |(resource, amount): (Resource, Amount)| {
        let step = if resource == Resource::Cpu { Amount::MILLI } else { Amount::ONE };
        (resource, amount.round_up_to(step).min(Amount::MAX))
    };
    resources.iter().map(round).collect()
}

/// A request that reaches the cap can no longer be counted exactly.
pub fn check_countable(spec: &PodSpec, total: &Resources) -> Result<(), String> {
    let Some((resource, _)) = total.iter().find(|&(_, amount)| amount == Amount::MAX) else {
        return Ok(());
    };
    let name = names::resource_name(&resource);
    let containers = spec.containers.iter().flatten().chain(&spec.init_containers);
    let lists = containers
        .map(|container| &container.resources.requests)
        .chain([&spec.resources.requests, &spec.overhead]);
    let largest =
        lists.filter_map(|list| list.0.get(name)).max_by_key(|text| quantity::parse(text));
    Err(format!(
        "the request for {name}, {}, is more than any node can have; correct the quantity",
        quoted(largest.map_or("", Name::as_str))
    ))
}

pub fn host_ports(spec: &PodSpec) -> Vec<HostPort> {
    let sidecars = spec.init_containers.iter().filter(|container| container.is_sidecar());
    let ports = sidecars.chain(spec.containers.iter().flatten()).flat_map(Container::host_ports);
    let mut ports: Vec<_> = ports
        .map(|port| HostPort {
            port: port.host_port,
            protocol: port.protocol.clone().unwrap_or(Name::new_static("TCP")),
            address: port
                .host_ip
                .clone()
                .filter(|address| !address.is_empty() && address != "0.0.0.0"),
        })
        .collect();
    ports.sort();
    ports.dedup();
    ports
}
