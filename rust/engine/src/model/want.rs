//! What a workload asks to have placed.

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Amount, Bond, Company, Interned, Name, Resource, Resources, Shape, Tie, Topology};

/// Waiting pods of one shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Offer {
    /// Which of the workload's cohorts they are.
    pub cohort: usize,
    pub shape: Interned<Shape>,
    pub company: Option<Interned<Company>>,
    pub count: u32,
}

impl Offer {
    /// The tie by which its pods must be near the other's.
    pub fn attraction_to(&self, other: &Self) -> Option<&Tie> {
        self.company.as_ref()?.attraction_to(other.company.as_ref()?)
    }

    /// Whether only the cohort differs.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.shape, &self.company, self.count) == (&other.shape, &other.company, other.count)
    }

    /// Whether other pods may have settled where one of its claims is.
    pub fn shares_a_claim(&self) -> bool {
        self.shape.shared_needs().next().is_some()
    }

    pub fn ties(&self) -> &[Tie] {
        self.company.as_ref().map_or(&[], |company| &company.ties)
    }

    /// Whether its pods can go only where some of these others already are.
    pub fn follows<'a>(&self, mut others: impl Iterator<Item = &'a Self>) -> bool {
        self.ties().iter().any(|tie| tie.term.bond == Bond::Near)
            && self.attraction_to(self).is_none()
            && others.any(|other| self.attraction_to(other).is_some())
    }
}

/// With the offers that differ only in their pods' volumes summed into the first of them, and
/// whether any were.
pub fn pooled(offers: &[Offer]) -> impl Iterator<Item = (Offer, bool)> {
    let (mut pools, mut places) = (SmallVec::<[(Offer, bool); 1]>::new(), FxHashMap::default());
    for offer in offers {
        let company = offer.company.as_ref().filter(|company| company.has_volumes());
        let place = company.map(|company| {
            *places.entry((&offer.shape, &company.ties, &company.crowds)).or_insert(pools.len())
        });
        match place.and_then(|place| pools.get_mut(place)) {
            Some((pool, is_sum)) => (pool.count, *is_sum) = (pool.count + offer.count, true),
            None => pools.push((offer.clone(), false)),
        }
    }
    pools.into_iter()
}

pub fn supply(offers: &[Offer]) -> u32 {
    offers.iter().map(|offer| offer.count).sum()
}

/// A part's topology rule, as it stands. One that names no level only keeps its parts near each
/// other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confine {
    pub topology: Arc<Topology>,
    /// The nodes of the part's members that are placed, once for each.
    pub anchors: Arc<[Name]>,
    /// How many of its pods wait beyond what it needs.
    pub extra: u32,
}

/// A large gang has thousands of anchors, and may be in as many lines.
impl Hash for Confine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.topology, self.anchors.len(), self.anchors.first(), self.extra).hash(state);
    }
}

/// What a part of a tree still lacks, to be placed whole or not at all. There is always enough to
/// choose from, and what comes first is preferred.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Want {
    Pods { need: u32, offers: SmallVec<[Offer; 1]> },
    Parts { need: u32, parts: Vec<Want> },
    Within { confine: Confine, want: Box<Want> },
}

impl Want {
    /// All the pods of one offer.
    pub fn all_of(offer: Offer) -> Self {
        Self::Pods { need: offer.count, offers: smallvec![offer] }
    }

