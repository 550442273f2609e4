//! Totals over the nodes that exist.

use std::collections::BTreeMap;

use super::Node;
use crate::model::{Amount, Grade, NodeSpec, Rate, Resource, Resources, Tariff};

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub nodes: usize,
    /// As queues count it.
    pub capacity: Resources,
    /// Of each resource, the most that one node has: as the node counts, and as queues do.
    pub largest: Resources,
    pub largest_cost: Resources,
    /// The largest card, and the lowest rates. A GPU's own rate is the highest, since work that
    /// asks for one is priced by grade.
    pub cheapest: Tariff,
    /// Each with whether some of its nodes have accelerators.
    pub grades: BTreeMap<Grade, bool>,
    /// Some kubelet rejects pods that do not fit its NUMA zones.
    pub has_strict_zones: bool,
}

impl Totals {
    /// `devices` is what the node's own devices count as.
    pub(super) fn add(&mut self, node: &Node, spec: &NodeSpec, devices: &Resources) {
        let mut cost = devices.clone().on(spec.flavor.as_ref());
        cost += &node.tariff.price(&spec.capacity);
        if !spec.capacity.get(&Resource::Gpu).is_zero() {
            let (own, highest) = (spec.rates.gpu, &mut self.cheapest.rates.gpu);
            if self.largest.get(&Resource::Gpu).is_zero() || is_lower(*highest, own) {
                *highest = own;
            }
        }
        for (resource, rate) in spec.rates.others.iter() {
            let known = &mut self.cheapest.rates.others;
            if known.iter().all(|(other, lowest)| other != resource || is_lower(*rate, *lowest)) {
                let rest = known.iter().filter(|(other, _)| other != resource).cloned();
                *known = rest.chain([(resource.clone(), *rate)]).collect();
            }
        }
        self.nodes += 1;
        self.capacity += &cost;
        self.largest.raise_to(&spec.capacity);
        self.largest_cost.raise_to(&cost);
        self.cheapest.card_memory = self.cheapest.card_memory.max(spec.card_memory);
        *self.grades.entry(node.tariff.grade()).or_default() |= cost.accelerator().is_some();
        self.has_strict_zones |= node.zones.as_ref().is_some_and(|zones| zones.is_strict());
    }

    /// Whether work can cost more on one node than on another, a share of memory aside.
    pub fn is_graded(&self) -> bool {
        self.grades.keys().any(|grade| grade.flavor.is_some() || grade.rate != Some(Rate::WHOLE))
    }
}

fn is_lower(one: Rate, other: Rate) -> bool {
    one.in_cards(Amount::ONE) < other.in_cards(Amount::ONE)
}
