//! Placement rules, put into words.

use itertools::Itertools;
use muster_engine::model::{
    Name, NodeTerm, Obstacle, Operator, Proviso, Rules, Taint, VolumeFault,
};

use super::devices::grade_text;
use crate::clock::format_span;
use crate::names::{self, quoted, shortened};

/// To follow "room", or a verb of placing. Empty if there are none.
pub fn provisos_text(provisos: &[Proviso]) -> String {
    provisos.iter().map(|each| format!(" {}", proviso_text(each))).join(" and")
}

pub fn proviso_text(proviso: &Proviso) -> String {
    match proviso {
        Proviso::Within { level, is_fixed: false } => format!("within one {level}"),
        Proviso::Within { level, is_fixed: true } => {
            format!("within the {level} of the members that run")
        }
        Proviso::Near(key) => format!("in the {key} of a pod that its affinity selects"),
        Proviso::Apart(key) => {
            format!("outside the {key} of each pod that its anti-affinity selects")
        }
        Proviso::Repelled(key) => {
            format!("outside the {key} of each pod whose anti-affinity selects it")
        }
        Proviso::Spread(key) => format!("within the maxSkew of its topology spread over {key}"),
        Proviso::SoleClaim(claim) => {
            format!("with the sole use of the ReadWriteOncePod claim {claim}")
        }
        Proviso::SoleDisk => "away from other pods that use the same disk".to_owned(),
        Proviso::Volume(claim) => format!("with a volume for claim {claim}"),
        Proviso::Attachments(driver) => format!("under the attach limit of {driver}"),
        Proviso::Devices(claim) => format!("with devices for its resource claim {claim}"),
        Proviso::Zones => "in NUMA zones that the kubelet would admit".to_owned(),
    }
}

pub fn volume_text(claim: &Name, fault: &VolumeFault) -> String {
    let fault = match fault {
 VolumeFault::NotFound => "is not found. Create it, or correct the pod's claimName".to_owned(),
 VolumeFault::NotMade => "has yet to be made for an ephemeral volume. If that lasts, see the pod's Events".to_owned(),
 VolumeFault::NotOwned => "has the name of an ephemeral volume's, but the pod does not own it. Delete it, or rename the volume".to_owned(),
 VolumeFault::Deleted => "is being deleted. Create it again when it is gone".to_owned(),
 VolumeFault::Lost => "has lost its volume. Restore the volume, or create the claim anew".to_owned(),
 VolumeFault::VolumeNotFound(volume) => format!("is bound to volume {}, which is not found. Restore the volume, or create the claim anew", quoted(volume)),
 VolumeFault::ClassNotFound(class) => format!("names the StorageClass {}, which is not found. Create it, or create the claim anew with another", quoted(class)),
 VolumeFault::Unbound => "must be bound before its pod is placed, and is not yet. If that lasts, see the claim's Events".to_owned(),
 VolumeFault::InUse => "is ReadWriteOncePod, and another pod has it or needs it at the same time. Wait for that pod to end, or use another claim".to_owned(),
 VolumeFault::NodeGone(node) => format!("is to get a volume on node {}, which does not exist. Remove its annotation {}", quoted(node), names::SELECTED_NODE),
        VolumeFault::Refused(answer) => format!("could not be given a volume, as the API server refused: {answer}. An operator must allow it; Muster keeps trying"),
 VolumeFault::GivenBack => "was given back without a volume. Muster keeps trying, on other nodes first; see the claim's Events".to_owned(),
 VolumeFault::TimedOut { timeout } => format!("was not bound within {}. Muster keeps trying; see the claim's Events", format_span(*timeout)),
};
    format!("claim {} {fault}", quoted(claim))
}

pub fn obstacle_text(rules: &Rules, obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Selector => format!(
            "no node has the labels of the nodeSelector, {}. Correct it, or add such a node",
            shortened(
                &rules.selector.iter().map(|(key, value)| format!("{key}={value}")).join(", "),
                300
            )
        ),
        Obstacle::Affinity => format!(
            "no node that the nodeSelector allows meets the required node affinity, {}. Correct it, or add such a node",
            shortened(&rules.affinity.iter().flatten().map(term_text).join(" or "), 300)
        ),
        Obstacle::Taint(Taint { key, value, effect }) => {
            let (example, way_out) = match key.as_str() {
                names::CORDONED => ("being cordoned".to_owned(), "Uncordon a node"),
                names::NOT_READY | names::UNREACHABLE => {
                    ("not being ready".to_owned(), "Repair a node")
                }
                _ if value.is_empty() => (format!("{key}:{effect:?}"), "Add a toleration"),
                _ => (format!("{key}={value}:{effect:?}"), "Add a toleration"),
            };
            format!(
                "every node that the pod selects has a taint that it does not tolerate, such as {example}. {way_out}, or add one that suits it"
            )
        }
        Obstacle::Key(key) => format!(
            "no node that the pod may otherwise use has the label {}, which is the topologyKey of its affinity or spread. Correct it, or label the nodes",
            quoted(key)
        ),
        Obstacle::Unshareable => format!(
            "no node that the pod may otherwise use has cards to share: they are cut by MIG or time-slicing, or the setting shares.enforcement needs their label {}. Add a node with whole cards, or request {}",
            names::CARD_MEMORY,
            names::GPU
        ),
        Obstacle::Grade(grade) => format!(
            "it must be on {}, as its running members are or its queue's guarantee is, and no node that it may otherwise use is. Add such a node",
            grade_text(grade)
        ),
        Obstacle::Volume(index) => format!(
            "no node that the pod may otherwise use can reach a volume of the pod or its gang, which is for nodes such as those with {}. Add such a node, or use another claim",
            shortened(&rules.volumes[*index].first().map(term_text).unwrap_or_default(), 300)
        ),
    }
}

fn term_text(term: &NodeTerm) -> String {
    let labels = term.labels.iter().map(|each| (each.key.as_str(), &each.operator));
    let describe = |(key, operator): (&str, &Operator)| match operator {
        Operator::In(values) => format!("{key} in {}", quoted(&values.join(","))),
        Operator::NotIn(values) => format!("{key} not in {}", quoted(&values.join(","))),
        Operator::Exists => format!("{key} exists"),
        Operator::DoesNotExist => format!("{key} does not exist"),
        Operator::Above(bound) => format!("{key} > {bound}"),
        Operator::Below(bound) => format!("{key} < {bound}"),
    };
    labels
        .chain(term.name.iter().map(|operator| ("metadata.name", operator)))
        .map(describe)
        .join(" and ")
}
