//! Work that is only admitted: its room is found here, and its pods are made or bound by others.
//!
//! Such work waits, evicts and is charged as any other, and the caller takes its binds for leave to
//! start. Where only quota is to count, it is placed on a *notional* node, which has room for
//! everything and takes nothing else.

use itertools::Itertools;
use smol_str::format_smolstr;

use crate::commit::Engine;
use crate::model::{
    Amount, Demand, Flavor, Name, NodeSpec, PodRef, Resource, Resources, Site, Time, Tree,
    WorkloadName,
};
use crate::state::{
    Allocation, Misfit, Sighting, Stage, Tenure, Ticket, Turn, Workload, WorkloadId,
};

/// What a notional node has of each resource, and how many pods it takes. Sums of these must not
/// wrap.
const PLENTY: u64 = 1 << 60;
const MOST_PODS: u64 = 1 << 22;

/// A pod whose bind is on its way.
#[derive(Clone, Debug)]
pub struct Launched {
    pub pod: PodRef,
    pub node: Name,
    pub devices: Vec<Name>,
}

#[derive(Default)]
pub struct Notional {
    nodes: Vec<Name>,
    /// Of all that is asked of them, and of some that no longer is.
    capacity: Resources,
    /// With so many resources, those are dropped that nothing asks for.
    sweep_at: usize,
}

fn plenty_for(demand: &Demand) -> impl Iterator<Item = (Resource, Amount)> {
    demand.requests.iter().map(|(resource, _)| (resource, Amount::units(PLENTY)))
}

impl Engine {
    /// Makes the notional nodes that the settings call for. With flavors there is none for the
    /// rest, since work would go there to escape its flavors' limits.
    pub(crate) fn imagine_nodes(&mut self) {
        let settings = &self.settings;
        let rest = Flavor { name: Flavor::REST, grows: settings.grows, ..Flavor::default() };
        let flavors = settings.flavors.iter().chain(settings.flavors.is_empty().then_some(&rest));
        let mut capacity = self.notional.capacity.clone();
        capacity.set(&Resource::Pods, Amount::units(MOST_PODS));
        let nodes = flavors.flat_map(|flavor| {
            let sites = [
                (Site::ToCome, "to-come", flavor.grows),
                (Site::Elsewhere, "elsewhere", settings.dispatches),
            ];
            sites.into_iter().filter(|site| site.2).map(|(site, word, _)| {
                let spec = NodeSpec {
                    site,
                    labels: flavor.selector.iter().cloned().collect(),
                    flavor: Some(flavor.name.clone()).filter(|_| !settings.flavors.is_empty()),
                    capacity: capacity.clone(),
                    ..NodeSpec::default()
                };
                // These are stored. No real node can have such a name.
                (format_smolstr!("{}({word})", flavor.name), spec)
            })
        });
        let nodes = nodes.collect_vec();
        let names = nodes.iter().map(|(name, _)| name.clone()).collect();
        for name in std::mem::replace(&mut self.notional.nodes, names) {
            if !self.notional.nodes.contains(&name) {
                self.observe_node(&name, None);
            }
        }
        nodes.into_iter().for_each(|(name, spec)| self.observe_node(&name, Some(spec)));
    }

    pub(crate) fn stock_notional_nodes(&mut self, demand: &Demand) {
        let known = &self.notional.capacity;
        if demand.requests.iter().all(|(resource, _)| !known.get(&resource).is_zero()) {
            return;
        }
        if known.iter().count() >= self.notional.sweep_at {
            self.notional.capacity = self.notional_demands().flat_map(plenty_for).collect();
            self.notional.sweep_at = 2 * self.notional.capacity.iter().count() + 64;
        }
        self.notional.capacity.raise_to(&plenty_for(demand).collect());
        self.imagine_nodes();
    }

    fn notional_demands(&self) -> impl Iterator<Item = &Demand> {
        let cohorts = self.roster.workloads.values().flat_map(|workload| &workload.cohorts);
        let shapes =
            cohorts.map(|cohort| &cohort.traits.shape).filter(|shape| shape.rules.site.is_some());
        let nodes = self.notional.nodes.iter().filter_map(|name| self.ledger.find_node(name));
        let charged = nodes.flat_map(|node| self.ledger.on(node)).map(|each| &each.demand);
        shapes.map(|shape| &shape.demand).chain(charged).unique().map(|demand| &**demand)
    }

