//! From a layout, and the pods that there are, to a gang's tree.
//!
//! ```text
//! gang -> stage -> role -> replica
//! ```
//!
//! A level is there only where it is needed. A stage that has no live pods is left out, and one that has not
//! started is not waited for once another runs. So pods that come only after others cannot deadlock, and
//! each stage still starts whole.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use muster_engine::model::{GroupSpec, Name, SubgroupSpec, Topology};
use smol_str::format_smolstr;

use super::census::{Census, Counts};
use super::layout::{Layout, MOST_SUBGROUPS, Role};

/// The subgroup of pods that have none of the roles. No label can spell it.
pub const OTHERS: Name = Name::new_static("other pods");

struct Part<'a> {
    role: &'a Role,
    name: Name,
    minimum: u32,
    pods: Counts,
}

pub fn leaf_name(role: &Name, replica: Option<&Name>) -> Name {
    replica.map_or(role.clone(), |replica| format_smolstr!("{role} {replica}"))
}

pub fn describe(layout: &Layout, census: &Census) -> GroupSpec {
    let mut spec = GroupSpec { topology: layout.topology.clone(), ..GroupSpec::default() };
    let total = census.seats().filter_map(|(seat, _)| seat.total).max().or(layout.total);
    if !layout.subgroups.is_empty() {
        (spec.subgroups, spec.min_subgroups) = (layout.subgroups.clone(), layout.min_subgroups);
        return spec;
    } else if layout.is_flat() {
        spec.segments = census.seats().find_map(|(seat, _)| seat.segments.clone());
        let role = layout.roles.first();
        let minimum = total.or(role.map(|role| role.minimum)).unwrap_or(1);
        // The engine counts as present the successes whose pods are still there.
        let succeeded = census.seats().next().map_or(0, |(_, pods)| pods.succeeded);
        let unfinished = layout.unfinished.map(|pods| pods.saturating_add(succeeded));
        spec.min_member = [Some(minimum), role.and_then(|role| role.most), unfinished]
            .into_iter()
            .flatten()
            .min();
        return spec;
    }

    let others = Role { name: OTHERS, ..Role::default() };
    let mut parts =
        layout.roles.iter().chain([&others]).map(|role| part(role, census)).collect_vec();
    total.inspect(|&total| meet_total(&mut parts, total));
    if parts.iter().all(|part| part.name == OTHERS || part.pods.all() == 0) {
        // No pod says what it is, so all that can be kept is their number.
        let total = parts.iter().map(|part| part.minimum).fold(0, u32::saturating_add);
        parts.retain(|part| part.name == OTHERS);
        parts[0].minimum = total;
    }
    parts.retain(|part| {
        part.minimum > 0 || part.pods.all() > 0 || part.role.replicas.each.is_some()
    });

    let is_staged = |part: &&Part| part.minimum > 0;
    let stages_with = |pods: fn(&Counts) -> u32| {
        let has_any = |stage: &&Name| {
            parts.iter().any(|part| part.role.stage == **stage && pods(&part.pods) > 0)
        };
        let stages = parts.iter().filter(is_staged).map(|part| &part.role.stage);
        stages.unique().filter(has_any).collect_vec()
    };
    let is_live = parts.iter().any(|part| part.pods.live() > 0);
    let stages = stages_with(if is_live { Counts::live } else { Counts::all });
    let started = stages_with(|pods| pods.bound).len();
    let stage_name = |index: usize| format_smolstr!("stage {}", index + 1);
    if stages.len() > 1 {
        let stage = |index| SubgroupSpec {
            name: stage_name(index),
            is_due: true,
            ..SubgroupSpec::default()
        };
        spec.subgroups.extend((0..stages.len()).map(stage));
        let always_met = parts.iter().filter(|part| !is_staged(part)).count();
        spec.min_subgroups = (started > 0).then_some((always_met + started) as u32);
    }
    for part in &parts {
        match stages.iter().position(|stage| **stage == part.role.stage) {
            _ if !is_staged(&part) => add(&mut spec.subgroups, part, None, census),
            Some(index) => add(
                &mut spec.subgroups,
                part,
                (stages.len() > 1).then(|| stage_name(index)),
                census,
            ),
            None => {}
        }
    }
    spec
}

fn part<'a>(role: &'a Role, census: &Census) -> Part<'a> {
    let name = role.subgroup();
    let seats = || census.seats().filter(|(seat, _)| seat.role.as_ref() == Some(&name));
    let replicas = role.replicas.count.unwrap_or(1);
    let stated = seats().filter_map(|(seat, _)| seat.minimum).max();
    let stated =
        stated.map(|each| each.saturating_mul(replicas).min(role.most.unwrap_or(u32::MAX)));
    let pods = seats().map(|(_, pods)| *pods).sum();
    let needed = role.replicas.each.as_ref().map_or(0, |(count, _)| *count);
    let minimum = stated.unwrap_or(role.minimum).max(needed.saturating_mul(role.replicas.pods));
    Part { role, name, minimum, pods }
}

