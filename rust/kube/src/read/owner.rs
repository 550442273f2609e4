//! The kinds that own pods.

use serde::Deserialize;

use super::meta::{Key, Meta};
use super::{Audience, Kind, Loose, Object};
use crate::owners::{self, OwnerKind};

#[derive(Deserialize)]
pub struct Owner(Loose);

fn row(kind: Kind) -> usize {
    if let Kind::Owner(row) = kind { row } else { OwnerKind::JOB }
}

impl Object for Owner {
    fn meta(&self) -> &Meta {
        &self.0.metadata
    }

    fn key(meta: &Meta) -> Key {
        meta.key_by_uid()
    }

    fn observe(self, to: &mut Audience<'_>) {
        let key = Self::key(self.meta());
        let (facts, spec) = owners::read(&to.grouping.kinds, row(to.kind), &self.0);
        if spec.is_some() {
            to.engine.observe_owner(&key, spec);
        }
        to.grouping.observe_owner(&key, facts);
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        if to.kind == Kind::Job {
            to.engine.observe_owner(key, None);
        }
        to.grouping.forget_owner(&key.name);
    }
}
