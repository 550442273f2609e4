//! The one true cause of a failed attempt. This looks at every node, so it is done only when the
//! cause may have changed or is about to be reported.

use super::blame::{
    faulty_claim, intricate_claim, lacking_devices, missing_partner, provisos, settled_node,
    taken_claim, tight_domain, worst_proviso,
};
use super::{Attempt, Placer};
use crate::model::{
    Amount, Blocker, Demand, Explanation, Figures, Interned, Offer, Overrun, Portion, Reason,
    Resource, Resources, Scarcity, Shape, Shortfall, Want,
};
use crate::state::{Ledger, Node, NodeId, Room, Tenure};

/// As [`diagnose`], without the figures, which for want of room are the costly part.
pub fn cause(
    placer: &mut Placer,
    ledger: &Ledger,
    want: &Want,
    blocker: &Blocker,
    never: Option<&Reason>,
) -> Reason {
    match blocker {
        Blocker::Room => (awaited(placer, ledger, want).or(never.cloned()))
            .unwrap_or_else(|| no_room(placer, ledger, want)),
        _ => diagnose(placer, ledger, want, blocker, never).reason,
    }
}

/// What other pods have to do first, or is wrong with a claim, whatever nodes there are.
fn awaited(placer: &mut Placer, ledger: &Ledger, want: &Want) -> Option<Reason> {
    if want.is_plain() {
        return None;
    }
    taken_claim(ledger, want)
        .or_else(|| missing_partner(ledger, want))
        .or_else(|| settled_node(ledger, want))
        .or_else(|| faulty_claim(placer, ledger, want))
        .or_else(|| intricate_claim(ledger, want))
}

/// Why the pods could not start on these nodes even if nothing ran there.
pub fn impossibility(
    placer: &mut Placer,
    ledger: &Ledger,
    want: &Want,
    holder: &Interned<Demand>,
) -> Option<Reason> {
    if let Some(never) = (Doctor { placer, ledger }).never(want) {
        return Some(never.reason);
    }
    let is_counted = want.offers().len() == 1
        && want.offers()[0].shape.needs.is_none()
        && !want.has_required_level()
        && (want.is_plain() || want.fewest_pods() == 1);
    if is_counted && !ledger.totals().has_strict_zones {
        return None;
    }
    // Counting each shape by itself does not tell whether they fit together, or by their rules.
    let (empty, its_placer) = placer.vacant(ledger);
    let mut txn = empty.begin();
    let attempt = Attempt {
        placer: its_placer,
        txn: &mut txn,
        account: None,
        tenure: Tenure::Staying,
        avoid: &[],
        holder,
    };
    let fails = attempt.place(want, &Resources::default()).err() == Some(Blocker::Room)
        && intricate_claim(&txn, want).is_none();
    drop(txn);
    fails.then(|| Reason::NeverFits {
        pods: want.fewest_pods(),
        provisos: provisos(placer, ledger, want),
    })
}

fn no_room(placer: &mut Placer, ledger: &Ledger, want: &Want) -> Reason {
    let offers = want.offers();
    let demand = &offers[0].shape.demand;
    let uniform = offers.iter().all(|offer| offer.shape.demand == *demand);
    Reason::NoRoom {
        pods: want.fewest_pods(),
        demand: uniform.then(|| demand.clone()),
        provisos: provisos(placer, ledger, want),
    }
}

/// Gives its figures to what [`impossibility`] found.
pub fn explain_impossibility(
    placer: &mut Placer,
    ledger: &Ledger,
    want: &Want,
    reason: &Reason,
) -> Option<Explanation> {
    if !matches!(reason, Reason::NeverFits { .. }) {
        return Doctor { placer, ledger }.never(want);
    }
    let (empty, placer) = placer.vacant(ledger);
    let figures = lacking_devices(ledger, want)
        .or_else(|| tight_domain(placer, empty, want, Tenure::Staying))
        .unwrap_or(Figures::None);
    Some(Explanation { reason: reason.clone(), figures })
}

