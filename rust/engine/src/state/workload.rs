//! A workload: a gang, or a lone pod.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use smallvec::SmallVec;

use super::{Account, AllocationId, NodeId, PodId, Stage, Traits};
use crate::model::{
    Departed, Explanation, Flaw, GroupSpec, Interned, Name, Record, Time, Tree, WorkloadName,
};

slotmap::new_key_type! {
    pub struct WorkloadId;
    pub struct LineId;
    pub struct PlanId;
}

/// A member's place in its workload. Creation time comes in whole seconds, and pods of one second go
/// by name, so that a gang's pods and its reason are the same after a restart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Age {
    pub created: Time,
    pub name: Name,
}

/// A workload's age. Those of one second go by when they were first seen, which in a list is by name.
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
}

impl Ticket {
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
    Line(LineId),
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
    pub wait: Option<Wait>,
    /// How many of its pods are counted in the backlog of `account`.
    pub in_backlog: u32,
}

impl Cohort {
    pub fn count(&self, stages: &[Stage]) -> u32 {
        stages.iter().map(|&stage| self.counts[stage as usize]).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.counts == [0; Stage::COUNT]
    }

    pub fn oldest_waiting(&self) -> Option<&(Age, PodId)> {
        self.waiting.front()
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
}

/// What a gang has that a lone pod does not.
#[derive(Clone, Debug, Default)]
pub struct Gang {
    pub spec: Option<GroupSpec>,
    /// Compiled from a spec that has subgroups.
    pub tree: Option<Result<Tree, Flaw>>,
    /// When Muster started it.
    pub started: Option<Time>,
    /// The queue that it runs in.
    pub queue: Option<Name>,
    /// Binds are on their way that will make it whole, which is worth a notice.
    pub launching: bool,
    pub broken_since: Option<Time>,
    /// When this engine first found its time to be up.
    pub overdue_since: Option<Time>,
    /// Something other than a success was seen to leave it short, and it has not been whole since.
    pub bereaved: bool,
    pub departed: Option<Departed>,
    /// The record as the cluster has it.
    pub stored: Option<Record>,
    /// A record was found at start-up, and its holds have yet to be charged.
    pub restoring: bool,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: WorkloadName,
    pub members: BTreeSet<PodId>,
    pub cohorts: SmallVec<[Cohort; 1]>,
    /// The creation time of its oldest member since it last had no live one.
    began: Option<Time>,
    arrival: u64,
    pub gang: Option<Box<Gang>>,
    /// The plan that is to meet its minimum.
    pub core_plan: Option<PlanId>,
    pub holds: Vec<AllocationId>,
    /// Nodes on which a bind was refused. They are tried last.
    pub avoid: Vec<NodeId>,
    pub tickets: SmallVec<[(LineId, Ticket); 1]>,
    pub(super) stale: bool,
}

impl Workload {
    pub(super) fn new(name: WorkloadName, arrival: u64, gang: Option<Box<Gang>>) -> Self {
        Self {
            name,
            members: BTreeSet::new(),
            cohorts: SmallVec::new(),
            began: None,
            arrival,
            gang,
            core_plan: None,
            holds: Vec::new(),
            avoid: Vec::new(),
            tickets: SmallVec::new(),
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
        if self.count(Stage::SENT) == 0
            && let Some(gang) = &mut self.gang
        {
            (gang.started, gang.queue) = (None, None);
        }
    }

    pub fn gang_mut(&mut self) -> &mut Gang {
        self.gang.as_mut().expect("the workload is a gang")
    }

    pub fn cohort(&self, traits: &Interned<Traits>) -> &Cohort {
        self.cohorts.iter().find(|cohort| cohort.traits == *traits).expect("a member has a cohort")
    }

    pub(super) fn enter(&mut self, pod: PodId, age: &Age, traits: &Interned<Traits>, stage: Stage) {
        if Stage::LIVE.contains(&stage) && self.began.is_none_or(|began| age.created < began) {
            self.began = Some(age.created);
        }
        let cohort = self.cohort_mut(traits);
        cohort.counts[stage as usize] += 1;
        if stage == Stage::Waiting {
            cohort.waiting.insert(cohort.place_of(age, pod), (age.clone(), pod));
        }
    }

    pub(super) fn exit(&mut self, pod: PodId, age: &Age, traits: &Interned<Traits>, stage: Stage) {
        let cohort = self.cohort_mut(traits);
        cohort.counts[stage as usize] -= 1;
        if stage == Stage::Waiting {
            cohort.waiting.remove(cohort.place_of(age, pod));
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
                    wait: None,
                    in_backlog: 0,
                });
                self.cohorts.len() - 1
            });
        &mut self.cohorts[index]
    }
}
