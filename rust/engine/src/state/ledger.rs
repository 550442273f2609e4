//! Who has what room. There are two mutations, [`Ledger::charge`] and [`Ledger::release`], and they
//! are exact inverses. Pods, holders and holds are all allocations.

use std::collections::BTreeMap;
use std::ops::Index;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use super::atlas::Atlas;
use super::changes::Changes;
use super::crowds::Crowds;
use super::queues::More;
use super::sign::Sign;
use super::{
    Account, Affected, Allocation, AllocationId, CardAccess, CardId, Devices, History, Node,
    NodeId, PodId, Queues, Storage, Tenure, Totals, Transaction, Warmth,
};
use crate::model::{Name, Network, NodeSpec, Overrun, QueueSpec, Resources, Site, StorageFact};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Misfit {
    Node,
    Queue(Overrun),
}

#[derive(Default)]
pub struct Ledger {
    nodes: Vec<Node>,
    by_name: FxHashMap<Name, NodeId>,
    vacant: Vec<NodeId>,
    /// Each node's place in the order of names, which breaks ties.
    name_order: Vec<u32>,
    totals: Totals,
    surveyed: bool,
    pub queues: Queues,
    pub history: History,
    pub(super) atlas: Atlas,
    pub crowds: Crowds,
    pub storage: Storage,
    pub devices: Devices,
    /// Those that the settings name.
    pub flavors: Vec<Name>,
    /// It only shows what the nodes could take. The pods and volumes that others need are not in
    /// it.
    pub is_imagined: bool,
    /// Nodes that are cordoned or not ready.
    pub(super) closed: Vec<NodeId>,
    /// What is taken by pods that belong to no queue, and will stay so.
    pub(super) unaccounted: Resources,
    /// What queues still use on nodes that have gone to another pool.
    pub(super) left_behind: Resources,
    pub(super) allocations: SlotMap<AllocationId, Allocation>,
    cards_opened: u64,
    version: u64,
    /// Nodes that changed in any way.
    pub touched: Changes,
    /// Nodes whose spec changed.
    pub reshaped: Changes,
    /// Nodes that may have more room than before.
    pub eased: Changes,
    /// Nodes that changed in a way that lasts.
    pub changed: Changes,
}

impl Index<NodeId> for Ledger {
    type Output = Node;
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Index<AllocationId> for Ledger {
    type Output = Allocation;
    fn index(&self, id: AllocationId) -> &Allocation {
        &self.allocations[id]
    }
}

impl Ledger {
    /// Records what is so, whether or not it fits. Decisions go through [`Ledger::begin`].
    pub fn charge(&mut self, allocation: Allocation) -> AllocationId {
        self.note_change();
        let id = self.enter(allocation);
        self.arrive(id);
        id
    }

    pub(super) fn enter(&mut self, allocation: Allocation) -> AllocationId {
        let node = allocation.node;
        let id = self.allocations.insert(allocation);
        self.nodes[node.index()].allocations.push(id);
        self.count(id, Sign::Charge);
        id
    }

    pub fn release(&mut self, id: AllocationId) -> Allocation {
        self.count(id, Sign::Release);
        self.depart(id)
    }

    /// Releases an allocation and charges another in its place, under the same id.
    pub fn amend(&mut self, id: AllocationId, change: impl FnOnce(&mut Allocation)) {
        let mut amended = self[id].clone();
        change(&mut amended);
        assert_eq!(amended.node, self[id].node, "an allocation stays on its node");
        if amended != self[id] {
            self.count(id, Sign::Release);
            self.ease(amended.node);
            self.stir(id);
            self.allocations[id] = amended;
            self.stir(id);
            self.count(id, Sign::Charge);
        }
    }

    pub fn set_tenure(&mut self, id: AllocationId, tenure: Tenure) {
        if self[id].tenure != tenure {
            self.recount(id, tenure);
            self.stir(id);
            self.ease(self[id].node);
        }
    }

    /// Returns the tenure that the allocation had.
    pub(super) fn recount(&mut self, id: AllocationId, tenure: Tenure) -> Tenure {
        self.count(id, Sign::Release);
        let before = std::mem::replace(&mut self.allocations[id].tenure, tenure);
        self.count(id, Sign::Charge);
        before
    }

