//! Choosing the nodes of reservations. Slots stay where they are for as long as they can be had
//! there.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::reservations::Reservation;
use crate::commit::Engine;
use crate::evict::Field;
use crate::model::{Amount, Name, ReservationPhase, Resource, Resources, Users};
use crate::state::{Allocation, NodeId, PodId, Tenure};

/// How many of a reservation's slots one node has, and could have.
struct Candidate {
    name: Name,
    present: u32,
    /// Without evicting; by evicting what may be; and once all of Muster's pods have ended.
    free: u32,
    clearable: u32,
    possible: u32,
    /// As `clearable`, for slots that its own users may be in.
    keepable: u32,
    taints: usize,
}

impl Engine {
    /// Maintenance of whole nodes chooses first, and then the oldest. Returns whether any slot has
    /// moved.
    pub(crate) fn site_reservations(&mut self) -> bool {
        let order = self.reservations.all.iter().sorted_by_key(|(_, Reservation { spec, .. })| {
            (spec.count.is_some() || spec.users != Users::Nobody, spec.created)
        });
        let order = order.map(|(name, _)| name.clone()).collect_vec();
        let is_choosy = |it: &Reservation| it.is_live() && it.spec.count.is_some();
        let field = self.reservations.all.values().any(is_choosy).then(|| self.take_field());
        let mut has_moved = false;
        for (place, name) in order.iter().enumerate() {
            let each = &self.reservations.all[name];
            let earlier = order[..place].iter().map(|name| &self.reservations.all[name]);
            let is_rival = |it: &&Reservation| {
                // Maintenance that was booked later takes nothing until it begins.
                let bides = it.phase == ReservationPhase::Booked
                    && it.spec.count.is_none()
                    && it.spec.users == Users::Nobody
                    && each.spec.created < it.spec.created
                    && each.spec.start < it.spec.start;
                it.is_live() && it.spec.overlaps(&each.spec) && !bides
            };
            let rivals = earlier.filter(is_rival).collect_vec();
            let counts = match each.phase {
                ReservationPhase::Spent => continue,
                ReservationPhase::Invalid | ReservationPhase::Expired => BTreeMap::new(),
                _ => self.choose_sites(each, &rivals, field.as_ref()),
            };
            has_moved |= self.set_slots(name, counts);
        }
        field.into_iter().for_each(|field| self.keep_field(field));
        has_moved
    }

    fn choose_sites(
        &self,
        each: &Reservation,
        rivals: &[&Reservation],
        field: Option<&Field>,
    ) -> BTreeMap<Name, u32> {
        let spec = &each.spec;
        let suits = |&id: &NodeId| {
            let node = &self.ledger[id];
            node.real().is_some_and(|it| spec.rules.allow(&node.name, it))
        };
        let nodes = self.ledger.node_ids().filter(suits);
        let Some((mut missing, field)) = spec.count.zip(field) else {
            // Maintenance ends, and two queues would keep each other out.
            let is_taken = |name| {
                rivals
                    .iter()
                    .any(|it| it.spec.users != Users::Nobody && it.slots.contains_key(name))
            };
            let names = nodes.map(|id| &self.ledger[id].name).filter(|name| !is_taken(*name));
            return names.map(|name| (name.clone(), 1)).collect();
        };
        let sites = nodes.map(|id| self.site(id, each, rivals, field));
        // The tightest first, so that whole nodes stay whole.
        let sites = sites
            .sorted_by(|a, b| (a.taints, a.free, &a.name).cmp(&(b.taints, b.free, &b.name)))
            .collect_vec();
        let rounds: &[fn(&Candidate) -> u32] = match spec.is_meek {
            true => &[|it| it.present.min(it.possible), |it| it.free],
            false => &[
                |it| it.present.min(it.keepable),
                |it| it.free,
                |it| it.clearable,
                |it| it.present.min(it.possible),
                |it| it.possible,
            ],
        };
        let mut counts = vec![0; sites.len()];
        for most in rounds {
            for (site, count) in sites.iter().zip(&mut counts) {
                let more = most(site).saturating_sub(*count).min(missing);
                (*count, missing) = (*count + more, missing - more);
            }
        }
        sites
            .into_iter()
            .zip(counts)
            .filter(|(_, count)| *count > 0)
            .map(|(it, count)| (it.name, count))
            .collect()
    }

    fn site(
        &self,
        id: NodeId,
        each: &Reservation,
        rivals: &[&Reservation],
        field: &Field,
    ) -> Candidate {
        let (node, spec) = (&self.ledger[id], &each.spec);
        let real = node.real().expect("only real nodes suit");
        let mut promised = Resources::default();
        for rival in rivals {
            let slots = rival.slots.get(&node.name);
            slots.inspect(|it| promised += &self.slots_size(&rival.spec, id, it.count));
        }
        let (firm, reserved): (FxHashSet<PodId>, _) =
            (field.firm_on(id).collect(), |seat: &Allocation| {
                rivals
                    .iter()
                    .any(|it| it.slots.contains_key(&node.name) && self.is_user(&it.spec, seat))
            });
        let lasts = |seat: &&Allocation| {
            let member = seat.pod.and_then(|pod| self.roster.pods[pod].member.as_ref());
            let end = member.and_then(|member| self.roster[member.workload].end());
            matches!(seat.tenure, Tenure::Staying | Tenure::Held)
                && end.is_none_or(|end| end.gone > spec.start)
                && !reserved(seat)
        };
        let seats = self.ledger.on(id).filter(lasts).collect_vec();
        let fit = |stays: &dyn Fn(&Allocation) -> bool| {
            let mut own =
                seats.iter().filter(|seat| seat.account.is_some() && stays(seat)).peekable();
            let Some(slot) = &spec.slot else {
                return u32::from(own.peek().is_none() && promised == Resources::default());
            };
            let (mut used, mut cards) = (promised.clone(), FxHashSet::default());
            for seat in
                own.chain(seats.iter().filter(|seat| seat.account.is_none() && seat.pod.is_some()))
            {
                used += &seat.demand.requests;
                cards.extend(seat.cards.iter().copied());
            }
            used.update(&Resource::Gpu, |whole| whole + Amount::units(cards.len() as u64));
            slot.copies_within(&real.capacity, &used)
        };
        let is_firm = |seat: &Allocation| seat.pod.is_some_and(|pod| firm.contains(&pod));
        let present = each.slots.get(&node.name).map_or(0, |it| it.count);
        // A node that is closed is of no use to a queue, but may well be so for its maintenance.
        let if_open =
            |slots: u32| if real.is_closed && spec.users != Users::Nobody { 0 } else { slots };
        Candidate {
            name: node.name.clone(),
            present,
            free: if_open(fit(&|_| true)),
            clearable: if_open(fit(&|seat| is_firm(seat) || self.is_user(spec, seat))),
            keepable: if_open(fit(&|seat| is_firm(seat) && !self.is_user(spec, seat))),
            possible: if_open(fit(&|_| false)),
            taints: real.taints.len(),
        }
    }
}
