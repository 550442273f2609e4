//! What a pod takes from a node.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Aligned, Amount, Interned, Name, Need, Needs, Resource, Resources, Rules};

/// The part of one card that a sharing pod takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Portion {
    Fraction(Amount),
    Memory(Amount),
}

impl Portion {
    /// As a fraction of a card with so much memory. Memory on a card of unknown size is all of it.
    ///
    /// This is what a queue is charged. It rounds down to a billionth, so that three thirds fit a
    /// limit of one. Cards themselves keep fractions and bytes apart, and round nothing.
    pub fn fraction_of(self, card: Option<Amount>) -> Amount {
        match (self, card) {
            (Self::Fraction(fraction), _) => fraction,
            (Self::Memory(memory), Some(card)) if memory < card => {
                Amount::from_nanos(memory.nanos() / (card.nanos() / Amount::ONE.nanos()))
            }
            (Self::Memory(_), _) => Amount::ONE,
        }
    }
}

/// The same portion of each of several cards of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Share {
    pub portion: Portion,
    pub cards: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Name,
    /// `None` is every address.
    pub address: Option<Name>,
}

impl HostPort {
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    /// As the kubelet computes them, with the pod's own slot.
    pub requests: Resources,
    pub ports: Vec<HostPort>,
    pub share: Option<Share>,
    /// `None` for the usual: one container has all the devices, and nothing else is aligned.
    pub layout: Option<Arc<[Aligned]>>,
}

impl Demand {
    /// With its share as GPUs, on a node with cards of the given size.
    pub fn cost(&self, card: Option<Amount>) -> Cow<'_, Resources> {
        let Some(share) = self.share else { return Cow::Borrowed(&self.requests) };
        let mut cost = self.requests.clone();
        cost.update(&Resource::Gpu, |whole| {
            whole + share.portion.fraction_of(card).times(share.cards)
        });
        Cow::Owned(cost)
    }

    pub(crate) fn wants_whole_gpus(&self) -> bool {
        !self.requests.get(&Resource::Gpu).is_zero()
    }

    pub(crate) fn wants_gpus(&self) -> bool {
        self.share.is_some() || self.wants_whole_gpus()
    }
}

/// Everything that decides whether a pod fits a node, other nodes and its volumes aside.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub demand: Interned<Demand>,
    pub rules: Interned<Rules>,
    /// If its rules have volumes, the same without them. Each of a thousand pods may have a volume
    /// on another node.
    pub base: Option<Interned<Shape>>,
    pub needs: Option<Interned<Needs>>,
}

impl Shape {
    pub(crate) fn shared_needs(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().flat_map(|needs| needs.iter()).filter(|need| need.shared.is_some())
    }

    pub(crate) fn wants_accelerators(&self) -> bool {
        self.demand.share.is_some()
            || self.needs.is_some()
            || self.demand.requests.accelerator().is_some()
    }
}
