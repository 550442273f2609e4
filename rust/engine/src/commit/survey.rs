//! Workloads and nodes as a person is shown them. Ask after a step.

use std::cmp::Reverse;

use itertools::Itertools;

use super::Engine;
use crate::model::{
    Amount, ClaimKind, Demand, Explanation, Interned, Name, NodeSpec, PodRef, Resource, Resources,
    Site, Time, WorkloadName,
};
use crate::state::{Allocation, NodeId, PodId, Room, Stage, Tenure, WorkloadId};

/// How many kinds of pod, the commonest first, are tried on a node's free GPUs.
const MOST_KINDS: usize = 64;

#[derive(Clone, Debug)]
pub struct WorkloadSurvey {
    pub queue: Name,
    pub user: Option<Name>,
    pub priority: i32,
    /// Pods that are gated, wait for room, have it and are not bound yet, are bound, and are on their way out.
    pub gated: u32,
    pub waiting: u32,
    pub starting: u32,
    pub running: u32,
    pub leaving: u32,
    pub gpus: Amount,
    pub wanted_gpus: Amount,
    pub created: Option<Time>,
    pub started: Option<Time>,
    pub ends: Option<Time>,
    /// By when the room that is held for it will be clear.
    pub expected: Option<Time>,
}

pub struct NodeSurvey<'e> {
    pub name: &'e Name,
    pub spec: &'e NodeSpec,
    /// As queues count it, and so are all GPUs here.
    pub capacity: Resources,
    pub used: Resources,
    pub pods: usize,
    pub free: Amount,
    /// Of the free GPUs, those that are promised, and those that no known kind of pod could use.
    pub held: Amount,
    pub stranded: Amount,
    pub whole: Vec<GpuUse<'e>>,
    pub shared: Vec<SharedCard<'e>>,
}

pub struct GpuUse<'e> {
    pub pod: &'e PodRef,
    pub queue: Option<&'e Name>,
    pub gpus: Amount,
}

pub struct SharedCard<'e> {
    pub device: Option<&'e Name>,
    pub free: Amount,
    pub shares: Vec<GpuUse<'e>>,
}

impl Engine {
    /// Those that have pods which wait or take room.
    pub fn workloads(&self) -> impl Iterator<Item = (WorkloadId, &WorkloadName)> {
        let all = self.roster.workloads.iter();
        let live = all.filter(|(_, it)| it.count(Stage::LIVE) + it.count(&[Stage::Leaving]) > 0);
        live.map(|(id, workload)| (id, &workload.name))
    }

    pub fn waits(&self, id: WorkloadId) -> bool {
        let workload = self.roster.workloads.get(id);
        workload.is_some_and(|it| it.count(&[Stage::Gated, Stage::Waiting, Stage::Resting]) > 0)
    }

    pub fn gangs(&self) -> impl Iterator<Item = &WorkloadName> {
        self.roster.workloads.values().filter(|it| it.gang.is_some()).map(|it| &it.name)
    }

    pub fn find_gang(&self, name: &WorkloadName) -> Option<WorkloadId> {
        self.roster.find_gang(name)
    }

    /// With the workload of each that is Muster's.
    pub fn pods(&self) -> impl Iterator<Item = (&PodRef, Option<WorkloadId>)> {
        self.roster.pods.values().map(|pod| (&pod.name, pod.member.as_ref().map(|it| it.workload)))
    }

    pub fn members(&self, id: WorkloadId) -> impl Iterator<Item = &PodRef> {
        self.roster[id].members.iter().map(|&pod| &self.roster.pods[pod].name)
    }

    /// The node on which a pod has its room.
    pub fn node_of(&self, uid: &str) -> Option<&Name> {
        let seat = self.roster.pods[self.roster.find_pod(uid)?].allocation?;
        Some(&self.ledger[self.ledger[seat].node].name)
    }

    /// Whether a pod is bound, other than in another cluster.
    pub fn is_bound_here(&self, uid: &str) -> bool {
        let site = self.node_of(uid).and_then(|name| self.node(name)).map(|spec| spec.site);
        let stage = self.roster.find_pod(uid).and_then(|id| self.roster.stage(id));
        stage == Some(Stage::Bound) && site != Some(Site::Elsewhere)
    }

