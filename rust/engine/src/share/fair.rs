//! Fair shares. A queue first gets what it is owed. The rest goes to siblings of higher priority
//! first, and among equals so that their dominant shares, over their weights, come out equal.
//!
//! Shares only order work and inform people. They bound nothing, so floating point will do.

use itertools::Itertools;

use super::backlog::Waiting;
use crate::model::{Amount, Quota, Resource, Resources};
use crate::state::{Ledger, QueueId, Usage};

/// Some usage, split into what its queue is owed and the surplus.
pub struct Split<'a> {
    usage: &'a Usage,
    owed: &'a Quota,
    /// The highest ratio of use to guarantee, over the resources that the guarantee names.
    pub fill: f64,
}

impl<'a> Split<'a> {
    pub fn new(usage: &'a Usage, owed: &'a Quota) -> Self {
        let ratios = owed.iter().map(|(resource, owed)| match usage.all.get(resource) {
            Amount::ZERO => 0.0,
            used => used.approximate() / owed.approximate(),
        });
        Self { usage, owed, fill: ratios.fold(0.0, f64::max) }
    }

    /// A guarantee of GPUs also covers the CPU and memory of the pods that use them. So a resource
    /// that it does not name is owed in the proportion in which those pods are.
    fn owed_part(&self, resource: &Resource) -> f64 {
        let used = self.usage.all.get(resource);
        match self.owed.get(resource) {
            Some(&owed) => used.min(owed).approximate(),
            None if self.owed.is_empty() => 0.0,
            None => (used - self.usage.unowed.get(resource)).approximate() / self.fill.max(1.0),
        }
    }

    fn surplus(&self, resource: &Resource) -> f64 {
        self.usage.all.get(resource).approximate() - self.owed_part(resource)
    }

    /// The largest part of the cluster that the surplus takes of any one resource.
    pub fn dominant_surplus(&self, capacity: &Resources) -> f64 {
        let used = self.usage.all.iter().map(|(resource, _)| (capacity.get(&resource), resource));
        used.filter(|(capacity, _)| !capacity.is_zero())
            .map(|(capacity, resource)| self.surplus(&resource) / capacity.approximate())
            .fold(0.0, f64::max)
    }
}

/// What each queue would have if all demand could be cut to any size. Indexed by queue id.
pub fn fair_shares(ledger: &Ledger, waiting: &[Waiting]) -> Vec<Resources> {
    let (queues, capacity) = (&ledger.queues, &ledger.totals().capacity);
    let demands = queues.ids().map(|id| {
        let mut demand = queues[id].later().clone();
        demand.all += &waiting[id.0].plausible.all;
        demand.unowed += &waiting[id.0].plausible.unowed;
        demand
    });
    let demands = demands.collect_vec();
    let splits = queues.ids().map(|id| Split::new(&demands[id.0], &queues[id].owed)).collect_vec();
    let dominant = splits.iter().map(|split| split.dominant_surplus(capacity)).collect_vec();
    let top_down = queues.top_down();

    let mut shares = vec![Resources::default(); demands.len()];
    for (resource, _) in capacity.iter() {
        let demand = |id: QueueId| demands[id.0].all.get(&resource).approximate();

        // A queue can take what it asks for, less what limits here and below keep from it.
        let mut most = queues.ids().map(demand).collect_vec();
        for &id in top_down.iter().rev() {
            let limit =
                queues[id].spec.limit.get(&resource).map_or(f64::MAX, |limit| limit.approximate());
            most[id.0] = most[id.0].clamp(0.0, limit);
            if let Some(parent) = queues[id].parent {
                most[parent.0] -= demand(id) - most[id.0];
            }
        }

        let mut given = vec![0.0; demands.len()];
        let families = top_down.iter().map(|&id| (Some(id), &queues[id].children[..]));
        for (parent, siblings) in [(None, queues.roots())].into_iter().chain(families) {
            let mut left =
                parent.map_or(ledger.divisible(&resource).approximate(), |id| given[id.0]);
            let owed = |id: QueueId| splits[id.0].owed_part(&resource).min(most[id.0]);
            // Guarantees that cannot all be met are cut in proportion to their size, not their use.
            let size = |id: QueueId| splits[id.0].owed_part(&resource) / splits[id.0].fill.min(1.0);
            left = pour(left, siblings, size, owed, &mut given);

            // A resource that is not a queue's dominant one grows in step with the one that is.
            let pace = |id: QueueId| splits[id.0].surplus(&resource) / dominant[id.0];
            let by_priority =
                siblings.iter().copied().into_group_map_by(|&id| queues[id].spec.priority);
            for (_, equals) in by_priority.into_iter().sorted().rev() {
                let weighted = |id| pace(id) * queues[id].spec.weight;
                left = pour(left, &equals, weighted, |id| most[id.0], &mut given);
                left = pour(left, &equals, pace, |id| most[id.0], &mut given);
            }
        }

        let step = if resource == Resource::Memory { Amount::ONE } else { Amount::MILLI };
        for (share, given) in shares.iter_mut().zip(given) {
            let steps = (given / step.approximate()).round() as u128;
            share.set(&resource, Amount::from_nanos(steps.saturating_mul(step.nanos())));
        }
    }
    shares
}

/// Raises what the queues are given, each at its rate, until each has its most or nothing is left.
/// Returns what is left.
fn pour(
    mut left: f64,
    queues: &[QueueId],
    rate: impl Fn(QueueId) -> f64,
    most: impl Fn(QueueId) -> f64,
    given: &mut [f64],
) -> f64 {
    let takers = queues.iter().map(|&id| (id, rate(id), (most(id) - given[id.0]).max(0.0)));
    let mut takers = takers.filter(|&(_, rate, _)| rate > 0.0 && rate.is_finite()).collect_vec();
    takers.sort_by(|(_, rate, room), (_, other_rate, other_room)| {
        (room / rate).total_cmp(&(other_room / other_rate))
    });
    let mut rates: f64 = takers.iter().map(|(_, rate, _)| rate).sum();
    for (id, rate, room) in takers {
        let taken = room.min(left * rate / rates.max(rate));
        given[id.0] += taken;
        left -= taken;
        rates -= rate;
    }
    left
}
