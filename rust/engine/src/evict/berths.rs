//! Destinations for the pods that are to be moved.

use std::cmp::Reverse;

use itertools::Itertools;

use super::field::{Seat, UnitId};
use super::hunt::Hunt;
use super::propose::Seeker;
use crate::model::{Resource, Tree, Want};
use crate::place::Attempt;
use crate::state::{Allocation, PodId, Stage, Tally, Tenure, WorkloadId, so_many};

/// Pods that must be given their destinations together.
struct Move<'f> {
    want: Want,
    /// Each with its cohort and its unit.
    seats: Vec<(usize, UnitId, &'f Seat)>,
}

impl Hunt<'_, '_> {
    /// A destination for each victim's pods, or else a unit that has none.
    pub fn find_berths(&mut self) -> Result<Vec<(PodId, Allocation)>, UnitId> {
        let (field, victims) = (&*self.field, self.victims());
        let seats_of = |&unit: &UnitId| {
            field.seats[field[unit].seats.clone()].iter().map(move |seat| (unit, seat))
        };
        let workloads = victims.iter().map(|&unit| field[unit].workload).unique();
        let by_workload =
            victims.iter().flat_map(seats_of).into_group_map_by(|&(unit, _)| field[unit].workload);
        let moves = workloads.filter_map(|id| Some(self.moves_of(id, by_workload.get(&id)?)));
        let hardest_first = moves.flatten().sorted_by_cached_key(|each| {
            let cost = each.want.bulk();
            Reverse((each.want.has_required_level(), Resource::MAIN.map(|each| cost.get(&each))))
        });
        let mut berths = Vec::new();
        for Move { want, mut seats } in hardest_first {
            let (_, unit, first) = seats[0];
            let (account, holder) =
                (self.txn[first.allocation].account.clone(), self.seeker.holder);
            // Moved work stays on its grade, so that it costs its queue the same.
            let nodes = seats
                .iter()
                .map(|&(.., seat)| (&self.seeker.roster.member(seat.pod).traits.shape, seat.node));
            let home = nodes
                .min_by_key(|(shape, _)| !shape.wants_accelerators())
                .filter(|_| self.txn.totals().is_graded());
            let want = match home {
                Some((shape, node)) => self.placer.graded(
                    &want,
                    &self.txn[node].tariff().grade(),
                    shape.wants_accelerators(),
                ),
                None => want,
            };
            let cost = self.txn.least_cost(&want);
            let attempt = Attempt {
                placer: self.placer,
                txn: self.txn,
                account: account.as_ref(),
                tenure: Tenure::Held,
                avoid: &[],
                holder,
            };
            let mut placed = attempt
                .place(&want, &cost)
                .ok()
                .filter(|placed| placed.len() == seats.len())
                .ok_or(unit)?;
            placed.sort_by_key(|each| each.cohort);
            seats.sort_by_key(|&(cohort, ..)| cohort);
            berths.extend(
                seats
                    .iter()
                    .zip(placed)
                    .map(|((.., seat), placed)| (seat.pod, self.txn[placed.allocation].clone())),
            );
        }
        Ok(berths)
    }

    /// A workload with topology rules moves as one, near the members that stay. Others move pod by
    /// pod.
    fn moves_of<'f>(&self, id: WorkloadId, seats: &[(UnitId, &'f Seat)]) -> Vec<Move<'f>> {
        let Seeker { roster, catalog, .. } = *self.seeker;
        let workload = &roster[id];
        let seats = seats
            .iter()
            .map(|&(unit, seat)| {
                (workload.cohort_index(&roster.member(seat.pod).traits), unit, seat)
            })
            .collect_vec();
        let mut tally = Tally::new(catalog.charter(workload, &self.txn.queues).tree, workload);
        let stays = |&pod: &PodId| {
            roster.pods[pod].allocation.is_some_and(|seat| self.txn[seat].tenure == Tenure::Staying)
        };
        tally.anchor(roster, self.txn, roster.members_at(id, Stage::PLACED).filter(stays));
        let mut pods = vec![0; workload.cohorts.len()];
        seats.iter().for_each(|&(cohort, ..)| pods[cohort] += 1);
        match tally.want_again(workload, Tree::ROOT, &pods).filter(Want::is_confined) {
            Some(want) => vec![Move { want, seats }],
            None => {
                let alone = |seat: (usize, _, _)| Move {
                    want: Want::all_of(so_many(&workload.cohorts[seat.0], seat.0, 1)),
                    seats: vec![seat],
                };
                seats.into_iter().map(alone).collect()
            }
        }
    }
}
