//! The part of a message that tells how things stood when it was written.

use itertools::Itertools;
use muster_engine::model::{
    Ceiling, Demand, Figures, Overrun, Reason, Resource, Restraint, Scarcity, Shortfall,
};

use super::Sight;
use super::rules::proviso_text;
use super::words::{amount_text, demand_text};
use crate::clock::format_second;
use crate::names::{self, quoted, resource_name};
use crate::quantity::plain;

pub fn figures_text(reason: &Reason, figures: &Figures, sight: Sight<'_>) -> Option<String> {
    Some(match (figures, reason) {
        (_, Reason::OnGrade { reason, .. }) => figures_text(reason, figures, sight)?,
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
            Some(start.into_iter().chain(figures_text(reason, figures, sight)).join("; "))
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
                Reason::NoRoom { pods: 1, demand: Some(_), .. } => None,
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
                Restraint::QueuePolicy => "its queue's preemption policy kept it from evicting",
                Restraint::Letdowns => {
                    "it had twice evicted and then failed to start, and evicts no more"
                }
                Restraint::MinRuntime => {
                    "work that it might evict had not had its queue's minRuntime"
                }
                Restraint::Budget => "work that it might evict was under a PodDisruptionBudget",
            };
            figures_text(reason, figures, sight).into_iter().chain([by.to_owned()]).join("; ")
        }
        (Figures::KeptOut { figures, reservation, nodes }, _) => {
            let kept = format!(
                "that leaves out the room of reservation {reservation} on {nodes} of the nodes, which it may neither use nor evict from"
            );
            figures_text(reason, figures, sight).into_iter().chain([kept]).join("; ")
        }
        (Figures::Ahead(first), _) if sight.sees(&first.namespace) => {
            format!("{}/{} was first in line", first.namespace, first.name)
        }
        (Figures::Ahead(_), _) => "another namespace's work was first in line".to_owned(),
        (Figures::Domain { level, domain: Some(domain), fit, of }, _) => format!(
            "the roomiest {level} that it may use, {}, could take {fit} of the {of} members that must share one",
            quoted(domain)
        ),
        (Figures::Domain { level, .. }, _) => format!("no node had the label {level}"),
        (Figures::Claim(claim), Reason::NoNodeSuits { .. }) => {
            format!("that was the volume of claim {claim}")
        }
        (Figures::Claim(claim), _) => format!("claim {claim} was not bound"),
        (Figures::NoDevices { claim, selected: 0 }, _) => format!(
            "no device matched the class, selectors and capacity of a request of claim {claim}"
        ),
        (Figures::NoDevices { claim, selected }, _) => format!(
            "the devices that matched a request of claim {claim}, {selected} in all, had taints that it does not tolerate or were in pools that were incomplete or invalid"
        ),
        (Figures::Holder { node }, _) => format!("the holder was on node {node}"),
        _ => return None,
    })
}

fn scarcity_text(scarcity: &Scarcity, demand: &Demand, pods: u32) -> String {
    match scarcity {
        Scarcity::Proviso { proviso, nodes: 1 } => {
            format!("1 node had room, but not {}", proviso_text(proviso))
        }
        Scarcity::Proviso { proviso, nodes } => {
            format!("{nodes} nodes had room, but not {}", proviso_text(proviso))
        }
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
