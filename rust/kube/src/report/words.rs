//! Reasons, put into words.
//!
//! A message has two parts. The first gives the cause and a next step, and is the same for as long as
//! the cause is. The second, after [`WHEN_WRITTEN`], gives figures that move. Only the first is
//! compared, so a pod's message is not rewritten because a count moved, nor after a restart.

use std::hash::BuildHasher;

use itertools::Itertools;
use muster_engine::HolderFault;
use muster_engine::model::{
    Amount, Ceiling, Demand, Explanation, Figures, Flaw, Name, NodeTerm, Obstacle, Operator,
    Overrun, Portion, QueueFlaw, QueueState, Reason, Resource, Restraint, Rules, Scarcity,
    Shortfall, Taint,
};
use rustc_hash::FxBuildHasher;

use crate::clock::{format_second, format_span};
use crate::names::{self, quoted, resource_name, shortened};
use crate::quantity::plain;

pub const WHEN_WRITTEN: &str = " When written: ";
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
    pub fn new(Explanation { reason, figures }: &Explanation) -> Self {
        let figures = figures_text(reason, figures).map(|text| format!("{WHEN_WRITTEN}{text}."));
        Self {
            reason: reason_name(reason),
            message: format!("{}.{}", cause_text(reason), figures.unwrap_or_default()),
        }
    }

    pub fn cause(&self) -> Cause {
        Cause::new(self.reason, &self.message)
    }
}

