//! Muster's decisions. Facts and the time go in; writes, notices and the next wake-up come out.
//!
//! The engine does no I/O, reads no clock and knows no Kubernetes. Its layers, each of which uses
//! only those before it:
//!
//! - [`model`]: amounts, pod shapes, workload trees, reasons.
//! - `state`: who is where, and the ledgers of nodes, cards and queues.
//! - `share` and `place`: whose turn it is, and where they fit.
//! - `evict`: who would have to make way.
//! - `commit`: from a decision to writes, their retries, and recovery.

mod commit;
mod evict;
#[cfg(test)]
mod layers;
pub mod model;
mod place;
mod share;
mod state;

pub use commit::{
    Census, ClaimChange, ClockEvent, Curtain, Engine, Errand, Evicted, GangEvent, GangPhase,
    GangStatus, GpuUse, Happening, HolderFault, Launched, MeterMark, MeterReading, NewAllotment,
    NodeSurvey, Notice, Outcome, Payer, PodTurn, QueueStatus, Rehearsal, Reopened, Searches,
    SharedCard, Spent, WorkloadSurvey, Write,
};
pub use state::WorkloadId;
