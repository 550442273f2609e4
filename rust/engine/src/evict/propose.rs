//! The three questions that can be put to a field: whom to evict, whom to move, and whom to wait
//! for.

use super::field::{Field, UnitId};
use super::hunt::{Hunt, Tab};
use super::rights::share_bound;
use super::terms::{Aim, Price, Terms};
use crate::model::{
    Amount, Demand, End, Interned, Resource, Resources, Restraint, Settings, Time, Want,
};
use crate::place::Placer;
use crate::state::{
    Account, Allocation, Catalog, Entitlement, Ledger, LineId, NodeId, PodId, QueueId, Roster,
    Strength, Tenure, Transaction, Victim, WorkloadId,
};

/// How many choices of work to move are tried, each without what had nowhere to go in the last.
const MOVE_TRIES: usize = 8;
/// How many shares, and how many guarantees, a claimant tries to get within by preempting in its
/// own queue.
const PLEDGES: usize = 3;

/// Waiting work that looks for room.
#[derive(Clone, Copy)]
pub struct Seeker<'a> {
    pub line: LineId,
    pub workload: WorkloadId,
    pub queue: QueueId,
    pub account: &'a Account,
    pub priority: i32,
    pub may_evict: bool,
    pub has_reservation: bool,
    /// It has had a claim until now, and is to keep what is leaving even if it can evict no more.
    pub was_claimant: bool,
    pub want: &'a Want,
    pub cost: &'a Resources,
    pub avoid: &'a [NodeId],
    pub holder: &'a Interned<Demand>,
    pub now: Time,
    pub settings: &'a Settings,
    pub roster: &'a Roster,
    pub catalog: &'a Catalog,
}

/// A complete plan. None of it is charged yet.
pub struct Proposal {
    pub holds: Vec<Allocation>,
    pub victims: Vec<Victim>,
    /// Moved pods, and their destinations.
    pub berths: Vec<(PodId, Allocation)>,
    pub strength: Strength,
}

/// What some holds have to wait for.
#[derive(Clone, Copy)]
pub struct Outlook {
    price: Price,
    /// `None` if a pod in the way has no time limit.
    pub end: Option<End>,
}

impl Outlook {
    pub fn is_worse_than(&self, other: &Self) -> bool {
        self.price > other.price
    }
}

/// A quota that the claimant would be within, if it preempted enough in its own queue.
struct Pledge {
    queue: QueueId,
    quota: Vec<(Resource, Amount)>,
    entitlement: Entitlement,
}

impl Pledge {
    fn is_kept(&self, ledger: &Ledger, cost: &Resources) -> bool {
        let used = &ledger.queues[self.queue].later().all;
        self.quota.iter().all(|(each, allowed)| used.get(each) + cost.get(each) <= *allowed)
    }
}

/// Ways to go about a hunt, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// By price, going on from the line's last claim.
    Following,
    ByPrice,
    BySize,
    /// Everything that may go, for a claimant whose first pods may take the places that the others
    /// need.
    Wholesale,
}

pub struct Search<'a, 'l> {
    pub field: &'a mut Field,
    pub txn: &'a mut Transaction<'l>,
    pub placer: &'a mut Placer,
    pub seeker: Seeker<'a>,
    pub tab: Tab,
}

