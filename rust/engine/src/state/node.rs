//! One node's ledger, in two views.
//!
//! *Now* counts every pod that is bound, about to be, or terminating. *Later* leaves out the
//! terminating and adds holds. A bind must fit both.
//!
//! While room is being gathered or otherwise set aside on a node, it has a third view,
//! *eventually*, which adds that room to the second. It is overfilled until the pods in the way
//! have ended, so it only keeps new pods away, and is no part of judging one that has its room.

use smallvec::{SmallVec, smallvec};

use super::card::CardLoad;
use super::sign::Sign;
use super::zones::Zones;
use super::{Allocation, AllocationId, CardId, Room};
use crate::model::{
    Amount, Demand, HostPort, Name, NodeSpec, Resource, Resources, Site, Spread, Tariff,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// When an allocation takes up room, and so in which views it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tenure {
    Staying,
    /// Now only: the pod is terminating.
    Leaving,
    /// Later only: a hold, room promised to work that is not bound yet.
    Held,
    /// Eventually only: a hold on room that running pods may still have. One that is for a limit
    /// counts on no node.
    Gathered {
        is_quota_only: bool,
    },
}

impl Tenure {
    /// Which of now and later it counts in.
    pub(super) fn views(self) -> std::ops::Range<usize> {
        match self {
            Self::Staying => NOW..LATER + 1,
            Self::Leaving => NOW..LATER,
            Self::Held => LATER..LATER + 1,
            Self::Gathered { .. } => EVENTUALLY..EVENTUALLY,
        }
    }
}

pub(super) const NOW: usize = 0;
pub(super) const LATER: usize = 1;
pub(super) const EVENTUALLY: usize = 2;

/// What is taken of a node, in one view.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// With one whole GPU for each open card.
    pub used: Resources,
    /// Sorted, with repeats.
    pub ports: Vec<HostPort>,
    /// Sorted by id.
    pub cards: Vec<(CardId, CardLoad)>,
    /// Holders come and go with their sharers. So in a view of the future they are not counted as
    /// they are, and each card that has sharers takes a pod slot for one.
    is_future: bool,
}

impl Load {
    pub fn card(&self, id: CardId) -> Option<&CardLoad> {
        self.cards.iter().find(|(other, _)| *other == id).map(|(_, load)| load)
    }

    pub(super) fn count(&mut self, demand: &Demand, cards: &[CardId], sign: Sign) {
        let is_implied = self.is_future && demand.share.is_none() && !cards.is_empty();
        if is_implied {
            let others = demand.requests.iter().filter(|(resource, _)| *resource != Resource::Pods);
            return sign.apply_all(&mut self.used, &others.collect());
        }
        sign.apply_all(&mut self.used, &demand.requests);
        for port in &demand.ports {
            let index = self.ports.partition_point(|other| other < port);
            match sign {
                Sign::Charge => self.ports.insert(index, port.clone()),
                Sign::Release => drop(self.ports.remove(index)),
            }
        }
        for &id in cards {
            let index = self.cards.partition_point(|(other, _)| *other < id);
            if self.card(id).is_none() {
                self.cards.insert(index, (id, CardLoad::default()));
                self.count_card(Sign::Charge);
            }
            let card = &mut self.cards[index].1;
            card.count(demand.share.map(|share| share.portion), sign);
            if card.users == 0 {
                self.cards.remove(index);
                self.count_card(Sign::Release);
            }
        }
    }

    fn count_card(&mut self, sign: Sign) {
        self.used.update(&Resource::Gpu, |gpus| sign.apply(gpus, Amount::ONE));
        if self.is_future {
            self.used.update(&Resource::Pods, |pods| sign.apply(pods, Amount::ONE));
        }
    }

    /// Whether everything that `demand`, which is counted here, touches is within bounds.
    fn bears(&self, spec: &NodeSpec, demand: &Demand, cards: &[CardId]) -> bool {
        let within = |resource: &Resource| self.used.get(resource) <= spec.capacity.get(resource);
        let clashes = |ports: &[HostPort], port| {
            ports.iter().filter(|other| other.clashes_with(port)).count()
        };
        demand.requests.iter().all(|(resource, _)| within(&resource))
            && demand
                .ports
                .iter()
                .all(|port| clashes(&self.ports, port) == clashes(&demand.ports, port))
            && (cards.is_empty() || within(&Resource::Gpu))
            && cards
                .iter()
                .filter_map(|&id| self.card(id))
                .all(|card| card.free(spec.card_memory).is_some())
    }
}

