//! Exact amounts of resources.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::sync::Arc;

use super::Name;

/// Billionths of a resource's unit: a core, a byte, a card. No Kubernetes quantity is finer.
///
/// Whatever comes from outside is capped at [`Amount::MAX`], so a total of up to 300 million such
/// amounts fits in the 128 bits, and adding and subtracting are exact inverses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(u128);

impl Amount {
    pub const ZERO: Self = Self(0);
    pub const MILLI: Self = Self(1_000_000);
    pub const ONE: Self = Self(1_000_000_000);
    /// 10²¹ units, a hundred times what Kubernetes itself can count.
    pub const MAX: Self = Self(10u128.pow(30));

    pub fn from_nanos(nanos: u128) -> Self {
        Self(nanos).min(Self::MAX)
    }

    pub fn units(units: u64) -> Self {
        Self(u128::from(units) * Self::ONE.0)
    }

    pub fn nanos(self) -> u128 {
        self.0
    }

    /// In units, for scores and metrics. Never for deciding whether something fits.
    pub fn approximate(self) -> f64 {
        // Two native conversions are several times faster than one of 128 bits.
        let (high, low) = ((self.0 >> 64) as u64, self.0 as u64);
        (high as f64 * 2f64.powi(64) + low as f64) / 1e9
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn round_up_to(self, step: Self) -> Self {
        Self(self.0.div_ceil(step.0) * step.0)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// Capped as amounts from outside are, so that products can be summed too.
    pub fn times(self, count: u32) -> Self {
        Self::from_nanos(self.0.saturating_mul(count.into()))
    }

    /// Rounded down, so that the parts of a whole never add up to more than it.
    pub fn over(self, parts: u32) -> Self {
        Self(self.0 / u128::from(parts.max(1)))
    }

    /// The same part of this as `part` is of `whole`, to a billionth.
    pub(crate) fn scaled(self, part: Self, whole: Self) -> Self {
        let shift = (128 - whole.0.leading_zeros()).saturating_sub(96);
        let billionths = (part.min(whole).0 >> shift) * Self::ONE.0 / (whole.0 >> shift).max(1);
        Self(self.0.saturating_mul(billionths) / Self::ONE.0)
    }

    /// How many of `each` fit in this.
    pub fn copies_of(self, each: Self) -> u32 {
        self.0.checked_div(each.0).and_then(|copies| copies.try_into().ok()).unwrap_or(u32::MAX)
    }
}

impl Add for Amount {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Amount {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Gpu,
    Cpu,
    Memory,
    Pods,
    Other(Name),
    /// So much of a resource on the nodes of one flavor. Only queues count these.
    Flavored(Arc<(Name, Resource)>),
}

impl Resource {
    /// Those by which pods and nodes are told to be larger or smaller, the one that counts most
    /// first.
    pub const MAIN: [Self; 3] = [Self::Gpu, Self::Cpu, Self::Memory];
    const COMMON: [Self; 4] = [Self::Gpu, Self::Cpu, Self::Memory, Self::Pods];

    pub fn on(self, flavor: &Name) -> Self {
        Self::Flavored(Arc::new((flavor.clone(), self)))
    }

    pub fn flavor(&self) -> Option<&Name> {
        match self {
            Self::Flavored(pair) => Some(&pair.0),
            _ => None,
        }
    }

    /// Without its flavor.
    pub fn plain(&self) -> &Self {
        match self {
            Self::Flavored(pair) => &pair.1,
            _ => self,
        }
    }

    /// A GPU, or whatever else is named after its maker. Reclaimed CPU and memory are named after
    /// the cluster's.
    pub fn is_device(&self) -> bool {
        match self {
            Self::Other(name) => name.contains('/') && !name.starts_with("kubernetes.io/"),
            _ => *self == Self::Gpu,
        }
    }

    /// Of any maker, and on no one flavor.
    pub fn is_gpu(&self) -> bool {
        *self == Self::Gpu || matches!(self, Self::Other(name) if name.ends_with("/gpu"))
    }

    fn slot(&self) -> Result<usize, &Self> {
        match self {
            Self::Gpu => Ok(0),
            Self::Cpu => Ok(1),
            Self::Memory => Ok(2),
            Self::Pods => Ok(3),
            Self::Other(_) | Self::Flavored(_) => Err(self),
        }
    }
}

/// An amount of every resource. One that is not mentioned is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    common: [Amount; 4],
    /// Sorted, without zeros.
    other: Vec<(Resource, Amount)>,
}

impl Resources {
    pub fn get(&self, resource: &Resource) -> Amount {
        match resource.slot() {
            Ok(slot) => self.common[slot],
            Err(name) => self.get_other(name),
        }
    }

    pub fn set(&mut self, resource: &Resource, amount: Amount) {
        match resource.slot() {
            Ok(slot) => self.common[slot] = amount,
            Err(name) => self.set_other(name, amount),
        }
    }

    pub fn update(&mut self, resource: &Resource, change: impl FnOnce(Amount) -> Amount) {
        self.set(resource, change(self.get(resource)));
    }

    /// The resources whose amount is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, Amount)> + '_ {
        let common = Resource::COMMON.into_iter().zip(self.common);
        common.filter(|(_, amount)| !amount.is_zero()).chain(self.other.iter().cloned())
    }

    /// The flavor on which these are counted, if they are on any.
    pub fn flavor(&self) -> Option<&Name> {
        self.other.iter().find_map(|(resource, _)| resource.flavor())
    }

    /// With each amount counted on a flavor as well.
    pub(crate) fn on(mut self, flavor: Option<&Name>) -> Self {
        if let Some(flavor) = flavor {
            let flavored: Vec<_> =
                self.iter().map(|(each, amount)| (each.on(flavor), amount)).collect();
            self.other.extend(flavored);
        }
        self
    }

    /// Those by which fairness is judged. Where there are flavors, each is divided by itself.
    pub(crate) fn contested(&self) -> impl Iterator<Item = (Resource, Amount)> + '_ {
        let is_flavored = self.flavor().is_some();
        self.iter().filter(move |(resource, _)| resource.flavor().is_some() == is_flavored)
    }

