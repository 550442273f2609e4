//! Reasons, put into words.
//!
//! A message has two parts. The first gives the cause and a next step, and is the same for as long as
//! the cause is. The second, after [`WHEN_WRITTEN`], gives figures that move. Only the first is
//! compared, so a pod's message is not rewritten because a count moved, nor after a restart.

use std::hash::BuildHasher;

use itertools::Itertools;
use muster_engine::HolderFault;
use muster_engine::model::{
    Amount, Ceiling, Demand, Explanation, Name, Overrun, Portion, QueueState, Reason, Resource,
    Segments, Shortfall,
};
use rustc_hash::FxBuildHasher;

use super::Sight;
use super::devices::{fault_name, fault_text, grade_text};
use super::figures::figures_text;
use super::flaws::{flaw_text, queue_flaw_text};
use super::rules::{obstacle_text, provisos_text, volume_text};
use crate::clock::format_span;
use crate::grouping::is_inlet;
use crate::names::{self, quoted, resource_name, shortened};
use crate::quantity::plain;

pub const WHEN_WRITTEN: &str = " When written: ";
/// Of a message, in characters. The names in it may come from annotations, of any length.
pub const LONGEST_PART: usize = 2000;
pub const BIND_REFUSED: &str = "BindRefused";

/// A digest of a reason and of the part of its message that does not move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cause(u64);

impl Cause {
    pub fn new(reason: &str, message: &str) -> Self {
        Self(FxBuildHasher.hash_one((reason, message.split(WHEN_WRITTEN).next())))
    }
}

/// The reason and message of a condition.
#[derive(Clone, Debug)]
pub struct Wording {
    pub reason: &'static str,
    pub message: String,
}

impl Wording {
    pub fn new(Explanation { reason, figures }: &Explanation, sight: Sight<'_>) -> Self {
        let cut = |text: String| shortened(&text, LONGEST_PART);
        let figures = figures_text(reason, figures, sight)
            .map(|text| format!("{WHEN_WRITTEN}{}.", cut(text)));
        Self {
            reason: reason_name(reason),
            message: format!("{}.{}", cut(cause_text(reason)), figures.unwrap_or_default()),
        }
    }

    /// Without figures.
    pub fn of(reason: &Reason) -> Self {
        Self::new(&reason.clone().into(), Sight::NONE)
    }

    pub fn cause(&self) -> Cause {
        Cause::new(self.reason, &self.message)
    }
}

pub const REASON_NAMES: [&str; 17] = [
    "Unschedulable",
    "WaitingForMembers",
    "WaitingForCard",
    "WaitingForVolume",
    "WaitingForClaim",
    "WaitingForPods",
    "WaitingForRoom",
    "WaitingInLine",
    "TimeLimitExceeded",
    "OverLimit",
    "OverGuarantee",
    "QueueNotFound",
    "QueueInvalid",
    "QueueClosed",
    "QueueForbidden",
    "InvalidRequest",
    BIND_REFUSED,
];

pub fn reason_name(reason: &Reason) -> &'static str {
    match reason {
        Reason::Invalid(_) => "InvalidRequest",
        Reason::NoMinimum { .. } | Reason::TooFewMembers { .. } => "WaitingForMembers",
        Reason::QueueNotFound { .. } => "QueueNotFound",
        Reason::QueueInvalid { .. } => "QueueInvalid",
        Reason::QueueClosed { .. } => "QueueClosed",
        Reason::QueueForbidden { .. } => "QueueForbidden",
        Reason::Over(Overrun { ceiling: Ceiling::Limit | Ceiling::Unlent, .. }) => "OverLimit",
        Reason::Over(_) | Reason::NotGuaranteed { .. } => "OverGuarantee",
        // Autoscalers buy nodes on this word, so it is only for what more or other nodes would help.
        Reason::NoNodes
        | Reason::NoFlavor { .. }
        | Reason::NoNodeSuits { .. }
        | Reason::NoNodeLargeEnough { .. }
        | Reason::GangTooLarge { .. }
        | Reason::NeverFits { .. }
        | Reason::NoRoom { .. }
        | Reason::Load
        | Reason::Reserved { .. }
        | Reason::HoldRefused { .. }
        | Reason::TooIntricate { .. } => "Unschedulable",
        Reason::Gathering { reason, .. } | Reason::OnGrade { reason, .. } => reason_name(reason),
        Reason::Devices { fault, .. } => fault_name(fault),
        Reason::Clearing => "WaitingForRoom",
        Reason::NoPartner { .. } | Reason::NoRoomBeside => "WaitingForPods",
        Reason::Volume { .. } | Reason::VolumesStarting { .. } => "WaitingForVolume",
        Reason::Behind { .. } => "WaitingInLine",
        Reason::Expired { .. } => "TimeLimitExceeded",
        Reason::BindRefused { .. } => BIND_REFUSED,
        Reason::CardStarting { .. } | Reason::CardRefused { .. } | Reason::CardFailed => {
            "WaitingForCard"
        }
    }
}

