//! One kind's list and watch: which objects there are, and which cannot be read.

use muster_engine::model::Name;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::meta::{Key, Meta, Scalar};
use super::{
    Audience, BadInput, Kind, Object, Source, budget, cluster, device_claims, devices, eviction,
    foreign, group, node_usage, owner, pod, provision, queue, record, reservation, storage, usage,
    volumes, zones,
};
use crate::dialect::Note;
use crate::names::shortened;
use crate::scheduler::Level;

/// The parser's own limit, less the level that a watch event adds.
const DEEPEST: usize = 126;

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
            Kind::Queue => $feed.$method::<queue::Queue>($($argument),*),
            Kind::PodGroup => $feed.$method::<group::PodGroup>($($argument),*),
            Kind::Reservation => $feed.$method::<reservation::Reservation>($($argument),*),
            Kind::NodeUsage => $feed.$method::<node_usage::NodeUsage>($($argument),*),
            Kind::GangRecord => $feed.$method::<record::GangRecord>($($argument),*),
            Kind::EvictionRecord => $feed.$method::<eviction::EvictionRecord>($($argument),*),
            Kind::UsageRecord => $feed.$method::<usage::UsageRecord>($($argument),*),
        }
    };
}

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
#[serde(default, rename_all = "camelCase")]
struct Outline {
    api_version: Name,
    kind: Name,
    metadata: Meta,
    /// In a custom resource these may be anything.
    code: Option<Scalar>,
    message: Option<Scalar>,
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
            match decode::<T>(item.get()) {
                Ok(object) => self.observe(object, || whole(item), to),
                Err(cause) => {
                    let outline: Outline = decode(item.get()).unwrap_or_default();
                    self.known
                        .entry(T::key(&outline.metadata))
                        .and_modify(|list| *list = self.lists);
                    self.complain(&outline, &cause, to);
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
            let (verb, meta) = match decode::<Event<T>>(line) {
                // A deleted object's last state counts too: it may be the first to show a success.
                Ok(Event {
                    verb: verb @ (Verb::Added | Verb::Modified | Verb::Deleted),
                    object,
                }) => {
                    let meta = object.meta().identity();
                    let raw = || serde_json::from_str(line).map(|it: Event<&RawValue>| it.object);
                    self.observe(object, || raw().map(whole).unwrap_or_default(), to);
                    (verb, meta)
                }
                typed => {
                    let Event { verb, object: outline } = decode::<Event<Outline>>(line)?;
                    match (verb, typed) {
                        (Verb::Error, _) => {
                            let [code, message] = [outline.code, outline.message]
                                .map(|it| it.map(|it| it.text()).unwrap_or_default());
                            let error = Some((code.parse().unwrap_or(0), message));
                            return Ok(WatchProgress { error, ..progress });
                        }
                        (Verb::Added | Verb::Modified, Err(cause)) => {
                            self.complain(&outline, &cause, to)
                        }
                        _ => {}
                    }
                    (verb, outline.metadata)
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

    fn complain(&self, outline: &Outline, cause: &serde_json::Error, to: &mut Audience<'_>) {
        let Outline { api_version, kind, metadata: meta, .. } = outline;
        let cause = match cause.to_string() {
            cause if cause.starts_with("recursion limit") => {
                format!("it is nested more than {DEEPEST} levels deep")
            }
            cause => shortened(cause.rsplit_once(" at line ").map_or(&cause, |it| it.0), 200),
        };
        // The items of a built-in kind's list do not say what they are, and its schema keeps them readable.
        if !kind.is_empty() {
            let note = Note::new("the object as it is now", format!("it cannot be read: {cause}"));
            to.tell(meta.regarding(api_version, kind), note);
        }
        let fields = [
            ("kind", self.source.name.clone()),
            ("namespace", meta.namespace.to_string()),
            ("name", meta.name.to_string()),
            ("cause", cause),
        ];
        to.log.push(
            Level::Warning,
            "object cannot be read and is left as it was last seen",
            fields,
        );
    }
}

/// Asked only of pods, whose schema keeps them readable.
fn whole(object: &RawValue) -> Value {
    crate::json::whole(object.get().as_bytes()).unwrap_or_default()
}

/// Go writes null for some lists and times that are empty, and means by it that they are absent.
fn decode<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|cause| {
        let mut tree: Value = text.parse().map_err(|_| cause)?;
        drop_nulls(&mut tree);
        serde_json::from_str(&tree.to_string())
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
