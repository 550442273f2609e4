//! Picking domains for a want with topology rules: the best for each part in turn, with no going
//! back on an earlier part.

use itertools::Itertools;

use super::attempt::Progress;
use super::route::{Ladder, Measure, Stop};
use super::scope::Scope;
use crate::model::{Confine, Name, Want};
use crate::state::NodeId;

/// Some nodes, in which a part is to be placed.
#[derive(Clone, Copy)]
struct Area<'g> {
    nodes: &'g [NodeId],
    /// They are its parent's route, which its siblings follow too.
    is_route: bool,
    ladder: &'g Ladder,
}

impl Progress<'_, '_> {
    /// Places all of `want`, or leaves the transaction as it was.
    pub fn arrange(&mut self, want: &Want, nodes: &[NodeId]) -> bool {
        let confines = want.confines();
        let ladder = self.on.txn.ladder(confines.iter().flat_map(|each| each.topology.levels()));
        self.arrange_part(&want.hardest_first(), Area { nodes, is_route: false, ladder: &ladder })
    }

    fn arrange_part(&mut self, want: &Want, area: Area<'_>) -> bool {
        match want {
            Want::Within { confine, want } => self.confine(confine, want, area),
            Want::Parts { need, parts } if want.is_confined() => {
                self.arrange_parts(*need as usize, parts, area)
            }
            _ => self.settle(want, &Scope::Along(area.nodes.into())),
        }
    }

    fn arrange_parts(&mut self, mut need: usize, parts: &[Want], area: Area<'_>) -> bool {
        let (mark, mut left) = (self.mark(), parts.len());
        for alike in parts.chunk_by(Want::is_like) {
            let mut rest = area;
            for part in alike {
                let is_cut = rest.nodes.len() < area.nodes.len();
                if need == 0
                    || need > left
                    || !(self.arrange_part(part, rest) || (is_cut && self.arrange_part(part, area)))
                {
                    break;
                }
                need -= 1;
                // The domains that one has passed over are of no use to its like, unless the route
                // comes back to them.
                if let (Want::Within { confine, .. }, Some(last), true) =
                    (part, self.placed.last(), area.is_route)
                    && let Some(key) = &confine.topology.required
                {
                    let (level, node) = (self.on.txn.level(key), self.on.txn[last.allocation].node);
                    let start =
                        rest.nodes.iter().position(|&other| level.of(other) == level.of(node));
                    rest.nodes = &rest.nodes[start.unwrap_or(0)..];
                }
            }
            left -= alike.len();
        }
        if need > 0 {
            self.undo(mark);
        }
        need == 0
    }

    fn confine(&mut self, confine: &Confine, want: &Want, area: Area<'_>) -> bool {
        let (required, anchors) =
            (confine.topology.required.as_ref(), self.on.txn.anchors(confine));
        let measure = Measure::of(want, self.on.txn);
        let level = required.map(|key| self.on.txn.level(key));
        let home = level.as_ref().map(|level| level.home(&anchors));
        if !anchors.is_empty() && home != Some(None) {
            let is_home = |&node: &NodeId| level.as_ref().map(|level| level.of(node)) == home;
            let nodes = area.nodes.iter().copied().filter(is_home).collect_vec();
            let mut stops = self.stops(&measure, &nodes);
            return self.follow(
                want,
                &measure.route(&mut stops, area.ladder, measure.need, &anchors),
                area,
            );
        }

        // From the preferred level up. These tries must leave the last one some of the budget.
        let place = |key: &Name| area.ladder.iter().position(|(other, _)| other == key);
        let narrowest = confine.topology.preferred.as_ref().and_then(place);
        let widest = required.map_or(Some(0), |key| place(key).map(|place| place + 1));
        let wished = widest
            .zip(narrowest)
            .and_then(|(widest, narrowest)| area.ladder.get(widest..=narrowest));
        let kept = self.budget / 2;
        self.budget -= kept;
        let is_placed = wished
            .into_iter()
            .flatten()
            .rev()
            .any(|(key, _)| self.pick_domain(key, confine, want, &measure, area));
        self.budget += kept;
        is_placed
            || match required {
                Some(key) => self.pick_domain(key, confine, want, &measure, area),
                None if area.is_route && confine.topology.is_empty() => {
                    self.arrange_part(want, area)
                }
                None => {
                    let (mut stops, need) = (
                        self.stops(&measure, area.nodes),
                        measure.need.saturating_add(confine.extra),
                    );
                    self.follow(want, &measure.route(&mut stops, area.ladder, need, &[]), area)
                }
            }
    }

    /// Tries the domains of one level: along the parent's route, or else from the tightest that
    /// fits.
    fn pick_domain(
        &mut self,
        key: &Name,
        confine: &Confine,
        want: &Want,
        measure: &Measure,
        area: Area<'_>,
    ) -> bool {
        let level = self.on.txn.level(key);
        let required = confine.topology.required.as_ref().map(|key| self.on.txn.level(key));
        let domain = |node| {
            Some((required.as_ref().map_or(Some(0), |level| level.of(node))?, level.of(node)?))
        };
        let wished = measure.need.saturating_add(confine.extra);
        let try_in = |this: &mut Self, nodes: &[NodeId]| {
            this.copies(want, nodes, 1) > 0 && {
                let mut stops = this.stops(measure, nodes);
                this.follow(want, &measure.route(&mut stops, area.ladder, wished, &[]), area)
            }
        };
        if area.is_route {
            let stretches = || {
                area.nodes
                    .chunk_by(|&one, &other| domain(one) == domain(other))
                    .filter(|nodes| domain(nodes[0]).is_some())
            };
            if stretches().any(|nodes| try_in(self, nodes)) {
                return true;
            }
            // Levels need not nest, so a route can pass through one domain several times.
            let broken = stretches().map(|nodes| domain(nodes[0])).duplicates();
            let stretches = stretches().into_group_map_by(|nodes| domain(nodes[0]));
            return broken.into_iter().any(|domain| try_in(self, &stretches[&domain].concat()));
        }
        let mut stops = self.stops(measure, area.nodes);
        stops.retain(|stop| domain(stop.node).is_some());
        stops.sort_unstable_by_key(|stop| domain(stop.node));
        let merit = |stops: &&[Stop]| {
            let each = measure.summary(stops, false);
            (
                each.room < measure.need,
                each.room < wished,
                each.misgiving,
                each.room.abs_diff(wished),
                each.standing,
            )
        };
        let mut domains = stops
            .chunk_by(|one, other| domain(one.node) == domain(other.node))
            .sorted_by_cached_key(merit);
        domains.any(|stops| try_in(self, &stops.iter().map(|stop| stop.node).collect_vec()))
    }

    fn follow(&mut self, want: &Want, route: &[NodeId], area: Area<'_>) -> bool {
        self.arrange_part(want, Area { nodes: route, is_route: true, ..area })
    }
}
