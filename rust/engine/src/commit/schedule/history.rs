//! Keeping the history of use, and its checkpoint, up to date.

use crate::commit::write::outbox::Intent;
use crate::commit::{Alarm, Engine};
use crate::model::{Checkpoint, Span, Time};
use crate::share::present_shares;

/// The least time between two samples, and between two checkpoints.
const SAMPLING: Span = Span::seconds(1);
const CHECKPOINTING: Span = Span::seconds(60);

#[derive(Default)]
pub struct Sampling {
    /// The version of the ledger that was last sampled.
    version: u64,
    written: Time,
    /// Shares have changed since a checkpoint was last made.
    is_unsaved: bool,
}

impl Engine {
    /// Only what is found before the first step counts. From then on memory is the truth.
    pub fn observe_history(&mut self, checkpoint: Checkpoint) {
        if !self.agenda.begun {
            self.ledger.history.checkpoint = checkpoint;
        }
    }

    pub(crate) fn sample_use(&mut self) {
        let history = &mut self.ledger.history;
        if !history.is_on() {
            return history.checkpoint.entries.clear();
        }
        // A checkpoint from a clock that ran ahead must not stop the sampling.
        let due = history.checkpoint.time.min(self.now) + SAMPLING;
        if due <= self.now || history.checkpoint.time > self.now {
            let shares = present_shares(&self.ledger);
            self.sampling.is_unsaved |=
                self.ledger.history.advance(self.now, self.settings.half_life, shares);
            self.sampling.version = self.ledger.version();
            self.keep_checkpoint();
        } else if self.sampling.version != self.ledger.version() {
            self.agenda.alarms.insert((due, Alarm::Sample));
        }
    }

    pub(crate) fn keep_checkpoint(&mut self) {
        if self.sampling.is_unsaved {
            self.outbox
                .add_at(Intent::Checkpoint, self.now.max(self.sampling.written + CHECKPOINTING));
        }
    }

    pub(crate) fn checkpoint(&mut self) -> Checkpoint {
        (self.sampling.written, self.sampling.is_unsaved) = (self.now, false);
        self.ledger.history.checkpoint.clone()
    }
}
