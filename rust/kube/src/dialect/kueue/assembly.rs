//! The queues that ClusterQueues and Cohorts come to.
//!
//! Nominal quota is a guarantee. A cohort is a parent that is guaranteed all the quota in and below it, and at the
//! top of a tree that is also the limit, which is what bounds borrowing.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use muster_engine::model::{Amount, DEFAULT_QUEUE, Name, Resource};
use serde_json::{Value, json};
use smol_str::format_smolstr;

use super::flavors::Merged;
use super::{Allowance, Bounds, Member, Part};
use crate::dialect::Note;
use crate::grouping::ForeignQueue;
use crate::names::{self, quoted};
use crate::quantity;
use crate::settings::Flavors;

const CLUSTER_QUEUE: &str = "ClusterQueue";
const COHORT: &str = "Cohort";

/// A note, with the kind and name of the object that it is about.
pub type Remark = (&'static str, Name, Note);
/// A flavor, or `None` for all nodes, and a resource.
type Slot = (Option<Name>, Name);

#[derive(Default)]
pub struct Assembly {
    /// By the queue's name, each with the kind and name that it has in Kueue.
    pub queues: BTreeMap<Name, (&'static str, Name, ForeignQueue)>,
    pub flavors: Flavors,
    /// By ClusterQueue.
    pub meters: BTreeMap<Name, Vec<Meter>>,
    pub remarks: Vec<Remark>,
}

/// A nominal quota whose use can be told, since it was not added to another.
pub struct Meter {
    pub flavor: Name,
    pub resource: Resource,
    pub nominal: Amount,
}

/// What a member lists itself.
#[derive(Default)]
struct Quota<'a> {
    slots: BTreeMap<Slot, Vec<&'a Allowance>>,
    order: Vec<Name>,
    /// A ResourceFlavor that does not exist.
    missing: Option<&'a Name>,
    notes: Vec<Note>,
}

pub fn assemble<'a>(parts: impl IntoIterator<Item = (&'a Name, &'a Part)>) -> Assembly {
    let implied = Member { queue: ForeignQueue::new(json!({})), ..Member::default() };
    let (mut members, mut flavors) = (BTreeMap::new(), BTreeMap::new());
    for (name, part) in parts {
        match part {
            Part::ClusterQueue(member) => _ = members.insert((CLUSTER_QUEUE, name), member),
            Part::Cohort(member) => _ = members.insert((COHORT, name), member),
            Part::Flavor(flavor) => _ = flavors.insert(name, flavor),
            Part::LocalQueue { .. } | Part::PriorityClass(_) => {}
        }
    }
    for cohort in members.values().filter_map(|&it| it.cohort.as_ref()).collect_vec() {
        members.entry((COHORT, cohort)).or_insert(&implied);
    }
    let listed: BTreeSet<_> =
        members.values().flat_map(|it| it.allowances()).map(|it| &it.flavor).collect();
    flavors.retain(|name, _| listed.contains(name));

    let mut assembly = Assembly::default();
    let merged = Merged::new(&flavors, &mut assembly.remarks);
    let quotas: BTreeMap<_, _> =
        members.iter().map(|(&key, member)| (key, Quota::new(member, &merged))).collect();
    let used: BTreeSet<_> = quotas.values().flat_map(|quota| &quota.order).collect();
    assembly.flavors = merged.into_flavors(|name| used.contains(name), &mut assembly.remarks);

    let mut totals: BTreeMap<_, BTreeMap<&Slot, Amount>> = BTreeMap::new();
    let lineage = |key| {
        let all =
            std::iter::successors(Some(key), |key| Some((COHORT, members[key].cohort.as_ref()?)));
        // The engine tells of a cycle.
        let mut seen = BTreeSet::new();
        all.take_while(move |&key| seen.insert(key))
    };
    // By the top of a tree, a ResourceFlavor and a resource.
    let mut stocks: BTreeMap<_, Amount> = BTreeMap::new();
    for (&key, quota) in &quotas {
        let top = lineage(key).last();
        for each in members[&key].allowances() {
            let stock = stocks.entry((top, &each.flavor, &each.resource)).or_default();
            *stock = *stock + each.bounds.nominal;
        }
        for above in lineage(key) {
            let total = totals.entry(above).or_default();
            for (slot, bounds) in quota.bounds() {
                let sum = total.entry(slot).or_default();
                *sum = *sum + bounds.nominal;
            }
        }
    }
    let resources = quotas.values().flat_map(|quota| quota.slots.keys()).map(|(_, it)| it.as_str());
    let devices: BTreeSet<_> =
        resources.filter(|it| names::resource(it).is_device()).chain([names::GPU]).collect();
    // In Kueue a Cohort may have the name of a ClusterQueue. No work names a cohort, so it is the one to yield.
    let name_of = |cohort: &Name| {
        let is_taken = |name: &Name| {
            *name == DEFAULT_QUEUE
                || members.contains_key(&(CLUSTER_QUEUE, name))
                || (name != cohort && members.contains_key(&(COHORT, name)))
        };
        let numbered = (2..).map(|number| format_smolstr!("{cohort}-cohort{number}"));
        let mut names =
            [cohort.clone(), format_smolstr!("{cohort}-cohort")].into_iter().chain(numbered);
        names.find(|name| !is_taken(name)).expect("there is no end to them")
    };

    for (key @ &(kind, name), member) in &members {
        let (quota, mut queue) = (&quotas[key], member.queue.clone());
        quota.write(&totals[key], member.cohort.is_some(), &mut queue.spec);
        member.cohort.iter().for_each(|it| queue.spec["parent"] = name_of(it).as_str().into());
        let missing = quota.missing.map(|flavor| {
            let problem = format!(
                "names ResourceFlavor {}, which is not found. Create it, or correct the name",
                quoted(flavor)
            );
            Note::new("spec.resourceGroups", problem)
        });
        if kind == CLUSTER_QUEUE {
            let top = lineage(*key).last();
            let stock = |it: &Allowance| stocks[&(top, &it.flavor, &it.resource)];
            quota.cap(stock, &totals[&top.unwrap_or(*key)], &totals[key], &mut queue.spec);
            quota.confine(&assembly.flavors, &devices, &mut queue.spec);
            assembly.meters.insert(name.clone(), quota.meters());
            let flaw =
                missing.as_ref().map(|it| format!("{kind} {name}: {} {}", it.field, it.message));
            queue.flaw = queue.flaw.or(flaw);
        }
        let notes = quota.notes.iter().cloned().chain(missing);
        assembly.remarks.extend(notes.map(|note| (kind, name.clone(), note)));
        let own_name = if kind == COHORT { name_of(name) } else { name.clone() };
        assembly.queues.insert(own_name, (kind, name.clone(), queue));
    }
    assembly
}

