//! A workload: a gang, or a lone pod.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::{Account, AllocationId, Claim, Letdowns, NodeId, PodId, Stage, Strength, Traits};
use crate::model::{
    ClaimKind, Cut, Departed, End, Explanation, Flaw, GroupSpec, Interned, Limits, Name, Rank,
    Reason, Segments, Shape, Span, Stay, SubgroupSpec, Terms, Time, Tree, WorkloadName,
};

slotmap::new_key_type! {
    pub struct WorkloadId;
    pub struct LineId;
    pub struct PlanId;
    pub struct RecordId;
pub struct ChronicleId;
    pub struct DeviceClaimId;
}

/// A member's place in its workload: by rank, and then by age. Creation time comes in whole
/// seconds, and pods of one second go by name, so that a gang's pods and its reason are the same
/// after a restart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Age {
    pub rank: Option<Rank>,
    pub created: Time,
    pub name: Name,
}

/// A workload's age. Those of one second go by when they were first seen, which in a list is by
/// name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seniority {
    pub created: Time,
    arrival: u64,
}

/// What a workload's next placement is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Turn {
    /// To complete a gang that runs below its minimum.
    Repair,
    Start,
    /// To go beyond the minimum.
    Grow,
}

/// A place in a queue. The fields are in the order in which they count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub repair: Reverse<bool>,
    pub priority: Reverse<i32>,
    pub elastic: bool,
    pub seniority: Seniority,
    pub workload: WorkloadId,
    /// A placement that can be on one of several grades has a ticket for each: with how much its
    /// queue would rather have another, and its place among them all.
    pub reluctance: u16,
    pub choice: u16,
}

/// The lines in which one placement waits: one for each grade, the preferred first.
pub type Choices = SmallVec<[LineId; 2]>;

impl Ticket {
    /// What counts before tenants and age do.
    pub fn rank(self) -> (Reverse<bool>, Reverse<i32>, bool) {
        (self.repair, self.priority, self.elastic)
    }

    pub fn turn(self) -> Turn {
        match (self.repair.0, self.elastic) {
            (true, _) => Turn::Repair,
            (false, false) => Turn::Start,
            (false, true) => Turn::Grow,
        }
    }
}

/// Why a cohort's waiting pods are not placed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// No amount of room would help.
    Barred(Box<Explanation>),
    Lines(Choices),
}

/// The members of a workload that have the same traits. A workload is judged by its cohorts, so
/// the cost does not grow with the number of pods.
#[derive(Clone, Debug)]
pub struct Cohort {
    pub traits: Interned<Traits>,
    counts: [u32; Stage::COUNT],
    /// The members in [`Stage::Waiting`], oldest first.
    waiting: VecDeque<(Age, PodId)>,
    pub account: Option<Account>,
    /// Some of it runs, and the queue of `account` does not admit its namespace.
    pub is_refused: bool,
    pub wait: Option<Wait>,
    /// How many of its pods are counted in the backlog of `account`.
    pub in_backlog: u32,
    /// The lines under which the backlog has them too.
    pub in_lines: Choices,
}

impl Cohort {
    pub fn count(&self, stages: &[Stage]) -> u32 {
        stages.iter().map(|&stage| self.counts[stage as usize]).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.counts == [0; Stage::COUNT]
    }

    /// Its reason, if that is a claim which is not ready.
    pub fn awaited_claim(&self) -> Option<&Reason> {
        match &self.wait {
            Some(Wait::Barred(explanation))
                if matches!(explanation.reason, Reason::Volume { .. } | Reason::Devices { .. }) =>
            {
                Some(&explanation.reason)
            }
            _ => None,
        }
    }

    /// Its shape without its volumes, which cost a queue nothing.
    pub fn asked_shape(&self) -> Interned<Shape> {
        self.traits.shape.base.as_ref().unwrap_or(&self.traits.shape).clone()
    }

    pub fn lines(&self) -> &[LineId] {
        match &self.wait {
            Some(Wait::Lines(lines)) => lines,
            _ => &[],
        }
    }

    pub fn oldest_waiting(&self) -> Option<&(Age, PodId)> {
        self.waiting.front()
    }

    /// Oldest first.
    pub fn waiting(&self) -> impl Iterator<Item = PodId> {
        self.waiting.iter().map(|&(_, pod)| pod)
    }

    fn place_of(&self, age: &Age, pod: PodId) -> usize {
        self.waiting.partition_point(|(other_age, other)| (other_age, *other) < (age, pod))
    }
}

/// Pods that have their room and are not bound yet. They are bound together, once all are prepared.
#[derive(Clone, Debug)]
pub struct Plan {
    pub workload: WorkloadId,
    pub turn: Turn,
    pub pods: SmallVec<[PodId; 1]>,
    /// Set from when it asks for volumes.
    pub provisioning: Option<Box<Provisioning>>,
    /// Set once nothing is left to prepare but its claims for devices.
    pub is_reserving: bool,
}

