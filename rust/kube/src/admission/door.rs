//! What the webhook does to work that carries a queue label, so that none of it starts before it is admitted.

use muster_engine::model::Name;
use serde::Deserialize;
use serde_json::{Value, json};

use super::application::{
    is_dispatched, is_our_gate, is_part_of_a_job, pool_of_job, queue_label, scales_completions,
};
use super::booking::{Booking, Link, PAUSED, Phase};
use super::outline::{Slots, reset_checks};
use super::serving;
use crate::dialect::System;
use crate::json::{list, remove, slot, whole};
use crate::names;
use crate::owners::{Blueprint, OwnerKind};
use crate::pool::Pool;
use crate::read::{BadInput, Meta};
use crate::settings::Settings;

/// On the copy that a manager has made in this cluster.
pub const ORIGIN: &str = "muster.sh/origin";

/// What else a manager writes on a job.
const OF_DISPATCH: [&str; 4] = [
    "muster.sh/worker-cluster",
    "muster.sh/worker-problem",
    "muster.sh/worker-unreachable-since",
    "muster.sh/passed-over",
];

pub struct Door {
    kinds: Vec<OwnerKind>,
    taken_over: Vec<System>,
    pool: Pool,
    /// The queues whose jobs run in other clusters.
    dispatched: Vec<Name>,
}

impl Door {
    pub fn new(settings: &str) -> Result<Self, BadInput> {
        let Settings { owners, take_over, dispatch, .. } = Settings::read(settings)?;
        Ok(Self {
            kinds: OwnerKind::table(owners),
            taken_over: take_over,
            pool: Pool::default(),
            dispatched: dispatch.queues,
        })
    }

    /// For the Muster of a pool that has a name.
    pub fn in_pool(self, pool: &str) -> Self {
        Self { pool: Pool::new(pool), ..self }
    }

