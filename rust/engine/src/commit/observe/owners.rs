//! What passes from an owner to its pods, and from one of its pods to the next: time limits, and
//! the end of its time.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::commit::Engine;
use crate::commit::contend::berths::Berth;
use crate::model::{
    Expiry, Interned, Name, Owner, OwnerSpec, Record, RecordKey, StoredMove, Subject, WorkloadName,
};
use crate::state::{Inherited, PodId, RecordId, Traits};

/// An owner's namespace and UID.
pub type OwnerName = WorkloadName;

/// What is remembered of an owner.
pub struct Estate {
    owner: Owner,
    expiry: Option<Expiry>,
    /// The cluster has shown the expiry, so if its record goes, someone meant it to.
    is_expiry_seen: bool,
    pub berths: Vec<Berth>,
}

pub fn record_key(owner: &OwnerName) -> RecordKey {
    RecordKey { namespace: owner.namespace.clone(), subject: Subject::Owner(owner.name.clone()) }
}

pub fn owner_name(namespace: &Name, owner: &Owner) -> OwnerName {
    OwnerName { namespace: namespace.clone(), name: owner.uid.clone() }
}

impl Engine {
    pub fn observe_owner(&mut self, name: &WorkloadName, spec: Option<OwnerSpec>) {
        let before = match &spec {
            Some(spec) => self.catalog.owners.insert(name.clone(), spec.clone()),
            None => self.catalog.owners.remove(name),
        };
        let [before, after] = [before, spec].map(Option::unwrap_or_default);
        let is_adopted = before.parent != after.parent && !self.estates.is_empty();
        if is_adopted || before.limits != after.limits {
            self.agenda.changed_owners.insert(name.clone());
        }
        self.agenda.stirs +=
            u64::from(before.replacements != after.replacements && !self.lines.is_empty());
    }

    pub(crate) fn observe_estate(&mut self, name: OwnerName, record: Option<&Record>) {
        match record.and_then(|record| record.owner.as_ref().zip(record.expiry)) {
            Some((owner, expiry)) if owner.uid == name.name => {
                self.note_expiry(&name.namespace, owner, expiry);
                self.estates.entry(name).and_modify(|estate| estate.is_expiry_seen = true);
            }
            _ => {
                if let Some(estate) = self
                    .estates
                    .get_mut(&name)
                    .filter(|estate| estate.is_expiry_seen && record.is_none())
                {
                    (estate.expiry, estate.is_expiry_seen) = (None, false);
                    self.agenda.changed_owners.insert(name.clone());
                    self.keep_estate(&name);
                }
            }
        }
    }

    pub(crate) fn owner_of(&self, pod: PodId) -> Option<OwnerName> {
        Some(owner_name(
            &self.roster.pods[pod].name.namespace,
            self.roster.member(pod).owner.as_ref()?,
        ))
    }

    /// The owner that would go on making the pod if its own were made anew.
    pub(crate) fn top_owner_of(&self, pod: PodId) -> Option<(Name, Arc<Owner>)> {
        let name = self.owner_of(pod)?;
        let parent = self.catalog.owners.get(&name).and_then(|spec| spec.parent.clone());
        Some((
            name.namespace,
            parent.map(Arc::new).or(Some(self.roster.member(pod).owner.as_ref()?.share()))?,
        ))
    }

    pub(crate) fn inherited(&self, namespace: &Name, owner: Option<&Owner>) -> Inherited {
        let Some(name) = owner.map(|owner| owner_name(namespace, owner)) else {
            return Inherited::default();
        };
        let spec = self.catalog.owners.get(&name);
        let parent =
            spec.and_then(|spec| spec.parent.as_ref()).map(|parent| owner_name(namespace, parent));
        Inherited {
            limits: spec.map(|spec| spec.limits).unwrap_or_default(),
            expiry: parent.iter().chain([&name]).find_map(|name| self.estates.get(name)?.expiry),
        }
    }