#[derive(Clone, Debug)]
pub struct Provisioning {
    pub since: Time,
    /// By claim.
    pub requests: FxHashMap<WorkloadName, VolumeRequest>,
}

/// A write that is to get a claim its volume.
#[derive(Clone, Debug)]
pub struct VolumeRequest {
    /// Of the pods that share the claim, the one that it was sent for.
    pub pod: PodId,
    /// The version of the object that it changes.
    pub version: Name,
    pub is_accepted: bool,
}

/// What a gang has that a lone pod does not.
#[derive(Clone, Debug, Default)]
pub struct Gang {
    pub spec: Option<GroupSpec>,
    /// Compiled from a spec that has subgroups.
    pub tree: Option<Result<Tree, Flaw>>,
    /// When Muster started it.
    pub started: Option<Time>,

    /// Binds are on their way that will make it whole, which is worth a notice.
    pub launching: bool,
    pub broken_since: Option<Time>,
    /// When this engine first found its time to be up.
    pub overdue_since: Option<Time>,
    /// Something other than a success was seen to leave it short, and it has not been whole since.
    pub bereaved: bool,
    pub departed: Option<Departed>,
    /// A record was found at start-up, and its holds have yet to be charged.
    pub restoring: bool,
}

impl Gang {
    fn subgroup(&self, name: &Name) -> Option<&SubgroupSpec> {
        let part = self.tree.as_ref()?.as_ref().ok()?.part(Some(name))?;
        // The root is the first part, and the subgroups follow in their order.
        self.spec.as_ref()?.subgroups.get(part - 1)
    }
}

/// From when a workload's first bind is sent until none of it runs.
#[derive(Clone, Debug)]
pub struct Run {
    pub started: Time,
    /// When its newest member was bound.
    pub joined: Time,
    /// The queue that it was bound in, if that is known.
    pub queue: Option<Name>,
    /// It has been told that its time is nearly up.
    pub is_warned: bool,
}

/// The terms that bear on a workload while it runs, as of its last review.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub priority: i32,
    /// With those of its queue.
    pub limits: Limits,
    pub cut: Option<Box<Cut>>,
    /// The longest of its pods'.
    pub grace: Span,
    /// When its clock is next to be looked at.
    pub alarm: Option<Time>,
}

/// Most pods have one to themselves, so what is seldom there takes one word.
#[derive(Clone, Debug)]
pub struct Workload {
    pub name: WorkloadName,
    /// In order.
    pub members: SmallVec<[PodId; 1]>,
    pub cohorts: SmallVec<[Cohort; 1]>,
    /// The creation time of its oldest member since it last had no live one.
    began: Option<Time>,
    arrival: u64,
    pub gang: Option<Box<Gang>>,
    /// The plan that is to meet its minimum.
    pub core_plan: Option<PlanId>,
    /// The room of members that it has lost.
    pub holds: ThinVec<AllocationId>,
    /// The room that it was admitted with, until it is placed.
    pub deposit: ThinVec<AllocationId>,
    pub claim: Option<Box<Claim>>,
    /// The strongest plan that evicted for it, and in which epoch.
    pub shield: Option<(u64, Strength)>,
    pub letdowns: Option<Box<Letdowns>>,
    /// One of its latest victims has gone, so the rest will, even after a restart.
    pub has_begun_to_go: bool,
    pub record: Option<RecordId>,
    pub run: Option<Run>,
    pub standing: Standing,
    /// Nodes on which a bind was refused or a volume not made. They are tried last.
    pub avoid: ThinVec<NodeId>,
    pub tickets: ThinVec<(LineId, Ticket)>,
    pub(super) stale: bool,
}

impl Workload {
    pub fn has_given_up_evicting(&self) -> bool {
        self.letdowns.as_ref().is_some_and(|it| it.are_too_many())
    }

    pub(super) fn new(name: WorkloadName, arrival: u64, gang: Option<Box<Gang>>) -> Self {
        Self {
            name,
            members: SmallVec::new(),
            cohorts: SmallVec::new(),
            began: None,
            arrival,
            gang,
            core_plan: None,
            holds: ThinVec::new(),
            deposit: ThinVec::new(),
            claim: None,
            shield: None,
            letdowns: None,
            has_begun_to_go: false,
            record: None,
            run: None,
            standing: Standing::default(),
            avoid: ThinVec::new(),
            tickets: ThinVec::new(),
            stale: false,
        }
    }

    pub fn count(&self, stages: &[Stage]) -> u32 {
        self.cohorts.iter().map(|cohort| cohort.count(stages)).sum()
    }

    pub fn seniority(&self) -> Option<Seniority> {
        self.began.map(|created| Seniority { created, arrival: self.arrival })
    }

    pub fn spec(&self) -> Option<&GroupSpec> {
        self.gang.as_ref()?.spec.as_ref()
    }

