//! Pods: Muster's own, holders, and everyone else's.

use std::collections::BTreeMap;

use muster_engine::model::{
    Affiliation, Amount, Demand, Life, Limits, MemberFacts, Name, PodFacts, PodRef, Portion,
    Resource, Role, Share, Span, Terms, Time,
};
use serde::Deserialize;
use serde_json::Value;

use super::device_claims::{self, MadeClaim, PodClaim};
use super::entrant::Passage;
use super::fit::{self, Container, ContainerStatus, Requirements, ResourceList};
use super::meta::{Key, Meta};
use super::mounts::{VolumeSource, mounts};
use super::rules::{self, Affinity, RawToleration};
use super::ties::{Constraint, ties};
use super::{Audience, BadInput, Object, keys, shares, size, unless_empty};
use crate::admission::Guest;
use crate::clock::parse_time;
use crate::dialect::{self, GroupReference, System};
use crate::grouping::{Applicant, Grouping, Kinds, Own, State, Wishes, is_plain, plain};
use crate::names;
use crate::pool::Pool;
use crate::report::{BIND_REFUSED, Cause, GATED, ShownPod};

/// Kubernetes' default.
const GRACE_SECONDS: u64 = 30;
/// Reasons that a pod can have before its owner is known. The first is the API server's, and outlasts the gates.
const EARLY_REASONS: [&str; 2] = [GATED, "InvalidRequest"];

#[derive(Deserialize)]
pub struct Pod {
    pub(super) metadata: Meta,
    #[serde(default, deserialize_with = "size::within_limits")]
    pub(super) spec: PodSpec,
    #[serde(default)]
    pub(super) status: PodStatus,
}

/// Who binds a pod. Each of the first two has the system whose scheduler it names, if not Muster's.
#[derive(Clone, Copy, PartialEq)]
pub enum Binder {
    Muster(Option<System>),
    /// It is only a template, which has yet to pass the webhook.
    MusterLater(Option<System>),
    Other,
}

#[derive(Deserialize)]
pub struct Gate {
    pub name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    scheduler_name: Name,
    pub(super) node_name: Name,
    priority: i32,
    priority_class_name: Name,
    preemption_policy: Name,
    active_deadline_seconds: Option<u64>,
    termination_grace_period_seconds: Option<i64>,
    pub(super) scheduling_gates: Vec<Gate>,
    pub containers: Option<Vec<Container>>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: ResourceList,
    pub node_selector: BTreeMap<Name, Name>,
    pub affinity: Affinity,
    pub tolerations: Vec<RawToleration>,
    pub topology_spread_constraints: Vec<Constraint>,
    pub(super) volumes: Vec<VolumeSource>,
    pub(super) resource_claims: Vec<PodClaim>,
    #[serde(alias = "workloadRef")]
    scheduling_group: Option<Box<GroupReference>>,
    /// The limit that it was past, and has been cut down to.
    #[serde(skip)]
    pub(super) excess: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    phase: Name,
    pub qos_class: Name,
    start_time: Option<Name>,
    nominated_node_name: Name,
    conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    resource_claim_statuses: Vec<MadeClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    last_transition_time: Option<Name>,
    #[serde(rename = "type")]
    kind: Name,
    pub status: Name,
    pub reason: Name,
    message: Name,
}

impl PodStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    fn started(&self, created: Time) -> Option<Time> {
        let running = self.container_statuses.iter().filter_map(|it| it.state.running.as_ref());
        let times = running.map(|it| &it.started_at).chain(&self.start_time);
        (self.phase != "Pending")
            .then(|| times.filter_map(|it| parse_time(it)).fold(created, Time::max))
    }

    fn unscheduled(&self) -> Option<&Condition> {
        self.condition("PodScheduled").filter(|condition| condition.status == "False")
    }
}

impl Object for Pod {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn key(meta: &Meta) -> Key {
        meta.key_by_uid()
    }

    fn read_whole(&self, whole: impl FnOnce() -> Value, to: &mut Audience<'_>) {
        self.apply(whole, to);
    }

