//! Finding devices for claims in a stock: request by request, going back on a choice when a later
//! one fails.

use std::hash::BuildHasher;

use itertools::Itertools;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::Devices;
use super::stock::{Parts, Stock};
use crate::model::{Amount, Choice, Need};

/// The most that Kubernetes lets one claim have.
const MOST_DEVICES: usize = 32;

/// A device that would do for a choice, and its share if it is shared.
struct Candidate {
    slot: usize,
    share: Option<Parts>,
}

/// A choice, with its candidates in the order in which they are tried.
struct Way<'n> {
    index: usize,
    choice: &'n Choice,
    count: usize,
    candidates: Vec<Candidate>,
}

struct Request<'n> {
    need: usize,
    index: usize,
    ways: Vec<Way<'n>>,
}

/// What some claims could have of one stock.
pub struct Problem<'n> {
    requests: Vec<Request<'n>>,
    /// By slot, a digest of the choices that it would do for.
    kinds: Vec<u64>,
}

/// One device that was found.
pub struct Pick<'p> {
    pub need: usize,
    /// The request, and its alternative.
    pub choice: (usize, usize),
    pub slot: usize,
    pub share: Option<&'p [Amount]>,
    pub is_admin: bool,
    /// It is the first share of its device.
    pub opens: bool,
    of: &'p Choice,
}

pub struct GaveUp;

impl<'n> Problem<'n> {
    /// `needs` come with their indexes. `is_thrifty` tries the cheapest alternatives first.
    pub fn new(
        devices: &Devices,
        stock: &Stock<'_>,
        needs: impl Iterator<Item = (usize, &'n Need)>,
        is_thrifty: bool,
    ) -> Self {
        let mut problem = Self { requests: Vec::new(), kinds: vec![0; stock.slots.len()] };
        for (need, Need { requests, .. }) in needs {
            for (index, choices) in requests.iter().enumerate() {
                let mut ways: Vec<_> = choices
                    .iter()
                    .enumerate()
                    .filter_map(|each| way(devices, stock, each))
                    .collect();
                if is_thrifty {
                    ways.sort_by_cached_key(|way| {
                        devices
                            .least_for(way.choice)
                            .and_then(|cost| cost.iter().map(|(_, amount)| amount).max())
                    });
                }
                for Way { index: alternative, candidates, .. } in &ways {
                    for kind in candidates.iter().map(|each| each.slot) {
                        problem.kinds[kind] = FxBuildHasher.hash_one((
                            problem.kinds[kind],
                            1 + need,
                            index,
                            alternative,
                        ));
                    }
                }
                problem.requests.push(Request { need, index, ways });
            }
        }
        problem
    }

    /// Leaves what it finds taken from the stock, and otherwise leaves the stock as it was.
    pub fn solve<'p>(
        &'p self,
        stock: &mut Stock<'_>,
        budget: u32,
    ) -> Result<Option<Vec<Pick<'p>>>, GaveUp> {
        let mut search = Search { problem: self, stock, picks: Vec::new(), budget };
        // Without this, a last request that cannot be met would be tried after each way to meet the
        // others.
        let is_possible = |request: &Request<'_>| {
            request.ways.iter().any(|way| search.viable(request, way, 0).count() >= way.count)
        };
        match self.requests.iter().all(is_possible) && search.meet(0) {
            true => Ok(Some(search.picks)),
            false if search.budget == 0 => Err(GaveUp),
            false => Ok(None),
        }
    }
}

/// `None` if it cannot be had on this node.
fn way<'n>(
    devices: &Devices,
    stock: &Stock<'_>,
    (index, choice): (usize, &'n Choice),
) -> Option<Way<'n>> {
    let (matches, mut candidates) = (devices.matches(&choice.filter), Vec::new());
    for &(pool, first) in &stock.pools {
        let matched = matches.pools.get(&pool.name);
        let selected = matched.into_iter().flat_map(|matched| matched.selected.ones());
        if choice.count.is_none() && !pool.is_sound {
            return None;
        }
        for device in selected.filter(|device| stock.slots[first + device].is_reached) {
            let spec = &pool.entries[device].device;
            if matched.is_some_and(|matched| matched.usable.contains(device)) {
                let share = spec.is_shareable.then(|| choice.filter.consumption(spec)).flatten();
                candidates.push(Candidate { slot: first + device, share });
            } else if choice.count.is_none() {
                return None;
            }
        }
    }
    // The cheapest, then the tightest, and of a card's partitions the one that is least in the
    // others' way.
    candidates.sort_by_cached_key(|&Candidate { slot, .. }| {
        let entry = stock.slots[slot].entry;
        (entry.worth, !stock.slots[slot].is_open(), (stock.slack(slot) * 1e4) as u32, entry.rivals)
    });
    let count = choice.count.map_or(candidates.len().max(1), |count| count as usize);
    (count <= candidates.len()).then_some(Way { index, choice, count, candidates })
}

