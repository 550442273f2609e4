//! Whether work could start on a cluster at rest, by trying everything.

use std::collections::BTreeSet;

use serde_json::Value;

use super::neighbours::Seat;
use super::room::Room;
use super::storage::objection;
use super::topology::{group_spec, split_part};
use crate::cluster::Cluster;
use crate::numa::align;
use crate::objects::{Pod, items, text};

/// Whether the rules surely let the pod take this seat beside the others, room aside.
pub fn allows(cluster: &Cluster, seat: Seat, others: &[Seat]) -> bool {
    // A sharer's holder takes a card of some zone too.
    let is_admitted = || {
        (seat.pod.share.is_none() || seat.node.numa.is_none())
            && align(cluster, seat.node, seat.pod).is_some()
    };
    !others.iter().any(|&other| seat.clashes(other))
        && seat.has_company(others, others)
        && seat.unevenness(cluster, others, others) == 0
        && split_part(cluster, seat, others).is_none()
        && objection(cluster, seat, others).is_none()
        && is_admitted()
}

/// Whether some members of a gang that has not started, placed one by one in some order, would make up
/// its minimum. It knows nothing of queues and holds, nor of members that share a NUMA zone.
pub fn can_start(cluster: &Cluster, gang: &str) -> bool {
    let members = cluster.pods.values().filter(|pod| pod.workload() == gang && pod.waits());
    let members: Vec<&Pod> = members.map(|pod| &pod.spec).collect();
    let seats = Seat::all(cluster, cluster.pods.values().filter(|pod| pod.takes_room()));
    let mut search = Search {
        cluster,
        nodes: vec![None; members.len()],
        members,
        rooms: cluster.nodes.values().map(|node| Room::now(cluster, node)).collect(),
        seats,
        seen: BTreeSet::new(),
    };
    search.succeeds()
}

struct Search<'a> {
    cluster: &'a Cluster,
    members: Vec<&'a Pod>,
    /// For each member that is placed, the index of its room.
    nodes: Vec<Option<usize>>,
    rooms: Vec<Room<'a>>,
    seats: Vec<Seat<'a>>,
    seen: BTreeSet<Vec<Option<usize>>>,
}

impl Search<'_> {
    fn succeeds(&mut self) -> bool {
        let group = group_spec(self.cluster, self.members[0]);
        if self.is_whole(group, group) {
            return true;
        }
        let waiting = (0..self.members.len()).filter(|&member| self.nodes[member].is_none());
        let waiting: Vec<usize> = waiting.collect();
        waiting.into_iter().any(|member| (0..self.rooms.len()).any(|node| self.tries(member, node)))
    }

    fn tries(&mut self, member: usize, node: usize) -> bool {
        let seat = Seat { pod: self.members[member], node: self.rooms[node].node };
        self.nodes[member] = Some(node);
        let is_open = !self.seen.contains(&self.nodes)
            && self.rooms[node].fits(seat.pod)
            && allows(self.cluster, seat, &self.seats);
        if is_open {
            let before = self.rooms[node].clone();
            self.seen.insert(self.nodes.clone());
            self.rooms[node].take(seat.pod);
            self.seats.push(seat);
            if self.succeeds() {
                return true;
            }
            self.seats.pop();
            self.rooms[node] = before;
        }
        self.nodes[member] = None;
        false
    }

    /// `part` is the spec of the group, or of one of its subgroups.
    fn is_whole(&self, group: &Value, part: &Value) -> bool {
        let name = text(&part["name"]);
        let children = || items(&group["subGroups"]).filter(|each| text(&each["parent"]) == name);
        let (has, needs) = if children().next().is_some() {
            let whole = children().filter(|child| self.is_whole(group, child)).count();
            (whole, part["minSubGroups"].as_u64().unwrap_or(children().count() as u64))
        } else {
            let placed = self.members.iter().zip(&self.nodes).filter(|(member, node)| {
                node.is_some() && member.rules.subgroup.as_deref().unwrap_or("") == name
            });
            (placed.count(), part["minMember"].as_u64().or(self.members[0].min_member).unwrap_or(1))
        };
        has as u64 >= needs
    }
}