impl<'l> Search<'_, 'l> {
    pub fn evict(&mut self) -> Option<Proposal> {
        let cost = match self.evict_at_cost(true)? {
            Ok(proposal) => return Some(proposal),
            Err(cost) => cost,
        };
        let seeker = Seeker { cost: &cost, ..self.seeker };
        let mut dearer =
            Search { field: self.field, txn: self.txn, placer: self.placer, seeker, tab: self.tab };
        let proposal = dearer.evict_at_cost(false);
        self.tab = dearer.tab;
        proposal?.ok()
    }

    /// Its rights go by the least that it can cost. With `may_cost_more`, room that costs more than
    /// that is not taken, and the error tells its cost.
    fn evict_at_cost(&mut self, may_cost_more: bool) -> Option<Result<Proposal, Resources>> {
        let terms =
            Terms::new(self.field, self.txn, &self.seeker, Aim::Evict, Entitlement::Surplus);
        terms.note_turns(self.field, self.seeker.settings.half_life);
        self.tab.work += self.field.groups.len() as u64 / 8;
        let young = terms.waits_for_young(self.field).then_some(Restraint::MinRuntime);
        self.tab.restraint =
            young.or(terms.is_forbidden(self.field).then_some(Restraint::QueuePolicy));
        let mut pledges = vec![None];
        if terms.can_preempt(self.field) && self.field.groups.len() > 1 {
            pledges.extend(self.pledges().into_iter().map(Some));
        } else if !terms.has_prospects(self.field) && !self.seeker.was_claimant {
            return None;
        }
        let key = (self.seeker.line, self.seeker.priority);
        pledges.iter().find_map(|pledge| {
            self.each_method(Aim::Evict, pledge.as_ref(), |hunt, holds| {
                if let Some(cost) = hunt.dearer_cost(&holds).filter(|_| may_cost_more) {
                    return Err(cost);
                }
                let proposal = hunt.conclude(holds, Vec::new());
                if pledge.is_none() {
                    hunt.field.leads.insert(key, std::mem::take(&mut hunt.leads));
                }
                Ok(proposal)
            })
        })
    }

    pub fn consolidate(&mut self) -> Option<Proposal> {
        let Seeker { account, cost, .. } = self.seeker;
        // Moving frees nothing. What is free on open cards is not summed, so shares are not judged
        // here.
        let has_sharers = self.field.costs.iter().any(|cost| {
            cost.get(&Resource::Gpu).round_up_to(Amount::ONE) != cost.get(&Resource::Gpu)
        });
        // The field took the room that the claimant has gathered for used.
        let has_gathered = self.seeker.roster[self.seeker.workload].claim.is_some();
        let is_short = |each: Resource| {
            cost.get(&each) > self.field.free.get(&each) && !(each == Resource::Gpu && has_sharers)
        };
        if (!has_gathered && Resource::MAIN.into_iter().any(is_short))
            || self.txn.would_overrun(account, cost, Tenure::Held).is_some()
            || !Terms::new(self.field, self.txn, &self.seeker, Aim::Move, Entitlement::Surplus)
                .has_prospects(self.field)
        {
            return None;
        }
        let (mut stranded, mut proposal) = (Vec::new(), None);
        for _ in 0..MOVE_TRIES {
            let found = self.each_method(Aim::Move, None, |hunt, holds| {
                hunt.find_berths().map(|berths| hunt.conclude(holds, berths))
            });
            match found {
                Some(Err(unit)) => {
                    self.field.units[unit].is_movable = false;
                    stranded.push(unit);
                }
                _ => {
                    proposal = found.and_then(Result::ok);
                    break;
                }
            }
        }
        stranded.into_iter().for_each(|unit| self.field.units[unit].is_movable = true);
        proposal
    }

    /// The room that will clear first. `only_with_gaps` leaves out a single pod that needs one
    /// ending.
    pub fn gather(&mut self, only_with_gaps: bool) -> Option<(Vec<Allocation>, Outlook)> {
        let (holds, outlook, has_gaps) = self.each_method(Aim::Await, None, |hunt, holds| {
            let outlook = hunt.outlook();
            let cost = hunt.seeker.cost;
            let key =
                if cost.get(&Resource::Gpu).is_zero() { Resource::Cpu } else { Resource::Gpu };
            let has_gaps = match (&holds[..], &hunt.taken[..]) {
                ([_], [(_, unit)]) => hunt.field.cost(*unit).get(&key) < cost.get(&key),
                ([hold], []) => hunt.txn[hold.node]
                    .room(Tenure::Leaving)
                    .is_some_and(|now| !now.free(&key).is_zero()),
                _ => true,
            };
            (holds, outlook, has_gaps)
        })?;
        (has_gaps || !only_with_gaps).then_some((holds, outlook))
    }

    /// `None` if this room will never clear.
    pub fn outlook(&mut self, holds: &[Allocation]) -> Option<Outlook> {
        // The pods that they are for may cost more than the least.
        let mut cost = Resources::default();
        holds.iter().for_each(|hold| cost += &self.txn.cost_of(hold));
        cost.raise_to(self.seeker.cost);
        let terms =
            Terms::new(self.field, self.txn, &self.seeker, Aim::Await, Entitlement::Surplus);
        let seeker = Seeker { cost: &cost, ..self.seeker };
        let mut hunt = Hunt::new(self.field, self.txn, self.placer, &seeker, terms, &mut self.tab);
        let is_clear = hunt.clear_these(holds) && hunt.clear_limits();
        // The nodes may have been relabelled since, and no longer be in one domain.
        (is_clear && (!self.seeker.want.is_confined() || hunt.place().is_ok()))
            .then(|| hunt.outlook())
    }

    fn pledges(&self) -> Vec<Pledge> {
        let (ledger, cost) = (&**self.txn, self.seeker.cost);
        let lineage = || ledger.queues.lineage(self.seeker.queue);
        let guarantees = lineage().map(|queue| {
            let asked = ledger.queues[queue]
                .spec
                .guarantee
                .iter()
                .filter(|(each, _)| !cost.get(each).is_zero());
            let quota = asked.map(|(each, &allowed)| (each.clone(), allowed)).collect();
            Pledge { queue, quota, entitlement: Entitlement::Guarantee }
        });
        let shares = lineage().map(|queue| {
            let quota = cost
                .contested()
                .map(|(each, _)| (each.clone(), share_bound(&self.field.shares[queue.0], &each)));
            Pledge { queue, quota: quota.collect(), entitlement: Entitlement::FairShare }
        });
        let could_help = |pledge: &Pledge| {
            !pledge.is_kept(ledger, cost)
                && pledge.quota.iter().all(|(each, allowed)| cost.get(each) <= *allowed)
        };
        // A share is the larger of the two, so getting within it takes less preempting.
        shares
            .filter(could_help)
            .take(PLEDGES)
            .chain(guarantees.filter(could_help).take(PLEDGES))
            .collect()
    }

    /// Hunts until one method finds a plan, and hands that to `finish` with the holds charged.
    fn each_method<T>(
        &mut self,
        aim: Aim,
        pledge: Option<&Pledge>,
        finish: impl FnOnce(&mut Hunt<'_, 'l>, Vec<Allocation>) -> T,
    ) -> Option<T> {
        let (seeker, mut was_refused) = (&self.seeker, false);
        let pledged = pledge.map_or(Entitlement::Surplus, |pledge| pledge.entitlement);
        let is_entitled =
            |ledger: &Ledger| pledge.is_none_or(|pledge| pledge.is_kept(ledger, seeker.cost));
        for method in [Method::Following, Method::ByPrice, Method::BySize, Method::Wholesale] {
            let leads = match method {
                Method::Following if aim == Aim::Evict && pledge.is_none() => {
                    self.field.leads.remove(&(seeker.line, seeker.priority))
                }
                Method::ByPrice => Some(Default::default()),
                Method::BySize if was_refused => Some(Default::default()),
                Method::Wholesale if seeker.want.is_intricate() => Some(Default::default()),
                _ => None,
            };
            let Some(leads) = leads else { continue };
            let terms = |field: &Field, ledger: &Ledger| {
                let mut terms = Terms::new(field, ledger, seeker, aim, pledged);
                terms.is_thrifty = method == Method::BySize;
                terms
            };
            let first = terms(self.field, self.txn);
            let mut hunt =
                Hunt::new(self.field, self.txn, self.placer, seeker, first, &mut self.tab);
            hunt.leads = leads;
            if let Some(pledge) = pledge {
                let helps = |field: &Field, _: &Ledger, unit: UnitId| {
                    field.groups[field[unit].group].queue == Some(seeker.queue)
                        && pledge
                            .quota
                            .iter()
                            .any(|(each, _)| !field.cost(unit).get(each).is_zero())
                };
                if !hunt.take_until(helps, is_entitled) {
                    return None;
                }
                (hunt.terms, hunt.leads) = (terms(hunt.field, hunt.txn), Default::default());
            }
            let is_clear = match method {
                Method::Wholesale => !hunt.take_until(|_, _, _| true, |_| false),
                _ => hunt.clear_nodes() && hunt.clear_limits(),
            };
            if is_clear
                && hunt.spare(&is_entitled, method == Method::Wholesale)
                && let Ok(placed) = hunt.place()
            {
                let holds = placed.iter().map(|each| hunt.txn[each.allocation].clone()).collect();
                return Some(finish(&mut hunt, holds));
            }
            was_refused |= hunt.was_refused;
        }
        None
    }
}

