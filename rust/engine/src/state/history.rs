//! Past use of the surplus, as a mean that decays.

use std::collections::BTreeMap;

use crate::model::{Checkpoint, Name, Party, Span, Time};

/// Less than this is forgotten, and is no change.
const NEGLIGIBLE: f64 = 1e-7;
/// The most parties that are remembered, so that a checkpoint fits one object.
const MOST_PARTIES: usize = 5000;

#[derive(Default)]
pub struct History {
    /// How much the past counts. At zero, nothing is remembered.
    pub strength: f64,
    pub checkpoint: Checkpoint,
}

impl History {
    pub fn is_on(&self) -> bool {
        self.strength > 0.0
    }

    pub fn past(&self, queue: &Name, tenant: Option<&Name>) -> f64 {
        if !self.is_on() {
            return 0.0;
        }
        let party = Party { queue: queue.clone(), tenant: tenant.cloned() };
        self.checkpoint.entries.get(&party).map_or(0.0, |each| each.past)
    }

    /// What is added to a party's present share when turns are given out.
    pub fn handicap(&self, queue: &Name, tenant: Option<&Name>) -> f64 {
        self.strength * self.past(queue, tenant)
    }

    /// Lets time pass at the shares that were last noted, and notes the present ones. Returns
    /// whether they differ.
    pub fn advance(
        &mut self,
        now: Time,
        half_life: Span,
        mut shares: BTreeMap<Party, f64>,
    ) -> bool {
        let Checkpoint { time, entries } = &mut self.checkpoint;
        let kept = 0.5f64.powf(now.since(*time).0 as f64 / half_life.0.max(1) as f64);
        *time = now;
        let mut changed = false;
        entries.retain(|party, each| {
            let share = shares.remove(party).unwrap_or(0.0);
            changed |= (share - each.share).abs() > NEGLIGIBLE;
            (each.past, each.share) = (each.share + (each.past - each.share) * kept, share);
            each.past.max(share) > NEGLIGIBLE
        });
        for (party, share) in shares.into_iter().filter(|&(_, share)| share > NEGLIGIBLE) {
            if entries.len() >= MOST_PARTIES {
                let idle = entries.iter().filter(|(_, each)| each.share == 0.0);
                let faintest = idle.min_by(|(_, one), (_, other)| one.past.total_cmp(&other.past));
                let Some(faintest) = faintest.map(|(party, _)| party.clone()) else { break };
                entries.remove(&faintest);
            }
            entries.entry(party).or_default().share = share;
            changed = true;
        }
        changed
    }
}