    /// The GPU if there is any, or else another device.
    pub(crate) fn accelerator(&self) -> Option<&Resource> {
        static GPU: Resource = Resource::Gpu;
        let others = || self.other.iter().map(|(each, _)| each).find(|each| each.is_device());
        (!self.common[0].is_zero()).then_some(&GPU).or_else(others)
    }

    /// Of all makers together.
    pub fn gpus(&self) -> Amount {
        let others = self.other.iter().filter(|(each, _)| each.is_gpu());
        others.fold(self.get(&Resource::Gpu), |sum, (_, amount)| sum + *amount)
    }

    pub fn times(&self, count: u32) -> Self {
        self.iter().map(|(resource, amount)| (resource, amount.times(count))).collect()
    }

    /// Raises each amount to at least that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        self.merge(other, Amount::max);
    }

    /// How many of these requests fit in what `used` leaves of `capacity`. A resource that is not
    /// requested does not matter, even if it is overfilled.
    pub fn copies_within(&self, capacity: &Self, used: &Self) -> u32 {
        let common =
            (0..4).map(|slot| (self.common[slot], capacity.common[slot], used.common[slot]));
        let other = self
            .other
            .iter()
            .map(|(name, each)| (*each, capacity.get_other(name), used.get_other(name)));
        let mut copies = u32::MAX;
        for (each, capacity, used) in common.chain(other) {
            let free = capacity.saturating_sub(used);
            if free < each {
                return 0;
            }
            // Multiplying is much cheaper than dividing, and most resources are not the tightest.
            if each.0.saturating_mul(copies.into()) > free.0 {
                copies = free.copies_of(each);
            }
        }
        copies
    }

    fn get_other(&self, name: &Resource) -> Amount {
        self.find(name).map_or(Amount::ZERO, |index| self.other[index].1)
    }

    fn set_other(&mut self, name: &Resource, amount: Amount) {
        match (self.find(name), amount.is_zero()) {
            (Ok(index), true) => drop(self.other.remove(index)),
            (Ok(index), false) => self.other[index].1 = amount,
            (Err(index), false) => self.other.insert(index, (name.clone(), amount)),
            (Err(_), true) => {}
        }
    }

    fn find(&self, name: &Resource) -> Result<usize, usize> {
        self.other.binary_search_by(|(other, _)| other.cmp(name))
    }

    fn merge(&mut self, other: &Self, combine: impl Fn(Amount, Amount) -> Amount) {
        for (mine, theirs) in self.common.iter_mut().zip(other.common) {
            *mine = combine(*mine, theirs);
        }
        for (name, theirs) in &other.other {
            self.set_other(name, combine(self.get_other(name), *theirs));
        }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.merge(other, Amount::add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.merge(other, Amount::sub);
    }
}

impl FromIterator<(Resource, Amount)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Resource, Amount)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (resource, amount) in amounts {
            resources.set(&resource, amount);
        }
        resources
    }
}

/// A guarantee or a limit. Unlike [`Resources`], naming a resource as zero says something.
pub type Quota = std::collections::BTreeMap<Resource, Amount>;

#[cfg(test)]
mod tests {
    use super::*;

    fn of(amounts: &[(Resource, u64)]) -> Resources {
        amounts.iter().map(|(resource, units)| (resource.clone(), Amount::units(*units))).collect()
    }

    #[test]
    fn subtracting_undoes_adding_even_at_the_cap() {
        let rdma = Resource::Other("rdma".into());
        let before = of(&[(Resource::Cpu, 3)]);
        let huge: Resources =
            [(Resource::Cpu, Amount::MAX), (rdma, Amount::MAX)].into_iter().collect();
        let mut total = before.clone();
        (0..1000).for_each(|_| total += &huge);
        (0..1000).for_each(|_| total -= &huge);
        assert_eq!(total, before);
    }

    #[test]
    fn the_largest_products_can_be_summed() {
        let product = Amount::MAX.times(u32::MAX);
        assert_eq!(product + product - product, Amount::MAX);
    }

    #[test]
    fn only_requested_resources_limit_copies() {
        let capacity = of(&[(Resource::Cpu, 10), (Resource::Gpu, 3)]);
        let used = of(&[(Resource::Cpu, 1), (Resource::Gpu, 4)]);
        assert_eq!(of(&[(Resource::Cpu, 2)]).copies_within(&capacity, &used), 4);
        assert_eq!(of(&[(Resource::Gpu, 1)]).copies_within(&capacity, &used), 0);
        assert_eq!(of(&[(Resource::Other("rdma".into()), 1)]).copies_within(&capacity, &used), 0);
    }
}
