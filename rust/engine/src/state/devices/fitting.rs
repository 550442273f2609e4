//! Whether a node has devices for a pod's claims, and which.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Devices;
use super::grants::{EVENTUALLY, Grant, Grants, NOW, views};
use super::search::{Pick, Problem};
use super::stock::Stock;
use crate::model::{Access, Allotment, Interned, Need, Needs, NodeTerm, Operator, Take};
use crate::state::{Allocation, AllocationId, Ledger, NodeId, Tenure};

/// The steps of a search on one node, which come to about a millisecond.
const BUDGET: u32 = 20_000;
/// Once searches for the same claims have given up so often in one step, the rest get little more
/// than it takes to succeed at the first try. So thousands of nodes do not take seconds.
const PATIENCE: u32 = 8;
const LEAN_BUDGET: u32 = 500;

#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceFit {
    /// How many such pods fit, one after the other.
    pub slots: u32,
    /// For the first: how many alternatives it passes over, and how many devices it begins to
    /// share.
    pub fallbacks: u32,
    pub opened: u32,
}

#[derive(Default)]
pub(super) struct Trouble {
    /// Those on which the last search gave up.
    nodes: FxHashSet<NodeId>,
    /// The step, and how often they have in that.
    failures: (u64, u32),
}

/// A node's stock, with the claims that have their devices already.
struct Outset<'l> {
    stock: Stock<'l>,
    /// By need.
    settled: SmallVec<[Option<&'l Arc<Grant>>; 2]>,
}

impl Devices {
    pub fn gave_up_on(&self, needs: &Interned<Needs>) -> bool {
        self.trouble.borrow().get(needs).is_some_and(|trouble| !trouble.nodes.is_empty())
    }

    fn solve<'p>(
        &self,
        problem: &'p Problem<'_>,
        stock: &mut Stock<'_>,
        needs: &Interned<Needs>,
        node: NodeId,
    ) -> Option<Vec<Pick<'p>>> {
        let mut all = self.trouble.borrow_mut();
        let trouble = all.entry(needs);
        let failures = if trouble.failures.0 == self.steps { trouble.failures.1 } else { 0 };
        let solved = problem.solve(stock, if failures < PATIENCE { BUDGET } else { LEAN_BUDGET });
        trouble.failures = (self.steps, failures + u32::from(solved.is_err()));
        _ = if solved.is_err() { trouble.nodes.insert(node) } else { trouble.nodes.remove(&node) };
        solved.ok().flatten()
    }

    /// Takes a grant's devices, and returns whether they were free. What the cluster has given
    /// stands, even if its driver no longer lists it.
    fn retake(&self, stock: &mut Stock<'_>, grant: &Grant) -> bool {
        let is_pinned = self.register.get(grant).is_some_and(|live| live.pin.is_some());
        grant.allotment.takes.iter().all(|take| stock.retake(take).unwrap_or(is_pinned))
    }
}

impl Ledger {
    /// For up to `at_most` pods, if the `gone` had left.
    pub fn device_fit(
        &self,
        node: NodeId,
        needs: Option<&Interned<Needs>>,
        tenure: Tenure,
        gone: &[AllocationId],
        at_most: u32,
    ) -> DeviceFit {
        let Some(needs) = needs.filter(|_| at_most > 0) else {
            return DeviceFit { slots: at_most, ..DeviceFit::default() };
        };
        let first =
            self.outset_for(needs, node, tenure, gone).and_then(|Outset { mut stock, settled }| {
                let open = needs.iter().enumerate().filter(|&(index, _)| settled[index].is_none());
                let problem = Problem::new(&self.devices, &stock, open, false);
                let picks = self.devices.solve(&problem, &mut stock, needs, node)?;
                let choices = picks.iter().map(|pick| (pick.need, pick.choice)).dedup();
                let fit = DeviceFit {
                    slots: 1,
                    fallbacks: choices.map(|(_, (_, alternative))| alternative as u32).sum(),
                    opened: picks.iter().filter(|pick| pick.opens).count() as u32,
                };
                Some((fit, stock))
            });
        let Some((mut fit, mut stock)) = first else { return DeviceFit::default() };
        if at_most > 1 {
            let own = needs.iter().enumerate().filter(|(_, need)| need.shared.is_none());
            let problem = Problem::new(&self.devices, &stock, own, false);
            while fit.slots < at_most
                && let Some(picks) = self.devices.solve(&problem, &mut stock, needs, node)
            {
                fit.slots =
                    if picks.iter().all(|pick| pick.is_admin) { at_most } else { fit.slots + 1 };
            }
        }
        fit
    }

