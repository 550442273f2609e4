//! The kubelet's topology manager, as far as it can be foreseen: which zones it gives to a pod, and
//! what a pod that leaves is sure to give back.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use crate::model::{Alignment, Amount, Demand, Resource, Resources, Zone, ZoneReport};

/// The most states of a node that one question may look at. Past it, the answer is the cautious
/// one.
const MOST_STATES: usize = 2048;
/// A set of zones is the bits of a word.
const MOST_ZONES: usize = 32;

/// Thousandths of each resource that the zones list.
pub type Row = SmallVec<[u64; 4]>;
/// A row for each zone, one after the other.
pub type Grid = SmallVec<[u64; 16]>;

/// What is aligned together, in the order in which it is admitted, and whether it is an init
/// container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZoneNeed(SmallVec<[(Row, bool); 1]>);

impl ZoneNeed {
    /// What it has while it runs.
    pub fn lasting(&self) -> impl Iterator<Item = &Row> {
        self.0.iter().filter(|(_, is_init)| !is_init).map(|(row, _)| row)
    }
}

/// What does not change while a node runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub alignment: Alignment,
    is_by_pod: bool,
    resources: Vec<Resource>,
    /// What the kubelet goes by for the fewest zones that could hold a request.
    capacity: Grid,
    pub allocatable: Grid,
}

fn thousandths(amount: Amount) -> u64 {
    // The cap leaves room for sums.
    (amount.nanos() / Amount::MILLI.nanos()).min(u128::from(u64::MAX >> 8)) as u64
}

impl Machine {
    /// With what is available. `None` if the zones list nothing.
    pub fn new(report: &ZoneReport) -> Option<(Self, Grid)> {
        let has_any = |zone: &&Zone| zone.allocatable.iter().next().is_some();
        let zones = report.zones.iter().filter(has_any).take(MOST_ZONES).collect_vec();
        let listed = zones.iter().flat_map(|zone| zone.allocatable.iter());
        let resources = listed.map(|(resource, _)| resource).sorted().dedup().collect_vec();
        let grid = |of: fn(&Zone, &Resource) -> Amount| -> Grid {
            let cells = zones.iter().cartesian_product(&resources);
            cells.map(|(zone, resource)| thousandths(of(zone, resource))).collect()
        };
        let available = grid(|zone, each| zone.available.get(each).min(zone.allocatable.get(each)));
        let machine = Self {
            alignment: report.alignment,
            is_by_pod: report.is_by_pod,
            capacity: grid(|zone, each| match each {
                Resource::Memory => zone.allocatable.get(each),
                _ => zone.capacity.get(each).max(zone.allocatable.get(each)),
            }),
            allocatable: grid(|zone, each| zone.allocatable.get(each)),
            resources,
        };
        (!zones.is_empty()).then_some((machine, available))
    }

    /// `None` if nothing of it is aligned here.
    pub fn need(&self, demand: &Demand) -> Option<ZoneNeed> {
        let row = |requests: &Resources| -> Row {
            self.resources.iter().map(|each| thousandths(requests.get(each))).collect()
        };
        let mut rows: SmallVec<[(Row, bool); 1]> = match &demand.layout {
            Some(layout) => layout.iter().map(|each| (row(&each.requests), each.is_init)).collect(),
            None => {
                let device = |each: &Resource| match each {
                    Resource::Gpu | Resource::Other(_) => thousandths(demand.requests.get(each)),
                    _ => 0,
                };
                smallvec![(self.resources.iter().map(device).collect(), false)]
            }
        };
        rows.retain(|(row, _)| row.iter().any(|&amount| amount > 0));
        if self.is_by_pod && rows.len() > 1 {
            let peak = |column: usize| {
                rows.iter().fold((0, 0), |(running, peak): (u64, u64), (row, is_init)| {
                    let during = running.saturating_add(row[column]);
                    (if *is_init { running } else { during }, peak.max(during))
                })
            };
            rows = smallvec![((0..self.resources.len()).map(|each| peak(each).1).collect(), false)];
        }
        (!rows.is_empty()).then_some(ZoneNeed(rows))
    }

    pub fn holder_need(&self) -> Option<ZoneNeed> {
        let requests = [(Resource::Gpu, Amount::ONE)].into_iter().collect();
        self.need(&Demand { requests, ..Demand::default() })
    }

    /// Of each resource, what all zones together have in use.
    pub fn in_use(&self, available: &Grid) -> Row {
        let used = |cell: usize| self.allocatable[cell] - available[cell];
        (0..self.resources.len())
            .map(|column| self.cells(u64::MAX, column).map(used).sum())
            .collect()
    }

    /// Takes a pod's need from the lowest zones that will do, or leaves `free` of no use.
    pub fn admit(&self, free: &mut Grid, need: &ZoneNeed, alignment: Alignment) -> bool {
        self.admit_among(u64::MAX, free, need, alignment)
    }

