//! A job or a gated pod that is Muster's to release, as the cluster shows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_engine::model::{Name, Time};
use serde_json::{Value, json};

use super::booking::{Booking, Grant, PAUSED, Verdict};
use super::outline::{Outline, Slots};
use crate::dialect::System;
use crate::grouping::{Grouping, Wishes};
use crate::names;
use crate::owners::{Blueprint, OwnerFacts, OwnerKind, Progress};
use crate::pool::Pool;
use crate::read::{Loose, Meta, trimmed};
use crate::report::Regarding;

#[derive(PartialEq)]
pub struct Application {
    pub object: Regarding,
    pub path: String,
    pub created: Time,
    /// Suspended, or gated.
    pub is_held: bool,
    /// It has ended, or is being deleted.
    pub is_over: bool,
    /// The value of the admission label.
    pub label: Option<Name>,
    pub booking: Booking,
    pub checks: BTreeMap<Name, Verdict>,
    pub reason: Option<Name>,
    pub outline: Outline,
    pub form: Form,
}

#[derive(PartialEq)]
pub enum Form {
    Job(Job),
    Pod {
        /// Muster binds it, so that it waits in its queue just as well without a gate.
        is_ours: bool,
        template: Name,
    },
}

#[derive(PartialEq)]
pub struct Job {
    pub wishes: Arc<Wishes>,
    pub priority_class: Option<Name>,
    /// `None` if only the object that it makes can tell.
    pub blueprint: Option<Arc<Blueprint>>,
    pub progress: Progress,
    /// With fewer pods at once, it is to have as few in all.
    pub scales_completions: bool,
    /// Its pods will say which admission they belong to.
    pub is_linked: bool,
    /// It names a queue. One that no longer does is Muster's only for as long as it has room.
    pub is_labelled: bool,
    pub is_dispatched: bool,
    /// A copy of it may be running in another cluster.
    pub is_abroad: bool,
}

/// The queue that an object names by a label which makes it Muster's to admit.
pub fn queue_label<'a>(meta: &'a Meta, taken_over: &[System]) -> Option<&'a Name> {
    match meta.label(names::KUEUE_QUEUE) {
        Some(_) if !taken_over.contains(&System::Kueue) => None,
        kueues => meta.label(names::QUEUE).or(kueues),
    }
}

/// That of its label, or else of the first template that says.
pub fn pool_of_job(meta: &Meta, blueprint: Option<&Blueprint>) -> Pool {
    let of_pods = || blueprint?.parts.iter().find_map(|part| part.pool.clone());
    Some(Pool::of(meta)).filter(|it| !it.is_ordinary()).or_else(of_pods).unwrap_or_default()
}

/// Whether it runs in another cluster. The pools that its templates name are then that cluster's.
pub fn is_dispatched(kind: &OwnerKind, job: &Value) -> bool {
    let manager = kind.managed_by.as_ref().and_then(|it| it.parts()?.0.text(job));
    manager.is_some_and(|it| names::DISPATCHERS.contains(&&*it))
}

/// Whether its controller suspends and resumes it, and so would be the one to admit.
pub fn is_part_of_a_job(meta: &Meta, kinds: &[OwnerKind]) -> bool {
    meta.controller().is_some_and(|owner| {
        kinds.iter().any(|it| it.suspend.is_some() && it.is_like(&owner.api_version, &owner.kind))
    })
}

pub fn is_our_gate(name: &str, taken_over: &[System]) -> bool {
    name == names::ADMISSION
        || (names::KUEUE_GATES.contains(&name) && taken_over.contains(&System::Kueue))
}

