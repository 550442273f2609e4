//! Pods: Muster's own, holders, and everyone else's.

use std::collections::BTreeMap;

use muster_engine::model::{
    Amount, Demand, Life, Limits, MemberFacts, Name, PodFacts, PodRef, Portion, Resource, Role,
    Share, Span, Terms, Time,
};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::device_claims::{self, MadeClaim, PodClaim};
use super::fit::{self, Container, ContainerStatus, Requirements, ResourceList};
use super::meta::{Key, Meta};
use super::mounts::{Source, mounts};
use super::rules::{self, Affinity, RawToleration};
use super::ties::{Constraint, ties};
use super::{Audience, BadInput, Object, keys, shares, unless_empty};
use crate::clock::parse_time;
use crate::names;
use crate::report::{BIND_REFUSED, Cause, ShownPod};

/// Kubernetes' default.
const GRACE_SECONDS: u64 = 30;

#[derive(Deserialize)]
pub struct Pod {
    metadata: Meta,
    #[serde(default)]
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    scheduler_name: Name,
    node_name: Name,
    priority: i32,
    preemption_policy: Name,
    active_deadline_seconds: Option<u64>,
    termination_grace_period_seconds: Option<i64>,
    scheduling_gates: Vec<IgnoredAny>,
    pub containers: Option<Vec<Container>>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: ResourceList,
    pub node_selector: BTreeMap<Name, Name>,
    pub affinity: Affinity,
    pub tolerations: Vec<RawToleration>,
    pub topology_spread_constraints: Vec<Constraint>,
    volumes: Vec<Source>,
    resource_claims: Vec<PodClaim>,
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
    status: Name,
    pub reason: Name,
    message: Name,
}

impl PodStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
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

    fn observe(mut self, to: &mut Audience<'_>) {
        let (meta, spec) = (&self.metadata, &self.spec);
        let pod = PodRef {
            uid: meta.uid.clone(),
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
        };
        let node = unless_empty(spec.node_name.clone());
        let mut demand = self.demand();

        let is_holder = pod.namespace == to.namespace && meta.labels.contains_key(names::HOLDER);
        let role =
            if is_holder && node.is_some() && demand.requests.get(&Resource::Gpu) == Amount::ONE {
                Role::Holder { device: self.device() }
            } else if spec.scheduler_name == names::SCHEDULER {
                let cause = self
                    .status
                    .unscheduled()
                    .map(|condition| Cause::new(&condition.reason, &condition.message));
                let shown = || ShownPod {
                    version: meta.resource_version.clone(),
                    cause,
                    nominated: unless_empty(self.status.nominated_node_name.clone()),
                };
                to.reporter.saw_pod(&pod.uid, node.is_none().then(shown));
                Role::Member(Box::new(self.member(&mut demand)))
            } else {
                Role::Foreign
            };
        let (created, life) = (self.metadata.created(), self.life());
        let due_out = self
            .metadata
            .deletion_timestamp
            .as_deref()
            .map(|due| latest_within(due).unwrap_or(created));
        // Other schedulers' pods have their devices by their claims' reservations.
        let claims = if matches!(role, Role::Member(_)) { &spec.resource_claims[..] } else { &[] };
        let devices = device_claims::uses(claims, &self.status.resource_claim_statuses);
        to.engine.observe_pod(PodFacts {
            created,
            node,
            life,
            due_out,
            demand,
            pod,
            admitted: self.status.start_time.as_deref().and_then(parse_time),
            ties: ties(
                meta,
                spec,
                match &role {
                    Role::Member(member) => Some(&member.rules),
                    _ => None,
                },
            ),
            mounts: mounts(&meta.name, &spec.volumes, devices),
            labels: self.metadata.take_labels(),
            role,
        });
    }

    fn forget(key: &Key, witnessed: bool, to: &mut Audience<'_>) {
        to.reporter.saw_pod(&key.name, None);
        to.engine.forget_pod(&key.name, witnessed);
    }
}