impl Hunt<'_, '_> {
    pub(super) fn victims(&self) -> Vec<UnitId> {
        let units = self.taken.iter().map(|&(_, unit)| unit);
        units.filter(|&unit| !self.field.is_superseded(unit)).collect()
    }

    /// The claimant's cost with the accelerators of these holds, if that is more than was supposed.
    fn dearer_cost(&self, holds: &[Allocation]) -> Option<Resources> {
        let mut sum = Resources::default();
        holds
            .iter()
            .take_while(|_| !self.taken.is_empty())
            .for_each(|hold| sum += &self.txn.cost_of(hold));
        let mut cost = self.seeker.cost.clone();
        cost.raise_to(&sum.iter().filter(|(resource, _)| resource.plain().is_device()).collect());
        (cost != *self.seeker.cost).then_some(cost)
    }

    /// Ends the hunt, and leaves its victims taken for the claims that follow.
    fn conclude(&mut self, holds: Vec<Allocation>, berths: Vec<(PodId, Allocation)>) -> Proposal {
        let units = self.victims();
        let victim =
            |&unit: &UnitId| Some(self.field.victim(unit, self.terms.ground(self.field, unit)?));
        let victims = units.iter().filter_map(victim).collect();
        // The gauges have yet to be told of the units that were given back.
        if !self.is_tight {
            self.give_up();
            for unit in units {
                self.terms.take(self.field, self.txn, unit);
                self.field.units[unit].is_taken = true;
            }
        }
        self.taken.clear();
        self.field.gauges.commit();
        Proposal { holds, victims, berths, strength: self.terms.strength }
    }

    fn outlook(&self) -> Outlook {
        let price = self.taken.iter().fold(Price::default(), |sum, (price, _)| sum.and(*price));
        let now = End { stop: self.seeker.now, gone: self.seeker.now };
        let mut awaited =
            self.taken.iter().filter(|&&(_, unit)| !self.terms.will_yield(self.field, unit));
        Outlook {
            price,
            end: awaited
                .try_fold(now, |end, &(_, unit)| Some(end.latest(self.field[unit].ending?))),
        }
    }
}
