//! Making room for a want with topology rules: for each part, in the domain where that costs least.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use itertools::Itertools;

use super::hunt::Hunt;
use super::terms::Price;
use crate::model::{Confine, Topology, Want};
use crate::state::{NodeId, Savepoint};

/// How far a hunt has come.
struct Mark {
    ledger: Savepoint,
    gauges: usize,
    taken: usize,
    sites: usize,
}

/// The price of some units, and their size.
type Bill = (Price, u64);

impl Hunt<'_, '_> {
    pub fn clear_domains(&mut self, want: &Want) -> bool {
        let nodes = self.txn.node_ids().collect_vec();
        let mut choice = want;
        let closer = as_preferred(want);
        if let Some(closer) = &closer
            && let Some((price, size)) = self.try_out(closer, &nodes)
            && self
                .try_out(want, &nodes)
                .is_none_or(|other| (price.peak, size) <= (other.0.peak, other.1))
        {
            choice = closer;
        }
        self.clear_alike(std::slice::from_ref(choice), 1, &nodes) == 1
    }

    /// Makes room for up to `most` of some parts that are alike, and returns for how many.
    fn clear_alike(&mut self, parts: &[Want], most: usize, nodes: &[NodeId]) -> usize {
        let parts = &parts[..most.min(parts.len())];
        let Some(Want::Within { confine, want }) = parts.first() else {
            return parts.iter().take_while(|part| self.clear_part(part, nodes)).count();
        };
        let Some(level) = &confine.topology.required else {
            return parts.iter().take_while(|_| self.clear_part(want, nodes)).count();
        };
        let domains = self.txn.domains(level, confine, nodes);
        self.tab.work += nodes.len() as u64 / 4;
        let mut heap: BinaryHeap<_> =
            (0..domains.len()).map(|index| Reverse((Bill::default(), index))).collect();
        let mut cleared = 0;
        // As with nodes, a domain is weighed again when it comes to the top.
        while cleared < parts.len()
            && let Some(Reverse((hoped, index))) = heap.pop()
        {
            let mark = self.mark();
            if self.clear_part(want, &domains[index].1) {
                let bill = self.bill_since(&mark);
                if bill > hoped && heap.peek().is_some_and(|Reverse((next, _))| *next < bill) {
                    self.go_back(mark);
                } else {
                    cleared += 1;
                }
                heap.push(Reverse((bill, index)));
            }
        }
        cleared
    }

    /// Takes nothing if it fails.
    fn clear_part(&mut self, want: &Want, nodes: &[NodeId]) -> bool {
        let mark = self.mark();
        let is_clear = match want {
            Want::Within { .. } => self.clear_alike(std::slice::from_ref(want), 1, nodes) == 1,
            Want::Parts { need, parts } if want.is_confined() => {
                let (mut need, mut left) = (*need as usize, parts.len());
                for alike in parts.chunk_by(Want::is_like) {
                    if (1..=left).contains(&need) {
                        need -= self.clear_alike(alike, need, nodes);
                        left -= alike.len();
                    }
                }
                need == 0
            }
            _ => self.clear_pods(want, Some(nodes)),
        };
        if !is_clear {
            self.go_back(mark);
        }
        is_clear
    }

    fn try_out(&mut self, want: &Want, nodes: &[NodeId]) -> Option<Bill> {
        let mark = self.mark();
        let bill = self.clear_part(want, nodes).then(|| self.bill_since(&mark));
        self.go_back(mark);
        bill
    }

    fn mark(&self) -> Mark {
        Mark {
            ledger: self.txn.savepoint(),
            gauges: self.field.gauges.mark(),
            taken: self.taken.len(),
            sites: self.sites.len(),
        }
    }

    fn bill_since(&self, mark: &Mark) -> Bill {
        let units =
            self.taken[mark.taken..].iter().filter(|&&(_, unit)| !self.field.is_superseded(unit));
        units.fold(Bill::default(), |(sum, size), &(price, unit)| {
            (sum.and(price), size.saturating_add(self.field[unit].size))
        })
    }

    fn go_back(&mut self, mark: Mark) {
        self.tab.work += (self.sites.len() - mark.sites) as u64;
        self.taken
            .drain(mark.taken..)
            .for_each(|(_, unit)| self.field.units[unit].is_taken = false);
        self.sites.truncate(mark.sites);
        self.field.gauges.roll_back(mark.gauges);
        self.txn.roll_back(mark.ledger);
    }
}

/// The same want, if the level that it prefers as a whole were required too.
fn as_preferred(want: &Want) -> Option<Want> {
    let Want::Within { confine, want } = want else { return None };
    let topology =
        Arc::new(Topology { required: Some(confine.topology.preferred.clone()?), preferred: None });
    let inner =
        Want::Within { confine: Confine { topology, ..confine.clone() }, want: want.clone() };
    Some(Want::Within { confine: confine.clone(), want: Box::new(inner) })
}
