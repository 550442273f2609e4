//! Work that its queue's guarantee covers does not wait where a simple plan would start it.
//!
//! A plan is simple if it takes all work that no guarantee covers at all, and at most one lone pod
//! more, without which each queue on that pod's side still has its whole guarantee.

use super::claims::{gpus_held, others_holds, unheld};
use super::policy::may_reclaim;
use super::quota::{
    are_plain, from_thousandths, gpus_of, gpus_taken, gpus_used, guarantee, leaf, lineage, overrun,
    promised, side, unlent,
};
use crate::cluster::{Cluster, PodState};
use crate::objects::{Pod, Rules};

pub fn judge_wait(cluster: &Cluster, pod: &PodState) {
    let Some(minimum) = owed_minimum(cluster, pod) else { return };
    let (claimant, holds) = (&pod.spec, others_holds(cluster, pod));
    let may_go = |victim: &PodState| {
        let spec = &victim.spec;
        victim.runs()
            && !spec.foreign
            && !spec.protected
            && spec.budget.is_none()
            && leaf(spec) != leaf(claimant)
            && may_reclaim(cluster, claimant, spec)
    };
    let is_unowed = |victim: &PodState| {
        may_go(victim)
            && side(cluster, &victim.spec, claimant)
                .iter()
                .all(|queue| guarantee(cluster, queue) == 0)
    };
    let is_surplus = |victim: &&PodState| {
        let keeps_guarantee = |queue: &&crate::Queue| {
            let stays = |pod: &&PodState| pod.runs() && pod.uid != victim.uid && !is_unowed(pod);
            gpus_of(cluster, &queue.name, cluster.pods.values().filter(stays))
                >= guarantee(cluster, queue)
        };
        may_go(victim)
            && victim.spec.gang.is_none()
            && side(cluster, &victim.spec, claimant).iter().all(keeps_guarantee)
    };
    for extra in
        cluster.pods.values().filter(is_surplus).map(|victim| Some(&victim.spec.name)).chain([None])
    {
        let leaves = |pod: &PodState| is_unowed(pod) || Some(&pod.spec.name) == extra;
        let mut rooms: Vec<_> =
            cluster.nodes.values().map(|node| unheld(cluster, node, &holds, leaves)).collect();
        let place = |member: &&Pod| {
            rooms.iter_mut().find(|room| room.fits(member)).is_some_and(|room| room.take(member))
        };
        assert!(
            !minimum.iter().all(place),
            "{} waits within its guarantee, and would fit without {extra:?} and the work that no guarantee covers",
            claimant.name
        );
    }
}

/// The pods that would start the workload, if it may evict and fits its guarantee and limits anywhere.
fn owed_minimum<'a>(cluster: &'a Cluster, pod: &'a PodState) -> Option<Vec<&'a Pod>> {
    let members: Vec<_> =
        cluster.pods.values().filter(|other| other.workload() == pod.workload()).collect();
    let minimum: Vec<&Pod> = members.iter().map(|member| &member.spec).collect();
    let costs: Vec<u64> = members.iter().map(|member| gpus_taken(cluster, member)).collect();
    let more = costs.iter().sum::<u64>() + gpus_held(cluster, &others_holds(cluster, pod));
    let queue = cluster.queues.get(leaf(&pod.spec))?;
    // A parent that promises its children more than it has cannot claim that from others.
    let is_backed = lineage(cluster, &pod.spec)
        .all(|queue| promised(cluster, queue) <= guarantee(cluster, queue));
    let is_owed = members.iter().all(|member| member.waits() && member.spec.preempts)
        && !pod.has_given_up_evicting()
        && minimum.iter().all(|member| member.rules == Rules::default())
        && cluster.nodes.values().all(|node| node.numa.is_none())
        && !costs.contains(&0)
        && is_backed
        && are_plain(cluster)
        && gpus_used(cluster, &queue.name, false) + more <= from_thousandths(queue.guarantee?)
        && overrun(cluster, &pod.spec, more).is_none()
        && unlent(cluster, &pod.spec) == 0;
    is_owed.then_some(minimum)
}
