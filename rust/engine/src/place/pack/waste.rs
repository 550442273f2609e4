//! How much of a node's free GPU is likely to stay unused, given the mix of pods. All is in cards.
//!
//! The weights were chosen on public traces, and none is sharp.

use std::hash::Hash;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::fill::Fill;
use super::scarcity::Pressures;
use crate::model::{Amount, Demand, Interned, Portion, Resource, Shape};
use crate::state::{Ledger, NodeId, Pick, Room};

/// For a GPU that the node's free CPU or memory cannot feed.
const STARVED: f32 = 0.75;
/// A GPU counts as fed with this part of what pods ask on average, since some ask less. Pods
/// without GPUs get no such allowance, or they would take a little of every empty node.
const LEAN: f32 = 0.95;
/// For a free GPU beside which a pod of the mix would not fit.
const MISFIT: f32 = 0.7;
/// For using up a GPU of the scarcest kind, over and above what beginning a node costs.
const SCARCE: f32 = 0.3;
/// For each further GPU of an empty node that is begun: always, and besides while few pods have
/// been seen.
const BEGUN: f32 = 0.015;
const BEGUN_IN_DOUBT: f32 = 0.125;

/// So many pods stand for the sample, in asking which of them fit a node.
const TYPICAL: usize = 32;
/// Cards of further sizes are judged as the first is.
const CARD_SIZES: usize = 8;
const CARD_STEPS: usize = 100;
/// More free GPUs than this on one node are taken to be all of use.
const WIDEST: f32 = 16.0;

#[derive(Default)]
pub struct Mix {
    /// With the part of all pods that each stands for.
    typical: Vec<(Size, f32)>,
    /// How many GPUs a core and a byte can feed.
    fed_by: Option<[f32; 2]>,
    /// By the size of the card, which matters only to shares of memory.
    fills: Vec<(Option<Amount>, Fill)>,
    /// The GPUs of the largest node, and what some of them are worth.
    node_fill: Option<(f32, Fill)>,
    scarcity: Pressures,
    /// Opening a card while another has room is a bet that the right shares will come. This is the
    /// standard error of the sample, which the bet must promise to beat.
    doubt: f32,
    begun: f32,
    scarce: f32,
    /// The cluster's GPUs when this was learned.
    supply: Amount,
}

/// Of a pod, or of the room for one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Size {
    gpus: f32,
    cpu: f32,
    memory: f32,
}

/// What is free on a node.
#[derive(Clone)]
struct Leftover {
    /// With whole GPUs only.
    free: Size,
    gaps: SmallVec<[f32; 8]>,
}

impl Mix {
    pub fn learn(sample: &[Interned<Shape>], ledger: &Ledger) -> Self {
        let totals = ledger.totals();
        let size = |demand: &Demand| {
            let cost = demand.cost(totals.cheapest.card_memory);
            Size::of(|resource| cost.get(resource))
        };
        // One absurd request must not sway the averages.
        let is_possible = |demand: &Demand| {
            demand.requests.copies_within(&totals.largest, &Default::default()) > 0
                && demand.share.is_none_or(|share| {
                    Amount::units(share.cards.into()) <= totals.largest.get(&Resource::Gpu)
                })
        };
        let mut shapes = summed(sample.iter().map(|shape| (shape, 1.0)));
        shapes.retain(|(shape, _)| is_possible(&shape.demand));

        let sizes = shapes.iter().map(|&(shape, count)| (size(&shape.demand), count)).collect_vec();
        let total =
            |of: fn(&Size) -> f32| sizes.iter().map(|(size, count)| of(size) * count).sum::<f32>();
        let (pods, gpus) = (total(|_| 1.0), total(|size| size.gpus));
        let fed_by = [total(|size| size.cpu), total(|size| size.memory)].map(|asked| gpus / asked);

        let shares = shapes.iter().filter_map(|&(shape, count)| {
            shape.demand.share.map(|share| (share.portion, count * share.cards as f32))
        });
        let shares = shares.collect_vec();
        let by_rules = shapes
            .iter()
            .zip(&sizes)
            .map(|((shape, _), (size, count))| (shape.rules.clone(), size.gpus * count));

        let begun = BEGUN + BEGUN_IN_DOUBT / pods.max(1.0).sqrt();
        let widest = totals.largest.get(&Resource::Gpu).approximate() as f32;

        Self {
            fed_by: (gpus > 0.0).then_some(fed_by),
            fills: fills(&shares, ledger),
            node_fill: node_fill(&sizes, widest.clamp(1.0, WIDEST).floor()),
            scarcity: Pressures::learn(ledger, summed(by_rules)),
            doubt: shares.iter().map(|(_, count)| count).sum::<f32>().max(1.0).sqrt().recip(),
            begun,
            scarce: SCARCE + begun * widest,
            supply: totals.capacity.get(&Resource::Gpu),
            typical: typical(sizes, pods),
        }
    }

