//! Other systems' names for the levels of the network. The engine knows a level only as a node label, so an
//! alias becomes its label, and a tree of domains becomes labels that nodes have only within Muster.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use muster_engine::Engine;
use muster_engine::model::{
    GroupSpec, Labels, Name, NodeSpec, Requirement, Segments, Topology, all_hold,
};
use regex_lite::Regex;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use crate::names::TIER;

pub fn tier_level(tier: u32) -> Name {
    format_smolstr!("{TIER}{tier}")
}

#[derive(Clone, Debug, PartialEq)]
pub struct Level {
    pub label: Name,
    pub alias: Option<Name>,
}

/// A set of nodes and of smaller domains.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Domain {
    /// A lower one is closer.
    pub tier: u32,
    pub tier_name: Option<Name>,
    pub nodes: Members,
    pub domains: Members,
    /// Its own, by which a larger one may select it.
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Members {
    pub names: Vec<Name>,
    pub patterns: Vec<Name>,
    pub selectors: Vec<Vec<Requirement>>,
}

/// Finds the domain that something is a direct member of.
#[derive(Default)]
struct Finder {
    by_name: FxHashMap<Name, Name>,
    patterns: Vec<(Regex, Name)>,
    selectors: Vec<(Vec<Requirement>, Name)>,
}

impl Finder {
    fn new<'a>(domains: impl Iterator<Item = (&'a Name, &'a Members)>) -> Self {
        let mut finder = Self::default();
        for (domain, Members { names, patterns, selectors }) in domains {
            finder.by_name.extend(names.iter().map(|name| (name.clone(), domain.clone())));
            let patterns = patterns.iter().filter_map(|pattern| Regex::new(pattern).ok());
            finder.patterns.extend(patterns.map(|pattern| (pattern, domain.clone())));
            finder.selectors.extend(selectors.iter().map(|it| (it.clone(), domain.clone())));
        }
        finder
    }

    fn find(&self, name: &Name, labels: &Labels) -> Option<&Name> {
        let matching = || self.patterns.iter().find(|(it, _)| it.is_match(name)).map(|(_, it)| it);
        let selecting =
            || self.selectors.iter().find(|(it, _)| all_hold(it, labels)).map(|(_, it)| it);
        self.by_name.get(name).or_else(matching).or_else(selecting)
    }
}

#[derive(Default)]
pub struct Levels {
    /// By dialect and name, each the widest first.
    lists: BTreeMap<(usize, Name), Vec<Level>>,
    domains: BTreeMap<Name, Domain>,
    has_changed: bool,
    /// These follow from those.
    aliases: FxHashMap<Name, Name>,
    tiers: BTreeSet<u32>,
    of_nodes: Finder,
    parents: FxHashMap<Name, Name>,
    /// The order of the levels may be another than the engine was told.
    pub is_order_stale: bool,
}

impl Levels {
    pub fn observe_list(&mut self, dialect: usize, name: &Name, levels: Option<Vec<Level>>) {
        let key = (dialect, name.clone());
        self.has_changed |= self.lists.remove(&key) != levels;
        self.lists.extend(levels.map(|levels| (key, levels)));
    }

    pub fn observe_domain(&mut self, name: &Name, domain: Option<Domain>) {
        self.has_changed |= self.domains.remove(name) != domain;
        self.domains.extend(domain.map(|domain| (name.clone(), domain)));
    }

