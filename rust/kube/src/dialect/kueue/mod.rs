//! Kueue's objects, in v1beta1 and v1beta2. What one of its queues comes to depends on other objects, so each is
//! read as a [`Part`], and [`assemble`] makes queues and flavors of all the parts together.

mod assembly;
mod flavors;
mod keys;

use itertools::Itertools;
use muster_engine::model::{Amount, Name};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::assembly::{Assembly, Meter, assemble};
pub use self::keys::{Asks, PREFIXES, PRIORITY_CLASS, read_keys};
use super::{Fields, Meaning, Note};
use crate::grouping::ForeignQueue;
use crate::names::{self, quoted};
use crate::quantity;
use crate::read::{Meta, Selector};
use crate::settings::Flavor;

/// The LocalQueue and the WorkloadPriorityClass of work that names none.
pub const DEFAULT: &str = "default";
/// A check's name ends the key of an annotation.
const LONGEST_CHECK: usize = 63;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    ClusterQueue(Member),
    Cohort(Member),
    LocalQueue { cluster_queue: Name, is_stopped: bool },
    Flavor(Flavor),
    PriorityClass(i32),
}

/// A ClusterQueue or a Cohort.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    cohort: Option<Name>,
    /// By resource group.
    groups: Vec<Vec<Allowance>>,
    /// With the fields that depend on no other object.
    pub(super) queue: ForeignQueue,
}

