//! Caches that follow the ledger: which nodes a set of rules allows, and which is best for a shape.

use fixedbitset::FixedBitSet;
use itertools::Either;

use super::pack::{Mix, Sample};
use super::score::Scorer;
use crate::model::{
    Demand, Grade, Interned, Interner, PodTerm, Remembered, Rules, Shape, Spread, Strategy, Want,
};
use crate::state::{Cursor, Ledger, NodeId, Pick, Room, Tenure};

/// The most node entries that all rankings together keep. One takes 20 bytes.
const RANKED_NODES: usize = 2 << 20;
/// A set of nodes takes a bit for each.
const MOST_NODE_SETS: usize = 8192;
const NO_FIT: u64 = u64::MAX;

#[derive(Default)]
pub struct Placer {
    scorer: Scorer,
    sample: Sample,
    suitable: Remembered<Rules, Suitable>,
    spreads: Remembered<PodTerm, Suitable>,
    rankings: Remembered<Shape, Ranking, Tenure>,
    /// Shapes as they are when kept to a grade.
    graded: Remembered<Shape, Option<Interned<Shape>>, Grade>,
    graded_rules: Interner<Rules>,
    graded_shapes: Interner<Shape>,
    /// The nodes with nothing on them, as of some state of their specs.
    vacant: Option<Box<(Cursor, Ledger, Self)>>,
}

impl Placer {
    pub fn set_strategy(&mut self, strategy: Strategy) {
        if std::mem::replace(&mut self.scorer.strategy, strategy) != strategy {
            self.rankings = Remembered::default();
        }
    }

    /// Notes a pod that is seen for the first time, whether it runs or waits.
    pub fn note_arrival(&mut self, shape: &Interned<Shape>) {
        self.sample.note(shape.base.as_ref().unwrap_or(shape));
    }

    /// Brings what is known of the mix of pods up to date, if that is due.
    pub fn learn(&mut self, ledger: &Ledger) {
        let Scorer { strategy: Strategy::Pack, mix } = &mut self.scorer else { return };
        if self.sample.has_news(ledger.span()) || mix.is_outgrown(ledger) {
            *mix = Mix::learn(self.sample.take(), ledger);
            self.rankings = Remembered::default();
        }
        mix.follow(ledger);
    }

    /// The cards for a pod that fits a node.
    pub(super) fn pick(&self, node: NodeId, room: Room<'_>, demand: &Demand) -> Pick {
        demand.share.map(|_| self.scorer.choose(node, room, demand).0).unwrap_or_default()
    }

    /// A want whose pods are kept to a grade: all, or only those that ask for accelerators.
    pub fn graded(&mut self, want: &Want, grade: &Grade, only_accelerated: bool) -> Want {
        want.reshaped(&mut |shape| match only_accelerated && !shape.wants_accelerators() {
            true => shape.clone(),
            false => self.graded_shape(shape, grade),
        })
    }

    fn graded_shape(&mut self, shape: &Interned<Shape>, grade: &Grade) -> Interned<Shape> {
        let base = shape.base.as_ref().map(|base| self.graded_shape(base, grade));
        let known = self.graded.cached(shape, grade.clone(), MOST_NODE_SETS);
        let make = || {
            let grade = Grade {
                rate: grade.rate.filter(|_| shape.demand.wants_whole_gpus()),
                ..grade.clone()
            };
            let rules = self
                .graded_rules
                .intern(Rules { grade: Some(grade), ..Rules::clone(&shape.rules) });
            self.graded_shapes.intern(Shape { rules, base, ..Shape::clone(shape) })
        };
        known.get_or_insert_with(make).clone()
    }

    /// How good the best node is for one such pod. Lower is better.
    pub fn best_standing(
        &mut self,
        ledger: &Ledger,
        shape: &Interned<Shape>,
    ) -> Option<(u64, u32)> {
        let ranking = self.ranking(ledger, shape, Tenure::Staying);
        Some(ranking.standing(ledger, ranking.best(ledger, &[])?))
    }

    /// The nodes that these rules allow, by index.
    pub fn suitable(&mut self, ledger: &Ledger, rules: &Interned<Rules>) -> &FixedBitSet {
        self.suitable.cached(rules, (), MOST_NODE_SETS).update(ledger, rules)
    }

    /// The nodes whose pods and domains a term's spread counts.
    pub(super) fn spread_over(
        &mut self,
        ledger: &Ledger,
        term: &Interned<PodTerm>,
        spread: &Spread,
    ) -> &FixedBitSet {
        self.spreads.cached(term, (), MOST_NODE_SETS).update(ledger, &spread.nodes)
    }

    /// The same nodes with nothing on them, and a placer for those.
    pub(super) fn vacant(&mut self, ledger: &Ledger) -> (&mut Ledger, &mut Self) {
        let as_of = ledger.reshaped.end();
        self.vacant.take_if(|vacant| vacant.0 != as_of);
        let (_, ledger, placer) = &mut **self
            .vacant
            .get_or_insert_with(|| Box::new((as_of, ledger.emptied(), Self::default())));
        (ledger, placer)
    }

