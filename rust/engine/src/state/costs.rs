//! What room costs a queue, and how much of it there is to divide.

use std::borrow::Cow;

use itertools::Itertools;

use super::{Allocation, Ledger, NodeId, Room, Tenure};
use crate::model::{Amount, Grade, Need, Resource, Resources, Shape, Tariff, Want};

impl Ledger {
    /// For an allocation that is charged. Pods of one queue that share a claim each bear a part of
    /// it.
    pub fn cost_of<'a>(&self, allocation: &'a Allocation) -> Cow<'a, Resources> {
        let mut cost = self[allocation.node].tariff.cost(&allocation.demand);
        for grant in allocation.grants.iter() {
            *cost.to_mut() += &self.part_of_grant(grant, allocation);
        }
        cost
    }

    /// The least that so many such pods cost on a grade, or anywhere.
    pub fn asking_cost(&self, shape: &Shape, grade: Option<&Grade>, pods: u32) -> Resources {
        let mut cost = self.own_price(shape, grade).times(pods);
        for need in shape.shared_needs().take_while(|_| pods > 0) {
            cost += &self.shared_price(need, grade);
        }
        cost
    }

    /// What a pod would have the use of at no further cost: the devices that its shared claims have
    /// already.
    pub fn paid_for(&self, shape: &Shape, grade: Option<&Grade>) -> Resources {
        let mut worth = Resources::default();
        for grant in
            shape.shared_needs().filter_map(|need| self.devices.kept_by(need.shared.as_ref()?))
        {
            worth += &self.devices.cost_of(grant);
        }
        worth.on(grade.and_then(|grade| grade.flavor.as_ref()))
    }

    /// For each resource, the least that any choice of pods would cost a queue.
    pub fn least_cost(&self, want: &Want) -> Resources {
        let mut cost = want.least_cost(&|shape| self.own_price(shape, shape.rules.grade.as_ref()));
        let offers = want.offers();
        let needs = offers
            .iter()
            .flat_map(|offer| offer.shape.shared_needs().map(|need| (need, &offer.shape)));
        for (need, shape) in needs.unique_by(|(need, _)| &need.shared) {
            let has_it =
                |other: &Shape| other.shared_needs().any(|each| each.shared == need.shared);
            if !want.least(&|other| Amount::units(has_it(other).into())).is_zero() {
                cost += &self.shared_price(need, shape.rules.grade.as_ref());
            }
        }
        cost
    }

    fn shared_price(&self, need: &Need, grade: Option<&Grade>) -> Resources {
        match need.shared.as_ref().and_then(|claim| self.devices.kept_by(claim)) {
            Some(_) => Resources::default(),
            None => {
                self.devices.least_worth(need).on(grade.and_then(|grade| grade.flavor.as_ref()))
            }
        }
    }

    /// Without the claims that it shares.
    fn own_price(&self, shape: &Shape, grade: Option<&Grade>) -> Resources {
        let mut tariff = Cow::<Tariff>::Borrowed(&self.totals().cheapest);
        if let Some(grade) = grade {
            let tariff = tariff.to_mut();
            tariff.flavor = grade.flavor.clone();
            tariff.rates.gpu = grade.rate.unwrap_or(tariff.rates.gpu);
        }
        let mut cost = tariff.cost(&shape.demand).into_owned();
        for need in
            shape.needs.iter().flat_map(|needs| needs.iter()).filter(|need| need.shared.is_none())
        {
            cost += &self.devices.least_worth(need).on(tariff.flavor.as_ref());
        }
        cost
    }

    /// What is free in a node's room and among its devices, as queues count it.
    pub fn free_on(&self, id: NodeId, room: Room<'_>, resource: &Resource) -> Amount {
        let tariff = &self[id].tariff;
        let free = tariff.price_of(resource, |each| room.free(each));
        if resource.plain().is_device() && tariff.counts_for(resource) {
            free + self.devices.idle_on(&self[id].name).get(resource.plain())
        } else {
            free
        }
    }

    /// What there is for the queues to divide.
    pub fn divisible(&self, resource: &Resource) -> Amount {
        let closed = self.closed.iter().filter_map(|&id| {
            Some(self.free_on(id, self[id].room_meanwhile(Tenure::Held)?, resource))
        });
        let taken = self.unaccounted.get(resource) + self.queues.strays.get(resource);
        (self.totals().capacity.get(resource) + self.left_behind.get(resource))
            .saturating_sub(closed.fold(taken, |sum, free| sum + free))
    }
}