/// Work counts both on its flavor and in total, whichever of the two its own queue has quota of.
fn total_of((flavor, resource): &Slot, totals: &BTreeMap<&Slot, Amount>) -> Amount {
    let overlaps = |(other, its_resource): &Slot| {
        its_resource == resource && (flavor.is_none() || other.is_none() || other == flavor)
    };
    let overlapping = totals.iter().filter(|(other, _)| overlaps(other));
    overlapping.fold(Amount::ZERO, |sum, (_, &amount)| sum + amount)
}

impl Member {
    fn allowances(&self) -> impl Iterator<Item = &Allowance> {
        self.groups.iter().flatten()
    }
}

impl<'a> Quota<'a> {
    fn new(member: &'a Member, flavors: &Merged) -> Self {
        let has_labels = |it: &Allowance| flavors.find(&it.flavor).map(|(_, has)| has);
        let has_some =
            |group: &[Allowance], labels| group.iter().any(|it| has_labels(it) == Some(labels));
        // A node is of one flavor, so only one group can tell nodes apart.
        let labelled = member.groups.iter().enumerate().filter(|(_, group)| has_some(group, true));
        let is_device = |it: &Allowance| names::resource(&it.resource).is_device();
        let chosen =
            labelled.min_by_key(|(_, group)| !group.iter().any(is_device)).map(|(at, _)| at);

        let mut quota = Self::default();
        for (at, group) in member.groups.iter().enumerate() {
            let is_chosen = chosen == Some(at);
            let is_by_flavor = is_chosen && !has_some(group, false);
            if !is_by_flavor && has_some(group, true) {
                let why = match is_chosen {
                    true => {
                        "a flavor without nodeLabels takes in the other flavors' nodes, so their quotas are added up"
                    }
                    false => {
                        "a node is of one flavor, which another group decides, so these quotas are added up and hold on any node"
                    }
                };
                quota.notes.push(Note::new(format!("spec.resourceGroups[{at}].flavors"), why));
            }
            for each in group {
                let Some((flavor, has_labels)) = flavors.find(&each.flavor) else {
                    quota.missing.get_or_insert(&each.flavor);
                    continue;
                };
                if (is_chosen || !has_labels) && !quota.order.contains(flavor) {
                    quota.order.push(flavor.clone());
                }
                let slot = (is_by_flavor.then(|| flavor.clone()), each.resource.clone());
                quota.slots.entry(slot).or_default().push(each);
            }
        }
        quota
    }

