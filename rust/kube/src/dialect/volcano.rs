//! Volcano's Queue, PodGroup and HyperNode.

use std::collections::BTreeMap;

use muster_engine::model::{Amount, Name, Operator, Requirement, Resource, Topology};
use regex_lite::Regex;
use serde_json::json;

use super::keys::{self, as_cards};
use super::{Fields, Meaning, System};
use crate::grouping::{Domain, ForeignQueue, Layout, Replicas, Role, tier_level};
use crate::names::{self, quoted};
use crate::quantity;
use crate::read::{Meta, Selector};

/// The parent of every queue that has no other. Muster's tree needs none.
const ROOT: &str = "root";

pub fn queue(meta: &Meta, fields: &mut Fields) -> Meaning {
    let mut quota = |path: &str| {
        let (amounts, dropped) = as_cards(fields.quantities(path));
        dropped
            .into_iter()
            .for_each(|name| fields.note(&format!("{path}.{name}"), keys::NO_SUCH_RESOURCE));
        amounts
    };
    let (limit, mut guarantee, kept) =
        (quota("capability"), quota("deserved"), quota("guarantee.resource"));
    let mut lending_limit = BTreeMap::new();
    for (name, &kept) in kept.iter().filter(|(_, kept)| !kept.is_zero()) {
        let deserved = guarantee.entry(name.clone()).or_default();
        *deserved = kept.max(*deserved);
        lending_limit.insert(name.clone(), *deserved - kept);
    }
    let order = fields.take::<Name>("dequeueStrategy").filter(|strategy| strategy == "fifo");
    let is_closed = matches!(fields.status["state"].as_str(), Some("Closed" | "Closing"));
    let spec = json!({
        "parent": fields.take::<Name>("parent").filter(|parent| parent != ROOT),
        "guarantee": quantity::format_quota(&guarantee),
        "limit": quantity::format_quota(&limit),
        "lendingLimit": quantity::format_quota(&lending_limit),
        "weight": fields.take::<u32>("weight").filter(|&weight| weight > 0).unwrap_or(1),
        "priority": fields.take::<i32>("priority").filter(|&priority| priority != 0),
        "order": order.map(|_| "StrictFIFO"),
        "state": is_closed.then_some("Hold"),
    });
    fields.ignore("affinity", &[], "its pods may use any node; make the node groups flavors, and give the queue a limit of 0 on the others");
    fields.add(keys::unread(meta, System::Volcano, &["volcano.sh/closed-by-parent"]));
    if meta.name == ROOT {
        fields.skip("reclaimable");
        if !limit.is_empty() {
            fields.note("capability", "the queues at the top share the whole cluster");
        }
        return Meaning::Nothing;
    }
    fields.ignore("reclaimable", &[true.into()], "what a queue uses beyond its guarantee can always be reclaimed; raise the guarantee, or set minRuntime");
    Meaning::Queue(ForeignQueue::new(spec))
}

/// Without a tier, a hard rule has the whole cluster to be within.
pub fn topology(is_hard: bool, tier: Option<u32>, tier_name: Option<Name>) -> Topology {
    let level = tier.map(tier_level).or(tier_name);
    Topology { required: level.filter(|_| is_hard), preferred: Some(tier_level(0)) }
}

fn network(fields: &mut Fields) -> Topology {
    let mode: Option<Name> = fields.take("networkTopology.mode");
    let tier = fields.take("networkTopology.highestTierAllowed");
    match (mode, tier, fields.take("networkTopology.highestTierName")) {
        (None, None, None) => Topology::default(),
        (mode, tier, name) => topology(mode.is_none_or(|mode| mode != "soft"), tier, name),
    }
}

fn selector(fields: &mut Fields, path: &str) -> Option<Vec<Requirement>> {
    let requirements = fields.take::<Selector>(path)?.requirements();
    requirements.inspect_err(|problem| fields.refuse(path, problem)).ok()
}

