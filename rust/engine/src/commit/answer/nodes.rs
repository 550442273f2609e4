//! Nodes as a person is shown them: who has their GPUs, and what of the rest is of use.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::commit::Engine;
use crate::model::{Amount, Demand, Interned, Name, NodeSpec, PodRef, Resource, Resources};
use crate::state::{Allocation, NodeId, Room, Tenure};

/// How many kinds of pod, the commonest first, are tried on a node's free GPUs.
const MOST_KINDS: usize = 64;

pub struct NodeSurvey<'e> {
    pub name: &'e Name,
    pub spec: &'e NodeSpec,
    /// As queues count it, and so are all GPUs here.
    pub capacity: Resources,
    pub used: Resources,
    pub pods: usize,
    pub free: Amount,
    /// Of the free GPUs, those that are promised, and those that no known kind of pod could use.
    pub held: Amount,
    pub stranded: Amount,
    pub whole: Vec<GpuUse<'e>>,
    pub shared: Vec<SharedCard<'e>>,
}

pub struct GpuUse<'e> {
    pub pod: &'e PodRef,
    pub queue: Option<&'e Name>,
    pub gpus: Amount,
}

pub struct SharedCard<'e> {
    pub device: Option<&'e Name>,
    pub free: Amount,
    pub shares: Vec<GpuUse<'e>>,
}

impl Engine {
    pub fn network_levels(&self) -> Vec<Name> {
        let network = &self.settings.network;
        let is_used = |key: &&Name| self.nodes().any(|(_, spec)| spec.labels.get(key).is_some());
        let levels = if network.levels.is_empty() { &network.implied } else { &network.levels };
        levels.iter().filter(|&key| *key != network.host).filter(is_used).cloned().collect()
    }

    pub fn survey_nodes(&self) -> impl Iterator<Item = NodeSurvey<'_>> {
        let cohorts = self.roster.workloads.values().flat_map(|workload| &workload.cohorts);
        let demands = cohorts.map(|cohort| &cohort.traits.shape.demand);
        let demands = demands.filter(|it| !self.ledger.totals().cheapest.cost(it).gpus().is_zero());
        let (mut kinds, counts) = (demands.clone().unique().collect_vec(), demands.counts());
        kinds.sort_by_key(|demand| Reverse(counts[demand]));
        kinds.truncate(MOST_KINDS);
        self.ledger.node_ids().filter_map(move |id| self.survey_node(id, &kinds))
    }

    fn survey_node(&self, id: NodeId, kinds: &[&Interned<Demand>]) -> Option<NodeSurvey<'_>> {
        let (node, mut used) = (&self.ledger[id], Resources::default());
        let (spec, tariff) = (node.real()?, node.tariff());
        let mut capacity = self.ledger.devices.inventory.on(&node.name);
        let has_devices = !capacity.gpus().is_zero();
        capacity += &tariff.price(&spec.capacity);

        let seats = || self.ledger.on(id).filter(|seat| seat.pod.is_some());
        seats().for_each(|seat| used += &self.ledger.cost_of(seat));
        let use_of = |seat: &Allocation| GpuUse {
            pod: &self.roster.pods[seat.pod.expect("it is a seat")].name,
            queue: seat.pod.and_then(|pod| self.queue_of(pod)),
            gpus: self.ledger.cost_of(seat).gpus().over(seat.cards.len() as u32),
        };
        let whole = seats().filter(|seat| seat.cards.is_empty()).map(use_of);
        let card = |card| {
            let shares =
                seats().filter(|seat| seat.cards.contains(&card)).map(use_of).collect_vec();
            let free = shares.iter().fold(Amount::ONE, |free, it| free.saturating_sub(it.gpus));
            SharedCard { device: self.cards[card].device.as_ref(), free, shares }
        };

        let free = capacity.gpus().saturating_sub(used.gpus());
        let (mut held, mut stranded) = (Amount::ZERO, Amount::ZERO);
        if let Some((now, later)) = node.room(Tenure::Leaving).zip(node.room(Tenure::Staying)) {
            let free_in = |room: Room<'_>| {
                let each = spec.capacity.iter().map(|(it, _)| (it.clone(), room.free(&it)));
                let cards = room.open_cards().filter(|&card| node.is_open_now(card));
                let parts = cards.map(|card| (room.free_on(card) * 1e9).round() as u128).sum();
                tariff.price(&each.collect()).gpus() + Amount::from_nanos(parts)
            };
            held = free_in(now).saturating_sub(free_in(later)).min(free);
            let usable_in = |room: Room<'_>| {
                kinds.iter().map(|it| tariff.cost(it).gpus().times(room.slots(it))).max()
            };
            // What devices take is not among a pod's demands.
            let usable =
                usable_in(now).zip(usable_in(later)).filter(|_| !has_devices && !spec.is_closed);
            if let Some((unheld, usable)) = usable {
                held = held.max(unheld.saturating_sub(usable)).min(free);
                stranded = (free - held).saturating_sub(usable);
            }
        }
        Some(NodeSurvey {
            name: &node.name,
            spec,
            pods: used.get(&Resource::Pods).copies_of(Amount::ONE) as usize,
            whole: whole.filter(|it| !it.gpus.is_zero()).collect(),
            shared: self.cards.on(id).map(card).collect(),
            capacity,
            used,
            free,
            held,
            stranded,
        })
    }
}
