//! Gated pods that were given room together. They pass their gates together too, or go back together.

use std::collections::BTreeSet;

use muster_engine::model::{Name, Span, Time};
use rustc_hash::FxHashMap;

use super::application::Application;
use super::booking::{Grant, Phase, Verdict};
use super::desk::Desk;

/// How long the writes to the last of them may take.
const PATIENCE: Span = Span::seconds(60);

struct Batch {
    members: BTreeSet<Name>,
    since: Time,
    /// Once it is given, it holds for all.
    outcome: Option<Verdict>,
}

/// By the id of their grant.
#[derive(Default)]
pub struct Batches(FxHashMap<Name, Batch>);

fn grant_of(application: Option<&Application>) -> Option<&Grant> {
    application.filter(|it| it.job().is_none() && !it.is_over)?.booking.grant.as_ref()
}

impl Batches {
    pub fn follow(
        &mut self,
        uid: &Name,
        [before, after]: [Option<&Application>; 2],
        desk: &mut Desk,
        now: Time,
    ) {
        let [left, joined] = [before, after].map(|it| grant_of(it).map(|grant| &grant.id));
        if let Some(id) = left.filter(|_| left != joined) {
            self.0.get_mut(id).map(|batch| batch.members.remove(uid));
            self.decide(
                id,
                Verdict::Retry("another pod of its group was not admitted".into()),
                desk,
            );
            if self.0.get(id).is_some_and(|batch| batch.members.is_empty()) {
                self.0.remove(id);
            }
        }
        let Some(id) = joined else { return };
        let empty = || Batch { members: BTreeSet::new(), since: now, outcome: None };
        self.0.entry(id.clone()).or_insert_with(empty).members.insert(uid.clone());
        if after.is_some_and(|it| it.booking.phase == Phase::Admitted) {
            self.decide(id, Verdict::Ready, desk);
        } else if Grant::leader(id) != *uid {
            // It is the one that asks for their nodes.
            desk.stir(&Grant::leader(id));
        }
    }

    pub fn decide(&mut self, grant: &Name, outcome: Verdict, desk: &mut Desk) {
        if let Some(batch) = self.0.get_mut(grant).filter(|batch| batch.outcome.is_none()) {
            batch.outcome = Some(outcome);
            batch.members.iter().for_each(|uid| desk.stir(uid));
        }
    }

    pub fn outcome(&self, grant: &Grant) -> Option<&Verdict> {
        self.0.get(&grant.id)?.outcome.as_ref()
    }

    pub fn members<'a>(
        &'a self,
        grant: &Grant,
        desk: &'a Desk,
    ) -> impl Iterator<Item = &'a Application> + use<'a> {
        let members = self.0.get(&grant.id).into_iter().flat_map(|batch| &batch.members);
        members.filter_map(|uid| Some(&**desk.applications.get(uid)?))
    }

    /// What the checks say of one of them, as far as the others let it, and when that could change by itself.
    pub fn verdict(
        &self,
        own: &Application,
        grant: &Grant,
        desk: &Desk,
        now: Time,
    ) -> (Verdict, Option<Time>) {
        let (verdict, Some(batch)) = (own.verdict(), self.0.get(&grant.id)) else {
            return (Verdict::Pending, None);
        };
        let deadline = batch.since + PATIENCE;
        match batch.members.len() > grant.fellows {
            _ if verdict > Verdict::Pending => (verdict, None),
            true if self.members(grant, desk).all(|it| it.verdict() == Verdict::Ready) => {
                (Verdict::Ready, None)
            }
            true => (Verdict::Pending, None),
            false if deadline > now => (Verdict::Pending, Some(deadline)),
            false => {
                (Verdict::Retry("not every pod of its group could be given its room".into()), None)
            }
        }
    }
}
