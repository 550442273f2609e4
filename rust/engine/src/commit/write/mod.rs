//! Handing out writes, and taking in how they ended.
//!
//! What is to be written waits in the [`outbox`] until the caller has room for it. What pods do not
//! show is kept in [`records`], from which a new engine can [`restore`] it.

pub mod outbox;
pub mod records;
pub mod restore;

use std::sync::Arc;

use self::outbox::{Intent, Tries};
use crate::commit::prepare::cards::Presence;
use crate::commit::{ClaimChange, Engine, Evicted, HolderFault};
use crate::model::{
    Amount, Checkpoint, Eviction, Name, PodRef, Portion, Reason, Record, RecordKey, Span, Text,
    Time, WorkloadName,
};
use crate::state::{CardId, PodId, Stage};

/// How long a request whose answer was lost may still take effect: the API server ends any request
/// after a minute.
pub(crate) const DOUBT: Span = Span::seconds(65);

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Bind {
        pod: PodRef,
        node: Name,
        queue: Name,
        protected: bool,
        devices: Vec<Name>,
        /// Its part of each of those, and their size.
        share: Option<(Portion, Option<Amount>)>,
        gang_start: Option<Time>,
        dry_run: bool,
    },
    /// A read. It counts as accepted if the pod is bound, and as refused if it is not.
    Verify {
        pod: PodRef,
    },
    /// A lasting record of evictions, all in one namespace.
    Chronicle {
        pods: Vec<Evicted>,
        why: Arc<Eviction>,
    },
    MarkDisrupted {
        pod: PodRef,
        why: Arc<Eviction>,
    },
    /// `grace` is given if the pod is to have less than its own.
    Delete {
        pod: PodRef,
        grace: Option<Span>,
    },
    /// Keeps a volume for the claim with this UID, if the volume is still at `version`.
    ReserveVolume {
        volume: Name,
        version: Name,
        claim: WorkloadName,
        uid: Name,
        was_free: bool,
    },
    /// Has a volume made for a node, if the claim is still at `version`.
    SelectNode {
        claim: WorkloadName,
        version: Name,
        node: Name,
    },
    /// Changes a claim for devices, if it is still at `version`.
    DeviceClaim {
        claim: WorkloadName,
        uid: Name,
        version: Name,
        change: ClaimChange,
    },
    CreateHolder {
        name: Name,
        node: Name,
    },
    DeleteHolder {
        name: Name,
    },
    /// `None` removes the record.
    Record {
        key: RecordKey,
        record: Option<Box<Record>>,
    },
    Checkpoint(Checkpoint),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It took effect, or something else has made it moot and the facts will show what.
    Accepted,
    /// It certainly did not take effect.
    Refused(Text),
    /// Refused because the object does not exist.
    Absent,
    /// It may have taken effect, and may yet.
    Unknown,
}

/// A write on its way. It must come back through [`Engine::settle`].
#[derive(Debug)]
pub struct Errand {
    pub write: Write,
    intent: Intent,
    serial: u64,
}

impl Engine {
    /// The most urgent write, if any is due.
    pub fn next_errand(&mut self) -> Option<Errand> {
        loop {
            let (intent, tries) = self.outbox.pop()?;
            match self.compose(intent, tries) {
                Some(write) => return Some(Errand { write, intent, serial: tries.serial }),
                None => self.outbox.cancel(intent),
            }
        }
    }

