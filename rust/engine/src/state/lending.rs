//! Guarantees that are not lent. What a queue keeps and does not use is counted as taken, of the
//! cluster and of each limit above it, for all work outside that queue.

use super::{Account, Ledger, QueueId, Tenure};
use crate::model::{Amount, Ceiling, Overrun, Resource, Resources};

impl Ledger {
    /// The queue whose kept room work of this cost takes, or would take if it is not `charged` yet.
    pub(super) fn trespass(
        &self,
        account: &Account,
        cost: &Resources,
        tenure: Tenure,
        charged: bool,
    ) -> Option<Overrun> {
        let queues = &self.queues;
        if queues.lent.is_empty() || tenure == Tenure::Leaving {
            return None;
        }
        let lineage: Vec<QueueId> = queues.lineage(queues.find(&account.queue)?).collect();
        cost.iter().filter(|(resource, _)| queues.lent.contains(resource)).find_map(
            |(resource, wanted)| {
                let extra = if charged { Amount::ZERO } else { wanted };
                let after = |id: QueueId| queues[id].later().all.get(&resource) + extra;
                // Queues that keep more than there is must not lock each other out.
                let is_own = |below: &[QueueId]| {
                    below.iter().any(|&id| after(id) <= queues[id].kept(&resource))
                };
                let (mut unused, mut lender) = (Amount::ZERO, None);
                for (depth, &id) in lineage.iter().enumerate() {
                    let parent = queues[id].parent;
                    let siblings = parent.map_or(queues.roots(), |parent| &queues[parent].children);
                    for &other in siblings.iter().filter(|&&other| other != id) {
                        let (amount, keeper) = self.unused(other, &resource);
                        (unused, lender) = (unused + amount, lender.or(keeper));
                    }
                    let Some(lender) = lender.filter(|_| !is_own(&lineage[..=depth])) else {
                        continue;
                    };
                    let is_over = match parent {
                        Some(parent) => (queues[parent].spec.limit.get(&resource))
                            .is_some_and(|&limit| after(parent) + unused > limit),
                        None => {
                            self.accounted(&resource) + extra + unused > self.divisible(&resource)
                        }
                    };
                    if is_over {
                        return Some(Overrun {
                            queue: queues[lender].name.clone(),
                            ceiling: Ceiling::Unlent,
                            allowed: queues[lender].kept(&resource),
                            resource,
                            wanted,
                        });
                    }
                }
                None
            },
        )
    }

    fn accounted(&self, resource: &Resource) -> Amount {
        let roots = self.queues.roots().iter().map(|&id| self.queues[id].later().all.get(resource));
        roots.fold(Amount::ZERO, |sum, used| sum + used)
    }

    /// What is kept and not used in and below a queue, and one queue that keeps some of it.
    fn unused(&self, id: QueueId, resource: &Resource) -> (Amount, Option<QueueId>) {
        let queue = &self.queues[id];
        let own = queue.kept(resource).saturating_sub(queue.later().all.get(resource));
        let children = queue.children.iter().map(|&child| self.unused(child, resource));
        let below = children.fold((Amount::ZERO, None), |(sum, first), (amount, keeper)| {
            (sum + amount, first.or(keeper))
        });
        if own > below.0 { (own, Some(id)) } else { below }
    }
}
