//! The order in which a gang fills nodes, so that it spans the fewest domains level by level.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::attempt::{Placed, Progress};
use super::scope::Standing;
use super::score::misgiving;
use crate::model::{Name, Offer, Resource, Want};
use crate::state::{Ledger, Level, NodeId};

/// Levels with their keys, widest first.
pub(super) type Ladder = [(Name, Arc<Level>)];

/// A want, as so many pods of the kind that most of it is. That only sets the order in which places
/// are tried.
pub(super) struct Measure {
    offer: Offer,
    pub need: u32,
    /// If its parts are alike, the level of each and how many pods that is. Less room than that is
    /// none.
    grain: Option<(Name, Arc<Level>, u32)>,
    /// Pods fit just as they are counted.
    is_exact: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub node: NodeId,
    room: u32,
    standing: Standing,
}

/// What the stops of one domain come to.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub room: u32,
    /// The mean, of those with room.
    pub misgiving: u64,
    /// The best.
    pub standing: Standing,
}

/// One domain of a route.
struct Leg {
    stops: Range<usize>,
    summary: Summary,
    anchors: usize,
    is_labelled: bool,
}

impl Measure {
    pub fn of(want: &Want, ledger: &Ledger) -> Self {
        let offers = want.first_choice();
        let weights = |offer: &Offer| {
            let cost = offer.shape.demand.cost(None);
            Resource::MAIN.map(|each| cost.get(&each))
        };
        let offer = offers
            .iter()
            .rev()
            .max_by_key(|offer| weights(offer).map(|each| each.times(offer.count)))
            .expect("a want has pods")
            .clone();
        let own = weights(&offer);
        let in_its_terms = |other: &Offer| match own.iter().position(|each| !each.is_zero()) {
            Some(main) => {
                weights(other)[main].times(other.count).round_up_to(own[main]).copies_of(own[main])
            }
            None => other.count,
        };
        let part = match want {
            Want::Parts { parts, .. } if parts.len() == 1 || parts[0].is_like(&parts[1]) => {
                &parts[0]
            }
            _ => want,
        };
        let grain = match part {
            Want::Within { confine, want } => confine
                .topology
                .levels()
                .last()
                .map(|key| (key.clone(), ledger.level(key), want.fewest_pods().max(1))),
            _ => None,
        };
        let is_exact =
            want.is_plain() && want.offers().len() == 1 && offer.shape.demand.share.is_none();
        Self {
            need: offers.iter().map(in_its_terms).fold(0, u32::saturating_add),
            offer,
            grain,
            is_exact,
        }
    }

    /// For the stops of one domain.
    pub fn summary(&self, stops: &[Stop], is_within_grain: bool) -> Summary {
        let open = || stops.iter().filter(|stop| stop.room > 0);
        let sum = |rooms: &mut dyn Iterator<Item = u32>| rooms.fold(0, u32::saturating_add);
        let room = match self.grain.as_ref().filter(|_| !is_within_grain) {
            None => sum(&mut open().map(|stop| stop.room)),
            Some((_, level, size)) => {
                let rooms = open()
                    .filter_map(|stop| Some((level.of(stop.node)?, stop.room)))
                    .sorted_unstable()
                    .collect_vec();
                let domains = rooms.chunk_by(|one, other| one.0 == other.0);
                sum(&mut domains
                    .map(|domain| sum(&mut domain.iter().map(|&(_, room)| room)) / size * size))
            }
        };
        Summary {
            room,
            misgiving: open().map(|stop| misgiving(stop.standing.1)).sum::<u64>()
                / open().count().max(1) as u64,
            standing: stops.iter().map(|stop| stop.standing).min().unwrap_or_default(),
        }
    }

    /// The nodes in order, for `need` pods. Where the `anchors` are comes first.
    pub fn route(
        &self,
        stops: &mut [Stop],
        ladder: &Ladder,
        need: u32,
        anchors: &[NodeId],
    ) -> Vec<NodeId> {
        let mut route = Vec::new();
        let is_exact = self.is_exact && stops.iter().all(|stop| !stop.standing.0);
        Router { measure: self, anchors, is_exact, route: &mut route }
            .visit(stops, ladder, need, false);
        route
    }
}

struct Router<'r> {
    measure: &'r Measure,
    anchors: &'r [NodeId],
    /// No nodes need be kept to fall back on.
    is_exact: bool,
    route: &'r mut Vec<NodeId>,
}

