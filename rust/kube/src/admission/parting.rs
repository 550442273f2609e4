//! How a job or a pod leaves admission for good. Every step leaves it in a state that a Muster could go on from.

use super::application::{Application, Job};
use super::booking::{Booking, Grant, PAUSED, Phase, Verdict};
use super::outline::Change;
use super::{provisioning, writes};
use crate::leaving::{Fate, Parting};
use crate::write::{JSON_PATCH, Request};

impl Application {
    /// `is_copy` says that a manager has sent it here, and alone may let it start.
    pub fn parting(&self, is_copy: bool) -> Option<Parting> {
        let Some(job) = self.job() else {
            let is_due = self.is_held && !self.is_over;
            return is_due.then(|| Parting { fate: Fate::Freed, next: self.release() });
        };
        let (fate, next) = match self.booking.phase {
            _ if self.is_over => return None,
            _ if job.is_abroad => (Fate::Abroad, Vec::new()),
            _ if job.is_dispatched => (Fate::Stranded, Vec::new()),
            // It keeps its booking, by which a Muster that comes back counts it.
            Phase::Admitted if !self.is_held => (Fate::Running, Vec::new()),
            _ if !self.is_held => (Fate::Running, self.release()),
            _ if is_copy || self.is_stopped() => (Fate::Paused, self.requeue(job, true)),
            Phase::Queued => (Fate::Freed, self.release()),
            _ => (Fate::Freed, self.requeue(job, false)),
        };
        Some(Parting { fate, next })
    }

    /// Whether a suspended job waits for something other than its turn. Muster may have been down, and not have
    /// written that on it.
    fn is_stopped(&self) -> bool {
        self.is_paused()
            || self.booking.expired
            || self.booking.phase == Phase::Admitted
            || matches!(self.verdict(), Verdict::Rejected(_))
    }

    /// Takes back what it was given. The label of a paused job tells it from one that was never queued.
    fn requeue(&self, job: &Job, is_paused: bool) -> Vec<Request> {
        let grant = self.booking.grant.as_ref();
        if grant.is_none() && self.is_paused() {
            return Vec::new();
        } else if grant.is_some() && job.progress.has_start_time {
            return vec![writes::rewind(self)];
        }
        let booking =
            Booking { phase: Phase::Queued, grant: None, ..self.booking.next(self.uid()) };
        let reason = match self.is_paused() {
            true => self.reason.as_deref().map(String::from),
            false => is_paused.then(|| format!("{PAUSED}: Muster was stopped for an uninstall")),
        };
        let patch = writes::patch(self, &Change { booking, is_paused, reason }, false);
        self.cancel_nodes().chain([patch]).collect()
    }

    fn release(&self) -> Vec<Request> {
        let request = Request::new("admit", "PATCH", self.path.clone());
        self.cancel_nodes().chain([request.with(JSON_PATCH, &self.outline.parting())]).collect()
    }

    fn cancel_nodes(&self) -> impl Iterator<Item = Request> {
        let is_asker = |grant: &&Grant| {
            grant.provisioning.is_some() && Grant::leader(&grant.id) == *self.uid()
        };
        let grant = self.booking.grant.iter().filter(is_asker);
        grant.map(|grant| provisioning::cancel(&self.object, &grant.id))
    }
}
