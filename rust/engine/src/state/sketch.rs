//! A scratch copy of what will be on one node, for weighing who would have to leave it.

use super::node::Load;
use super::sign::Sign;
use super::{Allocation, CardId, Node, Room, Tenure};
use crate::model::Demand;

#[derive(Clone)]
pub struct Sketch {
    load: Load,
    /// Counts down from the top, where the ledger's own ids never reach.
    last_card: u64,
}

impl Sketch {
    /// The fullest view that a hold must fit.
    pub fn of(node: &Node) -> Self {
        Self { load: node.loads.last().cloned().unwrap_or_default(), last_card: u64::MAX }
    }

    pub fn remove(&mut self, allocation: &Allocation) {
        self.load.count(&allocation.demand, &allocation.cards, Sign::Release);
    }

    pub fn restore(&mut self, allocation: &Allocation) {
        self.load.count(&allocation.demand, &allocation.cards, Sign::Charge);
    }

    pub fn slots(&self, node: &Node, demand: &Demand) -> u32 {
        self.room(node).map_or(0, |room| room.slots(demand))
    }

    /// Adds a pod that fits.
    pub fn add(&mut self, node: &Node, demand: &Demand) {
        let mut pick = self.room(node).map(|room| room.tightest(demand)).unwrap_or_default();
        for _ in 0..pick.fresh {
            self.last_card -= 1;
            pick.open.push(CardId(self.last_card));
        }
        self.load.count(demand, &pick.open, Sign::Charge);
    }

    fn room<'a>(&'a self, node: &'a Node) -> Option<Room<'a>> {
        node.room_in(std::slice::from_ref(&self.load), Tenure::Held)
    }
}