    fn compose(&mut self, intent: Intent, tries: Tries) -> Option<Write> {
        let name = |engine: &Self, pod: PodId| engine.roster.pods[pod].name.clone();
        match intent {
            Intent::Launch(id) => {
                self.launch(id);
                None
            }
            Intent::Bind(pod) if !self.is_sound(pod) => {
                match tries.in_doubt {
                    Some(since) => self.outbox.add_at(Intent::Verify(pod), since + DOUBT),
                    None => self.move_to(pod, Stage::Waiting),
                }
                None
            }
            Intent::Bind(pod) => self.bind(pod, false),
            Intent::Probe(pod) => self.bind(pod, true),
            Intent::Provide(pod) => self.volume_write(pod),
            Intent::DeviceClaim(id) => self.claim_write(id),
            Intent::Verify(pod) => Some(Write::Verify { pod: name(self, pod) }),
            Intent::Mark(pod) => {
                let why = self.roster.member(pod).eviction.clone()?;
                Some(Write::MarkDisrupted { pod: name(self, pod), why })
            }
            Intent::Delete(pod) if self.pardon(pod) => None,
            Intent::Delete(pod) => {
                let (own, most) =
                    (self.roster.member(pod).traits.terms.grace, self.settings.max_grace);
                Some(Write::Delete { pod: name(self, pod), grace: (own > most).then_some(most) })
            }
            Intent::CreateHolder(id)
                if self.ledger.check(self.cards[id].holder.as_ref()?.allocation).is_err() =>
            {
                self.close_card(id, None);
                self.give_up_creation(id, tries);
                None
            }
            Intent::CreateHolder(id) => {
                self.cards.advance_holder(id, Presence::Requested);
                let card = &self.cards[id];
                Some(Write::CreateHolder {
                    name: card.holder.as_ref()?.name.clone(),
                    node: self.ledger[card.node].name.clone(),
                })
            }
            Intent::DeleteHolder(id) => {
                Some(Write::DeleteHolder { name: self.cards[id].holder.as_ref()?.name.clone() })
            }
            Intent::Record(id) => {
                self.records.unchecked.push(id);
                let record = self.outdated_record(id)?.map(Box::new);
                Some(Write::Record { record, key: self.records.entries[id].key.clone() })
            }
            Intent::Chronicle(id) => {
                self.chronicle(id).map(|(pods, why)| Write::Chronicle { pods, why })
            }
            Intent::Checkpoint => Some(Write::Checkpoint(self.checkpoint())),
        }
    }

    /// A dry run may be for a claimant, which has no room of its own yet.
    fn bind(&self, pod: PodId, dry_run: bool) -> Option<Write> {
        let (member, seat) = (
            self.roster.member(pod),
            self.roster.pods[pod].allocation.map(|seat| &self.ledger[seat]),
        );
        let cards = seat.iter().flat_map(|seat| &seat.cards);
        Some(Write::Bind {
            pod: self.roster.pods[pod].name.clone(),
            node: self.ledger[seat.map(|seat| seat.node).or(member.nominated)?].name.clone(),
            protected: member.bound_protected,
            queue: self.roster.account(pod).map(|account| account.queue).unwrap_or_default(),
            devices: cards.filter_map(|&card| self.cards[card].device.clone()).collect(),
            share: seat.and_then(|seat| {
                Some((seat.demand.share?.portion, self.ledger[seat.node].tariff().card_memory))
            }),
            gang_start: self.roster[member.workload].gang.as_ref().and_then(|gang| gang.started),
            dry_run,
        })
    }

