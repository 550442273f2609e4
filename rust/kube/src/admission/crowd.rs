//! A bound on the stand-ins that wait. A suspended job costs its author one small object however large it is, and
//! must not cost Muster all its memory.

use std::collections::BTreeMap;

use muster_engine::model::{Name, Time};
use rustc_hash::FxHashMap;

use super::application::Application;
use super::desk::Desk;

/// In one namespace.
pub const MOST_WAITING: usize = 200_000;

#[derive(Default)]
struct Crowd {
    waiting: usize,
    /// The jobs that are kept out, oldest first, with how many pods each has.
    outside: BTreeMap<(Time, Name), usize>,
}

#[derive(Default)]
pub struct Crowds(FxHashMap<Name, Crowd>);

impl Crowds {
    /// How many stand-ins a job may have, if it has `own` now.
    pub fn space(&self, job: &Application, own: usize) -> usize {
        let waiting = self.0.get(job.namespace()).map_or(0, |crowd| crowd.waiting);
        MOST_WAITING.saturating_sub(waiting - own)
    }

    /// `kept_out` is how many pods it would have, if it found no space.
    pub fn update(
        &mut self,
        job: &Application,
        [before, after]: [usize; 2],
        kept_out: Option<usize>,
        desk: &mut Desk,
    ) {
        let namespace = job.namespace();
        let (crowd, key) =
            (self.0.entry(namespace.clone()).or_default(), (job.created, job.uid().clone()));
        crowd.waiting = crowd.waiting + after - before;
        crowd.outside.remove(&key);
        crowd.outside.extend(kept_out.map(|pods| (key, pods)));
        match crowd.outside.first_key_value() {
            Some(((_, next), pods)) if crowd.waiting + pods <= MOST_WAITING => desk.stir(next),
            None if crowd.waiting == 0 => _ = self.0.remove(namespace),
            _ => {}
        }
    }
}