    fn observe(mut self, to: &mut Audience<'_>) {
        let (meta, binder) = (&self.metadata, self.binder(to.grouping));
        let (uid, demand) = (meta.uid.clone(), self.demand());
        let is_holder = meta.namespace == to.namespace && meta.labels.contains_key(names::HOLDER);
        if is_holder
            && !self.spec.node_name.is_empty()
            && demand.requests.get(&Resource::Gpu) == Amount::ONE
        {
            let device = self.device();
            return to.engine.observe_pod(self.facts(demand, Role::Holder { device }));
        }
        let guest = to.desk.link(meta).map(|link| self.guest(link));
        if binder != Binder::Other {
            guest.into_iter().for_each(|guest| to.desk.observe_guest(&uid, guest));
            return self.observe_member(demand, binder, None, to);
        }
        let passage = self.passage(to.grouping).filter(|_| guest.is_none());
        if let Some(passage) = passage {
            passage.disguise(&mut self, &to.grouping.taken_over);
            return self.observe_member(demand, binder, Some(passage), to);
        } else if !to.desk.is_guest(&uid) && to.engine.terms_of(&uid).is_some() {
            // Someone has taken its gate or its booking away.
            Self::forget(&meta.key_by_uid(), true, to);
        }
        let facts = self.facts(demand, Role::Foreign);
        match guest {
            Some(guest) => to.desk.observe_guest(&uid, Guest { facts: Some(facts), ..guest }),
            None => to.engine.observe_pod(facts),
        }
    }

    fn forget(key: &Key, witnessed: bool, to: &mut Audience<'_>) {
        to.reporter.saw_pod(&key.name, None);
        to.desk.forget(&key.name);
        to.grouping.forget_pod(&key.name);
        to.engine.forget_pod(&key.name, witnessed);
    }
}

/// What is wrong with a pod as it is written, if Muster is to place it.
pub fn check_pod(pod: &[u8]) -> Result<Option<String>, BadInput> {
    let mut pod: Pod =
        serde_json::from_slice(pod).map_err(|cause| BadInput { what: "the pod", cause })?;
    let (_, applicant) = pod.member(&mut pod.demand(), Binder::Muster(None));
    // Only the leader could tell whether other objects make it a gang.
    let flaw = match is_plain(&applicant, &pod.metadata.take_labels()) {
        true => plain(applicant.own, None, None).terms.flaw,
        false => applicant.own.wishes.flaw.or(applicant.own.terms.flaw),
    };
    Ok(flaw.map(|flaw| flaw.to_string()))
}

impl Pod {
    pub(super) fn binder(&self, grouping: &Grouping) -> Binder {
        let addressee = grouping.addressee(&self.spec.scheduler_name, &self.pool());
        addressee.map_or(Binder::Other, Binder::Muster)
    }

    pub(super) fn pool(&self) -> Pool {
        Pool::of_pod(&self.spec.scheduler_name, &self.metadata)
    }

    fn observe_member(
        self,
        mut demand: Demand,
        binder: Binder,
        passage: Option<Passage>,
        to: &mut Audience<'_>,
    ) {
        let (meta, is_bound) = (&self.metadata, !self.spec.node_name.is_empty());
        let cause = self.status.unscheduled().map(|it| Cause::new(&it.reason, &it.message));
        let shown = || ShownPod {
            version: meta.resource_version.clone(),
            cause,
            nominated: unless_empty(self.status.nominated_node_name.clone()),
            is_gated: passage.is_some(),
        };
        to.reporter.saw_pod(&meta.uid, (!is_bound).then(shown));
        let (mut member, mut applicant) = self.member(&mut demand, binder);
        passage.inspect(|passage| passage.amend(&mut member, &mut applicant));
        let mut facts = self.facts(demand, Role::Member(Box::new(member)));
        let (affiliation, is_held) =
            to.grouping.file(&facts.pod, &facts.labels, applicant, to.engine);
        if let Role::Member(member) = &mut facts.role {
            member.affiliation = affiliation;
        }
        if facts.life == Life::Live && !is_bound {
            facts.life = if is_held { Life::Gated } else { Life::Live };
            facts.created = to.grouping.seniority_of(&facts.pod.uid).unwrap_or(facts.created);
        }
        to.engine.observe_pod(facts);
    }