    pub fn settle(&mut self, errand: Errand, outcome: Outcome, now: Time) {
        self.now = now;
        let Errand { write, intent, serial } = errand;
        let Some(tries) = self.outbox.tries(intent, serial) else { return };
        let is_done = match (intent, outcome) {
            (_, Outcome::Unknown) => {
                if let Intent::DeviceClaim(id) = intent {
                    self.device_claims[id]
                        .write
                        .iter_mut()
                        .for_each(|write| write.until = now + DOUBT);
                    self.device_claims.touch(id);
                }
                return self.outbox.retry(intent, now, true);
            }
            (Intent::DeviceClaim(id), outcome) => {
                self.settle_claim(id, outcome, tries.in_doubt.is_some())
            }
            (Intent::Bind(pod) | Intent::Probe(pod) | Intent::Verify(pod), outcome) => {
                self.settle_bind(pod, intent, outcome, tries);
                true
            }
            (Intent::Provide(pod), outcome) => {
                self.settle_volume(pod, write, outcome);
                true
            }
            // The mark is a courtesy, and the eviction goes on without it.
            (Intent::Mark(pod), _) => {
                self.outbox.add(Intent::Delete(pod));
                true
            }
            (Intent::Delete(pod), Outcome::Refused(_)) => {
                self.set_due_out(pod, self.roster.pods[pod].due_out.or(Some(now)));
                false
            }
            (Intent::Delete(_), _) => true,
            (Intent::Chronicle(id), _) => {
                self.close_chronicle(id);
                true
            }
            (Intent::Checkpoint, Outcome::Refused(_)) => false,
            (Intent::Checkpoint, _) => {
                self.outbox.cancel(intent);
                return self.keep_checkpoint();
            }
            (Intent::CreateHolder(id), outcome) => {
                self.settle_holder_creation(id, outcome, tries);
                true
            }
            (Intent::DeleteHolder(id), outcome) => self.settle_holder_deletion(id, &outcome),
            (Intent::Record(id), outcome) => {
                let Write::Record { record, .. } = write else {
                    unreachable!("it was made for this")
                };
                self.settle_record(id, record.map(|record| *record), outcome)
            }
            (Intent::Launch(_), _) => unreachable!("a launch is never handed out"),
        };
        if is_done { self.outbox.cancel(intent) } else { self.outbox.retry(intent, now, false) }
    }

    fn settle_bind(&mut self, pod: PodId, intent: Intent, outcome: Outcome, tries: Tries) {
        let refusal = match outcome {
            Outcome::Refused(answer) => {
                Some(Reason::BindRefused { pod: self.roster.pods[pod].name.name.clone(), answer })
            }
            _ => None,
        };
        let member = self.roster.member_mut(pod);
        match (intent, refusal, tries.in_doubt) {
            (Intent::Probe(_), None, _) => {
                member.setback.iter_mut().for_each(|setback| setback.unproven = false);
                let (workload, plan) = (member.workload, member.plan);
                self.agenda.preparing.extend(plan);
                self.roster.touch(workload);
            }
            // If the pod is gone or bound elsewhere, its room stays charged until the facts say so.
            (_, None, _) => self.move_to(pod, Stage::Bound),
            (Intent::Verify(_), Some(_), _) => {
                match member.setback.as_ref().and_then(|each| each.reason.clone()) {
                    Some(earlier) => self.set_back(pod, earlier),
                    None => self.move_to(pod, Stage::Waiting),
                }
            }
            // This try was refused, but an earlier one may have gone through.
            (Intent::Bind(_), Some(refusal), Some(since)) => {
                member.setback.get_or_insert_default().reason = Some(refusal);
                self.outbox.add_at(Intent::Verify(pod), since + DOUBT);
            }
            (_, Some(refusal), _) => self.set_back(pod, refusal),
        }
    }

    fn settle_holder_creation(&mut self, id: CardId, outcome: Outcome, tries: Tries) {
        let Outcome::Refused(answer) = outcome else {
            return self.cards.advance_holder(id, Presence::Exists);
        };
        self.close_card(id, Some(HolderFault::Refused(answer)));
        self.give_up_creation(id, tries);
    }

    /// An earlier try may still make the holder. Its GPU then stays charged until the holder has
    /// been seen and deleted, or is found absent once no try can land any more.
    fn give_up_creation(&mut self, id: CardId, tries: Tries) {
        let Some(since) = tries.in_doubt else { return self.drop_holder(id) };
        self.cards.advance_holder(id, Presence::Exists);
        self.outbox.add_at(Intent::DeleteHolder(id), since + DOUBT);
    }

    /// A holder that has been seen will be seen to go. One that has not may never be, if it came
    /// and went in a gap of the watch, so it is deleted until it is found absent.
    fn settle_holder_deletion(&mut self, id: CardId, outcome: &Outcome) -> bool {
        let seen = self.cards[id].holder.as_ref().is_some_and(|holder| holder.uid.is_some());
        match outcome {
            Outcome::Accepted | Outcome::Absent if seen => {
                self.cards.advance_holder(id, Presence::Terminating)
            }
            Outcome::Absent => self.drop_holder(id),
            _ => return false,
        }
        true
    }
}