/// What is wrong with a pod as it is written, if Muster is to place it.
pub fn check_pod(pod: &[u8]) -> Result<Option<String>, BadInput> {
    let pod: Pod =
        serde_json::from_slice(pod).map_err(|cause| BadInput { what: "the pod", cause })?;
    Ok(pod.member(&mut pod.demand()).terms.flaw.map(|flaw| flaw.to_string()))
}

impl Pod {
    fn demand(&self) -> Demand {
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
    fn member(&self, demand: &mut Demand) -> MemberFacts {
        let (meta, spec) = (&self.metadata, &self.spec);
        let mut flaw = None;
        let devices = shares::devices(meta);
        let share = shares::share(meta, demand.requests.get(&Resource::Gpu));
        // A bound sharer whose annotation was spoilt afterwards may be using all of its cards.
        let is_spoilt = share.is_err() && !spec.node_name.is_empty();
        let whole_cards =
            is_spoilt.then_some(Share { portion: Portion::Fraction(Amount::ONE), cards: 1 });
        demand.share = or_note(share, &mut flaw).or(whole_cards);

        let min_member = or_note(keys::min_member(meta), &mut flaw);
        let max_runtime = or_note(keys::max_runtime(meta), &mut flaw);
        let protected = or_note(keys::is_protected(meta), &mut flaw);
        let rules = or_note(rules::rules(spec, demand.share.is_some()), &mut flaw);
        or_note(keys::check_placement(meta), &mut flaw);
        let topology = or_note(
            keys::topology(meta, [names::TOPOLOGY_REQUIRED, names::TOPOLOGY_PREFERRED]),
            &mut flaw,
        );
        let segments = or_note(keys::segments(meta), &mut flaw);
        let rank = or_note(keys::rank(meta), &mut flaw);
        or_note(device_claims::check_count(&spec.resource_claims), &mut flaw);
        or_note(fit::check_countable(spec, &demand.requests), &mut flaw);
        or_note(shares::check_delivery(meta, spec, demand.share.is_some()), &mut flaw);
        MemberFacts {
            gang: meta.label(names::GROUP).cloned(),
            terms: Terms {
                queue: meta.label(names::QUEUE).cloned(),
                subgroup: meta.label(names::SUBGROUP).cloned(),
                min_member,
                topology: topology.map(Into::into),
                segments: segments.map(Into::into),
                priority: spec.priority,
                protected,
                never_preempts: spec.preemption_policy == "Never",
                user: meta.label(names::USER).cloned(),
                limits: Limits {
                    max_runtime,
                    active_for: spec.active_deadline_seconds.map(Span::seconds),
                    active_until: None,
                },
                grace: Span::seconds(
                    spec.termination_grace_period_seconds
                        .map_or(GRACE_SECONDS, |grace| grace.max(0) as u64),
                ),
                flaw: flaw.map(Into::into),
            },
            rules,
            rank,
            owner: meta.controller(),
            bound_at: (self.status.condition("PodScheduled").filter(|each| each.status == "True"))
                .and_then(|scheduled| latest_within(scheduled.last_transition_time.as_ref()?)),
            devices,
            granted: shares::granted(meta),
            charged_to: meta.annotations.get(names::CHARGED_TO).map(Name::from),
            bound_protected: meta.annotations.get(names::PROTECTED) == Some("true"),
            gang_start: meta.annotations.get(names::GANG_START).and_then(parse_time),
            refused: self
                .status
                .unscheduled()
                .is_some_and(|condition| condition.reason == BIND_REFUSED),
        }
    }
}

/// Kubernetes cuts its timestamps to the second, and nothing must be stopped early for that.
fn latest_within(second: &str) -> Option<Time> {
    parse_time(second).map(|time| time + Span(999))
}

fn or_note<T: Default>(read: Result<T, String>, flaw: &mut Option<String>) -> T {
    read.unwrap_or_else(|problem| {
        flaw.get_or_insert(problem);
        T::default()
    })
}
