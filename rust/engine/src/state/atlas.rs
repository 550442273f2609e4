//! Which nodes are together, by each label. A table is made when it is first asked for, and lasts
//! until some node's labels change.

use std::cell::RefCell;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Ledger, NodeId};
use crate::model::{Confine, Name, Network, Reach, closest};

/// Pods can name any number of keys.
const MOST_LEVELS: usize = 256;

/// Domains are numbered in the order of their names.
pub type DomainId = u32;

#[derive(Debug, Default)]
pub struct Level {
    /// By node.
    domains: Vec<Option<DomainId>>,
    names: Vec<Name>,
    /// Sorted by domain, and where each domain's begin.
    nodes: Vec<NodeId>,
    starts: Vec<usize>,
}

impl Level {
    /// `name_of` tells a node's domain, with the domain that this is within.
    fn new<'a>(ledger: &Ledger, name_of: impl Fn(NodeId) -> Option<(u64, &'a Name)>) -> Self {
        let mut found: FxHashMap<(u64, &Name), Vec<NodeId>> = FxHashMap::default();
        for node in ledger.node_ids() {
            name_of(node).into_iter().for_each(|name| found.entry(name).or_default().push(node));
        }
        let mut level = Self { domains: vec![None; ledger.span()], ..Self::default() };
        for (((_, name), nodes), domain) in found.into_iter().sorted_unstable().zip(0..) {
            nodes.iter().for_each(|node| level.domains[node.index()] = Some(domain));
            level.names.push(name.clone());
            level.starts.push(level.nodes.len());
            level.nodes.extend(nodes);
        }
        level.starts.push(level.nodes.len());
        level
    }

    /// `None` for a node without the label.
    pub fn of(&self, node: NodeId) -> Option<DomainId> {
        *self.domains.get(node.index())?
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn name(&self, domain: DomainId) -> &Name {
        &self.names[domain as usize]
    }

    pub fn nodes_in(&self, domain: DomainId) -> &[NodeId] {
        &self.nodes[self.starts[domain as usize]..self.starts[domain as usize + 1]]
    }

    pub fn is_per_node(&self) -> bool {
        self.nodes.len() == self.len()
    }

    /// Whether its domains have fewer nodes than the other's, in the mean.
    fn is_narrower_than(&self, other: &Self) -> bool {
        self.nodes.len() * other.len() < other.nodes.len() * self.len()
    }

    /// Those of the nodes that have a domain, by domain.
    pub fn split(&self, nodes: &[NodeId]) -> Vec<(DomainId, Vec<NodeId>)> {
        let sorted = nodes
            .iter()
            .filter_map(|&node| Some((self.of(node)?, node)))
            .sorted_unstable()
            .collect_vec();
        let domains = sorted.chunk_by(|one, other| one.0 == other.0);
        domains
            .map(|domain| (domain[0].0, domain.iter().map(|&(_, node)| node).collect()))
            .collect()
    }

    /// The domain that most of these nodes are in.
    pub fn home(&self, nodes: &[NodeId]) -> Option<DomainId> {
        let counts = nodes.iter().filter_map(|&node| self.of(node)).sorted().dedup_with_count();
        counts.max().map(|(_, domain)| domain)
    }
}

#[derive(Default)]
pub struct Atlas {
    pub(super) network: Network,
    /// By whether the domains lie within those of the wider levels, and by reach.
    levels: RefCell<FxHashMap<(bool, Reach), Arc<Level>>>,
    /// For keys that are no level. Thousands of pods may have the same misspelling.
    suggestions: RefCell<FxHashMap<Name, Option<Name>>>,
}

impl Atlas {
    pub(super) fn forget(&mut self) {
        self.levels.get_mut().clear();
        self.suggestions.get_mut().clear();
    }

    fn remember(&self, key: (bool, Reach), make: impl FnOnce() -> Level) -> Arc<Level> {
        if let Some(known) = self.levels.borrow().get(&key) {
            return Arc::clone(known);
        }
        let level = Arc::new(make());
        let mut levels = self.levels.borrow_mut();
        if levels.len() >= MOST_LEVELS {
            levels.clear();
        }
        levels.insert(key, Arc::clone(&level));
        level
    }
}

