//! Giving back all that a Muster holds, once it has been stopped for an uninstall.
//!
//! What is to be done follows from each object alone, one write at a time. So the work can stop anywhere and be
//! taken up again.

use serde::Deserialize;
use serde_json::Value;

use crate::admission::{Application, Booking, ORIGIN};
use crate::colocation::publication;
use crate::grouping::Grouping;
use crate::names;
use crate::owners::{self, OwnerKind};
use crate::pool::Pool;
use crate::read::{BadInput, Loose, Meta};
use crate::settings::Settings;
use crate::suspension::switch_request;
use crate::write::Request;

/// How an object stands in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is unsuspended, or its gate is lifted.
    Freed,
    /// It was running, and goes on with what it was given.
    Running,
    /// It stays suspended, since it did not only wait for its turn.
    Paused,
    /// It was sent to another cluster, and is left to that.
    Abroad,
    /// It was to be sent, and its `managedBy` keeps it from ever running here.
    Stranded,
    /// A node that loses its batch resources.
    Withdrawn,
}

pub struct Parting {
    pub fate: Fate,
    /// To be sent in this order. The answer to the last is the object, which may then need more.
    pub next: Vec<Request>,
}

pub struct Leaving(Grouping);

impl Leaving {
    pub fn new(settings: &str, pool: &str) -> Result<Self, BadInput> {
        let Settings { owners, take_over, .. } = Settings::read(settings)?;
        let mut grouping = Grouping::default();
        (grouping.kinds, grouping.taken_over) = (OwnerKind::table(owners), take_over);
        grouping.pool = Pool::new(pool);
        Ok(Self(grouping))
    }

    /// The API version and kind of each that Muster can suspend.
    pub fn job_kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        let kinds = self.0.kinds.iter().filter(|it| it.suspend.is_some());
        kinds.map(|it| (&*it.api_version, &*it.kind))
    }

    /// For a job, a pod or a node. `None` if this Muster has no hold on it.
    pub fn part_with(&self, object: &[u8]) -> Result<Option<Parting>, BadInput> {
        let unreadable = |cause| BadInput { what: "the object", cause };
        let whole = crate::json::whole(object).map_err(unreadable)?;
        let meta = Meta::deserialize(&whole["metadata"]).map_err(unreadable)?;
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| whole[key].as_str().unwrap_or_default());
        Ok(match self.0.kinds.iter().position(|it| it.is(api_version, kind)) {
            Some(row) => self.job(row, &serde_json::from_slice(object).map_err(unreadable)?),
            None if kind == "Pod" => self.pod(&meta, &whole),
            None if kind == "Node" => self.node(&meta),
            None => None,
        })
    }

    fn job(&self, row: usize, job: &Loose) -> Option<Parting> {
        let (kind, meta) = (&self.0.kinds[row], &job.metadata);
        let (facts, _) = owners::read(&self.0.kinds, row, job, &self.0.pool);
        if facts.memo.is_none() {
            let application = Application::of_job(job, &facts, &self.0, false)?;
            return application.parting(meta.label(ORIGIN).is_some());
        }
        let job = meta.regarding(&kind.api_version, &kind.kind).object;
        let next = vec![switch_request(kind, &job, None)?];
        Some(Parting { fate: if facts.is_suspended { Fate::Freed } else { Fate::Running }, next })
    }

    fn pod(&self, meta: &Meta, pod: &Value) -> Option<Parting> {
        let scheduler = pod["spec"]["schedulerName"].as_str().unwrap_or_default();
        let booking = Booking::of(meta).filter(|it| it.grant.is_some());
        let pool = booking.map_or_else(|| Pool::of_pod(scheduler, meta), |it| it.pool);
        (pool == self.0.pool)
            .then(|| Application::of_pod(meta, pod, false, &self.0).parting(false))?
    }

    fn node(&self, meta: &Meta) -> Option<Parting> {
        meta.annotations.get(names::OVERCOMMIT).filter(|_| Pool::of(meta) == self.0.pool)?;
        Some(Parting { fate: Fate::Withdrawn, next: vec![publication(&meta.name, None)] })
    }
}
