//! EvictionRecords.

use muster_engine::model::{Departure, Name};
use serde::Deserialize;

use super::meta::{Key, Meta};
use super::{Audience, Object};
use crate::report::{PastClaimant, PastEviction, PastVictim, REBALANCED};

#[derive(Deserialize)]
pub struct EvictionRecord {
    metadata: Meta,
    #[serde(default)]
    spec: RawEviction,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawEviction {
    cause: Name,
    message: Name,
    claimant: Option<PastClaimant>,
    pods: Vec<RawVictim>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawVictim {
    uid: Name,
    name: Name,
    node: Name,
    queue: Name,
    gang: Name,
    owner: Name,
}

impl Object for EvictionRecord {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let made = to.other_pool(&self.metadata).is_none().then(|| self.metadata.created());
        let RawEviction { cause, message, claimant, pods } = self.spec;
        let victim = |RawVictim { name, queue, gang, owner, .. }: &RawVictim| {
            let [name, queue, gang, owner] = [name, queue, gang, owner].map(Name::clone);
            PastVictim { name, queue, gang, owner }
        };
        let (is_move, victims) = (cause == REBALANCED, pods.iter().map(victim).collect());
        let record = made.map(|time| PastEviction { time, cause, message, claimant, victims });
        to.reporter.archive.saw(&Self::key(&self.metadata), record);
        let Some(time) = made.filter(|_| is_move) else { return };
        for RawVictim { uid, node, owner, .. } in pods {
            let (kind, name) = owner.split_once('/').unwrap_or_default();
            let (namespace, owner) = (self.metadata.namespace.clone(), [kind.into(), name.into()]);
            to.engine.observe_departure(&uid, Departure { time, node, namespace, owner });
        }
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.reporter.archive.saw(key, None);
    }
}
