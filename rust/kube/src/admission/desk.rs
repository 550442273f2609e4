//! All that the cluster shows of the work that is admitted. Objects come in any order, so this only keeps them, and
//! notes whom they concern.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use muster_engine::model::{MemberFacts, Name, PodFacts};
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use super::application::Application;
use super::booking::{Grant, Link};
use super::provisioning::{self, Answer};
use crate::grouping::State;
use crate::names;
use crate::owners::Blueprint;
use crate::read::{Key, Meta};

/// A pod of an admitted job.
pub struct Guest {
    pub link: Link,
    pub namespace: Name,
    pub state: State,
    pub node: Option<Name>,
    pub is_ready: bool,
    /// Given if another scheduler binds it. The engine then hears of it only as its job's room is brought up to date.
    pub facts: Option<PodFacts>,
    /// Once it has counted for its job, on what terms.
    pub member: Option<Box<MemberFacts>>,
    /// The engine has not heard of it as it is.
    pub is_stale: bool,
}

impl Guest {
    pub fn new(
        link: Link,
        namespace: Name,
        state: State,
        node: Option<Name>,
        is_ready: bool,
    ) -> Self {
        Self { link, namespace, state, node, is_ready, facts: None, member: None, is_stale: true }
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.state, State::Leaving | State::Succeeded | State::Failed)
    }

    pub fn takes_room(&self) -> bool {
        matches!(self.state, State::Bound | State::Leaving) && self.node.is_some()
    }
}

/// By the pod's UID.
pub type Guests = BTreeMap<Name, Guest>;

/// The maps are by the UID of the job or the gated pod.
#[derive(Default)]
pub struct Desk {
    pub(super) applications: FxHashMap<Name, Arc<Application>>,
    pub(super) guests: FxHashMap<Name, Guests>,
    /// Of the object that a job has made, with that one's namespace and UID.
    pub(super) products: FxHashMap<Name, (Key, Arc<Blueprint>)>,
    /// By the id of the grant that each was asked for.
    pub(super) answers: FxHashMap<Name, BTreeMap<Name, Answer>>,
    /// The job of each guest and each product.
    pub(super) hosts: FxHashMap<Name, Name>,
    /// In the order of their news, which breaks ties between jobs of one second.
    stirred: Vec<Name>,
}

impl Desk {
    pub fn knows(&self, uid: &Name) -> bool {
        self.applications.contains_key(uid)
    }

    pub fn observe(&mut self, uid: &Name, application: Option<Application>) {
        if self.applications.get(uid).map(|it| &**it) == application.as_ref() {
            return;
        }
        self.applications.remove(uid);
        self.applications.extend(application.map(|it| (uid.clone(), Arc::new(it))));
        self.stir(uid);
        let guests = self.guests.get(uid).into_iter().flatten();
        let strangers =
            guests.filter(|(_, guest)| self.is_stranger(uid, guest)).map(|(pod, _)| pod.clone());
        for pod in strangers.collect_vec() {
            let guest = self.take_guest(&pod).expect("it was found among them");
            self.observe_guest(&pod, guest);
        }
    }

    /// Any pod can name any admission, and only a job of its own namespace can be its host.
    fn is_stranger(&self, job: &Name, guest: &Guest) -> bool {
        self.applications
            .get(job)
            .is_some_and(|it| it.job().is_none() || *it.namespace() != guest.namespace)
    }

    fn take_guest(&mut self, uid: &Name) -> Option<Guest> {
        let job = self.hosts.get(uid)?;
        let guests = self.guests.get_mut(job)?;
        let guest = guests.remove(uid);
        if guests.is_empty() {
            self.guests.remove(job);
        }
        guest
    }

    /// A pod does not get out of its job's account by dropping the annotation.
    pub fn link(&self, pod: &Meta) -> Option<Link> {
        let known = self.hosts.get(&pod.uid).and_then(|job| self.guests.get(job)?.get(&pod.uid));
        let stated = || Link::read(pod.annotations.get(names::ADMITTED)?);
        known.map(|guest| guest.link.clone()).or_else(stated)
    }

    /// The job of a guest.
    pub fn host_of(&self, uid: &Name) -> Option<&Name> {
        self.hosts.get(uid)
    }

    pub fn guests_of(&self, job: &Name) -> impl Iterator<Item = &Name> {
        self.guests.get(job).into_iter().flat_map(Guests::keys)
    }

    pub fn is_guest(&self, uid: &Name) -> bool {
        self.hosts.contains_key(uid)
    }

    /// A stranger is filed under a host of its own that does not exist, and so only takes its room.
    pub fn observe_guest(&mut self, uid: &Name, guest: Guest) {
        let job =
            Some(Grant::leader(&guest.link.grant)).filter(|job| !self.is_stranger(job, &guest));
        let job = job.unwrap_or_else(|| format_smolstr!("no host of {uid}"));
        let member = self.take_guest(uid).and_then(|known| known.member);
        self.guests.entry(job.clone()).or_default().insert(uid.clone(), Guest { member, ..guest });
        self.stir(&job);
        self.hosts.insert(uid.clone(), job);
    }

    pub fn observe_product(&mut self, key: &Key, job: &Name, blueprint: Blueprint) {
        let is_its = self.applications.get(job).is_none_or(|it| *it.namespace() == key.namespace);
        if is_its
            && self.products.get(job).is_none_or(|(known, it)| known != key || **it != blueprint)
        {
            self.products.insert(job.clone(), (key.clone(), Arc::new(blueprint)));
            self.hosts.insert(key.name.clone(), job.clone());
            self.stir(job);
        }
    }

    /// For a pod or an owner, whatever it was here.
    pub fn forget(&mut self, uid: &Name) {
        self.observe(uid, None);
        self.take_guest(uid);
        let Some(job) = self.hosts.remove(uid) else { return };
        if self.products.get(&job).is_some_and(|(product, _)| product.name == *uid) {
            self.products.remove(&job);
        }

        self.stir(&job);
    }

    pub fn observe_answer(&mut self, request: &Key, answer: Option<Answer>) {
        let Some(grant) = provisioning::grant_of(&request.name) else { return };
        let leader = Grant::leader(&grant);
        let answers = self.answers.entry(leader.clone()).or_default();
        let key = provisioning::key(&request.namespace, &grant);
        answers.remove(&key);
        answers.extend(answer.map(|answer| (key, answer)));
        if answers.is_empty() {
            self.answers.remove(&leader);
        }
        self.stir(&leader);
    }

    /// For a pod that another scheduler has yet to bind.
    pub fn is_at_gate(&self, uid: &Name) -> bool {
        self.applications.get(uid).is_some_and(|it| !it.is_ours())
    }

    /// Whether it had a grant when it was last seen.
    pub fn is_booked(&self, uid: &Name) -> bool {
        self.applications.get(uid).is_some_and(|it| it.booking.grant.is_some())
    }

    pub fn has_news(&self) -> bool {
        !self.stirred.is_empty()
    }

    pub(super) fn stir(&mut self, uid: &Name) {
        if self.stirred.last() != Some(uid) {
            self.stirred.push(uid.clone());
        }
    }

    pub(super) fn take_stirred(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.stirred).into_iter().unique().collect()
    }
}
