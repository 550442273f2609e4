//! KAI's Queue, PodGroup and Topology.

use itertools::Itertools;
use muster_engine::model::{Amount, Name, Resource, SubgroupSpec, Topology};
use serde_json::{Map, Value, json};

use super::keys::{self, is_protected_in_kai};
use super::{Fields, Meaning, System};
use crate::clock::{format_span, parse_span};
use crate::grouping::{ForeignQueue, Layout, Level};
use crate::names::{quoted, resource_name};
use crate::quantity;
use crate::read::Meta;

const DEFAULT_PRIORITY: i32 = 100;
/// Each resource, the suffix that gives a quantity KAI's unit, and more of it than any cluster has.
const RESOURCES: [(&str, Resource, &str, &str); 3] = [
    ("gpu", Resource::Gpu, "", "1G"),
    ("cpu", Resource::Cpu, "m", "1G"),
    ("memory", Resource::Memory, "M", "1Ei"),
];

pub fn queue(meta: &Meta, fields: &mut Fields) -> Meaning {
    let (mut guarantee, mut limit, mut weights) = (Map::new(), Map::new(), Vec::new());
    for (key, resource, unit, boundless) in RESOURCES {
        // A number that is left out is zero, and -1 is no bound.
        let mut number = |field: &str| {
            let number: f64 = fields.take(&format!("resources.{key}.{field}")).unwrap_or(0.0);
            Some(number).filter(|&number| number >= 0.0)
        };
        let text = |number: f64| -> Value {
            let amount = quantity::parse(&format!("{number:.6}{unit}")).unwrap_or(Amount::MAX);
            quantity::plain(&resource, amount).into()
        };
        let (name, quota, most) = (resource_name(&resource), number("quota"), number("limit"));
        // A guarantee of no CPU would keep all work out of a guarantee of GPUs.
        if resource == Resource::Gpu || quota != Some(0.0) {
            guarantee.insert(name.into(), quota.map_or(boundless.into(), text));
        }
        limit.extend(most.map(|most| (name.into(), text(most))));
        let weight = number("overQuotaWeight").unwrap_or(0.0);
        weights.extend((most != Some(0.0)).then_some((key, weight)));
    }
    guarantee.retain({
        let is_empty = guarantee.values().all(|amount| *amount == "0");
        move |_, _| !is_empty
    });
    let weight = weights.first().map_or(0.0, |&(_, weight)| weight);
    for (key, _) in weights.iter().filter(|(_, other)| *other != weight) {
        let why = format!("a queue has one weight, which is {weight}, that of {}", weights[0].0);
        fields.note(&format!("resources.{key}.overQuotaWeight"), why);
    }

    let mut runtime = |field: &'static str| {
        let text: Name = fields.take(field)?;
        let span = parse_span(&text);
        if span.is_none() {
            fields.note(
                field,
                format!("{} is not a duration in whole numbers, such as 1h30m", quoted(&text)),
            );
        }
        span
    };
    let runtimes = [runtime("preemptMinRuntime"), runtime("reclaimMinRuntime")];
    let longest = runtimes.into_iter().max().flatten().map(format_span);
    if let Some(longest) = longest.as_ref().filter(|_| !runtimes.iter().all_equal()) {
        let shorter =
            if runtimes[0] < runtimes[1] { "preemptMinRuntime" } else { "reclaimMinRuntime" };
        fields.note(
            shorter,
            format!("one minRuntime, {longest}, holds against both preemption and reclaim"),
        );
    }
    fields.ignore("displayName", &[meta.name.as_str().into()], "a queue has only its name");
    fields.add(keys::unread(meta, System::Kai, &[]));
    let spec = json!({
        "parent": fields.take::<Name>("parentQueue"),
        "guarantee": guarantee,
        "limit": limit,
        "weight": quantity::number(weight),
        "priority": fields.take("priority").unwrap_or(DEFAULT_PRIORITY),
        "minRuntime": longest,
    });
    Meaning::Queue(ForeignQueue::new(spec))
}

fn constraint(fields: &mut Fields) -> Topology {
    // A level is known by its label or its alias, whichever Topology has it.
    fields.skip("topologyConstraint.topology");
    Topology {
        required: fields.take("topologyConstraint.requiredTopologyLevel"),
        preferred: fields.take("topologyConstraint.preferredTopologyLevel"),
    }
}

pub fn group(meta: &Meta, fields: &mut Fields) -> Meaning {
    fields.bound("subGroups");
    let mut subgroups = fields.each("subGroups", |each| SubgroupSpec {
        name: each.take("name").unwrap_or_default(),
        parent: each.take("parent"),
        min_member: each.take("minMember"),
        min_subgroups: each.take("minSubGroup"),
        topology: constraint(each),
        ..SubgroupSpec::default()
    });
    if let Some(name) = subgroups.iter().map(|each| &each.name).duplicates().next() {
        fields.refuse("subGroups", &format!("has {} twice", quoted(name)));
        subgroups.clear();
    }
    // Older versions write a minimum of pods on a parent too, and do not use it.
    let parents = subgroups.iter().filter_map(|each| each.parent.clone()).collect_vec();
    subgroups
        .iter_mut()
        .filter(|each| parents.contains(&each.name))
        .for_each(|each| each.min_member = None);

    let stated = fields.take::<Name>("preemptibility");
    let protected = stated.and_then(|value| {
        is_protected_in_kai(&value)
            .inspect_err(|problem| fields.note("preemptibility", *problem))
            .ok()
    });
    fields.ignore("preemptionDelay", &["0s".into()], "work may preempt as soon as it waits");
    fields.ignore(
        "stalenessGracePeriod",
        &[],
        "the setting gangs.brokenTimeout holds for all gangs",
    );
    fields.ignore("markUnschedulable", &[true.into()], "waiting pods are always told why");
    fields.ignore("schedulingBackoff", &[(-1).into()], "waiting work is tried until it starts");
    fields.add(keys::ignored(meta));
    let layout = Layout {
        total: Some(fields.take("minMember").unwrap_or(1)),
        min_subgroups: fields.take("minSubGroup").filter(|_| !subgroups.is_empty()),
        subgroups,
        topology: constraint(fields),
        queue: fields.take("queue"),
        priority_class: fields.take("priorityClassName"),
        protected,
        ..Layout::default()
    };
    Meaning::Groups(vec![(meta.name.clone(), layout)])
}

pub fn topology(_: &Meta, fields: &mut Fields) -> Meaning {
    let level = |each: &mut Fields| {
        Some(Level { label: each.take("nodeLabel")?, alias: each.take("alias") })
    };
    Meaning::Levels(fields.each("levels", level).into_iter().flatten().collect())
}
