//! What victims may take in all: of a queue's surplus, a disruption budget, a gang's spare members.

use crate::model::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GaugeId(u32);

#[derive(Clone, Copy)]
struct Gauge {
    left: Amount,
    /// What the victims so far oblige to be left.
    floor: Amount,
}

#[derive(Default)]
pub struct Gauges {
    gauges: Vec<Gauge>,
    journal: Vec<(GaugeId, Gauge)>,
}

impl Gauges {
    pub fn add(&mut self, left: Amount) -> GaugeId {
        self.gauges.push(Gauge { left, floor: Amount::ZERO });
        GaugeId(self.gauges.len() as u32 - 1)
    }

    /// Returns whether there was enough, above this floor and all earlier ones.
    pub fn draw(&mut self, id: GaugeId, amount: Amount, floor: Amount) -> bool {
        let gauge = self.edit(id);
        gauge.floor = gauge.floor.max(floor);
        let is_enough = gauge.left >= gauge.floor + amount;
        gauge.left = gauge.left.saturating_sub(amount);
        is_enough
    }

    pub fn refund(&mut self, id: GaugeId, amount: Amount) {
        let gauge = self.edit(id);
        gauge.left = gauge.left + amount;
    }

    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    pub fn roll_back(&mut self, mark: usize) {
        for (id, before) in self.journal.drain(mark..).rev() {
            self.gauges[id.0 as usize] = before;
        }
    }

    /// Keeps what was drawn. The floors were one claimant's, and do not bind the next.
    pub fn commit(&mut self) {
        for (id, _) in self.journal.drain(..) {
            self.gauges[id.0 as usize].floor = Amount::ZERO;
        }
    }

    fn edit(&mut self, id: GaugeId) -> &mut Gauge {
        let gauge = &mut self.gauges[id.0 as usize];
        self.journal.push((id, *gauge));
        gauge
    }
}
