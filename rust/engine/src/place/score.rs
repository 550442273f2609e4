//! How good a node is for a pod that fits it. Lower is better.

use crate::model::{Amount, Resource, Shape, Strategy};
use crate::state::{Ledger, NodeId, Room};

/// What missing all of one kind of preference counts for, and what a soft taint does: as 2 to 3, which is
/// how kube-scheduler weighs them. Three kinds and the taints stay within the ten bits that they share.
pub const PREFERENCE: u16 = 200;
const SOFT_TAINT: u16 = 300;
const MOST_SOFT_TAINTS: usize = 100;

const FRACTION_BITS: u32 = 24;
const WASTE: u32 = 2 * FRACTION_BITS;
const STRADDLES: u32 = WASTE + 4;
const DISLIKE: u32 = STRADDLES + 1;
const SUSPECT: u32 = DISLIKE + 10;

/// The criteria, from the one that counts most to the one that counts least.
#[derive(Default)]
struct Criteria {
    /// It would open a card where holders have been failing.
    suspect: bool,
    dislike: u16,
    /// It would not be in one NUMA zone.
    straddles: bool,
    /// Whole things used up that others need more: new cards, or a GPU node for a pod without GPUs.
    waste: u32,
    /// From 0 to 1, as are the others.
    gpus: f64,
    host: f64,
}

pub fn score(
    strategy: Strategy,
    ledger: &Ledger,
    id: NodeId,
    room: Room<'_>,
    Shape { demand, rules, .. }: &Shape,
) -> u64 {
    /// Free GPUs are scaled to a fraction by this, and more than so many count the same.
    const MANY_GPUS: f64 = 1024.0;

    let pick = room.tightest(demand);
    let taken = demand.requests.get(&Resource::Gpu) + Amount::units(pick.fresh.into());
    let gpus = room.spec.capacity.get(&Resource::Gpu).approximate();
    let gpus_left = room.free(&Resource::Gpu).saturating_sub(taken).approximate();
    let left_of = |resource: &Resource| {
        let left = room.free(resource).saturating_sub(demand.requests.get(resource));
        left.approximate() / room.spec.capacity.get(resource).approximate().max(f64::MIN_POSITIVE)
    };
    let host_left =
        (left_of(&Resource::Cpu) + left_of(&Resource::Memory) + left_of(&Resource::Pods)) / 3.0;

    let (taints, missed) = rules.misgivings(&ledger[id].name, room.spec);
    let tainted =
        if taints == 0 { 0 } else { SOFT_TAINT + (taints - 1).min(MOST_SOFT_TAINTS) as u16 };
    let mut criteria = Criteria {
        suspect: pick.fresh > 0 && ledger[id].is_suspect(),
        dislike: tainted + (missed * f64::from(PREFERENCE)).ceil() as u16,
        straddles: ledger.would_straddle(id, demand),
        ..Criteria::default()
    };
    match strategy {
        Strategy::Pack => {
            criteria.waste = if demand.wants_gpus() { pick.fresh } else { u32::from(gpus > 0.0) };
            let on_cards: f64 = pick.open.iter().map(|&card| room.free_on(card)).sum();
            let joins_only = demand.share.is_some() && pick.fresh == 0;
            criteria.gpus = if joins_only { on_cards } else { gpus_left } / MANY_GPUS;
            criteria.host = host_left;
        }
        Strategy::Spread => {
            criteria.gpus = if demand.wants_gpus() { 1.0 - gpus_left / gpus.max(1.0) } else { 0.0 };
            criteria.host = 1.0 - host_left;
        }
    }
    criteria.pack_into_bits()
}

/// Adds what depends on other pods.
pub fn with_dislike(score: u64, dislike: u16) -> u64 {
    score.saturating_add(u64::from(dislike) << DISLIKE)
}

/// The part of a score that is not the strategy's.
pub fn misgiving(score: u64) -> u64 {
    score >> STRADDLES
}

impl Criteria {
    fn pack_into_bits(&self) -> u64 {
        let fixed =
            |fraction: f64| (fraction.clamp(0.0, 1.0) * f64::from((1 << FRACTION_BITS) - 1)) as u64;
        u64::from(self.suspect) << SUSPECT
            | u64::from(self.dislike) << DISLIKE
            | u64::from(self.straddles) << STRADDLES
            | u64::from(self.waste.min(15)) << WASTE
            | fixed(self.gpus) << FRACTION_BITS
            | fixed(self.host)
    }
}