fn cause_text(reason: &Reason) -> String {
    const WAIT: &str = "It starts when running work makes room, or when nodes are added";
    match reason {
        Reason::Invalid(flaw) => flaw_text(flaw),
        Reason::NoMinimum { gang } => format!(
            "gang {gang} has no minimum: there is no PodGroup {gang}, and no pod has the annotation {}. Add one of them",
            names::MIN_MEMBER
        ),
        Reason::TooFewMembers { gang, subgroup: Some(part), minimum } if Segments::split_name(part).is_some() => format!(
            "{}gang {gang} needs {}, and has too few. Create the rest; or if all are there, their ranks have gaps or repeats, so set {}, or give each role a subgroup",
            part_text(part),
            pods(*minimum),
            names::RANK
        ),
        // No label can name such a gang.
        Reason::TooFewMembers { gang, subgroup, minimum } if gang.contains('/') => format!(
            "{}gang {gang} needs {}, and has too few. See why its controller has not made the rest, or lower the minimum with the annotation {}",
            subgroup.as_deref().map(part_text).unwrap_or_default(),
            pods(*minimum),
            names::MIN_MEMBER
        ),
        Reason::TooFewMembers { gang, subgroup, minimum } => format!(
            "{}gang {gang} needs {}, and has too few. Create the rest with the label {}={gang}, or lower the minimum",
            subgroup.as_deref().map(part_text).unwrap_or_default(),
            pods(*minimum),
            names::GROUP
        ),
        Reason::QueueNotFound { queue, .. } if is_inlet(queue) => format!(
            "LocalQueue {} not found. Create it, or correct the label {}",
            quoted(queue),
            names::KUEUE_QUEUE
        ),
        Reason::QueueClosed { queue, .. } if is_inlet(queue) => format!(
            "LocalQueue {queue} is stopped, and starts nothing. Set its spec.stopPolicy to None"
        ),
        Reason::QueueNotFound { queue, closest } => format!(
            "queue {} not found{} Create it, or correct the label {}",
            quoted(queue),
            suggest(closest),
            names::QUEUE
        ),
        Reason::QueueInvalid { queue, flaw } => format!("queue {queue}: {}", queue_flaw_text(flaw)),
        Reason::QueueClosed { queue, state } => format!(
            "queue {queue} is in state {}, and starts nothing. An operator can set its spec.state to Open, or a ClusterQueue's stopPolicy to None",
            if *state == QueueState::Drain { "Drain" } else { "Hold" }
        ),
        Reason::QueueForbidden { queue, namespace } => format!(
            "queue {queue} does not admit namespace {namespace}. Use another queue, or have the namespace added to its spec.namespaces or namespaceSelector"
        ),
        Reason::Over(overrun) => overrun_text(overrun),
        Reason::NotGuaranteed { queue } => format!(
            "work that is not preemptible must fit its queue's guarantee, and queue {queue} is guaranteed nothing that this asks for. Make it preemptible, or give the queue a guarantee"
        ),
        Reason::NoNodes => "the cluster has no nodes. Add one".to_owned(),
        Reason::NoFlavor { queue } => format!(
            "no node is of a flavor that queue {queue} lets it use, and whose taints it tolerates. Add such a node, give the queue quota on another flavor, or give the pod a toleration"
        ),
        Reason::NoNodeSuits { rules, obstacle } => obstacle_text(rules, obstacle),
        Reason::NoNodeLargeEnough { demand, short } => format!(
            "no node is large enough for a pod that asks for {}{}. It can never start on these nodes; ask for less, or add a larger node",
            demand_text(demand),
            match short {
                Some(Shortfall::Resource(resource)) if demand_text(demand) == amount_text(resource, demand.requests.get(resource)) => String::new(),
                Some(Shortfall::Resource(resource)) => format!(": no suitable node has that much {}", resource_name(resource)),
                Some(Shortfall::CardMemory) => format!(": no suitable node's label {} shows a card that large", names::CARD_MEMORY),
                None => ": no one suitable node has all of that".to_owned(),
            }
        ),
        Reason::GangTooLarge { pods: count, demand } => format!(
            "the gang needs {} at once, and the suitable nodes could not take enough of those that ask for {} even if they were empty. It can never start on these nodes; lower its minimum, or add nodes",
            pods(*count),
            demand_text(demand)
        ),
        Reason::NeverFits { pods: 1, provisos } => format!(
            "no suitable node could take the pod{}, even if it were empty. It can never start on these nodes; ask for less, or add a node that can",
            provisos_text(provisos)
        ),
        Reason::NeverFits { pods: count, provisos } => format!(
            "the gang needs {} at once, and the suitable nodes could not take them all{} even if they were empty. It can never start on these nodes; {}, or add nodes",
            pods(*count),
            provisos_text(provisos),
            if provisos.is_empty() { "lower its minimum" } else { "lower its minimum, loosen its rules" }
        ),
        Reason::NoPartner { key } => format!(
            "its affinity needs another pod in the same {key}, and no pod that meets all its required terms is on a node. Start that pod, or correct the selector"
        ),
        Reason::NoRoomBeside => "it must be on the same node as its gang's members or the pods that its affinity selects, and does not fit there. It starts when other pods leave that node; no new node would help".to_owned(),
        Reason::Volume { claim, fault } => volume_text(claim, fault),
        Reason::Devices { claim, fault } => fault_text(claim, fault),
        Reason::OnGrade { grade, is_only: true, reason } => format!("it must be on {}, and there {}", grade_text(grade), cause_text(reason)),
        Reason::OnGrade { grade, reason, .. } => format!("no one kind of node can take it; on {}, {}", grade_text(grade), cause_text(reason)),
        Reason::VolumesStarting { timeout } => format!(
            "a node is chosen, and the pod or its gang has claims that are not bound yet. After {} Muster places it anew; the claims' Events show what keeps them",
            format_span(*timeout)
        ),
        Reason::Behind { queue } => format!(
            "queue {queue} starts work strictly in order, and earlier work in it is waiting. It has its turn when that has started or is deleted"
        ),
        Reason::Clearing => "room is held for it, and the pods that had the room are leaving. It starts when they are gone".to_owned(),
        Reason::HoldRefused { answer } => format!(
            "it may take the place of running work, but the API server refused the GangRecord that would hold the room: {answer}. An operator must allow it; Muster keeps trying"
        ),
        Reason::Gathering { reason, is_timed } => format!(
            "{}. Room is held for it as running work ends{}",
            cause_text(reason),
            if *is_timed { "" } else { "; some of that has no time limit, so its start is unknown" }
        ),
        Reason::Expired { limit } => format!(
            "its job reached the time limit of {}, and pods that the same owner makes get no new clock. Delete the job, and submit it again if need be",
            format_span(*limit)
        ),
        Reason::NoRoom { pods: 1, demand: Some(demand), provisos } => format!(
            "no suitable node has room now{} for a pod that asks for {}. {WAIT}",
            provisos_text(provisos),
            demand_text(demand)
        ),
        Reason::NoRoom { pods: count, demand, provisos } => format!(
            "the gang needs {} at once, {}, and the suitable nodes have no room for that now{}. {WAIT}",
            pods(*count),
            demand.as_ref().map_or("of different sizes".to_owned(), |demand| format!("each asking for {}", demand_text(demand))),
            provisos_text(provisos)
        ),
        Reason::Load => "the nodes that have room for it are too busy: their measured use, with its own estimate, is above the setting load.thresholds. It starts when their load falls, or when nodes are added".to_owned(),
        Reason::Reserved { reservation } => format!(
            "the room that it would fit is kept by reservation {reservation}. A reservation is for its users alone, except that before its start work may use the room if its time limit ends first, or it can be evicted then and (for maintenance) has no time limit. It starts when other room is free, or the reservation ends"
        ),
        Reason::TooIntricate { pods: count, provisos } => format!(
            "the gang needs {} of different sizes or rules at once, and the search for a way to fit them{} ended without finding one. {WAIT}",
            pods(*count),
            provisos_text(provisos)
        ),
        Reason::BindRefused { pod, answer } => {
            format!("the API server refused to bind pod {pod}: {answer}. Remove what refuses it; Muster keeps trying")
        }
        Reason::CardStarting { timeout } => format!(
            "a node is chosen, and a holder pod has yet to report the shared card. After {} Muster tries another card; the pods labelled {} in Muster's namespace show what keeps them",
            format_span(*timeout),
            names::HOLDER
        ),
        // The holder's name is left out, since it differs at each try.
        Reason::CardRefused { answer } => format!(
            "the API server refused the holder pod that a shared card needs: {}. An operator must allow it; Muster keeps trying",
            answer.split(' ').filter(|word| !word.contains("muster-holder-")).join(" ")
        ),
        Reason::CardFailed => "the holder pod that a shared card needs failed. Muster keeps trying, on other nodes first; an operator can look at the Events in Muster's namespace".to_owned(),
    }
}

