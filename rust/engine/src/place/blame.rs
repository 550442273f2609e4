//! What keeps pods off nodes that have room for them.

use itertools::Itertools;

use super::Placer;
use super::guide::proviso_of;
use crate::model::{
    Bond, Confine, Crowd, DeviceFault, Figures, Offer, Proviso, Reach, Reason, Scarcity, Tie,
    VolumeFault, Want, supply,
};
use crate::state::{Heads, Ledger, NodeId, Tenure};

/// A message stays short, though each of a gang's members may have its own claims.
const MOST_PROVISOS: usize = 6;

/// All that a want needs besides room, whatever runs at the moment.
pub(super) fn provisos(placer: &mut Placer, ledger: &Ledger, want: &Want) -> Vec<Proviso> {
    let within = want.confines().into_iter().filter_map(|confine| {
        Some(Proviso::Within {
            level: confine.topology.required.clone()?,
            is_fixed: !confine.anchors.is_empty(),
        })
    });
    let (mut provisos, offers) = (within.collect_vec(), want.offers());
    for offer in &offers {
        provisos.extend(
            offer.ties().iter().filter(|tie| tie.term.is_hard()).map(|tie| proviso_of(&tie.term)),
        );
        let unbound = offer.company.iter().flat_map(|company| &company.unbound);
        provisos.extend(unbound.map(|claim| Proviso::Volume(claim.name.clone())));
        let needs = offer.shape.needs.iter().flat_map(|needs| needs.iter());
        provisos.extend(needs.map(|need| Proviso::Devices(need.entry.clone())));
    }
    let mut shapes = offers
        .iter()
        .map(|offer| &offer.shape)
        .take_while(|_| ledger.totals().has_strict_zones)
        .unique();
    let is_aligned = shapes.any(|shape| {
        let nodes = placer.suitable(ledger, &shape.rules).ones().map(NodeId::new);
        nodes
            .filter_map(|node| ledger[node].zones.as_ref())
            .any(|zones| zones.aligns(&shape.demand))
    });
    let firsts = provisos.into_iter().sorted().dedup().take(MOST_PROVISOS);
    firsts.chain(is_aligned.then_some(Proviso::Zones)).collect()
}

/// The reason that comes of the first offer that a want cannot do without.
fn first_needed(want: &Want, reason: &mut impl FnMut(&Offer) -> Option<Reason>) -> Option<Reason> {
    let (need, choices) = match want {
        Want::Within { want, .. } => return first_needed(want, reason),
        Want::Pods { need, offers } => {
            (need, offers.iter().map(|offer| (offer.count, reason(offer))).collect_vec())
        }
        Want::Parts { need, parts } => {
            (need, parts.iter().map(|part| (1, first_needed(part, reason))).collect())
        }
    };
    let usable: u32 =
        choices.iter().filter(|(_, reason)| reason.is_none()).map(|(count, _)| count).sum();
    choices.into_iter().find_map(|(_, reason)| reason).filter(|_| usable < *need)
}

fn is_placed(ledger: &Ledger, tie: &Tie) -> bool {
    let is_there = |heads: &Heads| heads.staying + heads.leaving > 0;
    ledger.crowds.members(&tie.crowd).is_some_and(|members| members.values().any(is_there))
}

/// No node would help pods that must be near others which are neither placed nor among them.
pub fn missing_partner(ledger: &Ledger, want: &Want) -> Option<Reason> {
    let offers = want.offers();
    if offers.iter().all(|offer| offer.ties().is_empty()) {
        return None;
    }
    first_needed(want, &mut |offer| {
        let is_brought = |tie: &Tie| {
            offers.iter().any(|other| {
                other.company.as_ref().is_some_and(|company| company.is_in(&tie.crowd))
            })
        };
        offer.ties().iter().find_map(|tie| match (&tie.term.bond, &tie.term.reach) {
            (Bond::Near, Reach::Label(key)) if !is_brought(tie) && !is_placed(ledger, tie) => {
                Some(Reason::NoPartner { key: key.clone() })
            }
            _ => None,
        })
    })
}

/// Nor would one help those whose claim is for one pod, and is another's.
pub(super) fn taken_claim(ledger: &Ledger, want: &Want) -> Option<Reason> {
    let first = want.first_choice();
    first_needed(want, &mut |offer| {
        offer.ties().iter().find_map(|tie| {
            let Crowd::Claim(claim) = &tie.term.crowd else { return None };
            let users =
                first.iter().filter(|other| other.ties().contains(tie)).cloned().collect_vec();
            (is_placed(ledger, tie) || supply(&users) > 1)
                .then(|| Reason::Volume { claim: claim.name.clone(), fault: VolumeFault::InUse })
        })
    })
}

/// Nor those that are bound to one node, by other pods or by a claim.
pub(super) fn settled_node(ledger: &Ledger, want: &Want) -> Option<Reason> {
    let is_fixed = |confine: &&Confine| {
        !confine.anchors.is_empty()
            && confine.topology.required.as_ref().is_some_and(|key| ledger.is_host_level(key))
    };
    if want.confines().iter().any(is_fixed) {
        return Some(Reason::NoRoomBeside);
    }
    first_needed(want, &mut |offer| {
        let is_beside = |tie: &Tie| matches!((&tie.term.bond, &tie.term.reach), (Bond::Near, Reach::Label(key)) if ledger.is_host_level(key) && is_placed(ledger, tie));
        let stranded = offer.company.as_ref()?.unbound.iter().find_map(|claim| {
            let node = ledger.storage.claims.get(claim)?.node.clone()?;
            let exists = ledger.find_node(&node).is_some_and(|node| ledger[node].spec.is_some());
            (!exists).then(|| Reason::Volume {
                claim: claim.name.clone(),
                fault: VolumeFault::NodeGone(node),
            })
        });
        stranded.or(offer.ties().iter().any(is_beside).then_some(Reason::NoRoomBeside))
    })
}

