//! What is wrong with a gang or a queue, put into words.

use itertools::Itertools;
use muster_engine::model::{Flaw, Name, QueueFlaw};

use super::words::suggest;
use crate::names::{self, quoted, shortened};

pub fn flaw_text(flaw: &Flaw) -> String {
    let part = |subgroup: &Option<Name>| {
        subgroup
            .as_ref()
            .map_or("the PodGroup".to_owned(), |name| format!("subgroup {}", quoted(name)))
    };
    let differ = |key, one: String, other: String| {
        format!("the gang's pods differ in {key}: {one} and {other}. Give them all the same")
    };
    match flaw {
        Flaw::Unreadable(text) => text.to_string(),
        Flaw::MixedQueues(one, other) => differ(names::QUEUE, quoted(one), quoted(other)),
        Flaw::MixedMinimums(one, other) => {
            differ(names::MIN_MEMBER, one.to_string(), other.to_string())
        }
        Flaw::MixedTopologies => format!(
            "the gang's pods differ in {} or {}. Give them all the same",
            names::TOPOLOGY_REQUIRED,
            names::TOPOLOGY_PREFERRED
        ),
        Flaw::MixedSegments => format!(
            "the gang's pods differ in {} or the segments' topology. Give them all the same",
            names::SEGMENT_SIZE
        ),
        Flaw::UnknownLevel { level, .. } if level.starts_with(names::TIER) => format!(
            "it must be within a HyperNode of tier {} or lower, and no node is in one. Create HyperNodes, or allow a higher tier",
            &level[names::TIER.len()..]
        ),
        Flaw::UnknownLevel { level, closest } => format!(
            "topology level {} is neither in the setting topology.levels nor a label of any node{} Correct it, or label the nodes",
            quoted(level),
            suggest(closest)
        ),
        Flaw::NoRank => format!(
            "the pod is to be in a segment, and has no rank. Use an indexed Job, or add the label {}",
            names::RANK
        ),
        Flaw::SegmentsOnParent { subgroup } => format!(
            "{} has children, and only a leaf takes segments. Move them to the leaves",
            part(subgroup)
        ),
        Flaw::TooManySegments { most } => {
            format!("the gang has more than {most} segments. Make them larger")
        }
        Flaw::TooManyPods { most } => {
            format!("the gang needs more than {most} pods at once. Lower its minimum, or divide it")
        }
        Flaw::UnknownPriorityClass { class, closest } => {
            format!(
                "the PodGroup's priorityClassName {} not found{} Create it, or correct the name",
                quoted(class),
                suggest(closest)
            )
        }
        Flaw::UnknownSubgroup { subgroup: None, .. } => {
            format!(
                "the PodGroup has subgroups, and the pod names none. Add the label {}",
                names::SUBGROUP
            )
        }
        Flaw::UnknownSubgroup { subgroup: Some(name), closest } => {
            format!(
                "label {} {} names no leaf subgroup of the PodGroup{} Correct the label",
                names::SUBGROUP,
                quoted(name),
                suggest(closest)
            )
        }
        Flaw::UnknownParent { subgroup, parent, closest } => {
            format!(
                "subgroup {}: parent {} not found{} Correct the PodGroup",
                quoted(subgroup),
                quoted(parent),
                suggest(closest)
            )
        }
        Flaw::SubgroupsTooDeep { most } => {
            format!("the PodGroup has more than {most} levels of subgroups. Flatten it")
        }
        Flaw::SubgroupCycle { subgroup } => {
            format!(
                "the parents of subgroup {} form a cycle. Correct the PodGroup",
                quoted(subgroup)
            )
        }
        Flaw::TooFewSubgroups { subgroup, need, has } => {
            format!("{} has minSubGroups {need} but only {has} children. Lower it", part(subgroup))
        }
        Flaw::MinimumOnParent { subgroup } => {
            format!(
                "{} has children, so it takes minSubGroups and not minMember. Correct the PodGroup",
                part(subgroup)
            )
        }
    }
}

pub fn queue_flaw_text(flaw: &QueueFlaw) -> String {
    match flaw {
        QueueFlaw::Unreadable(text) => text.to_string(),
        QueueFlaw::Orphaned { parent, closest } => {
            format!(
                "parent {} not found{} Create it, or correct spec.parent",
                quoted(parent),
                suggest(closest)
            )
        }
        QueueFlaw::Cycle { queues, is_whole } => {
            let end = queues.first().filter(|_| *is_whole).map_or("...", Name::as_str);
            format!(
                "its parents form a cycle, {}. Change spec.parent of one of them",
                shortened(&format!("{} -> {end}", queues.iter().join(" -> ")), 300)
            )
        }
        QueueFlaw::TooDeep { most } => {
            format!("it is more than {most} levels deep. Give it a parent nearer the top")
        }
        QueueFlaw::NotALeaf { child } => format!(
            "it is not a leaf, and only leaves take work. Use a queue below it, such as {child}"
        ),
    }
}
