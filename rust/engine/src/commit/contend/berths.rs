//! The destinations of moved pods. A *berth* is kept with the pod's owner until the replacement
//! comes, and then becomes that one's claim.

use itertools::Itertools;

use crate::commit::observe::owners::{OwnerName, owner_name, record_key};
use crate::commit::{Alarm, Engine};
use crate::model::{ClaimKind, Name, Owner, StoredMove, Time, Want};
use crate::state::{Account, Allocation, AllocationId, Claim, PodId, Stage, Tenure, WorkloadId};

/// Room that is held for the replacement of a moved pod.
pub struct Berth {
    pub hold: AllocationId,
    /// The moved pod's UID.
    pub pod: Name,
    pub until: Time,
}

impl Engine {
    pub(crate) fn reserve_berth(&mut self, id: PodId, hold: Allocation) {
        let (pod, member) = (self.roster.pods[id].name.clone(), self.roster.member(id));
        let Some(owner) = member.owner.clone() else { return };
        let until = self.now + self.grace_of(id) + self.settings.move_timeout;
        let berth = Berth { hold: self.ledger.charge(hold), pod: pod.uid, until };
        self.add_berth(&pod.namespace, &owner, berth);
    }

    fn add_berth(&mut self, namespace: &Name, owner: &Owner, berth: Berth) {
        self.agenda.alarms.insert((berth.until, Alarm::Berths));
        self.agenda.berths += 1;
        self.estate(namespace, owner).berths.push(berth);
        self.keep_estate(&owner_name(namespace, owner));
    }

    /// A pod that still runs was not moved after all, and room that is taken has most likely been
    /// taken by its replacement.
    pub(crate) fn restore_berths(
        &mut self,
        namespace: &Name,
        owner: &Owner,
        moves: Vec<StoredMove>,
    ) {
        for StoredMove { pod, queue, hold, until } in moves {
            let account = Account { queue, protected: false, tenant: None };
            if !self.still_runs(&pod)
                && let Some(hold) = self.restore_hold(&hold, &account, Tenure::Held)
            {
                match self.ledger.check(hold) {
                    Ok(()) => self.add_berth(namespace, owner, Berth { hold, pod, until }),
                    Err(_) => _ = self.ledger.release(hold),
                }
            }
        }
        self.roster.touch_where(|workload| {
            workload.name.namespace == *namespace && workload.count(&[Stage::Waiting]) > 0
        });
    }

    fn still_runs(&self, uid: &str) -> bool {
        self.roster.find_pod(uid).is_some_and(|pod| self.roster.stage(pod) == Some(Stage::Bound))
    }

    /// Whether the moved pod's deletion has been seen. Until then it may yet be left running.
    fn is_open(&self, berth: &Berth) -> bool {
        let pod = self.roster.find_pod(&berth.pod).map(|id| &self.roster.pods[id]);
        pod.and_then(|pod| pod.member.as_ref()).is_none_or(|member| match member.stage {
            Stage::Leaving => member.eviction.is_none(),
            stage => stage != Stage::Bound,
        })
    }

    pub(crate) fn has_berth(&self, pod: PodId) -> bool {
        let estate = self.owner_of(pod).and_then(|owner| self.estates.get(&owner));
        estate.is_some_and(|it| it.berths.iter().any(|it| it.pod == self.roster.pods[pod].name.uid))
    }

    pub(crate) fn cancel_berth(&mut self, pod: PodId) {
        let uid = self.roster.pods[pod].name.uid.clone();
        self.owner_of(pod).inspect(|owner| self.release_berths(owner, |berth| berth.pod == uid));
    }

    pub(crate) fn release_lapsed_berths(&mut self) {
        let now = self.now;
        for owner in self.estates.keys().cloned().sorted() {
            self.release_berths(&owner, |berth| berth.until <= now);
        }
    }

    fn release_berths(&mut self, owner: &OwnerName, is_over: impl Fn(&Berth) -> bool) {
        let berths = self.estates.get_mut(owner).into_iter();
        let over = berths
            .flat_map(|estate| estate.berths.extract_if(.., |berth| is_over(berth)))
            .collect_vec();
        if !over.is_empty() {
            self.agenda.berths -= over.len();
            over.into_iter().for_each(|berth| _ = self.ledger.release(berth.hold));
            self.keep_estate(owner);
        }
    }

    /// Makes a claim of the berths that wait for these pods.
    pub(crate) fn take_berths(&mut self, id: WorkloadId, want: &Want) {
        let workload = &self.roster[id];
        if self.agenda.berths == 0 || workload.claim.is_some() {
            return;
        }
        let pods = want
            .offers()
            .into_iter()
            .flat_map(|offer| workload.cohorts[offer.cohort].waiting())
            .collect_vec();
        let mut holds = Vec::new();
        for pod in pods {
            let Some(owner) = self.owner_of(pod) else { continue };
            let demand = &self.roster.member(pod).traits.shape.demand;
            let is_its =
                |berth: &Berth| self.ledger[berth.hold].demand == *demand && self.is_open(berth);
            let Some(index) =
                self.estates.get(&owner).and_then(|estate| estate.berths.iter().position(is_its))
            else {
                continue;
            };
            holds.extend(
                self.estates.get_mut(&owner).map(|estate| estate.berths.remove(index).hold),
            );
            self.keep_estate(&owner);
            self.records.note_heir(&record_key(&owner), id);
        }
        if !holds.is_empty() {
            self.agenda.berths -= holds.len();
            self.roster[id].claim = Some(Box::new(Claim::new(ClaimKind::Evicting, holds)));
        }
    }
}