    fn admit_among(
        &self,
        open: u64,
        free: &mut Grid,
        need: &ZoneNeed,
        alignment: Alignment,
    ) -> bool {
        // What init containers have left for the next, which must then use the same zones.
        let mut reusable: Grid = smallvec![0; free.len()];
        for (row, is_init) in &need.0 {
            let fits = |&zones: &u64| {
                zones & !open == 0
                    && asked(row).all(|(column, amount)| {
                        let sum = |grid: &Grid, zones| -> u64 {
                            self.cells(zones, column).map(|cell| grid[cell]).sum()
                        };
                        sum(&reusable, !zones) == 0
                            && sum(free, zones) + sum(&reusable, zones) >= amount
                    })
            };
            let Some(zones) = self.choices(row, alignment).find(fits) else { return false };
            for (column, amount) in asked(row) {
                // How it is split between several zones is not known, so each may lose it all.
                for cell in self.cells(zones, column) {
                    let reused = amount.min(reusable[cell]);
                    let taken = (amount - reused).min(free[cell]);
                    free[cell] -= taken;
                    reusable[cell] =
                        if *is_init { reusable[cell] + taken } else { reusable[cell] - reused };
                }
            }
        }
        true
    }

    /// Whether so many pods of each need are admitted, in whichever order they come.
    pub fn admits_all(&self, free: &Grid, pods: &[(&ZoneNeed, u32)]) -> bool {
        let left: SmallVec<[u32; 4]> = pods.iter().map(|&(_, count)| count).collect();
        let (mut open, mut seen) = (vec![(free.clone(), left)], FxHashSet::default());
        while let Some((free, left)) = open.pop() {
            for (index, (need, _)) in pods.iter().enumerate().filter(|&(index, _)| left[index] > 0)
            {
                let (mut free, mut left) = (free.clone(), left.clone());
                left[index] -= 1;
                if !self.admit(&mut free, need, self.alignment) || seen.len() > MOST_STATES {
                    return false;
                } else if pods.len() == 1 || seen.insert((free.clone(), left.clone())) {
                    open.push((free, left));
                }
            }
        }
        true
    }

    pub fn take_if_it_fits(&self, free: &mut Grid, need: &ZoneNeed) {
        let mut after = free.clone();
        if self.admit(&mut after, need, self.alignment) {
            *free = after;
        }
    }

    /// Each way that the zones could be once a pod has been admitted. With `is_anywhere`, others
    /// that have gone since may have kept it out of the lowest.
    pub fn after_coming(
        &self,
        mut states: Vec<Grid>,
        need: &ZoneNeed,
        is_anywhere: bool,
    ) -> Vec<Grid> {
        let lowest = (1..self.zone_count()).take_while(|_| is_anywhere);
        let higher = states.iter().cartesian_product(lowest).filter_map(|(free, lowest)| {
            let mut free = free.clone();
            self.admit_among(u64::MAX << lowest, &mut free, need, self.alignment).then_some(free)
        });
        let higher = higher.take(MOST_STATES / 8).collect_vec();
        states.iter_mut().for_each(|free| self.take_if_it_fits(free, need));
        if higher.is_empty() { states } else { states.into_iter().chain(higher).unique().collect() }
    }

    /// Each way that the zones could be once a pod has left, wherever it was.
    pub fn after_leaving(&self, mut states: Vec<Grid>, need: &ZoneNeed) -> Vec<Grid> {
        for row in need.lasting() {
            let choices = self.choices(row, self.alignment).collect_vec();
            let freed = states.iter().cartesian_product(choices).filter_map(|(before, zones)| {
                let mut free = before.clone();
                for (column, amount) in asked(row) {
                    let used = |cell: usize| self.allocatable[cell] - before[cell];
                    let others =
                        self.cells(zones, column).map(used).sum::<u64>().checked_sub(amount)?;
                    self.cells(zones, column)
                        .for_each(|cell| free[cell] += used(cell).saturating_sub(others));
                }
                Some(free)
            });
            let freed = freed.sorted_unstable().dedup().collect_vec();
            if (1..=MOST_STATES / 8).contains(&freed.len()) {
                states = freed;
            }
        }
        states
    }

    /// The sets of zones that a request may have, lowest first.
    fn choices(&self, row: &Row, alignment: Alignment) -> impl Iterator<Item = u64> + use<> {
        let fewest = |(column, amount): (usize, u64)| {
            let sizes = self.cells(u64::MAX, column).map(|cell| self.capacity[cell]).sorted().rev();
            let mut sums =
                sizes.scan(0, |sum, size| Some(*sum + size).inspect(|&next| *sum = next));
            sums.position(|sum| sum >= amount).map(|last| last + 1)
        };
        let width = match alignment {
            Alignment::Narrowest => asked(row).map(fewest).all_equal_value().ok().flatten(),
            Alignment::Loose | Alignment::OneZone => Some(1),
        };
        // The next larger number with as many bits set.
        let next = |&zones: &u64| {
            let carried = zones + (1 << zones.trailing_zeros());
            Some(carried | (zones ^ carried) >> (2 + zones.trailing_zeros()))
        };
        let end = 1 << self.zone_count();
        std::iter::successors(width.map(|width| (1 << width) - 1), next)
            .take_while(move |&zones| zones < end)
            .take(MOST_STATES)
    }

    fn zone_count(&self) -> usize {
        self.capacity.len() / self.resources.len()
    }

    /// Where one resource of some zones is in a grid.
    fn cells(&self, zones: u64, column: usize) -> impl Iterator<Item = usize> + use<> {
        let all = (column..self.capacity.len()).step_by(self.resources.len()).enumerate();
        all.filter(move |(zone, _)| zones >> zone & 1 == 1).map(|(_, cell)| cell)
    }
}

fn asked(row: &Row) -> impl Iterator<Item = (usize, u64)> {
    row.iter().copied().enumerate().filter(|&(_, amount)| amount > 0)
}
