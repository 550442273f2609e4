//! Fair shares. A queue first gets what it is owed. The rest goes to siblings of higher priority
//! first, and among equals so that their dominant shares, over their weights, come out equal.
//! Each flavor is divided by itself.
//!
//! No bind depends on a share, so floating point will do.

use itertools::Itertools;

use super::surplus::Split;
use crate::model::{Amount, Name, Resource, Resources};
use crate::state::{Ledger, QueueId, Usage};

/// What each queue would have if all demand could be cut to any size. `waiting` is what could
/// start, in and below each queue. Both are indexed by queue id.
pub fn fair_shares(ledger: &Ledger, waiting: Vec<Usage>) -> Vec<Resources> {
    let (queues, capacity) = (&ledger.queues, &ledger.totals().capacity);
    let top_down = queues.top_down();
    let demands = demands(ledger, waiting, &top_down);
    let mut shares = vec![Resources::default(); demands.len()];
    let resources = capacity.contested().map(|(resource, _)| resource).collect_vec();
    for alike in resources.chunk_by(|one, other| one.flavor() == other.flavor()) {
        divide(ledger, &demands, &top_down, alike, &mut shares);
    }
    // Work that can go on either of two flavors is among the demand for both, and is owed only
    // once.
    for (id, share) in queues.ids().zip(&mut shares) {
        for (resource, amount) in
            share.iter().filter(|(resource, _)| resource.flavor().is_some()).collect_vec()
        {
            let plain = resource.plain();
            let most = demands[id.0]
                .all
                .get(plain)
                .min(queues[id].spec.limit.get(plain).copied().unwrap_or(Amount::MAX));
            share.update(plain, |sum| (sum + amount).min(most));
        }
    }
    shares
}

/// Sets each queue's share of some resources, which are all of one flavor or of none.
fn divide(
    ledger: &Ledger,
    demands: &[Usage],
    top_down: &[QueueId],
    resources: &[Resource],
    shares: &mut [Resources],
) {
    let (queues, capacity) = (&ledger.queues, &ledger.totals().capacity);
    let flavor: Option<&Name> = resources.first().and_then(Resource::flavor);
    let splits =
        queues.ids().map(|id| Split::new(&demands[id.0], &queues[id].owed, flavor)).collect_vec();
    let dominant = splits.iter().map(|split| split.dominant_surplus(capacity)).collect_vec();
    for resource in resources {
        let demand = |id: QueueId| demands[id.0].all.get(resource).approximate();

        // A queue can take what it asks for, less what limits here and below keep from it.
        let mut most = queues.ids().map(demand).collect_vec();
        for &id in top_down.iter().rev() {
            let limits = [resource, resource.plain()].map(|each| queues[id].spec.limit.get(each));
            let limit =
                limits.into_iter().flatten().min().map_or(f64::MAX, |limit| limit.approximate());
            most[id.0] = most[id.0].clamp(0.0, limit);
            if let Some(parent) = queues[id].parent {
                most[parent.0] -= demand(id) - most[id.0];
            }
        }

        let mut given = vec![0.0; demands.len()];
        let families = top_down.iter().map(|&id| (Some(id), &queues[id].children[..]));
        for (parent, siblings) in [(None, queues.roots())].into_iter().chain(families) {
            let mut left =
                parent.map_or(ledger.divisible(resource).approximate(), |id| given[id.0]);
            let owed = |id: QueueId| splits[id.0].owed_part(resource).min(most[id.0]);
            // Guarantees that cannot all be met are cut in proportion to their size, not their use.
            let size = |id: QueueId| splits[id.0].owed_part(resource) / splits[id.0].fill.min(1.0);
            left = pour(left, siblings, size, |_| 0.0, owed, &mut given);

            // A resource that is not a queue's dominant one grows in step with the one that is.
            let pace = |id: QueueId| splits[id.0].surplus(resource) / dominant[id.0];
            let by_priority =
                siblings.iter().copied().into_group_map_by(|&id| queues[id].spec.priority);
            for (_, equals) in by_priority.into_iter().sorted().rev() {
                let weighted = |id| pace(id) * queues[id].spec.weight;
                let had = |id: QueueId| pace(id) * ledger.history.handicap(&queues[id].name, None);
                left = pour(left, &equals, weighted, had, |id| most[id.0], &mut given);
                left = pour(left, &equals, pace, had, |id| most[id.0], &mut given);
            }
        }

        let step = if *resource.plain() == Resource::Memory { Amount::ONE } else { Amount::MILLI };
        for (share, given) in shares.iter_mut().zip(given) {
            let steps = (given / step.approximate()).round() as u128;
            share.set(resource, Amount::from_nanos(steps.saturating_mul(step.nanos())));
        }
    }
}

fn demands(ledger: &Ledger, mut demands: Vec<Usage>, top_down: &[QueueId]) -> Vec<Usage> {
    let queues = &ledger.queues;
    for id in queues.ids() {
        // A victim counts until it is gone, so that shares hold still while it is being replaced.
        let mut present = queues[id].later().clone();
        present.all.raise_to(&queues[id].now().all);
        present.unowed.raise_to(&queues[id].now().unowed);
        demands[id.0].all += &present.all;
        demands[id.0].unowed += &present.unowed;
    }
    // What a queue does not lend is its share even while it is idle.
    for &id in top_down.iter().rev() {
        for resource in queues[id].spec.lending_limit.keys() {
            let idle = queues[id].kept(resource).saturating_sub(demands[id.0].all.get(resource));
            let idle = [(resource.clone(), idle)].into_iter().collect();
            queues.lineage(id).for_each(|above| demands[above.0].add(&queues[above].owed, &idle));
        }
    }
    demands
}

/// Raises what the queues are given, each at its rate, until each has its most or nothing is left.
/// A queue begins to take when the level reaches what it `had` in the past. Returns what is left.
fn pour(
    left: f64,
    queues: &[QueueId],
    rate: impl Fn(QueueId) -> f64,
    had: impl Fn(QueueId) -> f64,
    most: impl Fn(QueueId) -> f64,
    given: &mut [f64],
) -> f64 {
    let takers =
        queues.iter().map(|&id| (id, rate(id), had(id), (most(id) - given[id.0]).max(0.0)));
    let takers = takers.filter(|&(_, rate, ..)| rate > 0.0 && rate.is_finite()).collect_vec();
    let taken = |level: f64| {
        takers.iter().map(move |&(id, rate, had, room)| (id, (level * rate - had).clamp(0.0, room)))
    };
    let total = |level: f64| taken(level).map(|(_, amount)| amount).sum::<f64>();

    // The total is linear in the level between the points at which a queue begins or is full.
    let bends = takers.iter().flat_map(|(_, rate, had, room)| [had / rate, (had + room) / rate]);
    let bends = bends.chain([0.0]).sorted_by(f64::total_cmp).collect_vec();
    let above = bends.partition_point(|&level| total(level) <= left).max(1);
    let level = bends.get(above).map_or(f64::INFINITY, |&high| {
        let low = bends[above - 1];
        let rise = (total(high) - total(low)).max(f64::MIN_POSITIVE);
        low + (high - low) * ((left - total(low)) / rise).clamp(0.0, 1.0)
    });
    taken(level).for_each(|(id, amount)| given[id.0] += amount);
    (left - total(level)).max(0.0)
}
