//! Objects that own pods, read by their rows in the table of kinds.

mod blueprint;
mod job;
mod roles;
mod table;

use std::sync::Arc;

use muster_engine::model::{Name, Owner, OwnerSpec, Time};
use serde::Deserialize;
use serde_json::Value;

pub use self::blueprint::{Blueprint, Part, Progress};
use self::job::Job;
pub use self::table::{BUILT_IN_KINDS, Keys, OwnerKind, Path, When, is_blank};
use crate::dialect::System;
use crate::grouping::{Layout, Wishes};
use crate::names;
use crate::pool::Pool;
use crate::read::{BadInput, Loose};
use crate::settings::Settings;
use crate::suspension::author_of;

const RAY_PRIORITY: &str = "ray.io/priority-class-name";

#[derive(Clone, PartialEq)]
pub struct OwnerFacts {
    pub row: usize,
    pub name: Name,
    pub created: Time,
    pub parent: Option<Owner>,
    pub wishes: Arc<Wishes>,
    pub layout: Arc<Layout>,
    /// The condition by which it makes each pod only once the last runs.
    pub one_by_one: Option<Name>,
    pub may_be_suspended: bool,
    pub is_suspended: bool,
    /// What this Muster left on it when it suspended it.
    pub memo: Option<Name>,
}

/// The second part is for the engine itself, which knows only Jobs.
pub fn read(
    table: &[OwnerKind],
    row: usize,
    object: &Loose,
    pool: &Pool,
) -> (OwnerFacts, Option<OwnerSpec>) {
    let (kind, meta, fields) = (&table[row], &object.metadata, &object.fields);
    let mut wishes = Wishes::of_owner(meta, &kind.kind);
    let mut layout = roles::layout(kind, fields, pool).unwrap_or_else(|problem| {
        wishes.flaw.get_or_insert(problem.into());
        Layout::default()
    });
    wishes.flaw = wishes.flaw.map(|flaw| format!("{} {}: {flaw}", kind.kind, meta.name).into());
    let text = |path: &Option<Path>| path.as_ref()?.text(fields);
    layout.priority_class = text(&kind.priority_class).or(meta.label(RAY_PRIORITY).cloned());
    if let Some(queue) = text(&kind.queue).filter(|queue| queue != "default") {
        wishes.foreign_queue = Some((System::Volcano, queue));
    }

    let job = (row == OwnerKind::JOB).then(|| Job::deserialize(fields).unwrap_or_default());
    if let Some(job) = &job {
        layout.is_single |= job.completions() <= 1;
        layout.unfinished = Some(job.remaining());
        layout.roles.iter_mut().for_each(|role| role.most = role.most.min(Some(job.completions())));
    }
    let makes_jobs = |parent: &Owner| {
        table.iter().any(|kind| kind.makes_jobs && kind.is_like(&parent.api_version, &parent.kind))
    };
    let spec =
        job.map(|job| job.for_engine(meta, meta.controller().filter(|each| !makes_jobs(each))));

    let scopes: &[&Value] = &[fields];
    let one_by_one = kind.one_by_one_if.iter().find(|condition| condition.holds(scopes));
    let facts = OwnerFacts {
        row,
        name: meta.name.clone(),
        created: meta.created(),
        parent: meta.maker(),
        wishes: Arc::new(wishes),
        layout: Arc::new(layout),
        one_by_one: one_by_one.map(|condition| condition.0.clone()),
        may_be_suspended: kind.suspend.is_some()
            && kind.suspend_if.iter().all(|condition| condition.holds(scopes))
            // Whoever admits it suspends and resumes it, and two would fight.
            && meta.label(names::KUEUE_QUEUE).is_none()
            && meta.annotations.get(names::BOOKING).is_none()
            && meta.deletion_timestamp.is_none(),
        is_suspended: kind.suspend.as_ref().is_some_and(|path| path.find(fields).is_some()),
        memo: meta
            .annotations
            .get(names::SUSPENDED)
            .filter(|it| author_of(it) == *pool)
            .map(Name::from),
    };
    (facts, spec)
}

/// Of each kind that can run in another cluster: its version, kind and plural, where it has the fields that
/// suspend it and that name its manager, and then each condition by which it has ended.
pub fn dispatched_kinds(settings: &str) -> Result<Vec<Vec<String>>, BadInput> {
    let row = |kind: &OwnerKind| {
        let (suspend, (manager, _)) = (kind.suspend.as_ref()?, kind.managed_by.as_ref()?.parts()?);
        let fields = [&kind.api_version, &kind.kind, &kind.plural, &suspend.0, &manager.0];
        let endings = kind.finished_if.iter().map(|it| &it.0);
        Some(fields.into_iter().chain(endings).map(Name::to_string).collect())
    };
    Ok(OwnerKind::table(Settings::read(settings)?.owners).iter().filter_map(row).collect())
}
