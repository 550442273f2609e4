//! Lists and watches, turned into facts.
//!
//! Objects are decoded into partial structs, so what Muster does not use, such as environment
//! values, is skipped and never kept. An object that cannot be decoded is left out by itself.

mod budget;
mod cluster;
mod custom;
mod device_claims;
mod devices;
mod entrant;
mod expression;
mod fields;
mod fit;
mod foreign;
pub mod keys;
mod kinds;
mod meta;
mod mounts;
mod node_usage;
mod owner;
mod pod;
mod provision;
mod rates;
mod record;
mod reservation;
mod rules;
mod selector;
mod shares;
mod stand_in;
mod storage;
mod ties;
mod usage;
mod volumes;
mod zones;

use muster_engine::Engine;
use muster_engine::model::Name;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::cluster::RawTaint;
pub use self::custom::queue_spec;
pub use self::fields::{check_fields, check_quantities};
pub use self::foreign::Loose;
pub use self::keys::reads_annotation;
pub use self::kinds::{Kind, Source};
pub use self::meta::{Key, Meta};
pub use self::node_usage::RawUsage;
pub use self::pod::{check_pod, or_note};
pub use self::record::{StoredRecord, record_name};
pub use self::rules::RawToleration;
pub use self::selector::{Selector, is_in};
pub use self::stand_in::{
    StandIn, complete, device_tolerations, is_stand_in, only, stand_in_uid, standing_in, trimmed,
};
pub use self::usage::StoredUsage;
use crate::admission::Desk;
use crate::colocation::Colocation;
use crate::grouping::Grouping;
use crate::names::shortened;
use crate::pool::Pool;
use crate::report::Reporter;
use crate::scheduler::{Level, Log};

#[derive(Debug, thiserror::Error)]
#[error("{what} cannot be read: {cause}")]
pub struct BadInput {
    pub(crate) what: &'static str,
    pub(crate) cause: serde_json::Error,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Page {
    pub resource_version: String,
    /// Empty on the last page.
    #[serde(rename = "continue")]
    pub next: String,
}

#[derive(Debug, Default)]
pub struct WatchProgress {
    pub resource_version: Option<Name>,
    /// The code and message of the error that ended the watch.
    pub error: Option<(u16, String)>,
}

/// Those who are told what is read.
pub struct Audience<'a> {
    pub engine: &'a mut Engine,
    pub grouping: &'a mut Grouping,
    pub desk: &'a mut Desk,
    pub colocation: &'a mut Colocation,
    pub reporter: &'a mut Reporter,
    pub log: &'a mut Log,
    /// Where holders live.
    pub namespace: &'a str,
    /// What is being read.
    pub kind: Kind,
}

impl Audience<'_> {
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

macro_rules! for_kind {
    ($feed:ident.$method:ident($($argument:expr),*)) => {
        match $feed.source.kind {
            Kind::Pod => $feed.$method::<pod::Pod>($($argument),*),
            Kind::Node => $feed.$method::<cluster::Node>($($argument),*),
            Kind::Namespace => $feed.$method::<cluster::Namespace>($($argument),*),
            Kind::PriorityClass => $feed.$method::<cluster::PriorityClass>($($argument),*),
            Kind::Job | Kind::Owner(_) => $feed.$method::<owner::Owner>($($argument),*),
            Kind::Foreign(_) => $feed.$method::<foreign::Foreign>($($argument),*),
            Kind::DisruptionBudget => $feed.$method::<budget::DisruptionBudget>($($argument),*),
            Kind::VolumeClaim => $feed.$method::<volumes::VolumeClaim>($($argument),*),
            Kind::Volume => $feed.$method::<volumes::Volume>($($argument),*),
            Kind::StorageClass => $feed.$method::<storage::StorageClass>($($argument),*),
            Kind::CsiNode => $feed.$method::<storage::CsiNode>($($argument),*),
            Kind::CsiDriver => $feed.$method::<storage::CsiDriver>($($argument),*),
            Kind::StorageCapacity => $feed.$method::<storage::StorageCapacity>($($argument),*),
            Kind::VolumeAttachment => $feed.$method::<storage::VolumeAttachment>($($argument),*),
            Kind::NodeTopology => $feed.$method::<zones::NodeTopology>($($argument),*),
            Kind::DeviceClass => $feed.$method::<devices::DeviceClass>($($argument),*),
            Kind::DeviceSlice => $feed.$method::<devices::Slice>($($argument),*),
            Kind::DeviceClaim => $feed.$method::<device_claims::DeviceClaim>($($argument),*),
            Kind::DeviceTaintRule => $feed.$method::<devices::Rule<false>>($($argument),*),
            Kind::BetaDeviceTaintRule => $feed.$method::<devices::Rule<true>>($($argument),*),
            Kind::ProvisioningRequest => $feed.$method::<provision::ProvisioningRequest>($($argument),*),
            Kind::Queue => $feed.$method::<custom::Queue>($($argument),*),
            Kind::PodGroup => $feed.$method::<custom::PodGroup>($($argument),*),
            Kind::Reservation => $feed.$method::<reservation::Reservation>($($argument),*),
            Kind::NodeUsage => $feed.$method::<node_usage::NodeUsage>($($argument),*),
            Kind::GangRecord => $feed.$method::<record::GangRecord>($($argument),*),
            Kind::EvictionRecord => $feed.$method::<custom::EvictionRecord>($($argument),*),
            Kind::UsageRecord => $feed.$method::<usage::UsageRecord>($($argument),*),
        }
    };
}