/// To go before the name of its gang.
fn part_text(part: &str) -> String {
    match Segments::split_name(part) {
        None => format!("subgroup {} of ", quoted(part)),
        Some(("", segment)) => format!("segment {segment} of "),
        Some((subgroup, segment)) => format!("segment {segment} of {}", part_text(subgroup)),
    }
}

fn overrun_text(overrun: &Overrun) -> String {
    let Overrun { queue, ceiling, resource, allowed, wanted } = overrun;
    let (allowed, wanted) = (amount_text(resource, *allowed), plain(resource, *wanted));
    let (rule, way_out) = match ceiling {
        Ceiling::Limit => {
            (format!("queue {queue} has a limit of {allowed}"), "have the limit raised")
        }
        Ceiling::Guarantee => (
            format!("work that is not preemptible must fit queue {queue}'s guarantee of {allowed}"),
            "make it preemptible",
        ),
        Ceiling::Unlent => {
            return format!(
                "queue {queue} does not lend {allowed} of its guarantee, and {wanted} more would take from that. Wait for other work to end, or have its lendingLimit raised"
            );
        }
    };
    if overrun.is_hopeless() {
        format!(
            "{rule}, and this alone asks for {wanted}. It can never start as it is; ask for less, or {way_out}"
        )
    } else {
        format!(
            "{rule}, and {wanted} more would pass it. Wait for the queue's other work to end, or {way_out}"
        )
    }
}