pub const REASON_NAMES: [&str; 14] = [
    "Unschedulable",
    "WaitingForMembers",
    "WaitingForCard",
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
        | Reason::NoNodeSuits { .. }
        | Reason::NoNodeLargeEnough { .. }
        | Reason::GangTooLarge { .. }
        | Reason::GangNeverFits { .. }
        | Reason::NoRoom { .. }
        | Reason::HoldRefused { .. }
        | Reason::TooIntricate { .. } => "Unschedulable",
        Reason::Gathering { reason, .. } => reason_name(reason),
        Reason::Clearing => "WaitingForRoom",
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
        Reason::TooFewMembers { gang, subgroup, minimum } => format!(
            "{}gang {gang} needs {}, and has too few. Create the rest with the label {}={gang}, or lower the minimum",
            subgroup.as_ref().map(|name| format!("subgroup {} of ", quoted(name))).unwrap_or_default(),
            pods(*minimum),
            names::GROUP
        ),
        Reason::QueueNotFound { queue, closest } => format!(
            "queue {} not found{} Create it, or correct the label {}",
            quoted(queue),
            suggest(closest),
            names::QUEUE
        ),
        Reason::QueueInvalid { queue, flaw } => format!("queue {queue}: {}", queue_flaw_text(flaw)),
        Reason::QueueClosed { queue, state } => format!(
            "queue {queue} is in state {}, and starts nothing. An operator can set its spec.state to Open",
            if *state == QueueState::Drain { "Drain" } else { "Hold" }
        ),
        Reason::QueueForbidden { queue, namespace } => format!(
            "queue {queue} does not admit namespace {namespace}. Use another queue, or have the namespace added to its spec.namespaces"
        ),
        Reason::Over(overrun) => overrun_text(overrun),
        Reason::NotGuaranteed { queue } => format!(
            "work that is not preemptible must fit its queue's guarantee, and queue {queue} is guaranteed nothing that this asks for. Make it preemptible, or give the queue a guarantee"
        ),
        Reason::NoNodes => "the cluster has no nodes. Add one".to_owned(),
        Reason::NoNodeSuits { rules, obstacle } => obstacle_text(rules, obstacle),
        Reason::NoNodeLargeEnough { demand, short } => format!(
            "no node is large enough for a pod that asks for {}: {}. It can never start on these nodes; ask for less, or add a larger node",
            demand_text(demand),
            match short {
                Some(Shortfall::Resource(resource)) => format!("no suitable node has that much {}", resource_name(resource)),
                Some(Shortfall::CardMemory) => format!("no suitable node's label {} shows a card that large", names::CARD_MEMORY),
                None => "no one suitable node has all of that".to_owned(),
            }
        ),
        Reason::GangTooLarge { pods: count, demand } => format!(
            "the gang needs {} at once, and the suitable nodes could not take enough of those that ask for {} even if they were empty. It can never start on these nodes; lower its minimum, or add nodes",
            pods(*count),
            demand_text(demand)
        ),
        Reason::GangNeverFits { pods: count } => format!(
            "the gang needs {} at once, and the suitable nodes could not take them all even if they were empty. It can never start on these nodes; lower its minimum, or add nodes",
            pods(*count)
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
        Reason::NoRoom { pods: 1, demand: Some(demand) } => {
            format!("no suitable node has room now for a pod that asks for {}. {WAIT}", demand_text(demand))
        }
        Reason::NoRoom { pods: count, demand } => format!(
            "the gang needs {} at once, {}, and the suitable nodes have no room for that now. {WAIT}",
            pods(*count),
            demand.as_ref().map_or("of different sizes".to_owned(), |demand| format!("each asking for {}", demand_text(demand)))
        ),
        Reason::TooIntricate { pods: count } => format!(
            "the gang needs {} of different sizes at once, and the search for a way to fit them ended without finding one. {WAIT}",
            pods(*count)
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

fn figures_text(reason: &Reason, figures: &Figures) -> Option<String> {
    Some(match (figures, reason) {
        (Figures::Members { present, gated, invalid }, Reason::TooFewMembers { minimum, .. }) => {
            let others = [(gated, "gated"), (invalid, "with InvalidRequest")]
                .into_iter()
                .filter(|(count, _)| **count > 0);
            let others: String =
                others.map(|(count, state)| format!(", and {count} more {state}")).collect();
            format!("it had {present} of {minimum}{others}")
        }
        (
            Figures::InUse { used, .. },
            Reason::Over(Overrun { ceiling: Ceiling::Unlent, queue, resource, .. }),
        ) => {
            format!("queue {queue} used {} of it", plain(resource, *used))
        }
        (Figures::InUse { used, gathered }, Reason::Over(Overrun { resource, .. })) => {
            let held = (!gathered.is_zero()).then(|| {
                format!(", and {} held for work that has waited long", plain(resource, *gathered))
            });
            format!("{} in use{}", plain(resource, *used), held.unwrap_or_default())
        }
        (Figures::Gathering { figures, start }, Reason::Gathering { reason, .. }) => {
            let start = start.map(|start| {
                format!("its expected start was {} at the latest", format_second(start))
            });
            Some(start.into_iter().chain(figures_text(reason, figures)).join("; "))
                .filter(|text| !text.is_empty())?
        }
        (Figures::Nodes(nodes), _) => format!("0 of {nodes} nodes were suitable"),
        (Figures::Largest(largest), Reason::NoNodeLargeEnough { short: Some(short), .. }) => {
            match short {
                Shortfall::Resource(resource) => {
                    format!("the largest had {}", amount_text(resource, *largest))
                }
                Shortfall::CardMemory if largest.is_zero() => {
                    "no suitable node had that label".to_owned()
                }
                Shortfall::CardMemory => {
                    format!("the largest card had {}", plain(&Resource::Memory, *largest))
                }
            }
        }
        (Figures::Room { demand, fit, of, scarcity }, _) => {
            let fit = if *fit == 0 { "none".to_owned() } else { format!("only {fit}") };
            let members = match reason {
                Reason::NoRoom { pods: 1, demand: Some(_) } => None,
                Reason::NoRoom { demand: None, .. } => Some(format!(
                    "{fit} of {of} members that ask for {} could fit",
                    demand_text(demand)
                )),
                _ => Some(format!("{fit} of {of} members could fit")),
            };
            let scarcity = scarcity.as_ref().map(|scarcity| scarcity_text(scarcity, demand, *of));
            Some(members.into_iter().chain(scarcity).join("; ")).filter(|text| !text.is_empty())?
        }
        (Figures::Restrained { figures, by }, _) => {
            let by = match by {
                Restraint::Policy => "its preemptionPolicy kept it from evicting",
                Restraint::Letdowns => {
                    "it had twice evicted and then failed to start, and evicts no more"
                }
                Restraint::MinRuntime => {
                    "work that it might evict had not had its queue's minRuntime"
                }
                Restraint::Budget => "work that it might evict was under a PodDisruptionBudget",
            };
            figures_text(reason, figures).into_iter().chain([by.to_owned()]).join("; ")
        }
        (Figures::Ahead(first), _) => {
            format!("{}/{} was first in line", first.namespace, first.name)
        }
        (Figures::Holder { node }, _) => format!("the holder was on node {node}"),
        _ => return None,
    })
}

fn scarcity_text(scarcity: &Scarcity, demand: &Demand, pods: u32) -> String {
    match scarcity {
        Scarcity::HostPort => "its host ports were taken".to_owned(),
        Scarcity::Clearing => "terminating pods still had the room".to_owned(),
        Scarcity::OutOfReach => {
            "that is with all the work gone that it may evict, so nothing was evicted".to_owned()
        }
        Scarcity::Held => "the free room was held for other work".to_owned(),
        Scarcity::Gathered => format!(
            "the free room was held for work that has waited long, and only work whose {} ends in time fills in",
            names::MAX_RUNTIME
        ),
        Scarcity::Resource { resource, most, total } => {
            let fragmented = *total >= demand.cost(None).get(resource).times(pods);
            format!(
                "{} was scarcest, with {} free in all and at most {} in one place{}",
                resource_name(resource),
                plain(resource, *total),
                plain(resource, *most),
                if fragmented { ", so the free room was fragmented" } else { "" }
            )
        }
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

fn obstacle_text(rules: &Rules, obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Selector => format!(
            "no node has the labels of the nodeSelector, {}. Correct it, or add such a node",
            shortened(&rules.selector.iter().map(|(key, value)| format!("{key}={value}")).join(", "), 300)
        ),
        Obstacle::Affinity => format!(
            "no node that the nodeSelector allows meets the required node affinity, {}. Correct it, or add such a node",
            shortened(&rules.affinity.iter().flatten().map(term_text).join(" or "), 300)
        ),
        Obstacle::Taint(Taint { key, value, effect }) => {
            let (example, way_out) = match key.as_str() {
                names::CORDONED => ("being cordoned".to_owned(), "Uncordon a node"),
                names::NOT_READY | names::UNREACHABLE => ("not being ready".to_owned(), "Repair a node"),
                _ if value.is_empty() => (format!("{key}:{effect:?}"), "Add a toleration"),
                _ => (format!("{key}={value}:{effect:?}"), "Add a toleration"),
            };
            format!("every node that the pod selects has a taint that it does not tolerate, such as {example}. {way_out}, or add one that suits it")
        }
        Obstacle::Repelled => "the anti-affinity of running pods keeps it off every suitable node. Wait for them to end, or add nodes".to_owned(),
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

fn flaw_text(flaw: &Flaw) -> String {
    let part = |subgroup: &Option<Name>| {
        subgroup
            .as_ref()
            .map_or("the PodGroup".to_owned(), |name| format!("subgroup {}", quoted(name)))
    };
    let differ = |key, one: String, other: String| {
        format!("the gang's pods differ in {key}: {one} and {other}. Give them all the same")
    };
    match flaw {
        Flaw::Unreadable(text) => text.to_string(),
        Flaw::MixedQueues(one, other) => differ(names::QUEUE, quoted(one), quoted(other)),
        Flaw::MixedMinimums(one, other) => {
            differ(names::MIN_MEMBER, one.to_string(), other.to_string())
        }
        Flaw::UnknownPriorityClass { class, closest } => {
            format!(
                "the PodGroup's priorityClassName {} not found{} Create it, or correct the name",
                quoted(class),
                suggest(closest)
            )
        }
        Flaw::UnknownSubgroup { subgroup: None, .. } => {
            format!(
                "the PodGroup has subgroups, and the pod names none. Add the label {}",
                names::SUBGROUP
            )
        }
        Flaw::UnknownSubgroup { subgroup: Some(name), closest } => {
            format!(
                "label {} {} names no leaf subgroup of the PodGroup{} Correct the label",
                names::SUBGROUP,
                quoted(name),
                suggest(closest)
            )
        }
        Flaw::UnknownParent { subgroup, parent, closest } => {
            format!(
                "subgroup {}: parent {} not found{} Correct the PodGroup",
                quoted(subgroup),
                quoted(parent),
                suggest(closest)
            )
        }
        Flaw::SubgroupsTooDeep { most } => {
            format!("the PodGroup has more than {most} levels of subgroups. Flatten it")
        }
        Flaw::SubgroupCycle { subgroup } => {
            format!(
                "the parents of subgroup {} form a cycle. Correct the PodGroup",
                quoted(subgroup)
            )
        }
        Flaw::TooFewSubgroups { subgroup, need, has } => {
            format!("{} has minSubGroups {need} but only {has} children. Lower it", part(subgroup))
        }
        Flaw::MinimumOnParent { subgroup } => {
            format!(
                "{} has children, so it takes minSubGroups and not minMember. Correct the PodGroup",
                part(subgroup)
            )
        }
    }
}

fn queue_flaw_text(flaw: &QueueFlaw) -> String {
    match flaw {
        QueueFlaw::Unreadable(text) => text.to_string(),
        QueueFlaw::Orphaned { parent, closest } => {
            format!(
                "parent {} not found{} Create it, or correct spec.parent",
                quoted(parent),
                suggest(closest)
            )
        }
        QueueFlaw::Cycle(queues) => format!(
            "its parents form a cycle, {}. Change spec.parent of one of them",
            shortened(&queues.iter().chain(queues.first()).join(" -> "), 300)
        ),
        QueueFlaw::NotALeaf { child } => format!(
            "it is not a leaf, and only leaves take work. Use a queue below it, such as {child}"
        ),
    }
}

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

fn demand_text(demand: &Demand) -> String {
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
    format!("{} {}", plain(resource, amount), resource_name(resource))
}

pub fn pods(count: u32) -> String {
    if count == 1 { "1 pod".to_owned() } else { format!("{count} pods") }
}

/// Ends a sentence, with a suggestion if there is one.
fn suggest(closest: &Option<Name>) -> String {
    closest.as_ref().map_or(".".to_owned(), |name| format!("; did you mean {}?", quoted(name)))
}
