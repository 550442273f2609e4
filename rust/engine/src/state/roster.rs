//! Every pod that takes room or asks for some, and the workloads that Muster's own belong to.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slotmap::{SecondaryMap, SlotMap};
use thin_vec::ThinVec;

use super::workload::Gang;
use super::{Account, Age, AllocationId, NodeId, Plan, PlanId, Workload, WorkloadId};
use crate::model::{
    Company, DEFAULT_QUEUE, Eviction, Expiry, Interned, Labels, Limits, Mount, Mounts, Name, Owner,
    PodRef, Rank, Reason, Shape, Terms, Tie, Time, Usage, WorkloadName,
};

slotmap::new_key_type! { pub struct PodId; }

/// Where one of Muster's pods stands.
///
/// ```text
/// Gated -> Waiting -> Planned -> Binding -> Bound -> Leaving -> Failed
///           ^  ^________|  |        |         |
///           |__ Resting <__|________|         '----> Succeeded
/// ```
///
/// Room is charged on the way into `Planned`. From the moment that a bind has been sent, it is
/// released only by a refusal or by what the cluster shows, never by a timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Gated,
    Waiting,
    /// Backing off after a setback.
    Resting,
    Planned,
    Binding,
    Bound,
    /// Terminating, or being evicted.
    Leaving,
    Succeeded,
    Failed,
}

impl Stage {
    pub(super) const COUNT: usize = Self::Failed as usize + 1;
    pub const UNPLACED: &[Self] = &[Self::Waiting, Self::Resting];
    pub const UNBOUND: &[Self] = &[Self::Waiting, Self::Resting, Self::Planned, Self::Binding];
    pub const PLACED: &[Self] = &[Self::Planned, Self::Binding, Self::Bound];
    /// Bound, or past the point at which the bind could be called off.
    pub const SENT: &[Self] = &[Self::Binding, Self::Bound];
    pub const LIVE: &[Self] =
        &[Self::Gated, Self::Waiting, Self::Resting, Self::Planned, Self::Binding, Self::Bound];
}

/// All that tells one member of a workload from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Traits {
    pub shape: Interned<Shape>,
    pub terms: Terms,
    pub inherited: Inherited,
    pub company: Option<Interned<Company>>,
    pub segment: Option<Name>,
}

impl Traits {
    /// The name of its leaf in its workload's tree.
    pub fn leaf(&self) -> Option<&Name> {
        self.segment.as_ref().or(self.terms.subgroup.as_ref())
    }
}

/// What follows for a pod from its owner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inherited {
    pub limits: Limits,
    pub expiry: Option<Expiry>,
}

/// An attempt to bind a pod that came to nothing.
#[derive(Clone, Debug, Default)]
pub struct Setback {
    pub count: u32,
    /// Unknown if it happened before a restart.
    pub reason: Option<Reason>,
    /// A bind was refused, so a dry run must pass before any of its gang is bound again.
    pub unproven: bool,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub workload: WorkloadId,
    pub age: Age,
    pub traits: Interned<Traits>,
    pub stage: Stage,
    /// Set while it is `Planned`.
    pub plan: Option<PlanId>,
    /// The queue that it was bound in. It counts there whatever becomes of its labels or its gang.
    pub charged_to: Option<Name>,
    /// Only work that was found to fit its guarantee when it was bound can be protected afterwards.
    pub bound_protected: bool,
    /// Its deletion was refused for so long that it is not chosen as a victim until then.
    pub pardoned_until: Option<Time>,
    pub owner: Option<Interned<Owner>>,
    /// When it was bound.
    pub since: Option<Time>,
    /// Where its workload's claim holds room for it.
    pub nominated: Option<NodeId>,
    /// A claim counts on its room, and will evict it as soon as the claim is stored.
    pub is_doomed: bool,
    /// The cluster has shown it on a node.
    pub seen_bound: bool,
    pub succeeded_at: Option<Time>,
    /// It succeeded as part of the gang's present run, and so is not missing.
    pub credited: bool,
    pub setback: Option<Box<Setback>>,
    pub eviction: Option<Arc<Eviction>>,
    /// The claimant that it is doomed or being evicted for.
    pub displaced_by: Option<WorkloadId>,
    /// How often the pods that it replaces were evicted, and in which epoch.
    pub evictions: (u64, u32),
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: PodRef,
    pub allocation: Option<AllocationId>,
    pub labels: Labels,
    pub ties: ThinVec<Tie>,
    pub mounts: Option<Box<Mounts>>,
    /// What follows from those three. A member's traits have it too.
    pub company: Option<Interned<Company>>,
    /// When it should have gone: the end of its grace period, or when its deletion was refused.
    pub due_out: Option<Time>,
    /// It is so long overdue that nothing counts on its going any more.
    pub is_stuck: bool,
    pub peak: Option<Usage>,
    /// `None` while its containers are yet to start.
    pub started: Option<Time>,
    /// `None` for another scheduler's pod.
    pub member: Option<Member>,
}

