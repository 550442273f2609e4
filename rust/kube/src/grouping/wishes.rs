//! What one object says, by its labels and annotations, about the pods that it is or owns.

use std::sync::Arc;

use muster_engine::model::{Name, Segments, Span, Text, Topology};

use crate::dialect::kueue::Asks;
use crate::dialect::{self, Note, System};
use crate::names;
use crate::read::{Meta, keys, or_note};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Keys {
    pub group: Option<Name>,
    pub subgroup: Option<Name>,
    pub protected: Option<bool>,
    pub min_member: Option<u32>,
    pub topology: Option<Arc<Topology>>,
    pub segments: Option<Arc<Segments>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wishes {
    pub own: Keys,
    pub queue: Option<Name>,
    /// Empty if a pod and its owners give different names, since one of them is then not its submitter's.
    pub user: Option<Name>,
    pub max_runtime: Option<Span>,
    /// The fewest pods with which a Job may be admitted.
    pub min_parallelism: Option<u32>,
    /// The same, in other systems' words. They count only where Muster's say nothing.
    pub foreign: Keys,
    pub foreign_queue: Option<(System, Name)>,
    /// Two labels that are too common to be read on any pods but KAI's.
    pub kai_project: Option<Name>,
    pub kai_priority_class: Option<Name>,
    /// Kept apart, until [`Grouping::heeded`](super::Grouping::heeded) adds them to the rest or drops them.
    pub asks_of_kueue: Asks,
    pub kueue_priority_class: Option<Name>,
    /// A Kueue that runs has admitted it.
    pub is_kueues: bool,
    /// The groups that start together with its own, that one included.
    pub peers: Vec<Name>,
    /// The minimum of its foreign group, if that has no object.
    pub group_minimum: Option<u32>,
    /// It is one of several gangs that its group describes.
    pub group_replica: Option<Name>,
    pub notes: Vec<Note>,
    pub flaw: Option<Text>,
}

impl Keys {
    pub fn or(self, other: &Self) -> Self {
        Self {
            group: self.group.or_else(|| other.group.clone()),
            subgroup: self.subgroup.or_else(|| other.subgroup.clone()),
            protected: self.protected.or(other.protected),
            min_member: self.min_member.or(other.min_member),
            topology: self.topology.or_else(|| other.topology.clone()),
            segments: self.segments.or_else(|| other.segments.clone()),
        }
    }

    pub fn ask_for_gang(&self) -> bool {
        self.min_member > Some(1) || self.topology.is_some() || self.segments.is_some()
    }
}

impl Wishes {
    /// Reads all that can be read, and keeps the first flaw.
    pub fn read(meta: &Meta, kind: &str) -> Self {
        let mut flaw = None;
        let min_member = or_note(keys::min_member(meta, names::MIN_MEMBER), &mut flaw);
        let max_runtime = or_note(keys::max_runtime(meta), &mut flaw);
        let protected = or_note(keys::is_protected(meta), &mut flaw);
        or_note(keys::check_placement(meta), &mut flaw);
        let levels = [names::TOPOLOGY_REQUIRED, names::TOPOLOGY_PREFERRED];
        let topology = or_note(keys::topology(meta, levels), &mut flaw);
        let segments = [names::SEGMENT_SIZE, names::SEGMENT_REQUIRED, names::SEGMENT_PREFERRED];
        let segments = or_note(keys::segments(meta, segments), &mut flaw);
        let mut wishes = Self {
            own: Keys {
                group: meta.label(names::GROUP).cloned(),
                subgroup: meta.label(names::SUBGROUP).cloned(),
                protected,
                min_member,
                topology: topology.map(Arc::new),
                segments: segments.map(Arc::new),
            },
            queue: meta.label(names::QUEUE).cloned(),
            user: meta.label(names::USER).cloned(),
            max_runtime,
            min_parallelism: or_note(keys::min_member(meta, names::MIN_PARALLELISM), &mut flaw),
            ..Self::default()
        };
        or_note(dialect::read_keys(meta, kind, &mut wishes), &mut flaw);
        Self { flaw: flaw.map(Into::into), ..wishes }
    }

    pub fn of_owner(meta: &Meta, kind: &str) -> Self {
        let mut wishes = Self::read(meta, kind);
        let mut shares = [names::GPU_FRACTION, names::GPU_MEMORY, names::GPU_COUNT].into_iter();
        if let Some((key, value)) = shares.find_map(|key| Some((key, meta.annotations.get(key)?))) {
            let problem = "must be on the pods themselves, which get their card as they are created; move it to the pod template";
            wishes.flaw.get_or_insert(keys::annotation(key, value, problem).into());
        }
        wishes
    }

    /// With what an owner says. Of Muster's keys the nearest counts, and of the others', as in KAI, the topmost.
    pub fn under(self, owner: &Self) -> Self {
        let asks_of_kueue = match (self.asks_of_kueue, &owner.asks_of_kueue) {
            (Some(own), Some(above)) => Some(Arc::new(Arc::unwrap_or_clone(own).under(above))),
            (own, above) => own.or_else(|| above.clone()),
        };
        Self {
            own: self.own.or(&owner.own),
            queue: self.queue.or_else(|| owner.queue.clone()),
            user: match (self.user, &owner.user) {
                (Some(own), Some(above)) if own != *above => Some(Name::default()),
                (own, above) => own.or_else(|| above.clone()),
            },
            max_runtime: self.max_runtime.into_iter().chain(owner.max_runtime).min(),
            min_parallelism: self.min_parallelism.or(owner.min_parallelism),
            asks_of_kueue,
            kueue_priority_class: owner.kueue_priority_class.clone().or(self.kueue_priority_class),
            foreign: owner.foreign.clone().or(&self.foreign),
            foreign_queue: owner.foreign_queue.clone().or(self.foreign_queue),
            group_minimum: self.group_minimum.or(owner.group_minimum),
            kai_project: owner.kai_project.clone().or(self.kai_project),
            kai_priority_class: owner.kai_priority_class.clone().or(self.kai_priority_class),
            notes: self.notes.into_iter().chain(owner.notes.iter().cloned()).collect(),
            flaw: self.flaw.or_else(|| owner.flaw.clone()),
            ..self
        }
    }

    pub fn keys(&self) -> Keys {
        self.own.clone().or(&self.foreign)
    }

    pub fn is_foreign(&self) -> bool {
        self.foreign != Keys::default()
            || self.foreign_queue.is_some()
            || self.kueue_priority_class.is_some()
            || !self.notes.is_empty()
    }
}
