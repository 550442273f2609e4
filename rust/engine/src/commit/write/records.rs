//! Records: what a new engine could not tell from pods.
//!
//! Before the first step a record is taken as memory. After it, memory is the truth, and a record
//! that differs is written again.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use super::outbox::Intent;
use crate::commit::{Alarm, Engine, Outcome};
use crate::model::{HeldDevices, HeldRoom, Record, RecordKey, Span, Subject, Text, WorkloadName};
use crate::state::{Allocation, AllocationId, Grant, RecordId, Stage, Workload, WorkloadId};

/// A gang that is deleted pod by pod, or repaired at once, is partial for a moment. That is not
/// worth a write.
const DELAY: Span = Span(200);

pub struct Entry {
    pub key: RecordKey,
    /// As the cluster has it.
    pub stored: Option<Record>,
    /// The answer to the last write, if that was refused.
    pub refusal: Option<Text>,
    /// The workloads that have taken room which it holds for moved pods.
    heirs: Vec<WorkloadId>,
}

#[derive(Default)]
pub struct Records {
    pub entries: SlotMap<RecordId, Entry>,
    by_key: FxHashMap<RecordKey, RecordId>,
    /// Those to compare with memory at the end of the step.
    pub unchecked: Vec<RecordId>,
}

impl Records {
    pub fn find(&self, key: &RecordKey) -> Option<RecordId> {
        self.by_key.get(key).copied()
    }

    pub fn note_heir(&mut self, key: &RecordKey, heir: WorkloadId) {
        let id = self.open(key.clone());
        self.entries[id].heirs.push(heir);
        self.entries[id].heirs.dedup();
    }

    pub fn open(&mut self, key: RecordKey) -> RecordId {
        *self.by_key.entry(key).or_insert_with_key(|key| {
            self.entries.insert(Entry {
                key: key.clone(),
                stored: None,
                refusal: None,
                heirs: Vec::new(),
            })
        })
    }
}

impl Engine {
    pub fn observe_record(&mut self, key: &RecordKey, record: Option<Record>) {
        let name =
            |name: &_| WorkloadName { namespace: key.namespace.clone(), name: Clone::clone(name) };
        match &key.subject {
            Subject::Gang(gang) if !self.agenda.begun => {
                let id = self.roster.gang_id(&name(gang));
                let gang = self.roster[id].gang_mut();
                gang.broken_since = record.as_ref().and_then(|record| record.broken_since);
                gang.departed = record.as_ref().and_then(|record| record.departed.clone());
                (gang.bereaved, gang.restoring) = (gang.broken_since.is_some(), true);
            }
            Subject::Owner(uid) => self.observe_estate(name(uid), record.as_ref()),
            Subject::Gang(_) | Subject::Pod(_) => {}
        }
        let id = self.records.open(key.clone());
        self.note_stored(id, record);
    }

    fn note_stored(&mut self, id: RecordId, record: Option<Record>) {
        let entry = &mut self.records.entries[id];
        (entry.stored, entry.refusal) = (record, None);
        entry.heirs.retain(|&id| self.roster.workloads.contains_key(id));
        self.note_record_news(id);
    }

    fn note_record_news(&mut self, id: RecordId) {
        self.records.unchecked.push(id);
        let key = &self.records.entries[id].key;
        if let Some(workload) = self.subject_of(key) {
            self.roster[workload].record = Some(id);
            self.roster.touch(workload);
        } else if matches!(key.subject, Subject::Owner(_)) {
            std::mem::take(&mut self.agenda.awaiting_owners)
                .into_iter()
                .for_each(|id| self.roster.touch(id));
        }
    }

    /// Returns whether the write is done with.
    pub(crate) fn settle_record(
        &mut self,
        id: RecordId,
        record: Option<Record>,
        outcome: Outcome,
    ) -> bool {
        let Outcome::Refused(answer) = outcome else {
            self.note_stored(id, record);
            return true;
        };
        if self.records.entries[id].refusal.replace(answer).is_none() {
            self.note_record_news(id);
        } else if let RecordKey { namespace, subject: Subject::Owner(name) } =
            self.records.entries[id].key.clone()
        {
            self.forget_if_deserted(&WorkloadName { namespace, name });
        }
        false
    }

    pub(crate) fn subject_of(&self, key: &RecordKey) -> Option<WorkloadId> {
        match &key.subject {
            Subject::Gang(name) => self
                .roster
                .find_gang(&WorkloadName { namespace: key.namespace.clone(), name: name.clone() }),
            Subject::Pod(uid) => {
                let pod = &self.roster.pods[self.roster.find_pod(uid)?];
                let id =
                    pod.member.as_ref().filter(|_| pod.name.namespace == key.namespace)?.workload;
                self.roster[id].gang.is_none().then_some(id)
            }
            Subject::Owner(_) => None,
        }
    }

