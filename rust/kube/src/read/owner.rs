//! The kinds that own pods.

use muster_engine::model;
use serde::Deserialize;

use super::meta::{Key, Meta};
use super::{Audience, Kind, Loose, Object};
use crate::admission::Application;
use crate::owners::{self, Blueprint};

#[derive(Deserialize)]
pub struct Owner(Loose);

impl Object for Owner {
    fn meta(&self) -> &Meta {
        &self.0.metadata
    }

    fn key(meta: &Meta) -> Key {
        meta.key_by_uid()
    }

    fn observe(self, to: &mut Audience<'_>) {
        let key = Self::key(self.meta());
        let (facts, spec) =
            owners::read(&to.grouping.kinds, to.kind.row(), &self.0, &to.grouping.pool);
        if spec.is_some() {
            to.engine.observe_owner(&key, spec);
        }
        let application =
            Application::of_job(&self.0, &facts, to.grouping, to.desk.knows(&key.name));
        to.desk.observe(&key.name, application);
        let kinds = &to.grouping.kinds;
        let is_described_by_it = |job: &model::Owner| {
            let made = kinds
                .iter()
                .find(|it| it.is_like(&job.api_version, &job.kind))
                .and_then(|it| it.makes.as_ref());
            made.is_some_and(|made| made.spec.is_none() && made.kind == kinds[facts.row].kind)
        };
        if let Some(job) = self.meta().controller().filter(is_described_by_it)
            && let Some(blueprint) = Blueprint::read(kinds, facts.row, &self.0.fields)
        {
            to.desk.observe_product(&key, &job.uid, blueprint);
        }
        to.grouping.observe_owner(&key, facts);
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        if to.kind == Kind::Job {
            to.engine.observe_owner(key, None);
        }
        to.desk.forget(&key.name);
        to.grouping.forget_owner(&key.name);
    }
}