impl Ledger {
    /// The domains of a tie, in which a label's value alone counts.
    pub fn reach(&self, reach: &Reach) -> Arc<Level> {
        static ALL: Name = Name::new_static("");
        self.atlas.remember((false, reach.clone()), || {
            Level::new(self, |id| match reach {
                Reach::Node => Some((0, &self[id].name)),
                Reach::Label(key) => Some((0, self.label(id, key)?)),
                Reach::Cluster => Some((0, &ALL)),
            })
        })
    }

    /// The domains of a topology rule.
    pub fn level(&self, key: &Name) -> Arc<Level> {
        let (levels, reach) = (&self.atlas.network.levels, Reach::Label(key.clone()));
        let Some(depth @ 1..) = levels.iter().position(|level| level == key) else {
            return self.reach(&reach);
        };
        self.atlas.remember((true, reach), || {
            let wider = levels[..depth].iter().map(|key| self.level(key)).collect_vec();
            Level::new(self, |id| {
                // The narrowest that the node has stands for those above it.
                let above = wider.iter().enumerate().rev();
                let mut above =
                    above.filter_map(|(depth, level)| Some((depth as u64 + 1, level.of(id)?)));
                let above = above.next().map_or(0, |(depth, at)| depth << 32 | u64::from(at));
                Some((above, self.label(id, key)?))
            })
        })
    }

    /// The levels that nodes have, widest first, with those that are `named` among them.
    pub fn ladder<'a>(&'a self, named: impl Iterator<Item = &'a Name>) -> Vec<(Name, Arc<Level>)> {
        let Network { levels, implied, .. } = &self.atlas.network;
        let rung = |key: &Name| {
            Some((key.clone(), self.level(key))).filter(|(_, level)| !level.is_empty())
        };
        let mut ladder = levels.iter().filter_map(rung).collect_vec();
        for rung in implied
            .iter()
            .chain(named)
            .filter(|key| !levels.contains(key))
            .unique()
            .filter_map(rung)
        {
            let place = ladder.iter().position(|(_, other)| other.is_narrower_than(&rung.1));
            ladder.insert(place.unwrap_or(ladder.len()), rung);
        }
        ladder
    }

    pub fn is_host_level(&self, key: &Name) -> bool {
        *key == self.atlas.network.host
    }

    pub fn is_level(&self, key: &Name) -> bool {
        let Network { levels, implied, .. } = &self.atlas.network;
        levels.contains(key) || implied.contains(key) || !self.level(key).is_empty()
    }

    pub fn closest_level(&self, key: &Name) -> Option<Name> {
        let Network { levels, implied, .. } = &self.atlas.network;
        let specs = self.node_ids().filter_map(|id| self[id].spec.as_ref());
        let known = levels.iter().chain(implied).chain(specs.flat_map(|spec| spec.labels.keys()));
        let mut suggestions = self.atlas.suggestions.borrow_mut();
        if suggestions.len() >= MOST_LEVELS {
            suggestions.clear();
        }
        suggestions.entry(key.clone()).or_insert_with(|| closest(key, known.unique())).clone()
    }

    /// The nodes of a part's placed members.
    pub fn anchors(&self, confine: &Confine) -> Vec<NodeId> {
        confine.anchors.iter().filter_map(|name| self.find_node(name)).collect()
    }

    /// The domains of a level that a part may use among some nodes: the one that its members have
    /// settled, or else all.
    pub fn domains(
        &self,
        key: &Name,
        confine: &Confine,
        nodes: &[NodeId],
    ) -> Vec<(DomainId, Vec<NodeId>)> {
        let level = self.level(key);
        let home = level.home(&self.anchors(confine));
        let mut domains = level.split(nodes);
        domains.retain(|&(domain, _)| home.is_none_or(|home| home == domain));
        domains
    }

    fn label(&self, node: NodeId, key: &str) -> Option<&Name> {
        self[node].spec.as_ref()?.labels.get(key)
    }
}
