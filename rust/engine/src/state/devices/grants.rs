//! Who has which devices.
//!
//! A grant counts in each view in which some allocation has it. The cluster's own word is a *pin*,
//! since a claim keeps its devices for a while after its last pod, and may have no pod that Muster
//! knows. Each queue whose pods have a grant pays for it once.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Devices;
use crate::model::{Allotment, Amount, Interned, Name, Needs, PoolName, Resources, WorkloadName};
use crate::state::sign::Sign;
use crate::state::{Account, Allocation, AllocationId, Ledger, NodeId, Tenure, file};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GrantId(u64);

/// The devices of one claim.
#[derive(Clone, Debug)]
pub struct Grant {
    pub id: GrantId,
    /// Not set for a claim that is one pod's own, until that pod is chosen.
    pub claim: Option<WorkloadName>,
    pub allotment: Allotment,
    /// For each take, its request and alternative. Empty unless this engine found them.
    pub choices: Vec<(usize, usize)>,
}

impl PartialEq for Grant {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Grant {}

/// Those of one pod. Most have none, and this is then a word long.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants(Option<Arc<Vec<Arc<Grant>>>>);

impl Deref for Grants {
    type Target = [Arc<Grant>];

    fn deref(&self) -> &Self::Target {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl FromIterator<Arc<Grant>> for Grants {
    fn from_iter<I: IntoIterator<Item = Arc<Grant>>>(grants: I) -> Self {
        Self(Some(Vec::from_iter(grants)).filter(|all| !all.is_empty()).map(Arc::new))
    }
}

/// A bit for each of now, later and eventually.
pub(super) type Views = u8;
pub(super) const NOW: Views = 1;
pub(super) const LATER: Views = 2;
pub(super) const EVENTUALLY: Views = 4;

/// Those in which an allocation counts, and which a new one must fit.
pub(super) fn views(tenure: Tenure) -> Views {
    match tenure {
        Tenure::Staying => NOW | LATER | EVENTUALLY,
        Tenure::Leaving => NOW,
        Tenure::Held => LATER | EVENTUALLY,
        Tenure::Gathered { is_quota_only } => {
            if is_quota_only {
                0
            } else {
                EVENTUALLY
            }
        }
    }
}

struct User {
    id: AllocationId,
    node: NodeId,
    tenure: Tenure,
    account: Option<Account>,
}

pub(super) struct Live {
    pub grant: Arc<Grant>,
    users: SmallVec<[User; 1]>,
    pub pin: Option<Tenure>,
    cost: Resources,
    /// As it was charged, so that just that is released. What has no account is nobody's to divide.
    charges: SmallVec<[(Option<Account>, Tenure, Resources); 1]>,
}

impl Live {
    pub fn views(&self, gone: &[AllocationId]) -> Views {
        let users = self.users.iter().filter(|user| !gone.contains(&user.id));
        users.map(|user| user.tenure).chain(self.pin).fold(0, |all, tenure| all | views(tenure))
    }
}

#[derive(Default)]
pub(super) struct Register {
    live: FxHashMap<GrantId, Live>,
    by_pool: FxHashMap<PoolName, BTreeSet<GrantId>>,
    by_claim: FxHashMap<WorkloadName, BTreeSet<GrantId>>,
    made: u64,
    /// Counts the changes to the grants of pools afar.
    afar: u64,
}

impl Register {
    pub fn in_pool(&self, pool: &PoolName) -> impl Iterator<Item = &Live> {
        self.by_pool.get(pool).into_iter().flatten().map(|id| &self.live[id])
    }

    pub fn get(&self, grant: &Grant) -> Option<&Live> {
        self.live.get(&grant.id)
    }

    fn index(&mut self, grant: &Grant, is_in: bool) {
        for pool in grant.allotment.takes.iter().map(|take| &take.pool).dedup() {
            file(&mut self.by_pool, pool, &grant.id, is_in);
        }
        grant.claim.iter().for_each(|claim| file(&mut self.by_claim, claim, &grant.id, is_in));
    }
}

impl Devices {
    pub fn new_grant(
        &mut self,
        claim: Option<WorkloadName>,
        allotment: Allotment,
        choices: Vec<(usize, usize)>,
    ) -> Arc<Grant> {
        self.register.made += 1;
        Arc::new(Grant { id: GrantId(self.register.made), claim, allotment, choices })
    }

    /// The devices that a claim has or is promised. Room that is only being gathered does not
    /// settle them.
    pub fn grant_of(&self, claim: &WorkloadName) -> Option<&Arc<Grant>> {
        let all = self.register.by_claim.get(claim)?.iter().map(|id| &self.register.live[id]);
        let settled = all.filter(|live| live.views(&[]) & (NOW | LATER) != 0);
        settled
            .min_by_key(|live| (live.pin.is_none(), live.views(&[]) & NOW == 0))
            .map(|live| &live.grant)
    }

    /// The same, if they are in use and not only promised.
    pub fn kept_by(&self, claim: &WorkloadName) -> Option<&Arc<Grant>> {
        self.grant_of(claim).filter(|grant| self.register.live[&grant.id].views(&[]) & NOW != 0)
    }

    pub fn cost_of(&self, grant: &Grant) -> Resources {
        self.register.get(grant).map(|live| live.cost.clone()).unwrap_or_default()
    }

    /// The allocations that have it, with their tenures.
    pub fn users_of(&self, grant: &Grant) -> impl Iterator<Item = (AllocationId, Tenure)> {
        self.register
            .get(grant)
            .into_iter()
            .flat_map(|live| &live.users)
            .map(|user| (user.id, user.tenure))
    }

    /// Changes whenever something on one node may change where else these claims can be met.
    pub fn version_afar(&self, needs: &Interned<Needs>) -> u64 {
        let grants = needs.iter().map(|need| Some(self.grant_of(need.shared.as_ref()?)?.id));
        grants.fold(self.register.afar, |digest, grant| FxBuildHasher.hash_one((digest, grant)))
    }

    /// What the devices that a node's own pools will have free count as.
    pub fn idle_on(&self, node: &Name) -> Resources {
        let mut idle = Resources::default();
        for pool in self.inventory.local(node) {
            let staying =
                self.register.in_pool(&pool.name).filter(|live| live.views(&[]) & EVENTUALLY != 0);
            let takes = staying
                .flat_map(|live| &live.grant.allotment.takes)
                .filter(|take| take.pool == pool.name);
            idle += &pool.counted(
                takes
                    .filter_map(|take| pool.worth_of(take))
                    .fold(pool.size, Amount::saturating_sub),
            );
        }
        idle
    }

    /// `None` if one of its devices is not in the inventory.
    fn worth_of(&self, grant: &Grant) -> Option<Resources> {
        let mut sum = Resources::default();
        for take in &grant.allotment.takes {
            let pool = self.inventory.pools.get(&take.pool)?;
            sum += &pool.counted(pool.worth_of(take)?);
        }
        Some(sum)
    }
}

impl Ledger {
    pub(in crate::state) fn count_grants(&mut self, id: AllocationId, sign: Sign) {
        let Allocation { grants, node, tenure, account, .. } = self[id].clone();
        for grant in grants.iter() {
            self.edit_grant(grant, |live| match sign {
                Sign::Charge => {
                    live.users.push(User { id, node, tenure, account: account.clone() })
                }
                Sign::Release => live.users.retain(|user| user.id != id),
            });
        }
    }

    /// Notes that the cluster has a grant in use, now or for good; or no longer.
    pub fn pin(&mut self, grant: &Arc<Grant>, pin: Option<Tenure>) {
        if self.devices.register.get(grant).and_then(|live| live.pin) != pin {
            self.edit_grant(grant, |live| live.pin = pin);
            self.homes_of(grant).collect_vec().into_iter().for_each(|node| self.rejudge(node));
            self.devices.is_stirred = true;
            self.note_change();
        }
    }

    /// Tells an allocation's grants which claims they are for, in their order.
    pub fn name_grants(&mut self, id: AllocationId, claims: impl Iterator<Item = WorkloadName>) {
        self.count_grants(id, Sign::Release);
        let named = self[id].grants.iter().zip(claims).map(|(grant, claim)| match grant.claim {
            Some(_) => Arc::clone(grant),
            None => Arc::new(Grant { claim: Some(claim), ..Grant::clone(grant) }),
        });
        self.allocations[id].grants = named.collect();
        self.count_grants(id, Sign::Charge);
    }

    /// The same devices, for a hold that takes an allocation's place. The next pod has claims of
    /// its own, unless other pods keep one in use.
    pub fn grants_for_successor(&mut self, id: AllocationId) -> Grants {
        let renew = |grant: &Arc<Grant>| {
            let is_kept = self
                .devices
                .users_of(grant)
                .any(|(other, tenure)| other != id && tenure == Tenure::Staying);
            if is_kept {
                Arc::clone(grant)
            } else {
                self.devices.new_grant(None, grant.allotment.clone(), Vec::new())
            }
        };
        self.allocations[id].grants.clone().iter().map(renew).collect()
    }

    /// What one of the allocations that have a grant bears of its cost.
    pub fn part_of_grant(&self, grant: &Grant, allocation: &Allocation) -> Resources {
        let Some(live) = self.devices.register.get(grant) else { return Resources::default() };
        let queue =
            |account: &Option<Account>| account.as_ref().map(|account| account.queue.clone());
        let is_peer = |user: &&User| {
            user.tenure == allocation.tenure && queue(&user.account) == queue(&allocation.account)
        };
        let peers = live.users.iter().filter(is_peer).count() as u32;
        let part: Resources =
            live.cost.iter().map(|(resource, amount)| (resource, amount.over(peers))).collect();
        part.on(self[allocation.node].tariff.flavor.as_ref())
    }

    pub(in crate::state) fn count_grants_in_new_queues(&mut self) {
        for (account, tenure, cost) in
            self.devices.register.live.values().flat_map(|live| &live.charges)
        {
            account
                .iter()
                .for_each(|account| self.queues.count(account, cost, *tenure, Sign::Charge));
        }
    }

    pub(in crate::state) fn reprice_devices_on(&mut self, node: NodeId) {
        let pools = self.devices.inventory.local(&self[node].name).to_vec();
        pools.iter().for_each(|pool| self.reprice_pool(&pool.name));
    }

    /// A grant whose device has vanished costs what it did.
    pub(super) fn reprice_pool(&mut self, pool: &PoolName) {
        for grant in
            self.devices.register.in_pool(pool).map(|live| Arc::clone(&live.grant)).collect_vec()
        {
            if let Some(cost) = self.devices.worth_of(&grant) {
                self.edit_grant(&grant, |live| live.cost = cost);
            }
        }
    }

    /// The nodes whose own pools its devices are in.
    fn homes_of<'g>(&'g self, grant: &'g Grant) -> impl Iterator<Item = NodeId> {
        let pools = grant.allotment.takes.iter().map(|take| &take.pool).dedup();
        pools.filter_map(|pool| {
            self.find_node(self.devices.inventory.pools.get(pool)?.node.as_ref()?)
        })
    }

    /// Releases all that a grant is charged with, and charges it anew after the change.
    fn edit_grant(&mut self, grant: &Arc<Grant>, change: impl FnOnce(&mut Live)) {
        let mut live = self.devices.register.live.remove(&grant.id).unwrap_or_else(|| {
            self.devices.register.index(grant, true);
            let cost = self.devices.worth_of(grant).unwrap_or_default();
            Live {
                grant: Arc::clone(grant),
                users: SmallVec::new(),
                pin: None,
                cost,
                charges: SmallVec::new(),
            }
        });
        let before = live.views(&[]);
        self.count_charges(&live, Sign::Release);
        change(&mut live);
        live.charges = self.charges(&live);
        self.count_charges(&live, Sign::Charge);
        let Devices { register, inventory, .. } = &mut self.devices;
        if live.views(&[]) != before {
            let is_afar = |pool| inventory.pools.get(pool).is_some_and(|pool| pool.node.is_none());

            register.afar += u64::from(
                inventory.has_pools_afar()
                    && grant.allotment.takes.iter().any(|take| is_afar(&take.pool)),
            );
        }
        if live.users.is_empty() && live.pin.is_none() {
            register.index(&live.grant, false);
        } else {
            register.live.insert(grant.id, live);
        }
    }

    fn charges(&self, live: &Live) -> SmallVec<[(Option<Account>, Tenure, Resources); 1]> {
        let mut payers: SmallVec<[(&Account, Views); 1]> = SmallVec::new();
        for (account, tenure) in
            live.users.iter().filter_map(|user| Some((user.account.as_ref()?, user.tenure)))
        {
            match payers.iter_mut().find(|(other, _)| other.queue == account.queue) {
                Some((other, all)) => {
                    *other = std::cmp::max_by_key(*other, account, |each| {
                        (each.protected, &each.tenant)
                    });
                    *all |= views(tenure);
                }
                None => payers.push((account, views(tenure))),
            }
        }
        let node =
            self.homes_of(&live.grant).next().or(live.users.iter().map(|user| user.node).min());
        let cost = live.cost.clone().on(node.and_then(|node| self[node].tariff.flavor.as_ref()));
        let is_unpaid = payers.iter().all(|(_, views)| views & LATER == 0)
            && live.views(&[]) & (NOW | LATER) == NOW | LATER
            && !self.homes_of(&live.grant).any(|node| self[node].is_in_other_pool());
        let paid = payers.into_iter().map(|(account, views)| {
            let tenure = match (views & NOW != 0, views & LATER != 0) {
                (true, true) => Tenure::Staying,
                (true, false) => Tenure::Leaving,
                (false, true) => Tenure::Held,
                (false, false) => Tenure::Gathered { is_quota_only: views == 0 },
            };
            (Some(account.clone()), tenure, cost.clone())
        });
        paid.chain(is_unpaid.then(|| (None, Tenure::Staying, cost.clone()))).collect()
    }

    fn count_charges(&mut self, live: &Live, sign: Sign) {
        for (account, tenure, cost) in &live.charges {
            match account {
                Some(account) => self.queues.count(account, cost, *tenure, sign),
                None => sign.apply_all(&mut self.unaccounted, cost),
            }
        }
    }
}