/// One kind's list and watch.
pub struct Feed {
    pub source: Source,
    /// With the number of the list in or after which each was last seen.
    known: FxHashMap<Key, u64>,
    lists: u64,
    is_synced: bool,
    /// Nothing waits for the list that is due.
    is_waived: bool,
}

#[derive(Deserialize)]
struct List<'a> {
    metadata: Page,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Event<T> {
    #[serde(rename = "type")]
    verb: Verb,
    object: T,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Verb {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// The least that can be read of any object, and of the Status in an error event.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    metadata: Meta,
    code: u16,
    message: String,
}

impl Feed {
    pub fn new(source: Source) -> Self {
        Self { source, known: FxHashMap::default(), lists: 0, is_synced: false, is_waived: false }
    }

    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    pub fn is_awaited(&self) -> bool {
        !self.is_synced && !self.is_waived
    }

    pub fn waive(&mut self) {
        self.is_waived = self.source.kind.is_dispensable() && !self.is_synced;
    }

    pub fn begin_sync(&mut self) {
        (self.lists, self.is_synced) = (self.lists + 1, false);
    }

    /// `None` stands for a kind that the cluster does not serve.
    pub fn sync(&mut self, page: Option<&[u8]>, to: &mut Audience<'_>) -> Result<Page, BadInput> {
        let list = match page {
            Some(page) => {
                serde_json::from_slice(page).map_err(|cause| BadInput { what: "a list", cause })?
            }
            None => List { metadata: Page::default(), items: None },
        };
        for_kind!(self.read_page(&list, to));
        Ok(list.metadata)
    }

    pub fn ingest(
        &mut self,
        lines: &[u8],
        to: &mut Audience<'_>,
    ) -> Result<WatchProgress, BadInput> {
        for_kind!(self.read_events(lines, to))
            .map_err(|cause| BadInput { what: "a watch event", cause })
    }

    fn read_page<T: Object>(&mut self, list: &List<'_>, to: &mut Audience<'_>) {
        if self.is_synced {
            self.begin_sync();
        }
        for item in list.items.iter().flatten() {
            match serde_json::from_str::<T>(item.get()) {
                Ok(object) => self.observe(object, || item.get().parse().unwrap_or_default(), to),
                Err(cause) => {
                    let Outline { metadata, .. } =
                        serde_json::from_str(item.get()).unwrap_or_default();
                    self.known.entry(T::key(&metadata)).and_modify(|list| *list = self.lists);
                    self.complain(&metadata, &cause, to);
                }
            }
        }
        if !list.metadata.next.is_empty() {
            return;
        }
        (self.is_synced, self.is_waived) = (true, false);
        let unlisted = self.known.iter().filter(|&(_, &list)| list != self.lists);
        let mut gone: Vec<Key> = unlisted.map(|(key, _)| key.clone()).collect();
        gone.sort();
        gone.iter().for_each(|key| self.forget::<T>(key, false, to));
    }

    fn read_events<T: Object>(
        &mut self,
        lines: &[u8],
        to: &mut Audience<'_>,
    ) -> serde_json::Result<WatchProgress> {
        let mut progress = WatchProgress::default();
        // Checking first is several times faster than converting what needs no conversion.
        let lines =
            str::from_utf8(lines).map_or_else(|_| String::from_utf8_lossy(lines), Into::into);
        for line in lines.lines().filter(|line| !line.trim_ascii().is_empty()) {
            let (verb, meta) = match serde_json::from_str::<Event<T>>(line) {
                // A deleted object's last state counts too: it may be the first to show a success.
                Ok(Event {
                    verb: verb @ (Verb::Added | Verb::Modified | Verb::Deleted),
                    object,
                }) => {
                    let meta = object.meta().identity();
                    let whole = || serde_json::from_str(line).map(|it: Event<Value>| it.object);
                    self.observe(object, || whole().unwrap_or_default(), to);
                    (verb, meta)
                }
                typed => {
                    let Event { verb, object: Outline { metadata, code, message } } =
                        serde_json::from_str(line)?;
                    match (verb, typed) {
                        (Verb::Error, _) => {
                            return Ok(WatchProgress { error: Some((code, message)), ..progress });
                        }
                        (Verb::Added | Verb::Modified, Err(cause)) => {
                            self.complain(&metadata, &cause, to)
                        }
                        _ => {}
                    }
                    (verb, metadata)
                }
            };
            if verb == Verb::Deleted {
                self.forget::<T>(&T::key(&meta), true, to);
            }
            progress.resource_version = Some(meta.resource_version);
        }
        Ok(progress)
    }

    fn observe<T: Object>(
        &mut self,
        object: T,
        whole: impl FnOnce() -> Value,
        to: &mut Audience<'_>,
    ) {
        self.known.insert(T::key(object.meta()), self.lists);
        object.read_whole(whole, to);
        object.observe(to);
    }

    fn forget<T: Object>(&mut self, key: &Key, witnessed: bool, to: &mut Audience<'_>) {
        self.known.remove(key);
        T::forget(key, witnessed, to);
    }

    fn complain(&self, meta: &Meta, cause: &serde_json::Error, to: &mut Audience<'_>) {
        let fields = [
            ("kind", self.source.name.clone()),
            ("namespace", meta.namespace.to_string()),
            ("name", meta.name.to_string()),
            ("cause", shortened(&cause.to_string(), 200)),
        ];
        to.log.push(
            Level::Warning,
            "object cannot be read and is left as it was last seen",
            fields,
        );
    }
}
