//! Nodes that have just come from another pool, whose Muster may not have heard yet and still be binding to them.

use std::collections::BTreeMap;

use muster_engine::Engine;
use muster_engine::model::{Name, NodeSpec, Site, Span, Time};

/// A Muster whose watch fails goes on deciding for 10 s, and its last binds get 5 s to land.
const QUARANTINE: Span = Span::seconds(15);

/// Until when each stays unused. The time is set by the step that first sees the entry.
#[derive(Default)]
pub struct Arrivals(BTreeMap<Name, Option<Time>>);

impl Arrivals {
    /// Where a node is to the engine, given whether its label is now this pool's.
    pub fn site(&mut self, node: &Name, is_ours: bool, engine: &Engine) -> Site {
        if !is_ours {
            self.forget(node);
        } else if engine.node(node).is_some_and(|known| known.site == Site::OtherPool) {
            self.0.entry(node.clone()).or_default();
        } else {
            return Site::Here;
        }
        Site::OtherPool
    }

    pub fn forget(&mut self, node: &Name) {
        self.0.remove(node);
    }

    /// Call before each step of the engine.
    pub fn catch_up(&mut self, engine: &mut Engine, now: Time) {
        self.0.retain(|node, until| {
            let is_due = *until.get_or_insert(now + QUARANTINE) <= now;
            if let Some(spec) = engine.node(node).filter(|_| is_due).cloned() {
                engine.observe_node(node, Some(NodeSpec { site: Site::Here, ..spec }));
            }
            !is_due
        });
    }

    pub fn next_due(&self, now: Time) -> Option<Time> {
        self.0.values().map(|until| until.unwrap_or(now)).min()
    }
}