    /// Those of Muster's pods that are bound, or on their way out.
    pub fn gpus_bound(&self) -> Amount {
        let is_bound = |id| matches!(self.roster.stage(id), Some(Stage::Bound | Stage::Leaving));
        let seats = self.ledger.allocations().filter(|seat| seat.pod.is_some_and(is_bound));
        seats.fold(Amount::ZERO, |sum, seat| sum + self.ledger.cost_of(seat).gpus())
    }

    /// Where a workload has room, or room is held for it.
    pub fn nodes_of(&self, id: WorkloadId) -> impl Iterator<Item = &Name> {
        let workload = &self.roster[id];
        let seats = workload.members.iter().filter_map(|&pod| self.roster.pods[pod].allocation);
        let claim = workload.claim.iter().filter(|claim| !claim.is_quota_only);
        let holds = claim.flat_map(|claim| &claim.holds).chain(&workload.holds).copied();
        let nodes = seats.chain(holds).map(|each| &self.ledger[self.ledger[each].node]);
        nodes.filter(|node| node.real().is_some()).map(|node| &node.name)
    }

    /// With `only`, of that one member.
    pub fn survey(&self, id: WorkloadId, only: Option<&str>) -> WorkloadSurvey {
        let (workload, charter) = (&self.roster[id], self.charter(id));
        let only = only.and_then(|uid| self.roster.find_pod(uid));
        let pods =
            || workload.members.iter().copied().filter(|&it| only.is_none_or(|own| own == it));
        let count = |stages: &[Stage]| match only {
            Some(pod) => stages.contains(&self.roster.member(pod).stage).into(),
            None => workload.count(stages),
        };
        let (mut gpus, mut wanted_gpus, mut queue) = (Amount::ZERO, Amount::ZERO, None);
        for pod in pods() {
            let member = self.roster.member(pod);
            if let Some(seat) = self.roster.pods[pod].allocation.map(|it| &self.ledger[it]) {
                gpus = gpus + self.ledger.cost_of(seat).gpus();
                queue = queue.or(seat.account.as_ref().map(|account| &account.queue));
            } else if Stage::LIVE.contains(&member.stage) {
                let cost = self.ledger.asking_cost(&member.traits.shape, None, 1);
                wanted_gpus = wanted_gpus + cost.gpus();
            }
        }
        let gathering = workload.claim.as_ref().filter(|it| it.kind == ClaimKind::Gathering);
        WorkloadSurvey {
            queue: queue.cloned().unwrap_or(charter.account.queue),
            user: workload.cohorts.iter().find_map(|it| it.traits.terms.user.clone()),
            priority: charter.priority,
            gated: count(&[Stage::Gated]),
            waiting: count(Stage::UNPLACED),
            starting: count(&[Stage::Planned, Stage::Binding]),
            running: count(&[Stage::Bound]),
            leaving: count(&[Stage::Leaving]),
            gpus,
            wanted_gpus,
            created: pods().map(|pod| self.roster.member(pod).age.created).min(),
            started: workload.run.as_ref().map(|run| run.started),
            ends: workload.end().map(|end| end.stop),
            expected: gathering.and_then(|claim| claim.outlook).map(|end| end.gone),
        }
    }

    /// Why its oldest unbound pod waits, or why it is not whole.
    pub fn explain_workload(&mut self, id: WorkloadId) -> Option<Explanation> {
        let oldest = self.oldest_at(id, Stage::UNPLACED).or(self.oldest_at(id, Stage::UNBOUND));
        match oldest {
            Some(pod) => self.explain_pod(pod),
            None if self.roster[id].count(Stage::LIVE) == 0
                && !self.roster[id].members.is_empty() =>
            {
                None
            }
            None => self.gang_status(&self.gang_name(id)?.clone())?.explanation,
        }
    }

    /// The work of a leaf that could start, in the order in which it has its turn.
    pub fn line_up(&self, queue: &str) -> Vec<WorkloadId> {
        let queue = self.ledger.queues.find(queue);
        queue.map(|id| self.lines.line_up(&self.ledger, id)).unwrap_or_default()
    }

