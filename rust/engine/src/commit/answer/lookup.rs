//! Finding pods, workloads and nodes by their names.

use crate::commit::Engine;
use crate::model::{
    Labels, Name, NodeSpec, PodRef, PriorityClass, QueueSpec, Resources, Site, Terms, WorkloadName,
};
use crate::state::{PodId, Stage, WorkloadId};

impl Engine {
    /// The name of a workload that is a gang.
    pub fn gang_name(&self, id: WorkloadId) -> Option<&WorkloadName> {
        self.roster
            .workloads
            .get(id)
            .filter(|workload| workload.gang.is_some())
            .map(|workload| &workload.name)
    }

    pub fn unbound_members(&self, id: WorkloadId) -> impl Iterator<Item = &PodRef> {
        let members =
            self.roster.workloads.get(id).into_iter().flat_map(|workload| &workload.members);
        let unbound =
            members.filter(|&&pod| Stage::UNBOUND.contains(&self.roster.member(pod).stage));
        unbound.map(|&pod| &self.roster.pods[pod].name)
    }

    pub fn pod(&self, uid: &str) -> Option<(&PodRef, &Labels)> {
        let pod = &self.roster.pods[self.roster.find_pod(uid)?];
        Some((&pod.name, &pod.labels))
    }

    pub fn terms_of(&self, uid: &str) -> Option<&Terms> {
        Some(&self.roster.pods[self.roster.find_pod(uid)?].member.as_ref()?.traits.terms)
    }

    /// Whether nothing is left running of this pod's workload, but what is on its way out.
    pub fn is_leaving_whole(&self, uid: &str) -> bool {
        let member = self.roster.find_pod(uid).and_then(|id| self.roster.pods[id].member.as_ref());
        member.is_some_and(|member| self.roster[member.workload].count(Stage::SENT) == 0)
    }

    pub fn priority_class(&self, name: &str) -> Option<PriorityClass> {
        self.catalog.priority_classes.get(name).copied()
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&Name, &NodeSpec)> {
        let nodes = self.ledger.node_ids().map(|id| &self.ledger[id]);
        nodes.filter_map(|node| Some((&node.name, node.real()?)))
    }

    pub fn capacity(&self) -> Resources {
        self.ledger.totals().capacity.clone()
    }

    /// A workload's oldest live pod, which stands for it where it has no object of its own.
    pub(crate) fn spokesman(&self, id: WorkloadId) -> Option<PodRef> {
        Some(self.roster.pods[self.oldest_at(id, Stage::LIVE)?].name.clone())
    }

    pub(crate) fn oldest_at(&self, id: WorkloadId, stages: &[Stage]) -> Option<PodId> {
        self.roster.members_at(id, stages).min_by_key(|&pod| &self.roster.member(pod).age)
    }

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

    /// Where a workload has room, or room is held for it.
    pub fn nodes_of(&self, id: WorkloadId) -> impl Iterator<Item = &Name> {
        let workload = &self.roster[id];
        let seats = workload.members.iter().filter_map(|&pod| self.roster.pods[pod].allocation);
        let claim = workload.claim.iter().filter(|claim| !claim.is_quota_only);
        let holds = claim.flat_map(|claim| &claim.holds).chain(&workload.holds).copied();
        let nodes = seats.chain(holds).map(|each| &self.ledger[self.ledger[each].node]);
        nodes.filter(|node| node.real().is_some()).map(|node| &node.name)
    }

    pub(crate) fn queue_of(&self, pod: PodId) -> Option<&Name> {
        Some(&self.ledger[self.roster.pods[pod].allocation?].account.as_ref()?.queue)
    }

    pub fn workload_of(&self, uid: &str) -> Option<WorkloadId> {
        Some(self.roster.pods[self.roster.find_pod(uid)?].member.as_ref()?.workload)
    }

    /// Notional nodes too.
    pub fn node(&self, name: &str) -> Option<&NodeSpec> {
        self.ledger[self.ledger.find_node(name)?].spec.as_ref()
    }

    /// A queue, and those above it.
    pub fn lineage(&self, queue: &Name) -> impl Iterator<Item = &QueueSpec> {
        let queues = &self.ledger.queues;
        queues.find(queue).into_iter().flat_map(|id| queues.lineage(id)).map(|id| &queues[id].spec)
    }
}
