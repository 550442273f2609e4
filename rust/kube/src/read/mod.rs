//! Lists and watches, turned into facts.
//!
//! Objects are decoded into partial structs, so what Muster does not use, such as environment
//! values, is skipped and never kept. An object that cannot be decoded is left out by itself.

mod budget;
mod cluster;
mod device_claims;
mod devices;
mod entrant;
mod eviction;
mod expression;
mod feed;
mod fit;
mod foreign;
mod group;
pub mod keys;
mod kinds;
mod manifest;
mod meta;
mod mounts;
mod node_usage;
mod owner;
mod pod;
mod provision;
mod queue;
mod rates;
mod record;
mod reservation;
mod rules;
mod selector;
mod shares;
mod size;
mod stand_in;
mod storage;
mod ties;
mod usage;
mod volumes;
mod zones;

use muster_engine::Engine;
use muster_engine::model::Name;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::cluster::RawTaint;
pub use self::feed::{Feed, Page, WatchProgress};
pub use self::foreign::Loose;
pub use self::keys::reads_annotation;
pub use self::kinds::{Kind, Source};
pub use self::manifest::{check_fields, check_quantities};
pub use self::meta::{Key, Meta};
pub use self::node_usage::RawUsage;
pub use self::pod::{check_pod, or_note};
pub use self::queue::queue_spec;
pub use self::record::{StoredRecord, record_name};
pub use self::rules::RawToleration;
pub use self::selector::{Selector, is_in};
pub use self::stand_in::{
    MOST_STAND_INS, StandIn, check_stand_ins, complete, device_tolerations, is_stand_in, only,
    stand_in_uid, standing_in, trimmed,
};
pub use self::usage::StoredUsage;
use crate::admission::Desk;
use crate::colocation::Colocation;
use crate::dialect::Note;
use crate::grouping::Grouping;

use crate::pool::Pool;
use crate::report::{Regarding, Reporter};
use crate::scheduler::Log;
use crate::stand_ins::StandInGangs;

#[derive(Debug, thiserror::Error)]
#[error("{what} cannot be read: {cause}")]
pub struct BadInput {
    pub(crate) what: &'static str,
    pub(crate) cause: serde_json::Error,
}

/// Those who are told what is read.
pub struct Audience<'a> {
    pub engine: &'a mut Engine,
    pub grouping: &'a mut Grouping,
    pub desk: &'a mut Desk,
    pub stand_ins: &'a mut StandInGangs,
    pub colocation: &'a mut Colocation,
    pub reporter: &'a mut Reporter,
    pub log: &'a mut Log,
    /// Where holders live.
    pub namespace: &'a str,
    /// What is being read.
    pub kind: Kind,
}

impl Audience<'_> {
    /// As an Event on the object, once.
    fn tell(&mut self, about: Regarding, note: Note) {
        self.grouping.notes.extend(about.tellings(&about.object.uid, &[note]));
    }

    /// The pool that an object's label names, unless that is this one.
    fn other_pool(&self, meta: &Meta) -> Option<Pool> {
        Some(Pool::of(meta)).filter(|pool| *pool != self.grouping.pool)
    }

    /// `pool` is given while the queue is another pool's. Pods and jobs that name it may then have another reason.
    fn note_queue_elsewhere(&mut self, key: &Key, pool: Option<Pool>) {
        if self.reporter.saw_queue_elsewhere(self.kind, key, pool) {
            self.grouping.touch_foreign();
        }
    }
}

/// Kubernetes makes no difference between a name that is empty and one that is missing.
fn unless_empty(name: Name) -> Option<Name> {
    Some(name).filter(|name| !name.is_empty())
}

trait Object: DeserializeOwned {
    fn meta(&self) -> &Meta;
    fn key(meta: &Meta) -> Key {
        Key { namespace: meta.namespace.clone(), name: meta.name.clone() }
    }
    /// Comes first, for the few objects of which more is needed than their partial struct has.
    fn read_whole(&self, _whole: impl FnOnce() -> Value, _to: &mut Audience<'_>) {}
    fn observe(self, to: &mut Audience<'_>);
    /// `witnessed` is false for an object that was only found missing from a list.
    fn forget(key: &Key, witnessed: bool, to: &mut Audience<'_>);
}