struct Search<'p, 's, 'l> {
    problem: &'p Problem<'p>,
    stock: &'s mut Stock<'l>,
    picks: Vec<Pick<'p>>,
    budget: u32,
}

impl<'p> Search<'p, '_, '_> {
    /// Meets this request and all after it.
    fn meet(&mut self, next: usize) -> bool {
        let problem = self.problem;
        let Some(request) = problem.requests.get(next) else { return true };
        let before = self.picks_of(request.need).count();
        let mut ways = request.ways.iter().filter(|way| before + way.count <= MOST_DEVICES);
        ways.any(|way| self.pick(next, way, 0, way.count))
    }

    /// Picks so many more devices from the candidates that come at `from` or later.
    fn pick(&mut self, next: usize, way: &'p Way<'p>, from: usize, left: usize) -> bool {
        if left == 0 {
            return self.meet(next + 1);
        }
        let problem = self.problem;
        let request = &problem.requests[next];
        let viable: SmallVec<[usize; 16]> = self.viable(request, way, from).collect();
        let mut tried: SmallVec<[usize; 4]> = SmallVec::new();
        for &place in viable.iter().take((viable.len() + 1).saturating_sub(left)) {
            let Candidate { slot, share } = &way.candidates[place];
            let cost = 1
                + (way.candidates.len() - place)
                    * (1 + way.choice.constraints.len() * self.picks.len() / 4)
                    / 8
                + tried.len() / 4;
            self.budget = self.budget.saturating_sub(cost as u32);
            if self.budget == 0 {
                return false;
            } else if tried.iter().any(|&other| self.are_alike(*slot, other)) {
                continue;
            }
            let (share, is_admin) = (share.as_deref(), way.choice.is_admin);
            let drew = !is_admin && self.stock.take(*slot, share);
            let opens = drew && share.is_some();
            self.picks.push(Pick {
                need: request.need,
                choice: (request.index, way.index),
                slot: *slot,
                share,
                is_admin,
                opens,
                of: way.choice,
            });
            if self.pick(next, way, place + 1, left - 1) {
                return true;
            }
            self.picks.pop();
            if !is_admin {
                self.stock.put_back(*slot, share, drew);
            }
            tried.push(*slot);
        }
        false
    }

    /// The places of the candidates that could be picked next.
    fn viable(
        &self,
        request: &Request<'_>,
        way: &Way<'_>,
        from: usize,
    ) -> impl Iterator<Item = usize> {
        let device = |slot: usize| &self.stock.slots[slot].entry.device;
        let suits = move |Candidate { slot, share }: &Candidate| {
            let is_free = match way.choice.is_admin {
                true => self.picks_of(request.need).all(|pick| pick.slot != *slot),
                false => self.stock.has(*slot, share.as_deref()),
            };
            is_free
                && way.choice.constraints.iter().all(|constraint @ (_, name, is_distinct)| {
                    let mut bound = self.picks_of(request.need).filter(|pick| {
                        pick.of.constraints.iter().any(|other| other.0 == constraint.0)
                    });
                    device(*slot).attribute(name).is_some_and(|own| {
                        bound.all(|pick| {
                            (device(pick.slot).attribute(name) == Some(own)) != *is_distinct
                        })
                    })
                })
        };
        way.candidates[from..].iter().positions(suits).map(move |place| from + place)
    }

    fn picks_of(&self, need: usize) -> impl Iterator<Item = &Pick<'p>> {
        self.picks.iter().rev().take_while(move |pick| pick.need == need)
    }

    /// Whether the one would fail wherever the other has.
    fn are_alike(&self, one: usize, other: usize) -> bool {
        let [first, second] = [one, other].map(|slot| &self.stock.slots[slot]);
        let ways = self.problem.requests.iter().flat_map(|request| &request.ways);
        let mut compared = ways.flat_map(|way| &way.choice.constraints).map(|(_, name, _)| name);
        self.problem.kinds[one] == self.problem.kinds[other]
            && first.is_like(second)
            && self
                .picks
                .iter()
                .all(|pick| !pick.is_admin || (pick.slot != one && pick.slot != other))
            && compared.all(|name| {
                first.entry.device.attribute(name) == second.entry.device.attribute(name)
            })
    }
}