    pub fn ranking(
        &mut self,
        ledger: &Ledger,
        shape: &Interned<Shape>,
        tenure: Tenure,
    ) -> Ranked<'_> {
        let (own, shape) = (shape, shape.base.as_ref().unwrap_or(shape));
        let most = (RANKED_NODES / ledger.span().max(1)).clamp(16, 1024);
        let ranking = self.rankings.cached(shape, tenure, most);
        let afar = shape.needs.as_ref().map_or(0, |needs| ledger.devices.version_afar(needs));
        if std::mem::replace(&mut ranking.afar, afar) != afar {
            ranking.cursor = Cursor::default();
        }
        if ranking.cursor != ledger.touched.end() || ranking.scores.len() != ledger.span() {
            let suitable =
                self.suitable.cached(&shape.rules, (), MOST_NODE_SETS).update(ledger, &shape.rules);
            ranking.update(ledger, |id| {
                let room = suitable.contains(id.index()).then(|| ledger[id].room(tenure))??;
                let slots =
                    ledger.zone_slots(id, &shape.demand, tenure, &[], room.slots(&shape.demand));
                let fit = ledger.device_fit(id, shape.needs.as_ref(), tenure, &[], slots);
                (fit.slots > 0)
                    .then(|| (self.scorer.score(ledger, id, room, shape, fit), fit.slots))
            });
        }
        let only = own.base.as_ref().map(|_| {
            self.suitable.cached(&own.rules, (), MOST_NODE_SETS).update(ledger, &own.rules)
        });
        Ranked { ranking, only }
    }
}

#[derive(Default)]
struct Suitable {
    nodes: FixedBitSet,
    cursor: Cursor,
}

impl Suitable {
    fn update(&mut self, ledger: &Ledger, rules: &Rules) -> &FixedBitSet {
        self.nodes.grow(ledger.span());
        let judge = |id: NodeId| {
            let node = &ledger[id];
            let suits = node.spec.as_ref().is_some_and(|spec| rules.allow(&node.name, spec));
            self.nodes.set(id.index(), suits);
        };
        match ledger.reshaped.read(&mut self.cursor) {
            Some(changed) => changed.iter().copied().for_each(judge),
            None => ledger.node_ids().for_each(judge),
        }
        &self.nodes
    }
}

/// The nodes that a shape fits, as a tournament: a change to one node replays only its matches.
#[derive(Default)]
struct Ranking {
    scores: Vec<u64>,
    slots: Vec<u32>,
    total_slots: u64,
    /// The winner at each position of a binary heap whose second half is the nodes themselves.
    winners: Vec<NodeId>,
    cursor: Cursor,
    /// The state of the devices that bear on more than one node.
    afar: u64,
}

/// A ranking, less the nodes that cannot reach a shape's volumes.
#[derive(Clone, Copy)]
pub struct Ranked<'a> {
    ranking: &'a Ranking,
    only: Option<&'a FixedBitSet>,
}

impl Ranked<'_> {
    /// The best node; one to avoid only if there is no other.
    pub fn best(self, ledger: &Ledger, avoid: &[NodeId]) -> Option<NodeId> {
        if self.ranking.total_slots == 0 {
            return None;
        }
        self.winner(avoid).or_else(|| {
            self.with_room().min_by_key(|&id| (avoid.contains(&id), self.standing(ledger, id)))
        })
    }

    /// The best node, if it is known without a look at the others.
    pub fn winner(self, avoid: &[NodeId]) -> Option<NodeId> {
        let winner = self.ranking.winners.get(1).copied();
        winner.filter(|id| self.slots_on(*id) > 0 && !avoid.contains(id))
    }

    pub fn slots_on(self, id: NodeId) -> u32 {
        if self.only.is_none_or(|only| only.contains(id.index())) {
            self.ranking.slots[id.index()]
        } else {
            0
        }
    }

    pub fn with_room(self) -> impl Iterator<Item = NodeId> {
        let nodes = self
            .only
            .map_or(Either::Left(0..self.ranking.slots.len()), |only| Either::Right(only.ones()));
        nodes.filter(move |&index| self.ranking.slots[index] > 0).map(NodeId::new)
    }

    /// No more pods of the shape fit the cluster than this.
    pub fn total_slots(self) -> u32 {
        match self.only {
            None => self.ranking.total_slots.try_into().unwrap_or(u32::MAX),
            Some(_) => self.with_room().map(|id| self.slots_on(id)).fold(0, u32::saturating_add),
        }
    }

    pub(super) fn standing(self, ledger: &Ledger, id: NodeId) -> (u64, u32) {
        self.ranking.standing(ledger, id)
    }
}

impl Ranking {
    fn update(&mut self, ledger: &Ledger, judge: impl Fn(NodeId) -> Option<(u64, u32)>) {
        let nodes = ledger.span();
        let changed = ledger.touched.read(&mut self.cursor);
        if let Some(changed) =
            changed.filter(|changed| changed.len() <= nodes && self.scores.len() == nodes)
        {
            // A pod and its holder, or a run of pods, touch one node several times over.
            for run in changed.chunk_by(|a, b| a == b) {
                self.enter(run[0], judge(run[0]));
                let mut position = (nodes + run[0].index()) / 2;
                while position > 0 {
                    self.play(ledger, position);
                    position /= 2;
                }
            }
            return;
        }
        self.scores.resize(nodes, NO_FIT);
        self.slots.resize(nodes, 0);
        self.winners = ledger.node_ids().chain(ledger.node_ids()).collect();
        ledger.node_ids().for_each(|id| self.enter(id, judge(id)));
        (1..nodes).rev().for_each(|position| self.play(ledger, position));
    }

    fn enter(&mut self, id: NodeId, fit: Option<(u64, u32)>) {
        let (score, slots) = fit.unwrap_or((NO_FIT, 0));
        self.total_slots = self.total_slots + u64::from(slots) - u64::from(self.slots[id.index()]);
        (self.scores[id.index()], self.slots[id.index()]) = (score, slots);
    }

    fn play(&mut self, ledger: &Ledger, position: usize) {
        let (left, right) = (self.winners[2 * position], self.winners[2 * position + 1]);
        self.winners[position] = std::cmp::min_by_key(left, right, |&id| self.standing(ledger, id));
    }

    fn standing(&self, ledger: &Ledger, id: NodeId) -> (u64, u32) {
        (self.scores[id.index()], ledger.name_order()[id.index()])
    }
}
