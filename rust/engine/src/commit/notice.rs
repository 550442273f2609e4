//! What the engine has to tell. Nothing depends on a notice being passed on.

use crate::model::{Eviction, Name, PodRef, Span, Text, WorkloadName};
use crate::state::WorkloadId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Why a workload's pods wait, or its gang's status, may have changed.
    Changed(WorkloadId),
    Bound,
    /// `member` is the gang's oldest pod.
    Gang {
        gang: WorkloadName,
        member: PodRef,
        event: GangEvent,
    },
    Evicting {
        pod: PodRef,
        why: Eviction,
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
