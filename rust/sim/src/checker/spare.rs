//! No victim is superfluous: with any one of them left running, the held room would not be there.
//!
//! What is in doubt counts as taken, such as the room of terminating pods and of other plans' victims.
//! So a victim that is called superfluous surely is.

use super::claims::{gpus_held, others_holds, unheld};
use super::neighbours::may_hinder;
use super::plan::Plan;
use super::quota::{are_plain, from_thousandths, gpus_of, leaf, lineage};
use super::storage::has_its_volumes;
use crate::cluster::{Cluster, PodState};

pub fn judge_need(cluster: &Cluster, plan: &Plan) {
    let Some(claimant) = &plan.claimant else { return };
    // Work that waits for a holder or a volume has room that no object shows.
    let is_shared = |card: &String| {
        cluster.pods.values().any(|pod| pod.shared_cards().contains(&card.as_str()))
    };
    let is_plain = cluster.holders().all(|holder| holder.reported.as_ref().is_some_and(is_shared))
        && cluster.pods.values().all(|pod| has_its_volumes(cluster, &pod.spec))
        && are_plain(cluster)
        && cluster.queues.values().all(|queue| queue.lending_limit.is_none())
        && !claimant.spec.protected;
    // The claimant's own work may go only so that it fits the guarantee or share that it claims.
    let is_own = |pod: &PodState| leaf(&pod.spec) == leaf(&claimant.spec);
    let only_own = plan.victims.iter().all(|(victim, _)| is_own(victim));
    for (victim, _) in
        plan.victims.iter().filter(|(victim, _)| is_plain && (only_own || !is_own(victim)))
    {
        let gang = victim.workload();
        let running = cluster.pods.values().filter(|pod| pod.workload() == gang && pod.runs());
        let goes_whole = plan.taken_from(gang).count() >= running.count();
        let stays = |pod: &PodState| {
            pod.uid == victim.uid
                || (pod.workload() == gang && (goes_whole || share_a_segment(pod, victim)))
        };
        assert!(
            cluster
                .pods
                .values()
                .any(|pod| stays(pod) && may_be_in_the_way(cluster, claimant, pod))
                || !has_room(cluster, plan, claimant, |pod| plan.takes(pod) && !stays(pod)),
            "{} could have been spared by the plan for {}",
            victim.spec.name,
            claimant.spec.name
        );
    }
}

fn share_a_segment(one: &PodState, other: &PodState) -> bool {
    let segment = |pod: &PodState| Some(pod.spec.rules.rank? / pod.spec.rules.segments?.0);
    segment(one).is_some() && segment(one) == segment(other)
}

/// By a rule, and not by its size alone.
fn may_be_in_the_way(cluster: &Cluster, claimant: &PodState, pod: &PodState) -> bool {
    let mut members = cluster.pods.values().filter(|each| each.workload() == claimant.workload());
    pod.node.as_ref().is_some_and(|node| cluster.has_zones(node))
        || members.any(|member| {
            may_hinder(&member.spec, &pod.spec)
                || [member, pod].iter().all(|each| !each.spec.rules.claims.is_empty())
        })
}

fn has_room(
    cluster: &Cluster,
    plan: &Plan,
    claimant: &PodState,
    leaves: impl Fn(&PodState) -> bool,
) -> bool {
    let others = others_holds(cluster, claimant);
    let nodes_have_room = cluster.nodes.values().all(|node| {
        let mut room = unheld(cluster, node, &others, &leaves);
        plan.holds
            .iter()
            .filter(|hold| hold.node.as_ref() == Some(&node.name))
            .all(|hold| room.take(hold))
    });
    let held = gpus_held(cluster, &others) + gpus_held(cluster, &plan.holds);
    let limits_have_room = lineage(cluster, &claimant.spec).all(|queue| {
        let staying = cluster.pods.values().filter(|pod| pod.takes_room() && !leaves(pod));
        queue.limit.is_none_or(|limit| {
            gpus_of(cluster, &queue.name, staying) + held <= from_thousandths(limit)
        })
    });
    nodes_have_room && limits_have_room
}