    /// Whether it fits wherever the other does, as most segments of a gang do.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Pods { need, offers }, Self::Pods { need: other, offers: others }) => {
                (need, offers.len()) == (other, others.len())
                    && offers.iter().zip(others).all(|(one, other)| one.is_like(other))
            }
            (Self::Parts { need, parts }, Self::Parts { need: other, parts: others }) => {
                (need, parts.len()) == (other, others.len())
                    && parts.iter().zip(others).all(|(one, other)| one.is_like(other))
            }
            (Self::Within { confine, want }, Self::Within { confine: other, want: others }) => {
                (&confine.topology, &confine.anchors) == (&other.topology, &other.anchors)
                    && want.is_like(others)
            }
            _ => false,
        }
    }

    pub fn offers(&self) -> SmallVec<[&Offer; 1]> {
        match self {
            Self::Pods { offers, .. } => offers.iter().collect(),
            Self::Parts { parts, .. } => parts.iter().flat_map(Self::offers).collect(),
            Self::Within { want, .. } => want.offers(),
        }
    }

    /// Its rules and those of its parts, each before those within it.
    pub fn confines(&self) -> Vec<&Confine> {
        match self {
            Self::Pods { .. } => Vec::new(),
            Self::Parts { parts, .. } => parts.iter().flat_map(Self::confines).collect(),
            Self::Within { confine, want } => {
                [confine].into_iter().chain(want.confines()).collect()
            }
        }
    }

    pub fn is_confined(&self) -> bool {
        match self {
            Self::Pods { .. } => false,
            Self::Parts { parts, .. } => parts.iter().any(Self::is_confined),
            Self::Within { .. } => true,
        }
    }

    pub fn has_required_level(&self) -> bool {
        self.confines().iter().any(|confine| confine.topology.required.is_some())
    }

    /// Whether each pod's place depends on that node's room alone.
    pub fn is_plain(&self) -> bool {
        match self {
            Self::Pods { offers, .. } => offers.iter().all(|offer| offer.company.is_none()),
            Self::Parts { parts, .. } => parts.iter().all(Self::is_plain),
            Self::Within { .. } => false,
        }
    }

    /// Whether the best place for each pod in turn can miss an arrangement.
    pub fn is_intricate(&self) -> bool {
        match &self.offers()[..] {
            [only] => only.company.is_some() && only.count > 1,
            _ => true,
        }
    }

    /// For pods beyond a minimum, which are all of one offer.
    pub fn set_elastic_count(&mut self, count: u32) {
        match self {
            Self::Pods { need, offers } => (*need, offers[0].count) = (count, count),
            Self::Within { want, .. } => want.set_elastic_count(count),
            Self::Parts { .. } => {}
        }
    }

    /// The pods that would go if all had room.
    pub fn first_choice(&self) -> SmallVec<[Offer; 1]> {
        match self {
            Self::Pods { need, offers } => {
                let mut need = *need;
                let take = |offer: &Offer| {
                    let count = offer.count.min(need);
                    need -= count;
                    (count > 0).then(|| Offer { count, ..offer.clone() })
                };
                offers.iter().filter_map(take).collect()
            }
            Self::Parts { need, parts } => {
                parts[..*need as usize].iter().flat_map(Self::first_choice).collect()
            }
            Self::Within { want, .. } => want.first_choice(),
        }
    }

    /// The same, in the order in which to find room for it part by part. Where every part is
    /// needed, those without a topology rule become one, and the hardest go first.
    pub fn hardest_first(&self) -> Self {
        match self {
            Self::Within { confine, want } => {
                Self::Within { confine: confine.clone(), want: Box::new(want.hardest_first()) }
            }
            Self::Parts { need, parts } if *need as usize == parts.len() && self.is_confined() => {
                let (mut parts, free): (Vec<_>, Vec<_>) =
                    parts.iter().map(Self::hardest_first).partition(Self::is_confined);
                if !free.is_empty() {
                    parts.push(Self::Parts { need: free.len() as u32, parts: free });
                }
                let all = self.offers();
                parts.sort_by_cached_key(|part| {
                    let cost = part.bulk();
                    (
                        part.offers().iter().any(|offer| offer.follows(all.iter().copied())),
                        !part.has_required_level(),
                        Reverse(Resource::MAIN.map(|each| cost.get(&each))),
                    )
                });
                Self::Parts { need: parts.len() as u32, parts }
            }
            Self::Parts { need, parts } => {
                Self::Parts { need: *need, parts: parts.iter().map(Self::hardest_first).collect() }
            }
            Self::Pods { .. } => self.clone(),
        }
    }

    /// The same with no rule but the required ones, and no more parts than those call for.
    pub fn without_preferences(&self) -> Self {
        match self {
            Self::Within { confine, want } if confine.topology.required.is_some() => Self::Within {
                confine: confine.clone(),
                want: Box::new(want.without_preferences()),
            },
            Self::Within { want, .. } => want.without_preferences(),
            Self::Parts { need, parts } if *need as usize == parts.len() => {
                let (mut parts, mut fixed) = (
                    parts.iter().map(Self::without_preferences).collect::<Vec<_>>(),
                    SmallVec::new(),
                );
                parts.retain_mut(|part| match part {
                    Self::Pods { need, offers } if *need == supply(offers) => {
                        fixed.append(offers);
                        false
                    }
                    _ => true,
                });
                parts.extend(
                    (!fixed.is_empty()).then(|| Self::Pods { need: supply(&fixed), offers: fixed }),
                );
                Self::Parts { need: parts.len() as u32, parts }
            }
            Self::Parts { need, parts } => Self::Parts {
                need: *need,
                parts: parts.iter().map(Self::without_preferences).collect(),
            },
            Self::Pods { .. } => self.clone(),
        }
    }

    pub fn fewest_pods(&self) -> u32 {
        self.least(&|_| Amount::ONE).copies_of(Amount::ONE)
    }

    /// The same, with each shape replaced.
    pub fn reshaped(&self, change: &mut impl FnMut(&Interned<Shape>) -> Interned<Shape>) -> Self {
        match self {
            Self::Pods { need, offers } => {
                let offers = offers
                    .iter()
                    .map(|offer| Offer { shape: change(&offer.shape), ..offer.clone() });
                Self::Pods { need: *need, offers: offers.collect() }
            }
            Self::Parts { need, parts } => Self::Parts {
                need: *need,
                parts: parts.iter().map(|part| part.reshaped(change)).collect(),
            },
            Self::Within { confine, want } => {
                Self::Within { confine: confine.clone(), want: Box::new(want.reshaped(change)) }
            }
        }
    }

    /// About what it takes, for putting the large before the small.
    pub fn bulk(&self) -> Resources {
        self.least_cost(&|shape| shape.demand.cost(None).into_owned())
    }

    /// For each resource, the least that any choice of pods would cost.
    pub fn least_cost(&self, price: &impl Fn(&Shape) -> Resources) -> Resources {
        let offers = self.offers();
        if let (Self::Pods { need, .. }, [only]) = (self, &offers[..]) {
            return price(&only.shape).times(*need);
        }
        let shapes = offers.iter().map(|offer| &*offer.shape);
        let prices: FxHashMap<&Shape, _> =
            shapes.unique().map(|shape| (shape, price(shape))).collect();
        let mut cost = Resources::default();
        prices.values().for_each(|price| cost.raise_to(price));
        let least = |resource| {
            let amount = self.least(&|shape| prices[shape].get(&resource));
            (resource, amount)
        };
        cost.iter().map(|(resource, _)| least(resource)).collect()
    }

    /// The smallest sum of `measure` over any choice of pods.
    pub fn least(&self, measure: &impl Fn(&Shape) -> Amount) -> Amount {
        let (mut need, mut choices): (u32, SmallVec<[(Amount, u32); 2]>) = match self {
            Self::Pods { need, offers } => {
                (*need, offers.iter().map(|offer| (measure(&offer.shape), offer.count)).collect())
            }
            Self::Parts { need, parts } => {
                (*need, parts.iter().map(|part| (part.least(measure), 1)).collect())
            }
            Self::Within { want, .. } => return want.least(measure),
        };
        choices.sort_unstable();
        choices.into_iter().fold(Amount::ZERO, |sum, (each, count)| {
            let taken = count.min(need);
            need -= taken;
            sum + each.times(taken)
        })
    }
}