    /// A JSON patch for the object, if it needs one, and a warning for its author.
    pub fn review(
        &self,
        object: &[u8],
        is_new: bool,
    ) -> Result<(Option<String>, Option<String>), BadInput> {
        let unreadable = |cause| BadInput { what: "the object", cause };
        let before = whole(object).map_err(unreadable)?;
        let meta = Meta::deserialize(&before["metadata"]).map_err(unreadable)?;
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| before[key].as_str().unwrap_or_default());
        let (mut after, mut warning) = (before.clone(), None);
        let queue = queue_label(&meta, &self.taken_over);
        let row = self.kinds.iter().position(|it| it.is(api_version, kind) && it.suspend.is_some());
        let pool = match row {
            Some(row) if self.is_for_dispatch(row, &meta, &before) => Pool::of(&meta),
            Some(row) => pool_of_job(&meta, Blueprint::read(&self.kinds, row, &before).as_ref()),
            None => Pool::of(&meta),
        };
        // Work for a pool that does not exist must not start for that. Its own Muster is asked after this one.
        let is_minded = self.pool.is_ordinary() && is_new && meta.label(names::QUEUE).is_some();
        match row {
            _ if pool != self.pool && !is_minded => {}
            None if (api_version, kind) == ("v1", "Pod") && is_new && queue.is_some() => {
                self.gate(&meta, &pool, &mut after)
            }
            None if queue.is_some() && meta.label(names::KUEUE_QUEUE).is_some() => {
                serving::hand_down(kind, &meta, &mut after)
            }
            Some(_) if is_part_of_a_job(&meta, &self.kinds) => {}
            Some(row) if self.kinds[row].can_be_admitted(&before) => match queue {
                Some(_) if is_new => self.suspend(row, &meta, &pool, &mut after),
                _ if is_new => {}
                _ => warning = self.keep_suspended(row, &meta, queue.is_some(), &mut after),
            },
            Some(row) if is_new && queue.is_some() && pool == self.pool => {
                let needs: Vec<_> =
                    self.kinds[row].suspend_if.iter().map(|it| it.0.as_str()).collect();
                warning = Some(format!(
                    "Muster cannot queue this {kind} as a whole, since it can be suspended only with {}",
                    needs.join(" and ")
                ));
            }
            _ => {}
        }
        let patch = (after != before).then(|| json!(json_patch::diff(&before, &after)).to_string());
        Ok((patch, warning))
    }

    /// Muster's own pods wait in their queues without a gate.
    fn gate(&self, meta: &Meta, pool: &Pool, pod: &mut Value) {
        let spec = &pod["spec"];
        let scheduler = spec["schedulerName"].as_str().unwrap_or_default();
        let systems = if *pool == self.pool { &self.taken_over[..] } else { &System::ALL };
        let is_ours = Pool::of_scheduler(scheduler).is_some()
            || systems.iter().any(|it| it.answers_to(scheduler));
        let is_admitted = meta.annotations.get(names::ADMITTED).and_then(Link::read).is_some();
        if is_ours || is_admitted || spec["nodeName"].as_str().is_some_and(|it| !it.is_empty()) {
            return;
        }
        let gates = list(slot(pod, &["spec", "schedulingGates"]));
        if !gates
            .iter()
            .filter_map(|it| it["name"].as_str())
            .any(|it| is_our_gate(it, &self.taken_over))
        {
            gates.push(json!({"name": names::ADMISSION}));
        }
        enter(meta, pod);
        self.refer(pool, pod);
    }

    fn suspend(&self, row: usize, meta: &Meta, pool: &Pool, job: &mut Value) {
        let slots = self.slots(row, job);
        // A copy of an admitted job has all that its original was given.
        if let Some(grant) = Booking::found_on(meta).and_then(|booking| booking.grant) {
            slots.take_back(job, &grant, scales_completions(meta));
        }
        slots.hold(job, true);
        enter(meta, job);
        self.refer(pool, job);
        let manager = self.kinds[row].managed_by.as_ref().and_then(|it| it.parts());
        let is_dispatched = *pool == self.pool && self.is_for_dispatch(row, meta, job);
        if let Some((path, manager)) =
            manager.filter(|(path, _)| is_dispatched && path.find(job).is_none())
        {
            let keys = path.keys(job);
            *slot(job, &keys) = manager.into();
        }
    }

    /// Whether it is marked to run in another cluster, or is to be.
    fn is_for_dispatch(&self, row: usize, meta: &Meta, job: &Value) -> bool {
        let (kind, queue) = (&self.kinds[row], queue_label(meta, &self.taken_over));
        let Some((path, _)) = kind.managed_by.as_ref().and_then(|it| it.parts()) else {
            return false;
        };
        let is_listed = |entry: &Name| {
            let (namespace, name) = entry.split_once('/').unwrap_or((&meta.namespace, entry));
            namespace == meta.namespace && queue.is_some_and(|queue| queue == name)
        };
        let is_due = path.find(job).is_none()
            && Pool::of(meta) == self.pool
            && meta.label(ORIGIN).is_none()
            && self.dispatched.iter().any(is_listed);
        is_due || is_dispatched(kind, job)
    }

    /// Leaves on another pool's work a reason that stays only if that pool has no Muster.
    fn refer(&self, pool: &Pool, object: &mut Value) {
        if *pool != self.pool {
            let reason = format!(
                "WaitingForPool: no Muster of {pool} has seen it. Install one, or correct the label {} or the schedulerName.",
                names::POOL
            );
            *slot(object, &["metadata", "annotations", names::REASON]) = reason.into();
        }
    }

    /// Unsuspending a job that is not admitted only ends its pause.
    fn keep_suspended(
        &self,
        row: usize,
        meta: &Meta,
        is_labelled: bool,
        job: &mut Value,
    ) -> Option<String> {
        let phase = Booking::of(meta).map(|booking| booking.phase).unwrap_or_default();
        let is_suspended = self.kinds[row].suspend.as_ref()?.find(job).is_some();
        if is_suspended || phase == Phase::Admitted || (phase == Phase::Queued && !is_labelled) {
            return None;
        }
        self.slots(row, job).hold(job, true);
        *slot(job, &["metadata", "labels", names::ADMISSION]) = phase.label().into();
        Some("the job is queued, and stays suspended until Muster admits it".into())
    }

    fn slots(&self, row: usize, job: &Value) -> Slots {
        Slots::of_job(&self.kinds[row], Blueprint::read(&self.kinds, row, job).as_ref(), job)
    }
}

/// Leaves nothing of an earlier admission.
fn enter(meta: &Meta, object: &mut Value) {
    for key in [names::BOOKING, names::REASON, names::WORKER].into_iter().chain(OF_DISPATCH) {
        remove(object, ["metadata", "annotations"], key);
    }
    if meta.annotations.has_any() {
        reset_checks(object, &[]);
    }
    if meta.label(names::ADMISSION).is_none_or(|it| it != PAUSED) {
        *slot(object, &["metadata", "labels", names::ADMISSION]) = Phase::Queued.label().into();
    }
}