/// A claim whose selectors fail on a device of a node that its pod may use, or that Muster cannot
/// meet.
pub fn faulty_claim(placer: &mut Placer, ledger: &Ledger, want: &Want) -> Option<Reason> {
    if ledger.devices.inventory.is_empty() {
        return None;
    }
    first_needed(want, &mut |offer| {
        let (needs, nodes) =
            (offer.shape.needs.as_ref()?, placer.suitable(ledger, &offer.shape.rules));
        needs.iter().find_map(|need| {
            Some(Reason::Devices {
                claim: need.entry.clone(),
                fault: ledger.fault_of(need, nodes)?,
            })
        })
    })
}

/// A claim for which the search gave up on some node.
pub(super) fn intricate_claim(ledger: &Ledger, want: &Want) -> Option<Reason> {
    want.offers().iter().find_map(|offer| {
        let needs = offer.shape.needs.as_ref().filter(|needs| ledger.devices.gave_up_on(needs))?;
        let largest = needs.iter().max_by_key(|need| need.requests.len())?;
        Some(Reason::Devices { claim: largest.entry.clone(), fault: DeviceFault::TooIntricate })
    })
}

/// A claim with a request for which the cluster has no device at all.
pub(super) fn lacking_devices(ledger: &Ledger, want: &Want) -> Option<Figures> {
    let offers = want.offers();
    let mut needs =
        offers.iter().flat_map(|offer| &offer.shape.needs).flat_map(|needs| needs.iter());
    needs.find_map(|need| {
        Some(Figures::NoDevices {
            claim: need.entry.clone(),
            selected: ledger.devices.selected_in_vain(need)?,
        })
    })
}

/// The first part that no domain of its required level has room for.
pub(super) fn tight_domain(
    placer: &mut Placer,
    ledger: &Ledger,
    want: &Want,
    tenure: Tenure,
) -> Option<Figures> {
    let (confine, want) = match want {
        Want::Pods { .. } => return None,
        Want::Parts { parts, .. } => {
            return parts
                .chunk_by(Want::is_like)
                .find_map(|alike| tight_domain(placer, ledger, &alike[0], tenure));
        }
        Want::Within { confine, want } => (confine, want),
    };
    let own = confine.topology.required.as_ref().and_then(|key| {
        let pods = want
            .first_choice()
            .into_iter()
            .map(|offer| (offer.shape, offer.count))
            .into_group_map();
        let pods = want
            .offers()
            .into_iter()
            .filter_map(|offer| Some((&offer.shape, pods.get(&offer.shape)?.iter().sum::<u32>())));
        let (shape, of) = pods.max_by_key(|&(_, count)| count)?;
        let ranking = placer.ranking(ledger, shape, tenure);
        let room = |(domain, nodes): (_, Vec<NodeId>)| {
            (
                nodes.iter().fold(0u32, |sum, &node| sum.saturating_add(ranking.slots_on(node))),
                domain,
            )
        };
        let roomiest = ledger
            .domains(key, confine, &ledger.node_ids().collect_vec())
            .into_iter()
            .map(room)
            .max();
        let (fit, domain) = (
            roomiest.map_or(0, |(fit, _)| fit),
            roomiest.map(|(_, domain)| ledger.level(key).name(domain).clone()),
        );
        (fit < of).then(|| Figures::Domain { level: key.clone(), domain, fit, of })
    });
    own.or_else(|| tight_domain(placer, ledger, want, tenure))
}

/// The proviso that keeps some of the pods off the most nodes that have room.
pub(super) fn worst_proviso(placer: &mut Placer, ledger: &Ledger, want: &Want) -> Option<Figures> {
    let figures = |offer: &Offer| {
        let (demand, tenure) = (&offer.shape.demand, Tenure::Staying);
        let guide = offer.company.as_ref().map(|company| placer.guide(ledger, company, tenure));
        let nodes = placer.suitable(ledger, &offer.shape.rules).ones().map(NodeId::new);
        let (mut fit, mut bars) = (0u32, Vec::new());
        for node in nodes {
            let slots = ledger[node].room(tenure).map_or(0, |room| room.slots(demand));
            let needs = offer.shape.needs.as_ref();
            let equipped = ledger.device_fit(node, needs, tenure, &[], slots).slots;
            let aligned = ledger.zone_slots(node, demand, tenure, &[], equipped);
            match guide
                .as_ref()
                .filter(|_| slots > 0)
                .and_then(|guide| guide.bar(ledger, node, &[]))
            {
                Some(bar) => bars.push(bar),
                None => {
                    fit = fit.saturating_add(
                        guide
                            .as_ref()
                            .map_or(aligned, |guide| guide.slots_on(ledger, node, aligned)),
                    );
                    bars.extend((aligned < equipped).then_some(Proviso::Zones));
                    let lacking = needs.filter(|_| equipped < slots.min(offer.count));
                    bars.extend(lacking.map(|needs| {
                        Proviso::Devices(ledger.scarcest_need(node, needs).entry.clone())
                    }));
                }
            }
        }
        let scarcity = bars
            .into_iter()
            .sorted()
            .dedup_with_count()
            .max()
            .map(|(nodes, proviso)| Scarcity::Proviso { proviso, nodes });
        (fit < offer.count).then(|| Figures::Room {
            demand: demand.clone(),
            fit,
            of: offer.count,
            scarcity,
        })
    };
    want.first_choice().iter().take(MOST_PROVISOS).find_map(figures)
}
