//! Looking at a node for where a pod could go. This only guides the search: what is charged is then
//! checked against the ledger itself.

use itertools::Itertools;
use smallvec::SmallVec;

use super::card::CardLoad;
use super::node::Load;
use super::{CardId, Pick};
use crate::model::{Amount, Demand, NodeSpec, Portion, Resource, Resources, Share};

/// A node, in the views that a new allocation must fit.
#[derive(Clone, Copy)]
pub struct Room<'a> {
    pub spec: &'a NodeSpec,
    pub(super) loads: &'a [Load],
    pub(super) closed: &'a [CardId],
    pub(super) fenced: bool,
}

/// An open card that can take a portion.
#[derive(Clone, Copy)]
struct Vacancy {
    free: u128,
    id: CardId,
    copies: u32,
    /// A bit for each view that it is not in, and in which joining it takes a free GPU. Later, its
    /// sharers may all have left; now, it may be only held.
    absent: u8,
}

impl Room<'_> {
    pub fn free(&self, resource: &Resource) -> Amount {
        if self.fenced && *resource == Resource::Gpu {
            return Amount::ZERO;
        }
        let used = self.loads.iter().map(|load| load.used.get(resource)).max();
        self.spec.capacity.get(resource).saturating_sub(used.unwrap_or_default())
    }

    /// The free part of an open card.
    pub fn free_on(&self, card: CardId) -> f64 {
        let loads = self.loads.iter().filter_map(|load| load.card(card));
        loads.map(|load| load.free_fraction(self.spec.card_memory)).fold(1.0, f64::min)
    }

    /// The free part of each card that takes sharers.
    pub fn free_on_open_cards(&self) -> impl Iterator<Item = f64> {
        self.open_cards().map(|card| self.free_on(card))
    }

    pub fn has_ports_for(&self, demand: &Demand) -> bool {
        let mut taken = self.loads.iter().flat_map(|load| &load.ports);
        demand.ports.is_empty()
            || !taken.any(|port| demand.ports.iter().any(|p| p.clashes_with(port)))
    }

    /// How many pods with this demand fit. Zero is exact. For shares, more is an upper bound, since
    /// it leaves out the pod slots of their holders.
    pub fn slots(&self, demand: &Demand) -> u32 {
        if (self.fenced && demand.wants_whole_gpus()) || !self.has_ports_for(demand) {
            return 0;
        }
        let within = |used: &Resources| demand.requests.copies_within(&self.spec.capacity, used);
        let slots = self.loads.iter().map(|load| within(&load.used)).min();
        let slots = slots.unwrap_or_else(|| within(&Resources::default()));
        let slots = if demand.ports.is_empty() { slots } else { slots.min(1) };
        match demand.share {
            Some(share) if slots > 0 => self.share_slots(share, slots),
            _ => slots,
        }
    }

    /// The fullest cards that can take a share, and new ones for the rest. For a demand that fits.
    pub fn tightest(&self, demand: &Demand) -> Pick {
        demand
            .share
            .and_then(|share| self.pick(share, &self.vacancies(share.portion)))
            .unwrap_or_default()
    }

    /// The same, but first the cards for whose free part `cost` is least.
    pub fn cheapest(&self, share: Share, cost: impl Fn(f64) -> i32) -> Pick {
        let mut vacancies = self.vacancies(share.portion);
        vacancies.sort_by_key(|card| (card.absent != 0, cost(self.free_on(card.id))));
        self.pick(share, &vacancies).unwrap_or_default()
    }

    /// New cards only, if so many can be opened.
    pub fn all_new(&self, share: Share) -> Option<Pick> {
        self.pick(share, &[])
    }

    /// The different ways to choose cards, the tightest first. For a demand that fits.
    pub fn picks(&self, demand: &Demand) -> Vec<Pick> {
        /// A bound on the combinations that are looked at for each number of new cards.
        const COMBINATIONS: usize = 128;

        let Some(share) = demand.share else { return vec![Pick::default()] };
        let vacancies = self.vacancies(share.portion);
        (0..=share.cards.min(self.openable(share.portion)))
            .flat_map(|fresh| {
                let open = vacancies.iter().combinations((share.cards - fresh) as usize);
                open.take(COMBINATIONS)
                    .unique_by(|cards| {
                        cards.iter().map(|card| (card.free, card.absent)).collect_vec()
                    })
                    .map(move |cards| Pick {
                        open: cards.iter().map(|card| card.id).collect(),
                        fresh,
                    })
            })
            .collect()
    }

    fn pick(&self, share: Share, vacancies: &[Vacancy]) -> Option<Pick> {
        let mut spare: SmallVec<[u32; 3]> =
            self.loads.iter().map(|load| self.spare_cards(load)).collect();
        let mut pick = Pick { open: SmallVec::new(), fresh: share.cards };
        for card in vacancies {
            let takes = |view: usize| u32::from(card.absent >> view & 1);
            if pick.fresh > 0 && spare.iter().enumerate().all(|(view, &spare)| spare >= takes(view))
            {
                spare.iter_mut().enumerate().for_each(|(view, spare)| *spare -= takes(view));
                pick.open.push(card.id);
                pick.fresh -= 1;
            }
        }
        let fits = pick.fresh <= self.openable(share.portion)
            && spare.iter().all(|&spare| pick.fresh <= spare);
        fits.then_some(pick)
    }

    fn share_slots(&self, share: Share, at_most: u32) -> u32 {
        let gpus = self.spec.capacity.get(&Resource::Gpu);
        if self.loads.iter().any(|load| load.used.get(&Resource::Gpu) > gpus) {
            return 0;
        }
        let vacancies = self.vacancies(share.portion);
        if self.pick(share, &vacancies).is_none() {
            return 0;
        }
        let fresh = u64::from(self.openable(share.portion));
        let each_fresh = CardLoad::default().copies(share.portion, self.spec.card_memory);
        // A pod uses a card at most once, so `pods` pods can use at most that many of its copies.
        let usable = |pods: u32| {
            let open: u64 = vacancies.iter().map(|card| u64::from(card.copies.min(pods))).sum();
            open + fresh * u64::from(each_fresh.min(pods))
        };
        let mut pods = at_most;
        loop {
            let supported = usable(pods) / u64::from(share.cards);
            if supported >= u64::from(pods) {
                return pods;
            }
            pods = supported as u32;
        }
    }

    /// How many new cards one pod could open: each needs a free GPU and a pod slot for its holder.
    fn openable(&self, portion: Portion) -> u32 {
        if CardLoad::default().copies(portion, self.spec.card_memory) == 0 {
            return 0;
        }
        let slots = self.free(&Resource::Pods).copies_of(Amount::ONE).saturating_sub(1);
        self.free(&Resource::Gpu).copies_of(Amount::ONE).min(slots)
    }

    /// How many more cards one pod could have open in a view.
    fn spare_cards(&self, load: &Load) -> u32 {
        let spare = |each| {
            self.spec
                .capacity
                .get(&each)
                .saturating_sub(load.used.get(&each))
                .copies_of(Amount::ONE)
        };
        spare(Resource::Gpu).min(spare(Resource::Pods).saturating_sub(1))
    }

    /// The cards that take sharers.
    pub fn open_cards(&self) -> impl Iterator<Item = CardId> {
        // A fenced node opens no card, so there only those that are open now will do.
        let loads =
            &self.loads[..if self.fenced { self.loads.len().min(1) } else { self.loads.len() }];
        let cards = loads.iter().enumerate().flat_map(move |(view, load)| {
            let is_first =
                move |id: &CardId| loads[..view].iter().all(|earlier| earlier.card(*id).is_none());
            load.cards.iter().map(|(id, _)| *id).filter(is_first)
        });
        cards.filter(|id| !self.closed.contains(id))
    }

    /// Sorted from the fullest to the emptiest.
    fn vacancies(&self, portion: Portion) -> SmallVec<[Vacancy; 8]> {
        let size = self.spec.card_memory;
        let mut vacancies: SmallVec<[Vacancy; 8]> = SmallVec::new();
        for id in self.open_cards() {
            let mut card = Vacancy { free: u128::MAX, id, copies: u32::MAX, absent: 0 };
            for (view, load) in self.loads.iter().enumerate() {
                match load.card(id) {
                    Some(load) => {
                        card.free = card.free.min(load.free(size).unwrap_or(0));
                        card.copies = card.copies.min(load.copies(portion, size));
                    }
                    None => card.absent |= 1 << view,
                }
            }
            if card.copies > 0 {
                vacancies.push(card);
            }
        }
        vacancies.sort_unstable_by_key(|card| (card.absent != 0, card.free, card.id));
        vacancies
    }
}
