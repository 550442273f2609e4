//! ResourceFlavors as flavors. In Kueue a node is of every flavor whose labels it has, and in Muster of one. So
//! those with the same labels become one, and quota on one that has none is quota in total.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use muster_engine::model::Name;

use super::assembly::Remark;
use crate::dialect::Note;
use crate::settings::{Flavor, Flavors};

const KIND: &str = "ResourceFlavor";

pub struct Merged {
    /// Each under the first of its ResourceFlavors' names.
    flavors: Flavors,
    names: BTreeMap<Name, Name>,
}

impl Merged {
    pub fn new(listed: &BTreeMap<&Name, &Flavor>, remarks: &mut Vec<Remark>) -> Self {
        let mut merged = Self { flavors: Flavors::new(), names: BTreeMap::new() };
        let alike = listed.iter().into_group_map_by(|(_, flavor)| &flavor.node_selector);
        for (_, alike) in alike.into_iter().sorted_by_key(|(labels, _)| *labels) {
            let (first, mut common) = (Name::clone(alike[0].0), Flavor::clone(alike[0].1));
            common
                .tolerations
                .retain(|it| alike.iter().all(|each| each.1.tolerations.contains(it)));
            common.taints.retain(|it| alike.iter().all(|each| each.1.taints.contains(it)));
            for &(&name, &flavor) in &alike {
                merged.names.insert(name.clone(), first.clone());
                let lost = [
                    ("spec.tolerations", flavor.tolerations.len() > common.tolerations.len()),
                    ("spec.nodeTaints", flavor.taints.len() > common.taints.len()),
                ];
                for (field, _) in lost.into_iter().filter(|&(_, is_lost)| is_lost) {
                    let all = alike.iter().map(|(name, _)| name).join(", ");
                    let why = format!(
                        "{all} have the same nodeLabels, so they are one flavor, with only what they have in common"
                    );
                    remarks.push((KIND, name.clone(), Note::new(field, why)));
                }
            }
            merged.flavors.insert(first, common);
        }
        merged
    }

    /// The flavor that a ResourceFlavor is part of, and whether that has labels.
    pub fn find(&self, name: &Name) -> Option<(&Name, bool)> {
        let name = self.names.get(name)?;
        Some((name, !self.flavors[name].node_selector.is_empty()))
    }

    /// Only those that tell nodes apart for some queue, so that no other takes their nodes.
    pub fn into_flavors(
        self,
        is_used: impl Fn(&Name) -> bool,
        remarks: &mut Vec<Remark>,
    ) -> Flavors {
        let mut flavors = self.flavors;
        flavors.retain(|name, _| is_used(name));
        if flavors.values().all(|flavor| *flavor == Flavor::default()) {
            flavors.clear();
        }
        let labelled = || flavors.iter().filter(|(_, flavor)| !flavor.node_selector.is_empty());
        // The order in which the engine gives a node its flavor.
        let rank = |name: &Name| (Reverse(flavors[name].node_selector.len()), name.clone());
        for (name, own) in labelled() {
            let may_take_nodes = |&(other, theirs): &(&Name, &Flavor)| {
                let agrees =
                    |(key, value)| theirs.node_selector.get(key).is_none_or(|it| it == value);
                rank(other) < rank(name) && own.node_selector.iter().all(agrees)
            };
            remarks.extend(labelled().find(may_take_nodes).map(|(other, _)| {
                let why = format!("a node is of one flavor, so any that also have the labels of {other} are not of this one");
                (KIND, name.clone(), Note::new("spec.nodeLabels", why))
            }));
        }
        flavors
    }
}
