//! Muster's own Queues.

use std::collections::BTreeMap;

use muster_engine::model::{
    Name, Policy, Preemption, QueueSpec, QueueState, Quota, Resource, Span, Tenancy, Victims,
};
use serde::Deserialize;
use serde_json::Value;

use super::meta::{Key, Meta, Scalar};
use super::{Audience, Object, Selector, unless_empty};
use crate::clock::parse_span;
use crate::names::{self, quoted};
use crate::quantity;
use crate::report::Shown;

type RawQuota = BTreeMap<Name, Scalar>;

#[derive(Deserialize)]
pub struct Queue {
    metadata: Meta,
    #[serde(default)]
    spec: RawQueue,
    #[serde(default)]
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawQueue {
    parent: Name,
    guarantee: RawQuota,
    limit: RawQuota,
    lending_limit: RawQuota,
    weight: Option<Scalar>,
    priority: i32,
    namespaces: Option<Vec<Name>>,
    namespace_selector: Selector,
    state: Name,
    preemption: RawPreemption,
    admission_checks: Vec<Name>,
    flavors: BTreeMap<Name, RawFlavor>,
    flavor_order: Vec<Name>,
    other_flavors: Name,
    order: Name,
    share_between: Name,
    min_runtime: Option<Scalar>,
    default_runtime: Option<Scalar>,
    max_runtime: Option<Scalar>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawFlavor {
    guarantee: RawQuota,
    limit: RawQuota,
    lending_limit: RawQuota,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawPreemption {
    within_queue: Name,
    reclaim: Name,
    while_borrowing: Name,
    while_borrowing_up_to: Option<i32>,
}

impl RawPreemption {
    fn read(self) -> Preemption {
        let victims = |policy: Name| {
            unless_empty(policy).map(|policy| match policy.as_str() {
                "Never" => Victims::Nobody,
                "LowerPriority" => Victims::LowerPriority,
                _ => Victims::Any,
            })
        };
        Preemption {
            within_queue: victims(self.within_queue),
            reclaim: victims(self.reclaim),
            while_borrowing: victims(self.while_borrowing),
            while_borrowing_up_to: self.while_borrowing_up_to,
        }
    }
}

impl RawQueue {
    /// Reads all that can be read, and keeps the first flaw.
    fn read(self) -> QueueSpec {
        let mut flaws = Vec::new();
        let mut quota = |field: &str,
                         own: &RawQuota,
                         of_flavor: fn(&RawFlavor) -> &RawQuota|
         -> Quota {
            let flavors = self.flavors.iter().map(|(name, flavor)| (Some(name), of_flavor(flavor)));
            let entries = [(None, own)]
                .into_iter()
                .chain(flavors)
                .flat_map(|(flavor, raw)| raw.iter().map(move |entry| (flavor, entry)));
            let read = |(flavor, (name, value)): (Option<&Name>, (&Name, &Scalar))| {
                let amount = quantity::parse(&value.text());
                let problem = || {
                    let within =
                        flavor.map(|flavor| format!("flavors.{flavor}.")).unwrap_or_default();
                    format!(
                        "spec.{within}{field} has {name}: {}, which is not a quantity from 0 up",
                        quoted(&value.text())
                    )
                };
                flaws.extend(amount.is_none().then(problem));
                Some((flavor.into_iter().fold(names::resource(name), Resource::on), amount?))
            };
            entries.filter_map(read).collect()
        };
        let guarantee = quota("guarantee", &self.guarantee, |flavor| &flavor.guarantee);
        let limit = quota("limit", &self.limit, |flavor| &flavor.limit);
        let lending_limit =
            quota("lendingLimit", &self.lending_limit, |flavor| &flavor.lending_limit);

        let weight = self.weight.as_ref().map_or("1".to_owned(), Scalar::text);
        let weight =
            quantity::parse(&weight).map(|weight| weight.approximate()).unwrap_or_else(|| {
                flaws.push(format!("spec.weight {} is not a number from 0 up", quoted(&weight)));
                1.0
            });

        let mut duration = |field: &str, raw: &Option<Scalar>, may_be_zero: bool| {
            let text = raw.as_ref()?.text();
            let span = parse_span(&text).filter(|&span| may_be_zero || span > Span(0));
            let wanted = if may_be_zero { "a duration" } else { "a duration above zero" };
            flaws.extend(span.is_none().then(|| {
                format!("spec.{field} {} is not {wanted}, such as 90s, 1h30m or 7d", quoted(&text))
            }));
            span
        };
        let policy = Policy {
            min_runtime: duration("minRuntime", &self.min_runtime, true),
            default_runtime: duration("defaultRuntime", &self.default_runtime, false),
            max_runtime: duration("maxRuntime", &self.max_runtime, false),
            strict: unless_empty(self.order).map(|order| order == "StrictFIFO"),
            tenancy: unless_empty(self.share_between).map(|between| match between.as_str() {
                "Namespaces" => Tenancy::Namespaces,
                "Users" => Tenancy::Users,
                _ => Tenancy::Undivided,
            }),
            preemption: self.preemption.read(),
        };
        let namespace_selector = self.namespace_selector.requirements().unwrap_or_else(|problem| {
            flaws.push(format!("spec.namespaceSelector {problem}"));
            Vec::new()
        });
        QueueSpec {
            parent: unless_empty(self.parent),
            lending_limit,
            policy,
            flavor_order: self.flavor_order,
            forbids_other_flavors: self.other_flavors == "Forbidden",
            guarantee,
            limit,
            weight,
            priority: self.priority,
            namespaces: self.namespaces,
            namespace_selector,
            checks: self.admission_checks,
            state: match self.state.as_str() {
                "Hold" => QueueState::Hold,
                "Drain" => QueueState::Drain,
                _ => QueueState::Open,
            },
            flaw: flaws.into_iter().next().map(Into::into),
        }
    }
}

/// For a spec that Muster itself has made.
pub fn queue_spec(spec: &Value) -> QueueSpec {
    serde_json::from_str::<RawQueue>(&spec.to_string()).expect("its fields have their types").read()
}

fn observe_queue(name: &Name, spec: Option<QueueSpec>, to: &mut Audience<'_>) {
    if to.grouping.queues.observe_own(name, spec, to.engine) {
        to.grouping.touch_queues();
    }
}

impl Object for Queue {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let key = Self::key(&self.metadata);
        if let Some(pool) = to.other_pool(&self.metadata) {
            observe_queue(&key.name, None, to);
            to.reporter.saw_queue(&key.name, None);
            return to.note_queue_elsewhere(&key, Some(pool));
        }
        to.note_queue_elsewhere(&key, None);
        let Meta { name, uid, generation, .. } = self.metadata;
        observe_queue(&name, Some(self.spec.read()), to);
        to.reporter.saw_queue(&name, Some(Shown { uid, generation, status: self.status }));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        observe_queue(&key.name, None, to);
        to.reporter.saw_queue(&key.name, None);
        to.note_queue_elsewhere(key, None);
    }
}
