//! Whom a claimant's queues let it evict.

use serde_json::Value;

use super::quota::{leaf, lineage};
use crate::cluster::Cluster;
use crate::objects::Pod;

/// As the nearest queue that has this field says.
fn stated<'a>(cluster: &'a Cluster, claimant: &Pod, field: &str) -> Option<&'a Value> {
    lineage(cluster, claimant).find_map(|queue| queue.preemption.as_ref()?.get(field))
}

fn allows(cluster: &Cluster, claimant: &Pod, victim: &Pod, field: &str) -> bool {
    match stated(cluster, claimant, field).and_then(Value::as_str) {
        Some("Never") => false,
        Some("LowerPriority") => victim.priority < claimant.priority,
        _ => true,
    }
}

pub fn may_reclaim(cluster: &Cluster, claimant: &Pod, victim: &Pod) -> bool {
    allows(cluster, claimant, victim, "reclaim")
}

/// A move or a turn does not say whether its claimant fits a guarantee, so either policy may have allowed it.
pub fn judge_policy(cluster: &Cluster, claimant: &Pod, victim: &Pod, cause: &str) {
    let most = stated(cluster, claimant, "whileBorrowingUpTo").and_then(Value::as_i64);
    let may_borrow = allows(cluster, claimant, victim, "whileBorrowing")
        && most.is_none_or(|most| i64::from(victim.priority) <= most);
    let is_allowed = match cause {
        _ if leaf(claimant) == leaf(victim) => allows(cluster, claimant, victim, "withinQueue"),
        "Guarantee" => may_reclaim(cluster, claimant, victim),
        "FairShare" => may_borrow,
        _ => may_borrow || may_reclaim(cluster, claimant, victim),
    };
    assert!(
        is_allowed,
        "the queue of {} forbids the cause {cause} for {}",
        claimant.name, victim.name
    );
}