    /// Adds to a gang's minimum, just placed, the pods that the free room allows. The others wait
    /// no longer.
    pub(crate) fn fill(&mut self, id: WorkloadId) {
        let is_starting = self.roster.workloads.get(id).is_some_and(|workload| {
            workload.core_plan.is_some() && workload.spec().is_some_and(|spec| spec.is_entry)
        });
        while is_starting && !self.roster[id].tickets.is_empty() {
            let mut tickets = self.roster[id].tickets.clone().into_iter();
            let is_placed = tickets.any(|(line, ticket)| {
                ticket.turn() == Turn::Grow
                    && self.place(line, Ticket { elastic: false, ..ticket }, &[]).is_ok()
            });
            if !is_placed {
                let rest = self.roster.members_at(id, &[Stage::Waiting]).collect_vec();
                rest.into_iter().for_each(|pod| self.move_to(pod, Stage::Gated));
                return self.review_stale();
            }
            self.review_stale();
        }
    }

    /// The pods of this one's workload whose binds are on their way, by rank.
    pub fn launched_with(&self, uid: &str) -> Vec<Launched> {
        let pods = self.workload_of(uid).map(|id| self.roster.members_at(id, &[Stage::Binding]));
        let pods = pods.into_iter().flatten().sorted_by_key(|&pod| &self.roster.member(pod).age);
        let placed = pods.map(|pod| &self.roster.pods[pod]).filter_map(|pod| {
            let Allocation { node, cards, .. } = &self.ledger[pod.allocation?];
            Some(Launched {
                pod: pod.name.clone(),
                node: self.ledger[*node].name.clone(),
                devices: cards.iter().filter_map(|&card| self.cards[card].device.clone()).collect(),
            })
        });
        placed.collect()
    }

    /// The levels of the network that the rules of this pod's workload name.
    pub fn levels_of(&self, uid: &str) -> Vec<Name> {
        let tree = self.workload_of(uid).map(|id| self.charter(id).tree);
        tree.iter().flat_map(Tree::levels).unique().cloned().collect()
    }

    /// For a gang that has had its room for a while, and only now starts to run.
    pub fn restart_clock(&mut self, gang: &WorkloadName, since: Time) {
        let Some(id) = self.roster.find_gang(gang) else { return };
        for pod in self.roster.members_at(id, Stage::SENT).collect_vec() {
            self.roster.member_mut(pod).since = Some(since);
        }
        let workload = &mut self.roster[id];
        workload.gang_mut().started = Some(since);
        if let Some(run) = &mut workload.run {
            (run.started, run.joined, run.is_warned) = (since, since, false);
        }
        self.roster.touch(id);
    }

    /// Retires a pod that only kept room for `heir`, which waits. The room stays held until the
    /// heir's workload is placed, and is charged once throughout. Room that it is losing to a
    /// claimant is not its to leave.
    pub fn bequeath(&mut self, uid: &str, heir: &str) {
        let seat = self.roster.find_pod(uid).and_then(|id| self.roster.pods[id].allocation);
        let seat = seat.filter(|&seat| self.ledger[seat].tenure == Tenure::Staying);
        if let Some((seat, id)) = seat.zip(self.workload_of(heir)) {
            let hold = Allocation {
                tenure: Tenure::Held,
                pod: None,
                sighting: Sighting::Unbound,
                ..self.ledger[seat].clone()
            };
            self.roster[id].deposit.push(self.ledger.charge(hold));
            self.roster.touch(id);
        }
        self.retire(uid);
    }

    /// A new engine is told of room that was bequeathed long ago, and that a claim may hold by now.
    pub(crate) fn drop_overbooked_deposits(&mut self) {
        let is_overbooked = |workload: &Workload| {
            workload.deposit.iter().any(|&hold| self.ledger.check(hold) == Err(Misfit::Node))
        };
        let overbooked = self.roster.workloads.iter().filter(|(_, each)| is_overbooked(each));
        for id in overbooked.map(|(id, _)| id).collect_vec() {
            self.drop_deposit(id);
            self.roster.touch(id);
        }
    }

    pub(crate) fn drop_deposit(&mut self, id: WorkloadId) {
        for hold in std::mem::take(&mut self.roster[id].deposit) {
            self.ledger.release(hold);
        }
    }
}