pub const HOLDER_FAULTS: [&str; 5] = ["refused", "timed-out", "lost", "card-changed", "card-taken"];

/// A metric label, and a sentence.
pub fn holder_fault(fault: &HolderFault) -> (&'static str, &str) {
    match fault {
        HolderFault::Refused(answer) => ("refused", answer),
        HolderFault::TimedOut => ("timed-out", "it reported no card within holders.startTimeout"),
        HolderFault::Lost => ("lost", "it was deleted, or it ended"),
        HolderFault::CardChanged => ("card-changed", "it reported another card than before"),
        HolderFault::CardTaken => {
            ("card-taken", "it reported a card that is in use under another holder")
        }
    }
}

pub fn demand_text(demand: &Demand) -> String {
    let share = demand.share.map(|share| {
        let portion = match share.portion {
            Portion::Fraction(fraction) => plain(&Resource::Gpu, fraction),
            Portion::Memory(memory) => plain(&Resource::Memory, memory),
        };
        if share.cards == 1 {
            format!("{portion} of a GPU")
        } else {
            format!("{portion} of each of {} GPUs", share.cards)
        }
    });
    let requests = demand.requests.iter().filter(|(resource, _)| *resource != Resource::Pods);
    let requests = requests.map(|(resource, amount)| amount_text(&resource, amount));
    let ports =
        demand.ports.iter().map(|port| format!("host port {}/{}", port.port, port.protocol));
    match share.into_iter().chain(requests).chain(ports).join(", ") {
        nothing if nothing.is_empty() => "only a pod slot".to_owned(),
        text => shortened(&text, 300),
    }
}

pub fn amount_text(resource: &Resource, amount: Amount) -> String {
    let flavor = resource.flavor().map(|flavor| format!(" on flavor {flavor}"));
    format!("{} {}{}", plain(resource, amount), resource_name(resource), flavor.unwrap_or_default())
}

pub fn pods(count: u32) -> String {
    if count == 1 { "1 pod".to_owned() } else { format!("{count} pods") }
}

/// Ends a sentence, with a suggestion if there is one.
pub fn suggest(closest: &Option<Name>) -> String {
    closest.as_ref().map_or(".".to_owned(), |name| format!("; did you mean {}?", quoted(name)))
}
