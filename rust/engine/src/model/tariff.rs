//! What a queue is charged for the things that a node sells.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Amount, Demand, Labels, Name, Resource, Resources, Taint, Toleration};

/// The part of a card that one unit of a resource is: a slice, or a replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rate {
    pub parts: u32,
    pub of: u32,
}

impl Rate {
    pub const WHOLE: Self = Self { parts: 1, of: 1 };

    pub fn in_cards(self, units: Amount) -> Amount {
        if self == Self::WHOLE { units } else { units.times(self.parts).over(self.of) }
    }
}

impl Default for Rate {
    fn default() -> Self {
        Self::WHOLE
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rates {
    pub gpu: Rate,
    /// Resources that count as GPUs besides as themselves.
    pub others: Arc<[(Resource, Rate)]>,
}

/// A kind of node that the settings name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flavor {
    pub name: Name,
    pub selector: Vec<(Name, Name)>,
    /// What work is given when it is admitted on it.
    pub tolerations: Vec<Toleration>,
    /// What work must tolerate to use it, whether its nodes have them or not.
    pub taints: Vec<Taint>,
    /// Work is admitted on it by quota alone, since nodes will come.
    pub grows: bool,
}

impl Flavor {
    /// Where there are flavors, the nodes of none are divided fairly too, under this name.
    pub const REST: Name = Name::new_static("");

    pub(crate) fn is_tolerated(&self, own: &[Toleration]) -> bool {
        let tolerations = || own.iter().chain(&self.tolerations);
        self.taints.iter().all(|taint| tolerations().any(|each| each.covers(taint)))
    }

    /// Whether it would let work past a taint for which that has no toleration of its own.
    pub(crate) fn adds_to(&self, own: &[Toleration]) -> bool {
        let has = |given: &Toleration| own.iter().any(|it| it.key.is_none() || it.key == given.key);
        !self.tolerations.iter().all(has)
    }

    /// Of those that select a node, the one with the most labels, and then the first by name.
    pub(crate) fn of(labels: &Labels, flavors: &[Self]) -> Option<Name> {
        let selects = |flavor: &&Self| {
            flavor.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
        };
        let best = flavors
            .iter()
            .filter(selects)
            .min_by_key(|each| (std::cmp::Reverse(each.selector.len()), &each.name));
        (!flavors.is_empty()).then(|| best.map_or(Self::REST, |flavor| flavor.name.clone()))
    }
}

/// The nodes on which some work costs its queue the same. Work is placed on one grade.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Grade {
    pub flavor: Option<Name>,
    /// `None` is any, for work that asks for no whole GPU.
    pub rate: Option<Rate>,
}

impl Grade {
    pub(crate) fn covers(&self, flavor: Option<&Name>, rate: Rate) -> bool {
        self.flavor.as_ref() == flavor && self.rate.is_none_or(|own| own == rate)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tariff {
    /// Of one card, in whole bytes.
    pub card_memory: Option<Amount>,
    pub rates: Rates,
    pub flavor: Option<Name>,
}

impl Tariff {
    pub fn cost<'d>(&self, demand: &'d Demand) -> Cow<'d, Resources> {
        match demand.cost(self.card_memory) {
            Cow::Borrowed(requests) => self.price(requests),
            Cow::Owned(cost) => Cow::Owned(self.price(&cost).into_owned()),
        }
    }

    /// What some of a node's resources come to for a queue.
    pub fn price<'r>(&self, amounts: &'r Resources) -> Cow<'r, Resources> {
        if self.rates.gpu == Rate::WHOLE && self.rates.others.is_empty() && self.flavor.is_none() {
            return Cow::Borrowed(amounts);
        }
        let mut cost = amounts.clone();
        cost.set(&Resource::Gpu, self.price_of(&Resource::Gpu, |each| amounts.get(each)));
        Cow::Owned(cost.on(self.flavor.as_ref()))
    }

    /// The same for one resource, which may have a flavor.
    pub fn price_of(&self, resource: &Resource, amount: impl Fn(&Resource) -> Amount) -> Amount {
        let Rates { gpu, others } = &self.rates;
        match resource.plain() {
            _ if !self.counts_for(resource) => Amount::ZERO,
            Resource::Gpu => {
                // Rounded once, so that the slices of a card add up to it.
                let alike = others.chunk_by(|(_, one), (_, other)| one.of == other.of);
                alike.fold(gpu.in_cards(amount(&Resource::Gpu)), |sum, alike| {
                    let parts = alike.iter().map(|(each, rate)| amount(each).times(rate.parts));
                    sum + parts.fold(Amount::ZERO, |sum, parts| sum + parts).over(alike[0].1.of)
                })
            }
            plain => amount(plain),
        }
    }

    pub fn counts_for(&self, resource: &Resource) -> bool {
        resource.flavor().is_none_or(|flavor| self.flavor.as_ref() == Some(flavor))
    }

    pub fn grade(&self) -> Grade {
        Grade { flavor: self.flavor.clone(), rate: Some(self.rates.gpu) }
    }
}
