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
struct Headcount {
    waiting: usize,
    /// The jobs that are kept out, oldest first, with how many pods each has.
    outside: BTreeMap<(Time, Name), usize>,
}

#[derive(Default)]
pub struct Headcounts(FxHashMap<Name, Headcount>);

impl Headcounts {
    /// How many stand-ins a job may have, if it has `own` now.
    pub fn space(&self, job: &Application, own: usize) -> usize {
        let waiting = self.0.get(job.namespace()).map_or(0, |headcount| headcount.waiting);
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
        let (headcount, key) =
            (self.0.entry(namespace.clone()).or_default(), (job.created, job.uid().clone()));
        headcount.waiting = headcount.waiting + after - before;
        headcount.outside.remove(&key);
        headcount.outside.extend(kept_out.map(|pods| (key, pods)));
        match headcount.outside.first_key_value() {
            Some(((_, next), pods)) if headcount.waiting + pods <= MOST_WAITING => desk.stir(next),
            None if headcount.waiting == 0 => _ = self.0.remove(namespace),
            _ => {}
        }
    }
}
