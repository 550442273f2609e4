//! A bound on writes that only tell how things stand, so that they do not slow those that change it.

use muster_engine::model::Time;

/// So many at once, and then one each `INTERVAL` milliseconds.
const BURST: i64 = 100;
const INTERVAL: i64 = 200;

#[derive(Default)]
pub struct Ration {
    spent_until: Option<i64>,
}

impl Ration {
    /// From when on there is one to take.
    pub fn next(&self) -> Time {
        Time(self.spent_until.map_or(i64::MIN, |time| time + INTERVAL))
    }

    /// Returns whether there was one.
    pub fn take(&mut self, now: Time) -> bool {
        let is_left = self.next() <= now;
        if is_left {
            let full = now.0 - BURST * INTERVAL;
            self.spent_until = Some(self.spent_until.map_or(full, |it| it.max(full)) + INTERVAL);
        }
        is_left
    }
}