    /// Whether the cluster has grown or shrunk by more than an eighth since this was learned.
    pub fn is_outgrown(&self, ledger: &Ledger) -> bool {
        let supply = ledger.totals().capacity.get(&Resource::Gpu);
        supply.max(self.supply).times(8) > supply.min(self.supply).times(9)
    }

    pub fn follow(&mut self, ledger: &Ledger) {
        self.scarcity.follow(ledger);
    }

    /// The cards for a pod that fits a node, and what it adds to the node's waste with them.
    pub fn choose(&self, node: NodeId, room: Room<'_>, demand: &Demand) -> (Pick, f32) {
        let fill = self
            .fills
            .iter()
            .find(|(card, _)| *card == room.spec.card_memory)
            .or(self.fills.first());
        let worth = |gap: f32| fill.map_or(gap, |(_, fill)| fill.worth(gap));
        let gpus = room.spec.capacity.get(&Resource::Gpu).approximate() as f32;
        let lean = if demand.wants_gpus() { LEAN } else { 1.0 };
        let waste = |left: &Leftover| self.waste(left, gpus, self.scarcity.of(node), lean, worth);

        let (cards, gaps): (SmallVec<[_; 8]>, _) =
            room.open_cards().map(|card| (card, room.free_on(card) as f32)).unzip();
        let mut left = Leftover { free: Size::of(|resource| room.free(resource)), gaps };
        let before = waste(&left);
        left.free = left.free.less(Size::of(|resource| demand.requests.get(resource)));
        let Some(share) = demand.share else { return (Pick::default(), waste(&left) - before) };

        let part = share.portion.fraction_of(room.spec.card_memory).approximate() as f32;
        let growth = |pick: Pick| {
            let mut left = left.clone();
            cards
                .iter()
                .positions(|card| pick.open.contains(card))
                .for_each(|joined| left.gaps[joined] -= part);
            left.gaps.extend((0..pick.fresh).map(|_| 1.0 - part));
            left.free.gpus -= pick.fresh as f32;
            (pick, waste(&left) - before)
        };
        // In whole hundredths, so that of cards which are as good the fullest is taken.
        let loss =
            |gap: f64| (100.0 * (worth(gap as f32) - worth(gap as f32 - part))).round() as i32;
        let joining = growth(room.cheapest(share, loss));
        let opening =
            (!joining.0.open.is_empty()).then(|| room.all_new(share)).flatten().map(growth);
        opening.filter(|opening| opening.1 < joining.1).unwrap_or(joining)
    }

    /// Only differences mean anything, so a whole GPU that is worth keeping counts below zero.
    fn waste(
        &self,
        Leftover { free, gaps }: &Leftover,
        gpus: f32,
        scarcity: f32,
        lean: f32,
        worth: impl Fn(f32) -> f32,
    ) -> f32 {
        let all = free.gpus + gaps.iter().sum::<f32>();
        let in_gaps: f32 = gaps.iter().map(|&gap| gap - worth(gap) + self.doubt).sum();

        // With nothing free and nothing asked, the product is no number, and `min` ignores it.
        let fed = self.fed_by.map_or(all, |[core, byte]| {
            all.min(free.cpu * core / lean).min(free.memory * byte / lean)
        });

        let room =
            Size { gpus: gaps.iter().fold(free.gpus, |most, &gap| most.max(gap + 1e-4)), ..*free };
        // Whether the count of GPUs suits is for the node's fill to judge, unless only a whole node
        // would.
        let fits = |pod: &Size| match pod.gpus > free.gpus.max(1.0) && pod.gpus < gpus {
            true => pod.with_gpus(free.gpus.max(1.0)).fits(&room),
            false => pod.fits(&room),
        };
        let misfits: f32 =
            self.typical.iter().filter(|(pod, _)| !fits(pod)).map(|(_, part)| part).sum();
        let odd = self.node_fill.as_ref().map_or(0.0, |(widest, fill)| {
            free.gpus.min(*widest) - widest * fill.worth(free.gpus / widest)
        });

        let whole_node = if free.gpus >= gpus { (gpus - 1.0).max(0.0) } else { 0.0 };
        in_gaps + odd + STARVED * (all - fed) + MISFIT * misfits * all
            - self.scarce * scarcity * free.gpus
            - self.begun * whole_node
    }
}