    /// Notes whose an allocation is. That changes no total.
    pub fn assign(&mut self, id: AllocationId, pod: PodId) {
        self.allocations[id].pod = Some(pod);
    }

    /// Grows with every change that lasts, and not with transactions that are rolled back.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn note_change(&mut self) {
        self.version += 1;
    }

    /// For something that bears on what is set aside there.
    pub fn note_news_of(&mut self, node: NodeId) {
        self.note_change();
        self.changed.push(node, self.nodes.len());
    }

    pub fn begin(&mut self) -> Transaction<'_> {
        Transaction::new(self)
    }

    /// Whether an allocation, already charged, overfills nothing that it touches. Since this reads
    /// the totals that charging wrote, checking and charging cannot disagree.
    pub fn check(&self, id: AllocationId) -> Result<(), Misfit> {
        self.check_with(id, true)
    }

    /// Whether a hold that fitted can still be counted on. A later report can leave it less clear
    /// which zones the victims are in, and that is no reason to choose others.
    pub fn is_sound(&self, hold: AllocationId) -> bool {
        self.check_with(hold, !self.are_zones_clearing(self[hold].node)).is_ok()
    }

    fn check_with(&self, id: AllocationId, heeds_zones: bool) -> Result<(), Misfit> {
        let allocation = &self[id];
        let node = &self[allocation.node];
        let Allocation { company, tenure, .. } = allocation;
        let suits_company = company.as_ref().is_none_or(|company| {
            self.is_apart(company, allocation)
                && self
                    .attach_overrun(&company.attachments, allocation.node, *tenure, &[id])
                    .is_none()
        });
        if !(node.bears(allocation)
            && suits_company
            && (!heeds_zones || self.zones_bear(allocation))
            && self.devices_bear(allocation))
        {
            return Err(Misfit::Node);
        }
        let Some(account) = &allocation.account else { return Ok(()) };
        let cost = self.cost_of(allocation);
        let overrun = self.queues.overrun(account, &cost, allocation.tenure);
        let overrun = overrun.or_else(|| self.trespass(account, &cost, allocation.tenure, true));
        overrun.map(Misfit::Queue).map_or(Ok(()), Err)
    }

    /// A ceiling that work of this cost would pass if it were charged.
    pub fn would_overrun(
        &self,
        account: &Account,
        cost: &Resources,
        tenure: Tenure,
    ) -> Option<Overrun> {
        let overrun = self.queues.would_overrun(account, cost, tenure, More::CostAndGathered);
        overrun.or_else(|| self.trespass(account, cost, tenure, false))
    }

    /// The same for a bind, if nothing were being gathered.
    pub fn would_overrun_meanwhile(&self, account: &Account, cost: &Resources) -> Option<Overrun> {
        self.queues.would_overrun(account, cost, Tenure::Staying, More::Cost)
    }

    /// Whether a hold on a node no longer fits.
    pub fn has_unsound_hold(&self, node: NodeId) -> bool {
        let is_unsound = |&id: &AllocationId| self[id].tenure == Tenure::Held && !self.is_sound(id);
        self[node].allocations.iter().any(is_unsound)
    }

    /// The same nodes, with nothing on them.
    pub fn emptied(&self) -> Self {
        let mut empty = Self { is_imagined: true, ..Self::default() };
        empty.atlas.network = self.atlas.network.clone();
        empty.devices.inventory = self.devices.inventory.clone();
        for node in self.nodes.iter().filter(|node| node.spec.is_some()) {
            let id = empty.node_id(&node.name);
            empty.set_node(id, node.spec.clone());
            empty.nodes[id.index()].zones =
                node.zones.as_ref().map(|zones| Box::new(zones.emptied()));
        }
        empty.survey(|_| false);
        empty
    }

    pub fn new_card(&mut self) -> CardId {
        self.cards_opened += 1;
        CardId(self.cards_opened)
    }

    /// The pods that share a card.
    pub fn sharers(&self, node: NodeId, card: CardId) -> impl Iterator<Item = PodId> {
        let here = self[node].allocations.iter().map(|&id| &self[id]);
        here.filter(move |each| each.cards.contains(&card)).filter_map(|each| each.pod)
    }

    /// What counts on a node as things stand, in a transaction too.
    pub(super) fn counted_on(
        &self,
        node: NodeId,
    ) -> impl Iterator<Item = (AllocationId, &Allocation)> {
        let Node { allocations, uncounted, .. } = &self[node];
        allocations.iter().filter(|id| !uncounted.contains(id)).map(|&id| (id, &self[id]))
    }

    /// All that is charged on a node. Not for use in a transaction.
    pub fn ids_on(&self, node: NodeId) -> impl Iterator<Item = AllocationId> {
        self[node].allocations.iter().copied()
    }

    pub fn on(&self, node: NodeId) -> impl Iterator<Item = &Allocation> {
        self.ids_on(node).map(|id| &self[id])
    }

    pub fn allocations(&self) -> impl ExactSizeIterator<Item = &Allocation> {
        self.allocations.values()
    }

    /// One more than the highest node index.
    pub fn span(&self) -> usize {
        self.nodes.len()
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.span()).map(NodeId::new)
    }

    pub fn name_order(&self) -> &[u32] {
        &self.name_order
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    pub fn find_node(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// The node of this name. Pods may tell of a node before the node itself is seen.
    pub fn node_id(&mut self, name: &Name) -> NodeId {
        if let Some(&id) = self.by_name.get(name) {
            return id;
        }
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            NodeId::new(self.nodes.len() - 1)
        });
        self.nodes[id.index()] = Node::default();
        self.nodes[id.index()].name = name.clone();
        self.by_name.insert(name.clone(), id);
        self.atlas.forget();
        self.surveyed = false;
        id
    }

    pub fn set_node(&mut self, id: NodeId, spec: Option<NodeSpec>) {
        if self[id].spec == spec {
            return;
        }
        if self[id].spec.as_ref().map(|spec| &spec.labels) != spec.as_ref().map(|spec| &spec.labels)
        {
            self.atlas.forget();
        }
        let tariff = spec.as_ref().map_or_else(|| self[id].tariff.clone(), NodeSpec::tariff);
        let is_in_other_pool = spec.as_ref().is_some_and(|spec| spec.site == Site::OtherPool);
        if tariff == self[id].tariff && is_in_other_pool == self[id].is_in_other_pool() {
            self.nodes[id.index()].spec = spec;
        } else {
            let here = self[id].allocations.clone();
            here.iter().for_each(|&each| self.count(each, Sign::Release));
            let node = &mut self.nodes[id.index()];
            (node.tariff, node.spec) = (tariff, spec);
            here.iter().for_each(|&each| self.count(each, Sign::Charge));
            self.reprice_devices_on(id);
        }
        self.reshape(id);
    }

    pub fn set_network(&mut self, network: &Network) {
        if self.atlas.network != *network {
            self.atlas.network = network.clone();
            self.atlas.forget();
            self.node_ids().for_each(|id| self.reshape(id));
        }
    }

    pub fn observe_storage(&mut self, fact: StorageFact) -> Affected {
        self.note_change();
        self.storage.observe(fact)
    }

    pub fn set_access(&mut self, id: NodeId, access: CardAccess) {
        if self[id].access != access {
            self.nodes[id.index()].access = access;
            self.rejudge(id);
        }
    }

    pub fn set_warmth(&mut self, id: NodeId, warmth: Option<Warmth>) {
        if std::mem::replace(&mut self.nodes[id.index()].warmth, warmth) != warmth {
            self.touched.push(id, self.nodes.len());
        }
    }

    /// Builds the queue tree anew, and charges it with every allocation.
    pub fn set_queues(&mut self, specs: &BTreeMap<Name, QueueSpec>) {
        self.queues = Queues::new(specs);
        for allocation in self.allocations.values() {
            let node = &self.nodes[allocation.node.index()];
            count_in_queues(&mut self.queues, node, allocation, Sign::Charge);
        }
        self.count_grants_in_new_queues();
    }

    /// Brings the totals and the order of names up to date after nodes came or went, and frees the
    /// ids of nodes that are gone and that nothing refers to.
    pub fn survey(&mut self, in_use: impl Fn(NodeId) -> bool) {
        self.take_stock();
        if std::mem::replace(&mut self.surveyed, true) {
            return;
        }
        let mut order: Vec<NodeId> = self.node_ids().collect();
        order.sort_by_key(|&id| &self[id].name);
        self.name_order.resize(order.len(), 0);
        self.totals = Totals::default();
        self.closed.clear();
        let mut notional = Vec::new();
        for (id, place) in order.into_iter().zip(0..) {
            self.name_order[id.index()] = place;
            let node = &self.nodes[id.index()];
            if let Some(spec) = node.real() {
                self.totals.add(node, spec, &self.devices.inventory.on(&node.name));
                self.closed.extend(spec.is_closed.then_some(id));
            } else if let Some(spec) = &node.spec {
                notional.extend(spec.is_notional().then(|| node.tariff.grade()));
            } else if node.allocations.is_empty()
                && node.zones.is_none()
                && !in_use(id)
                && self.by_name.get(&node.name) == Some(&id)
            {
                self.by_name.remove(&node.name);
                self.vacant.push(id);
            }
        }
        // A pool that has been scaled to nothing is most likely one of accelerators.
        notional.into_iter().for_each(|grade| _ = self.totals.grades.entry(grade).or_insert(true));
        self.totals.capacity += &self.devices.inventory.afar();
    }

    pub(super) fn count(&mut self, id: AllocationId, sign: Sign) {
        let allocation = &self.allocations[id];
        let node = &mut self.nodes[allocation.node.index()];
        node.count(allocation, sign);
        count_in_queues(&mut self.queues, node, allocation, sign);
        let (demand, tariff) = (&allocation.demand, &node.tariff);
        match (&allocation.account, node.is_in_other_pool()) {
            _ if allocation.tenure != Tenure::Staying => {}
            (None, false) => sign.apply_all(&mut self.unaccounted, &tariff.price(&demand.requests)),
            (Some(_), true) => sign.apply_all(&mut self.left_behind, &tariff.cost(demand)),
            _ => {}
        }
        if let Some(company) = &allocation.company {
            self.crowds.count(company, allocation, sign);
            allocation.provisions.iter().for_each(|each| self.storage.promises.count(each, sign));
        }
        self.touched.push(allocation.node, self.nodes.len());
        if !allocation.grants.is_empty() {
            self.count_grants(id, sign);
        }
    }

    /// Notes a lasting change to an allocation, for the work that other pods, their volumes or
    /// their devices keep waiting.
    fn stir(&mut self, id: AllocationId) {
        self.devices.is_stirred |= !self.allocations[id].grants.is_empty();
        let Allocation { company: Some(company), provisions, .. } = &self.allocations[id] else {
            return;
        };
        self.crowds.stirred.extend(company.concerns().cloned());
        self.storage.is_stirred |= !provisions.is_empty();
    }

    /// Makes a charge last. A new hold lets no pod in, and has kept clear of the other holds.
    pub(super) fn arrive(&mut self, id: AllocationId) {
        self.changed.push(self[id].node, self.nodes.len());
        if self[id].tenure != Tenure::Held {
            self.stir(id);
        }
    }

    /// Makes a release last.
    pub(super) fn depart(&mut self, id: AllocationId) -> Allocation {
        self.stir(id);
        let allocation = self.discard(id);
        self.note_unmounted(&allocation);
        self.ease(allocation.node);
        self.note_zones_left(&allocation);
        allocation
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.index()]
    }

    /// For a change to what a node could take if it were empty.
    pub(super) fn reshape(&mut self, node: NodeId) {
        self.surveyed = false;
        self.reshaped.push(node, self.nodes.len());
        self.rejudge(node);
    }

    /// For a change to what it can take now, other than by an allocation.
    pub(super) fn rejudge(&mut self, node: NodeId) {
        self.touched.push(node, self.nodes.len());
        self.ease(node);
    }

    /// Forgets an allocation that no longer counts.
    pub(super) fn discard(&mut self, id: AllocationId) -> Allocation {
        let allocation = self.allocations.remove(id).expect("an allocation is released once");
        self.nodes[allocation.node.index()].allocations.retain(|&other| other != id);
        allocation
    }

    pub(super) fn ease(&mut self, node: NodeId) {
        self.note_news_of(node);
        self.eased.push(node, self.nodes.len());
    }
}

fn count_in_queues(queues: &mut Queues, node: &Node, allocation: &Allocation, sign: Sign) {
    if let Some(account) = &allocation.account {
        queues.count(account, &node.tariff.cost(&allocation.demand), allocation.tenure, sign);
    }
}
