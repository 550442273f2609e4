//! Getting a plan's claims their volumes.
//!
//! Muster names a volume for a claim, or a node to make one for, and the cluster does the rest.
//! Neither write can be taken back, so they come last in preparing a plan.

use itertools::Itertools;

use crate::commit::write::outbox::Intent;
use crate::commit::{Alarm, Engine, Notice, Outcome, Write};
use crate::model::{Name, Reason, Span, Time, VolumeFault};
use crate::state::{PlanId, PodId, Provision, Provisioning, Source, VolumeRequest};

/// Between one and two of these after it was sent, a write that has not shown is taken to be lost.
const PATIENCE: Span = Span::seconds(60);

/// How far a claim has come toward the volume that was found for it.
enum Stand {
    /// The object of this version is to be written.
    Due(Name),
    Underway,
    /// The write was made, and has been undone.
    GivenBack,
    /// Something else has taken the volume or the claim.
    Overtaken,
}

impl Engine {
    /// One of a pod's claims that is not bound.
    pub(crate) fn awaited_claim(&self, pod: PodId) -> Option<&Name> {
        let company = self.roster.pods[pod].company.as_ref()?;
        company
            .unbound
            .first()
            .map(|claim| &claim.name)
            .or(company.unready.as_ref().map(|(claim, _)| claim))
    }

    /// Has the writes made that a plan's claims still need, or gives the plan up.
    pub(crate) fn provide(&mut self, id: PlanId) {
        let plan = &mut self.roster.plans[id];
        self.notices.extend(plan.provisioning.is_none().then_some(Notice::Changed(plan.workload)));
        let begin = || Box::new(Provisioning { since: self.now, requests: Default::default() });
        let (since, timeout) =
            (plan.provisioning.get_or_insert_with(begin).since, self.settings.volume_timeout);
        let pods = plan.pods.clone();
        if !pods.iter().all(|&pod| self.is_sound(pod)) {
            return self.abandon(id);
        }
        let is_late = self.passed_or_alarm(since + timeout, Alarm::Plan(id));
        let mut due = Vec::new();
        for pod in pods {
            if let Some(claim) = self.awaited_claim(pod).filter(|_| is_late).cloned() {
                return self.set_back(
                    pod,
                    Reason::Volume { claim, fault: VolumeFault::TimedOut { timeout } },
                );
            }
            for (claim, stand) in
                self.stands(pod).map(|(each, stand)| (each.claim.name.clone(), stand)).collect_vec()
            {
                match stand {
                    Stand::Due(_) => due.push(pod),
                    Stand::Underway => {}
                    Stand::GivenBack => {
                        return self.set_back(
                            pod,
                            Reason::Volume { claim, fault: VolumeFault::GivenBack },
                        );
                    }
                    Stand::Overtaken => return self.abandon(id),
                }
            }
        }
        due.into_iter().for_each(|pod| self.outbox.add(Intent::Provide(pod)));
    }

    /// The next write for one of a planned pod's claims.
    pub(crate) fn volume_write(&mut self, pod: PodId) -> Option<Write> {
        let plan = self.roster.member(pod).plan?;
        let due = self.stands(pod).find_map(|(provision, stand)| match stand {
            Stand::Due(version) => Some((provision.clone(), version)),
            _ => None,
        });
        let Some((Provision { claim, source }, version)) = due else {
            self.agenda.preparing.push(plan);
            return None;
        };
        let request = VolumeRequest { pod, version: version.clone(), is_accepted: false };
        self.roster.plans[plan].provisioning.as_mut()?.requests.insert(claim.clone(), request);
        // Rounded, so that a burst of writes has one alarm.
        let until = Time(0) + Span((self.now.since(Time(0)).0 / PATIENCE.0 + 2) * PATIENCE.0);
        self.agenda.alarms.insert((until, Alarm::VolumeWrites));
        let provision = Provision { claim: claim.clone(), source: source.clone() };
        self.ledger.storage.note_write(provision, version.clone(), until);
        Some(match source {
            Source::Existing(volume) => Write::ReserveVolume {
                was_free: self.ledger.storage.volumes.get(&volume)?.is_free,
                uid: self.ledger.storage.claims.get(&claim)?.uid.clone(),
                claim,
                volume,
                version,
            },
            Source::New { node, .. } => {
                Write::SelectNode { claim, node: self.ledger[node].name.clone(), version }
            }
        })
    }

    pub(crate) fn settle_volume(&mut self, pod: PodId, write: Write, outcome: Outcome) {
        let (Write::ReserveVolume { claim, .. } | Write::SelectNode { claim, .. }, Some(plan)) =
            (write, self.roster.member(pod).plan)
        else {
            return;
        };
        if let Outcome::Refused(answer) = outcome {
            self.ledger.storage.note_refused_write(&claim);
            return self.set_back(
                pod,
                Reason::Volume { claim: claim.name, fault: VolumeFault::Refused(answer) },
            );
        }
        // If the object is gone, the facts will show it.
        let requests = self.roster.plans[plan].provisioning.iter_mut();
        requests
            .filter_map(|each| each.requests.get_mut(&claim))
            .for_each(|request| request.is_accepted = true);
        self.agenda.preparing.push(plan);
    }

    fn stands(&self, pod: PodId) -> impl Iterator<Item = (&Provision, Stand)> {
        let provisions = self.roster.pods[pod]
            .allocation
            .into_iter()
            .flat_map(|seat| &self.ledger[seat].provisions);
        provisions.map(move |each| (each, self.stand(pod, each).unwrap_or(Stand::Overtaken)))
    }

    fn stand(&self, pod: PodId, Provision { claim: name, source }: &Provision) -> Option<Stand> {
        let claim = self.ledger.storage.claims.get(name)?;
        let version = match source {
            Source::Existing(volume) => {
                let volume = self.ledger.storage.volumes.get(volume)?;
                match &volume.kept_for {
                    Some((other, uid)) if other == name && uid.as_ref() == Some(&claim.uid) => {
                        return Some(Stand::Underway);
                    }
                    Some((other, None)) if other == name => &volume.version,
                    _ => volume.is_free.then_some(&volume.version)?,
                }
            }
            Source::New { node, .. } => match &claim.node {
                Some(selected) => {
                    return (*selected == self.ledger[*node].name).then_some(Stand::Underway);
                }
                None => &claim.version,
            },
        };
        let plan = &self.roster.plans[self.roster.member(pod).plan?];
        Some(match plan.provisioning.as_ref().and_then(|each| each.requests.get(name)) {
            // The write was conditional, so any later version that lacks it has had it removed.
            Some(request) if request.is_accepted && request.version != *version => Stand::GivenBack,
            Some(request) if request.is_accepted || request.pod != pod => Stand::Underway,
            _ => Stand::Due(version.clone()),
        })
    }
}