impl Size {
    fn of(amount: impl Fn(&Resource) -> Amount) -> Self {
        let [gpus, cpu, memory] = Resource::MAIN.map(|each| amount(&each).approximate() as f32);
        Self { gpus, cpu, memory }
    }

    fn less(self, other: Self) -> Self {
        Self {
            gpus: self.gpus - other.gpus,
            cpu: self.cpu - other.cpu,
            memory: self.memory - other.memory,
        }
    }

    fn with_gpus(self, gpus: f32) -> Self {
        Self { gpus, cpu: self.cpu * gpus / self.gpus, memory: self.memory * gpus / self.gpus }
    }

    fn fits(&self, room: &Self) -> bool {
        (self.gpus <= room.gpus) & (self.cpu <= room.cpu) & (self.memory <= room.memory)
    }
}

/// The sum for each key, in the order in which they first come.
fn summed<K: Clone + Eq + Hash>(amounts: impl Iterator<Item = (K, f32)>) -> Vec<(K, f32)> {
    let (mut sums, mut places) = (Vec::new(), FxHashMap::default());
    for (key, amount) in amounts {
        let place = *places.entry(key.clone()).or_insert_with(|| {
            sums.push((key, 0.0));
            sums.len() - 1
        });
        sums[place].1 += amount;
    }
    sums
}

/// The pods at even steps through all of them, in order of size.
fn typical(mut sizes: Vec<(Size, f32)>, pods: f32) -> Vec<(Size, f32)> {
    sizes.sort_by(|one, other| one.0.partial_cmp(&other.0).expect("amounts are numbers"));
    let mut passed = 0.0;
    let steps = |passed: f32| (passed / pods * TYPICAL as f32).round();
    let parts = sizes.into_iter().map(|(size, count)| {
        passed += count;
        (size, (steps(passed) - steps(passed - count)) / TYPICAL as f32)
    });
    parts.filter(|&(_, part)| part > 0.0).collect()
}

fn fills(shares: &[(Portion, f32)], ledger: &Ledger) -> Vec<(Option<Amount>, Fill)> {
    let is_by_memory = shares.iter().any(|(portion, _)| matches!(portion, Portion::Memory(_)));
    let nodes = ledger.node_ids().take_while(|_| is_by_memory);
    let sizes = nodes.map(|id| ledger[id].tariff().card_memory);
    let sizes =
        [ledger.totals().cheapest.card_memory].into_iter().chain(sizes).unique().take(CARD_SIZES);

    let fill = |card| {
        let fitting = shares.iter().filter(move |(portion, _)| match portion {
            Portion::Fraction(_) => true,
            Portion::Memory(memory) => Some(*memory) <= card,
        });
        let parts = fitting
            .map(|&(portion, count)| (portion.fraction_of(card).approximate() as f32, count));
        Some((card, Fill::learn(CARD_STEPS, parts)?))
    };
    sizes.filter_map(fill).collect()
}

/// Shares count as the whole cards that they add up to.
fn node_fill(sizes: &[(Size, f32)], widest: f32) -> Option<(f32, Fill)> {
    let parts = sizes.iter().map(|(size, count)| (size.gpus / widest, count * size.gpus.min(1.0)));
    Some((widest, Fill::learn(widest as usize, parts)?))
}
