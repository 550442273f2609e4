//! How good a node is for a pod that fits it. Lower is better.

use super::pack::Mix;
use crate::model::{Amount, Demand, Resource, Resources, Shape, Strategy};
use crate::state::{DeviceFit, Ledger, NodeId, Pick, Room};

/// What missing all of one kind of preference counts for, and what a soft taint does: as 2 to 3,
/// which is how kube-scheduler weighs them. Three kinds and the taints stay within the ten bits
/// that they share.
pub const PREFERENCE: u16 = 200;
const SOFT_TAINT: u16 = 300;
/// For a node of whose load there is no fresh reading.
const UNMEASURED: u16 = 20;
const MOST_SOFT_TAINTS: usize = 100;

/// Smaller differences in waste, which is in cards, are noise.
const WASTE_STEP: f32 = 0.02;
const FALLBACK: f32 = 16.0;

/// The lowest bit of each criterion.
const GPUS: u32 = 14;
const USED_UP: u32 = GPUS + 20;
const WASTE: u32 = USED_UP + 4;
const STRADDLES: u32 = WASTE + 14;
const DISLIKE: u32 = STRADDLES + 1;
const SUSPECT: u32 = DISLIKE + 10;

/// The criteria, from the one that counts most to the one that counts least.
#[derive(Default)]
struct Criteria {
    /// It would open a card where holders have been failing.
    suspect: bool,
    dislike: u16,
    /// How far down their lists of alternatives its claims must go.
    fallbacks: u32,
    /// It would not be in one NUMA zone.
    straddles: bool,
    /// What it adds to the GPU that is likely to stay unused. It can be below zero.
    waste: f32,
    /// Whole things that others need more: new cards, or a GPU node for a pod without GPUs.
    used_up: u32,
    /// From 0 to 1, as are the others.
    gpus: f64,
    host: f64,
}

/// A strategy, with what it has learned.
#[derive(Default)]
pub struct Scorer {
    pub strategy: Strategy,
    pub mix: Mix,
}

impl Scorer {
    /// The cards for a pod that fits a node, and the waste that comes of them.
    pub fn choose(&self, id: NodeId, room: Room<'_>, demand: &Demand) -> (Pick, f32) {
        match self.strategy {
            Strategy::Pack => self.mix.choose(id, room, demand),
            Strategy::Spread => (room.tightest(demand), 0.0),
        }
    }

    pub fn score(
        &self,
        ledger: &Ledger,
        id: NodeId,
        room: Room<'_>,
        shape: &Shape,
        fit: DeviceFit,
    ) -> u64 {
        /// Free GPUs are scaled to a fraction by this, and more than so many count the same.
        const MANY_GPUS: f64 = 1024.0;

        let Shape { demand, rules, .. } = shape;
        let strategy = if rules.is_vanguard { Strategy::Spread } else { self.strategy };
        let (pick, waste) = self.choose(id, room, demand);
        let (gpus, gpus_left) = accelerators(ledger, id, room, shape, pick.fresh);
        let left_of = |resource: &Resource| {
            let left = room.free(resource).saturating_sub(demand.requests.get(resource));
            left.approximate()
                / room.spec.capacity.get(resource).approximate().max(f64::MIN_POSITIVE)
        };
        let host_left =
            (left_of(&Resource::Cpu) + left_of(&Resource::Memory) + left_of(&Resource::Pods)) / 3.0;

        let (taints, missed) = rules.misgivings(&ledger[id].name, room.spec);
        let tainted =
            if taints == 0 { 0 } else { SOFT_TAINT + (taints - 1).min(MOST_SOFT_TAINTS) as u16 };
        let mut criteria = Criteria {
            suspect: pick.fresh > 0 && ledger[id].is_suspect(),
            dislike: tainted + (missed * f64::from(PREFERENCE)).ceil() as u16,
            fallbacks: fit.fallbacks,
            straddles: ledger.would_straddle(id, demand),
            waste: if strategy == Strategy::Pack { waste } else { 0.0 },
            ..Criteria::default()
        };
        match strategy {
            Strategy::Pack => {
                criteria.used_up = if shape.wants_accelerators() {
                    pick.fresh + fit.opened
                } else {
                    u32::from(gpus > 0.0)
                };
                let on_cards: f64 = pick.open.iter().map(|&card| room.free_on(card)).sum();
                let joins_only = demand.share.is_some() && pick.fresh == 0;
                criteria.gpus = if joins_only { on_cards } else { gpus_left } / MANY_GPUS;
                criteria.host = host_left;
            }
            Strategy::Spread => {
                criteria.gpus =
                    if shape.wants_accelerators() { 1.0 - gpus_left / gpus.max(1.0) } else { 0.0 };
                criteria.host = 1.0 - host_left;
            }
        }
        if let Some(warmth) = ledger[id].warmth {
            criteria.dislike += if warmth.is_measured { 0 } else { UNMEASURED };
            criteria.host = warmth.level;
        }
        criteria.pack_into_bits()
    }
}

/// How many accelerators a node has of the kind that a pod asks for, or of any, and how many it
/// would leave.
fn accelerators(
    ledger: &Ledger,
    id: NodeId,
    room: Room<'_>,
    shape: &Shape,
    opened: u32,
) -> (f64, f64) {
    let (requests, name) = (&shape.demand.requests, &ledger[id].name);
    let resource =
        requests.accelerator().filter(|_| shape.demand.share.is_none()).unwrap_or(&Resource::Gpu);
    let all = room.spec.capacity.get(resource);
    if all.is_zero() && !ledger.devices.inventory.is_empty() {
        let count =
            |devices: Resources| devices.iter().map(|(_, amount)| amount.approximate()).sum();
        return (count(ledger.devices.inventory.on(name)), count(ledger.devices.idle_on(name)));
    }
    let taken = requests.get(resource) + Amount::units(opened.into());
    (all.approximate(), room.free(resource).saturating_sub(taken).approximate())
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
        let most = |bits: u32| f64::from((1 << bits) - 1);
        let fixed = |fraction: f64, bits| (fraction.clamp(0.0, 1.0) * most(bits)) as u64;
        let middle = 1 << (STRADDLES - WASTE - 1);
        // A later alternative outweighs any waste that one pod can cause.
        let waste = self.waste + FALLBACK * self.fallbacks as f32;
        let waste = ((waste / WASTE_STEP).round() as i64).clamp(-middle, middle - 1) + middle;
        u64::from(self.suspect) << SUSPECT
            | u64::from(self.dislike) << DISLIKE
            | u64::from(self.straddles) << STRADDLES
            | (waste as u64) << WASTE
            | u64::from(self.used_up.min(15)) << USED_UP
            | fixed(self.gpus, USED_UP - GPUS) << GPUS
            | fixed(self.host, GPUS)
    }
}