    pub(super) fn facts(mut self, demand: Demand, role: Role) -> PodFacts {
        let (meta, spec, created) = (&self.metadata, &self.spec, self.metadata.created());
        let rules = if let Role::Member(member) = &role { Some(&member.rules) } else { None };
        // Other schedulers' pods have their devices by their claims' reservations.
        let claims = if rules.is_some() { &spec.resource_claims[..] } else { &[] };
        let devices = device_claims::uses(claims, &self.status.resource_claim_statuses);
        let due_out = meta.deletion_timestamp.as_deref();
        PodFacts {
            pod: PodRef {
                uid: meta.uid.clone(),
                namespace: meta.namespace.clone(),
                name: meta.name.clone(),
            },
            created,
            node: unless_empty(spec.node_name.clone()),
            life: self.life(),
            due_out: due_out.map(|due| latest_within(due).unwrap_or(created)),
            peak: fit::peak(spec, &demand.requests),
            demand,
            admitted: self.status.start_time.as_deref().and_then(parse_time),
            started: self.status.started(created),
            ties: ties(meta, spec, rules),
            mounts: mounts(&meta.name, &spec.volumes, devices),
            labels: self.metadata.take_labels(),
            role,
        }
    }

    pub(super) fn state(&self) -> State {
        match self.life() {
            Life::Succeeded { .. } => State::Succeeded,
            Life::Failed => State::Failed,
            Life::Terminating => State::Leaving,
            _ if !self.spec.node_name.is_empty() => State::Bound,
            Life::Gated => State::Gated,
            Life::Live
                if self
                    .status
                    .unscheduled()
                    .is_some_and(|it| !EARLY_REASONS.contains(&&*it.reason)) =>
            {
                State::Judged
            }
            Life::Live => State::Fresh,
        }
    }

    pub(super) fn demand(&self) -> Demand {
        let (spec, status) = (&self.spec, &self.status);
        Demand {
            requests: fit::requests(spec, status),
            ports: fit::host_ports(spec),
            share: None,
            layout: fit::layout(spec, status),
        }
    }

    fn life(&self) -> Life {
        let was_disrupted =
            self.status.condition("DisruptionTarget").is_some_and(|each| each.status == "True");
        let is_deleted = self.metadata.deletion_timestamp.is_some();
        match self.status.phase.as_str() {
            "Succeeded" if was_disrupted && is_deleted => Life::Failed,
            "Succeeded" => {
                let ends = self
                    .status
                    .container_statuses
                    .iter()
                    .filter_map(|each| each.state.terminated.as_ref());
                Life::Succeeded {
                    at: ends.filter_map(|end| parse_time(end.finished_at.as_ref()?)).max(),
                }
            }
            "Failed" => Life::Failed,
            _ if is_deleted => Life::Terminating,
            _ if !self.spec.scheduling_gates.is_empty() => Life::Gated,
            _ => Life::Live,
        }
    }

    /// The card that a holder's first init container reported; while that runs again, as it does
    /// after a reboot, the card that it reported before.
    fn device(&self) -> Option<Name> {
        let first = &self.spec.init_containers.first()?.name;
        let status =
            self.status.init_container_statuses.iter().find(|status| status.name == *first)?;
        let ends = [&status.state, &status.last_state]
            .into_iter()
            .filter_map(|state| state.terminated.as_ref());
        let is_uuid = |text: &&str| {
            text.starts_with("GPU-") && !text.contains(|c: char| c == ',' || !c.is_ascii_graphic())
        };
        ends.filter(|end| end.exit_code == 0)
            .map(|end| end.message.trim())
            .find(is_uuid)
            .map(Name::from)
    }