/// Workers outnumber those that lead them, so a lower total comes out of the largest role first.
pub fn lower_minimums<'a>(minimums: impl DoubleEndedIterator<Item = &'a mut u32>, mut excess: u32) {
    let mut minimums = minimums.rev().collect_vec();
    for keep in [1, 0] {
        for minimum in minimums.iter_mut().sorted_by_key(|minimum| Reverse(***minimum)) {
            let cut = excess.min(minimum.saturating_sub(keep));
            (**minimum, excess) = (**minimum - cut, excess - cut);
        }
    }
}

fn meet_total(parts: &mut [Part<'_>], total: u32) {
    let sum = parts.iter().map(|part| part.minimum).fold(0, u32::saturating_add);
    let (excess, mut lack) = (sum.saturating_sub(total), total.saturating_sub(sum));
    let can_give = parts.iter_mut().filter(|part| part.role.most.is_some());
    lower_minimums(can_give.map(|part| &mut part.minimum), excess);
    // Pods that run count first, or a running gang could be found short of pods that it never needed.
    let is_sized = parts.iter().any(|part| part.role.most.is_some());
    let rooms: [&dyn Fn(&Part) -> u32; 2] =
        [&|part| part.pods.bound + part.pods.succeeded, &|part| {
            part.role.most.unwrap_or(if is_sized {
                0
            } else {
                part.pods.live() + part.pods.succeeded
            })
        }];
    for room in &rooms[usize::from(is_sized)..] {
        for part in parts.iter_mut() {
            let more = lack.min(room(part).saturating_sub(part.minimum));
            (part.minimum, lack) = (part.minimum + more, lack - more);
        }
    }
    if let Some(others) = parts.last_mut().filter(|_| !is_sized) {
        others.minimum += lack;
    }
}

fn add(subgroups: &mut Vec<SubgroupSpec>, part: &Part<'_>, parent: Option<Name>, census: &Census) {
    let seats =
        || census.seats().map(|(seat, _)| seat).filter(|it| it.role.as_ref() == Some(&part.name));
    let stated: Topology = seats().find_map(|seat| seat.topology.clone()).unwrap_or_default();
    let role = SubgroupSpec { name: part.name.clone(), parent, ..SubgroupSpec::default() };
    let seen: BTreeSet<_> = seats().filter_map(|seat| seat.replica.clone()).collect();
    if seen.is_empty() {
        return subgroups.push(SubgroupSpec {
            min_member: Some(part.minimum),
            topology: stated,
            ..role
        });
    }

    let replicas = &part.role.replicas;
    let each = seats().find_map(|seat| seat.minimum).unwrap_or(replicas.pods);
    let each = each.min(replicas.pods).max(1);
    let needed = part.minimum.div_ceil(each);
    let numbered =
        (0..replicas.count.unwrap_or(0).min(MOST_SUBGROUPS)).map(|it| format_smolstr!("{it}"));
    let mut names = seen.into_iter().chain(numbered).unique().collect_vec();
    names.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    let needed = needed.min(MOST_SUBGROUPS.max(names.len() as u32));
    names.extend((names.len() as u32..needed).map(|it| format_smolstr!("(number {})", it + 1)));

    let topology = replicas.each.as_ref().map_or(stated, |(_, topology)| topology.clone());
    subgroups.push(SubgroupSpec { min_subgroups: Some(needed), ..role });
    subgroups.extend(names.iter().map(|replica| SubgroupSpec {
        name: leaf_name(&part.name, Some(replica)),
        parent: Some(part.name.clone()),
        min_member: Some(each),
        topology: topology.clone(),
        ..SubgroupSpec::default()
    }));
}

/// By leaf, the pods of the cheapest way to meet a minimum; `None` is the leaf of a flat gang.
pub fn least_pods(spec: &GroupSpec) -> Vec<(Option<Name>, u32)> {
    type Children<'a> = HashMap<Option<&'a Name>, Vec<&'a SubgroupSpec>>;
    fn below<'a>(
        name: Option<&'a Name>,
        (pods, needed): (Option<u32>, Option<u32>),
        children: &mut Children<'a>,
    ) -> Vec<(Option<Name>, u32)> {
        // Each list is used once, so that a cycle ends.
        let Some(parts) = children.remove(&name) else {
            return vec![(name.cloned(), pods.unwrap_or(1))];
        };
        let way = |it: &'a SubgroupSpec| {
            below(Some(&it.name), (it.min_member, it.min_subgroups), children)
        };
        let ways = parts.into_iter().map(way);
        let ways =
            ways.sorted_by_key(|way| way.iter().map(|&(_, pods)| u64::from(pods)).sum::<u64>());
        ways.take(needed.map_or(usize::MAX, |it| it as usize)).flatten().collect()
    }
    let mut children = spec.subgroups.iter().into_group_map_by(|each| each.parent.as_ref());
    below(None, (spec.min_member, spec.min_subgroups), &mut children)
}
