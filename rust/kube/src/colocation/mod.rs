//! What nodes really use: where the figures come from ([`polling`], or the agents' NodeUsage objects), and the room
//! that is reclaimed by them ([`overcommit`]).

mod overcommit;
mod polling;

use muster_engine::Engine;
use muster_engine::model::{Amount, Name, Time};

use self::overcommit::Overcommit;
pub use self::overcommit::{Batch, ShownNode, publication};
use self::polling::{Poll, Polling};
use crate::names;
use crate::settings::{self, Load, LoadSource};
use crate::write::Request;

#[derive(Default)]
pub struct Colocation {
    source: LoadSource,
    polling: Polling,
    pub overcommit: Overcommit,
}

/// A request on its way.
pub enum Chore {
    Poll(Poll),
    /// With the node's name, and what it is to show.
    Publish(Name, Option<Batch>),
}

impl Colocation {
    pub fn configure(&mut self, load: &Load, overcommit: settings::Overcommit) {
        self.source = load.source;
        self.polling.interval = (load.source == LoadSource::Metrics).then_some(load.interval);
        self.overcommit.configure(overcommit);
    }

    pub fn listens_to_agents(&self) -> bool {
        self.source == LoadSource::Agent
    }

    pub fn next(&mut self, now: Time) -> Option<(Request, Chore)> {
        let poll = self.polling.next(now).map(|(request, poll)| (request, Chore::Poll(poll)));
        poll.or_else(|| self.overcommit.next(now))
    }

    /// Returns whether the answer is worth a line in the log.
    pub fn settle(
        &mut self,
        chore: Chore,
        (status, body): (u16, &[u8]),
        engine: &mut Engine,
        now: Time,
    ) -> bool {
        let is_accepted = (200..300).contains(&status);
        match chore {
            Chore::Poll(poll) => !self.polling.settle(poll, is_accepted.then_some(body), engine),
            Chore::Publish(node, batch) => {
                self.overcommit.settle(&node, is_accepted.then_some(batch), now);
                !is_accepted && status != 404
            }
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.polling.next_due().into_iter().chain(self.overcommit.next_due()).min()
    }
}

impl Chore {
    /// For when it is sent. A kubelet would fail a pod that is bound after that to room which it withdraws.
    pub fn foretell(&self, engine: &mut Engine) {
        let Self::Publish(node, batch) = self else { return };
        for (name, amount) in names::BATCH.into_iter().zip(batch.unwrap_or_default().0) {
            engine.foresee_shrinking(node, &names::resource(name), Amount::units(amount));
        }
    }
}