    /// If anything has changed, labels the nodes anew and says so.
    pub(super) fn take_change(&mut self, engine: &mut Engine) -> bool {
        if !std::mem::take(&mut self.has_changed) {
            return false;
        }
        let listed = self
            .lists
            .values()
            .flatten()
            .filter_map(|it| Some((it.alias.clone()?, it.label.clone())));
        let tiers = self
            .domains
            .values()
            .filter_map(|it| Some((it.tier_name.clone()?, tier_level(it.tier))));
        self.aliases = listed.chain(tiers).rev().collect();
        self.tiers = self.domains.values().map(|domain| domain.tier).collect();
        self.of_nodes = Finder::new(self.domains.iter().map(|(name, it)| (name, &it.nodes)));
        let above = Finder::new(self.domains.iter().map(|(name, it)| (name, &it.domains)));
        // Only a higher tier counts, so there is no cycle.
        let parent = |(name, domain): (&Name, &Domain)| {
            let parent = above.find(name, &domain.labels)?;
            (self.domains[parent].tier > domain.tier).then(|| (name.clone(), parent.clone()))
        };
        self.parents = self.domains.iter().filter_map(parent).collect();
        self.is_order_stale = true;

        let relabel = |(name, spec): (&Name, &NodeSpec)| {
            let own =
                spec.labels.iter().filter(|(key, _)| !key.starts_with(TIER)).cloned().collect();
            let labels = self.label(name, own);
            (labels != spec.labels).then(|| (name.clone(), NodeSpec { labels, ..spec.clone() }))
        };
        for (name, spec) in engine.nodes().filter_map(relabel).collect_vec() {
            engine.observe_node(&name, Some(spec));
        }
        true
    }

    /// A node's labels, with its largest domain within each tier.
    pub fn label(&self, node: &Name, labels: Labels) -> Labels {
        let Some(first) = self.of_nodes.find(node, &labels) else { return labels };
        let chain = std::iter::successors(Some(first), |name| self.parents.get(*name));
        let chain =
            chain.filter_map(|name| Some((name, self.domains.get(name)?.tier))).collect_vec();
        let within = |&tier: &u32| {
            let (name, _) = chain.iter().rfind(|(_, own)| *own <= tier)?;
            Some((tier_level(tier), Name::clone(name)))
        };
        labels.iter().cloned().chain(self.tiers.iter().filter_map(within)).collect()
    }

    /// The levels to use if the settings list none, the widest first.
    pub fn order(&self, is_heeded: impl Fn(usize) -> bool) -> Vec<Name> {
        match self.lists.iter().find(|((dialect, _), _)| is_heeded(*dialect)) {
            Some((_, levels)) => levels.iter().map(|level| level.label.clone()).unique().collect(),
            None => self.tiers.iter().rev().map(|&tier| tier_level(tier)).collect(),
        }
    }

    /// `None` for a level that takes in the whole cluster. One that is not known stays, for the engine to refuse.
    fn level(&self, name: &Name) -> Option<Name> {
        let name = self.aliases.get(name).unwrap_or(name);
        let Some(tier) = name.strip_prefix(TIER).and_then(|tier| tier.parse().ok()) else {
            return Some(name.clone());
        };
        match self.tiers.range(..=tier).next_back() {
            Some(_) if self.tiers.last() < Some(&tier) => None,
            Some(&within) => Some(tier_level(within)),
            None => Some(name.clone()),
        }
    }

    pub(super) fn resolve(&self, topology: &Topology) -> Topology {
        // A preference for a tier that is too low is one for the lowest there is.
        let preferred = |name: &Name| match self.level(name)? {
            level
                if level.starts_with(TIER)
                    && !self.tiers.iter().any(|&it| tier_level(it) == level) =>
            {
                self.tiers.first().map(|&lowest| tier_level(lowest))
            }
            level => Some(level),
        };
        Topology {
            required: topology.required.as_ref().and_then(|name| self.level(name)),
            preferred: topology.preferred.as_ref().and_then(preferred),
        }
    }

    pub(super) fn resolve_segments(&self, segments: &Segments) -> Segments {
        Segments { size: segments.size, topology: self.resolve(&segments.topology) }
    }

    pub(super) fn resolve_all(&self, mut spec: GroupSpec) -> GroupSpec {
        spec.topology = self.resolve(&spec.topology);
        spec.segments = spec.segments.map(|segments| self.resolve_segments(&segments));
        spec.subgroups.iter_mut().for_each(|each| each.topology = self.resolve(&each.topology));
        spec
    }
}