/// `impossibility` is what that function gave for the want.
pub fn diagnose(
    placer: &mut Placer,
    ledger: &Ledger,
    want: &Want,
    blocker: &Blocker,
    impossibility: Option<&Reason>,
) -> Explanation {
    let never = awaited(placer, ledger, want).map(Explanation::from);
    let never = never.or_else(|| explain_impossibility(placer, ledger, want, impossibility?));
    let mut doctor = Doctor { placer, ledger };
    match (blocker, never) {
        // A pod that is too large for every node that has what it needs waits in vain for its
        // queue. With no such node at all, the queue's answer comes first, so that an autoscaler
        // does not start a pool for work that may not run.
        (Blocker::Quota(overrun), Some(never)) if !overrun.is_hopeless() && is_outgrown(&never) => {
            never
        }
        (Blocker::Quota(overrun), _) => {
            let queue = ledger.queues.find(&overrun.queue).map(|id| &ledger.queues[id]);
            let Overrun { ceiling, resource, .. } = overrun;
            let figures = queue.map_or(Figures::None, |queue| Figures::InUse {
                used: queue.in_use(*ceiling, resource, Tenure::Staying),
                gathered: queue.gathered(*ceiling, resource),
            });
            Explanation { reason: Reason::Over(overrun.clone()), figures }
        }
        (_, Some(never)) => never,
        (Blocker::Budget, None) => Reason::TooIntricate {
            pods: want.fewest_pods(),
            provisos: provisos(doctor.placer, ledger, want),
        }
        .into(),
        (Blocker::Load, None) => Reason::Load.into(),
        (Blocker::Reserved(name), None) => Reason::Reserved { reservation: name.clone() }.into(),
        (Blocker::Room, None) => doctor.not_yet(want),
        (Blocker::Order(queue), None) => Reason::Behind { queue: queue.clone() }.into(),
    }
}

fn is_outgrown(never: &Explanation) -> bool {
    match (&never.reason, &never.figures) {
        (_, Figures::Largest(largest)) => !largest.is_zero(),
        (Reason::NeverFits { provisos, .. }, _) => provisos.is_empty(),
        _ => false,
    }
}

struct Doctor<'a> {
    placer: &'a mut Placer,
    ledger: &'a Ledger,
}

type View = for<'n> fn(&'n Node) -> Option<Room<'n>>;
const EMPTY: View = Node::room_if_empty;
const AS_IT_IS: View = |node| node.room(Tenure::Staying);
const LATER: View = |node| node.room(Tenure::Held);
const MEANWHILE: View = |node| node.room_meanwhile(Tenure::Staying);
const WITHOUT_HOLDS: View = |node| node.room(Tenure::Leaving);

impl<'a> Doctor<'a> {
    /// Why the pods would not fit these nodes even if nothing ran there.
    fn never(&mut self, want: &Want) -> Option<Explanation> {
        let (offer, fit) = self.culprit(want, EMPTY)?;
        let (shape, totals) = (&offer.shape, self.ledger.totals());
        let demand = shape.demand.clone();
        if fit > 0 {
            let reason = Reason::GangTooLarge { pods: want.fewest_pods(), demand: demand.clone() };
            let figures = Figures::Room { demand, fit, of: offer.count, scarcity: None };
            return Some(Explanation { reason, figures });
        }
        let rooms = self.rooms(shape, EMPTY);
        if !rooms.is_empty() {
            let (short, largest) = shortfall(&rooms, &demand).unzip();
            let figures = largest.map_or(Figures::None, Figures::Largest);
            return Some(Explanation {
                reason: Reason::NoNodeLargeEnough { demand, short },
                figures,
            });
        }
        let nodes = self.ledger.node_ids().map(|id| &self.ledger[id]);
        let nodes = nodes.filter_map(|node| Some((&node.name, node.spec.as_ref()?)));
        let nodes = nodes.filter(|(_, spec)| shape.rules.can_reach(spec));
        let furthest = nodes.filter_map(|(name, spec)| shape.rules.obstacle(name, spec)).max();
        Some(furthest.map_or(Reason::NoNodes.into(), |obstacle| Explanation {
            reason: Reason::NoNodeSuits { rules: shape.rules.clone(), obstacle },
            figures: Figures::Nodes(totals.nodes),
        }))
    }

    fn not_yet(&mut self, want: &Want) -> Explanation {
        let reason = no_room(self.placer, self.ledger, want);
        let Some((offer, fit)) = self.culprit(want, AS_IT_IS) else {
            let figures = tight_domain(self.placer, self.ledger, want, Tenure::Staying)
                .or_else(|| worst_proviso(self.placer, self.ledger, want));
            return Explanation { reason, figures: figures.unwrap_or(Figures::None) };
        };
        let scarcity = if self.culprit(want, LATER).is_none() {
            Some(Scarcity::Clearing)
        } else if self.culprit(want, MEANWHILE).is_none() {
            Some(Scarcity::Gathered)
        } else if self.culprit(want, WITHOUT_HOLDS).is_none() {
            Some(Scarcity::Held)
        } else {
            scarcity(&self.rooms(&offer.shape, AS_IT_IS), &offer.shape.demand)
        };
        let demand = offer.shape.demand.clone();
        Explanation { reason, figures: Figures::Room { demand, fit, of: offer.count, scarcity } }
    }

