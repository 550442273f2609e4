//! Which gang and which queue a pod belongs to, where other objects have a say: its owners, and the groups,
//! queues and topologies of other schedulers. The engine hears only the outcome, in its own terms.
//!
//! Such a pod is *filed*, and given a *seat* in a gang ([`seating`]). The seats and the gang's [`layout`] make its
//! [`tree`]. Objects come in any order, so a change only marks the pods that it may concern, and
//! [`Grouping::catch_up`] seats them anew before the engine's next step.

mod census;
mod frameworks;
mod inquiries;
mod jobs;
mod kueue;
mod layout;
mod levels;
mod lineage;
mod queues;
mod seating;
mod standing;
mod templates;
mod tree;
mod wishes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use muster_engine::Engine;
use muster_engine::model::{
    Affiliation, GroupSpec, Interned, Interner, Labels, Name, Owner, PodRef, Rank, Terms, Time,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::census::{Census, Describer, Seat};
pub use self::census::{Counts, State};
pub use self::inquiries::Inquiries;
pub use self::jobs::Job;
pub use self::kueue::{Kueue, inlet_name, is_inlet};
pub use self::layout::{Layout, MOST_SUBGROUPS, Ranks, Replicas, Role};
pub use self::levels::{Domain, Level, Levels, tier_level};
pub use self::queues::{ForeignQueue, Kinds, Queues};
pub use self::seating::plain;
pub use self::tree::{least_pods, lower_minimums};
pub use self::wishes::Wishes;
use crate::dialect::{Note, System};
use crate::names;
use crate::owners::{OwnerFacts, OwnerKind};
use crate::pool::{Arrivals, Pool};
use crate::read::Key;
use crate::report::{Regarding, Telling};
use crate::settings::Flavors;

/// What a pod of Muster's says itself. The pods of one template share it.
#[derive(PartialEq, Eq, Hash)]
pub struct Own {
    pub wishes: Wishes,
    /// Those that no other object changes.
    pub terms: Terms,
    /// The scheduler that it names, if not Muster.
    pub addressee: Option<System>,
    pub asks: Kinds,
    pub has_priority_class: bool,
    pub has_stated_rank: bool,
}

pub struct Applicant {
    pub own: Own,
    pub rank: Option<Rank>,
    pub maker: Option<Owner>,
    pub state: State,
    pub gang_start: Option<Time>,
}

struct Filed {
    namespace: Name,
    own: Interned<Own>,
    rank: Option<Rank>,
    maker: Option<Interned<Owner>>,
    state: State,
    gang_start: Option<Time>,
    seat: Option<Arc<Seat>>,
    /// It had ended when it was first seen.
    was_late: bool,
    follows_queues: bool,
}

struct KnownOwner {
    namespace: Name,
    facts: OwnerFacts,
    /// It is remembered until all that it owned has gone too, so that its gang goes whole.
    is_gone: bool,
}

/// Another system's group.
pub struct Description {
    pub layout: Layout,
    pub object: Regarding,
    pub notes: Vec<Note>,
}

#[derive(Default)]
struct Gang {
    members: BTreeSet<Name>,
    census: Census,
    /// What the engine was told.
    spec: Option<GroupSpec>,
}

#[derive(Default)]
pub struct Grouping {
    pub kinds: Vec<OwnerKind>,
    pub taken_over: Vec<System>,
    pub pool: Pool,
    pub arrivals: Arrivals,
    pub queues: Queues,
    pub levels: Levels,
    pub kueue: Kueue,
    /// Those of other systems. The settings' own go first.
    pub foreign_flavors: Flavors,
    pub are_flavors_stale: bool,
    /// Whether a pod with resource claims may pass its gate.
    pub allows_claims: bool,
    /// The one that is the cluster's default.
    pub default_priority_class: Option<Name>,
    /// Grows whenever every pod is seated anew.
    pub epoch: u64,
    pub inquiries: Inquiries,
    /// By UID, as are the owners.
    pods: FxHashMap<Name, Filed>,
    owners: FxHashMap<Name, KnownOwner>,
    /// Each owner with what it owns.
    dependents: BTreeSet<(Name, Name)>,
    gangs: BTreeMap<Key, Gang>,
    /// Muster's own, which go before all else.
    pod_groups: FxHashSet<Key>,
    /// By name, and then by dialect.
    descriptions: BTreeMap<(Key, usize), Description>,
    /// The jobs whose waiting pods are not to be placed, since they are about to be deleted.
    paused: FxHashSet<Name>,
    watched: FxHashSet<Name>,
    /// Since when the jobs that are being resumed have waited.
    seniorities: FxHashMap<Name, Time>,
    stale_pods: BTreeSet<Name>,
    stale_gangs: BTreeSet<Key>,
    are_all_stale: bool,
    have_queues_changed: bool,
    /// The rows of the kinds of owner.
    once_listed: FxHashSet<usize>,
    queue_lists: BTreeMap<System, bool>,
    /// The jobs that have changed, of those that are watched or that Muster has suspended.
    pub stirred_jobs: BTreeSet<Name>,
    pub notes: Vec<Telling>,
    sayings: Interner<Own>,
    makers: Interner<Owner>,
}

impl Grouping {
    /// Returns where the pod belongs, and whether it must wait without being tried.
    pub fn file(
        &mut self,
        pod: &PodRef,
        labels: &Labels,
        mut applicant: Applicant,
        engine: &Engine,
    ) -> (Affiliation, bool) {
        applicant.own.wishes = self.heeded(applicant.own.wishes);
        let is_plain = is_plain(&applicant, labels);
        let Applicant { own, rank, maker, state, gang_start } = applicant;
        if is_plain {
            self.forget_pod(&pod.uid);
            return (seating::plain(own, rank, gang_start), false);
        }
        let before = self.pods.remove(&pod.uid);
        let filed = Filed {
            namespace: pod.namespace.clone(),
            own: self.sayings.intern(own),
            rank,
            maker: maker.map(|maker| self.makers.intern(maker)),
            state,
            gang_start,
            seat: None,
            follows_queues: false,
            was_late: before
                .as_ref()
                .map_or(matches!(state, State::Succeeded | State::Failed), |before| {
                    before.was_late
                }),
        };
        let maker = |filed: &Filed| filed.maker.as_ref().map(|maker| maker.uid.clone());
        if before.as_ref().is_none_or(|it| (&it.own, &it.maker) != (&filed.own, &filed.maker)) {
            self.relink(&pod.uid, before.as_ref().and_then(maker), maker(&filed));
            self.touch_below(&pod.uid);
        }
        self.seat(pod, labels, filed, before.map(|it| (it.seat, it.state)), engine)
    }

    pub fn forget_pod(&mut self, uid: &Name) {
        let Some(filed) = self.pods.remove(uid) else { return };
        self.stir_job_of(&filed);
        if let Some(seat) = &filed.seat {
            self.unseat(uid, &filed.namespace, seat, filed.state);
        }
        self.relink(uid, filed.maker.map(|maker| maker.uid.clone()), None);
    }

    pub fn observe_owner(&mut self, key: &Key, mut facts: OwnerFacts) {
        if facts.wishes.asks_of_kueue.is_some() {
            facts.wishes = Arc::new(self.heeded(Arc::unwrap_or_clone(facts.wishes)));
        }
        let uid = &key.name;
        let before = self.owners.get(uid).map(|known| &known.facts);
        if before == Some(&facts) {
            return;
        }
        let had_memo = before.is_some_and(|before| before.memo.is_some());
        if facts.memo.is_some() || had_memo || self.watched.contains(uid) {
            self.stirred_jobs.insert(uid.clone());
        }
        let parent = |facts: &OwnerFacts| facts.parent.as_ref().map(|parent| parent.uid.clone());
        self.relink(uid, before.and_then(parent), parent(&facts));
        let known = KnownOwner { namespace: key.namespace.clone(), facts, is_gone: false };
        self.owners.insert(uid.clone(), known);
        self.inquiries.close(uid);
        self.touch_below(uid);
    }

    pub fn forget_owner(&mut self, uid: &Name) {
        if let Some(known) = self.owners.get_mut(uid) {
            known.is_gone = true;
            if known.facts.memo.is_some() || self.watched.contains(uid) {
                self.stirred_jobs.insert(uid.clone());
            }
            self.tidy_owner(uid);
        }
    }

    pub fn observe_pod_group(&mut self, key: &Key, spec: Option<GroupSpec>, engine: &mut Engine) {
        let is_news = if spec.is_some() {
            self.pod_groups.insert(key.clone())
        } else {
            self.pod_groups.remove(key)
        };
        engine.observe_group(key, spec);
        if is_news {
            self.gangs.get_mut(key).into_iter().for_each(|gang| gang.spec = None);
            self.touch_group(key);
        }
    }

    /// `object` describes the group of its own name, or several whose names go on from its own with a slash.
    pub fn observe_descriptions(
        &mut self,
        object: &Key,
        dialect: usize,
        groups: Vec<(Name, Description)>,
    ) {
        let key = |name: Name| (Key { namespace: object.namespace.clone(), name }, dialect);
        let parts =
            key(format!("{}/", object.name).into())..key(format!("{}0", object.name).into());
        let parts =
            self.descriptions.range(parts).map(|(key, _)| key).filter(|key| key.1 == dialect);
        let mut groups: BTreeMap<_, _> =
            groups.into_iter().map(|(name, it)| (key(name), it)).collect();
        let keys = parts.chain(groups.keys()).cloned().chain([key(object.name.clone())]);
        for key in keys.unique().collect_vec() {
            let (before, after) = (self.descriptions.remove(&key), groups.remove(&key));
            if before.as_ref().map(|it| &it.layout) != after.as_ref().map(|it| &it.layout) {
                self.touch_group(&key.0);
            }
            self.descriptions.extend(after.map(|after| (key, after)));
        }
    }

    /// For a queue that has come or gone, or is guaranteed other resources.
    pub fn touch_queues(&mut self) {
        self.have_queues_changed = true;
    }

    /// For a change to what few pods depend on, and seldom: levels, priority classes.
    pub fn touch_foreign(&mut self) {
        self.are_all_stale = true;
    }

    /// For a kind of owner.
    pub fn set_listed(&mut self, row: usize, is_listed: bool) {
        let unlisted = &mut self.inquiries.unlisted;
        let is_news = if is_listed { unlisted.remove(&row) } else { unlisted.insert(row) };
        // A list that is only made again leaves every owner known meanwhile.
        let is_first =
            if is_listed { self.once_listed.insert(row) } else { !self.once_listed.contains(&row) };
        self.are_all_stale |= is_news && is_first;
    }

    /// For a system whose queues cannot be listed, or now have been. Once is enough.
    pub fn set_queues_listed(&mut self, system: System, is_listed: bool) {
        let before = self.queue_lists.get(&system).copied();
        let after = is_listed || before == Some(true);
        self.queue_lists.insert(system, after);
        self.are_all_stale |= before.unwrap_or(true) != after;
    }

    pub fn has_changes(&self) -> bool {
        self.are_all_stale
            || self.have_queues_changed
            || !self.stale_pods.is_empty()
            || !self.stale_gangs.is_empty()
            || self.inquiries.has_answers()
            || self.kueue.has_changed
    }

    pub fn catch_up(&mut self, engine: &mut Engine) {
        self.follow_kueue(engine);
        for uid in self.inquiries.take_answered() {
            self.touch_below(&uid);
        }
        let are_all = self.levels.take_change(engine) | std::mem::take(&mut self.are_all_stale);
        if are_all | std::mem::take(&mut self.have_queues_changed) {
            self.epoch += 1;
            let stale = self.pods.iter().filter(|(_, filed)| are_all || filed.follows_queues);
            self.stale_pods.extend(stale.map(|(uid, _)| uid.clone()));
        }
        while let Some(uid) = self.stale_pods.pop_first() {
            let (Some((pod, labels)), true) = (engine.pod(&uid), self.pods.contains_key(&uid))
            else {
                continue;
            };
            let mut filed = self.pods.remove(&uid).expect("it is there");
            let (before, has_gate) =
                ((filed.seat.take(), filed.state), filed.state == State::Gated);
            self.stale_gangs.extend(before.0.iter().map(|seat| gang_key(&filed.namespace, seat)));
            let (affiliation, is_held) = self.seat(pod, labels, filed, Some(before), engine);
            engine.reaffiliate(&uid, affiliation, has_gate || is_held);
        }
        while let Some(key) = self.stale_gangs.pop_first() {
            self.describe(&key, engine);
        }
    }

    /// `None` if this Muster does not bind a pod of this pool that has this scheduler name. Otherwise whose name it
    /// is, if not Muster's own.
    pub fn addressee(&self, scheduler: &str, pool: &Pool) -> Option<Option<System>> {
        let system = self.taken_over.iter().find(|it| it.answers_to(scheduler)).copied();
        let is_answered = system.is_some() || Pool::of_scheduler(scheduler).is_some();
        (is_answered && *pool == self.pool).then_some(system)
    }

    /// The pods of another system's group.
    pub fn members_of(&self, group: &Key) -> Counts {
        let unions =
            self.gangs_from(&group.namespace, seating::UNION).flat_map(|it| it.census.seats());
        let unions = unions.filter(|(seat, _)| seat.role.as_ref() == Some(&group.name));
        let own = self.gangs.get(group).into_iter().flat_map(|gang| gang.census.seats());
        own.chain(unions).map(|(_, pods)| *pods).sum()
    }

    fn seat(
        &mut self,
        pod: &PodRef,
        labels: &Labels,
        mut filed: Filed,
        before: Option<(Option<Arc<Seat>>, State)>,
        engine: &Engine,
    ) -> (Affiliation, bool) {
        let seating = self.seating(&filed, labels, engine);
        filed.follows_queues = seating.follows_queues;
        if let Some(owner) = &seating.awaited {
            self.inquiries.open(&filed.namespace, owner, &self.kinds);
        }
        if filed.state == State::Fresh && !seating.notes.is_empty() {
            let maker = filed.maker.as_ref().map(|maker| &maker.uid);
            let whom = maker.or(seating.affiliation.gang.as_ref()).unwrap_or(&pod.uid);
            self.notes.extend(Regarding::pod(pod.clone()).tellings(whom, &seating.notes));
        }
        match before {
            Some((seat, state))
                if (seat.as_deref(), state) == (seating.seat.as_ref(), filed.state) =>
            {
                filed.seat = seat;
            }
            before => {
                if let Some((Some(seat), state)) = before {
                    self.unseat(&pod.uid, &filed.namespace, &seat, state);
                }
                filed.seat = seating.seat.map(|seat| {
                    let key = gang_key(&filed.namespace, &seat);
                    let gang = self.gangs.entry(key.clone()).or_default();
                    self.stale_gangs.insert(key);
                    gang.members.insert(pod.uid.clone());
                    gang.census.enter(seat, filed.state)
                });
            }
        }
        self.stir_job_of(&filed);
        self.pods.insert(pod.uid.clone(), filed);
        (seating.affiliation, seating.is_held)
    }

    fn unseat(&mut self, uid: &Name, namespace: &Name, seat: &Seat, state: State) {
        let key = gang_key(namespace, seat);
        let gang = self.gangs.get_mut(&key).expect("a seat is in a gang");
        gang.members.remove(uid);
        gang.census.leave(seat, state);
        self.stale_gangs.insert(key);
    }

    /// Tells the engine a gang's tree, if that has changed.
    fn describe(&mut self, key: &Key, engine: &mut Engine) {
        let Some(gang) = self.gangs.get(key) else { return };
        let seat = gang.census.seats().map(|(seat, _)| seat).find(|seat| !seat.is_loose);
        let layout = seat.and_then(|seat| self.layout(&key.namespace, &seat.source));
        let spec =
            layout.map(|layout| self.levels.resolve_all(tree::describe(&layout, &gang.census)));
        let running: Counts = gang.census.seats().map(|(_, pods)| *pods).sum();
        let as_it_runs = GroupSpec { min_member: Some(running.bound), ..GroupSpec::default() };
        let spec = spec.or(seat
            .filter(|it| it.source == Describer::Unknown && running.bound > 0)
            .map(|_| as_it_runs));
        if let Some(Description { object, notes, .. }) =
            self.description(key).filter(|_| gang.spec.is_none())
        {
            let notes = object.tellings(&object.object.uid, notes);
            self.notes.extend(notes);
        }
        let gang = self.gangs.get_mut(key).expect("it is there");
        if gang.spec != spec && !self.pod_groups.contains(key) {
            engine.observe_group(&names::gang(key), spec.clone());
            gang.spec = spec;
        }
        if gang.members.is_empty() {
            self.gangs.remove(key);
        }
    }

    fn description(&self, key: &Key) -> Option<&Description> {
        let mut all = self.descriptions.range((key.clone(), 0)..=(key.clone(), usize::MAX));
        all.next().map(|(_, first)| first).filter(|_| !self.pod_groups.contains(key))
    }

    /// The gangs whose names begin so.
    fn gangs_from<'a>(
        &'a self,
        namespace: &'a Name,
        start: &'a str,
    ) -> impl Iterator<Item = &'a Gang> {
        let first = Key { namespace: namespace.clone(), name: start.into() };
        let begins = move |key: &Key| key.namespace == *namespace && key.name.starts_with(start);
        self.gangs.range(first..).take_while(move |(key, _)| begins(key)).map(|(_, gang)| gang)
    }

    fn touch_group(&mut self, key: &Key) {
        let replicas = format!("{}/", key.name);
        let is_in = |gang: &&Gang| {
            let has = |seat: &Seat| matches!(&seat.source, Describer::Union(all) if all.contains(&key.name));
            gang.census.seats().any(|(seat, _)| has(seat))
        };
        let unions = self.gangs_from(&key.namespace, seating::UNION).filter(is_in);
        let gangs =
            self.gangs.get(key).into_iter().chain(self.gangs_from(&key.namespace, &replicas));
        let members = gangs.chain(unions).flat_map(|gang| &gang.members).cloned().collect_vec();
        self.stale_pods.extend(members);
    }
}

/// Whether no other object has a say on it, but Muster's own.
pub fn is_plain(Applicant { own, maker, .. }: &Applicant, labels: &Labels) -> bool {
    maker.is_none()
        && own.addressee.is_none()
        && !own.wishes.is_foreign()
        && frameworks::find(labels).is_none()
}

fn gang_key(namespace: &Name, seat: &Seat) -> Key {
    Key { namespace: namespace.clone(), name: seat.gang.clone() }
}
