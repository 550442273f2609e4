//! Room that is booked for a time.

use super::{Labels, Name, Owner, PodRef, Requirement, Resources, Rules, Text, Time, all_hold};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReservationSpec {
    /// Another object of the same name is another reservation.
    pub uid: Name,
    pub users: Users,
    /// `None` is every node that its rules allow.
    pub count: Option<u32>,
    /// `None` is a whole node.
    pub slot: Option<Resources>,
    pub rules: Rules,
    pub created: Time,
    pub start: Time,
    pub end: Option<Time>,
    /// It takes only room that is free, and evicts nothing.
    pub is_meek: bool,
    /// It ends when a pod has used it.
    pub is_for_once: bool,
    pub flaw: Option<Text>,
}

/// Who may use a reservation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Users {
    #[default]
    Nobody,
    /// With the queues below it.
    Queue(Name),
    Pods(Vec<PodPattern>),
}

/// A field that is empty matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodPattern {
    pub namespaces: [Name; 2],
    pub name: Name,
    pub uid: Name,
    pub labels: Vec<Requirement>,
    pub owner: Option<Owner>,
}

impl PodPattern {
    pub(crate) fn matches(&self, pod: &PodRef, labels: &Labels, owner: Option<&Owner>) -> bool {
        let is = |wanted: &Name, given: &Name| wanted.is_empty() || wanted == given;
        let is_owner = |wanted: &Owner| {
            owner.is_some_and(|it| {
                is(&wanted.kind, &it.kind) && is(&wanted.name, &it.name) && is(&wanted.uid, &it.uid)
            })
        };
        self.namespaces.iter().all(|it| is(it, &pod.namespace))
            && is(&self.name, &pod.name)
            && is(&self.uid, &pod.uid)
            && all_hold(&self.labels, labels)
            && self.owner.as_ref().is_none_or(is_owner)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReservationPhase {
    #[default]
    Invalid,
    /// Its start has not come.
    Booked,
    Active,
    Expired,
    /// It was for once, and has been used.
    Spent,
}

impl ReservationSpec {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let ends_by = |one: &Self, other: &Self| one.end.is_some_and(|end| end <= other.start);
        !ends_by(self, other) && !ends_by(other, self)
    }

    pub(crate) fn phase(&self, now: Time) -> ReservationPhase {
        match () {
            () if self.flaw.is_some() => ReservationPhase::Invalid,
            () if self.end.is_some_and(|end| end <= now) => ReservationPhase::Expired,
            () if self.start <= now => ReservationPhase::Active,
            () => ReservationPhase::Booked,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReservationStatus {
    pub phase: ReservationPhase,
    /// With how many slots each has, by name.
    pub nodes: Vec<(Name, u32)>,
    pub reserved: Resources,
    pub used: Resources,
    pub users: Vec<PodRef>,
    /// The nodes on which other work has some of its room, while it is active.
    pub occupied: Vec<Name>,
    /// Its queue does not exist. Inside is the one that may be meant.
    pub missing_queue: Option<Option<Name>>,
}