    /// The subgroup that a pod with these terms is in, and the segments that it is to be cut into.
    pub fn segments_of<'a>(&'a self, terms: &'a Terms) -> (Option<&'a Name>, Option<&'a Segments>) {
        let (subgroup, stated) =
            match self.gang.as_ref().and_then(|gang| gang.subgroup(terms.subgroup.as_ref()?)) {
                Some(own) => (Some(&own.name), own.segments.as_ref()),
                None => (None, self.spec().and_then(|spec| spec.segments.as_ref())),
            };
        (subgroup, stated.or(terms.segments.as_deref()))
    }

    /// Notes that if it is short, that is not because members succeeded.
    pub fn bereave(&mut self) {
        self.gang.iter_mut().for_each(|gang| gang.bereaved = true);
    }

    /// Drops what only held while it had pods at some stage.
    pub fn tidy(&mut self) {
        self.cohorts.retain(|cohort| !cohort.is_empty());
        if self.count(Stage::LIVE) == 0 {
            self.began = None;
        }
    }

    /// Ends its run, if nothing of it runs any more.
    pub fn end_idle_run(&mut self) {
        if self.count(Stage::SENT) == 0 {
            self.run = None;
            self.gang.iter_mut().for_each(|gang| gang.started = None);
        }
    }

    /// Notes a member that was bound at `since`, in a gang that had started by `started`.
    pub fn join_run(&mut self, started: Time, since: Time, queue: Option<Name>) {
        let run =
            self.run.get_or_insert(Run { started, joined: since, queue: None, is_warned: false });
        (run.started, run.joined) = (run.started.min(started), run.joined.max(since));
        run.queue = run.queue.take().or(queue);
    }

    /// How long members that are placed now would stay.
    pub fn stay(&self) -> Stay {
        self.standing.limits.stay(self.run.as_ref().map(|run| run.started), self.standing.grace)
    }

    /// When all that it runs will have ended, if its limits tell.
    pub fn end(&self) -> Option<End> {
        self.stay().end(self.run.as_ref()?.joined)
    }

    pub fn note_setback(&mut self) {
        if let Some(letdowns) = &mut self.letdowns {
            letdowns.count += u32::from(std::mem::take(&mut letdowns.has_evicted));
        }
    }

    /// Its claim, if that is for the placement that this line waits for.
    pub fn claim_in(&self, line: LineId) -> Option<&Claim> {
        self.claim.as_deref().filter(|claim| claim.line == Some(line))
    }

    /// The same, if the pods in its way are to be evicted and not waited for.
    pub fn eviction_in(&self, line: LineId) -> Option<&Claim> {
        self.claim_in(line).filter(|claim| claim.kind == ClaimKind::Evicting)
    }

    /// The holds that make way for one of its own placements.
    pub fn holds_for(&self, line: LineId, ticket: Ticket) -> impl Iterator<Item = AllocationId> {
        let lost = self.holds.iter().filter(move |_| ticket.repair.0).chain(&self.deposit);
        lost.chain(self.claim_in(line).into_iter().flat_map(|claim| &claim.holds)).copied()
    }

    pub fn gang_mut(&mut self) -> &mut Gang {
        self.gang.as_mut().expect("the workload is a gang")
    }

    pub fn cohort(&self, traits: &Interned<Traits>) -> &Cohort {
        &self.cohorts[self.cohort_index(traits)]
    }

    pub fn cohort_index(&self, traits: &Interned<Traits>) -> usize {
        self.cohorts
            .iter()
            .position(|cohort| cohort.traits == *traits)
            .expect("a member has a cohort")
    }

    pub(super) fn enter(&mut self, pod: PodId, age: &Age, traits: &Interned<Traits>, stage: Stage) {
        if Stage::LIVE.contains(&stage) && self.began.is_none_or(|began| age.created < began) {
            self.began = Some(age.created);
        }
        let cohort = self.cohort_mut(traits);
        cohort.counts[stage as usize] += 1;
        if stage == Stage::Waiting {
            // Most cohorts are a lone pod, which waits only once.
            cohort.waiting.reserve_exact(usize::from(cohort.waiting.is_empty()));
            cohort.waiting.insert(cohort.place_of(age, pod), (age.clone(), pod));
        }
    }

    pub(super) fn exit(&mut self, pod: PodId, age: &Age, traits: &Interned<Traits>, stage: Stage) {
        let cohort = self.cohort_mut(traits);
        cohort.counts[stage as usize] -= 1;
        if stage == Stage::Waiting {
            cohort.waiting.remove(cohort.place_of(age, pod));
            if cohort.waiting.is_empty() {
                cohort.waiting.shrink_to_fit();
            }
        }
    }

    fn cohort_mut(&mut self, traits: &Interned<Traits>) -> &mut Cohort {
        let index =
            self.cohorts.iter().position(|cohort| cohort.traits == *traits).unwrap_or_else(|| {
                self.cohorts.push(Cohort {
                    traits: traits.clone(),
                    counts: [0; Stage::COUNT],
                    waiting: VecDeque::new(),
                    account: None,
                    is_refused: false,
                    wait: None,
                    in_backlog: 0,
                    in_lines: Choices::new(),
                });
                self.cohorts.len() - 1
            });
        &mut self.cohorts[index]
    }
}