    /// The first claim that cannot be met on a node even by itself, or else the first.
    pub fn scarcest_need<'n>(&self, node: NodeId, needs: &'n Needs) -> &'n Need {
        let is_met = |need: &Need| {
            self.outset_for(std::slice::from_ref(need), node, Tenure::Staying, &[]).is_some_and(
                |Outset { mut stock, settled }| {
                    let problem =
                        Problem::new(&self.devices, &stock, [(0, need)].into_iter(), false);
                    settled[0].is_some()
                        || problem.solve(&mut stock, LEAN_BUDGET).is_ok_and(|picks| picks.is_some())
                },
            )
        };
        needs.iter().find(|need| needs.len() > 1 && !is_met(need)).unwrap_or(&needs[0])
    }

    /// A grant for each claim, in their order.
    pub(in crate::state) fn allot(
        &mut self,
        needs: &Interned<Needs>,
        node: NodeId,
        tenure: Tenure,
        is_thrifty: bool,
    ) -> Option<Grants> {
        let Outset { mut stock, settled } = self.outset_for(needs, node, tenure, &[])?;
        let open = needs.iter().enumerate().filter(|&(index, _)| settled[index].is_none());
        let problem = Problem::new(&self.devices, &stock, open, is_thrifty);
        // Whatever the ranking found must be found again, however much patience is left.
        let picks = problem.solve(&mut stock, BUDGET).ok()??;
        let found = settled.iter().enumerate().map(|(need, settled)| {
            let own = picks.iter().filter(|pick| pick.need == need).collect_vec();
            (
                settled.cloned(),
                self.allotment(&stock, &own, node),
                own.iter().map(|pick| pick.choice).collect_vec(),
            )
        });
        let found = found.collect_vec();
        drop((picks, stock, settled));
        drop(problem);
        let grants =
            found.into_iter().zip(needs.iter()).map(|((settled, allotment, choices), need)| {
                settled.unwrap_or_else(|| {
                    self.devices.new_grant(need.shared.clone(), allotment, choices)
                })
            });
        Some(grants.collect())
    }

    /// Whether nobody else has the devices of an allocation, which is charged already.
    pub(in crate::state) fn devices_bear(
        &self,
        Allocation { grants, node, tenure, .. }: &Allocation,
    ) -> bool {
        grants.is_empty() || {
            let own = grants.iter().map(|grant| &**grant).collect_vec();
            let stock = Stock::new(self, *node, views(*tenure) & !EVENTUALLY, &[], &own);
            stock.is_some_and(|mut stock| {
                own.iter().all(|grant| self.devices.retake(&mut stock, grant))
            })
        }
    }

    /// `None` if a claim has devices that the node cannot use, or that are promised to others.
    fn outset_for(
        &self,
        needs: &[Need],
        node: NodeId,
        tenure: Tenure,
        gone: &[AllocationId],
    ) -> Option<Outset<'_>> {
        let settled: SmallVec<_> =
            needs.iter().map(|need| self.devices.grant_of(need.shared.as_ref()?)).collect();
        let grants = settled.iter().flatten().map(|grant: &&Arc<Grant>| &***grant).collect_vec();
        let (name, labels) = (&self[node].name, &self[node].spec.as_ref()?.labels);
        let mut terms = grants.iter().filter_map(|grant| grant.allotment.nodes.as_ref());
        if !terms.all(|terms| terms.iter().any(|term| term.holds(name, labels))) {
            return None;
        }
        // A restored hold does not know which request each device is for, so only its own pods can
        // write it.
        let is_restored = |grant: &&Grant| {
            grant.choices.len() != grant.allotment.takes.len()
                && self.devices.register.get(grant).is_some_and(|live| live.views(&[]) & NOW == 0)
        };
        if grants.iter().any(is_restored) {
            return None;
        }
        let mut stock = Stock::new(self, node, views(tenure), gone, &grants)?;
        grants
            .iter()
            .all(|grant| self.devices.retake(&mut stock, grant))
            .then_some(Outset { stock, settled })
    }

    fn allotment(&self, stock: &Stock<'_>, picks: &[&Pick<'_>], node: NodeId) -> Allotment {
        let (mut takes, mut term, mut is_local) = (Vec::new(), NodeTerm::default(), false);
        for pick in picks {
            let slot = &stock.slots[pick.slot];
            let device = &slot.entry.device;
            let names = device.capacities.iter().map(|each| each.name.clone());
            takes.push(Take {
                pool: slot.pool.name.clone(),
                device: device.name.clone(),
                consumed: pick.share.map(|share| names.zip(share.iter().copied()).collect()),
                is_admin: pick.is_admin,
            });
            match &device.access {
                Access::Nodes(own) if !device.binds_to_node => {
                    term.labels = term.labels.iter().chain(&own.labels).unique().cloned().collect();
                    term.name = term.name.iter().chain(&own.name).unique().cloned().collect();
                }
                _ => is_local = true,
            }
        }
        if is_local {
            term = NodeTerm {
                labels: Vec::new(),
                name: vec![Operator::In(vec![self[node].name.clone()])],
            };
        }
        Allotment { takes, nodes: (term != NodeTerm::default()).then(|| vec![term]) }
    }
}