impl Router<'_> {
    fn visit(&mut self, stops: &mut [Stop], ladder: &Ladder, mut need: u32, is_within_grain: bool) {
        // Below the last level, each node is a domain.
        let level = ladder.first();
        let domain =
            |node: NodeId| level.map_or(Some(node.index() as u32), |(_, level)| level.of(node));
        if level.is_some_and(|(_, level)| level.is_per_node()) {
            return self.visit(stops, &ladder[1..], need, is_within_grain);
        }
        stops.sort_unstable_by_key(|stop| domain(stop.node));
        let (anchors, mut end) = (self.anchors.iter().filter_map(|&node| domain(node)).counts(), 0);
        let leg = |stops: &[Stop]| {
            let domain = domain(stops[0].node);
            end += stops.len();
            Leg {
                stops: end - stops.len()..end,
                summary: self.measure.summary(stops, is_within_grain),
                anchors: domain.and_then(|domain| anchors.get(&domain).copied()).unwrap_or(0),
                is_labelled: domain.is_some(),
            }
        };
        let mut legs = stops
            .chunk_by(|one, other| domain(one.node) == domain(other.node))
            .map(leg)
            .collect_vec();
        legs.sort_unstable_by_key(|Leg { summary, anchors, is_labelled, .. }| {
            (
                Reverse(*anchors),
                !is_labelled,
                Reverse(summary.room),
                summary.misgiving,
                summary.standing,
            )
        });
        let is_grain =
            |(key, _): &(Name, _)| self.measure.grain.as_ref().is_some_and(|grain| grain.0 == *key);
        let is_within_grain = is_within_grain || level.is_some_and(is_grain);
        for next in 0..legs.len() {
            if need == 0 && self.is_exact {
                return;
            } else if need > 0 && legs[next].anchors == 0 {
                // The last that is needed is the tightest that will do.
                let enough = legs[next..]
                    .iter()
                    .take_while(|leg| leg.summary.room >= need && leg.is_labelled);
                let last = enough.position_min_by_key(|leg| {
                    (leg.summary.misgiving, leg.summary.room, leg.summary.standing)
                });
                legs[next..=next + last.unwrap_or(0)].rotate_right(1);
            }
            let (stops, share) =
                (&mut stops[legs[next].stops.clone()], need.min(legs[next].summary.room));
            match level {
                Some(_) => self.visit(stops, &ladder[1..], share, is_within_grain),
                None => self.route.push(stops[0].node),
            }
            need -= share;
        }
    }
}

impl Progress<'_, '_> {
    /// A node that is to be avoided counts as having no room, and so comes last.
    pub fn stops(&mut self, Measure { offer, .. }: &Measure, nodes: &[NodeId]) -> Vec<Stop> {
        let (guide, dislikes) = (self.guide(offer), self.dislikes(offer));
        let (ledger, places) = self.places(offer, nodes.iter().copied(), dislikes.as_deref());
        let stop = |(node, slots, standing): (NodeId, u32, Standing)| {
            let slots = if standing.0 { 0 } else { slots };
            Stop {
                node,
                room: guide.as_ref().map_or(slots, |guide| guide.slots_on(ledger, node, slots)),
                standing,
            }
        };
        places.map(stop).collect()
    }
}

/// Puts places in the order in which ranks take them: domain by domain, as they were first used,
/// and within the narrowest by the nodes' names.
pub fn sort_for_ranks(ledger: &Ledger, want: &Want, placed: &mut [Placed]) {
    let confines = want.confines();
    let mut ladder = ledger.ladder(confines.iter().flat_map(|each| each.topology.levels()));
    ladder.retain(|(_, level)| !level.is_per_node());
    let mut firsts = vec![FxHashMap::default(); ladder.len()];
    let mut key = |each: &Placed| {
        let node = ledger[each.allocation].node;
        let domains = ladder.iter().zip(&mut firsts).map(|((_, level), firsts)| {
            let next = firsts.len() as u32;
            *firsts.entry(level.of(node)).or_insert(next)
        });
        domains.chain([ledger.name_order()[node.index()]]).collect::<SmallVec<[u32; 8]>>()
    };
    let keyed = placed
        .iter()
        .map(|each| (key(each), each.clone()))
        .sorted_by(|one, other| one.0.cmp(&other.0));
    placed.iter_mut().zip(keyed).for_each(|(place, (_, each))| *place = each);
}