    pub fn network_levels(&self) -> Vec<Name> {
        let network = &self.settings.network;
        let is_used = |key: &&Name| self.nodes().any(|(_, spec)| spec.labels.get(key).is_some());
        let levels = if network.levels.is_empty() { &network.implied } else { &network.levels };
        levels.iter().filter(|&key| *key != network.host).filter(is_used).cloned().collect()
    }

    pub fn survey_nodes(&self) -> impl Iterator<Item = NodeSurvey<'_>> {
        let cohorts = self.roster.workloads.values().flat_map(|workload| &workload.cohorts);
        let demands = cohorts.map(|cohort| &cohort.traits.shape.demand);
        let demands = demands.filter(|it| !self.ledger.totals().cheapest.cost(it).gpus().is_zero());
        let (mut kinds, counts) = (demands.clone().unique().collect_vec(), demands.counts());
        kinds.sort_by_key(|demand| Reverse(counts[demand]));
        kinds.truncate(MOST_KINDS);
        self.ledger.node_ids().filter_map(move |id| self.survey_node(id, &kinds))
    }

    fn survey_node(&self, id: NodeId, kinds: &[&Interned<Demand>]) -> Option<NodeSurvey<'_>> {
        let (node, mut used) = (&self.ledger[id], Resources::default());
        let (spec, tariff) = (node.real()?, node.tariff());
        let mut capacity = self.ledger.devices.inventory.on(&node.name);
        let has_devices = !capacity.gpus().is_zero();
        capacity += &tariff.price(&spec.capacity);

        let seats = || self.ledger.on(id).filter(|seat| seat.pod.is_some());
        seats().for_each(|seat| used += &self.ledger.cost_of(seat));
        let use_of = |seat: &Allocation| GpuUse {
            pod: &self.roster.pods[seat.pod.expect("it is a seat")].name,
            queue: seat.pod.and_then(|pod| self.queue_of(pod)),
            gpus: self.ledger.cost_of(seat).gpus().over(seat.cards.len() as u32),
        };
        let whole = seats().filter(|seat| seat.cards.is_empty()).map(use_of);
        let card = |card| {
            let shares =
                seats().filter(|seat| seat.cards.contains(&card)).map(use_of).collect_vec();
            let free = shares.iter().fold(Amount::ONE, |free, it| free.saturating_sub(it.gpus));
            SharedCard { device: self.cards[card].device.as_ref(), free, shares }
        };

        let free = capacity.gpus().saturating_sub(used.gpus());
        let (mut held, mut stranded) = (Amount::ZERO, Amount::ZERO);
        if let Some((now, later)) = node.room(Tenure::Leaving).zip(node.room(Tenure::Staying)) {
            let free_in = |room: Room<'_>| {
                let each = spec.capacity.iter().map(|(it, _)| (it.clone(), room.free(&it)));
                let cards = room.open_cards().filter(|&card| node.is_open_now(card));
                let parts = cards.map(|card| (room.free_on(card) * 1e9).round() as u128).sum();
                tariff.price(&each.collect()).gpus() + Amount::from_nanos(parts)
            };
            held = free_in(now).saturating_sub(free_in(later)).min(free);
            let usable_in = |room: Room<'_>| {
                kinds.iter().map(|it| tariff.cost(it).gpus().times(room.slots(it))).max()
            };
            // What devices take is not among a pod's demands.
            let usable =
                usable_in(now).zip(usable_in(later)).filter(|_| !has_devices && !spec.is_closed);
            if let Some((unheld, usable)) = usable {
                held = held.max(unheld.saturating_sub(usable)).min(free);
                stranded = (free - held).saturating_sub(usable);
            }
        }
        Some(NodeSurvey {
            name: &node.name,
            spec,
            pods: used.get(&Resource::Pods).copies_of(Amount::ONE) as usize,
            whole: whole.filter(|it| !it.gpus.is_zero()).collect(),
            shared: self.cards.on(id).map(card).collect(),
            capacity,
            used,
            free,
            held,
            stranded,
        })
    }

    fn queue_of(&self, pod: PodId) -> Option<&Name> {
        Some(&self.ledger[self.roster.pods[pod].allocation?].account.as_ref()?.queue)
    }
}