impl Pod {
    pub fn claim_name(&self, mount: &Mount) -> WorkloadName {
        WorkloadName { namespace: self.name.namespace.clone(), name: mount.claim.clone() }
    }
}

#[derive(Default)]
pub struct Roster {
    pub pods: SlotMap<PodId, Pod>,
    by_uid: FxHashMap<Name, PodId>,
    pub workloads: SlotMap<WorkloadId, Workload>,
    pub plans: SlotMap<PlanId, Plan>,
    gangs: FxHashMap<WorkloadName, WorkloadId>,
    /// For those that have any, how many members are placed.
    placed: SecondaryMap<WorkloadId, u32>,
    /// Workloads that changed since they were last reviewed.
    stale: Vec<WorkloadId>,
    arrivals: u64,
}

impl Index<WorkloadId> for Roster {
    type Output = Workload;
    fn index(&self, id: WorkloadId) -> &Workload {
        &self.workloads[id]
    }
}

impl IndexMut<WorkloadId> for Roster {
    fn index_mut(&mut self, id: WorkloadId) -> &mut Workload {
        &mut self.workloads[id]
    }
}

impl Roster {
    pub fn find_pod(&self, uid: &str) -> Option<PodId> {
        self.by_uid.get(uid).copied()
    }

    pub fn add_pod(&mut self, name: PodRef) -> PodId {
        let uid = name.uid.clone();
        let id = self.pods.insert(Pod {
            name,
            allocation: None,
            labels: Labels::default(),
            ties: ThinVec::new(),
            mounts: None,
            company: None,
            due_out: None,
            is_stuck: false,
            peak: None,
            started: None,
            member: None,
        });
        self.by_uid.insert(uid, id);
        id
    }

    pub fn remove_pod(&mut self, id: PodId) {
        self.leave(id);
        let pod = self.pods.remove(id).expect("a pod is removed once");
        self.by_uid.remove(&pod.name.uid);
    }

    pub fn member(&self, id: PodId) -> &Member {
        self.pods[id].member.as_ref().expect("the pod is Muster's")
    }

    /// For the fields that no count depends on; the others change through the methods below.
    pub fn member_mut(&mut self, id: PodId) -> &mut Member {
        self.pods[id].member.as_mut().expect("the pod is Muster's")
    }

    pub fn stage(&self, id: PodId) -> Option<Stage> {
        Some(self.pods.get(id)?.member.as_ref()?.stage)
    }

    /// A member's account. One in a new cohort has none until its workload is reviewed.
    pub fn account(&self, id: PodId) -> Option<Account> {
        let member = self.pods[id].member.as_ref()?;
        let cohort = self[member.workload].cohort(&member.traits);
        let account = cohort.account.clone()?;
        Some(match member.charged_to.clone() {
            Some(queue) => {
                Account { queue, protected: account.protected && member.bound_protected, ..account }
            }
            // Muster did not bind it, so nothing has checked the queue that it names.
            None if cohort.is_refused => {
                Account { queue: DEFAULT_QUEUE, protected: false, tenant: None }
            }
            None => account,
        })
    }

    pub fn members_at(&self, id: WorkloadId, stages: &[Stage]) -> impl Iterator<Item = PodId> {
        let members = self[id]
            .members
            .iter()
            .copied()
            .filter(|&pod| stages.contains(&self.member(pod).stage));
        members.take(self[id].count(stages) as usize)
    }

    pub fn join(&mut self, id: PodId, member: Member) {
        let workload = &mut self.workloads[member.workload];
        if let Err(place) = workload.members.binary_search(&id) {
            workload.members.insert(place, id);
        }
        workload.enter(id, &member.age, &member.traits, member.stage);
        self.count_placed(member.workload, None, Some(member.stage));
        self.touch(member.workload);
        self.pods[id].member = Some(member);
    }

