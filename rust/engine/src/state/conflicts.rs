//! Queue specs that promise more than can be kept.

use super::{Ledger, QueueId, Queues};
use crate::model::{Amount, Conflict, Resource, closest};

impl Queues {
    fn owed_to(&self, queues: &[QueueId], resource: &Resource) -> Amount {
        let owed = queues.iter().filter_map(|&id| self[id].owed.get(resource));
        owed.fold(Amount::ZERO, |sum, &each| sum + each)
    }

    /// Whether a queue's children are guaranteed more than it is.
    pub fn overpromise(&self, id: QueueId) -> Option<Conflict> {
        self[id].spec.guarantee.iter().find_map(|(resource, &guarantee)| {
            let (children, resource) =
                (self.owed_to(&self[id].children, resource), resource.clone());
            (children > guarantee).then_some(Conflict::ChildrenOverGuarantee {
                resource,
                children,
                guarantee,
            })
        })
    }
}

impl Ledger {
    pub fn conflict(&self, id: QueueId) -> Option<Conflict> {
        let (queues, queue) = (&self.queues, &self.queues[id]);
        let limit = || {
            queue.owed.iter().find_map(|(resource, &guarantee)| {
                let limit = *queue.spec.limit.get(resource).filter(|&&limit| limit < guarantee)?;
                Some(Conflict::LimitBelowGuarantee { resource: resource.clone(), limit, guarantee })
            })
        };
        let cluster = || {
            let owed =
                queue.owed.iter().filter(|(_, owed)| queue.parent.is_none() && !owed.is_zero());
            owed.map(|(resource, _)| resource.clone()).find_map(|resource| {
                let guarantees = queues.owed_to(queues.roots(), &resource);
                let capacity = self.totals().capacity.get(&resource);
                (guarantees > capacity).then_some(Conflict::GuaranteesOverCluster {
                    resource,
                    guarantees,
                    capacity,
                })
            })
        };
        let lending = || {
            queue.spec.lending_limit.iter().find_map(|(resource, &lent)| {
                let (guarantee, resource) =
                    (queue.owed.get(resource).copied().unwrap_or_default(), resource.clone());
                (lent > guarantee).then_some(Conflict::LendingOverGuarantee {
                    resource,
                    lent,
                    guarantee,
                })
            })
        };
        let runtime = || {
            let (default, max) = queue.spec.policy.default_runtime.zip(queue.policy.max_runtime)?;
            (default > max).then_some(Conflict::DefaultOverMaxRuntime { default, max })
        };
        let flavor = || {
            let quotas = [&queue.spec.guarantee, &queue.spec.limit, &queue.spec.lending_limit];
            let named =
                quotas.into_iter().flat_map(|quota| quota.keys().filter_map(Resource::flavor));
            let flavor = named
                .chain(&queue.spec.flavor_order)
                .find(|flavor| !self.flavors.contains(flavor))?;
            Some(Conflict::UnknownFlavor {
                flavor: flavor.clone(),
                closest: closest(flavor, self.flavors.iter()),
            })
        };
        flavor()
            .or_else(limit)
            .or_else(|| queues.overpromise(id))
            .or_else(lending)
            .or_else(runtime)
            .or_else(cluster)
    }
}
