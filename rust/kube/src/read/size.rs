//! How large a pod's spec may be. Kubernetes bounds only its bytes, and some of what they hold costs by the square,
//! or once for every node.

use itertools::Itertools;
use serde::{Deserialize, Deserializer};

use super::pod::PodSpec;
use super::selector::MOST_ENTRIES;

const MOST_POD_TERMS: usize = 32;
/// As in a Queue's quota.
const MOST_RESOURCES: usize = 64;
const MOST_HOST_PORTS: usize = 1024;
const MOST_VOLUMES: usize = 256;
/// The search goes deeper for each.
const MOST_CLAIMS: usize = 32;

/// Reads a spec, and takes out each part that is past its limit. The first of those becomes its `excess`.
pub fn within_limits<'de, D: Deserializer<'de>>(input: D) -> Result<PodSpec, D::Error> {
    let mut spec = PodSpec::deserialize(input)?;
    let (rules, needs) = (check_rules(&spec).err(), check_needs(&spec).err());
    if rules.is_some() {
        (spec.node_selector, spec.affinity) = Default::default();
        (spec.tolerations, spec.topology_spread_constraints) = Default::default();
    }
    // A pod that has a node takes its room, whatever Muster thinks of it.
    if needs.is_some() && spec.node_name.is_empty() {
        (spec.containers, spec.init_containers) = Default::default();
        (spec.volumes, spec.resource_claims) = Default::default();
    }
    spec.excess = rules.or(needs);
    Ok(spec)
}

fn check(count: usize, most: usize, what: &str, way_out: &str) -> Result<(), String> {
    match count > most {
        true => Err(format!("the pod has {count} {what}, and Muster supports {most}; {way_out}")),
        false => Ok(()),
    }
}

fn check_rules(spec: &PodSpec) -> Result<(), String> {
    let (affinity, spreads) = (&spec.affinity, &spec.topology_spread_constraints);
    let terms = || affinity.pod_terms().map(|it| it.entries());
    let what = "terms of pod affinity, anti-affinity and spread";
    check(terms().count() + spreads.len(), MOST_POD_TERMS, what, "join or remove some")?;
    let entries = terms().chain(spreads.iter().map(|it| it.entries())).sum::<usize>()
        + affinity.node_entries()
        + 2 * (spec.node_selector.len() + spec.tolerations.len());
    let what = "keys and values in its selectors and tolerations";
    check(entries, MOST_ENTRIES, what, "select by a label that they have in common")
}

fn check_needs(spec: &PodSpec) -> Result<(), String> {
    let containers = || spec.containers.iter().flatten().chain(&spec.init_containers);
    let names = || containers().flat_map(|it| it.resource_names());
    // Nearly every pod is spared the hashing.
    if names().count() > MOST_RESOURCES {
        check(names().unique().count(), MOST_RESOURCES, "kinds of resource", "ask for fewer")?;
    }
    let ports = containers().map(|it| it.host_ports().count()).sum();
    check(ports, MOST_HOST_PORTS, "host ports", "use hostNetwork and list none")?;
    let volumes = spec.volumes.iter().map(|it| it.storage_count()).sum();
    check(volumes, MOST_VOLUMES, "claims and disks among its volumes", "use fewer")?;
    let way_out = "put several requests in one claim";
    check(spec.resource_claims.len(), MOST_CLAIMS, "resourceClaims", way_out)
}
