//! What admission and suspension have in common: a job that has no pods waits in the engine as a gang of stand-ins,
//! and a job that is evicted whole is suspended before its pods go.
//!
//! Admission holds a job before it has pods, and goes by its templates. Suspension holds an evicted job, and goes by
//! copies of its pods. A job is only ever one's or the other's.

use muster_engine::model::{Eviction, Ground, Name, Span, WorkloadName};
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use crate::names;
use crate::report::Regarding;

/// The longest that a victim's deletion waits with no progress toward its job's being suspended. A controller takes
/// pods that go before that for failures.
pub const PATIENCE: Span = Span::seconds(10);
/// How long the controller then has to delete the pods itself.
pub const COURTESY: Span = Span::seconds(2);

/// Whether a job that loses all its pods in this way waits for another turn. A pod that is moved, or whose gang fell
/// apart, is wanted back at once. One whose time is up, never.
pub fn sends_back(why: &Eviction) -> bool {
    match why {
        Eviction::Displaced { ground, .. } => *ground != Ground::Moved,
        Eviction::Drained { .. } | Eviction::Reserved { .. } => true,
        Eviction::GangBroken { .. }
        | Eviction::CardLost { .. }
        | Eviction::Rebalanced { .. }
        | Eviction::TimeLimit { .. } => false,
    }
}

/// No pod can name this gang, since a group's name has no slash.
pub fn gang_for(job: &Regarding, purpose: &str) -> WorkloadName {
    let name = format_smolstr!("{}/{} ({purpose})", job.kind, job.object.name);
    WorkloadName { namespace: job.object.namespace.clone(), name: names::gang_name(&name) }
}

/// Which gang stands in for which job. Jobs go by their UIDs.
#[derive(Default)]
pub struct StandInGangs {
    jobs: FxHashMap<WorkloadName, Name>,
    gangs: FxHashMap<Name, WorkloadName>,
}

impl StandInGangs {
    pub fn enter(&mut self, job: &Name, gang: &WorkloadName) {
        self.leave(gang);
        self.jobs.insert(gang.clone(), job.clone());
        self.gangs.insert(job.clone(), gang.clone());
    }

    pub fn leave(&mut self, gang: &WorkloadName) {
        let job = self.jobs.remove(gang).filter(|job| self.gang_of(job) == Some(gang));
        job.map(|job| self.gangs.remove(&job));
    }

    pub fn job_of(&self, gang: &WorkloadName) -> Option<&Name> {
        self.jobs.get(gang)
    }

    pub fn gang_of(&self, job: &Name) -> Option<&WorkloadName> {
        self.gangs.get(job)
    }
}