/// What the state of a node's holders allows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CardAccess {
    /// Cards that take no more sharers.
    pub closed: Vec<CardId>,
    /// A card has lost its holder and is still in use. The kubelet thinks it free and might hand
    /// out that very card next, so the node must hand out none.
    pub fenced: bool,
    /// A holder failed to start here lately, so new cards are better opened elsewhere.
    pub suspect: bool,
}

/// How much of a node is estimated to be really in use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Warmth {
    pub level: f64,
    pub is_measured: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: Name,
    /// `None` while only pods tell of the node: it is not seen yet, or deleted.
    pub spec: Option<NodeSpec>,
    /// Outlives the spec, so that the queues' charges for the node's pods stay as they were.
    pub(super) tariff: Tariff,
    pub(super) access: CardAccess,
    pub(super) loads: SmallVec<[Load; 2]>,
    /// How many allocations are [`Tenure::Gathered`].
    gathered: u32,
    pub(super) allocations: Vec<AllocationId>,
    /// Those of them that a transaction has released or lifted.
    pub(super) uncounted: Vec<AllocationId>,
    pub zones: Option<Box<Zones>>,
    pub warmth: Option<Warmth>,
}

impl Default for Node {
    fn default() -> Self {
        Self {
            name: Name::default(),
            spec: None,
            tariff: Tariff::default(),
            access: CardAccess::default(),
            loads: smallvec![Load::default(), Load { is_future: true, ..Load::default() }],
            gathered: 0,
            allocations: Vec::new(),
            uncounted: Vec::new(),
            zones: None,
            warmth: None,
        }
    }
}

impl Node {
    pub fn is_in_other_pool(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.site == Site::OtherPool)
    }

    /// Whether it is another pool's, and a spread counts its pods. It adds no domain, since none
    /// could be used.
    pub fn counts_from_afar(&self, spread: &Spread) -> bool {
        let spec = self.spec.as_ref().filter(|_| self.is_in_other_pool());
        spec.is_some_and(|spec| spread.nodes.obstacle(&self.name, spec).is_none())
    }

    /// Its spec, unless it is notional or another pool's.
    pub fn real(&self) -> Option<&NodeSpec> {
        self.spec.as_ref().filter(|spec| spec.site == Site::Here)
    }

    fn views(&self, tenure: Tenure) -> std::ops::Range<usize> {
        let views = tenure.views();
        if tenure == Tenure::Leaving { views } else { views.start..self.loads.len() }
    }
    /// The room for a new allocation of this tenure.
    pub fn room(&self, tenure: Tenure) -> Option<Room<'_>> {
        self.room_in(&self.loads[self.views(tenure)], tenure)
    }

    /// The same, if no room were being gathered.
    pub fn room_meanwhile(&self, tenure: Tenure) -> Option<Room<'_>> {
        self.room_in(&self.loads[tenure.views()], tenure)
    }

    pub(super) fn room_in<'a>(&'a self, loads: &'a [Load], tenure: Tenure) -> Option<Room<'a>> {
        Some(Room {
            spec: self.spec.as_ref()?,
            loads,
            closed: &self.access.closed,
            fenced: self.access.fenced && tenure != Tenure::Held,
        })
    }

    pub fn is_open_now(&self, card: CardId) -> bool {
        self.loads[NOW].card(card).is_some()
    }

    pub fn tariff(&self) -> &Tariff {
        &self.tariff
    }

    /// The room that the node would have if nothing ran there.
    pub fn room_if_empty(&self) -> Option<Room<'_>> {
        Some(Room { spec: self.spec.as_ref()?, loads: &[], closed: &[], fenced: false })
    }

    pub fn is_suspect(&self) -> bool {
        self.access.suspect
    }

    pub(super) fn count(&mut self, allocation: &Allocation, sign: Sign) {
        if let Tenure::Gathered { is_quota_only } = allocation.tenure {
            if is_quota_only {
                return;
            } else if self.gathered == 0 {
                self.loads.push(self.loads[LATER].clone());
            }
            self.gathered = sign.apply(self.gathered, 1);
        }
        for view in self.views(allocation.tenure) {
            self.loads[view].count(&allocation.demand, &allocation.cards, sign);
        }
        if self.gathered == 0 {
            self.loads.truncate(EVENTUALLY);
        }
    }

    /// Whether the node is within bounds wherever an allocation, already charged, touches it.
    pub(super) fn bears(&self, allocation: &Allocation) -> bool {
        let Allocation { demand, cards, tenure, .. } = allocation;

        self.room_meanwhile(*tenure).is_some_and(|room| {
            !(room.fenced && (allocation.is_holder() || demand.wants_whole_gpus()))
                && cards.iter().all(|card| !room.closed.contains(card))
                && room.loads.iter().all(|load| load.bears(room.spec, demand, cards))
        })
    }
}
