//! What becomes of a pod's room and its errands as it moves from stage to stage.

use super::outbox::Intent;
use super::{Engine, Notice};
use crate::model::Eviction;
use crate::state::{PodId, Stage, Tenure};

impl Engine {
    /// Charges a member's room to the account that it has now.
    pub(super) fn follow_account(&mut self, id: PodId) {
        if let Some(allocation) = self.roster.pods[id].allocation {
            let account = self.roster.account(id);
            self.ledger.amend(allocation, |allocation| allocation.account = account);
        }
    }

    /// Releases a pod's room, if it has any.
    pub(super) fn unseat(&mut self, id: PodId) {
        let pod = &mut self.roster.pods[id];
        let Some(allocation) = pod.allocation.take() else { return };
        let released = self.ledger.release(allocation);
        pod.repulsions
            .drain(..)
            .for_each(|repulsion| self.repellers.remove(&repulsion, released.node));
        released.cards.iter().for_each(|&card| self.cards.touch(card));
    }

    /// Takes a member to any stage but `Planned` and `Binding`, with all that follows for its room
    /// and its errands. One that was `Planned` takes its whole plan with it.
    pub(super) fn move_to(&mut self, id: PodId, stage: Stage) {
        if stage != Stage::Planned {
            self.abandon_plan_of(id);
        }
        let before = self.roster.member(id).stage;
        if before == stage {
            return;
        }
        if before == Stage::Binding {
            self.outbox.cancel(Intent::Bind(id));
            self.outbox.cancel(Intent::Verify(id));
            self.notices.extend((stage == Stage::Bound).then_some(Notice::Bound));
        }
        self.roster.set_stage(id, stage);

        let was_placed = Stage::PLACED.contains(&before);
        let allocation = self.roster.pods[id].allocation;
        let member = self.roster.member_mut(id);
        member.credited = stage == Stage::Succeeded && was_placed;
        if stage == Stage::Bound {
            member.setback = None;
            return;
        }
        let keeps_room = stage == Stage::Leaving;
        match allocation {
            Some(allocation) if keeps_room => {
                self.ledger.amend(allocation, |each| each.tenure = Tenure::Leaving)
            }
            _ => self.call_off_eviction(id),
        }
        if was_placed && stage != Stage::Succeeded {
            self.hold_place_of(id);
        }
        if !keeps_room {
            self.roster.member_mut(id).charged_to = None;
            self.unseat(id);
        }
    }

    /// Marks a pod as disrupted, then deletes it. Its room is free later, and now only once it is gone.
    pub(super) fn evict(&mut self, id: PodId, why: Eviction) {
        self.move_to(id, Stage::Leaving);
        self.roster.member_mut(id).eviction = Some(Box::new(why.clone()));
        self.outbox.add(Intent::Mark(id));
        self.notices.push(Notice::Evicting { pod: self.roster.pods[id].name.clone(), why });
    }

    pub(super) fn call_off_eviction(&mut self, id: PodId) {
        if self.roster.member_mut(id).eviction.take().is_some() {
            self.outbox.cancel(Intent::Mark(id));
            self.outbox.cancel(Intent::Delete(id));
        }
    }
}