    fn bounds(&self) -> impl Iterator<Item = (&Slot, Bounds)> {
        let sum = |all: &[&Allowance]| all.iter().map(|it| it.bounds).reduce(Bounds::and);
        self.slots.iter().filter_map(move |(slot, all)| Some((slot, sum(all)?)))
    }

    /// `totals` is the nominal quota in and below the member.
    fn write(&self, totals: &BTreeMap<&Slot, Amount>, has_parent: bool, spec: &mut Value) {
        let own: BTreeMap<_, _> = self.bounds().collect();
        for &slot @ (flavor, resource) in totals.keys() {
            let total = total_of(slot, totals);
            let borrowing = own.get(slot).and_then(|bounds| bounds.borrowing);
            let figures = [
                ("guarantee", Some(total)),
                (
                    "limit",
                    if has_parent { borrowing.map(|more| total + more) } else { Some(total) },
                ),
                ("lendingLimit", own.get(slot).and_then(|it| it.lending).filter(|_| has_parent)),
            ];
            let terms =
                flavor.iter().fold(&mut *spec, |spec, it| &mut spec["flavors"][it.as_str()]);
            for (field, amount) in
                figures.into_iter().filter_map(|(it, amount)| Some((it, amount?)))
            {
                terms[field][resource.as_str()] =
                    quantity::plain(&names::resource(resource), amount).into();
            }
        }
    }

    /// It borrows only of the ResourceFlavors that it lists. `stock` is all that its tree has of one, and `tree`
    /// and `own` are the totals at the top and here.
    fn cap(
        &self,
        stock: impl Fn(&Allowance) -> Amount,
        tree: &BTreeMap<&Slot, Amount>,
        own: &BTreeMap<&Slot, Amount>,
        spec: &mut Value,
    ) {
        for (slot @ (flavor, resource), bounds) in self.bounds() {
            let most = self.slots[slot].iter().fold(Amount::ZERO, |sum, it| sum + stock(it));
            let limit = bounds.borrowing.map(|more| total_of(slot, own) + more);
            if most < total_of(slot, tree) && limit.is_none_or(|limit| most < limit) {
                let terms =
                    flavor.iter().fold(&mut *spec, |spec, it| &mut spec["flavors"][it.as_str()]);
                terms["limit"][resource.as_str()] =
                    quantity::plain(&names::resource(resource), most).into();
            }
        }
    }

    /// A ClusterQueue has no use of the flavors and devices that it does not list.
    fn confine(&self, flavors: &Flavors, devices: &BTreeSet<&str>, spec: &mut Value) {
        if !flavors.is_empty() {
            spec["otherFlavors"] = "Forbidden".into();
            spec["flavorOrder"] = self.order.iter().map(Name::as_str).collect();
        }
        // Slices of a card are charged as GPUs.
        let covers = |(_, listed): &Slot, device: &str| {
            listed == device || (device == names::GPU && listed.starts_with("nvidia.com/"))
        };
        for &device in devices.iter().filter(|it| !self.slots.keys().any(|slot| covers(slot, it))) {
            spec["limit"][device] = "0".into();
        }
    }

    fn meters(&self) -> Vec<Meter> {
        let meter = |((flavor, resource), all): (&Slot, &Vec<&Allowance>)| {
            let only = all.iter().exactly_one().ok()?;
            Some(Meter {
                flavor: only.flavor.clone(),
                resource: flavor.iter().fold(names::resource(resource), Resource::on),
                nominal: only.bounds.nominal,
            })
        };
        self.slots.iter().filter_map(meter).collect()
    }
}
