//! What the engine has to tell. Nothing depends on a notice being passed on.

use std::sync::Arc;

use crate::model::{Cut, Eviction, Name, PodRef, Span, Text, Time, WorkloadName};
use crate::state::WorkloadId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Why a workload's pods wait, or its gang's status, may have changed.
    Changed(WorkloadId),
    /// A claimant has begun to evict, which its pods should show without delay.
    Nominated(WorkloadId),
    /// With the pod's UID.
    Bound(Name),
    /// `member` is the gang's oldest pod.
    Gang {
        gang: WorkloadName,
        member: PodRef,
        event: GangEvent,
    },
    Clock {
        gang: Option<WorkloadName>,
        member: PodRef,
        event: ClockEvent,
    },
    Evicting {
        pod: PodRef,
        why: Arc<Eviction>,
    },
    /// Rebalancing would move it, if this were not a dry run.
    WouldMove {
        pod: PodRef,
        from: Name,
        to: Name,
    },
    Holder {
        node: Name,
        holder: Option<Name>,
        fault: HolderFault,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GangEvent {
    /// It is whole, for the first time or again.
    Started {
        pods: u32,
        nodes: usize,
    },
    Released {
        pods: usize,
        timeout: Span,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HolderFault {
    Refused(Text),
    TimedOut,
    /// It was deleted, or it ended.
    Lost,
    CardChanged,
    /// It reported a card that is spoken for.
    CardTaken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClockEvent {
    /// It has started, with less time than it asked for.
    Cut(Cut),
    Near {
        end: Time,
    },
    Up {
        limit: Span,
    },
}
