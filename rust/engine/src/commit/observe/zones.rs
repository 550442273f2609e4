//! Facts about NUMA zones.

use crate::commit::{Alarm, Engine};
use crate::model::{Name, PodFacts, Span, ZoneReport};
use crate::state::{AllocationId, Sighting};

/// A report does not change if one pod takes just what another left. After so long, it is taken to
/// show the new one. Updaters report every minute by default.
const REPORT_LAG: Span = Span::seconds(120);

impl Engine {
    pub fn observe_zones(&mut self, node: &Name, report: Option<&ZoneReport>) {
        let node = self.ledger.node_id(node);
        self.ledger.set_zones(node, report);
    }

    /// Notes how far the kubelet has come with a pod that is on its node.
    pub(crate) fn sight(&mut self, seat: AllocationId, sighting: Sighting) {
        let node = self.ledger[seat].node;
        if sighting < self.ledger[seat].sighting && self.ledger[node].zones.is_some() {
            self.agenda.sighted.insert(node);
        }
        self.ledger.sight(seat, sighting);
    }

    pub(crate) fn follow_zones(&mut self, is_first: bool) {
        let sighted = std::mem::take(&mut self.agenda.sighted);
        if is_first {
            // Reports may have come before the pods that they show.
            sighted.into_iter().for_each(|node| self.ledger.doubt_zones(node));
        } else {
            self.agenda.alarms.extend(
                sighted.into_iter().map(|node| (self.now + REPORT_LAG, Alarm::Zones(node))),
            );
        }
    }
}

pub(crate) fn sighting(facts: &PodFacts) -> Sighting {
    facts.admitted.map_or(Sighting::Bound(facts.created), Sighting::Admitted)
}