    /// Brings pods up to date with the owners that changed.
    pub(crate) fn apply_inheritance(&mut self) {
        let changed = std::mem::take(&mut self.agenda.changed_owners);
        if changed.is_empty() {
            return;
        }
        let children = self.catalog.owners.iter().filter(|(name, spec)| {
            spec.parent
                .as_ref()
                .is_some_and(|it| changed.contains(&owner_name(&name.namespace, it)))
        });
        let uids: FxHashSet<_> =
            changed.iter().chain(children.map(|(name, _)| name)).map(|it| &it.name).collect();
        // Siblings mostly lie together, and comparing two handles reads neither owner.
        let mut last: Option<(&Interned<Owner>, bool)> = None;
        let heirs = self.roster.pods.iter().filter_map(|(id, pod)| {
            let owner = pod.member.as_ref()?.owner.as_ref()?;
            let known = last.filter(|(it, _)| *it == owner);
            last = known.or_else(|| Some((owner, uids.contains(&owner.uid))));
            last?.1.then_some(id)
        });
        for id in heirs.collect_vec() {
            let member = self.roster.member(id);
            let inherited =
                self.inherited(&self.roster.pods[id].name.namespace, member.owner.as_deref());
            let traits =
                self.interners.traits.intern(Traits { inherited, ..Traits::clone(&member.traits) });
            self.change_traits(id, traits);
        }
    }

    pub(crate) fn estate(&mut self, namespace: &Name, owner: &Owner) -> &mut Estate {
        let empty = || Estate {
            owner: owner.clone(),
            expiry: None,
            is_expiry_seen: false,
            berths: Vec::new(),
        };
        self.estates.entry(owner_name(namespace, owner)).or_insert_with(empty)
    }

    /// For an estate that has changed.
    pub(crate) fn keep_estate(&mut self, name: &OwnerName) {
        if self
            .estates
            .get(name)
            .is_some_and(|estate| estate.expiry.is_none() && estate.berths.is_empty())
        {
            self.estates.remove(name);
        }
        let record = self.records.open(record_key(name));
        self.records.unchecked.push(record);
    }

    pub(crate) fn note_expiry(
        &mut self,
        namespace: &Name,
        owner: &Owner,
        expiry: Expiry,
    ) -> OwnerName {
        let (name, estate) = (owner_name(namespace, owner), self.estate(namespace, owner));
        if estate.expiry.is_none() {
            estate.expiry = Some(expiry);
            self.agenda.changed_owners.insert(name.clone());
            self.keep_estate(&name);
        }
        name
    }

    pub(crate) fn estate_record_id(&self, name: &OwnerName) -> Option<RecordId> {
        self.records.find(&record_key(name))
    }

    pub(crate) fn is_estate_stored(&self, name: &OwnerName) -> bool {
        self.estate_record_id(name).is_none_or(|id| self.outdated_record(id).is_none())
    }

    pub(crate) fn is_estate_refused(&self, name: &OwnerName) -> bool {
        self.estate_record_id(name).is_some_and(|id| self.records.entries[id].refusal.is_some())
    }

    /// An expiry that cannot be stored is given up once the owner has no pods, which is as near to
    /// its being gone as can be told.
    pub(crate) fn forget_if_deserted(&mut self, name: &OwnerName) {
        let mut members = self.roster.pods.iter().filter(|(_, pod)| pod.member.is_some());
        let is_its =
            |(namespace, owner): (Name, Arc<Owner>)| owner_name(&namespace, &owner) == *name;
        if !members.any(|(id, _)| self.top_owner_of(id).is_some_and(is_its))
            && !self.catalog.owners.contains_key(name)
        {
            self.estates.get_mut(name).into_iter().for_each(|estate| estate.expiry = None);
            self.keep_estate(name);
        }
    }

    pub(crate) fn estate_record(&self, name: &OwnerName) -> Record {
        let Some(Estate { owner, expiry, berths, .. }) = self.estates.get(name) else {
            return Record::default();
        };
        let stored = |Berth { hold, pod, until }: &Berth| StoredMove {
            pod: pod.clone(),
            queue: self.ledger[*hold]
                .account
                .as_ref()
                .map(|account| account.queue.clone())
                .unwrap_or_default(),
            hold: self.held_room(*hold),
            until: *until,
        };
        Record {
            owner: Some(owner.clone()),
            expiry: *expiry,
            moves: berths.iter().map(stored).collect(),
            ..Record::default()
        }
    }
}
