//! What a queue or a tenant has beyond what it is owed.

use std::collections::BTreeMap;

use crate::model::{Amount, Name, Party, Quota, Resource, Resources};
use crate::state::{Ledger, QueueId, Usage};

/// Some usage on one flavor or on all, split into what its queue is owed and the surplus.
pub struct Split<'a> {
    usage: &'a Usage,
    owed: &'a Quota,
    flavor: Option<&'a Name>,
    /// The highest ratio of use to guarantee, over the resources that the guarantee names.
    pub fill: f64,
}

impl<'a> Split<'a> {
    pub fn new(usage: &'a Usage, owed: &'a Quota, flavor: Option<&'a Name>) -> Self {
        let is_elsewhere = |resource: &Resource| {
            resource.flavor().zip(flavor).is_some_and(|(its, own)| its != own)
        };
        let ratios =
            owed.iter().filter(|(resource, _)| !is_elsewhere(resource)).map(|(resource, owed)| {
                match usage.all.get(resource) {
                    Amount::ZERO => 0.0,
                    used => used.approximate() / owed.approximate(),
                }
            });
        Self { usage, owed, flavor, fill: ratios.fold(0.0, f64::max) }
    }

    /// A guarantee of GPUs also covers the CPU and memory of the pods that use them. So a resource
    /// that it does not name is owed in the proportion in which those pods are.
    pub fn owed_part(&self, resource: &Resource) -> f64 {
        let used = self.usage.all.get(resource);
        match self.owed.get(resource) {
            Some(&owed) => used.min(owed).approximate(),
            None if self.owed.is_empty() => 0.0,
            None => (used - self.usage.unowed.get(resource)).approximate() / self.fill.max(1.0),
        }
    }

    pub fn surplus(&self, resource: &Resource) -> f64 {
        self.usage.all.get(resource).approximate() - self.owed_part(resource)
    }

    /// The largest part of the cluster that the surplus takes of any one resource.
    pub fn dominant_surplus(&self, capacity: &Resources) -> f64 {
        dominant(&self.usage.all, capacity, self.flavor, |resource| self.surplus(resource)).1
    }
}

fn dominant(
    used: &Resources,
    capacity: &Resources,
    flavor: Option<&Name>,
    amount: impl Fn(&Resource) -> f64,
) -> (Resource, f64) {
    let used = used
        .iter()
        .filter(|(resource, _)| resource.flavor() == flavor)
        .map(|(resource, _)| (capacity.get(&resource), resource));
    used.filter(|(capacity, _)| !capacity.is_zero()).fold(
        (Resource::Gpu, 0.0),
        |most, (capacity, resource)| {
            let share = amount(&resource) / capacity.approximate();
            if share > most.1 { (resource, share) } else { most }
        },
    )
}

/// How much of the surplus a queue or a tenant has. Turns go to the lowest [`Holding::score`].
#[derive(Clone, Debug)]
pub struct Holding {
    /// The resource of which it has the largest part of the cluster, and that part.
    pub resource: Resource,
    pub share: f64,
    /// What it uses of that resource and is owed.
    owed: f64,
    handicap: f64,
    weight: f64,
}

impl Holding {
    pub fn of(ledger: &Ledger, id: QueueId, tenant: Option<&Name>) -> Self {
        let Some(tenant) = tenant else { return Self::on(ledger, id, None) };
        Self::of_tenant(ledger, id, tenant, &Resources::default())
    }

    /// If it had so much `more`.
    pub fn of_tenant(ledger: &Ledger, id: QueueId, tenant: &Name, more: &Resources) -> Self {
        let (queue, capacity) = (&ledger.queues[id], &ledger.totals().capacity);
        let mut used = queue.tenants.get(tenant).cloned().unwrap_or_default();
        used += more;
        let (resource, share) =
            dominant(&used, capacity, None, |each| used.get(each).approximate());
        let handicap = ledger.history.handicap(&queue.name, Some(tenant));
        Self { resource, share, owed: 0.0, handicap, weight: 1.0 }
    }

    /// A queue's, on one flavor or on all.
    pub fn on(ledger: &Ledger, id: QueueId, flavor: Option<&Name>) -> Self {
        let (queue, capacity) = (&ledger.queues[id], &ledger.totals().capacity);
        let handicap = ledger.history.handicap(&queue.name, None);
        let split = Split::new(queue.later(), &queue.owed, flavor);
        let (resource, share) =
            dominant(&queue.later().all, capacity, flavor, |each| split.surplus(each));
        Self {
            owed: split.owed_part(&resource),
            resource,
            share,
            handicap,
            weight: queue.spec.weight,
        }
    }

    pub fn unweighted(&self) -> f64 {
        self.share + self.handicap
    }

    pub fn score(&self) -> f64 {
        if self.weight > 0.0 { self.unweighted() / self.weight } else { f64::INFINITY }
    }

    /// The least of its resource that it must keep to score higher than `rival`.
    pub fn least_to_stay_above(&self, rival: f64, capacity: &Resources) -> Amount {
        /// Rounding must not make equals unequal.
        const MARGIN: f64 = 1e-9;

        let share = rival * self.weight - self.handicap + MARGIN;
        if !rival.is_finite() {
            Amount::MAX
        } else if share <= 0.0 || self.weight == 0.0 {
            Amount::ZERO
        } else {
            let units = self.owed + share * capacity.get(&self.resource).approximate();
            Amount::from_nanos((units * 1e9).ceil() as u128)
        }
    }
}

/// The dominant share of every queue and tenant.
pub fn present_shares(ledger: &Ledger) -> BTreeMap<Party, f64> {
    let parties = ledger.queues.ids().flat_map(|id| {
        let queue = &ledger.queues[id];
        queue.tenants.keys().map(Some).chain([None]).map(move |tenant| {
            let party = Party { queue: queue.name.clone(), tenant: tenant.cloned() };
            (party, Holding::of(ledger, id, tenant).share)
        })
    });
    parties.collect()
}
