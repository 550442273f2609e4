//! Required topology: of a gang, of its subgroups and of its segments.

use muster_kube::Kind;
use serde_json::Value;

use super::Checker;
use super::neighbours::Seat;
use crate::cluster::{Cluster, PodState};
use crate::objects::{Node, Pod, items, text};

/// A part of a gang that must sit in one domain of a level.
#[derive(Debug, PartialEq)]
pub struct Part<'a> {
    /// Empty for the gang itself.
    subgroup: &'a str,
    segment: Option<u64>,
    level: &'a str,
}

/// The spec of the pod's PodGroup, or null.
pub fn group_spec<'a>(cluster: &'a Cluster, pod: &Pod) -> &'a Value {
    let group = pod.gang.as_ref().and_then(|gang| cluster.object(Kind::PodGroup, gang));
    group.map_or(&Value::Null, |group| &group["spec"])
}

/// The parts that the pod is in. Its PodGroup must have no cycle.
pub fn parts<'a>(cluster: &'a Cluster, pod: &'a Pod) -> Vec<Part<'a>> {
    let (gang, rules) = (group_spec(cluster, pod), &pod.rules);
    let named = |name: &str| items(&gang["subGroups"]).find(|each| each["name"] == name);
    let leaf = rules.subgroup.as_deref().and_then(named);
    let level = |spec: &'a Value| spec["topology"]["required"].as_str();
    let whole = |subgroup, level| Part { subgroup, segment: None, level };

    let mut parts: Vec<Part> = std::iter::successors(leaf, |each| named(text(&each["parent"])))
        .filter_map(|each| Some(whole(text(&each["name"]), level(each)?)))
        .collect();
    let own = if gang.get("topology").is_some() { level(gang) } else { rules.required };
    parts.extend(own.map(|level| whole("", level)));
    let leaf = leaf.unwrap_or(gang);
    let segments = leaf["segments"]["size"].as_u64().zip(level(&leaf["segments"]));
    if let (Some((size, level)), Some(rank)) = (segments.or(rules.segments), rules.rank) {
        parts.push(Part { subgroup: text(&leaf["name"]), segment: Some(rank / size), level });
    }
    parts
}

/// The node's values of the level and of those listed before it. `None` if it lacks the level.
fn domain<'a>(cluster: &Cluster, node: &'a Node, level: &str) -> Option<Vec<Option<&'a String>>> {
    let wider = cluster.levels.iter().position(|listed| listed == level).unwrap_or(0);
    let wider = cluster.levels[..wider].iter().map(|key| node.labels.get(key));
    Some(wider.chain([Some(node.labels.get(level)?)]).collect())
}

/// A part of the pod's that this seat would split. If a change of labels has split one already, any
/// of its domains will do.
pub fn split_part<'a>(cluster: &'a Cluster, seat: Seat<'a>, others: &[Seat]) -> Option<Part<'a>> {
    parts(cluster, seat.pod).into_iter().find(|part| {
        let is_mate = |other: &&Seat| {
            other.pod.gang.is_some()
                && other.pod.gang == seat.pod.gang
                && parts(cluster, other.pod).contains(part)
        };
        let mates = others.iter().filter(is_mate);
        let taken: Vec<_> =
            mates.filter_map(|mate| domain(cluster, mate.node, part.level)).collect();
        domain(cluster, seat.node, part.level)
            .is_none_or(|own| !taken.is_empty() && !taken.contains(&own))
    })
}

impl Checker {
    /// Members that are on their way out bind no one.
    pub(super) fn judge_topology(&self, cluster: &Cluster, pod: &PodState, seat: Seat) {
        let stays = |other: &&PodState| {
            other.uid != pod.uid
                && other.runs()
                && !self.papers.contains_key(&other.uid)
                && !other.shared_cards().iter().any(|&card| self.cards_lost.contains_key(card))
                && self.is_known(cluster, other)
        };
        let others = Seat::all(cluster, cluster.pods.values().filter(stays));
        assert_eq!(
            split_part(cluster, seat, &others),
            None,
            "{} on {} is outside its required domain",
            pod.spec.name,
            seat.node.name
        );
    }
}