    pub fn leave(&mut self, id: PodId) -> Option<Member> {
        let member = self.pods[id].member.take()?;
        let workload = &mut self.workloads[member.workload];
        if let Ok(place) = workload.members.binary_search(&id) {
            workload.members.remove(place);
        }
        workload.exit(id, &member.age, &member.traits, member.stage);
        self.count_placed(member.workload, Some(member.stage), None);
        self.touch(member.workload);
        Some(member)
    }

    pub fn set_stage(&mut self, id: PodId, stage: Stage) {
        let before = self.member(id).stage;
        let was_placed = Stage::PLACED.contains(&before);
        let workload = self.recount(id, |member| member.stage = stage);
        self.count_placed(workload, Some(before), Some(stage));
        // Nothing about a lone pod depends on how far its bind or its exit has come.
        let keeps_room = Stage::PLACED.contains(&stage) || stage == Stage::Leaving;
        if !(was_placed && keeps_room && self[workload].gang.is_none()) {
            self.touch(workload);
        }
    }

    pub fn set_traits(&mut self, id: PodId, traits: Interned<Traits>) {
        let workload = self.recount(id, |member| member.traits = traits);
        self.touch(workload);
    }

    pub fn set_rank(&mut self, id: PodId, rank: Option<Rank>) {
        let workload = self.recount(id, |member| member.age.rank = rank);
        self.touch(workload);
    }

    fn recount(&mut self, id: PodId, change: impl FnOnce(&mut Member)) -> WorkloadId {
        let member = self.pods[id].member.as_mut().expect("the pod is Muster's");
        let workload = &mut self.workloads[member.workload];
        workload.exit(id, &member.age, &member.traits, member.stage);
        change(member);
        workload.enter(id, &member.age, &member.traits, member.stage);
        member.workload
    }

    fn count_placed(&mut self, id: WorkloadId, before: Option<Stage>, after: Option<Stage>) {
        let [before, after] = [before, after]
            .map(|stage| u32::from(stage.is_some_and(|stage| Stage::PLACED.contains(&stage))));
        if before != after {
            match self.placed.get(id).unwrap_or(&0) + after - before {
                0 => self.placed.remove(id),
                members => self.placed.insert(id, members),
            };
        }
    }

    /// The workloads that have placed members. This does not visit those that only wait.
    pub fn placed(&self) -> impl Iterator<Item = WorkloadId> {
        self.placed.keys()
    }

    pub fn find_gang(&self, name: &WorkloadName) -> Option<WorkloadId> {
        self.gangs.get(name).copied()
    }

    /// The gang of this name. Its pods, description and record may come in any order.
    pub fn gang_id(&mut self, name: &WorkloadName) -> WorkloadId {
        self.find_gang(name).unwrap_or_else(|| {
            let id = self.add_workload(name.clone(), Some(Box::default()));
            self.gangs.insert(name.clone(), id);
            id
        })
    }

    pub fn add_lone(&mut self, name: WorkloadName) -> WorkloadId {
        self.add_workload(name, None)
    }

    fn add_workload(&mut self, name: WorkloadName, gang: Option<Box<Gang>>) -> WorkloadId {
        self.arrivals += 1;
        self.workloads.insert(Workload::new(name, self.arrivals, gang))
    }

    pub fn remove_workload(&mut self, id: WorkloadId) {
        if let Some(workload) = self.workloads.remove(id).filter(|workload| workload.gang.is_some())
        {
            self.gangs.remove(&workload.name);
        }
    }

    /// Asks for a workload, if it still exists, to be reviewed.
    pub fn touch(&mut self, id: WorkloadId) {
        if self
            .workloads
            .get_mut(id)
            .is_some_and(|workload| !std::mem::replace(&mut workload.stale, true))
        {
            self.stale.push(id);
        }
    }

    pub fn touch_where(&mut self, affected: impl Fn(&Workload) -> bool) {
        let ids: Vec<_> =
            self.workloads.iter().filter(|(_, each)| affected(each)).map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.touch(id));
    }

    pub fn is_stale(&self, id: WorkloadId) -> bool {
        self[id].stale
    }

    pub fn stale(&self) -> impl Iterator<Item = WorkloadId> {
        self.stale.iter().copied()
    }

    pub fn has_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    pub fn next_stale(&mut self) -> Option<WorkloadId> {
        loop {
            let id = self.stale.pop()?;
            if let Some(workload) = self.workloads.get_mut(id) {
                workload.stale = false;
                return Some(id);
            }
        }
    }
}
