//! Telling people how things stand: pods' conditions, the status of Queues and PodGroups, Events.
//!
//! A change only puts its subject on a timetable. When the subject is due and there is room to send,
//! the engine is asked for the truth, and a write is made if that differs from what the cluster
//! shows. So reports coalesce, are never stale, and cost nothing after a restart.

mod announce;
mod archive;
mod circumstances;
mod conflicts;
mod devices;
mod events;
mod figures;
mod flaws;
mod foreign;
mod ignored;
mod kueue;
mod outlook;
mod ration;
mod reservations;
mod rules;
mod sight;
mod status;
mod stops;
mod timetable;
mod volcano;
mod words;

use std::collections::BTreeMap;

use muster_engine::model::{Figures, Name, PodRef, Time, WorkloadName};
use muster_engine::{Engine, QueueStatus, WorkloadId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use self::archive::Archive;
pub use self::archive::{PastClaimant, PastEviction, PastVictim};
pub use self::conflicts::consistency;
pub use self::events::Regarding;
use self::events::{Event, Events};
pub use self::foreign::ForeignObject;
use self::foreign::{ForeignKey, ForeignStatuses};
pub use self::ignored::{Ignored, Telling};
pub use self::outlook::Outlook;
pub use self::ration::Ration;
pub use self::reservations::ShownReservation;
pub use self::sight::Sight;
pub use self::status::Shown;
pub use self::stops::{
    REBALANCED, cause_labels, cause_name, clock_event, eviction_message, ground_name, ground_named,
};
use self::timetable::{Subject, Timetable};
pub use self::words::{
    BIND_REFUSED, Cause, HOLDER_FAULTS, LONGEST_PART, REASON_NAMES, WHEN_WRITTEN, Wording,
    holder_fault, pods, reason_name, suggest,
};
use crate::clock::format_second;
use crate::grouping::Grouping;
use crate::names::API_VERSION;
use crate::pool::{Elsewhere, Pool};
use crate::read::{Key, Kind};
use crate::write::{JSON_PATCH, Request, STRATEGIC_PATCH, pod_path};

/// How many subjects one call may look at without finding anything to write.
const LOOKS: usize = 256;
/// The API server's own reason for a pod that has a gate.
pub const GATED: &str = "SchedulingGated";

/// What a report will have made true if it is accepted.
pub enum Report {
    /// With its nominated node.
    Pod(Name, Cause, Option<Name>),
    Queue(Name, Value),
    Group(WorkloadName, Value),
    Reservation(Name, Value),
    Foreign(ForeignKey, Value),
    /// Nothing that is kept track of.
    Other,
}

/// An unbound pod as the cluster shows it.
pub struct ShownPod {
    pub version: Name,
    pub cause: Option<Cause>,
    pub nominated: Option<Name>,
    /// Another scheduler will bind it. An autoscaler must not hear of it before its gate is lifted.
    pub is_gated: bool,
}

pub struct Reporter {
    pods: FxHashMap<Name, ShownPod>,
    queues: FxHashMap<Name, Shown>,
    groups: FxHashMap<WorkloadName, Shown>,
    reservations: BTreeMap<Name, ShownReservation>,
    /// Worked out for all queues at once, and kept until each has been looked at.
    queue_statuses: FxHashMap<Name, QueueStatus>,
    foreign: ForeignStatuses,
    elsewhere: Elsewhere,
    timetable: Timetable,
    /// Those with a write on its way that the watch has not shown since. One that it has shown may have a later state
    /// than the answer tells, such as that of an earlier write that came late.
    unseen: FxHashSet<Subject>,
    events: Events,
    pub archive: Archive,
    revision: u64,
    /// Whether the cluster lacks the CRD, which is then the real cause of some reasons.
    lacks_queues: bool,
    lacks_groups: bool,
    lacks_claims: bool,
    /// The resources that DeviceClasses offer under a plain name, by class.
    extended_resources: BTreeMap<Name, Name>,
}

impl Reporter {
    pub fn new(instance: Name) -> Self {
        Self {
            pods: FxHashMap::default(),
            queues: FxHashMap::default(),
            groups: FxHashMap::default(),
            reservations: BTreeMap::new(),
            queue_statuses: FxHashMap::default(),
            foreign: ForeignStatuses::default(),
            elsewhere: Elsewhere::default(),
            timetable: Timetable::default(),
            unseen: FxHashSet::default(),
            events: Events::new(instance),
            archive: Archive::default(),
            revision: 0,
            lacks_queues: false,
            lacks_groups: false,
            lacks_claims: false,
            extended_resources: BTreeMap::new(),
        }
    }

    pub fn saw_pod(&mut self, uid: &Name, unbound: Option<ShownPod>) {
        let Some(shown) = unbound else {
            self.pods.remove(uid);
            return;
        };
        let (cause, nominated) = (shown.cause, shown.nominated.clone());
        if self
            .pods
            .insert(uid.clone(), shown)
            .is_some_and(|before| (before.cause, before.nominated) != (cause, nominated))
        {
            self.timetable.add(Subject::Pod(uid.clone()));
        }
    }

    pub fn saw_queue(&mut self, name: &Name, shown: Option<Shown>) {
        self.unseen.remove(&Subject::Queue(name.clone()));
        if replace(&mut self.queues, name, shown) {
            self.timetable.add(Subject::Queues);
        }
    }

    /// Returns whether it is news.
    pub fn saw_queue_elsewhere(&mut self, kind: Kind, key: &Key, pool: Option<Pool>) -> bool {
        let is_news = self.elsewhere.observe(kind, key, pool);
        if is_news {
            self.reword_pods();
            self.timetable.add(Subject::Queues);
            self.timetable.add(Subject::Foreigners);
        }
        is_news
    }

    pub fn saw_group(&mut self, name: &WorkloadName, shown: Option<Shown>) {
        self.unseen.remove(&Subject::Group(name.clone()));
        if replace(&mut self.groups, name, shown) {
            self.timetable.add(Subject::Group(name.clone()));
        }
    }

    pub fn saw_reservation(&mut self, name: &Name, shown: Option<ShownReservation>) {
        self.unseen.remove(&Subject::Reservation(name.clone()));
        if self.reservations.remove(name) != shown {
            self.timetable.add(Subject::Reservation(name.clone()));
        }
        self.reservations.extend(shown.map(|shown| (name.clone(), shown)));
    }

    pub fn saw_foreign(&mut self, key: ForeignKey, object: Option<ForeignObject>) {
        self.unseen.remove(&Subject::Foreign(key.clone()));
        if self.foreign.saw(key, object) {
            self.timetable.add(Subject::Foreigners);
        }
    }

    pub fn workload_changed(&mut self, id: WorkloadId) {
        self.timetable.add(Subject::Workload(id));
    }

    pub fn workload_nominated(&mut self, id: WorkloadId, now: Time) {
        self.timetable.hasten(Subject::Workload(id), now);
    }

    fn reword_pods(&mut self) {
        let mut uids: Vec<_> = self.pods.keys().cloned().collect();
        uids.sort();
        uids.into_iter().for_each(|uid| self.timetable.add(Subject::Pod(uid)));
    }

    /// Call after each step of the engine.
    pub fn catch_up(&mut self, engine: &Engine, now: Time) {
        if std::mem::replace(&mut self.revision, engine.revision()) != engine.revision() {
            if !self.queues.is_empty() {
                self.timetable.add(Subject::Queues);
            }
            if !self.foreign.is_empty() {
                self.timetable.add(Subject::Foreigners);
            }
            for name in self.reservations.keys() {
                self.timetable.add(Subject::Reservation(name.clone()));
            }
        }
        self.timetable.start_clocks(now);
    }

    pub fn next_due(&self, now: Time) -> Option<Time> {
        if self.events.is_empty() && !self.archive.has_surplus() {
            self.timetable.next_due(now)
        } else {
            Some(now)
        }
    }

    pub fn next(
        &mut self,
        engine: &mut Engine,
        grouping: &Grouping,
        now: Time,
    ) -> Option<(Request, Report)> {
        for _ in 0..LOOKS {
            let Some(subject) = self.timetable.open(now) else {
                return Some((self.events.next().or_else(|| self.archive.next())?, Report::Other));
            };
            let write = match &subject {
                Subject::Workload(id) => self.expand_workload(*id, engine, now),
                Subject::Queues => self.expand_queues(engine, now),
                Subject::Pod(uid) => self.report_pod(uid, engine, now),
                Subject::Queue(name) => self.report_queue(name, now),
                Subject::Group(name) => self.report_group(name, engine, &grouping.pool, now),
                Subject::Reservation(name) => self.report_reservation(name, engine, now),
                Subject::Foreigners => {
                    let changed =
                        self.foreign.survey(engine, (grouping, &self.elsewhere), now).into_iter();
                    changed.for_each(|key| self.timetable.add_due(Subject::Foreign(key), now));
                    None
                }
                Subject::Foreign(key) => (self.foreign.request(key))
                    .map(|(request, status)| (request, Report::Foreign(key.clone(), status))),
            };
            if write.is_none() {
                self.timetable.close(subject, true, now);
            } else if self.timetable.may_write(&subject, now) {
                self.unseen.insert(subject);
                return write;
            }
        }
        None
    }

    pub fn settle(&mut self, report: Report, status: u16, now: Time) {
        let accepted = (200..300).contains(&status);
        let subject = match &report {
            Report::Other => return,
            Report::Foreign(key, _) => Subject::Foreign(key.clone()),
            Report::Pod(uid, ..) => Subject::Pod(uid.clone()),
            Report::Queue(name, _) => Subject::Queue(name.clone()),
            Report::Reservation(name, _) => Subject::Reservation(name.clone()),
            Report::Group(name, _) => Subject::Group(name.clone()),
        };
        let is_shown = self.unseen.remove(&subject) && accepted;
        let note = |shown: Option<&mut Shown>, written| {
            if let Some(shown) = shown.filter(|_| is_shown) {
                shown.status = written;
            }
        };
        match report {
            Report::Other => {}
            Report::Foreign(key, written) => {
                if self.foreign.settle(&key, (written, is_shown), status) {
                    self.timetable.close(subject.clone(), true, now);
                    return self.timetable.add_due(subject, now);
                }
            }
            Report::Pod(uid, cause, nominated) => {
                if let Some(shown) = self.pods.get_mut(&uid).filter(|_| accepted) {
                    (shown.cause, shown.nominated) = (Some(cause), nominated);
                }
            }
            Report::Queue(name, written) => note(self.queues.get_mut(&name), written),
            Report::Reservation(name, written) => {
                note(self.reservations.get_mut(&name).map(|it| &mut it.shown), written)
            }
            Report::Group(name, written) => note(self.groups.get_mut(&name), written),
        }
        self.timetable.close(subject, accepted, now);
    }

    /// Puts the pods whose cause changed on the timetable, with one Event for each cause that is new.
    fn expand_workload(
        &mut self,
        id: WorkloadId,
        engine: &mut Engine,
        now: Time,
    ) -> Option<(Request, Report)> {
        let gang = engine.gang_name(id).cloned();
        gang.iter().for_each(|gang| self.timetable.add_due(Subject::Group(gang.clone()), now));
        let uids: Vec<Name> = engine.unbound_members(id).map(|pod| pod.uid.clone()).collect();
        let mut told: FxHashSet<Cause> =
            uids.iter().filter_map(|uid| self.pods.get(uid)?.cause).collect();
        for uid in uids {
            let subject = Subject::Pod(uid.clone());
            // A write on its way may be about to replace what the pod shows, even if that is true again.
            if self.timetable.contains(&subject) {
                self.timetable.add_due(subject, now);
                continue;
            }
            let Some((pod, wording, _)) = self.news_of(&uid, engine) else { continue };
            if told.insert(wording.cause()) {
                let about = self.face(gang.as_ref(), pod);
                let message = format!("{}: {}", wording.reason, wording.message);
                let event = Event { about, is_warning: true, reason: "FailedScheduling", message };
                if gang.is_some() {
                    self.events.push(event, now)
                } else {
                    self.events.push_if_allowed(event, now)
                }
            }
            self.timetable.add_due(subject, now);
        }
        None
    }

    fn expand_queues(&mut self, engine: &Engine, now: Time) -> Option<(Request, Report)> {
        self.queue_statuses.clear();
        for status in engine.queue_statuses() {
            self.timetable.add_due(Subject::Queue(status.name.clone()), now);
            self.queue_statuses.insert(status.name.clone(), status);
        }
        None
    }

    /// Why a pod waits and its nominated node, if it does not show them already.
    fn news_of(&self, uid: &Name, engine: &mut Engine) -> Option<(PodRef, Wording, Option<Name>)> {
        let shown = self.pods.get(uid)?;
        let (pod, explanation) = engine.explain(uid)?;
        let mut wording = self.word(&explanation, Sight::of(&pod.namespace));
        if shown.is_gated {
            let message = format!("{}: {}", wording.reason, wording.message);
            wording = Wording { reason: GATED, message };
        }
        let nominated = match explanation.figures {
            _ if shown.is_gated => shown.nominated.clone(),
            Figures::Nominated { node } => Some(node),
            // It has its room, and is about to be bound.
            Figures::Holder { .. } => shown.nominated.clone(),
            _ => None,
        };
        (shown.cause != Some(wording.cause()) || shown.nominated != nominated)
            .then_some((pod, wording, nominated))
    }

    fn report_pod(&self, uid: &Name, engine: &mut Engine, now: Time) -> Option<(Request, Report)> {
        let (pod, wording, nominated) = self.news_of(uid, engine)?;
        let shown = &self.pods[uid];
        let mut condition = json!({"type": "PodScheduled", "status": "False", "reason": wording.reason, "message": wording.message});
        if shown.cause.is_none() {
            condition["lastTransitionTime"] = format_second(now).into();
        }
        // The version keeps the patch off a pod that has been bound meanwhile.
        let mut patch = json!({"metadata": {"resourceVersion": shown.version}, "status": {"conditions": [condition]}});
        if nominated != shown.nominated {
            patch["status"]["nominatedNodeName"] = nominated.as_deref().unwrap_or_default().into();
        }
        let request = Request::new("pod-status", "PATCH", pod_path(&pod, "/status"))
            .with(STRATEGIC_PATCH, &patch);
        Some((request, Report::Pod(uid.clone(), wording.cause(), nominated)))
    }

    fn report_queue(&self, name: &Name, now: Time) -> Option<(Request, Report)> {
        let shown = self.queues.get(name)?;
        let queue = self.queue_statuses.get(name)?;
        let problem = queue.problem.clone().map(|reason| self.word(&reason.into(), Sight::NONE));
        let status = status::of_queue(queue, problem, shown, now);
        let request = replace_status("queue-status", &format!("queues/{name}"), shown, &status)?;
        Some((request, Report::Queue(name.clone(), status)))
    }

    fn report_reservation(
        &self,
        name: &Name,
        engine: &Engine,
        now: Time,
    ) -> Option<(Request, Report)> {
        let it = self.reservations.get(name)?;
        let status = reservations::of_own(&engine.reservation_status(name)?, it, now);
        let path = format!("reservations/{name}");
        let request = replace_status("reservation-status", &path, &it.shown, &status)?;
        Some((request, Report::Reservation(name.clone(), status)))
    }

    fn report_group(
        &self,
        name: &WorkloadName,
        engine: &mut Engine,
        pool: &Pool,
        now: Time,
    ) -> Option<(Request, Report)> {
        let (shown, gang) = (self.groups.get(name)?, engine.gang_status(name)?);
        let status = status::of_group(
            &gang,
            gang.explanation.as_ref().map(|each| self.word(each, Sight::of(&name.namespace))),
            shown,
            now,
        );
        let status = status::signed(status, shown, pool)?;
        let path = format!("namespaces/{}/podgroups/{}", name.namespace, name.name);
        Some((
            replace_status("group-status", &path, shown, &status)?,
            Report::Group(name.clone(), status),
        ))
    }
}

/// Returns whether the object is there and differs from what was known of it.
fn replace<K: Clone + Eq + std::hash::Hash>(
    known: &mut FxHashMap<K, Shown>,
    key: &K,
    shown: Option<Shown>,
) -> bool {
    let before = known.remove(key);
    let differs = shown.is_some() && shown != before;
    known.extend(shown.map(|shown| (key.clone(), shown)));
    differs
}

fn replace_status(
    purpose: &'static str,
    path: &str,
    shown: &Shown,
    status: &Value,
) -> Option<Request> {
    // A merge would leave the resources that are no longer used.
    let patch = json!([{"op": "add", "path": "/status", "value": status}]);
    (*status != shown.status).then(|| {
        Request::new(purpose, "PATCH", format!("/apis/{API_VERSION}/{path}/status"))
            .with(JSON_PATCH, &patch)
    })
}