impl Application {
    /// `is_known` says that it was Muster's when it was last seen.
    pub fn of_job(
        object: &Loose,
        facts: &OwnerFacts,
        grouping: &Grouping,
        is_known: bool,
    ) -> Option<Self> {
        let (meta, fields, kind) = (&object.metadata, &object.fields, &grouping.kinds[facts.row]);
        let booking = Booking::of(meta);
        let is_labelled = queue_label(meta, &grouping.taken_over).is_some();
        if !is_labelled && booking.as_ref().is_none_or(|it| it.grant.is_none()) {
            return None;
        }
        let progress = Progress::read(kind, facts.row, fields);
        // One that has run and was suspended later is its owner's to resume.
        let was_made_suspended = meta.generation <= 1
            || progress.is_untouched
            || meta.label(names::KUEUE_QUEUE).is_some();
        // One that an eviction suspended waits for its turn already, and comes here only when that is over.
        let is_evicted = facts.is_suspended
            && meta.annotations.get(names::SUSPENDED).is_some()
            && booking.is_none();
        let is_new = facts.is_suspended && was_made_suspended;
        let is_marked = booking.is_some() || meta.label(names::ADMISSION).is_some();
        if !(is_marked || is_known || is_new)
            || is_evicted
            || !kind.can_be_admitted(fields)
            || is_part_of_a_job(meta, &grouping.kinds)
        {
            return None;
        }

        let blueprint = Blueprint::read(&grouping.kinds, facts.row, fields).map(Arc::new);
        let is_dispatched = is_dispatched(kind, fields);
        let is_abroad = meta.annotations.get(names::WORKER).is_some();
        let pool = match booking.as_ref().filter(|it| it.grant.is_some() || is_abroad) {
            Some(booking) => booking.pool.clone(),
            None if is_dispatched => Pool::of(meta),
            None => pool_of_job(meta, blueprint.as_deref()),
        };
        if pool != grouping.pool {
            return None;
        }
        let slots = Slots::of_job(kind, blueprint.as_deref(), fields);
        let job = Job {
            wishes: Arc::clone(&facts.wishes),
            priority_class: facts.layout.priority_class.clone(),
            blueprint,
            progress,
            scales_completions: scales_completions(meta),
            is_linked: slots.are_linked(fields),
            is_labelled,
            is_dispatched,
            is_abroad,
        };
        let (is_over, outline) = (job.progress.has_ended, Outline::new(meta, fields, slots));
        let names = [&*kind.api_version, &kind.kind, &kind.plural];
        let application = Self::new(meta, names, (booking, pool), outline, Form::Job(job));
        Some(Self {
            is_held: facts.is_suspended,
            is_over: application.is_over || is_over,
            ..application
        })
    }

    /// For one that has no node yet.
    pub fn of_pod(meta: &Meta, pod: &Value, is_ours: bool, grouping: &Grouping) -> Self {
        let (taken_over, booking) =
            (&grouping.taken_over, (Booking::of(meta), grouping.pool.clone()));
        let gates = pod["spec"]["schedulingGates"].as_array().into_iter().flatten();
        let gates = gates.filter_map(|gate| gate["name"].as_str());
        let gates: Vec<Name> =
            gates.filter(|gate| is_our_gate(gate, taken_over)).map(Name::from).collect();
        let is_held = !gates.is_empty();
        let outline = Outline::new(meta, pod, Slots::Pod(gates));
        let template = json!({"spec": trimmed(&pod["spec"])}).to_string().into();
        let form = Form::Pod { is_ours, template };
        Self { is_held, ..Self::new(meta, ["v1", "Pod", "pods"], booking, outline, form) }
    }

    fn new(
        meta: &Meta,
        [api_version, kind, plural]: [&str; 3],
        (booking, pool): (Option<Booking>, Pool),
        outline: Outline,
        form: Form,
    ) -> Self {
        let Meta { namespace, name, .. } = meta;
        let check = |(key, value): &(Name, Name)| {
            let name = key.strip_prefix(names::CHECK)?;
            Some((name.into(), Verdict::read(name, value)))
        };
        let root = if api_version == "v1" { "api" } else { "apis" };
        Self {
            object: meta.regarding(api_version, kind),
            path: format!("/{root}/{api_version}/namespaces/{namespace}/{plural}/{name}"),
            created: meta.created(),
            is_held: false,
            is_over: meta.deletion_timestamp.is_some(),
            label: meta.label(names::ADMISSION).cloned(),
            booking: Booking { pool, ..booking.unwrap_or_default() },
            checks: meta.annotations.iter().filter_map(check).collect(),
            reason: meta.annotations.get(names::REASON).map(Name::from),
            outline,
            form,
        }
    }

    pub fn uid(&self) -> &Name {
        &self.object.object.uid
    }

    pub fn namespace(&self) -> &Name {
        &self.object.object.namespace
    }

    pub fn job(&self) -> Option<&Job> {
        if let Form::Job(job) = &self.form { Some(job) } else { None }
    }

    /// For a pod that Muster binds.
    pub fn is_ours(&self) -> bool {
        matches!(self.form, Form::Pod { is_ours: true, .. })
    }

    /// The name and the message of the reason that it shows.
    pub fn reason(&self) -> Option<(&str, &str)> {
        self.reason.as_ref()?.split_once(": ")
    }

    pub fn next_grant(&self) -> Name {
        Grant::id_for(self.uid(), &self.booking.next(self.uid()))
    }

    pub fn is_paused(&self) -> bool {
        self.label.as_deref() == Some(PAUSED)
    }

    /// The worst that any check says. One that is due and has not answered is pending.
    pub fn verdict(&self) -> Verdict {
        let due = self.booking.grant.iter().flat_map(|grant| &grant.checks);
        let missing = due.filter(|name| !self.checks.contains_key(*name)).map(|_| Verdict::Pending);
        self.checks.values().cloned().chain(missing).max().unwrap_or(Verdict::Ready)
    }
}

pub fn scales_completions(meta: &Meta) -> bool {
    names::EQUAL_COMPLETIONS.iter().any(|key| meta.annotations.get(key) == Some("true"))
}