    /// Has a workload's record brought up to date, if it has or needs one.
    pub(crate) fn keep_record(&mut self, id: WorkloadId) {
        let workload = &self.roster[id];
        let has_memories = workload.claim.is_some()
            || workload
                .gang
                .as_ref()
                .is_some_and(|gang| gang.broken_since.is_some() || gang.departed.is_some());
        let mut record =
            workload.record.filter(|&record| self.records.entries.contains_key(record));
        if record.is_none() && has_memories {
            let subject = match (&workload.gang, workload.members.first()) {
                (None, Some(&pod)) => Subject::Pod(self.roster.pods[pod].name.uid.clone()),
                _ => Subject::Gang(workload.name.name.clone()),
            };
            record = Some(
                self.records
                    .open(RecordKey { namespace: workload.name.namespace.clone(), subject }),
            );
        }
        self.roster[id].record = record;
        self.records.unchecked.extend(record);
    }

    pub(crate) fn check_records(&mut self) {
        let mut ids = std::mem::take(&mut self.records.unchecked);
        ids.sort_unstable();
        ids.dedup();
        for id in ids {
            let Some(entry) = self.records.entries.get(id) else { continue };
            if self.outbox.contains(Intent::Record(id)) {
                continue;
            }
            if self.outdated_record(id).is_some() {
                let claim =
                    self.subject_of(&entry.key).and_then(|id| self.roster[id].claim.as_ref());
                let is_awaited = matches!(entry.key.subject, Subject::Owner(_))
                    || claim.is_some_and(|claim| !claim.doomed.is_empty());
                match is_awaited {
                    true => self.outbox.add(Intent::Record(id)),
                    false => self.outbox.add_at(Intent::Record(id), self.now + DELAY),
                }
            } else if self.is_lingering(id) {
                self.agenda
                    .alarms
                    .insert((self.now.whole_second() + Span::seconds(1), Alarm::Record(id)));
            } else if entry.stored.is_none() {
                self.records.by_key.remove(&entry.key);
                self.records.entries.remove(id);
            }
        }
    }

    /// What to write, if that differs from what is stored.
    pub(crate) fn outdated_record(&self, id: RecordId) -> Option<Option<Record>> {
        let Entry { key, stored, .. } = self.records.entries.get(id)?;
        let record = match (self.subject_of(key), &key.subject) {
            (Some(id), _) => self.workload_record(id, stored.as_ref()),
            (None, Subject::Owner(uid)) => self.estate_record(&WorkloadName {
                namespace: key.namespace.clone(),
                name: uid.clone(),
            }),
            (None, _) => Record::default(),
        };
        let known = |each| stored.as_ref().is_some_and(|stored| stored.moves.contains(each));
        let has_news = record.claim.is_some()
            || !record.moves.iter().all(known)
            || record.expiry != stored.as_ref().and_then(|stored| stored.expiry);
        if !has_news && self.is_lingering(id) {
            return None;
        }
        Some(Some(record).filter(|record| *record != Record::default()))
            .filter(|record| record != stored)
    }

    /// What is stored stays for as long as a new engine would need it: a claim to finish an
    /// eviction, and a move until the replacement is bound or has a stored claim of its own.
    fn is_lingering(&self, id: RecordId) -> bool {
        let Entry { stored: Some(stored), heirs, .. } = &self.records.entries[id] else {
            return false;
        };
        let is_unsafe = |heir: &Workload| {
            let own = heir
                .record
                .and_then(|id| self.records.entries.get(id)?.stored.as_ref()?.claim.as_ref());
            own.is_none()
                && (heir.claim.is_some() || heir.count(&[Stage::Planned, Stage::Binding]) > 0)
        };
        stored.claim.as_ref().is_some_and(|claim| self.is_stopping(claim))
            || heirs.iter().filter_map(|&id| self.roster.workloads.get(id)).any(is_unsafe)
    }

    fn workload_record(&self, id: WorkloadId, stored: Option<&Record>) -> Record {
        let workload = &self.roster[id];
        let broken_since = workload.gang.as_ref().and_then(|gang| gang.broken_since);
        // Until its evictions are through, the record is what would tell a new engine to finish
        // them.
        let mut leaving = self.roster.members_at(id, &[Stage::Leaving]);
        if let Some(stored) =
            stored.filter(|stored| stored.broken_since.is_some() && broken_since.is_none())
            && workload.claim.is_none()
            && leaving.any(|pod| self.roster.member(pod).eviction.is_some())
        {
            return stored.clone();
        }
        // And until its binds are through, the claim is what would keep the room.
        let is_binding = workload.count(&[Stage::Planned, Stage::Binding]) > 0;
        let holds = workload.holds.iter().filter(|_| broken_since.is_some());
        let claim = self.stored_claim(id).or_else(|| stored.filter(|_| is_binding)?.claim.clone());
        Record {
            broken_since,
            departed: workload.gang.as_ref().and_then(|gang| gang.departed.clone()),
            holds: holds.map(|&hold| self.held_room(hold)).collect(),
            pod: (claim.is_some() && workload.gang.is_none()).then(|| workload.name.name.clone()),
            claim,
            ..Record::default()
        }
    }

    pub(crate) fn held_room(&self, hold: AllocationId) -> HeldRoom {
        let Allocation { node, demand, grants, .. } = &self.ledger[hold];
        let devices = |grant: &Arc<Grant>| HeldDevices {
            claim: grant.claim.clone(),
            takes: grant.allotment.takes.iter().filter(|take| !take.is_admin).cloned().collect(),
        };
        HeldRoom {
            node: self.ledger[*node].name.clone(),
            demand: demand.share(),
            devices: grants.iter().map(devices).collect(),
        }
    }
}
