//! What becomes of a pod's room and its errands as it moves from stage to stage.

use crate::commit::write::outbox::Intent;
use crate::commit::{Engine, Notice};
use crate::model::Eviction;
use crate::state::{PodId, Stage};

impl Engine {
    /// Charges a member's room to the account that it has now.
    pub(crate) fn follow_account(&mut self, id: PodId) {
        if let Some(allocation) = self.roster.pods[id].allocation {
            self.meter.touch(id);
            let account = self.roster.account(id);
            self.ledger.amend(allocation, |allocation| allocation.account = account);
        }
    }

    /// Releases a pod's room, if it has any.
    pub(crate) fn unseat(&mut self, id: PodId) {
        let pod = &mut self.roster.pods[id];
        let Some(allocation) = pod.allocation.take() else { return };
        let released = self.ledger.release(allocation);
        self.meter.touch(id);
        if !released.grants.is_empty() {
            self.device_claims.touch_those_of(pod);
            self.companies.outdated.push(id);
        }
        self.field = None;
        released.cards.iter().for_each(|&card| self.cards.touch(card));
    }

    /// Takes a member to any stage but `Planned` and `Binding`, with all that follows for its room
    /// and its errands. One that was `Planned` takes its whole plan with it.
    pub(crate) fn move_to(&mut self, id: PodId, stage: Stage) {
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
            let uid = &self.roster.pods[id].name.uid;
            // Another scheduler may bind an admitted pod before its release is answered.
            let is_own = self.roster.member(id).traits.shape.rules.site.is_none();
            self.notices
                .extend((stage == Stage::Bound && is_own).then(|| Notice::Bound(uid.clone())));
        }
        self.roster.set_stage(id, stage);

        let was_placed = Stage::PLACED.contains(&before);
        let member = self.roster.member_mut(id);
        let (workload, was_doomed) = (member.workload, std::mem::take(&mut member.is_doomed));
        // Only a pod that lost its card may be needed back where it was.
        let is_dismissed =
            member.eviction.as_deref().is_some_and(|why| !matches!(why, Eviction::CardLost { .. }));
        member.credited = stage == Stage::Succeeded && (was_placed || before == Stage::Leaving);
        if member.setback.is_some() {
            self.outbox.cancel(Intent::Probe(id));
        }
        if was_doomed && !is_dismissed {
            self.cancel_berth(id);
        }
        if self.roster[workload].record.is_some() {
            self.roster.touch(workload);
        }
        if stage == Stage::Bound {
            self.roster.member_mut(id).setback = None;
            self.roster[workload].letdowns = None;
            return;
        }
        let keeps_room = stage == Stage::Leaving;
        if keeps_room {
            self.follow_tenure(id)
        } else {
            self.call_off_eviction(id)
        }
        if was_placed && stage != Stage::Succeeded && !is_dismissed {
            self.hold_place_of(id);
        }
        if !keeps_room {
            let member = self.roster.member_mut(id);
            (member.charged_to, member.since) = (None, None);
            self.set_due_out(id, None);
            self.unseat(id);
        }
    }
}