#[derive(Clone, Debug, PartialEq)]
struct Allowance {
    flavor: Name,
    resource: Name,
    bounds: Bounds,
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Bounds {
    nominal: Amount,
    borrowing: Option<Amount>,
    lending: Option<Amount>,
}

impl Bounds {
    fn and(self, other: Self) -> Self {
        let lent = |it: Self| it.lending.unwrap_or(it.nominal);
        Self {
            nominal: self.nominal + other.nominal,
            borrowing: self.borrowing.zip(other.borrowing).map(|(one, other)| one + other),
            lending: self.lending.or(other.lending).map(|_| lent(self) + lent(other)),
        }
    }
}

pub fn cluster_queue(meta: &Meta, fields: &mut Fields) -> Meaning {
    let state = match stop_policy(fields) {
        Some("HoldAndDrain") => Some("Drain"),
        Some(_) => Some("Hold"),
        None => meta.deletion_timestamp.as_ref().map(|_| "Hold"),
    };
    let order = fields.choice("queueingStrategy", &["BestEffortFIFO", "StrictFIFO"]);
    let selector: Option<Value> = fields.take("namespaceSelector");
    let problem = selector.as_ref().and_then(|it| match Selector::deserialize(it) {
        Ok(selector) => selector.requirements().err(),
        Err(_) => Some("is no label selector".into()),
    });
    problem.iter().for_each(|problem| fields.refuse("namespaceSelector", problem));
    let modes = ["NoAdmissionFairSharing", "UsageBasedAdmissionFairSharing"];
    let takes_turns = fields.choice("admissionScope.admissionMode", &modes) == Some(modes[1]);
    if takes_turns {
        let why = "namespaces take turns in place of LocalQueues, by the setting fairShare";
        fields.note("admissionScope.admissionMode", why);
    }
    let defaults: [(&str, &[Value]); 3] = [
        ("whenCanBorrow", &["MayStopSearch".into(), "Borrow".into()]),
        ("whenCanPreempt", &["TryNextFlavor".into()]),
        ("preference", &["BorrowingOverPreemption".into()]),
    ];
    for (key, harmless) in defaults {
        let why = "work takes the first flavor that has room, and evicts only if none has";
        fields.ignore(&format!("flavorFungibility.{key}"), harmless, why);
    }
    let mut queue = ForeignQueue::new(json!({
        "state": state,
        "order": order.filter(|&order| order == "StrictFIFO"),
        "shareBetween": takes_turns.then_some("Namespaces"),
        "namespaceSelector": selector.as_ref().filter(|_| problem.is_none()),
        "preemption": preemption(fields),
        "admissionChecks": checks(fields),
        "weight": weight(fields),
    }));
    if selector.is_none() {
        queue.spec["namespaces"] = json!([]);
    }
    let cohort = fields.take("cohortName").or(fields.take("cohort"));
    Meaning::Part(Part::ClusterQueue(Member { cohort, groups: groups(fields), queue }))
}

pub fn cohort(_: &Meta, fields: &mut Fields) -> Meaning {
    let queue = ForeignQueue::new(json!({"weight": weight(fields)}));
    let cohort = fields.take("parentName");
    Meaning::Part(Part::Cohort(Member { cohort, groups: groups(fields), queue }))
}

pub fn local_queue(meta: &Meta, fields: &mut Fields) -> Meaning {
    let stop = stop_policy(fields);
    if stop == Some("HoldAndDrain") {
        fields.note("stopPolicy", "it starts nothing, but what runs stays; drain its ClusterQueue");
    }
    if weight(fields).is_some() {
        fields.note("fairSharing.weight", "those who share one queue weigh the same");
    }
    if meta.name == DEFAULT {
        let why = format!("only work with the label {} is queued here", names::KUEUE_QUEUE);
        fields.add([Note::new("being its namespace's default", why)]);
    }
    let cluster_queue = fields.require("clusterQueue");
    Meaning::Part(Part::LocalQueue { cluster_queue, is_stopped: stop.is_some() })
}

pub fn flavor(_: &Meta, fields: &mut Fields) -> Meaning {
    // A gang may name any node label, whichever Topology has it.
    fields.skip("topologyName");
    let taints = fields.each("nodeTaints", |taint| {
        taint.skip("timeAdded");
        let (key, value): (Name, Option<Name>) = (taint.require("key"), taint.take("value"));
        let effect = taint.choice("effect", &["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        effect
            .filter(|&effect| effect != "PreferNoSchedule")
            .map(|effect| json!({"key": key, "value": value.unwrap_or_default(), "effect": effect}))
    });
    Meaning::Part(Part::Flavor(Flavor {
        node_selector: fields.take("nodeLabels").unwrap_or_default(),
        tolerations: fields.take("tolerations").unwrap_or_default(),
        taints: taints.into_iter().flatten().collect(),
        ..Flavor::default()
    }))
}

pub fn priority_class(_: &Meta, fields: &mut Fields) -> Meaning {
    let value = i32::deserialize(&fields.value);
    if value.is_err() {
        fields.refuse_for(Note::new("value", "must be a whole number of 32 bits"));
    }
    Meaning::Part(Part::PriorityClass(value.unwrap_or_default()))
}

fn stop_policy(fields: &mut Fields) -> Option<&'static str> {
    fields.choice("stopPolicy", &["None", "Hold", "HoldAndDrain"]).filter(|&it| it != "None")
}

/// `None` for the default.
fn weight(fields: &mut Fields) -> Option<Value> {
    let weight = fields.quantity("fairSharing.weight").filter(|&weight| weight != Amount::ONE)?;
    Some(quantity::number(weight.approximate()))
}

fn preemption(fields: &mut Fields) -> Value {
    let mut policy = |key: &str, values: &[&'static str]| {
        fields.choice(&format!("preemption.{key}"), values).unwrap_or("Never")
    };
    let [never, lower, newer] = ["Never", "LowerPriority", "LowerOrNewerEqualPriority"];
    let mut within = policy("withinClusterQueue", &[never, lower, newer]);
    let reclaim = policy("reclaimWithinCohort", &[never, lower, "Any"]);
    let borrowing = policy("borrowWithinCohort.policy", &[never, lower]);
    if within == newer {
        within = lower;
        let why = "only work of a lower priority is preempted, as with LowerPriority";
        fields.note("preemption.withinClusterQueue", why);
    }
    let mut policy =
        json!({"withinQueue": within, "reclaim": reclaim, "whileBorrowing": borrowing});
    if let Some(most) = fields.take::<i32>("preemption.borrowWithinCohort.maxPriorityThreshold") {
        policy["whileBorrowingUpTo"] = most.into();
    }
    policy
}

fn checks(fields: &mut Fields) -> Vec<Name> {
    let listed: Vec<Name> = fields.take("admissionChecks").unwrap_or_default();
    let rules = fields.each("admissionChecksStrategy.admissionChecks", |rule| {
        rule.ignore("onFlavors", &[], "a queue's checks must approve its jobs on every flavor");
        rule.require("name")
    });
    let checks = listed.into_iter().chain(rules).unique().collect_vec();
    if let Some(name) = checks.iter().find(|name| name.len() > LONGEST_CHECK) {
        let problem = format!("has more than {LONGEST_CHECK} characters; rename it");
        fields.refuse_for(Note::new(format!("admission check {}", quoted(name)), problem));
    }
    checks
}

fn groups(fields: &mut Fields) -> Vec<Vec<Allowance>> {
    let of_flavor = |fields: &mut Fields| {
        let flavor: Name = fields.require("name");
        fields.each("resources", |each| Allowance {
            flavor: flavor.clone(),
            resource: each.require("name"),
            bounds: Bounds {
                nominal: each.quantity("nominalQuota").unwrap_or_default(),
                borrowing: each.quantity("borrowingLimit"),
                lending: each.quantity("lendingLimit"),
            },
        })
    };
    fields.each("resourceGroups", |group| {
        // Each of its flavors lists them again.
        group.skip("coveredResources");
        group.each("flavors", of_flavor).concat()
    })
}
