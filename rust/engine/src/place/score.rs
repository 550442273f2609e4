//! How good a node is for a pod that fits it. Lower is better.

use crate::model::{Amount, Demand, Resource, Strategy};
use crate::state::{Node, Room};

/// The criteria, from the one that counts most to the one that counts least.
#[derive(Default)]
struct Criteria {
    /// It would open a card where holders have been failing.
    suspect: bool,
    /// Whole things used up that others need more: new cards, or a GPU node for a pod without GPUs.
    waste: u32,
    /// From 0 to 1, as are the others.
    gpus: f64,
    host: f64,
}

pub fn score(strategy: Strategy, node: &Node, room: Room<'_>, demand: &Demand) -> u64 {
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

    let mut criteria =
        Criteria { suspect: pick.fresh > 0 && node.is_suspect(), ..Criteria::default() };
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

impl Criteria {
    fn pack_into_bits(&self) -> u64 {
        const BITS: u32 = 24;
        let fixed = |fraction: f64| (fraction.clamp(0.0, 1.0) * f64::from((1 << BITS) - 1)) as u64;
        u64::from(self.suspect) << (2 * BITS + 8)
            | u64::from(self.waste.min(255)) << (2 * BITS)
            | fixed(self.gpus) << BITS
            | fixed(self.host)
    }
}