    /// Pods of which too few fit even by themselves, and how many do.
    fn culprit<'w>(&mut self, want: &'w Want, view: View) -> Option<(&'w Offer, u32)> {
        match want {
            Want::Pods { need, offers } => {
                let fits: Vec<_> =
                    offers.iter().map(|offer| (offer, self.fit(offer, view))).collect();
                let too_few = fits.iter().map(|(_, fit)| fit).sum::<u32>() < *need;
                fits.into_iter().find(|(offer, fit)| too_few && *fit < offer.count)
            }
            Want::Within { want, .. } => self.culprit(want, view),
            Want::Parts { need, parts } => {
                let culprits: Vec<_> =
                    parts.iter().filter_map(|part| self.culprit(part, view)).collect();
                culprits.first().copied().filter(|_| parts.len() - culprits.len() < *need as usize)
            }
        }
    }

    fn fit(&mut self, offer: &Offer, view: View) -> u32 {
        let mut fit = 0;
        for index in self.placer.suitable(self.ledger, &offer.shape.rules).ones() {
            let slots = view(&self.ledger[NodeId::new(index)])
                .map_or(0, |room| room.slots(&offer.shape.demand));
            fit = slots.saturating_add(fit).min(offer.count);
            if fit == offer.count {
                break;
            }
        }
        fit
    }

    fn rooms(&mut self, shape: &Shape, view: View) -> Vec<Room<'a>> {
        let suitable = self.placer.suitable(self.ledger, &shape.rules).ones();
        suitable.filter_map(|index| view(&self.ledger[NodeId::new(index)])).collect()
    }
}

/// What a pod asks for that no empty node has, with the most that one does.
fn shortfall(rooms: &[Room<'_>], demand: &Demand) -> Option<(Shortfall, Amount)> {
    let most = |resource: &Resource| {
        rooms.iter().map(|room| room.free(resource)).max().unwrap_or_default()
    };
    if let Some(share) = demand.share {
        let card = rooms.iter().filter_map(|room| room.spec.card_memory).max().unwrap_or_default();
        if most(&Resource::Gpu) < Amount::units(share.cards.into()) {
            return Some((Shortfall::Resource(Resource::Gpu), most(&Resource::Gpu)));
        } else if matches!(share.portion, Portion::Memory(memory) if memory > card) {
            return Some((Shortfall::CardMemory, card));
        }
    }
    let mut largest =
        demand.requests.iter().map(|(resource, wanted)| (most(&resource), wanted, resource));
    largest
        .find(|(most, wanted, _)| most < wanted)
        .map(|(most, _, resource)| (Shortfall::Resource(resource), most))
}

/// What allows the fewest of these pods, if it were all that they needed.
fn scarcity(rooms: &[Room<'_>], demand: &Demand) -> Option<Scarcity> {
    let total = |copies: &dyn Fn(&Room<'_>) -> u32| {
        rooms.iter().map(|room| u64::from(copies(room))).sum::<u64>()
    };
    let mut allowed: Vec<(u64, Option<Resource>)> = Vec::new();
    if let Some(share) = demand.share {
        let only_share = Demand { share: Some(share), ..Demand::default() };
        allowed.push((total(&|room| room.slots(&only_share)), Some(Resource::Gpu)));
    }
    for (resource, each) in demand.requests.iter() {
        allowed.push((total(&|room| room.free(&resource).copies_of(each)), Some(resource)));
    }
    if !demand.ports.is_empty() {
        allowed.push((total(&|room| room.has_ports_for(demand).into()), None));
    }
    let Some(resource) = allowed.into_iter().min_by_key(|(copies, _)| *copies)?.1 else {
        return Some(Scarcity::HostPort);
    };

    let mut free: Vec<Amount> = rooms.iter().map(|room| room.free(&resource)).collect();
    if resource == Resource::Gpu && demand.share.is_some() {
        let on_cards = rooms.iter().flat_map(|room| room.free_on_open_cards());
        free.extend(on_cards.map(|part| Amount::MILLI.times((part * 1000.0 + 1e-6) as u32)));
    }
    let most = free.iter().copied().max()?;
    Some(Scarcity::Resource {
        resource,
        most,
        total: free.into_iter().fold(Amount::ZERO, |sum, each| sum + each),
    })
}