    /// Reads all that can be read, and keeps the first flaw. A pod that runs counts even if flawed.
    pub(super) fn member(&self, demand: &mut Demand, binder: Binder) -> (MemberFacts, Applicant) {
        let (meta, spec) = (&self.metadata, &self.spec);
        let mut flaw = spec.excess.clone();
        let (addressee, devices, share) = match binder {
            Binder::Muster(addressee) | Binder::MusterLater(addressee) => (
                addressee,
                shares::devices(meta),
                shares::share(meta, demand.requests.get(&Resource::Gpu)),
            ),
            Binder::Other => (None, Vec::new(), Ok(None)),
        };
        // A bound sharer whose annotation was spoilt afterwards may be using all of its cards.
        let is_spoilt = share.is_err() && !spec.node_name.is_empty();
        let whole_cards =
            is_spoilt.then_some(Share { portion: Portion::Fraction(Amount::ONE), cards: 1 });
        demand.share = or_note(share, &mut flaw).or(whole_cards);

        let mut wishes = Wishes::read(meta, "Pod");
        spec.scheduling_group.iter().for_each(|reference| reference.apply(&mut wishes));
        let mut rules = or_note(rules::rules(spec, demand.share.is_some()), &mut flaw);
        let rank = or_note(keys::rank(meta), &mut flaw);
        rules.is_vanguard = rank.is_some_and(|rank| rank.index == 0) && dialect::is_exclusive(meta);
        if binder != Binder::Other {
            or_note(dialect::check_resources(&demand.requests), &mut flaw);
        }

        or_note(fit::check_countable(spec, &demand.requests), &mut flaw);
        if let Binder::Muster(_) = binder {
            or_note(shares::check_delivery(meta, spec, demand.share.is_some()), &mut flaw);
        }
        let grace = spec.termination_grace_period_seconds.map(|grace| grace.max(0) as u64);
        let terms = Terms {
            priority: spec.priority,
            never_preempts: spec.preemption_policy == "Never",
            limits: Limits {
                active_for: spec.active_deadline_seconds.map(Span::seconds),
                ..Limits::default()
            },
            grace: Span::seconds(grace.unwrap_or(GRACE_SECONDS)),
            flaw: flaw.map(Into::into),
            ..Terms::default()
        };
        let has_cards = demand.share.is_some() || !spec.resource_claims.is_empty();
        let cards = if has_cards { Kinds::GPU } else { Kinds::default() };
        let applicant = Applicant {
            own: Own {
                wishes,
                terms,
                addressee,
                asks: (demand.requests.iter().map(|(it, _)| Kinds::of(&it)))
                    .fold(cards, Kinds::and),
                has_priority_class: !spec.priority_class_name.is_empty(),
                has_stated_rank: meta.label_or_annotation(names::RANK).is_some(),
            },
            rank,
            maker: meta.maker(),
            state: self.state(),
            gang_start: meta.annotations.get(names::GANG_START).and_then(parse_time),
        };
        let member = MemberFacts {
            affiliation: Affiliation::default(),
            rules,
            owner: meta.controller(),
            bound_at: (self.status.condition("PodScheduled").filter(|each| each.status == "True"))
                .and_then(|scheduled| latest_within(scheduled.last_transition_time.as_ref()?)),
            devices,
            granted: shares::granted(meta),
            charged_to: meta.annotations.get(names::CHARGED_TO).map(Name::from),
            bound_protected: meta.annotations.get(names::PROTECTED) == Some("true"),
            refused: self
                .status
                .unscheduled()
                .is_some_and(|condition| condition.reason == BIND_REFUSED),
        };
        (member, applicant)
    }
}

/// Kubernetes cuts its timestamps to the second, and nothing must be stopped early for that.
fn latest_within(second: &str) -> Option<Time> {
    parse_time(second).map(|time| time + Span(999))
}

pub fn or_note<T: Default>(read: Result<T, String>, flaw: &mut Option<String>) -> T {
    read.unwrap_or_else(|problem| {
        flaw.get_or_insert(problem);
        T::default()
    })
}