fn policy(fields: &mut Fields) -> Role {
    let each = (fields.take("minSubGroups").unwrap_or(0), network(fields));
    Role {
        name: fields.take("name").unwrap_or_default(),
        selector: Some(selector(fields, "labelSelector").unwrap_or_default()),
        replicas: Replicas {
            labels: fields.take("matchLabelKeys").unwrap_or_default(),
            count: None,
            pods: fields.take("subGroupSize").unwrap_or(1).max(1),
            each: Some(each),
        },
        ..Role::default()
    }
}

fn task_of(policy: &Role) -> &Name {
    let selected = policy.selector.iter().flatten().find_map(|each| match &each.operator {
        Operator::In(tasks) if each.key == keys::TASK && tasks.len() == 1 => tasks.first(),
        _ => None,
    });
    selected.unwrap_or(&policy.name)
}

pub fn group(meta: &Meta, fields: &mut Fields) -> Meaning {
    ["minTaskMember", "subGroupPolicy"].into_iter().for_each(|key| fields.bound(key));
    let total: u32 = fields.take("minMember").unwrap_or(0);
    let mut tasks: BTreeMap<Name, u32> = fields.take("minTaskMember").unwrap_or_default();
    // As in Volcano. Its Job controller lists every task even if the job asks for fewer pods.
    if tasks.values().map(|&pods| u64::from(pods)).sum::<u64>() > total.into() {
        tasks.clear();
    }
    let mut roles = fields.each("subGroupPolicy", policy);
    if !tasks.is_empty() && roles.iter().any(|policy| !tasks.contains_key(task_of(policy))) {
        fields.note("minTaskMember", "a pod is in one subgroup, and subGroupPolicy decides which; have each policy select one task");
        tasks.clear();
    }
    roles.iter_mut().for_each(|role| role.minimum = tasks.remove(task_of(role)).unwrap_or(0));
    roles.extend(tasks.into_iter().map(|(name, minimum)| Role {
        name,
        minimum,
        ..Role::default()
    }));

    // Volcano's controllers write it as a ResourceQuota counts, with each resource under several names.
    let mut asked = fields.quantities("minResources");
    for (name, amount) in asked.clone() {
        asked.extend(name.strip_prefix("requests.").map(|name| (name.into(), amount)));
    }
    asked.retain(|name, _| {
        !["requests.", "limits.", "count/"].iter().any(|it| name.starts_with(it))
    });
    // What shares will take cannot be told from their sum.
    let (has_shares, is_share) = (asked.contains_key("nvidia.com/gpumem"), keys::is_share_resource);
    asked.retain(|name, _| !(is_share(name) || has_shares && name == names::GPU));
    let amount =
        |(name, amount): (Name, Amount)| -> (Resource, Amount) { (names::resource(&name), amount) };
    let layout = Layout {
        roles,
        total: Some(total),
        topology: network(fields),
        queue: fields.take::<Name>("queue").filter(|queue| queue != "default"),
        priority_class: fields.take("priorityClassName"),
        min_resources: asked.into_iter().map(amount).collect(),
        protected: keys::is_protected_in_volcano(meta),
        ..Layout::default()
    };
    fields.add(keys::ignored(meta));
    Meaning::Groups(vec![(meta.name.clone(), layout)])
}

pub fn domain(meta: &Meta, fields: &mut Fields) -> Meaning {
    let mut domain = Domain {
        tier: fields.take("tier").unwrap_or(0),
        tier_name: fields.take("tierName"),
        labels: meta.labels.clone().into_iter().collect(),
        ..Domain::default()
    };
    fields.each("members", |member| {
        let is_node = member.take::<Name>("type").is_none_or(|kind| kind == "Node");
        let members = if is_node { &mut domain.nodes } else { &mut domain.domains };
        members.names.extend(member.take("selector.exactMatch.name"));
        members.selectors.extend(selector(member, "selector.labelMatch"));
        match member.take::<Name>("selector.regexMatch.pattern") {
            Some(pattern) if Regex::new(&pattern).is_err() => {
                let problem = format!("{} is no regular expression", quoted(&pattern));
                member.note("selector.regexMatch.pattern", problem)
            }
            pattern => members.patterns.extend(pattern),
        }
    });
    Meaning::Domain(domain)
}
